"""Unitree's xr_teleoperate: `episode_NNNN/data.json`, a record a step, which names the pictures in `colors/`."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from posixpath import basename, dirname

import numpy as np

from robo_datasets.core.facts import Fact, Origin, known_spaces, rate
from robo_datasets.core.space import SIDES, Space, gripper, joints
from robo_datasets.core.timing import Timing
from robo_datasets.errors import BadEpisode
from robo_datasets.io.storage.paths import AnyPath, open_binary
from robo_datasets.sources.series.folder.layouts.known import Known, takes_in_folders
from robo_datasets.sources.series.folder.offers import Offer, Offers
from robo_datasets.sources.series.folder.streams import Stream, require_content
from robo_datasets.sources.series.folder.takes import Take
from robo_datasets.sources.series.names import vector
from robo_datasets.sources.series.recording import Layout
from robo_datasets.transforms.spaces.stated import on_side, other, unknown

NAME = "unitree"

_FILE, _STEPS = "data.json", "data/data"
_HEAD_BYTES = 1 << 14
_MOST_TRIED = 8
# Each is a default of the recorder, which it writes whatever the task.
_PLACEHOLDERS = ("Pick up the red cup on the table.", "pick up cube.")
# In the order of Unitree's own converter: the series of the state, and that of the action.
_PARTS = {
    "left_arm": ("left_arm/qpos", "left_arm/qpos"),
    "right_arm": ("right_arm/qpos", "right_arm/qpos"),
    "waist": ("waist/qpos", "waist/qpos"),
    "torso": ("torso/height", "torso/qvel"),
    "chassis": ("chassis/qvel", "chassis/qvel"),
    "left_hand": ("left_ee/qpos", "left_ee/qpos"),
    "right_hand": ("right_ee/qpos", "right_ee/qpos"),
}
_WRITTEN_JOINTS, _SHORTER_ARMS = 7, (4, 5)  # of an arm: those of a G1, and those of an H1 and a G1 with 23 joints


def find(root: AnyPath, streams: Sequence[Stream]) -> list[Take]:
    """After a crash, a recording may have only its pictures."""
    files = [one.file for one in streams if basename(one.file) == _FILE]
    if not any(_is_its_file(root / file) for file in files[:_MOST_TRIED]):
        return []
    filmed = (dirname(one.folder) for one in streams if re.search(r"(^|/)episode_\d+/colors$", one.folder))
    return takes_in_folders([*map(dirname, files), *filmed], streams)


def _is_its_file(path: AnyPath) -> bool:
    with suppress(BadEpisode, OSError), open_binary(require_content(path), _HEAD_BYTES) as file:
        head = file.read(_HEAD_BYTES)
        return all(f'"{key}"'.encode() in head for key in ("info", "text", "data", "idx", "colors", "states"))
    return False


def read(offers: Offers) -> Known:
    offers.require(f"{_STEPS}/idx")
    fps = offers.values.get("data/info/image/fps")
    for path in [path for path in offers.by_path if path.startswith((f"{_STEPS}/depths/", "depths"))]:
        if offers.by_path[path].series.field.encoding == "jpeg":
            offers.leave_out(path, "is depth that the recorder has saved as JPEG, which holds no distances")
    _part_the_arms(offers)
    repeated = _repeat_lost_steps(offers, fps)
    state, action = _parts(offers, "states", 0), _parts(offers, "actions", 1)
    spec = vector("state", offers, state) | vector("action", offers, action)
    spec |= {"fps": fps, "relative_actions": False}
    goal = offers.values.pop("data/text/goal", None)
    if goal in _PLACEHOLDERS:
        offers.values = {key: value for key, value in offers.values.items() if not key.startswith("data/text/")}
    return Known(
        Layout(NAME, spec, spaces=_spaces(offers, state) | _spaces(offers, action)),
        goal if isinstance(goal, str) and goal not in _PLACEHOLDERS else None,
        fps=rate(fps, Origin.STATED),
        counters=Counter({("steps that the recorder lost", "repeated"): repeated} if repeated else {}),
    )


def _parts(offers: Offers, group: str, role: int) -> dict[str, str]:
    paths = {f"{_STEPS}/{group}/{keys[role]}": name for name, keys in _PARTS.items()}
    offers.require(*(path for path in paths if path in offers.unreadable))
    if not (found := {path: name for path, name in paths.items() if path in offers}):
        raise BadEpisode(f"its {_FILE} has no joints under {group}; name its arrays in a profile")
    return found


def _spaces(offers: Offers, parts: Mapping[str, str]) -> dict[str, Fact[Space]]:
    """A hand of one value is a gripper, whose range differs from release to release."""
    spaces: dict[str, Space] = {}
    for path, name in parts.items():
        side, _, limb = name.partition("_")
        width = offers.width(path)
        space: Space = (other(width),)
        if limb == "hand" and width == 1:
            space = (gripper(),)
        elif limb == "arm" and width == _WRITTEN_JOINTS and f"{side}_hand" not in parts.values():
            space = (joints(width - 1), unknown(1))  # a Z1's seventh value is its gripper
        elif limb == "arm":
            space = (joints(width),)
        spaces[path] = on_side(side if side in SIDES else None, *space)
    return known_spaces(spaces, Origin.RECORDER)


def _part_the_arms(offers: Offers) -> None:
    """One release wrote the first and the last seven joints of both arms together, however few an arm has."""
    for group in ("states", "actions"):
        left, right = (f"{_STEPS}/{group}/{side}_arm/qpos" for side in ("left", "right"))
        if not all(path in offers and offers.width(path) == _WRITTEN_JOINTS for path in (left, right)):
            continue
        first, last = offers.numbers(left), offers.numbers(right)
        for count in _SHORTER_ARMS:
            shared = 2 * (_WRITTEN_JOINTS - count)
            if np.array_equal(first[:, -shared:], last[:, :shared]) and np.ptp(last[:, :shared], axis=1).any():
                offers.by_path[left] = Offer.of(first[:, :count], offers.by_path[left].stream)
                offers.by_path[right] = Offer.of(last[:, -count:], offers.by_path[right].stream)
                break


def _repeat_lost_steps(offers: Offers, fps: float | None) -> int:
    """A step whose writing failed leaves a gap in `idx`. The one before stands for it, so that the rate stays true."""
    numbers = offers.numbers(f"{_STEPS}/idx").astype(int)
    strides = np.diff(numbers)
    if (strides == 1).all():
        return 0
    if strides.min() < 1 or strides.max() - 1 > Timing().longest_gap * (fps or 0):
        row = int(strides.argmin() if strides.min() < 1 else strides.argmax())
        raise BadEpisode(f"its idx goes from {numbers[row]} to {numbers[row + 1]}, so steps are lost; --exclude it")
    rows = np.repeat(np.arange(len(numbers)), [*strides, 1]).tolist()
    offers.by_path |= {path: one.at(rows) for path, one in offers.by_path.items() if path.startswith(_STEPS)}
    return len(rows) - len(numbers)
