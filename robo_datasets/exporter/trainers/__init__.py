"""The files with which a trainer takes a dataset as it is: `--for`."""
