"""A stored episode's pictures against its source's, and against the others that they might be by mistake."""

import random
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import NamedTuple

import numpy as np

from robo_datasets.core.problems import Problems
from robo_datasets.io.media.camera import Camera

_LEAST_DECIBELS = 22  # below any sensible encoding, and above an unrelated picture
_MOST_ERROR = 255**2 / 10 ** (_LEAST_DECIBELS / 10)
# Another frame explains a stored one if its error is below this share of the right frame's: over all frames looked
# at, or for one alone. Codec noise adds to both errors alike, so a sound picture stays far from either.
_BETTER_OVERALL, _BETTER_ALONE = 0.6, 0.25
_NOISE, _ROUNDING = 1.0, 0.01
_LEAST_SAMPLE = 120 * 160  # pixels


class _Picture(NamedTuple):
    pixels: np.ndarray
    sample: np.ndarray  # evenly spread rows, by which it is told from its rivals
    energy: float  # the sum of the sample's squares

    @classmethod
    def of(cls, frame: np.ndarray) -> "_Picture":
        stride = max(1, min(frame.shape[:2]) // 120)
        pixels = np.ascontiguousarray(frame[::stride, ::stride])
        rows = pixels[:: max(1, pixels.shape[0] * pixels.shape[1] // _LEAST_SAMPLE)]
        # Levels around 0 keep sums of products small enough for float32.
        sample = (rows - 128).view(np.int8).astype(np.float32).reshape(-1, 3)
        return cls(pixels, sample, float(np.vdot(sample, sample)))

    def distance(self, other: "_Picture") -> float:
        """The mean squared difference of the samples, in one pass and with no array between."""
        products = float(np.vdot(self.sample, other.sample))
        return max(0.0, (self.energy + other.energy - 2 * products) / self.sample.size)

    def cost_of_exchange(self, other: "_Picture") -> float:
        """What exchanging the other's red and blue adds to their distance."""
        tints = (one.sample[:, 0] - one.sample[:, 2] for one in (self, other))
        return 2 * float(np.vdot(*tints)) / self.sample.size


def _error(first: np.ndarray, second: np.ndarray) -> float:
    difference = (np.maximum(first, second) - np.minimum(first, second)).astype(np.float32)
    return float(np.vdot(difference, difference) / difference.size)


def _excess(stored: np.ndarray, source: np.ndarray) -> tuple[float, float] | None:
    """Its error and the most that is allowed, if it has more."""
    if (error := _error(stored, source)) <= _MOST_ERROR:
        return None
    # A codec may smooth away the grain of a noisy picture, but no more.
    allowed = max(_MOST_ERROR, _error(source[1:], source[:-1]) / 2 if len(source) > 1 else 0)
    return (error, allowed) if error > allowed else None


class _Match(NamedTuple):
    """How far a stored frame is from its source, and from the other pictures that it might be."""

    step: int
    distance: float
    rivals: dict[str, float]
    excess: tuple[float, float] | None


def compare_pictures(
    name: str, stored: Mapping[str, Camera], expected: Mapping[str, Camera], problems: Problems, *, every_frame: bool
) -> None:
    """Both have the same cameras, of the same shapes."""
    if not stored:
        return
    runs = _runs(name, len(next(iter(stored.values()))), every_frame)
    colour = [key for key, camera in stored.items() if camera.is_colour]
    matches: dict[str, list[_Match]] = {key: [] for key in colour}
    for run in runs if colour else ():
        for key, match in _matches({key: stored[key] for key in colour}, {key: expected[key] for key in colour}, run):
            matches[key].append(match)
    for key, camera in stored.items():
        if message := _colour_fault(matches[key]) if key in matches else _exact_fault(camera, expected[key], runs):
            problems.add(name, key, message)


def _runs(name: str, length: int, every_frame: bool) -> list[range]:
    if every_frame:
        return [range(length)]
    steps = {0, length // 2, length - 1, *random.Random(name.encode(errors="replace")).choices(range(length), k=2)}
    return [range(step, step + 1) for step in sorted(steps)]


def _with_neighbours(camera: Camera, run: range) -> Iterator[tuple[_Picture, _Picture, _Picture]]:
    """Each frame between those before and after it, decoded once. At an episode's end, it stands in for them."""
    pictures = map(_Picture.of, camera[max(0, run.start - 1) : run.stop + 1])
    before = next(pictures)
    own = next(pictures) if run.start else before
    for _ in run:
        after = next(pictures, own)
        yield before, own, after
        before, own = own, after


def _matches(stored: Mapping[str, Camera], expected: Mapping[str, Camera], run: range) -> Iterator[tuple[str, _Match]]:
    """Also tries the usual mistakes, because a frame of the step before can be very close to the right one."""
    frames = {key: map(_Picture.of, camera[run.start : run.stop]) for key, camera in stored.items()}
    windows = {key: _with_neighbours(camera, run) for key, camera in expected.items()}
    for step in run:
        sources = {key: next(window) for key, window in windows.items()}
        for key, (before, own, after) in sources.items():
            frame = next(frames[key])
            distance = frame.distance(own)
            rivals = {"the step before": frame.distance(before), "the step after": frame.distance(after)}
            rivals["its source with red and blue exchanged"] = max(0, distance + frame.cost_of_exchange(own))
            rivals |= {
                other: frame.distance(one)
                for other, (_, one, _) in sources.items()
                if other != key and one.pixels.shape == own.pixels.shape
            }
            yield key, _Match(step, distance, rivals, _excess(frame.pixels, own.pixels))


def _colour_fault(rows: list[_Match]) -> str | None:
    total: Counter[str] = Counter()
    for row in rows:
        total.update(row.rivals)
    mean = sum(row.distance for row in rows) / len(rows)
    cases = [("its pictures match", mean, {what: error / len(rows) for what, error in total.items()}, _BETTER_OVERALL)]
    cases += [(f"step {row.step} matches", row.distance, row.rivals, _BETTER_ALONE) for row in rows]
    for subject, error, rivals, share in cases:
        what = min(rivals, key=rivals.__getitem__)
        if rivals[what] + _NOISE < share * error:
            return f"{subject} {what} ({_decibels(rivals[what])}), not the right picture ({_decibels(error)})"
    if excesses := [(row.step, *row.excess) for row in rows if row.excess]:
        step, worst, allowed = max(excesses, key=lambda found: found[1] / found[2])
        return f"step {step} is {_decibels(worst)} from the source; expected at least {_decibels(allowed)}"
    return None


def _decibels(error: float) -> str:
    return f"{10 * np.log10(255**2 / error):.1f} dB" if error > _ROUNDING else "exactly"


def _exact_fault(stored: Camera, expected: Camera, runs: list[range]) -> str | None:
    """Of depth, and of whatever else is stored without loss."""

    def levels(camera: Camera) -> Iterator[np.ndarray]:
        frames = chain.from_iterable(camera[run.start : run.stop] for run in runs)
        return (np.nan_to_num(pixels.astype(np.float32), nan=-1, posinf=-2) for pixels in frames)

    errors = (float(np.square(one - other).mean()) for one, other in zip(levels(stored), levels(expected), strict=True))
    step, worst = max(zip(chain.from_iterable(runs), errors, strict=True), key=lambda found: found[1])
    return f"step {step} differs from the source, by a mean square of {worst:.3g}; expected 0" if worst else None
