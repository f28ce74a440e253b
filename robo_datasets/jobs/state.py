"""The state folder, `OUT/.robo_datasets/`: what was converted for OUT, and where each file lies.

Every file has a key that stands for its content, and lies in `staged/`, at the path that the manifest gives it, or in
`aside/`. Everything appears whole, so doing the same work twice, also at the same time, is harmless.
"""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from robo_datasets.errors import ConversionError
from robo_datasets.io.storage.paired import IN_VAL, PairedFolder
from robo_datasets.io.storage.paths import AnyPath, for_each
from robo_datasets.jobs.manifest import Manifest
from robo_datasets.jobs.receipt import Conditions, Receipt, Structure
from robo_datasets.jobs.receipt_store import ReceiptStore
from robo_datasets.jobs.state_files import (
    BUNDLE,
    CONDITIONS,
    MANIFEST,
    PACK,
    RECAP,
    STAGED,
    aside,
    load,
    receipt_name,
    save,
    staged,
)
from robo_datasets.jobs.target import Output, Piece, Span


def _is_in_its_input(piece: Piece) -> bool:
    return piece.borrowed is not None and piece.borrowed.is_unchanged()


class State:
    def __init__(self, out: AnyPath) -> None:
        self.out = out
        self.folder = PairedFolder(out, scratch=STAGED)
        self.published: Manifest | None = None
        self.upgrade: Callable[[Manifest], Manifest] = lambda stored: stored  # see `upgrade.Upgrade`
        self.receipts = ReceiptStore(out, self.folder)
        self._paths: dict[str, str] = {}
        self._pack_sizes: dict[str, int] = {}
        self._pack_pieces: dict[str, list[str]] = {}
        self._packs_holding: dict[str, list[tuple[str, int, int]]] = {}  # pack, size and start, by piece
        self._found_packs: dict[str, str] = {}
        self.created: list[Path] = []  # the folders that this run has made for OUT

    def reload_manifest(self) -> None:
        self.folder.refresh()
        self.published = self.read_manifest(MANIFEST)
        self._paths = {key: path for path, (key, _) in (self.published.files if self.published else {}).items()}
        if self.has_val_files and not self.folder.has_val:
            self.folder.has_val = True
            self.folder.refresh()

    @property
    def has_val_files(self) -> bool:
        return self.published is not None and any(path.startswith(IN_VAL) for path in self.published.files)

    def has_val_folder(self) -> bool:
        """Whether there is an `OUT_val`, by the manifest as it is now."""
        self.reload_manifest()
        return self.has_val_files

    def published_settings(self) -> Mapping[str, Any]:
        published = self.read_manifest(MANIFEST)
        return published.settings if published else {}

    def kind_of_source(self) -> str | None:
        """The kind of source of the published result; empty if its state is of format 1."""
        published = self.read_manifest(MANIFEST)
        return (published.kind or "") if published else None

    def refresh(self) -> None:
        """Reads what is published and packed, which another run may have changed."""
        self.reload_manifest()
        self._pack_sizes, self._pack_pieces, self._packs_holding, self._found_packs = {}, {}, {}, {}
        self.receipts.refresh()
        for key, pack in self.receipts.packs().items():
            self._remember_pack(key, pack)

    def read_manifest(self, name: str) -> Manifest | None:
        stored = load(self.folder, name)
        return None if stored is None else self.upgrade(Manifest.from_json(stored, self.out / name))

    def unclaimed(self, keys: Collection[str]) -> list[str]:
        """Those of these files that hold something of which no receipt knows."""
        receipts = list(filter(None, self.receipts.get(sorted(self.receipts.episode_keys())))) if keys else []
        pieces = {piece.key for receipt in receipts for one in receipt.episodes for piece in one.pieces}
        pieces.update(key for receipt in receipts for key in receipt.former_pieces)
        return [key for key in keys if not pieces.issuperset(self._pack_pieces.get(key, [key]))]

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
        return all(self._locate(piece) or _is_in_its_input(piece) for one in receipt.episodes for piece in one.pieces)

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
        if piece.borrowed:  # whoever reads it must then see that it is unchanged
            return Span(Path(piece.borrowed.path), piece.borrowed.start, piece)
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

        They stay if the output also copies published pieces: it can then be deleted at no loss, should the disk fill.
        """
        if output.key == output.pieces[0].key:
            return
        pack = {"size": size, "pieces": [[piece.key, piece.size, start] for piece, start in output.starts()]}
        save(self.folder, receipt_name(PACK + output.key), pack)
        self._remember_pack(output.key, pack)
        if not any(map(self.paths_of, output.pieces)):
            files = [staged(piece.key) for piece, _ in output.starts() if not piece.borrowed]
            list(for_each(self.out, self.folder.remove, files))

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
