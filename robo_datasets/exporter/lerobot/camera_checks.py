"""A LeRobot dataset's stored statistics of cameras against its pictures."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from robo_datasets.core.problems import Problems
from robo_datasets.exporter.lerobot.pixels import EVERY_FRAME, pixel_stride
from robo_datasets.exporter.lerobot.statistics_checks import WHOLE
from robo_datasets.io.media.camera import Camera

_FRAMES_LOOKED_AT = 5
_ROOM = 0.02  # the tolerance, as a share of the range of values. A codec moves a mean by far less
_LEAST_SPREAD, _MOST_SPREAD = 0.7, 1.5  # the stored std divided by the decoded one: a codec smooths noise away


class Look(NamedTuple):
    """What a few frames of one camera show in one episode."""

    frames: int  # the number of frames from which the stored statistics were computed
    moments: np.ndarray  # see `_look_at`
    fault: str | None


def sampled_steps(length: int, *, is_ours: bool) -> range:
    return range(0, length, EVERY_FRAME if is_ours else 1)


def looked_at(sampled: range) -> list[int]:
    return [
        sampled[place] for place in np.unique(np.linspace(0, len(sampled) - 1, _FRAMES_LOOKED_AT).round().astype(int))
    ]


def look_at_camera(camera: Camera, stored: Mapping[str, Any] | None, *, is_depth: bool, is_ours: bool) -> Look:
    """Compares an episode's stored statistics with a few frames, with a tolerance for the frames that are not seen."""
    sampled = sampled_steps(len(camera), is_ours=is_ours)
    steps = looked_at(sampled)
    seen = _look_at(camera[steps], is_depth=is_depth, is_all=len(steps) == len(sampled))
    if stored and is_ours and len(camera) > EVERY_FRAME and _camera_fault(stored, *seen):
        seen = _look_at(camera, is_depth=is_depth, is_all=False)  # a copied video's statistics are of other frames
    return Look(len(sampled), seen, _camera_fault(stored, *seen) if stored else None)


def check_camera_as_a_whole(
    key: str, stored: Mapping[str, Any], looks: Sequence[Look], problems: Problems, *, is_ours: bool
) -> None:
    weights = np.array([look.frames for look in looks])
    means, spreads, rooms = np.stack([look.moments for look in looks], axis=1)
    mean, spread = _pooled(means, spreads, weights)
    # lerobot samples as many frames of a short episode as of a long one.
    room = np.average(rooms, axis=0, weights=weights) + (not is_ours) * means.std(axis=0)
    if fault := _camera_fault(stored, mean, spread, room):
        problems.add(WHOLE, key, fault)


def compare_with_episodes(key: str, stored: Mapping[str, Any], of_episodes: Sequence[str], problems: Problems) -> None:
    """Our statistics are exact, so the dataset's must follow from the episodes', which are given as JSON."""
    names = ("min", "max", "mean", "std", "count")
    found = (one[key] for one in map(json.loads, of_episodes) if key in one)
    parts = [np.array(np.broadcast_arrays(*(part[name] for name in names)), np.float64) for part in found]
    if not problems.expect(WHOLE, key, len(parts), len(of_episodes), "the number of episodes with statistics"):
        return
    low, high, means, spreads, counts = np.stack(parts, axis=1)
    mean, spread = _pooled(means, spreads, counts)
    for name, value in {"min": low.min(axis=0), "max": high.max(axis=0), "mean": mean, "std": spread}.items():
        if not np.allclose(given := np.array(stored[name]), value, rtol=1e-6, atol=1e-7):
            problems.add(
                WHOLE, key, f"its stored {name} is {_shown(given)}; the episodes' statistics give {_shown(value)}"
            )


def _look_at(camera: Camera, *, is_depth: bool, is_all: bool) -> np.ndarray:
    """The mean and the spread of each channel, and how far stored ones may be from those."""
    stride, moments, largest = pixel_stride(camera.frame_shape), [], 0.0
    for pixels in camera:
        # Channels come first, since numpy is slow at summing across a last axis of three.
        values = pixels[::stride, ::stride, :3].transpose(2, 0, 1).astype(np.float64, order="C")
        values[~np.isfinite(values)] = 0
        values /= 1 if is_depth else 255
        moments.append((values.mean(axis=(1, 2)), values.std(axis=(1, 2))))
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
        return f"its stored mean is {_shown(middle)}; its images give about {_shown(mean)}"
    if not ((width >= _LEAST_SPREAD * spread - room) & (width <= _MOST_SPREAD * spread + room)).all():
        return f"its stored std is {_shown(width)}; its images give about {_shown(spread)}"
    if not ((low - room <= middle) & (middle <= high + room) & (width <= (high - low) / 2 + room)).all():
        return f"its stored min {_shown(low)} and max {_shown(high)} do not fit its mean and std"
    return None


def _pooled(means: np.ndarray, spreads: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the standard deviation of a whole, from those of its parts."""
    mean = np.average(means, axis=0, weights=weights)
    return mean, np.sqrt(np.average(spreads**2 + (means - mean) ** 2, axis=0, weights=weights))


def _shown(values: np.ndarray) -> str:
    return f"[{', '.join(f'{value:.4g}' for value in values.ravel())}]"
