"""A stored episode against what its source says that it should hold."""

from collections.abc import Container
from dataclasses import replace

import numpy as np

from robo_datasets.core.episode import Episode
from robo_datasets.core.problems import Problems
from robo_datasets.io.media.camera import Camera
from robo_datasets.report.verify.pictures import compare_pictures


def compare_episodes(name: str, stored: Episode, expected: Episode, problems: Problems, *, every_frame: bool) -> None:
    if not problems.expect(name, "", len(stored), len(expected), "its number of steps"):
        return
    stored, expected = _with_arrays(stored, expected.columns), _with_arrays(expected, stored.columns)
    for key in sorted({*expected.columns, *expected.cameras} - {*stored.columns, *stored.cameras}):
        problems.add(name, key, "is in the source, but missing here")
    for key, column in stored.columns.items():
        filler = np.full_like(column, "" if column.dtype == object else 0)
        _compare_values(name, key, column, expected.columns.get(key, filler), problems)
    for key in sorted(stored.metadata.keys() & expected.metadata.keys()):
        found, wanted = (np.array(one.metadata[key], object).ravel().tolist() for one in (stored, expected))
        are_floats = len(found) == len(wanted) and all(isinstance(one, float | np.floating) for one in found + wanted)
        if not are_floats or _differ(np.array(found, float), np.array(wanted, float)).any():
            problems.expect(name, key, found, wanted)
    cameras = {key: Camera.black(key, one.frame_shape, one.dtype, len(one)) for key, one in stored.cameras.items()}
    cameras |= {key: camera for key, camera in expected.cameras.items() if key in cameras}
    fitting = [
        problems.expect(name, key, one.frame_shape, cameras[key].frame_shape, "its shape")
        for key, one in stored.cameras.items()
    ]
    if all(fitting):
        compare_pictures(name, stored.cameras, cameras, problems, every_frame=every_frame)


def _with_arrays(episode: Episode, keys: Container[str]) -> Episode:
    """The same values may be a camera in one format, and a series in another."""
    arrays = {key: np.asarray(camera) for key, camera in episode.cameras.items() if key in keys}
    cameras = {key: camera for key, camera in episode.cameras.items() if key not in arrays}
    return replace(episode, columns={**episode.columns, **arrays}, cameras=cameras)


def _compare_values(name: str, key: str, found: np.ndarray, expected: np.ndarray, problems: Problems) -> None:
    found, expected = found.reshape(len(found), -1), expected.reshape(len(expected), -1)
    if not problems.expect(name, key, found.shape[1], expected.shape[1], "its number of dimensions"):
        return
    if len(wrong := np.argwhere(_differ(found, expected))):
        step, axis = wrong[0]
        values = f"{found[step].tolist()[axis]!r}; the source has {expected[step].tolist()[axis]!r}"
        others = f" ({len(wrong)} values differ)" if len(wrong) > 1 else ""
        problems.add(name, key, f"step {step}, dimension {axis} is {values}{others}")


def _differ(found: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """A float may have been rounded to float32 on its way."""
    differ: np.ndarray = found != expected
    if found.dtype.kind == "f" and expected.dtype != object:
        with np.errstate(over="ignore"):
            differ &= (found != expected.astype(np.float32)) & ~(np.isnan(found) & np.isnan(expected))
    return differ
