"""Completes a profile for the fields at hand: obvious columns, and the names of axes."""

import math
from dataclasses import replace

import numpy as np

from robo_datasets.core.axis_names import field_axes
from robo_datasets.core.captions import LANGUAGE_KEYS
from robo_datasets.core.episode import OBSERVATION, short_name
from robo_datasets.core.fields import TEXT, Fields
from robo_datasets.core.info import Info
from robo_datasets.core.operations import CHANGING_AXES
from robo_datasets.core.profile import ACTION, STATE, ParsedProfile
from robo_datasets.core.recipe import Recipe, Term, fields_in, meanings, require_bounded_width, resolve

STATE_FIELDS = ("observation/state", "observation/proprio", "observation/robot_state", "observation/qpos", "state")
ACTION_FIELDS: tuple[str, ...] = ("action", "actions")
_WIDEST_STATE_PART = 32  # anything wider is an embedding or a scan


def fitted(profile: ParsedProfile, info: Info, fields: Fields, *, keeps_axis_names: bool = True) -> ParsedProfile:
    """Raises ValueError, with a message for the profile's author."""
    if profile.keeps_labels:
        return profile
    require_bounded_width(
        profile.columns.values(), {key: math.prod(one.shape) for key, one in fields.items() if not one.is_camera}
    )
    obvious = {name: recipe for name, recipe in obvious_columns(fields).items() if name not in profile.columns}
    columns = obvious | {name: with_places(recipe, info, fields) for name, recipe in profile.columns.items()}
    axes = {name: _numbered_axes(recipe, fields) for name, recipe in obvious.items()}
    if keeps_axis_names and not profile.keeps_every_field:
        axes |= {name: names for name, recipe in columns.items() if (names := axes_of(recipe, info, fields))}
    # A shipped profile names the dimensions as they were recorded, so the names from a user's function count first.
    renamed = {name for name, recipe in columns.items() if profile.is_built_in and _has_given_axes(recipe, fields)}
    stated = {name: names for name, names in profile.axes.items() if name not in renamed}
    return replace(profile, columns=columns, axes=axes | stated)


def _has_given_axes(recipe: Recipe, fields: Fields) -> bool:
    return any(fields[key].given_axes for name in fields_in(recipe) for key in meanings(name) if key in fields)


def sample_of(fields: Fields) -> dict[str, np.ndarray]:
    """Two steps of zeros, on which a recipe can be tried."""
    series = {key: one for key, one in fields.items() if not one.is_camera}
    return {key: np.zeros((2, *one.shape), object if one.dtype == TEXT else one.dtype) for key, one in series.items()}


def _widths(fields: Fields) -> dict[str, int]:
    return {key: math.prod(one.shape) for key, one in fields.items() if not one.is_camera and one.dtype != TEXT}


def named_columns(fields: Fields) -> dict[str, Recipe]:
    """The fields that are called the state and the action."""
    widths = _widths(fields)
    found = {STATE: STATE_FIELDS, ACTION: ACTION_FIELDS}
    return {name: (Term(key),) for name, keys in found.items() for key in keys[::-1] if key in widths}


def obvious_columns(fields: Fields) -> dict[str, Recipe]:
    """A state and an action, if the source has fields for them."""
    widths = _widths(fields)
    small = [key for key, width in widths.items() if width <= _WIDEST_STATE_PART and key not in LANGUAGE_KEYS]
    parts = {
        STATE: [key for key in small if key.startswith(OBSERVATION)],
        ACTION: [key for key in widths if key.startswith("action/")],
    }
    found = {name: tuple(map(Term, keys)) for name, keys in parts.items()} | named_columns(fields)
    return {name: recipe for name, recipe in found.items() if recipe}


def _numbered_axes(recipe: Recipe, fields: Fields) -> list[str]:
    """The names that the user gave to the recipe's dimensions, or else numbered ones, such as `state_0`."""
    names: list[str] = []
    for term in recipe:
        field, stem = fields[term.name], short_name(term.name).removeprefix("action/")
        names += field.given_axes or [f"{stem}_{place}" for place in range(math.prod(field.shape))]
    return names


def with_places(recipe: Recipe, info: Info, fields: Fields) -> Recipe:
    """The recipe with an index in place of each dimension that it picks by name."""
    return tuple(term.with_leaves(lambda leaf: _leaf_with_places(leaf, info, fields)) for term in recipe)


def _leaf_with_places(leaf: Term, info: Info, fields: Fields) -> Term:
    wanted = [pick for pick in leaf.picks if isinstance(pick, str)]
    axes = field_axes(resolve(leaf.name, fields), info, fields) if wanted else []
    for name in wanted:
        if not axes:
            raise ValueError(
                f"the dimensions of {leaf.name} have no names, so {name!r} cannot be found; use indices, as in x[0:6]"
            )
        if axes.count(name) != 1:
            raise ValueError(
                f"{leaf.name} has {axes.count(name)} dimensions called {name!r}; they are {', '.join(axes)}"
            )
    return replace(leaf, picks=tuple(axes.index(pick) if isinstance(pick, str) else pick for pick in leaf.picks))


def axes_of(recipe: Recipe, info: Info, fields: Fields) -> list[str]:
    """The names that its values have in the source; none unless all have one, and each its own."""
    names: list[str] = []
    for term in recipe:
        leaf = next(term.leaves())
        if leaf.constant_width or term.operations.intersection(CHANGING_AXES):
            return []
        if not (axes := field_axes(resolve(leaf.name, fields), info, fields)):
            return []
        names += [axes[place] for place in leaf.places(len(axes))]
    return names if len(recipe) == 1 or len(set(names)) == len(names) else []
