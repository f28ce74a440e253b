"""The one rule of a merge: each episode through its own input's transforms, and then into the form of the whole."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from robo_datasets.core.conventions import STEP_FIELDS, as_demonstration
from robo_datasets.core.episode import SOURCE_INPUT, SOURCE_METADATA, Episode
from robo_datasets.core.facts import RGB, Fact, Facts
from robo_datasets.core.fields import TEXT, Field, Fields, zero_filled
from robo_datasets.core.info import History, Info
from robo_datasets.core.labels import Label
from robo_datasets.core.precision import holds_exactly
from robo_datasets.core.profile import AS_IT_IS
from robo_datasets.core.survey import sampled_episodes
from robo_datasets.core.transform import Bound, Diagnostics, Spec, Transform, apply_all
from robo_datasets.errors import BadEpisode, ConversionError
from robo_datasets.extras import Extras
from robo_datasets.jobs.keys import settings_of
from robo_datasets.jobs.unheeded import input_warnings
from robo_datasets.merging.differences import Inputs, doubts, require_alike
from robo_datasets.merging.extras import joined_extras, left_out
from robo_datasets.merging.inputs import split_name
from robo_datasets.merging.source import MergedSource, task_edits_among
from robo_datasets.pipeline import edits_of, resize_first
from robo_datasets.transforms.messages import message_columns, with_camera_names
from robo_datasets.transforms.spaces.joining import with_joined_spaces

_METADATA = {
    SOURCE_INPUT: Field(TEXT, doc="Which of the merged inputs it came from."),
    SOURCE_METADATA: Field(TEXT, doc="All that its input said of it, as a JSON object."),
}


@dataclass(frozen=True, eq=False, repr=False)
class JoinInputs(Transform):
    source: MergedSource

    @cached_property
    def _inputs(self) -> Inputs:
        return {name: part.info for name, part in self.source.parts.items()}

    @cached_property
    def _fields(self) -> Fields:
        found: dict[str, list[Field]] = {}
        for key, one in (item for info in self._inputs.values() for item in (info.fields or {}).items()):
            found.setdefault(key, []).append(one)
        return {key: self._holding_all(key, fields) for key, fields in found.items()}

    @cached_property
    def _labels(self) -> dict[str, Label]:
        return _joined_labels(list(self._inputs.values()), self._fields)

    def _holding_all(self, key: str, fields: list[Field]) -> Field:
        first = fields[0]
        if first.is_camera:
            unit = next(filter(None, (one.unit for one in fields)), None)
            return replace(next((one for one in fields if one.encoding == "jpeg"), first), unit=unit)
        if first.dtype == TEXT:
            return first
        dtype = np.result_type(*(one.dtype for one in fields)).name
        if dtype == "float64" and any(one.dtype.endswith("int64") for one in fields):
            dtype = self._exact_type(key)
        is_wide = any(one.is_wide for one in fields)
        return replace(first, dtype=dtype, encoding="bytes" if dtype == "float64" else "", is_wide=is_wide)

    def _exact_type(self, key: str) -> str:
        """No type holds every int64 and every float, so the values decide."""
        episodes = [one for part in self.source.parts.values() for one in sampled_episodes(part)]
        for dtype in ("float64", "int64"):
            if all(holds_exactly(dtype, episode[key]) for episode in episodes if key in episode):
                return dtype
        raise ConversionError(
            f"{key} has floats in one input, and in another integers too large for those: pass --drop-fields {key}"
        )

    def _require_known_names(self) -> None:
        """Refuses a name that no input has. One that only some inputs' own edits were given is a warning."""
        unknown = {name: part.diagnostics.unknown_names for name, part in self.source.parts.items()}
        for name in next(iter(unknown.values())):
            if all(name in of_input for of_input in unknown.values()):
                raise ConversionError(". ".join(f"In {input_}, {one[name]}" for input_, one in unknown.items()))

    def bind(self, info: Info) -> Bound:
        self._require_known_names()
        require_alike(self._inputs, is_renamed=any("rename" in edit for edit in self.spec().edits))
        inputs = list(self._inputs.values())
        histories = [one.history for one in inputs]
        history = History(
            are_steps_edited=True,
            unconverted=next(filter(None, (one.unconverted for one in histories)), None),
            is_cut=any(one.is_cut for one in histories),
            recorded_fps=next(filter(None, (one.recorded_fps for one in histories)), Fact()),
            profiles=tuple(profile for one in histories for profile in one.profiles),
            requires_language=any(one.requires_language for one in histories),
            are_tasks_edited=any(one.are_tasks_edited for one in histories),
            task_edits=task_edits_among(self._edits),
            may_override_task_edits=any(one.may_override_task_edits for one in histories),
            runs_functions=any(one.runs_functions for one in histories),
        )
        return self, replace(
            info,
            facts=with_joined_spaces(_joined_facts([one.facts for one in inputs]), self._inputs),
            fields=self._fields,
            metadata={f"episode_metadata/{name}": one for name, one in _METADATA.items()},
            labels=self._labels,
            is_optional=STEP_FIELDS.__contains__,
            profile=AS_IT_IS,
            history=history,
            extras=self._extras,
        )

    @cached_property
    def _edits(self) -> list[Transform]:
        """The edits that were given to the merge, which are applied to each input."""
        return resize_first([*edits_of(self.source.options), *self.source.values])

    @cached_property
    def _extras(self) -> Extras:
        return joined_extras(self._inputs, self.source.tasks)

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        return apply_all(self.steps_for(episode.id), [episode])

    def steps_for(self, episode_id: str) -> list[Transform]:
        """All that it does to that episode: into its input's form, that input's steps, and into the merge's form."""
        name, own_id = split_name(episode_id, self.source.parts)
        own_steps = unfolded(self.source.parts[name].bound_steps, own_id)
        return [_Each(partial(_as_of_input, name)), *own_steps, _Each(partial(self._as_of_merge, name))]

    def _as_of_merge(self, name: str, made: Episode) -> Episode:
        common = self._in_common_form(self.source.tasks.renumbered(name, self._with_common_names(name, made)))
        history = None if name in self.source.with_own_tasks else made.task_history
        return replace(common, id=f"{name}/{made.id}", task_history=history)

    def _with_common_names(self, name: str, episode: Episode) -> Episode:
        """Renames the cameras in an episode's messages to the merge's names, which are those of the first input."""
        info = self._inputs[name]
        names = {info.labels[key].name: self._labels[key].name for key in episode.cameras if key in info.labels}
        return with_camera_names(episode, message_columns(info, episode), names)

    def _in_common_form(self, episode: Episode) -> Episode:
        by_convention = {key: one for key, one in as_demonstration(episode).columns.items() if key in self._fields}
        columns = {}
        for key, column in by_convention.items():
            kind = self._fields[key]
            if kind.dtype != TEXT and "int" in kind.dtype + column.dtype.name and not holds_exactly(kind.dtype, column):
                raise BadEpisode(
                    f"{key} has values that the merge's {kind.dtype} cannot hold; pass --drop-fields {key}"
                )
            columns[key] = column if kind.dtype == TEXT else column.astype(kind.dtype).reshape(-1, *kind.shape)
        episode = replace(episode, columns=columns)
        return zero_filled(episode, self._fields) if self._fields.keys() - set(episode.keys()) else episode

    def diagnostics(self) -> Diagnostics:
        notes, warnings = [], []
        for name, part in self.source.parts.items():
            notes += [note if note.startswith(" ") else f"{name}: {note}" for note in part.diagnostics.notes]
            warnings += [f"{name}: {one}" for one in (*part.diagnostics.warnings, *input_warnings(part.source))]
        warnings += [*doubts(self._inputs), *left_out(self._inputs, self._extras)]
        return Diagnostics(notes, warnings, Diagnostics.of(self._steps).entries)

    @property
    def _steps(self) -> list[Transform]:
        return [step for part in self.source.parts.values() for step in part.bound_steps]

    def spec(self) -> Spec:
        """A profile is stored by its content, which only an input can tell."""
        own, first = Spec.of(self._edits), next(iter(self.source.parts.values()))
        edits = [edit for edit in own.edits if edit.get("profile") != "auto"]
        edits = [{"profile": settings_of(first)["profile"]} if "profile" in edit else edit for edit in edits]
        cameras = {"cameras": self.source.cameras} if self.source.cameras else {}
        return Spec(tuple(edits), cameras, Spec.of(self._steps).files, own.functions)

    def __repr__(self) -> str:
        return "each input's own"


def unfolded(steps: Sequence[Transform], episode_id: str) -> list[Transform]:
    """The same steps for one episode, with those of its own input in the place of each merge."""
    return [one for step in steps for one in (step.steps_for(episode_id) if isinstance(step, JoinInputs) else [step])]


@dataclass(frozen=True)
class _Each(Transform):
    change: Callable[[Episode], Episode]

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        yield self.change(episode)


def _as_of_input(name: str, episode: Episode) -> Episode:
    return replace(episode, id=episode.id.removeprefix(f"{name}/")).with_metadata(**{SOURCE_INPUT: name})


def _joined_facts(of_inputs: list[Facts]) -> Facts:
    """`require_alike` has checked that the frame rates are equal, and that the kinds of actions do not conflict."""
    unordered = [one for one in of_inputs if one.unordered_cameras]
    robots = [one.robot for one in of_inputs if one.robot]
    return Facts(
        fps=of_inputs[0].fps,
        jpeg_order=Fact()
        if any(one.lacks_jpeg_order for one in of_inputs)
        else next((one.jpeg_order for one in unordered), Facts().jpeg_order),
        actions=of_inputs[0].actions if all(one.actions for one in of_inputs) else Fact(),
        robot=Fact("+".join(dict.fromkeys(str(one.value) for one in robots)), robots[0].origin) if robots else Fact(),
        unordered_cameras=tuple(key for one in unordered for key in one.unordered_cameras),
        assumed_jpeg_order=next((one.assumed_jpeg_order for one in unordered), RGB),
    )


def _joined_labels(inputs: list[Info], fields: Fields) -> dict[str, Label]:
    labels: dict[str, Label] = {}
    for key, label in (item for info in inputs for item in info.labels.items() if item[0] in fields):
        first = labels.setdefault(key, label)
        axes = None if fields[key].is_camera else first.axes or label.axes
        labels[key] = replace(first, axes=axes)
    return labels
