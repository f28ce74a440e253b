"""What a run without failures reported, so that the same run again need not read a receipt for each episode.

It is only a cache: without it, a run comes to the same end the long way.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from robo_datasets import __version__
from robo_datasets.core.source import Entry
from robo_datasets.jobs.pieces import digest
from robo_datasets.jobs.publish import is_current
from robo_datasets.jobs.staging import STAGED, STATE_FOLDER, load, save
from robo_datasets.jobs.state import Store
from robo_datasets.jobs.summary import Summary
from robo_datasets.jobs.target import Target
from robo_datasets.jobs.update import Update

_RECAP = f"{STATE_FOLDER}/recap.json"
_RECAP_FORMAT = 2


@dataclass(frozen=True)
class Recap:
    store: Store
    key: str  # stands for everything that decides the result

    @classmethod
    def of(cls, store: Store, target: Target, entries: Sequence[Entry], fingerprint: str) -> "Recap":
        listing = [(entry.id, entry.stamp, entry.number, entry.split, entry.path, entry.absent) for entry in entries]
        source = target.source
        described = repr(source.declared_fields()), source.traits()
        return cls(store, digest(_RECAP_FORMAT, __version__, fingerprint, target.limits_each_split, listing, described))

    def save(self, summary: Summary, notes: Sequence[str], update: Update) -> None:
        """Failed episodes are tried again by every run, so a run with any leaves no recap."""
        assert self.store.published
        if not (summary.failed or update.warnings):
            report = summary.as_dict() | {"notes": notes}
            save(self.store.folder, _RECAP, report | {"key": self.key, "result": self.store.published.result})

    def restore(self, summary: Summary) -> list[str] | None:
        """Fills in the summary and returns the notes, if nothing has changed since, in the input or in OUT."""
        stored: dict[str, Any] = load(self.store.folder, _RECAP) or {}
        needs_tidying = self.store.folder.names(STAGED)
        if stored.get("key") != self.key or needs_tidying or not is_current(self.store, stored["result"]):
            return None
        summary.reused, summary.steps = stored["written"] + stored["reused"], stored["steps"]
        summary.filtered.update(stored["filtered"])
        summary.warnings.update(stored["warnings"])
        summary.splits, summary.fps, summary.set_aside = stored["splits"], stored["fps"], stored.get("set_aside", 0)
        summary.side_files = stored.get("side_files", {})
        return list(stored["notes"])
