"""Walks the parts of an MP4, Matroska or AVI file to find damage, since FFmpeg skips what it cannot read."""

import os
from typing import IO

# Matroska's Segment, Cluster and BlockGroup, which hold the frames, and all that a Cluster or a BlockGroup may hold.
_SEGMENT, _CLUSTER, _BLOCK_GROUP = 0x18538067, 0x1F43B675, 0xA0
_SMALL_ELEMENTS = frozenset(
    (0xE7, 0x5854, 0xA7, 0xAB, 0xA3, 0xA0, 0xAF, 0xA1, 0xA2, 0x75A1, 0x9B, 0xFA, 0xFB, 0xFD, 0xA4, 0x75A2, 0x8E)
) | {0xEC, 0xBF}  # padding and checksums
_LONGEST_HEAD = 16


def container_format_of(head: bytes) -> str | None:
    """Tells the format by a file's first bytes. None if the file is no video."""
    if head[4:8] == b"ftyp":
        return "mp4"
    if head.startswith(b"RIFF") and head[8:12] == b"AVI ":
        return "avi"
    return "matroska" if head.startswith(b"\x1a\x45\xdf\xa3") else None


def require_whole(file: IO[bytes], container_format: str) -> None:
    """Raises ValueError with the words that follow the file's name."""
    size = file.seek(0, os.SEEK_END)
    step = {"mp4": _mp4_box, "matroska": _matroska_element, "avi": _avi_chunk}[container_format]
    place = declared_end = 0
    is_streamed = False  # so that nothing says where its frames end
    while place < size:
        file.seek(place)
        if (part := step(head := file.read(_LONGEST_HEAD))) is None:
            if place >= declared_end > 0 and not is_streamed:
                return  # Some cameras append data of their own.
            raise ValueError(f"is damaged at byte {place:,}")
        length, to_next = part
        is_streamed = is_streamed or not length or head[4:8] == b"moof"
        declared_end = max(declared_end, place + length)
        if declared_end > size:
            raise ValueError(f"is cut short: it has {size:,} bytes of at least {declared_end:,}")
        place += to_next


def _is_name(code: bytes) -> bool:
    return len(code) == 4 and code.isascii() and code.decode().isprintable()


def _mp4_box(head: bytes) -> tuple[int, int] | None:
    """Its length, and the distance to the next part. None if these bytes begin no part."""
    length = int.from_bytes(head[8:16] if head[:4] == b"\0\0\0\1" else head[:4])
    return (length, length) if length >= 8 and head[4:8].replace(b" ", b"a").isalnum() else None


def _avi_chunk(head: bytes) -> tuple[int, int] | None:
    """As `_mp4_box`. A list is entered, and has no length if its writer could not go back to it."""
    if not _is_name(head[:4]):
        return None
    length = int.from_bytes(head[4:8], "little")
    if head[:4] in (b"RIFF", b"LIST"):
        return 0 if length in (0, 0xFFFFFFFF) else 8 + length, 12
    return 8 + length, 8 + length + length % 2


def _matroska_element(head: bytes) -> tuple[int, int] | None:
    """As `_mp4_box`. An element that holds frames is entered, and has no length if it was streamed."""
    id_bytes = 9 - head[0].bit_length()
    element = int.from_bytes(head[:id_bytes])
    if id_bytes != 4 and element not in _SMALL_ELEMENTS:
        return None
    length_bytes = 9 - head[id_bytes].bit_length() if len(head) > id_bytes else 1
    if length_bytes > 8:
        return None
    unknown, start = (1 << 7 * length_bytes) - 1, id_bytes + length_bytes
    length = int.from_bytes(head[id_bytes:start]) & unknown
    if element in (_SEGMENT, _CLUSTER, _BLOCK_GROUP):
        return 0 if length == unknown else start + length, start
    return start + length, start + length
