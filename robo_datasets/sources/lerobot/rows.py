"""An episode's rows in a LeRobot data file."""

from dataclasses import dataclass
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from robo_datasets.core.fields import TEXT, Field
from robo_datasets.errors import BadEpisode
from robo_datasets.io.arrow import to_numpy


@dataclass(frozen=True)
class EpisodeTable:
    table: pa.Table

    def _array(self, key: str) -> pa.ChunkedArray:
        if key not in self.table.column_names:
            raise BadEpisode(f"the column {key} is missing")
        if self.table[key].null_count:
            raise BadEpisode(f"the column {key} has empty cells")
        return self.table[key]

    def column(self, key: str, field: Field) -> np.ndarray:
        if field.dtype == TEXT:
            return np.array(self._array(key).to_pylist(), object)
        try:
            return to_numpy(self._array(key)).reshape(len(self.table), *field.shape).astype(field.dtype, copy=False)
        except ValueError as error:
            raise BadEpisode(f"the column {key} is not {field} at every step ({error})") from None

    def pictures(self, key: str) -> list[bytes]:
        files = [cell["bytes"] for cell in self._array(key).to_pylist()]
        if None in files:
            raise BadEpisode(f"{key} names picture files instead of holding them")
        return files


class Rows:
    """Reads only the row groups that an episode lies in, and keeps the last for the next episode."""

    def __init__(self, file: IO[bytes]) -> None:
        try:
            self._file = pq.ParquetFile(file)
            table = self._file.read(["episode_index"], use_threads=False)
        except pa.ArrowException as error:
            raise BadEpisode(f"is not a whole parquet file ({error})") from None
        self._episodes = EpisodeTable(table).column("episode_index", Field("int64"))
        sizes = [self._file.metadata.row_group(index).num_rows for index in range(self._file.num_row_groups)]
        self._starts = np.cumsum([0, *sizes])
        self._groups: range | None = None

    def of_episode(self, number: int, length: int) -> EpisodeTable:
        rows = np.flatnonzero(self._episodes == number)
        if len(rows) != length or not length or rows[-1] - rows[0] != length - 1:
            raise BadEpisode(f"has {len(rows)} rows; expected {length} in a run, as meta/ says")
        first, last = np.searchsorted(self._starts, rows[[0, -1]], side="right") - 1
        if self._groups != (groups := range(first, last + 1)):
            self._table, self._groups = self._file.read_row_groups(list(groups), use_threads=False), groups
        table = EpisodeTable(self._table.slice(rows[0] - self._starts[first], length))
        if not np.array_equal(table.column("frame_index", Field("int64")), np.arange(length)):
            raise BadEpisode(f"frame_index does not count from 0 to {length - 1}: its rows are out of order")
        return table
