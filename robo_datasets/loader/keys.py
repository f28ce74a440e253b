"""What an index's contents depend on. Which episodes are chosen is no part of it, so all selections share one."""

import os
import sys
from functools import cache
from pathlib import Path

import numpy as np

from robo_datasets.core.dataset import Dataset
from robo_datasets.core.fingerprint import Fingerprint
from robo_datasets.core.source import Entry
from robo_datasets.io.storage.paths import AnyPath, stamp, status_changed, walk
from robo_datasets.jobs.keys import code_fingerprint, digest, facts_of, lasting, settings_of, task_edits_of, traits_of

_ONLY_CHOOSE = ("split", "limit", "start_episode", "max_per_task", "val_fraction")


def can_be_kept(dataset: Dataset) -> bool:
    """Users' functions may read a file or the environment, so only running them tells what they give now."""
    return not (dataset.info.history.runs_functions or dataset.source.format.is_stream)


def name_of_index(dataset: Dataset, whole: Dataset) -> str:
    """`dataset` has the first steps of `whole`, or all. A later profile may say how its recordings are read."""
    info, source = dataset.info, dataset.source
    settings = [
        {name: value for name, value in lasting(settings_of(one)).items() if name not in _ONLY_CHOOSE}
        for one in (dataset, whole)
    ]
    return digest(
        _own_code(),
        [str(source.root), *source.describe().places],
        str(Fingerprint(type(source))),
        settings,
        dataset.spec.files,
        task_edits_of(dataset),
        facts_of(dataset),
        traits_of(dataset, code_fingerprint(dataset), with_fields=True),
        sorted(info.usual_columns or ()),
    )


def versions_of(dataset: Dataset, entries: list[Entry]) -> dict[str, str]:
    """Each recording's version, by id. An archive can give another the same size and time, but not the same ctime."""
    changed, paths_of = cache(_last_change), dataset.source.paths_of
    return {entry.id: digest(entry.id, entry.stamp, max(map(changed, paths_of(entry)), default=0)) for entry in entries}


def _last_change(path: AnyPath) -> int:
    """A file's ctime, or the latest of any file in a folder."""
    below = walk(path) if isinstance(path, Path) and os.path.isdir(path) else ()  # noqa: PTH112 - never raises
    return max([status_changed(path), *(status_changed(path / name) for name in below)])


@cache
def _own_code() -> str:
    """An index holds this package's objects, so any other release or edit of it makes its own."""
    package = Path(__file__).parents[1]
    files = sorted(path for pattern in ("*.py", "*.json") for path in package.rglob(pattern))
    return digest(sys.version_info[:2], np.__version__, str(package), [stamp(path) for path in files])
