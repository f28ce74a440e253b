"""What MCAP files and ROS 1 bags share: chunks of messages, whose times may overlap, and ends that a crash left."""

import heapq
import os
from collections.abc import Iterable, Iterator
from itertools import count
from typing import IO

from robo_datasets.sources.series.rosbag.containers import Message

_BLOCK_BYTES = 2**16
_LEAST_UNWRITTEN = 512  # bytes; fewer zeros are the end of a message


def in_time_order(chunks: Iterable[tuple[int, Iterable[Message]]]) -> Iterator[Message]:
    """Each chunk comes with its first time, in the order of those. It is read only when that time has come."""
    waiting: list[tuple[int, int, Message]] = []
    serials = count()
    for start, messages in chunks:
        while waiting and waiting[0][0] <= start:
            yield heapq.heappop(waiting)[2]
        for message in messages:
            heapq.heappush(waiting, (message.received, next(serials), message))
    while waiting:
        yield heapq.heappop(waiting)[2]


def written_size(file: IO[bytes]) -> int:
    """The file's size without the zeros that a loss of power leaves where its last blocks should be."""
    size = end = file.seek(0, os.SEEK_END)
    while end:
        start = file.seek(max(0, end - _BLOCK_BYTES))
        end = start + len(file.read(end - start).rstrip(b"\0"))
        if end > start:
            break
    return end if size - end >= _LEAST_UNWRITTEN else size
