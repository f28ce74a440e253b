"""Some indexed episodes, end to end. Any step's numbers and pictures are read without the rest of its episode."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple, Self

import numpy as np

from robo_datasets.core.fields import Fields
from robo_datasets.errors import BadEpisode
from robo_datasets.io.media.spans import File
from robo_datasets.jobs.keys import digest
from robo_datasets.loader.index import Index
from robo_datasets.loader.packs import STEP_TASK, Blob, Front, Rows, read_blob, read_checked, read_rows, write_checked
from robo_datasets.loader.store import Store

Room = Callable[[str, int], np.ndarray | None]  # the array that a camera's picture at a step is meant for, if any

ACTIONS, OTHERS = 0, 1  # the two tables of rows
_FRONTS_BYTES, _FEWEST_FRONTS, _MOST_FRONTS = 16 << 20, 4, 1024

_EPISODE = np.dtype(
    [
        ("number", np.int64),  # in its dataset
        ("start", np.int64),  # among all steps
        ("length", np.int64),
        ("pack", np.int64),
        ("offsets", np.int64, 2),  # of its two tables
        ("dtypes", np.int64, 2),
        ("front", np.int64, 2),
    ]
)


class _Contents(NamedTuple):
    """The episodes of `Steps`, in arrays, since a forked worker copies each page in which it touches an object."""

    episodes: np.ndarray  # of `_EPISODE`
    packs: Sequence[File]
    dtypes: Sequence[np.dtype[Any]]
    common: tuple[np.dtype[Any], ...]  # of each table, with every field in a type that holds all episodes' values
    having: Mapping[str, np.ndarray]  # whether each episode has a field, for those that some lack
    group_starts: np.ndarray  # a bit for each step


@dataclass(frozen=True, eq=False)
class Steps:
    """A step's *place* counts among all of them. It pickles as the name of a file in its index."""

    stores: Sequence[Store]
    name: str
    fields: Fields

    @classmethod
    def of(cls, index: Index, numbers: Sequence[int], fields: Fields) -> Self:
        """The steps of the episodes with these numbers, which must fit the fields."""
        contents = _contents_of(index, numbers, fields)
        name = digest(contents.packs, digest(contents.episodes.tobytes().hex()), list(fields))
        steps = cls(index.stores, name, fields)
        if read_checked(path := index.stores[0].folder / f"{name}.steps") is None:
            write_checked(path, contents)
        vars(steps)["_contents"] = contents
        return steps

    def __reduce__(self) -> tuple[Any, ...]:
        return Steps, (self.stores, self.name, self.fields)

    @cached_property
    def _contents(self) -> _Contents:
        contents: _Contents | None = read_checked(self.stores[0].folder / f"{self.name}.steps")
        if contents is None:
            raise self.stores[0].gone()
        return contents

    @cached_property
    def starts(self) -> np.ndarray:
        return self._contents.episodes["start"].copy()

    @property
    def lengths(self) -> np.ndarray:
        return self._contents.episodes["length"]

    @property
    def numbers(self) -> np.ndarray:
        """The number that each episode has in its dataset."""
        return self._contents.episodes["number"]

    @property
    def having(self) -> Mapping[str, np.ndarray]:
        return self._contents.having

    def __len__(self) -> int:
        return int(self.starts[-1] + self.lengths[-1])

    def find(self, places: Any) -> tuple[Any, Any]:
        """For a place or an array of places: the episode's position among these, and the step in that episode."""
        episodes = self.starts.searchsorted(places, "right") - 1
        return episodes, places - self.starts[episodes]

    def group_starts(self) -> np.ndarray:
        """Whether decoding can begin afresh at each place."""
        return np.unpackbits(self._contents.group_starts, count=len(self)).view(bool)

    def rows(self, table: int, episodes: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Each of the episodes has a row of `steps`, which never fall. A field that it lacks is zero."""
        found = np.zeros(steps.shape, self._contents.common[table])
        if not found.itemsize:
            return found
        records = found.view(np.dtype((np.void, found.itemsize)))  # which numpy copies at once, not field by field
        spans = zip(episodes.tolist(), steps[:, 0].tolist(), steps[:, -1].tolist(), steps - steps[:, :1], strict=True)
        for number, (episode, first, last, rows) in enumerate(spans):
            records[number] = self.block(table, episode, first, last + 1).view(records.dtype)[rows]
        return found

    def block(self, table: int, episode: int, start: int, stop: int) -> np.ndarray:
        contents = self._contents
        _, _, _, pack, offsets, dtypes, _ = contents.episodes[episode].tolist()
        rows = Rows(int(offsets[table]), contents.dtypes[dtypes[table]])
        found = _read(self.stores[0], contents.packs[pack], read_rows, rows, start, stop)
        return _conformed(found, contents.common[table])

    def texts(self, episode: int) -> np.ndarray:
        return self._front(episode).texts

    def frames(self, episode: int, steps: range, room: Room) -> Iterator[tuple[str, int, np.ndarray]]:
        """The key, the step and the pixels of each picture, camera by camera."""
        front = self._front(episode)
        for key, camera in front.cameras.items():
            if key not in self.fields:
                continue
            step = steps.start
            try:
                for pixels in camera[steps.start : steps.stop].pixels_into(map(partial(room, key), steps)):
                    yield key, step, pixels
                    step += 1
            except (BadEpisode, OSError) as error:
                where = f"step {min(step, steps.stop - 1)} of episode {self.numbers[episode]}"
                raise BadEpisode(f"{front.file}: {key} cannot be read at {where}: {error}") from error

    @cached_property
    def _front(self) -> Callable[[int], Front]:
        contents, store = self._contents, self.stores[0]

        def front(episode: int) -> Front:
            row = contents.episodes[episode]
            found: Front = _read(store, contents.packs[row["pack"]], read_blob, Blob(*row["front"].tolist()))
            return found

        fitting = _FRONTS_BYTES // int(contents.episodes["front"][:, 1].max())
        return lru_cache(min(max(fitting, _FEWEST_FRONTS), _MOST_FRONTS))(front)


def _read(store: Store, pack: File, read: Callable[..., Any], *arguments: Any) -> Any:
    try:
        with pack.opened() as descriptor:
            return read(descriptor, *arguments)
    except BadEpisode:
        raise store.gone() from None


def _conformed(rows: np.ndarray, common: np.dtype[Any]) -> np.ndarray:
    if rows.dtype is common or rows.dtype == common:
        return rows
    conformed = np.zeros(len(rows), common)
    for key in set(common.names or ()).intersection(rows.dtype.names or ()):
        conformed[key] = rows[key]
    return conformed


def _contents_of(index: Index, numbers: Sequence[int], fields: Fields) -> _Contents:
    packs: dict[File, int] = {}
    dtypes: dict[np.dtype[Any], int] = {}
    of_tables: tuple[set[np.dtype[Any]], ...] = (set(), set())
    records, starts, all_stored, start = [], [], [], 0
    for number in numbers:
        row = index.rows[number]
        stored, length = row.episode.stored, row.episode.steps
        assert stored and row.pack
        tables = (stored.actions, stored.others)
        for found, table in zip(of_tables, tables, strict=True):
            found.add(table.dtype)
        kinds = [dtypes.setdefault(table.dtype, len(dtypes)) for table in tables]
        pack = packs.setdefault(row.pack, len(packs))
        records.append((number, start, length, pack, [table.offset for table in tables], kinds, stored.front))
        starts.append(np.unpackbits(np.frombuffer(stored.group_starts, np.uint8), count=length))
        all_stored.append(stored)
        start += length
    having = {key: np.array([key in one.fields and key not in one.filled for one in all_stored]) for key in fields}
    return _Contents(
        np.array(records, _EPISODE),
        list(packs),
        list(dtypes),
        tuple(_common(found, fields) for found in of_tables),
        {key: has for key, has in having.items() if has.any() and not has.all()},
        np.packbits(np.concatenate(starts)),
    )


def _common(dtypes: set[np.dtype[Any]], fields: Fields) -> np.dtype[Any]:
    found: dict[str, list[np.dtype[Any]]] = {}
    for dtype in dtypes:
        for key in (key for key in dtype.names or () if key in fields or key == STEP_TASK):
            found.setdefault(key, []).append(dtype[key])
    common = np.dtype(
        [(key, np.result_type(*(one.base for one in each)), each[0].shape) for key, each in sorted(found.items())]
    )
    return next((one for one in dtypes if one == common), common)  # the very object, which is quick to compare
