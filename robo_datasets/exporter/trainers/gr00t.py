"""NVIDIA's Isaac GR00T, N1.5 to N1.7."""

import json
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from robo_datasets.core.facts import ABSOLUTE, Fact, Origin
from robo_datasets.core.info import Info
from robo_datasets.core.labels import IMAGES
from robo_datasets.core.space import POSITION, Space, width_of
from robo_datasets.errors import ConversionError
from robo_datasets.exporter.lerobot.carried import CarriedFiles, whole_modality
from robo_datasets.exporter.lerobot.pixels import is_black
from robo_datasets.exporter.trainers.body import (
    ACTION,
    STATE,
    Slice,
    Vector,
    described,
    doubt_about_splits,
    targets_of_joints,
)
from robo_datasets.exporter.trainers.expected import GR00T_FORMS, targets_of_poses
from robo_datasets.exporter.trainers.views import colour_cameras
from robo_datasets.io.lerobot import MODALITY_FILE
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.io.templates import render
from robo_datasets.jobs.target import Converted, Outcome, Trainer
from robo_datasets.options import LeRobotOptions
from robo_datasets.transforms.spaces.vectors import Spaces

_NAME, _CONFIG = "GR00T", "trainer/modality_config.py"
_USUAL_HORIZON = 16
_LONGEST_HORIZONS = {"N1.7": 40, "N1.6": 50}
_WIDEST = 132  # of N1.7
_WIDEST_BEFORE = {"N1.6": {"state": 29, "action": 29}, "N1.5": {"state": 64, "action": 32}}
_TASK = {"human.task_description": {"original_key": "task_index"}}


class Gr00t(Trainer):
    def __init__(self, info: Info, attachments: Mapping[str, str], options: LeRobotOptions) -> None:
        super().__init__()
        if options.images:
            raise ConversionError(f"{_NAME} reads only videos; drop --images")
        if not (cameras := colour_cameras(info)):
            raise ConversionError(f"{_NAME} needs a colour camera, and {info.place} has none")
        self._horizon = options.action_horizon or _USUAL_HORIZON
        self._model = self._newest_model()
        self._relative, self._poses = list[str](), dict[str, tuple[str, str]]()  # as the config has them
        self._cameras = [info.labels[key].name for key in cameras.values()]
        carried = CarriedFiles.of(attachments, info, []).files.get(MODALITY_FILE)
        self._own = whole_modality(carried, info) if carried and not options.grippers else None
        self.notes.append(f"For {_NAME}: LeRobot v2.1")
        if self._own:
            self._modality = self._own
            self.notes.append(f"  The input's own {MODALITY_FILE} stays, and actions are learnt unchanged")
            if info.facts.actions == Fact(ABSOLUTE, Origin.GIVEN):
                self.warnings.append(
                    f"no action is learnt relative to the state, since the input's own {MODALITY_FILE} does not tell "
                    "arms from grippers; with --grippers it is written again"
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
            self.warnings.append(f"{_NAME} N1.5 needs cameras of one resolution; --resize gives that")
        for group in ("state", "action"):
            self._check_width(group)

    def _newest_model(self) -> str:
        """The newest model that takes the action horizon."""
        models = [model for model, longest in _LONGEST_HORIZONS.items() if self._horizon <= longest]
        limits = ", and ".join(f"{longest} in {model}" for model, longest in _LONGEST_HORIZONS.items())
        if not models:
            raise ConversionError(f"{_NAME} takes an --action-horizon of at most {limits}")
        if len(models) < len(_LONGEST_HORIZONS):
            self.warnings.append(f"the command is for {models[0]}, since a horizon is at most {limits}")
        return models[0]

    def _check_width(self, group: str) -> None:
        width = sum(one["end"] - one["start"] for one in self._modality[group].values())
        if width > _WIDEST:
            raise ConversionError(
                f"{_NAME}'s models take at most {_WIDEST} dimensions, and the {group} has {width}; "
                "choose some with --profile FILE"
            )
        if too_small := [model for model, widest in _WIDEST_BEFORE.items() if width > widest[group]]:
            self.warnings.append(
                f"the {group} has {width} dimensions, more than the defaults of {_NAME} {' and '.join(too_small)}"
            )

    def _slices(self, info: Info, options: LeRobotOptions) -> dict[str, Any]:
        state, action = Vector.of(STATE, info, _NAME), Vector.of(ACTION, info, _NAME)
        slices = {
            "state": state.slices(state.share_of(options.grippers, action), _NAME),
            "action": action.slices(action.share_of(options.grippers, state), _NAME),
        }
        targets = targets_of_joints(state, action, info, options.grippers, _NAME)
        self._relative = [arm.name for arm in targets if arm in slices["state"]]
        spaces = Spaces.of(info)
        for index, place in targets_of_poses(spaces):
            target = _join_pose(slices["action"], spaces.action, index)
            measured = _join_pose(slices["state"], spaces.state, place)
            self._relative.append(target)
            self._poses[target] = GR00T_FORMS[str(spaces.action[index + 1].form)], measured
        self.notes += [f"  {group.capitalize()}: {described(found)}" for group, found in slices.items()]
        if self._relative:
            self.notes.append(f"  N1.6 and later learn {' and '.join(self._relative)} relative to the state")
        return {
            group: {one.name: {"start": one.start, "end": one.end} for one in found} for group, found in slices.items()
        }

    def _black_cameras(self, episodes: Converted) -> list[str]:
        """The cameras that are black in every episode, as padding is. Empty if all are, since GR00T needs a camera."""
        black = [key for key in self._cameras if all(is_black(one.facts["histograms"][key]) for _, one in episodes)]
        return black if black != self._cameras else []

    def files(self, outcome: Outcome, metadata: Path) -> Mapping[str, str]:
        black, videos = self._black_cameras(outcome.episodes), self._modality["video"]
        lit = {name: one for name, one in videos.items() if one.get("original_key", IMAGES + name) not in black}
        modality = self._modality | {"video": lit or videos}
        names = list(self._modality["annotation"])
        language = next((name for name in names if re.search("task|instruction", name)), names[0])
        keys = {group: list(modality[group]) for group in ("video", "state", "action")}
        config = render(
            __package__,
            "gr00t",
            keys=keys,
            language=language,
            relative=self._relative,
            poses=self._poses,
            horizon=self._horizon,
        )
        return {_CONFIG: config} | ({} if self._own else {MODALITY_FILE: json.dumps(modality, indent=4) + "\n"})

    def doubts(self, episodes: Converted, splits: Mapping[str, int]) -> Iterator[str]:
        yield from doubt_about_splits(splits, _NAME)
        if black := self._black_cameras(episodes):
            yield f"{_NAME} does not get {', '.join(black)}: black in every episode"
        if short := sum(written.steps < self._horizon for _, written in episodes):
            yield (
                f"{short:,} of the {len(episodes):,} episodes are shorter than a chunk of {self._horizon} actions, "
                f"and {_NAME} N1.6 and later take no sample from those; --action-horizon sets it"
            )

    def next_command(self, out: AnyPath) -> str:
        model = f"nvidia/GR00T-{self._model}-3B"
        words = ["python", "gr00t/experiment/launch_finetune.py", "--base-model-path", model]
        words += ["--dataset-path", str(out), "--embodiment-tag", "NEW_EMBODIMENT"]
        return shlex.join([*words, "--modality-config-path", str(out / _CONFIG)])


def _join_pose(slices: list[Slice], space: Space, position: int) -> str:
    """Makes one slice of the position that has this number and the rotation after it, and gives its name."""
    start, end = width_of(space[:position]), width_of(space[: position + 2])
    first = next(place for place, one in enumerate(slices) if one.start == start)
    name = slices[first].name.replace("_position", "")
    slices[first : first + 2] = [Slice(name, POSITION, start, end)]
    return name
