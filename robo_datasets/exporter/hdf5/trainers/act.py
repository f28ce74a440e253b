"""ACT, Action Chunking with Transformers, as its authors published it."""

import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from robo_datasets.core.dataset import Dataset
from robo_datasets.core.info import Info
from robo_datasets.core.source import Entry
from robo_datasets.errors import ConversionError
from robo_datasets.exporter.hdf5.trainers.common import episodes_to_come, stored_cameras
from robo_datasets.exporter.trainers.body import ACTION, STATE, Vector
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.io.templates import render
from robo_datasets.jobs.target import Outcome, Trainer
from robo_datasets.options import Hdf5Options

_NAME, _SCRIPT = "ACT", "trainer/act.py"
_WIDTH, _USUAL_CHUNK = 14, 100
_OTHER_ACTS = "lerobot's ACT takes any robot and any lengths, from `export lerobot`"


class Act(Trainer):
    def __init__(self, info: Info, attachments: Mapping[str, str], options: Hdf5Options) -> None:
        super().__init__()
        for vector in (Vector.of(key, info, _NAME) for key in (STATE, ACTION)):
            field = (info.fields or {})[vector.key]
            if (vector.width, field.dtype) != (_WIDTH, "float32"):
                raise ConversionError(
                    f"{_NAME}'s model takes {_WIDTH} dimensions of float32, and {vector.key} of {info.place} is "
                    f"{field}. Leave --for out to write the files for an ACT that you have adapted; {_OTHER_ACTS}"
                )
        self._cameras, self._fps = stored_cameras(info, options), info.fps
        if not self._cameras:
            raise ConversionError(f"{_NAME} needs a colour camera, and {info.place} has none")
        if len(set(self._cameras.values())) > 1:
            found = ", ".join(f"{name} is {resolution}" for name, resolution in self._cameras.items())
            raise ConversionError(
                f"{_NAME} stacks its cameras, so they need one resolution, and {found}. "
                f"Pass --resize {min(self._cameras.values())}, or choose some with --cameras"
            )
        self.notes.append(f"For {_NAME}: uncompressed images of {', '.join(self._cameras)}")

    def foresee(self, dataset: Dataset, entries: Sequence[Entry]) -> Iterator[str]:
        _require_one_length({len(episode) for episode in episodes_to_come(dataset, entries)}, "Pass")
        return iter(())

    def files(self, outcome: Outcome, metadata: Path) -> Mapping[str, str]:
        """OUT may also hold episodes of earlier runs, which `foresee` has not seen."""
        lengths = [written.steps for _, written in outcome.episodes]
        _require_one_length(set(lengths), "Export them all to a new folder, with")
        if len(lengths) < 2:
            raise ConversionError(f"{_NAME} validates on a fifth of the episodes, so it needs at least two; add more")
        task = {"num_episodes": len(lengths), "episode_len": lengths[0], "camera_names": list(self._cameras)}
        return {_SCRIPT: render(__package__, "act", task=task, fps=self._fps, chunk=min(_USUAL_CHUNK, lengths[0]))}

    def next_command(self, out: AnyPath) -> str:
        return shlex.join(["python", str(out / _SCRIPT)])


def _require_one_length(lengths: Collection[int], way_out: str) -> None:
    if len(lengths) > 1:
        shortest, longest = min(lengths), max(lengths)
        raise ConversionError(
            f"{_NAME} needs episodes of one length, and these have {shortest} to {longest} steps. {way_out} --length "
            f"{longest} to pad the others with their last step, or --length {shortest} to cut their ends; {_OTHER_ACTS}"
        )
