"""RLDS shards, read and written without TensorFlow, and the base of the TFDS builders."""
