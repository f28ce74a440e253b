"""A LeRobot dataset's stored statistics against its numbers and pictures, and against what its readers demand."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from robo_datasets.core.problems import Problems, check_statistics
from robo_datasets.exporter.lerobot.file_checks import FileChecks, name_of_row
from robo_datasets.exporter.lerobot.pixels import EVERY_FRAME, pixel_stride
from robo_datasets.io.lerobot import BOOKKEEPING, LeRobotFolder, Row, is_taken_for_colour
from robo_datasets.io.media.camera import Camera
from robo_datasets.io.text import read_description

_WHOLE, _OF_EPISODES = "meta/stats.json", "meta/episodes_stats.jsonl"
_FRAMES_LOOKED_AT = 5
_ROOM = 0.02  # of the range of values. A codec moves a mean by far less
_LEAST_SPREAD, _MOST_SPREAD = 0.7, 1.5  # of the stored against the seen: a codec smooths noise away

Stored = Mapping[str, Mapping[str, Any]]  # by feature and statistic


class StatisticsChecks:
    def __init__(self, folder: LeRobotFolder, files: FileChecks, problems: Problems) -> None:
        self._folder, self._files, self._problems = folder, files, problems
        self._whole: Stored = {}
        self._of_episodes: dict[int, Stored] = {}
        self._seen: dict[str, list[tuple[int, np.ndarray]]] = defaultdict(list)  # steps and moments, by camera

    def check_numbers(self) -> None:
        folder, files, problems = self._folder, self._files, self._problems
        with problems.reading(_OF_EPISODES if folder.version == "v2.1" else "meta/episodes"):
            self._of_episodes = self._read_of_episodes()
            for key in files.columns:
                for row, values in zip(files.episodes, files.by_episode(key), strict=True):
                    self._check_column(name_of_row(row), key, self._of_episodes.get(row["episode_index"], {}), values)
        if folder.version == "v2.1" and not files.is_ours:
            return  # lerobot neither reads nor renews the file
        with problems.reading(_WHOLE):
            self._whole = read_description(folder.path / _WHOLE)
            for key, values in files.columns.items():
                self._check_column(_WHOLE, key, self._whole, values)
            for key, feature in folder.features.items():
                is_camera = feature.get("dtype") in ("video", "image")
                if key not in self._whole and (
                    is_camera or (key in files.columns and key.startswith(("observation.", "action")))
                ):
                    problems.add(_WHOLE, key, "has no statistics, which policies need")

    def _read_of_episodes(self) -> dict[int, Stored]:
        if self._folder.version == "v3.0":
            return {row["episode_index"]: _statistics_in(row) for row in self._files.episodes}
        if self._folder.version == "v2.0":
            return {}
        rows = list(self._folder.rows(_OF_EPISODES))
        self._problems.expect(_OF_EPISODES, "", len(rows), len(self._files.episodes), "its number of lines")
        found = {row["episode_index"]: row["stats"] for row in rows}
        for key, stored in ((key, one) for of_episode in found.values() for key, one in of_episode.items()):
            if is_taken_for_colour(key) and (shape := np.shape(stored["min"])) != (3, 1, 1):
                refusal = "lerobot 0.3.3 refuses any but (3, 1, 1) for a key that contains `image`"
                self._problems.add(_OF_EPISODES, key, f"its statistics have the shape {shape}; {refusal}")
        return found

    def _check_column(self, name: str, key: str, stored: Stored, values: np.ndarray) -> None:
        is_ours = self._files.is_ours
        if key not in stored:
            if is_ours and stored and not is_taken_for_colour(key):
                self._problems.add(name, key, "has no statistics")
            return
        if key in BOOKKEEPING and not is_ours:
            return  # lerobot's tools renumber rows, and leave these as they were
        steps = len(values)
        if values.ndim > 2 and np.size(stored[key].get("mean", ())) == values.shape[-1]:
            values = values.reshape(-1, values.shape[-1])  # lerobot 0.7.1 pools the rows of a matrix
        check_statistics(name, key, stored[key], values, self._problems, is_exact=is_ours, count=steps)

    def check_camera(self, number: int, key: str, camera: Camera, *, is_depth: bool) -> None:
        """By a few frames, so with room for what the others may hold."""
        sampled = camera[::EVERY_FRAME] if self._files.is_ours else camera
        steps = np.unique(np.linspace(0, len(sampled) - 1, _FRAMES_LOOKED_AT).round().astype(int))
        seen = _look_at(sampled[steps.tolist()], is_depth=is_depth, is_all=len(steps) == len(sampled))
        stored, name = self._of_episodes.get(number, {}).get(key), f"episode_{number}"
        if stored and self._files.is_ours and len(camera) > EVERY_FRAME and _camera_fault(stored, *seen):
            seen = _look_at(camera, is_depth=is_depth, is_all=False)  # those of a copy are of a few other frames
        self._seen[key].append((len(sampled), seen))
        if stored and (fault := _camera_fault(stored, *seen)):
            self._problems.add(name, key, fault)

    def check_cameras_as_a_whole(self) -> None:
        for key, seen in self._seen.items():
            if key not in self._whole or len(seen) != len(self._files.episodes):
                continue
            weights = np.array([steps for steps, _ in seen])
            means, spreads, rooms = np.stack([one for _, one in seen], axis=1)
            mean, spread = _pooled(means, spreads, weights)
            # lerobot samples as many frames of a short episode as of a long one.
            room = np.average(rooms, axis=0, weights=weights) + (not self._files.is_ours) * means.std(axis=0)
            if fault := _camera_fault(self._whole[key], mean, spread, room):
                self._problems.add(_WHOLE, key, fault)
            if self._files.is_ours:
                self._compare_with_episodes(key)

    def _compare_with_episodes(self, key: str) -> None:
        """Ours are exact, so those of the whole follow from the episodes'."""
        parts = [one[key] for one in self._of_episodes.values() if key in one]
        if not self._problems.expect(
            _WHOLE, key, len(parts), len(self._files.episodes), "the number of episodes with statistics"
        ):
            return
        low, high, means, spreads, counts = (
            np.array([part[name] for part in parts], np.float64) for name in ("min", "max", "mean", "std", "count")
        )
        mean, spread = _pooled(means, spreads, counts.ravel())
        for name, value in {"min": low.min(axis=0), "max": high.max(axis=0), "mean": mean, "std": spread}.items():
            if not np.allclose(stored := np.array(self._whole[key][name]), value, rtol=1e-6, atol=1e-7):
                self._problems.add(
                    _WHOLE, key, f"its stored {name} is {_shown(stored)}; the episodes' make {_shown(value)}"
                )


def _look_at(camera: Camera, *, is_depth: bool, is_all: bool) -> np.ndarray:
    """The mean and the spread of each channel, and how far stored ones may be from those."""
    stride, moments, largest = pixel_stride(camera.frame_shape), [], 0.0
    for pixels in camera:
        values = np.nan_to_num(pixels[::stride, ::stride, :3].astype(np.float64), posinf=0, neginf=0)
        values /= 1 if is_depth else 255
        moments.append((values.mean(axis=(0, 1)), values.std(axis=(0, 1))))
        largest = max(largest, np.abs(values).max())
    means, spreads = np.stack(moments, axis=1)
    room = _ROOM * (largest if is_depth else 1) + (not is_all) * np.ptp(means, axis=0)
    return np.array([*_pooled(means, spreads, np.ones(len(means))), room])


def _camera_fault(stored: Mapping[str, Any], mean: np.ndarray, spread: np.ndarray, room: np.ndarray) -> str | None:
    given = {one: np.array(stored.get(one, ()), np.float64) for one in ("min", "mean", "max", "std")}
    for statistic, values in given.items():
        if values.shape not in ((3, 1, 1), (len(mean), 1, 1)):
            return f"its {statistic} is {values.tolist()}; expected shape [{len(mean)}, 1, 1]"
    low, middle, high, width = (values.ravel()[: len(mean)] for values in given.values())
    if not (np.abs(middle - mean) <= room).all():
        return f"its stored mean is {_shown(middle)}; its pictures' is about {_shown(mean)}"
    if not ((width >= _LEAST_SPREAD * spread - room) & (width <= _MOST_SPREAD * spread + room)).all():
        return f"its stored std is {_shown(width)}; its pictures' is about {_shown(spread)}"
    if not ((low - room <= middle) & (middle <= high + room) & (width <= (high - low) / 2 + room)).all():
        return f"its stored min {_shown(low)} and max {_shown(high)} do not fit its mean and std"
    return None


def _pooled(means: np.ndarray, spreads: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the standard deviation of a whole, from those of its parts."""
    mean = np.average(means, axis=0, weights=weights)
    return mean, np.sqrt(np.average(spreads**2 + (means - mean) ** 2, axis=0, weights=weights))


def _statistics_in(row: Row) -> Stored:
    found: dict[str, dict[str, Any]] = defaultdict(dict)
    for column, value in row.items():
        if column.startswith("stats/") and value is not None:
            key, _, statistic = column.removeprefix("stats/").rpartition("/")
            found[key][statistic] = value
    return dict(found)


def _shown(values: np.ndarray) -> str:
    return f"[{', '.join(f'{value:.4g}' for value in values.ravel())}]"
