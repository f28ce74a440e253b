"""What an output should hold, worked out from its source and the options that it was made with."""

import dataclasses
import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import PurePosixPath
from typing import Any, TypeVar

import numpy as np

from robo_datasets.core.episode import Episode, repeated_text
from robo_datasets.core.fields import Fields, fields_of
from robo_datasets.core.problems import cause_of
from robo_datasets.core.source import Entry, Source
from robo_datasets.errors import BadEpisode, Filtered
from robo_datasets.exporter.base import range_suffix
from robo_datasets.exporter.lerobot.exporter import LeRobotExporter
from robo_datasets.exporter.tfrecord.exporter import placed_path, record_path
from robo_datasets.exporter.video.exporter import video_name
from robo_datasets.jobs.job import list_entries
from robo_datasets.jobs.ledger import Ledger, signature
from robo_datasets.jobs.plan import choose_entries
from robo_datasets.jobs.survey import VOTERS_BEYOND_LIMIT, misfit, needs_survey, vote, with_found_shapes
from robo_datasets.rlds.conventions import STEP_FIELDS, as_demonstration
from robo_datasets.sources.lerobot.names import TASK
from robo_datasets.transforms.language import captions
from robo_datasets.transforms.profiles.choose import frame_rate

T = TypeVar("T")


def options_from(kind: type[T], settings: Mapping[str, Any]) -> T:
    names = {field.name for field in dataclasses.fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: value for name, value in settings.items() if name in names})


class Expectation:
    """`form` is build, tfrecord, video or lerobot; only the last has an `exporter`.

    `ledger` has what the output's state says of its episodes, and is empty without one.
    """

    def __init__(self, source: Source, form: str, exporter: LeRobotExporter | None, ledger: Ledger) -> None:
        self._source, self._form, self._ledger = source, form, ledger
        self._exporter: LeRobotExporter | None = None  # until it has the fields
        self.fps = exporter.fps if exporter else frame_rate(source)[0]
        self.unreadable: dict[str, str] = {}  # the cause, by id
        entries = list_entries(source)
        reasons = choose_entries(source, entries, exporter.default_split if exporter else None)
        self._entries = self._placed([entry for entry, reason in zip(entries, reasons, strict=True) if not reason])
        self._fields: Fields | None = None
        if form in ("build", "lerobot") and needs_survey(source.declared_fields()):
            self._fields = self._common_fields()
        if exporter:
            exporter.adopt(with_found_shapes(source.declared_fields(), self._fields or {}))
            self._exporter = exporter

    @property
    def _follows_source(self) -> bool:
        return not any(one.may_lack_source for one in self._ledger.held)

    def _placed(self, entries: list[Entry]) -> list[Entry]:
        """With the numbers that `--append` gave them. One that OUT lacks follows the others."""
        if self._follows_source:
            return entries
        held = [one.entry for one in self._ledger.held]
        by_signature, by_id = {signature(one): one for one in held}, {one.id: one for one in held}
        placed = []
        for entry in entries:
            place = by_signature.get(signature(entry)) or by_id.get(entry.id)
            number = place.number if place else held[-1].number + 1 + entry.number
            placed.append(replace(entry, number=number, shelf=place.shelf if place else ""))
        return sorted(placed, key=lambda entry: entry.number)

    def _common_fields(self) -> Fields:
        if not self._follows_source and self._ledger.layout:
            return self._ledger.layout.surveyed
        limit = self._source.options.limit
        found = [fields_of(parts[0]) for _, parts in islice(self._kept(), limit and limit + VOTERS_BEYOND_LIMIT)]
        self.unreadable.clear()
        return vote([found], limit, self._source.is_optional) if found else {}

    def without_source(self) -> Iterator[str]:
        """The names of the stored episodes whose recordings need not be in the source."""
        for one in self._ledger.held:
            for written in one.receipt.episodes if one.may_lack_source else ():
                facts = written.facts
                if self._form == "build":
                    yield one.entry.shelf + facts["id"]
                elif self._form == "tfrecord":
                    yield placed_path(one.entry, facts["path"], facts.get("part", ""))
                else:
                    part = range_suffix(json.loads(facts["origin"])) if "origin" in facts else facts.get("part", "")
                    yield f"episode_{one.entry.number}{part}"

    def _kept(self) -> Iterator[tuple[Entry, list[Episode]]]:
        for entry, read in self._source.read_each(self._entries):
            try:
                parts = list(map(self._fitted, self._curate(read())))
                if self._exporter:
                    parts = [self._as_lerobot(self._exporter, part) for part in parts]
            except Filtered:
                continue
            except Exception as error:
                self.unreadable[entry.id] = cause_of(error)
                continue
            yield entry, parts

    def _fitted(self, episode: Episode) -> Episode:
        if not self._fields:
            return episode
        if odd := misfit(fields_of(episode), self._fields, self._source.is_optional):
            raise BadEpisode(odd)
        columns = {key: column for key, column in episode.columns.items() if key in self._fields}
        cameras = {key: camera for key, camera in episode.cameras.items() if key in self._fields}
        return replace(episode, columns=columns, cameras=cameras)

    def _curate(self, episode: Episode) -> Iterator[Episode]:
        if self._exporter:
            return self._exporter.curate(episode)
        return self._source.curate(episode, as_builder=self._form in ("build", "video"))

    def __iter__(self) -> Iterator[tuple[str, Episode]]:
        """Each episode in its stored form, with the name under which the output's reader knows it."""
        kept = 0
        for entry, parts in self._kept():
            for part in parts:
                suffix = range_suffix(part.metadata)
                if self._form == "build":
                    yield entry.shelf + part.id, as_demonstration(part)
                elif self._form == "tfrecord":
                    yield placed_path(entry, record_path(self._source.kind, part), suffix), self._as_records(part)
                else:
                    yield f"episode_{entry.number}{suffix}", self._as_video(part) if self._form == "video" else part
            kept += not any(part.id in self.unreadable for part in parts)  # the caller adds those with broken pictures
            if kept == self._source.options.limit:
                return

    def _as_records(self, episode: Episode) -> Episode:
        if self._source.kind not in ("agilex", "bridge"):
            return episode
        unused = "observation/effort" if self._source.kind == "agilex" else "observation/qvel"
        columns = {key: column for key, column in episode.columns.items() if key not in (unused, *STEP_FIELDS)}
        text = [*episode.metadata.get("recorded_instruction", ()), episode.columns[TASK][0]][0]
        columns |= {TASK: repeated_text(text, len(episode)), "is_last": np.arange(len(episode)) == len(episode) - 1}
        cameras = {key: camera for key, camera in episode.cameras.items() if camera.is_colour and "depth" not in key}
        return replace(episode, columns=columns, cameras=cameras)

    def _as_video(self, episode: Episode) -> Episode:
        cameras = {video_name(self._source.kind, key): one for key, one in episode.cameras.items() if one.is_colour}
        folder = episode.metadata.get("recording_folderpath", str(PurePosixPath(episode.source).parent))
        return Episode(
            episode.id, episode.source, {}, cameras, {"captions": captions(episode), "recording_folder": folder}
        )

    @staticmethod
    def _as_lerobot(exporter: LeRobotExporter, episode: Episode) -> Episode:
        table = exporter.mapping.apply(episode)
        metadata = {key: value for key, value in episode.metadata.items() if key == "source_steps"}
        return replace(
            episode,
            columns=table.columns | {"task": np.array(table.tasks, object)},
            cameras=table.cameras,
            metadata=metadata,
        )
