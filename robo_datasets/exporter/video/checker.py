"""Reads a video export back."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from robo_datasets.core.dataset import Dataset
from robo_datasets.core.episode import Episode, part_suffix
from robo_datasets.core.info import Info
from robo_datasets.core.problems import Problems
from robo_datasets.core.source import Entry, Format, Reader, Source
from robo_datasets.errors import ConversionError
from robo_datasets.exporter.base import numbered_name
from robo_datasets.exporter.scripts import video_name
from robo_datasets.exporter.video import exporter
from robo_datasets.exporter.video.exporter import INDEX_FILE, SOURCE_PATH, recording_folder, shown_cameras
from robo_datasets.io.media.camera import Camera
from robo_datasets.io.media.clip import Clip
from robo_datasets.io.media.facts import VideoFacts
from robo_datasets.io.storage.paths import AnyPath, stays_inside, walk
from robo_datasets.io.text import read_text
from robo_datasets.jobs.checker import Checker, FileCheck
from robo_datasets.jobs.target import Plan
from robo_datasets.options import InputOptions, LeRobotOptions

_NAME = re.compile(r"[^/]+/(episode_(\d+)(?:_steps_\d+-\d+)?(?:_part(?:_\d+)+)?)_(.+)_camera\.mp4", re.DOTALL)


class VideoExport(Source):
    name = "video"
    format = Format(expected=f"entries in {INDEX_FILE}")

    def __init__(self, root: AnyPath, options: InputOptions) -> None:
        super().__init__(root, options)
        self.rows: dict[str, list[dict[str, Any]]] = {}  # by episode
        try:
            for row in json.loads(read_text(self.root / INDEX_FILE)):
                if not (found := _NAME.fullmatch(row["path"])) or not stays_inside(row["path"]):
                    raise ValueError(f"has the path {row['path']!r}; expected FOLDER/episode_N_NAME_camera.mp4")
                self.rows.setdefault(found[1], []).append(row | {"camera": found[3], "number": int(found[2])})
                self.fps = row.get("fps")
        except (ValueError, KeyError, TypeError) as error:
            raise ConversionError(f"{self.root / INDEX_FILE} is not an index of videos: {error}") from None

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"rows": {}}  # each entry brings its own

    @classmethod
    def holds(cls, folder: AnyPath) -> bool:
        return (folder / INDEX_FILE).exists()

    def info(self) -> Info:
        return replace(super().info(), format="video export")

    def entries(self) -> list[Entry]:
        return [self._entry(name, rows) for name, rows in self.rows.items()]

    def _entry(self, name: str, rows: list[dict[str, Any]]) -> Entry:
        file, number = rows[0]["path"], rows[0]["number"]
        size = sum(self.stamp(path)[0] for path in {row["path"] for row in rows})
        return Entry(id=name, file=file, number=number, stamp=(), size=size, path=name, place="", payload=rows)

    @contextmanager
    def open(self, file: str) -> Iterator[Reader]:
        yield self._episode

    def _episode(self, entry: Entry) -> Episode:
        rows, cameras = entry.payload, {}
        for name, path in {row["camera"]: self.root / row["path"] for row in rows}.items():
            facts = VideoFacts.of(path)
            cameras[name] = Camera(name, "raw", (*facts.size, 3), range(facts.frames), Clip(path, 0, facts.fps))
        captions = list(dict.fromkeys(text for row in rows for text in row["cap"]))
        metadata = {key: rows[0][key] for key in ("recording_folder", SOURCE_PATH, "split") if key in rows[0]}
        return Episode(entry.id, entry.id, {}, cameras, {"captions": captions} | metadata)


class VideoChecker(Checker):
    stored: VideoExport

    def plan(self, dataset: Dataset, settings: Mapping[str, Any], options: LeRobotOptions) -> Plan:
        return exporter.plan(dataset)

    def expected(self, info: Info, entry: Entry, episode: Episode) -> tuple[str, Episode]:
        cameras = {video_name(info.kind, key): camera for key, camera in shown_cameras(episode).items()}
        metadata = {
            "captions": episode.captions,
            "recording_folder": recording_folder(episode),
            SOURCE_PATH: episode.source,
        }
        metadata |= {"split": entry.split} if self.is_divided else {}
        name = numbered_name(entry, part_suffix(episode.metadata))
        return name, replace(episode, columns={}, cameras=cameras, metadata=metadata)

    def comparable(self, entry: Entry, noted: Any, episode: Episode, expected: Episode) -> Episode:
        """The first release's index names no source file."""
        return replace(episode, metadata={SOURCE_PATH: expected.source} | dict(episode.metadata))

    def name_of(self, entry: Entry, facts: Mapping[str, Any]) -> str:
        return numbered_name(entry, facts.get("part", ""))

    def check_files(self, problems: Problems) -> list[FileCheck]:
        """The index against the files."""
        listed = {row["path"] for rows in self.stored.rows.values() for row in rows}
        for file in walk(self.stored.root):
            if file.endswith(".mp4") and file not in listed:
                problems.add(file, INDEX_FILE, "has no entry for this video")
        checks = []
        for rows in self.stored.rows.values():
            captions = list(dict.fromkeys(tuple(row["cap"]) for row in rows))
            for path in dict.fromkeys(row["path"] for row in rows):
                own = [row for row in rows if row["path"] == path]
                problems.expect(path, "cap", [tuple(row["cap"]) for row in own], captions, "the list of its entries")
                checks.append(FileCheck(path, "", partial(_check_video, self.stored.root / path, own)))
        return checks


def _check_video(video: AnyPath, rows: list[dict[str, Any]], problems: Problems) -> None:
    facts = VideoFacts.of(video)
    size = dict(zip(("height", "width"), facts.size, strict=True))
    found = {"num_frames": facts.frames, "fps": facts.fps, "resolution": size}
    for row, key in ((row, key) for row in rows for key in found if key in row):
        problems.expect(row["path"], key, found[key], round(row[key], 4) if key == "fps" else row[key], "the video's")
