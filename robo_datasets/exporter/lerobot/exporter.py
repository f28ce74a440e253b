"""A LeRobot dataset as the output of a job."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from robo_datasets.core.episode import Episode, short_name
from robo_datasets.core.fields import Fields
from robo_datasets.core.source import Entry, Source
from robo_datasets.errors import ConversionError
from robo_datasets.exporter.base import Exporter
from robo_datasets.exporter.lerobot.info import dataset_features, dataset_info
from robo_datasets.exporter.lerobot.layout import MAX_VIDEO_SECONDS, FileLayout
from robo_datasets.exporter.lerobot.packers import DataPacker, Numbering, VideoPacker
from robo_datasets.io.media.settings import VideoSettings
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.io.text import read_object, write_json
from robo_datasets.jobs.pieces import Output
from robo_datasets.jobs.staging import Stage, Written
from robo_datasets.jobs.target import Converted, Outcome
from robo_datasets.options import LeRobotOptions, VideoOptions, changed_fields, flag
from robo_datasets.sources.lerobot.source import LeRobotSource
from robo_datasets.transforms.language import captions, non_blank
from robo_datasets.transforms.profiles.choose import choose_profile, frame_rate
from robo_datasets.transforms.profiles.mapping import FeatureMap

_ALWAYS_KEPT = ("captions", "steps_trimmed", "trajectory_index", "recording_folderpath", "source_steps")


def _stored_codec(source: Source) -> Literal["h264", "av1"] | None:
    """The codec of a LeRobot source's videos, if we could have written them."""
    features = source.folder.info["features"].values() if isinstance(source, LeRobotSource) else ()
    details = [one.get("info") or one.get("video_info") or {} for one in features if one["dtype"] == "video"]
    codecs = {one.get("video.codec") for one in details}
    return "h264" if codecs == {"h264"} else "av1" if codecs == {"av1"} else None


class LeRobotExporter(Exporter):
    command = "export lerobot"
    marker = "meta/info.json"
    needs_common_fields = True
    default_split = "train"  # lerobot trains on all that it finds
    data_folders, data_suffixes = ("data", "videos", "meta/episodes"), (".parquet", ".mp4")
    mapping: FeatureMap  # once it has adopted the fields

    def __init__(self, source: Source, options: LeRobotOptions, video: VideoOptions) -> None:
        super().__init__(source)
        self._options, self._video = options, video
        self.profile = choose_profile(source, options.profile, as_published=options.as_published)
        fps, self._warnings = frame_rate(source, None if options.profile == "auto" else self.profile.fps)
        stored = _stored_codec(source)
        self._copies_packets = stored is not None and replace(video, codec=video.codec or stored) == VideoOptions(
            codec=stored
        )
        self._encoding = VideoSettings.for_training(
            replace(video, codec=stored) if self._copies_packets else video, fps
        )

    @property
    def fps(self) -> float:
        return self._encoding.fps

    def settings(self) -> dict[str, Any]:
        """With the profile's content, not its name: a file may be edited, or moved."""
        encoding: dict[str, Any] = {"fps": self._encoding.fps} if self._options.images else self._encoding.settings()
        encoding |= {"crf": "as it is", "gop": "as it is"} if self._copies_packets else {}
        return changed_fields(self._options) | encoding | {"profile": self.profile.spec or self.profile.name}

    def idle_options(self) -> Iterator[str]:
        yield from super().idle_options()
        options, given = self._options, changed_fields(self._options) | changed_fields(self._video)
        for name in ("codec", "crf", "gop", "video_file_mb"):
            if name in given and options.images:
                yield f"{flag(name)} does nothing beside --images"
        for name in ("data_file_mb", "video_file_mb"):
            if name in given and options.format_version == "v2.1":
                yield f"{flag(name)} does nothing in v2.1, which has files for each episode"
        if options.as_published and not self.profile.is_open_x:
            yield "--as-published does nothing here: it is for the profiles of Open X-Embodiment"

    def was_made_of(self, fields: Fields, out: AnyPath) -> bool:
        try:
            mapping, stored = self._mapping_of(fields), read_object(out / self.marker)
        except ValueError:
            return False
        expected = json.dumps(dataset_features(mapping, self._encoding, self._options))
        return bool(stored.get("features") == json.loads(expected))

    def _mapping_of(self, fields: Fields) -> FeatureMap:
        options = self._options
        return FeatureMap(self.profile, fields, keep_raw=options.keep_raw, default_task=options.default_task)

    def salt(self) -> dict[str, Any]:
        return {"": self.mapping.renamed} if self.mapping.renamed else {}

    def adopt(self, fields: Fields) -> list[str]:
        profile = self.profile
        try:
            self.mapping = self._mapping_of(fields)
            for key, names in profile.axes.items() if not profile.is_built_in else ():
                if key not in self.mapping.columns or not self.mapping.axes(key):
                    raise ValueError(f"its {len(names)} names for {key} are not one for each value")
        except ValueError as error:
            raise ConversionError(
                f"profile {profile.name} does not fit {self.source.root}: {error}. "
                "Use --profile none to keep every field, or --profile FILE to choose your own"
            ) from None
        self._warnings += self.mapping.warnings()
        notes = [f"Profile: {profile.name}{' (Open X-Embodiment)' if profile.is_open_x else ''}"]
        for key, recipe in self.mapping.profile.columns.items():
            notes += [f"  {key} is made of {', '.join(term.name for term in recipe)}"] * (key not in profile.columns)
        dropped = [name for name, bound in zip(("first", "last"), profile.steps, strict=True) if bound]
        notes += [f"  It drops each episode's {' and '.join(dropped)} step"] * bool(dropped)
        if left_out := self.mapping.left_out:
            notes.append(f"  It leaves out {', '.join(map(short_name, left_out))}; --keep-raw adds fields")
        return notes

    def curate(self, episode: Episode) -> Iterator[Episode]:
        """The language filter must also see a field that only the profile knows of."""
        known = non_blank(self.mapping.instructions(episode) + captions(episode))
        return super().curate(episode.with_metadata(captions=known))

    def write(self, episode: Episode, stage: Stage) -> Written:
        from robo_datasets.exporter.lerobot.pieces import write_pieces

        table = self.mapping.apply(episode)
        episode.warnings.update(self._warnings)
        if len(table.tasks) > MAX_VIDEO_SECONDS * self._encoding.fps and self._videos:
            episode.warnings.add(f"longer than {MAX_VIDEO_SECONDS} s: older readers need a wider tolerance_s")
        keeps_all = self._options.keep_raw or self.profile.keeps_every_field
        origin = {key: value for key, value in episode.metadata.items() if keeps_all or key in _ALWAYS_KEPT}
        encoding = None if self._options.images else self._encoding
        origin = {
            key: value
            for key, value in origin.items()
            if not (self.profile.features and key in ("file_path", "episode_index"))
        }
        return write_pieces(
            table, encoding, stage, origin | {"path": episode.source}, copies_packets=self._copies_packets
        )

    @property
    def _videos(self) -> list[str]:
        return [key for key, field in self.mapping.cameras.items() if field.shape[2] == 3 and not self._options.images]

    def _layout(self, episodes: Converted) -> FileLayout:
        return FileLayout.of([written for _, written in episodes], self._videos, self._encoding, self._options)

    def arrange(self, episodes: Converted) -> list[Output]:
        return self._layout(episodes).outputs

    def alone(self, written: Written) -> list[Output]:
        *videos, data = written.pieces
        delay = max((delay for _, delay in written.facts.get("streams", {}).values()), default=0)
        outputs = [Output("", (video,), VideoPacker(str(self._encoding.rate), delay)) for video in videos]
        numbering = Numbering(0, 0, ((0, written.steps),))
        return [*outputs, Output("", (data,), DataPacker((numbering,), self.fps))]

    def split_of(self, entry: Entry, written: Written) -> str:
        return "train"

    def numbers(self, episodes: Converted) -> list[int]:
        return list(range(len(episodes)))

    def describe(self, outcome: Outcome, folder: Path) -> None:
        from robo_datasets.exporter.lerobot.meta import write_v21, write_v30
        from robo_datasets.exporter.lerobot.statistics import DatasetStatistics

        layout, options = self._layout(outcome.episodes), self._options
        named = None if options.profile == "auto" else self.profile.robot_type
        robot = options.robot_type or named or self.source.robot_type or self.profile.robot_type or "unknown"
        info = dataset_info(self.mapping, layout, self._encoding, options, robot, outcome.summary.steps)
        write_json(folder / self.marker, info)
        statistics = DatasetStatistics(self.mapping, folder)
        write_tables = write_v21 if options.format_version == "v2.1" else write_v30
        write_tables(folder / "meta", outcome.episodes, layout, statistics.of_episodes(outcome))
        write_json(folder / "meta/stats.json", statistics.of_all())
