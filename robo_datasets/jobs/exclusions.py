"""What `--exclude` has named stays out of OUT: under any name, with or without its recording, until `--restore`.

A run without `--append` gives OUT what its own command says of the input, so there an exclusion outlasts its flag only
while its recording is away.
"""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from robo_datasets.core.dataset import Dataset
from robo_datasets.core.identity import take_of
from robo_datasets.core.selection import EXCLUDED, Names, Patterns, names_of, patterns_in
from robo_datasets.core.source import Entry
from robo_datasets.errors import ConversionError
from robo_datasets.jobs import format_3
from robo_datasets.jobs.ledger import Conversion, Ledger
from robo_datasets.jobs.manifest import Aside
from robo_datasets.jobs.receipt import Recording, signature
from robo_datasets.jobs.succession import Successor
from robo_datasets.options import RunOptions

_FIRST_SHELF = "appended_1/"  # names the first of several episodes that have one name, which lies on no shelf


def _plain_names(recording: Recording) -> list[str]:
    return names_of(recording.entry.id, recording.path)


def _full_names(recording: Recording) -> list[str]:
    """The names that tell an episode from its namesakes. No glob matches them, or it would match parent folders."""
    entry = recording.entry
    paths = [f"{entry.input}/{name}" for name in _plain_names(recording)] if entry.input else []
    from_here = [os.path.relpath(path) for path in paths if path.startswith("/")]
    return [(entry.shelf or _FIRST_SHELF) + entry.id, *paths, *from_here]


def _is_named_by(patterns: Patterns, recording: Recording) -> bool:
    return bool(patterns) and bool(
        patterns.match(*_plain_names(recording)) or patterns.entries_naming(*_full_names(recording))
    )


def _as_placed(one: Conversion) -> Recording:
    return replace(one.recording, entry=replace(one.recording.entry, shelf=one.entry.shelf))


def _is_same(first: Recording, second: Recording) -> bool:
    """Compares by identity, but equal footage with another task and in another place is another episode.

    A take also stands for its parts in an export.
    """
    is_in_its_place = first.entry.id == second.entry.id and first.entry.input in ("", second.entry.input)
    if not (first.content and second.content):
        if not (first.old_hash and second.old_hash):
            return is_in_its_place
        is_same_file = format_3.file_stamp(first.entry) == format_3.file_stamp(second.entry)
        return first.old_hash == second.old_hash and (is_in_its_place or is_same_file)
    is_exported = first.content.footage != second.content.footage
    is_alike = is_exported or is_in_its_place or first.content.texts == second.content.texts
    return first.content.identity in (second.content.identity, take_of(second.content.identity)) and is_alike


class _Index:
    """Finds the recordings for which `_is_same` holds, without comparing with every one."""

    def __init__(self, recordings: Mapping[str, Recording]) -> None:
        self._recordings, self._keys = recordings, defaultdict[str, list[str]](list)
        for key, one in recordings.items():
            for mark in self._marks(one):
                self._keys[mark].append(key)

    @staticmethod
    def _marks(one: Recording) -> Iterator[str]:
        return filter(None, (one.content.identity if one.content else None, one.old_hash, one.entry.id))

    def same_as(self, other: Recording) -> list[str]:
        marks = [*self._marks(other), *([take_of(other.content.identity)] if other.content else [])]
        keys = dict.fromkeys(key for mark in marks for key in self._keys.get(mark, ()))
        return [key for key in keys if _is_same(self._recordings[key], other)]


@dataclass
class Verdict:
    excluded: dict[str, Recording]  # to remember, by signature
    dropped: set[str] = field(default_factory=set)  # the keys of the conversions that must not be in OUT
    restored: set[str] = field(default_factory=set)  # the keys of the dropped conversions that may come back


class Exclusions:
    def __init__(self, ledger: Ledger, dataset: Dataset, listing: Sequence[Entry], run: RunOptions) -> None:
        self._ledger, self._selection = ledger, dataset.selection
        self.restore = Patterns(patterns_in(run.restore, dataset.source.root, listing), dataset.source.root, Names(()))
        self._listing, self._listed = listing, set(map(signature, listing))
        earlier = [*ledger.excluded, *self._of_old_listing()]
        self._earlier = {signature(one.entry): one for one in earlier if not _is_named_by(self.restore, one)}
        self._binding = {key: one for key, one in self._earlier.items() if run.append or self._is_flagged(one)}
        self._converted = {signature(one.entry) for one in (*ledger.held, *ledger.aside)}
        self._away = {key: one for key, one in self._binding.items() if key not in self._listed}
        self._away_by_place = {(one.entry.input, one.entry.id): key for key, one in self._away.items()}
        self._away_by_file = {format_3.file_stamp(one.entry): key for key, one in self._away.items() if one.entry.size}

    def _of_old_listing(self) -> Iterator[Recording]:
        """Before state format 4, an episode that was never converted left no trace but the pattern."""
        published = self._ledger.published
        if not (published and published.is_before_format_4):
            return iter(())
        known = {signature(one.entry) for one in self._ledger.held}
        known |= {signature(one.entry) for one in self._ledger.excluded}
        unknown = (one for one in self._listing if one.input in published.origin.folder and signature(one) not in known)
        return format_3.excluded_by(published, (Recording(one, "", one.path) for one in unknown))

    def _is_flagged(self, recording: Recording) -> bool:
        patterns = self._selection.exclude
        return bool(patterns) and bool(patterns.match(*_plain_names(recording)) or self._names_in_full(recording))

    def _names_in_full(self, recording: Recording) -> set[str]:
        """A path from the input comes before the same text as a path from the working directory."""
        return set(self._selection.exclude.entries_naming(*_full_names(recording))) - self._naming_the_input

    @cached_property
    def _naming_the_input(self) -> set[str]:
        patterns = self._selection.exclude
        return {typed for one in self._listing for typed in patterns.entries_naming(*names_of(one.id, one.path))}

    def resembled(self, entry: Entry) -> str | None:
        """The signature of an excluded episode that has this one's place, or its file's size and time."""
        if not self._away or signature(entry) in self._converted:
            return None
        return self._away_by_place.get((entry.input, entry.id)) or self._away_by_file.get(format_3.file_stamp(entry))

    def skips(self, entry: Entry) -> bool:
        """Whether it stays out unread. A resemblance must do where the excluded episode was never read."""
        if not self._binding:
            return False
        resembled = self.resembled(entry)
        return signature(entry) in self._binding or (resembled is not None and not self._away[resembled].content)

    def names(self, entry: Entry, path: str | None) -> bool:
        """Whether it is an exclusion, and not `--include`, that leaves out an episode of the input."""
        return entry.absent == EXCLUDED or self._selection.is_unwanted(entry.id, path) or self.skips(entry)

    def is_remembered(self, entry: Entry) -> bool:
        """Whether a run has excluded it before, and so has tried to read it."""
        is_old = self._ledger.published is not None and self._ledger.published.is_before_format_4
        return signature(entry) in self._earlier and not is_old

    def known(self) -> dict[str, Recording]:
        """What is known of episodes without reading them, by signature."""
        converted = {signature(one.entry): _as_placed(one) for one in (*self._ledger.aside, *self._ledger.held)}
        return converted | self._earlier

    def verdict(
        self, named: Sequence[Recording], present: Sequence[Conversion], successors: Mapping[str, Successor]
    ) -> Verdict:
        """`named` are the input's episodes for which `names` holds."""
        ledger, verdict = self._ledger, Verdict(dict(self._earlier))
        conversions = [*ledger.held, *ledger.aside]
        known = [one for one in conversions if ledger.reasons.get(one.key) != Aside.SUPERSEDED]
        verdict.restored = {one.key for one in known if _is_named_by(self.restore, _as_placed(one))}
        if not (verdict.excluded or named or self._selection.exclude):
            return verdict
        absent = [one for one in known if signature(one.entry) not in self._listed and one.key not in successors]
        self._lift(verdict, named, present)
        self._add_named(verdict, named, absent)
        for one in self._flagged_among(known):
            verdict.excluded[signature(one.entry)] = _as_placed(one)
        verdict.dropped |= {one.key for one in (*conversions, *present) if signature(one.entry) in verdict.excluded}
        self._follow_renames(verdict, present, successors)
        return verdict

    def _lift(self, verdict: Verdict, named: Sequence[Recording], present: Sequence[Conversion]) -> None:
        """Ends the exclusions of recordings that are in the input of a run without `--append`, and not named now."""
        loose = {key: one for key, one in self._earlier.items() if key not in self._binding}
        index = _Index({key: one for key, one in loose.items() if key not in self._listed})
        back = {key for one in present if loose for key in index.same_as(one.recording)} | (loose.keys() & self._listed)
        for key in back - {signature(one.entry) for one in named}:
            del verdict.excluded[key]

    def _add_named(self, verdict: Verdict, named: Sequence[Recording], absent: Sequence[Conversion]) -> None:
        """Excludes the named recordings. One that was touched or renamed takes its earlier conversion with it."""
        earlier = _Index({key: one for key, one in self._earlier.items() if key not in self._listed})
        conversions = _Index({one.key: one.recording for one in absent} if named else {})
        for one in named:
            if (own := signature(one.entry)) not in self._earlier:
                before = earlier.same_as(one) or list(filter(None, [self.resembled(one.entry)] * self.skips(one.entry)))
                for key in before[:1]:
                    verdict.excluded.pop(key, None)
                if not before and own not in self._converted:
                    verdict.dropped.update(conversions.same_as(one)[:1])
            verdict.excluded[own] = one

    def _flagged_among(self, known: Sequence[Conversion]) -> Iterator[Conversion]:
        """The conversions that `--exclude` names.

        A name means one episode: the input's, or else the one that it has excluded before, or else one in OUT.
        """
        if not (patterns := self._selection.exclude):
            return
        of_earlier = (patterns.entries_naming(*_plain_names(one)) for one in self._earlier.values())
        settled = self._naming_the_input.union(*of_earlier)
        bearers: dict[str, dict[tuple[str, str], Conversion]] = defaultdict(dict)
        for one in known:
            names = _plain_names(one.recording)
            by_name = patterns.entries_naming(*names)
            is_in_full = self._names_in_full(_as_placed(one))
            if is_in_full or set(patterns.entries_matching(*names)) - settled.intersection(by_name):
                yield one
            for typed in set(by_name) - settled:
                bearers[typed][one.entry.input, one.entry.shelf] = one
        for typed, several in bearers.items():
            if len(several) > 1:
                choices = [f"{_full_names(_as_placed(one))[0]} (from {one.entry.input})" for one in several.values()]
                raise ConversionError(
                    f"--exclude {typed} names {len(several)} episodes that were converted earlier; "
                    f"give the one that you mean: {', or '.join(choices)}"
                )

    def _follow_renames(
        self, verdict: Verdict, present: Sequence[Conversion], successors: Mapping[str, Successor]
    ) -> None:
        """An excluded episode that was converted under another name stays out. Its twin that was kept stays in."""
        ledger = self._ledger
        kept = {one.key for one in ledger.held} | {key for key, why in ledger.reasons.items() if why == Aside.GONE}
        kept -= verdict.dropped
        kept |= {successor.conversion.key for key, successor in successors.items() if key in kept}
        away = _Index({key: one for key, one in verdict.excluded.items() if key not in self._listed})
        for one in present:
            if one.key not in kept and (keys := away.same_as(one.recording)):
                verdict.excluded.pop(keys[0], None)
                verdict.excluded[signature(one.entry)] = one.recording
                verdict.dropped.add(one.key)

    def idle_patterns(self, paths: Mapping[str, str | None], dropped: Sequence[str]) -> Iterator[str]:
        """A warning for each pattern that names nothing. `paths` has those of the input's episodes, by id.

        `dropped` are the names of those that were dropped by hand.
        """
        ledger = self._ledger
        known = [*map(_as_placed, (*ledger.held, *ledger.aside)), *ledger.excluded]
        has_patterns = self._selection.exclude or self.restore
        full: dict[str, str | None] = {name: name for one in known if has_patterns for name in _full_names(one)}
        earlier = {one.entry.id: one.path or one.entry.id for one in known}
        exact = [name for name in full if self._selection.exclude.entries_naming(name)]
        yield from self._selection.idle_patterns({**earlier, **paths} | {name: name for name in exact})
        names = [*full, *dropped, *(name for one in known for name in _plain_names(one))] if self.restore else []
        yield from self.restore.complaints("--restore", names, "no episode that OUT has had")
