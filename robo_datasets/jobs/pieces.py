"""Pieces, the files that converting an episode makes, and outputs, the files that users get."""

import hashlib
import json
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import IO, Any, ClassVar

from robo_datasets.io.storage.paths import AnyPath


def digest(*values: Any) -> str:
    return hashlib.blake2b(json.dumps(values, sort_keys=True).encode(), digest_size=16).hexdigest()


@dataclass(frozen=True, slots=True)
class Piece:
    key: str
    size: int
    steps: int


@dataclass(frozen=True, slots=True)
class Span:
    """Where a piece is now: alone in a file, or inside an output. `start` is in its packer's units."""

    path: AnyPath
    start: int
    piece: Piece


class Packer(ABC):
    """Joins pieces into an output without encoding again. A frozen dataclass, whose fields decide its bytes."""

    keeps_pieces: ClassVar[bool] = True  # whether `pack` can take a piece out of an output again

    @abstractmethod
    def extent(self, piece: Piece) -> int:
        """How far the piece moves the `start` of the next."""

    @abstractmethod
    def pack(self, spans: Sequence[Span], path: Path) -> None: ...


@dataclass(frozen=True)
class Concatenate(Packer):
    def extent(self, piece: Piece) -> int:
        return piece.size

    def pack(self, spans: Sequence[Span], path: Path) -> None:
        with path.open("wb", buffering=0) as out:
            for span in spans:
                with span.path.open("rb") as source:
                    _copy(source, span.start, span.piece.size, out)


def _copy(source: IO[bytes], start: int, size: int, out: IO[bytes]) -> None:
    while size:
        try:  # within the kernel, or on the file server
            copied = os.copy_file_range(source.fileno(), out.fileno(), size, start)
        except (AttributeError, OSError):
            copied = 0
        if not copied:
            source.seek(start)
            copied = out.write(source.read(min(size, 1 << 20)))
        if not copied:
            raise OSError(f"{source.name} is shorter than it was")
        start, size = start + copied, size - copied


@dataclass(frozen=True)
class Output:
    path: str  # relative to OUT
    pieces: tuple[Piece, ...]
    packer: Packer = Concatenate()

    def starts(self) -> Iterator[tuple[Piece, int]]:
        """The pieces that can be taken out again, each with its place."""
        pieces = self.pieces if self.packer.keeps_pieces else ()
        return zip(pieces, accumulate(map(self.packer.extent, pieces), initial=0), strict=False)

    @cached_property
    def key(self) -> str:
        """Stands for the content. A piece that is an output as it is keeps its key, and is only renamed."""
        if len(self.pieces) == 1 and self.packer == Concatenate():
            return self.pieces[0].key
        return digest(type(self.packer).__name__, vars(self.packer), [(piece.key, piece.size) for piece in self.pieces])
