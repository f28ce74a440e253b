"""The state folder, `OUT/.robo_datasets/`: whose OUT is, what was converted for it, and where each file lies.

Every file has a key that stands for its content, and lies in `staged/`, at the path that the manifest gives it, or in
`aside/`. Everything appears whole, so doing the same work twice, also at the same time, is harmless.
"""

import json
import shutil
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from robo_datasets.core.captions import TASK, is_embedding
from robo_datasets.core.fields import Fields, fields_from_json, fields_to_json
from robo_datasets.core.identity import Content
from robo_datasets.core.sides import Side
from robo_datasets.core.source import Entry
from robo_datasets.errors import ConversionError
from robo_datasets.io.storage.folder import Folder, force_to_disk
from robo_datasets.io.storage.paired import IN_VAL, PairedFolder, val_folder_of
from robo_datasets.io.storage.paths import AnyPath, for_each, is_litter, open_binary, stays_inside
from robo_datasets.jobs.target import Output, Piece, Span, Written, digest
from robo_datasets.options import AUTO_SETTING, FOR_TRAINER, PATTERNS, TASK_OPTIONS, changed_fields, flag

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


def signature(entry: Entry) -> str:
    """Equal for an episode whose files are untouched."""
    return digest(entry.id, entry.stamp)


@dataclass(frozen=True, slots=True)
class Recording:
    """What a receipt remembers of its source episode, so that the conversion can outlive it."""

    entry: Entry
    conditions: str  # the key of those under which it was converted
    path: str | None  # None if only a release of state format 1 has read it, and did not note it
    content: Content | None = None  # None if it was not read whole, as before state format 4
    old_hash: str | None = None  # see `format_3.old_hash`

    def to_json(self) -> dict[str, Any]:
        entry = {name: value for name, value in changed_fields(self.entry).items() if name != "payload"}
        known = {"digests": self.content, "content": self.old_hash}
        return {"entry": entry, "conditions": self.conditions, "path": self.path} | known

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Recording":
        entry = Entry(**stored["entry"] | {"stamp": tuple(stored["entry"]["stamp"])})
        content = Content(*stored["digests"]) if stored.get("digests") else None
        return cls(entry, stored["conditions"], stored["path"], content, stored["content"])


@dataclass(frozen=True, slots=True)
class Receipt:
    """The commit point of one source episode."""

    episodes: list[Written] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    filtered: str | None = None
    counters: Mapping[tuple[str, str], int] = field(default_factory=dict)  # see `Episode.counters`
    recording: Recording | None = None  # None in state format 1
    former_pieces: Sequence[str] = ()  # the keys of those that a correction of its task has replaced

    @property
    def has_pieces(self) -> bool:
        return any(written.pieces for written in self.episodes)

    def to_json(self) -> dict[str, Any]:
        episodes = [
            [one.steps, [(piece.key, piece.size, piece.steps) for piece in one.pieces], one.facts]
            for one in self.episodes
        ]
        return {
            "episodes": episodes,
            "warnings": self.warnings,
            "filtered": self.filtered,
            "counters": [[*name, count] for name, count in self.counters.items()],
            "recording": self.recording and self.recording.to_json(),
        } | ({"former_pieces": self.former_pieces} if self.former_pieces else {})

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Receipt":
        episodes = [
            Written(steps, tuple(Piece(*piece) for piece in pieces), facts)
            for steps, pieces, facts in stored["episodes"]
        ]
        recording = Recording.from_json(stored["recording"]) if stored.get("recording") else None
        counters = {(subject, outcome): count for subject, outcome, count in stored.get("counters", ())}
        for option, is_match in stored.get("matches", {}).items():  # state format 1
            counters[option, "matched" if is_match else "unmatched"] = 1
        return cls(
            episodes, stored["warnings"], stored["filtered"], counters, recording, stored.get("former_pieces", ())
        )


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


STATE_FORMAT = 4
_KEY_FORMAT = 1  # part of every key: raise it only if pieces must be made again

Files = Mapping[str, tuple[str, int]]  # key and size, by relative path


def lasting(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that no update may change. The others choose episodes, their tasks, or a trainer's files."""
    found = {name: value for name, value in settings.items() if name not in (*PATTERNS, *FOR_TRAINER, *TASK_OPTIONS)}
    if found.get("val_fraction") and found.get("split") == "all":  # which only says where the held-out ones lie
        del found["split"]
    return found


def sets_tasks(settings: Mapping[str, Any]) -> bool:
    return any(name in settings for name in TASK_OPTIONS)


class Aside(StrEnum):
    """Why a conversion is set aside."""

    GONE = "gone"  # its recording is, so `--append` brings it back
    DROPPED = "dropped"  # by an option, so it stays out until its recording is taken again, or `--restore`
    SUPERSEDED = "superseded"  # by a newer conversion that is probably of the same recording


@dataclass(frozen=True)
class Origin:
    """An input. A moved one is known by its files; another one would look as if every recording had gone."""

    folder: str
    sample: list[str]  # signatures of episodes: in a published manifest, of those in OUT

    def is_continued_by(self, new: "Origin") -> bool:
        return self.folder == new.folder or 2 * len(set(self.sample).intersection(new.sample)) > len(self.sample)


class Place(NamedTuple):
    """A converted episode's place in OUT."""

    key: str  # of its receipt
    number: int
    shelf: str = ""
    may_lack_source: bool = False  # it was appended, or is the last good conversion of a recording that fails


class Seal(NamedTuple):
    """By which an edit of a data file is noticed."""

    checksum: int | None  # None if it was never seen whole
    version: int | str | None = None  # the file's time of change when it had that checksum


@dataclass(frozen=True)
class Manifest:
    """`job.json` holds the job that was started last, and `manifest.json` the one whose files are in OUT."""

    settings: dict[str, Any]  # the command, and the options that change its output
    origin: Origin
    generation: int  # part of every key, and raised by --overwrite
    key_settings: dict[str, Any]  # the settings that keys are made of. In state format 1 they had the patterns too
    kind: str | None = None  # of the source, for an --append from a folder that is empty
    files: Files = field(default_factory=dict)
    result: str | None = None  # digest of the finished result; None until every file is in place
    seals: Mapping[str, Seal] = field(default_factory=dict)  # by path. The key of any other file is its content's
    places: Sequence[Place] | None = ()  # None in state format 1
    spent: Sequence[str] = ()  # receipts that are to be deleted
    unreported: Sequence[Sequence[str]] = ()  # name and reason of episodes that left, until the run has ended
    excluded: Sequence[Recording] | None = ()  # those that `--exclude` has named. None before state format 4
    set_aside: Mapping[str, Aside] = field(default_factory=dict)  # by the key of the receipt
    sides: Sequence[Side] = ()  # of `--val-fraction`

    @property
    def is_before_format_4(self) -> bool:
        return self.excluded is None

    def fingerprint(self, *salt: object) -> str:
        return digest(_KEY_FORMAT, self.key_settings, self.generation, *salt)

    @property
    def has_other_patterns(self) -> bool:
        """Than the job that made its first keys."""
        return any(self.settings.get(name) != self.key_settings.get(name) for name in PATTERNS)

    def to_json(self) -> dict[str, Any]:
        excluded = None if self.excluded is None else [one.to_json() for one in self.excluded]
        return {"format": STATE_FORMAT} | vars(self) | {"origin": vars(self.origin), "excluded": excluded}

    @classmethod
    def from_json(cls, stored: dict[str, Any], path: AnyPath) -> "Manifest":
        if stored.get("format") not in range(1, STATE_FORMAT + 1):
            raise ConversionError(f"{path} was written by a newer robo_datasets; upgrade, or use another folder")
        files = {name: (key, size) for name, (key, size) in stored["files"].items()}
        places = [Place(*place) for place in stored["places"]] if stored.get("places") is not None else None
        names = [*files, *(key for key, _ in files.values()), *(place.shelf + place.key for place in places or ())]
        if not all(stays_inside(name.removeprefix(IN_VAL)) for name in names):
            raise ConversionError(f"{path} names files outside its dataset; use another folder")
        return cls(
            settings=stored["settings"],
            origin=Origin(**stored["origin"]),
            generation=stored["generation"],
            key_settings=stored.get("key_settings", stored["settings"]),
            kind=stored.get("kind"),
            files=files,
            result=stored["result"],
            seals={name: Seal(*seal) for name, seal in stored.get("seals", {}).items()},
            places=None if places is None else tuple(places),
            spent=tuple(stored.get("spent", ())),
            unreported=tuple(stored.get("unreported", ())),
            excluded=None if stored.get("excluded") is None else tuple(map(Recording.from_json, stored["excluded"])),
            set_aside={key: Aside(reason) for key, reason in stored.get("set_aside", {}).items()},
            sides=tuple(Side(split, tuple(names)) for split, names in stored.get("sides", ())),
        )

    def conflict(self, new: "Manifest", *, append: bool) -> str | None:
        """How this job differs from a new one and the way out, to follow the words "was made"."""
        before, now = lasting(self.settings), lasting(new.settings)
        if sets_tasks(self.settings) and AUTO_SETTING in before and AUTO_SETTING not in now:
            before["profile"] = before.pop(AUTO_SETTING)  # before state format 4, the profile came after the tasks
        way_out = "Use another folder, or replace it with --overwrite"
        if before["command"] != now["command"]:
            return f"by `{before['command']}`, not by `{now['command']}`. {way_out}"
        if not (append or self.origin.is_continued_by(new.origin)):
            return (
                f"from {self.origin.folder}, not from {new.origin.folder}, which does not hold most of its episodes. "
                f"{way_out}, or add to it with --append"
            )

        def shown(settings: Mapping[str, Any], name: str) -> str:
            return f"{settings[name]!r:.80}" if name in settings else "the default"

        names = sorted(name for name in before.keys() | now.keys() if before.get(name) != now.get(name))
        changes = [f"{flag(name)} was {shown(before, name)} and is now {shown(now, name)}" for name in names]
        if changes:
            return f"with other options: {'; '.join(changes)}. {way_out}"
        if sets_tasks(self.settings) and not sets_tasks(new.settings):
            name = next(name for name in TASK_OPTIONS if name in self.settings)
            return (
                f"with {flag(name)} {shown(self.settings, name)}, and without it the recorded tasks would return. "
                "Give it again, or give --tasks a file that holds {} to take every correction back"
            )
        return None


def without_task_fields(traits: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in traits.items() if key != TASK and not is_embedding(key)}


@dataclass(frozen=True)
class Structure:
    """What the episodes of one result have in common. Pieces of different structures cannot be joined."""

    traits: dict[str, Any]  # of the source, as JSON
    surveyed: Fields = field(default_factory=dict)  # empty where the source declares its fields
    metadata: Fields = field(default_factory=dict)  # likewise, of whole episodes

    @cached_property
    def key(self) -> str:
        return digest(self.to_json())

    def without_task_fields(self) -> "Structure":
        """For a job that sets tasks, which gives every episode the one field and takes its embeddings away."""
        return replace(self, traits=without_task_fields(self.traits))

    def to_json(self) -> dict[str, Any]:
        return {
            "traits": self.traits,
            "surveyed": fields_to_json(self.surveyed),
            "metadata": fields_to_json(self.metadata),
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Structure":
        return cls(stored["traits"], fields_from_json(stored["surveyed"]), fields_from_json(stored["metadata"]))


@dataclass(frozen=True)
class Conditions:
    """Under which a run converted. They are stored once, and each receipt names them."""

    job: str  # its fingerprint
    structure: Structure
    attachments: dict[str, str]  # of the source

    @cached_property
    def key(self) -> str:
        return digest(self.job, self.structure.key, self.attachments)

    @cached_property
    def _by_folder(self) -> dict[str, dict[str, str]]:
        folders: dict[str, dict[str, str]] = {}
        for path, text in self.attachments.items():
            folders.setdefault(path.rpartition("/")[0], {})[path] = text
        return folders

    def attachments_beside(self, entry: Entry) -> dict[str, str]:
        return self._by_folder.get(entry.id.rpartition("/")[0], {})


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
