"""The headers of H.265 (ITU-T H.265, 7.3). Each picture lists those that it needs, so a lost one is missed."""

from collections.abc import Sequence
from typing import NamedTuple

from robo_datasets.io.media.streams.stream import Kind, not_one_picture, reordered
from robo_datasets.io.media.streams.units import SLICE_HEADER, Bits, UnitStream, Unreadable, signed_step

_LEADING = range(6, 10)  # pictures that are shown before the keyframe that they follow
_KEYFRAMES, _IDR = range(16, 22), (19, 20)
_VPS, _SPS, _PPS = 32, 33, 34
_PROFILE_BITS, _LEVEL_BITS = 88, 8

# The pictures that are kept, by their distance in the order of showing, and whether this picture needs each.
_References = dict[int, bool]


class _Sequence(NamedTuple):
    """From a sequence parameter set."""

    has_separate_planes: bool
    order_bits: int  # of slice_pic_order_cnt_lsb
    reference_sets: list[_References]
    size: tuple[int, int]


class _PictureSet(NamedTuple):
    sequence_id: int
    has_output_flag: bool
    extra_bits: int


class H265(UnitStream):
    decoder = "hevc"

    def __init__(self) -> None:
        super().__init__()
        self._sequences: dict[int, _Sequence] = {}
        self._picture_sets: dict[int, _PictureSet] = {}
        self._kept: set[int] = set()  # the pictures that a decoder has, by their order
        self._last_order = 0

    @staticmethod
    def _is_slice(unit: bytes) -> bool:
        return _is_base_layer(unit) and (_type(unit) < _LEADING.stop or _type(unit) in _KEYFRAMES)

    def _learn(self, unit: bytes) -> None:
        if not _is_base_layer(unit):
            return
        bits = Bits(unit[2:])
        if _type(unit) == _VPS:
            self._keep(_VPS, bits.take(4), unit)
        elif _type(unit) == _SPS:
            set_id, sequence = _sequence(bits)
            self._sequences[set_id], self._size = sequence, sequence.size
            self._keep(_SPS, set_id, unit)
        elif _type(unit) == _PPS:
            set_id, sequence_id = bits.number(63), bits.number(15)
            bits.take(1)  # dependent_slice_segments_enabled_flag
            self._picture_sets[set_id] = _PictureSet(sequence_id, bool(bits.take(1)), bits.take(3))
            self._keep(_PPS, set_id, unit)

    def _judge(self, slices: Sequence[bytes]) -> Kind:
        kept, self._kept = self._kept, set()
        firsts = [unit for unit in slices if Bits(unit[2:3]).take(1)]
        if len(firsts) != 1:
            raise not_one_picture(len(firsts))
        if (unit_type := _type(firsts[0])) in _LEADING:
            raise reordered()
        order, references = self._header(firsts[0])
        if unit_type in _KEYFRAMES:
            self._kept, self._last_order = {order}, order
            return Kind.KEYFRAME
        needed = {order + distance for distance, is_needed in references.items() if is_needed}
        if order in kept or not needed <= kept:
            return Kind.ORPHAN
        if order < self._last_order:
            if any(one > order for one in needed):
                raise reordered()
            return Kind.ORPHAN  # the count began again, at a keyframe that is lost
        self._kept = {order} | (kept & {order + distance for distance in references})
        self._last_order = order
        return Kind.FOLLOWER

    def _header(self, unit: bytes) -> tuple[int, _References]:
        """A picture's order and its short-term references, from its first slice."""
        bits = Bits(unit[2:SLICE_HEADER])
        bits.take(1 + (_type(unit) in _KEYFRAMES))  # first_slice_segment_in_pic_flag, no_output_of_prior_pics_flag
        picture_set = self._picture_sets.get(bits.number(63))
        if not picture_set or not (sequence := self._sequences.get(picture_set.sequence_id)):
            raise Unreadable
        if _type(unit) in _IDR:
            return 0, {}
        bits.take(picture_set.extra_bits)
        bits.number(2)  # slice_type
        bits.take(picture_set.has_output_flag + 2 * sequence.has_separate_planes)
        order = self._last_order + signed_step(bits.take(sequence.order_bits) - self._last_order, sequence.order_bits)
        sets = sequence.reference_sets
        if not bits.take(1):
            return order, _references(bits, sets, is_in_slice=True)
        if (place := bits.take((len(sets) - 1).bit_length())) >= len(sets):
            raise Unreadable
        return order, sets[place]


def _type(unit: bytes) -> int:
    return unit[0] >> 1 & 63


def _is_base_layer(unit: bytes) -> bool:
    return not (unit[0] & 1 or unit[1] >> 3)


def _sequence(bits: Bits) -> tuple[int, _Sequence]:
    """Reads a sequence parameter set, and returns it with its id."""
    bits.take(4)  # sps_video_parameter_set_id
    sub_layers = bits.take(3)
    bits.take(1 + _PROFILE_BITS + _LEVEL_BITS)
    if sub_layers:
        present = [(bits.take(1), bits.take(1)) for _ in range(8)][:sub_layers]
        bits.take(sum(profile * _PROFILE_BITS + level * _LEVEL_BITS for profile, level in present))
    set_id, chroma_format = bits.number(15), bits.number(3)
    has_separate_planes = chroma_format == 3 and bool(bits.take(1))
    width, height = bits.number(), bits.number()
    if bits.take(1):  # cropping, in chroma samples
        width -= (bits.number() + bits.number()) * (2 if chroma_format in (1, 2) else 1)
        height -= (bits.number() + bits.number()) * (2 if chroma_format == 1 else 1)
    bits.skip_numbers(2)  # the bit depths
    order_bits = bits.number(12) + 4
    bits.skip_numbers(3 * (sub_layers + 1 if bits.take(1) else 1))  # the sizes of buffers
    bits.skip_numbers(6)  # the sizes of blocks
    if bits.take(1) and bits.take(1):
        _skip_scaling_lists(bits)
    bits.take(2)  # amp_enabled_flag and sample_adaptive_offset_enabled_flag
    if bits.take(1):  # the settings of uncoded blocks (PCM)
        bits.take(8)
        bits.skip_numbers(2)
        bits.take(1)
    sets: list[_References] = []
    for _ in range(bits.number(64)):
        sets.append(_references(bits, sets, is_in_slice=False))
    return set_id, _Sequence(has_separate_planes, order_bits, sets, (max(height, 0), max(width, 0)))


def _skip_scaling_lists(bits: Bits) -> None:
    for lists, numbers in ((6, 16), (6, 64), (6, 65), (2, 65)):
        for _ in range(lists):
            bits.skip_numbers(numbers if bits.take(1) else 1)


def _references(bits: Bits, earlier: list[_References], *, is_in_slice: bool) -> _References:
    """Reads a st_ref_pic_set."""
    references: _References = {}
    if earlier and bits.take(1):  # it is an earlier set, shifted
        model = earlier[-1 - (bits.number(len(earlier) - 1) if is_in_slice else 0)]
        shift = (-1 if bits.take(1) else 1) * (bits.number() + 1)
        for distance in (*sorted(model, key=lambda one: (one > 0, abs(one))), 0):
            is_needed = bool(bits.take(1))
            if (is_needed or bits.take(1)) and distance + shift:
                references[distance + shift] = is_needed
        return references
    for direction, count in ((-1, bits.number(16)), (1, bits.number(16))):
        distance = 0
        for _ in range(count):
            distance += direction * (bits.number() + 1)
            references[distance] = bool(bits.take(1))
    return references
