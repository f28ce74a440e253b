"""Reads a video export back, and measures any video from its packets."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from robo_datasets.core.episode import Episode
from robo_datasets.core.problems import Problems
from robo_datasets.core.source import Entry, Reader, Source
from robo_datasets.errors import BadEpisode, ConversionError
from robo_datasets.io.media.camera import Camera
from robo_datasets.io.media.clip import Clip
from robo_datasets.io.storage.paths import AnyPath, stamp, stays_inside, walk
from robo_datasets.io.text import read_text
from robo_datasets.options import InputOptions

INDEX_FILE = "index.json"
_NAME = re.compile(r"[^/]+/(episode_(\d+)(?:_steps_\d+-\d+)?)_(.+)_camera\.mp4", re.DOTALL)


@dataclass(frozen=True)
class VideoFacts:
    frames: int
    fps: float
    size: tuple[int, int]

    @classmethod
    def of(cls, path: AnyPath) -> "VideoFacts":
        """Raises BadEpisode unless its frames come at a constant rate from time 0."""
        with Clip(path, 0, 1).opened() as (container, stream):
            assert stream.time_base
            packets = [packet for packet in container.demux(stream) if packet.pts is not None]
            times = np.sort([float((packet.pts or 0) * stream.time_base) for packet in packets])
            if not packets or len(packets) < stream.frames or any(packet.is_corrupt for packet in packets):
                raise BadEpisode(f"is cut short: it has {len(packets)} of its {stream.frames} frames")
            fps = (len(times) - 1) / times[-1] if times[-1] > 0 else float(stream.average_rate or 1)
            if np.abs(times - np.arange(len(times)) / fps).max() > 1e-4:
                raise BadEpisode(f"its frames do not come at a constant rate from 0 s: the first are at {times[:4]}")
            return cls(len(times), round(float(fps), 4), (stream.codec_context.height, stream.codec_context.width))


class VideoExport(Source):
    kind = "video"
    expected = f"entries in {INDEX_FILE}"

    def __init__(self, root: AnyPath, options: InputOptions) -> None:
        super().__init__(root, options)
        self._rows: dict[str, list[dict[str, Any]]] = {}  # by episode
        try:
            for row in json.loads(read_text(self.root / INDEX_FILE)):
                if not (found := _NAME.fullmatch(row["path"])) or not stays_inside(row["path"]):
                    raise ValueError(f"has the path {row['path']!r}; expected FOLDER/episode_N_NAME_camera.mp4")
                self._rows.setdefault(found[1], []).append(row | {"camera": found[3], "number": int(found[2])})
                self.usual_fps = row.get("fps")
        except (ValueError, KeyError, TypeError) as error:
            raise ConversionError(f"{self.root / INDEX_FILE} is not an index of videos: {error}") from None

    def entries(self) -> list[Entry]:
        return [
            Entry(name, rows[0]["path"], 0, rows[0]["number"], "train", (), stamp(self.root / rows[0]["path"])[0], name)
            for name, rows in self._rows.items()
        ]

    @contextmanager
    def open(self, file: str) -> Iterator[Reader]:
        yield self._episode

    def _episode(self, entry: Entry) -> Episode:
        rows, cameras = self._rows[entry.id], {}
        for name, path in {row["camera"]: self.root / row["path"] for row in rows}.items():
            facts = VideoFacts.of(path)
            cameras[name] = Camera(name, "raw", (*facts.size, 3), range(facts.frames), Clip(path, 0, facts.fps))
        captions = list(dict.fromkeys(text for row in rows for text in row["cap"]))
        return Episode(
            entry.id, entry.id, {}, cameras, {"captions": captions, "recording_folder": rows[0]["recording_folder"]}
        )

    def check(self, problems: Problems) -> None:
        """The index against the files."""
        listed = {row["path"] for rows in self._rows.values() for row in rows}
        for file in walk(self.root):
            if file.endswith(".mp4") and file not in listed:
                problems.add(file, INDEX_FILE, "has no entry for this video")
        for rows in self._rows.values():
            captions = list(dict.fromkeys(tuple(row["cap"]) for row in rows))
            for path in dict.fromkeys(row["path"] for row in rows):
                own = [row for row in rows if row["path"] == path]
                problems.expect(path, "cap", [tuple(row["cap"]) for row in own], captions, "the list of its entries")
                with problems.reading(path):
                    facts = VideoFacts.of(self.root / path)
                    found = {
                        "num_frames": facts.frames,
                        "fps": facts.fps,
                        "resolution": dict(zip(("height", "width"), facts.size, strict=True)),
                    }
                    for row, key in ((row, key) for row in own for key in found if key in row):
                        problems.expect(
                            path, key, found[key], round(row[key], 4) if key == "fps" else row[key], "the video's"
                        )
