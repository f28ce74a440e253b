"""The stand-ins that git leaves for large files in a clone without Git LFS."""

from contextlib import suppress

from robo_datasets.io.storage.paths import AnyPath

POINTER = "is a Git LFS pointer, not the file itself. Run `git lfs pull` in the clone"
POINTER_START = b"version https://git-lfs"
_LARGEST = 1024


def is_lfs_pointer(path: AnyPath) -> bool:
    with suppress(OSError):
        return 0 < path.stat().st_size < _LARGEST and path.read_bytes().startswith(POINTER_START)
    return False
