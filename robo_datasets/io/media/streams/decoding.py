"""Decodes bare packets, and fails rather than conceal damage."""

from collections.abc import Iterable, Iterator
from typing import Any

import av

from robo_datasets.io.limits import MAX_FRAME_PIXELS

_OPTIONS = {
    "err_detect": "+explode",
    "max_pixels": str(MAX_FRAME_PIXELS),
    "flags": "+unaligned",  # crops exactly as the stream says
    "flags2": "+showall",  # we have chosen the keyframe, which FFmpeg might not take for one
}


def decoded(decoder_name: str, packets: Iterable[bytes]) -> Iterator[av.VideoFrame]:
    """One frame for each packet, of which the first is a keyframe. Raises ValueError."""
    decoder = av.CodecContext.create(decoder_name, "r")
    assert isinstance(decoder, av.VideoCodecContext)
    decoder.thread_count = 1
    decoder.options = dict(_OPTIONS)
    sent = shown = 0

    def numbered() -> Iterator[Any]:
        nonlocal sent
        for data in packets:
            packet: Any = av.Packet(len(data))  # one that FFmpeg allocates has the padding that its decoders read
            packet.update(data)
            packet.pts = sent
            sent += 1
            yield packet
        yield None  # a decoder may hold frames back until the end

    try:
        for packet in numbered():
            for frame in decoder.decode(packet):
                if frame.pts != shown:
                    raise ValueError("is damaged video (its frames come out of order)")
                shown += 1
                yield frame
    except av.FFmpegError as error:
        raise ValueError(f"is damaged video ({error.strerror})") from None
    if shown < sent:
        raise ValueError("is damaged video (a packet gives no frame)")
