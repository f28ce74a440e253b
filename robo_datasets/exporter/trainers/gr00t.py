"""NVIDIA's Isaac GR00T, N1.5 and N1.6."""

import json
import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from robo_datasets.core.facts import ABSOLUTE, Fact, Origin
from robo_datasets.core.info import Info
from robo_datasets.errors import ConversionError
from robo_datasets.exporter.lerobot.carried import CarriedFiles, whole_modality
from robo_datasets.exporter.trainers.body import (
    ACTION,
    STATE,
    Part,
    Vector,
    described,
    doubt_about_splits,
    targets_of_joints,
)
from robo_datasets.exporter.trainers.views import colour_cameras
from robo_datasets.io.lerobot import MODALITY_FILE
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.io.templates import render
from robo_datasets.jobs.target import Converted, Outcome, Trainer
from robo_datasets.options import LeRobotOptions

_NAME, _CONFIG = "GR00T", "trainer/modality_config.py"
_USUAL_HORIZON, _WIDEST = 16, 29  # of N1.6's model
_TASK = {"human.task_description": {"original_key": "task_index"}}


class Gr00t(Trainer):
    def __init__(self, info: Info, attachments: Mapping[str, str], options: LeRobotOptions) -> None:
        super().__init__()
        if options.images:
            raise ConversionError(f"{_NAME} reads only videos; drop --images")
        if not (cameras := colour_cameras(info)):
            raise ConversionError(f"{_NAME} needs a colour camera, and {info.place} has none")
        self._horizon, self._relative = options.action_horizon or _USUAL_HORIZON, list[str]()
        carried = CarriedFiles.of(attachments, info, []).files.get(MODALITY_FILE)
        self._own = whole_modality(carried, info) if carried and not options.grippers else None
        self.notes.append(f"For {_NAME}: LeRobot v2.1")
        if self._own:
            self._modality = self._own
            self.notes.append(f"  The input's own {MODALITY_FILE} stays, and actions are learnt as they are")
            if info.facts.actions == Fact(ABSOLUTE, Origin.GIVEN):
                self.warnings.append(
                    f"no action is learnt relative to the state, since the input's own {MODALITY_FILE} does not tell "
                    "arms from grippers; with --grippers it is made anew"
                )
        else:
            if carried:
                cause = "as --grippers asks" if options.grippers else f"since it lacks what {_NAME} needs of this data"
                self.warnings.append(f"the input's own {MODALITY_FILE} is replaced, {cause}")
            videos = {
                re.sub(r"\W", "_", name): {"original_key": info.labels[key].name} for name, key in cameras.items()
            }
            if len(videos) < len(cameras):
                raise ConversionError(f"{_NAME} cannot tell the cameras {', '.join(cameras)} apart; use --rename")
            self._modality = self._slices(info, options) | {"video": videos, "annotation": _TASK}
        if options.views:
            self.warnings.append(f"--views does nothing for {_NAME}, which takes every camera; --cameras chooses")
        if len({(info.fields or {})[key].shape for key in cameras.values()}) > 1:
            self.warnings.append(f"{_NAME} N1.5 needs cameras of one size; --resize gives that")
        for group in ("state", "action"):
            if (width := sum(one["end"] - one["start"] for one in self._modality[group].values())) > _WIDEST:
                self.warnings.append(f"the {group} has {width} values, and the model of {_NAME} N1.6 takes {_WIDEST}")

    def _slices(self, info: Info, options: LeRobotOptions) -> dict[str, Any]:
        state, action = Vector.of(STATE, info, _NAME), Vector.of(ACTION, info, _NAME)
        parts = {
            "state": state.parts(state.share_of(options.grippers, action), _NAME),
            "action": action.parts(action.share_of(options.grippers, state), _NAME),
        }
        targets = targets_of_joints(state, action, info, options.grippers, _NAME)
        self._relative = [arm.name for arm in targets if arm in parts["state"]]
        self.notes += [f"  {group.capitalize()}: {described(found)}" for group, found in parts.items()]
        if self._relative:
            self.notes.append(f"  N1.6 learns {' and '.join(self._relative)} relative to the state")
        return {group: dict(map(_as_slice, found)) for group, found in parts.items()}

    def files(self, outcome: Outcome) -> Mapping[str, str]:
        names = list(self._modality["annotation"])
        language = next((name for name in names if re.search("task|instruction", name)), names[0])
        keys = {group: list(self._modality[group]) for group in ("video", "state", "action")}
        config = render(
            __package__, "gr00t", keys=keys, language=language, relative=self._relative, horizon=self._horizon
        )
        return {_CONFIG: config} | ({} if self._own else {MODALITY_FILE: json.dumps(self._modality, indent=4) + "\n"})

    def doubts(self, episodes: Converted, splits: Mapping[str, int]) -> Iterator[str]:
        yield from doubt_about_splits(splits, _NAME)
        if short := sum(written.steps < self._horizon for _, written in episodes):
            yield (
                f"{short:,} of the {len(episodes):,} episodes are shorter than a chunk of {self._horizon} actions, "
                f"and {_NAME} N1.6 takes no sample from those; --action-horizon sets it"
            )

    def next_command(self, out: AnyPath) -> str:
        words = ["python", "gr00t/experiment/launch_finetune.py", "--base-model-path", "nvidia/GR00T-N1.6-3B"]
        words += ["--dataset-path", str(out), "--embodiment-tag", "NEW_EMBODIMENT"]
        return shlex.join([*words, "--modality-config-path", str(out / _CONFIG)])


def _as_slice(part: Part) -> tuple[str, dict[str, int]]:
    return part.name, {"start": part.start, "end": part.end}
