"""A TFDS dataset as the output of a job."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import tensorflow_datasets as tfds

from robo_datasets.core.captions import is_embedding, is_language
from robo_datasets.core.conventions import STEP_FIELDS
from robo_datasets.core.episode import FURTHER_SERIES, SOURCE_METADATA, Episode
from robo_datasets.core.fields import fields_to_json
from robo_datasets.core.info import Info
from robo_datasets.core.parts import own_metadata
from robo_datasets.core.statistics import Spool, Statistics, has_statistics
from robo_datasets.core.transform import Transform, apply_all
from robo_datasets.core.wording import wording_of
from robo_datasets.errors import ConversionError
from robo_datasets.extras import extras_of
from robo_datasets.io.storage.paths import AnyPath, for_each, open_binary
from robo_datasets.io.text import read_object, write_json
from robo_datasets.jobs.keys import digest
from robo_datasets.jobs.making import GivenInput, Making, RecordedTarget
from robo_datasets.jobs.sidecars import corrected_sidecars
from robo_datasets.jobs.target import (
    Concatenate,
    Converted,
    Outcome,
    Output,
    Packer,
    Piece,
    Span,
    Stage,
    Written,
    identity_of,
    naming_part,
    uncut_numbers,
)
from robo_datasets.options import BuildOptions, InputOptions, changed_fields
from robo_datasets.output_options import TFDS, as_keys
from robo_datasets.rlds import tfds_compat, wire
from robo_datasets.rlds.built import (
    BUILD_FORMAT,
    DEPTH_UNITS,
    IDENTITIES,
    INDEX_FILE,
    LISTS_AS_TEXT,
    METADATA_FILE,
    STORED_FACTS,
    TASK_TABLE,
    WITH_SCALAR_METADATA,
    stored_options,
    without_local_paths,
)
from robo_datasets.rlds.decode import decode_column, decode_record
from robo_datasets.rlds.encode import encode_episodes, serialise, text_features
from robo_datasets.rlds.features import features_dict
from robo_datasets.rlds.folder import FEATURES_FILE, INFO_FILE, shard_name
from robo_datasets.rlds.records import FOOTER_BYTES, HEADER_BYTES, read_record, write_record
from robo_datasets.rlds.schema import AS_JSON, METADATA, STEPS, Schema, parse_schema, with_scalar_metadata
from robo_datasets.rlds.sharding import Sharding
from robo_datasets.transforms.meaning import facts_to_store
from robo_datasets.transforms.rules import around_rules

_QUANTILES = (0.01, 0.99)
_CONTENT = "Digest of the records:"


@cache
def _worker_builder(builder_class: Any) -> Any:
    """Only there to run `_generate_examples`, so it gets a folder in which no dataset can be."""
    return builder_class(data_dir=Path(__file__).with_suffix(".none"))


@dataclass(frozen=True)
class _Reframe(Packer):
    """Hands the records to TFDS's writer of another file format."""

    keeps_pieces: ClassVar[bool] = False
    file_format: str

    def extent(self, piece: Piece) -> int:
        return 1

    def pack(self, spans: Sequence[Span], path: Path) -> None:
        def records() -> Iterator[bytes]:
            for span in spans:
                with span.path.open("rb") as file:
                    yield bytes(read_record(file) or b"")

        tfds_compat.write_records(self.file_format, path, records())


@dataclass(frozen=True)
class _NoteUnstored(Transform):
    """Warns of a user's metadata that the dataset has no feature for, as when it is appended to."""

    paths: frozenset[str]

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        for name in own_metadata(episode):
            if self.paths.isdisjoint((name, METADATA + name, METADATA + name + AS_JSON)):
                episode.warnings.add(f"the metadata {name} left out")
        yield episode


def _filled(features: Mapping[str, wire.Feature]) -> list[str]:
    if listed := features.get(f"{METADATA}filled{AS_JSON}"):
        return list(json.loads(bytes(listed.strings()[0])))
    return [str(key, "utf-8") for key in features[f"{METADATA}filled"].strings()]


def _write(light: wire.Chunks, pictures: wire.Chunks, stage: Stage) -> dict[str, Any]:
    """One record as a piece. Gives its checksum, and where in it the features without pictures lie."""
    record = wire.example(light + pictures)
    with stage.piece() as path, path.open("wb") as file:
        checksum = write_record(file, record)
    return {"checksum": checksum.hex(), "numbers": (HEADER_BYTES + len(record[0]), sum(map(len, light)))}


def _record_at(span: Span) -> memoryview:
    with open_binary(span.path, read_ahead=span.piece.size) as file:
        file.seek(span.start)
        return read_record(file) or memoryview(b"")


def _digest_of_records(folder: AnyPath) -> str:
    shards = read_object(folder / INDEX_FILE)["shards"]
    return digest({shard: [(size, checksum) for *_, size, checksum in rows] for shard, rows in shards.items()})


def _line_on_content(new: Path, out: AnyPath) -> str:
    """A line with the records' digest, for the dataset's description.

    Trainers cache their statistics under a key that includes the description, also in folders that we cannot clear.
    A build of an earlier release keeps its description, and so its statistics, for as long as it keeps its records.
    """
    content = _digest_of_records(new)
    with suppress(OSError, ValueError, KeyError, TypeError):
        if _CONTENT not in read_object(out / INFO_FILE)["description"] and _digest_of_records(out) == content:
            return ""
    return f"\n\n{_CONTENT} {content}"


class BuildTarget(RecordedTarget):
    marker = INFO_FILE
    keeps_attachments = can_reword = True
    task_table_place = f"`{TASK_TABLE}` in {METADATA_FILE}"
    cached_statistics = ("dataset_statistics_*.json",)  # of OpenVLA and Octo

    def __init__(
        self, info: Info, inputs: InputOptions, builder: Any, options: BuildOptions, sharding: Sharding
    ) -> None:
        """`builder` is a subclass of `RldsBuilder`."""
        super().__init__(info, inputs)
        self.name: str = options.name or builder.name
        self.command = f"build {self.name}"
        self._builder, self._options, self._sharding = builder, options, sharding
        # This is all that `tfds build` can be asked for. Our own commands put what they know in its place.
        sharded = [f"TFDS's own {name} {value}" for name, value in changed_fields(sharding).items()]
        output = {"format": TFDS} | as_keys(options)
        self.making = Making([GivenInput.at(info.place)], changed_fields(inputs), output, sharded)

    @cached_property
    def _schema(self) -> Schema:
        schema: Schema = self._builder.schema_for(self.info, self._options.picture_format)
        return with_scalar_metadata(schema) if self._options.trainer else schema

    def settings(self) -> dict[str, Any]:
        # That there is a trainer changes the records, and which one it is does not.
        suiting = {"for": "openvla or octo"} if self._options.trainer else {}
        return changed_fields(self._options) | changed_fields(self._sharding) | suiting

    def was_made_alike(self, out: AnyPath) -> bool:
        try:
            return parse_schema(read_object(out / FEATURES_FILE)) == parse_schema(features_dict(self._schema).to_json())
        except ValueError:
            return False

    def convert(self, episode: Episode, stage: Stage, steps: Sequence[Transform]) -> Iterator[Written]:
        """The builder applies the rules, so that its `_generate_examples` shows them."""
        before, rules, edits = around_rules(steps)
        edits = (*edits, _NoteUnstored(frozenset(self._schema.episode))) if self.info.is_users else edits
        encode = partial(encode_episodes, schema=self._schema, edits=edits, picture_format=self._options.picture_format)
        examples = _worker_builder(self._builder)._generate_examples(apply_all(before, [episode]), rules, encode)
        for name, example in examples:
            facts = _write(*serialise(example, self._schema), stage)
            written = stage.written(len(example["steps"]["is_first"]), id=name, path=episode.source, **facts)
            yield naming_part(written, name, episode)

    def stored_wording(self, written: Written, spans: Sequence[Span]) -> Episode:
        record = _record_at(spans[0])
        features = wire.parse_example(record)
        steps = {key: one for key, one in self._schema.steps.items() if is_language(key) and STEPS + key in features}
        columns, _, metadata = decode_record(record, replace(self._schema, steps=steps))
        columns |= {key.removeprefix(STEPS): np.zeros(written.steps) for key in features if is_embedding(key)}
        for name in [name for name in metadata if name.endswith(AS_JSON) or name == SOURCE_METADATA]:
            value = json.loads(metadata[name] or "null")
            metadata |= value if name == SOURCE_METADATA else {name.removesuffix(AS_JSON): value}
        return wording_of(Episode("", "", columns, {}, metadata))

    def reworded(self, written: Written, spans: Sequence[Span], wording: Episode, stage: Stage) -> Written:
        if self._sharding.file_format != "tfrecord":
            raise ConversionError(
                f"a task cannot be changed in {self._sharding.file_format} shards; build it again with --overwrite, "
                "which deletes every episode that is not in the input"
            )
        stored, cameras = wire.parse_example(_record_at(spans[0])), self._cameras
        features = {key: one.as_it_is(key) for key, one in stored.items() if not is_embedding(key)}
        features |= text_features(wording, self._schema, stored)
        light = [chunk for key in sorted(features.keys() - cameras) for chunk in features[key]]
        facts = _write(light, [chunk for key in sorted(cameras) for chunk in features[key]], stage)
        return stage.written(written.steps, **written.facts | facts)

    @property
    def _cameras(self) -> set[str]:
        return {STEPS + key for key, field in self._schema.steps.items() if field.is_camera}

    def _splits(self, episodes: Converted) -> dict[str, list[Written]]:
        """Each episode's id is the one that it has in this dataset."""
        splits: dict[str, list[Written]] = {}
        for entry, written in episodes:
            shelved = replace(written, facts=written.facts | {"id": entry.shelf + written.facts["id"]})
            splits.setdefault(entry.split, []).append(shelved if entry.shelf else written)
        return dict(sorted(splits.items()))

    def _shards(self, split: str, episodes: list[Written]) -> list[Output]:
        file_format = self._sharding.file_format
        packer = Concatenate() if file_format == "tfrecord" else _Reframe(file_format)
        shards = self._sharding.shards({written.facts["id"]: written.pieces[0] for written in episodes})
        return [
            Output(shard_name(self.name, split, index, len(shards), file_format), pieces, packer)
            for index, pieces in enumerate(shards)
        ]

    def arrange(self, episodes: Converted) -> list[Output]:
        return [shard for split, members in self._splits(episodes).items() for shard in self._shards(split, members)]

    def write_metadata(self, outcome: Outcome, folder: Path) -> None:
        splits = self._splits(outcome.episodes)
        metadata: dict[str, Any] = {
            "robo_datasets_format": WITH_SCALAR_METADATA if self._options.trainer else BUILD_FORMAT,
            "source": self.info.kind,
            "fps": self.fps,
            "robot_type": self.info.facts.robot.value,
            "options": stored_options(outcome.settings),
            STORED_FACTS: facts_to_store(self.info),
            "statistics": {split: self._statistics(members, outcome, folder) for split, members in splits.items()},
        }
        if self._options.trainer:
            declared = self._builder.schema_for(self.info, self._options.picture_format).episode
            metadata[LISTS_AS_TEXT] = fields_to_json({path: one for path, one in declared.items() if one.shape})
        own, fields = self.info.profile, self.info.fields or {}
        if own and own.is_open_x and own.name != self.info.kind:  # or its new name would hide its profile
            metadata["names"] = [own.name]
        if units := {key: one.unit for key, one in fields.items() if one.unit}:
            metadata[DEPTH_UNITS] = units
        usual = self.info.usual_columns or ()
        if further := [
            key
            for key in fields
            if key in usual and key not in self._builder.SCHEMA.steps and self.info.is_optional(key)
        ]:
            metadata[FURTHER_SERIES] = further
        if extras_of(self.info).is_task_table_indexed:
            metadata[TASK_TABLE] = self._task_table(outcome)
        inputs = {self.info.place, *(entry.input for entry, _ in outcome.episodes)}
        metadata |= without_local_paths(outcome.summary.exceptions(), inputs)
        info = self._builder.dataset_info(self.name, self._schema, self._options.config, folder, metadata)
        info.set_file_format(self._sharding.file_format)
        info.set_splits(tfds.core.SplitDict([self._split_info(*split) for split in splits.items()]))
        info.write_to_directory(folder)
        self._write_index(outcome, folder)
        features, described = read_object(folder / FEATURES_FILE), read_object(folder / INFO_FILE)
        described["description"] += _line_on_content(folder, outcome.summary.folder)
        for name, content in ((FEATURES_FILE, features), (INFO_FILE, described)):
            write_json(folder / name, content, sort_keys=True)  # protobuf orders maps differently in every process

    def _task_table(self, outcome: Outcome) -> dict[str, str]:
        """The input's task table with the corrections, and without the tasks that only excluded episodes had."""
        table = dict(extras_of(self.info).tasks())
        if not extras_of(self.info).are_all_among(uncut_numbers(outcome.episodes)):
            keys = [key for key, field in self._schema.steps.items() if "int" in field.dtype and not field.is_camera]
            keys = [key for key in keys if key not in self.info.labels or self.info.labels[key].indexes_tasks]
            used = {
                number
                for features in self._light_features([written for _, written in outcome.episodes], outcome)
                for key in keys
                for number in np.unique(decode_column(features[STEPS + key], self._schema.steps[key])).tolist()
            }
            table = {number: text for number, text in table.items() if number in used}
        return {str(number): outcome.corrections.get(text, text) for number, text in table.items()}

    def _split_info(self, split: str, episodes: list[Written]) -> tfds.core.SplitInfo:
        lengths = [len(shard.pieces) for shard in self._shards(split, episodes)]
        size = sum(written.pieces[0].size - HEADER_BYTES - FOOTER_BYTES for written in episodes)
        return tfds.core.SplitInfo(name=split, shard_lengths=lengths, num_bytes=size)

    def _write_index(self, outcome: Outcome, folder: Path) -> None:
        rows = {
            one.pieces[0]: [
                entry.shelf + one.facts["id"],
                one.facts["path"],
                entry.number,
                one.pieces[0].size,
                one.facts["checksum"],
            ]
            for entry, one in outcome.episodes
        }
        shards = {output.path: [rows[piece] for piece in output.pieces] for output in outcome.outputs}
        identities = {
            entry.shelf + one.facts["id"]: identity_of(entry, one) for entry, one in outcome.episodes if entry.identity
        }
        index = {"shards": shards, "attachments": corrected_sidecars(outcome), IDENTITIES: identities}
        write_json(folder / INDEX_FILE, index, indent=None)

    @staticmethod
    def _light_features(episodes: list[Written], outcome: Outcome) -> Iterator[dict[str, wire.Feature]]:
        """Reads the features of each record that hold no images."""

        def read(written: Written) -> dict[str, wire.Feature]:
            span, (start, size) = outcome.spans[written.pieces[0]], written.facts["numbers"]
            with open_binary(span.path, read_ahead=size) as file:
                file.seek(span.start + start)
                return wire.parse_features(memoryview(file.read(size)))

        return for_each(outcome.summary.folder, read, episodes)

    def _statistics(self, episodes: list[Written], outcome: Outcome, scratch: Path) -> dict[str, Statistics]:
        """The statistics of the stored values, without those that were filled in."""
        fields = {
            key: field
            for key, field in self._schema.steps.items()
            if field.dtype.startswith("float") and key not in STEP_FIELDS and has_statistics(field.shape)
        }
        spools: dict[str, Spool] = {}
        for features in self._light_features(episodes, outcome):
            filled = _filled(features)
            for key in fields.keys() - set(filled):
                if key not in spools:
                    spools[key] = Spool(scratch)
                spools[key].add(decode_column(features[STEPS + key], fields[key]))
        return {key: spools[key].statistics(_QUANTILES) for key in sorted(spools)}
