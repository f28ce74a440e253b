"""The pipeline file: inputs, edits and outputs in YAML, which `run` takes and `--save-pipeline` writes."""
