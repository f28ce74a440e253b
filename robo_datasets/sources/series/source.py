"""The base of the sources that read only what a profile uses: it lists their recordings, and opens them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

from robo_datasets.core.episode import Episode
from robo_datasets.core.facts import Fact, Origin
from robo_datasets.core.info import Info
from robo_datasets.core.profile import ParsedProfile
from robo_datasets.core.selection import Selection
from robo_datasets.core.source import Description, Entry, Format, Leeway, Reader, Source, Wanted
from robo_datasets.core.timing import Timing
from robo_datasets.errors import ConversionError
from robo_datasets.io.storage.paths import AnyPath, stamp, walk
from robo_datasets.io.text import some_of
from robo_datasets.jobs.keys import digest
from robo_datasets.options import InputOptions
from robo_datasets.sources.series.choice import Choice
from robo_datasets.sources.series.recording import Recording, Request
from robo_datasets.sources.series.usual import Chooser, Usual, given_profile
from robo_datasets.transforms.meaning import noting_rate


class Item(NamedTuple):
    """An episode in its file."""

    name: str = ""  # empty if it is the whole file
    split: str = "train"
    payload: Any = None  # whatever else its reader needs


class SeriesSource(Source, ABC):
    """Its input is a folder of recordings at any depth, or one recording, whose folder is then its `root`.

    Attributes:
        layouts: The names of its shipped profiles.
        has_messages: Its series have their own times, so that its steps are a grid at a rate of the user's choice.
    """

    format = Format(offers_series=True, has_numbers_apart=True)
    layouts: ClassVar[tuple[str, ...]] = ()
    has_messages: ClassVar[bool] = False

    def __init__(self, root: AnyPath, options: InputOptions) -> None:
        is_one = not root.is_dir() or self.is_recording(root)
        root = root.resolve() if root.is_dir() else root  # a link to a file may lose its name
        super().__init__(root.parent if is_one else root, options)
        self._only = root.name if is_one else None
        self._wanted = Wanted()
        self._listed: dict[tuple[str, tuple[Any, ...]], list[Item]] = {}

    @classmethod
    def is_recording(cls, folder: AnyPath) -> bool:
        """Whether a folder is one recording, in a format whose recordings may be folders."""
        return False

    def items(self, file: str) -> list[Item]:
        """The episodes of one recording, in order. It may raise for one that is broken."""
        return [Item()]

    @abstractmethod
    def recordings(self, file: str) -> AbstractContextManager[Callable[[Item], Recording]]:
        """Opens one of `files`."""

    def recordings_among(self, files: Sequence[str]) -> list[str]:
        """The recordings, which are files or folders, given every file below `root` in natural order."""
        return list(filter(self.may_hold, files))

    def __getstate__(self) -> dict[str, object]:
        return {"_usual": self._usual} | vars(self) | {"_listed": {}}  # no worker lists

    @property
    def _place(self) -> AnyPath:
        return self.root / self._only if self._only else self.root

    def narrowed(self, wanted: Wanted) -> Self:
        """The copy shares this source's listing, and takes its own sample."""
        source = object.__new__(type(self))
        vars(source).update(
            {name: value for name, value in vars(self).items() if name not in ("_usual", "_given_profile")}
        )
        source._wanted = wanted
        return source

    def files(self) -> list[str]:
        return [self._only] if self._only else self.recordings_among(self._walk())

    def stamp(self, file: str) -> tuple[int, int | str]:
        """A folder's stamp covers all files in it."""
        path = self.root / file
        if path.exists() and not (isinstance(path, Path) and path.is_dir()):
            return stamp(path)
        stamps = {name: stamp(path / name) for name in walk(path)} if path.is_dir() else {}
        return sum(size for size, _ in stamps.values()), digest(stamps)

    def entries(self) -> list[Entry]:
        """The grid and the order of named values may come from other recordings, so a stamp has them too."""
        if not self._is_timed:
            return [replace(entry, leeway=Leeway.LAST_STEP) for entry in self._entries()]
        mark = digest(float(self._rate or 0), self._usual.axes)
        return [replace(entry, stamp=(*entry.stamp, mark), leeway=Leeway.ALL_STEPS) for entry in self._entries()]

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
                        place=item.name,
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

    @cached_property
    def _usual(self) -> Usual:
        entries = self._entries()
        selection = Selection(self.options, self.root, entries)
        wanted = [one for one in entries if one.stamp[0] and not selection.is_excluded(one.id)]
        chooser = Chooser(self.options, self._wanted, self.layouts, reads_numbers=self.format.has_numbers_apart)
        recordings = {f"{self.root}/{one.id}": partial(self._recording, one) for one in wanted}
        return chooser.usual_of(self._place, recordings, self.named_profile)

    @cached_property
    def _given_profile(self) -> ParsedProfile | None:
        return given_profile(self._wanted, self.layouts)

    @property
    def named_profile(self) -> ParsedProfile | None:
        """The user's profile by which recordings are read. None if it only declares spaces, leaving the layout's."""
        given = self._given_profile
        return None if given and given.only_declares else given

    @contextmanager
    def _recording(self, entry: Entry) -> Iterator[Recording]:
        with self.recordings(entry.file) as recording_of:
            yield recording_of(entry.payload)

    @property
    def _is_timed(self) -> bool:
        return self.has_messages or self._usual.is_timed

    @property
    def _given_rate(self) -> float | None:
        return self.options.fps or (self._usual.profile.fps if self._usual.profile else None)

    @property
    def _rate(self) -> float | None:
        return self._given_rate or self._usual.facts.fps.value

    @contextmanager
    def open(self, file: str) -> Iterator[Reader]:
        with self.recordings(file) as recording_of:
            yield lambda entry: self._episode(entry, recording_of(entry.payload))

    def _request(self, choice: Choice) -> Request:
        """Without a profile a recording is only inspected, so a stream that ends early must not fail it."""
        profile = self._usual.profile
        timing = profile.timing if profile else Timing(trim_to_overlap=True)
        cutting = profile.episodes if profile else None
        task = choice.task_key if choice.task_key in choice.keys else None
        return Request(
            choice.keys, self._rate, timing, self._usual.axes, self._wanted.every_field, choice.terms, cutting, task
        )

    def _episode(self, entry: Entry, recording: Recording) -> Episode:
        usual = self._usual
        choice = usual.choice_of(recording)
        episode = choice.episode(self._request(choice), usual.fields or {})
        if unknown := [key for key in (*choice.left_out(), *recording.unreadable) if key not in usual.known]:
            episode.warnings.add(f"{', '.join(unknown)} left out")
        episode = replace(episode, id=entry.id, source=entry.id)
        return episode if self._is_timed else noting_rate(episode, recording.fps, usual.facts.fps)

    def info(self) -> Info:
        """The profile in it says nothing of cameras, since the source has already named, swapped and flipped them."""
        usual, profile = self._usual, self._usual.profile
        if profile:
            profile = replace(profile, cameras=None, bgr_cameras=(), flips={}, is_named=True)
            profile = replace(profile, timing=Timing(), definitions=None) if self._is_timed else profile
            if (given := self._given_profile) and given.only_declares:
                profile = profile.with_spaces_of(given)
        is_own_choice = self._is_timed and self._given_rate  # a grid at any rate is true
        return replace(
            super().info(),
            place=str(self._place),
            format=f"{self.name}, {usual.layout.name}" if usual.layout else self.name,
            facts=replace(usual.facts, fps=Fact(self._rate, Origin.GIVEN)) if is_own_choice else usual.facts,
            fields=usual.fields,
            metadata=usual.metadata,
            profile=profile,
            unknown_layout=usual.refusal_of_layout(self._place) if usual.fields and not profile else None,
            refusal=usual.refusal or self._refusal_of_footage(),
        )

    def _unjoined_footage(self) -> Sequence[str]:
        """The videos and pictures in its folder that no recording has."""
        return self.unread_footage

    def _refusal_of_footage(self) -> str | None:
        """Recordings without a camera are seldom meant to be without the videos in their folder."""
        usual, is_given = self._usual, self.named_profile and self.named_profile.cameras is not None
        is_shipped = usual.layout and usual.layout.name in self.layouts
        if is_given or is_shipped or not ((footage := self._unjoined_footage()) and usual.fields) or self._only:
            return None
        if any(one.is_camera for one in usual.fields.values()):
            return None
        return (
            f"the recordings in {self._place} have no camera, and {some_of(footage)} cannot be joined "
            "to them. In a folder of files, name each after its recording; Episode.from_arrays takes a video too. "
            'To convert them without, add "cameras": {} to the profile'
        )

    def describe(self) -> Description:
        usual, warnings, stream = self._usual, [], "topic" if self.has_messages else "stream"
        if self._is_timed and self._rate and not self._given_rate:
            warnings += [
                f"no frame rate is given, so the steps are at {self._rate:g} fps, by the slowest camera or {stream}; "
                "pass --fps"
            ]
        if self.options.jpeg_order and usual.fields and not usual.facts.unordered_cameras:
            warnings += ["--jpeg-order does nothing here: every camera states its channel order"]
        return Description(
            [str(self._place)],
            warnings,
            left_out=usual.left_out,
            series=usual.listing,
            starting_profile=usual.starting_profile,
            must_share={f"the order of {key}": ", ".join(names) for key, names in usual.axes_by_place().items()},
        )
