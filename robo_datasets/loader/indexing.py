"""Gets a piece for each recording: from the index if it has one, and otherwise from a worker."""

import multiprocessing
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from robo_datasets.core.dataset import Dataset, Reading, cause_of, failure_of, for_users
from robo_datasets.core.episode import Episode
from robo_datasets.core.failure import Failure
from robo_datasets.core.identity import Content
from robo_datasets.core.selection import EXCLUDED
from robo_datasets.core.source import Entry
from robo_datasets.core.transform import apply_all
from robo_datasets.errors import ConversionError, Filtered
from robo_datasets.jobs.convert import batches
from robo_datasets.jobs.keys import code_fingerprint
from robo_datasets.jobs.summary import Console, size_text
from robo_datasets.jobs.workers import Crash, ThisProcess, Workers, default_workers
from robo_datasets.loader.keys import can_be_kept, name_of_index, versions_of
from robo_datasets.loader.packs import Indexed, PackWriter, Piece, episodes_of, pieces_in, remove_outdated
from robo_datasets.loader.refusals import refusal_of_pictures, way_to_export
from robo_datasets.loader.store import CACHE_VARIABLE, Store

_WORTH_WORKERS_BYTES, _WORTH_WORKERS_EPISODES = 64 << 20, 500
_PACK_BYTES = 1 << 30  # of recordings. Few packs open quickly, and an interruption loses little
_MOST_OF_FREE_SPACE = 0.5
_CRASHED = "ended the worker that indexed it, twice: a decoder crashed, or memory ran out"


class Needs(NamedTuple):
    samples: bool  # or else only each episode's row in a table
    contents: bool


class _Order(NamedTuple):
    entry: Entry
    version: str
    begun: Piece | None  # what the steps before the first function have made of it


class _Result(NamedTuple):
    outcome: Piece | Failure
    copied_bytes: float = 0


@dataclass(frozen=True)
class _Task:
    """Runs in a worker, and writes one pack. `first_function` is the place of the first step with a user's function."""

    dataset: Dataset
    folder: Path
    needs: Needs
    first_function: int

    def __call__(self, orders: list[_Order]) -> list[_Result]:
        versions = {order.entry.id: order.version for order in orders}
        with closing(PackWriter(self.folder)) as pack:
            outcomes: dict[str, Piece | Failure] = {}
            for reading in self._readings(orders, pack):
                outcomes[reading.entry.id] = reading.failure or _piece(reading, versions[reading.entry.id])
            whole = iter(pack.finish([one for one in outcomes.values() if isinstance(one, Piece)]))
        outcomes = {name: next(whole) if isinstance(one, Piece) else one for name, one in outcomes.items()}
        return [_Result(outcomes[order.entry.id], pack.copied_bytes / len(orders)) for order in orders]

    def _readings(self, orders: list[_Order], pack: PackWriter) -> Iterator[Reading[list[Indexed]]]:
        entries = {order.entry.id: order.entry for order in orders if not order.begun}

        def index(episode: Episode) -> list[Indexed]:
            return [self._indexed(entries[episode.id], one, pack) for one in self.dataset.transformed(episode)]

        yield from self.dataset.read(entries.values(), index, with_content=self.needs.contents)
        yield from (self._finished(order.entry, order.begun, pack) for order in orders if order.begun)

    def _finished(self, entry: Entry, begun: Piece, pack: PackWriter) -> Reading[list[Indexed]]:
        reading: Reading[list[Indexed]] = Reading(entry, begun.path, content=begun.content, filtered=begun.filtered)
        reading.counters.update(begun.counters)
        try:
            episodes = (replace(one, counters=reading.counters) for one in episodes_of(begun))
            results = apply_all(self.dataset.bound_steps[self.first_function :], episodes)
            reading.value = [self._indexed(entry, one, pack) for one in results]
        except Filtered as reason:
            reading.filtered = str(reason)
        except Exception as error:
            reading.failure = failure_of(entry, cause_of(error), error)
        return reading

    def _indexed(self, entry: Entry, episode: Episode, pack: PackWriter) -> Indexed:
        stored = None
        if self.needs.samples:
            if episode.cameras and (refusal := refusal_of_pictures(self.dataset, entry)):
                raise ConversionError(refusal)
            stored = pack.add(episode, str(self.dataset.source.path_of(entry.file)))
        single = (str, bool, int, float, np.bool_, np.number)
        metadata = {name: value for name, value in episode.metadata.items() if isinstance(value, single)}
        fps = for_users(episode, self.dataset.info).fps
        return Indexed(episode.id, episode.source, episode.task, len(episode), fps, metadata, stored)


def _piece(reading: Reading[list[Indexed]], version: str) -> Piece:
    edit, episodes = repr(reading.entry.by_hand), tuple(reading.value or ())
    return Piece(version, edit, reading.path, reading.content, reading.filtered, dict(reading.counters), episodes)


class Indexer:
    """Indexes a dataset that has been listed. `entries` are all of its entries.

    Users' functions run again in each process, and what they give goes to a temporary index. They take their episodes
    from the lasting index of the steps before them, so that no picture is read for a filter.
    """

    def __init__(self, dataset: Dataset, entries: list[Entry], needs: Needs, whole: Dataset | None = None) -> None:
        self._dataset, self._needs, self._versions = dataset, needs, versions_of(dataset, entries)
        self._pieces: dict[tuple[str, str], list[Piece]] = defaultdict(list)
        self._failures: dict[tuple[str, str], Failure] = {}
        self._seen: set[Path] = set()
        self._first_function = next((at for at, step in enumerate(dataset.bound_steps) if step.spec().functions), 0)
        self._before: Indexer | None = None
        if can_be_kept(dataset):
            tidy = partial(remove_outdated, versions=set(self._versions.values()))
            self.store = Store.named(name_of_index(dataset, whole or dataset), tidy)
            return
        self.store, before = Store.temporary(), replace(dataset, steps=dataset.steps[: self._first_function])
        if needs.samples and self._first_function and can_be_kept(before):
            is_refused = any(
                refusal_of_pictures(before, entry) for entry in {one.input: one for one in entries}.values()
            )
            self._before = None if is_refused else Indexer(before, entries, needs, dataset)

    @property
    def stores(self) -> list[Store]:
        """The stores that its pieces rest on, with its own first."""
        return [self.store, *(self._before.stores if self._before else ())]

    def piece_of(self, entry: Entry) -> Piece | None:
        """A recording's piece that has all that is needed, under today's `--include` and `--exclude`."""
        for piece in self._pieces[self._key(entry)]:
            is_excluded = piece.path is not None and self._dataset.selection.is_excluded(entry.id, piece.path)
            if is_excluded:
                return replace(piece, filtered=EXCLUDED, episodes=())
            lacks_content = self._needs.contents and piece.content is None and not piece.filtered
            lacks_samples = self._needs.samples and not all(one.stored for one in piece.episodes)
            was_excluded = piece.path is not None and piece.filtered == EXCLUDED
            if not (lacks_content or lacks_samples or was_excluded):
                return piece
        return None

    def results(self, entries: Iterable[Entry], *, with_content: bool = False) -> Iterator[Reading[list[Indexed]]]:
        """As `Dataset.results`."""
        assert self._needs.contents or not with_content
        self._make(entries := list(entries))
        for entry in entries:
            if not (piece := self.piece_of(entry)):
                yield Reading(entry, failure=self._failures[self._key(entry)])
                continue
            episodes = None if piece.filtered else list(piece.episodes)
            reading = Reading(entry, piece.path, content=piece.content, value=episodes, filtered=piece.filtered)
            reading.counters.update(piece.counters)
            yield reading

    def contents(self, entries: list[Entry]) -> Mapping[str, Content]:
        """As `Dataset.contents`. A recording whose steps fail has one too, and a cut by hand may mend it."""
        noted = (self._before or self).results(entries if self._needs.contents else ())
        found = {one.entry.id: one.content for one in noted if one.content}
        return found | self._dataset.contents(entry for entry in entries if entry.id not in found)

    def _key(self, entry: Entry) -> tuple[str, str]:
        return self._versions[entry.id], repr(entry.by_hand)

    def _take(self, pieces: Iterable[Piece]) -> None:
        for piece in pieces:
            self._pieces[piece.version, piece.edit].append(piece)

    def _make(self, entries: list[Entry]) -> None:
        with self.store.making():
            for listing in sorted(set(self.store.folder.glob("*.list")) - self._seen):
                self._seen.add(listing)
                self._take(pieces_in(listing))
            missing = [one for one in entries if not self.piece_of(one) and self._key(one) not in self._failures]
            if not missing:
                return
            if self._before:
                self._before._make(missing)
            self._run(missing)

    def _run(self, entries: list[Entry]) -> None:
        size = sum(entry.size for entry in entries)
        is_much = size > _WORTH_WORKERS_BYTES or len(entries) > _WORTH_WORKERS_EPISODES
        count = default_workers(entries) if is_much and not multiprocessing.current_process().daemon else 1
        if count > 1:
            code_fingerprint(self._dataset)  # so that the workers get users' functions as they are now
        task = _Task(self._dataset, self.store.folder, self._needs, self._first_function)
        work = (list(map(self._order, some)) for some in batches(entries, count, _PACK_BYTES))
        room, copied = _MOST_OF_FREE_SPACE * shutil.disk_usage(self.store.folder).free, 0.0
        with (
            Workers(count, None) if count > 1 else ThisProcess() as workers,
            Console(quiet=not is_much).progress("Indexing", len(entries), "episodes") as advance,
        ):
            for done, (order, result) in enumerate(workers.each(task, work), start=1):
                result = _Result(failure_of(order.entry, _CRASHED)) if isinstance(result, Crash) else result
                self._note(order.entry, result.outcome)
                copied += result.copied_bytes
                if (expected := copied * len(entries) / done) > room:
                    raise self._too_much_to_copy(expected)
                advance(1)

    def _order(self, entry: Entry) -> _Order:
        return _Order(entry, self._versions[entry.id], self._before.piece_of(entry) if self._before else None)

    def _note(self, entry: Entry, outcome: Piece | Failure) -> None:
        if isinstance(outcome, Failure):
            self._failures[self._key(entry)] = outcome
            return
        assert outcome.pack
        self._seen.add(Path(outcome.pack.path).with_suffix(".list"))
        self._take([outcome])

    def _too_much_to_copy(self, size: float) -> ConversionError:
        return ConversionError(
            f"the images of {self._dataset.info.place} cannot be read one at a time from their files, so the index "
            f"would copy about {size_text(size)} to {self.store.folder}, more than half of the free space. "
            f"{way_to_export(self._dataset)}; or name a larger disk in {CACHE_VARIABLE}"
        )
