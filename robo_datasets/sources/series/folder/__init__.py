"""Recordings that are folders of files: videos or pictures beside tables, JSON, arrays or pickles."""
