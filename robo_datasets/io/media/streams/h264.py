"""The headers of H.264 (ITU-T H.264, 7.3). Its reference pictures are counted, so a lost one leaves a gap."""

from collections.abc import Sequence
from typing import NamedTuple

from robo_datasets.io.media.streams.stream import Kind, not_one_picture, reordered
from robo_datasets.io.media.streams.units import SLICE_HEADER, Bits, UnitStream, Unreadable, signed_step

_SLICE, _IDR, _SEI, _SPS, _PPS = 1, 5, 6, 7, 8
_B_SLICE, _I_SLICE = 1, 2
_RECOVERY_POINT = 6
_PROFILES_WITH_CHROMA_FORMAT = (44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244)


class _Sequence(NamedTuple):
    """From a sequence parameter set."""

    has_separate_planes: bool
    count_bits: int  # of frame_num
    order_bits: int  # of pic_order_cnt_lsb, and 0 if slices have none
    most_references: int
    may_have_fields: bool
    size: tuple[int, int]


class _Slice(NamedTuple):
    sequence: _Sequence
    is_first: bool  # of its picture
    is_idr: bool
    is_reference: bool
    type: int
    frame_num: int
    order: int


class H264(UnitStream):
    decoder = "h264"

    def __init__(self) -> None:
        super().__init__()
        self._sequences: dict[int, _Sequence] = {}
        self._sequence_ids: dict[int, int] = {}  # by the id of a picture parameter set
        self._next_frame_num: int | None = None
        self._last_order = 0
        self._is_recovery_point = False

    @staticmethod
    def _is_slice(unit: bytes) -> bool:
        return unit[0] & 31 in (_SLICE, _IDR)

    def _learn(self, unit: bytes) -> None:
        unit_type = unit[0] & 31
        if unit_type == _SPS:
            bits = Bits(unit[4:])
            set_id, sequence = bits.number(31), _sequence(bits, profile=unit[1])
            self._sequences[set_id], self._size = sequence, sequence.size
            self._keep(_SPS, set_id, unit)
        elif unit_type == _PPS:
            bits = Bits(unit[1:])
            set_id, sequence_id = bits.number(255), bits.number(31)
            self._sequence_ids[set_id] = sequence_id
            self._keep(_PPS, set_id, unit)
        elif unit_type == _SEI and unit[1] == _RECOVERY_POINT:
            self._is_recovery_point = Bits(unit[3:]).number() == 0  # the frames until all is right

    def _judge(self, slices: Sequence[bytes]) -> Kind:
        is_recovery_point, self._is_recovery_point = self._is_recovery_point, False
        expected, self._next_frame_num = self._next_frame_num, None
        headers = [self._slice(unit) for unit in slices]
        if (count := sum(header.is_first for header in headers)) != 1:
            raise not_one_picture(count)
        first, sequence = headers[0], headers[0].sequence
        step = signed_step(first.order - self._last_order, sequence.order_bits) if sequence.order_bits else None
        if first.type == _B_SLICE and first.frame_num == expected and (step is None or step < 0):
            raise reordered()
        self._next_frame_num = (first.frame_num + first.is_reference) % 2**sequence.count_bits
        self._last_order = first.order
        # With more than one reference, a picture after an I-frame may still need one from before it.
        is_intra = first.is_reference and all(header.type == _I_SLICE for header in headers)
        if first.is_idr or (is_intra and (is_recovery_point or sequence.most_references <= 1)):
            return Kind.KEYFRAME
        return Kind.FOLLOWER if first.frame_num == expected and (step is None or step >= 0) else Kind.ORPHAN

    def _slice(self, unit: bytes) -> _Slice:
        bits, is_idr = Bits(unit[1:SLICE_HEADER]), unit[0] & 31 == _IDR
        first_block, slice_type, set_id = bits.number(), bits.number(9) % 5, bits.number(255)
        if not (sequence := self._sequences.get(self._sequence_ids.get(set_id, -1))):
            raise Unreadable
        plane = bits.take(2 * sequence.has_separate_planes)
        frame_num = bits.take(sequence.count_bits)
        if sequence.may_have_fields and bits.take(1):
            raise ValueError("is interlaced video; record whole frames")
        bits.skip_numbers(is_idr)  # idr_pic_id
        order = bits.take(sequence.order_bits)
        return _Slice(sequence, first_block == plane == 0, is_idr, unit[0] >> 5 > 0, slice_type, frame_num, order)


def _sequence(bits: Bits, profile: int) -> _Sequence:
    """`bits` stands after the set's id."""
    chroma_format, has_separate_planes = 1, False
    if profile in _PROFILES_WITH_CHROMA_FORMAT:
        chroma_format = bits.number(3)
        has_separate_planes = chroma_format == 3 and bool(bits.take(1))
        bits.skip_numbers(2)  # the bit depths
        bits.take(1)  # qpprime_y_zero_transform_bypass_flag
        if bits.take(1):
            _skip_scaling_lists(bits, 12 if chroma_format == 3 else 8)
    count_bits, order_type = bits.number(12) + 4, bits.number(2)
    order_bits = bits.number(12) + 4 if order_type == 0 else 0
    if order_type == 1:  # the order follows a cycle of offsets
        bits.take(1)
        bits.skip_numbers(2)
        bits.skip_numbers(bits.number(255))
    most_references = bits.number()
    bits.take(1)  # gaps_in_frame_num_value_allowed_flag
    width, height = 16 * (bits.number() + 1), 16 * (bits.number() + 1)
    may_have_fields = not bits.take(1)
    bits.take(1 + may_have_fields)  # mb_adaptive_frame_field_flag and direct_8x8_inference_flag
    if bits.take(1):  # cropping, in chroma samples
        width -= (bits.number() + bits.number()) * (2 if chroma_format in (1, 2) else 1)
        height -= (bits.number() + bits.number()) * (2 if chroma_format == 1 else 1)
    size = max(height, 0) * (1 + may_have_fields), max(width, 0)
    return _Sequence(has_separate_planes, count_bits, order_bits, most_references, may_have_fields, size)


def _skip_scaling_lists(bits: Bits, count: int) -> None:
    for place in range(count):
        if bits.take(1):
            scale = 8
            for _ in range(16 if place < 6 else 64):
                scale = (scale + bits.signed_number()) % 256
                if scale == 0:  # the rest repeats the last
                    break
