"""A profile, and the JSON form that the Open X-Embodiment table and users' files share."""

import difflib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, get_args

from robo_datasets.core.cutting import Cutting, Way
from robo_datasets.core.labels import BOOKKEEPING, DEPTH, IMAGES
from robo_datasets.core.recipe import Recipe, Term, meanings, parse_recipe
from robo_datasets.core.space import Space, is_relative, parse_space
from robo_datasets.core.timing import HEADER, RECEIPT, Timing
from robo_datasets.io.limits import MAX_FPS, MIN_FPS
from robo_datasets.io.media.camera import Flip

STATE, ACTION = "observation.state", "action"
DEFINITIONS, RAW_IMAGE_SIZE = "definitions", "raw_image_size"
SPACES = {STATE: "state_space", ACTION: "action_space"}  # the keys that declare them

_POSE = ["x", "y", "z", "roll", "pitch", "yaw"]
_AXES = {
    "pos_euler": [*_POSE, "pad", "gripper"],
    "pos_euler_fingers": [*_POSE, "gripper", "gripper"],
    "pos_quat": ["x", "y", "z", "qx", "qy", "qz", "qw", "gripper"],
    "joint": [*(f"motor_{index}" for index in range(7)), "gripper"],
    "none": [f"motor_{index}" for index in range(8)],
    "eef": [*_POSE, "gripper"],
}
_KEYS = (
    "state", "state_names", "action", "action_names", "columns", "language",
    "cameras", "bgr_cameras", "flip", "depth_unit", "drop_steps", "fps", "robot_type", "relative_actions",
    "time", "max_gap", "clock", "hold", "trim_to_overlap", "episodes", DEFINITIONS, RAW_IMAGE_SIZE, *SPACES.values(),
)  # fmt: skip


def is_state_or_action(name: str) -> bool:
    """Whether a dotted name is that of the state or the action, or of a part of either."""
    return name.startswith((STATE, ACTION, "state."))


@dataclass(frozen=True)
class ParsedProfile:
    name: str
    spec: Mapping[str, Any] = field(default_factory=dict)  # as it was written, but with absolute paths
    columns: Mapping[str, Recipe] = field(default_factory=dict)  # by standard name
    axes: Mapping[str, list[str]] = field(default_factory=dict)
    spaces: Mapping[str, Space] = field(default_factory=dict)  # those that it declares
    declaration: Mapping[str, Any] | None = None  # the user's profile that added them, if it had nothing else
    language: Term | None = None
    cameras: Mapping[str, str] | None = None  # the source's name, by new name; None takes all
    bgr_cameras: tuple[str, ...] = ()
    flips: Mapping[str, Flip] = field(default_factory=dict)  # by camera
    raw_image_sizes: Mapping[str, tuple[int, int]] = field(default_factory=dict)  # by camera, or by "" for all
    depth_unit: str | None = "mm"  # of depth whose format states none
    steps: tuple[int, int | None] = (0, None)  # the slice that is kept
    fps: float | None = None
    timing: Timing = Timing()
    episodes: Cutting | None = None
    definitions: str | None = None  # the folder that defines a bag's own types of message
    robot_type: str | None = None
    relative_actions: bool | None = None  # whether its action is deltas or velocities, if it says
    keeps_every_field: bool = False
    keeps_labels: bool = False  # the source's fields have standard names already
    is_named: bool = False  # by the user, so that its rate and robot come before the source's
    is_built_in: bool = False  # written for the usual form of a dataset, not for the one at hand
    is_open_x: bool = False
    has_published_form: bool = False  # which `--as-published` chooses
    doubt: str | None = None  # about a convention, which its user must know of

    @property
    def only_declares(self) -> bool:
        """Whether it has only spaces. Those are added to the source's own profile, which it need not repeat."""
        return bool(self.spaces) and self.spec.keys() <= set(SPACES.values())

    def taking_whole(self, name: str, key: str) -> "ParsedProfile":
        """A copy whose state or action (`name`) is the field `key`, as it was recorded."""
        short = "state" if name == STATE else "action"
        return replace(
            self,
            spec={one: value for one, value in self.spec.items() if one != f"{short}_names"} | {short: key},
            columns={**self.columns, name: (Term(key),)},
            axes={one: names for one, names in self.axes.items() if one != name},
        )

    def with_spaces_of(self, other: "ParsedProfile") -> "ParsedProfile":
        is_relative_now = other.relative_actions if ACTION in other.spaces else None
        return replace(
            self,
            spec={**self.spec, **other.spec},
            declaration=other.spec,
            spaces=other.spaces,
            relative_actions=self.relative_actions if is_relative_now is None else is_relative_now,
        )


AS_IT_IS = ParsedProfile("as it is", keeps_every_field=True, keeps_labels=True)  # for fields that have labels
EVERY_FIELD = ParsedProfile("none", keeps_every_field=True)


def built_in_profile(name: str, spec: Mapping[str, Any]) -> ParsedProfile:
    return replace(parse_profile(name, spec), is_built_in=True)


def without_definitions(setting: Any) -> Any:
    """A stored profile without its `definitions`. That folder's path is private, and does not affect the output."""
    if not isinstance(setting, Mapping):
        return setting
    return {key: value for key, value in setting.items() if key != DEFINITIONS}


def parse_profile(name: str, spec: Mapping[str, Any], folder: Path = Path()) -> ParsedProfile:
    """Raises ValueError with a message for the profile's author. A path in it is relative to `folder`."""
    for key in spec.keys() - set(_KEYS):
        close = difflib.get_close_matches(key, _KEYS, n=1)
        raise ValueError(
            f"has the unknown key {key!r}; " + (f"did you mean {close[0]!r}?" if close else f"use {_KEYS}")
        )
    given = {key: value for key, value in spec.items() if value is not None}
    recipes = {key: given[short] for key, short in ((STATE, "state"), (ACTION, "action")) if short in given}
    columns = {key: _recipe(key, recipe) for key, recipe in (recipes | _object(given, "columns")).items()}
    for key in columns:
        if "/" in key or key in (*BOOKKEEPING, "task", "") or key.startswith((IMAGES, DEPTH)):
            raise ValueError(f"cannot have a column called {key!r}: the formats keep that name, or have no / in names")
    language = _recipe("language", given["language"]) if "language" in given else (None,)
    if len(language) > 1:
        raise ValueError("must have one field under 'language'")
    dropped = _words(given, "drop_steps")
    if set(dropped) - {"first", "last"}:
        raise ValueError(f"has {dropped} under 'drop_steps'; expected 'first', 'last' or both")
    at_the_end = max([int("last" in dropped), *(term.steps_ahead for one in columns.values() for term in one)])
    if not isinstance(spec.get("relative_actions"), bool | None):
        raise ValueError("must have true, false or null under 'relative_actions'")
    if spec.get("depth_unit") not in ("mm", "m", None):
        raise ValueError("must have 'mm', 'm' or null under 'depth_unit'")
    spaces = {name: _space(given, key) for name, key in SPACES.items() if key in given}
    if DEFINITIONS in given:
        spec = {**spec, DEFINITIONS: _folder(given, DEFINITIONS, folder)}
    return ParsedProfile(
        name=name,
        spec=spec,
        columns=columns,
        axes={
            key: _axes(given, short)
            for key, short in ((STATE, "state_names"), (ACTION, "action_names"))
            if short in given
        },
        spaces=spaces,
        language=language[0] and _of_own_column(language[0]),
        cameras=_cameras(given),
        bgr_cameras=tuple(_words(given, "bgr_cameras")),
        flips=_flips(given),
        raw_image_sizes=_raw_image_sizes(given),
        depth_unit=spec.get("depth_unit", "mm"),
        steps=(int("first" in dropped), -at_the_end or None),
        fps=_positive(given, "fps"),
        timing=_timing(given),
        episodes=_cutting(given),
        definitions=spec.get(DEFINITIONS),
        robot_type=" ".join(_words(given, "robot_type")) or None,
        relative_actions=_relative_actions(spec.get("relative_actions"), spaces.get(ACTION, ())),
    )


def _space(given: Mapping[str, Any], key: str) -> Space:
    try:
        return parse_space(given[key])
    except ValueError as error:
        raise ValueError(f"cannot be read: its {key!r} {error}") from None


def _relative_actions(stated: bool | None, space: Space) -> bool | None:
    if (by_space := is_relative(space)) is None:
        return stated
    if stated not in (None, by_space):
        modes = "deltas or velocities" if by_space else "only absolute components"
        raise ValueError(f"has {modes} under 'action_space', which 'relative_actions' contradicts; fix one of them")
    return by_space


def _timing(given: Mapping[str, Any]) -> Timing:
    if given.get("clock") not in (HEADER, RECEIPT, None):
        raise ValueError("must have 'header', 'receipt' or null under 'clock'")
    if not isinstance(trims := given.get("trim_to_overlap", False), bool):
        raise ValueError("must have true, false or null under 'trim_to_overlap'")
    recipes = {stream: _recipe(f"the time of {stream}", one) for stream, one in _object(given, "time").items()}
    if several := [stream for stream, recipe in recipes.items() if len(recipe) > 1]:
        raise ValueError(f"must have one term for {several[0]} under 'time', such as s.joints[t]")
    times = tuple((stream, _of_own_column(recipe[0])) for stream, recipe in recipes.items())
    return Timing(_positive(given, "max_gap"), given.get("clock"), tuple(_words(given, "hold")), trims, times)


def _of_own_column(term: Term) -> Term:
    """`s.log[task]` as `s.log.task`, the series that keeps a column's text, or every digit of its time."""
    if len(term.picks) == 1 and isinstance(name := term.picks[0], str):
        if "." not in name:
            return Term(f"{term.name}.{name}")
        return Term(f"{meanings(term.name)[1]}/{name}")  # a path, in which a dot does not nest
    return term


def _cutting(given: Mapping[str, Any]) -> Cutting | None:
    if "episodes" not in given:
        return None
    match list(_object(given, "episodes").items()):
        case [(Way.WHILE | Way.ENDS as way, recipe)]:
            return Cutting(Way(way), _recipe("episodes", recipe))
        case [("by", Way.TASK | Way.RECORDING as way)]:
            return Cutting(Way(way))
        case [("by", str(recipe))] if "." in recipe:
            return Cutting(Way.VALUE, _recipe("episodes", recipe))
    raise ValueError(
        f"has {given['episodes']!r:.60} under 'episodes'; expected one of "
        '{"while": TERM}, {"ends": TERMS}, {"by": "task"}, {"by": TERM} and {"by": "recording"}'
    )


def _folder(given: Mapping[str, Any], key: str, base: Path) -> str:
    path = given[key]
    if not (isinstance(path, str | os.PathLike) and os.fspath(path)):
        raise ValueError(f"has {path!r:.60} under {key!r}; expected the path of a folder")
    return os.fspath((base / Path(path).expanduser()).resolve())


def _is_texts(value: Any) -> bool:
    return isinstance(value, str) or (isinstance(value, list) and all(isinstance(item, str) for item in value))


def _words(given: Mapping[str, Any], key: str) -> list[str]:
    value = given.get(key, [])
    if not _is_texts(value):
        raise ValueError(f"has {value!r:.60} under {key!r}; expected text or a list of texts")
    return value.replace(",", " ").split() if isinstance(value, str) else list(value)


def _object(given: Mapping[str, Any], key: str) -> dict[str, Any]:
    value = given.get(key, {})
    if not isinstance(value, dict):
        raise ValueError(f"has {value!r:.60} under {key!r}; expected an object")
    return value


def _recipe(key: str, recipe: Any) -> Recipe:
    try:
        if not _is_texts(recipe):
            raise ValueError(f"expected text or a list of texts, not {recipe!r:.60}")
        return parse_recipe(recipe)
    except ValueError as error:
        raise ValueError(f"has an error in {key}: {error}") from None


def _axes(given: Mapping[str, Any], key: str) -> list[str]:
    names = _words(given, key)
    return _AXES.get(names[0], names) if len(names) == 1 else names


def _cameras(given: Mapping[str, Any]) -> dict[str, str] | None:
    if "cameras" not in given:
        return None
    if not isinstance(given["cameras"], dict):
        return {re.sub(r"^(o\.|observation[./])", "", name): name for name in _words(given, "cameras")}
    if not all(isinstance(name, str) for name in given["cameras"].values()):
        raise ValueError("must map each new name to one camera under 'cameras'")
    return dict(given["cameras"])


def _flips(given: Mapping[str, Any]) -> dict[str, Any]:
    flips = {camera: "180" if how == 180 else how for camera, how in _object(given, "flip").items()}
    for camera, how in flips.items():
        if how not in get_args(Flip):
            raise ValueError(f"has {how!r:.60} for {camera} under 'flip'; expected 'vertical' or '180'")
    return flips


def _raw_image_sizes(given: Mapping[str, Any]) -> dict[str, tuple[int, int]]:
    stated = given.get(RAW_IMAGE_SIZE, {})
    sizes = {}
    for camera, size in (stated if isinstance(stated, dict) else {"": stated}).items():
        text = "x".join(map(str, size)) if isinstance(size, list | tuple) else str(size)
        if not (found := re.fullmatch(r"([1-9]\d{0,5})x([1-9]\d{0,5})", text)):
            raise ValueError(
                f"has {size!r:.60} under {RAW_IMAGE_SIZE!r}; expected a height and a width, as in '480x640'"
            )
        sizes[camera] = int(found[1]), int(found[2])
    return sizes


def _positive(given: Mapping[str, Any], key: str) -> float | None:
    value = given.get(key)
    try:
        if value is None or (not isinstance(value, bool) and MIN_FPS <= float(value) < MAX_FPS):
            return value and float(value)
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError(f"has {value!r:.60} under {key!r}; expected a positive number, such as 12.5")
