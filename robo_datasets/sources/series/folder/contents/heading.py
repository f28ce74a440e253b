"""Finds a table's header among the titles, comments and units that may stand above its first row."""

import re
from typing import NamedTuple

from robo_datasets.errors import BadEpisode
from robo_datasets.sources.series.folder.contents.cells import UNIT, is_value
from robo_datasets.sources.series.folder.contents.separators import SPACES, Row, SplitText, split, usual_width


class Heading(NamedTuple):
    names: list[str] | None
    width: int
    last_line: int  # the rows of the table come after it


def trimmed(cells: list[str]) -> list[str]:
    """The cells without those that trailing separators make."""
    end = len(cells)
    while end and not cells[end - 1].strip():
        end -= 1
    return cells[:end]


def repeated_header(line: int) -> BadEpisode:
    return BadEpisode(
        f"repeats its header in line {line}, so it may hold two recordings. Split it there, or delete that line"
    )


def _counts_up(cells: list[str]) -> bool:
    """pandas names the columns of a bare array 0, 1, 2."""
    return any(cells == [str(first + place) for place in range(len(cells))] for first in (0, 1))


def _is_names(row: Row, places: list[int]) -> bool:
    cells = [row.cells[place] for place in places if place < len(row.cells)]
    values = list(filter(is_value, cells))
    if not values:
        return any(cells)
    return len(values) > 1 and len(values) < len(list(filter(None, cells))) and _counts_up(values)


def _has_numbered_header(rows: list[Row], places: list[int]) -> bool:
    """Whether the first row is 0, 1, 2 as pandas names columns, above rows that look otherwise."""
    first, *others = ([row.cells[place] for place in places] for row in rows)
    if not others or len(first) < 2:
        return False
    if first[:2] == ["", "0"] and others[0][0] == "0":
        return _counts_up(first[1:])
    if not _counts_up(first) or not all(re.search("[.,]", cell) for row in others for cell in row):
        return False
    if len(first) == 2:
        raise BadEpisode(
            f"has {' and '.join(first)} in line {rows[0].line}, which may be a header or a row. "
            "Give the columns names that are not numbers, or write these two with a decimal point"
        )
    return True


def _commented_names(text: SplitText, first: Row) -> list[str] | None:
    """`np.savetxt` and TUM's files have their header in the last comment."""
    above = [comment for line, comment in text.comments.items() if line < first.line and re.search(r"\w", comment)]
    for separator in (text.separator, ",", SPACES) if above else ():
        names = trimmed([name.strip() for _, cells in split(above[-1:], separator) for name in cells])
        if len(names) == len(trimmed(first.cells)) and not any(is_value(name) or name.endswith(":") for name in names):
            again = [line for line, comment in text.comments.items() if line > first.line and comment == above[-1]]
            if again:
                raise repeated_header(again[0])
            return names
    return None


def _header_among(rows: list[Row], places: list[int]) -> tuple[Row, int] | None:
    """The header, and the last line that belongs to it."""
    named = [row for row in rows if _is_names(row, places)]
    if not named:
        return None
    last = named[-1]
    filled = list(filter(None, last.cells))
    if len(named) > 1 and len(trimmed(named[-2].cells)) >= len(trimmed(last.cells)) > 1:
        if all(map(UNIT.fullmatch, last.cells)):
            return named[-2], last.line
        if len(set(filled)) == 1:  # a first row of errors, or a subtitle
            return named[-2], named[-2].line
    return last, last.line


def heading_of(text: SplitText) -> Heading:
    rows, width = text.sample, usual_width(text.sample)
    regular = [row for row in rows if len(row.cells) == width]
    later = regular[len(regular) // 2 :]
    places = [place for place in range(width) if any(is_value(row.cells[place]) for row in later)]
    if not places or _has_numbered_header(regular, places):
        return Heading(regular[0].cells, width, regular[0].line)

    def is_first_step(row: Row) -> bool:
        cells = [row.cells[place] for place in places if place < len(row.cells) and row.cells[place]]
        return len(cells) >= min(2, len(places)) and all(map(is_value, cells))

    first = next(filter(is_first_step, rows), later[0])
    above = [row for row in rows if row.line < first.line]
    header, last_line = _header_among(above, places) or (None, 0)
    if header and (len(trimmed(header.cells)) > 1 or len(trimmed(first.cells)) == 1):
        width = max(len(trimmed(header.cells)), min(len(header.cells), width))
        return Heading(header.cells[:width], width, last_line)
    if header and text.separator == "," and all(re.fullmatch(r"-?\d+,\d+", ",".join(row.cells)) for row in later):
        raise BadEpisode(
            f"has one name in line {header.line} and a comma in each row, which may be a decimal comma or a separator. "
            "Save it with decimal points, or name both columns"
        )
    # What stands above a table without a header is its title, unless it holds values.
    start = next((row.line for row in above if row.line > last_line and any(map(is_value, row.cells))), first.line)
    names = _commented_names(text, first)
    return Heading(names and names + [""] * (width - len(names)), max(width, len(names or ())), start - 1)
