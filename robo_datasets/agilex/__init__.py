"""AgileX and ALOHA recordings: one HDF5 file an episode."""
