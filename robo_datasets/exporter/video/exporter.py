"""One MP4 for each camera of each episode, and an index of their captions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from robo_datasets.core.dataset import Dataset
from robo_datasets.core.episode import SOURCE_INPUT, Episode, part_suffix, short_name
from robo_datasets.core.fields import fields_of
from robo_datasets.core.info import Info
from robo_datasets.core.source import Entry
from robo_datasets.core.wording import new_wording
from robo_datasets.errors import BadEpisode
from robo_datasets.exporter.base import ExportTarget, numbered_name
from robo_datasets.exporter.scripts import video_folder, video_name
from robo_datasets.io.media.camera import Camera
from robo_datasets.io.media.settings import VideoSettings
from robo_datasets.io.text import plain_number, printable_name, write_json
from robo_datasets.jobs.target import STAND_IN_FPS, Concatenate, Converted, Outcome, Output, Plan, Span, Stage, Written
from robo_datasets.options import InputOptions, VideoOptions
from robo_datasets.pipeline import for_use
from robo_datasets.transforms.language import warn_if_unlabelled

INDEX_FILE = "index.json"
SOURCE_PATH = "source_path"  # of a row


def plan(dataset: Dataset, options: VideoOptions = VideoOptions()) -> Plan:
    """This export leaves out the episodes that the source's builder does, since it is for training on captions."""
    dataset = for_use(dataset, as_builder=True, holds_rate=True)
    return Plan(dataset, partial(VideoTarget, options=options), needs_facts=("fps", "jpeg_order"))


def recording_folder(episode: Episode) -> str:
    return str(episode.metadata.get("recording_folderpath", PurePosixPath(episode.source).parent))


def shown_cameras(episode: Episode) -> dict[str, Camera]:
    """All cameras except depth, converted to colour."""
    cameras = {}
    for key, field in fields_of(episode).items():
        if field.is_camera and (field.holds_depth(key) or field.dtype != "uint8"):
            episode.warnings.add(f"{short_name(key)} left out: it is not a colour camera")
        elif field.is_camera:
            cameras[key] = episode.cameras[key].in_colour()
            if field.shape[2] in (2, 4):
                episode.warnings.add(f"{short_name(key)}: alpha channel left out")
    return cameras


@dataclass(frozen=True)
class _BareStream(Concatenate):
    """A video without its MP4 container, whose header differs between versions of FFmpeg."""

    def pack(self, spans: Sequence[Span], path: Path) -> None:
        from robo_datasets.io.media.video_opening import open_video

        (span,) = spans
        with open_video(span.path, only_packets=True) as (container, stream), path.open("wb") as file:
            file.write(stream.codec_context.extradata or b"")
            file.writelines(map(bytes, container.demux(stream)))


class VideoTarget(ExportTarget):
    command = "export video"
    marker = INDEX_FILE
    needs_paths = can_reword = True
    holds_actions = False
    compared_as = _BareStream()

    def __init__(self, info: Info, inputs: InputOptions, options: VideoOptions) -> None:
        super().__init__(info, inputs)
        self._video = VideoSettings.for_viewing(options, float(info.fps or STAND_IN_FPS))

    @property
    def fps(self) -> float:
        return self._video.fps

    def settings(self) -> dict[str, Any]:
        return self._video.as_json()

    def write(self, episode: Episode, stage: Stage) -> Written:
        from robo_datasets.io.media.video import write_video

        videos = []
        for key, camera in shown_cameras(episode).items():
            if not key.isprintable():
                episode.warnings.add(f"{short_name(key)} is called {video_name(self.info.kind, key)} in file names")
            with stage.piece() as path:
                write_video(camera, path, self._video)
            videos.append([video_name(self.info.kind, key), *camera.frame_shape[:2]])
        if not videos:
            raise BadEpisode("has no colour camera")
        warn_if_unlabelled(episode)
        for key in filter(self.info.is_users_own, episode.columns):
            episode.warnings.add(f"{short_name(key)} left out: videos hold only pictures")
        return stage.written(
            len(episode),
            videos=videos,
            folder=recording_folder(episode),
            captions=episode.captions,
            part=part_suffix(episode.metadata),
            **{name: value for name, value in episode.metadata.items() if name == SOURCE_INPUT},
        )

    def stored_wording(self, written: Written, spans: Sequence[Span]) -> Episode:
        return new_wording("", "", written.steps, {}, {"captions": written.facts["captions"]})

    def reworded(self, written: Written, spans: Sequence[Span], wording: Episode, stage: Stage) -> Written:
        return replace(written, facts=written.facts | {"captions": wording.captions})

    def _paths(self, entry: Entry, written: Written) -> list[str]:
        folder = video_folder(self.info.kind)
        episode = numbered_name(entry, written.facts.get("part", ""))
        return [f"{folder}/{episode}_{printable_name(name)}_camera.mp4" for name, *_ in written.facts["videos"]]

    def arrange(self, episodes: Converted) -> list[Output]:
        return [
            Output(path, (piece,))
            for entry, written in episodes
            for path, piece in zip(self._paths(entry, written), written.pieces, strict=True)
        ]

    def numbers(self, episodes: Converted) -> list[int]:
        return [entry.number for entry, _ in episodes]

    def write_metadata(self, outcome: Outcome, folder: Path) -> None:
        episodes = zip(outcome.episodes, outcome.paths, strict=True)
        write_json(folder / self.marker, [row for episode, path in episodes for row in self._rows(*episode, path)])

    def _rows(self, entry: Entry, written: Written, source_path: str) -> Iterator[dict[str, Any]]:
        further = {"split": entry.split} if self.inputs.val_fraction else {}
        further |= {SOURCE_INPUT: written.facts[SOURCE_INPUT]} if SOURCE_INPUT in written.facts else {}
        for caption in [[text] for text in written.facts["captions"]] or [[]]:
            for path, (_, height, width) in zip(self._paths(entry, written), written.facts["videos"], strict=True):
                yield {
                    "path": path,
                    "recording_folder": written.facts["folder"],
                    SOURCE_PATH: source_path,
                    "cap": caption,
                    "num_frames": written.steps,
                    "fps": plain_number(self._video.fps),
                    "resolution": {"height": height, "width": width},
                } | further
