"""CSV, TSV and spaced text, as programs, spreadsheets and people save them."""

import re

import numpy as np

from robo_datasets.errors import BadEpisode
from robo_datasets.io.limits import MAX_CELLS, MAX_KEYS, MAX_TABLE_BYTES
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.io.text import read_text
from robo_datasets.sources.series.folder.contents.cells import Cells, shows_decimal_comma
from robo_datasets.sources.series.folder.contents.heading import Heading, heading_of, repeated_header, trimmed
from robo_datasets.sources.series.folder.contents.leaves import Fault
from robo_datasets.sources.series.folder.contents.separators import SplitText, split
from robo_datasets.sources.series.folder.contents.stored import Contents
from robo_datasets.sources.series.folder.contents.table import contents_of_table

_TOTAL = re.compile(r"((grand |sub)?totals?|summe|sum|gesamt|average|mean)\s*:?", re.IGNORECASE)
_TORN = "If a crash cut the recording short, delete that line"


def contents_of_text(path: AnyPath, *, may_be_prose: bool) -> Contents:
    try:
        whole = read_text(path, MAX_TABLE_BYTES)
    except ValueError as error:
        raise BadEpisode(str(error)) from None
    if "\0" in whole:
        line = whole.count("\n", 0, whole.index("\0")) + 1
        raise BadEpisode(f"has zero bytes in line {line}, so it is damaged or not text. {_TORN}")
    if max(whole.count("\n"), whole.count("\r"), sum(map(whole.count, ",;\t"))) > MAX_CELLS:
        raise BadEpisode(f"has more than {MAX_CELLS} cells. Save it as parquet")
    text = SplitText.of(whole)
    if may_be_prose and text.is_prose:
        return Contents(values={"": whole.replace("\r\n", "\n").strip()})
    if not text.sample:
        raise BadEpisode("has no rows")
    heading = heading_of(text)
    lines, columns = _columns(text, heading)
    if not whole.endswith(("\n", "\r")):
        _require_whole_last_cell(columns[-1], lines[-1])
    return _contents(heading.names, columns, lines)


def _columns(text: SplitText, heading: Heading) -> tuple[list[int], list[list[str]]]:
    """The line of each row, and the cells of each column."""
    names, width, last_line = heading
    if width > MAX_KEYS:
        raise BadEpisode(f"has {width} columns; the limit is {MAX_KEYS}")
    lines: list[int] = []
    cells: list[str] = []
    for line, row in split(text.lines, text.separator):
        if row and line == len(text.lines):
            raise BadEpisode(
                f"has a quote that is never closed, below line {lines[-1] if lines else last_line}. Close it"
            )
        if line <= last_line:
            continue
        if not (row and (row[0].strip() or trimmed(row))) and not (width == 1 and '"' in text.lines[line - 1]):
            continue  # an empty row; in a single column, an empty cell is written as two quotes
        if names and row[0].strip() == names[0] and [cell.strip() for cell in row[:width]] == names:
            raise repeated_header(line)
        if len(row) != width:
            if len(row) < width or len(trimmed(row)) > width:
                raise BadEpisode(_wrong_width(text, heading, line, len(row)))
            del row[width:]
        lines.append(line)
        cells += row
        if len(cells) > MAX_CELLS:
            raise BadEpisode(f"has more than {MAX_CELLS} cells. Save it as parquet")
    if not lines:
        raise BadEpisode("has a header and no rows")
    return lines, [cells[place::width] for place in range(width)]


def _wrong_width(text: SplitText, heading: Heading, line: int, count: int) -> str:
    if count > heading.width:
        way_out = "Put quotes around a cell that holds the separator, and write numbers with decimal points"
    else:
        way_out = "Correct that line" if any(map(str.strip, text.lines[line:])) else _TORN
    others = "its header has" if heading.names else "its other rows have"
    return f"has {count} {'cell' if count == 1 else 'cells'} in line {line}, where {others} {heading.width}. {way_out}"


def _require_whole_last_cell(cells: list[str], line: int) -> None:
    """A file that ends without a line break may end within a number. Fixed decimals above it show that."""
    *above, last = (cell.strip() for cell in cells[-20:])
    decimals = {len(cell.partition(".")[2]) for cell in above}
    is_fixed = len(above) > 4 and len(decimals) == 1 and min(decimals) > 2
    if is_fixed and len(last.partition(".")[2]) < min(decimals) and re.fullmatch(r"[-+.\de]*", last + above[-1]):
        raise BadEpisode(f"ends within the number {last!r} in line {line}. {_TORN}")


def _require_no_totals(columns: list[list[str]], values: list[np.ndarray | Fault], line: int) -> None:
    """A row of totals has a label that no row above has, or a gap beside the sums."""
    last = [column[-1].strip() for column in columns]
    label = next((place for place, cell in enumerate(last) if cell), 0)
    is_labelled = bool(_TOTAL.fullmatch(last[label])) and columns[label].count(columns[label][-1]) == 1
    numbers = [one for one in values if isinstance(one, np.ndarray) and one.dtype.kind in "if" and one.ndim == 1]
    filled = [one.astype(np.float64) for one in numbers if np.isfinite(one).all()]
    has_gap = len(columns[0]) > 3 and any(
        not cell and column[-2].strip() for cell, column in zip(last, columns, strict=True)
    )
    with np.errstate(all="ignore"):
        are_sums = any(one[-1] and np.count_nonzero(one) > 3 for one in filled) and all(
            np.isclose(one[:-1].sum(), one[-1], rtol=1e-4) for one in filled
        )
    if is_labelled or (has_gap and are_sums):
        raise BadEpisode(f"has a row of totals in line {line}, which is not a step. Delete that line")


def _contents(names: list[str] | None, columns: list[list[str]], lines: list[int]) -> Contents:
    # Separators at the start or the end of every line make no columns.
    used = [place for place, column in enumerate(columns) if (names and names[place]) or any(map(str.strip, column))]
    kept = slice(used[0], used[-1] + 1) if used else slice(None)
    names, columns = names and names[kept], columns[kept]
    has_decimal_commas = any(map(shows_decimal_comma, columns))
    values: list[np.ndarray | Fault] = []
    for place, column in enumerate(columns):
        values.append(Cells(names[place] if names else "", column, lines, has_decimal_commas).read())
    _require_no_totals(columns, values, lines[-1])
    return contents_of_table(names, values)
