"""What a source states of its state and its action, before any step has changed them."""

from dataclasses import replace

import robo_datasets as rd
from robo_datasets.core.fields import fields_of
from robo_datasets.core.source import Wanted
from robo_datasets.core.space import Part, gripper, position, rotation
from robo_datasets.transforms.meaning import action_of, state_of

OPENS, CLOSES = gripper(open=1, closed=0), gripper(open=0, closed=1)
PAD = Part("other", 1)
EULER, XYZW, WXYZ, ROTVEC = ((position(), rotation(form)) for form in ("euler", "xyzw", "wxyz", "rotvec"))
FINGERS = (gripper(open=0.04, closed=0), gripper(open=-0.04, closed=0))


def deltas(form, metres=1, radians=1, **known):
    return position(mode="delta", scale=metres, **known), rotation(form, mode="delta", scale=radians, **known)


def on(side, *parts):
    return tuple(replace(part, side=side) for part in parts)


def both(*parts):
    return on("left", *parts) + on("right", *parts)


def source_of(path, profile=None, **inputs):
    return rd.open_dataset(path, inputs=rd.InputOptions(**inputs)).source.narrowed(Wanted(profile))


def stated(path, profile=None, **inputs):
    """The spaces of the state and the action, as facts."""
    source = source_of(path, profile, **inputs)
    info = source.info()
    if not (fields := info.fields):
        entry = next(iter(source.entries()))
        with source.open(entry.file) as read:
            fields = fields_of(read(entry))
    return state_of(info, fields).space, action_of(info, fields).space


def spaces(path, profile=None, **inputs):
    return tuple(fact.value for fact in stated(path, profile, **inputs))


def by_field(path, profile=None, **inputs):
    return {key: fact.value for key, fact in source_of(path, profile, **inputs).info().facts.spaces.items()}
