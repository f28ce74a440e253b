"""An output against its source: every episode accounted for, and each compared."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from robo_datasets.core.episode import Episode, require_finite
from robo_datasets.core.problems import Problem, Problems, cause_of
from robo_datasets.core.source import Entry, Source
from robo_datasets.errors import BadEpisode
from robo_datasets.exporter.base import range_suffix
from robo_datasets.exporter.lerobot.exporter import LeRobotExporter
from robo_datasets.io.text import read_text
from robo_datasets.jobs.console import Console
from robo_datasets.jobs.ledger import Ledger
from robo_datasets.options import LeRobotOptions, VideoOptions
from robo_datasets.report.compare import compare_episodes
from robo_datasets.report.expectation import Expectation, options_from
from robo_datasets.sources.lerobot.names import TASK
from robo_datasets.sources.lerobot.source import LeRobotSource
from robo_datasets.transforms.profiles.profile import parse_profile


class Comparison:
    def __init__(self, stored: Source, form: str, problems: Problems, *, every_frame: bool) -> None:
        self._stored, self._form, self._problems, self._every_frame = stored, form, problems, every_frame
        self._entries = stored.entries()
        self.compared = 0
        self.absent: list[Problem] = []  # because they are broken in the source

    def run(
        self,
        source: Source,
        settings: Mapping[str, Any] | None,
        options: LeRobotOptions,
        ledger: Ledger,
        console: Console,
    ) -> None:
        """`options` are used only if the output keeps no `settings` of its own."""
        expectation = Expectation(source, self._form, self._exporter(source, settings, options), ledger)
        if self._stored.fps:
            self._problems.expect("", "fps", self._stored.fps, expectation.fps)
        without_source = set(expectation.without_source())
        if self._form == "tfrecord":
            self._compare_sidecars(source, ledger)
        waiting = self._by_name()
        with console.progress("Comparing", len(waiting), "episodes") as advance:
            for position, (key, expected) in enumerate(expectation):
                if entry := waiting.pop(key, None) or waiting.pop(f"#{position}", None):
                    self._compare(entry, expected)
                    advance(1)
                else:
                    self._account_for(expected, expectation)
        for key, entry in waiting.items():
            if key in without_source:
                self.absent.append(Problem(entry.id, "", "is kept from an earlier run, and was not compared"))
            else:
                self._problems.add(
                    entry.id, "", "is here, but the source has no such episode, or the options leave it out"
                )
        self.absent += [Problem(name, "", cause) for name, cause in expectation.unreadable.items()]

    def _compare_sidecars(self, source: Source, ledger: Ledger) -> None:
        folders = {entry.file.rpartition("/")[0] for entry in self._entries}
        shelves = {""} | {one.entry.shelf for one in ledger.held}
        for path, text in source.attachments().items():
            paths = [shelf + path for shelf in sorted(shelves) if (shelf + path).rpartition("/")[0] in folders]
            with self._problems.reading(path):
                if paths and text not in (texts := [read_text(self._stored.root / one) for one in paths]):
                    self._problems.expect(path, "", texts[0], text)

    def _exporter(
        self, source: Source, settings: Mapping[str, Any] | None, options: LeRobotOptions
    ) -> LeRobotExporter | None:
        if self._form != "lerobot":
            return None
        if settings is None or isinstance(settings["profile"], str):
            return LeRobotExporter(
                source, options_from(LeRobotOptions, settings) if settings else options, VideoOptions()
            )
        exporter = LeRobotExporter(
            source, options_from(LeRobotOptions, {**settings, "profile": "none"}), VideoOptions()
        )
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
        for _, read in self._stored.read_each([entry]):
            try:
                episode = read()
            except Exception:
                return  # the check of its files has said why
            with self._problems.reading(name):
                found = self._with_own_names(episode)
                compare_episodes(name, found, expected, self._problems, every_frame=self._every_frame)
                self.compared += 1

    def _with_own_names(self, episode: Episode) -> Episode:
        if not isinstance(self._stored, LeRobotSource):
            return episode
        keys = {path: key for key, path in self._stored.paths.items()} | {TASK: "task"}
        columns = {keys[path]: column for path, column in episode.columns.items()}
        return replace(episode, columns=columns, cameras={keys[path]: one for path, one in episode.cameras.items()})

    def _account_for(self, missing: Episode, expectation: Expectation) -> None:
        """An episode may be absent if it could not have been converted."""
        try:
            require_finite(missing.columns)
            for camera in missing.cameras.values():
                camera.check(decode=True)
        except BadEpisode as error:
            expectation.unreadable[missing.id] = cause_of(error)
        else:
            self._problems.add(missing.id, "", "is in the source, but missing here")
