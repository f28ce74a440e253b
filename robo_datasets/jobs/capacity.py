"""How many workers fit the cores and the memory that this process may use."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from robo_datasets.core.source import Entry, Source
from robo_datasets.errors import ConversionError

WORKERS_VARIABLE = "ROBO_DATASETS_WORKERS"
_IDLE_WORKER_BYTES = 250 << 20
_CGROUPS, _OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def _container_limits() -> Iterator[int]:
    """Of our control group and those above it, which is where containers and Slurm put theirs."""
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        group, name = Path(path.lstrip("/")), "memory.limit_in_bytes" if controllers else "memory.max"
        for folder in (group, *group.parents):
            with suppress(OSError, ValueError):  # absent, or "max"
                yield int((_CGROUPS / controllers / folder / name).read_text())


def usable_memory() -> int:
    import psutil

    return int(min([psutil.virtual_memory().available, *_container_limits()]))


def default_workers(source: Source, entries: list[Entry]) -> int:
    if given := os.environ.get(WORKERS_VARIABLE):
        if not given.isdecimal() or int(given) < 1:
            raise ConversionError(f"{WORKERS_VARIABLE} must be a whole number of at least 1, not {given!r}")
        return int(given)
    from loky import cpu_count

    held: Counter[str] = Counter()
    for entry in entries:
        held[source.unit(entry)] += entry.size
    # What a worker reads whole, and as much again for what it makes of it.
    each = _IDLE_WORKER_BYTES + 2 * max(held.values(), default=0)
    return max(1, min(int(cpu_count()), (usable_memory() - _IDLE_WORKER_BYTES) // each))
