"""What a LeRobot dataset says about itself under `meta/`."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from robo_datasets.errors import ConversionError
from robo_datasets.io.storage.paths import AnyPath, stays_inside, walk
from robo_datasets.io.text import read_description

INFO_FILE = "meta/info.json"
BOOKKEEPING = ("timestamp", "frame_index", "episode_index", "index", "task_index")
IMAGES, DEPTH = "observation.images.", "observation.depth."
_VERSIONS = ("v2.0", "v2.1", "v3.0")

Row = dict[str, Any]


def is_depth(feature: Mapping[str, Any]) -> bool:
    details = feature.get("info") or {}
    return bool(details.get("is_depth_map") or details.get("video.is_depth_map"))


@dataclass(frozen=True)
class LeRobotFolder:
    """Its methods raise ValueError, KeyError, TypeError or OSError where the metadata is broken."""

    path: AnyPath
    info: dict[str, Any]

    @classmethod
    def read(cls, path: AnyPath) -> "LeRobotFolder":
        info = read_description(path / INFO_FILE)
        if info.get("codebase_version") not in _VERSIONS:
            raise ConversionError(f"{path} is LeRobot {info.get('codebase_version')}; expected {', '.join(_VERSIONS)}")
        if not (
            isinstance(info.get("features"), dict) and isinstance(info.get("fps"), int | float) and info["fps"] > 0
        ):
            raise ConversionError(f"{path / INFO_FILE} needs `features` and a positive `fps`")
        return cls(path, info)

    @property
    def is_packed(self) -> bool:
        return bool(self.info["codebase_version"] == "v3.0")

    @property
    def video_keys(self) -> list[str]:
        return [key for key, feature in self.info["features"].items() if feature["dtype"] == "video"]

    @property
    def tasks_file(self) -> str:
        return "meta/tasks.parquet" if self.is_packed else "meta/tasks.jsonl"

    def rows(self, name: str) -> Iterator[Row]:
        """Of a parquet or JSON Lines file, without the statistics."""
        if name.endswith(".jsonl"):
            yield from (json.loads(line) for line in (self.path / name).read_bytes().splitlines() if line.strip())
            return
        import pyarrow.parquet as pq

        with (self.path / name).open("rb") as file:
            parquet = pq.ParquetFile(file)
            columns = [column for column in parquet.schema_arrow.names if not column.startswith("stats/")]
            yield from parquet.read(columns, use_threads=False).to_pylist()

    def episodes(self) -> list[Row]:
        """In the order in which they are stored."""
        if not self.is_packed:
            return list(self.rows("meta/episodes.jsonl"))
        names = [name for name in walk(self.path / "meta/episodes") if name.endswith(".parquet")]
        return [row for name in names for row in self.rows(f"meta/episodes/{name}")]

    def tasks(self) -> dict[int, str]:
        # Some releases store the text as pandas' unnamed index.
        rows = self.rows(self.tasks_file)
        return {row["task_index"]: row["task"] if "task" in row else row["__index_level_0__"] for row in rows}

    def data_file(self, episode: Row) -> str:
        return self._file(self.info["data_path"], episode, "data")

    def video(self, episode: Row, key: str) -> tuple[str, int]:
        """The file, and the episode's first frame in it."""
        start = episode[f"videos/{key}/from_timestamp"] if self.is_packed else 0
        return self._file(self.info["video_path"], episode, f"videos/{key}", key), round(start * self.info["fps"])

    def _file(self, template: str, episode: Row, prefix: str, key: str = "") -> str:
        if self.is_packed:
            place = {name: int(episode[f"{prefix}/{name}"]) for name in ("chunk_index", "file_index")}
        else:
            index = int(episode["episode_index"])
            place = {"episode_index": index, "episode_chunk": index // self.info["chunks_size"]}
        # Not `str.format`, whose fields can reach into objects and ask for any width.
        name = re.sub(
            r"\{(\w+)(?::(0?[0-9]?d))?\}", lambda m: format({"video_key": key, **place}[m[1]], m[2] or ""), template
        )
        if not stays_inside(name):
            raise ValueError(f"{name!r} lies outside the dataset")
        return name
