"""GELLO's recorder: a folder of pickles, one a step, each named by its time."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from robo_datasets.core.facts import Fact, Origin, known_spaces
from robo_datasets.core.space import Part, Space, gripper, joints
from robo_datasets.errors import BadEpisode
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.sources.series.folder.contents import reading
from robo_datasets.sources.series.folder.layouts.known import Known, takes_in_folders
from robo_datasets.sources.series.folder.offers import Offers
from robo_datasets.sources.series.folder.streams import Stream, require_content
from robo_datasets.sources.series.folder.takes import Take
from robo_datasets.sources.series.names import vector
from robo_datasets.sources.series.recording import Layout
from robo_datasets.transforms.spaces.stated import ONE_CLOSED, on_both_sides, unknown

NAME = "gello"

_STEP = re.compile(r"\d{4}-\d\d-\d\dT\d\d\D\d\d\D\d\d(\.\d+)?\.pkl")
_STATE, _ACTION = "joint_positions", "control"
_MOST_TRIED = 8


def find(root: AnyPath, streams: Sequence[Stream]) -> list[Take]:
    named = [one for one in streams if _STEP.fullmatch(one.names[0])]
    if not any(_is_its_file(root / one.file) for one in named[:_MOST_TRIED]):
        return []
    named = [replace(one, label="") for one in named]
    return takes_in_folders([one.folder for one in named], named)


def _is_its_file(path: AnyPath) -> bool:
    with suppress(BadEpisode, OSError):
        return {_STATE, _ACTION} <= reading.contents_of_steps([require_content(path)]).arrays.keys()
    return False


def read(offers: Offers) -> Known:
    """Its loop has no steady rate, so the steps go by the times in the names."""
    if len(offers.take.streams[0][1].names) < 2:
        raise BadEpisode("has a single step; --exclude it")
    if "steps" in offers.unreadable:
        raise BadEpisode(offers.unreadable["steps"])
    offers.require(_STATE, _ACTION)
    if "joint_velocities" in offers and np.array_equal(offers.numbers("joint_velocities"), offers.numbers(_STATE)):
        offers.leave_out("joint_velocities", "is a copy of the positions, which the recorder writes for this robot")
    if "ee_pos_quat" in offers and not offers.numbers("ee_pos_quat").any():
        offers.leave_out("ee_pos_quat", "is all zeros, which the recorder writes for this robot")
    spec = vector("state", offers, {_STATE: "joint"}) | vector("action", offers, {_ACTION: "joint"})
    # A RealSense counts in millimetres or in tenths of one, by its model.
    spec |= {"time": {"steps": "s.steps.time"}, "relative_actions": False, "depth_unit": None}
    return Known(Layout(NAME, spec, spaces=_spaces(offers)))


def _spaces(offers: Offers) -> dict[str, Fact[Space]]:
    """No file names the robot, and a Panda's gripper reads the other way round than it is commanded."""
    spaces = {_STATE: _arms(offers.width(_STATE), gripper()), _ACTION: _arms(offers.width(_ACTION), ONE_CLOSED)}
    return known_spaces(spaces, Origin.RECORDER)


def _arms(width: int, hand: Part) -> Space:
    """The last of seven values is a gripper on a UR, and a joint on an xArm that has none."""
    arms = {7: (joints(6), unknown(1)), 8: (joints(7), hand)}
    if width % 2 == 0 and width // 2 in arms:
        return on_both_sides(*arms[width // 2])
    return arms.get(width, ())
