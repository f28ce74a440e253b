"""Which of a stream's packets give a right picture, and the way to any of those pictures."""

from array import array
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import av

from robo_datasets.io.media.streams.av1 import Av1
from robo_datasets.io.media.streams.decoding import decoded
from robo_datasets.io.media.streams.h264 import H264
from robo_datasets.io.media.streams.h265 import H265
from robo_datasets.io.media.streams.stream import Kind, Stream
from robo_datasets.io.media.streams.vp9 import Vp9

STREAMS: dict[str, type[Stream]] = {"h264": H264, "h265": H265, "vp9": Vp9, "av1": Av1}

Packets = Callable[[Sequence[int]], Iterator[bytes]]  # of pictures, by their rising numbers

_REMEMBERED_PERIODS = 8
_LATE = 1.75  # periods; one lost packet makes it 2


class Index:
    """Sees each packet once, and keeps none. Pictures are numbered from 0 as they are added."""

    def __init__(self, codec: str) -> None:
        self._stream, self._beat = STREAMS[codec](), _Beat()
        self._keyframes = array("q")  # of each picture
        self._parameter_sets: list[tuple[bytes, ...]] = []  # of each picture
        self._is_whole = False  # no packet is missing since the last keyframe
        self.orphans = 0  # pictures that a lost packet has cost

    def add(self, packet: bytes, time: int) -> bool:
        """Returns whether it gives a right picture. `time` may be in any unit. Raises ValueError."""
        kind = self._stream.see(packet)
        if kind is Kind.NO_PICTURE:
            return False
        if not self._stream.shows_losses and self._beat.is_missed_before(time):
            self._is_whole = False
        self._is_whole = kind is Kind.KEYFRAME or (kind is Kind.FOLLOWER and self._is_whole)
        if not self._is_whole:
            self.orphans += bool(self._keyframes)
            return False
        self._keyframes.append(len(self._keyframes) if kind is Kind.KEYFRAME else self._keyframes[-1])
        self._parameter_sets.append(self._stream.parameter_sets)
        return True

    def frames(self, pictures: Sequence[int], packets: Packets) -> Iterator[av.VideoFrame]:
        """Decodes pictures in any order. While they rise, no packet is read or decoded twice. Raises ValueError."""
        for runs in self._sweeps(pictures):
            spans = [range(self._keyframes[run[0]], run[-1] + 1) for run in runs]
            stored = packets([picture for span in spans for picture in span])
            for run, span in zip(runs, spans, strict=True):
                frames = decoded(self._stream.decoder, self._for_decoder(span, stored))
                at = span.start - 1
                for picture in run:
                    if picture > at:
                        frame, at = next(islice(frames, picture - at - 1, None)), picture
                    yield frame

    def needed_for(self, pictures: Sequence[int]) -> range:
        return range(self._keyframes[min(pictures)], max(pictures) + 1)

    def _sweeps(self, pictures: Sequence[int]) -> list[list[list[int]]]:
        """A sweep goes only forwards. Each of its runs has pictures that share a keyframe."""
        sweeps: list[list[list[int]]] = []
        last = len(self._keyframes)
        for picture in pictures:
            if picture < last:
                sweeps.append([[]])
            elif self._keyframes[picture] != self._keyframes[last]:
                sweeps[-1].append([])
            sweeps[-1][-1].append(last := picture)
        return sweeps

    def _for_decoder(self, span: range, stored: Iterator[bytes]) -> Iterator[bytes]:
        known = None
        for picture in span:
            sets = self._parameter_sets[picture]
            yield self._stream.for_decoder(next(stored), () if sets is known else sets)
            known = sets


class _Beat:
    """Where packets are not counted, only a gap in their times tells of a lost one."""

    def __init__(self) -> None:
        self._last: int | None = None
        self._periods: deque[int] = deque(maxlen=_REMEMBERED_PERIODS)

    def is_missed_before(self, time: int) -> bool:
        last, self._last = self._last, time
        if last is None or time <= last:
            return False
        # The longest period may itself be of a loss.
        is_late = len(self._periods) > 1 and time - last > _LATE * sorted(self._periods)[-2]
        self._periods.append(time - last)
        return is_late
