"""The receipts of an output: a file each while a job runs, and one bundle once it has finished."""

import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from robo_datasets.io.storage.folder import Folder
from robo_datasets.io.storage.paths import AnyPath, for_each, open_binary
from robo_datasets.jobs.manifest import Manifest
from robo_datasets.jobs.receipt import Receipt
from robo_datasets.jobs.state_files import (
    BUNDLE,
    FAILED,
    MANIFEST,
    PACK,
    RECEIPTS,
    load,
    parsed_json,
    receipt_name,
    save,
)


def _bundle_line(name: bytes, content: bytes) -> bytes:
    return b"%08x %s %s\n" % (zlib.crc32(content, zlib.crc32(name)), name, content)


def bundled_receipts(lines: Iterable[bytes]) -> Iterator[tuple[str, bytes, int]]:
    """The name, the content and the offset of each receipt. A damaged line counts as a receipt that is missing."""
    offset = 0
    for line in lines:
        name, _, content = line[9:-1].partition(b" ")
        if line == _bundle_line(name, content):
            yield name.decode(errors="replace"), content, offset
        offset += len(line)


class ReceiptStore:
    def __init__(self, out: AnyPath, folder: Folder) -> None:
        self._out, self._folder = out, folder
        self._names: set[str] = set()
        self._read: dict[str, Receipt] = {}
        self._loose: set[str] = set()  # the receipts that are files of their own, which count before the bundle's
        self._bundled: dict[str, bytes | None] = {}  # None once it is in `_read`
        self._bundle_version: object = None

    def refresh(self) -> None:
        # The loose ones are listed first: one that goes meanwhile is then in the bundle.
        self._loose = set(self._folder.names(RECEIPTS))
        self._read_bundle()
        self._names = self._loose | self._bundled.keys()

    def packs(self) -> dict[str, Any]:
        """The receipts of the packed outputs, by key."""
        names = sorted(name for name in self._names if name.startswith(PACK))
        found = zip(names, for_each(self._out, self.stored, names), strict=True)
        return {name.removeprefix(PACK): pack for name, pack in found if pack}

    def _bundle_lines(self) -> Iterator[tuple[str, bytes]]:
        if self._folder.size(BUNDLE) is not None:
            with open_binary(self._out / BUNDLE, read_ahead=16 << 20) as file:
                yield from ((name, content) for name, content, _ in bundled_receipts(file))

    def _read_bundle(self) -> None:
        size = self._folder.size(BUNDLE)
        if (version := size and (size, self._folder.version(BUNDLE))) != self._bundle_version:
            self._bundled = {name: None if name in self._read else content for name, content in self._bundle_lines()}
            self._bundle_version = version

    def stored(self, name: str) -> Any:
        found = load(self._folder, receipt_name(name)) if name in self._loose else None
        return found or parsed_json(self._bundled.get(name))

    def bundle(self, keep: Collection[str], published: Manifest) -> None:
        """Leaves only the receipts in `keep`, in one file: a file for each episode chokes copies and uploads of OUT."""
        folder, loose = self._folder, self._folder.names(RECEIPTS)
        if not loose and all(name in keep for name in self._bundled):
            return
        if folder.size(BUNDLE) is None:  # a release that knows no bundle must refuse the folder from here on
            save(folder, MANIFEST, published.to_json())
        kept = [name for name in loose if name in keep]
        contents = for_each(self._out, lambda name: folder.read(receipt_name(name)), kept)
        with folder.creating(BUNDLE) as path, path.open("wb") as file:
            written = set()
            for name, content in zip(kept, contents, strict=True):
                if content and parsed_json(content):  # a damaged one must not replace the bundle's
                    file.write(_bundle_line(name.encode(), content.replace(b"\n", b" ")))
                    written.add(name)
            for name, content in self._bundle_lines():
                if name in keep and name not in written:
                    file.write(_bundle_line(name.encode(), content))
        folder.sync_names([BUNDLE])  # or a power cut could take every receipt
        list(for_each(self._out, folder.remove, list(map(receipt_name, loose))))

    def episode_keys(self) -> set[str]:
        """The keys of the episodes' receipts, without those of packed outputs and of failures."""
        return {name for name in self._names if not name.startswith((PACK, FAILED))}

    def get(self, keys: Sequence[str]) -> list[Receipt | None]:
        unread = [key for key in keys if key in self._names and key not in self._read]
        found = for_each(self._out, self.stored, unread)
        self._read |= {key: Receipt.from_json(stored) for key, stored in zip(unread, found, strict=True) if stored}
        self._bundled |= dict.fromkeys(self._bundled.keys() & unread)
        return [self._read.get(key) if key in self._names else None for key in keys]

    def note(self, key: str, receipt: Receipt) -> None:
        """Remembers a receipt that a worker has stored."""
        self._names.add(key)
        self._read[key] = receipt

    def amend(self, receipts: dict[str, Receipt]) -> None:
        list(for_each(self._out, lambda key: save(self._folder, receipt_name(key), receipts[key].to_json()), receipts))
        self._read |= receipts
        self._names.update(receipts)
