"""Files that list globs, one a line."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from robo_datasets.errors import ConversionError
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.io.text import read_text

_DATA_FILE = re.compile(r"\.(hdf5|h5|np[yz]|pkl|pickle|parquet|tfrecord(-\d+-of-\d+)?)$", re.IGNORECASE)


def expand_lists(patterns: Sequence[str], recordings: Iterable[AnyPath] = ()) -> tuple[str, ...]:
    """Replaces each name of a text file with the globs in it, one a line. `recordings` are no lists, even as text."""
    globs, own = [], cache(lambda: set(recordings))
    for pattern in patterns:
        path = Path(pattern)
        if _DATA_FILE.search(pattern) or len(pattern) > 255 or not path.is_file() or path.resolve() in own():
            globs.append(pattern)
            continue
        try:
            lines = [line.strip() for line in read_text(path).splitlines()]
        except ValueError as error:
            raise ConversionError(f"{path} {error}") from None
        # An empty list matches nothing, which is not the same as giving no list.
        globs += [line for line in lines if line and not line.startswith("#")] or [""]
    return tuple(globs)
