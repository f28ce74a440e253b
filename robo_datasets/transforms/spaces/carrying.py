"""The way back through a profile: its gains and offsets, after whatever its input's values had been through."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from robo_datasets.core.fields import Fields
from robo_datasets.core.info import Info
from robo_datasets.core.profile import ACTION, STATE
from robo_datasets.core.recipe import Recipe, Term, leaves_of
from robo_datasets.core.space import HAND_DELTA, POSITION, ROTATION, UNKNOWN, Part, Space, partner, placed, width_of
from robo_datasets.core.way_back import Change, WayBack
from robo_datasets.transforms.spaces.deriving import Place, Value, values_made
from robo_datasets.transforms.spaces.vectors import WORDS, Spaces, key_of


def ways_through(
    recipes: Mapping[str, Recipe], before: Info, fields: Fields, made: Spaces, cause: str
) -> dict[str, WayBack]:
    """The ways back for the vectors that `recipes` make of `before`, in the spaces `made`. A lost way names `cause`."""
    ways = {}
    for name, way in (before.facts.ways_back or {"": WayBack()}).items():
        try:
            ways[name] = way if way.lost else _Carrier(way, before, fields).through(recipes, made)
        except _Lost:
            ways[name] = WayBack(lost=cause)
    return ways if any(ways.values()) else {}


def ways_in_other_spaces(info: Info, fields: Fields, spaces: Spaces, cause: str) -> Mapping[str, WayBack]:
    """The ways back for the same values, which are now said to be in `spaces`."""
    if spaces == Spaces.of(info):
        return info.facts.ways_back
    whole = {name: (Term(key),) for name in WORDS if (key := key_of(name, info))}
    return ways_through(whole, info, fields, spaces, cause)


class _Lost(Exception):
    """What was made of converted values is no single conversion of the robot's own."""


class _History(NamedTuple):
    """What one value of the input had been through."""

    vector: str
    number: int  # of its part
    place: int  # in that part
    change: Change  # of that part alone

    @property
    def is_converted(self) -> bool:
        return self.change.before != self.change.after

    @property
    def needs_state(self) -> bool:
        return len({(part.mode, part.subtracted) for part in self.change.before + self.change.after}) > 1

    @property
    def gain_and_offset(self) -> tuple[float, float]:
        """The gain and the offset of this value. It is valid only for a part that has kept its size."""
        return (self.change.gains[self.place], self.change.offsets[self.place]) if self.change.gains else (1, 0)


def _histories_in(vector: str, change: Change) -> Iterator[_History]:
    for number, part in enumerate(change.after):
        alone = Change.of_parts([(change, [number])])
        yield from (_History(vector, number, place, alone) for place in range(part.size))


def _with_maps(before: Part, after: Part, maps: Sequence[tuple[float, float]]) -> Change:
    gains, offsets = zip(*maps, strict=True)
    return Change((replace(before, size=len(maps)),), (replace(after, size=len(maps)),), gains, offsets)


class _Carrier:
    """Takes one robot's way back through recipes. Raises `_Lost`."""

    def __init__(self, way: WayBack, before: Info, fields: Fields) -> None:
        self._way, self._before, self._fields = way, before, fields
        self._histories: dict[Place | None, _History] = {
            (key_of(name, before) or "", index): history
            for name, change in ((STATE, way.state), (ACTION, way.action))
            for index, history in enumerate(_histories_in(name, change))
        }

    def through(self, recipes: Mapping[str, Recipe], made: Spaces) -> WayBack:
        state, action = (self._traced(recipes.get(name, ()), space) for name, space in made.by_name().items())
        if any(history.needs_state for history in self._histories_of(state)):
            raise _Lost
        way = WayBack(self._change(made.state, state), self._change(made.action, action), self._way.fps)
        for number, (_, places) in enumerate(placed(way.action.after)):
            if (histories := self._histories_of(action[places])) and histories[0].needs_state:
                self._require_partners(histories[0], way, number, state)
        return way

    def _values(self, recipe: Recipe) -> list[Value]:
        return values_made(recipe, self._before, self._fields)

    def _histories_of(self, values: Sequence[Value]) -> list[_History]:
        return [self._histories[value.source] for value in values if value.source in self._histories]

    def _is_part(self, values: Sequence[Value], vector: str, number: int) -> bool:
        """Whether they are all the values of that part of the input, in their order."""
        places = [place for place, one in self._histories.items() if (one.vector, one.number) == (vector, number)]
        return [value.source for value in values] == places

    def _traced(self, recipe: Recipe, space: Space) -> list[Value]:
        """An operation such as `diff` makes each value of several, so it may take only the robot's own."""
        values = self._values(recipe)
        fits = bool(values) and width_of(space) in (0, len(values))
        untraced = tuple(term for term in recipe if not (fits and all(one.source for one in self._values((term,)))))
        taken = [value for leaf in leaves_of(untraced) for value in self._values((leaf,))]
        if any(history.change for history in self._histories_of(taken)):
            raise _Lost
        return values if fits else [Value()] * width_of(space)

    def _change(self, space: Space, values: list[Value]) -> Change:
        """The change of one vector. Its gains and offsets are kept even where the space is unknown."""
        parts = space or ((Part(UNKNOWN, len(values)),) if values else ())
        change = Change.of_parts([(self._of_part(part, values[places]), [0]) for part, places in placed(parts)])
        return change if space or change else Change()

    def _of_part(self, part: Part, values: list[Value]) -> Change:
        earlier = self._earlier_change(values)
        was = {replace(value.part, size=part.size) for value in values}
        is_unmapped = all((value.gain, value.offset) == (1, 0) for value in values)
        # In a merge, one robot's part may know more than the dataset's.
        if earlier is not None and is_unmapped and (was == {part} or earlier.after == (part,)):
            return earlier
        if not any(history.is_converted for history in self._histories_of(values)):
            return _with_maps(part, part, list(map(self._all_maps, values)))
        # A gain that only gives a part another unit, or a gripper other ends, is one more conversion.
        is_rescaled = {replace(value.made, size=part.size) for value in values} == {part} != was
        if earlier is not None and is_rescaled and was == set(earlier.after) and part.kind != UNKNOWN:
            return replace(earlier, after=(part,))
        raise _Lost

    def _all_maps(self, value: Value) -> tuple[float, float]:
        """The gain and the offset by which it is made of the robot's own."""
        gain, offset = self._histories[value.source].gain_and_offset if value.source in self._histories else (1, 0)
        return gain * value.gain, offset * value.gain + value.offset

    def _earlier_change(self, values: list[Value]) -> Change | None:
        """The change that these values had been through, if it is the same for all and depends on no other values."""
        histories = self._histories_of(values)
        if len(histories) < len(values) or len({one.change.before + one.change.after for one in histories}) > 1:
            return None
        first = histories[0]
        (before,), (after,) = first.change.before, first.change.after
        if self._is_part(values, first.vector, first.number):
            return first.change
        if before.kind in (POSITION, ROTATION) or first.needs_state:
            return None
        return _with_maps(before, after, [one.gain_and_offset for one in histories])

    def _require_partners(self, history: _History, way: WayBack, number: int, state: list[Value]) -> None:
        """A part of the action must still find the values of the state that it was set against."""
        old_way, modes = self._way, {part.mode for part in history.change.before + history.change.after}
        for kind in (None, ROTATION) if HAND_DELTA in modes else (None,):
            if (old := partner(old_way.action.before, history.number, old_way.state.before, kind)) is None:
                continue
            if (new := partner(way.action.before, number, way.state.before, kind)) is None:
                raise _Lost
            part, places = list(placed(way.state.after))[new]
            is_same_part = all(part in (value.made, old_way.state.after[old]) for value in state[places])
            if not (is_same_part and self._is_part(state[places], STATE, old)):
                raise _Lost
