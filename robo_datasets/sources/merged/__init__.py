"""Several inputs as one."""
