"""Checks of a camera's colours and view against those of the same camera in other episodes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from robo_datasets.report.checks.suspicion import LEAST_PEERS, Found, Suspicion, fence

_FAR_CLOSER = 2.5  # times, by which an explanation must bring a camera nearer to the others
_LEAST_TINT, _LEAST_CHANGE = 3, 20  # levels


@dataclass
class Look:
    picture: np.ndarray  # the mean of its frames, at 6x8
    warmth: np.ndarray  # quantiles of red less blue, which a moving camera keeps better than a picture

    @classmethod
    def of(cls, frames: np.ndarray) -> "Look":
        some = frames[:: max(1, len(frames) // 32)].astype(np.float32)
        picture = some.mean(axis=0).reshape(6, some.shape[1] // 6, 8, -1, 3).mean(axis=(1, 3))
        warmth = np.quantile(some[..., 0] - some[..., 2], [0.03, 0.1, 0.3, 0.5, 0.7, 0.9, 0.97])
        return cls(picture.round().astype(np.int16), warmth.round().astype(np.int16))


def _distances(found: np.ndarray, usual: np.ndarray) -> np.ndarray:
    return np.asarray(np.sqrt(np.square(found - usual).reshape(len(found), -1).mean(axis=1)))


def _is_explained(found: np.ndarray, mended: np.ndarray, least: float) -> np.ndarray:
    """Whether each is far from the median of all, and would be near it if it were mended."""
    usual = np.median(found, axis=0)
    before, after = _distances(found, usual), _distances(mended, usual)
    return np.asarray((before > max(least, 3 * float(np.median(before)))) & (before > _FAR_CLOSER * after))


def judge_looks(episodes: Sequence[Mapping[str, Look]], *, are_alike: bool) -> Found:
    """Unless the episodes are known to be alike, only the exchanges are looked for."""
    names = sorted({name for looks in episodes for name in looks})
    explained: set[tuple[int, str]] = set()
    for first, second in combinations(names, 2):
        places = [place for place, looks in enumerate(episodes) if first in looks and second in looks]
        if len(places) >= LEAST_PEERS:
            pairs = np.array([[episodes[place][name].picture for name in (first, second)] for place in places], float)
            for place in np.array(places)[_are_exchanged(pairs)].tolist():
                explained |= {(place, first), (place, second)}
                detail = f"it shows what {second} does in other episodes, and the other way round"
                yield place, Suspicion.of("cameras exchanged", first, detail)
    for name in names:
        places = [place for place, looks in enumerate(episodes) if name in looks]
        if len(places) >= LEAST_PEERS:
            for index, suspicion in _judge_camera(name, [episodes[place][name] for place in places], are_alike):
                if (places[index], name) not in explained:
                    yield places[index], suspicion


def _are_exchanged(pairs: np.ndarray) -> np.ndarray:
    """Whether, in each episode, both cameras look far more like the other's usual picture than like their own."""
    usual = np.median(pairs, axis=0)
    own = np.array([_distances(pairs[:, side], usual[side]) for side in (0, 1)])
    crossed = np.array([_distances(pairs[:, side], usual[1 - side]) for side in (0, 1)])
    is_far = own.sum(axis=0) > max(4 * _LEAST_TINT, 2 * float(np.median(own.sum(axis=0))))
    return np.asarray(is_far & (own > 1.3 * crossed).all(axis=0) & (own.sum(axis=0) > 2 * crossed.sum(axis=0)))


def _judge_camera(name: str, looks: Sequence[Look], are_alike: bool) -> Found:
    pictures, warmths = np.array([one.picture for one in looks], float), np.array([one.warmth for one in looks], float)
    tints = pictures[..., 0] - pictures[..., 2]
    is_swapped = _is_explained(tints, -tints, _LEAST_TINT) | _is_explained(warmths, -warmths[:, ::-1], 2 * _LEAST_TINT)
    distances = _distances(pictures, np.median(pictures, axis=0))
    is_unlike = are_alike & (distances > max(_LEAST_CHANGE, float(fence(distances, 3))))
    for place in np.flatnonzero(is_swapped | is_unlike).tolist():
        if is_swapped[place]:
            yield (
                place,
                Suspicion.of("colours exchanged", name, "red and blue are the other way round in most episodes"),
            )
        else:
            usual = np.median(distances)
            detail = (
                f"it is {distances[place]:.0f} brightness levels from the usual image; most episodes are about "
                f"{usual:.0f} off"
            )
            yield place, Suspicion.of("other view", name, detail)
