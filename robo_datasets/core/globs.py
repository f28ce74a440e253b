"""Matches a name against a list of globs, at a cost that does not grow with the list."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

_WILDCARD = re.compile(r"[*?]|\[!?\]?[^\]]*\]")
_FEW = 16  # globs, which are quicker to try one by one


@dataclass
class _Branch:
    """Files each glob under its literal parts in turn: `day_3/*/take_7` under `day_3/`, and there under `/take_7`."""

    globs: list[str] = field(default_factory=list)  # those that have no further part
    by_part: dict[str, "_Branch"] = field(default_factory=dict)
    part_lengths: set[int] = field(default_factory=set)

    def add(self, glob: str) -> None:
        branch = self
        for part in filter(None, _WILDCARD.split(glob)):
            branch.part_lengths.add(len(part))
            branch = branch.by_part.setdefault(part, _Branch())
        branch.globs.append(glob)

    def candidates(self, name: str) -> Iterator[str]:
        """The globs whose literal parts all occur in the name, in their order."""
        yield from self.globs
        pieces = {
            name[start : start + length] for length in self.part_lengths for start in range(len(name) - length + 1)
        }
        for part in pieces:
            if part in self.by_part:
                yield from self.by_part[part].candidates(name.partition(part)[2])


class Globs:
    def __init__(self, globs: Iterable[str]) -> None:
        distinct = sorted(set(globs))
        self._index = _Branch()
        if len(distinct) <= _FEW:
            self._index.globs = distinct
        else:
            for glob in distinct:
                self._index.add(glob)

    def matching(self, names: Iterable[str]) -> list[str]:
        """The globs that match any of the names, sorted."""
        found: set[str] = set()
        for name in names:
            found.update([one for one in self._index.candidates(name) if one not in found and fnmatchcase(name, one)])
        return sorted(found)
