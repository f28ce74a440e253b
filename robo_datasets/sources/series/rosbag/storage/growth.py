"""Tells a file that a killed recorder left from one that is still being recorded or copied."""

import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from robo_datasets.io.storage.paths import AnyPath, stamp

_QUIET_SECONDS = 0.5


def is_changing(paths: Sequence[AnyPath]) -> bool:
    """Watches files that changed a moment ago for the rest of that moment. An object in a bucket appears whole."""
    files = [path for path in paths if isinstance(path, Path)]
    before = list(map(stamp, files))
    age = min((abs(time.time() - int(changed) / 1e9) for _, changed in before), default=_QUIET_SECONDS)
    time.sleep(max(0, _QUIET_SECONDS - age))
    return list(map(stamp, files)) != before


def is_open_for_writing(path: AnyPath) -> bool:
    """Whether a process that we may look at has it open, on Linux. A recorder may go many seconds without a write."""
    if not isinstance(path, Path):
        return False
    name = str(path.resolve())
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if any(file.path == name and getattr(file, "mode", "r") != "r" for file in process.open_files()):
                return True
    return False
