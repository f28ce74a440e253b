"""Reads a LeRobot dataset as episodes."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from itertools import groupby
from typing import Any

from robo_datasets.core.captions import TASK
from robo_datasets.core.episode import short_name
from robo_datasets.core.fields import TEXT, Field
from robo_datasets.core.info import Info, Label, paths_of
from robo_datasets.core.problems import Problems
from robo_datasets.core.source import Entry, Reader, Source
from robo_datasets.errors import BadEpisode
from robo_datasets.io.lerobot import EPISODE_FIELDS, INFO_FILE, LeRobotFolder, details_of, is_depth
from robo_datasets.io.storage.paths import AnyPath, stamp
from robo_datasets.options import InputOptions
from robo_datasets.sources.lerobot.extras import extras_of, task_columns
from robo_datasets.sources.lerobot.listing import Listing, Stretch, some

_MADE_ANEW = ("dtype", "shape", "names", "fps", "info", "video_info", "is_depth_map", "depth_unit", "has_audio")


class LeRobotSource(Source):
    name = "lerobot"
    has_numbers_apart = True

    def __init__(self, root: AnyPath, options: InputOptions) -> None:
        from robo_datasets.sources.lerobot.features import Features

        super().__init__(root, options)
        self.folder = folder = LeRobotFolder.read(self.root)
        robot = folder.info.get("robot_type")
        self.fps, self.robot_type = folder.fps, None if robot is None else str(robot)
        of_tasks = self._check_tasks()
        listing = Listing(folder)
        features = Features(folder, listing)
        self.forms, self._left_out = features.forms, features.left_out
        self.paths = paths_of(list(self.forms))  # by LeRobot key
        fields = {key: form.field for key, form in self.forms.items()}
        self._task_columns = task_columns(folder, fields)
        self._extras = extras_of(folder, listing, fields, self._task_columns, self._left_out)
        self._disagreements = [*listing.disagreements, *of_tasks, *features.disagreements]
        self._episodes = [
            replace(one, videos={key: found[index] for key, found in features.stretches.items() if key in self.forms})
            for index, one in enumerate(listing.episodes)
        ]
        self._has_further_fields = any(one.further_fields for one in self._episodes)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_episodes": []}  # each entry brings its own

    def _check_tasks(self) -> list[str]:
        found: list[str] = []
        numbers, file = list(self.folder.tasks(found.append)), self.folder.tasks_file
        if (stated := self.folder.info.get("total_tasks")) != len(numbers):
            found.append(f"{INFO_FILE}: total_tasks is {stated!r:.60}, and {file} has {len(numbers)}")
        if self.folder.is_packed and numbers != list(range(len(numbers))):
            found.append(f"{file}: task_index is {some(numbers)}. That counts, though lerobot goes by the rows' order")
        return found

    @classmethod
    def expected(cls) -> str:
        return "episodes under meta/"

    def disagreements(self) -> list[str]:
        return self._disagreements

    def left_out(self) -> Mapping[str, str]:
        return self._left_out

    def info(self) -> Info:
        codecs = {form.codec for form in self.forms.values() if form.is_video and form.field.shape[2] == 3}
        further = Field(TEXT, doc="The further fields of its row under the source's meta/, as a JSON object.")
        return replace(
            super().info(),
            format=f"lerobot {self.folder.version}",
            fields={self.paths[key]: form.field for key, form in self.forms.items()} | {TASK: Field(TEXT)},
            metadata={f"episode_metadata/{EPISODE_FIELDS}": further} if self._has_further_fields else {},
            labels={path: self._label(key) for key, path in self.paths.items()},
            video_codec=codecs.pop() if codecs in ({"h264"}, {"av1"}) else None,
            extras=self._extras,
            keeps_splits=True,
        )

    def _label(self, key: str) -> Label:
        feature, form = self.folder.features.get(key, {}), self.forms[key]
        details, axes = details_of(feature), feature.get("names")
        is_mended = feature.get("shape") != list(form.field.shape or (1,)) and not form.field.is_camera
        if is_mended and _count_names(axes) != (form.field.shape or (1,))[0]:
            axes = None
        further = _further(feature) | ({"info": _further(details)} if _further(details) else {})
        unit = details.get("depth_unit") or ("mm" if form.storage == "depth video" else None)
        return Label(
            key,
            axes,
            unit,
            is_depth=form.field.holds_depth(key) or (is_depth(feature) and form.field.shape[2:] == (1,)),
            is_tensor=form.storage == "tensor" and feature.get("shape") == list(form.field.shape),
            is_language=form.storage == "language",
            indexes_tasks=key in self._task_columns,
            further=further,
        )

    def entries(self) -> list[Entry]:
        stamp_of = lru_cache(maxsize=None)(lambda name: stamp(self.root / name))
        tasks_file, entries = self.folder.tasks_file, []
        for listed in self._episodes:
            stretches = {key: one for key, one in listed.videos.items() if isinstance(one, Stretch)}
            clips = {key: (one.file, round(one.start * self.folder.fps)) for key, one in stretches.items()}
            place: dict[str, Any] = {"length": listed.length, "clips": clips, "origin": listed.origin}
            place |= {"further": listed.further_fields} if listed.further_fields else {}
            names = [tasks_file, INFO_FILE, listed.file, *(one.file for one in stretches.values())]
            entry = Entry(
                id=f"episode_{listed.number}",
                file=listed.file,
                number=listed.number,
                stamp=(*map(stamp_of, names), json.dumps(place, default=str)),
                item=listed.number,
                split=listed.split,
                size=min(listed.length or 100, 10**6) * len(self.forms) * 10_000,
                path=listed.origin["file_path"],
                identity=listed.identity,
                payload=listed,
            )
            entries.append(entry)
        return entries

    def locate(self, entry: Entry) -> str:
        return f"episode {entry.number}"

    @contextmanager
    def open(self, file: str) -> Iterator[Reader]:
        from robo_datasets.sources.lerobot.episodes import EpisodeReader
        from robo_datasets.sources.lerobot.rows import Rows

        wanted = self.options.cameras
        forms = {
            key: form
            for key, form in self.forms.items()
            if not (form.field.is_camera and wanted and short_name(self.paths[key]) not in wanted)
        }
        reader = EpisodeReader(
            self.folder,
            forms,
            self.paths,
            self._extras.tasks(),
            {*self.forms, *self._left_out},
            self._has_further_fields,
        )
        rows = Rows(self.root / file, holds_one_episode=not self.folder.is_packed)
        with closing(rows):
            yield lambda entry: reader.read(entry, rows)

    def cross_check(self, entries: Sequence[Entry], problems: Problems) -> None:
        from robo_datasets.sources.lerobot.cross_check import CrossCheck

        check = CrossCheck(self.folder, self.paths, {str(entry.number) for entry in entries}, problems)
        for file, group in groupby(entries, key=lambda entry: entry.file):
            with self.open(file) as read:
                for entry in group:
                    with suppress(BadEpisode):  # which the comparison reports
                        check.episode(file, entry.number, read(entry))


def _further(feature: Mapping[str, Any]) -> dict[str, Any]:
    """The keys that an export does not make itself, and that do not describe the source's encoding."""
    return {key: value for key, value in feature.items() if key not in _MADE_ANEW and not key.startswith("video")}


def _count_names(axes: Any) -> int:
    if isinstance(axes, dict):
        return sum(map(_count_names, axes.values()))
    return sum(map(_count_names, axes)) if isinstance(axes, list) else 1
