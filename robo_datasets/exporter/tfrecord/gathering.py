"""Hands a record's chunks to the kernel as they lie in memory. A buffer would copy every picture once more."""

import io
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

_MOST_CHUNKS = 1024  # that one call takes, on Linux and macOS


class GatheringFile(io.BufferedWriter):
    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(path, "w"))

    def writelines(self, lines: Iterable[Any], /) -> None:
        """Each of `lines` must be bytes, or a view of bytes."""
        chunks = list(lines)
        self.flush()
        written = os.writev(self.fileno(), chunks[:_MOST_CHUNKS])
        if written < sum(map(len, chunks)):  # the usual way writes the rest, or says why it cannot
            self.write(b"".join(chunks)[written:])
