"""Importing this module registers the builders with TFDS."""

from robo_datasets.agilex.agilex_dataset_builder import AgilexRdt
from robo_datasets.bridge.bridge_dataset_builder import BridgeNumpy
from robo_datasets.droid_video.droid_video_dataset_builder import DroidVideo

__all__ = ["AgilexRdt", "BridgeNumpy", "DroidVideo"]
