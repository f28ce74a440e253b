"""Every episode that was converted for an output folder, whether or not its recording still exists."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, field, replace
from functools import cached_property
from typing import Any

from robo_datasets.core.fields import Field, Fields
from robo_datasets.core.source import Entry
from robo_datasets.jobs.pieces import Piece, digest
from robo_datasets.jobs.staging import CONDITIONS, Receipt, Recording, load, save
from robo_datasets.jobs.state import Store


def signature(entry: Entry) -> str:
    """Equal for an episode whose files are untouched."""
    return digest(entry.id, entry.stamp)


def fields_to_json(fields: Fields) -> dict[str, Any]:
    return {key: astuple(one)[:-1] for key, one in fields.items()}  # without the documentation


def fields_from_json(stored: dict[str, Any]) -> Fields:
    return {key: Field(dtype, tuple(shape), *rest) for key, (dtype, shape, *rest) in stored.items()}


@dataclass(frozen=True)
class Layout:
    """What the episodes of one result have in common. Pieces of different layouts cannot be joined."""

    traits: dict[str, Any]  # of the source, as JSON
    surveyed: Fields = field(default_factory=dict)  # empty where the source declares its fields

    @cached_property
    def key(self) -> str:
        return digest(self.traits, fields_to_json(self.surveyed))


@dataclass(frozen=True)
class Conditions:
    """Under which a run converted. They are stored once, and each receipt names them."""

    job: str  # its fingerprint
    layout: Layout
    attachments: dict[str, str]  # of the source

    @cached_property
    def key(self) -> str:
        return digest(self.job, self.layout.key, self.attachments)

    def save(self, store: Store) -> None:
        if not load(store.folder, name := f"{CONDITIONS}/{self.key}"):
            store.folder.make(CONDITIONS)
            layout = {"traits": self.layout.traits, "surveyed": fields_to_json(self.layout.surveyed)}
            save(store.folder, name, {"job": self.job, "attachments": self.attachments} | layout)

    @classmethod
    def load(cls, store: Store, key: str) -> "Conditions | None":
        if not (stored := load(store.folder, f"{CONDITIONS}/{key}")):
            return None
        return cls(stored["job"], Layout(stored["traits"], fields_from_json(stored["surveyed"])), stored["attachments"])

    @cached_property
    def _by_folder(self) -> dict[str, dict[str, str]]:
        folders: dict[str, dict[str, str]] = {}
        for path, text in self.attachments.items():
            folders.setdefault(path.rpartition("/")[0], {})[path] = text
        return folders

    def attachments_beside(self, entry: Entry) -> dict[str, str]:
        return self._by_folder.get(entry.id.rpartition("/")[0], {})


@dataclass(frozen=True, slots=True)
class Conversion:
    """A converted source episode. Once it is placed, `entry` has its number and shelf in OUT."""

    key: str
    entry: Entry
    receipt: Receipt
    conditions: Conditions
    is_new: bool = False  # made by this run
    may_lack_source: bool = False

    @property
    def recording(self) -> Recording:
        assert self.receipt.recording
        return self.receipt.recording

    @property
    def name(self) -> str:
        """As `--exclude` takes it."""
        path = self.recording.path
        return self.entry.id if not path or self.entry.id.startswith(path) else path

    @property
    def pieces(self) -> list[Piece]:
        return [piece for written in self.receipt.episodes for piece in written.pieces]

    @property
    def size(self) -> int:
        return sum(piece.size for piece in self.pieces)

    def at(self, number: int, shelf: str = "", *, may_lack_source: bool = False) -> "Conversion":
        entry = self.entry
        if (entry.number, entry.shelf) != (number, shelf):
            entry = replace(entry, number=number, shelf=shelf)
        return replace(self, entry=entry, may_lack_source=may_lack_source)


@dataclass(frozen=True)
class Ledger:
    held: Sequence[Conversion] = ()  # in OUT, in its order
    aside: Sequence[Conversion] = ()  # set aside, or converted by a run that did not finish
    forgotten: Sequence[str] = ()  # keys of episodes in OUT whose receipts are lost

    @property
    def layout(self) -> Layout | None:
        return self.held[0].conditions.layout if self.held else None

    @classmethod
    def read(cls, store: Store, job: str) -> "Ledger":
        """Of the job with this fingerprint. After `--overwrite`, what OUT holds is another job's."""
        published = store.published
        is_own = published is not None and published.fingerprint() == job
        places = {place.key: place for place in published.places or ()} if published and is_own else {}
        keys = sorted(store.receipt_keys() - set(published.spent if published else ()))
        conditions: dict[str, Conditions | None] = {}
        found = {}
        for key, receipt in zip(keys, store.receipts(keys), strict=True):
            if not (receipt and receipt.recording and receipt.has_pieces):
                continue
            if (name := receipt.recording.conditions) not in conditions:
                conditions[name] = Conditions.load(store, name)
            if (under := conditions[name]) and under.job == job:
                found[key] = Conversion(key, receipt.recording.entry, receipt, under)
        held = [
            found[key].at(place.number, place.shelf, may_lack_source=place.may_lack_source)
            for key, place in places.items()
            if key in found
        ]
        aside = [one for key, one in found.items() if key not in places and store.is_whole(one.receipt)]
        aside.sort(key=lambda one: (one.entry.number, one.entry.id))
        return cls(held, aside, [key for key in places if key not in found])
