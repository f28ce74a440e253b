"""A receipt: which recording an episode came from, under which conditions it was converted, and what was made of it."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from functools import cached_property
from typing import Any

from robo_datasets.core.captions import TASK, is_embedding
from robo_datasets.core.fields import Fields, fields_from_json, fields_to_json
from robo_datasets.core.identity import Content
from robo_datasets.core.source import Entry
from robo_datasets.jobs.keys import digest
from robo_datasets.jobs.target import Borrowed, Piece, Written
from robo_datasets.options import changed_fields

OLD_RATE_TRAIT = "the frame rate"  # a trait until state format 4, which has it among the manifest's facts
_UNSTORED = ("place", "is_read_with_file", "leeway", "by_hand", "payload")


def signature(entry: Entry) -> str:
    """Equal for an episode whose files are untouched."""
    return digest(entry.id, entry.stamp)


@dataclass(frozen=True, slots=True)
class Recording:
    """What a receipt remembers of its source episode, so that the conversion can outlive it."""

    entry: Entry
    conditions: str  # the key of the `Conditions` under which it was converted
    path: str | None  # None if only a release of state format 1 has read it, and did not note it
    content: Content | None = None  # None if it was not read whole, as before state format 4
    old_hash: str | None = None  # see `format_3.old_hash`

    def to_json(self) -> dict[str, Any]:
        entry = {name: value for name, value in changed_fields(self.entry).items() if name not in _UNSTORED}
        known = {"digests": self.content and astuple(self.content), "content": self.old_hash}
        return {"entry": entry, "conditions": self.conditions, "path": self.path} | known

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Recording":
        entry = Entry(**stored["entry"] | {"stamp": tuple(stored["entry"]["stamp"])})
        content = Content(*stored["digests"]) if stored.get("digests") else None
        return cls(entry, stored["conditions"], stored["path"], content, stored["content"])


@dataclass(frozen=True, slots=True)
class Receipt:
    """The commit point of one source episode."""

    episodes: list[Written] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    filtered: str | None = None
    counters: Mapping[tuple[str, str], int] = field(default_factory=dict)  # see `Episode.counters`
    recording: Recording | None = None  # None in state format 1
    former_pieces: Sequence[str] = ()  # the keys of those that a correction of its task has replaced
    is_migrated: bool = False  # it is from before state format 4, and its recording was read again for its content

    @property
    def has_pieces(self) -> bool:
        return any(written.pieces for written in self.episodes)

    def to_json(self) -> dict[str, Any]:
        episodes = [
            [one.steps, [(piece.key, piece.size, piece.steps) for piece in one.pieces], one.facts]
            for one in self.episodes
        ]
        # A release that knows no borrowed pieces takes those that are not packed yet for lost, and makes them again.
        borrowed = {piece.key: piece.borrowed for one in self.episodes for piece in one.pieces if piece.borrowed}
        rare = {"former_pieces": self.former_pieces, "is_migrated": self.is_migrated, "borrowed": borrowed}
        return {
            "episodes": episodes,
            "warnings": self.warnings,
            "filtered": self.filtered,
            "counters": [[*name, count] for name, count in self.counters.items()],
            "recording": self.recording and self.recording.to_json(),
        } | {name: value for name, value in rare.items() if value}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Receipt":
        places = stored.get("borrowed", {}).items()
        borrowed = {key: Borrowed(path, tuple(version), start) for key, (path, version, start) in places}
        episodes = [
            Written(steps, tuple(Piece(key, size, length, borrowed.get(key)) for key, size, length in pieces), facts)
            for steps, pieces, facts in stored["episodes"]
        ]
        recording = Recording.from_json(stored["recording"]) if stored.get("recording") else None
        counters = {(subject, outcome): count for subject, outcome, count in stored.get("counters", ())}
        for option, is_match in stored.get("matches", {}).items():  # state format 1
            counters[option, "matched" if is_match else "unmatched"] = 1
        rare = stored.get("former_pieces", ()), stored.get("is_migrated", False)
        return cls(episodes, stored["warnings"], stored["filtered"], counters, recording, *rare)


def without_task_fields(traits: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in traits.items() if key != TASK and not is_embedding(key)}


@dataclass(frozen=True)
class Structure:
    """What the episodes of one result have in common. Pieces of different structures cannot be joined."""

    traits: dict[str, Any]  # of the source, as JSON
    surveyed: Fields = field(default_factory=dict)  # empty where the source declares its fields
    metadata: Fields = field(default_factory=dict)  # the surveyed fields of the episodes' metadata

    @cached_property
    def key(self) -> str:
        return digest(self.to_json())

    def without_task_fields(self) -> "Structure":
        """For a job that sets tasks, which gives every episode the one field and takes its embeddings away."""
        return replace(self, traits=without_task_fields(self.traits))

    def to_json(self) -> dict[str, Any]:
        return {
            "traits": self.traits,
            "surveyed": fields_to_json(self.surveyed),
            "metadata": fields_to_json(self.metadata),
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Structure":
        traits = {name: value for name, value in stored["traits"].items() if name != OLD_RATE_TRAIT}
        return cls(traits, fields_from_json(stored["surveyed"]), fields_from_json(stored["metadata"]))


@dataclass(frozen=True)
class Conditions:
    """The conditions under which a run converted. They are stored once, and each receipt names them."""

    job: str  # its fingerprint
    structure: Structure
    attachments: dict[str, str]  # of the source

    @cached_property
    def key(self) -> str:
        return digest(self.job, self.structure.key, self.attachments)

    @cached_property
    def _by_folder(self) -> dict[str, dict[str, str]]:
        folders: dict[str, dict[str, str]] = {}
        for path, text in self.attachments.items():
            folders.setdefault(path.rpartition("/")[0], {})[path] = text
        return folders

    def attachments_beside(self, entry: Entry) -> dict[str, str]:
        return self._by_folder.get(entry.id.rpartition("/")[0], {})
