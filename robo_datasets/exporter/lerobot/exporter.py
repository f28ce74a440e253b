"""A LeRobot dataset as the output of a job."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from robo_datasets.core.captions import LISTED_TASKS, TASK, non_blank
from robo_datasets.core.dataset import Dataset
from robo_datasets.core.episode import OWN_FIELDS, SOURCE_INPUT, Episode
from robo_datasets.core.facts import Fact, Origin
from robo_datasets.core.info import Info
from robo_datasets.core.profile import ParsedProfile
from robo_datasets.core.source import Entry
from robo_datasets.core.wording import NO_TASK
from robo_datasets.errors import BadEpisode
from robo_datasets.exporter.base import ExportTarget
from robo_datasets.exporter.cameras import FitCameras
from robo_datasets.exporter.lerobot.carried import CarriedFiles, as_attachments, episode_fields
from robo_datasets.exporter.lerobot.features import Features
from robo_datasets.exporter.lerobot.info import dataset_info, declared_features, split_ranges
from robo_datasets.exporter.lerobot.layout import MAX_VIDEO_SECONDS, FileLayout
from robo_datasets.exporter.lerobot.numbering import Numbering
from robo_datasets.exporter.lerobot.packers import DataPacker, VideoPacker
from robo_datasets.exporter.lerobot.tasks import TaskTable, as_facts, references, task_runs
from robo_datasets.extras import extras_of
from robo_datasets.io.lerobot import (
    CACHED_STATISTICS,
    FACTS_FILE,
    FACTS_FORMAT,
    INFO_FILE,
    STATISTICS_FILE,
    is_recomputed_by_gr00t,
    is_taken_for_colour,
)
from robo_datasets.io.media.settings import VideoSettings
from robo_datasets.io.storage.paths import AnyPath, stays_inside
from robo_datasets.io.text import read_object, write_json
from robo_datasets.jobs.target import (
    STAND_IN_FPS,
    Converted,
    Outcome,
    Output,
    Plan,
    Span,
    Stage,
    Written,
    uncut_numbers,
)
from robo_datasets.options import InputOptions, LeRobotOptions, VideoOptions, changed_fields, flag
from robo_datasets.pipeline import for_use
from robo_datasets.transforms.apply_profile import split_at_profile
from robo_datasets.transforms.meaning import facts_to_store

_ALWAYS_KEPT = (
    "captions",
    "steps_trimmed",
    "trajectory_index",
    "recording_folderpath",
    "source_steps",
    "source_part",
    SOURCE_INPUT,
)


class Keeping(NamedTuple):
    """What is kept of the input."""

    metadata: bool  # whether all of each episode's metadata is kept
    everything: bool  # whether the input is a LeRobot dataset whose features and further files are kept


def plan(
    dataset: Dataset,
    options: LeRobotOptions = LeRobotOptions(),
    video: VideoOptions = VideoOptions(),
    auto: ParsedProfile | None = None,
) -> Plan:
    """`auto` stands in for the source's own profile."""
    needs_actions = options.trainer is not None
    dataset = for_use(
        dataset,
        is_standard=True,
        own_profile=auto,
        keep_raw=options.keep_raw,
        holds_rate=True,
        needs_actions=needs_actions,
    )
    head, step, tail = split_at_profile(dataset)
    profile, warnings = step.profile_for(head.info), []
    if options.keep_raw and head.info.history.profiles and profile.keeps_labels:
        warnings.append("--keep-raw does nothing in a merge, which has only what each input's profile makes")
    has_little_metadata = head.source.format.offers_series
    keeping = Keeping(
        metadata=options.keep_raw or profile.keeps_every_field or head.info.is_users or has_little_metadata,
        everything=profile.keeps_labels,
    )
    return Plan(
        head,
        partial(LeRobotTarget, options=options, video=video, keeping=keeping),
        finishing=(*tail, FitCameras(keeps_alpha=options.images and profile.keeps_labels)),
        needs_common_fields=True,
        needs_facts=("fps", "jpeg_order"),
        # lerobot trains on every episode that it finds.
        default_split=None if extras_of(head.info).keeps_splits and not options.trainer else "train",
        warnings=warnings,
    )


def stated_split(entry: Entry, info: Info, *, is_divided: bool) -> str:
    return entry.split if extras_of(info).keeps_splits or is_divided else "train"


class LeRobotTarget(ExportTarget):
    """Writes the fields that have labels, as a profile gives them."""

    command = "export lerobot"
    marker = INFO_FILE
    record_file = FACTS_FILE  # which no release carries from an input to its output
    can_reword = True
    data_folders, data_suffixes = ("data", "videos", "meta/episodes"), (".parquet", ".mp4")
    cached_statistics = CACHED_STATISTICS
    recomputed_files: ClassVar = {STATISTICS_FILE: is_recomputed_by_gr00t}

    def __init__(
        self, info: Info, inputs: InputOptions, options: LeRobotOptions, video: VideoOptions, keeping: Keeping
    ) -> None:
        super().__init__(info, inputs)
        self._options, self._video_options, self._keeping = options, video, keeping
        self._features = Features.of(info)
        fps = float(info.fps or STAND_IN_FPS)
        stored: Any = extras_of(info).video_codec
        if extras_of(info).copies_what_fits:  # also of inputs that are appended later
            stored = video.codec or stored or "h264"
        self._copies_packets = stored is not None and video in (VideoOptions(), VideoOptions(codec=stored))
        self._video = VideoSettings.for_training(VideoOptions(codec=stored) if self._copies_packets else video, fps)

    @property
    def fps(self) -> float:
        return self._video.fps

    def settings(self) -> dict[str, Any]:
        video: dict[str, Any] = {"fps": self.fps} if self._options.images else self._video.as_json()
        if self._copies_packets:
            video |= {"crf": "as it is", "gop": "as it is"}
        return changed_fields(self._options) | video

    def idle_options(self) -> Iterator[str]:
        options, given = self._options, changed_fields(self._options) | changed_fields(self._video_options)
        for name in ("codec", "crf", "gop", "video_file_mb"):
            if name in given and options.images:
                yield f"{flag(name)} does nothing with --images"
        if options.trainer == "gr00t" and self._video.codec == "av1":
            yield "these videos are AV1, which GR00T's decord backend cannot read; use torchcodec, or --codec h264"
        for name in ("data_file_mb", "video_file_mb"):
            if name in given and options.format_version == "v2.1":
                yield f"{flag(name)} does nothing in v2.1, which has files for each episode"

    def was_made_alike(self, out: AnyPath) -> bool:
        expected = json.dumps(declared_features(self._features, self._video, self._options))
        try:
            return bool(read_object(out / self.marker).get("features") == json.loads(expected))
        except ValueError:
            return False

    def write(self, episode: Episode, stage: Stage) -> Written:
        from robo_datasets.exporter.lerobot.pieces import PieceWriter

        _check_tasks(episode)
        if len(episode) > MAX_VIDEO_SECONDS * self.fps and self._videos:
            episode.warnings.add(f"longer than {MAX_VIDEO_SECONDS} s: older readers need a wider tolerance_s")
        named = self._features.renamed(episode)
        is_encoding_free = self._video_options.crf is None and self._video_options.gop is None
        writer = PieceWriter(self._features, self._options, self._video, self._copies_packets, is_encoding_free)
        facts = writer.write(named, stage)
        facts["tasks"] = task_runs(episode)
        if table := extras_of(self.info).tasks():
            facts["references"] = as_facts(references(named, self._features.task_columns, table))
            facts[LISTED_TASKS] = [task for task in episode.metadata.get(LISTED_TASKS, ()) if task in table.values()]
        if extras_of(self.info).episodes and (further := episode_fields(episode, self.info)):
            facts[OWN_FIELDS] = further
        origin = json.dumps(self._origin(episode), sort_keys=True, default=lambda value: value.tolist())
        return stage.written(len(episode), origin=origin, **facts)

    def _origin(self, episode: Episode) -> dict[str, Any]:
        origin = {key: one for key, one in episode.metadata.items() if self._keeping.metadata or key in _ALWAYS_KEPT}
        if extras_of(self.info).episodes:  # the LeRobot reader made these keys from the episode's row
            made = (OWN_FIELDS, LISTED_TASKS, *(("file_path", "episode_index") if self._keeping.everything else ()))
            origin = {key: value for key, value in origin.items() if key not in made}
        if "path" in origin:
            episode.warnings.add("the metadata path is stored as own_path")
            origin["own_path"] = origin["path"]
        return origin | {"path": episode.source}

    def stored_wording(self, written: Written, spans: Sequence[Span]) -> Episode:
        from robo_datasets.exporter.lerobot import rewording

        return rewording.stored_wording(written, spans[-1], self._features)

    def reworded(self, written: Written, spans: Sequence[Span], wording: Episode, stage: Stage) -> Written:
        from robo_datasets.exporter.lerobot import rewording

        return rewording.reworded(written, spans[-1], wording, stage, self._features)

    @property
    def _videos(self) -> list[str]:
        return [
            key for key, field in self._features.cameras.items() if field.shape[2] == 3 and not self._options.images
        ]

    def _layout(self, episodes: Converted) -> FileLayout:
        written = [one for _, one in episodes]
        return FileLayout.of(written, self._task_table(episodes), self._videos, self._video, self._options)

    def _task_table(self, episodes: Converted) -> TaskTable:
        is_whole = extras_of(self.info).are_all_among(uncut_numbers(episodes))
        keeps_unused = is_whole and not self.info.history.are_tasks_edited
        return TaskTable([written for _, written in episodes], extras_of(self.info).tasks(), keeps_unused=keeps_unused)

    def arrange(self, episodes: Converted) -> list[Output]:
        return self._layout(episodes).outputs

    def alone(self, written: Written) -> list[Output]:
        *videos, data = written.pieces
        delay = max((delay for _, delay in written.facts.get("streams", {}).values()), default=0)
        outputs = [Output("", (video,), VideoPacker(str(self._video.rate), delay)) for video in videos]
        numbering = Numbering(0, 0, ((0, written.steps),))
        return [*outputs, Output("", (data,), DataPacker((numbering,), self.fps))]

    def split_of(self, entry: Entry, written: Written) -> str:
        return stated_split(entry, self.info, is_divided=bool(self.inputs.val_fraction))

    @property
    def needs_splits_together(self) -> bool:
        return True

    @property
    def keeps_val_apart(self) -> bool:
        """lerobot, openpi and GR00T never read `splits`."""
        return bool(self.inputs.val_fraction) and not self.inputs.split

    def attachments(self, of_source: Callable[[], dict[str, str]]) -> dict[str, str]:
        return as_attachments(extras_of(self.info).files()) if self._keeping.everything else {}

    def extras_left_out(self) -> Iterator[str]:
        if not self._keeping.everything and (
            names := [*extras_of(self.info).file_names, *extras_of(self.info).description]
        ):
            yield f"{', '.join(names)} left out: they describe the input's features, and the profile makes others"

    def _carried(self, episodes: Converted, attachments: Mapping[str, str]) -> CarriedFiles:
        return CarriedFiles.of(attachments, self.info, uncut_numbers(episodes))

    def warnings(self, episodes: Converted, attachments: Mapping[str, str]) -> Iterator[str]:
        from robo_datasets.exporter.lerobot.meta import further_columns

        yield from self._carried(episodes, attachments).warnings
        splits = [] if self.keeps_val_apart else [self.split_of(*episode) for episode in episodes]
        if (ranges := split_ranges(splits)) is None:
            yield (
                "all episodes are labelled `train`, because a LeRobot split must be one range of episodes; "
                "source_split has the original splits"
            )
        elif self.inputs.val_fraction and len(ranges) > 1:
            yield (
                f"lerobot trains on all episodes, `val` too ({ranges['val']}): give it the others as `episodes`, "
                "or leave --split all out"
            )
        tasks = extras_of(self.info).tasks()
        if tasks and (unused := self._task_table(episodes).unused_numbers):
            yield (
                f"the input's task table skips {unused:,} of its indices, which get empty tasks so that the other "
                "tasks keep theirs"
            )
        if self._options.format_version == "v2.1":
            for key in filter(is_taken_for_colour, self._features.columns):
                yield f"{key} has no statistics of single episodes: readers of v2.1 would take it for a camera"
        else:
            for key in further_columns(episodes)[1]:
                yield f"the episode field {key} stored as JSON text: its values do not share one parquet type"

    def numbers(self, episodes: Converted) -> list[int]:
        return list(range(len(episodes)))

    def write_metadata(self, outcome: Outcome, folder: Path) -> None:
        from robo_datasets.exporter.lerobot.meta import write_v21, write_v30
        from robo_datasets.exporter.lerobot.statistics import DatasetStatistics

        layout, options = self._layout(outcome.episodes), self._options
        facts = replace(self.info.facts, robot=Fact(options.robot_type, Origin.GIVEN) or self.info.facts.robot)
        robot = facts.robot.value or "unknown"
        write_json(
            folder / FACTS_FILE, {"format": FACTS_FORMAT, "facts": facts_to_store(replace(self.info, facts=facts))}
        )
        splits = split_ranges([self.split_of(*episode) for episode in outcome.episodes])
        splits = splits or {"train": f"0:{len(outcome.episodes)}"}
        steps = sum(written.steps for _, written in outcome.episodes)
        info = dataset_info(self._features, layout, self._video, options, robot, steps, splits)
        write_json(
            folder / self.marker, info | dict(extras_of(self.info).description if self._keeping.everything else {})
        )
        for path, content in self._carried(outcome.episodes, outcome.attachments).files.items():
            if stays_inside(path):
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_bytes(content)
        statistics = DatasetStatistics(self._features, options.format_version, folder)
        write_tables = write_v21 if options.format_version == "v2.1" else write_v30
        write_tables(folder / "meta", outcome.episodes, layout, statistics.of_episodes(outcome))
        write_json(folder / STATISTICS_FILE, statistics.of_all())


def _check_tasks(episode: Episode) -> None:
    tasks = set(episode.columns[TASK])
    for task in tasks:
        if task.encode(errors="replace").decode() != task:
            raise BadEpisode(f"the instruction {task!r:.60} is not UTF-8 text")
    if not non_blank(list(tasks)):
        episode.warnings.add(f"{NO_TASK}: --default-task gives one, and --require-language leaves them out")
    elif not all(task.strip() for task in tasks):
        episode.warnings.add(f"{NO_TASK} at some steps: --default-task gives one")
