"""The base of the sources that read only what a profile uses."""

import json
import shlex
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

from robo_datasets.core.conventions import STEP_FIELDS
from robo_datasets.core.episode import Episode
from robo_datasets.core.fields import Field, Fields, common_fields, disagreement
from robo_datasets.core.info import Info
from robo_datasets.core.profile import ParsedProfile, parse_profile
from robo_datasets.core.recipe import leaves_of, meanings
from robo_datasets.core.selection import Selection
from robo_datasets.core.source import Entry, Reader, Source
from robo_datasets.core.transform import Transform
from robo_datasets.errors import BadEpisode, ConversionError
from robo_datasets.io.storage.paths import AnyPath, as_input, stamp, walk
from robo_datasets.jobs.target import digest
from robo_datasets.options import InputOptions
from robo_datasets.sources.series.choice import Choice, chosen
from robo_datasets.sources.series.names import by_folders, by_plain_names, guessed_profile
from robo_datasets.sources.series.recording import Layout, Recording, Request
from robo_datasets.transforms.profiles.choose import read_profile
from robo_datasets.transforms.profiles.edit import Profile

_VOTERS, _MOST_MISFITS, _SHOWN_SERIES = 5, 64, 12
_OF_CAMERAS = ("bgr_cameras", "flip")  # these keys of a shipped profile may differ from episode to episode
_SUCCESS = {"episode_metadata/success": Field("bool", doc="Whether the recording states that it reached its goal.")}


class Item(NamedTuple):
    """An episode in its file."""

    name: str = ""  # empty if it is the whole file
    split: str = "train"
    payload: Any = None  # whatever else its reader needs


class _Look(NamedTuple):
    recording: Recording
    profile: ParsedProfile | None
    layout: Layout | None
    choice: Choice


@dataclass(frozen=True)
class _Usual:
    """What a few episodes have in common. Any other must have the same."""

    profile: ParsedProfile | None = None
    layout: Layout | None = None  # if the profile is a shipped one
    fields: Fields | None = None
    metadata: Fields = field(default_factory=dict)
    axes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    fps: float | None = None
    left_out: Mapping[str, str] = field(default_factory=dict)
    known: frozenset[str] = frozenset()  # the paths of all that they hold
    listing: Mapping[str, str] = field(default_factory=dict)
    guess: Mapping[str, Any] = field(default_factory=dict)
    hint: str = ""


class SeriesSource(Source, ABC):
    """Its input is a folder of recordings at any depth, or one recording, whose folder is then its `root`.

    Attributes:
        layouts: The names of its shipped profiles.
        has_messages: Its series have their own times, so that its steps are a grid at a rate of the user's choice.
    """

    is_general = True
    layouts: ClassVar[tuple[str, ...]] = ()
    has_messages: ClassVar[bool] = False

    def __init__(self, root: AnyPath, options: InputOptions) -> None:
        is_one = not root.is_dir() or self.is_recording(root)
        root = root.resolve() if root.is_dir() else root  # a link to a file may lose its name
        super().__init__(root.parent if is_one else root, options)
        self._only = root.name if is_one else None
        self._reads_every_field = False
        self._listed: dict[tuple[str, tuple[Any, ...]], list[Item]] = {}

    @classmethod
    def is_recording(cls, folder: AnyPath) -> bool:
        """For a format whose recordings may be folders."""
        return False

    def items(self, file: str) -> list[Item]:
        """The episodes of one recording, in order. It may raise for one that is broken."""
        return [Item()]

    @abstractmethod
    def recordings(self, file: str) -> AbstractContextManager[Callable[[Item], Recording]]:
        """Opens one of `files`."""

    def recordings_among(self, files: Sequence[str]) -> list[str]:
        """Files or folders, given every file below `root` in natural order."""
        return list(filter(self.may_hold, files))

    def __getstate__(self) -> dict[str, object]:
        return {"_usual": self._usual} | vars(self) | {"_listed": {}}  # no worker lists

    @property
    def _place(self) -> AnyPath:
        return self.root / self._only if self._only else self.root

    def reopened(self, options: InputOptions) -> Self:
        source = type(self)(as_input(self._place), options)
        source.neighbours = self.neighbours
        return source

    def with_every_field(self) -> Self:
        source = copy(self)
        source._reads_every_field = True
        vars(source).pop("_usual", None)
        return source

    def files(self) -> list[str]:
        return [self._only] if self._only else self.recordings_among(self.every_file())

    def stamp(self, file: str) -> tuple[int, int | str]:
        """That of a folder stands for all files in it."""
        path = self.root / file
        if path.exists() and not (isinstance(path, Path) and path.is_dir()):
            return stamp(path)
        stamps = {name: stamp(path / name) for name in walk(path)} if path.is_dir() else {}
        return sum(size for size, _ in stamps.values()), digest(stamps)

    def entries(self) -> list[Entry]:
        """The grid and the order of named values may come from other recordings, so a stamp has them too."""
        if not self.has_messages:
            return self._entries()
        mark = digest(float(self._given_rate or self._usual.fps or 0), self._usual.axes)
        return [replace(entry, stamp=(*entry.stamp, mark)) for entry in self._entries()]

    def _entries(self) -> list[Entry]:
        entries: list[Entry] = []
        for file in self.files():
            stamps = self.stamp(file)
            if (file, stamps) not in self._listed:  # an empty file may be a pipe, which only a worker may wait for
                self._listed[file, stamps] = self._items_or_whole(file) if stamps[0] else [Item()]
            items = self._listed[file, stamps]
            for place, item in enumerate(items):
                name = f"{file}/{item.name}" if item.name else file
                entries.append(
                    Entry(
                        id=name,
                        file=file,
                        number=len(entries),
                        stamp=stamps,
                        item=place,
                        items_in_file=len(items),
                        split=item.split,
                        size=stamps[0] // len(items),
                        path=name,
                        payload=item,
                    )
                )
        return entries

    def _items_or_whole(self, file: str) -> list[Item]:
        """A broken file is one episode, whose reading then fails with the cause."""
        try:
            return self.items(file) or [Item()]
        except (ConversionError, ImportError):
            raise
        except Exception:
            return [Item()]

    def locate(self, entry: Entry) -> str:
        return entry.id.removeprefix(entry.file).removeprefix("/")

    @cached_property
    def _usual(self) -> _Usual:
        named = self._named_profile()
        if named and isinstance(self.options.profile, Mapping):  # as a job has stored it, perhaps of a layout
            with suppress(ConversionError):
                if (usual := self._usual_with(None)).layout and digest(usual.layout.spec) == digest(named.spec):
                    return usual
        return self._usual_with(named)

    def _usual_with(self, named: ParsedProfile | None) -> _Usual:
        """Looks at episodes from all over the input. Refuses a profile that fits none."""
        entries = self._entries()
        selection = Selection(self.options, self.root, entries)
        wanted = [one for one in entries if one.stamp[0] and not selection.is_excluded(one.id)]
        stride, sample, misfits = max(1, len(wanted) // _VOTERS), list[_Look](), list[str]()
        for entry in (entry for start in range(stride) for entry in wanted[start::stride]):
            try:
                with self.recordings(entry.file) as recording_of:
                    recording = recording_of(entry.payload)
                    profile, layout = self._profile_of(recording, named)
            except (ConversionError, ImportError):
                raise
            except Exception:  # it is named, with the cause, when it is converted
                continue
            try:
                sample.append(_Look(recording, profile, layout, self._choice(recording, profile)))
            except BadEpisode as error:
                misfits += [f"{self.root / entry.id}: {error}"] if recording.series else []
            if len(sample) == _VOTERS or len(misfits) == _MOST_MISFITS:
                break
        if misfits and not sample:
            raise ConversionError(f"{misfits[0]}. `inspect` without --profile and --cameras lists what it holds")
        return self._usual_of(sample) if sample else _Usual(named)

    def _usual_of(self, sample: list[_Look]) -> _Usual:
        commonest = Counter(_shared_part(one.layout) for one in sample).most_common(1)[0][0]
        sample = [one for one in sample if _shared_part(one.layout) == commonest]
        common = common_fields([self._comparable(one.choice.fields()) for one in sample], self.is_optional)
        recording, profile, layout, choice = next(
            one for one in sample if self._comparable(one.choice.fields()) == common
        )
        if self.options.profile in self.layouts and (not layout or layout.name != self.options.profile):
            found = f"is of the layout {layout.name}" if layout else "lacks that layout's series"
            raise ConversionError(f"--profile {self.options.profile} does not fit {self._place}, which {found}")
        fields = choice.fields()
        if any(one.choice.knows_outcome for one in sample):
            fields = {key: STEP_FIELDS[key] for key in ("is_terminal", "reward")} | fields
        unused = choice.left_out()
        reasons = dict.fromkeys(by_folders(unused, recording.listing()), "not used by the profile")
        if profile is None or profile.keeps_every_field:
            apart = recording.apart()
            reasons = {key: apart.get(key, "read only if a profile names them") for key in unused}
        return _Usual(
            profile=profile,
            layout=layout,
            fields=fields,
            metadata=_SUCCESS if any(one.recording.success is not None for one in sample) else {},
            axes={key: one.axes for key, one in recording.series.items() if one.axes and key in fields},
            fps=Counter(one.recording.fps for one in sample).most_common(1)[0][0],
            left_out=reasons | {key: f"it {cause}" for key, cause in recording.unreadable.items()},
            known=frozenset([*recording.fields(), *recording.unreadable]),
            listing={key: one + "; not used" * (key in unused) for key, one in recording.listing().items()},
            guess=guessed_profile(recording),
            hint=recording.hint,
        )

    def _named_profile(self) -> ParsedProfile | None:
        choice: Any = self.options.profile
        if choice in (None, "auto", *self.layouts):
            return None
        if choice == "none":
            return ParsedProfile("none", keeps_every_field=True)
        if not isinstance(choice, Mapping):
            return read_profile(choice, self.layouts)
        try:
            return parse_profile("as given", choice)
        except ValueError as error:
            raise ConversionError(f"the profile {error}") from None

    def _profile_of(
        self, recording: Recording, named: ParsedProfile | None
    ) -> tuple[ParsedProfile | None, Layout | None]:
        if named or not (layout := recording.layout() or by_plain_names(recording)):
            return named, None
        if self.options.as_published:
            layout = replace(layout, spec={**layout.spec, **layout.published})
        return replace(parse_profile(layout.name, layout.spec), has_published_form=bool(layout.published)), layout

    def _choice(self, recording: Recording, profile: ParsedProfile | None) -> Choice:
        return chosen(recording, profile, self.options.cameras, every_field=self._reads_every_field)

    def _comparable(self, fields: Fields) -> Fields:
        def plain(one: Field) -> Field:
            size = self.options.size if one.is_camera else None
            return replace(one, encoding="", shape=(*size, one.shape[2]) if size else one.shape)

        return {key: plain(one) for key, one in fields.items()}

    @contextmanager
    def open(self, file: str) -> Iterator[Reader]:
        with self.recordings(file) as recording_of:
            yield lambda entry: self._episode(entry, recording_of(entry.payload))

    def _episode(self, entry: Entry, recording: Recording) -> Episode:
        usual = self._usual
        profile, layout = self._profile_of(recording, None) if usual.layout else (usual.profile, None)
        if usual.layout and _shared_part(layout) != _shared_part(usual.layout):
            self._choice(recording, usual.profile)  # says what it lacks, if that is why
            raise BadEpisode(f"{_difference(layout, usual.layout)}. Convert such files on their own with --include")
        choice, declared = self._choice(recording, profile), usual.fields or {}
        if declared and (profile is None or profile.keeps_every_field or self._reads_every_field):
            choice.keep_within(declared)
        own = choice.fields()
        expected = {key: one for key, one in declared.items() if key in own or key not in STEP_FIELDS}
        if declared and (odd := disagreement(self._comparable(own), self._comparable(expected), self.is_optional)):
            raise BadEpisode(odd)
        if not (self._given_rate or self.has_messages) and recording.fps not in (None, usual.fps):
            raise BadEpisode(
                f"is at {recording.fps:g} fps, unlike most episodes. Convert such files on their own with --include"
            )
        max_gap, clock = (profile.max_gap, profile.clock) if profile else (None, None)
        request = Request((), self._given_rate or usual.fps, max_gap, clock, usual.axes)
        episode = choice.episode(request, declared)
        if unknown := [key for key in (*choice.left_out(), *recording.unreadable) if key not in usual.known]:
            episode.warnings.add(f"{', '.join(unknown)} left out")
        return replace(episode, id=entry.id, source=entry.id)

    @property
    def _given_rate(self) -> float | None:
        profile = self._usual.profile
        return self.options.fps or (profile.fps if profile and not self._usual.layout else None)

    def check_options(self) -> None:
        profile = self._usual.profile
        self.fps = (profile and profile.fps) or self._usual.fps
        self.states_rate = not self.has_messages

    def own_profile(self) -> Transform | None:
        """Its cameras are as the profile wants them already."""
        if not (profile := self._usual.profile):
            return None
        rest = replace(profile, cameras=None, bgr_cameras=(), flips={}, is_named=True)
        return Profile.of_source(replace(rest, max_gap=None, clock=None) if self.has_messages else rest)

    def info(self) -> Info:
        usual = self._usual
        return replace(
            super().info(),
            place=str(self._place),
            format=f"{self.name}, {usual.layout.name}" if usual.layout else self.name,
            fields=usual.fields,
            metadata=usual.metadata,
            axes=usual.axes,
            keeps_metadata=True,
            unknown_layout=self._unknown_layout() if usual.fields and not usual.profile else None,
        )

    def _unknown_layout(self) -> str:
        listing = self._usual.listing
        found = [f"{key} ({one.partition(',')[0]})" for key, one in islice(listing.items(), _SHOWN_SERIES)]
        found += [f"and {len(listing) - _SHOWN_SERIES} more"] if len(listing) > _SHOWN_SERIES else []
        command = shlex.join(["robo-datasets", "inspect", str(self._place), "--save-profile", "profile.json"])
        return (
            f"cannot tell the state and the action of {self._place}. {self._usual.hint}{self._usual.hint and ' '}"
            f"It holds {', '.join(found)}. Run `{command}`, check that file, and pass --profile profile.json"
        )

    def traits(self) -> dict[str, Any]:
        """Values that a profile picks by name may come in any order."""
        usual = self._usual
        axes = usual.axes
        if usual.profile and not (usual.profile.keeps_every_field or self._reads_every_field):
            terms = [term for recipe in usual.profile.columns.values() for term in leaves_of(recipe)]
            by_place = [term for term in terms if {type(pick) for pick in term.picks} != {str}]
            axes = {key: one for key, one in axes.items() if any(key in meanings(term.name) for term in by_place)}
        return {f"the order of {key}": ", ".join(names) for key, names in axes.items()}

    def left_out(self) -> Mapping[str, str]:
        return self._usual.left_out

    def offered(self) -> Mapping[str, str]:
        return self._usual.listing

    def starting_profile(self) -> Mapping[str, Any]:
        usual = self._usual
        known = usual.profile.spec if usual.profile else {}
        return {**usual.guess, **known} if not known or usual.layout else known

    def idle_options(self) -> Iterator[str]:
        if self.has_messages and self.fps and not self._given_rate:
            yield f"no rate is given, so the steps are at {self.fps:g} fps, by the slowest camera or topic; pass --fps"


def _shared_part(layout: Layout | None) -> str:
    return json.dumps(layout and {key: one for key, one in layout.spec.items() if key not in _OF_CAMERAS})


def _difference(layout: Layout | None, usual: Layout) -> str:
    if not layout or layout.name != usual.name:
        return f"is not of the layout {usual.name}, unlike most episodes"
    key = next(key for key in (*usual.spec, *layout.spec) if layout.spec.get(key) != usual.spec.get(key))
    return f"its {key} is {layout.spec.get(key)} where most episodes have {usual.spec.get(key)}"
