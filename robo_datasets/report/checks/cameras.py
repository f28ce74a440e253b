"""Checks of one camera over time: pictures that go dark, or freeze."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from robo_datasets.io.media.camera import Camera
from robo_datasets.io.media.small import Shrinker, small_frames
from robo_datasets.io.thinning import spread_steps
from robo_datasets.report.checks.looks import Look
from robo_datasets.report.checks.suspicion import LEAST_PEERS, Found, Span, Suspicion, fence, runs
from robo_datasets.report.checks.views import View

_SIZE = 24, 32
# The fewest rows that are averaged for each row of a copy. Averaging all would take an eighth of a review's time.
_ROWS_AVERAGED = 2
_MOST_FRAMES = 10_000  # that are kept of one camera
_BLACK_LEVEL, _DARK_LEVEL, _DARK_SHARE = 8, 16, 0.25
_CODING_NOISE = 2  # levels by which a video's keyframes change a picture that stands
_LEAST_FREEZE = 8  # steps


class Glimpses:
    """Tiny copies of some of a camera's frames."""

    def __init__(self, camera: Camera, span: Span, count: int | None = None) -> None:
        self.is_colour = camera.frame_shape[2] >= 3
        self.steps = spread_steps(span, min(count or _MOST_FRAMES, span[1] + 1 - span[0]))
        self.frames = np.empty((len(self.steps), *_SIZE, 3), np.uint8)
        self._places, self._shrink = {step: place for place, step in enumerate(self.steps)}, Shrinker(*_SIZE)

    @classmethod
    def of(cls, camera: Camera, span: Span, count: int | None) -> "Glimpses":
        """Without `count`, every frame is decoded, so that a broken one is found."""
        glimpses = cls(camera, span, count)
        frames = small_frames(camera[glimpses.steps] if count else camera, *_SIZE)
        for step, pixels in zip(glimpses.steps if count else range(len(camera)), frames, strict=True):
            glimpses.take(step, pixels)
        return glimpses

    def take(self, step: int, pixels: np.ndarray) -> None:
        if step in self._places:
            rows = pixels[:: max(1, len(pixels) // (_ROWS_AVERAGED * _SIZE[0]))]
            self.frames[self._places[step]] = self._shrink(rows)


@dataclass
class Freeze:
    amount: int = 0  # the number of its steps in which the arm moves
    steps: Span | None = None  # in the recording


@dataclass
class Footage:
    """What is measured of one camera."""

    digest: str
    exact: Freeze  # the longest freeze in which the picture is exactly the same
    nearly: Freeze  # the longest in which it is the same but for a video's coding noise
    look: Look | None  # None if the camera has a fault, or has no colour


def examine(name: str, glimpses: Glimpses, view: View, moving: np.ndarray) -> tuple[Footage, list[Suspicion]]:
    """Measures one camera. `moving` tells for each shown step whether the arm moves."""
    frames, steps = glimpses.frames, glimpses.steps
    highlights = np.quantile(frames.reshape(len(frames), -1)[:, 1::3], 0.99, axis=1)
    highlights = np.maximum(highlights, frames.reshape(len(frames), -1).max(axis=1) / 2)
    is_dark = highlights <= max(_DARK_LEVEL, _DARK_SHARE * np.quantile(highlights, 0.9))
    digest = hashlib.blake2b(frames.tobytes(), digest_size=8).hexdigest()
    faults = []
    if highlights.max() <= _BLACK_LEVEL:
        faults.append(Suspicion.of("black", name, "its frames show nothing"))
    elif len(frames) > 2 and (frames == frames[0]).all():
        faults.append(Suspicion.of("frozen", name, "its image never changes"))
    if faults:
        return Footage(digest, Freeze(), Freeze(), None), faults
    if is_dark.any():
        first, last = max(runs(is_dark), key=lambda run: run[1] - run[0])
        again = f", and {others} more time{'s' if others > 1 else ''}" if (others := len(runs(is_dark)) - 1) else ""
        longest = view.in_recording((steps[first], steps[last]))
        faults.append(Suspicion.of("dark", name, f"its frames show next to nothing{again}", longest))
    exact, nearly = (_longest_freeze(glimpses, view, room, moving, is_dark) for room in (0, _CODING_NOISE))
    return Footage(digest, exact, nearly, Look.of(frames) if glimpses.is_colour and not faults else None), faults


def _standing(frames: np.ndarray, room: int) -> Iterator[Span]:
    """The runs of frames that differ from their first by no more than `room`."""
    first = 0
    for place in range(1, len(frames) + 1):
        if place == len(frames) or np.abs(frames[place].astype(np.int16) - frames[first]).max() > room:
            yield first, place - 1
            first = place


def _longest_freeze(glimpses: Glimpses, view: View, room: int, moving: np.ndarray, is_dark: np.ndarray) -> Freeze:
    """Only the steps in which the arm moves count, since a picture may stay the same while the arm rests."""
    steps = glimpses.steps
    spans = [(steps[a], steps[b]) for a, b in _standing(glimpses.frames, room) if b - a >= 2 and not is_dark[a]]
    freezes = (Freeze(int(moving[first : last + 1].sum()), view.in_recording((first, last))) for first, last in spans)
    return max(freezes, key=lambda one: one.amount, default=Freeze())


def judge_freezes(name: str, footage: Sequence[Footage], lengths: np.ndarray) -> Found:
    """A freeze must be unusual among the episodes: slow cameras repeat frames, and fixed ones may not see the arm."""
    exact, nearly = np.array([(one.exact.amount, one.nearly.amount) for one in footage]).T
    if len(footage) < LEAST_PEERS:
        is_exact, is_nearly = exact >= np.maximum(_LEAST_FREEZE, 0.2 * lengths), np.zeros(len(footage), bool)
    else:
        is_exact = (exact >= _LEAST_FREEZE) & (exact > fence(exact, 3)) & (exact > fence(nearly, 1))
        is_nearly = (nearly >= np.maximum(2 * _LEAST_FREEZE, 0.2 * lengths)) & (nearly > fence(nearly, 3))
    for place in np.flatnonzero(is_exact | is_nearly).tolist():
        freeze = footage[place].exact if is_exact[place] else footage[place].nearly
        yield place, Suspicion.of("frozen", name, "its image does not change while the arm moves", freeze.steps)
