"""Profiles: how the fields of a dataset become state, action and task."""
