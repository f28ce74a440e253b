"""Checks, edits and converts robot recordings, to TFDS datasets, TFRecord, LeRobot, HDF5 and captioned video.

The names here, and the classes in `robo_datasets.builders`, are the public interface.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from robo_datasets.errors import BadEpisode, ConversionError
from robo_datasets.options import PUBLIC_EDITS as _PUBLIC_EDITS
from robo_datasets.options import (
    BuildOptions,
    Hdf5Options,
    HubOptions,
    InputOptions,
    LeRobotOptions,
    RunOptions,
    TFRecordOptions,
    VideoOptions,
)
from robo_datasets.version import __version__ as __version__

if TYPE_CHECKING:
    from robo_datasets.api import (
        build,
        export,
        export_hdf5,
        export_lerobot,
        export_tfrecord,
        export_video,
        from_episodes,
        inspect,
        merge,
        mix,
        open_dataset,
        review,
        run_pipeline,
        verify,
    )
    from robo_datasets.core.dataset import Dataset
    from robo_datasets.core.episode import Episode
    from robo_datasets.core.failure import Failure
    from robo_datasets.core.problems import Problem
    from robo_datasets.core.source import Entry, Source
    from robo_datasets.exporter.base import Exporter
    from robo_datasets.jobs.summary import Summary
    from robo_datasets.loader.mixture import Mixture
    from robo_datasets.loader.samples import Samples
    from robo_datasets.loader.statistics import Statistics
    from robo_datasets.report.inspection import Inspection
    from robo_datasets.report.verification import Verification

__all__ = [
    "BadEpisode",
    "BuildOptions",
    "ConversionError",
    "Dataset",
    "Entry",
    "Episode",
    "Exporter",
    "Failure",
    "Hdf5Options",
    "HubOptions",
    "InputOptions",
    "Inspection",
    "LeRobotOptions",
    "Mixture",
    "Problem",
    "RunOptions",
    "Samples",
    "Source",
    "Statistics",
    "Summary",
    "TFRecordOptions",
    "Verification",
    "VideoOptions",
    "build",
    "export",
    "export_hdf5",
    "export_lerobot",
    "export_tfrecord",
    "export_video",
    "from_episodes",
    "inspect",
    "merge",
    "mix",
    "open_dataset",
    "review",
    "run_pipeline",
    "verify",
]
_CLASSES = {
    "Dataset": "core.dataset",
    "Entry": "core.source",
    "Episode": "core.episode",
    "Exporter": "exporter.base",
    "Failure": "core.failure",
    "Inspection": "report.inspection",
    "Mixture": "loader.mixture",
    "Problem": "core.problems",
    "Samples": "loader.samples",
    "Source": "core.source",
    "Statistics": "loader.statistics",
    "Summary": "jobs.summary",
    "Verification": "report.verification",
}
_EDITS = {name: f"transforms.{module}" for module, name in sorted(edit.split(":") for edit in _PUBLIC_EDITS)}
_CLASSES |= _EDITS
__all__ += list(_EDITS)


def __getattr__(name: str) -> Any:
    """Imports on first use, so that the command starts fast."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_CLASSES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
