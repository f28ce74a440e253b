"""The one job mechanism behind every build and export."""
