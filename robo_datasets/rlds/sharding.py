"""Which episodes go into which shard. Hashes decide, so that episodes mix and stay where they are."""

from collections.abc import Sequence
from dataclasses import dataclass

from robo_datasets.core.selection import hash_of
from robo_datasets.jobs.target import Piece

_BITS = 64


@dataclass(frozen=True)
class Sharding:
    num_shards: int | None = None
    max_shard_size: int = 256 << 20
    file_format: str = "tfrecord"

    def shards(self, records: dict[str, Piece]) -> list[tuple[Piece, ...]]:
        """Groups the records, which are given by episode id."""
        mixed = sorted(((hash_of("shard", name), piece) for name, piece in records.items()), key=lambda item: item[0])
        if self.num_shards:
            count = min(self.num_shards, len(mixed))
            groups = [mixed[len(mixed) * i // count : len(mixed) * (i + 1) // count] for i in range(count)]
        else:
            groups = self._halve(mixed, _BITS - 1)
        return [tuple(piece for _, piece in group) for group in groups]

    def _halve(self, group: Sequence[tuple[int, Piece]], bit: int) -> list[list[tuple[int, Piece]]]:
        """Splits by one bit after another, so a new episode changes only the shard that it falls into."""
        if len(group) < 2 or bit < 0 or sum(piece.size for _, piece in group) <= self.max_shard_size:
            return [list(group)] if group else []
        halves = ([item for item in group if item[0] >> bit & 1 == value] for value in (0, 1))
        return [shard for half in halves for shard in self._halve(half, bit - 1)]
