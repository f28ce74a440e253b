"""Reads a LeRobot dataset as episodes."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from itertools import groupby
from typing import Any

from robo_datasets.core.captions import TASK
from robo_datasets.core.episode import OWN_FIELDS, short_name
from robo_datasets.core.facts import Fact, Facts
from robo_datasets.core.fields import TEXT, Field
from robo_datasets.core.info import Info
from robo_datasets.core.labels import Label, paths_of
from robo_datasets.core.problems import Problems
from robo_datasets.core.profile import AS_IT_IS
from robo_datasets.core.source import Description, Entry, Format, Reader, Source
from robo_datasets.errors import BadEpisode, ConversionError
from robo_datasets.io.lerobot import FACTS_FILE, FACTS_FORMAT, INFO_FILE, LeRobotFolder, details_of, is_depth
from robo_datasets.io.media.suffixes import PICTURES
from robo_datasets.io.storage.paths import AnyPath, stamp, walk
from robo_datasets.io.text import read_object
from robo_datasets.jobs.keys import digest
from robo_datasets.options import InputOptions
from robo_datasets.sources.lerobot.extras import read_extras, task_columns
from robo_datasets.sources.lerobot.listing import Listing, Stretch, some
from robo_datasets.sources.lerobot.spaces import recorded_spaces

_MADE_ANEW = ("dtype", "shape", "names", "fps", "info", "video_info", "is_depth_map", "depth_unit", "has_audio")
_MESSAGES_FORMAT = 2  # in a stamp, so that an episode whose messages did not follow the edits is converted again


class LeRobotSource(Source):
    name = "lerobot"
    format = Format(expected="episodes under meta/", has_numbers_apart=True, profile=AS_IT_IS)

    def __init__(self, root: AnyPath, options: InputOptions) -> None:
        super().__init__(root, options)
        self._read_meta()

    def _read_meta(self) -> None:
        from robo_datasets.sources.lerobot.features import Features

        self.folder = folder = LeRobotFolder.read(self.root)
        self._version_read = self._version()
        robot = folder.info.get("robot_type")
        self.fps, self.robot_type = folder.fps, None if robot is None else str(robot)
        stored = _stored_facts(folder.path)
        self._facts, self._is_foreign = _facts_of(super().info().facts, stored), stored is None
        of_tasks = self._check_tasks()
        listing = Listing(folder)
        features = Features(folder, listing)
        self.forms, self._left_out = features.forms, features.left_out
        self.paths = paths_of(list(self.forms))  # by LeRobot key
        fields = {key: form.field for key, form in self.forms.items()}
        self._task_columns = task_columns(folder, fields)
        self._extras = read_extras(folder, listing, fields, self._task_columns, self._left_out)
        self._disagreements = [*listing.disagreements, *of_tasks, *features.disagreements]
        self._episodes = [
            replace(one, videos={key: found[index] for key, found in features.stretches.items() if key in self.forms})
            for index, one in enumerate(listing.episodes)
        ]
        self._has_further_fields = any(one.further_fields for one in self._episodes)

    def _version(self) -> list[tuple[int, int | str]]:
        return [stamp(self.root / name) for name in (INFO_FILE, self.folder.tasks_file)]

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_episodes": []}  # each entry brings its own

    def _check_tasks(self) -> list[str]:
        found: list[str] = []
        numbers, file = list(self.folder.tasks(found.append)), self.folder.tasks_file
        if (stated := self.folder.info.get("total_tasks")) != len(numbers):
            found.append(f"{INFO_FILE}: total_tasks is {stated!r:.60}, and {file} has {len(numbers)}")
        if self.folder.is_packed and numbers != list(range(len(numbers))):
            found.append(
                f"{file}: task_index is {some(numbers)}. Those indices are used, though lerobot goes by the rows' order"
            )
        return found

    def describe(self) -> Description:
        return Description(
            [str(self.root)], disagreements=self._disagreements, left_out=self._left_out, cross_check=self._cross_check
        )

    def info(self) -> Info:
        codecs = {form.codec for form in self.forms.values() if form.storage == "video" and form.field.shape[2] == 3}
        further = Field(TEXT, doc="The further fields of its row under the source's meta/, as a JSON object.")
        labels = {path: self._label(key) for key, path in self.paths.items()}
        return replace(
            super().info(),
            format=f"lerobot {self.folder.version}",
            facts=replace(self._facts, spaces=recorded_spaces(labels)) if self._is_foreign else self._facts,
            fields={path: self._field(key) for key, path in self.paths.items()} | {TASK: Field(TEXT)},
            metadata={f"episode_metadata/{OWN_FIELDS}": further} if self._has_further_fields else {},
            labels=labels,
            extras=replace(self._extras, video_codec=codecs.pop() if codecs in ({"h264"}, {"av1"}) else None),
        )

    def _field(self, key: str) -> Field:
        feature, form = self.folder.features.get(key, {}), self.forms[key]
        unit = details_of(feature).get("depth_unit") or ("mm" if form.storage == "depth video" else None)
        is_array = form.storage == "tensor" and feature.get("shape") == list(form.field.shape)
        return replace(form.field, unit=unit, is_array=is_array or form.storage == "packed video")

    def _label(self, key: str) -> Label:
        feature, form = self.folder.features.get(key, {}), self.forms[key]
        details, axes = details_of(feature), feature.get("names")
        is_mended = feature.get("shape") != list(form.field.shape or (1,)) and not form.field.is_camera
        if is_mended and _count_names(axes) != (form.field.shape or (1,))[0]:
            axes = None
        further = _further(feature) | ({"info": _further(details)} if _further(details) else {})
        return Label(
            key,
            axes,
            is_depth=form.field.holds_depth(key) or (is_depth(feature) and form.field.shape[2:] == (1,)),
            is_language=form.storage == "language",
            indexes_tasks=key in self._task_columns,
            further=further,
        )

    def entries(self) -> list[Entry]:
        if self._version() != self._version_read:  # or the old tasks and places would pass under the new stamps
            self._read_meta()
        stamp_of = lru_cache(maxsize=None)(lambda name: stamp(self.root / name))
        tasks_file, entries = self.folder.tasks_file, []
        has_messages = any(form.storage == "language" for form in self.forms.values())
        pictures = self._stamp_of_picture_files()
        for listed in self._episodes:
            stretches = {key: one for key, one in listed.videos.items() if isinstance(one, Stretch)}
            clips = {key: (one.file, round(one.start * self.folder.fps)) for key, one in stretches.items()}
            place: dict[str, Any] = {"length": listed.length, "clips": clips, "origin": listed.origin}
            place |= {"further": listed.further_fields} if listed.further_fields else {}
            place |= {"messages": _MESSAGES_FORMAT} if has_messages else {}
            place |= {"pictures": pictures} if pictures else {}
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
                place=f"episode {listed.number}",
                payload=listed,
            )
            entries.append(entry)
        return entries

    def _stamp_of_picture_files(self) -> str | None:
        """A cell may hold only a picture's path. To tell whose it is would mean reading every row, so all share one."""
        if not any(form.storage == "files" for form in self.forms.values()):
            return None
        files = [name for name in walk(self.root) if name.lower().endswith(PICTURES)]
        return digest([(name, *stamp(self.root / name)) for name in files]) if files else None

    def paths_of(self, entry: Entry) -> list[AnyPath]:
        videos = (one.file for one in entry.payload.videos.values() if isinstance(one, Stretch))
        return [self.root / name for name in (entry.file, *videos)]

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

    def _cross_check(self, entries: Sequence[Entry], problems: Problems) -> None:
        from robo_datasets.sources.lerobot.cross_check import CrossCheck

        check = CrossCheck(self.folder, self.paths, {str(entry.number) for entry in entries}, problems)
        for file, group in groupby(entries, key=lambda entry: entry.file):
            with self.open(file) as read:
                for entry in group:
                    with suppress(BadEpisode):  # which the comparison reports
                        check.episode(file, entry.number, read(entry))


def _stored_facts(root: AnyPath) -> Facts | None:
    """The facts that our own export has stored. None for any other dataset."""
    if not (root / FACTS_FILE).exists():
        return None
    try:
        content = read_object(root / FACTS_FILE)
        if content["format"] != FACTS_FORMAT:
            raise ConversionError(f"{root / FACTS_FILE} was written by a newer robo_datasets; upgrade to read it")
        return Facts.from_json(content["facts"])
    except (ValueError, KeyError, TypeError) as error:
        raise ConversionError(f"{root / FACTS_FILE} is damaged ({error}); delete it") from None


def _facts_of(stated: Facts, stored: Facts | None) -> Facts:
    """Joins the stated facts with those that our export stored. Another program may have changed the former."""
    if stated.robot.value == "unknown":  # which we write for none
        stated = replace(stated, robot=Fact())
    if stored is None:
        return stated
    return replace(
        stated,
        fps=stored.fps if stored.fps.value == stated.fps.value else stated.fps,
        robot=stored.robot if stored.robot.value == stated.robot.value else stated.robot,
        actions=stored.actions,
        spaces=stored.spaces,
        ways_back=stored.ways_back,
    )


def _further(feature: Mapping[str, Any]) -> dict[str, Any]:
    """The keys that an export does not make itself, and that do not describe the source's encoding."""
    return {key: value for key, value in feature.items() if key not in _MADE_ANEW and not key.startswith("video")}


def _count_names(axes: Any) -> int:
    if isinstance(axes, dict):
        return sum(map(_count_names, axes.values()))
    return sum(map(_count_names, axes)) if isinstance(axes, list) else 1
