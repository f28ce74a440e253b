"""Splits a text into rows of cells, and tells a table from prose."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from statistics import median
from typing import NamedTuple, Self

from robo_datasets.errors import BadEpisode
from robo_datasets.io.limits import MAX_TABLE_LINE
from robo_datasets.sources.series.folder.contents.cells import is_value

SPACES = " "

_SEPARATORS = ("\t", ";", ",", "|")  # a comma may be a decimal one, so it gives way to those before it
_SAMPLE_ROWS = 60
_DECLARED = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)
_COMMENT = re.compile(r"\s*#(?!N/A|DIV/0!|VALUE!|REF!|NUM!|NAME\?|NULL!|#{3,}[,;\t])")
_BARE_LIST = re.compile(r"(?<![^\s,;|])\[(?=[\s\[]{0,40}[-\d])(?:[^][]++|\[(?:[^][]++|\[[^][]*+\])*+\])*+\]")
_SENTENCE = re.compile(r"\s*(?:\d+[.)] +[^\W\d]|[^\W\d][\w ]{0,80}[:=] )")  # a numbered item, or `name: value`


class Row(NamedTuple):
    line: int
    cells: list[str]


def split(lines: list[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the number of its last line."""
    spaced = (line.replace("\t", " ").strip() + "\n" for line in lines) if separator == SPACES else lines
    reader = csv.reader(spaced, delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, cells
    except csv.Error as error:
        raise BadEpisode(
            f"cannot be split into cells at line {reader.line_num} ({error}). Is a quote left open?"
        ) from None


def _sample(lines: list[str], separator: str) -> list[Row]:
    rows = (Row(line, [cell.strip() for cell in cells]) for line, cells in split(lines, separator))
    return list(islice((row for row in rows if any(row.cells)), _SAMPLE_ROWS))


def _share_of_values(rows: list[Row]) -> float:
    """The share of a typical row's cells that are values. A wrong separator leaves scraps that are not."""
    filled = [list(filter(None, row.cells[:200])) for row in rows]
    return median(sum(map(is_value, cells)) / len(cells) for cells in filled if cells) if any(filled) else 0


def usual_width(rows: list[Row]) -> int:
    """Later rows decide a tie, since titles come first."""
    return Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0] if rows else 0


def _choose(lines: list[str]) -> str:
    scores = {}
    for separator in (*_SEPARATORS, SPACES):
        with suppress(BadEpisode):
            rows = _sample(lines, separator)
            if separator == "," or any(len(row.cells) > 1 for row in rows):
                scores[separator] = _share_of_values(rows), usual_width(rows) > 1
    spaces = scores.pop(SPACES, (0, False))
    best = max(scores, key=lambda separator: scores[separator], default=",")
    share, _ = score = scores.get(best, (0, False))
    # Spaces also stand within texts and lists, so they separate only where nothing else comes near.
    return SPACES if spaces > score and spaces[0] > 0 and (spaces[0] == 1 or share == 0) else best


@dataclass(frozen=True)
class SplitText:
    """A text whose separator is known.

    Attributes:
        lines: Those of comments are empty, and a further empty one follows the file's last.
        comments: By the number of their line.
        sample: The first rows that are not empty.
    """

    lines: list[str]
    comments: dict[int, str]
    separator: str
    sample: list[Row]

    @classmethod
    def of(cls, text: str) -> Self:
        if "[" in text and '"' not in text:  # `print` writes a list without quotes around its commas
            text = _BARE_LIST.sub(r'"\g<0>"', text)
        if "\r" in text:
            text = re.sub(r"\r*\n|\r", "\n", text)
        lines = [line + "\n" for line in (*text.split("\n"), "")]
        if max(map(len, lines)) > MAX_TABLE_LINE:
            raise BadEpisode(f"has a line of more than {MAX_TABLE_LINE} characters. Save it as parquet or npy")
        comments, is_quoted = {}, False
        for index, line in enumerate(lines):
            if "#" in line and not is_quoted and _COMMENT.match(line):
                comments[index + 1], lines[index] = line.replace("\u00a0", " ").strip().lstrip("#").strip(" "), "\n"
            elif '"' in line:
                is_quoted ^= line.count('"') % 2 == 1
        if declared := _DECLARED.fullmatch(lines[0]):
            lines[0] = "\n"
        separator = declared[1] if declared and declared[1] != '"' else _choose(lines)
        return cls(lines, comments, separator, _sample(lines, separator))

    @property
    def is_prose(self) -> bool:
        rows = self.sample
        if 2 * sum(bool(_SENTENCE.match(self.lines[row.line - 1])) for row in rows) >= len(rows) + (len(rows) == 2):
            return True
        if (share := _share_of_values(rows)) > 0.5:
            return False
        width = usual_width(rows)
        regular = [row for row in rows if len(row.cells) == width]
        if not share or len(regular) < max(2, 0.6 * len(rows)):
            return True
        return self.separator == SPACES and not is_value(regular[-1].cells[0])
