"""Robot recordings to TFDS datasets, and on to TFRecord, LeRobot and captioned video.

The names here, and the classes in `robo_datasets.builders`, are the public interface.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from robo_datasets.errors import ConversionError
from robo_datasets.options import BuildOptions, HubOptions, InputOptions, LeRobotOptions, RunOptions, VideoOptions

if TYPE_CHECKING:
    from robo_datasets.api import build, export_lerobot, export_tfrecord, export_video
    from robo_datasets.jobs.summary import Failure, Summary

__version__ = "0.1.0"
__all__ = [
    "BuildOptions",
    "ConversionError",
    "Failure",
    "HubOptions",
    "InputOptions",
    "LeRobotOptions",
    "RunOptions",
    "Summary",
    "VideoOptions",
    "build",
    "export_lerobot",
    "export_tfrecord",
    "export_video",
]


def __getattr__(name: str) -> Any:
    """Imports on first use, so that the command starts fast."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{'jobs.summary' if name in ('Failure', 'Summary') else 'api'}"), name)
