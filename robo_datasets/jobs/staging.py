"""The part of `OUT/.robo_datasets/` that workers write: staged files and receipts.

Everything appears by a rename, and under a key that stands for its content, so doing the same work
twice, also at the same time, is harmless.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Any

from robo_datasets.jobs.pieces import Piece


@dataclass(frozen=True, slots=True)
class Written:
    """One converted episode."""

    steps: int
    pieces: tuple[Piece, ...]
    facts: dict[str, Any]  # JSON: what the target needs to know in order to finish


@dataclass(frozen=True, slots=True)
class Receipt:
    """The commit point of one source episode."""

    episodes: list[Written] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    filtered: str | None = None

    def to_json(self) -> dict[str, Any]:
        episodes = [[one.steps, [astuple(piece) for piece in one.pieces], one.facts] for one in self.episodes]
        return {"episodes": episodes, "warnings": self.warnings, "filtered": self.filtered}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Receipt":
        episodes = [
            Written(steps, tuple(Piece(*piece) for piece in pieces), facts)
            for steps, pieces, facts in stored["episodes"]
        ]
        return cls(episodes, stored["warnings"], stored["filtered"])


@dataclass(frozen=True)
class Staging:
    """Staged files have no suffix, so that no reader's glob finds them."""

    folder: Path

    def staged(self, key: str) -> Path:
        return self.folder / "staged" / key

    def receipt(self, key: str) -> Path:
        return self.folder / "receipts" / key

    @contextmanager
    def creating(self, path: Path) -> Iterator[Path]:
        """A temporary file that becomes `path` if nothing goes wrong."""
        temporary = self.staged(f"partial-{os.urandom(8).hex()}")
        try:
            yield temporary
            temporary.replace(path)
        except BaseException:
            temporary.unlink(missing_ok=True)
            raise

    def save(self, path: Path, value: Any) -> None:
        with self.creating(path) as temporary:
            temporary.write_bytes(json.dumps(value).encode())

    def load(self, path: Path) -> Any:
        """None for a file that is missing, or that a power cut has emptied: its work is then done again."""
        try:
            return json.loads(path.read_bytes())
        except (FileNotFoundError, ValueError):
            return None


class Stage:
    """Collects the pieces of one source episode."""

    def __init__(self, staging: Staging, key: str) -> None:
        self._staging = staging
        self._key = key
        self._count = 0
        self._sizes: dict[str, int] = {}

    @contextmanager
    def piece(self) -> Iterator[Path]:
        key = f"{self._key}-{self._count}"
        self._count += 1
        with self._staging.creating(self._staging.staged(key)) as path:
            yield path
            self._sizes[key] = path.stat().st_size

    def written(self, steps: int, **facts: Any) -> Written:
        """Closes an episode, which owns the pieces made since the last one."""
        pieces = tuple(Piece(key, size, steps) for key, size in self._sizes.items())
        self._sizes = {}
        return Written(steps, pieces, facts)
