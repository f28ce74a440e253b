"""Several inputs as one source, whose episodes follow each other in the order given."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from robo_datasets.core.dataset import Dataset, as_episode_of, place_of
from robo_datasets.core.episode import Episode
from robo_datasets.core.info import Info
from robo_datasets.core.numbering import ByNumber
from robo_datasets.core.problems import Problems
from robo_datasets.core.selection import BEYOND_LIMIT, EXCLUDED, Selection
from robo_datasets.core.source import Description, Entry, Format, Reader, Source
from robo_datasets.core.transform import Spec, Transform
from robo_datasets.errors import ConversionError, Filtered
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.jobs.keys import code_fingerprint, digest, settings_of
from robo_datasets.jobs.manifest import MERGED
from robo_datasets.merging.extras import JoinedTasks
from robo_datasets.merging.inputs import names_of, split_name, under_common_names
from robo_datasets.options import BY_HAND, HARMLESS_ELSEWHERE, PATTERNS, SOURCES_OWN, InputOptions, changed_fields
from robo_datasets.pipeline import Use, edits_of, pipeline_of
from robo_datasets.transforms.language import DefaultTask
from robo_datasets.transforms.tasks import SetTasks

# These choose among the episodes of all inputs. `cameras` may name some that only other inputs have.
OF_THE_WHOLE = ("split", "limit", "start_episode", *PATTERNS, *BY_HAND, "max_per_task", "val_fraction", "cameras")


class MergedSource(Source):
    """An episode's id and file are its input's name, a slash, and those that it has there.

    Nothing is read, and no difference refused, until it is used: an edit that settles one may yet be added.
    """

    name = MERGED

    def __init__(
        self, inputs: Sequence[Dataset], options: InputOptions, values: Sequence[Transform] = (), use: Use = Use()
    ) -> None:
        """Each input gets the `options` that it takes, and then the `values`."""
        on_disk = [one.source.root for one in inputs if isinstance(one.source.root, Path)]
        root = Path(os.path.commonpath([root.parent for root in on_disk])) if on_disk else Path.cwd()
        super().__init__(root, replace(options, cameras=()))
        self.cameras, self.values, self._use = options.cameras, tuple(values), use
        self._places = [place for one in inputs for place in one.source.describe().places]
        places = ["merge" if isinstance(one.source, MergedSource) else one.source.info().place for one in inputs]
        self.given = dict(zip(names_of(places), inputs, strict=True))
        formats = [one.source.format for one in inputs]
        self.format = Format(
            expected="episodes in every input",
            takes=tuple({name for one in formats for name in one.takes}),
            has_numbers_apart=all(one.has_numbers_apart for one in formats),
            can_seek_pictures=all(one.can_seek_pictures for one in formats),
            is_stream=any(one.is_stream for one in formats),
        )
        # No job can apply the task edits of a single input again.
        self.with_own_tasks = frozenset(
            name
            for name, one in self.given.items()
            if task_edits_among([*edits_of(pipeline_of(one).options), *pipeline_of(one).values])
        )

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"parts": self.parts, "given": {}, "_listings": {}, "_named": []}  # no worker lists

    def info(self) -> Info:
        return replace(super().info(), place=" + ".join(self._places), format=f"merge of {len(self._places)} inputs")

    def describe(self) -> Description:
        return Description(self._places, cross_check=self._cross_check)

    def _compiled(self, given: Dataset) -> Dataset:
        """One input as it is now, with the options and the values of the whole."""
        takes = (*given.source.format.takes, *["motion_threshold"] * bool(self.options.trim))
        own = {
            name: value
            for name, value in changed_fields(self.options).items()
            if name not in OF_THE_WHOLE and (name in takes or name not in (*SOURCES_OWN, *HARMLESS_ELSEWHERE))
        }
        cameras = self.cameras if isinstance(given.source, MergedSource) else ()
        pipeline = pipeline_of(given).with_options(InputOptions(**own, cameras=cameras))
        whole = replace(pipeline, values=(*pipeline.values, *self.values))
        as_merged = Use(is_standard=not given.source.info().unknown_layout, is_one_of_several=True)
        added = [whole.seeing_as_before(place, as_merged) for place in range(len(pipeline.values), len(whole.values))]
        use = replace(self._use, is_standard=True, holds_rate=True, needs_actions=True, is_one_of_several=True)
        return replace(pipeline, values=(*pipeline.values, *added), use=use).dataset()

    @cached_property
    def _listings(self) -> dict[str, tuple[Dataset, list[Entry]]]:
        listings = {}
        for name, given in self.given.items():
            if given.options.val_fraction:
                raise ConversionError(f"{name} was opened with val_fraction; give that to the job, for the whole")
            dataset, entries = self._compiled(given).unedited_listing()
            listings[name] = dataset, _with_own_selection(dataset, entries)
        # One folder may be given twice in Python, with other edits.
        _require_apart(listings[name] for name, given in self.given.items() if not pipeline_of(given).values)
        return listings

    @cached_property
    def parts(self) -> dict[str, Dataset]:
        """The inputs by name, each under the common names."""
        parts, selection = {}, Selection(self.options, self.root, self._named)
        for name, (dataset, entries) in self._listings.items():
            readable = [entry for entry in entries if not entry.absent]
            wanted = [entry for entry in readable if not selection.is_excluded(f"{name}/{entry.id}", entry.path)]
            is_merge = isinstance(dataset.source, MergedSource)
            parts[name] = dataset if is_merge else under_common_names(dataset, self.cameras, wanted or readable)
        return parts

    @cached_property
    def tasks(self) -> JoinedTasks:
        return JoinedTasks({name: part.info for name, part in self.parts.items()})

    @cached_property
    def _named(self) -> list[Entry]:
        named: list[Entry] = []
        for name, (_, entries) in self._listings.items():
            first = max((one.number for one in named), default=-1) + 1
            named += [
                replace(
                    one,
                    id=f"{name}/{one.id}",
                    file=f"{name}/{one.file}",
                    number=first + one.number,
                    place=place_of(one),
                    payload=one,
                )
                for one in entries
            ]
        return named

    def by_own_numbers(self) -> Iterator[ByNumber]:
        """What each input was asked to drop and to cut, by the numbers that it has alone."""
        for name, given in self.given.items():
            for asked in pipeline_of(given).by_number():
                own = [one for one in self._named if self._split(one.file)[0] == name]
                first = own[0].number - own[0].payload.number
                inner = asked.numbers or range(max(one.payload.number for one in own) + 1)
                yield replace(asked, numbers=range(first + inner.start, first + inner.stop), input=asked.input or name)

    def entries(self) -> list[Entry]:
        """A stamp also stands for what is done to that input alone, which the job's settings do not show."""
        of_job = {*changed_fields(self.options), *(name for edit in Spec.of(self.values).edits for name in edit)}
        of_job.update(BY_HAND)  # each entry has what those do to it
        own = {}
        for name, part in self.parts.items():
            settings = {key: value for key, value in settings_of(part).items() if key not in of_job}
            history, given = part.info.history, pipeline_of(self.given[name])
            code = code_fingerprint(part, Spec.of(given.values).functions)
            tasks = {"tasks": repr(history.task_edits)} if name in self.with_own_tasks else {}
            # What functions do is found by running them.
            mark = digest(
                settings, None if history.runs_functions else code, tasks, list(self.tasks.numbers[name].items())
            )
            flags = {key: value for key, value in changed_fields(given.options).items() if key not in OF_THE_WHOLE}
            edits = [*filter(None, [flags]), *Spec.of(given.values).edits]
            own[name] = mark, part.source.info().place, digest(*edits, code) if edits or code else ""
        entries = []
        for entry in self._named:
            mark, place, edited = own[self._split(entry.file)[0]]
            entries.append(
                replace(entry, stamp=(*entry.stamp, mark), input=entry.input or place, edits=entry.edits + edited)
            )
        return entries

    def _split(self, path: str) -> tuple[str, str]:
        return split_name(path, self.parts)

    def path_of(self, file: str) -> AnyPath:
        name, inner = self._split(file)
        return self.parts[name].source.path_of(inner)

    def paths_of(self, entry: Entry) -> Iterable[AnyPath]:
        return self.parts[self._split(entry.file)[0]].source.paths_of(entry.payload)

    @contextmanager
    def open(self, file: str) -> Iterator[Reader]:
        name, inner = self._split(file)
        part = self.parts[name]
        with part.source.open(inner) as read_own:

            def read(entry: Entry) -> Episode:
                episode = as_episode_of(entry.payload, read_own(entry.payload))
                if part.selection.is_excluded(episode.id, episode.source):
                    raise Filtered(EXCLUDED)
                (chosen,) = part.choose_cameras(episode)
                return replace(chosen, id=entry.id)

            yield read

    def _cross_check(self, entries: Sequence[Entry], problems: Problems) -> None:
        for name, part in self.parts.items():
            if check := part.source.describe().cross_check:
                check([one.payload for one in entries if self._split(one.file)[0] == name], problems)


def _require_apart(listings: Iterable[tuple[Dataset, list[Entry]]]) -> None:
    """Refuses two folders that lead to one recording."""
    places: dict[str, str] = {}  # by the real path of each file
    for dataset, entries in listings:
        if dataset.source.describe().functions or dataset.source.format.is_stream:
            continue
        place = dataset.source.info().place
        for file in dict.fromkeys(entry.file for entry in entries if not entry.absent):
            path = dataset.source.path_of(file).resolve()
            if (other := places.setdefault(str(path), place)) != place:
                outer, inner = sorted((other, place), key=len)
                raise ConversionError(
                    f"{inner} lies inside {outer}, or shares recordings with it, so episodes such as {path.name} "
                    "would be there twice; give only one of them"
                )


def _with_own_selection(dataset: Dataset, entries: list[Entry]) -> list[Entry]:
    """An input that was opened with a selection has nothing to read where that leaves an episode out."""
    options = dataset.options
    if options.limit or options.max_per_task:
        reasons = {reading.entry.id: reading.filtered for reading in dataset.readings(dataset.listed()[1])}
        return [replace(entry, absent=reasons.get(entry.id, BEYOND_LIMIT)) for entry in entries]
    return [replace(entry, absent=_own_reason(dataset.selection, entry)) for entry in entries]


def _own_reason(selection: Selection, entry: Entry) -> str | None:
    """A job remembers what is `EXCLUDED`, and not what `include` passes over."""
    reason = selection.reason_to_skip(entry)
    return "not included" if reason == EXCLUDED and not selection.is_unwanted(entry.id, entry.path) else reason


def task_edits_among(steps: Iterable[Transform]) -> tuple[Transform, ...]:
    return tuple(step for step in steps if isinstance(step, SetTasks | DefaultTask))
