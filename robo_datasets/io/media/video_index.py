"""What one pass over a video's packets tells: its frames' order and times, its keyframes, and how its pictures look."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

import av
import numpy as np
import xxhash
from av.container import InputContainer

from robo_datasets.errors import BadEpisode
from robo_datasets.io.media import h264
from robo_datasets.io.media.containers import require_whole
from robo_datasets.io.media.video_opening import Packet, VideoPlace, container_format, open_video
from robo_datasets.io.storage.paths import AnyPath, version_of

_PACKET = np.dtype(
    [
        ("tick", np.int64),  # when its frame is shown
        ("is_delayed", bool),  # it is decoded at another time than it is shown
        ("is_shown", bool),  # an edit list may hide frames that others are decoded from
        ("is_keyframe", bool),  # decoding, or a copy, can begin with it
        ("can_be_copied", bool),
        ("digest", np.uint64),
        ("position", np.int64),  # in the file, of the packet or of the few bytes that frame it
        ("size", np.int64),
    ]
)
# FFmpeg's numbers, which are those of ITU-T H.273.
_BT601_OR_UNSTATED, _FULL_RANGE, _HDR_CURVES = (2, 5, 6), 2, (16, 18)


class Orientation(NamedTuple):
    """How a stored picture is turned to stand upright."""

    transposed: bool = False
    row_step: int = 1
    column_step: int = 1

    @classmethod
    def of(cls, frame: av.VideoFrame) -> Self:
        """Raises ValueError for an angle that is no quarter turn."""
        if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
            return cls()
        # The stored point (x, y) is shown at (a x + c y, b x + d y).
        a, b, _, c, d = np.sign(np.frombuffer(bytes(matrix), np.int32)[:5]).tolist()
        if (a or d) and (b or c):
            raise ValueError(f"is to be shown turned by {frame.rotation} degrees; expected a multiple of 90")
        return cls(bool(b), b or d or 1, c or a or 1)

    def upright(self, pixels: np.ndarray) -> np.ndarray:
        turned = pixels.swapaxes(0, 1) if self.transposed else pixels
        return np.ascontiguousarray(turned[:: self.row_step, :: self.column_step])


class Setup(NamedTuple):
    """All that a decoder learns from the container."""

    decoder_name: str
    extradata: bytes
    attributes: tuple[tuple[str, Any], ...]
    reorder_depth: int | None  # PyAV 15 can neither tell nor set it, and may share an index with a later one

    @classmethod
    def of(cls, decoder: av.VideoCodecContext) -> Self:
        names = ("width", "height", "colorspace", "color_range", "color_primaries", "color_trc")
        attributes = [(name, getattr(decoder, name)) for name in names]
        if decoder.codec.canonical_name == "mpeg4" and decoder.codec_tag.isprintable():  # names an encoder's quirks
            attributes.append(("codec_tag", decoder.codec_tag))
        depth = getattr(decoder, "reorder_depth", None if decoder.has_b_frames else 0)
        return cls(decoder.codec.name, decoder.extradata or b"", tuple(attributes), depth)

    def decoder(self) -> av.CodecContext:
        decoder = av.CodecContext.create(self.decoder_name, "r")
        decoder.extradata = self.extradata or None
        for name, value in self.attributes:
            setattr(decoder, name, value)
        make_strict(decoder)
        # An H.264 stream need not say how far its frames are reordered, and its decoder then drops the first late ones.
        if self.reorder_depth is not None and hasattr(decoder, "reorder_depth"):
            decoder.reorder_depth = self.reorder_depth
        elif self.reorder_depth != 0 and decoder.codec.canonical_name == "h264":
            decoder.options |= {"strict": "strict"}  # it waits for as many frames as the standard allows
        return decoder


def make_strict(decoder: av.CodecContext) -> None:
    """Decoders paint over damage. H.264's marks such frames, and if strict would also refuse sound open GOPs."""
    decoder.thread_count = 1
    decoder.options = {} if decoder.codec.canonical_name == "h264" else {"err_detect": "+explode"}


class Look(NamedTuple):
    """The format of a video's frames, as its first frame shows it."""

    codec: str
    pixel_format: str
    size: tuple[int, int]  # as stored
    orientation: Orientation
    has_usual_colours: bool  # BT.601 in limited range, which some readers assume whatever a file says
    may_be_reordered: bool
    setup: Setup


@dataclass(frozen=True, eq=False)
class VideoIndex:
    """A packet's place counts in the order of storing and decoding. A frame's number counts those that are shown."""

    packets: np.ndarray  # of `_PACKET`
    seconds_a_tick: float
    look: Look
    is_order_known: bool  # or else only decoding from the start tells which frame is which

    @staticmethod
    def of_file(path: AnyPath) -> "VideoIndex":
        return _index_of_file(path, version_of(path))

    @classmethod
    def read(cls, video: VideoPlace) -> Self:
        """Decodes only the first frame. Raises BadEpisode for a video that is cut short or damaged."""
        kind = container_format(video)
        try:
            with open_video(video, only_packets=True) as (container, stream):
                with video.open("rb") as file:
                    require_whole(file, kind)
                packets, look = _scan(container, stream, has_times=kind != "avi")
                assert stream.time_base
                seconds_a_tick = float(stream.time_base)
        except ValueError as error:
            raise BadEpisode(f"the video {video} {error}") from None
        ticks = packets["tick"]
        states_order = (np.diff(ticks) < 0).any() or (kind == "mp4" and packets["is_delayed"].any())
        is_known = len(np.unique(ticks)) == len(ticks) and (bool(states_order) or not look.may_be_reordered)
        return cls(packets, seconds_a_tick, look, is_known)

    def __len__(self) -> int:
        return len(self.places)

    @cached_property
    def places(self) -> np.ndarray:
        """The place of each frame's packet."""
        order = np.argsort(self.packets["tick"], kind="stable")
        return np.asarray(order[self.packets["is_shown"][order]])

    @cached_property
    def frames(self) -> np.ndarray:
        """The number of each packet's frame, or -1 for a hidden one."""
        frames = np.full(len(self.packets), -1)
        frames[self.places] = np.arange(len(self))
        return frames

    @cached_property
    def starts(self) -> np.ndarray:
        """For each frame, the place of the packet from which it can be decoded."""
        if not self.is_order_known:
            return np.zeros(len(self), int)
        ticks, keyframes = self.packets["tick"], np.flatnonzero(self.packets["is_keyframe"])
        return np.asarray(np.append(0, keyframes)[np.searchsorted(ticks[keyframes], ticks[self.places], "right")])

    @cached_property
    def needs_probing(self) -> bool:
        """Whether FFmpeg must first decode a few frames to learn how they are reordered, as the stream does not say."""
        is_reordered = (np.diff(self.packets["tick"]) < 0).any()
        return not self.is_order_known or bool(is_reordered and not self.look.may_be_reordered)

    @cached_property
    def times(self) -> np.ndarray:
        """When each frame is shown, in seconds."""
        return np.asarray(self.packets["tick"][self.places] * self.seconds_a_tick)


@lru_cache(maxsize=16)
def _index_of_file(path: AnyPath, _version: object) -> VideoIndex:
    return VideoIndex.read(path)


def tick_of(packet: Packet, *, has_times: bool) -> int | None:
    """An AVI file stores only the order of decoding, from which FFmpeg guesses when frames are shown."""
    return packet.pts if has_times and packet.pts is not None else packet.dts


def _scan(container: InputContainer, stream: av.VideoStream, *, has_times: bool) -> tuple[np.ndarray, Look]:
    if not (decoder := stream.codec_context):
        raise ValueError("is of a codec that FFmpeg cannot decode")
    is_h264, extradata = decoder.codec.canonical_name == "h264", decoder.extradata or b""
    rows: list[tuple[object, ...]] = []
    look = None
    for packet in container.demux(stream):
        if not packet.size:
            continue
        if packet.is_corrupt or (tick := tick_of(packet, has_times=has_times)) is None:
            raise ValueError(f"is cut short or damaged after {len(rows):,} frames")
        data, is_keyframe, can_be_copied = bytes(packet), packet.is_keyframe, True
        if is_h264:
            types = h264.unit_types(data, extradata)
            is_keyframe, can_be_copied = is_keyframe and (not types or h264.starts_afresh(types)), bool(types)
        digest = xxhash.xxh3_64_intdigest(data)
        rows.append(
            (
                tick,
                tick != packet.dts,
                not packet.is_discard,
                is_keyframe,
                can_be_copied,
                digest,
                packet.pos or 0,
                packet.size,
            )
        )
        look = look or _look_at(packet, decoder)
    packets = np.array(rows, _PACKET)
    if look is None or not packets["is_shown"].any():
        raise ValueError("has no frames")
    return packets, look


def _shown_copy(packet: Packet) -> Packet:
    """A copy without the packet's flags, since a decoder gives no frame for a packet that an edit list hides."""
    copy = av.Packet(packet.size)
    copy.update(bytes(packet))
    return copy


def _look_at(first: Packet, decoder: av.VideoCodecContext) -> Look:
    decoder.thread_count, decoder.options = 1, {}  # without those of `only_packets`
    if not (frames := [*decoder.decode(_shown_copy(first)), *decoder.decode(None)]):
        raise ValueError("does not begin with a keyframe, so its first frames are lost")
    frame = frames[0]
    if decoder.color_trc in _HDR_CURVES:
        raise ValueError("is HDR, whose colours would come out pale. Convert it to SDR, or record without HDR")
    has_usual_colours = frame.colorspace in _BT601_OR_UNSTATED and frame.color_range != _FULL_RANGE
    size, codec = (frame.height, frame.width), decoder.codec.canonical_name
    return Look(
        codec,
        frame.format.name,
        size,
        Orientation.of(frame),
        has_usual_colours,
        decoder.has_b_frames,
        Setup.of(decoder),
    )
