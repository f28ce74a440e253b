"""Options as the groups of flags that the help shows: subclasses, since `options` must not load the parser."""

import dataclasses
import re
from collections.abc import Callable, Collection
from functools import cache
from typing import Annotated, TypeVar

from cyclopts import Group, Parameter

from robo_datasets.options import ALSO_INPUT_OPTIONS, BuildOptions, InputOptions, LeRobotOptions, about

T = TypeVar("T")

_IF_LOST = "The export's options, if OUT/.robo_datasets is gone"


@cache
def group(name: str) -> Group:
    """The help shows groups in the order in which they are first asked for."""
    return Group.create_ordered(name)


def _as_flags(title: str | None = None, without: Collection[str] = ()) -> Callable[[type[T]], type[T]]:
    """Without a title, each field is in the group that it names."""

    def decorate(flags: type[T]) -> type[T]:
        (options,) = flags.__bases__
        described = dict(re.findall(r"^ +(\w+): (.+)$", options.__doc__ or "", re.MULTILINE))
        for field in dataclasses.fields(options):
            parameter = Parameter(
                group=group(title or about(field).group), help=about(field).help or described.get(field.name)
            )
            flags.__annotations__[field.name] = Annotated[
                field.type, Parameter(parse=False) if field.name in without else parameter
            ]
        return Parameter(name="*")(dataclasses.dataclass(frozen=True, kw_only=True)(flags))

    return decorate


for _title in ("Episodes", "Edits", "Dataset", "Video", "Hub", "Running"):
    group(_title)


@_as_flags()
class InputFlags(InputOptions): ...


@_as_flags("Dataset", without=ALSO_INPUT_OPTIONS)
class BuildFlags(BuildOptions): ...


@_as_flags("Dataset", without=ALSO_INPUT_OPTIONS)
class LeRobotFlags(LeRobotOptions): ...


@_as_flags(_IF_LOST)
class LostInputFlags(InputOptions): ...


@_as_flags(_IF_LOST, without=ALSO_INPUT_OPTIONS)
class LostLeRobotFlags(LeRobotOptions): ...


def plain(flags: T) -> T:
    """The options themselves, which workers can take without loading the parser."""
    options: T = type(flags).__bases__[0](**vars(flags))
    return options
