"""Reads a dataset that we built as the episodes that went into it, in their order."""

import json
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from robo_datasets.core.episode import FURTHER_SERIES, Episode
from robo_datasets.core.facts import FIELD_SPACES, Fact, Facts, Origin, kind_of_actions, known_spaces, rate
from robo_datasets.core.fields import TEXT, Fields, fields_from_json
from robo_datasets.core.hand_edit import ranges_in, within_first
from robo_datasets.core.info import PROFILED, History, Info
from robo_datasets.core.profile import without_definitions
from robo_datasets.core.source import Description, Entry, Format
from robo_datasets.core.space import Space
from robo_datasets.errors import ConversionError
from robo_datasets.extras import Extras
from robo_datasets.io.storage.paths import AnyPath, natural_key
from robo_datasets.io.text import read_description
from robo_datasets.jobs.keys import EDIT_ORDER
from robo_datasets.options import AUTO_SETTING, FOR_TRAINER_SETTING, PATTERNS, SIDE_FILES, InputOptions
from robo_datasets.rlds.records import Shard
from robo_datasets.rlds.schema import AS_JSON, METADATA
from robo_datasets.rlds.source import RldsSource
from robo_datasets.transforms.motion import USUAL_THRESHOLD
from robo_datasets.transforms.rate import at_another_rate

METADATA_FILE = "metadata.json"  # TFDS's `info.metadata`
# {"shards": {file: [[id, path, number, size, checksum], ...]}, "attachments": {path: text}}
INDEX_FILE = "episodes.json"
IDENTITIES = "identities"  # the key in that file of the episodes' known identities, by id
BUILD_FORMAT, WITH_SCALAR_METADATA = 1, 2  # the second has its lists as JSON text
LISTS_AS_TEXT = "lists_as_text"  # the metadata key of those lists' fields
TASK_TABLE = "task_table"  # in the metadata of a dataset whose columns hold numbers of tasks
STORED_FACTS, DEPTH_UNITS = "facts", "depth_units"  # in the metadata
_FOLDERS = re.compile(r"(?<![^\s'\"(])(?:[a-z][a-z0-9]+:/)?/(?:[^\s/]+/)+")  # of a whole path or a URL
_ALWAYS_STORED = (
    "split", "limit", "start_episode", "require_language", "require_success", "keep_failures",
    "keep_unlabelled", "annotations", "keep_ranges", "drop_idle", "no_trim",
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


def stored_options(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that a build stores: `_ALWAYS_STORED`, and others only if given, so a new option changes no build.

    They are published, so they have no patterns, which name what was left out, and no folders in the names of files.
    """
    names = (*InputOptions.__dataclass_fields__, AUTO_SETTING, "trainer", FOR_TRAINER_SETTING)
    stored = {name: getattr(InputOptions(), name) for name in _ALWAYS_STORED}
    stored |= {name: value for name, value in settings.items() if name in names and name not in PATTERNS}
    if "profile" in stored:
        stored["profile"] = without_definitions(stored["profile"])
    for name in filter(stored.get, SIDE_FILES):
        stored[name] = (
            stored[name].rstrip("/").rpartition("/")[2] if isinstance(stored[name], str) else "given in Python"
        )
    if all(isinstance(edit, str) for edit in settings.get(EDIT_ORDER, [None])):
        stored[EDIT_ORDER] = settings[EDIT_ORDER]
    return stored


def _upgraded(metadata: dict[str, Any], recorded_as: Format) -> dict[str, Any]:
    """Adds facts to an older build's metadata, and removes the options that it stored though they did not apply.

    Its frame rate for AgileX was that of RDT's recorder, which the files do not state.
    """
    if STORED_FACTS in metadata:
        return metadata
    options, is_agilex = dict(metadata["options"]), metadata["source"] == "agilex"
    if not is_agilex:
        del options["jpeg_order"]
    if not (is_agilex or options.get("trim")):
        del options["motion_threshold"]
    origin = Origin.RECORDER if is_agilex else Origin.STATED
    facts = Facts(
        fps=Fact(metadata["fps"], Origin.GIVEN if options.get("fps") or options.get("resample") else origin),
        actions=Fact(options.get("actions"), Origin.GIVEN)
        or kind_of_actions(metadata.get("relative_actions", False if is_agilex else None), origin)
        or recorded_as.actions,
        robot=Fact(metadata["robot_type"], origin),
    )
    return metadata | {"options": options, STORED_FACTS: facts.to_json()}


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


def _is_optional(in_format: Callable[[str], bool], further: Collection[str], key: str) -> bool:
    return in_format(key) or key in further


class BuiltSource(RldsSource):
    """`recorded_as` is the format that it was built from."""

    name = "built"

    def __init__(self, root: AnyPath, options: InputOptions, recorded_as: Format = Format()) -> None:
        super().__init__(root, options)
        metadata = _upgraded(build_metadata(self.root) or {}, recorded_as)
        self._kind, self._build_options = metadata["source"], metadata["options"]
        self._facts, self._units = Facts.from_json(metadata[STORED_FACTS]), metadata.get(DEPTH_UNITS, {})
        self._has_spaces, self._recorded_as = FIELD_SPACES in metadata[STORED_FACTS], recorded_as
        self._earlier_names, self._has_task_table = metadata.get("names", ()), TASK_TABLE in metadata
        self._lists_as_text = fields_from_json(metadata.get(LISTS_AS_TEXT, {}))
        self._was_trimmed = "no_trim" in recorded_as.takes and not self._build_options.get("no_trim")
        further = frozenset(metadata.get(FURTHER_SERIES, ()))
        self.format = replace(
            recorded_as if recorded_as.rules_may_repeat else replace(recorded_as, takes=(), rules=None),
            expected=RldsSource.format.expected,
            can_seek_pictures=True,
            is_optional=partial(_is_optional, recorded_as.is_optional, further),
            usual_columns=recorded_as.usual_columns and recorded_as.usual_columns | further,
            offers_series=False,
            has_numbers_apart=False,
        )
        # Statistics leave out what was filled in, so only a field that every episode has can tell.
        counts = [
            next((one["count"][0] for key, one in split.items() if not self.format.is_optional(key)), None)
            for split in metadata.get("statistics", {}).values()
        ]
        self._steps = sum(filter(None, counts)) if counts and all(counts) else None
        if options.no_trim and self._was_trimmed:
            raise ConversionError(f"--no-trim applies to raw recordings, and {self.root} was built without it")

    def _names(self) -> tuple[str, ...]:
        return (*self._earlier_names, *super()._names(), self._kind) if self._kind != "lerobot" else ()

    def info(self) -> Info:
        info, threshold = super().info(), self._build_options.get("motion_threshold", USUAL_THRESHOLD)
        as_text = {path + AS_JSON for path in self._lists_as_text}
        fps, actions = self._facts.fps or info.facts.fps, self._facts.actions
        spaces = self._facts.spaces if self._has_spaces else self._spaces_as_recorded(info)
        info = info.with_facts(spaces=spaces, ways_back=self._facts.ways_back)
        return replace(
            info.with_facts(fps=rate(fps.value, fps.origin), actions=actions, robot=self._facts.robot),
            kind=self._kind,
            format=f"built {self._kind}",
            fields={key: replace(one, unit=self._units.get(key)) for key, one in (info.fields or {}).items()},
            metadata={path: one for path, one in info.metadata.items() if path not in as_text} | self._lists_as_text,
            history=History(trimmed_by=threshold if self._was_trimmed else None),
            extras=Extras(partial(_task_table, self.root), is_task_table_indexed=True)
            if self._has_task_table
            else None,
        )

    def _spaces_as_recorded(self, info: Info) -> Mapping[str, Fact[Space]]:
        """The recorded format's spaces, for a build that stores none. Empty if an edit may have changed them.

        A user's function shows in the kind of actions, which is then no longer the stated one.
        """
        if self._kind == PROFILED or self._facts.actions.origin != Origin.STATED or "rename" in self._build_options:
            return {}
        spaces = {**info.facts.spaces, **known_spaces(self._recorded_as.spaces)}
        return at_another_rate(spaces) if "resample" in self._build_options else spaces

    def describe(self) -> Description:
        return replace(
            super().describe(), build_options=self._build_options, steps=self._steps, attachments=self._attachments
        )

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
                place=f"record {item} ({name})",
            )
            for split, files in self._splits.items()
            for file in files
            for item, (name, path, number, size, checksum) in enumerate(shards[file])
        ]
        return sorted(entries, key=lambda entry: (entry.number, natural_key(entry.id)))

    def _attachments(self) -> dict[str, str]:
        return dict(read_description(self.root / INDEX_FILE)["attachments"])

    def _episode(self, entry: Entry, shard: Shard) -> Episode:
        """Leaves out the fields that the build filled in, so that an export treats the episode like its recording."""
        episode = super()._episode(entry, shard)
        if self._lists_as_text:
            episode = replace(episode, metadata=_with_lists(episode.metadata, self._lists_as_text))
        if (ranges := ranges_in(entry.id)) and "source_steps" not in episode.metadata:  # it was cut by hand
            episode = episode.with_metadata(source_steps=np.array(within_first(ranges)))
        filled = episode.metadata["filled"]
        return replace(
            episode,
            columns={key: column for key, column in episode.columns.items() if key not in filled},
            cameras={key: camera for key, camera in episode.cameras.items() if key not in filled},
            metadata={key: value for key, value in episode.metadata.items() if key != "filled"},
        )
