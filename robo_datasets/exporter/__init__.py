"""Exports episodes as per-step TFRecord, captioned video, LeRobot and HDF5, with the files that trainers need."""
