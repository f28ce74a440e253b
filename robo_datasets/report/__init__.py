"""`inspect` and `verify`: what an input holds, and whether an output is right."""
