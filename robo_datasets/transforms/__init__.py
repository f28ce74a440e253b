"""Transforms that serve any source."""
