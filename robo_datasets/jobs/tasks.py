"""The functions that workers run."""

import errno
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import groupby

from robo_datasets.episode import Episode
from robo_datasets.errors import BadEpisode, ConversionError, Filtered
from robo_datasets.jobs.pieces import Packer, Span, digest
from robo_datasets.jobs.staging import Receipt, Stage, Staging, Written
from robo_datasets.jobs.summary import Failure
from robo_datasets.source import Entry, Reader, Source

# These are no fault of the episode, and would fail every other one too.
_DISK_TROUBLE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)


@dataclass(frozen=True)
class EpisodeTask:
    """Reads a batch of episodes, passes each to `convert`, and commits it with a receipt."""

    source: Source
    convert: Callable[[Episode, Stage], Iterator[Written]]
    staging: Staging
    salt: str  # stands for everything but the episode that changes what `convert` makes

    def key(self, entry: Entry) -> str:
        return digest(self.salt, entry.id, entry.stamp)

    def __call__(self, batch: list[Entry]) -> list[Receipt | Failure]:
        results: list[Receipt | Failure] = []
        for file, entries in groupby(batch, key=lambda entry: entry.file):
            with ExitStack() as stack:
                try:
                    read = stack.enter_context(self.source.open(file))
                except Exception as error:
                    results += [Failure(file, self._cause(error)) for _ in entries]
                    continue
                results += [self._run(entry, read) for entry in entries]
                del read  # or the next file would be loaded beside this one
        return results

    def _run(self, entry: Entry, read: Reader) -> Receipt | Failure:
        key = self.key(entry)
        try:
            episode = self.source.select(read(entry))
            written = list(self.convert(episode, Stage(self.staging, key)))
            receipt = Receipt(written, sorted(episode.warnings))
        except Filtered as reason:
            receipt = Receipt(filtered=str(reason))
        except Exception as error:
            return failure(self.source, entry, self._cause(error))
        self.staging.save(self.staging.receipt(key), receipt.to_json())
        return receipt

    def _cause(self, error: Exception) -> str:
        if isinstance(error, BadEpisode):
            return str(error)
        if isinstance(error, ConversionError | ImportError):
            raise error
        if isinstance(error, OSError) and error.errno:
            if error.errno in _DISK_TROUBLE or str(error.filename).startswith(str(self.staging.folder)):
                raise error
            return f"cannot be read ({error.strerror})"
        return f"cannot be converted ({type(error).__name__}: {error})"


def failure(source: Source, entry: Entry, cause: str) -> Failure:
    place = source.describe(entry)
    return Failure(entry.file, f"{place}: {cause}" if place else cause)


@dataclass(frozen=True)
class PackTask:
    staging: Staging
    key: str
    packer: Packer
    spans: list[Span]

    def run(self) -> None:
        with self.staging.creating(self.staging.staged(self.key)) as path:
            self.packer.pack(self.spans, path)
