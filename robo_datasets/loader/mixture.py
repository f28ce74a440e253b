"""Samples of unlike datasets, drawn by weight, under one set of keys and shapes."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import accumulate, count
from typing import Any

import numpy as np

from robo_datasets.core.fields import TEXT, Field
from robo_datasets.errors import ConversionError
from robo_datasets.jobs.summary import counted
from robo_datasets.loader.batches import Batch, Batched
from robo_datasets.loader.order import Runs
from robo_datasets.loader.roles import DATASET, MASK
from robo_datasets.loader.samples import Samples
from robo_datasets.loader.statistics import Statistics
from robo_datasets.loader.steps import Room

_GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples spread the most evenly
_LONGEST_EPOCH = 2_000_000_000


class Mixture(Batched):
    """What `mix` gives. An epoch is the shortest in which each part has its share, and each of its steps comes.

    Attributes:
        parts: The samples that it draws from. A sample's `dataset` is the place of its own among them.
        counts: How many of an epoch's samples are of each.
        fields: As `Samples.fields`, with those of all parts at their widest.
    """

    def __init__(self, parts: Sequence[Samples], weights: Sequence[float] | None) -> None:
        self.parts = _checked(parts)
        self.horizon, self.history = self.parts[0].horizon, self.parts[0].history
        self.counts = _counts([len(part) for part in self.parts], weights)
        self._firsts = np.array([0, *accumulate(map(len, self.parts))])  # the place at which each part begins
        self._stride = next(one for one in count(round(_GOLDEN * len(self))) if math.gcd(one, len(self)) == 1)
        self.fields = _joined_fields(self.parts)
        self._cameras = {key: one for key, one in self.fields.items() if one.is_camera}
        self._blanks = self._joined_blanks()

    @property
    def statistics(self) -> list[Statistics]:
        """Those of each part."""
        return [part.statistics for part in self.parts]

    def __len__(self) -> int:
        return sum(self.counts)

    def __repr__(self) -> str:
        shares = ", ".join(f"{one / len(self):.1%}" for one in self.counts)
        lines = [f"{len(self):,} samples of {counted(len(self.parts), 'dataset')}, in the proportions {shares}"]
        return "\n".join([*lines, *(f"  {key}: {one}" for key, one in self.fields.items())])

    def _place_of(self, number: int) -> int:
        """Neighbouring numbers lie far apart, so that any stretch of them has the shares."""
        drawn = number * self._stride % len(self)
        for part, first, own in zip(self.parts, self._firsts.tolist(), self.counts, strict=False):
            if drawn < own:
                return int(first + drawn * len(part) // own)
            drawn -= own
        raise AssertionError

    def _runs(self, longest: int, generator: np.random.Generator) -> Runs:
        """All of a part's runs as often as they fit its count, and some that are drawn for the rest."""
        places, lengths = [], []
        for part, first, own in zip(self.parts, self._firsts, self.counts, strict=False):
            runs, (times, rest) = part._runs(longest, generator), divmod(own, len(part))
            drawn = generator.permutation(len(runs.places))
            cut = np.diff(np.minimum(np.cumsum(runs.lengths[drawn], dtype=np.int64), rest), prepend=0).astype(np.uint8)
            shifted = runs.places.astype(np.int64) + first
            places += [np.tile(shifted, times), shifted[drawn[cut > 0]]]
            lengths += [np.tile(runs.lengths, times), cut[cut > 0]]
        return Runs(np.concatenate(places), np.concatenate(lengths))

    def _frames(self, place: int, count: int, room: Room) -> Iterator[tuple[str, int, np.ndarray]]:
        number = int(self._firsts.searchsorted(place, "right")) - 1
        return self.parts[number]._frames(place - int(self._firsts[number]), count, room)

    def _numbers(self, places: np.ndarray) -> Batch:
        numbers = self._firsts.searchsorted(places, "right") - 1
        batch = {key: np.repeat(blank[None], len(places), axis=0) for key, blank in self._blanks.items()}
        for number in np.unique(numbers).tolist():
            rows = np.flatnonzero(numbers == number)
            for key, values in self._of_part(number, places[rows] - self._firsts[number]).items():
                values = values.reshape(values.shape + (1,) * (batch[key].ndim - values.ndim))
                corner: tuple[Any, ...] = (rows, *map(slice, values.shape[1:]))
                batch[key][corner] = values
        return {key: one.tolist() if one.dtype == object else one for key, one in batch.items()} | {DATASET: numbers}

    def _of_part(self, number: int, places: np.ndarray) -> dict[str, np.ndarray]:
        """One part's samples without images, with a mask for each field, and with their texts as arrays."""
        part = self.parts[number]
        masks = {
            key + MASK: np.ones((len(places), *(() if one.is_camera else one.shape)), bool)
            for key, one in part.fields.items()
            if one.dtype != TEXT
        }
        found = part._numbers(places).items()
        return masks | {key: np.array(one, object) if isinstance(one, list) else one for key, one in found}

    def _joined_blanks(self) -> dict[str, np.ndarray]:
        """What a sample has under each key before its own values are written there."""
        found: dict[str, list[np.ndarray]] = {}
        for number in range(len(self.parts)):
            for key, values in self._of_part(number, np.zeros(1, int)).items():
                found.setdefault(key, []).append(values)
        blanks = {}
        for key, each in found.items():
            dtype = np.result_type(*each)
            blanks[key] = np.full(_widest([one.shape[1:] for one in each]), "" if dtype.hasobject else 0, dtype)
        return blanks


def _widest(shapes: Sequence[tuple[int, ...]]) -> tuple[int, ...]:
    """A single number counts as a vector of one."""
    axes = max(map(len, shapes))
    return tuple(map(max, zip(*(shape + (1,) * (axes - len(shape)) for shape in shapes), strict=True)))


def _checked(parts: Any) -> list[Samples]:
    if not (isinstance(parts, list | tuple) and parts and all(isinstance(one, Samples) for one in parts)):
        raise ConversionError("mix takes a list of samples, as in mix([first.samples(), second.samples()])")
    for name in ("horizon", "history"):
        if len(set(values := [getattr(part, name) for part in parts])) > 1:
            raise ConversionError(f"the samples of a mixture need the same {name}, and these have {values}")
    return list(parts)


def _counts(lengths: list[int], weights: Sequence[float] | None) -> list[int]:
    if weights is None:
        return lengths
    given = np.ravel(np.asarray(weights)).tolist()
    are_numbers = all(isinstance(one, int | float) and 0 <= one < math.inf for one in given)
    if len(given) != len(lengths) or not are_numbers or not any(given):
        raise ConversionError(
            f"weights needs {len(lengths)} numbers, none below 0 and not all 0, and is {given!r:.100}"
        )
    shares = [Fraction(float(one)) for one in given]
    unit = max(length / share for length, share in zip(lengths, shares, strict=True) if share)
    counts = [round(unit * share) for share in shares]
    if sum(counts) > _LONGEST_EPOCH:
        raise ConversionError(
            f"under the weights {given!r:.100}, an epoch in which every step comes would have more than "
            f"{_LONGEST_EPOCH:,} samples. Raise the smallest weight, or mix a slice of its dataset"
        )
    return counts


def _joined_fields(parts: Sequence[Samples]) -> dict[str, Field]:
    joined: dict[str, Field] = {}
    for number, part in enumerate(parts):
        for key, own in part.fields.items():
            other = joined.setdefault(key, own)
            are_unlike = (own.is_camera, own.dtype == TEXT) != (other.is_camera, other.dtype == TEXT)
            if are_unlike or (own.is_camera and (own.dtype, own.shape) != (other.dtype, other.shape)):
                is_size = not are_unlike and (own.dtype, own.shape[2]) == (other.dtype, other.shape[2])
                way_out = (
                    "`data.map(rd.Resize(height, width))` gives them one resolution"
                    if is_size
                    else "Rename one of them"
                )
                raise ConversionError(f"{key} is {own} in dataset {number}, and {other} in an earlier one. {way_out}")
            dtype = TEXT if own.dtype == TEXT else np.result_type(own.dtype, other.dtype).name
            joined[key] = Field(dtype, _widest([own.shape, other.shape]), own.is_camera)
    return joined
