"""The part of `OUT/.robo_datasets/` that workers write: staged files and receipts.

Everything appears whole, and under a key that stands for its content, so doing the same work
twice, also at the same time, is harmless.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from robo_datasets.core.source import Entry
from robo_datasets.io.storage.folder import Folder
from robo_datasets.jobs.pieces import Piece

STATE_FOLDER = ".robo_datasets"
STAGED, RECEIPTS = f"{STATE_FOLDER}/staged", f"{STATE_FOLDER}/receipts"
ASIDE, CONDITIONS = f"{STATE_FOLDER}/aside", f"{STATE_FOLDER}/conditions"
FAILED = "failed-"  # before the key, in the name of an empty receipt which shows that a worker has moved on


@dataclass(frozen=True, slots=True)
class Written:
    """One converted episode."""

    steps: int
    pieces: tuple[Piece, ...]
    facts: dict[str, Any]  # JSON: what the target needs to know in order to finish


@dataclass(frozen=True, slots=True)
class Recording:
    """What a receipt remembers of its source episode, so that the conversion can outlive it."""

    entry: Entry
    conditions: str  # the key of those under which it was converted
    path: str | None  # None if only a release of state format 1 has read it, and did not note it
    content: str | None = None  # equal for the same recording under any name; None if it was not worked out

    def to_json(self) -> dict[str, Any]:
        entry = {one.name: getattr(self.entry, one.name) for one in fields(Entry)}
        return {"entry": entry, "conditions": self.conditions, "path": self.path, "content": self.content}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Recording":
        entry = Entry(**stored["entry"] | {"stamp": tuple(stored["entry"]["stamp"])})
        return cls(entry, stored["conditions"], stored["path"], stored["content"])


@dataclass(frozen=True, slots=True)
class Receipt:
    """The commit point of one source episode."""

    episodes: list[Written] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    filtered: str | None = None
    matches: dict[str, bool] = field(default_factory=dict)  # whether each side file knows the episode
    recording: Recording | None = None  # None in state format 1

    @property
    def has_pieces(self) -> bool:
        return any(written.pieces for written in self.episodes)

    def to_json(self) -> dict[str, Any]:
        episodes = [
            [one.steps, [(piece.key, piece.size, piece.steps) for piece in one.pieces], one.facts]
            for one in self.episodes
        ]
        return {
            "episodes": episodes,
            "warnings": self.warnings,
            "filtered": self.filtered,
            "matches": self.matches,
            "recording": self.recording and self.recording.to_json(),
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Receipt":
        episodes = [
            Written(steps, tuple(Piece(*piece) for piece in pieces), facts)
            for steps, pieces, facts in stored["episodes"]
        ]
        recording = Recording.from_json(stored["recording"]) if stored.get("recording") else None
        return cls(episodes, stored["warnings"], stored["filtered"], stored.get("matches", {}), recording)


def staged(key: str) -> str:
    """Without a suffix, so that no reader's glob finds it."""
    return f"{STAGED}/{key}"


def aside(key: str) -> str:
    return f"{ASIDE}/{key}"


def receipt_name(key: str) -> str:
    return f"{RECEIPTS}/{key}"


def save(folder: Folder, name: str, value: Any) -> None:
    folder.write(name, json.dumps(value).encode())


def load(folder: Folder, name: str) -> Any:
    """None for a file that is missing, or that a power cut has emptied: its work is then done again."""
    try:
        return json.loads(folder.read(name) or b"null")
    except ValueError:
        return None


class Stage:
    """Collects the pieces of one source episode."""

    def __init__(self, folder: Folder, key: str) -> None:
        self._folder = folder
        self._key = key
        self._count = 0
        self._sizes: dict[str, int] = {}

    @contextmanager
    def piece(self) -> Iterator[Path]:
        key = f"{self._key}-{self._count}"
        self._count += 1
        with self._folder.creating(staged(key)) as path:
            yield path
            self._sizes[key] = path.stat().st_size

    def written(self, steps: int, **facts: Any) -> Written:
        """Closes an episode, which owns the pieces made since the last one."""
        pieces = tuple(Piece(key, size, steps) for key, size in self._sizes.items())
        self._sizes = {}
        return Written(steps, pieces, facts)
