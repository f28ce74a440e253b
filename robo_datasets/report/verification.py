"""`verify`: an output against its own metadata, and against its source."""

import json
import os
from collections import Counter, defaultdict
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from robo_datasets.episode import Episode, require_finite
from robo_datasets.errors import BadEpisode, ConversionError
from robo_datasets.exporter.base import range_suffix
from robo_datasets.exporter.lerobot.exporter import LeRobotExporter
from robo_datasets.inputs import open_input
from robo_datasets.jobs.console import Console
from robo_datasets.jobs.store import JOB, Store
from robo_datasets.lerobot.names import TASK
from robo_datasets.lerobot.reader import LeRobotSource
from robo_datasets.options import InputOptions, LeRobotOptions, VideoOptions
from robo_datasets.profiles.profile import parse_profile
from robo_datasets.report.compare import compare_episodes
from robo_datasets.report.expectation import Expectation, options_from, read_each
from robo_datasets.report.problem import Problem, Problems, cause_of
from robo_datasets.report.statistics import check_statistics
from robo_datasets.report.stored import format_of, open_anything
from robo_datasets.report.tfds_dataset import TfdsDecoder, check_flags, check_shards
from robo_datasets.report.video_export import VideoExport
from robo_datasets.rlds.built import BuiltSource, build_metadata
from robo_datasets.rlds.reader import RldsSource
from robo_datasets.source import Entry, Source
from robo_datasets.storage.paths import StrPath, as_path
from robo_datasets.storage.textfiles import read_text

_SIGNS_OF_AN_OUTPUT = (JOB, "meta/info.json", "meta/stats.json", "index.json", "features.json")


@dataclass
class Verification:
    """What `verify` found.

    Attributes:
        format: What the output is.
        episodes: How many it holds.
        compared: How many of them were compared with the source.
        problems: Every fault found. A sound output has none.
        notes: Source episodes that are absent because they are broken themselves.
    """

    format: str
    episodes: int = 0
    compared: int = 0
    problems: list[Problem] = field(default_factory=list)
    notes: list[Problem] = field(default_factory=list)

    def as_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return asdict(self)


class Verifier:
    def __init__(self, stored: Source, console: Console, *, every_frame: bool) -> None:
        self._stored, self._console, self._every_frame = stored, console, every_frame
        self._problems = Problems()
        self._form = "build" if isinstance(stored, RldsSource) else stored.kind
        if self._form not in ("build", "tfrecord", "video", "lerobot"):
            raise ConversionError(f"{stored.root} holds raw recordings; `inspect` checks those")
        self._entries = stored.entries()
        self._settings: dict[str, Any] | None = None
        self.result = Verification(format_of(stored), len(self._entries))

    def check_files(self) -> None:
        stored, problems = self._stored, self._problems
        store = Store(stored.root)
        store.refresh()
        if manifest := store.published:
            self._settings = manifest.settings
            if not manifest.result:
                problems.add("", "", "its last run stopped while finishing; run it again")
            for path, (_, size) in manifest.files.items():
                found = store.folder.size(path)
                problems.expect(path, "", "missing" if found is None else f"{found} bytes", f"{size} bytes")
        if isinstance(stored, RldsSource):
            stored.decode = TfdsDecoder(stored)
            check_shards(stored, problems)
        elif isinstance(stored, LeRobotSource):
            from robo_datasets.report.lerobot_checks import LeRobotChecks

            LeRobotChecks(stored.folder, problems).run()
        elif isinstance(stored, VideoExport):
            stored.check(problems)
        self._check_episodes()
        self.result.problems = list(dict.fromkeys(problems))

    def _check_episodes(self) -> None:
        metadata = build_metadata(self._stored.root) if isinstance(self._stored, BuiltSource) else None
        statistics = metadata["statistics"] if metadata else {}
        columns: dict[tuple[str, str], list[np.ndarray]] = defaultdict(list)
        entries = sorted(
            (entry for entry in self._entries if not entry.absent), key=lambda entry: (entry.file, entry.item)
        )
        with self._console.progress("Checking", len(entries), "episodes") as advance:
            for entry, episode in read_each(self._stored, entries):
                with self._problems.reading(entry.id):
                    if isinstance(episode, Exception):
                        raise episode
                    for key in episode.columns.keys() & statistics.get(entry.split, {}).keys():
                        columns[entry.split, key].append(episode.columns[key])
                    if self._form != "lerobot":  # whose profiles may drop the steps that have the flags
                        check_flags(entry.id, episode, self._problems)
                    require_finite(episode.columns)
                    for camera in episode.cameras.values():
                        for _ in camera.map(len) if camera.encoding != "raw" else ():
                            pass  # checks each picture's header and end
                        for _ in (camera if self._every_frame else camera[:1]).pixels():
                            pass
                advance(1)
        for (split, key), parts in sorted(columns.items()):
            values = np.concatenate(parts)
            check_statistics(
                f"metadata.json, {split}", key, statistics[split][key], values, self._problems, is_exact=True
            )

    def check_against(
        self, name: StrPath, data_dir: StrPath | None, inputs: InputOptions, options: LeRobotOptions
    ) -> None:
        """The options given are used only if the output keeps none of its own."""
        problems, settings = self._problems, self._settings
        if settings is None and isinstance(self._stored, BuiltSource):
            settings = self._stored.applied_options()
        source = open_input(name, data_dir, inputs if settings is None else options_from(InputOptions, settings))
        expectation = Expectation(source, self._form, self._exporter(source, settings, options))
        if self._stored.fps:
            problems.expect("", "fps", self._stored.fps, expectation.fps)
        for path, text in source.attachments().items() if self._form == "tfrecord" else ():
            if any(entry.file.rpartition("/")[0] == path.rpartition("/")[0] for entry in self._entries):
                with problems.reading(path):
                    problems.expect(path, "", read_text(self._stored.root / path), text)
        waiting = self._by_name()
        with self._console.progress("Comparing", len(waiting), "episodes") as advance:
            for position, (key, expected) in enumerate(expectation):
                if entry := waiting.pop(key, None) or waiting.pop(f"#{position}", None):
                    self._compare(entry, expected)
                    advance(1)
                else:
                    self._account_for(expected)
        for entry in waiting.values():
            problems.add(entry.id, "", "is here, but the source has no such episode, or the options leave it out")
        self.result.notes += [Problem(name, "", cause) for name, cause in expectation.unreadable.items()]
        self.result.problems = list(dict.fromkeys(problems))

    def _exporter(
        self, source: Source, settings: dict[str, Any] | None, options: LeRobotOptions
    ) -> LeRobotExporter | None:
        if self._form != "lerobot":
            return None
        if settings is None or isinstance(settings["profile"], str):
            return LeRobotExporter(
                source, options_from(LeRobotOptions, settings) if settings else options, VideoOptions()
            )
        exporter = LeRobotExporter(source, options_from(LeRobotOptions, settings | {"profile": "none"}), VideoOptions())
        exporter.profile = replace(parse_profile("as stored", settings["profile"]), is_built_in=True, is_open_x=True)
        return exporter

    def _by_name(self) -> dict[str, Entry]:
        """By the names that `Expectation` gives; by position where the output does not say where episodes came from."""
        if isinstance(self._stored, LeRobotSource):
            rows = sorted(self._stored.folder.episodes(), key=lambda row: row["episode_index"])
            if not all("source_metadata" in row for row in rows):
                return {f"#{position}": entry for position, entry in enumerate(self._entries)}
            numbers = [row["source_index"] for row in rows]
            self._problems.expect("meta/episodes", "source_index", numbers, sorted(numbers), "the order of episodes")
            names = [f"episode_{row['source_index']}{range_suffix(json.loads(row['source_metadata']))}" for row in rows]
        else:
            names = [entry.id for entry in self._entries]
        for name, count in Counter(names).items():
            self._problems.expect(name, "", count, 1, "the number of its copies")
        return dict(zip(names, self._entries, strict=True))

    def _compare(self, entry: Entry, expected: Episode) -> None:
        name = entry.id if expected.id in entry.id else f"{entry.id} (from {expected.id})"
        for _, episode in read_each(self._stored, [entry]):
            if isinstance(episode, Episode):  # or `check_files` has said why not
                with self._problems.reading(name):
                    compare_episodes(
                        name, self._with_own_names(episode), expected, self._problems, every_frame=self._every_frame
                    )
                    self.result.compared += 1

    def _with_own_names(self, episode: Episode) -> Episode:
        if not isinstance(self._stored, LeRobotSource):
            return episode
        keys = {path: key for key, path in self._stored.paths.items()} | {TASK: "task"}
        columns = {keys[path]: column for path, column in episode.columns.items()}
        return replace(episode, columns=columns, cameras={keys[path]: one for path, one in episode.cameras.items()})

    def _account_for(self, missing: Episode) -> None:
        """An episode may be absent if it could not have been converted."""
        try:
            require_finite(missing.columns)
            for camera in missing.cameras.values():
                for _ in camera.pixels():
                    pass
        except BadEpisode as error:
            self.result.notes.append(Problem(missing.id, "", cause_of(error)))
        else:
            self._problems.add(missing.id, "", "is in the source, but missing here")


def verify_output(
    out: StrPath,
    against: StrPath | None,
    data_dir: StrPath | None,
    inputs: InputOptions,
    options: LeRobotOptions,
    console: Console,
    *,
    every_frame: bool,
) -> Verification:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    try:
        verifier = Verifier(open_anything(out, data_dir, InputOptions()), console, every_frame=every_frame)
    except ConversionError as error:
        # An output so broken that it does not open is a fault found, not a wrong use of the command.
        if as_path(out).is_dir() and any((as_path(out) / name).exists() for name in _SIGNS_OF_AN_OUTPUT):
            return Verification("unknown", problems=[Problem("", "", str(error))])
        raise
    verifier.check_files()
    if against is not None:
        verifier.check_against(against, data_dir, inputs, options)
    return verifier.result
