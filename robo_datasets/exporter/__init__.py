"""Renders episodes to per-step TFRecord, captioned video and LeRobot."""
