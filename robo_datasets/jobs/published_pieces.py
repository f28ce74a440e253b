"""What a finished job has noted of the pieces in its files, for another job that takes its result as an input."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from robo_datasets.errors import ConversionError
from robo_datasets.io.storage.paths import AnyPath, open_binary, version_of
from robo_datasets.io.text import read_object
from robo_datasets.jobs.manifest import Manifest
from robo_datasets.jobs.others_edits import checksum
from robo_datasets.jobs.receipt import Receipt
from robo_datasets.jobs.receipt_store import bundled_receipts
from robo_datasets.jobs.state_files import BUNDLE, MANIFEST, PACK, parsed_json

_ONE_RECEIPT = 1 << 16  # bytes to ask a bucket for
_NO_USABLE_STATE = (OSError, ConversionError, ValueError, LookupError, TypeError, AttributeError)


def facts_of_piece(root: AnyPath, name: str, start: int, steps: int) -> dict[str, Any] | None:
    """The `Written.facts` of the episode whose piece is exactly this part of a file. `start` is as in `Span`.

    None if the folder has no state, or if the file is no longer as that job wrote it.
    """
    with suppress(*_NO_USABLE_STATE):
        state, pieces = _look_up(root, name, version_of(root / name))
        if state and (key := pieces.get(start)):
            for written in state.receipt_of(key).episodes:
                if written.steps == steps and any(piece.key == key for piece in written.pieces):
                    return written.facts
    return None


class _FinishedState:
    """Holds only where each receipt lies, since every worker has one of these."""

    def __init__(self, root: AnyPath) -> None:
        self.root, self.manifest = root, Manifest.from_json(read_object(root / MANIFEST), root / MANIFEST)
        self._packs: dict[str, dict[int, str]] = {}
        self._offsets: dict[str, int] = {}  # in the bundle, by the key of a piece
        with open_binary(root / BUNDLE, read_ahead=16 << 20) as file:
            for name, content, offset in bundled_receipts(file):
                stored = parsed_json(content)
                if name.startswith(PACK):
                    self._packs[name.removeprefix(PACK)] = {start: key for key, _, start in stored["pieces"]}
                else:
                    self._offsets |= dict.fromkeys(_keys_of_pieces(Receipt.from_json(stored)), offset)

    def pieces_in(self, name: str) -> dict[int, str]:
        """The key of each piece of a file, by its start. There are none in a file that has changed."""
        (key, size), path = self.manifest.files[name], self.root / name
        if path.stat().st_size != size or checksum(path, size) != self.manifest.seals[name].checksum:
            return {}
        return self._packs.get(key, {0: key})

    def receipt_of(self, piece_key: str) -> Receipt:
        with open_binary(self.root / BUNDLE, read_ahead=_ONE_RECEIPT) as file:
            file.seek(self._offsets[piece_key])
            ((_, content, _),) = bundled_receipts([file.readline()])
        return Receipt.from_json(parsed_json(content))


def _keys_of_pieces(receipt: Receipt) -> Iterator[str]:
    return (piece.key for written in receipt.episodes for piece in written.pieces)


@lru_cache(maxsize=2)
def _state_of(root: AnyPath, _version: object) -> _FinishedState | None:
    try:
        return _FinishedState(root)
    except _NO_USABLE_STATE:
        return None


@lru_cache(maxsize=16)  # one file may serve many episodes
def _look_up(root: AnyPath, name: str, _version: object) -> tuple[_FinishedState | None, dict[int, str]]:
    state = _state_of(root, version_of(root / MANIFEST))
    return state, state.pieces_in(name) if state else {}
