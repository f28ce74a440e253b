"""Several inputs as one source, whose episodes follow each other in the order given."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from robo_datasets.core.dataset import Dataset, as_episode_of
from robo_datasets.core.episode import Episode
from robo_datasets.core.info import MERGED, Info
from robo_datasets.core.problems import Problems
from robo_datasets.core.selection import BEYOND_LIMIT, EXCLUDED, Selection
from robo_datasets.core.source import Entry, Reader, Source
from robo_datasets.core.transform import Transform
from robo_datasets.errors import ConversionError, Filtered
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.jobs.target import digest
from robo_datasets.merging.joining import JoinInputs
from robo_datasets.merging.parts import OF_THE_WHOLE, names_of, split_name, under_common_names, with_flags
from robo_datasets.options import TASK_OPTIONS, InputOptions, changed_fields
from robo_datasets.transforms.flags import edits_of, with_rules

_SETTING_TASKS = (*TASK_OPTIONS, "default_task")


class MergedSource(Source):
    """An episode's id and file are its input's name, a slash, and those that it has there.

    Nothing is read, and no difference refused, until it is used: an edit that settles one may yet be added.
    """

    name = MERGED
    applies_edits = True

    def __init__(self, inputs: Sequence[Dataset], options: InputOptions) -> None:
        inputs = [part for one in inputs for part in _inputs_in(one)]
        roots = [one.source.root for one in inputs]
        on_disk = [root for root in roots if isinstance(root, Path)]
        super().__init__(
            Path(os.path.commonpath([root.parent for root in on_disk])) if on_disk else Path.cwd(), options
        )
        self._places = [place for one in inputs for place in one.source.places()]
        places = ["merge" if one.source.applies_edits else one.source.info().place for one in inputs]
        self._given = dict(zip(names_of(places), inputs, strict=True))
        self.takes = tuple({name for one in inputs for name in one.source.takes})
        self._with_own_tasks = frozenset(
            name
            for name, one in self._given.items()
            if changed_fields(one.source.given_options).keys() & _SETTING_TASKS
        )
        self._joined: dict[bool, JoinInputs] = {}
        self.has_numbers_apart = all(one.source.has_numbers_apart for one in inputs)
        self.is_stream = any(one.source.is_stream for one in inputs)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_parts": self._parts, "_given": {}, "_listings": {}, "_named": []}  # no worker lists

    def reopened(self, options: InputOptions) -> Self:
        return type(self)(list(self._given.values()), options)

    def with_edit(self, edit: Transform) -> Self:
        return type(self)([one.map(edit) for one in self._given.values()], self.given_options)

    def places(self) -> list[str]:
        return self._places

    @classmethod
    def expected(cls) -> str:
        return "episodes in every input"

    def info(self) -> Info:
        return replace(super().info(), place=" + ".join(self._places), format=f"merge of {len(self._places)} inputs")

    @cached_property
    def _listings(self) -> dict[str, tuple[Dataset, list[Entry]]]:
        listings = {}
        for name, given in self._given.items():
            if given.options.val_fraction:
                raise ConversionError(f"{name} was opened with val_fraction; give that to the job, for the whole")
            dataset, entries = with_flags(given, self.options).listed()
            listings[name] = dataset, _with_own_selection(dataset, entries)
        _require_apart(listings.values())
        return listings

    @cached_property
    def _parts(self) -> dict[str, Dataset]:
        parts, selection = {}, Selection(self.options, self.root, self._named)
        for name, (dataset, entries) in self._listings.items():
            readable = [entry for entry in entries if not entry.absent]
            wanted = [entry for entry in readable if not selection.is_excluded(f"{name}/{entry.id}", entry.path)]
            parts[name] = under_common_names(dataset, wanted or readable)
        return parts

    def default_transforms(self, *, as_builder: bool) -> Sequence[Transform]:
        return (_Join(self, as_builder),)

    @cached_property
    def _named(self) -> list[Entry]:
        named: list[Entry] = []
        for name, (_, entries) in self._listings.items():
            first = max((one.number for one in named), default=-1) + 1
            named += [
                replace(one, id=f"{name}/{one.id}", file=f"{name}/{one.file}", number=first + one.number, payload=one)
                for one in entries
            ]
        return named

    def entries(self) -> list[Entry]:
        """A stamp also stands for what is done to that input alone, which the job's settings do not show."""
        tasks, of_job = self.joined(as_builder=False).tasks, changed_fields(self.options)
        own = {}
        for name, part in self._parts.items():
            settings = {key: value for key, value in part.settings().items() if key not in of_job}
            code, files = part.code_fingerprint(), part.depends_on()
            if name in self._with_own_tasks:
                files |= {"tasks": repr(part.info.task_edits)}
            # What functions do is found by running them.
            mark = digest(
                settings, None if part.info.runs_functions else code, files, list(tasks.numbers[name].items())
            )
            given = changed_fields(self._given[name].source.given_options)
            edits = {key: value for key, value in given.items() if key not in OF_THE_WHOLE}
            own[name] = mark, part.source.info().place, digest(edits, code) if edits or code else ""
        entries = []
        for entry in self._named:
            mark, place, edited = own[self._split(entry.file)[0]]
            entries.append(
                replace(entry, stamp=(*entry.stamp, mark), input=entry.input or place, edits=entry.edits + edited)
            )
        return entries

    def joined(self, *, as_builder: bool) -> JoinInputs:
        if as_builder not in self._joined:
            parts = {name: with_rules(part, as_builder=as_builder) for name, part in self._parts.items()}
            is_for_all = self.options.profile not in (None, "auto")
            stored = {"profile": next(iter(parts.values())).settings()["profile"]} if is_for_all else {}
            of_tasks = {name: getattr(self.options, name) for name in _SETTING_TASKS}
            self._joined[as_builder] = JoinInputs(
                parts, stored, edits_of(InputOptions(**of_tasks)), self._with_own_tasks
            )
        return self._joined[as_builder]

    def _split(self, path: str) -> tuple[str, str]:
        return split_name(path, self._parts)

    def _source_of(self, path: str) -> Source:
        return self._parts[self._split(path)[0]].source

    def path_of(self, file: str) -> AnyPath:
        return self._source_of(file).path_of(self._split(file)[1])

    def unit(self, entry: Entry) -> str:
        return f"{self._split(entry.file)[0]}/{self._source_of(entry.file).unit(entry.payload)}"

    def locate(self, entry: Entry) -> str:
        return self._source_of(entry.file).locate(entry.payload)

    @contextmanager
    def open(self, file: str) -> Iterator[Reader]:
        name, inner = self._split(file)
        part = self._parts[name]
        with part.source.open(inner) as read_own:

            def read(entry: Entry) -> Episode:
                episode = as_episode_of(entry.payload, read_own(entry.payload))
                if part.selection.is_excluded(episode.id, episode.source):
                    raise Filtered(EXCLUDED)
                return replace(episode, id=entry.id)

            yield read

    def cross_check(self, entries: Sequence[Entry], problems: Problems) -> None:
        for name, part in self._parts.items():
            part.source.cross_check([one.payload for one in entries if self._split(one.file)[0] == name], problems)


def _require_apart(listings: Iterable[tuple[Dataset, list[Entry]]]) -> None:
    """Refuses two folders that lead to one recording. One folder may be given twice in Python, with other edits."""
    places: dict[str, str] = {}  # by the real path of each file
    for dataset, entries in listings:
        if dataset.users_edits or dataset.source.user_code() or dataset.source.is_stream:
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


def _inputs_in(dataset: Dataset) -> list[Dataset]:
    """Those of a merge to which nothing else is done, so that merging with one more equals merging all."""
    source = dataset.source
    if isinstance(source, MergedSource) and not (dataset.edits or changed_fields(source.options)):
        return list(source._given.values())
    return [dataset]


@dataclass(frozen=True)
class _Join(Transform):
    """Stands for `JoinInputs` until a dataset is used."""

    source: MergedSource
    as_builder: bool

    def bound_to(self, info: Info) -> Transform:
        return self.source.joined(as_builder=self.as_builder).bound_to(info)

    def __repr__(self) -> str:
        return "each input's own"

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        raise AssertionError("a dataset binds its transforms")


def _with_own_selection(dataset: Dataset, entries: list[Entry]) -> list[Entry]:
    """An input that was opened with a selection has nothing to read where that leaves an episode out."""
    options = dataset.options
    if options.limit or options.max_per_task:
        alone = replace(dataset, choices=dataset.choices[:-1])  # without the job's `--cameras`
        reasons = {reading.entry.id: reading.filtered for reading in alone.readings(entries)}
        return [replace(entry, absent=reasons.get(entry.id, BEYOND_LIMIT)) for entry in entries]
    return [replace(entry, absent=_own_reason(dataset.selection, entry)) for entry in entries]


def _own_reason(selection: Selection, entry: Entry) -> str | None:
    """A job remembers what is `EXCLUDED`, and not what `include` passes over."""
    reason = selection.reason_to_skip(entry)
    return "not included" if reason == EXCLUDED and not selection.is_unwanted(entry.id, entry.path) else reason
