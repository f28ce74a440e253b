"""What the state says of an output's episodes: which it holds, which are set aside or excluded, and their sides."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from robo_datasets.core.sides import TRAIN, VAL, Candidate, Side, Sides
from robo_datasets.core.source import Entry
from robo_datasets.core.subject import Subject
from robo_datasets.io.storage.paired import IN_VAL
from robo_datasets.jobs import format_3
from robo_datasets.jobs.convert import Kept
from robo_datasets.jobs.keys import sets_tasks
from robo_datasets.jobs.manifest import Aside, Manifest
from robo_datasets.jobs.receipt import Conditions, Receipt, Recording, Structure, signature
from robo_datasets.jobs.state import State
from robo_datasets.jobs.target import Converted, Piece


def candidate_of(recording: Recording) -> Candidate:
    """The identity and the names by which a recording's side of `--val-fraction` is found."""
    names = (signature(recording.entry), *format_3.side_names(recording))
    return Candidate(recording.content.identity if recording.content else "", names)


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
        """The episode's name, as `--exclude` takes it."""
        path = self.recording.path
        return self.entry.id if not path or f"/{path}" in f"/{self.entry.id}" else path

    @property
    def subject(self) -> Subject:
        return Subject.of(self.entry, self.recording.content)

    @property
    def pieces(self) -> list[Piece]:
        return [piece for written in self.receipt.episodes for piece in written.pieces]

    @property
    def size(self) -> int:
        return sum(piece.size for piece in self.pieces)

    def with_identity(self) -> "Conversion":
        """Puts the recording's identity into the entry, for the outputs that store it."""
        content = self.recording.content
        return replace(self, entry=replace(self.entry, identity=content.identity)) if content else self

    def on_side(self, side: str) -> "Conversion":
        return replace(self, entry=replace(self.entry, split=side))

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
    reasons: Mapping[str, Aside] = field(default_factory=dict)  # why a finished run set each one aside, by key
    excluded: Sequence[Recording] = ()
    sides: Sequence[Side] = ()
    published: Manifest | None = None  # if it is this job's

    @property
    def needs_old_hashes(self) -> bool:
        """Whether some of its episodes are known only as state format 3 knew them."""
        is_old = self.published is not None and self.published.is_before_format_4
        return is_old or any(not one.recording.content for one in (*self.held, *self.aside))

    @property
    def structure(self) -> Structure | None:
        return self.held[0].conditions.structure if self.held else None

    @classmethod
    def read(cls, state: State, manifest: Manifest) -> "Ledger":
        """This job's ledger. After `--overwrite`, what OUT holds is another job's, and only its sides still count."""
        published, job = state.published, manifest.fingerprint()
        is_own = published is not None and published.fingerprint() == job
        places = {place.key: place for place in published.places or ()} if published and is_own else {}
        keys = sorted(state.receipts.episode_keys() - set(published.spent if published else ()))
        conditions: dict[str, Conditions | None] = {}
        found = {}
        receipts = state.receipts.get(keys)
        for key, receipt in zip(keys, receipts, strict=True):
            if not (receipt and receipt.recording and receipt.has_pieces):
                continue
            if (name := receipt.recording.conditions) not in conditions:
                conditions[name] = _as_of(manifest, state.conditions(name))
            if (under := conditions[name]) and under.job == job:
                found[key] = Conversion(key, receipt.recording.entry, receipt, under)
        held = [
            found[key].at(place.number, place.shelf, may_lack_source=place.may_lack_source)
            for key, place in places.items()
            if key in found
        ]
        aside = [one for key, one in found.items() if key not in places and state.is_whole(one.receipt)]
        aside.sort(key=lambda one: (one.entry.number, one.entry.id))
        sides = _stored_sides(published, manifest, list(filter(None, receipts))) if published else []
        if not (published and is_own):
            return cls(held, aside, sides=sides if any(side.split == VAL for side in sides) else ())
        if sides:
            known = Sides(0, sides)
            held = [one.on_side(known.of(candidate_of(one.recording)) or TRAIN) for one in held]
        excluded = published.excluded
        if excluded is None:
            gone = (one.recording for key, one in zip(keys, receipts, strict=True) if one and key not in places)
            in_out = {signature(one.entry) for one in held}
            named = format_3.excluded_by(published, filter(None, gone))
            excluded = [one for one in named if signature(one.entry) not in in_out]
        forgotten = [key for key in places if key not in found]
        return cls(held, aside, forgotten, published.set_aside, excluded, sides, published)


def _as_of(job: Manifest, conditions: Conditions | None) -> Conditions | None:
    if conditions and sets_tasks(job.settings):
        return replace(conditions, structure=conditions.structure.without_task_fields())
    return conditions


def _stored_sides(published: Manifest, job: Manifest, receipts: list[Receipt]) -> Sequence[Side]:
    """The stored validation split, unless `--val-fraction` has changed."""
    if published.settings.get("val_fraction") != job.settings.get("val_fraction"):
        return ()
    return format_3.sides(published, receipts) if published.is_before_format_4 else published.sides


def conversions_of(kept: list[Kept], conditions: Conditions, ledger: Ledger, state: State) -> list[Conversion]:
    """Also completes the receipts that do not yet know their recording, or today's folder and structure."""
    known = {one.key: one for one in (*ledger.held, *ledger.aside)}
    conversions, amended = [], {}
    for one in kept:
        receipt, old = one.receipt, known.get(one.key)
        is_known = old and old.entry.stamp and old.entry.input == one.entry.input
        if one.is_reused and not (is_known and old and old.conditions.structure == conditions.structure):
            earlier = receipt.recording or Recording(one.entry, "", None)
            recording = replace(
                earlier, entry=one.entry, conditions=conditions.key, path=one.entry.path or earlier.path
            )
            receipt = amended[one.key] = replace(receipt, recording=recording)
        conversions.append(Conversion(one.key, one.entry, receipt, conditions, is_new=not one.is_reused))
    state.receipts.amend(amended)
    return conversions


def episodes_of(conversions: Sequence[Conversion]) -> Converted:
    return [(one.entry, written) for one in conversions for written in one.receipt.episodes]


def datasets_of(conversions: Sequence[Conversion], *, is_val_apart: bool) -> dict[str, Sequence[Conversion]]:
    """The episodes of OUT and those of `OUT_val`, if there are any, by what their paths begin with."""
    if not is_val_apart:
        return {"": conversions}
    sides = {"": [one for one in conversions if one.entry.split != VAL]}
    sides[IN_VAL] = [one for one in conversions if one.entry.split == VAL]
    return {prefix: own for prefix, own in sides.items() if own}
