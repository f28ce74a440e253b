"""A dataset's state and action, once a profile has made each one field."""

import math
from typing import NamedTuple

from robo_datasets.core.facts import Fact
from robo_datasets.core.info import Info
from robo_datasets.core.profile import ACTION, STATE
from robo_datasets.core.space import Space, width_of
from robo_datasets.transforms.profiles.fitting import ACTION_FIELDS, STATE_FIELDS

WORDS = {STATE: "state", ACTION: "action"}


class Spaces(NamedTuple):
    """The spaces of the state and the action. One that is unknown, or that the dataset lacks, is empty."""

    state: Space = ()
    action: Space = ()

    @classmethod
    def of(cls, info: Info) -> "Spaces":
        return cls(*(known_space(name, info).value or () for name in WORDS))

    def by_name(self) -> dict[str, Space]:
        return {STATE: self.state, ACTION: self.action}


def key_of(name: str, info: Info) -> str | None:
    """`name` is `STATE` or `ACTION`. Before a survey, only a label or a space shows that there is such a field."""
    keys = info.fields or {*info.earlier_fields, *info.labels, *info.facts.spaces}
    return next((key for key in (STATE_FIELDS if name == STATE else ACTION_FIELDS) if key in keys), None)


def width_in(name: str, info: Info) -> int | None:
    key = key_of(name, info)
    if info.fields and key:
        return math.prod(info.fields[key].shape)
    return len(axes_in(name, info)) or None


def axes_in(name: str, info: Info) -> list[str]:
    label = info.labels.get(key_of(name, info) or "")
    return label.axis_names if label else []


def known_space(name: str, info: Info) -> Fact[Space]:
    return space_of_field(key_of(name, info) or "", info)


def space_of_field(key: str, info: Info) -> Fact[Space]:
    """The field's space. It is unknown if the stated one has another width than the field."""
    fact, field = info.facts.spaces.get(key, Fact()), (info.fields or {}).get(key)
    return fact if field is None or width_of(fact.value or ()) == math.prod(field.shape) else Fact()
