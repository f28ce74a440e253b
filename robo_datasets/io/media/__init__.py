"""JPEG, PNG and video coding."""
