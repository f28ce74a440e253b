"""DROID recordings: an RLDS dataset with three cameras and up to three captions."""
