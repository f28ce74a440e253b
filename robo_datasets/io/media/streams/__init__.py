"""Video that comes as bare packets, a picture each, with no container to index it."""
