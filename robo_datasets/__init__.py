"""Robot recordings to TFDS datasets, and on to TFRecord, LeRobot and captioned video.

The names here, and the classes in `robo_datasets.builders`, are the public interface.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from robo_datasets.errors import ConversionError
from robo_datasets.options import BuildOptions, HubOptions, InputOptions, LeRobotOptions, RunOptions, VideoOptions

if TYPE_CHECKING:
    from robo_datasets.api import build, export_lerobot, export_tfrecord, export_video, inspect, verify
    from robo_datasets.core.problems import Problem
    from robo_datasets.jobs.summary import Failure, Summary
    from robo_datasets.report.inspection import Inspection
    from robo_datasets.report.verification import Verification

__version__ = "0.1.0"
__all__ = [
    "BuildOptions",
    "ConversionError",
    "Failure",
    "HubOptions",
    "InputOptions",
    "Inspection",
    "LeRobotOptions",
    "Problem",
    "RunOptions",
    "Summary",
    "Verification",
    "VideoOptions",
    "build",
    "export_lerobot",
    "export_tfrecord",
    "export_video",
    "inspect",
    "verify",
]
_RESULTS = {
    "Failure": "jobs.summary",
    "Summary": "jobs.summary",
    "Inspection": "report.inspection",
    "Problem": "core.problems",
    "Verification": "report.verification",
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that the command starts fast."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_RESULTS.get(name, 'api')}"), name)
