"""What the data means. Each fact is a value with its origin, or is unknown: nothing here is guessed."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, Generic, NamedTuple, TypeVar

from robo_datasets.core.recipe import Recipe
from robo_datasets.core.space import Space, parse_space, space_to_json
from robo_datasets.core.way_back import WayBack
from robo_datasets.io.limits import MAX_FPS, MIN_FPS

T_co = TypeVar("T_co", covariant=True)

ABSOLUTE, RELATIVE = "absolute", "relative"
RGB, BGR = "rgb", "bgr"
FIELD_SPACES, _WAYS_BACK = "field_spaces", "ways_back"  # among stored facts


class Origin(StrEnum):
    """The strongest comes first."""

    GIVEN = "given"  # by a flag or the user's profile
    STATED = "stated"  # by the file, its time stamps, or its format's specification
    MEASURED = "measured"  # the numbers leave no doubt
    RECORDER = "recorder"  # the file is that of a known recorder, which always writes this value


@dataclass(frozen=True)
class Fact(Generic[T_co]):
    """False if it is unknown, so that `a or b` is the first one that is known."""

    value: T_co | None = None
    origin: Origin | None = None

    def __post_init__(self) -> None:
        if self.value is None:
            object.__setattr__(self, "origin", None)

    def __bool__(self) -> bool:
        return self.value is not None

    @property
    def is_settled(self) -> bool:
        """Whether a measurement could add nothing."""
        return self.origin not in (None, Origin.RECORDER)

    def to_json(self) -> dict[str, Any]:
        return {"value": self.value, "origin": self.origin and self.origin.value}


def rate(value: object, origin: Origin | None) -> Fact[float]:
    """A frame rate as a fact. It is unknown unless `--fps` would accept the value."""
    is_rate = isinstance(value, int | float) and not isinstance(value, bool) and MIN_FPS <= value < MAX_FPS
    return Fact(value, origin) if is_rate else Fact()  # type: ignore[arg-type]


def kind_of_actions(is_relative: bool | None, origin: Origin) -> Fact[str]:
    return Fact(None if is_relative is None else RELATIVE if is_relative else ABSOLUTE, origin)


def weakest(origins: Iterable[Origin | None]) -> Origin:
    """The weakest of these origins, which is that of a fact derived from several others."""
    return max(filter(None, origins), key=list(Origin).index, default=Origin.STATED)


def space_as_json(fact: Fact[Space]) -> dict[str, Any]:
    return Fact(fact.value and space_to_json(fact.value), fact.origin).to_json()


def known_spaces(spaces: Mapping[str, Space], origin: Origin = Origin.STATED) -> dict[str, Fact[Space]]:
    return {key: Fact(space, origin) for key, space in spaces.items()}


class Role(NamedTuple):
    """How the state or the action is made of a dataset's fields."""

    recipe: Recipe
    axes: list[str]
    kind: Fact[str] = Fact()  # of an action: absolute or relative
    space: Fact[Space] = Fact()


@dataclass(frozen=True)
class Facts:
    """What is known of a dataset.

    Attributes:
        fps: The rate of the steps.
        jpeg_order: The order of the colours inside the stored pictures.
        actions: Whether the series that the action is taken from are absolute or relative.
        robot: The robot's name.
        state: The role that a profile gives. Without one, fields have their roles by their names.
        action: Likewise.
        spaces: What the values of a field are, by its key. One that has another width than its field does not count.
        ways_back: Where the state or the action is not the robot's own. Only in a merge can there be several, by name.
        unordered_cameras: The cameras whose colours are right only if `jpeg_order` is.
        assumed_jpeg_order: Used for those while the order is unknown, by outputs that do not state an order.
        is_placeholder: No recording could be read, so nothing is known, and nothing need be.
    """

    fps: Fact[float] = Fact()
    jpeg_order: Fact[str] = Fact(RGB, Origin.STATED)
    actions: Fact[str] = Fact()
    robot: Fact[str] = Fact()
    state: Fact[Role] = Fact()
    action: Fact[Role] = Fact()
    spaces: Mapping[str, Fact[Space]] = field(default_factory=dict, hash=False)
    ways_back: Mapping[str, WayBack] = field(default_factory=dict, hash=False)
    unordered_cameras: tuple[str, ...] = ()
    assumed_jpeg_order: str = RGB
    is_placeholder: bool = False

    @property
    def lacks_jpeg_order(self) -> bool:
        return bool(self.unordered_cameras) and not self.jpeg_order

    def of_output(self) -> "Facts":
        """The facts of an output, whose images are in true colour whatever the recordings' channel order was."""
        return replace(self, jpeg_order=Facts().jpeg_order)

    def to_json(self) -> dict[str, Any]:
        return {name: getattr(self, name).to_json() for name in ("fps", "jpeg_order", "actions", "robot")}

    def as_stored(self) -> dict[str, Any]:
        """As `to_json`, with the spaces and the ways back, which earlier releases did not store."""
        spaces = {key: space_as_json(fact) for key, fact in sorted(self.spaces.items())}
        ways_back = {name: one.to_json() for name, one in self.ways_back.items()}
        return self.to_json() | {FIELD_SPACES: spaces, _WAYS_BACK: ways_back}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Facts":
        """Raises ValueError, KeyError or TypeError for what `to_json` or `as_stored` has not made."""
        found: dict[str, Any] = {}
        for name in cls().to_json():
            origin = stored[name]["origin"]
            found[name] = Fact(stored[name]["value"], origin and Origin(origin))
        spaces = dict(stored.get(FIELD_SPACES, {})).items()
        ways_back = dict(stored.get(_WAYS_BACK, {})).items()
        facts = cls(
            **found,
            spaces={key: Fact(parse_space(one["value"]), Origin(one["origin"])) for key, one in spaces},
            ways_back={name: WayBack.from_json(one) for name, one in ways_back},
        )
        if facts.actions.value not in (ABSOLUTE, RELATIVE, None):
            raise ValueError(f"has the actions {facts.actions.value!r:.60}")
        return facts
