"""One episode of a general format as it is stored, before a profile has chosen among its series."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from robo_datasets.core.cutting import Cutting
from robo_datasets.core.episode import Episode
from robo_datasets.core.facts import Fact
from robo_datasets.core.fields import TEXT, Field
from robo_datasets.core.recipe import Term
from robo_datasets.core.space import Space
from robo_datasets.core.timing import Timing
from robo_datasets.io.media.camera import Camera

TASK_NAMES = ("language_instruction", "instruction", "task_description", "task", "language", "lang", "prompt")

_ACTION = re.compile(r"(^|/)actions?($|/)")
_OBSERVATION = re.compile(r"(^|/)(obs|observations?|states?|proprio|robot_state|qpos)($|/)")


@dataclass(frozen=True)
class Series:
    """A camera's field has the `encoding` "jpeg" if its pictures are stored so. Floats count as float32."""

    field: Field  # of one step
    length: int  # in steps, or in messages
    axes: tuple[str, ...] = ()  # the names of its values
    rate: float | None = None  # of messages, in Hz
    is_part: bool = False  # another name for one value of a series, which is therefore not listed
    is_table: bool = False  # its values are columns, which may be anything
    has_times_first: bool = False  # in a table whose columns have no names
    unstated_order: str | None = None  # in which a camera's colours are read, if nothing in the file says

    def __str__(self) -> str:
        kind = f"camera {self.field}" if self.field.is_camera else str(self.field)
        amount = f"{self.length:,} {'step' if self.rate is None else 'message'}{'s' if self.length != 1 else ''}"
        amount += f" at {self.rate:.4g} Hz" if self.rate else ""
        return f"{kind}, {amount}" + (f" ({', '.join(self.axes)})" if self.axes else "")


@dataclass(frozen=True)
class Layout:
    """A shipped profile, completed with what one recording states."""

    name: str
    spec: Mapping[str, Any]  # as a profile's file would hold it
    published: Mapping[str, Any] = field(default_factory=dict)  # the keys that `--as-published` changes
    is_from_settings: bool = False  # its kind of actions is a simulator's setting, which a converted file outlives
    spaces: Mapping[str, Fact[Space]] = field(default_factory=dict)  # by path. No part of `spec`, which jobs store


@dataclass(frozen=True)
class Request:
    """What to read of a recording. All but `keys` is for formats whose series are messages, each at its own time."""

    keys: Sequence[str]
    fps: float | None = None
    timing: Timing = Timing()
    axes: Mapping[str, Sequence[str]] = field(default_factory=dict)  # the order in which named values are to be
    needs_every_value: bool = False  # also those of a series that the profile does not pick
    terms: Sequence[Term] = ()  # by which the profile takes series, if it takes only some
    cutting: Cutting | None = None  # its series are among `keys`
    task: str | None = None  # the one of `keys` that has each step's task, if any


class Readings(NamedTuple):
    values: np.ndarray
    times: np.ndarray | None = None  # in nanoseconds, if they are messages and not steps


def is_one_number(field: Field | None) -> bool:
    return field is not None and field.dtype != TEXT and field.shape in ((), (1,))


def cause_in(fault: str, key: str) -> str:
    """The fault's message without the key that begins it, as `Recording.unreadable` holds it."""
    return fault.removeprefix(key).lstrip(": ")


def episode_of(series: Mapping[str, np.ndarray | Camera], warnings: set[str]) -> Episode:
    """The episode that `Recording.read` returns for series that are in step."""
    columns = {path: one for path, one in series.items() if isinstance(one, np.ndarray)}
    cameras = {path: one for path, one in series.items() if isinstance(one, Camera)}
    return Episode("", "", columns, cameras, {}, warnings)


class Recording(ABC):
    """Cheap to make: it reads shapes and types, and no more than one picture of each camera.

    Only `read`, `read_alone`, `layout` and `spaces` may need the open file.

    Attributes:
        series: By path.
        texts: Those that hold for the whole episode, by path.
        unreadable: What it has and cannot offer, each with the words that follow its path.
        fps: Its rate: the one that it states, or else that of its layout's recorder.
        success: Whether it states that it reached its goal.
        is_timed: Whether its series have their own times, so that its steps are a grid.
        suggested: The keys that a profile needs in order to read it, which its user must check.
        fillers: The parts of its cameras' paths that their short names leave out, beside the usual ones.
        hint: A sentence on why it has no layout, if there is more to say than that.
    """

    series: Mapping[str, Series]
    texts: Mapping[str, str] = {}
    unreadable: Mapping[str, str] = {}
    fps: Fact[float] = Fact()
    success: bool | None = None
    is_timed: bool = False
    suggested: Mapping[str, Any] = {}
    fillers: tuple[str, ...] = ()
    hint: str = ""

    @abstractmethod
    def read(self, request: Request) -> Episode:
        """Reads the series under their paths, with any id and source. Cameras must work after the file is closed."""

    def read_alone(self, key: str) -> Readings:
        """Every value of one series of numbers, on no grid."""
        return Readings(self.read(Request([key])).columns[key])

    def layout(self) -> Layout | None:
        """The shipped profile whose keys it has."""
        return None

    def spaces(self) -> Mapping[str, Fact[Space]]:
        """What the values of its series are, by path, whichever profile reads it."""
        layout = self.layout()
        return layout.spaces if layout else {}

    def cameras(self) -> list[str]:
        """The cameras that a profile takes unless it names its own."""
        return [key for key, one in self.series.items() if one.field.is_camera]

    def apart(self) -> dict[str, str]:
        """The series that cannot be steps of one episode with the others, each with the reason."""
        lengths = Counter(one.length for one in self.series.values())
        return self.unlike(max(lengths, key=lambda length: (lengths[length], length), default=0))

    def unlike(self, length: int) -> dict[str, str]:
        """As `apart`, for an episode in which some series have this length."""
        steps = self.steps_before_last_observation(*self.roles_by_name(self.series))
        fitting = (steps, steps + 1) if steps and length in (steps, steps + 1) else (length,)
        reason = "not as many steps as the other fields have"
        return {key: reason for key, one in self.series.items() if one.length not in fitting}

    def roles_by_name(self, keys: Collection[str]) -> tuple[list[str], list[str]]:
        """The observations and the actions among some series, where no profile names them."""
        actions = [key for key in keys if _ACTION.search(key)]
        others = (key for key in keys if key not in actions)
        return [key for key in others if self.series[key].field.is_camera or _OBSERVATION.search(key)], actions

    def steps_before_last_observation(self, observations: Collection[str], actions: Collection[str]) -> int | None:
        """The number of actions, if every observation has one step more, as a simulator's loop leaves them."""
        seen, done = ({self.series[key].length for key in keys} for keys in (observations, actions))
        return min(done) if len(done) == 1 and seen == {min(done) + 1} else None

    def further_with(self, keys: Sequence[str]) -> list[str]:
        """The other series that can be read with these, and leave their steps as they are."""
        lengths, taken = {self.series[key].length for key in keys}, set(keys)
        return [
            key for key, one in self.series.items() if key not in taken and one.length in lengths and not one.is_part
        ]

    def task_key(self) -> str | None:
        """The text that is the instruction, by its name."""
        keys = [*self.texts, *(key for key, one in self.series.items() if one.field == Field(TEXT))]
        return next((key for name in TASK_NAMES for key in keys if name in key.split("/")[-2:]), None)

    def fields(self) -> dict[str, Field]:
        return {key: Field(TEXT) for key in self.texts} | {key: one.field for key, one in self.series.items()}

    def listing(self) -> dict[str, str]:
        """A line on each series, text and unreadable path, for `inspect`."""
        lines = {key: str(one) for key, one in self.series.items() if not one.is_part}
        return lines | {key: f"text {text!r:.60}" for key, text in self.texts.items()} | dict(self.unreadable)
