"""What the framing of H.264 packets shows without decoding: whether they can be copied into another MP4 file."""

_IDR_SLICE, _PARAMETER_SETS = 5, (7, 8)
_ZEROS = bytes(32)  # The format escapes runs of zeros, so this is what a failed write or download leaves.


def length_bytes_of(extradata: bytes) -> int | None:
    """The bytes of the length that precedes each unit. None if start codes divide them, as in AVI files."""
    return (extradata[4] & 3) + 1 if len(extradata) > 6 and extradata[0] == 1 else None


def unit_types(packet: bytes, extradata: bytes) -> list[int] | None:
    """None if the packet looks damaged, or changes the settings, which would also hold for a video joined after it."""
    if (length_bytes := length_bytes_of(extradata)) is None or _ZEROS in packet:
        return None
    types, end = [], 0
    while end < len(packet):
        start = end + length_bytes
        end = start + int.from_bytes(packet[end:start])
        if not start < end <= len(packet) or packet[start] & 0x80:
            return None
        types.append(packet[start] & 0x1F)
        if types[-1] in _PARAMETER_SETS and packet[start:end] not in extradata:
            return None
    return types


def starts_afresh(types: list[int]) -> bool:
    """Other keyframes go on numbering the frames before them, and so cannot follow another video."""
    return _IDR_SLICE in types
