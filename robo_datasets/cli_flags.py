"""Options as the groups of flags that the help shows: subclasses, since `options` must not load the parser."""

import dataclasses
import re
from collections.abc import Callable
from functools import cache
from typing import Annotated, Literal, TypeVar

from cyclopts import Group, Parameter

from robo_datasets.options import (
    BuildOptions,
    Hdf5Options,
    InputOptions,
    LeRobotOptions,
    TFRecordOptions,
    about,
    flag,
)
from robo_datasets.output_options import with_version_asked_for

T = TypeVar("T")

_IF_LOST = "The export's options, if OUT/.robo_datasets is gone"


@cache
def group(name: str) -> Group:
    """The help shows groups in the order in which they are first asked for."""
    return Group.create_ordered(name)


def _as_flags(title: str) -> Callable[[type[T]], type[T]]:
    """A field may name another group, unless they are only for an export that has lost its record."""

    def decorate(flags: type[T]) -> type[T]:
        (options,) = flags.__bases__
        described = dict(re.findall(r"^ +(\w+): (.+)$", options.__doc__ or "", re.MULTILINE))
        for field in dataclasses.fields(options):
            own_title = title if title == _IF_LOST else about(field).group or title
            text = about(field).help or described.get(field.name)
            parameter = Parameter(name=flag(field.name), group=group(own_title), help=text)
            kind = flags.__annotations__.get(field.name, field.type)
            flags.__annotations__[field.name] = Annotated[kind, parameter]
        return Parameter(name="*")(dataclasses.dataclass(frozen=True, kw_only=True)(flags))

    return decorate


for _title in ("Episodes", "What the data means", "Edits", "Dataset", "Trainer", "Video", "Hub", "Running"):
    group(_title)


@_as_flags("Episodes")
class InputFlags(InputOptions): ...


@_as_flags("Dataset")
class BuildFlags(BuildOptions): ...


@_as_flags("Dataset")
class TFRecordFlags(TFRecordOptions): ...


@_as_flags("Dataset")
class Hdf5Flags(Hdf5Options): ...


@_as_flags("Dataset")
class LeRobotFlags(LeRobotOptions):
    format_version: Literal["v3.0", "v2.1"] | None = None  # type: ignore[assignment]

    def __post_init__(self) -> None:
        for name, value in with_version_asked_for(self.format_version, self.trainer).items():
            object.__setattr__(self, name, value)


@_as_flags(_IF_LOST)
class LostInputFlags(InputOptions): ...


@_as_flags(_IF_LOST)
class LostLeRobotFlags(LeRobotOptions): ...


def plain(flags: T) -> T:
    """The options themselves, which workers can take without loading the parser."""
    options: T = type(flags).__bases__[0](**vars(flags))
    return options
