"""A stored episode's pictures against its source's, and against the others that they might be by mistake."""

import random
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from typing import NamedTuple

import numpy as np

from robo_datasets.core.problems import Problems
from robo_datasets.io.media.camera import Camera
from robo_datasets.report.verify import yuv
from robo_datasets.report.verify.conversions import wrong_conversion
from robo_datasets.report.verify.distances import Picture, rgb_excess, rgb_pictures, spread_pixels

# Another frame explains a stored one if its error is below this share of the right frame's: over all frames looked
# at, or for one alone. Codec noise adds to both errors alike, so a sound picture stays far from either.
_BETTER_OVERALL, _BETTER_ALONE = 0.6, 0.25
_NOISE, _ROUNDING = 1.0, 0.01
# YUV weighs errors a little differently, so there a picture must beat its rivals by this much more.
_CAUTION_IN_YUV = 1.25

_Cameras = Mapping[str, Camera]
_Read = Callable[[Camera], Iterator[Picture]]


class _Match(NamedTuple):
    """How far a stored frame is from its source, and from the other pictures that it might be."""

    step: int
    distance: float
    rivals: dict[str, float]
    excess: tuple[float, float] | None


def compare_pictures(name: str, stored: _Cameras, expected: _Cameras, problems: Problems, *, every_frame: bool) -> None:
    """Both have the same cameras, of the same shapes."""
    if not stored:
        return
    runs = _runs(name, len(next(iter(stored.values()))), every_frame)
    colour = [key for key, camera in stored.items() if camera.is_colour]
    faults = _colour_faults({key: stored[key] for key in colour}, {key: expected[key] for key in colour}, runs)
    for key, camera in stored.items():
        if message := faults[key] if key in faults else _exact_fault(camera, expected[key], runs):
            problems.add(name, key, message)


def _colour_faults(stored: _Cameras, expected: _Cameras, runs: list[range]) -> dict[str, str | None]:
    """YUV is cheaper, but can only clear an episode. A fault is always found in RGB, which is what readers get."""
    is_clear = _is_clear_in_yuv(stored, expected, runs)
    matches = {} if is_clear else _matches(stored, expected, runs, rgb_pictures)
    faults = {key: _colour_fault(rows) for key, rows in matches.items()}
    return {key: faults.get(key) or _first_frame_fault(stored[key], expected[key]) for key in stored}


def _is_clear_in_yuv(stored: _Cameras, expected: _Cameras, runs: list[range]) -> bool:
    # Stored JPEGs must pass the decoder that their readers use, which gives only RGB.
    if not (all(map(yuv.video_frames, stored.values())) and all(map(yuv.may_be_yuv, expected.values()))):
        return False
    try:
        matches = _matches(stored, expected, runs, yuv.pictures)
    except yuv.NeedsRgb:
        return False
    cautious = ([row._replace(distance=row.distance * _CAUTION_IN_YUV) for row in rows] for rows in matches.values())
    return not any(map(_colour_fault, cautious))


def _first_frame_fault(stored: Camera, expected: Camera) -> str | None:
    """Compares the first frames in RGB, and so with other decoders and conversions than the export has used."""
    frame, source = (spread_pixels(camera[0]) for camera in (stored, expected))
    if excess := rgb_excess(frame, source):
        return _too_far(0, *excess)
    return wrong_conversion(frame, source)


def _runs(name: str, length: int, every_frame: bool) -> list[range]:
    if every_frame:
        return [range(length)]
    steps = {0, length // 2, length - 1, *random.Random(name.encode(errors="replace")).choices(range(length), k=2)}
    return [range(step, step + 1) for step in sorted(steps)]


def _with_neighbours(camera: Camera, run: range, read: _Read) -> Iterator[tuple[Picture, Picture, Picture]]:
    """Each frame between those before and after it, decoded once. At an episode's end, it stands in for them."""
    pictures = read(camera[max(0, run.start - 1) : run.stop + 1])
    before = next(pictures)
    own = next(pictures) if run.start else before
    for _ in run:
        after = next(pictures, own)
        yield before, own, after
        before, own = own, after


def _matches(stored: _Cameras, expected: _Cameras, runs: list[range], read: _Read) -> dict[str, list[_Match]]:
    matches: dict[str, list[_Match]] = {key: [] for key in stored}
    for run in runs:
        for key, match in _matches_of_run(stored, expected, run, read):
            matches[key].append(match)
    return matches


def _matches_of_run(stored: _Cameras, expected: _Cameras, run: range, read: _Read) -> Iterator[tuple[str, _Match]]:
    """Also tries the usual mistakes, because a frame of the step before can be very close to the right one."""
    frames = {key: read(camera[run.start : run.stop]) for key, camera in stored.items()}
    windows = {key: _with_neighbours(camera, run, read) for key, camera in expected.items()}
    for step in run:
        sources = {key: next(window) for key, window in windows.items()}
        for key, (before, own, after) in sources.items():
            frame = next(frames[key])
            distance = frame.distance(own)
            rivals = {"the step before": frame.distance(before), "the step after": frame.distance(after)}
            rivals["its source with red and blue swapped"] = max(0, distance + frame.cost_of_exchange(own))
            rivals |= {
                other: frame.distance(one)
                for other, (_, one, _) in sources.items()
                if other != key and one.shape == own.shape
            }
            yield key, _Match(step, distance, rivals, frame.excess(own))


def _colour_fault(rows: list[_Match]) -> str | None:
    total: Counter[str] = Counter()
    for row in rows:
        total.update(row.rivals)
    mean = sum(row.distance for row in rows) / len(rows)
    cases = [("its frames match", mean, {what: error / len(rows) for what, error in total.items()}, _BETTER_OVERALL)]
    cases += [(f"step {row.step} matches", row.distance, row.rivals, _BETTER_ALONE) for row in rows]
    for subject, error, rivals, share in cases:
        what = min(rivals, key=rivals.__getitem__)
        if rivals[what] + _NOISE < share * error:
            return f"{subject} {what} ({_decibels(rivals[what])}), not the right frame ({_decibels(error)})"
    if excesses := [(row.step, *row.excess) for row in rows if row.excess]:
        return _too_far(*max(excesses, key=lambda found: found[1] / found[2]))
    return None


def _too_far(step: int, error: float, allowed: float) -> str:
    return f"step {step} is {_decibels(error)} from the source; expected at least {_decibels(allowed)}"


def _decibels(error: float) -> str:
    return f"{10 * np.log10(255**2 / error):.1f} dB" if error > _ROUNDING else "exactly"


def _exact_fault(stored: Camera, expected: Camera, runs: list[range]) -> str | None:
    """Compares depth, and whatever else is stored without loss."""

    def levels(camera: Camera) -> Iterator[np.ndarray]:
        frames = chain.from_iterable(camera[run.start : run.stop] for run in runs)
        return (np.nan_to_num(pixels.astype(np.float32), nan=-1, posinf=-2) for pixels in frames)

    errors = (float(np.square(one - other).mean()) for one, other in zip(levels(stored), levels(expected), strict=True))
    step, worst = max(zip(chain.from_iterable(runs), errors, strict=True), key=lambda found: found[1])
    return f"step {step} differs from the source, by a mean squared error of {worst:.3g}; expected 0" if worst else None
