"""How `inspect` writes the numbers of episodes, which `--drop-episodes` and `--cut` take."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby

from robo_datasets.io.text import some_of

_SHOWN_RUNS = 8
_LAST_NUMBER = re.compile(r"(.*?)([0-9]{1,12})((?:\.[a-z][a-z0-9]*)*|[^0-9]*)", re.DOTALL)  # not the 5 of `.hdf5`


def _run_words(first: int, last: int) -> str:
    return f"#{first}" if first == last else f"#{first} to #{last}"


def numbers_in_words(numbers: Iterable[int]) -> str:
    """Such as `#1, #3, #10 to #12`."""
    runs = groupby(enumerate(sorted(set(numbers))), lambda pair: pair[1] - pair[0])
    members = ([number for _, number in run] for _, run in runs)
    return some_of([_run_words(run[0], run[-1]) for run in members], _SHOWN_RUNS)


def number_lines(numbers: Mapping[str, int]) -> Iterator[str]:
    """Lists episodes' numbers and ids. Episodes whose ids count up with their numbers share a line."""

    def series(place: int, name: str) -> object:
        found = _LAST_NUMBER.fullmatch(name)
        return (found[1], int(found[2]) - place, found[3], numbers[name] - place) if found else name

    for _, run in groupby(enumerate(numbers), lambda pair: series(*pair)):
        first, *others = (name for _, name in run)
        last = others[-1] if others else first
        yield f"{_run_words(numbers[first], numbers[last])}: {first}{f' to {last}' if others else ''}"
