"""An output folder: whose it is, and where each of its files and pieces lies.

Every file has a key, and lies in `staged/`, at the path that the manifest gives it, or in `aside/`.
"""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from robo_datasets.errors import ConversionError
from robo_datasets.io.storage.folder import open_folder
from robo_datasets.io.storage.paths import AnyPath, for_each, is_litter
from robo_datasets.jobs.manifest import Manifest
from robo_datasets.jobs.pieces import Output, Piece, Span
from robo_datasets.jobs.staging import (
    CONDITIONS,
    FAILED,
    RECEIPTS,
    STAGED,
    STATE_FOLDER,
    Receipt,
    aside,
    load,
    receipt_name,
    save,
    staged,
)

JOB, MANIFEST, LOCK = (f"{STATE_FOLDER}/{name}" for name in ("job.json", "manifest.json", "lock"))
PACK = "pack-"  # before the key, in the name of an output's receipt


class Store:
    def __init__(self, out: AnyPath) -> None:
        self.out = out
        self.folder = open_folder(out, scratch=STAGED)
        self.published: Manifest | None = None
        self._paths: dict[str, str] = {}
        self._pack_sizes: dict[str, int] = {}
        self._pack_pieces: dict[str, list[str]] = {}
        self._packs_holding: dict[str, list[tuple[str, int, int]]] = {}  # pack, size and start, by piece
        self._receipts: set[str] = set()
        self._read: dict[str, Receipt] = {}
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
        if self._manifest(JOB) != job:  # a bucket takes only so many writes to one name, and an array has many jobs
            save(self.folder, JOB, job.to_json())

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
        if isinstance(self.out, Path) and not self.published:
            shutil.rmtree(self.out / STATE_FOLDER, ignore_errors=True)
            with suppress(OSError):
                for folder in self._created:
                    folder.rmdir()

    def refresh(self) -> None:
        """Reads what is published and packed, which another run may have changed."""
        self.reload_manifest()
        self._pack_sizes, self._pack_pieces, self._packs_holding, self._found_packs = {}, {}, {}, {}
        self._receipts = set(self.folder.names(RECEIPTS))
        names = sorted(name for name in self._receipts if name.startswith(PACK))
        packs = for_each(self.out, lambda name: load(self.folder, receipt_name(name)), names)
        for name, pack in zip(names, packs, strict=True):
            if pack:
                self._remember_pack(name.removeprefix(PACK), pack)

    def _manifest(self, name: str) -> Manifest | None:
        stored = load(self.folder, name)
        return None if stored is None else Manifest.from_json(stored, self.out / name)

    def receipt_keys(self) -> set[str]:
        """Of episodes."""
        return {name for name in self._receipts if not name.startswith((PACK, FAILED))}

    def receipts(self, keys: Sequence[str]) -> list[Receipt | None]:
        unread = [key for key in keys if key in self._receipts and key not in self._read]
        found = for_each(self.out, lambda key: load(self.folder, receipt_name(key)), unread)
        self._read |= {key: Receipt.from_json(stored) for key, stored in zip(unread, found, strict=True) if stored}
        return [self._read.get(key) if key in self._receipts else None for key in keys]

    def note_receipt(self, key: str, receipt: Receipt) -> None:
        """One that is stored already."""
        self._receipts.add(key)
        self._read[key] = receipt

    def amend_receipts(self, receipts: dict[str, Receipt]) -> None:
        list(for_each(self.out, lambda key: save(self.folder, receipt_name(key), receipts[key].to_json()), receipts))
        self._read |= receipts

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
            return Span(self.out / found[0], found[1], piece)
        raise ConversionError(f"another run has changed {self.out}; run this command again")

    def size_of(self, output: Output) -> int | None:
        """The size of an output that is made already."""
        size = output.pieces[0].size if output.key == output.pieces[0].key else self._pack_sizes.get(output.key)
        return size if size is not None and self.find(output.key, size) else None

    def spans_in(self, output: Output) -> dict[Piece, Span]:
        """Where the pieces of a packed output are: in that very file, not in an older one that holds them too."""
        path = self.out / str(self.find(output.key, self.size_of(output) or 0))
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
