"""Which episodes are taken: by split, by number, by globs as people type and paste them, and up to a limit."""

import difflib
import hashlib
import os
import re
from bisect import bisect
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property
from itertools import islice
from pathlib import Path

from robo_datasets.core.globs import Globs
from robo_datasets.core.hand_edit import DROPPED_BY_HAND
from robo_datasets.core.sending import PickledOnce
from robo_datasets.core.sides import TRAIN, VAL
from robo_datasets.core.source import Entry
from robo_datasets.errors import ConversionError
from robo_datasets.io.lists import expand_lists
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.options import InputOptions, flag

EXCLUDED, BEYOND_LIMIT = "excluded", "beyond --limit"
_QUOTED = re.compile(r"""["'\u201c\u2018](.*)["'\u201d\u2019],?""")
_COMMENT = re.compile(r"\s+#(\s.*|\D.*)?$")
_LIST_FILE = re.compile(r"\.(txt|text|lst|list|csv|tsv)$", re.IGNORECASE)
_NUMBERED = re.compile(r"(?:^|/)(episode_\d+)(?=$|:)")
_MOST_SUGGESTIONS = 20  # each is a search through every name
_NEIGHBOURS = 50  # the sorted names on each side of a mistyped one that it is compared with


def escape(name: str) -> str:
    """The line of a list that matches this name alone. A character that no line can hold becomes `?`."""
    escaped = re.sub(r"[*?\[]|^[# ]|(?<=\s)#| $", r"[\g<0>]", name)
    return "".join(character if character.isprintable() else "?" for character in escaped)


def hash_of(purpose: str, name: str) -> int:
    """A hash of 64 bits, which is the same in every process."""
    text = f"{purpose}:{name}".encode(errors="surrogateescape")
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest())


def names_of(name: str, path: str | None) -> list[str]:
    """What patterns match an episode by: its id and its recording's path.

    A path such as `episode_4` was a number in an earlier dataset, and in a numbered one it is another episode's name.
    """
    if path and _NUMBERED.fullmatch(path) and (own := _NUMBERED.search(name)):
        path = own[1] if own.end() == len(name) else None
    return [name, path] if path else [name]


def _plain(pattern: str) -> str:
    return pattern.removeprefix("./").rstrip("/")


def _is_glob(pattern: str) -> bool:
    return not set(pattern).isdisjoint("*?[")


def _with_folders(names: Iterable[str]) -> Iterator[str]:
    for name in names:
        while name:
            yield name
            name = name.rpartition("/")[0]


class _Readings:
    """Tells what an entry may mean. The entries of a list share folders, so each folder is looked at once."""

    def __init__(self, root: AnyPath) -> None:
        self._root, self._is_on_disk = str(root), isinstance(root, Path)
        self._of_folders: dict[str, list[str]] = {"/": ["/"], "//": ["/"]}

    def of(self, typed: str) -> list[str]:
        """The patterns that an entry may mean, the most literal first."""
        bare = _COMMENT.sub("", typed).strip()
        if quoted := _QUOTED.fullmatch(bare):
            bare = quoted[1]
        slashed = re.sub(r"\\+", "/", bare)
        readings, inside = [typed, bare, slashed], f"{self._root}/"
        for text in filter(None, dict.fromkeys((bare, slashed))):
            paths = self._full_paths(text)
            readings += [path.removeprefix(inside) for path in paths if path.startswith(inside)]
            readings += ["*"] if self._root in paths else []
        return list(dict.fromkeys(map(_plain, readings)))

    def _full_paths(self, text: str) -> list[str]:
        """The absolute paths, with ever more links followed: one may lead into the input, and another out again."""
        if not self._is_on_disk:
            return [text.rstrip("/")]
        # The functions of os.path follow no link unasked, and never raise.
        path, unseen = os.path.abspath(os.path.expanduser(text)), []  # noqa: PTH100, PTH111
        while path not in self._of_folders:
            unseen.append(path)
            path = os.path.dirname(path)  # noqa: PTH120
        forms = self._of_folders[path]
        for path in reversed(unseen):
            name = path.rpartition("/")[2]
            forms = [f"{folder.rstrip('/')}/{name}" for folder in forms]
            if os.path.islink(path):  # noqa: PTH114
                forms.append(os.path.realpath(path))
            self._of_folders[path] = forms
        return forms


class Names:
    """The paths and ids of some episodes, and the folders above them."""

    def __init__(self, names: Iterable[str]) -> None:
        self._all = set(_with_folders(names))

    def __contains__(self, name: str) -> bool:
        return name in self._all

    def __bool__(self) -> bool:
        return bool(self._all)

    def matched_by(self, patterns: Collection[str]) -> set[str]:
        """Those of the patterns that match a name."""
        globs = [pattern for pattern in patterns if self._all and pattern not in self._all and _is_glob(pattern)]
        return self._all.intersection(patterns).union(Globs(globs).matching(self._all) if globs else ())

    def nearest(self, pattern: str) -> str | None:
        """The name to suggest for a pattern: one that ends in the same way, or else the most similar."""
        ending = f"/{pattern}"
        if same_end := [name for name in self._all if name.endswith(ending) or pattern.endswith(f"/{name}")]:
            return min(same_end)
        # Comparing is slow, and a mistyped name still begins or ends as the right one does.
        begin_alike = _around(pattern, self._sorted)
        end_alike = [name[::-1] for name in _around(pattern[::-1], self._sorted_backwards)]
        return next(iter(difflib.get_close_matches(pattern, sorted({*begin_alike, *end_alike}), n=1, cutoff=0.5)), None)

    @cached_property
    def _sorted(self) -> list[str]:
        return sorted(self._all)

    @cached_property
    def _sorted_backwards(self) -> list[str]:
        return sorted(name[::-1] for name in self._all)


def _around(text: str, in_order: list[str]) -> list[str]:
    place = bisect(in_order, text)
    return in_order[max(0, place - _NEIGHBOURS) : place + _NEIGHBOURS]


class Patterns:
    """A pattern matches a whole path or a folder above it. `*` also matches `/`.

    An entry has the first of its readings that matches one of `known`, and otherwise all of them: some paths are
    known only once their episodes are read. An entry that is exactly a known name is no glob.
    """

    def __init__(self, entries: Sequence[str], root: AnyPath, known: Names) -> None:
        self._entries, self._root, self._known = entries, root, known

    def __bool__(self) -> bool:
        return bool(self._entries)

    def __getstate__(self) -> dict[str, object]:
        """A worker gets the entries as they were read here, since its working directory may be another."""
        return {"_entries": self._entries, "_readings": self._readings, "_globs": self._globs}

    @cached_property
    def _readings(self) -> dict[str, list[str]]:
        """The patterns that each entry means. They are found late, because most compiled datasets are never read."""
        as_typed, read = self._known.matched_by(set(map(_plain, self._entries))), _Readings(self._root).of
        unclear = {typed: read(typed) for typed in self._entries if _plain(typed) not in as_typed}
        matched = self._known.matched_by({reading for readings in unclear.values() for reading in readings[1:]})
        settled = {typed: [one for one in every if one in matched][:1] or every for typed, every in unclear.items()}
        return {typed: settled.get(typed, [_plain(typed)]) for typed in self._entries}

    @cached_property
    def _exact(self) -> set[str]:
        return {reading for readings in self._readings.values() for reading in readings} - {""}

    @cached_property
    def _globs(self) -> Globs | None:
        globs = [one for one in self._exact if _is_glob(one) and one not in self._known]
        return Globs(globs) if globs else None

    def understood(self) -> list[str]:
        """The entries, in a form that means the same from any working directory."""
        if not self._known:
            return list(self._entries)
        meant = {typed: every[0] for typed, every in self._readings.items() if every[0] != _plain(typed)}
        return [meant.get(typed, typed) for typed in self._entries]

    def match(self, *paths: str) -> bool:
        names = list(_with_folders(paths))
        return not self._exact.isdisjoint(names) or bool(self._globs and self._globs.matching(names))

    def entries_matching(self, *paths: str) -> list[str]:
        """The entries that match any of the paths, as they were typed."""
        names = list(_with_folders(paths))
        return self.entries_naming(*names, *(self._globs.matching(names) if self._globs else ()))

    def entries_naming(self, *names: str) -> list[str]:
        """The entries that are exactly one of these names, rather than a glob or a folder that covers it."""
        return list(dict.fromkeys(typed for name in names for typed in self._typed.get(name, ())))

    @cached_property
    def _typed(self) -> dict[str, list[str]]:
        typed: dict[str, list[str]] = {}
        for entry, readings in self._readings.items():
            for reading in readings:
                typed.setdefault(reading, []).append(entry)
        return typed

    def complaints(self, flag: str, names: Collection[str], what: str) -> Iterator[str]:
        """A warning for each entry that matches none of the names."""
        known = Names(names if self else ())
        matched = known.matched_by(self._exact)
        unmatched = [typed for typed, readings in self._readings.items() if typed and matched.isdisjoint(readings)]
        for number, typed in enumerate(unmatched):
            complaint = f"{flag} {typed} matches {what}"
            if number < _MOST_SUGGESTIONS and (nearest := known.nearest(self._readings[typed][-1])):
                complaint += f"; the nearest source is {nearest}"
            yield complaint


def patterns_in(given: Sequence[str], root: AnyPath, listing: Sequence[Entry]) -> tuple[str, ...]:
    return expand_lists(given, (root / entry.file for entry in listing))


def require_lists(option: str, patterns: Sequence[str], listing: Sequence[Entry]) -> None:
    """Refuses a missing list file, which would silently match nothing, unless recordings have its suffix too."""
    is_of_recordings = cache(lambda suffix: any(suffix in entry.id for entry in listing))
    for pattern in patterns:
        suffix = _LIST_FILE.search(pattern)
        is_missing = suffix and not _is_glob(pattern) and not os.path.isfile(pattern)  # noqa: PTH113 - never raises
        if suffix and is_missing and not is_of_recordings(suffix[0]):
            raise ConversionError(
                f"{flag(option)} {pattern}: there is no such list file in {Path.cwd()}. "
                "Check its path, or give the globs themselves"
            )


class Selection(PickledOnce):
    """`listing` settles what each entry of `--include` and `--exclude` means, by the names that it has."""

    def __init__(self, options: InputOptions, root: AnyPath, listing: Sequence[Entry] = ()) -> None:
        include, exclude = (patterns_in(one, root, listing) for one in (options.include, options.exclude))
        known = Names(name for entry in listing if include or exclude for name in names_of(entry.id, entry.path))
        self._include, self.exclude = Patterns(include, root, known), Patterns(exclude, root, known)
        self.options = replace(options, include=self._include.understood(), exclude=self.exclude.understood())
        self.splits = sorted({entry.split for entry in listing})
        self._root = root
        if options.val_fraction and self.splits not in (["train"], []):
            found = ", ".join(self.splits)
            raise ConversionError(f"--val-fraction needs a source with only `train`; this one has {found}")

    def reason_to_skip(self, entry: Entry, default_split: str | None = None) -> str | None:
        """Why an episode is left out unread, if it is. `default_split` counts only where there are several."""
        wanted = self.options.split or (default_split if len(self.splits) > 1 else None) or "all"
        if self.options.val_fraction and wanted == "val":
            wanted = "train"  # of which `reason_to_leave_side` takes that side
        if self.splits and wanted not in ("all", *self.splits):
            choices = ", ".join(self.splits)
            raise ConversionError(f"{self._root} has no split {wanted!r}; pass --split with one of: {choices}")
        if wanted not in (entry.split, "all"):
            return f"split {entry.split} left out"
        if entry.number < self.options.start_episode:
            return "before --start-episode"
        if entry.path is not None and self.is_excluded(entry.id, entry.path):
            return EXCLUDED
        return DROPPED_BY_HAND if entry.by_hand and entry.by_hand.is_dropped else entry.absent

    @property
    def takes_one_side(self) -> bool:
        """Whether the sides of `--val-fraction` must be known before anything is converted."""
        return bool(self.options.val_fraction) and self.options.split in (TRAIN, VAL)

    def reason_to_leave_side(self, side: str) -> str | None:
        return f"split {side} left out" if self.takes_one_side and self.options.split != side else None

    def is_excluded(self, name: str, path: str | None = None) -> bool:
        """Whether `--include` or `--exclude` leaves out the episode with this id and this recording's path."""
        return self.is_unwanted(name, path) or not self.is_included(name, path)

    def is_included(self, name: str, path: str | None) -> bool:
        return not self._include or self._include.match(*names_of(name, path))

    def is_unwanted(self, name: str, path: str | None = None) -> bool:
        """Whether `--exclude` names the episode. One that `--include` merely omits is not unwanted."""
        return bool(self.exclude) and self.exclude.match(*names_of(name, path))

    def idle_patterns(self, paths: dict[str, str | None]) -> list[str]:
        """A warning for each entry that matches nothing. `paths` has each episode's, by id, or None if unknown."""
        names = [name for item in paths.items() for name in names_of(*item)]
        what = "no episode" if all(paths.values()) else "no episode that was read"
        return [
            *self._include.complaints("--include", names, what),
            *self.exclude.complaints("--exclude", names, what),
        ]


class Rounds:
    """Hands out as many episodes as `--limit` still lacks, so that others take the place of those that are left out.

    The caller takes all of each round, and adds those that it keeps to `kept`.
    """

    def __init__(self, entries: Iterable[Entry], limit: int | None) -> None:
        self.kept = 0.0  # an estimate, if the caller reads only a sample
        self.rest = iter(entries)
        self._limit = limit

    def __iter__(self) -> Iterator[Iterable[Entry]]:
        if self._limit is None:
            yield self.rest
            return
        while (missing := round(self._limit - self.kept)) > 0 and (entries := list(islice(self.rest, missing))):
            yield entries
