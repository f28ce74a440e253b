"""The spaces of what a profile makes: those that it declares, or else those of the fields that it takes."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from robo_datasets.core.axis_names import axes_of_space, telling
from robo_datasets.core.facts import Fact, Origin, kind_of_actions
from robo_datasets.core.fields import Field, Fields
from robo_datasets.core.info import Info
from robo_datasets.core.labels import paths_of
from robo_datasets.core.profile import ACTION, STATE, ParsedProfile
from robo_datasets.core.recipe import Recipe, Term, fields_in, meanings
from robo_datasets.core.space import is_relative, width_of, without_motion
from robo_datasets.errors import ConversionError
from robo_datasets.transforms.profiles.fitting import named_columns, with_places
from robo_datasets.transforms.spaces.carrying import ways_in_other_spaces, ways_through
from robo_datasets.transforms.spaces.deriving import space_made
from robo_datasets.transforms.spaces.vectors import WORDS, Spaces, key_of

_MADE_ANEW = "a profile has made of converted values what no single conversion of the robot's own gives"
_CONTRADICTED = "converted values were then said to be of another space"


def with_declaration(own: ParsedProfile, declaring: ParsedProfile, info: Info) -> ParsedProfile:
    """A source's own profile, with the spaces of one that has nothing else.

    Those describe what `inspect` shows, which in Open X-Embodiment is the recorded field that a row would rework.
    """
    for name in declaring.spaces if own.is_open_x else ():
        taken = {meaning for one in fields_in(own.columns.get(name, ())) for meaning in meanings(one)}
        if (key := key_of(name, info)) and (name == STATE or key in taken):
            own = own.taking_whole(name, key)
    return own.with_spaces_of(declaring)


def with_spaces(after: Info, before: Info, profile: ParsedProfile) -> Info:
    """`after` with the spaces that the profile makes. If the fields are known, `profile` is the fitted one."""
    if profile.keeps_labels:
        return with_agreeing_actions(_with_same_values(_declared(after, profile), after))
    fields = _known_fields(before)
    recipes = _placed(named_columns(fields) | dict(profile.columns), before, fields)
    paths = paths_of(list(recipes)) | {label.name: key for key, label in after.labels.items()}
    spaces = {paths[name]: fact for name, recipe in recipes.items() if (fact := space_made(recipe, before, fields))}
    after = _declared(after.with_facts(spaces=spaces), profile)
    if all(_takes_whole(recipes.get(name), key_of(name, before)) for name in WORDS):
        return with_agreeing_actions(_with_same_values(after, before))
    ways_back = ways_through(recipes, before, fields, Spaces.of(after), _MADE_ANEW)
    return with_agreeing_actions(after.with_facts(ways_back=ways_back))


def _with_same_values(after: Info, before: Info) -> Info:
    """The state and the action are those of `before`, in whichever spaces."""
    ways_back = ways_in_other_spaces(before, _known_fields(before), Spaces.of(after), _CONTRADICTED)
    return after.with_facts(ways_back=ways_back)


def _known_fields(info: Info) -> Fields:
    """Before a survey, a field's space still tells its width."""
    by_space = {key: Field("float32", (width_of(fact.value or ()),)) for key, fact in info.facts.spaces.items()}
    return info.fields or {**by_space, **info.earlier_fields}


def _placed(recipes: Mapping[str, Recipe], info: Info, fields: Fields) -> dict[str, Recipe]:
    placed = {}
    for name, recipe in recipes.items():
        with suppress(ValueError):  # it takes a field that only a survey will find
            placed[name] = with_places(recipe, info, fields)
    return placed


def _takes_whole(recipe: Recipe | None, key: str | None) -> bool:
    if recipe is None or key is None:
        return recipe is None and key is None
    return recipe == (Term(recipe[0].name),) and key in meanings(recipe[0].name)


def _declared(info: Info, profile: ParsedProfile) -> Info:
    spaces, labels = dict(info.facts.spaces), dict(info.labels)
    for name, space in profile.spaces.items():
        key = key_of(name, info) or paths_of([name])[name]
        spaces[key] = Fact(space, Origin.GIVEN)
        if key in labels and not telling(labels[key].axis_names, width_of(space)):
            labels[key] = replace(labels[key], axes=axes_of_space(space))
    return replace(info, labels=labels).with_facts(spaces=spaces)


def with_agreeing_actions(info: Info) -> Info:
    """Makes the action's space agree with the fact `actions`. What the user gave wins, and otherwise that fact."""
    key = key_of(ACTION, info) or ""
    space, kind = info.facts.spaces.get(key, Fact()), info.facts.actions
    by_space = kind_of_actions(is_relative(space.value or ()), space.origin or Origin.STATED)
    if not by_space or by_space.value == kind.value:
        return info
    if space.origin == kind.origin == Origin.GIVEN:
        raise ConversionError(
            f"the actions of {info.place} are given as {kind.value}, and by action_space as {by_space.value}; "
            "leave --actions out, or correct the profile"
        )
    if not kind or space.origin == Origin.GIVEN:
        return info.with_facts(actions=by_space)
    rest = replace(space, value=without_motion(space.value or ()))
    return _with_same_values(info.with_facts(spaces={**info.facts.spaces, key: rest}), info)
