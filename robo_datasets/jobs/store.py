"""An output folder: whose it is, where each file is, and how a new result replaces the old.

Every file has a key, and lies either in `staged/` or at the path that the manifest gives it.
Publishing only moves files between the two, so it can be killed anywhere and done again.
"""

import hashlib
import shutil
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from robo_datasets.errors import ConversionError
from robo_datasets.jobs.manifest import Files, Manifest, Origin
from robo_datasets.jobs.pieces import Output, Piece, Span, digest
from robo_datasets.jobs.staging import Receipt, Staging
from robo_datasets.paths import is_litter

STATE_FOLDER = ".robo_datasets"
_PACK = "pack-"


class Store:
    def __init__(self, out: Path) -> None:
        self.out = out
        self.staging = Staging(out / STATE_FOLDER)
        self.lock_file = self.staging.folder / "lock"
        self.published: Manifest | None = None
        self._paths: dict[str, tuple[str, int]] = {}
        self._pack_sizes: dict[str, int] = {}
        self._packs_holding: dict[tuple[str, int], list[tuple[str, int]]] = {}
        self._created: list[Path] = []

    def claim(self, settings: dict[str, Any], origin: Origin, marker: str | None, *, overwrite: bool) -> Manifest:
        """The job that this run belongs to. Refuses a folder that holds something else, and changes nothing."""
        self.refresh()
        published, started = self.published, self._manifest("job.json")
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
        if self.out.exists() and not self.out.is_dir():
            raise ConversionError(f"{self.out} is a file; the output must be a folder")
        names = sorted(path.name for path in self.out.iterdir()) if self.out.exists() else []
        names = [name for name in names if not is_litter(name)]
        if marker and (self.out / marker).exists():
            raise ConversionError(f"{self.out} holds a dataset that we have no record of writing; move it away")
        if names and not overwrite:
            raise ConversionError(
                f"{self.out} holds other files, such as {names[0]}. "
                "Choose an empty folder, or pass --overwrite to write beside them"
            )

    def begin(self, job: Manifest) -> None:
        state = self.staging.folder
        self._created = [folder for folder in (state, *state.parents) if not folder.exists()]
        for folder in (self.staging.staged(""), self.staging.receipt("")):
            folder.mkdir(parents=True, exist_ok=True)
        self.staging.save(state / "job.json", job.to_json())

    def abandon(self) -> None:
        """Leaves no trace of a job that has nothing to write."""
        if self.published:
            (self.staging.folder / "job.json").unlink(missing_ok=True)
        elif self._created:
            shutil.rmtree(self.staging.folder)
            with suppress(OSError):
                for folder in self._created[1:]:
                    folder.rmdir()

    def refresh(self) -> None:
        """Reads what is published and packed, which another run may have changed."""
        self.published = self._manifest("manifest.json")
        files = self.published.files if self.published else {}
        self._paths = {key: (path, size) for path, (key, size) in files.items()}
        self._pack_sizes, self._packs_holding = {}, {}
        for path in sorted(self.staging.receipt("").glob(f"{_PACK}*")):
            if pack := self.staging.load(path):
                self._remember_pack(path.name.removeprefix(_PACK), pack)

    def _manifest(self, name: str) -> Manifest | None:
        stored = self.staging.load(self.staging.folder / name) if self.out.is_dir() else None
        return None if stored is None else Manifest.from_json(stored, self.staging.folder / name)

    def receipt(self, key: str) -> Receipt | None:
        """The receipt of finished work, if all that the work made is still there."""
        stored = self.staging.load(self.staging.receipt(key))
        receipt = stored and Receipt.from_json(stored)
        is_whole = receipt and all(self.locate(piece) for episode in receipt.episodes for piece in episode.pieces)
        return receipt if is_whole else None

    def _find(self, key: str, size: int) -> Path | None:
        places = [self.out / self._paths[key][0]] if key in self._paths else []
        return next((path for path in (*places, self.staging.staged(key)) if _has_size(path, size)), None)

    def locate(self, piece: Piece) -> Span | None:
        for key, start in self._packs_holding.get((piece.key, piece.size), ()):
            if path := self._find(key, self._pack_sizes[key]):
                return Span(path, start, piece)
        path = self._find(piece.key, piece.size)
        return Span(path, 0, piece) if path else None

    def span(self, piece: Piece) -> Span:
        if span := self.locate(piece):
            return span
        raise ConversionError(f"another run has changed {self.out}; run this command again")

    def size_of(self, output: Output) -> int | None:
        """The size of an output that is made already."""
        size = output.pieces[0].size if output.key == output.pieces[0].key else self._pack_sizes.get(output.key)
        return size if size is not None and self._find(output.key, size) else None

    def spans_in(self, output: Output) -> dict[Piece, Span]:
        """Where the pieces of a packed output are: in that very file, not in an older one that holds them too."""
        path = self._find(output.key, self.size_of(output) or 0)
        inside = {piece: Span(path, start, piece) for piece, start in output.starts()} if path else {}
        return {piece: inside.get(piece) or self.span(piece) for piece in output.pieces}

    def commit_pack(self, output: Output) -> None:
        """Records where the pieces now are, and frees the space that they took while staged."""
        if output.key == output.pieces[0].key:
            return
        members = [[piece.key, piece.size, start] for piece, start in output.starts()]
        pack = {"size": self.staging.staged(output.key).stat().st_size, "pieces": members}
        self.staging.save(self.staging.receipt(_PACK + output.key), pack)
        self._remember_pack(output.key, pack)
        for piece, _ in output.starts():
            self.staging.staged(piece.key).unlink(missing_ok=True)

    def _remember_pack(self, key: str, pack: dict[str, Any]) -> None:
        self._pack_sizes[key] = pack["size"]
        for piece_key, size, start in pack["pieces"]:
            self._packs_holding.setdefault((piece_key, size), []).append((key, start))

    def stage_documents(self, folder: Path) -> Files:
        """Takes over the files below a scratch folder."""
        files = {}
        for path in sorted(path for path in folder.rglob("*") if path.is_file()):
            name = path.relative_to(folder).as_posix()
            with path.open("rb") as file:
                key = digest(name, hashlib.file_digest(file, "blake2b").hexdigest())
            files[name] = key, path.stat().st_size
            path.replace(self.staging.staged(key))
        return files

    def is_current(self, result: str) -> bool:
        old = self.published
        if old is None or old.result != result:
            return False
        return all(_has_size(self.out / path, size) for path, (_, size) in old.files.items())

    def publish(self, job: Manifest, marker: str | None) -> None:
        """The marker, which says that a dataset is complete, goes first and comes back last."""
        old = self.published.files if self.published else {}
        for path in job.files.keys() - old.keys():
            if (self.out / path).exists() or (self.out / path).is_symlink():
                raise ConversionError(f"{self.out / path} is in the way, and we did not write it; move it, and rerun")
        stays = {
            path
            for path, (key, size) in old.items()
            if path != marker and job.files.get(path) == (key, size) and _has_size(self.out / path, size)
        }
        for path in sorted(old.keys() - stays, key=lambda path: (path != marker, path)):
            self._retire(self.out / path, *old[path])
        self.staging.save(self.staging.folder / "manifest.json", replace(job, result=None).to_json())
        for path in sorted(job.files.keys() - stays, key=lambda path: (path == marker, path)):
            (self.out / path).parent.mkdir(parents=True, exist_ok=True)
            self.staging.staged(job.files[path][0]).replace(self.out / path)
        self.staging.save(self.staging.folder / "manifest.json", job.to_json())
        self.published = job

    def _retire(self, path: Path, key: str, size: int) -> None:
        if _has_size(path, size) and not self.staging.staged(key).exists():
            path.replace(self.staging.staged(key))
        else:
            path.unlink(missing_ok=True)
        with suppress(OSError):  # stops at the first folder that is not empty, which OUT never is
            for folder in path.parents:
                folder.rmdir()

    def tidy(self, receipts: Collection[str]) -> None:
        """Keeps only the receipts that the published result rests on."""
        assert self.published
        keep = {*receipts, *(_PACK + key for key, _ in self.published.files.values())}
        for path in self.staging.receipt("").iterdir():
            if path.name not in keep:
                path.unlink()
        for path in self.staging.staged("").iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


def _has_size(path: Path, size: int) -> bool:
    try:
        return path.stat().st_size == size
    except (FileNotFoundError, NotADirectoryError):
        return False
