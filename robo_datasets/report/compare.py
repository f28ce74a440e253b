"""A stored episode against what its source says that it should hold."""

import random
from collections import Counter
from collections.abc import Container, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from robo_datasets.core.episode import Episode
from robo_datasets.core.problems import Problems
from robo_datasets.io.media.camera import Camera

_LEAST_DECIBELS = 22  # below any sensible encoding, and above an unrelated picture
# Another frame explains a stored one if its error is below this share of the right frame's: over all frames looked
# at, or for one alone. Codec noise adds to both errors alike, so a sound picture stays far from either.
_BETTER_OVERALL, _BETTER_ALONE = 0.6, 0.25
_NOISE = 1.0
_BLOCK = 16


class _Match(NamedTuple):
    """The errors of a stored frame: against its source, and against the other pictures that it might be."""

    step: int
    error: float
    rivals: dict[str, float]
    allowed: float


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
        _compare_pictures(name, dict(stored.cameras), cameras, list(_blocks(name, len(stored), every_frame)), problems)


def _with_arrays(episode: Episode, keys: Container[str]) -> Episode:
    """The same values may be a camera in one format, and a series in another."""
    arrays = {key: np.asarray(camera) for key, camera in episode.cameras.items() if key in keys}
    cameras = {key: camera for key, camera in episode.cameras.items() if key not in arrays}
    return replace(episode, columns={**episode.columns, **arrays}, cameras=cameras)


def _compare_values(name: str, key: str, found: np.ndarray, expected: np.ndarray, problems: Problems) -> None:
    found, expected = found.reshape(len(found), -1), expected.reshape(len(expected), -1)
    if not problems.expect(name, key, found.shape[1], expected.shape[1], "its width"):
        return
    if len(wrong := np.argwhere(_differ(found, expected))):
        step, axis = wrong[0]
        values = f"{found[step].tolist()[axis]!r}; the source has {expected[step].tolist()[axis]!r}"
        others = f" ({len(wrong)} values differ)" if len(wrong) > 1 else ""
        problems.add(name, key, f"step {step}, value {axis} is {values}{others}")


def _differ(found: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """A float may have been rounded to float32 on its way."""
    differ: np.ndarray = found != expected
    if found.dtype.kind == "f" and expected.dtype != object:
        with np.errstate(over="ignore"):
            differ &= (found != expected.astype(np.float32)) & ~(np.isnan(found) & np.isnan(expected))
    return differ


def _blocks(name: str, length: int, every_frame: bool) -> Iterator[range]:
    if every_frame:
        return (range(start, min(start + _BLOCK, length)) for start in range(0, length, _BLOCK))
    steps = {0, length // 2, length - 1, *random.Random(name.encode(errors="replace")).choices(range(length), k=2)}
    return (range(step, step + 1) for step in sorted(steps))


def _read(camera: Camera, steps: range) -> dict[int, np.ndarray]:
    stride = max(1, min(camera.frame_shape[:2]) // 120) if camera.is_colour else 1
    frames = camera[steps.start : steps.stop].pixels()
    small = (np.nan_to_num(pixels[::stride, ::stride].astype(np.float32), nan=-1, posinf=-2) for pixels in frames)
    return dict(zip(steps, small, strict=True))


def _error(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.square(first - second).mean())


def _allowed_error(source: np.ndarray) -> float:
    """A codec may smooth away the grain of a noisy picture, but no more."""
    grain = _error(source[1:], source[:-1]) / 2 if len(source) > 1 else 0
    return float(max(255**2 / 10 ** (_LEAST_DECIBELS / 10), grain))


def _decibels(error: float) -> str:
    return f"{10 * np.log10(255**2 / error):.1f} dB" if error else "exactly"


def _compare_pictures(
    name: str, stored: dict[str, Camera], expected: dict[str, Camera], blocks: list[range], problems: Problems
) -> None:
    """Also tries the usual mistakes, because a frame of the step before can be very close to the right one."""
    errors: dict[str, list[_Match]] = {key: [] for key in stored}
    for block in blocks:
        around = range(max(0, block.start - 1), min(block.stop + 1, blocks[-1].stop))
        sources = {key: _read(camera, around) for key, camera in expected.items()}
        for key, camera in stored.items():
            for step, frame in _read(camera, block).items():
                own = sources[key]
                rivals = {
                    "the step before": own.get(step - 1, own[step]),
                    "the step after": own.get(step + 1, own[step]),
                }
                rivals["its source with red and blue exchanged"] = own[step][..., ::-1]
                rivals |= {
                    other: one[step]
                    for other, one in sources.items()
                    if other != key and one[step].shape == frame.shape
                }
                of_rivals = {what: _error(frame, one) for what, one in rivals.items()}
                errors[key].append(_Match(step, _error(frame, own[step]), of_rivals, _allowed_error(own[step])))
    for key, rows in errors.items():
        if message := _picture_fault(rows, is_colour=stored[key].is_colour):
            problems.add(name, key, message)


def _picture_fault(rows: list[_Match], *, is_colour: bool) -> str | None:
    if not is_colour:
        step, worst, *_ = max(rows, key=lambda row: row.error)
        return f"step {step} differs from the source, by a mean square of {worst:.3g}; expected 0" if worst else None
    total: Counter[str] = Counter()
    for row in rows:
        total.update(row.rivals)
    mean = sum(row.error for row in rows) / len(rows)
    cases = [("its pictures match", mean, {what: error / len(rows) for what, error in total.items()}, _BETTER_OVERALL)]
    cases += [(f"step {row.step} matches", row.error, row.rivals, _BETTER_ALONE) for row in rows]
    for subject, error, rivals, share in cases:
        what = min(rivals, key=rivals.__getitem__)
        if rivals[what] + _NOISE < share * error:
            return f"{subject} {what} ({_decibels(rivals[what])}), not the right picture ({_decibels(error)})"
    step, worst, _, allowed = max(rows, key=lambda row: row.error / row.allowed)
    if worst > allowed:
        return f"step {step} is {_decibels(worst)} from the source; expected at least {_decibels(allowed)}"
    return None
