"""An open bag, whose messages can still be read after it is closed."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import islice

import numpy as np

from robo_datasets.errors import BadEpisode
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.sources.series.rosbag.containers import Container, Message
from robo_datasets.sources.series.rosbag.own_types import OwnTypes
from robo_datasets.sources.series.rosbag.storage.joining import open_container
from robo_datasets.sources.series.rosbag.storage.opening import naming_faults

_FURTHEST_SKIP = 16  # messages; beyond that it is quicker to seek


class Bag:
    """`later_parts` names the files beside `path` that continue it, in a recording that has no metadata.yaml."""

    def __init__(
        self,
        path: AnyPath,
        stamp: Callable[[], object],
        *,
        later_parts: Sequence[str] = (),
        own_types: OwnTypes | None = None,
    ) -> None:
        self._path, self._later_parts = path, later_parts
        self._stamp, self._first_stamp = stamp, stamp()
        with ExitStack() as stack, naming_faults():
            self.container = open_container(path, later_parts, stack)
            if own_types:
                self.container = replace(self.container, definitions=own_types.completed(self.container.definitions))
            self._stack, self._is_open = stack.pop_all(), True

    def close(self) -> None:
        self._is_open = False
        self._stack.close()

    def messages(self, topics: Collection[str], start: int = 0) -> Iterator[Message]:
        """The topics' messages from a time of receipt on. If the bag is closed meanwhile, it is opened again."""
        done = 0
        with naming_faults():
            if self._is_open:
                for message in self.container.messages(topics, start):
                    done += 1
                    yield message
                    if not self._is_open:
                        break
                else:
                    return
            with self._reopened() as container:
                yield from islice(container.messages(topics, start), done, None)

    @contextmanager
    def _reopened(self) -> Iterator[Container]:
        if self._stamp() != self._first_stamp:
            raise BadEpisode(f"{self._path} has changed or gone since its episode was read; read that again")
        with ExitStack() as stack:
            yield open_container(self._path, self._later_parts, stack)

    def picked(self, topic: str, received: np.ndarray, places: Iterable[int]) -> Iterator[bytes]:
        """Some of a topic's messages by their places, in any order. `received` has the time of each of them all."""
        stream: Iterator[tuple[int, Message]] = iter(())
        at, data = None, b""
        for place in places:
            if at is None or not 0 <= place - at <= _FURTHEST_SKIP or received[place] < received[at]:
                start = int(received[place])
                stream, at = zip(np.flatnonzero(received >= start), self.messages([topic], start), strict=False), None
            if place != at:
                at, (_, _, data) = next(one for one in stream if one[0] == place)
            yield data
