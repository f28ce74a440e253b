"""What looks wrong in episodes. A worker measures each, and then all are judged against each other."""
