"""Makes one bag of its files, and refuses it where they show that messages are missing."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import pairwise

from robo_datasets.errors import BadEpisode
from robo_datasets.io.storage.paths import AnyPath, walk
from robo_datasets.sources.series.rosbag.containers import Container, Message
from robo_datasets.sources.series.rosbag.definitions import Definition
from robo_datasets.sources.series.rosbag.storage import names
from robo_datasets.sources.series.rosbag.storage.compression import ZSTD_MAGIC, inflate
from robo_datasets.sources.series.rosbag.storage.grouping import goes_back
from robo_datasets.sources.series.rosbag.storage.growth import is_changing, is_open_for_writing
from robo_datasets.sources.series.rosbag.storage.metadata import Metadata, notes_in, read_metadata
from robo_datasets.sources.series.rosbag.storage.opening import naming_faults, open_part
from robo_datasets.sources.series.rosbag.storage.part import Ending, Part
from robo_datasets.sources.series.rosbag.storage.sqlite_logs import logs_of

_NEVER_CLOSED = "its recorder never closed it, so it is read up to its last whole message"
_REINDEX = "run `ros2 bag reindex`"


def open_container(path: AnyPath, later_parts: Sequence[str], stack: ExitStack) -> Container:
    """`path` is a folder with a metadata.yaml, or else a file. `later_parts` names those beside it that continue it."""
    if path.is_dir():
        folder, metadata = path, read_metadata(path)
        files = _parts_in(folder, metadata)
    else:
        folder, metadata, files = path.parent, Metadata(), [path.name, *later_parts]
        if later_parts:
            _require_every_number(files, first=0)
    # A recorder that is killed just after a split leaves an empty file.
    is_last_empty = len(files) > 1 and not metadata.lists(files[-1]) and not (folder / files[-1]).stat().st_size
    parts = {}
    for file in files[:-1] if is_last_empty else files:
        try:
            with naming_faults():
                parts[file] = open_part(folder / file, stack)
        except BadEpisode as error:
            raise BadEpisode(f"{file} {error}" if later_parts or path == folder else error) from None
    _require_rising_times(parts, metadata)
    is_as_listed = metadata.lists(files[-1]) and _counts(parts.values()) == metadata.counts
    is_closed = not is_last_empty and all(part.ending == Ending.CLOSED for part in parts.values())
    if not is_as_listed:
        _require_rest(folder, files[-1], is_closed=is_closed)
        _require_no_loss(folder, files, parts, metadata)
    return _joined(list(parts.values()), metadata, () if is_closed or is_as_listed else [_NEVER_CLOSED])


def _files_in(folder: AnyPath) -> list[str]:
    return [file for file in walk(folder) if "/" not in file]


def _parts_in(folder: AnyPath, metadata: Metadata) -> list[str]:
    """The parts that metadata.yaml lists, and the later ones of the same name that it does not know of."""
    found = _files_in(folder)
    present = {names.unpacked_name(file): file for file in names.parts_among(found)}
    present |= {names.unpacked_name(file): file for file in set(metadata.parts).intersection(found)}
    listed = list(dict.fromkeys(map(names.unpacked_name, metadata.parts)))
    missing = [file for file in listed if file not in present]
    were_renamed = missing == listed and len(listed) == len(present)
    if missing and not were_renamed:
        raise BadEpisode(
            f"some files are missing that its metadata.yaml lists ({', '.join(missing):.200}). "
            f"Copy it again, or {_REINDEX}"
        )
    if not present:
        raise BadEpisode("has no .db3 or .mcap file beside its metadata.yaml. Copy it again, or --exclude it")
    if present.keys() == set(listed):
        return [present[file] for file in listed]
    if len(present) == 1:
        return list(present.values())
    series = names.series_among(present.values())
    if len(series) != 1 or len(series[0]) < len(present):
        raise BadEpisode(
            f"has {len(present)} parts, and its metadata.yaml lists {len(listed) - len(missing)} of them. "
            f"Move the others away, or {_REINDEX}"
        )
    files = [one.name for one in series[0]]
    _require_every_number(files, first=series[0][0].number if listed else 0)
    return files


def _require_every_number(files: Sequence[str], first: int) -> None:
    for expected, part in enumerate(filter(None, map(names.numbered, files)), first):
        if part.number != expected:
            raise BadEpisode(
                f"lacks its part {expected}, which comes before {part.name}. Copy it again. "
                "To read the other parts as separate episodes, give each a folder of its own"
            )


def _require_rising_times(parts: Mapping[str, Part], metadata: Metadata) -> None:
    containers = {file: part.container for file, part in parts.items() if part.container.counts}
    for (earlier, before), (later, after) in pairwise(containers.items()):
        if goes_back(before, after) and not (metadata.lists(earlier) and metadata.lists(later)):
            raise BadEpisode(
                f"{later} is named like its next part, but begins before {earlier} ends. "
                "Give each recording a folder of its own"
            )


def _counts(parts: Collection[Part]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for part in parts:
        counts.update(part.container.counts)
    return counts


def _require_rest(folder: AnyPath, last: str, *, is_closed: bool) -> None:
    """A database looks closed between any two of its transactions, so only its changes tell that it is not."""
    path = folder / last
    if last.endswith(".db3"):
        logs = logs_of(folder, last).values()
        is_growing = bool(logs or names.is_named_after(folder.name, last)) and is_changing([path, *logs])
    else:
        is_growing = not is_closed and (is_open_for_writing(path) or is_changing([path]))
    if is_growing:
        raise BadEpisode("is still being recorded or copied. Run the same command again when that has ended")


def _require_no_loss(folder: AnyPath, files: Sequence[str], parts: Mapping[str, Part], metadata: Metadata) -> None:
    """An MCAP file that a killed recorder left looks like half a copy, so what lies around it has to tell which."""
    unclosed = {file: part for file, part in parts.items() if part.ending != Ending.CLOSED}
    for file, part in unclosed.items():
        # rosbag2 closes each part before it goes on.
        if file != files[-1] or not metadata.counts <= _counts(parts.values()):
            raise BadEpisode(
                f"{file} is cut short. Copy it again; or keep what is left with `mcap recover`, and then {_REINDEX}"
            )
        if part.ending == Ending.TORN and not metadata.counts and not _is_as_a_crash_leaves_it(folder, files):
            raise BadEpisode(
                f"{file} is cut short. Copy it again; if its recorder was killed, keep what is left with `mcap recover`"
            )


def _is_as_a_crash_leaves_it(folder: AnyPath, files: Sequence[str]) -> bool:
    """Whether this is the recorder's own folder, and lacks the metadata.yaml that it would have written last."""
    return (
        names.is_named_after(folder.name, files[-1])
        and not read_metadata(folder).counts
        and len(names.parts_among(_files_in(folder))) == len(files)
    )


def _joined(parts: Sequence[Part], metadata: Metadata, warnings: Collection[str]) -> Container:
    containers = [part.container for part in parts if part.container.counts]
    counts = _counts(parts) | metadata.counts
    definitions: dict[str, set[Definition]] = {topic: set() for topic in counts}
    for container in containers:
        for topic, some in container.definitions.items():
            definitions[topic] |= some
    in_cdr = {topic for topic, some in definitions.items() if all(one.encoding == "cdr" for one in some)}

    def messages(topics: Collection[str], start: int) -> Iterator[Message]:
        for container in containers:
            for message in container.messages(topics, start) if container.end >= start else ():
                # rosbag2 can compress each message, and says so only in metadata.yaml. CDR begins with a zero.
                if message.data.startswith(ZSTD_MAGIC) and message.topic in in_cdr:
                    yield message._replace(data=inflate(message.data, "zstd"))
                else:
                    yield message

    return Container(
        definitions,
        counts,
        start=min((one.start for one in containers), default=0),
        end=max((one.end for one in containers), default=0),
        messages=messages,
        notes=metadata.notes if metadata.parts else notes_in(parts[0].own_metadata()),
        warnings=warnings,
    )
