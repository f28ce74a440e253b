"""The parts of `verify` that serve every format."""
