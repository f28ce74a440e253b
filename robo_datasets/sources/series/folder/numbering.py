"""Files that are numbered by step, or named by their time: which belong together, and in what order."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from robo_datasets.sources.series.folder.words import DATE, TAKE

_MOMENT = rf"(?=19|20){DATE}[T_ -]\d\d[:_-]?\d\d[:_-]?\d\d(?:[._,-]\d{{1,9}})?(?!\d)"
_SECONDS = r"\d{10}_(?:\d{9}|\d{6})(?!\d)|\d+\.\d+"
_NUMBER = re.compile(rf"({TAKE})|({_MOMENT}|{_SECONDS}|\d+)", re.IGNORECASE)
_MOST_CAMERAS = 16


class Numbered(NamedTuple):
    """Files of one folder whose names differ only in the step.

    Attributes:
        label: What their names share.
        names: In the order of the steps.
        numbers: What each name has in place of the step. A date is in seconds since 1970.
    """

    label: str
    names: tuple[str, ...]
    numbers: tuple[float, ...]


class _Name(NamedTuple):
    whole: str
    fields: tuple[str, ...]


def numbered_among(names: Iterable[str]) -> Iterator[Numbered]:
    """A name with no number, other than a recording's, is in none."""
    alike = defaultdict(list)
    for name in names:
        stem, _, suffix = name.rpartition(".")
        spans = [found.span() for found in _NUMBER.finditer(stem) if found[2]]
        bounds = [0, *(bound for span in spans for bound in span), len(stem)]
        between = tuple(stem[start:end] for start, end in zip(bounds[::2], bounds[1::2], strict=True))
        if spans:
            alike[between, suffix.lower()].append(_Name(name, tuple(stem[start:end] for start, end in spans)))
    for (between, _), own in alike.items():
        yield from _by_camera(between, own)


def _by_camera(between: Sequence[str], names: Sequence[_Name]) -> Iterator[Numbered]:
    """Of several numbers in a name, one with few values tells cameras apart. The others go with the step."""
    columns = list(zip(*(name.fields for name in names), strict=True))
    counts = [len(set(column)) for column in columns]
    step = max(range(len(columns)), key=lambda place: (counts[place], len(columns[place][0]), place))
    is_label = [
        place != step and count <= min(_MOST_CAMERAS, max(1, len(names) // 2)) for place, count in enumerate(counts)
    ]
    cameras = defaultdict(list)
    for name in names:
        cameras[tuple(field * keeps for field, keeps in zip(name.fields, is_label, strict=True))].append(name)
    for fields, own in cameras.items():
        label = "".join(text + (field or "_") for text, field in zip(between, fields, strict=False)) + between[-1]
        numbers, ordered = zip(*sorted((_value(name.fields[step]), name.whole) for name in own), strict=True)
        yield Numbered(re.sub(r"[_. -]{2,}", "_", label).strip("_-. "), ordered, numbers)


def _value(field: str) -> float:
    if field.isdigit() or re.fullmatch(_SECONDS, field):
        return float(field.replace("_", "."))
    digits = re.sub(r"\D", "", field)
    try:
        moment = datetime.strptime(digits[:14], "%Y%m%d%H%M%S").replace(tzinfo=UTC)
    except ValueError:  # it only looks like a date
        return float(digits)
    return moment.timestamp() + float(f"0.{digits[14:]}")
