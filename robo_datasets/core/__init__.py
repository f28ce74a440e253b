"""The ideas that everything else is made of: Episode, Source, Transform and Dataset."""
