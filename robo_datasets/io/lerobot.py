"""What a LeRobot dataset says about itself under `meta/`, which is often stale or written by hand."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from robo_datasets.errors import ConversionError
from robo_datasets.io.limits import MAX_FPS, MAX_TASKS, MIN_FPS
from robo_datasets.io.storage.lfs import POINTER, is_lfs_pointer
from robo_datasets.io.storage.paths import AnyPath, stays_inside, walk
from robo_datasets.io.text import read_description, read_text

if TYPE_CHECKING:
    import pyarrow.parquet as pq

FACTS_FILE, FACTS_FORMAT = "meta/robo_datasets.json", 1  # ours, for the facts that lerobot has no place for
INFO_FILE, MODALITY_FILE = "meta/info.json", "meta/modality.json"
STATISTICS_FILE = "meta/stats.json"
# What GR00T and openpi's script compute of a dataset and write into it. GR00T never looks whether it still holds.
CACHED_STATISTICS = ("meta/relative_stats.json", "norm_stats.json")
_GR00T_STATISTICS = frozenset(("mean", "std", "min", "max", "q01", "q99"))
CHUNK_SIZE = 1000
DATA_PATH = {
    "v3.0": "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
    "v2.1": "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
}
VIDEO_PATH = {
    "v3.0": "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4",
    "v2.1": "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4",
}
SOURCE_IDENTITY = "source_identity"  # a column of the episodes that we write
_VERSIONS = ("v2.0", "v2.1", "v3.0")
_ROWS_AT_ONCE = 1024
_MAX_UNUSED_TASK_NUMBERS = 1_000_000
_FIELD = r"\{(\w+)(?::(0?[0-9]?d))?\}"  # of a template

Row = dict[str, Any]
Complain = Callable[[str], object]


def is_recomputed_by_gr00t(content: bytes) -> bool:
    """Whether a `STATISTICS_FILE` is N1.7's, which has fingerprints, or the one that N1.5 writes in place of that."""
    try:
        stored = json.loads(content)
        return "__fingerprints__" in stored or {frozenset(one) for one in stored.values()} == {_GR00T_STATISTICS}
    except (ValueError, AttributeError, TypeError):
        return False


def refuse(message: str) -> None:
    raise ConversionError(message)


def details_of(feature: Mapping[str, Any]) -> dict[str, Any]:
    """A camera's `info`, which older releases call `video_info`."""
    places = (feature.get("video_info"), feature.get("info"))
    return {key: value for place in places if isinstance(place, dict) for key, value in place.items()}


def is_depth(feature: Mapping[str, Any]) -> bool:
    """One mark is enough, as in lerobot, whose older releases add a false one to the `info` of every video."""
    places = [place for place in (feature, feature.get("info"), feature.get("video_info")) if isinstance(place, dict)]
    marks = [place.get(key) for place in places for key in ("is_depth_map", "video.is_depth_map")]
    return any(mark and str(mark).lower() != "false" for mark in marks)


def is_taken_for_colour(key: str) -> bool:
    """Readers of v2.1 refuse a dataset unless such a key's statistics, if it has any, are of three channels."""
    return "image" in key


def is_regular(timestamps: np.ndarray, fps: float) -> bool:
    return np.allclose(timestamps, np.arange(len(timestamps)) / fps, rtol=1e-6, atol=1e-4)


def whole_number(value: Any) -> int | None:
    """None for what is no count. pandas stores a column of counts as floats once one is missing."""
    if isinstance(value, list) and len(value) == 1:
        return whole_number(value[0])
    if isinstance(value, str) and re.fullmatch(r"[0-9]{1,15}", value):
        return int(value)
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return int(value) if is_number and 0 <= value < 2**53 and value == int(value) else None


@contextmanager
def open_parquet(path: AnyPath) -> Iterator["pq.ParquetFile"]:
    """Raises ValueError with the cause, also for what is read from it."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with path.open("rb") as file:
            yield pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
    except FileNotFoundError:
        raise ValueError("is missing") from None
    except (pa.ArrowException, OSError) as error:
        if getattr(error, "errno", None):
            raise
        raise ValueError(POINTER if is_lfs_pointer(path) else f"is not a complete parquet file ({error})") from None


@dataclass(frozen=True)
class LeRobotFolder:
    """`complain` is told of each entry that is passed over."""

    path: AnyPath
    info: dict[str, Any]
    version: str

    @classmethod
    def read(cls, path: AnyPath) -> "LeRobotFolder":
        file = path / INFO_FILE
        info = read_description(file)
        found = re.fullmatch(r"v?(\d+)(?:\.(\d+))?(?:\.\d+)*", str(info.get("codebase_version")))
        if not found or (version := f"v{found[1]}.{found[2] or 0}") not in _VERSIONS:
            expected = ", ".join(_VERSIONS)
            raise ConversionError(
                f"{file}: codebase_version is {info.get('codebase_version')!r:.60}; expected {expected}"
            )
        _require_parquet_storage(path, info)
        if not isinstance(info.get("features"), dict):
            raise ConversionError(f"{file}: features is {info.get('features')!r:.60}; expected an object. Fix it")
        fps, tasks = info.get("fps"), info.get("total_tasks")
        if isinstance(fps, bool) or not isinstance(fps, int | float) or not MIN_FPS <= fps < MAX_FPS:
            raise ConversionError(f"{file}: fps is {fps!r:.60}; expected a number from {MIN_FPS} to {MAX_FPS}. Fix it")
        if isinstance(tasks, int | float) and tasks > MAX_TASKS:
            raise ConversionError(f"{file}: total_tasks is {tasks!r:.60}; the limit is {MAX_TASKS}. Fix it")
        return cls(path, info, version)

    @property
    def fps(self) -> float:
        fps: float = self.info["fps"]
        return fps

    @property
    def is_packed(self) -> bool:
        return self.version == "v3.0"

    @property
    def features(self) -> dict[str, dict[str, Any]]:
        """A feature that is null is given as empty."""
        return {key: one if isinstance(one, dict) else {} for key, one in self.info["features"].items()}

    @property
    def video_keys(self) -> list[str]:
        return [key for key, feature in self.features.items() if feature.get("dtype") == "video"]

    @property
    def tasks_file(self) -> str:
        usual, other = ("meta/tasks.parquet", "meta/tasks.jsonl")[:: 1 if self.is_packed else -1]
        return other if not (self.path / usual).exists() and (self.path / other).exists() else usual

    @property
    def episodes_place(self) -> str:
        return "meta/episodes" if self.is_packed else "meta/episodes.jsonl"

    def rows(self, name: str, complain: Complain = refuse, *, with_statistics: bool = False) -> Iterator[Row]:
        """The rows of a parquet or JSON Lines file."""
        try:
            if name.endswith(".jsonl"):
                yield from _json_lines(name, read_text(self.path / name), complain)
                return
            with open_parquet(self.path / name) as parquet:
                keys = [key for key in parquet.schema_arrow.names if with_statistics or not key.startswith("stats/")]
                for batch in parquet.iter_batches(_ROWS_AT_ONCE, columns=keys, use_threads=False):
                    yield from batch.to_pylist()
        except ValueError as error:
            way_out = "" if str(error) == POINTER else ". Copy or download it again"
            raise ConversionError(f"{self.path / name} {error}{way_out}") from None

    def episode_files(self) -> list[str]:
        place = self.path / self.episodes_place
        if not self.is_packed:
            return [self.episodes_place] if place.exists() else []
        return [f"meta/episodes/{name}" for name in walk(place) if name.endswith(".parquet")] if place.is_dir() else []

    def episodes(self, complain: Complain = refuse, *, with_statistics: bool = False) -> Iterator[Row]:
        """The episodes' rows, in the order in which they are stored."""
        for name in self.episode_files():
            yield from self.rows(name, complain, with_statistics=with_statistics)

    def tasks(self, complain: Complain = refuse) -> dict[int, str]:
        """Each task's text by its number, in the order in which they are stored."""
        file, tasks = self.tasks_file, dict[int, str]()
        for position, row in enumerate(self.rows(file, complain)):
            number = whole_number(row.get("task_index", position))
            text = row.get("task", row.get("__index_level_0__"))  # some releases store it as pandas' unnamed index
            if number is None:
                complain(f"{file}: entry {position + 1} has the task_index {row['task_index']!r:.60}, and is left out")
            elif not isinstance(text, str):
                complain(f"{file}: task {number} is {text!r:.60}, which is not text, and is left out")
            else:
                if tasks.get(number, text) != text:
                    complain(f"{file} lists task {number} twice; the later text is used")
                tasks[number] = text
        if (highest := max(tasks, default=0)) > len(tasks) + _MAX_UNUSED_TASK_NUMBERS:
            raise ConversionError(
                f"{self.path / file} has the task_index {highest} among {len(tasks)} tasks; "
                f"the limit is {_MAX_UNUSED_TASK_NUMBERS} unused numbers. Number the tasks from 0"
            )
        return tasks

    def data_file(self, episode: Row) -> str:
        """Raises ValueError, with the entry, if the episode's row does not tell."""
        return self._file("data_path", DATA_PATH, episode, "data")

    def video_file(self, episode: Row, key: str) -> str:
        """Raises ValueError as `data_file` does."""
        return self._file("video_path", VIDEO_PATH, episode, f"videos/{key}", key)

    def _file(self, setting: str, usual: Mapping[str, str], episode: Row, prefix: str, key: str = "") -> str:
        given, index = self.info.get(setting), whole_number(episode["episode_index"]) or 0
        template = given if isinstance(given, str) and given else usual["v3.0" if self.is_packed else "v2.1"]
        chunk = index // (whole_number(self.info.get("chunks_size")) or CHUNK_SIZE)
        known: dict[str, int | str] = {"video_key": key, "episode_index": index, "episode_chunk": chunk}

        def fill(field: re.Match[str]) -> str:
            name, form = field.groups("")
            if name in known:
                return key if name == "video_key" else format(known[name], form)
            if name not in ("chunk_index", "file_index"):
                raise ConversionError(f"{self.path / INFO_FILE}: {setting} has the unknown part {field[0]}. Fix it")
            value = episode.get(f"{prefix}/{name}", None if self.is_packed else chunk)
            if (number := whole_number(value)) is None:
                raise ValueError(f"{self.episodes_place}: {prefix}/{name} is {value!r:.60}; expected a number")
            return format(number, form)

        # Not `str.format`, whose fields can reach into objects and ask for any width.
        name = re.sub(_FIELD, fill, template).removeprefix("./")
        if not stays_inside(name):
            raise ConversionError(f"{self.path / INFO_FILE}: {setting} gives {name!r}, which lies outside the dataset")
        return name


def _require_parquet_storage(path: AnyPath, info: Mapping[str, Any]) -> None:
    storage = info.get("storage_format") or "lerobot"
    if storage == "lerobot" and (path / "frames.lance").is_dir() and not (path / "data").is_dir():
        storage = "lance"
    if storage != "lerobot":
        name = "the Lance storage format" if storage == "lance" else f"the storage format {storage!r:.60}"
        raise ConversionError(
            f"{path} is a LeRobot dataset in {name} (storage_format in {INFO_FILE}), and only parquet and video "
            "files are read. Pass the dataset that it was made from, or read it with lerobot through "
            "robo_datasets.from_episodes"
        )


def _json_lines(name: str, text: str, complain: Complain) -> Iterator[Row]:
    for number, line in enumerate(text.split("\n"), start=1):
        if not line.strip():
            continue
        try:
            row = json.loads(line)
        except (ValueError, RecursionError):
            row = None
        if isinstance(row, dict):
            yield row
        else:
            complain(f"{name}: line {number} is not a JSON object")
