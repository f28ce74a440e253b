"""Flags and Python values, compiled once to a dataset's one tuple of steps."""

import pkgutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, takewhile
from typing import Any, Self

from robo_datasets.core.curation import HandEdits, with_edit
from robo_datasets.core.dataset import Dataset, Reading
from robo_datasets.core.episode import SOURCE_INPUT, Episode
from robo_datasets.core.facts import Fact, Origin
from robo_datasets.core.functions import Filter, Map, UsersFunction
from robo_datasets.core.marks import Mark, read_marks, without_repeats
from robo_datasets.core.numbering import ByNumber
from robo_datasets.core.profile import ParsedProfile
from robo_datasets.core.recipe import fields_in
from robo_datasets.core.selection import Selection
from robo_datasets.core.source import Opener, Source, Wanted
from robo_datasets.core.transform import Transform
from robo_datasets.errors import BadEpisode, ConversionError, Filtered
from robo_datasets.options import AUTO_SETTING, EDITS, SOURCES_OWN, InputOptions, changed_fields, flag
from robo_datasets.transforms.apply_profile import ApplyProfile, Profile
from robo_datasets.transforms.by_hand import CutByHand, MarkedTasks, NoMarkedTasks
from robo_datasets.transforms.cut import Cut, cuts
from robo_datasets.transforms.language import DefaultTask
from robo_datasets.transforms.meaning import Interpret
from robo_datasets.transforms.measuring import FindWideFields, MeasureActions
from robo_datasets.transforms.messages import MendMessages
from robo_datasets.transforms.motion import Trim
from robo_datasets.transforms.names import ByName
from robo_datasets.transforms.noops import DropNoOps
from robo_datasets.transforms.pictures import Resize
from robo_datasets.transforms.rate import Resample
from robo_datasets.transforms.rules import Rules, rules_of
from robo_datasets.transforms.spaces.edits import SpaceEdit
from robo_datasets.transforms.spaces.functions import KeepUnchangedSpaces
from robo_datasets.transforms.tasks import SetTasks

_ORDER = tuple(dict.fromkeys(EDITS.values()))
_BEFORE_PROFILE = (Resize, Trim, DropNoOps, Resample)
_FROM_PROFILE_ON = tuple(EDITS)[tuple(EDITS).index("profile") :]
_AFTER_VALUES = ("profile", *(name for name, edit in EDITS.items() if edit.startswith("spaces.")), "default_task")


@dataclass(frozen=True)
class Use:
    """What an output needs of a dataset.

    Attributes:
        as_builder: The source's rules leave out as much as its builder does.
        is_standard: It has a profile that no function follows: the user's, or else the source's own.
        own_profile: Stands in for the source's own, as a job has stored it.
        keep_raw: Profiles keep the fields that they do not use. None where the command has no such flag.
        keeps_axis_names: Profiles pass on the names of axes.
        holds_rate: It has one rate for all episodes.
        needs_actions: It must know whether they are absolute.
        is_one_of_several: An edit may name a field that only other inputs have.
        heeds_marks: It applies them. A review only shows them.
    """

    as_builder: bool = False
    is_standard: bool = False
    own_profile: ParsedProfile | None = None
    keep_raw: bool | None = None
    keeps_axis_names: bool = True
    holds_rate: bool = False
    needs_actions: bool = False
    is_one_of_several: bool = False
    heeds_marks: bool = True


def edits_of(options: InputOptions) -> list[Transform]:
    """The values that its flags stand for, in the order in which they apply."""
    given = {EDITS[name] for name in changed_fields(options) if name in EDITS}
    return [
        pkgutil.resolve_name(f"robo_datasets.transforms.{one}").from_options(options) for one in _ORDER if one in given
    ]


@dataclass(frozen=True, eq=False, kw_only=True)
class Pipeline:
    """An input, its options, and the values that `map` and `filter` have added.

    Attributes:
        open_source: Reads the input as it is now.
        names: The arguments by which a command takes the input; none if only Python can put it together.
        chosen: If it is a slice: the ids of its entries, in order, each with its split.
        opened: The sources that have been opened for it, which every dataset that is made of it shares.
    """

    open_source: Opener
    options: InputOptions
    values: tuple[Transform, ...] = ()
    use: Use = Use()
    names: Sequence[str] = ()
    chosen: Mapping[str, str] | None = None
    opened: dict[object, Any] = field(default_factory=dict)

    def then(self, step: Transform) -> Dataset:
        return replace(self, values=(*self.values, step)).dataset()

    def only(self, entries: Mapping[str, str], parts: frozenset[str] | None) -> Dataset:
        """A slice. `parts` are the ids of its episodes, if it lacks some that these entries give."""
        sliced = replace(self, chosen=entries, names=())
        if self.options.val_fraction:  # each entry keeps the side that it has now
            sliced = replace(sliced, options=replace(self.options, val_fraction=0), opened={})
        if parts is None:
            return sliced.dataset()
        return sliced.then(Filter(UsersFunction(partial(_is_among, parts), "filter")))

    def with_options(self, further: InputOptions, *, further_wins: bool = False) -> Self:
        """Adds a job's options, which precede the values, but for its profile and conversions. Reopens the input."""
        own, added = changed_fields(self.options), changed_fields(further)
        for name in sorted(own.keys() & added.keys()):
            if own[name] != added[name] and not further_wins:
                raise ConversionError(
                    f"the dataset was opened with {name}={own[name]!r}, and is now given {added[name]!r}"
                )
        only_filters = all(isinstance(step, Filter) for step in self.values)
        last = _FROM_PROFILE_ON if only_filters and "profile" in added.keys() - own.keys() else _AFTER_VALUES
        late = {name: added.pop(name) for name in last if self.values and name in added.keys() - own.keys()}
        values = (*self.values, *edits_of(InputOptions(**late)))
        return replace(self, options=InputOptions(**own | added), values=values, opened={})

    def dataset(self) -> Dataset:
        source, opening, edits = self._compiled()
        edits = self._with_profiles(resize_first(list(map(self._with_defaults, edits))), opening)
        edits = _with_cuts(edits)
        edits = self._with_marked_tasks(edits)
        edits += MendMessages.after(edits, source.info())
        profile = next((step for step in edits if isinstance(step, ApplyProfile)), None)
        info = replace(source.info(), profile=self.use.own_profile) if self.use.own_profile else source.info()
        edits = [
            replace(step, holds_rate=self._holds_rate(edits[place:])) if isinstance(step, Map) else step
            for place, step in enumerate(edits)
        ]
        interpret = Interpret(
            source.options,
            profile.profile_for(info) if profile else None,
            self.use.own_profile,
            self._holds_rate(edits),
        )
        # Rules go by the facts and by the parts of a cut. Any other opening step gives the facts, and holds the rate.
        after_merge = replace(interpret, options=InputOptions(), holds_rate=False, follows_merge=True)
        first: tuple[Transform, ...] = (opening, after_merge)
        if isinstance(opening, Rules):
            cut = [edits.pop(0)] if edits and isinstance(edits[0], Cut) else []
            first = (*cut, CutByHand(), interpret, opening)
        return self._measuring(Dataset(source, Selection(source.options, source.root), first, self), edits)

    def _holds_rate(self, edits: Sequence[Transform]) -> bool:
        """Whether one of these steps, or the output, relies on one rate for all episodes."""
        return self.use.holds_rate or any(isinstance(step, Resample) for step in edits)

    def hand_edits(self) -> HandEdits:
        return HandEdits(self.marks() if self.use.heeds_marks else (), self.by_number())

    def marks_files(self) -> list[str]:
        return [self.options.marks] if self.options.marks else []

    def marks(self) -> Sequence[Mark]:
        if "marks" not in self.opened:
            files = self.marks_files()
            self.opened["marks"] = without_repeats(chain.from_iterable(map(read_marks, files)), " with ".join(files))
        marks: Sequence[Mark] = self.opened["marks"]
        return marks

    def by_number(self) -> list[ByNumber]:
        return ByNumber.of(self.options)

    def _with_marked_tasks(self, edits: list[Transform]) -> list[Transform]:
        """Inserts the marks' tasks before the first user's function, or last. A merge does so for its inputs."""
        ByNumber.of(self.options)  # refuses a wrong value
        if self.use.is_one_of_several:
            return edits
        has_tasks = self.use.heeds_marks and any(one.sets_tasks for one in self.marks())
        place = len(list(takewhile(lambda one: not _looks_at_its_place(one), edits)))
        return [*edits[:place], MarkedTasks() if has_tasks else NoMarkedTasks(), *edits[place:]]

    @property
    def source(self) -> Source:
        if "source" not in self.opened:
            self.opened["source"] = self.open_source(self.options)
            _refuse_others_options(self.opened["source"])
        source: Source = self.opened["source"]
        return source

    def _compiled(self) -> tuple[Source, Transform, list[Transform]]:
        """The source, the step that comes before all edits, and the edits."""
        source, edits = self.source, [*edits_of(self.source.options), *self.values]
        if source.format.offers_series:
            source, edits = self._read_by_profile(edits_of(source.options))
        else:
            edits[len(edits) - len(self.values) :] = self._values_around_cut()
        return source, rules_of(source, as_builder=self.use.as_builder), edits

    def _values_around_cut(self) -> list[Transform]:
        """A profile's cut comes before the filters that were added earlier, which must still see whole recordings."""
        leading = len(list(takewhile(_may_precede_profile, self.values)))
        if not any(isinstance(step, Profile) and cuts(step.parsed()) for step in self.values[leading : leading + 1]):
            return list(self.values)
        return [*map(self.seeing_as_before, range(leading)), *self.values[leading:]]

    def _read_by_profile(self, flags: list[Transform]) -> tuple[Source, list[Transform]]:
        """The source and the edits, for a source that reads only what its profile uses, whether a flag or a value."""
        early = [step for step in flags if isinstance(step, _BEFORE_PROFILE)]
        late = [step for step in flags if not isinstance(step, (*_BEFORE_PROFILE, Profile))]
        leading = [] if self.options.profile else list(takewhile(_may_precede_profile, self.values))
        rest, source = list(self.values[len(leading) :]), None
        if rest and isinstance(rest[0], Profile) and not self.options.profile:
            try:
                source, rest = self._narrowed(rest[0].name_or_content), rest[1:]
            except ConversionError:
                if not self._narrowed(None).info().profile or not leading:
                    raise  # else it is for what the layout's profile makes, which the leading values were given
        if source is None:
            source = self._narrowed(self.options.profile)
            while leading and isinstance(leading[-1], Filter):
                rest.insert(0, leading.pop())
        if not (own := source.info().profile):
            return source, [*early, *late, *self.values]
        leading = [self.seeing_as_before(place) for place in range(len(leading))]
        return source, [*early, *leading, ApplyProfile(own), *late, *rest]

    def _narrowed(self, profile: str | Mapping[str, Any] | None) -> Source:
        steps = takewhile(lambda step: not isinstance(step, Map), [*edits_of(self.options), *self.values])
        size = next(((step.height, step.width) for step in steps if isinstance(step, Resize)), None)
        wanted = Wanted(profile, size, every_field=bool(self.use.keep_raw))
        if repr(wanted) not in self.opened:
            source = self.source.narrowed(wanted)
            source.info()  # refuses a profile that fits no recording
            self.opened[repr(wanted)] = source
        narrowed: Source = self.opened[repr(wanted)]
        return narrowed

    def seeing_as_before(self, place: int, use: Use = Use()) -> Transform:
        """One of the values. A filter sees what the dataset gave when it was added, however that is read now."""
        step = self.values[place]
        if not isinstance(step, Filter) or step.as_it_was:
            return step
        return replace(step, as_it_was=_ReadAgain(replace(self, values=self.values[:place], use=use).dataset()))

    def _with_defaults(self, step: Transform) -> Transform:
        if isinstance(step, Trim) and step.threshold is None:
            return replace(step, threshold=self.options.motion_threshold)
        if isinstance(step, ByName):
            return replace(step, may_lack=self.use.is_one_of_several)
        if isinstance(step, Map):
            return replace(step, actions=Fact(self.options.actions, Origin.GIVEN))
        if isinstance(step, Profile):
            return ApplyProfile(step.parsed(as_published=self.options.as_published))
        return step

    def _with_profiles(self, edits: list[Transform], opening: Transform) -> list[Transform]:
        """The source's own profile comes before a conversion, or else after all edits but those that set tasks."""
        for conversion in [step for step in edits if isinstance(step, SpaceEdit)]:
            edits = _with_own_profile(edits, next(at for at, step in enumerate(edits) if step is conversion), opening)
        if self.use.is_standard:
            of_tasks = list(takewhile(lambda one: isinstance(one, SetTasks | DefaultTask), reversed(edits)))
            edits = _with_own_profile(edits, len(edits), opening, before=len(of_tasks))
        first = next((step for step in edits if isinstance(step, ApplyProfile | Map)), None)
        how: dict[str, Any] = {"keep_raw": self.use.keep_raw, "keeps_axis_names": self.use.keeps_axis_names}
        return [
            replace(one, is_interpreted=one is first, **how) if isinstance(one, ApplyProfile) else one for one in edits
        ]

    def _measuring(self, dataset: Dataset, edits: Sequence[Transform]) -> Dataset:
        """The dataset with these steps, each after the look at the numbers that it needs."""
        is_converted = any(isinstance(step, SpaceEdit) for step in edits) or dataset.source.info().facts.ways_back
        for step in edits:
            if isinstance(step, Resample | DropNoOps):
                dataset = dataset.then(MeasureActions(dataset))
            elif (
                isinstance(step, ApplyProfile)
                and step.profile
                and not (step.profile.is_built_in or dataset.source.format.offers_series)
            ):
                names = [name for recipe in step.profile.columns.values() for name in fields_in(recipe)]
                dataset = dataset.then(FindWideFields(dataset, names))
            needs_spaces = isinstance(step, Map) and (self.use.needs_actions or is_converted)
            dataset = dataset.then(step, KeepUnchangedSpaces(dataset, step)) if needs_spaces else dataset.then(step)
        return dataset.then(MeasureActions(dataset)) if self.use.needs_actions else dataset


def dataset_of(open_source: Opener, inputs: InputOptions, names: Sequence[str] = ()) -> Dataset:
    return Pipeline(open_source=open_source, options=inputs, names=names).dataset()


def pipeline_of(dataset: Dataset) -> Pipeline:
    assert isinstance(dataset.request, Pipeline)
    return dataset.request


def for_use(dataset: Dataset, **needs: Any) -> Dataset:
    """The dataset, compiled again for an output. `needs` are fields of `Use`."""
    pipeline = pipeline_of(dataset)
    return replace(replace(pipeline, use=replace(pipeline.use, **needs)).dataset(), selection=dataset.selection)


def _is_among(ids: frozenset[str], episode: Episode) -> bool:
    return episode.id in ids


def _may_precede_profile(step: Transform) -> bool:
    return isinstance(step, (*_BEFORE_PROFILE, Filter))


def _looks_at_its_place(step: Transform) -> bool:
    return isinstance(step, Map) or (isinstance(step, Filter) and not step.as_it_was)


def _with_own_profile(edits: list[Transform], end: int, opening: Transform, before: int = 0) -> list[Transform]:
    """Inserts the source's profile `before` steps ahead of `end`, unless a profile follows the last function."""
    if any(
        isinstance(step, ApplyProfile) for step in takewhile(lambda one: not isinstance(one, Map), edits[:end][::-1])
    ):
        return edits
    place = end - before
    is_first = all(isinstance(step, Rules | Resize | Map | Filter) for step in (opening, *edits[:place]))
    return [*edits[:place], ApplyProfile(None, "profile" if is_first else AUTO_SETTING), *edits[place:]]


def _with_cuts(edits: list[Transform]) -> list[Transform]:
    """A profile cuts before any edit that may precede it, and otherwise just before itself."""
    steps: list[Transform] = []
    for step in edits:
        if isinstance(step, ApplyProfile) and step.profile and cuts(step.profile):
            is_first = all(
                isinstance(one, _BEFORE_PROFILE) or (isinstance(one, Filter) and one.as_it_was) for one in steps
            )
            steps.insert(0 if is_first else len(steps), Cut(step.profile))
        steps.append(step)
    return steps


def resize_first(edits: list[Transform]) -> list[Transform]:
    """Moves `Resize` to the front, where its flag applies, but not past a user's function. The result is the same."""
    leading = list(takewhile(lambda step: not isinstance(step, Map | Filter), edits))
    return [*sorted(leading, key=lambda step: not isinstance(step, Resize)), *edits[len(leading) :]]


class _ReadAgain:
    """Gives an episode as another dataset of the same input has it."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset, self._entries = dataset, {entry.id: entry for entry in dataset.source.entries()}
        self._last: Reading[list[Episode]] | None = None  # the parts of a recording are asked for in a row

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_last": None}

    def __call__(self, episode: Episode) -> Episode:
        name = episode.id
        while name and name not in self._entries:  # a part's id begins with its recording's
            name = name.rpartition(":")[0]
        reading = self._last
        if name == episode.id or not reading or reading.entry.id != name:
            entry = with_edit(self._entries[name], episode.by_hand)
            (reading,) = self._dataset.results([entry])
            self._last = None if name == episode.id else reading
        if reading.failure or not reading.value:
            raise BadEpisode(reading.cause) if reading.failure else Filtered(reading.filtered)
        same = next((one for one in reading.value if one.id == episode.id), reading.value[0])
        return same.with_metadata(**{name: one for name, one in episode.metadata.items() if name == SOURCE_INPUT})


def _refuse_others_options(source: Source) -> None:
    """Refuses other sources' options, which would be ignored. One that a build was made with may be repeated."""
    takes = (*source.format.takes, "motion_threshold") if source.options.trim else source.format.takes
    for name, value in changed_fields(source.options).items():
        if name in SOURCES_OWN and name not in takes and source.describe().build_options.get(name) != value:
            raise ConversionError(f"{flag(name)} applies to {SOURCES_OWN[name]}, and {source.info().place} is not")
