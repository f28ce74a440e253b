"""Reads a LeRobot dataset as episodes."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from robo_datasets.core.captions import TASK
from robo_datasets.core.episode import Episode
from robo_datasets.core.fields import TEXT, Field
from robo_datasets.core.info import Info, Label, paths_of
from robo_datasets.core.source import Entry, Reader, Source
from robo_datasets.errors import BadEpisode, ConversionError
from robo_datasets.io.lerobot import BOOKKEEPING, INFO_FILE, LeRobotFolder
from robo_datasets.io.media.camera import Camera, sniff
from robo_datasets.io.storage.paths import AnyPath, stamp
from robo_datasets.options import InputOptions
from robo_datasets.sources.lerobot.features import field_of

if TYPE_CHECKING:
    from robo_datasets.sources.lerobot.rows import Rows


@lru_cache(maxsize=4)
def _tasks(path: AnyPath, _stamp: object) -> dict[int, str]:
    return LeRobotFolder.read(path).tasks()


class LeRobotSource(Source):
    name = "lerobot"

    def __init__(self, root: AnyPath, options: InputOptions) -> None:
        super().__init__(root, options)
        self.folder = LeRobotFolder.read(self.root)
        self.fps, self.robot_type = self.folder.info["fps"], self.folder.info.get("robot_type")
        with self._explained():
            found = {key: field_of(key, feature) for key, feature in self.folder.info["features"].items()}
        self._fields = {key: field for key, field in found.items() if field and key not in BOOKKEEPING}
        self.paths = paths_of(list(self._fields))  # by LeRobot key
        self._unsupported = [key for key, field in found.items() if not field]

    @classmethod
    def expected(cls) -> str:
        return "episodes under meta/"

    def info(self) -> Info:
        features, labels = self.folder.info["features"], {}
        for key, path in self.paths.items():
            unit = (features[key].get("info") or {}).get("depth_unit")
            labels[path] = Label(key, features[key].get("names"), unit)
        details = [features[key].get("info") or features[key].get("video_info") or {} for key in self.folder.video_keys]
        codecs = {one.get("video.codec") for one in details}
        return replace(
            super().info(),
            format=f"lerobot {self.folder.info['codebase_version']}",
            fields={self.paths[key]: field for key, field in self._fields.items()} | {TASK: Field(TEXT)},
            labels=labels,
            video_codec=codecs.pop() if codecs in ({"h264"}, {"av1"}) else None,
        )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ConversionError(f"{self.root / 'meta'} does not describe a LeRobot dataset: {cause}") from None

    def entries(self) -> list[Entry]:
        stamp_of, entries = lru_cache(maxsize=None)(lambda name: stamp(self.root / name)), []
        with self._explained():
            self.folder.tasks()
            episodes = sorted(self.folder.episodes(), key=lambda episode: episode["episode_index"])
            videos = [key for key in self.folder.video_keys if key in self.paths]
            for episode in episodes:
                number, file = int(episode["episode_index"]), self.folder.data_file(episode)
                clips = {key: self.folder.video(episode, key) for key in videos}
                names = [self.folder.tasks_file, INFO_FILE, file, *(name for name, _ in clips.values())]
                origin = json.loads(episode.get("source_metadata") or "{}") | {"episode_index": number}
                origin["file_path"] = episode.get("source_path") or f"episode_{number}"
                place = {"length": int(episode["length"]), "clips": clips, "origin": origin}
                size = place["length"] * len(self._fields) * 10_000
                stamps = (*map(stamp_of, names), json.dumps(place))  # `_episode` needs the first and the last
                entries.append(
                    Entry(
                        id=f"episode_{number}",
                        file=file,
                        number=number,
                        stamp=stamps,
                        item=number,
                        size=size,
                        path=origin["file_path"],
                    )
                )
            if len({entry.id for entry in entries}) < len(entries):
                raise ValueError("an episode is listed twice")
        return entries

    def content_of(self, episode: Episode) -> str:
        """Without pictures: lerobot's editor encodes videos again."""
        return super().content_of(replace(episode, cameras={}))

    def locate(self, entry: Entry) -> str:
        return f"episode {entry.number}"

    @contextmanager
    def open(self, file: str) -> Iterator[Reader]:
        from robo_datasets.sources.lerobot.rows import Rows

        with (self.root / file).open("rb") as opened:
            rows = Rows(opened)
            yield lambda entry: self._episode(entry, rows)

    def _episode(self, entry: Entry, rows: "Rows") -> Episode:
        place = json.loads(entry.stamp[-1])
        table = rows.of_episode(entry.number, place["length"])
        columns, cameras = {}, {}
        for key, field in self._fields.items():
            if key in place["clips"]:
                file, first = place["clips"][key]
                cameras[self.paths[key]] = self._video(key, field, file, first, place["length"])
            elif field.is_camera:
                cameras[self.paths[key]] = _pictures(key, field, table.pictures(key))
            else:
                columns[self.paths[key]] = table.column(key, field)
        tasks = _tasks(self.root, entry.stamp[0])
        numbers = table.column("task_index", Field("int64")).tolist()
        if unknown := set(numbers) - tasks.keys():
            raise BadEpisode(f"task_index {min(unknown)} is not in {self.folder.tasks_file}")
        columns[TASK] = np.array([tasks[number] for number in numbers], object)
        warnings = {f"{key} left out: its feature type is not supported" for key in self._unsupported}
        clock = np.arange(place["length"]) / self.folder.info["fps"]
        if not np.allclose(table.column("timestamp", Field("float64")), clock, rtol=1e-6, atol=1e-4):
            warnings.add("timestamps that are not frame / fps left out")
        metadata: dict[str, Any] = {"captions": []} | place["origin"]
        episode = Episode(entry.id, metadata["file_path"], columns, cameras, metadata, warnings)
        return episode.with_metadata(captions=episode.captions)

    def _video(self, key: str, field: Field, file: str, first: int, length: int) -> Camera:
        from robo_datasets.io.media.clip import Clip

        height, width, _ = field.shape
        clip = Clip(self.root / file, first, self.folder.info["fps"])
        return Camera(key, "raw", (height, width, 3), range(length), clip)


def _pictures(key: str, field: Field, files: list[bytes]) -> Camera:
    height, width, channels = field.shape
    return Camera.of(key, sniff(key, files[0])[0], (height, width, channels), files, field.dtype)
