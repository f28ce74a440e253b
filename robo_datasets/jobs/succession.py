"""Which of this run's conversions takes the place of an earlier one, so that no episode is there twice.

Only equal content makes that certain. Any other match lets the new one take the old one's place, and no more.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from robo_datasets.jobs import format_3
from robo_datasets.jobs.ledger import Conversion
from robo_datasets.jobs.receipt import signature


class Successor(NamedTuple):
    conversion: Conversion
    is_certain: bool  # it is of the same recording, so the old conversion may be deleted


def same_episode(one: Conversion) -> Hashable:
    """Equal for the same numbers, frames and tasks, to which the same was done. None if that is not known."""
    content = one.recording.content
    return content and (content.footage, content.texts, one.entry.edits, one.entry.cut, one.entry.result)


def _same_episode_and_name(one: Conversion) -> Hashable:
    return (episode := same_episode(one)) and (episode, one.entry.id)


def _same_recording(one: Conversion) -> Hashable:
    """Equal for the same recording, even if a user's function now makes something else of it, or it is cut anew."""
    content = one.recording.content
    return content and (content.footage, content.texts, one.entry.edits)


def _same_recording_and_cut(one: Conversion) -> Hashable:
    return (recording := _same_recording(one)) and (recording, one.entry.cut)


def _same_footage_in_its_place(one: Conversion) -> Hashable:
    content = one.recording.content
    return content and (content.footage, one.entry.input, one.entry.id)


def _relabelled(one: Conversion) -> Hashable:
    """A recording whose own task, or whose sidecar, was corrected."""
    return (footage := _same_footage_in_its_place(one)) and (footage, one.entry.edits)


def _untouched(one: Conversion) -> Hashable:
    """The same files or the same item, which a user's `load` now reads as something else."""
    return one.recording.content and (signature(one.entry), one.entry.edits)


class _Rule(NamedTuple):
    mark: Callable[[Conversion], Hashable]
    is_certain: bool = False
    allows_new_name: bool = False  # so it holds only if the old name is not there any more


_CERTAIN = (
    _Rule(_same_episode_and_name, is_certain=True),
    _Rule(same_episode, is_certain=True, allows_new_name=True),
)
# `--append` deletes nothing that differs, and keeps what other edits of its input made, since it may be meant to.
_WHEN_APPENDING = (*_CERTAIN, _Rule(_relabelled), _Rule(_same_recording, allows_new_name=True), _Rule(_untouched))
_WHEN_FOLLOWING = (
    *_CERTAIN,
    _Rule(_same_recording_and_cut, is_certain=True, allows_new_name=True),
    _Rule(_relabelled),
    _Rule(_same_recording, allows_new_name=True),
    _Rule(_untouched),
    _Rule(_same_footage_in_its_place),
)


def redundant(unpublished: Sequence[Conversion], others: Sequence[Conversion]) -> Iterator[Conversion]:
    """The conversions that a killed or refused run made of a recording that has another conversion."""
    for mark in (_relabelled, _untouched) if unpublished else ():
        taken = set(map(mark, others))
        for one in unpublished:
            if mark(one) and mark(one) in taken:
                yield one
            taken.add(mark(one))


class Succession:
    """Gives each newcomer to one earlier conversion at most.

    `is_left_out` tells whether a conversion's untouched recording is still in the input. `are_alike` compares two
    conversions themselves, for those that do not know their recording's content.
    """

    def __init__(
        self,
        newcomers: Iterable[Conversion],
        is_left_out: Callable[[Conversion], bool],
        are_alike: Callable[[Conversion, Conversion], bool],
        *,
        append: bool,
    ) -> None:
        self._free = {one.key: one for one in newcomers}
        self._is_left_out, self._are_alike, self._append = is_left_out, are_alike, append
        self.successors: dict[str, Successor] = {}  # by the key of the earlier conversion

    def match(self, earlier: Sequence[Conversion]) -> None:
        for rule in _WHEN_APPENDING if self._append else _WHEN_FOLLOWING:
            waiting = [one for one in earlier if one.key not in self.successors and rule.mark(one)]
            by_mark = self._free_by(rule.mark) if waiting else {}
            for old in waiting:
                if not (rule.allows_new_name and self._is_left_out(old)) and (new := by_mark.get(rule.mark(old))):
                    self._take(old, new.pop(0), is_certain=rule.is_certain)
        self._match_unidentified([one for one in earlier if not one.recording.content])

    def _free_by(self, mark: Callable[[Conversion], Hashable]) -> dict[Hashable, list[Conversion]]:
        found = defaultdict(list)
        for one in self._free.values():
            found[mark(one)].append(one)
        return found

    def _take(self, old: Conversion, new: Conversion, *, is_certain: bool) -> None:
        self.successors[old.key] = Successor(self._free.pop(new.key), is_certain)

    def _match_unidentified(self, earlier: list[Conversion]) -> None:
        """Matches conversions from before state format 4: by their bytes, or else by the file's size and time."""
        if not earlier:
            return
        by_hash = self._free_by(lambda one: one.recording.old_hash)
        by_name, by_number = self._free_by(lambda one: one.entry.id), self._free_by(lambda one: one.entry.number)

        def candidates(old: Conversion, *, renamed: bool) -> Iterator[Conversion]:
            if old.key in self.successors or (renamed and self._is_left_out(old)):
                return iter(())
            if not (old_hash := old.recording.old_hash):  # state format 1 knew only its name, or only its number
                return iter(by_name[old.entry.id] if old.entry.file else by_number[old.entry.number])
            namesakes = (
                new
                for new in by_name[old.entry.id]
                if new.recording.old_hash == old_hash or signature(new.entry) == signature(old.entry)
            )
            return iter(by_hash[old_hash]) if renamed else namesakes

        for renamed in (False, True):
            for old in earlier:
                for new in (one for one in candidates(old, renamed=renamed) if one.key in self._free):
                    is_alike = self._are_alike(old, new)
                    if is_alike or self._is_same_file(old, new):
                        self._take(old, new, is_certain=is_alike)
                        break

    def _is_same_file(self, old: Conversion, new: Conversion) -> bool:
        is_edited_alike = not (self._append and new.entry.edits)
        return is_edited_alike and format_3.file_stamp(old.entry) == format_3.file_stamp(new.entry)
