"""The order in which TFDS reads a split by default."""

from collections import deque
from collections.abc import Iterator, Sequence

CYCLE_LENGTH = BLOCK_LENGTH = 16


def read_order(shard_lengths: Sequence[int], cycle_length: int = CYCLE_LENGTH) -> Iterator[tuple[int, int]]:
    """Shard and record of each episode, as `tf.data`'s interleave gives them."""
    waiting = deque(shard for shard, length in enumerate(shard_lengths) if length)
    slots: list[tuple[int, int] | None] = [None] * cycle_length
    while waiting or any(slots):
        for index, slot in enumerate(slots):
            if slot is None and not waiting:
                continue
            shard, start = slot or (waiting.popleft(), 0)
            stop = start + BLOCK_LENGTH
            yield from ((shard, record) for record in range(start, min(stop, shard_lengths[shard])))
            # A shard that ends with its block holds the slot for one more turn, in which its end is found.
            slots[index] = (shard, stop) if stop <= shard_lengths[shard] else None
