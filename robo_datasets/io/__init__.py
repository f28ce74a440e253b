"""Bytes, pictures and the files of common formats. Nothing here knows an episode."""
