"""RDT's fine-tuning from HDF5. The layout `rdt` has refused any robot that its reader does not take."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from robo_datasets.core.dataset import Dataset
from robo_datasets.core.info import Info
from robo_datasets.core.source import Entry
from robo_datasets.core.space import GRIPPER
from robo_datasets.errors import ConversionError
from robo_datasets.exporter.hdf5.rdt_form import GRIPPER_PLACES, NAME
from robo_datasets.exporter.hdf5.trainers.common import episodes_to_come
from robo_datasets.exporter.trainers.body import STATE
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.io.templates import render
from robo_datasets.jobs.summary import counted
from robo_datasets.jobs.target import Converted, Outcome, Trainer
from robo_datasets.options import Hdf5Options
from robo_datasets.transforms.spaces.asking import ask_for_spaces
from robo_datasets.transforms.spaces.vectors import Spaces

_SCRIPT = "trainer/rdt.py"
_FEWEST_STEPS = 128  # in `parse_hdf5_file`
_WIDEST_IN_METRES = 0.15  # a gripper that never opens further is not in the unit of RDT's authors


class Rdt(Trainer):
    def __init__(self, info: Info, attachments: Mapping[str, str], options: Hdf5Options) -> None:
        super().__init__()
        self._info = info
        self._keeps_grippers = any(part.kind == GRIPPER and not part.has_range for part in Spaces.of(info).state)
        grippers = "as they were recorded" if self._keeps_grippers else "in its reader's scale"
        self.notes.append(f"For {NAME}: JPEGs with red and blue swapped, and grippers {grippers}")

    def foresee(self, dataset: Dataset, entries: Sequence[Entry]) -> Iterator[str]:
        """Reads episodes only until it has seen all that RDT needs."""
        longest, has_task, opening = 0, False, 0.0 if self._keeps_grippers else np.inf
        for episode in episodes_to_come(dataset, entries):
            longest, has_task = max(longest, len(episode)), has_task or bool(episode.task)
            opening = max(opening, np.abs(episode.columns[STATE][:, GRIPPER_PLACES]).max())
            if longest >= _FEWEST_STEPS and has_task and opening > _WIDEST_IN_METRES:
                break
        if longest:
            self._require(longest, has_task, opening)
        return iter(())

    def _require(self, longest: int, has_task: bool, opening: float) -> None:
        place = self._info.place
        if longest < _FEWEST_STEPS:
            raise ConversionError(
                f"{NAME}'s reader skips episodes of under {_FEWEST_STEPS} steps, and the longest of {place} has "
                f"{longest}. Pass --length {_FEWEST_STEPS} to pad them; or lower that number in RDT's "
                "hdf5_vla_dataset.py, and pass --layout rdt in place of --for"
            )
        if not has_task:
            raise ConversionError(f"{NAME} needs instructions, and no episode of {place} has one; pass --task TEXT")
        if opening <= _WIDEST_IN_METRES:
            cause = (
                f"{NAME}'s reader takes about 4.8 for an open gripper, and those of {place} reach only {opening:.2g}"
            )
            raise ask_for_spaces(cause, self._info)

    def files(self, outcome: Outcome, metadata: Path) -> Mapping[str, str]:
        episodes = [output.path for output in outcome.outputs]
        return {_SCRIPT: render(__package__, "rdt", fps=self._info.fps, episodes=episodes)}

    def doubts(self, episodes: Converted, splits: Mapping[str, int]) -> Iterator[str]:
        if short := sum(written.steps < _FEWEST_STEPS for _, written in episodes):
            yield (
                f"{NAME} skips {counted(short, 'episode')} of under {_FEWEST_STEPS} steps, "
                "unless you lower that number in its data/hdf5_vla_dataset.py"
            )

    def next_command(self, out: AnyPath) -> str:
        return shlex.join(["python", str(out / _SCRIPT)])
