"""What a dataset says about itself. A source gives it, each transform may change it, and a target is made of it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from robo_datasets.core.captions import LANGUAGE_KEYS, TASK
from robo_datasets.core.conventions import STEP_FIELDS
from robo_datasets.core.fields import Field, Fields
from robo_datasets.errors import ConversionError
from robo_datasets.io.lerobot import DEPTH, IMAGES
from robo_datasets.options import InputOptions

PROFILED, MERGED = "profiled", "merged"  # the kinds of datasets whose fields are not those of a source


@dataclass(frozen=True)
class Label:
    """What a field is called in LeRobot's dotted names, and what else that format says of it."""

    name: str
    axes: Any = None  # their names, in any of the forms that datasets use
    depth_unit: str | None = None
    is_depth: bool = False
    is_tensor: bool = False  # a camera whose pixels were stored as a column of numbers
    is_language: bool = False  # each step's text is a JSON list of messages
    indexes_tasks: bool = False  # its values are numbers in the task table
    further: Mapping[str, Any] = field(default_factory=dict)  # keys of its description that we only pass on
    former_name: str | None = None  # in the input, if an edit has renamed it

    @property
    def input_name(self) -> str:
        return self.former_name or self.name

    @property
    def axis_names(self) -> list[str]:
        """One for each value, if it has such."""
        return _flat_names(self.axes) if self.axes else []


def _flat_names(axes: Any) -> list[str]:
    if isinstance(axes, dict) and all(isinstance(place, int) for place in axes.values()):
        return sorted(axes, key=axes.__getitem__)
    if isinstance(axes, dict | list | tuple):
        return [name for part in (axes.values() if isinstance(axes, dict) else axes) for name in _flat_names(part)]
    return [str(axes)]


@dataclass(frozen=True)
class Extras:
    """What a dataset has beside its episodes. The large parts are read when they are needed."""

    tasks: Callable[[], Mapping[int, str]] = dict  # the table, with those that no step has
    is_task_table_indexed: bool = False  # by other columns than `task_index`
    files: Callable[[], Mapping[str, bytes]] = dict  # by their paths in a LeRobot dataset
    file_names: tuple[str, ...] = ()
    description: Mapping[str, Any] = field(default_factory=dict)  # further keys of `meta/info.json`
    # What those files may speak of.
    episodes: int = 0
    shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)  # by dotted name

    def are_all_among(self, numbers: Sequence[int]) -> bool:
        """Whether episodes with these numbers in the input are all of its episodes, and no others."""
        return sorted(set(numbers)) == list(range(self.episodes))


@dataclass(frozen=True)
class Info:
    kind: str  # which fields to expect, whether raw or built. Builds store it
    format: str  # as `inspect` shows it
    place: str  # for messages
    options: InputOptions  # with which it is read
    is_optional: Callable[[str], bool]  # whether an episode that lacks a field may have it filled in
    fps: float | None = None
    robot_type: str | None = None
    names: tuple[str, ...] = ()  # by which a shipped profile is found
    fields: Fields | None = None  # of the steps, as far as they are known without a look at the episodes
    metadata: Fields = field(default_factory=dict)  # declared fields of whole episodes, by their RLDS paths
    labels: Mapping[str, Label] = field(default_factory=dict)  # by field
    usual_columns: frozenset[str] | None = None  # any other is a user's own. None: all are usual
    is_users: bool = False  # a user's code makes its episodes, which may have any fields and metadata
    is_edited: bool = False  # its steps or their numbers may differ from the source's
    earlier_fields: Fields = field(default_factory=dict)  # those that were declared before that code changed them
    video_codec: str | None = None  # of its cameras, if they are videos whose packets can be copied
    float_depth_is_array: bool = False  # a profile takes it for a camera only if it names it as one
    extras: Extras = Extras()
    is_open_x: bool = False  # a profile of that table has made its fields
    has_published_form: bool = False  # its profile has another with `--as-published`
    unknown_layout: str | None = None  # the refusal of an output that needs a state and an action
    axes: Mapping[str, Sequence[str]] = field(default_factory=dict)  # the names of values, by field, if without labels
    keeps_metadata: bool = False  # it is little, and every output that can should have it
    keeps_splits: bool = False  # its own readers take all its splits as one, so no export picks one by default

    # For edits.
    relative_actions: bool | None = None  # whether they are deltas or velocities, if that is known
    trimmed_by: float | None = None  # the threshold by which its still openings were cut
    is_resampled: bool = False
    are_tasks_edited: bool = False
    task_edits: tuple[Any, ...] = ()  # the transforms of the flags that edit tasks, which also apply to a wording
    may_override_task_edits: bool = False  # a later transform, so that applying those is not all that they cause
    runs_functions: bool = False  # a user's, which may give other episodes each time
    renamed: tuple[tuple[str, str], ...] = ()  # old and new key. While the fields are unknown, all that may be meant
    coming_profile: Any = None  # one that follows in the chain, and says what the recorded fields mean
    is_one_of_several: bool = False  # an edit may then name a field that only other inputs have

    def is_users_own(self, key: str) -> bool:
        is_conventional = key in STEP_FIELDS or key in LANGUAGE_KEYS
        return self.usual_columns is not None and key not in self.usual_columns and not is_conventional

    def after_setting_tasks(self) -> "Info":
        """For a transform that may set tasks, other than those of `task_edits`."""
        return replace(self, may_override_task_edits=bool(self.task_edits))

    def require_known_layout(self) -> None:
        if self.unknown_layout and not self.is_users:
            raise ConversionError(self.unknown_layout)

    def settled(self, found: Fields) -> Fields:
        """The fields that a survey found, in the types that are declared for them."""
        if self.fields:
            return {key: replace(one, shape=found.get(key, one).shape) for key, one in self.fields.items()}
        return {key: _as_declared(one, self.earlier_fields.get(key)) for key, one in found.items()}


def _as_declared(found: Field, declared: Field | None) -> Field:
    if declared is None or (declared.shape, declared.is_camera) != (found.shape, found.is_camera):
        return found
    are_floats = found.dtype.startswith("float") and declared.dtype.startswith("float")
    return declared if are_floats or declared.dtype == found.dtype else found


def paths_of(names: list[str]) -> dict[str, str]:
    """The field that each dotted name becomes. Dots nest, except where the name before them is a field itself."""
    paths: dict[str, str] = {}

    def is_free(path: str) -> bool:
        taken = [TASK, *paths.values()]
        return not any(f"{path}/".startswith(f"{other}/") or other.startswith(f"{path}/") for other in taken)

    for name in sorted(names, key=lambda name: (name.startswith(IMAGES), len(name), name)):
        paths[name] = next(filter(is_free, _possible_paths(name)))
    return {name: paths[name] for name in names}


def _possible_paths(name: str) -> Iterator[str]:
    short = name.replace(IMAGES, "observation.", 1).replace(DEPTH, "observation.", 1)
    yield from (short.replace(".", "/"), short.replace("observation.", "observation/", 1), name, f"raw/{name}")
    yield from (f"raw_{number}/{name}" for number in count(2))
