"""The step that takes the state and the action to other spaces. Edits and trainers only choose those."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from robo_datasets.core.axis_names import axes_after
from robo_datasets.core.episode import Episode, require_finite
from robo_datasets.core.facts import Fact, Origin, kind_of_actions
from robo_datasets.core.info import Info
from robo_datasets.core.profile import ACTION, SPACES, STATE
from robo_datasets.core.space import GRIPPER, VELOCITY, Space, as_index, is_relative, placed, width_of
from robo_datasets.core.transform import Bound, Diagnostics, Transform, not_bound, once_bound
from robo_datasets.errors import BadEpisode
from robo_datasets.transforms.spaces.converting import Vector, converted, openings_of
from robo_datasets.transforms.spaces.robot_file import ROBOT_FILE, Robots, check_round_trip, ways_after
from robo_datasets.transforms.spaces.targets import require_references
from robo_datasets.transforms.spaces.vectors import WORDS, Spaces, axes_in, key_of, known_space


@dataclass(frozen=True, repr=False)
class Conversion(Transform):
    """Converts the state and the action. Its `bind` raises `Unconvertible`.

    Attributes:
        target: The spaces to convert to, which have as many parts as the dataset's.
        cause: What asks for it, such as a flag.
    """

    target: Spaces
    cause: str
    _info: Info | None = once_bound()
    _robots: Robots = once_bound(())

    def _changed(self, info: Info) -> dict[str, tuple[Space, Space]]:
        """The old and the new space, by the vector's name."""
        pairs = zip(WORDS, Spaces.of(info), self.target, strict=True)
        return {name: (old, new) for name, old, new in pairs if old != new}

    def bind(self, info: Info) -> Bound:
        spaces, after = Spaces.of(info), info
        for index, wanted in enumerate(self.target.action):
            require_references(spaces, index, wanted, info.fps)
        if spaces == self.target:
            return replace(self, _info=info), info
        for name, (old, new) in self._changed(info).items():
            after = with_vector(after, name, new, axes_after(axes_in(name, info), old, new))
        uses_rate = any(
            old.mode == VELOCITY != new.mode for old, new in zip(spaces.action, self.target.action, strict=True)
        )
        ways = ways_after(info.facts.ways_back, spaces, self.target, info.fps if uses_rate else None)
        return replace(self, _info=info, _robots=tuple(ways.items())), after.with_facts(ways_back=ways)

    def diagnostics(self) -> Diagnostics:
        assert self._info
        notes = [
            f"  {WORDS[name]}{as_index(places)}: {old} -> {new}"
            for name, (before, after) in self._changed(self._info).items()
            for (old, places), new in zip(placed(before), after, strict=True)
            if old != new
        ]
        if not notes:
            return Diagnostics([f"{self.cause}: the data needs no conversion"])
        way_back = f", and {ROBOT_FILE} converts back" if any(not way.lost for _, way in self._robots) else ""
        return Diagnostics([f"{self.cause} converts{way_back}:", *notes])

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        if not (info := self._info):
            raise not_bound(self)
        if not (changed := self._changed(info)):
            yield episode
            return
        vectors = {name: vector_of(episode, name, info) for name, space in Spaces.of(info).by_name().items() if space}
        made = {name: one.values.astype(np.float64) for name, one in vectors.items()}
        for name, (_, new) in changed.items():
            if known_space(name, info).origin == Origin.GIVEN:
                _require_within_range(name, vectors[name], new)
            try:
                made[name] = converted(vectors[name], new, vectors.get(STATE), episode.fps or info.fps)
            except ValueError as error:
                raise BadEpisode(
                    f"{self.cause} cannot convert the {WORDS[name]}: {error}. Check that component's indices and its "
                    "rotation format in the profile, or leave the episode out with --exclude"
                ) from None
        check_round_trip(self._robots, made.get(STATE), made.get(ACTION))
        for name in changed:
            episode = with_values(episode, name, info, made[name])
        yield episode


def vector_of(episode: Episode, name: str, info: Info) -> Vector:
    key, space = key_of(name, info) or "", known_space(name, info).value or ()
    values = episode.columns[key].reshape(len(episode), -1) if key in episode.columns else np.empty((0, 0))
    if values.shape[1] != width_of(space):
        raise BadEpisode(f"its {WORDS[name]} has {values.shape[1]} dimensions, and its space {width_of(space)}")
    require_finite({f"the {WORDS[name]}": values})
    return Vector(space, values)


def with_vector(info: Info, name: str, space: Space, axes: list[str]) -> Info:
    """The dataset once its state or its action has this space. An integer field becomes float32."""
    key, origin = key_of(name, info), known_space(name, info).origin
    assert key and origin
    fields, labels = dict(info.fields or {}), dict(info.labels)
    if key in fields:
        typed = fields[key] if fields[key].dtype == "float64" else replace(fields[key], dtype="float32")
        fields[key] = replace(typed, shape=(width_of(space),), doc="", axes=(), given_axes=())
    if key in labels:
        labels[key] = replace(labels[key], axes=axes)
    after = info.with_facts(spaces={**info.facts.spaces, key: Fact(space, origin)})
    if name == ACTION and (kind := kind_of_actions(is_relative(space), origin)).value != info.facts.actions.value:
        after = after.with_facts(actions=kind or info.facts.actions)
    after = after.with_history(are_steps_edited=True, unconverted=info.history.unconverted or Spaces.of(info))
    return replace(after, fields=fields or None, labels=labels)


def with_values(episode: Episode, name: str, info: Info, values: np.ndarray) -> Episode:
    key = key_of(name, info)
    assert key
    dtype = info.fields[key].dtype if info.fields else episode.columns[key].dtype.name
    column = values if dtype == "float64" else values.astype(np.float32)
    names = {other: axes for other, axes in episode.names.items() if other != key}
    return replace(episode, columns={**episode.columns, key: column}, names=names)


def _require_within_range(name: str, vector: Vector, target: Space) -> None:
    """A gripper may overshoot its ends, but not by as much again. Then the ends are not those of this recording."""
    for index, wanted in enumerate(target):
        part, values = vector.part(index)
        if part.kind == GRIPPER and part != wanted and (np.abs(openings_of(part, values) - 0.5) > 1.5).any():
            raise BadEpisode(
                f"the {WORDS[name]}'s gripper runs from {values.min():.4g} to {values.max():.4g}, far beyond "
                f"{part.open:g} for open and {part.closed:g} for closed. Correct {SPACES[name]} in the profile"
            )
