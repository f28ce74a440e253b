"""The checks of `verify` that all formats share. `report/verification.py` runs them."""
