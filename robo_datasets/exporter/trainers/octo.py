"""Octo."""

import shlex
from collections.abc import Mapping

from robo_datasets.core.info import Info
from robo_datasets.exporter.trainers.body import GRIPPER
from robo_datasets.exporter.trainers.rlds import CONFIG, RldsTrainer
from robo_datasets.exporter.trainers.views import PRIMARY, WRIST
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.io.templates import render
from robo_datasets.jobs.target import Outcome
from robo_datasets.options import BuildOptions

_PRETRAINED_WIDTH = 7


class Octo(RldsTrainer):
    title = "Octo"
    without_val = "Octo validates on the last 5%, and fails if that is no whole episode"

    def __init__(self, info: Info, attachments: Mapping[str, str], options: BuildOptions) -> None:
        super().__init__(info, options, (PRIMARY, WRIST))
        parts = self.action.parts(options.grippers, self.title)
        self._is_normalised = [part.kind != GRIPPER for part in parts for _ in range(part.start, part.end)]
        if grippers := [str(place) for place, is_so in enumerate(self._is_normalised) if not is_so]:
            self.notes.append(f"  Actions are normalised, but for the grippers at {', '.join(grippers)}")
        if self.action.width != _PRETRAINED_WIDTH:
            self.warnings.append(
                f"Octo was trained on {_PRETRAINED_WIDTH} actions, "
                f"so parts of its head for {self.action.width} start anew"
            )

    def files(self, outcome: Outcome) -> Mapping[str, str]:
        config = render(
            __package__,
            "octo",
            name=self.name,
            cameras={role: self.cameras.get(role) for role in (PRIMARY, WRIST)},
            state="state" if self.state else None,
            is_normalised=self._is_normalised,
        )
        return {CONFIG: config}

    def next_command(self, out: AnyPath) -> str:
        pretrained = "--config.pretrained_path=hf://rail-berkeley/octo-small-1.5"
        return shlex.join(["python", "scripts/finetune.py", f"--config={out / CONFIG}", pretrained])
