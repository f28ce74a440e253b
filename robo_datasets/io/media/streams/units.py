"""What H.264 and H.265 share: NAL units between start codes (Annex B), and the bits of their headers."""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress

from robo_datasets.io.media.streams.stream import Kind, Stream

_START_CODE = b"\0\0\1"
_LONGEST_HEADER = 4096  # bytes; parameter sets with scaling lists come nearest
SLICE_HEADER = 128  # bytes, which hold all that we read of one


class Unreadable(Exception):
    """A header is damaged, or refers to a parameter set that has not come."""


class Bits:
    """Reads a unit from its start."""

    def __init__(self, unit: bytes) -> None:
        plain = unit[:_LONGEST_HEADER].replace(b"\0\0\3", b"\0\0")  # the 3 keeps start codes out of the data
        self._rest, self._length = int.from_bytes(plain), 8 * len(plain)

    def take(self, count: int) -> int:
        if count > self._length:
            raise Unreadable
        self._length -= count
        value = self._rest >> self._length
        self._rest ^= value << self._length
        return value

    def number(self, most: int = 2**32) -> int:
        """An unsigned exp-Golomb code."""
        zeros = self._length - self._rest.bit_length()
        value = self.take(2 * zeros + 1) - 1
        if value > most:
            raise Unreadable
        return value

    def signed_number(self) -> int:
        code = self.number()
        return (code + 1) // 2 if code % 2 else -code // 2

    def skip_numbers(self, count: int) -> None:
        for _ in range(count):
            self.number()


def signed_step(step: int, bits: int) -> int:
    """The shortest way between two values of a counter that wraps."""
    half = 1 << bits - 1
    return (step + half - 1) % (2 * half) - half + 1


def units_in(packet: bytes) -> list[bytes]:
    before, *units = packet.split(_START_CODE)
    if any(before):
        raise ValueError(f"is video without start codes (a message begins with {packet[:4]!r}); expected Annex B")
    return [unit for padded in units if len(unit := padded.rstrip(b"\0")) > 1]


class UnitStream(Stream):
    shows_losses = True

    def __init__(self) -> None:
        self._sets: dict[tuple[int, int], bytes] = {}  # by their type and their id
        self._size: tuple[int, int] | None = None

    @staticmethod
    @abstractmethod
    def _is_slice(unit: bytes) -> bool: ...

    @abstractmethod
    def _learn(self, unit: bytes) -> None:
        """Takes note of a unit that is no slice, such as a parameter set."""

    @abstractmethod
    def _judge(self, slices: Sequence[bytes]) -> Kind: ...

    def see(self, packet: bytes) -> Kind:
        slices = []
        for unit in units_in(packet):
            if self._is_slice(unit):
                slices.append(unit)
            else:
                with suppress(Unreadable):
                    self._learn(unit)
        try:
            return self._judge(slices) if slices else Kind.NO_PICTURE
        except Unreadable:
            return Kind.ORPHAN

    def size_in(self, packet: bytes) -> tuple[int, int] | None:
        self.see(packet)
        return self._size

    def _keep(self, unit_type: int, set_id: int, unit: bytes) -> None:
        if len(unit) <= _LONGEST_HEADER and self._sets.get((unit_type, set_id)) != unit:
            self._sets[unit_type, set_id] = unit
            self.parameter_sets = tuple(one for _, one in sorted(self._sets.items()))

    @classmethod
    def for_decoder(cls, packet: bytes, parameter_sets: tuple[bytes, ...]) -> bytes:
        """The packet without the notes that cameras add (SEI), since a strict decoder fails on a faulty one."""
        return _START_CODE.join([b"\0", *parameter_sets, *filter(cls._is_slice, units_in(packet))])
