"""The units (OBUs) of an AV1 packet, and the first bits of its frames."""

from collections.abc import Iterator

from robo_datasets.io.media.streams.stream import Kind, Stream, not_one_picture

_SEQUENCE_HEADER, _FRAMES = 1, (3, 6)
_SHOWS_EARLIER_FRAME, _IS_SHOWN = 0x80, 0x10


class Av1(Stream):
    decoder = "libdav1d"

    def see(self, packet: bytes) -> Kind:
        units = list(_units_in(packet))
        frames = [flags for unit_type, flags in units if unit_type in _FRAMES]
        if not frames:
            return Kind.NO_PICTURE
        if (count := sum(bool(flags & (_SHOWS_EARLIER_FRAME | _IS_SHOWN)) for flags in frames)) != 1:
            raise not_one_picture(count)
        is_key = frames[0] & 0xF0 == _IS_SHOWN  # the two bits between the flags are its type
        has_header = any(unit_type == _SEQUENCE_HEADER for unit_type, _ in units)
        return Kind.KEYFRAME if is_key and has_header else Kind.FOLLOWER


def _units_in(packet: bytes) -> Iterator[tuple[int, int]]:
    """The type and the first byte of each unit that has any."""
    at = 0
    try:
        while at < len(packet):
            unit_type, has_extension, has_size = packet[at] >> 3, packet[at] >> 2 & 1, packet[at] >> 1 & 1
            at += 1 + has_extension
            size, at = _size_at(packet, at) if has_size else (len(packet) - at, at)
            if size:
                yield unit_type, packet[at]
            at += size
    except IndexError:
        raise ValueError(f"is not AV1, or is cut short (a message begins with {packet[:4]!r})") from None


def _size_at(packet: bytes, at: int) -> tuple[int, int]:
    """A LEB128 number, and the place after it."""
    size = 0
    for place in range(8):
        size |= (packet[at + place] & 127) << 7 * place
        if packet[at + place] < 128:
            break
    return size, at + place + 1
