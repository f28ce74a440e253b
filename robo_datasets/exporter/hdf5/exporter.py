"""HDF5 files as the output of a job."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from robo_datasets.core.captions import TASK, non_blank
from robo_datasets.core.dataset import Dataset
from robo_datasets.core.episode import Episode, part_suffix
from robo_datasets.core.info import Info
from robo_datasets.core.profile import ParsedProfile
from robo_datasets.core.sides import TRAIN
from robo_datasets.core.transform import Transform
from robo_datasets.core.wording import new_wording
from robo_datasets.exporter.base import ExportTarget
from robo_datasets.exporter.cameras import FitCameras
from robo_datasets.exporter.hdf5.index import INDEX_FORMAT, StoredEpisode, write_index
from robo_datasets.exporter.hdf5.layouts import LAYOUTS, REAL_ALOHAS, SINGLE_FILE, demo_group, mask_of
from robo_datasets.exporter.hdf5.rdt_form import ForRdt
from robo_datasets.exporter.hdf5.steps import KeepAlohaSeries, OneLength, StoredFields
from robo_datasets.io.storage.markers import HDF5_INDEX_FILE, OUR_HDF5_ATTRIBUTE
from robo_datasets.io.text import write_json
from robo_datasets.jobs.sidecars import SIDECAR_FILE, SIDECAR_TEXTS
from robo_datasets.jobs.target import (
    Converted,
    Outcome,
    Output,
    Packer,
    Piece,
    Plan,
    Span,
    Stage,
    Written,
    identity_of,
)
from robo_datasets.options import Hdf5Options, InputOptions, changed_fields
from robo_datasets.pipeline import for_use
from robo_datasets.transforms.apply_profile import split_at_profile
from robo_datasets.transforms.language import warn_if_unlabelled

_SIDECAR = "sidecar"  # among the facts of an episode for RDT


def plan(dataset: Dataset, options: Hdf5Options = Hdf5Options(), auto: ParsedProfile | None = None) -> Plan:
    """`auto` stands in for the source's own profile."""
    layout = LAYOUTS[options.chosen_layout]
    dataset = for_use(
        dataset,
        is_standard=True,
        own_profile=auto,
        keep_raw=options.keep_raw,
        holds_rate=True,
        needs_actions=layout.is_for_rdt or options.length is not None,
    )
    head, step, tail = split_at_profile(dataset)
    steps: list[Transform] = [*tail, FitCameras(keeps_alpha=False), StoredFields()]
    if not layout.is_one_file and step.profile_for(head.info).is_built_in:
        steps.insert(0, KeepAlohaSeries())
    if options.length:
        steps.append(OneLength(options.length))
    if layout.is_for_rdt:
        steps.append(ForRdt(options.views))
    return Plan(
        head,
        partial(Hdf5Target, options=options),
        finishing=tuple(steps),
        needs_common_fields=True,
        needs_facts=("fps", "jpeg_order") if layout.is_for_rdt else ("jpeg_order",),
        default_split=None if layout.is_one_file else TRAIN,  # ACT and RDT train on every file that they find
    )


@dataclass(frozen=True)
class DemoPacker(Packer):
    """Joins episodes into robomimic's one file. `masks` has the name of each episode's mask."""

    masks: tuple[str, ...]
    env_args: str

    def extent(self, piece: Piece) -> int:
        return 1  # demo

    def pack(self, spans: Sequence[Span], path: Path) -> None:
        from robo_datasets.exporter.hdf5.files import join_demos

        join_demos(path, spans, self.masks, self.env_args)


class Hdf5Target(ExportTarget):
    """Writes the fields that have labels, as a profile gives them."""

    command = "export hdf5"
    marker = HDF5_INDEX_FILE
    can_reword = True
    cached_statistics = (f"{SINGLE_FILE}.zarr.zip",)  # Diffusion Policy's copy of the data

    def __init__(self, info: Info, inputs: InputOptions, options: Hdf5Options) -> None:
        super().__init__(info, inputs)
        self._options, self._layout = options, LAYOUTS[options.chosen_layout]
        self._paths = self._layout.paths_of(info)

    def settings(self) -> dict[str, Any]:
        """`--views` chooses the cameras that are stored, so an update cannot change it, unlike in other formats."""
        options = self._options
        stored_views = {"cameras_for_rdt": options.views} if options.views else {}
        given = changed_fields(options if options.trainer else replace(options, views=()))
        return given | {"layout": options.chosen_layout} | stored_views

    def write(self, episode: Episode, stage: Stage) -> Written:
        from robo_datasets.exporter.hdf5.files import write_episode

        if self._layout.is_for_rdt:  # the other trainers take no instruction
            warn_if_unlabelled(episode)
        attributes = {"num_samples": len(episode)} if self._layout.is_one_file else self._aloha_attributes
        with stage.piece() as path:
            write_episode(path, episode, self._layout, self._paths, attributes)
        return stage.written(len(episode), part=part_suffix(episode.metadata), **self._facts_of_texts(episode))

    @cached_property
    def _aloha_attributes(self) -> dict[str, Any]:
        is_delayed = self.info.facts.robot.value in REAL_ALOHAS
        rate = {"fps": float(self.fps)} if self.fps else {}
        return {"sim": not is_delayed, "compress": self._layout.has_jpegs, OUR_HDF5_ATTRIBUTE: INDEX_FORMAT} | rate

    def _facts_of_texts(self, episode: Episode) -> dict[str, Any]:
        return {_SIDECAR: _sidecar_of(episode)} if self._layout.is_for_rdt else {}

    def stored_wording(self, written: Written, spans: Sequence[Span]) -> Episode:
        from robo_datasets.exporter.hdf5.files import stored_tasks

        return new_wording("", "", written.steps, {TASK: stored_tasks(spans[0], self._layout)}, {})

    def reworded(self, written: Written, spans: Sequence[Span], wording: Episode, stage: Stage) -> Written:
        from robo_datasets.exporter.hdf5.files import write_reworded

        with stage.piece() as path:
            write_reworded(path, spans[0], wording, self._layout)
        return stage.written(written.steps, **written.facts | self._facts_of_texts(wording))

    @property
    def keeps_val_apart(self) -> bool:
        """Only robomimic's layout can say which episodes are held out."""
        return not self._layout.is_one_file and bool(self.inputs.val_fraction) and not self.inputs.split

    def arrange(self, episodes: Converted) -> list[Output]:
        if not self._layout.is_one_file:
            return [Output(file, one.pieces) for file, (_, one) in zip(_files_of(episodes), episodes, strict=True)]
        pieces = tuple(piece for _, written in episodes for piece in written.pieces)
        return [Output(SINGLE_FILE, pieces, self._packer([mask_of(entry.split) for entry, _ in episodes]))]

    def alone(self, written: Written) -> list[Output]:
        return [Output("", written.pieces, self._packer([]))] if self._layout.is_one_file else super().alone(written)

    def _packer(self, masks: Sequence[str]) -> DemoPacker:
        """robomimic needs `env_args`. Its `type` is None, since no simulator of robomimic can replay these episodes."""
        robot, rate = self.info.facts.robot.value, {"control_freq": self.fps} if self.fps else {}
        return DemoPacker(tuple(masks), json.dumps({"env_name": robot or "unknown", "type": None, "env_kwargs": rate}))

    def numbers(self, episodes: Converted) -> list[int]:
        return list(range(len(episodes)))

    def warnings(self, episodes: Converted, attachments: Mapping[str, str]) -> Iterator[str]:
        splits = dict.fromkeys(entry.split for entry, _ in episodes)
        if len(splits) > 1 and not (self._layout.is_one_file or self.keeps_val_apart):
            yield f"trainers take every file, of {' and '.join(splits)} alike; --split train leaves the others out"

    def write_metadata(self, outcome: Outcome, folder: Path) -> None:
        episodes, is_one_file = outcome.episodes, self._layout.is_one_file
        files = [SINGLE_FILE] * len(episodes) if is_one_file else _files_of(episodes)
        listed = [
            StoredEpisode(
                file=file,
                group=demo_group(number) if is_one_file else "/",
                steps=written.steps,
                split=entry.split,
                identity=identity_of(entry, written),
                source_path=path,
                source_index=entry.number,
                source_item=entry.item,
                part=written.facts["part"],
            )
            for number, (file, path, (entry, written)) in enumerate(zip(files, outcome.paths, episodes, strict=True))
        ]
        shaping = replace(self._options, trainer=None, layout=self._options.chosen_layout)
        write_index(folder, changed_fields(shaping), self.info, self._paths, listed)
        by_folder = {Path(file).parent: written.facts for file, (_, written) in zip(files, episodes, strict=True)}
        for place, facts in by_folder.items():
            if _SIDECAR in facts:
                write_json(folder / place / SIDECAR_FILE, json.loads(facts[_SIDECAR]))


def _files_of(episodes: Converted) -> list[str]:
    """RDT takes an episode's instructions from the file beside it, so different ones need a folder each."""
    sidecars = [written.facts.get(_SIDECAR) for _, written in episodes]
    folders = {sidecar: f"task_{number}/" for number, sidecar in enumerate(dict.fromkeys(sidecars))}
    return [
        f"{folders[sidecar] if len(folders) > 1 else ''}episode_{number}.hdf5"
        for number, sidecar in enumerate(sidecars)
    ]


def _sidecar_of(episode: Episode) -> str:
    """RDT's file of instructions, as JSON. The recording's own wordings hold unless an edit has set another task."""
    task, (first, simplified, expanded) = episode.task, SIDECAR_TEXTS
    recorded = {key: episode.metadata.get(key) for key in ("recorded_instruction", *SIDECAR_TEXTS)}
    wordings = {key: non_blank(texts) for key, texts in recorded.items() if isinstance(texts, list)}
    if not any(task in texts for texts in wordings.values()):
        wordings = {}
    return json.dumps({first: task} | {key: wordings.get(key) or [task] for key in (simplified, expanded)})
