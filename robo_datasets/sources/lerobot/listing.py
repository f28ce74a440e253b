"""Which episodes a LeRobot dataset has, and in which files. Where `meta/` and the files disagree, the files count."""

import json
import math
import re
from bisect import bisect_right
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np

from robo_datasets.io.lerobot import INFO_FILE, SOURCE_IDENTITY, LeRobotFolder, Row, open_parquet, whole_number
from robo_datasets.io.storage.paths import walk
from robo_datasets.io.text import parse_object, some_of

_KNOWN_FIELDS = (
    "episode_index", "tasks", "length", "dataset_from_index", "dataset_to_index",
    "source_path", "source_split", "source_index", "source_metadata", SOURCE_IDENTITY,
)  # fmt: skip
_KNOWN_PREFIXES = ("data/", "videos/", "meta/", "stats/", "__index_level_")
_SHOWN = 5


@dataclass(frozen=True)
class Stretch:
    """The part of a video file that `meta/` gives to an episode, in seconds."""

    file: str
    start: float = 0
    end: float | None = None
    next_start: float = math.inf  # of another episode in that file


@dataclass(frozen=True)
class Listed:
    number: int
    file: str
    length: int | None  # as `meta/` states it
    tasks: list[str]  # likewise
    origin: dict[str, Any]  # what one of our exports noted of the recording
    further_fields: dict[str, Any]
    split: str = "train"
    fault: str | None = None
    identity: str | None = None
    videos: dict[str, Stretch | str] = field(default_factory=dict)  # or why that is not known


def some(items: list[Any]) -> str:
    return some_of(list(map(str, items)), _SHOWN)


class Listing:
    """`disagreements` has what was found to be stale on the way."""

    def __init__(self, folder: LeRobotFolder) -> None:
        self._folder, self._place = folder, folder.episodes_place
        self.disagreements: list[str] = []
        self._rows = self._rows_by_number()
        files = self._packed_files() if folder.is_packed else self._own_files()
        if unlisted := sorted(files.keys() - self._rows.keys()):
            self.disagreements.append(f"{self._place} lacks episode {some(unlisted)}; the data has it, so it is read")
        splits = self._splits(sorted(files))
        if set(splits.values()) <= {"train"}:
            splits = self._splits_of_rows() or splits
        self.episodes = [self._listed(number, *files[number], splits.get(number, "train")) for number in sorted(files)]
        self._check_totals()

    def _rows_by_number(self) -> dict[int, Row]:
        rows: dict[int, Row] = {}
        for position, row in enumerate(self._folder.episodes(self.disagreements.append)):
            if (number := whole_number(row.get("episode_index"))) is None:
                found = f"{row.get('episode_index')!r:.60}"
                self.disagreements.append(f"{self._place}: entry {position + 1} has the episode_index {found}")
                continue
            if number in rows:
                self.disagreements.append(f"{self._place} lists episode {number} twice; the later entry is used")
            rows[number] = row
        return rows

    @cached_property
    def files(self) -> list[str]:
        return list(walk(self._folder.path))

    @cached_property
    def _data_files(self) -> list[str]:
        return [name for name in self.files if name.startswith("data/") and name.endswith(".parquet")]

    @cached_property
    def _existing(self) -> set[str]:
        return set(self.files)

    def _own_files(self) -> dict[int, tuple[str, str | None]]:
        """Each episode's data file and fault, where the file has the episode's number in its name."""
        files = {number: self._folder.data_file(row) for number, row in self._rows.items()}
        moved, stray = [], []
        for name in sorted(set(self._data_files) - set(files.values())):
            found = re.search(r"episode_?([0-9]{1,15})\.parquet$", name)
            if not found or files.get(number := int(found[1])) in self._existing:
                stray.append(name)
                continue
            moved += [number] if number in files else []
            files[number] = name
        if moved:
            self.disagreements.append(f"{INFO_FILE}: data_path does not lead to episode {some(moved)}, found by name")
        if stray:
            self.disagreements.append(f"{some(stray)} left out: no episode has such a file")
        return {number: (file, None) for number, file in files.items()}

    def _packed_files(self) -> dict[int, tuple[str, str | None]]:
        """As `_own_files`, where a file holds many episodes. The rows in the files count, as they do for lerobot."""
        stated = {}
        for number, row in self._rows.items():
            with suppress(ValueError):
                stated[number] = self._folder.data_file(row)
        holders, unreadable = self._holders(sorted({*self._data_files, *stated.values()}))
        files: dict[int, tuple[str, str | None]] = {}
        moved, repeated = [], []
        for number in sorted(holders.keys() | self._rows.keys()):
            counts, file = holders.get(number, {}), stated.get(number, self._place)
            if not counts:
                fault = None if file in unreadable else f"{self._place} lists it, and no data file has its rows"
                files[number] = file, fault
                continue
            if file not in counts:
                moved += [number] if number in self._rows else []
                file = next(iter(counts))
            is_whole = len(counts) == 1 or counts[file] == whole_number(self._rows.get(number, {}).get("length"))
            repeated += [number] if is_whole and len(counts) > 1 else []
            files[number] = file, None if is_whole else f"its rows lie in {' and '.join(counts)}; expected one file"
        if moved:
            self.disagreements.append(f"{self._place}: data/file_index is wrong for episode {some(moved)}")
        if repeated:
            self.disagreements.append(f"further rows of episode {some(repeated)} left out: they lie in other files")
        used = {file for file, _ in files.values()}
        self.disagreements += [f"{name} {cause}" for name, cause in unreadable.items() if name not in used]
        return files

    def _holders(self, files: list[str]) -> tuple[dict[int, dict[str, int]], dict[str, str]]:
        """The number of each episode's rows in each file, and the fault of each file that does not tell."""
        from robo_datasets.sources.lerobot.rows import episode_numbers

        holders: dict[int, dict[str, int]] = defaultdict(dict)
        unreadable = {}
        for name in files:
            try:
                with open_parquet(self._folder.path / name) as parquet:
                    numbers = episode_numbers(parquet)
                if numbers is None:
                    raise ValueError("has no column episode_index that holds numbers")
            except (ValueError, OSError) as error:
                unreadable[name] = str(error)
                continue
            for number, count in zip(*np.unique(numbers, return_counts=True), strict=True):
                holders[int(number)][name] = int(count)
        return holders, unreadable

    def _splits(self, numbers: list[int]) -> dict[int, str]:
        stated = self._folder.info.get("splits")
        splits: dict[int, str] = {}
        for name, span in stated.items() if isinstance(stated, dict) else ():
            found = re.fullmatch(r"\s*([0-9]{0,15})\s*:\s*([0-9]{0,15})\s*", str(span))
            said = f"{INFO_FILE}: the split {name} is {span!r:.60}"
            if not found or not _is_split(name):
                self.disagreements.append(f"{said}; expected a plain name and a range such as '0:50'. It is left out")
                continue
            start, stop = int(found[1] or 0), int(found[2] or max(numbers, default=0) + 1)
            members = numbers[bisect_right(numbers, start - 1) : bisect_right(numbers, stop - 1)]
            if stop > max(numbers, default=0) + 1:
                self.disagreements.append(f"{said}, and the last episode is {max(numbers, default='none')}")
            if any(number in splits for number in members):
                self.disagreements.append(f"{said}, which overlaps an earlier split; the earlier one is used")
            splits = {**dict.fromkeys(members, str(name)), **splits}
        if splits and (rest := [number for number in numbers if number not in splits]):
            self.disagreements.append(f"{INFO_FILE}: no split has episode {some(rest)}, which counts as train")
        return splits

    def _splits_of_rows(self) -> dict[int, str]:
        """`info.json` can state only ranges, so where our export interleaves splits, the episodes' rows tell them."""
        noted = {number: row.get("source_split") for number, row in self._rows.items()}
        splits = {number: name for number, name in noted.items() if isinstance(name, str) and _is_split(name)}
        runs = [name for name, _ in groupby(splits[number] for number in sorted(splits))]
        return splits if len(runs) > len(set(runs)) else {}

    def _listed(self, number: int, file: str, fault: str | None, split: str) -> Listed:
        row = self._rows.get(number, {})
        tasks = row.get("tasks") if isinstance(row.get("tasks"), list) else [row.get("tasks")]
        further = {
            key: value for key, value in row.items() if not (key in _KNOWN_FIELDS or key.startswith(_KNOWN_PREFIXES))
        }
        origin: dict[str, Any] = {}
        if noted := row.get("source_metadata"):
            try:
                origin = parse_object(noted if isinstance(noted, str) else json.dumps(noted, default=str))
            except ValueError:
                origin = {"source_metadata": noted}
        origin |= {"episode_index": number, "file_path": str(row.get("source_path") or f"episode_{number}")}
        texts = [task for task in tasks or () if isinstance(task, str)]
        identity = row.get(SOURCE_IDENTITY) if isinstance(row.get(SOURCE_IDENTITY), str) else None
        return Listed(number, file, whole_number(row.get("length")), texts, origin, further, split, fault, identity)

    def _check_totals(self) -> None:
        lengths = [one.length for one in self.episodes if one.length is not None]
        found = {"total_episodes": len(self.episodes)}
        if len(lengths) == len(self.episodes):
            found["total_frames"] = sum(lengths)
        for name, count in found.items():
            if (stated := self._folder.info.get(name)) != count:
                self.disagreements.append(f"{INFO_FILE}: {name} is {stated!r:.60}, and the episodes make {count}")

    def stretches(self, key: str) -> list[Stretch | str] | None:
        """Each episode's stretch of this camera's video, or why it is unknown. None if no episode has a video."""
        found = [self._stretch(one.number, key) for one in self.episodes]
        known = [one for one in found if isinstance(one, Stretch)]
        if not (any(one.file in self._existing for one in known) or self._videos_of(key)):
            return None
        starts = defaultdict(list)
        for one in sorted(known, key=lambda one: one.start):
            starts[one.file].append(one.start)

        def bounded(one: Stretch) -> Stretch:
            later = bisect_right(starts[one.file], one.start)
            return replace(one, next_start=starts[one.file][later]) if later < len(starts[one.file]) else one

        return [bounded(one) if isinstance(one, Stretch) else one for one in found]

    @cached_property
    def _videos(self) -> dict[str, dict[str, str]]:
        """The path of each video file by its name, by the folders above it."""
        videos: dict[str, dict[str, str]] = defaultdict(dict)
        for path in (name for name in self.files if name.startswith("videos/")):
            *folders, name = path.split("/")[1:]
            for folder in (folder for folder in folders if not folder.startswith("chunk-")):
                videos[folder][name] = path
        return dict(videos)

    def _videos_of(self, key: str) -> dict[str, str]:
        return self._videos.get(key, {})

    @property
    def cameras_with_files(self) -> list[str]:
        return list(self._videos)

    def _stretch(self, number: int, key: str) -> Stretch | str:
        row = self._rows.get(number, {"episode_index": number})
        try:
            file = self._folder.video_file(row, key)
        except ValueError as error:
            return str(error)
        if not self._folder.is_packed:
            is_there = file in self._existing
            return Stretch(file if is_there else self._videos_of(key).get(file.rpartition("/")[2], file))
        start, end = (_seconds(row.get(f"videos/{key}/{name}_timestamp")) for name in ("from", "to"))
        if start is None:
            found = row.get(f"videos/{key}/from_timestamp")
            return f"{self._place}: videos/{key}/from_timestamp is {found!r:.60}; expected seconds"
        return Stretch(file, start, end)


def _is_split(name: str) -> bool:
    return re.fullmatch(r"\w[\w-]*", name, re.ASCII) is not None and name != "all"


def _seconds(value: Any) -> float | None:
    return value if isinstance(value, int | float) and 0 <= value < 1e9 else None
