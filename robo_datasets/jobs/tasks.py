"""The functions that workers run."""

import errno
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from robo_datasets.core.episode import Episode
from robo_datasets.core.source import Entry, Source, Unopened
from robo_datasets.droid_video.rules import matches
from robo_datasets.errors import BadEpisode, ConversionError, Excluded, Filtered
from robo_datasets.io.storage.folder import Folder
from robo_datasets.jobs.pieces import Packer, Span, digest
from robo_datasets.jobs.staging import (
    FAILED,
    STATE_FOLDER,
    Receipt,
    Recording,
    Stage,
    Written,
    load,
    receipt_name,
    save,
    staged,
)
from robo_datasets.jobs.summary import Failure

Convert = Callable[[Episode, Stage], Iterator[Written]]

# These are no fault of the episode, and would fail every other one too.
_DISK_TROUBLE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)


@dataclass(frozen=True)
class EpisodeTask:
    """Reads a batch of episodes, passes each to `convert`, and commits it with a receipt."""

    source: Source
    convert: Convert
    out: Folder
    salt: str  # stands for everything but the episode that changes what `convert` makes
    conditions: str = ""  # their key, for a task that makes pieces
    shares_receipts: bool = False  # take those that other runs have written since this one looked; for surveys

    def key(self, entry: Entry) -> str:
        return digest(self.salt, entry.id, entry.stamp)

    def __call__(self, batch: list[Entry]) -> list[Receipt | Failure]:
        if self.shares_receipts and all(found := [load(self.out, receipt_name(self.key(one))) for one in batch]):
            return list(map(Receipt.from_json, found))
        results = []
        for entry, read in self.source.read_each(batch):
            results.append(result := self._run(entry, read))
            if isinstance(result, Receipt):
                save(self.out, receipt_name(self.key(entry)), result.to_json())
            elif len(results) < len(batch):
                self.out.write(receipt_name(FAILED + self.key(entry)), b"")
        return results

    def next_in(self, batch: list[Entry]) -> Entry:
        """The episode that the worker of this batch is at."""
        for entry in batch[:-1]:
            if all(self.out.read(receipt_name(mark + self.key(entry))) is None for mark in ("", FAILED)):
                return entry
        return batch[-1]

    def _run(self, entry: Entry, read: Callable[[], Episode]) -> Receipt | Failure:
        if isinstance(read, Unopened):
            return Failure(entry.file, self._cause(read.error))
        try:
            episode = read()
            receipt = self._receipt(episode, Stage(self.out, self.key(entry)))
            content = self.source.content_of(episode) if receipt.has_pieces or receipt.filtered else None
        except Excluded as reason:
            return Receipt(filtered=str(reason), recording=Recording(entry, self.conditions, reason.path))
        except Exception as error:
            return failure(self.source, entry, self._cause(error))
        return replace(receipt, recording=Recording(entry, self.conditions, episode.source, content))

    def _receipt(self, episode: Episode, stage: Stage) -> Receipt:
        found = matches(episode, self.source.options)
        try:
            written = list(self.convert(episode, stage))
        except Filtered as reason:
            return Receipt(filtered=str(reason), matches=found)
        return Receipt(written, sorted(episode.warnings), matches=found)

    def _cause(self, error: Exception) -> str:
        if isinstance(error, BadEpisode):
            return str(error)
        if isinstance(error, ConversionError | ImportError):
            raise error
        if isinstance(error, OSError) and error.errno:
            if error.errno in _DISK_TROUBLE or STATE_FOLDER in str(error.filename):
                raise error
            return f"cannot be read ({error.strerror})"
        return f"cannot be converted ({type(error).__name__}: {error})"


@dataclass(frozen=True)
class Identify:
    """Reads a batch of episodes for their paths, which receipts of state format 1 do not have."""

    source: Source

    def __call__(self, batch: list[Entry]) -> list[str | None]:
        return [self._path(read) for _, read in self.source.read_each(batch)]

    @staticmethod
    def _path(read: Callable[[], Episode]) -> str | None:
        try:
            return read().source
        except Excluded as reason:
            return reason.path
        except Exception:
            return None  # converting it will name the cause


def failure(source: Source, entry: Entry, cause: str) -> Failure:
    place = source.describe(entry)
    return Failure(entry.file, f"{place}: {cause}" if place else cause)


@dataclass(frozen=True)
class PackTask:
    out: Folder
    key: str
    packer: Packer
    spans: list[Span]

    def run(self) -> int:
        """Returns the output's size."""
        with self.out.creating(staged(self.key)) as path:
            self.packer.pack(self.spans, path)
            return path.stat().st_size
