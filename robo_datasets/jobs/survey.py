"""Finds the fields that a source's episodes share, before any picture is encoded."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cache

from robo_datasets.core.episode import Episode, short_name
from robo_datasets.core.fields import ANY, Fields, common_fields, disagreement, fields_of
from robo_datasets.core.source import Entry, Source
from robo_datasets.jobs.console import Console
from robo_datasets.jobs.convert import BEYOND_LIMIT, Converter
from robo_datasets.jobs.ledger import fields_from_json
from robo_datasets.jobs.staging import Receipt, Stage, Written
from robo_datasets.jobs.summary import Failure
from robo_datasets.jobs.tasks import EpisodeTask, failure

VOTERS_BEYOND_LIMIT = 32  # so that the majority is not that of the first few episodes


def needs_survey(declared: Fields | None) -> bool:
    return declared is None or any(ANY in field.shape for field in declared.values())


def with_found_shapes(declared: Fields | None, found: Fields) -> Fields:
    """The declared fields, which know their own types best, with the sizes that they leave open."""
    if not declared:
        return found
    return {key: replace(field, shape=found.get(key, field).shape) for key, field in declared.items()}


@dataclass(frozen=True)
class NoteFields:
    """Stands in for a target's `convert`, and writes nothing."""

    source: Source

    def __call__(self, episode: Episode, stage: Stage) -> Iterator[Written]:
        kept = next(self.source.curate(episode))
        yield stage.written(len(kept), fields=json.dumps({key: astuple(one) for key, one in fields_of(kept).items()}))


def noted_fields(receipt: Receipt) -> Fields:
    return _parsed(receipt.episodes[0].facts["fields"])


@cache  # most episodes have the same, and then share one object
def _parsed(text: str) -> Fields:
    return fields_from_json(json.loads(text))


def majority(found: Sequence[Fields], is_optional: Callable[[str], bool]) -> Fields:
    kinds = {id(fields): fields for fields in found}
    return common_fields(list(kinds.values()), is_optional, list(Counter(map(id, found)).values()))


def vote(groups: Sequence[Sequence[Fields]], limit: int | None, is_optional: Callable[[str], bool]) -> Fields:
    """What most episodes have, but no optional field that only those beyond the limit of their group have."""
    common = majority([fields for group in groups for fields in group], is_optional)
    if limit is None:
        return common
    fitting = [[fields for fields in group if not disagreement(fields, common, is_optional)] for group in groups]
    taken = [fields for group in fitting for fields in group[:limit]]
    return majority(taken, is_optional) if taken else common


def further_optional(found: Fields, common: Fields, is_optional: Callable[[str], bool]) -> list[str]:
    """Fields that an episode may lack, and that this one has although the dataset does not."""
    return sorted(key for key in found.keys() - common.keys() if is_optional(key))


def misfit(found: Fields, common: Fields, is_optional: Callable[[str], bool]) -> str | None:
    further = further_optional(found, common, is_optional)
    return disagreement({key: one for key, one in found.items() if key not in further}, common, is_optional)


class Survey:
    """Reads episodes for their fields, and then lets only those be converted that fit."""

    def __init__(self, task: EpisodeTask, converter: Converter) -> None:
        self._task, self._converter, self._is_optional = task, converter, task.source.is_optional
        self._found: dict[str, Fields | str | Failure] = {}  # by id: the fields, or why it is left out
        self.failed: set[str] = set()  # files
        self.further: dict[str, list[str]] = {}  # by id: a warning for each field that the dataset has no place for

    def read(self, groups: list[list[Entry]], limit: int | None) -> list[list[Fields]]:
        """The fields of enough episodes of each group, in source order."""
        found = (self._read(entries, limit, self._converter.console) for entries in groups)
        return [fields for fields in found if fields]

    def _read(self, entries: list[Entry], limit: int | None, console: Console) -> list[Fields]:
        reader = replace(self._converter, console=console, left_out=[])
        kept = reader.run("Reading", self._task, entries, limit and limit + VOTERS_BEYOND_LIMIT)
        self._found |= {entry.id: reason for entry, reason in reader.left_out if reason != BEYOND_LIMIT}
        self._found |= {one.entry.id: noted_fields(one.receipt) for one in kept}
        self.failed |= {entry.file for entry, reason in reader.left_out if isinstance(reason, Failure)}
        return [noted_fields(one.receipt) for one in sorted(kept, key=lambda one: one.entry.number)]

    def fits(self, entry: Entry, common: Fields) -> bool:
        found = self._found.get(entry.id, "")
        return not isinstance(found, str | Failure) and not misfit(found, common, self._is_optional)

    def admit(self, common: Fields, entries: list[Entry]) -> list[Entry]:
        """Those that fit. The others are filtered, or fail."""
        if unread := [entry for entry in entries if entry.id not in self._found]:
            self._read(unread, None, Console(quiet=True))
        admitted = []
        for entry in entries:
            found = self._found[entry.id]
            if isinstance(found, str | Failure):
                self._converter.left_out.append((entry, found))
            elif found != common and (problem := misfit(found, common, self._is_optional)):
                self._converter.left_out.append((entry, failure(self._task.source, entry, problem)))
            else:
                admitted.append(entry)
                if further := further_optional(found, common, self._is_optional):
                    self.further[entry.id] = [
                        f"{short_name(key)} left out: earlier episodes lack it" for key in further
                    ]
        return admitted
