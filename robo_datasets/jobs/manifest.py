"""What a job was asked to do, and the files that it published."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from robo_datasets.errors import ConversionError
from robo_datasets.options import flag
from robo_datasets.storage.paths import AnyPath, stays_inside

STATE_FORMAT = 1
_SAMPLE = 64

Files = Mapping[str, tuple[str, int]]  # key and size, by relative path


@dataclass(frozen=True)
class Origin:
    """An input. A moved one is known by its files; another one would look as if every recording had gone."""

    folder: str
    sample: list[str]  # the lowest digests of its episodes, most of which stay when some come and go

    @classmethod
    def of(cls, folder: AnyPath, digests: list[str]) -> "Origin":
        return cls(str(folder), sorted(digests)[:_SAMPLE])

    def matches(self, other: "Origin") -> bool:
        return self.folder == other.folder or not set(self.sample).isdisjoint(other.sample)


@dataclass(frozen=True)
class Manifest:
    """`job.json` holds the job that was started last, and `manifest.json` the one whose files are in OUT."""

    settings: dict[str, Any]  # the command, and the options that change its output
    origin: Origin
    generation: int  # part of every key, and raised by --overwrite
    files: Files = field(default_factory=dict)
    result: str | None = None  # digest of the finished result; None until every file is in place

    def to_json(self) -> dict[str, Any]:
        return {"format": STATE_FORMAT} | vars(self) | {"origin": vars(self.origin)}

    @classmethod
    def from_json(cls, stored: dict[str, Any], path: AnyPath) -> "Manifest":
        if stored.get("format") != STATE_FORMAT:
            raise ConversionError(f"{path} was written by a newer robo_datasets; upgrade, or use another folder")
        files = {name: (key, size) for name, (key, size) in stored["files"].items()}
        if not all(stays_inside(name) and stays_inside(key) for name, (key, _) in files.items()):
            raise ConversionError(f"{path} names files outside its dataset; use another folder")
        return cls(stored["settings"], Origin(**stored["origin"]), stored["generation"], files, stored["result"])

    def conflict(self, new: "Manifest") -> str | None:
        """How this job differs from a new one, to follow the words "was made"."""
        before, now = self.settings, new.settings
        if before["command"] != now["command"]:
            return f"by `{before['command']}`, not by `{now['command']}`"
        if not self.origin.matches(new.origin):
            return f"from {self.origin.folder}, not from {new.origin.folder}"

        def shown(settings: Mapping[str, Any], name: str) -> str:
            return f"{settings[name]!r:.80}" if name in settings else "the default"

        names = sorted(name for name in before.keys() | now.keys() if before.get(name) != now.get(name))
        changes = [f"{flag(name)} was {shown(before, name)} and is now {shown(now, name)}" for name in names]
        return f"with other options: {'; '.join(changes)}" if changes else None
