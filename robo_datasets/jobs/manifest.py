"""The manifest: which job an output belongs to, its files, and each episode's place in it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

from robo_datasets.core.facts import Facts
from robo_datasets.core.marks import Mark
from robo_datasets.core.sides import Side
from robo_datasets.core.subject import Subject
from robo_datasets.errors import ConversionError
from robo_datasets.io.storage.paired import IN_VAL
from robo_datasets.io.storage.paths import AnyPath, stays_inside
from robo_datasets.io.text import some_of
from robo_datasets.jobs.keys import EDIT_ORDER, KEY_FORMAT, digest, lasting
from robo_datasets.jobs.receipt import Recording
from robo_datasets.options import (
    AUTO_SETTING,
    FACTS,
    FOR_TRAINER_SETTING,
    PATTERNS,
    TASK_OPTIONS,
    BuildOptions,
    Hdf5Options,
    InputOptions,
    LeRobotOptions,
    VideoOptions,
    flag,
)
from robo_datasets.transforms.spaces.joining import differing_fields

STATE_FORMAT = 4
MERGED = "merged"  # the `kind` of a result that was made of several inputs
_READ_AS_INPUTS = ("export lerobot", "export hdf5")
# For messages that suggest the flag. OUT may hold the only copy of an episode, so each must say what is lost.
OVERWRITE_ADVICE = "--overwrite, which deletes every episode that is not in this input"

Files = Mapping[str, tuple[str, int]]  # key and size, by relative path


class Aside(StrEnum):
    """Why a conversion is set aside."""

    GONE = "gone"  # its recording is gone, so `--append` brings it back
    DROPPED = "dropped"  # by an option, so it stays out until its recording is taken again, or `--restore`
    SUPERSEDED = "superseded"  # by a newer conversion that is probably of the same recording


@dataclass(frozen=True)
class InputFolder:
    """An input. A moved one is known by its files; another one would look as if every recording had gone."""

    folder: str
    sample: list[str]  # signatures of episodes: in a published manifest, of those in OUT

    def is_continued_by(self, new: "InputFolder") -> bool:
        return self.folder == new.folder or 2 * len(set(self.sample).intersection(new.sample)) > len(self.sample)


class Place(NamedTuple):
    """A converted episode's place in OUT."""

    key: str  # of its receipt
    number: int
    shelf: str = ""
    may_lack_source: bool = False  # it was appended, or is the last good conversion of a recording that fails


class Seal(NamedTuple):
    """A data file's checksum, by which an edit of that file is noticed."""

    checksum: int | None  # None if it was never seen whole
    version: int | str | None = None  # the file's time of change when it had that checksum


@dataclass(frozen=True)
class ByHand:
    """The edits of single episodes that an output was made with.

    Attributes:
        marks: All of them, by identity, whether a marks file or a number gave them.
        numbered: Those that numbers gave, each by the words that asked for it, such as `--cut 2=:60`.
        readings: The marked recordings as this output has read them, which tells them from later takes of their names.
    """

    marks: Sequence[Mark] = ()
    numbered: Mapping[str, Mark] = field(default_factory=dict)
    readings: Sequence[Subject] = ()

    def __bool__(self) -> bool:
        return bool(self.marks)

    def to_json(self) -> dict[str, Any]:
        numbered = {words: one.to_json() for words, one in self.numbered.items()}
        readings = {"readings": list(map(asdict, self.readings))} if self.readings else {}
        return {"marks": [one.to_json() for one in self.marks], "numbered": numbered} | readings

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "ByHand":
        numbered = {words: Mark.from_json(one) for words, one in stored.get("numbered", {}).items()}
        readings = tuple(Subject(**one) for one in stored.get("readings", ()))
        return cls(tuple(map(Mark.from_json, stored.get("marks", ()))), numbered, readings)


@dataclass(frozen=True)
class Manifest:
    """`job.json` holds the job that was started last, and `manifest.json` the one whose files are in OUT."""

    settings: dict[str, Any]  # the command, and the options that change its output
    origin: InputFolder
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
    facts: Mapping[str, Any] = field(default_factory=dict)  # see `keys.facts_of`
    by_hand: ByHand = field(default_factory=ByHand)

    @property
    def is_before_format_4(self) -> bool:
        return self.excluded is None

    def fingerprint(self, *further: object) -> str:
        return digest(KEY_FORMAT, self.key_settings, self.generation, *further)

    @property
    def has_other_patterns(self) -> bool:
        """Whether `--include` or `--exclude` differ from those of the job that made its first keys."""
        return any(self.settings.get(name) != self.key_settings.get(name) for name in PATTERNS)

    def to_json(self) -> dict[str, Any]:
        excluded = None if self.excluded is None else [one.to_json() for one in self.excluded]
        as_json = {"origin": vars(self.origin), "excluded": excluded, "by_hand": self.by_hand.to_json()}
        return {"format": STATE_FORMAT} | vars(self) | as_json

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
            origin=InputFolder(**stored["origin"]),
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
            facts=stored.get("facts", {}),
            by_hand=ByHand.from_json(stored.get("by_hand", {})),
        )

    def conflict(self, new: "Manifest", *, append: bool) -> str | None:
        """How this job differs from a new one and the way out, to follow the words "was made"."""
        before, now = _comparable(self.settings), _comparable(new.settings)
        way_out = self._way_out(append=append)
        if before["command"] != now["command"]:
            return f"by `{before['command']}`, not by `{now['command']}`. {way_out}"
        if not (append or self.origin.is_continued_by(new.origin)):
            return (
                f"from {self.origin.folder}, not from {new.origin.folder}, which does not hold most of its episodes. "
                f"Add to it with --append, if it should have both. {way_out}"
            )

        names = sorted(name for name in before.keys() | now.keys() if before.get(name) != now.get(name))
        if names == [FOR_TRAINER_SETTING]:
            earlier, wanted = before.get(FOR_TRAINER_SETTING), now.get(FOR_TRAINER_SETTING)
            was = f"with those of --for {earlier}" if earlier else "without any"
            needs = f"those of --for {wanted}" if wanted else "none"
            return (
                f"with other conversions of its state and its action: {was}, where this run makes {needs}. "
                f"A policy that was trained on it depends on those, so they are not changed. {way_out}"
            )
        names = [name for name in names if name != FOR_TRAINER_SETTING]
        names = [name for name in names if name not in (AUTO_SETTING, EDIT_ORDER)] or names  # which follow from others
        if "for" in names:  # of a build, whose profile follows from it
            was, is_now = ("with", "without") if "for" in before else ("without", "with")
            return f"{was} --for openvla or octo, and has other features than a build {is_now} it. {way_out}"
        if changes := [_change(name, before, now) for name in names]:
            return f"with other options: {'; '.join(changes)}. {way_out}"
        if self.facts and new.facts:
            for key, held, part in differing_fields(Facts.from_json(self.facts), Facts.from_json(new.facts)):
                return f"with another space: its {key} has ({held}) where this input has ({part}). {way_out}"
        for name, old, value in self._changed_facts(new, append=append):
            is_now = f"which is now {_plain(value)}" if value else "which is not given now"
            return (
                f"with {flag(name)} {_plain(old)}, {is_now}. If that was right, pass it, and nothing is converted "
                f"again. If not, {way_out[0].lower()}{way_out[1:]}"
            )
        for name in self.settings.keys() & TASK_OPTIONS if new.settings.keys().isdisjoint(TASK_OPTIONS) else ():
            return (
                f"with {flag(name)} {_shown(self.settings, name)}, and without it the recorded tasks would return. "
                "Give it again, or give --tasks a file that holds {} to take every correction back"
            )
        return None

    def _way_out(self, *, append: bool) -> str:
        """OUT may hold the only copies of appended episodes, so the way that keeps them comes first."""
        if not (append or any(place.may_lack_source for place in self.places or ())):
            return f"Use another folder, or replace it with {OVERWRITE_ADVICE}"
        command = self.settings["command"]
        if command.startswith("build ") or command in _READ_AS_INPUTS:
            safe = "To change it and keep all its episodes, export it to a new folder, by giving it as INPUT"
        else:
            safe = "To keep all its episodes, write this input to another folder"
        return f"{safe}. Or replace it with {OVERWRITE_ADVICE}"

    def fact(self, name: str) -> Any:
        return self.facts.get(name, {}).get("value")

    def _changed_facts(self, new: "Manifest", *, append: bool) -> Iterator[tuple[str, Any, Any]]:
        """Their values count, whether a flag gave them or the files did. A build only notes its rate."""
        for name in FACTS:
            old, now = (one.settings.get(name) if name == "actions" else one.fact(name) for one in (self, new))
            is_in_pieces = name in new.settings or (name == "fps" and (append or "resample" in new.settings))
            if old not in (None, now) and (name in self.settings or (is_in_pieces and now)):
                yield name, old, now


def _comparable(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The lasting settings but the facts, with a job's only profile under one name, whatever edits came before it."""
    found = {name: value for name, value in lasting(settings).items() if name not in FACTS}
    if "profile" not in found and AUTO_SETTING in found:
        found["profile"] = found.pop(AUTO_SETTING)
    return found


def _called(name: str) -> str:
    """A setting that no flag gives is called in words."""
    classes = (InputOptions, BuildOptions, LeRobotOptions, Hdf5Options, VideoOptions)
    is_flag = any(name in one.__dataclass_fields__ for one in classes)
    return flag(name) if is_flag else f"its {name.replace('_', ' ')}"


def _change(name: str, before: Mapping[str, Any], now: Mapping[str, Any]) -> str:
    old, new = before.get(name), now.get(name)
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        keys = sorted(key for key in old.keys() | new.keys() if old.get(key) != new.get(key))
        return f"{_called(name)} differs under {some_of(list(map(repr, keys)))}"
    return f"{_called(name)} was {_shown(before, name)} and is now {_shown(now, name)}"


def _shown(settings: Mapping[str, Any], name: str) -> str:
    if isinstance(settings.get(name), Mapping):  # the content of a profile, or of another file
        return f"set (with {some_of(list(map(repr, settings[name])))})"
    return f"{settings[name]!r:.80}" if name in settings else "the default"


def _plain(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)
