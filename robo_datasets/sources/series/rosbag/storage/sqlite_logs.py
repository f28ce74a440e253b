"""The files beside a database in which SQLite keeps its latest transactions. This needs none of the `ros` extra."""

from pathlib import Path

from robo_datasets.io.storage.paths import AnyPath

_SUFFIXES = ("-wal", "-journal")


def logs_of(folder: AnyPath, file: str) -> dict[str, AnyPath]:
    """The logs that hold anything, by what their names add to the database's. Other formats have none."""
    if not file.lower().endswith(".db3"):
        return {}
    logs = {suffix: log for suffix in _SUFFIXES if (log := folder / (file + suffix)).exists() and log.stat().st_size}
    path = folder / file
    if not logs and isinstance(path, Path) and path.is_symlink() and path.exists():
        return logs_of(path.resolve().parent, path.resolve().name)
    return logs
