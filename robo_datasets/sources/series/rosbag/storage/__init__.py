"""The files that bags are stored in: a module for each format, and those that make one bag of several files."""
