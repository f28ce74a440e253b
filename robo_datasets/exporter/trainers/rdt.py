"""RDT, the Robotics Diffusion Transformer."""

import json
import math
import posixpath
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

from robo_datasets.core.captions import non_blank
from robo_datasets.core.info import Info
from robo_datasets.core.sides import VAL
from robo_datasets.errors import ConversionError
from robo_datasets.exporter.scripts import RECORDS, UNFIT_FOR_RDT
from robo_datasets.exporter.tfrecord.exporter import RATE, named_path, stored_task
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.io.templates import render
from robo_datasets.jobs.sidecars import SIDECAR_TEXTS, corrected_sidecar
from robo_datasets.jobs.summary import counted
from robo_datasets.jobs.target import Converted, Outcome, Trainer
from robo_datasets.options import TFRecordOptions

_SCRIPT = "trainer/rdt.py"
_RATES_MAY_DIFFER = 0.03  # rates that are measured from timestamps differ by this share
_FEWEST_STEPS = 32  # `epsd_len_thresh_low` in RDT's configs/base.yaml


def _texts_in(sidecar: str) -> list[str]:
    """In the order in which RDT numbers them: the instruction, a simplified one, and then the expanded ones."""
    stored = json.loads(sidecar)
    groups = [stored.get(key) or [] for key in SIDECAR_TEXTS]
    own, simplified, expanded = (non_blank(one if isinstance(one, list) else [one]) for one in groups)
    first = [*own, *simplified, *expanded][:1]
    return [*first, *(simplified or first), *expanded]


class Rdt(Trainer):
    def __init__(self, info: Info, attachments: Mapping[str, str], options: TFRecordOptions) -> None:
        super().__init__()
        self._info = info

    def files(self, outcome: Outcome, metadata: Path) -> Mapping[str, str]:
        """Also refuses what an export without `--for` has converted, since that takes any episode."""
        for cause in filter(outcome.summary.warnings.__contains__, UNFIT_FOR_RDT):
            raise ConversionError(
                f"{cause}, unlike episodes in OUT; --exclude them, or fix that with --overwrite, which deletes every "
                "episode that is not in the input"
            )
        tasks = [{"texts": list(texts), "records": records} for texts, records in self._by_texts(outcome).items()]
        return {_SCRIPT: render(__package__, "rdt", fps=self._rate(outcome), tasks=tasks)}

    def _rate(self, outcome: Outcome) -> float:
        noted = () if outcome.settings.get("fps") else (written.facts.get(RATE) for _, written in outcome.episodes)
        rates = sorted(filter(None, {self._info.fps, *noted}))
        if not rates or not math.isclose(rates[0], rates[-1], rel_tol=_RATES_MAY_DIFFER):
            found = " and ".join(f"{rate:g}" for rate in rates) or "an unknown number of"
            way_out = "export those of each frame rate on their own, with --include" if rates else "pass --fps"
            raise ConversionError(f"RDT takes one frame rate, and the episodes are at {found} fps; {way_out}")
        return self._info.fps or rates[0]

    def _by_texts(self, outcome: Outcome) -> dict[tuple[str, ...], dict[str, int]]:
        """The number of steps in each training file, by the episode's instructions and then by the file's path."""
        of_folders = {
            posixpath.dirname(path): _texts_in(corrected_sidecar(text, (), outcome.corrections))
            for path, text in outcome.attachments.items()
        }
        found: dict[tuple[str, ...], dict[str, int]] = {}
        for (entry, written), output in zip(outcome.episodes, outcome.outputs, strict=True):
            if entry.split == VAL:
                continue
            texts = of_folders.get(posixpath.dirname(f"{entry.shelf}{named_path(written.facts)}"))
            if (task := written.facts.get("task")) or not texts:
                texts = 2 * [task or stored_task(outcome.spans[written.pieces[0]], RECORDS[self._info.kind])]
            found.setdefault(tuple(texts), {})[output.path] = written.steps
        return found

    def doubts(self, episodes: Converted, splits: Mapping[str, int]) -> Iterator[str]:
        if short := sum(written.steps < _FEWEST_STEPS for _, written in episodes):
            yield (
                f"RDT leaves out {counted(short, 'episode')} of under {_FEWEST_STEPS} steps, "
                "unless you lower epsd_len_thresh_low in its configs/base.yaml"
            )

    def next_command(self, out: AnyPath) -> str:
        script = shlex.join(["python", str(out / _SCRIPT)])
        return (
            f"{script} produce  # with TensorFlow (rdt-data); leave it running\n"
            f"{script} train  # with PyTorch (rdt), in a second terminal"
        )
