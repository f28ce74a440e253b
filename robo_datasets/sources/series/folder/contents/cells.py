"""Reads a column of a table from the texts of its cells."""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from robo_datasets.errors import BadEpisode
from robo_datasets.sources.series.folder.contents.leaves import ISO_TIME, Fault, as_array, seconds, whole_numbers
from robo_datasets.sources.series.folder.contents.table import BadNumbers

_MISSING = {"", "nan", "-nan", "-nan(ind)", "na", "n/a", "#n/a", "<na>", "nat", "null", "none"}
_FLAGS = {"true": True, "false": False}
_PLAIN = re.compile(r"[-+]?(?:(?P<whole>\d{1,19})|(?:\d++\.?\d*+|\.\d++)(?:e[-+]?\d++)?|inf|infinity)", re.I | re.A)
_NUMBER = r"[-+\u2212]?(?:\d++[.,]?\d*+|[.,]\d++)(?:[eE][-+]?\d++)?"
_GROUPED = r"[-+\u2212]?[1-9]\d{0,2}(?:[,.' \u00a0\u202f\u2019]\d{3})++(?:[.,]\d++)?"
_UNIT = r"(?:%|°C?|deg|rad|[mcnµu]?[ms]|sec|Hz|Nm?|k?g|m?[AV])(?:/s)?"
# A number that people or programs have dressed up. It cannot be read, but its column is not text either.
_DRESSED = re.compile(rf"[-'\"=$€£(\[ ]{{0,3}}(?:{_GROUPED}|{_NUMBER}) ?(?:{_UNIT}|[-€'\")\]])?")
_IS_GROUPED = re.compile(_GROUPED)
_DECIMAL_COMMA = re.compile(r"[-+\u2212]?\d*+,\d++(?:[eE][-+]?\d++)?")
_ROUNDED = re.compile(r"\d(?:[.,]\d{1,5})?([eE])\+(?:09|1\d)")
_TIME_NAME = re.compile(r"time|stamp|^ts?$|^t_", re.IGNORECASE)
_WRAPPER = re.compile(r"\b(?:(?:np|numpy)\.\w++|array|tensor)\(|, ?(?:dtype|device)=[^,)]++")
_LIST = re.compile(r"(?:array\(|tensor\()?[\[(][\[(\s]*+(?:[-+.\d\]]|nan|inf|np\.|True|False).*[\])]", re.DOTALL)
_ITEM = re.compile(r"[^\s,\[\]()]++")
_FILE_NAME = re.compile(r"[^\s,;|]+\.(?:jpe?g|png|bmp|tiff?|webp|np[yz]|json|pkl)", re.IGNORECASE)

UNIT = re.compile(rf"[\[(].*[\])]|{_UNIT}|-?")


def _single(cell: str) -> float | None:
    """The number, flag or gap that a cell holds, as programs write them."""
    if found := _PLAIN.fullmatch(cell):
        return int(cell) if found["whole"] else float(cell)
    word = cell.lower()
    if word in _MISSING:
        return np.nan
    if word in _FLAGS:
        return _FLAGS[word]
    if cell.endswith(")") and "[" not in cell and _WRAPPER.match(cell):
        return _single(_WRAPPER.sub("", cell).rstrip(")"))
    return _single(cell.replace("\u2212", "-")) if "\u2212" in cell else None


def is_value(cell: str) -> bool:
    """Whether a cell is something that a header or a sentence would not hold."""
    if _single(cell) is not None:
        return bool(cell)
    return any(pattern.fullmatch(cell) for pattern in (_DRESSED, ISO_TIME, _LIST, _FILE_NAME))


def shows_decimal_comma(cells: Sequence[str]) -> bool:
    """Whether some comma can only be a decimal one: that of 0,5 or 1,25, but not that of 1,250."""
    if "," not in "".join(cells):
        return False
    return any(_DECIMAL_COMMA.fullmatch(cell) and not _IS_GROUPED.fullmatch(cell) for cell in map(str.strip, cells))


def _list(cell: str) -> np.ndarray | None:
    """Python's `[0.1, 0.2]` or `(0.1, 0.2)`, or NumPy's `[0.1 0.2]`, at any depth."""
    if not _LIST.fullmatch(cell):
        return None
    if "(" in cell:
        cell = _WRAPPER.sub(" ", cell)
    if cell[0] == "(" and "[" not in cell:
        cell = f"[{cell[1:-1]}]"
    numbers = [_single(item) for item in _ITEM.findall(cell)]
    if None in numbers:
        return None
    try:
        values = as_array(numbers)
        if cell.count("[") == 1 == cell.count("]"):
            return values
        brackets = re.sub(r"[^\[\]0]", "", _ITEM.sub("0", cell))
        return values.reshape(as_array(json.loads(re.sub(r"(?<=[\]0])(?=[\[0])", ",", brackets))).shape)
    except (BadEpisode, ValueError, RecursionError):
        return None


def _time(cell: str) -> float | None:
    with suppress(ValueError):
        return seconds(cell) if ISO_TIME.fullmatch(cell) else None
    return None


@dataclass(frozen=True)
class Cells:
    """One column. `lines` has each cell's line in the file, and `has_decimal_commas` is true of the whole table."""

    name: str
    texts: Sequence[str]
    lines: Sequence[int]
    has_decimal_commas: bool

    def read(self) -> np.ndarray | Fault:
        if fault := self._rounded_times() or self._thousands():
            return fault
        if "_" not in "".join(self.texts):  # Python would read the name 0001_02 as a number
            texts = [text.replace(",", ".") for text in self.texts] if self._has_only_commas else self.texts
            with suppress(ValueError, BadEpisode):
                return whole_numbers(list(map(int, texts)))
            with suppress(ValueError):
                return np.array([float(text or "nan") for text in texts])
        return self._read_each([text.strip() for text in self.texts])

    def _fault(self, row: int, explanation: str, kind: type[Fault] = BadNumbers) -> Fault:
        return kind(f"holds {self.texts[row].strip()[:60]!r} in line {self.lines[row]}, {explanation}")

    def _rounded_times(self) -> Fault | None:
        found = _ROUNDED.fullmatch(self.texts[0].strip())
        if found and _ROUNDED.fullmatch(self.texts[-1].strip()) and (found[1] == "E" or _TIME_NAME.search(self.name)):
            return self._fault(
                0, "a number that has lost its last digits, as spreadsheets round times. Use the original file"
            )
        return None

    def _thousands(self) -> Fault | None:
        """In a table with decimal commas, 1.250 may be more than a thousand."""
        if self.has_decimal_commas:
            dotted = [row for row, text in enumerate(self.texts) if "." in text]
            if dotted and all(_IS_GROUPED.fullmatch(self.texts[row].strip()) for row in dotted):
                return self._not_a_number(dotted[0])
        return None

    def _not_a_number(self, row: int) -> Fault:
        if _IS_GROUPED.fullmatch(self.texts[row].strip()):
            return self._fault(
                row, "which may have a thousands separator. Save it with decimal points and no separators"
            )
        return self._fault(row, "which is not a number. Correct that cell")

    def _number(self, cell: str) -> float | None:
        return _single(cell.replace(",", ".") if self._has_only_commas and _DECIMAL_COMMA.fullmatch(cell) else cell)

    @cached_property
    def _has_only_commas(self) -> bool:
        """Beside a decimal point in its own column, a comma is something else."""
        return self.has_decimal_commas and "." not in "".join(self.texts)

    def _read_each(self, cells: list[str]) -> np.ndarray | Fault:
        filled = [cell for cell in cells if cell.lower() not in _MISSING]
        distinct = set(filled)

        def mostly(is_of_kind: Callable[[str], Any]) -> bool:
            found = set(filter(is_of_kind, distinct))
            return 2 * len(found) >= len(distinct) or 2 * sum(cell in found for cell in filled) >= len(filled)

        if mostly(lambda cell: self._number(cell) is not None or (_DRESSED.fullmatch(cell) and cell[0] != "[")):
            return self._singles([self._number(cell) for cell in cells])
        if mostly(ISO_TIME.fullmatch):
            return self._singles([np.nan if cell.lower() in _MISSING else _time(cell) for cell in cells])
        if mostly(_LIST.fullmatch):
            return self._lists(cells)
        return np.array(cells, object)

    def _singles(self, numbers: list[float | None]) -> np.ndarray | Fault:
        if None in numbers:
            return self._not_a_number(numbers.index(None))
        try:
            return as_array(numbers)
        except BadEpisode as error:
            return BadNumbers(str(error))

    def _lists(self, cells: list[str]) -> np.ndarray | Fault:
        lists: dict[int, np.ndarray] = {}
        for row, cell in enumerate(cells):
            if cell.lower() in _MISSING:
                continue
            if (values := _list(cell)) is None:
                return self._fault(row, "which is not a whole list of numbers. Correct that cell", Fault)
            lists[row] = values
            first_row, first = next(iter(lists.items()))
            if values.shape != first.shape:
                shapes = f"of shape {values.shape}, where line {self.lines[first_row]} has {first.shape}"
                return self._fault(row, shapes, Fault)
        gap = np.full(first.shape, np.nan)
        return as_array([lists.get(row, gap) for row in range(len(cells))])
