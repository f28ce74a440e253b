"""The look at the episodes before any picture is encoded: do the options suit them, and what do they share?"""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

from robo_datasets.core.dataset import Dataset, failure_of
from robo_datasets.core.episode import OBSERVATION, Episode, short_name
from robo_datasets.core.failure import Failure
from robo_datasets.core.fields import TEXT, Fields, fields_from_json, fields_of, fields_to_json, metadata_field
from robo_datasets.core.identity import digest_of_results
from robo_datasets.core.parts import own_metadata
from robo_datasets.core.quota import BEYOND_QUOTA, Quota, noted_task
from robo_datasets.core.selection import BEYOND_LIMIT
from robo_datasets.core.source import Entry
from robo_datasets.core.survey import VOTERS_BEYOND_LIMIT, common_fields, disagreement, further_optional, misfit, vote
from robo_datasets.core.transform import Spec, Transform, apply_all
from robo_datasets.errors import BadEpisode, ConversionError, Filtered
from robo_datasets.jobs.convert import Convert, Converter, EpisodeTask
from robo_datasets.jobs.ledger import Conversion, Ledger
from robo_datasets.jobs.receipt import Receipt, Structure, signature
from robo_datasets.jobs.summary import Console
from robo_datasets.jobs.target import Stage, Written
from robo_datasets.options import flag
from robo_datasets.transforms.rules import around_rules

_FIRST_LOOK = 32

MakeTask = Callable[[Convert, str], EpisodeTask]  # the text keeps its receipts apart from other tasks'


def _ever_more(entries: list[Entry]) -> Iterator[list[Entry]]:
    """The entries in ever larger groups, since an option that is right suits one of the first few."""
    start = 0
    while start < len(entries):
        stop = _FIRST_LOOK + 4 * start
        yield entries[start:stop]
        start = stop


def _count_matches(steps: Sequence[Transform], episode: Episode, _stage: Stage) -> list[Written]:
    with suppress(Filtered, BadEpisode):  # what side files know is counted before any rule can leave it out
        list(around_rules(steps)[1](episode))
    return []


def require_matches(dataset: Dataset, entries: list[Entry], converter: Converter, make_task: MakeTask) -> None:
    """Refuses a side file that matches no episode."""
    unmatched = set(dataset.spec.files)
    task = make_task(partial(_count_matches, dataset.bound_steps), "matches")
    probe = replace(converter, left_out=[], counters={})
    for some in _ever_more(entries):
        if not unmatched:
            return
        probe.run("Matching", task, some)
        unmatched -= {option for found in probe.counters.values() for option, outcome in found if outcome == "matched"}
    if probe.counters and unmatched:
        option = min(unmatched)
        raise ConversionError(
            f"{flag(option)} {getattr(dataset.options, option)} matches none of the {len(probe.counters)} episodes; "
            "is it for another release of the dataset?"
        )


def _count_cameras(episode: Episode, stage: Stage) -> list[Written]:
    return [stage.written(len(episode), cameras=len(episode.cameras))]


def require_a_camera(dataset: Dataset, entries: list[Entry], converter: Converter, make_task: MakeTask) -> None:
    """Refuses a `--cameras` that names only optional cameras, if no episode has any of them."""
    wanted = dataset.options.cameras
    if not wanted or not all(dataset.info.is_optional(OBSERVATION + name) for name in wanted):
        return
    probe, read = replace(converter, left_out=[], counters={}), 0
    for some in _ever_more(entries):
        kept = probe.run("Looking for cameras", make_task(_count_cameras, "cameras"), some)
        if any(one.receipt.episodes[0].facts["cameras"] for one in kept):
            return
        read += len(kept)
    if read:
        raise ConversionError(
            f"--cameras names {', '.join(wanted)}, and none of the {read} episodes has such a camera; "
            "`robo-datasets inspect` shows their names"
        )


def note_task(dataset: Dataset, episode: Episode, stage: Stage) -> list[Written]:
    first = next(dataset.transformed(episode))
    return [stage.written(len(first), task=first.task)]


def within_quota(
    entries: list[Entry], task: EpisodeTask, converter: Converter, held: Sequence[Conversion]
) -> list[Entry]:
    """The entries that `--max-per-task` admits, in source order. The episodes that must stay in OUT count first."""
    quota = Quota(task.dataset.options.max_per_task, (noted_task(one.receipt.counters) for one in held))
    staying, admitted = {signature(one.entry) for one in held}, []
    for one in sorted(converter.run("Reading tasks", task, entries), key=lambda one: one.entry.number):
        if signature(one.entry) in staying or quota.admits(one.receipt.episodes[0].facts["task"]):
            admitted.append(one.entry)
        else:
            converter.left_out.append((one.entry, BEYOND_QUOTA))
    return admitted


def _note_episode(dataset: Dataset, whole: Dataset, needs: "Needs", episode: Episode, stage: Stage) -> list[Written]:
    """Stands in for a target's `convert`, and writes nothing."""
    first, *others = parts = list(dataset.transformed(episode))
    facts, later = {}, whole.bound_steps[len(dataset.steps) :]
    if Spec.of(later).functions:  # a filter after the profile
        list(apply_all(later, parts))
    if needs.fields:
        fields = fields_of(first)
        for other in others:
            if problem := disagreement(fields_of(other), fields, lambda _: False):
                raise BadEpisode(f"its parts differ: in {other.id}, {problem}")
        facts["fields"] = json.dumps(fields_to_json(fields))
    if needs.fields and dataset.info.is_users:
        metadata = {name: metadata_field(value) for name, value in own_metadata(first).items()}
        facts["metadata"] = json.dumps(fields_to_json(metadata), sort_keys=True)
    if needs.results:
        facts["result"] = digest_of_results(parts, before_task_edits=not dataset.info.history.may_override_task_edits)
    return [stage.written(len(first), **facts)]


def noted_fields(receipt: Receipt, kind: str = "fields") -> Fields:
    return _parsed(receipt.episodes[0].facts.get(kind, "{}"))


@cache  # most episodes have the same, and then share one object
def _parsed(text: str) -> Fields:
    return fields_from_json(json.loads(text))


def _common_metadata(found: Sequence[Fields], declared: Fields) -> Fields:
    """Every name that any episode has, by its RLDS path. Whole numbers beside fractions are stored as those."""
    common = common_fields(found, lambda _: True)
    for fields in {id(fields): fields for fields in found}.values():
        for name, one in fields.items():
            if one.dtype == "float64" and common[name].dtype != TEXT and one.shape == common[name].shape:
                common[name] = one
    return {f"episode_metadata/{name}": one for name, one in common.items() if name not in declared}


class Needs(NamedTuple):
    """What must be known of each episode before it is converted."""

    fields: bool
    results: bool  # what the user's functions make of it, since only that tells whether a conversion still holds
    identity: bool


class Survey:
    """Reads episodes for what a job `needs`, and then lets only those be converted that fit."""

    def __init__(
        self,
        dataset: Dataset,
        whole: Dataset,
        converter: Converter,
        make_task: MakeTask,
        needs: Needs,
        *,
        is_shared: bool,
    ) -> None:
        """`whole` has the steps that need the common fields too.

        `is_shared` says that other runs may survey the same episodes meanwhile.
        """
        self._dataset, self._converter, self._is_optional = dataset, converter, dataset.info.is_optional
        title = "survey" + " of results" * needs.results + " with identities" * needs.identity
        task = make_task(partial(_note_episode, dataset, whole, needs), title)
        self._task = replace(task, shares_receipts=is_shared, identifies=needs.identity)
        self._results: dict[str, str] = {}  # by id
        self._found: dict[str, Fields | str | Failure] = {}  # by id: the fields, or why it is left out
        self._metadata: list[Fields] = []
        self._failed_files: set[str] = set()
        self.further: dict[str, list[str]] = {}  # by id: a warning for each field that the dataset has no place for

    def structure(
        self, groups: list[list[Entry]], traits: dict[str, Any], ledger: Ledger, *, append: bool
    ) -> Structure:
        """The input's structure, unless episodes must stay that cannot be converted again."""
        limit, old = self._dataset.options.limit, ledger.structure
        found = [fields for group in groups if (fields := self._read(group, limit, self._converter.console))]
        if append and old:
            return self._structure_of_gone([entry for group in groups for entry in group], traits, ledger) or old
        is_needed = not found or any(one.entry.file in self._failed_files for one in ledger.held)
        if old and old.traits == traits and is_needed:
            return old
        if not found:
            return Structure(traits)
        metadata = _common_metadata(self._metadata, self._dataset.info.metadata)
        return Structure(traits, vote(found, limit, self._is_optional), metadata)

    def _structure_of_gone(self, entries: list[Entry], traits: dict[str, Any], ledger: Ledger) -> Structure | None:
        """The structure of the episodes that `--append` brings back, if all in OUT can be converted to it."""
        listed = {signature(entry): entry for entry in entries}
        listed_at_all = {*listed, *(signature(entry) for entry, _ in self._converter.left_out)}
        gone = [one.conditions.structure for one in ledger.aside if signature(one.entry) not in listed_at_all]
        if not (gone := [structure for structure in gone if structure.traits == traits]):
            return None
        key = Counter(structure.key for structure in gone).most_common(1)[0][0]
        structure = next(structure for structure in gone if structure.key == key)
        held = [listed.get(signature(one.entry)) for one in ledger.held]
        return structure if all(entry and self._fits(entry, structure.surveyed) for entry in held) else None

    def _read(self, entries: list[Entry], limit: int | None, console: Console) -> list[Fields]:
        """The fields of enough episodes, in source order."""
        reader = replace(self._converter, console=console, left_out=[])
        kept = reader.run("Reading", self._task, entries, limit and limit + VOTERS_BEYOND_LIMIT)
        kept.sort(key=lambda one: one.entry.number)
        self._found |= {entry.id: reason for entry, reason in reader.left_out if reason != BEYOND_LIMIT}
        self._found |= {one.entry.id: noted_fields(one.receipt) for one in kept}
        self._results |= {one.entry.id: one.receipt.episodes[0].facts.get("result", "") for one in kept}
        self._metadata += [noted_fields(one.receipt, "metadata") for one in kept]
        self._failed_files |= {entry.file for entry, reason in reader.left_out if isinstance(reason, Failure)}
        return [noted_fields(one.receipt) for one in kept]

    def _fits(self, entry: Entry, common: Fields) -> bool:
        found = self._found.get(entry.id, "")
        return not isinstance(found, str | Failure) and not misfit(found, common, self._is_optional)

    def admit(self, common: Fields, entries: list[Entry]) -> list[Entry]:
        """The entries that fit, each with its `result`. The others are filtered, or fail."""
        if unread := [entry for entry in entries if entry.id not in self._found]:
            self._read(unread, None, Console(quiet=True) if self._found else self._converter.console)
        admitted = []
        for entry in entries:
            found = self._found[entry.id]
            if isinstance(found, str | Failure):
                self._converter.left_out.append((entry, found))
            elif found != common and (problem := misfit(found, common, self._is_optional)):
                self._converter.left_out.append((entry, failure_of(entry, problem)))
            else:
                admitted.append(replace(entry, result=result) if (result := self._results[entry.id]) else entry)
                if further := further_optional(found, common, self._is_optional):
                    self.further[entry.id] = [
                        f"{short_name(key)} left out: earlier episodes lack it" for key in further
                    ]
        return admitted
