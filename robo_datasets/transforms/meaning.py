"""What the data means, resolved once: the first step combines the user's options with the source's facts."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from robo_datasets.core.captions import non_blank
from robo_datasets.core.episode import OBSERVATION, Episode
from robo_datasets.core.facts import ABSOLUTE, RELATIVE, Fact, Origin, Role, kind_of_actions, space_as_json
from robo_datasets.core.fields import Fields
from robo_datasets.core.info import Info
from robo_datasets.core.profile import ACTION, EVERY_FIELD, SPACES, STATE, ParsedProfile
from robo_datasets.core.recipe import Recipe, Term, fields_in, leaves_of, meanings
from robo_datasets.core.transform import Bound, Unchanged, once_bound
from robo_datasets.errors import ConversionError, UnlikeMost
from robo_datasets.options import InputOptions
from robo_datasets.transforms.profiles.fitting import STATE_FIELDS, axes_of, obvious_columns, with_places
from robo_datasets.transforms.profiles.mapping import instructions
from robo_datasets.transforms.spaces.deriving import space_made
from robo_datasets.transforms.spaces.vectors import key_of

OTHER_RATE = "other_rate"  # in the bookkeeping of an episode that was recorded at another rate than most


@dataclass(frozen=True, repr=False)
class Interpret(Unchanged):
    """Gives the later steps their facts, and each episode its rate and the captions that the profile names.

    Attributes:
        profile: The profile that makes the output's state and action, if there is one.
        own_profile: Stands in for the source's own.
        holds_rate: Whether a step or the output relies on one rate for all episodes.
        follows_merge: Whether each episode has its rate already, from the steps of its own input.
    """

    options: InputOptions
    profile: ParsedProfile | None = None
    own_profile: ParsedProfile | None = None
    holds_rate: bool = False
    follows_merge: bool = False
    _usual_rate: float | None = once_bound()

    @property
    def _given_rate(self) -> Fact[float]:
        named = self.profile.fps if self.profile and self.profile.is_named else None
        return Fact(self.options.fps or named, Origin.GIVEN)

    def bind(self, info: Info) -> Bound:
        profile, given_actions = self.profile or EVERY_FIELD, Fact(self.options.actions, Origin.GIVEN)
        info = replace(info, profile=self.own_profile or info.profile)
        declared = {  # of the fields that a profile takes for the state and the action without naming them
            key: Fact(space, Origin.GIVEN)
            for name, space in profile.spaces.items()
            if name not in profile.columns and (key := key_of(name, info)) and key not in info.facts.spaces
        }
        return replace(self, _usual_rate=info.fps), info.with_facts(
            spaces={**info.facts.spaces, **declared},
            fps=self._given_rate or info.facts.fps,
            jpeg_order=Fact(self.options.jpeg_order, Origin.GIVEN) or info.facts.jpeg_order,
            actions=kind_taken_over(profile, info, given_actions),
            state=Fact(_role(profile, STATE), _origin(profile)),
            action=Fact(_role(profile, ACTION), _origin(profile)),
        )

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        if OTHER_RATE in episode.bookkeeping and self.holds_rate and not self._given_rate:
            raise UnlikeMost(
                f"is at {episode.bookkeeping[OTHER_RATE][0]:g} fps, unlike most episodes. "
                "Convert such files on their own with --include"
            )
        if self.profile:
            captions = episode.captions
            with suppress(ValueError):  # its field may be one that a later edit makes
                captions = non_blank(instructions(self.profile, episode) + captions)
            episode = episode.with_metadata(captions=captions)
        yield replace(episode, fps=self._rate_of(episode))

    def _rate_of(self, episode: Episode) -> float | None:
        if self._given_rate:
            return self._given_rate.value
        if self.follows_merge:
            return episode.fps
        return float(episode.bookkeeping[OTHER_RATE][0]) if OTHER_RATE in episode.bookkeeping else self._usual_rate


def noting_rate(episode: Episode, own: Fact[float], usual: Fact[float]) -> Episode:
    """Notes in the bookkeeping that an episode's rate is not the usual one. Rates from timestamps may vary a little."""
    if own.value and usual.value and not math.isclose(own.value, usual.value, rel_tol=0.03):
        return replace(episode, bookkeeping={**episode.bookkeeping, OTHER_RATE: np.full(len(episode), own.value)})
    return episode


def _origin(profile: ParsedProfile) -> Origin:
    """The origin of a profile's facts. A built-in one's are `STATED`, unless the user has named an Open X row."""
    is_users = profile.is_named and (profile.is_open_x or not profile.is_built_in)
    return Origin.GIVEN if is_users else Origin.STATED


def _role(profile: ParsedProfile | None, name: str) -> Role | None:
    if not (profile and name in profile.columns):
        return None
    kind = kind_made(profile) if name == ACTION else Fact()
    return Role(profile.columns[name], profile.axes.get(name, []), kind, Fact(profile.spaces.get(name), Origin.GIVEN))


def _is_among(name: str, *folders: str) -> bool:
    return any(f"{key}/".startswith(folders) for key in meanings(name)[:2])


def _taken_over(action: Recipe, state: Recipe) -> Recipe:
    """The recorded commands in an action. Beside differences of the state, a single value is a gripper's."""
    of_state = fields_in(state)
    makes_deltas = any(term.is_difference for term in action)
    commands = []
    for leaf in leaves_of(action):
        is_measured = (leaf.name in of_state or _is_among(leaf.name, OBSERVATION)) and "vel" not in leaf.name
        start, stop = leaf.part
        is_one_value = len(leaf.picks) == 1 or (start is not None and (stop or 0) - start == 1) or "grip" in leaf.name
        if not (leaf.constant_width or is_measured or (makes_deltas and is_one_value)):
            commands.append(leaf)
    return tuple(commands)


def kind_taken_over(profile: ParsedProfile, info: Info, given: Fact[str] = Fact()) -> Fact[str]:
    """Whether the recorded series in a profile's action are absolute or relative. Its own differences do not count."""
    action, origin = profile.columns.get(ACTION, ()), _origin(profile)
    commands = _taken_over(action, profile.columns.get(STATE, ()))
    makes_deltas = any(term.is_difference for term in action)
    if makes_deltas and not commands:
        return Fact(ABSOLUTE, origin)
    if said := given or (Fact() if makes_deltas else kind_of_actions(profile.relative_actions, origin)):
        return said
    is_own = info.profile is not None and info.profile.columns == profile.columns
    if action and not commands:
        return (is_own and info.facts.actions) or Fact(ABSOLUTE, origin)
    is_recorded = all(_is_among(leaf.name, "action/") and "vel" not in leaf.name for leaf in commands)
    return info.facts.actions if is_recorded or is_own else Fact()


def kind_made(profile: ParsedProfile) -> Fact[str]:
    """Whether a profile's action is absolute or relative, if it is made of differences. Otherwise that is unknown."""
    if any(term.is_difference for term in profile.columns.get(ACTION, ())):
        return kind_of_actions(profile.relative_actions is not False, _origin(profile))
    return Fact()


def state_of(info: Info, fields: Fields) -> Role:
    """The state: a field with such a name, or else a profile's. Raises ValueError, with words to follow "it"."""
    roles = list(filter(None, (info.facts.state.value, _role(info.profile, STATE))))
    obvious = obvious_columns(fields).get(STATE)
    if obvious and obvious[0].name in STATE_FIELDS:
        return _fitted(Role(obvious, []), info, fields)
    if role := next((role for role in roles if fields_in(role.recipe)), None):
        return _fitted(role, info, fields)
    parts = [key for key, one in fields.items() if key.startswith("state/") and one.dtype.startswith("float")]
    if not (recipe := tuple(map(Term, parts)) or obvious):
        raise ValueError("has none; name one with --profile FILE")
    return _fitted(Role(recipe, []), info, fields)


def action_of(info: Info, fields: Fields) -> Role:
    """The profile's action, or else the recorded field. The source's own profile wins if it makes deltas of targets."""
    recorded, obvious = info.facts.actions, obvious_columns(fields).get(ACTION)
    if role := info.facts.action.value:
        return _fitted(role._replace(kind=role.kind or recorded), info, fields)
    if info.profile and (role := _role(info.profile, ACTION)):
        kind = role.kind or kind_taken_over(info.profile, info)
        is_one_field = obvious is not None and "/" not in obvious[0].name
        if not is_one_field or (recorded.value, kind.value) == (ABSOLUTE, RELATIVE):
            return _fitted(role._replace(kind=kind), info, fields)
    if not obvious:
        raise ValueError("has none; name one with --profile FILE")
    return _fitted(Role(obvious, [], recorded), info, fields)


def commands_of(info: Info, fields: Fields) -> Recipe:
    """The series of which `Facts.actions` speaks."""
    action = action_of(info, fields).recipe
    if any(term.is_difference for term in action):
        return _taken_over(action, state_of(info, fields).recipe) or action
    return action


def _fitted(role: Role, info: Info, fields: Fields) -> Role:
    try:
        recipe = with_places(role.recipe, info, fields)
        space = role.space or space_made(recipe, info, fields)
        return Role(recipe, role.axes or axes_of(recipe, info, fields), role.kind, space)
    except ValueError as error:
        raise ValueError(f"does not fit its profile, which names that: {error}") from None


def role_spaces(info: Info, fields: Fields) -> dict[str, dict[str, Any]]:
    """The facts `state_space` and `action_space`, as JSON."""
    found = {}
    for name, role_of in ((STATE, state_of), (ACTION, action_of)):
        found[SPACES[name]] = space_as_json(Fact())
        with suppress(ValueError):  # it has none
            found[SPACES[name]] = space_as_json(role_of(info, fields).space)
    return found


def facts_to_store(info: Info) -> dict[str, Any]:
    """The facts that an output stores, with the spaces of its state and action."""
    return info.facts.of_output().as_stored() | role_spaces(info, info.fields or {})


def unknown_actions(what: str, info: Info) -> ConversionError:
    return ConversionError(
        f"{what} must know whether the actions of {info.place} are absolute (targets) or relative (deltas or "
        "velocities), and neither its files nor its values say. Pass --actions absolute or --actions relative"
    )
