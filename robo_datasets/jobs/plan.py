"""Which episodes a job takes, and how they are handed out."""

from collections.abc import Iterator

from robo_datasets.core.source import Entry, Source
from robo_datasets.errors import ConversionError

_BATCH_BYTES = 8 << 20
_BATCH_EPISODES = 64


def choose_entries(source: Source, entries: list[Entry], default_split: str | None) -> list[str | None]:
    """For each episode, the reason to leave it out unread, if there is one."""
    splits = sorted({entry.split for entry in entries})
    wanted = source.options.split or (default_split if len(splits) > 1 else None) or "all"
    if entries and wanted not in (*splits, "all"):
        raise ConversionError(f"{source.root} has no split {wanted!r}; pass --split with one of: {', '.join(splits)}")

    def reason_to_skip(entry: Entry) -> str | None:
        if wanted not in (entry.split, "all"):
            return f"split {entry.split} left out"
        if entry.number < source.options.start_episode:
            return "before --start-episode"
        if entry.path is not None and source.is_excluded(entry.path, entry.id):
            return "excluded"
        return entry.absent

    return list(map(reason_to_skip, entries))


def share_numbers(source: Source, entries: list[Entry], num_jobs: int) -> dict[str, int]:
    """The job of an array that each episode falls to, by id. They take turns, with what is best read together."""
    units: dict[str, int] = {}
    return {entry.id: units.setdefault(source.unit(entry), len(units)) % num_jobs for entry in entries}


def batches(source: Source, entries: list[Entry], workers: int) -> Iterator[list[Entry]]:
    """Large enough to hide the cost of a task, and small enough to keep every worker busy to the end."""
    share = -(-len(entries) // workers)
    batch: list[Entry] = []
    size = 0
    for done, entry in enumerate(entries):
        if batch and source.unit(batch[-1]) == source.unit(entry):
            is_full = len(batch) >= share
        else:
            most = min(_BATCH_EPISODES, (len(entries) - done + len(batch)) / (4 * workers))
            is_full = len(batch) >= most or size + entry.size > _BATCH_BYTES
        if batch and is_full:
            yield batch
            batch, size = [], 0
        batch.append(entry)
        size += entry.size
    if batch:
        yield batch
