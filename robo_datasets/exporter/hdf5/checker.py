"""What `verify` checks of an HDF5 export."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from robo_datasets.core.captions import TASK
from robo_datasets.core.dataset import Dataset
from robo_datasets.core.episode import Episode, part_suffix
from robo_datasets.core.info import Info
from robo_datasets.core.problems import Problems
from robo_datasets.core.source import Entry
from robo_datasets.exporter.base import numbered_name
from robo_datasets.exporter.hdf5 import exporter
from robo_datasets.exporter.hdf5.index import StoredEpisode
from robo_datasets.exporter.hdf5.layouts import LAYOUTS, QPOS, QVEL, SINGLE_FILE, Layout, mask_of
from robo_datasets.exporter.hdf5.reader import Hdf5Export
from robo_datasets.io import hdf5
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.io.text import read_object
from robo_datasets.jobs.checker import Checker, FileCheck
from robo_datasets.jobs.sidecars import SIDECAR_FILE, SIDECAR_TEXTS
from robo_datasets.jobs.target import Plan
from robo_datasets.options import LeRobotOptions
from robo_datasets.transforms.profiles.shipped import stored_own_profile


class Hdf5Checker(Checker):
    stored: Hdf5Export

    @property
    def _layout(self) -> Layout:
        return LAYOUTS[self.stored.index.options.chosen_layout]

    def plan(self, dataset: Dataset, settings: Mapping[str, Any], options: LeRobotOptions) -> Plan:
        return exporter.plan(dataset, self.stored.index.options, auto=stored_own_profile(settings))

    def check_files(self, problems: Problems) -> list[FileCheck]:
        """What the trainers need of the files, beside their fields."""
        root, episodes, layout = self.stored.root, self.stored.index.episodes, self._layout
        if layout.is_one_file:
            return [FileCheck(SINGLE_FILE, "", partial(_check_demos, root / SINGLE_FILE, episodes))]
        return [
            FileCheck(one.file, "", partial(_check_aloha_file, root, one.file, layout.has_jpegs)) for one in episodes
        ]

    def check_episode(self, entry: Entry, noted: Any, episode: Episode, problems: Problems) -> None:
        if not self._layout.is_for_rdt:
            return
        with problems.reading(entry.id, SIDECAR_FILE):
            texts = read_object((self.stored.root / entry.file).parent / SIDECAR_FILE)
            problems.expect(entry.id, SIDECAR_FILE, sorted(texts), sorted(SIDECAR_TEXTS), "the list of its keys")
            problems.expect(entry.id, SIDECAR_FILE, texts.get(SIDECAR_TEXTS[0]), episode.task, "the instruction")

    def expected(self, info: Info, entry: Entry, episode: Episode) -> tuple[str, Episode]:
        columns = {key: column for key, column in episode.columns.items() if key in info.labels or key == TASK}
        metadata = {"source_path": episode.source, "split": entry.split}
        return numbered_name(entry, part_suffix(episode.metadata)), replace(episode, columns=columns, metadata=metadata)

    def comparable(self, entry: Entry, noted: Any, episode: Episode, expected: Episode) -> Episode:
        return episode.with_metadata(source_path=entry.payload.source_path, split=entry.split)

    def name_of(self, entry: Entry, facts: Mapping[str, Any]) -> str:
        return numbered_name(entry, facts["part"])

    def stored_names(self, entries: Sequence[Entry], problems: Problems) -> list[str | None]:
        return [numbered_name(replace(one, number=one.payload.source_index), one.payload.part) for one in entries]

    def first_numbers(self) -> dict[str, int]:
        return {one.source_path: one.source_index - one.source_item for one in self.stored.index.episodes}


def _check_aloha_file(root: AnyPath, name: str, has_jpegs: bool, problems: Problems) -> None:
    with hdf5.open_file(root / name) as file:
        if "sim" not in file.attrs:
            problems.add(name, "sim", "is missing, and ACT reads this attribute")
        problems.expect(name, "compress", file.attrs.get("compress"), has_jpegs)
        if QPOS in file:
            problems.expect(name, QVEL, len(file.get(QVEL, ())), len(file[QPOS]), "its number of steps")


def _check_demos(path: AnyPath, episodes: Sequence[StoredEpisode], problems: Problems) -> None:
    demos = {one.demo: one for one in episodes}
    with hdf5.open_file(path) as file:
        data = hdf5.own_group(file, "data")
        problems.expect(path.name, "data", sorted(data), sorted(demos), "the list of its demos")
        problems.expect(path.name, "total", data.attrs.get("total"), sum(one.steps for one in episodes))
        for key in {"env_name", "type", "env_kwargs"} - json.loads(data.attrs.get("env_args", "{}")).keys():
            problems.add(path.name, "env_args", f"lacks {key}, which robomimic reads")
        for name in demos.keys() & set(data):
            found = hdf5.own_group(file, f"data/{name}").attrs.get("num_samples")
            problems.expect(f"{path.name}/{name}", "num_samples", found, demos[name].steps)
        for mask in dict.fromkeys(mask_of(one.split) for one in episodes):
            found = hdf5.read_strings(mask, file["mask"][mask]) if f"mask/{mask}" in file else []
            problems.expect(
                path.name, f"mask/{mask}", found, [name for name, one in demos.items() if mask_of(one.split) == mask]
            )
