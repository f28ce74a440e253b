"""The state folder, `OUT/.robo_datasets/`: whose OUT is, what was converted for it, and where each file lies.

Every file has a key that stands for its content, and lies in `staged/`, at the path that the manifest gives it, or in
`aside/`. Everything appears whole, so doing the same work twice, also at the same time, is harmless.
"""

import json
import shutil
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from robo_datasets.errors import ConversionError
from robo_datasets.io.storage.folder import Folder, force_to_disk
from robo_datasets.io.storage.paired import IN_VAL, PairedFolder, val_folder_of
from robo_datasets.io.storage.paths import AnyPath, for_each, is_litter, open_binary
from robo_datasets.jobs.manifest import Manifest
from robo_datasets.jobs.receipt import Conditions, Receipt, Structure
from robo_datasets.jobs.target import Output, Piece, Span

STATE_FOLDER = ".robo_datasets"
STAGED, RECEIPTS = f"{STATE_FOLDER}/staged", f"{STATE_FOLDER}/receipts"
ASIDE, CONDITIONS = f"{STATE_FOLDER}/aside", f"{STATE_FOLDER}/conditions"
JOB, MANIFEST = f"{STATE_FOLDER}/job.json", f"{STATE_FOLDER}/manifest.json"
RECAP, LOCK = f"{STATE_FOLDER}/recap.json", f"{STATE_FOLDER}/lock"
BUNDLE = f"{STATE_FOLDER}/receipts.txt"  # those of finished runs, a line each: checksum, name and content
UNCLAIMED = f"{STATE_FOLDER}/unclaimed"  # files that were set aside, and whose receipts are lost
IGNORE_FILE = ".gitignore"
PACK = "pack-"  # before the key, in the name of an output's receipt
FAILED = "failed-"  # before the key, in the name of an empty receipt which shows that a worker has moved on


def with_state_ignored(lines: bytes | None) -> bytes | None:
    """What a `.gitignore` must hold, or None if it does.

    The state has what was left out and what was corrected, and the Hub skips only what the top such file names.
    """
    line = f"{STATE_FOLDER}/".encode()
    if line in (lines or b"").splitlines():
        return None
    return (lines.rstrip(b"\n") + b"\n" if lines else b"") + line + b"\n"


def staged(key: str) -> str:
    """Without a suffix, so that no reader's glob finds it."""
    return f"{STAGED}/{key}"


def aside(key: str) -> str:
    return f"{ASIDE}/{key}"


def receipt_name(key: str) -> str:
    return f"{RECEIPTS}/{key}"


def save(folder: Folder, name: str, value: Any, *, sync: bool = True) -> None:
    folder.write(name, json.dumps(value).encode(), sync=sync)


def load(folder: Folder, name: str) -> Any:
    """None for a file that is missing, or that a power cut has emptied: its work is then done again."""
    return _parsed(folder.read(name))


def _parsed(content: bytes | None) -> Any:
    try:
        return json.loads(content or b"null")
    except ValueError:
        return None


def _bundle_line(name: bytes, content: bytes) -> bytes:
    return b"%08x %s %s\n" % (zlib.crc32(content, zlib.crc32(name)), name, content)


class State:
    def __init__(self, out: AnyPath) -> None:
        self.out = out
        self.folder = PairedFolder(out, scratch=STAGED)
        self.published: Manifest | None = None
        self._paths: dict[str, str] = {}
        self._pack_sizes: dict[str, int] = {}
        self._pack_pieces: dict[str, list[str]] = {}
        self._packs_holding: dict[str, list[tuple[str, int, int]]] = {}  # pack, size and start, by piece
        self._receipts: set[str] = set()
        self._read: dict[str, Receipt] = {}
        self._loose: set[str] = set()  # the receipts that are files of their own, which count before the bundle's
        self._bundled: dict[str, bytes | None] = {}  # None once it is in `_read`
        self._bundle_version: object = None
        self._found_packs: dict[str, str] = {}
        self._created: list[Path] = []

    def claim(self, new: Manifest, marker: str | None, *, overwrite: bool, append: bool) -> Manifest:
        """The job that this run belongs to. Refuses a folder that holds something else, and changes nothing."""
        self.reload_manifest()
        published, started = self.published, self._manifest(JOB)
        if published and not published.conflict(new, append=append) and not (overwrite and published.result):
            return replace(new, generation=published.generation, key_settings=published.key_settings)
        new = replace(new, generation=published.generation + 1 if published else 1)
        if started and started.generation == new.generation and not started.conflict(new, append=append):
            return replace(new, key_settings=started.key_settings)
        if not (old := published or started):
            self._require_unused(marker, overwrite)
        elif not overwrite:
            raise ConversionError(f"{self.out} was made {old.conflict(new, append=append)}")
        return new

    def reload_manifest(self) -> None:
        self.folder.refresh()
        self.published = self._manifest(MANIFEST)
        self._paths = {key: path for path, (key, _) in (self.published.files if self.published else {}).items()}
        if self.has_val_files and not self.folder.has_val:
            self.folder.has_val = True
            self.folder.refresh()

    @property
    def has_val_files(self) -> bool:
        return self.published is not None and any(path.startswith(IN_VAL) for path in self.published.files)

    def has_val_folder(self) -> bool:
        """By the manifest as it is now."""
        self.reload_manifest()
        return self.has_val_files

    def claim_val_folder(self) -> None:
        """Refuses one that holds something else."""
        folder = val_folder_of(self.out)
        if self.out.parent == self.out:
            raise ConversionError(f"the held-out episodes go beside OUT, so {self.out} needs a folder of its own")
        self.folder.has_val = True
        self.folder.refresh()
        is_used = (isinstance(folder, Path) and folder.is_file()) or not all(map(is_litter, self.folder.names(IN_VAL)))
        if is_used and not self.has_val_files:
            raise ConversionError(
                f"the held-out episodes go to {folder}, which holds files that {self.out} has no record of. "
                "Move it away, choose another OUT, or pass --split all for one dataset"
            )

    def published_settings(self) -> Mapping[str, Any]:
        published = self._manifest(MANIFEST)
        return published.settings if published else {}

    def kind_of_source(self) -> str | None:
        """Of the published result; empty if its state is of format 1."""
        published = self._manifest(MANIFEST)
        return (published.kind or "") if published else None

    def _require_unused(self, marker: str | None, overwrite: bool) -> None:
        if isinstance(self.out, Path) and self.out.is_file():
            raise ConversionError(f"{self.out} is a file; the output must be a folder")
        names = [name for name in self.folder.names("") if not is_litter(name)]
        if marker and self.folder.size(marker) is not None:
            raise ConversionError(f"{self.out} holds a dataset that we have no record of writing; move it away")
        if names and not overwrite:
            raise ConversionError(
                f"{self.out} holds other files, such as {names[0]}. "
                "Choose an empty folder, or pass --overwrite to write beside them"
            )

    def begin(self, job: Manifest) -> None:
        if isinstance(self.out, Path):
            self._created = [folder for folder in (self.out, *self.out.parents) if not folder.exists()]
            for name in (STAGED, RECEIPTS):
                (self.out / name).mkdir(parents=True, exist_ok=True)
            for folder in self._created:
                force_to_disk(folder.parent)
        if self._manifest(JOB) != job:  # a bucket takes only so many writes to one name, and an array has many jobs
            save(self.folder, JOB, job.to_json())
        if (lines := with_state_ignored(self.folder.read(IGNORE_FILE))) is not None:
            self.folder.write(IGNORE_FILE, lines)

    def abandon(self) -> None:
        """Leaves no trace of a job that has nothing to write, unless that would cost converted episodes."""
        self.folder.refresh()
        if any(not name.startswith("partial-") for name in self.folder.names(STAGED)):
            return
        self.folder.remove(JOB)
        for name in () if self.published else self.folder.names(RECEIPTS):
            self.folder.remove(receipt_name(name))
        for name in () if self.published else self.folder.below(CONDITIONS):
            self.folder.remove(name)
        if not self.published and self.folder.read(IGNORE_FILE) == with_state_ignored(None):
            self.folder.remove(IGNORE_FILE)
        if isinstance(self.out, Path) and not self.published:
            shutil.rmtree(self.out / STATE_FOLDER, ignore_errors=True)
            with suppress(OSError):
                for folder in self._created:
                    folder.rmdir()

    def refresh(self) -> None:
        """Reads what is published and packed, which another run may have changed."""
        self.reload_manifest()
        self._pack_sizes, self._pack_pieces, self._packs_holding, self._found_packs = {}, {}, {}, {}
        self._loose = set(self.folder.names(RECEIPTS))  # first: one that goes meanwhile is then in the bundle
        self._read_bundle()
        self._receipts = self._loose | self._bundled.keys()
        names = sorted(name for name in self._receipts if name.startswith(PACK))
        packs = for_each(self.out, self._stored_receipt, names)
        for name, pack in zip(names, packs, strict=True):
            if pack:
                self._remember_pack(name.removeprefix(PACK), pack)

    def _bundle_lines(self) -> Iterator[tuple[str, bytes]]:
        """A damaged line counts as a receipt that is missing."""
        if self.folder.size(BUNDLE) is not None:
            with open_binary(self.out / BUNDLE, read_ahead=16 << 20) as file:
                for line in file:
                    name, _, content = line[9:-1].partition(b" ")
                    if line == _bundle_line(name, content):
                        yield name.decode(errors="replace"), content

    def _read_bundle(self) -> None:
        size = self.folder.size(BUNDLE)
        if (version := size and (size, self.folder.version(BUNDLE))) != self._bundle_version:
            self._bundled = {name: None if name in self._read else content for name, content in self._bundle_lines()}
            self._bundle_version = version

    def _stored_receipt(self, name: str) -> Any:
        found = load(self.folder, receipt_name(name)) if name in self._loose else None
        return found or _parsed(self._bundled.get(name))

    def bundle_receipts(self, keep: Collection[str]) -> None:
        """Leaves only these, in one file: programs that copy or upload OUT whole choke on one for each episode."""
        assert self.published
        folder, loose = self.folder, self.folder.names(RECEIPTS)
        if not loose and all(name in keep for name in self._bundled):
            return
        if folder.size(BUNDLE) is None:  # a release that knows no bundle must refuse the folder from here on
            save(folder, MANIFEST, self.published.to_json())
        kept = [name for name in loose if name in keep]
        contents = for_each(self.out, lambda name: folder.read(receipt_name(name)), kept)
        with folder.creating(BUNDLE) as path, path.open("wb") as file:
            written = set()
            for name, content in zip(kept, contents, strict=True):
                if content and _parsed(content):  # a damaged one must not replace the bundle's
                    file.write(_bundle_line(name.encode(), content.replace(b"\n", b" ")))
                    written.add(name)
            for name, content in self._bundle_lines():
                if name in keep and name not in written:
                    file.write(_bundle_line(name.encode(), content))
        folder.sync_names([BUNDLE])  # or a power cut could take every receipt
        list(for_each(self.out, folder.remove, list(map(receipt_name, loose))))

    def _manifest(self, name: str) -> Manifest | None:
        stored = load(self.folder, name)
        return None if stored is None else Manifest.from_json(stored, self.out / name)

    def receipt_keys(self) -> set[str]:
        """Of episodes."""
        return {name for name in self._receipts if not name.startswith((PACK, FAILED))}

    def receipts(self, keys: Sequence[str]) -> list[Receipt | None]:
        unread = [key for key in keys if key in self._receipts and key not in self._read]
        found = for_each(self.out, self._stored_receipt, unread)
        self._read |= {key: Receipt.from_json(stored) for key, stored in zip(unread, found, strict=True) if stored}
        self._bundled |= dict.fromkeys(self._bundled.keys() & unread)
        return [self._read.get(key) if key in self._receipts else None for key in keys]

    def unclaimed(self, keys: Collection[str]) -> list[str]:
        """Those of these files that hold something of which no receipt knows."""
        receipts = list(filter(None, self.receipts(sorted(self.receipt_keys())))) if keys else []
        pieces = {piece.key for receipt in receipts for one in receipt.episodes for piece in one.pieces}
        pieces.update(key for receipt in receipts for key in receipt.former_pieces)
        return [key for key in keys if not pieces.issuperset(self._pack_pieces.get(key, [key]))]

    def note_receipt(self, key: str, receipt: Receipt) -> None:
        """One that is stored already."""
        self._receipts.add(key)
        self._read[key] = receipt

    def amend_receipts(self, receipts: dict[str, Receipt]) -> None:
        list(for_each(self.out, lambda key: save(self.folder, receipt_name(key), receipts[key].to_json()), receipts))
        self._read |= receipts
        self._receipts.update(receipts)

    def conditions(self, key: str) -> Conditions | None:
        stored = load(self.folder, f"{CONDITIONS}/{key}")
        return Conditions(stored["job"], Structure.from_json(stored), stored["attachments"]) if stored else None

    def save_conditions(self, conditions: Conditions) -> None:
        if not self.conditions(conditions.key):
            self.folder.make(CONDITIONS)
            stored = {"job": conditions.job, "attachments": conditions.attachments} | conditions.structure.to_json()
            save(self.folder, f"{CONDITIONS}/{conditions.key}", stored)

    def is_current(self, result: str) -> bool:
        published = self.published
        return published is not None and published.result == result and all(map(self.is_intact, published.files))

    def recap(self, key: str) -> dict[str, Any] | None:
        """What the last run reported, if nothing has changed since: in OUT, or in what `key` stands for.

        It is only a cache, which spares an unchanged rerun a receipt for each episode.
        """
        stored: dict[str, Any] = load(self.folder, RECAP) or {}
        # Receipts that a cut-off copy lacks are best made again while their recordings are there.
        is_tidy = not self.folder.names(STAGED) and stored.get("bundle") == self.folder.size(BUNDLE)
        return stored if stored.get("key") == key and is_tidy and self.is_current(stored["result"]) else None

    def save_recap(self, key: str, report: dict[str, Any]) -> None:
        assert self.published
        known_by = {"key": key, "result": self.published.result, "bundle": self.folder.size(BUNDLE)}
        save(self.folder, RECAP, report | known_by)

    def is_whole(self, receipt: Receipt) -> bool:
        """Whether all that the work made is still there."""
        return all(self._locate(piece) for one in receipt.episodes for piece in one.pieces)

    def paths_of(self, piece: Piece) -> list[str]:
        """The published files that should hold a piece. None are known for a packer that does not keep pieces."""
        keys = (piece.key, *(key for key, _, _ in self._packs_holding.get(piece.key, ())))
        return [self._paths[key] for key in keys if key in self._paths]

    def start_in(self, piece: Piece, path: str) -> int:
        holders = self._packs_holding.get(piece.key, ())
        return next((start for key, _, start in holders if self._paths.get(key) == path), 0)

    def file_of_only(self, piece: Piece, wanted: set[str]) -> str | None:
        """The key of a file that holds this piece, and no others but wanted ones."""
        if self.find(piece.key, piece.size):
            return piece.key
        for key, size, _ in self._packs_holding.get(piece.key, ()):
            is_wanted = size == piece.size and wanted.issuperset(self._pack_pieces[key])
            if is_wanted and self.find(key, self._pack_sizes[key]):
                return key
        return None

    def find(self, key: str, size: int) -> str | None:
        places = [staged(key), aside(key)]
        if key in self._paths and self.published:
            # While a result is being published, the file at a path may still be the one that it replaces.
            places.insert(0 if self.published.result else 2, self._paths[key])
        return next((name for name in places if self.folder.size(name) == size), None)

    def _locate(self, piece: Piece) -> tuple[str, int] | None:
        for key, size, start in self._packs_holding.get(piece.key, ()):
            if size == piece.size and (name := self._found_packs.get(key) or self.find(key, self._pack_sizes[key])):
                self._found_packs[key] = name  # or it would be looked for once for each of its pieces
                return name, start
        name = self.find(piece.key, piece.size)
        return (name, 0) if name else None

    def span(self, piece: Piece) -> Span:
        if found := self._locate(piece):
            return Span(self.folder.path(found[0]), found[1], piece)
        raise ConversionError(f"another run has changed {self.out}; run this command again")

    def size_of(self, output: Output) -> int | None:
        """The size of an output that is made already."""
        size = output.pieces[0].size if output.key == output.pieces[0].key else self._pack_sizes.get(output.key)
        return size if size is not None and self.find(output.key, size) else None

    def spans_in(self, output: Output) -> dict[Piece, Span]:
        """Where the pieces of a packed output are: in that very file, not in an older one that holds them too."""
        path = self.folder.path(str(self.find(output.key, self.size_of(output) or 0)))
        inside = {piece: Span(path, start, piece) for piece, start in output.starts()}
        return {piece: inside.get(piece) or self.span(piece) for piece in output.pieces}

    def commit_pack(self, output: Output, size: int) -> None:
        """Records where the pieces now are, and frees the space that they took while staged.

        Not if the output also copies published pieces: it can then be deleted at no loss, should the disk fill.
        """
        if output.key == output.pieces[0].key:
            return
        pack = {"size": size, "pieces": [[piece.key, piece.size, start] for piece, start in output.starts()]}
        save(self.folder, receipt_name(PACK + output.key), pack)
        self._remember_pack(output.key, pack)
        if not any(map(self.paths_of, output.pieces)):
            list(for_each(self.out, self.folder.remove, [staged(piece.key) for piece, _ in output.starts()]))

    def drop_copies(self) -> None:
        """Deletes half-written files, and staged files that only repeat others. Needs the exclusive lock."""
        self.refresh()
        names = self.folder.names(STAGED)
        spare = [name for name in names if name.startswith(("partial-", "tmp"))]
        if self.published and self.published.result:
            intact = [key for path, (key, _) in self.published.files.items() if self.is_intact(path)]
            in_out = {piece for key in intact for piece in self._pack_pieces.get(key, [key])}
            elsewhere = in_out.union(names)
            spare += [name for name in names if name in in_out]
            spare += [name for name in names if elsewhere.issuperset(self._pack_pieces.get(name) or [""])]
        for name in spare:
            self.folder.remove(staged(name))

    def is_intact(self, path: str) -> bool:
        """Whether a published file has its size."""
        assert self.published
        return self.folder.size(path) == self.published.files[path][1]

    def _remember_pack(self, key: str, pack: dict[str, Any]) -> None:
        self._pack_sizes[key] = pack["size"]
        self._pack_pieces[key] = [piece_key for piece_key, _, _ in pack["pieces"]]
        for piece_key, size, start in pack["pieces"]:
            self._packs_holding.setdefault(piece_key, []).append((key, size, start))
