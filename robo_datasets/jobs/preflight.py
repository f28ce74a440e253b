"""The refusals of a job that can be known without converting, for a run of several jobs to meet before the first."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from robo_datasets.core.curation import HandEdits, edited
from robo_datasets.core.dataset import Dataset, Reading
from robo_datasets.core.episode import Episode
from robo_datasets.core.fields import Fields, fields_of
from robo_datasets.core.phrasing import as_shown
from robo_datasets.core.source import Entry
from robo_datasets.core.survey import common_fields, sample, spread
from robo_datasets.errors import ConversionError, explaining_os_errors
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.io.text import some_of
from robo_datasets.jobs.others_edits import require_unedited
from robo_datasets.jobs.starting import start_job
from robo_datasets.jobs.target import Plan
from robo_datasets.options import RunOptions
from robo_datasets.output_options import REVIEW


@explaining_os_errors()
def check_job(plan: Plan, out: AnyPath, options: RunOptions) -> None:
    """Raises what `run_job` would before it writes, and changes nothing."""
    start = start_job(plan, out, options)
    plan, state, dataset = start.plan, start.state, start.plan.dataset
    target = plan.target(plan.finished())
    start.claim(target)
    wanted = [entry for entry in start.listing if not dataset.selection.reason_to_skip(entry, plan.default_split)]
    by_number = HandEdits(by_number=dataset.hand_edits.by_number)
    edited(by_number, start.listing, (), dataset.contents)  # refuses a wrong cut
    # An unfinished result may be another run's, whose files are moving.
    if state.published and state.published.result and state.published.places and not options.overwrite:
        require_unedited(state, target)
    # A published result may keep its earlier episodes, and a review also shows those that fail.
    if target.command != REVIEW and not state.published:
        _require_an_episode(dataset, wanted)
    attachments = target.attachments(dataset.source.describe().attachments)
    if not plan.needs_survey:
        _require_fit(plan, None, attachments)
    elif not (options.append and state.published):  # an append takes the fields of OUT
        try:
            _require_fit_of(plan, sample(dataset, wanted), attachments)
        except ConversionError:  # the sample may be unlike most episodes
            _require_fit_of(plan, _readings(dataset, wanted), attachments)


def _readings(dataset: Dataset, entries: Iterable[Entry]) -> Iterator[Reading[Episode]]:
    return dataset.read(entries, lambda episode: next(dataset.transformed(episode)))


def _require_an_episode(dataset: Dataset, wanted: Sequence[Entry]) -> None:
    """A mistyped name fails every episode. Marks may yet give a task, or cut a fault away."""
    if dataset.hand_edits:
        return
    causes: dict[str, None] = {}
    for reading in _readings(dataset, spread(wanted)):
        if reading.value is not None:
            return
        causes[as_shown(reading.filtered) if reading.filtered else f"{reading.entry.id}: {reading.cause}"] = None
    cause = some_of(list(causes), 1) or "the options leave all out"
    raise ConversionError(f"no episode of {dataset.info.place} is left ({cause})")


def _require_fit_of(plan: Plan, readings: Iterable[Reading[Episode]], attachments: Mapping[str, str]) -> None:
    if found := [fields_of(reading.value) for reading in readings if reading.value is not None]:
        _require_fit(plan, common_fields(found, plan.dataset.info.is_optional), attachments)


def _require_fit(plan: Plan, fields: Fields | None, attachments: Mapping[str, str]) -> None:
    """Refuses a profile, an edit or a trainer that does not suit the fields."""
    info = plan.finished(fields).info
    if plan.make_trainer:
        plan.make_trainer(info, attachments)
