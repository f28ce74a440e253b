"""The functions that workers run."""

import errno
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from robo_datasets.droid_video.curation import matches
from robo_datasets.episode import Episode
from robo_datasets.errors import BadEpisode, ConversionError, Filtered
from robo_datasets.jobs.pieces import Packer, Span, digest
from robo_datasets.jobs.staging import STATE_FOLDER, Receipt, Stage, Written, load, receipt_name, save, staged
from robo_datasets.jobs.summary import Failure
from robo_datasets.source import Entry, Source, Unopened
from robo_datasets.storage.folder import Folder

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
    shares_receipts: bool = False  # take those that other runs have written since this one looked; for surveys

    def key(self, entry: Entry) -> str:
        return digest(self.salt, entry.id, entry.stamp)

    def __call__(self, batch: list[Entry]) -> list[Receipt | Failure]:
        if self.shares_receipts and all(found := [load(self.out, receipt_name(self.key(one))) for one in batch]):
            return list(map(Receipt.from_json, found))
        return [self._run(entry, read) for entry, read in self.source.read_each(batch)]

    def _run(self, entry: Entry, read: Callable[[], Episode]) -> Receipt | Failure:
        if isinstance(read, Unopened):
            return Failure(entry.file, self._cause(read.error))
        key, found = self.key(entry), {}
        try:
            episode = read()
            found = matches(episode, self.source.options)
            written = list(self.convert(episode, Stage(self.out, key)))
            receipt = Receipt(written, sorted(episode.warnings), matches=found)
        except Filtered as reason:
            receipt = Receipt(filtered=str(reason), matches=found)
        except Exception as error:
            return failure(self.source, entry, self._cause(error))
        save(self.out, receipt_name(key), receipt.to_json())
        return receipt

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
