"""Octo."""

import shlex
from collections.abc import Mapping
from pathlib import Path

from robo_datasets.core.info import Info
from robo_datasets.core.space import GRIPPER
from robo_datasets.exporter.trainers.rlds import CONFIG, RldsTrainer, statistics_of_actions, stays_within
from robo_datasets.exporter.trainers.views import PRIMARY, WRIST
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.io.templates import render
from robo_datasets.jobs.target import Outcome
from robo_datasets.options import BuildOptions

_PRETRAINED_WIDTH = 7
_SAVE_DIR = '--config.save_dir="$PWD/checkpoints"'  # without one it saves nothing, and orbax takes only a full path


class Octo(RldsTrainer):
    title = "Octo"
    without_val = "Octo validates on the last 5%, and fails if that is less than one episode"

    def __init__(self, info: Info, attachments: Mapping[str, str], options: BuildOptions) -> None:
        super().__init__(info, options, (PRIMARY, WRIST))
        slices = self.action.slices(options.grippers, self.title)
        self._grippers = [place for one in slices if one.kind == GRIPPER for place in range(one.start, one.end)]
        if places := ", ".join(map(str, self._grippers)):
            self.notes.append(f"  Actions are normalised, except for the grippers at {places}, if they run from 0 to 1")
        if self.action.width != _PRETRAINED_WIDTH:
            self.warnings.append(
                f"Octo was trained on {_PRETRAINED_WIDTH} action dimensions, "
                f"so parts of its head for {self.action.width} are trained from scratch"
            )

    def files(self, outcome: Outcome, metadata: Path) -> Mapping[str, str]:
        statistics = statistics_of_actions(metadata)
        exempt = [  # a gripper whose range is known has been converted to run from 0 to 1
            place
            for place in self._grippers
            if self.action.parts[place].has_range or stays_within(statistics, place, 0, 1)
        ]
        config = render(
            __package__,
            "octo",
            name=self.name,
            cameras={role: self.cameras.get(role) for role in (PRIMARY, WRIST)},
            state="state" if self.state else None,
            is_normalised=[place not in exempt for place in range(self.action.width)],
        )
        return {CONFIG: config}

    def next_command(self, out: AnyPath) -> str:
        pretrained = "--config.pretrained_path=hf://rail-berkeley/octo-small-1.5"
        return shlex.join(["python", "scripts/finetune.py", f"--config={out / CONFIG}", pretrained]) + f" {_SAVE_DIR}"
