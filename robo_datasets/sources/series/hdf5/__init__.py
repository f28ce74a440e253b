"""HDF5 files of any layout."""
