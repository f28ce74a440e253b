"""An input's files as streams: a video, a file of series, or numbered files of which each is a step."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import chain
from posixpath import basename, join, split, splitext

from robo_datasets.errors import BadEpisode
from robo_datasets.io.media.suffixes import PICTURES, VIDEOS
from robo_datasets.io.storage.paths import AnyPath, natural_key, stamp
from robo_datasets.sources.series.folder.contents import reading
from robo_datasets.sources.series.folder.numbering import Numbered, numbered_among
from robo_datasets.sources.series.folder.words import TAKE, form_of, is_of_notes, may_state_the_task

HDF5 = (".h5", ".hdf5")
OF_SERIES = (*reading.SUFFIXES, *HDF5)

_MAY_BE_PROSE = (".json", ".txt", ".dat")
_IN_A_STEP = re.compile(r"(?:(.*)/)?((?:step|timestep|frame)[_-]?\d+/[^/]+)", re.IGNORECASE)  # a folder a step
_MOST_TRIED = 3


class Kind(Enum):
    VIDEO = auto()
    PICTURES = auto()
    SERIES = auto()  # one file
    STEPS = auto()  # a file a step
    NOTES = auto()  # one file that describes a recording, such as its task or its calibration


@dataclass(frozen=True)
class Stream:
    """One file, or numbered ones.

    Attributes:
        folder: Below the input.
        label: A file's name without its suffix, or what numbered names share. It is empty for those that have their
            folder to themselves.
        names: In the order of the steps. Each has its folder, if every step has one.
        numbers: Those in the names of numbered files.
    """

    kind: Kind
    folder: str
    label: str
    names: tuple[str, ...]
    numbers: tuple[float, ...] = ()

    @property
    def file(self) -> str:
        """The path of its first file."""
        return join(self.folder, self.names[0])

    @property
    def files(self) -> list[str]:
        return [join(self.folder, name) for name in self.names]

    @property
    def path(self) -> tuple[str, ...]:
        return tuple(filter(None, (*self.folder.split("/"), self.label)))

    @property
    def is_camera(self) -> bool:
        return self.kind in (Kind.VIDEO, Kind.PICTURES)

    @property
    def has_series(self) -> bool:
        return self.kind in (Kind.SERIES, Kind.STEPS)

    @property
    def is_hdf5(self) -> bool:
        return self.names[0].lower().endswith(HDF5)


def streams_among(root: AnyPath, files: Sequence[str]) -> list[Stream]:
    by_folder = defaultdict(list)
    for file in files:
        in_a_step = _IN_A_STEP.fullmatch(file)
        folder, name = in_a_step.groups("") if in_a_step else split(file)
        by_folder[folder].append(name)
    sorter = _Sorter(root)
    streams = [stream for folder, names in by_folder.items() for stream in sorter.streams_in(folder, names)]
    if not any(one.has_series for one in streams):  # a table called `metadata.csv` may be all that there is
        streams = [replace(one, kind=Kind.SERIES) if sorter.are_numbers_in_notes(one) else one for one in streams]
    return sorted(streams, key=lambda stream: natural_key(stream.file))


class _Sorter:
    """Opens few files: what one holds is taken to hold for all whose names differ only in their numbers."""

    def __init__(self, root: AnyPath) -> None:
        self._root = root
        self._are_steps: dict[str, bool] = {}
        self._have_numbers: dict[str, bool] = {}

    def streams_in(self, folder: str, names: Sequence[str]) -> Iterator[Stream]:
        pictures, of_series = ([name for name in names if name.lower().endswith(one)] for one in (PICTURES, OF_SERIES))
        films = [one for one in numbered_among(pictures) if len(one.names) > 1]
        steps = [one for one in numbered_among(of_series) if self._is_a_file_a_step(folder, one)]
        singles = sorted(set(of_series).difference(chain.from_iterable(one.names for one in steps)))
        for kind, runs in ((Kind.PICTURES, films), (Kind.STEPS, steps)):
            for one in runs:
                is_alone = len(runs) == 1 and (kind is Kind.PICTURES or not films) and not _names_a_take(one.label)
                label = "" if is_alone and "/" not in one.label else basename(one.label).lstrip("_")
                yield Stream(kind, folder, label, one.names, one.numbers)
        for name in singles:
            is_called_notes = is_of_notes(splitext(name)[0]) or may_state_the_task(name)
            is_series = not is_called_notes and self._has_numbers(join(folder, name))
            yield Stream(Kind.SERIES if is_series else Kind.NOTES, folder, splitext(name)[0], (name,))
        for name in names:
            if name.lower().endswith(VIDEOS):
                yield Stream(Kind.VIDEO, folder, splitext(name)[0], (name,))

    def are_numbers_in_notes(self, stream: Stream) -> bool:
        """Whether a file of notes holds series. An `index.json` never does: it lists videos, as in our video export."""
        may_be_series = stream.kind is Kind.NOTES and stream.label != "index"
        return may_be_series and self._has_numbers(stream.file, if_broken=False)

    def _is_a_file_a_step(self, folder: str, files: Numbered) -> bool:
        if len(files.names) < 2 or files.names[0].lower().endswith(HDF5):
            return False
        form = form_of(join(folder, files.names[0]))
        for name in files.names[:_MOST_TRIED] if form not in self._are_steps else ():
            with suppress(BadEpisode, OSError):
                self._are_steps[form] = reading.is_one_step(self._filled(join(folder, name)))
                break
        return self._are_steps.get(form, False)

    def _has_numbers(self, file: str, *, if_broken: bool = True) -> bool:
        """A broken file is taken to have some, so that its episode fails and does not vanish."""
        form = form_of(basename(file))
        if file.lower().endswith(_MAY_BE_PROSE) and form not in self._have_numbers:
            with suppress(BadEpisode, OSError):
                arrays = reading.contents_of(self._filled(file)).arrays.values()
                self._have_numbers[form] = any(one.dtype.kind in "biuf" and one.shape[0] > 1 for one in arrays)
        return self._have_numbers.get(form, if_broken or not file.lower().endswith(_MAY_BE_PROSE))

    def _filled(self, file: str) -> AnyPath:
        return require_content(self._root / file)


def require_content(path: AnyPath) -> AnyPath:
    """Refuses an empty or missing file. That includes a pipe, which has no size and would block its reader."""
    if not stamp(path)[0]:
        raise BadEpisode("is empty. Copy it again" if path.exists() else "is missing, or is a dead link")
    return path


def _names_a_take(label: str) -> bool:
    return re.search(TAKE, label, re.IGNORECASE) is not None
