"""Finds bags. Each is one episode."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from importlib.util import find_spec
from posixpath import basename, dirname

from robo_datasets.core.problems import Problems
from robo_datasets.core.source import Description, Entry, Format
from robo_datasets.errors import BadEpisode, missing_extra
from robo_datasets.io.storage.paths import AnyPath, natural_key, open_binary
from robo_datasets.options import InputOptions
from robo_datasets.sources.series.recording import Recording
from robo_datasets.sources.series.source import Item, SeriesSource

_METADATA = "metadata.yaml"
_PARTS = (".db3", ".mcap", ".db3.zstd", ".mcap.zstd")  # of a ROS 2 bag
_SIGNATURES = (b"#ROSBAG", b"\x89MCAP", b"SQLite format 3", b"\x28\xb5\x2f\xfd")
_HEAD_BYTES = 4096


def _head(path: AnyPath) -> bytes:
    with open_binary(path, _HEAD_BYTES) as file:
        return file.read(_HEAD_BYTES)


class BagSource(SeriesSource):
    name = "rosbag"
    suffixes = (".bag", ".bag.active", *_PARTS)
    has_messages = True
    format = Format(expected="*.bag, *.db3 or *.mcap files at some depth", takes=("jpeg_order",), offers_series=True)

    def __init__(self, root: AnyPath, options: InputOptions) -> None:
        if not (find_spec("rosbags") and find_spec("mcap")):
            raise missing_extra(f"reading the bags at {root}", "ros")
        super().__init__(root, options)

    @classmethod
    def recognises(cls, path: AnyPath) -> bool:
        if not _head(path).startswith(_SIGNATURES):
            raise BadEpisode("is no bag")
        return True

    @classmethod
    def is_recording(cls, folder: AnyPath) -> bool:
        with suppress(OSError):
            return b"rosbag2_bagfile_information" in _head(folder / _METADATA)
        return False

    def recordings_among(self, files: Sequence[str]) -> list[str]:
        described = {dirname(file) for file in files if basename(file) == _METADATA}
        folders = {folder for folder in described if self.is_recording(self.root / folder)}
        alone = [
            file for file in files if self.may_hold(file) and not (file.endswith(_PARTS) and dirname(file) in folders)
        ]
        return sorted([*folders, *alone], key=natural_key)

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

        with closing(Bag(self.root / file, lambda: self.stamp(file))) as bag:
            yield lambda _: BagRecording(bag, self.named_profile)
