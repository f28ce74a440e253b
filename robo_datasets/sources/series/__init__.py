"""What the readers of general formats share: they offer every series, and a profile chooses among them."""
