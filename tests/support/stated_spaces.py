"""What a source states of its state and its action, before any step has changed them."""

import robo_datasets as rd
from robo_datasets.core.fields import fields_of
from robo_datasets.core.source import Wanted
from robo_datasets.transforms.meaning import action_of, state_of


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
