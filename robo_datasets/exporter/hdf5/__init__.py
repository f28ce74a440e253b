"""HDF5 in ALOHA's layout, with a file for each episode, and in robomimic's, with one file for all."""
