"""What profiles say of the recorded fields, for the edits that come before them.

The source's own word comes first, so that an edit takes the same steps for every target.
"""

from typing import NamedTuple

from robo_datasets.core.episode import OBSERVATION
from robo_datasets.core.fields import Fields
from robo_datasets.core.info import PROFILED, Info
from robo_datasets.core.profile import ACTION, STATE, ParsedProfile
from robo_datasets.core.recipe import Recipe, Term, leaves_of, meanings
from robo_datasets.transforms.profiles.choose import choose_profile, known_rate, matching_row, open_x_table
from robo_datasets.transforms.profiles.fitting import STATE_FIELDS, axes_of, fitted, obvious_columns


def _making(name: str, info: Info) -> list[ParsedProfile]:
    """The profiles that have a recipe for this column: the one that the user named, and the source's own."""
    named = [info.coming_profile] if info.coming_profile and info.coming_profile.is_named else []
    return [profile for profile in (*named, choose_profile(info, "auto")) if name in profile.columns]


def state_recipe(info: Info, fields: Fields) -> Recipe:
    """Raises ValueError, with the words that follow "it"."""
    obvious = obvious_columns(fields).get(STATE)
    if obvious and obvious[0].name in STATE_FIELDS:
        return obvious
    for profile in _making(STATE, info):
        recipe = _fitted(profile, info, fields).columns[STATE]
        if not all(leaf.constant_width for leaf in leaves_of(recipe)):
            return recipe
    parts = [key for key, one in fields.items() if key.startswith("state/") and one.dtype.startswith("float")]
    if not (recipe := tuple(map(Term, parts)) or obvious or ()):
        raise ValueError("has none; name one with --profile FILE")
    return recipe


def state_axes(info: Info, fields: Fields) -> list[str]:
    """The names of its values, if they have such."""
    recipe = state_recipe(info, fields)
    of_profiles = (_fitted(profile, info, fields) for profile in _making(STATE, info))
    named = (made.axes.get(STATE, []) for made in of_profiles if made.columns[STATE] == recipe)
    return axes_of(recipe, info, fields) or next(named, [])


class Action(NamedTuple):
    recipe: Recipe
    axes: list[str]
    is_relative: bool | None


def action_of(info: Info, fields: Fields) -> Action:
    """The recorded field, unless there is none, or that is absolute and a profile has a relative one."""
    obvious, is_relative = obvious_columns(fields).get(ACTION), _recorded_are_relative(info)
    is_one_field = obvious is not None and "/" not in obvious[0].name
    for profile in _making(ACTION, info):
        if not is_one_field or (is_relative is False and profile.relative_actions):
            made = _fitted(profile, info, fields)
            return Action(made.columns[ACTION], made.axes.get(ACTION, []), relative_after(profile, info))
    if not obvious:
        raise ValueError("has none; name one with --profile FILE")
    return Action(obvious, axes_of(obvious, info, fields), is_relative)


def _fitted(profile: ParsedProfile, info: Info, fields: Fields) -> ParsedProfile:
    try:
        return fitted(profile, info, fields)
    except ValueError as error:
        raise ValueError(f"does not fit the profile {profile.name}, which names that: {error}") from None


def recorded_rate(info: Info) -> float | None:
    profile = info.coming_profile
    if profile and profile.is_named and profile.fps and not (info.options.fps or info.is_resampled):
        return float(profile.fps)
    return known_rate(info)


def _recorded_are_relative(info: Info) -> bool | None:
    if info.relative_actions is None and (row := matching_row(info)):
        return open_x_table()[row].get("relative_actions")
    return info.relative_actions


def _is_made_of(recipe: Recipe, *folders: str) -> bool:
    fields = [meanings(leaf.name)[1] for leaf in leaves_of(recipe) if not leaf.constant_width]
    return all(f"{key}/".startswith(folders) and "vel" not in key for key in fields)


def has_relative_actions(info: Info) -> bool | None:
    """Whether the actions that are taken over hold only at the recorded rate. Those that are made later do at any."""
    profile: ParsedProfile | None = info.coming_profile
    if info.options.actions and info.kind != PROFILED:
        return info.relative_actions
    if profile and profile.relative_actions is not None:
        return profile.relative_actions
    if not profile or not (recipe := profile.columns.get(ACTION)):
        return _recorded_are_relative(info)
    if _is_made_of(recipe, OBSERVATION):
        return False
    recorded = _recorded_are_relative(info) if _is_made_of(recipe, OBSERVATION, "action/") else None
    # Beside deltas that are made anew, it takes perhaps no more than the gripper.
    return None if recorded and any(term.steps_ahead for term in recipe) else recorded


def relative_after(profile: ParsedProfile, info: Info) -> bool | None:
    """Whether the actions that a profile makes are deltas or velocities."""
    recipe = profile.columns.get(ACTION, ())
    makes_deltas = any(term.operations & {"diff", "sub"} for term in recipe)
    if info.options.actions and not makes_deltas:  # which speaks of the recorded ones
        return info.options.actions == "relative"
    if profile.relative_actions is not None:
        return profile.relative_actions
    if makes_deltas:
        return True
    return _recorded_are_relative(info) if _is_made_of(recipe, "action/") else None
