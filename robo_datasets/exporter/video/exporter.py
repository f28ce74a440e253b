"""One MP4 for each camera of each episode, and an index of their captions."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from robo_datasets.core.episode import Episode, short_name
from robo_datasets.core.source import Entry, Source
from robo_datasets.droid_video.source import CAMERAS
from robo_datasets.errors import BadEpisode
from robo_datasets.exporter.base import Exporter, plain_number, printable_name, range_suffix
from robo_datasets.io.media.settings import VideoSettings
from robo_datasets.io.text import write_json
from robo_datasets.jobs.pieces import Output
from robo_datasets.jobs.staging import Stage, Written
from robo_datasets.jobs.target import Converted, Outcome
from robo_datasets.options import VideoOptions
from robo_datasets.transforms.language import captions, warn_if_unlabelled
from robo_datasets.transforms.profiles.choose import frame_rate

_DROID_NAMES = dict(zip(CAMERAS, ("left", "right", "arm"), strict=True))


def video_name(kind: str, key: str) -> str:
    """A camera's name in the names of its files."""
    if kind == "droid" and key in _DROID_NAMES:
        return _DROID_NAMES[key]
    return printable_name(short_name(key).replace("/", "_"))


class VideoExporter(Exporter):
    command = "export video"
    marker = "index.json"
    applies_builders_filters = True

    def __init__(self, source: Source, options: VideoOptions) -> None:
        super().__init__(source)
        fps, self._rate_warnings = frame_rate(source)
        self._encoding = VideoSettings.for_viewing(options, fps)

    def settings(self) -> dict[str, Any]:
        return self._encoding.settings()

    @property
    def fps(self) -> float:
        return self._encoding.fps

    def write(self, episode: Episode, stage: Stage) -> Written:
        from robo_datasets.io.media.video import write_video

        videos = []
        for key, camera in episode.cameras.items():
            if not camera.is_colour:
                episode.warnings.add(f"{short_name(key)} left out: it is not a colour camera")
                continue
            if not key.isprintable():
                episode.warnings.add(f"{short_name(key)} is called {video_name(self.source.kind, key)} in file names")
            with stage.piece() as path:
                write_video(camera, path, self._encoding)
            videos.append([video_name(self.source.kind, key), *camera.frame_shape[:2]])
        if not videos:
            raise BadEpisode("has no colour camera")
        warn_if_unlabelled(episode)
        episode.warnings.update(self._rate_warnings)
        folder = episode.metadata.get("recording_folderpath", str(PurePosixPath(episode.source).parent))
        return stage.written(
            len(episode), videos=videos, folder=folder, captions=captions(episode), part=range_suffix(episode.metadata)
        )

    def _paths(self, entry: Entry, written: Written) -> list[str]:
        folder = "droid_videos" if self.source.kind == "droid" else "videos"
        episode = f"episode_{entry.number}{written.facts.get('part', '')}"
        return [f"{folder}/{episode}_{printable_name(name)}_camera.mp4" for name, *_ in written.facts["videos"]]

    def arrange(self, episodes: Converted) -> list[Output]:
        return [
            Output(path, (piece,))
            for entry, written in episodes
            for path, piece in zip(self._paths(entry, written), written.pieces, strict=True)
        ]

    def numbers(self, episodes: Converted) -> list[int]:
        return [entry.number for entry, _ in episodes]

    def describe(self, outcome: Outcome, folder: Path) -> None:
        write_json(folder / self.marker, [row for episode in outcome.episodes for row in self._rows(*episode)])

    def _rows(self, entry: Entry, written: Written) -> Iterator[dict[str, Any]]:
        for caption in [[text] for text in written.facts["captions"]] or [[]]:
            for path, (_, height, width) in zip(self._paths(entry, written), written.facts["videos"], strict=True):
                yield {
                    "path": path,
                    "recording_folder": written.facts["folder"],
                    "cap": caption,
                    "num_frames": written.steps,
                    "fps": plain_number(self._encoding.fps),
                    "resolution": {"height": height, "width": width},
                }
