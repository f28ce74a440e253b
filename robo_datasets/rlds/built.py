"""Reads a dataset that we built as the episodes that went into it, in their order."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from robo_datasets.core.episode import Episode
from robo_datasets.core.fields import TEXT, Fields, fields_from_json
from robo_datasets.core.info import Extras, Info
from robo_datasets.core.source import Entry, Source
from robo_datasets.core.transform import Transform
from robo_datasets.errors import ConversionError
from robo_datasets.io.storage.paths import AnyPath, natural_key
from robo_datasets.io.text import read_description
from robo_datasets.options import PATTERNS, SIDE_FILES, InputOptions, changed_fields, flag
from robo_datasets.rlds.records import Shard
from robo_datasets.rlds.schema import AS_JSON, METADATA
from robo_datasets.rlds.source import RldsSource

METADATA_FILE = "metadata.json"  # TFDS's `info.metadata`
# {"shards": {file: [[id, path, number, size, checksum], ...]}, "attachments": {path: text}}
INDEX_FILE = "episodes.json"
IDENTITIES = "identities"  # in that file, by id, as far as they are known
BUILD_FORMAT, WITH_SCALAR_METADATA = 1, 2  # the second has its lists as JSON text
LISTS_AS_TEXT = "lists_as_text"  # their fields, in the metadata of such a dataset
TASK_TABLE = "task_table"  # in the metadata of a dataset whose columns hold numbers of tasks
RELATIVE_ACTIONS = "relative_actions"  # in that of one whose actions a profile has made
_FOLDERS = re.compile(r"(?<![^\s'\"(])(?:[a-z][a-z0-9]+:/)?/(?:[^\s/]+/)+")  # of a whole path or a URL
_ALWAYS_STORED = (
    "split", "limit", "start_episode", "require_language", "require_success", "keep_failures",
    "keep_unlabelled", "annotations", "keep_ranges", "drop_idle", "motion_threshold", "no_trim", "jpeg_order",
    "cameras", "resize", "fps", "val_fraction",
)  # fmt: skip


def build_metadata(folder: AnyPath) -> dict[str, Any] | None:
    """What our build stored with the dataset; None for anyone else's."""
    if not (folder / METADATA_FILE).exists():
        return None
    metadata = read_description(folder / METADATA_FILE)
    if "robo_datasets_format" not in metadata:
        return None
    if metadata["robo_datasets_format"] not in (BUILD_FORMAT, WITH_SCALAR_METADATA):
        raise ConversionError(f"{folder} was built by a newer robo_datasets; upgrade to read it")
    return metadata


def stored_options(options: InputOptions) -> dict[str, Any]:
    """Any other than these is stored only if it is given, so that a new option leaves a finished build as it is.

    They are published, so they have no patterns, which name what was left out, and of a file only its own name.
    """
    stored = {name: getattr(options, name) for name in _ALWAYS_STORED} | changed_fields(options)
    files = {name: str(stored[name]).rstrip("/").rpartition("/")[2] for name in SIDE_FILES if stored.get(name)}
    return {name: value for name, value in (stored | files).items() if name not in PATTERNS}


def without_local_paths(value: Any, inputs: Collection[str]) -> Any:
    """JSON whose messages name files from their input's folder, and any other file by its own name."""
    if isinstance(value, dict):
        return {without_local_paths(key, inputs): without_local_paths(one, inputs) for key, one in value.items()}
    if isinstance(value, list):
        return [without_local_paths(one, inputs) for one in value]
    if not isinstance(value, str):
        return value
    for place in sorted(filter(None, inputs), key=len, reverse=True):
        value = value.replace(f"{place}/", "")
    return _FOLDERS.sub("", value)


def _task_table(folder: AnyPath) -> dict[int, str]:
    return {int(number): text for number, text in read_description(folder / METADATA_FILE)[TASK_TABLE].items()}


def _with_lists(metadata: Mapping[str, Any], lists: Fields) -> dict[str, Any]:
    found = dict(metadata)
    for path, field in lists.items():
        name = path.removeprefix(METADATA)
        with suppress(KeyError, ValueError, TypeError):  # an episode that lacked it has empty text
            values = json.loads(found.pop(name + AS_JSON))
            found[name] = values if field.dtype == TEXT else np.asarray(values, field.dtype)
    return found


class BuiltSource(RldsSource):
    """`recorded_as` is the class of the source that it was built from, if that has ways of its own."""

    name = "built"

    def __init__(self, root: AnyPath, options: InputOptions, recorded_as: type[Source] = Source) -> None:
        super().__init__(root, options)
        metadata = build_metadata(self.root) or {}
        self.fps, self.robot_type = metadata["fps"], metadata["robot_type"]
        self._kind, self._build_options, self._names = (
            metadata["source"],
            metadata["options"],
            metadata.get("names", ()),
        )
        self._recorded_as, self._has_task_table = recorded_as, TASK_TABLE in metadata
        self.relative_actions = metadata.get(RELATIVE_ACTIONS, recorded_as.relative_actions)
        self.states_rate = recorded_as.states_rate or any(map(self._build_options.get, ("fps", "resample")))
        self._lists_as_text = fields_from_json(metadata.get(LISTS_AS_TEXT, {}))
        self.takes = recorded_as.takes if recorded_as.rules_may_repeat else ()

    def reopened(self, options: InputOptions) -> Self:
        return type(self)(self.root, options, self._recorded_as)

    def info(self) -> Info:
        info, options = super().info(), self._build_options
        was_trimmed = "no_trim" in self._recorded_as.takes and not options.get("no_trim")
        as_text = {path + AS_JSON for path in self._lists_as_text}
        return replace(
            info,
            metadata={path: one for path, one in info.metadata.items() if path not in as_text} | self._lists_as_text,
            kind=self._kind,
            format=f"built {self._kind}",
            names=(*self._names, *info.names),
            is_optional=self._recorded_as.is_optional,
            usual_columns=self._recorded_as.usual_columns,
            trimmed_by=options.get("motion_threshold") if was_trimmed else None,
            extras=Extras(tasks=partial(_task_table, self.root), is_task_table_indexed=True)
            if self._has_task_table
            else Extras(),
        )

    def default_transforms(self, *, as_builder: bool) -> Sequence[Transform]:
        return (
            self._recorded_as.rules(self.options, as_builder=as_builder) if self._recorded_as.rules_may_repeat else ()
        )

    def stated_steps(self) -> int | None:
        """Statistics leave out what was filled in, so only a field that every episode has can tell."""
        counts = [
            next((one["count"][0] for key, one in split.items() if not self._recorded_as.is_optional(key)), None)
            for split in (build_metadata(self.root) or {}).get("statistics", {}).values()
        ]
        return sum(filter(None, counts)) if counts and all(counts) else None

    def applied_options(self) -> dict[str, Any]:
        return dict(self._build_options)

    def check_options(self) -> None:
        """A rule that was applied when it was built cannot be changed now."""
        for name, value in changed_fields(self.options).items():
            if name == "motion_threshold" and self.options.trim:
                continue
            if name in self._recorded_as.takes and name not in self.takes and self._build_options.get(name) != value:
                raise ConversionError(f"{flag(name)} applies to raw recordings, and {self.root} was built without it")

    def entries(self) -> list[Entry]:
        index = read_description(self.root / INDEX_FILE)
        shards, identities = index["shards"], index.get(IDENTITIES, {})
        entries = [
            Entry(
                id=name,
                file=file,
                number=number,
                stamp=(size, checksum),  # the record's, not the shard's: a rebuild moves episodes between shards
                item=item,
                items_in_file=files[file],
                split=split,
                size=size,
                path=path,
                identity=identities.get(name),
            )
            for split, files in self._splits.items()
            for file in files
            for item, (name, path, number, size, checksum) in enumerate(shards[file])
        ]
        return sorted(entries, key=lambda entry: (entry.number, natural_key(entry.id)))

    def attachments(self) -> dict[str, str]:
        return dict(read_description(self.root / INDEX_FILE)["attachments"])

    def locate(self, entry: Entry) -> str:
        return f"record {entry.item} ({entry.id})"

    def _episode(self, entry: Entry, shard: Shard) -> Episode:
        """Without the values that the build filled in, so that an export can count or omit them as from raw."""
        episode = super()._episode(entry, shard)
        if self._lists_as_text:
            episode = replace(episode, metadata=_with_lists(episode.metadata, self._lists_as_text))
        filled = episode.metadata["filled"]
        return replace(
            episode,
            columns={key: column for key, column in episode.columns.items() if key not in filled},
            cameras={key: camera for key, camera in episode.cameras.items() if key not in filled},
            metadata={key: value for key, value in episode.metadata.items() if key != "filled"},
        )
