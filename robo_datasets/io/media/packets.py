"""Single frames of a video, decoded from packets whose places are known, by decoders that stay open."""

import os
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np

from robo_datasets.errors import BadEpisode
from robo_datasets.io.media.loaders import Load, Located
from robo_datasets.io.media.reformat import Reformatter
from robo_datasets.io.media.spans import File, Spans, digest_of
from robo_datasets.io.media.video_index import Orientation, Setup, VideoIndex

# The codecs that need nothing of a container but a `Setup`, and whether each keyframe then holds all that it needs.
_CODECS = {"h264": False, "hevc": False, "mpeg4": False, "av1": True, "vp9": True, "mjpeg": True}
_SHIFTS = (0, 4, 8)  # from where FFmpeg says that a packet lies to its bytes, in MP4, Matroska and AVI
_MOST_IDLE_DECODERS, _MOST_ALIKE = 12, 3  # in each thread. Few stay in the processor's cache
_UPRIGHT = Orientation()


def packets_of(
    path: Path, index: VideoIndex, first: int, frames: np.ndarray, pixel_format: str, orientation: Orientation
) -> "Packets | None":
    """`frames` has the number of the frame of each step from `first` on. None if the video needs its container."""
    if index.look.codec not in _CODECS or index.needs_probing:
        return None
    places, starts = index.places[frames], index.starts[frames]
    needed = index.packets[starts.min() : places.max() + 1]
    if not (spans := _spans_of(File.of(path), int(starts.min()), needed)):
        return None
    # Settings that packets have changed would stay in the decoder, and falsify the next file.
    can_share = _CODECS[index.look.codec] or (index.look.codec == "h264" and needed["can_be_copied"].all())
    kind = _Kind(index.look.setup, None if can_share else spans.file)
    return Packets(
        spans, File.exactly(path), kind, first, np.stack([places, starts], axis=1), pixel_format, orientation
    )


def _spans_of(file: File, first: int, packets: np.ndarray) -> Spans | None:
    rows = packets[["position", "size", "digest"]].tolist()
    with file.opened() as descriptor:

        def is_there(position: int, size: int, digest: int) -> bool:
            return bool(digest_of(os.pread(descriptor, size, max(position, 0))) == digest)

        for shift in _SHIFTS:
            shifted = [(position + shift, size, digest) for position, size, digest in rows]
            if all(is_there(*row) for row in shifted):
                return Spans.of(file, first, shifted)
    return None


class _Kind(NamedTuple):
    """Videos of one kind can follow each other in one decoder."""

    setup: Setup
    only_for: File | None


@dataclass(frozen=True, eq=False)
class Packets(Located):
    """`table` has, for each step from `first` on, the place of its packet and that of the keyframe that it needs."""

    spans: Spans  # by a packet's place
    version: File  # by which a decoder tells whether it has begun with this very video
    kind: _Kind
    first: int
    table: np.ndarray
    pixel_format: str
    orientation: Orientation

    def __call__(self, steps: Sequence[int]) -> Iterator[np.ndarray]:
        decoder = None
        with self.spans.file.opened() as descriptor:
            for number, step in enumerate(steps, start=1):
                place, start = self.table[step - self.first].tolist()
                decoder = decoder or _idle.take(self, place, start)
                frame = decoder.frame(self, descriptor, place, start)
                pixels = np.atleast_3d(decoder.reformatter.pixels(frame, self.pixel_format))
                if number == len(steps):  # now, since a caller need not ask for more
                    _idle.put(decoder)
                yield pixels if self.orientation == _UPRIGHT else self.orientation.upright(pixels)

    def groups(self, steps: Sequence[int]) -> np.ndarray:
        return np.asarray(self.table[np.subtract(steps, self.first), 1])


class _Decoder:
    """Goes on from where it is if it can, and otherwise begins again at a keyframe."""

    def __init__(self, kind: _Kind) -> None:
        self.kind, self.reformatter = kind, Reformatter()
        self._context: Any = kind.setup.decoder()
        self._file: File | None = None
        self._start = self._next = 0  # the places of the first packet that it has had, and of the next
        self._is_drained = False
        self._waiting: set[int] = set()  # the places of the packets whose frames it still holds back
        self._latest: dict[int | None, av.VideoFrame] = {}

    def can_go_on(self, file: File, place: int, start: int) -> bool:
        if file != self._file or start < self._start:
            return False
        is_ahead = place in self._waiting or start <= self._next <= place
        return place in self._latest or (is_ahead and not self._is_drained)

    def frame(self, video: Packets, descriptor: int, place: int, start: int) -> av.VideoFrame:
        spans = video.spans
        if not self.can_go_on(video.version, place, start):
            self._begin(video.version, start)
        try:
            while place not in self._latest and not self._is_drained:
                self._advance(spans, descriptor)
                if any(frame.is_corrupt for frame in self._latest.values()):
                    break
            else:
                if place in self._latest:
                    return self._latest[place]
        except av.FFmpegError:
            pass
        raise BadEpisode(f"the video {spans.file.path} is damaged: its packet {place:,} cannot be decoded")

    def _begin(self, file: File, start: int) -> None:
        if self._file and self.kind.only_for:  # settings that later packets have changed would outlast a flush
            self._context = self.kind.setup.decoder()
        # Flushing frees the decoder's tables, and a keyframe that holds all that it needs begins afresh anyway.
        elif self._waiting or self._is_drained:
            self._context.flush_buffers()
        self._file, self._start, self._next, self._is_drained = file, start, start, False
        self._waiting, self._latest = set(), {}

    def _advance(self, spans: Spans, descriptor: int) -> None:
        packet = None
        self._is_drained = self._next >= spans.first + len(spans.table)
        if not self._is_drained:
            data = spans.read(descriptor, self._next)
            packet = av.Packet(len(data))  # with the padding that decoders need
            packet.update(data)
            packet.pts = self._next
            self._waiting.add(self._next)
            self._next += 1
        if frames := self._context.decode(packet):
            self._latest = {frame.pts: frame for frame in frames}
            self._waiting.difference_update(self._latest)


class _Idle(threading.local):
    """Each thread's idle decoders. One that has met a fault is never put back."""

    def __init__(self) -> None:
        self._decoders: list[_Decoder] = []

    def take(self, video: Packets, place: int, start: int) -> _Decoder:
        alike = [one for one in self._decoders if one.kind == video.kind]
        chosen = next((one for one in alike if one.can_go_on(video.version, place, start)), None)
        if not chosen and len(alike) >= _MOST_ALIKE:
            chosen = alike[0]
        if not chosen:
            return _Decoder(video.kind)
        self._decoders.remove(chosen)
        return chosen

    def put(self, decoder: _Decoder) -> None:
        self._decoders.append(decoder)
        del self._decoders[:-_MOST_IDLE_DECODERS]


_idle = _Idle()


@dataclass(frozen=True, eq=False)
class ThroughContainer(Located):
    """For the few videos that have no `Packets`. Each read opens the file again."""

    file: File | None  # None for a video inside another file, whose own loader looks at that
    load: Load
    first: int
    starts: np.ndarray  # the keyframe of each step from `first` on

    def __call__(self, steps: Sequence[int]) -> Iterator[np.ndarray]:
        if self.file:
            self.file.require_unchanged()
        return iter(self.load(steps))

    def groups(self, steps: Sequence[int]) -> np.ndarray:
        return np.asarray(self.starts[np.subtract(steps, self.first)])
