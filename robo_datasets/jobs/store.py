"""An output folder: whose it is, and where each of its files and pieces lies.

Every file has a key, and lies either in `staged/` or at the path that the manifest gives it.
"""

import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from robo_datasets.errors import ConversionError
from robo_datasets.jobs.manifest import Manifest, Origin
from robo_datasets.jobs.pieces import Output, Piece, Span
from robo_datasets.jobs.staging import RECEIPTS, STAGED, STATE_FOLDER, Receipt, load, receipt_name, save, staged
from robo_datasets.storage.folder import open_folder
from robo_datasets.storage.paths import AnyPath, for_each, is_litter

JOB, MANIFEST, LOCK = (f"{STATE_FOLDER}/{name}" for name in ("job.json", "manifest.json", "lock"))
PACK = "pack-"  # before the key, in the name of an output's receipt


class Store:
    def __init__(self, out: AnyPath) -> None:
        self.out = out
        self.folder = open_folder(out, scratch=STAGED)
        self.published: Manifest | None = None
        self._paths: dict[str, str] = {}
        self._pack_sizes: dict[str, int] = {}
        self._packs_holding: dict[str, list[tuple[str, int, int]]] = {}  # pack, size and start, by piece
        self._receipts: set[str] = set()
        self._found_packs: dict[str, str] = {}
        self._created: list[Path] = []

    def claim(self, settings: dict[str, Any], origin: Origin, marker: str | None, *, overwrite: bool) -> Manifest:
        """The job that this run belongs to. Refuses a folder that holds something else, and changes nothing."""
        self.folder.refresh()
        self.published = published = self._manifest(MANIFEST)
        started = self._manifest(JOB)
        new = Manifest(settings, origin, published.generation + 1 if published else 1)
        if published and not published.conflict(new) and not (overwrite and published.result):
            return replace(new, generation=published.generation)
        if not (old := published or started):
            self._require_unused(marker, overwrite)
        elif not overwrite and (started or old).conflict(new):
            raise ConversionError(
                f"{self.out} was made {old.conflict(new)}. Use another folder, or replace it with --overwrite"
            )
        return new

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
        if isinstance(self.out, Path) and not self.published:
            shutil.rmtree(self.out / STATE_FOLDER, ignore_errors=True)
            with suppress(OSError):
                for folder in self._created:
                    folder.rmdir()

    def refresh(self) -> None:
        """Reads what is published and packed, which another run may have changed."""
        self.folder.refresh()
        self.published = self._manifest(MANIFEST)
        self._paths = {key: path for path, (key, _) in (self.published.files if self.published else {}).items()}
        self._pack_sizes, self._packs_holding, self._found_packs = {}, {}, {}
        self._receipts = set(self.folder.names(RECEIPTS))
        names = sorted(name for name in self._receipts if name.startswith(PACK))
        packs = for_each(self.out, lambda name: load(self.folder, receipt_name(name)), names)
        for name, pack in zip(names, packs, strict=True):
            if pack:
                self._remember_pack(name.removeprefix(PACK), pack)

    def _manifest(self, name: str) -> Manifest | None:
        stored = load(self.folder, name)
        return None if stored is None else Manifest.from_json(stored, self.out / name)

    def receipt(self, key: str) -> Receipt | None:
        """The receipt of finished work, if all that the work made is still there."""
        stored = load(self.folder, receipt_name(key)) if key in self._receipts else None
        if not stored:
            return None
        receipt = Receipt.from_json(stored)
        return receipt if all(self._locate(piece) for one in receipt.episodes for piece in one.pieces) else None

    def _find(self, key: str, size: int) -> str | None:
        places = [self._paths[key]] if key in self._paths else []
        return next((name for name in (*places, staged(key)) if self.folder.size(name) == size), None)

    def _locate(self, piece: Piece) -> tuple[str, int] | None:
        for key, size, start in self._packs_holding.get(piece.key, ()):
            if size == piece.size and (name := self._found_packs.get(key) or self._find(key, self._pack_sizes[key])):
                self._found_packs[key] = name  # or it would be looked for once for each of its pieces
                return name, start
        name = self._find(piece.key, piece.size)
        return (name, 0) if name else None

    def span(self, piece: Piece) -> Span:
        if found := self._locate(piece):
            return Span(self.out / found[0], found[1], piece)
        raise ConversionError(f"another run has changed {self.out}; run this command again")

    def size_of(self, output: Output) -> int | None:
        """The size of an output that is made already."""
        size = output.pieces[0].size if output.key == output.pieces[0].key else self._pack_sizes.get(output.key)
        return size if size is not None and self._find(output.key, size) else None

    def spans_in(self, output: Output) -> dict[Piece, Span]:
        """Where the pieces of a packed output are: in that very file, not in an older one that holds them too."""
        path = self.out / str(self._find(output.key, self.size_of(output) or 0))
        inside = {piece: Span(path, start, piece) for piece, start in output.starts()}
        return {piece: inside.get(piece) or self.span(piece) for piece in output.pieces}

    def commit_pack(self, output: Output, size: int) -> None:
        """Records where the pieces now are, and frees the space that they took while staged."""
        if output.key == output.pieces[0].key:
            return
        pack = {"size": size, "pieces": [[piece.key, piece.size, start] for piece, start in output.starts()]}
        save(self.folder, receipt_name(PACK + output.key), pack)
        self._remember_pack(output.key, pack)
        list(for_each(self.out, self.folder.remove, [staged(piece.key) for piece, _ in output.starts()]))

    def _remember_pack(self, key: str, pack: dict[str, Any]) -> None:
        self._pack_sizes[key] = pack["size"]
        for piece_key, size, start in pack["pieces"]:
            self._packs_holding.setdefault(piece_key, []).append((key, size, start))
