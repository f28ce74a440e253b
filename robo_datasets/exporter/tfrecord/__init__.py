"""One TFRecord file an episode."""
