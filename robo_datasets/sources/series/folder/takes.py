"""Which of an input's streams make one recording.

It looks for neighbours that are recordings, such as `episode_0/` and `episode_1/` or `take_3.csv` and `take_4.csv`.
Every stream that has one of their names in its path then belongs to that one, wherever it lies.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from posixpath import commonpath, splitext
from typing import NamedTuple

from robo_datasets.errors import BadEpisode
from robo_datasets.io.storage.paths import AnyPath, natural_key
from robo_datasets.sources.series.folder import words
from robo_datasets.sources.series.folder.contents import reading
from robo_datasets.sources.series.folder.streams import Stream, require_content

_MOST_COMPARED = 4


@dataclass(frozen=True)
class Take:
    """The files of one recording.

    Attributes:
        name: Its folder below the input, or else its first file of series. It is empty if it is the whole input.
        streams: Each with its path in the recording, which is empty for a file that has only the recording's name.
        side_files: The further files that its stamp covers: a layout's labels, or the pictures that its columns name.
        stated: The task and the rate that the notes in the folders above it state.
        broken_notes: Those among them that may state the task and cannot be read, each with its fault.
        layout: The name of its recorder, if that is a known one.
        unread: The first file of each stream in its folder that its layout has no use for.
        absent: Why its layout counts it as filtered, if it does.
    """

    name: str
    streams: tuple[tuple[str, Stream], ...]
    side_files: tuple[str, ...] = ()
    stated: tuple[tuple[str, str | float], ...] = ()
    broken_notes: tuple[str, ...] = ()
    layout: str = ""
    unread: tuple[str, ...] = ()
    absent: str | None = None

    @property
    def files(self) -> list[str]:
        return [file for _, stream in self.streams for file in stream.files]


class _Member(NamedTuple):
    path: tuple[str, ...]  # without the names of the recordings and of the sessions that it is known to lie in
    stream: Stream
    home: str | None = None  # its folder that had the last of those names, if a folder had it


def takes_among(root: AnyPath, streams: Sequence[Stream]) -> list[Take]:
    if not any(one.has_series for one in streams):
        return []
    members = [_Member(one.path, one) for one in streams]
    takes = _Finder(root).takes_in(members, is_in_a_take=bool(words.take_in(root.name)) or root.name.isdigit())
    return sorted(takes or [in_folder("", streams)], key=lambda take: natural_key(take.name))


class _Finder:
    def __init__(self, root: AnyPath) -> None:
        self._root = root

    def takes_in(self, members: Sequence[_Member], *, is_in_a_take: bool) -> list[Take]:
        """The recordings among the members. The list is empty if all of them are one recording."""
        for names in self._neighbours(members):
            groups, rest = _by_name(members, names)
            if not _are_recordings(groups, rest, is_in_a_take=is_in_a_take):
                continue
            takes = []
            for name, own in groups.items():
                inner = self.takes_in(own, is_in_a_take=is_in_a_take or words.is_numbered(name))
                takes += inner or [_take_of(own)]
            return takes + self.takes_in(rest, is_in_a_take=True)
        return []

    def _neighbours(self, members: Sequence[_Member]) -> Iterator[set[str]]:
        """The names in each folder that may be those of recordings, from the top down."""
        level = [members] if any(one.stream.has_series for one in members) else []
        while level:
            below: list[Sequence[_Member]] = []
            for own in level:
                folders, files = defaultdict(list), []
                for path, stream, _ in own:
                    if len(path) > 1 or (path and not stream.label):
                        folders[path[0]].append(_Member(path[1:], stream))
                    elif path and stream.has_series:
                        files.append(_Member(path, stream))
                yield from filter(None, [_names_of_folders(folders)])
                yield from filter(None, [self._names_of_files(files)])
                below += [inner for inner in folders.values() if any(one.stream.has_series for one in inner)]
            level = below

    def _names_of_files(self, files: Sequence[_Member]) -> set[str]:
        """`pick_1.csv` and `place_1.csv` are two recordings if they have the same columns, and otherwise one."""
        named = {name: stream for (stem,), stream, _ in files if (name := words.own_name(stem))}
        kinds = {words.form_of(name): stream for name, stream in named.items()}
        if len(kinds) < 2 or self._are_alike(list(kinds.values())[:_MOST_COMPARED]):
            return set(named)
        marked = [(take, words.without_take(name)) for name in named if (take := words.take_in(name))]
        takes, repeats = {take for take, _ in marked}, Counter(rest for _, rest in marked)
        return takes if len(takes) == 1 or max(repeats.values(), default=0) > 1 else set()

    def _are_alike(self, streams: Sequence[Stream]) -> bool:
        """Whether their series have the same names. Those that have none could be anything."""
        found = set()
        for stream in streams:
            with suppress(BadEpisode, OSError):
                found.add(_names_in(require_content(self._root / stream.file), stream))
        return len(found) == 1 and found != {frozenset([""])}


def _names_in(path: AnyPath, stream: Stream) -> frozenset[str]:
    if not stream.is_hdf5:
        return frozenset(reading.contents_of(path).arrays)
    from robo_datasets.io import hdf5

    with hdf5.open_file(path) as file:
        return frozenset(hdf5.list_datasets(file))


def _names_of_folders(folders: Mapping[str, Sequence[_Member]]) -> set[str]:
    """The folders that are named as recordings, or whose layout a neighbour repeats, or that are whole takes."""
    layouts = {
        name: {
            (words.form_of("/".join(path)), splitext(stream.file)[1]) for path, stream, _ in own if stream.has_series
        }
        for name, own in folders.items()
        if words.own_name(name) and not words.is_one_side(name)
    }
    repeats = Counter(file for layout in layouts.values() for file in layout)
    whole = {name for name, layout in layouts.items() if layout and any(one.stream.is_camera for one in folders[name])}
    found = whole | {
        name
        for name, layout in layouts.items()
        if any(repeats[file] > 1 for file in layout) or (layout and (words.take_in(name) or len(folders) == 1))
    }
    forms = set(map(words.form_of, found))  # one that has lost its series is a recording too, and fails
    found |= {name for name in layouts if words.is_numbered(name) and words.form_of(name) in forms}
    # `take_3_joints/` has its pictures elsewhere, as in `take_3_top/`.
    return {words.own_name(name) if words.is_numbered(name) and name not in whole else name for name in found}


def _by_name(members: Sequence[_Member], names: Collection[str]) -> tuple[dict[str, list[_Member]], list[_Member]]:
    """The members that have each name in their paths, without it; and the others."""
    groups, rest = defaultdict(list), []
    for member in members:
        if found := _named(member, names):
            groups[found[0]].append(found[1])
        else:
            rest.append(member)
    return groups, rest


def _named(member: _Member, names: Collection[str]) -> tuple[str, _Member] | None:
    """The longest of `names` in the first part of the member's path that has any, and the member without it."""
    for place, part in enumerate(member.path):
        own = [] if part in names else words.words_of(part)
        spans = [(0, len(part)), *((first.start(), last.end()) for at, first in enumerate(own) for last in own[at:])]
        if found := [span for span in spans if part[slice(*span)] in names]:
            start, end = max(found, key=lambda span: span[1] - span[0])
            path = (*member.path[:place], words.without(part, start, end), *member.path[place + 1 :])
            home = "/".join(member.stream.path[: place + 1 - len(member.path) or None])
            is_folder = place + 1 < len(member.path) or not member.stream.label
            return part[start:end], _Member(tuple(filter(None, path)), member.stream, home if is_folder else None)
    return None


def _are_recordings(groups: Mapping[str, Sequence[_Member]], rest: Sequence[_Member], *, is_in_a_take: bool) -> bool:
    """Whether the groups are recordings, not parts of one. The less their names say, the less they may leave over."""
    is_filmed = any(one.stream.is_camera for own in groups.values() for one in own)
    leaves_cameras = not is_filmed and any(one.stream.is_camera for one in rest)
    leaves_series = any(one.stream.has_series for one in rest)
    are_marked = any(map(words.take_in, groups))
    if len(groups) == 1:
        ((name, own),) = groups.items()
        is_own_folder = all(one.home for one in own)
        if are_marked and is_own_folder:
            return not (leaves_series and leaves_cameras)
        is_likely = is_filmed or is_own_folder or words.is_numbered(name)
        return not (leaves_series or leaves_cameras) and (are_marked or (is_likely and not is_in_a_take))
    if are_marked:
        return True
    if all(map(words.is_numbered, groups)):
        return not leaves_series
    return not (leaves_series or leaves_cameras) and (is_filmed or not is_in_a_take)


def in_folder(folder: str, streams: Sequence[Stream]) -> Take:
    """The recording that a folder is."""
    depth = len(folder.split("/")) if folder else 0
    return Take(folder, tuple((_plain(one.path[depth:]), one) for one in streams))


def _take_of(members: Sequence[_Member]) -> Take:
    """Where its files lie among others, their paths are from the folder that all of them lie in."""
    streams, (home, *others) = [one.stream for one in members], {one.home for one in members}
    if home and not others:
        return in_folder(home, streams)
    first, shared = (
        next((one for one in streams if one.has_series), streams[0]),
        commonpath([one.folder for one in streams]),
    )
    paths = [_plain(_below(one.path, shared.split("/"))) for one in members]
    return Take(first.file if first.label else first.folder, tuple(zip(paths, streams, strict=True)))


def _below(path: tuple[str, ...], folders: Sequence[str]) -> tuple[str, ...]:
    """Some of the folders, such as a session's, may be gone from the path already."""
    for folder in folders:
        path = path[1:] if path[:1] == (folder,) else path
    return path


def _plain(path: Sequence[str]) -> str:
    """The path without a recording's number or date, so that it is the same in each recording."""
    return "/".join(filter(None, map(words.without_take, path)))
