"""Where each episode's rows and frames lie, in either version of the format."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from robo_datasets.exporter.lerobot.numbering import Numbering, Runs
from robo_datasets.exporter.lerobot.packers import DataPacker, TaskColumnsPacker, VideoPacker
from robo_datasets.exporter.lerobot.tasks import TASK_INDEX, TaskTable
from robo_datasets.io.lerobot import CHUNK_SIZE, DATA_PATH, VIDEO_PATH
from robo_datasets.io.media.settings import VideoSettings
from robo_datasets.jobs.target import Output, Piece, Written
from robo_datasets.options import LeRobotOptions

# Readers compare times as float32 to within 1e-4 s, which fails past 1024 s.
MAX_VIDEO_SECONDS = 1000
# A parquet footer lists every row group, and its writer and every reader hold all of it.
_MAX_EPISODES_IN_A_FILE = 2000


def _runs(
    pieces: Sequence[Piece], max_megabytes: float, max_steps: float = float("inf"), kinds: Sequence[object] = ()
) -> Iterator[range]:
    """Whole episodes for each file: as many as fit, and are of one kind."""
    start = size = steps = 0
    for index, piece in enumerate(pieces):
        is_full = size + piece.size > max_megabytes * 2**20 or steps + piece.steps > max_steps
        is_full = is_full or index - start == _MAX_EPISODES_IN_A_FILE
        if index > start and (is_full or (kinds and kinds[index] != kinds[start])):
            yield range(start, index)
            start, size, steps = index, 0, 0
        size, steps = size + piece.size, steps + piece.steps
    yield range(start, len(pieces))


@dataclass
class FileLayout:
    outputs: list[Output]
    tasks: TaskTable
    numberings: list[Numbering]
    task_columns: list[dict[str, Runs]]  # each episode's columns of task indices, other than `task_index`
    places: dict[str, list[Any]]  # v3.0: the columns of `meta/episodes` that say where each episode is

    @classmethod
    def of(
        cls,
        episodes: Sequence[Written],
        tasks: TaskTable,
        videos: Sequence[str],
        video: VideoSettings,
        options: LeRobotOptions,
    ) -> "FileLayout":
        layout, frames = cls([], tasks, [], [], {}), 0
        for index, episode in enumerate(episodes):
            columns = dict(tasks.columns(episode))
            layout.numberings.append(Numbering(index, frames, columns.pop(TASK_INDEX)))
            layout.task_columns.append(columns)
            frames += episode.steps
        data = [episode.pieces[-1] for episode in episodes]
        clips = {key: [episode.pieces[index] for episode in episodes] for index, key in enumerate(videos)}
        if options.format_version == "v2.1":
            layout._one_file_each(data, clips, video.fps)
        else:
            layout._pack_data(data, video.fps, options.data_file_mb)
            for key, pieces in clips.items():
                streams = [episode.facts.get("streams", {}).get(key, ["ours", 0]) for episode in episodes]
                layout._pack_videos(key, pieces, streams, video, options.video_file_mb)
        return layout

    def _one_file_each(self, data: list[Piece], clips: dict[str, list[Piece]], fps: float) -> None:
        for index, piece in enumerate(data):
            place = {"episode_chunk": index // CHUNK_SIZE, "episode_index": index}
            self.outputs.append(Output(DATA_PATH["v2.1"].format(**place), (piece,), self._data_packer([index], fps)))
            for key, pieces in clips.items():
                self.outputs.append(Output(VIDEO_PATH["v2.1"].format(video_key=key, **place), (pieces[index],)))

    def _place(self, prefix: str, file_number: int, episodes: range) -> dict[str, int]:
        place = dict(zip(("chunk_index", "file_index"), divmod(file_number, CHUNK_SIZE), strict=True))
        for name, value in place.items():
            self.places.setdefault(f"{prefix}/{name}", []).extend([value] * len(episodes))
        return place

    def _pack_data(self, pieces: list[Piece], fps: float, max_megabytes: float) -> None:
        for number, run in enumerate(_runs(pieces, max_megabytes)):
            path = DATA_PATH["v3.0"].format(**self._place("data", number, run))
            self.outputs.append(Output(path, tuple(pieces[index] for index in run), self._data_packer(run, fps)))

    def _data_packer(self, episodes: Sequence[int], fps: float) -> DataPacker:
        numberings = tuple(self.numberings[index] for index in episodes)
        columns = tuple(self.task_columns[index] for index in episodes)
        return TaskColumnsPacker(numberings, fps, columns) if any(columns) else DataPacker(numberings, fps)

    def _pack_videos(
        self, key: str, pieces: list[Piece], streams: list[Any], video: VideoSettings, max_megabytes: float
    ) -> None:
        """`streams` has the settings and the delay of each piece: see `copy_video`."""
        kinds = [settings for settings, _ in streams]
        for number, run in enumerate(_runs(pieces, max_megabytes, MAX_VIDEO_SECONDS * video.fps, kinds)):
            path = VIDEO_PATH["v3.0"].format(video_key=key, **self._place(f"videos/{key}", number, run))
            packer = VideoPacker(str(video.rate), max(streams[index][1] for index in run))
            self.outputs.append(Output(path, tuple(pieces[index] for index in run), packer))
            frames = 0
            for index in run:
                self.places.setdefault(f"videos/{key}/from_timestamp", []).append(frames / video.fps)
                frames += pieces[index].steps
                self.places.setdefault(f"videos/{key}/to_timestamp", []).append(frames / video.fps)
