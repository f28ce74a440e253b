"""General formats, whose datasets take the user's name."""
