"""How a dataset's state and action relate to the robot's own, so that a policy's actions can be converted back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from robo_datasets.core.space import Part, Space, parse_space, placed, space_to_json


@dataclass(frozen=True)
class Change:
    """What became of one of the robot's vectors: first a profile's gains and offsets, and then conversions.

    Attributes:
        before: The space that the profile has made. It is empty if that is unknown, and nothing was converted.
        after: The dataset's space, with a part for each of `before`.
        gains: One for each value of `before`, or none at all. The same holds for `offsets`.
    """

    before: Space = ()
    after: Space = ()
    gains: tuple[float, ...] = ()
    offsets: tuple[float, ...] = ()

    def __bool__(self) -> bool:
        return self.before != self.after or bool(self.gains)

    def then(self, old: Space, new: Space) -> "Change":
        """This change, and then a conversion from `old` to `new`. In a merge, `old` may know less than `after`."""
        if old == new:
            return self
        after = (wanted if wanted != part else own for own, part, wanted in zip(self.after, old, new, strict=True))
        return replace(self, after=tuple(after))

    @classmethod
    def of_parts(cls, chosen: Sequence[tuple["Change", Sequence[int]]]) -> "Change":
        """The change of a vector that is made of parts of others. `chosen` has each change with its parts' indices."""
        before, after, gains, offsets = list[Part](), list[Part](), list[float](), list[float]()
        for change, numbers in chosen:
            parts = list(placed(change.before))
            for number in numbers:
                part, places = parts[number]
                before.append(part)
                after.append(change.after[number])
                gains += change.gains[places] or [1.0] * part.size
                offsets += change.offsets[places] or [0.0] * part.size
        maps = (tuple(gains), tuple(offsets)) if set(gains) != {1} or any(offsets) else ()
        return cls(tuple(before), tuple(after), *maps)

    def to_json(self) -> dict[str, Any]:
        spaces = {"before": space_to_json(self.before), "after": space_to_json(self.after)}
        return spaces | {"gains": list(self.gains), "offsets": list(self.offsets)}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Change":
        before, after = (parse_space(stored[name]) if stored[name] else () for name in ("before", "after"))
        if [part.kind for part in before] != [part.kind for part in after]:
            raise ValueError("has a way back between spaces whose parts differ")
        return cls(before, after, tuple(map(float, stored["gains"])), tuple(map(float, stored["offsets"])))


@dataclass(frozen=True)
class WayBack:
    """False if the dataset's state and action are the robot's own.

    Attributes:
        fps: The rate by which velocities were converted, if any were.
        lost: What has changed them in a way that cannot be undone. Then there is no way back, and none may be guessed.
    """

    state: Change = Change()
    action: Change = Change()
    fps: float | None = None
    lost: str | None = None

    def __bool__(self) -> bool:
        return bool(self.state or self.action or self.lost)

    @classmethod
    def unchanged(cls, state: Space, action: Space) -> "WayBack":
        return cls(Change(state, state), Change(action, action))

    def to_json(self) -> dict[str, Any]:
        return {"state": self.state.to_json(), "action": self.action.to_json(), "fps": self.fps, "lost": self.lost}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "WayBack":
        fps, lost = stored["fps"] and float(stored["fps"]), stored["lost"] and str(stored["lost"])
        return cls(Change.from_json(stored["state"]), Change.from_json(stored["action"]), fps, lost)
