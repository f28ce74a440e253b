"""`--drop-episodes` and `--cut`: their values as people type them, and the episodes that these name."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from robo_datasets.core.source import Entry
from robo_datasets.errors import ConversionError
from robo_datasets.io.text import some_of
from robo_datasets.options import InputOptions

Slice = tuple[int | None, int | None]  # as in Python: None is the recording's own end, and a negative counts from it

_NUMBER = r"[0-9]{1,12}"
_NUMBERS = re.compile(rf"({_NUMBER})(?:-({_NUMBER}))?")
_SLICE = re.compile(rf"(-?{_NUMBER})?:(-?{_NUMBER})?")


def _items(text: str) -> list[str]:
    """Splits a list at its commas and spaces, but not at the spaces within a range."""
    return re.sub(r"\s*(:|(?<=[0-9])\s*-)\s*", lambda found: found[1].strip(), text).replace(",", " ").split()


def _parse_drops(texts: Sequence[str]) -> list[range]:
    found = []
    for item in (item for text in texts for item in _items(text)):
        match = _NUMBERS.fullmatch(item)
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise ConversionError(
                f"--drop-episodes takes numbers and rising ranges, such as 1,3,10-12, not {item!r:.60}. "
                "--exclude takes names"
            )
        found.append(range(int(match[1]), int(match[2] or match[1]) + 1))
    return found


def _parse_cuts(texts: Sequence[str]) -> dict[int, list[Slice]]:
    """The ranges to keep, by the episode's number."""
    found: dict[int, list[Slice]] = {}
    for text in texts:
        number, _, ranges = text.partition("=")
        matches = [match for item in _items(ranges) if (match := _SLICE.fullmatch(item))]
        if not (re.fullmatch(_NUMBER, number.strip()) and 0 < len(matches) == len(_items(ranges))):
            raise ConversionError(
                f"--cut takes one episode's number and the ranges of steps to keep, such as 2=20: or 2=:60,60:, not "
                f"{text!r:.60}. Repeat it for other episodes"
            )
        for match in matches:
            start, end = (None if one is None else int(one) for one in match.groups())
            found.setdefault(int(number), []).append((start, end))
    return found


class Numbered(NamedTuple):
    """What a number asks of one episode."""

    words: str  # such as `--cut 2=:60`
    ranges: Sequence[Slice] = ()  # the ranges to keep; without any, the episode is dropped


@dataclass(frozen=True)
class ByNumber:
    """The `--drop-episodes` and `--cut` that were given for one input.

    Attributes:
        numbers: In a merge: those that the input's episodes have there.
        input: In a merge: its name.
    """

    drops: Sequence[range]
    cuts: Mapping[int, Sequence[Slice]]
    numbers: range | None = None
    input: str = ""

    @classmethod
    def of(cls, options: InputOptions) -> list["ByNumber"]:
        """A list of one, or an empty one if the options have neither flag."""
        drops, cuts = _parse_drops(options.drop_episodes), _parse_cuts(options.cut)
        return [cls(drops, cuts)] if drops or cuts else []

    def among(self, listing: Sequence[Entry]) -> dict[str, Numbered]:
        """What is asked of each episode, by id. A build's numbers have gaps, so only a range's ends must exist."""
        bearers: dict[int, list[str]] = {}
        for entry in listing:
            if self.numbers is None or entry.number in self.numbers:
                bearers.setdefault(entry.number - (self.numbers.start if self.numbers else 0), []).append(entry.id)
        found, of_input = {}, f" of {self.input}" if self.input else ""
        for number, ranges in self.cuts.items():
            typed = ",".join(":".join("" if one is None else str(one) for one in ends) for ends in ranges)
            words = f"--cut {number}={typed}{of_input}"
            self._require(number, bearers, words)
            if len(bearers[number]) > 1:
                raise ConversionError(
                    f"{words}: the parts {some_of(bearers[number])} share that number. Cut one on the review page, "
                    "and give its --marks"
                )
            found[bearers[number][0]] = Numbered(words, ranges)
        for number in (end for numbers in self.drops for end in (numbers[0], numbers[-1])):
            self._require(number, bearers, f"--drop-episodes {number}{of_input}")
        for number in (number for number in bearers if any(number in numbers for numbers in self.drops)):
            found |= dict.fromkeys(bearers[number], Numbered(f"--drop-episodes {number}{of_input}"))
        return found

    @staticmethod
    def _require(number: int, bearers: Mapping[int, object], words: str) -> None:
        if number not in bearers:
            gaps = ", with gaps" if bearers and len(bearers) <= max(bearers) - min(bearers) else ""
            found = f"the numbers run from {min(bearers)} to {max(bearers)}{gaps}" if bearers else "the input is empty"
            raise ConversionError(f"{words} names no episode: {found}. `inspect` and `review` show each one's number")
