"""Finds bags. Each is one recording."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from posixpath import basename, dirname, join
from typing import TYPE_CHECKING, Self

from robo_datasets.core.problems import Problems
from robo_datasets.core.source import Description, Entry, Format, Wanted
from robo_datasets.errors import BadEpisode, missing_extra
from robo_datasets.io.storage.paths import AnyPath, natural_key, open_binary, stamp
from robo_datasets.jobs.keys import digest
from robo_datasets.options import InputOptions
from robo_datasets.sources.series.recording import Recording
from robo_datasets.sources.series.rosbag.storage import names
from robo_datasets.sources.series.rosbag.storage.sqlite_logs import logs_of
from robo_datasets.sources.series.source import Item, SeriesSource
from robo_datasets.transforms.apply_profile import refuse_times

if TYPE_CHECKING:
    from robo_datasets.sources.series.rosbag.own_types import OwnTypes

_SIGNATURES = (b"#ROSBAG", b"\x89MCAP", b"SQLite format 3", b"\x28\xb5\x2f\xfd")
_HEAD_BYTES = 4096


def _head(path: AnyPath) -> bytes:
    with open_binary(path, _HEAD_BYTES) as file:
        return file.read(_HEAD_BYTES)


class BagSource(SeriesSource):
    name = "rosbag"
    suffixes = (".bag", ".bag.active", *names.PART_SUFFIXES)
    has_messages = True
    format = Format(
        expected="*.bag, *.db3 or *.mcap files at some depth",
        takes=("jpeg_order",),
        offers_series=True,
        can_seek_pictures=False,
    )

    def __init__(self, root: AnyPath, options: InputOptions) -> None:
        if not (find_spec("rosbags") and find_spec("mcap")):
            raise missing_extra(f"reading the bags at {root}", "ros")
        super().__init__(root, options)
        self._later_parts: dict[str, list[str]] | None = None  # by the first, of each recording without metadata.yaml
        self._own_types: OwnTypes | None = None

    @classmethod
    def recognises(cls, path: AnyPath) -> bool:
        if not _head(path).startswith(_SIGNATURES):
            raise BadEpisode("is not a bag")
        return True

    @classmethod
    def is_recording(cls, folder: AnyPath) -> bool:
        with suppress(OSError):
            return names.METADATA_KEY.encode() in _head(folder / names.METADATA)
        return False

    def recordings_among(self, files: Sequence[str]) -> list[str]:
        described = {dirname(file) for file in files if basename(file) == names.METADATA}
        folders = {folder for folder in described if self.is_recording(self.root / folder)}
        ros_1 = [file for file in files if self.may_hold(file) and not file.lower().endswith(names.PART_SUFFIXES)]
        # `rosbag reindex` and `rosbag compress` keep the bag as it was under this name.
        backups = {file.removesuffix(".bag") + ".orig.bag" for file in ros_1 if file.endswith(".bag")}
        ros_1 = [file for file in ros_1 if file not in backups]
        parts = names.parts_among(file for file in files if dirname(file) not in folders)
        self._later_parts = dict(self._split_recordings(parts))
        later = {join(dirname(first), name) for first, others in self._later_parts.items() for name in others}
        return sorted([*folders, *ros_1, *(file for file in parts if file not in later)], key=natural_key)

    def _split_recordings(self, parts: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
        """Each recording of several parts goes by its first, since a folder may hold more than one."""
        from robo_datasets.sources.series.rosbag.storage.grouping import is_one_recording

        by_folder = defaultdict(list)
        for file in parts:
            by_folder[dirname(file)].append(basename(file))
        for folder, own in by_folder.items():
            for first, *others in names.series_among(own):
                if others and is_one_recording(self.root / folder, [first, *others]):
                    yield join(folder, first.name), [one.name for one in others]

    def _parts_after(self, file: str) -> list[str]:
        if self._later_parts is None:
            self.files()
        return (self._later_parts or {}).get(file, [])

    def stamp(self, file: str) -> tuple[int, int | str]:
        """A file's stamp also covers its later parts, and the logs in which SQLite keeps the latest messages."""
        parts = [file, *(join(dirname(file), name) for name in self._parts_after(file))]
        paths = [self.root / part for part in parts[1:]]
        with suppress(OSError):  # the bag then fails when it is opened
            paths += [log for part in parts for log in logs_of(self.root, part).values()]
        further = list(map(stamp, paths))
        size, time = super().stamp(file)
        return (size + sum(one[0] for one in further), digest(time, further)) if further else (size, time)

    def narrowed(self, wanted: Wanted) -> Self:
        from robo_datasets.sources.series.rosbag.own_types import read_definitions

        source = super().narrowed(wanted)
        refuse_times(source.named_profile, self._place)
        folder = source.named_profile.definitions if source.named_profile else None
        source._own_types = read_definitions(Path(folder)) if folder else None
        return source

    def entries(self) -> list[Entry]:
        """A stamp also stands for the .msg files by which its bag is read."""
        if not self._own_types:
            return super().entries()
        mark = digest(self._own_types.types)
        return [replace(entry, stamp=(*entry.stamp, mark)) for entry in super().entries()]

    def describe(self) -> Description:
        return replace(super().describe(), cross_check=self._cross_check)

    def _cross_check(self, entries: Sequence[Entry], problems: Problems) -> None:
        from robo_datasets.sources.series.rosbag.cross_check.steps import CrossCheck
        from robo_datasets.sources.series.rosbag.recording import BagRecording

        for entry in entries:
            with suppress(BadEpisode), self._recording(entry) as recording:  # which the comparison reports
                assert isinstance(recording, BagRecording)
                steps = recording.steps(self._request(self._usual.choice_of(recording)))
                CrossCheck(recording.bag, steps).run(f"the source's {entry.id}", problems)

    @contextmanager
    def recordings(self, file: str) -> Iterator[Callable[[Item], Recording]]:
        from robo_datasets.sources.series.rosbag.bag import Bag
        from robo_datasets.sources.series.rosbag.recording import BagRecording

        stamp_now, later_parts = partial(self.stamp, file), self._parts_after(file)
        with closing(Bag(self.root / file, stamp_now, later_parts=later_parts, own_types=self._own_types)) as bag:
            yield lambda _: BagRecording(bag, self.named_profile)
