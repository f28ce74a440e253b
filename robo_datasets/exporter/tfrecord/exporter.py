"""One TFRecord file an episode and one record a step."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import repeat
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from robo_datasets.core.captions import TASK, is_embedding, is_language, repeated_text
from robo_datasets.core.dataset import Dataset
from robo_datasets.core.episode import Episode, part_suffix, require_finite
from robo_datasets.core.fields import TEXT, metadata_field
from robo_datasets.core.info import Info
from robo_datasets.core.source import Entry
from robo_datasets.core.wording import new_wording, wording_of
from robo_datasets.errors import BadEpisode
from robo_datasets.exporter import scripts
from robo_datasets.exporter.base import ExportTarget, numbered_name
from robo_datasets.exporter.features import Series, any_series, camera_series, number_series
from robo_datasets.exporter.tfrecord.gathering import GatheringFile
from robo_datasets.io.storage.paths import open_binary, stays_inside
from robo_datasets.jobs.sidecars import corrected_sidecar
from robo_datasets.jobs.target import Converted, Outcome, Output, Plan, Span, Stage, Written
from robo_datasets.options import InputOptions, TFRecordOptions, changed_fields
from robo_datasets.pipeline import for_use
from robo_datasets.rlds import wire
from robo_datasets.rlds.records import read_record, write_record
from robo_datasets.rlds.schema import METADATA
from robo_datasets.transforms.language import warn_if_unlabelled
from robo_datasets.transforms.meaning import OTHER_RATE

RATE = "fps"  # the key of an episode's frame rate among its facts. Records hold no rate, so episodes may differ in it


def plan(dataset: Dataset, options: TFRecordOptions = TFRecordOptions()) -> Plan:
    """RDT's records copy the JPEGs as they are, so their channel order need only be known with `--for`."""
    dataset.info.require_known_layout()
    make_target = partial(TFRecordTarget, options=options)
    if options.trainer:
        scripts.require_finetuned_kind(dataset.info)
        return Plan(for_use(dataset, holds_rate=True), make_target, needs_facts=("fps", "jpeg_order"))
    return Plan(dataset, make_target, needs_facts=() if dataset.info.kind in scripts.RECORDS else ("jpeg_order",))


def _own_fields(episode: Episode) -> Iterator[Series]:
    require_finite(episode.columns)
    for key, column in sorted(episode.columns.items()):
        yield any_series(key, column)
    for key, camera in episode.cameras.items():
        yield camera_series(key, camera)
    for name, value in sorted(episode.metadata.items()):
        key = METADATA + name
        if metadata_field(value).dtype == TEXT:
            feature = wire.text_feature(key, value)
        else:
            (feature,) = number_series(key, np.asarray(value)[None])
        yield repeat(feature, len(episode))


def named_path(facts: Mapping[str, Any]) -> str | None:
    """The path that an old script would give the episode. Before state format 4, this fact began with its split."""
    path: str | None = facts["path"]
    return path.partition("/")[2] if path and facts.get("is_divided") else path


def file_path(entry: Entry, named: str | None, part: str, *, is_divided: bool) -> str:
    if not named:
        return f"{entry.split}/{numbered_name(entry, part)}.tfrecord"
    return entry.shelf + (f"{entry.split}/{named}" if is_divided else named)


def _records_at(span: Span) -> Iterator[dict[str, wire.Feature]]:
    with open_binary(span.path, read_ahead=16 << 20) as file:
        while (record := read_record(file)) is not None:
            yield wire.parse_example(record)


def _depends_on_task(key: str) -> bool:
    return is_embedding(key) or is_language(key.removeprefix(METADATA))


def stored_task(span: Span, records: scripts.ScriptRecords) -> str:
    (task,) = next(_records_at(span))[records.task_feature].texts()
    return task


class TFRecordTarget(ExportTarget):
    command = "export tfrecord"
    keeps_attachments = can_reword = True
    embedding_files = "lang_embed_*.pt"

    def __init__(self, info: Info, inputs: InputOptions, options: TFRecordOptions) -> None:
        super().__init__(info, inputs)
        self._options = options

    def settings(self) -> dict[str, Any]:
        return changed_fields(self._options)

    def idle_options(self) -> Iterator[str]:
        if self.inputs.fps and not (self.info.history.recorded_fps or self._options.trainer):
            yield "--fps does nothing here: these records hold no frame rate"

    def write(self, episode: Episode, stage: Stage) -> Written:
        warn_if_unlabelled(episode)
        records = scripts.RECORDS.get(self.info.kind)
        series = list(records.series(episode, self.info) if records else _own_fields(episode))
        if self._options.trainer and (causes := episode.warnings.intersection(scripts.UNFIT_FOR_RDT)):
            raise BadEpisode(f"{min(causes)}; --rename and --resize can fix the cameras")
        with stage.piece() as piece, GatheringFile(piece) as file:
            for features in zip(*series, strict=True):
                write_record(file, wire.example([chunk for feature in features for chunk in feature]))
        facts: dict[str, Any] = {"path": records and records.path(episode)}
        if task := records and records.new_task(episode):
            facts["task"] = task
        if records and self.fps:
            is_usual = self.inputs.fps or OTHER_RATE not in episode.bookkeeping
            facts[RATE] = self.fps if is_usual else float(episode.bookkeeping[OTHER_RATE][0])
        return stage.written(len(episode), **facts, part=part_suffix(episode.metadata))

    def stored_wording(self, written: Written, spans: Sequence[Span]) -> Episode:
        if records := scripts.RECORDS.get(self.info.kind):
            task = stored_task(spans[0], records)
            return new_wording("", "", written.steps, {TASK: repeated_text(task, written.steps)}, {})
        steps, metadata = [], {}
        for features in _records_at(spans[0]):
            keys = filter(_depends_on_task, features)
            texts = {key: [""] if is_embedding(key) else features[key].texts() for key in keys}
            steps.append({key: one[0] for key, one in texts.items() if not key.startswith(METADATA)})
            metadata = {key.removeprefix(METADATA): one for key, one in texts.items() if key.startswith(METADATA)}
        # Language in character codes is stored as a tensor, which begins with the tag of its type.
        columns = {
            key: np.array([step[key] for step in steps], object) for key, one in steps[0].items() if one[:1] != "\b"
        }
        return wording_of(new_wording("", "", written.steps, columns, metadata))

    def reworded(self, written: Written, spans: Sequence[Span], wording: Episode, stage: Stage) -> Written:
        records, facts = scripts.RECORDS.get(self.info.kind), {k: v for k, v in written.facts.items() if k != "task"}
        new: dict[str, Iterator[wire.Chunks]]
        if records:
            new = {records.task_feature: repeat(wire.text_feature(records.task_feature, records.instruction(wording)))}
            facts |= {"task": task} if (task := records.new_task(wording)) else {}
        else:
            new = {key: iter(any_series(key, one)) for key, one in wording.columns.items() if is_language(key)}
            texts = {METADATA + name: value for name, value in wording.metadata.items() if is_language(name)}
            new |= {key: repeat(wire.text_feature(key, value)) for key, value in texts.items()}
        with stage.piece() as piece, GatheringFile(piece) as file:
            for stored in _records_at(spans[0]):
                gone = set(filter(_depends_on_task, stored)) - new.keys()
                features = {key: one.as_it_is(key) for key, one in stored.items() if key not in gone}
                features |= {key: next(series) for key, series in new.items()}
                write_record(file, wire.example([chunk for feature in features.values() for chunk in feature]))
        return stage.written(written.steps, **facts)

    @property
    def keeps_val_apart(self) -> bool:
        """RDT's reader walks the whole folder."""
        options = self.inputs
        return self.info.kind in scripts.RECORDS and bool(options.val_fraction) and not options.split

    def _path(self, entry: Entry, written: Written) -> str:
        return file_path(
            entry,
            named_path(written.facts),
            written.facts.get("part", ""),
            is_divided=bool(self.inputs.val_fraction),
        )

    def arrange(self, episodes: Converted) -> list[Output]:
        return [Output(self._path(entry, written), written.pieces) for entry, written in episodes]

    def numbers(self, episodes: Converted) -> list[int]:
        return [entry.number for entry, written in episodes if not written.facts["path"]]

    def warnings(self, episodes: Converted, attachments: Mapping[str, str]) -> Iterator[str]:
        for path, (_, tasks) in self._sidecars(episodes, attachments).items():
            if len(tasks) > 1:
                yield (
                    f"{path} keeps its instructions, which RDT's reader uses, because the episodes of its folder were "
                    "given different tasks"
                )
            elif tasks != {None}:
                yield f"{path} has only the task that was set, in place of all its instructions"

    def write_metadata(self, outcome: Outcome, folder: Path) -> None:
        options = self.inputs
        is_narrowed = options.limit or options.include or options.exclude or options.start_episode
        texts = {} if is_narrowed or options.val_fraction else dict(outcome.attachments)
        for path, (text, tasks) in self._sidecars(outcome.episodes, outcome.attachments).items():
            texts[path] = corrected_sidecar(text, tasks, outcome.corrections)
        for path, text in texts.items():
            if stays_inside(path):
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_bytes(text.encode())

    def _sidecars(self, episodes: Converted, attachments: Mapping[str, str]) -> dict[str, tuple[str, set[str | None]]]:
        """Each sidecar's text and the tasks that edits have given the episodes beside it, by its path in OUT."""
        by_folder: dict[PurePosixPath, list[PurePosixPath]] = {}
        for path in map(PurePosixPath, attachments):
            by_folder.setdefault(path.parent, []).append(path)
        found: dict[str, tuple[str, set[str | None]]] = {}
        for entry, written in episodes:
            named = named_path(written.facts)
            for path in by_folder.get(PurePosixPath(entry.shelf + named).parent, ()) if named else ():
                beside = str(PurePosixPath(self._path(entry, written)).with_name(path.name))
                found.setdefault(beside, (attachments[str(path)], set()))[1].add(written.facts.get("task"))
        return found
