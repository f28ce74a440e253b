"""The recorders whose folders we know by their content, and ship profiles for."""
