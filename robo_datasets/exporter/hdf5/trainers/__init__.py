"""The trainers that read an HDF5 export."""
