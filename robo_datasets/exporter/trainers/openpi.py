"""Physical Intelligence's openpi."""

import json
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from robo_datasets.core.info import Info
from robo_datasets.core.space import GRIPPER
from robo_datasets.errors import ConversionError
from robo_datasets.exporter.trainers.body import ACTION, STATE, Vector, described, doubt_about_splits, targets_of_joints
from robo_datasets.exporter.trainers.chunk_statistics import chunk_rows, statistics_of
from robo_datasets.exporter.trainers.views import LEFT_WRIST, PRIMARY, RIGHT_WRIST, ROLES, WRIST, Views
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.io.templates import render
from robo_datasets.jobs.target import Converted, Outcome, Trainer
from robo_datasets.options import LeRobotOptions

_NAME, _CONFIG = "openpi", "trainer/config.py"
_USUAL_HORIZON, _WIDEST = 50, 32
_SLOTS = {PRIMARY: "cam_high", WRIST: "cam_left_wrist", LEFT_WRIST: "cam_left_wrist", RIGHT_WRIST: "cam_right_wrist"}


class Openpi(Trainer):
    def __init__(self, info: Info, attachments: Mapping[str, str], options: LeRobotOptions) -> None:
        super().__init__()
        state, action = Vector.of(STATE, info, _NAME), Vector.of(ACTION, info, _NAME)
        for vector in (state, action):
            if vector.width > _WIDEST:
                raise ConversionError(
                    f"{_NAME}'s models take {_WIDEST} dimensions, and {vector.key} has {vector.width}; "
                    "choose some with --profile FILE"
                )
        views = Views(info, _NAME, ROLES, options.views)
        arms = targets_of_joints(state, action, info, options.grippers, _NAME)
        self._images = {_SLOTS[role]: info.labels[key].name for role, key in views.keys.items()}
        self._columns = {info.labels[key].name: (info.fields or {})[key] for key in (STATE, ACTION)}
        self._is_delta = [any(arm.start <= place < arm.end for arm in arms) for place in range(action.width)]
        self._state_grippers, self._action_grippers = (
            np.array(vector.kinds_with(vector.share_of(options.grippers, other))) == GRIPPER
            for vector, other in ((state, action), (action, state))
        )
        self._horizon = options.action_horizon or _USUAL_HORIZON
        learnt = f"with the dimensions {described(arms)} learnt relative to the state" if arms else "learnt unchanged"
        self.notes += [f"For {_NAME}: LeRobot v2.1", *views.notes, f"  Chunks of {self._horizon} actions, {learnt}"]
        self.warnings += views.warnings

    def files(self, outcome: Outcome, metadata: Path) -> Mapping[str, str]:
        from robo_datasets.exporter.lerobot.data import read_columns

        spans, is_delta = (
            [outcome.spans[written.pieces[-1]] for _, written in outcome.episodes],
            np.array(self._is_delta),
        )

        def episodes() -> Iterator[list[np.ndarray]]:
            return ([one.astype(np.float32) for one in found.values()] for found in read_columns(spans, self._columns))

        def chunks() -> Iterator[np.ndarray]:
            return (rows for state, action in episodes() for rows in chunk_rows(state, action, self._horizon, is_delta))

        statistics = {
            "state": statistics_of(lambda: (state for state, _ in episodes()), self._state_grippers),
            "actions": statistics_of(chunks, self._action_grippers),
        }
        state_key, action_key = self._columns
        keys = {"images": self._images, "state": state_key, "actions": action_key, "prompt": "prompt"}
        return {
            _CONFIG: render(__package__, "openpi", keys=keys, is_delta=self._is_delta, horizon=self._horizon),
            "trainer/norm_stats.json": json.dumps({"norm_stats": statistics}, indent=2) + "\n",
        }

    def doubts(self, episodes: Converted, splits: Mapping[str, int]) -> Iterator[str]:
        return doubt_about_splits(splits, _NAME)

    def next_command(self, out: AnyPath) -> str:
        return shlex.join(
            ["uv", "run", "python", str(out / _CONFIG), "scripts/train.py", "pi05_custom", "--exp-name=first"]
        )
