"""The one rule of a merge: each episode through its own input's transforms, and then into the form of the whole."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from robo_datasets.core.conventions import as_demonstration
from robo_datasets.core.dataset import Dataset
from robo_datasets.core.episode import SOURCE_INPUT, SOURCE_METADATA, Episode
from robo_datasets.core.fields import TEXT, Field, Fields, zero_filled
from robo_datasets.core.info import Extras, Info, Label
from robo_datasets.core.transform import Transform, apply_all
from robo_datasets.errors import ConversionError
from robo_datasets.merging.differences import Inputs, doubts, require_alike
from robo_datasets.merging.extras import JoinedTasks, joined_extras, left_out
from robo_datasets.merging.parts import split_name

_METADATA = {
    SOURCE_INPUT: Field(TEXT, doc="Which of the merged inputs it came from."),
    SOURCE_METADATA: Field(TEXT, doc="All that its input said of it, as a JSON object."),
}


@dataclass(frozen=True, eq=False)
class JoinInputs(Transform):
    parts: Mapping[str, Dataset]  # by name, each under the common names
    of_flags: Mapping[str, Any]  # its `settings`
    task_edits: tuple[Transform, ...]  # of the job's flags, which each part has too
    with_own_tasks: frozenset[str]  # the parts that have further ones, which no job can apply again

    @cached_property
    def _inputs(self) -> Inputs:
        return {name: part.info for name, part in self.parts.items()}

    @cached_property
    def _transforms(self) -> list[Transform]:
        return [transform for part in self.parts.values() for transform in part.transforms]

    @cached_property
    def tasks(self) -> JoinedTasks:
        return JoinedTasks(self._inputs)

    @cached_property
    def _fields(self) -> Fields:
        found: dict[str, list[Field]] = {}
        for key, one in (item for info in self._inputs.values() for item in (info.fields or {}).items()):
            found.setdefault(key, []).append(one)
        return {key: _holding_all(fields) for key, fields in found.items()}

    def bound_to(self, info: Info) -> Transform:
        self._require_known_names()
        require_alike(self._inputs)
        return self

    def _require_known_names(self) -> None:
        """Refuses a name that no input has. One that only some inputs' own edits were given is a warning."""
        unknown = {
            input_: {name: refusal for one in part.transforms for name, refusal in one.unknown_names().items()}
            for input_, part in self.parts.items()
        }
        for name in next(iter(unknown.values())):
            if all(name in of_input for of_input in unknown.values()):
                raise ConversionError(". ".join(f"In {input_}, {one[name]}" for input_, one in unknown.items()))

    def info_after(self, info: Info) -> Info:
        inputs = list(self._inputs.values())
        codecs = Counter(one.video_codec for one in inputs if one.video_codec)
        are_relative = {one.relative_actions for one in inputs}
        return replace(
            info,
            fps=inputs[0].fps,
            robot_type="+".join(dict.fromkeys(one.robot_type for one in inputs if one.robot_type)) or None,
            fields=self._fields,
            labels=_joined_labels(inputs, self._fields),
            metadata={f"episode_metadata/{name}": one for name, one in _METADATA.items()},
            video_codec=max(codecs, key=codecs.__getitem__, default=None),
            extras=self._extras,
            keeps_splits=all(one.keeps_splits for one in inputs),
            has_published_form=any(one.has_published_form for one in inputs),
            is_edited=True,
            is_resampled=any(one.is_resampled for one in inputs),
            are_tasks_edited=any(one.are_tasks_edited for one in inputs),
            task_edits=self.task_edits,
            may_override_task_edits=any(one.may_override_task_edits for one in inputs),
            runs_functions=any(one.runs_functions for one in inputs),
            relative_actions=True if True in are_relative else None if None in are_relative else False,
        )

    @cached_property
    def _extras(self) -> Extras:
        return joined_extras(self._inputs, self.tasks)

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        name, own_id = split_name(episode.id, self.parts)
        for made in apply_all(
            self.parts[name].transforms, [replace(episode, id=own_id).with_metadata(**{SOURCE_INPUT: name})]
        ):
            common = self._in_common_form(self.tasks.renumbered(name, made))
            history = None if name in self.with_own_tasks else made.task_history
            yield replace(common, id=f"{name}/{made.id}", task_history=history)

    def _in_common_form(self, episode: Episode) -> Episode:
        by_convention = {key: one for key, one in as_demonstration(episode).columns.items() if key in self._fields}
        columns = {}
        for key, column in by_convention.items():
            kind = self._fields[key]
            columns[key] = column if kind.dtype == TEXT else column.astype(kind.dtype).reshape(-1, *kind.shape)
        episode = replace(episode, columns=columns)
        return zero_filled(episode, self._fields) if self._fields.keys() - set(episode.keys()) else episode

    def notes(self) -> list[str]:
        return [
            note if note.startswith(" ") else f"{name}: {note}"
            for name, part in self.parts.items()
            for note in part.notes()
        ]

    def warnings(self) -> list[str]:
        of_parts = [
            f"{name}: {warning}"
            for name, part in self.parts.items()
            for warning in (*part.transform_warnings(), *part.input_warnings())
        ]
        return [*of_parts, *doubts(self._inputs), *left_out(self._inputs, self._extras)]

    def entries(self) -> dict[str, str]:
        return {entry: warning for one in self._transforms for entry, warning in one.entries().items()}

    def side_files(self) -> dict[str, object]:
        return {option: stamp for one in self._transforms for option, stamp in one.side_files().items()}

    def settings(self) -> dict[str, Any]:
        return dict(self.of_flags)


def _holding_all(fields: list[Field]) -> Field:
    first = fields[0]
    if first.is_camera:
        return next((one for one in fields if one.encoding == "jpeg"), first)
    if first.dtype == TEXT:
        return first
    dtype = np.result_type(*(one.dtype for one in fields)).name
    return replace(first, dtype=dtype, encoding="bytes" if dtype == "float64" else "")


def _joined_labels(inputs: list[Info], fields: Fields) -> dict[str, Label]:
    labels: dict[str, Label] = {}
    for key, label in (item for info in inputs for item in info.labels.items()):
        first = labels.setdefault(key, label)
        axes = None if fields[key].is_camera else first.axes or label.axes
        labels[key] = replace(first, axes=axes, depth_unit=first.depth_unit or label.depth_unit)
    return labels
