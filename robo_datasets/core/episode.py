"""The one record type that every reader makes and every writer takes."""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple, Self, overload

import numpy as np

from robo_datasets.core.arrays import as_metadata, as_names, as_series, require_paths
from robo_datasets.core.captions import (
    LANGUAGE_KEYS,
    RAW,
    TASK,
    captions_of,
    encode_codes,
    holds_codes,
    holds_texts,
    is_language,
    non_blank,
    repeated_text,
)
from robo_datasets.core.hand_edit import HandEdit
from robo_datasets.core.precision import is_harmed_by_float32
from robo_datasets.errors import BadEpisode
from robo_datasets.io.media.camera import Camera

OBSERVATION = "observation/"
SOURCE_INPUT = "source_input"  # in the metadata of an episode of a merge
FURTHER_SERIES = "further_series"  # in the metadata: the keys of those that its format does not prescribe
OWN_FIELDS = "episode_fields"  # in the metadata: a JSON object of what else its dataset's list of episodes says
SOURCE_METADATA = "source_metadata"  # where a build of a merge keeps all other metadata, which differs by input


def short_name(key: str) -> str:
    """`cam_high` for `observation/cam_high`."""
    return key.removeprefix(OBSERVATION)


def require_equal_lengths(lengths: Mapping[str, int]) -> None:
    (first, expected), *others = lengths.items()
    for key, length in others:
        if length != expected:
            raise BadEpisode(f"{key} has {length} steps; expected {expected}, as in {first}")
    if not expected:
        raise BadEpisode(f"{first} has no steps")


def require_finite(columns: Mapping[str, np.ndarray]) -> None:
    for key, column in columns.items():
        if column.dtype.kind == "f" and not np.isfinite(column).all():
            place = tuple(np.argwhere(~np.isfinite(column))[0])
            kind = "NaN" if np.isnan(column[place]) else "an infinite value"
            raise BadEpisode(f"{key} holds {kind} at step {place[0]}; expected finite numbers")


def as_float32(key: str, column: np.ndarray, warnings: set[str]) -> np.ndarray:
    """Warns if that changes the column, and refuses one that it would falsify."""
    with np.errstate(over="ignore"):
        narrow = column.astype(np.float32, copy=False)
    if narrow is not column and not np.array_equal(narrow, column):
        require_finite({f"{key} as float32": narrow})
        if is_harmed_by_float32(column):
            raise BadEpisode(
                f"{key} has values up to {np.abs(column).max():.3g}, whose changes float32 would lose, and the output "
                "holds it as float32. Convert such files on their own with --include, or subtract its start"
            )
        warnings.add(f"{column.dtype} values rounded to float32")
    return narrow


def part_suffix(metadata: Mapping[str, Any]) -> str:
    """What follows the name or number in the file names of a part of a recording."""
    steps = "_steps_{}-{}".format(*metadata["source_steps"]) if "source_steps" in metadata else ""
    return steps + (f"_part_{metadata['source_part']}" if metadata.get("source_part") else "")


class TaskHistory(NamedTuple):
    """An episode's wording before and after the flags that edit tasks."""

    recorded: "Episode"
    corrected: "Episode"


@dataclass(frozen=True, eq=False, repr=False)
class Episode:
    """One demonstration: series and cameras with time first, keyed by their RLDS paths below `steps`.

    `episode["action"]` is a numpy array. `episode["observation/top"]` is a camera, of which `[10]` is one true-colour
    frame and `np.asarray` gives all. `episode[10:20]` is an episode of those steps.

    Attributes:
        id: Unique in its input, and stable when other episodes come and go.
        source: The recording's path.
        columns: The series. Text is an object array of `str`.
        cameras: The cameras, whose pictures stay unread and encoded until they are needed.
        metadata: Texts and numbers about the whole episode.
        warnings: What was filled in, changed or left out. A job's summary counts the episodes that have each.
        counters: Amounts by subject and outcome, which a job's summary adds up.
        bookkeeping: What its reader notes of each step, such as a stored `timestamp`, which is no field.
        task_history: What `task`, `tasks` and `default_task` have done to it, if any is given.
        names: Those that `from_arrays` was given for the values of its series.
        by_hand: What is done by hand to its recording, for the steps that do so.
        fps: The rate of its steps, if that is known.
        legends: The names of its series' values, as far as its dataset knows them. Unlike `names`, they are only shown.
    """

    id: str
    source: str
    columns: Mapping[str, np.ndarray]
    cameras: Mapping[str, Camera]
    metadata: Mapping[str, Any]
    # Both are shared with every episode that is derived from this one.
    warnings: set[str] = field(default_factory=set)
    counters: Counter[tuple[str, str]] = field(default_factory=Counter)
    bookkeeping: Mapping[str, np.ndarray] = field(default_factory=dict)
    task_history: TaskHistory | None = None
    names: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    by_hand: HandEdit | None = None
    fps: float | None = None
    legends: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        lengths = {key: len(column) for key, column in self.columns.items()}
        lengths |= {camera.name: len(camera) for camera in self.cameras.values()}
        if not lengths:
            raise BadEpisode("has no array and no camera; expected at least one")
        require_equal_lengths(lengths)
        if any(len(values) != len(self) for values in self.bookkeeping.values()):  # the steps were replaced
            object.__setattr__(self, "bookkeeping", {})
        if self.task_history and len(self.task_history.recorded) != len(self):
            object.__setattr__(self, "task_history", None)
        if self.names:  # a series may have gone, or changed its width
            widths = {key: column[:1].size for key, column in self.columns.items()}
            names = {key: names for key, names in self.names.items() if len(names) == widths.get(key)}
            object.__setattr__(self, "names", names)

    @classmethod
    def from_arrays(
        cls,
        arrays: Mapping[str, Any],
        *,
        task: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        names: Mapping[str, Sequence[str]] | None = None,
    ) -> "Episode":
        """A uint8 array of shape (T, H, W, 3), a list of JPEG or PNG files' bytes, or a video's path is a camera.

        So is an array of shape (T, H, W) whose key has `depth` in it. Anything else is a series, with time first.
        `names` names the values of series, as in `{"action": ["x", "y"]}`.
        """
        columns, cameras = _sorted_out(arrays)
        episode = cls("", "", columns, cameras, as_metadata(metadata or {}))
        episode = dataclasses.replace(episode, names=as_names(names or {}, columns))
        return episode if task is None else episode.replace(task=task)

    def replace(
        self,
        arrays: Mapping[str, Any] | None = None,
        *,
        task: str | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> Self:
        """A copy with these fields and metadata changed or added. The value None removes one."""
        arrays, metadata = arrays or {}, metadata or {}
        new_columns, new_cameras = _sorted_out({key: value for key, value in arrays.items() if value is not None})
        for key in (key for key, value in arrays.items() if value is None and key not in self):
            raise BadEpisode(f"{key} cannot be removed: the keys are {', '.join(self.keys())}")
        columns = {key: column for key, column in self.columns.items() if key not in arrays} | new_columns
        cameras = {key: camera for key, camera in self.cameras.items() if key not in arrays} | new_cameras
        require_paths([*columns, *cameras])
        kept = {name: value for name, value in self.metadata.items() if name not in metadata}
        changed = dataclasses.replace(self, columns=columns, cameras=cameras, metadata=kept | as_metadata(metadata))
        if task is not None and not isinstance(task, str):
            raise BadEpisode(f"the task is {task!r:.60}; expected text")
        if task is not None:
            return changed._with_only_task(repeated_text(task, len(changed)))
        return changed._with_only_task(columns[TASK]) if TASK in new_columns else changed

    def _with_only_task(self, tasks: np.ndarray) -> Self:
        """A copy with these tasks. Further instructions were wordings of the old task, so they are blanked."""
        columns = dict(self.columns)
        for key in filter(is_language, self.columns):
            if holds_texts(columns[key]):
                is_further_wording = key.removeprefix(RAW).startswith(f"{TASK}_")
                columns[key] = repeated_text("", len(self)) if is_further_wording else tasks
            elif holds_codes(columns[key]) and key != TASK:
                columns[key] = encode_codes(key, tasks, columns[key])
        metadata = {
            name: tasks[0] if name in LANGUAGE_KEYS and isinstance(value, str) else value
            for name, value in self.metadata.items()
        }
        metadata["captions"] = non_blank(list(tasks))
        return dataclasses.replace(self, columns=columns | {TASK: tasks}, metadata=metadata)

    def with_metadata(self, **values: Any) -> Self:
        return dataclasses.replace(self, metadata={**self.metadata, **values})

    @property
    def captions(self) -> list[str]:
        """Every distinct instruction, in the order in which the steps give them."""
        return captions_of(self.columns, self.metadata)

    @property
    def task(self) -> str:
        """The first instruction; empty if there is none."""
        return next(iter(self.captions), "")

    def keys(self) -> list[str]:
        return sorted([*self.columns, *self.cameras])

    def __contains__(self, key: object) -> bool:
        return key in self.columns or key in self.cameras

    def __len__(self) -> int:
        return next(chain(map(len, self.columns.values()), map(len, self.cameras.values())))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Each step, as a dictionary."""
        series: dict[str, Any] = {**self.columns, **self.cameras}
        return (dict(zip(series, step, strict=True)) for step in zip(*series.values(), strict=True))

    @overload
    def __getitem__(self, index: str | int) -> Any: ...
    @overload
    def __getitem__(self, index: slice | Sequence[int] | np.ndarray) -> Self: ...
    def __getitem__(self, index: Any) -> Any:
        """A field by its key, one step as a dictionary, or an episode of some steps: by a slice, numbers or a mask."""
        if isinstance(index, str):
            if index not in self:
                raise KeyError(f"{index}; the keys are {', '.join(self.keys())}")
            return self.columns[index] if index in self.columns else self.cameras[index]
        if not isinstance(index, slice) and np.ndim(index) == 0:
            return {key: self[key][index] for key in self.keys()}
        return self._take(index if isinstance(index, slice) else np.arange(len(self))[np.asarray(index)].tolist())

    def _take(self, steps: slice | list[int]) -> Self:
        columns = {key: column[steps] for key, column in self.columns.items()}
        cameras = {key: camera[steps] for key, camera in self.cameras.items()}
        bookkeeping = {key: values[steps] for key, values in self.bookkeeping.items()}
        history = self.task_history and TaskHistory(*(wording._take(steps) for wording in self.task_history))
        stride = abs(steps.step or 1) if isinstance(steps, slice) else 1
        fps = self.fps / stride if self.fps and stride > 1 else self.fps
        taken = dataclasses.replace(
            self, columns=columns, cameras=cameras, bookkeeping=bookkeeping, task_history=history, fps=fps
        )
        return dataclasses.replace(taken, columns=columns | self._mended_flags(steps, len(taken)))

    def _mended_flags(self, steps: slice | list[int], length: int) -> dict[str, np.ndarray]:
        """The last step is terminal only if it stands for a terminal one: an episode that is cut short has none."""
        step, flags = np.arange(length), {}
        if "is_first" in self.columns:
            flags["is_first"] = step == 0
        if "is_last" in self.columns:
            flags["is_last"] = step == length - 1
        if (terminal := self.columns.get("is_terminal")) is not None and terminal.ndim == 1:
            taken = terminal[steps].astype(bool)
            if isinstance(steps, slice) and (span := range(len(self))[steps]).step > 1:
                taken[-1] = terminal[span[-1] : span.stop].any()
            flags["is_terminal"] = np.logical_and.accumulate(taken[::-1])[::-1]
        return flags

    def float32(self, key: str) -> np.ndarray:
        return as_float32(key, self.columns[key], self.warnings)

    def __repr__(self) -> str:
        lines = [f"Episode {self.source or self.id}".strip() + f": {len(self):,} steps, task {self.task!r}"]
        width = max(map(len, self.keys()))
        for key in self.keys():
            kind = "camera" if key in self.cameras else "text" if self[key].dtype == object else self[key].dtype
            lines.append(f"  {key:<{width}}  {self[key].shape} {kind}")
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        """How a notebook shows it."""
        from robo_datasets.core.notebook import episode_html

        return episode_html(
            self.columns,
            self.cameras,
            name=self.source or self.id,
            task=self.task,
            steps=len(self),
            fps=self.fps,
            legends={**self.legends, **self.names},
        )


def _sorted_out(arrays: Mapping[str, Any]) -> tuple[dict[str, np.ndarray], dict[str, Camera]]:
    if not isinstance(arrays, Mapping):
        raise BadEpisode(f"its arrays are a {type(arrays).__name__}; expected a dictionary of them")
    require_paths(arrays)
    series = {key: as_series(key, value) for key, value in arrays.items()}
    columns = {key: one for key, one in series.items() if isinstance(one, np.ndarray)}
    return columns, {key: one for key, one in series.items() if isinstance(one, Camera)}
