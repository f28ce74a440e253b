"""Migrates state format 1, whose receipts did not say which recording they were of.

The recordings may be gone by now, so what can be known is read from OUT. An episode whose recording is still there
gets the rest when its receipt is next used.
"""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from robo_datasets.core.source import Entry
from robo_datasets.core.survey import common_fields
from robo_datasets.io.storage.paths import natural_key
from robo_datasets.jobs.manifest import Manifest, Place
from robo_datasets.jobs.others_edits import is_as_written, seal_of
from robo_datasets.jobs.receipt import Conditions, Receipt, Recording, Structure
from robo_datasets.jobs.state import State
from robo_datasets.jobs.state_files import MANIFEST, save
from robo_datasets.jobs.survey import noted_fields
from robo_datasets.jobs.target import Plan, Written

UNKNOWN_STRUCTURE = Structure({"structure": "unknown"})
# A warning of format 1 that marks the episodes which its release may have misread, and what is said of them now.
_DOUBTS = {
    "timestamps that are not frame / fps left out": (
        "an earlier version paired frames with rows by position, which is wrong if rows were removed: "
        "check with verify --against --all, and mend with --overwrite"
    ),
}


def migrate(state: State, plan: Plan, entries: list[Entry], traits: dict[str, Any]) -> None:
    """Needs the exclusive lock. Killed anywhere, it leaves a state of format 1."""
    published = state.published
    assert published
    is_metadata = {path: path.startswith("meta/") or path.endswith((".json", "LICENSE")) for path in published.files}
    seals = {path: seal_of(state, path, published.files[path][1]) for path in published.files if not is_metadata[path]}
    state.published = published = replace(published, seals=seals)
    receipts, out = _receipts(state), _Output(state, published, entries)
    conditions = Conditions(published.fingerprint(), _structure(state, plan, receipts, traits), out.attachments())
    state.save_conditions(conditions)
    recalled = sorted(out.recall(receipts), key=lambda found: (found[1].number, natural_key(found[1].id)))
    amended = {}
    places: list[Place] = []
    for key, entry in recalled:
        number = entry.number if entry.number >= 0 else len(places)
        recording = Recording(replace(entry, number=number), conditions.key, entry.path)
        warnings = receipts[key].warnings
        doubts = [_DOUBTS[warning] for warning in warnings if warning in _DOUBTS]
        amended[key] = replace(receipts[key], recording=recording, warnings=sorted({*warnings, *doubts}))
        places.append(Place(key, number))
    state.receipts.amend(amended)
    state.published = replace(published, places=tuple(places))
    save(state.folder, MANIFEST, state.published.to_json())


def paths_held(state: State, entries: list[Entry]) -> list[str]:
    """The names of OUT's episodes, as far as it tells them."""
    assert state.published
    recalled = _Output(state, state.published, entries).recall(_receipts(state))
    return sorted((entry.id for _, entry in recalled if entry.path), key=natural_key)


def _receipts(state: State) -> dict[str, Receipt]:
    keys = sorted(state.receipts.episode_keys())
    return {key: receipt for key, receipt in zip(keys, state.receipts.get(keys), strict=True) if receipt}


def _structure(state: State, plan: Plan, receipts: dict[str, Receipt], traits: dict[str, Any]) -> Structure:
    if not plan.needs_common_fields:
        return Structure(traits)
    if not plan.needs_survey:
        target = plan.target(plan.finished())
        return Structure(traits) if target.was_made_alike(state.out) else UNKNOWN_STRUCTURE
    surveyed = [one for one in receipts.values() if one.episodes and "fields" in one.episodes[0].facts]
    lengths = {one.episodes[0].steps for one in receipts.values() if one.has_pieces}
    converted = [one for one in surveyed if one.episodes[0].steps in lengths]  # the others must not break a tie
    found = list(map(noted_fields, converted or surveyed))
    return Structure(traits, common_fields(found, plan.dataset.info.is_optional)) if found else UNKNOWN_STRUCTURE


class _Output:
    """The files of a result of format 1, which say where its episodes came from. A number of -1 is unknown."""

    def __init__(self, state: State, published: Manifest, entries: list[Entry]) -> None:
        self._state, self._published = state, published
        self._is_raw = all(entry.path == entry.file for entry in entries)
        self._files_by_stem = {entry.file.rpartition(".")[0]: entry.file for entry in entries if self._is_raw}
        self._index = json.loads(self._read("episodes.json") or "{}")

    def _read(self, path: str) -> bytes | None:
        """The content of a published file, or None if the file is not as it was written."""
        name = self._state.find(*self._published.files[path]) if path in self._published.files else None
        return self._state.folder.read(name) if name and (name != path or is_as_written(self._state, path)) else None

    def attachments(self) -> dict[str, str]:
        if self._published.settings["command"] != "export tfrecord":
            return dict(self._index.get("attachments", {}))
        texts = {path: self._read(path) for path in self._published.files if path.endswith(".json")}
        return {path: text.decode() for path, text in texts.items() if text}

    def recall(self, receipts: dict[str, Receipt]) -> Iterator[tuple[str, Entry]]:
        """Each receipt whose pieces are published, with what is known of its episode."""
        command = self._published.settings["command"]
        converted = {key: receipt.episodes[0] for key, receipt in receipts.items() if receipt.has_pieces}
        if command.startswith("build"):
            yield from self._of_build(converted)
            return
        paths = {key: self._state.paths_of(written.pieces[-1]) for key, written in converted.items()}
        held = {key: (converted[key], found[0]) for key, found in paths.items() if found}
        if command == "export lerobot":
            yield from self._of_lerobot(held)
            return
        for key, (written, path) in held.items():
            yield key, self._of_named_file(path) if written.facts.get("path") else self._of_numbered_file(path)

    def _entry(self, path: str | None, item: int | None, number: int, split: str) -> Entry:
        """An entry without a stamp, and without a file unless its recording was one."""
        name = path or f"episode_{number}"
        if not (path and self._is_raw):
            return Entry(id=name, file="", number=number, stamp=(), split=split, path=path)
        name = name if item is None else f"{name}#{item}"
        return Entry(id=name, file=path, number=number, stamp=(), item=item or 0, split=split, path=path)

    def _of_build(self, converted: dict[str, Written]) -> Iterator[tuple[str, Entry]]:
        shards = self._index.get("shards", {}).items()
        rows = {(name, checksum): (number, shard) for shard, rows in shards for name, _, number, _, checksum in rows}
        for key, written in converted.items():
            facts, paths = written.facts, self._state.paths_of(written.pieces[0])
            number, shard = rows.get((facts["id"], facts["checksum"])) or (-1, paths[0] if paths else "")
            if shard:
                split = shard.partition("-")[2].rpartition(".")[0]
                is_held_out = split == "val" and self._published.settings.get("val_fraction")
                item = facts["id"].removeprefix(facts["path"]).removeprefix("#")
                item = int(item) if item.isdecimal() else None
                yield key, self._entry(facts["path"], item, number, "train" if is_held_out else split)

    def _of_lerobot(self, held: dict[str, tuple[Written, str]]) -> Iterator[tuple[str, Entry]]:
        def place(key: str) -> tuple[str, int]:
            written, path = held[key]
            return path, self._state.start_in(written.pieces[-1], path)

        rows, position = self._episode_rows(), 0
        for key in sorted(held, key=place):
            origin = json.loads(held[key][0].facts["origin"])
            row = rows[position] if position < len(rows) else {}
            item = origin.get("trajectory_index")
            yield (
                key,
                self._entry(origin["path"], item, row.get("source_index", position), row.get("source_split", "train")),
            )
            (receipt,) = self._state.receipts.get([key])
            position += len(receipt.episodes) if receipt else 1

    def _episode_rows(self) -> list[dict[str, Any]]:
        if lines := self._read("meta/episodes.jsonl"):
            return list(map(json.loads, lines.splitlines()))
        if not (table := self._read("meta/episodes/chunk-000/file-000.parquet")):
            return []
        import pyarrow as pa
        import pyarrow.parquet as pq

        columns = ["source_index", "source_split"]
        return list(pq.ParquetFile(pa.BufferReader(table)).read(columns, use_threads=False).to_pylist())

    def _of_named_file(self, path: str) -> Entry:
        """A TFRecord file that is called after an HDF5 file, or after a place in an `out.npy`."""
        file = PurePosixPath(path)
        item = file.stem.removeprefix("out_")
        if file.parent.name in ("train", "val") and file.stem.startswith("out_") and item.isdecimal():
            return self._entry(str(file.with_name("out.npy")), int(item), -1, file.parent.name)
        stem = path.removesuffix(".tfrecord")
        return self._entry(self._files_by_stem.get(stem, f"{stem}.hdf5"), None, -1, "train")

    def _of_numbered_file(self, path: str) -> Entry:
        """`SPLIT/episode_N….tfrecord`, or `videos/episode_N_….mp4`."""
        folder, _, name = path.partition("/episode_")
        number = int(name.replace(".", "_").partition("_")[0])
        return self._entry(None, None, number, folder if path.endswith(".tfrecord") else "train")
