"""What the trainers that read a build through dlimp have in common."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from robo_datasets.core.dataset import Dataset
from robo_datasets.core.episode import OBSERVATION, short_name
from robo_datasets.core.info import Info
from robo_datasets.core.source import Entry
from robo_datasets.core.statistics import Statistics
from robo_datasets.errors import ConversionError
from robo_datasets.exporter.trainers.body import ACTION, STATE, Vector
from robo_datasets.exporter.trainers.views import Views
from robo_datasets.io.text import read_object
from robo_datasets.jobs.target import Converted, Trainer
from robo_datasets.options import BuildOptions
from robo_datasets.rlds.built import METADATA_FILE

CONFIG = "trainer/config.py"
_OVERSHOOT = 0.1


def statistics_of_actions(metadata: Path) -> list[Statistics]:
    """The statistics of the action in each split of a build. There are none unless the action is of floats."""
    splits = read_object(metadata / METADATA_FILE)["statistics"].values()
    return [split[ACTION] for split in splits if ACTION in split]


def stays_within(statistics: Sequence[Statistics], place: int, low: float, high: float) -> bool:
    """Whether a dimension stays between `low` and `high`, allowing for a gripper that overshoots its ends."""
    return all(one["min"][place] >= low - _OVERSHOOT and one["max"][place] <= high + _OVERSHOOT for one in statistics)


class RldsTrainer(Trainer):
    """`options` have the dataset's name, also where that is its builder's."""

    title: str
    without_val: str  # what the trainer does if there is no `val` split

    def __init__(self, info: Info, options: BuildOptions, roles: Sequence[str]) -> None:
        super().__init__()
        self.name = options.name if options.config == BuildOptions().config else f"{options.name}/{options.config}"
        self.action = Vector.of(ACTION, info, self.title)
        self.state = Vector.of(STATE, info, self.title) if STATE in (info.fields or {}) else None
        views = Views(info, self.title, roles, options.views)
        for key in views.keys.values():
            if not key.startswith(OBSERVATION) or "/" in short_name(key):
                raise ConversionError(
                    f"{self.title} takes only cameras directly below observation/; pass --rename {short_name(key)}=NAME"
                )
        self.cameras = {role: short_name(key) for role, key in views.keys.items()}
        self.notes += [f"For {self.title}: one state, one action, and scalars as metadata", *views.notes]
        self.warnings += views.warnings

    def doubts(self, episodes: Converted, splits: Mapping[str, int]) -> Iterator[str]:
        if "train" not in splits:
            yield f"{self.title} trains on the split `train`, and this dataset has only {', '.join(splits)}"

    def foresee(self, dataset: Dataset, entries: Sequence[Entry]) -> Iterator[str]:
        if not (dataset.options.val_fraction or any(entry.split == "val" for entry in entries)):
            yield f"there is no `val` split, so {self.without_val}; --val-fraction 0.05 makes one"
