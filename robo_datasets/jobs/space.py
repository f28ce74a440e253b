"""Whether the disk can hold an update, during which the old files and the new ones both exist."""

import shutil
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from robo_datasets.core.source import Entry
from robo_datasets.errors import ConversionError
from robo_datasets.jobs.console import size_text
from robo_datasets.jobs.ledger import Conversion, Ledger
from robo_datasets.jobs.pieces import Output
from robo_datasets.jobs.staging import Written
from robo_datasets.jobs.state import Store
from robo_datasets.jobs.target import Target


def free_bytes(store: Store) -> float:
    """Infinite for a bucket, and for a mount that does not tell."""
    if not isinstance(store.out, Path) or not (usage := shutil.disk_usage(store.out)).total:
        return float("inf")
    return usage.free


def published_bytes(store: Store) -> int:
    return sum(size for _, size in store.published.files.values()) if store.published else 0


def bytes_to_make(store: Store, outputs: Iterable[Output]) -> int:
    """Of the outputs that are not made yet, and of the metadata, which is written again if any is."""
    assert store.published
    missing = [output for output in outputs if store.size_of(output) is None]
    metadata = sum(size for path, (_, size) in store.published.files.items() if path not in store.published.seals)
    return sum(piece.size for output in missing for piece in output.pieces) + (metadata if missing else 0)


def require_room(store: Store, needed: int) -> None:
    if needed > (free := free_bytes(store)):
        raise ConversionError(
            f"updating {store.out} needs about {size_text(needed)} of free disk space, because the old files "
            f"stay until the new ones are whole, and {size_text(free)} is free. Nothing was changed; "
            "free some space, or write to another disk"
        )


def foresee(store: Store, target: Target, ledger: Ledger, keys: dict[str, Entry], *, append: bool) -> int:
    """The bytes that an update will write, if the episodes not yet converted turn out like the others."""
    known = {one.key: one for one in (*ledger.held, *ledger.aside)}
    receipts = zip(keys.items(), store.receipts(list(keys)), strict=True)
    filtered = {key: entry for (key, entry), receipt in receipts if receipt and receipt.filtered}
    read = sum(one.entry.size for one in known.values()) + sum(entry.size for entry in filtered.values())
    yield_per_byte = sum(one.size for one in known.values()) / read if read else 0
    coming = [(key, entry) for key, entry in keys.items() if key not in filtered][: target.source.options.limit]
    staying = {one.key: one.entry for one in ledger.held} if append else {}
    episodes: list[tuple[Entry, Written]] = []
    for key, entry in (staying | dict(coming)).items():
        if one := known.get(key):
            episodes += [(entry, written) for written in one.receipt.episodes]
        else:
            stand_in = _like(ledger.held[len(ledger.held) // 2], key, entry.size * yield_per_byte)
            episodes.append((replace(entry, shelf=f"{key}/"), stand_in))  # the shelf keeps their names apart
    outputs = target.arrange(episodes) if episodes else []
    # A new piece that joins published ones is kept beside its copy until the end.
    mixed = (output.pieces for output in outputs if any(map(store.paths_of, output.pieces)))
    return bytes_to_make(store, outputs) + sum(
        one.size for pieces in mixed for one in pieces if not store.paths_of(one)
    )


def _like(model: Conversion, key: str, size: float) -> Written:
    written = model.receipt.episodes[0]
    scale = size / sum(piece.size for piece in written.pieces) or 1
    pieces = [replace(one, key=key + one.key, size=round(one.size * scale)) for one in written.pieces]
    return replace(written, pieces=tuple(pieces))
