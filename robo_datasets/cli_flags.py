"""Options as the groups of flags that the help shows: subclasses, since `options` must not load the parser."""

import dataclasses
import inspect
import re
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, Literal, TypeVar

from cyclopts import Group, Parameter

from robo_datasets.options import (
    About,
    BuildOptions,
    Hdf5Options,
    HubOptions,
    InputOptions,
    LeRobotOptions,
    RunOptions,
    TFRecordOptions,
    VideoOptions,
    about,
    flag,
    options_from,
)
from robo_datasets.output_options import with_version_asked_for

T = TypeVar("T")

_IF_LOST = "The export's options, if OUT/.robo_datasets is gone"
_OTHER_NAMES = {"workers": ["--num_workers"]}  # as the old scripts call them
_PLACEHOLDERS = {  # what the help shows in place of a flag's value, if its type says too little
    **dict.fromkeys(("split", "profile", "name", "config", "robot_type", "license"), "NAME"),
    **dict.fromkeys(("cameras", "drop_fields", "grippers"), "NAMES"),
    **dict.fromkeys(("include", "exclude", "restore"), "GLOB"),
    **dict.fromkeys(("marks", "tasks", "keep_ranges", "save_pipeline"), "FILE"),
    **dict.fromkeys(("annotations", "data_dir"), "DIR"),
    **dict.fromkeys(("task", "default_task"), "TEXT"),
    "drop_episodes": "NUMBERS",
    "cut": "NUMBER=RANGES",
    "resize": "HEIGHTxWIDTH",
    "rename": "OLD=NEW",
    "trainer": "TRAINER",
    "views": "ROLE=CAMERA",
    "repo_id": "OWNER/NAME",
    "scheduler": "ADDRESS",
}


@cache
def group(name: str) -> Group:
    """The help shows groups in the order in which they are first asked for."""
    return Group.create_ordered(name)


def _descriptions(options: type) -> dict[str, str]:
    """The help of each field, from the `Attributes` in the docstrings of the class and its bases."""
    text = "\n".join(inspect.cleandoc(base.__doc__ or "") for base in reversed(options.__mro__))
    found = re.findall(r"^    (\w+): (.+(?:\n {8}.+)*)", text, re.MULTILINE)
    return {name: " ".join(description.split()) for name, description in found}


def _as_flags(title: str) -> Callable[[type[T]], type[T]]:
    """Makes a class's fields flags in the help's group `title`. A field's own group wins, except over `_IF_LOST`."""

    def decorate(flags: type[T]) -> type[T]:
        (options,) = flags.__bases__
        inherited = {one.name: one for one in dataclasses.fields(options)}
        described = _descriptions(flags)
        for name, kind in ({name: one.type for name, one in inherited.items()} | flags.__annotations__).items():
            own = about(inherited[name]) if name in inherited else About()
            parameter = Parameter(
                name=[flag(name), *_OTHER_NAMES.get(name, ())],
                group=group(title if title == _IF_LOST else own.group or title),
                help=own.help or described.get(name),
                metavar=_PLACEHOLDERS.get(name),
            )
            flags.__annotations__[name] = Annotated[kind, parameter]
        # Making a dataclass again takes milliseconds, so only one that adds fields or defaults does.
        return Parameter(name="*")(flags)

    return decorate


for _title in ("Report", "Episodes", "What the data means", "Edits", "Dataset", "Trainer", "Video", "Hub", "Running"):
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
@dataclasses.dataclass(frozen=True, kw_only=True)
class LeRobotFlags(LeRobotOptions):
    format_version: Literal["v3.0", "v2.1"] | None = None  # type: ignore[assignment]

    def __post_init__(self) -> None:
        for name, value in with_version_asked_for(self.format_version, self.trainer).items():
            object.__setattr__(self, name, value)


@_as_flags("Video")
class VideoFlags(VideoOptions): ...


@_as_flags("Hub")
class HubFlags(HubOptions): ...


@_as_flags("Running")
@dataclasses.dataclass(frozen=True, kw_only=True)
class RunFlags(RunOptions):
    """How a command runs.

    Attributes:
        data_dir: The folder of built datasets. The default is TFDS_DATA_DIR, or ~/tensorflow_datasets.
        json: Print the summary to standard output, as one JSON object.
    """

    executor: Annotated[None, Parameter(parse=False)] = None
    data_dir: str | None = None
    json: bool = False

    @property
    def options(self) -> RunOptions:
        return options_from(RunOptions, vars(self))


@_as_flags("Running")
@dataclasses.dataclass(frozen=True, kw_only=True)
class OutputRunFlags(RunFlags):
    """How a command that makes one output runs.

    Attributes:
        save_pipeline: Also write a pipeline file, with which `robo-datasets run` repeats this command.
    """

    save_pipeline: str | None = None

    @property
    def arguments(self) -> dict[str, Any]:
        """The keyword arguments that every function for an output takes."""
        return {"data_dir": self.data_dir, "run": self.options, "save_pipeline": self.save_pipeline}


@_as_flags(_IF_LOST)
class LostInputFlags(InputOptions): ...


@_as_flags(_IF_LOST)
class LostLeRobotFlags(LeRobotOptions): ...


def help_of(name: str) -> Parameter:
    """For a command that has only some of the flags of `RunFlags`."""
    return Parameter(help=_descriptions(RunFlags)[name], metavar=_PLACEHOLDERS.get(name), group=group("Running"))


def plain(flags: T) -> T:
    """The options themselves, which workers can take without loading the parser."""
    options: T = type(flags).__bases__[0](**vars(flags))
    return options
