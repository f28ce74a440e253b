"""A dataset's episodes by their numbers: one of them, some of them as a dataset, and all of them as a table."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from robo_datasets.core.dataset import Dataset, for_users
from robo_datasets.core.episode import Episode
from robo_datasets.core.source import Entry
from robo_datasets.errors import BadEpisode, ConversionError, explaining_os_errors
from robo_datasets.io.media.spans import File
from robo_datasets.jobs.summary import counted
from robo_datasets.loader.indexing import Indexer, Needs
from robo_datasets.loader.packs import Indexed
from robo_datasets.loader.store import ELSEWHERE, Store
from robo_datasets.pipeline import pipeline_of

if TYPE_CHECKING:
    import pyarrow as pa


class Row(NamedTuple):
    entry: Entry
    part: int  # its place among the episodes of its recording
    split: str
    episode: Indexed
    pack: File | None


@dataclass(eq=False)
class Index:
    """`dataset` has been listed. `stores` has the rows' packs, if they were indexed for samples."""

    dataset: Dataset
    rows: Sequence[Row]
    stores: Sequence[Store]
    _parts: tuple[str, list[Episode]] = field(default=("", []), repr=False)

    def __getstate__(self) -> dict[str, object]:
        return {"dataset": self.dataset, "rows": self.rows, "stores": ()}

    def episode(self, number: int) -> Episode:
        """Reads its recording, and applies all steps, as iterating does."""
        if not -len(self.rows) <= number < len(self.rows):
            raise IndexError(
                f"{self.dataset.info.place} has {counted(len(self.rows), 'episode')}, and so none at {number:,}"
            )
        row = self.rows[number]
        found = self._episodes_of(row.entry)[row.part : row.part + 1]
        if [(one.id, one.source, len(one)) for one in found] != [
            (row.episode.id, row.episode.source, row.episode.steps)
        ]:
            raise BadEpisode(
                f"{row.episode.source} is not as it was when the dataset was counted: the recording has changed, or "
                "a function gives other episodes each time. Open the dataset again"
            )
        return for_users(found[0], self.dataset.info)

    def _episodes_of(self, entry: Entry) -> list[Episode]:
        """The parts of a recording are asked for in a row, so the last one that has several is kept."""
        if (last := self._parts)[0] == entry.id:
            return last[1]
        (reading,) = self.dataset.results([entry])
        if reading.failure:
            raise BadEpisode(f"{reading.failure.source} failed: {reading.failure.reason}")
        if len(episodes := reading.value or []) > 1:
            self._parts = entry.id, episodes
        return episodes

    def subset(self, of: Dataset, chosen: slice | Sequence[int] | np.ndarray) -> Dataset:
        numbers = np.arange(len(self.rows))[chosen if isinstance(chosen, slice) else _as_places(chosen)]
        rows = [self.rows[number] for number in numbers.tolist()]
        recordings = {name: [row.part for row in run] for name, run in groupby(rows, lambda row: row.entry.id)}
        if sum(map(len, recordings.values())) != len(rows) or any(
            np.any(np.diff(one) <= 0) for one in recordings.values()
        ):
            raise ConversionError(
                "a dataset has each episode once, and the parts of a recording together and in their order. "
                "Sort the numbers, and leave out those that repeat"
            )
        counts = Counter(row.entry.id for row in self.rows)
        has_all_parts = all(len(parts) == counts[name] for name, parts in recordings.items())
        parts = None if has_all_parts else frozenset(row.episode.id for row in rows)
        return pipeline_of(of).only({row.entry.id: row.split for row in rows}, parts)

    def table(self) -> "pa.Table":
        import pyarrow as pa

        episodes = [row.episode for row in self.rows]
        columns: dict[str, tuple[Any, list[Any]]] = {
            "episode": (pa.int64(), list(range(len(episodes)))),
            "number": (pa.int64(), [row.entry.number for row in self.rows]),
            "id": (pa.string(), [one.id for one in episodes]),
            "source": (pa.string(), [one.source for one in episodes]),
            "split": (pa.string(), [row.split for row in self.rows]),
            "task": (pa.string(), [one.task for one in episodes]),
            "steps": (pa.int64(), [one.steps for one in episodes]),
            "seconds": (pa.float64(), [one.steps / one.fps if one.fps else None for one in episodes]),
        }
        for name in dict.fromkeys(name for one in episodes for name in one.metadata):
            values = [one.metadata.get(name) for one in episodes]
            columns[f"metadata/{name}" if name in columns else name] = None, values
        return pa.table({name: pa.array(_plain(values), kind) for name, (kind, values) in columns.items()})


def _as_places(chosen: Any) -> np.ndarray:
    places = np.asarray(chosen)
    if places.ndim != 1 or (places.size and places.dtype.kind not in "biu"):
        raise TypeError(f"a dataset takes a number, a slice, a list of numbers or a mask, not {chosen!r:.60}")
    return places if places.size else places.astype(int)


def _plain(values: list[Any]) -> list[Any]:
    """Gives the values one type, and texts in UTF-8, as a column needs."""
    values = [one.item() if isinstance(one, np.generic) else one for one in values]
    kinds = {type(one) for one in values if one is not None}
    if kinds <= {int, float} or kinds == {bool}:
        return values
    return [None if one is None else str(one).encode(errors="backslashreplace").decode() for one in values]


def index_of(dataset: Dataset, *, for_samples: bool, reporting_to: Dataset | None = None) -> Index:
    """Indexes the input as it is now. The dataset, or `reporting_to`, warns of failing episodes and notes them."""
    if dataset.request is None:
        raise ConversionError("a dataset that was sent to another process cannot be indexed; call len(data) before")
    listed, entries = dataset.unedited_listing()
    if listed.info.refusal:
        raise ConversionError(listed.info.refusal)
    needs = Needs(for_samples, contents=bool(listed.options.val_fraction or dataset.hand_edits.marks))
    with explaining_os_errors(ELSEWHERE):
        indexer = Indexer(listed, entries, needs)
        entries = listed.edited(entries, indexer.contents)
        kept = list((reporting_to or dataset).kept(listed, entries, indexer.results))
        splits = _splits_of(listed, [one.entry for one in kept], indexer)
    rows = []
    for reading in kept:
        piece = indexer.piece_of(reading.entry)
        assert piece
        rows += [
            Row(reading.entry, part, splits[reading.entry.id], one, piece.pack)
            for part, one in enumerate(piece.episodes)
        ]
    return Index(listed, rows, indexer.stores if for_samples else ())


def _splits_of(dataset: Dataset, entries: list[Entry], indexer: Indexer) -> dict[str, str]:
    if dataset.selection.takes_one_side:
        return {entry.id: str(dataset.options.split) for entry in entries}
    if dataset.options.val_fraction:
        return dataset.sides(entries, indexer.results)
    return {entry.id: entry.split for entry in entries}
