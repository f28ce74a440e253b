"""A LeRobot dataset as the output of a job."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from robo_datasets.core.captions import TASK, non_blank
from robo_datasets.core.dataset import Dataset
from robo_datasets.core.episode import Episode
from robo_datasets.core.info import Info
from robo_datasets.core.source import Entry
from robo_datasets.core.transform import Transform
from robo_datasets.errors import BadEpisode
from robo_datasets.exporter.base import ExportTarget
from robo_datasets.exporter.lerobot.features import Features
from robo_datasets.exporter.lerobot.info import dataset_info, declared_features
from robo_datasets.exporter.lerobot.layout import MAX_VIDEO_SECONDS, FileLayout
from robo_datasets.exporter.lerobot.numbering import Numbering
from robo_datasets.exporter.lerobot.packers import DataPacker, VideoPacker
from robo_datasets.io.media.settings import VideoSettings
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.io.text import read_object, write_json
from robo_datasets.jobs.target import Converted, Outcome, Output, Plan, Stage, Written
from robo_datasets.options import LeRobotOptions, VideoOptions, changed_fields, flag
from robo_datasets.transforms.language import DefaultTask
from robo_datasets.transforms.profiles.apply import ApplyProfile, prepared_for
from robo_datasets.transforms.profiles.choose import choose_profile, frame_rate, setting_of
from robo_datasets.transforms.profiles.profile import Profile

_ALWAYS_KEPT = ("captions", "steps_trimmed", "trajectory_index", "recording_folderpath", "source_steps", "source_part")


def plan(
    dataset: Dataset,
    options: LeRobotOptions = LeRobotOptions(),
    video: VideoOptions = VideoOptions(),
    profile: Profile | None = None,
) -> Plan:
    """`profile` stands in for the one that `options` name."""
    profile = profile or choose_profile(dataset.info, options.profile, as_published=options.as_published)
    finishing: list[Transform] = [ApplyProfile(profile, options.keep_raw)]
    if options.default_task is not None:
        finishing.append(DefaultTask(options.default_task))
    warnings = []
    if options.as_published and not profile.is_open_x:
        warnings.append("--as-published does nothing here: it is for the profiles of Open X-Embodiment")
    keeps_metadata = options.keep_raw or profile.keeps_every_field or dataset.info.is_users
    return Plan(
        prepared_for(profile, dataset),
        partial(
            LeRobotTarget, options=options, video=video, keeps_metadata=keeps_metadata, is_copy=profile.keeps_labels
        ),
        finishing=tuple(finishing),
        needs_common_fields=True,
        default_split="train",  # lerobot trains on all that it finds
        settings={"profile": setting_of(profile)},
        warnings=warnings,
    )


class LeRobotTarget(ExportTarget):
    """Writes the fields that have labels, as a profile gives them."""

    command = "export lerobot"
    marker = "meta/info.json"
    data_folders, data_suffixes = ("data", "videos", "meta/episodes"), (".parquet", ".mp4")

    def __init__(
        self, info: Info, options: LeRobotOptions, video: VideoOptions, *, keeps_metadata: bool, is_copy: bool
    ) -> None:
        """`is_copy` says that the episodes come from a LeRobot dataset, as they are."""
        super().__init__(info)
        self._options, self._video_options = options, video
        self._keeps_metadata, self._is_copy = keeps_metadata, is_copy
        self._features = Features.of(info)
        fps, self._rate_warnings = frame_rate(info)
        stored: Any = info.video_codec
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
                yield f"{flag(name)} does nothing beside --images"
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
        from robo_datasets.exporter.lerobot.pieces import write_pieces

        _check_tasks(episode)
        episode.warnings.update(self._rate_warnings)
        if len(episode) > MAX_VIDEO_SECONDS * self.fps and self._videos:
            episode.warnings.add(f"longer than {MAX_VIDEO_SECONDS} s: older readers need a wider tolerance_s")
        video = None if self._options.images else self._video
        named = self._features.renamed(episode)
        return write_pieces(named, video, stage, self._origin(episode), copies_packets=self._copies_packets)

    def _origin(self, episode: Episode) -> dict[str, Any]:
        origin = {key: value for key, value in episode.metadata.items() if self._keeps_metadata or key in _ALWAYS_KEPT}
        if self._is_copy:  # its reader made these two, from the episode's row
            origin = {key: value for key, value in origin.items() if key not in ("file_path", "episode_index")}
        if "path" in origin and self.info.is_users:
            episode.warnings.add("the metadata path is stored as own_path")
            origin["own_path"] = origin["path"]
        return origin | {"path": episode.source}

    @property
    def _videos(self) -> list[str]:
        return [
            key for key, field in self._features.cameras.items() if field.shape[2] == 3 and not self._options.images
        ]

    def _layout(self, episodes: Converted) -> FileLayout:
        return FileLayout.of([written for _, written in episodes], self._videos, self._video, self._options)

    def arrange(self, episodes: Converted) -> list[Output]:
        return self._layout(episodes).outputs

    def alone(self, written: Written) -> list[Output]:
        *videos, data = written.pieces
        delay = max((delay for _, delay in written.facts.get("streams", {}).values()), default=0)
        outputs = [Output("", (video,), VideoPacker(str(self._video.rate), delay)) for video in videos]
        numbering = Numbering(0, 0, ((0, written.steps),))
        return [*outputs, Output("", (data,), DataPacker((numbering,), self.fps))]

    def split_of(self, entry: Entry, written: Written) -> str:
        return "train"

    def numbers(self, episodes: Converted) -> list[int]:
        return list(range(len(episodes)))

    def write_metadata(self, outcome: Outcome, folder: Path) -> None:
        from robo_datasets.exporter.lerobot.meta import write_v21, write_v30
        from robo_datasets.exporter.lerobot.statistics import DatasetStatistics

        layout, options = self._layout(outcome.episodes), self._options
        robot = options.robot_type or self.info.robot_type or "unknown"
        info = dataset_info(self._features, layout, self._video, options, robot, outcome.summary.steps)
        write_json(folder / self.marker, info)
        statistics = DatasetStatistics(self._features, folder)
        write_tables = write_v21 if options.format_version == "v2.1" else write_v30
        write_tables(folder / "meta", outcome.episodes, layout, statistics.of_episodes(outcome))
        write_json(folder / "meta/stats.json", statistics.of_all())


def _check_tasks(episode: Episode) -> None:
    tasks = set(episode.columns[TASK])
    for task in tasks:
        if task.encode(errors="replace").decode() != task:
            raise BadEpisode(f"the instruction {task!r:.60} is not UTF-8 text")
    if not non_blank(list(tasks)):
        episode.warnings.add("no task: --default-task gives one, and --require-language leaves them out")
    elif not all(task.strip() for task in tasks):
        episode.warnings.add("no task at some steps: --default-task gives one")
