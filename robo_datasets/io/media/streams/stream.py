"""What the headers of a codec's packets say, without decoding any."""

from abc import ABC, abstractmethod
from enum import Enum, auto
from typing import ClassVar

from robo_datasets.io.media.streams.decoding import decoded


class Kind(Enum):
    """What a packet means to a decoder."""

    NO_PICTURE = auto()  # such as parameter sets alone
    KEYFRAME = auto()  # decoding can begin here
    FOLLOWER = auto()  # its picture is right if the last one was
    ORPHAN = auto()  # its picture needs something that is not there


class Stream(ABC):
    """Sees packets in their order. Its ValueErrors have the words that follow a camera's name."""

    decoder: ClassVar[str]  # FFmpeg's name
    shows_losses: ClassVar[bool] = False  # whether its headers tell that a packet is missing

    # The parameter sets in force for the last picture. The tuple stays the same object until one of them changes.
    parameter_sets: tuple[bytes, ...] = ()

    @abstractmethod
    def see(self, packet: bytes) -> Kind: ...

    def size_in(self, packet: bytes) -> tuple[int, int] | None:
        """The pictures' height and width, if this packet alone tells them."""
        if self.see(packet) is not Kind.KEYFRAME:
            return None
        frame = next(decoded(self.decoder, [packet]))
        return frame.height, frame.width

    @staticmethod
    def for_decoder(packet: bytes, parameter_sets: tuple[bytes, ...]) -> bytes:
        return packet


def not_one_picture(count: int) -> ValueError:
    found = f"{count} frames or fields" if count else "only a part of a frame"
    return ValueError(f"has a message with {found}, so its frames have no timestamps; record one frame per message")


def reordered() -> ValueError:
    return ValueError(
        "has B-frames, which are not sent in the order in which they are shown. Record without them "
        "(`max_b_frames: 0`, or `tune=zerolatency`), or choose the other cameras with --cameras"
    )
