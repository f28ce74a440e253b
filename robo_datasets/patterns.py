"""`--include` and `--exclude`: globs over source paths."""

import fnmatch
import re
from collections.abc import Sequence
from pathlib import Path

from robo_datasets.errors import ConversionError
from robo_datasets.storage.textfiles import read_text

_RECORDINGS = (".hdf5", ".h5", ".npy")


def expand_lists(patterns: Sequence[str]) -> tuple[str, ...]:
    """Replaces each name of a text file with the globs in it, one a line."""
    globs = []
    for pattern in patterns:
        path = Path(pattern)
        if path.suffix.lower() in _RECORDINGS or len(pattern) > 255 or not path.is_file():
            globs.append(pattern)
            continue
        try:
            lines = [line.strip() for line in read_text(path).splitlines()]
        except ValueError as error:
            raise ConversionError(f"{path} {error}") from None
        # An empty list matches nothing, which is not the same as giving no list.
        globs += [line for line in lines if line and not line.startswith("#")] or [""]
    return tuple(globs)


class Patterns:
    """A pattern matches a whole path or a folder above it. `*` also matches `/`."""

    def __init__(self, patterns: Sequence[str]) -> None:
        # Lists of exact paths can be long, so only real globs go into the expression.
        self._exact = {pattern.removeprefix("./").rstrip("/") for pattern in patterns} - {""}
        globs = [fnmatch.translate(pattern) for pattern in sorted(self._exact) if set(pattern) & set("*?[")]
        self._globs = re.compile("|".join(globs)) if globs else None

    def match(self, *paths: str) -> bool:
        for path in paths:
            while path:
                if path in self._exact or (self._globs and self._globs.match(path)):
                    return True
                path = path.rpartition("/")[0]
        return False
