"""From a dataset and the arguments of `samples` to its episodes, their fields and their statistics."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from robo_datasets.core.dataset import Dataset, failure_of
from robo_datasets.core.failure import Failure
from robo_datasets.core.fields import Fields
from robo_datasets.core.info import Info
from robo_datasets.core.phrasing import as_shown
from robo_datasets.core.sides import TRAIN
from robo_datasets.core.space import DELTA
from robo_datasets.core.survey import common_fields, misfit
from robo_datasets.errors import ConversionError, explaining_os_errors, warn_user
from robo_datasets.io.storage.paths import StrPath
from robo_datasets.io.text import some_of
from robo_datasets.jobs.summary import counted
from robo_datasets.loader.batches import require_count
from robo_datasets.loader.index import Index, Row, index_of
from robo_datasets.loader.measuring import normalised_keys, statistics_of
from robo_datasets.loader.relative import MODES, Relative
from robo_datasets.loader.roles import is_action
from robo_datasets.loader.samples import Samples
from robo_datasets.loader.statistics import METHODS, Statistics
from robo_datasets.loader.steps import Steps
from robo_datasets.loader.store import ELSEWHERE
from robo_datasets.options import InputOptions
from robo_datasets.pipeline import for_use, pipeline_of

_ALL = "all"
_HELD_OUT = ("val", "test", "eval", "dev")  # how the names of such splits begin
_LONGEST = 100_000  # steps of a chunk or a history


def samples_of(
    dataset: Dataset,
    horizon: int | None,
    history: int | None,
    normalize: str | None,
    statistics: Statistics | StrPath | None,
    relative: bool | str,
    split: str | None,
) -> tuple[Samples, Index]:
    _require_sense(horizon, history, normalize, relative)
    given = statistics if statistics is None or isinstance(statistics, Statistics) else Statistics.load(statistics)
    # A function may have changed what the values mean, which a dataset checks only if it needs the actions.
    read = for_use(dataset, needs_actions=True) if relative and dataset.request and dataset.spec.functions else dataset
    index = index_of(read, for_samples=True, reporting_to=dataset)
    _require_all_read_alike(dataset.failed, index.dataset.info)
    chosen = _of_split(index, split or dataset.options.split)
    is_timed = max(horizon or 1, history or 1) > 1
    with explaining_os_errors(ELSEWHERE):
        steps = _steps_of(index, chosen, dataset, is_timed=is_timed)
    info = replace(index.dataset.info, fields=steps.fields)
    _require_roles(info, horizon, normalize)
    how = Relative.of(DELTA if relative is True else relative, info) if relative else None
    if given is not None:
        _require_fitting(given, steps.fields, how)
        return Samples(steps, horizon, history, how, given.by(normalize or given.method)), index
    measured = partial(_training_statistics, read, index, chosen, steps, how, horizon or 1, is_timed=is_timed)
    return Samples(steps, horizon, history, how, measured().by(normalize) if normalize else measured), index


def _require_sense(horizon: int | None, history: int | None, normalize: object, relative: object) -> None:
    for name, value in (("horizon", horizon), ("history", history)):
        if value is not None:
            require_count(name, value, 1)
            if value > _LONGEST:
                raise ConversionError(f"{name} is {value:,} steps; the limit is {_LONGEST:,}")
    if normalize not in (*METHODS, None):
        raise ConversionError(f'normalize must be "quantile", "std" or None, not {normalize!r:.60}')
    if not isinstance(relative, bool) and relative not in MODES:
        raise ConversionError(f'relative must be True, False, "delta" or "hand_delta", not {relative!r:.60}')


def _require_roles(info: Info, horizon: int | None, normalize: str | None) -> None:
    """Refuses fields with nothing to chunk or to normalise, or the samples would silently lack what was asked for."""
    fields = info.fields or {}
    if horizon and not any(map(is_action, fields)):
        lacking = "no action to make chunks of"
    elif normalize and not normalised_keys(fields):
        lacking = "no action or observation to normalise"
    else:
        return
    raise ConversionError(
        f"{info.place} has {lacking}: its fields are {some_of(list(fields), 8)}. Name its state and its action "
        "in InputOptions(profile=FILE); `robo-datasets inspect INPUT --save-profile FILE` begins one"
    )


def _training_numbers(index: Index) -> list[int]:
    has_train = any(row.split == TRAIN for row in index.rows)
    is_training = TRAIN.__eq__ if has_train else lambda split: not split.lower().startswith(_HELD_OUT)
    return [number for number, row in enumerate(index.rows) if is_training(row.split)]


def _of_split(index: Index, split: str | None) -> list[int]:
    """Unless one is named, held-out episodes stay out where there are others, as they do of an export."""
    everything, place = list(range(len(index.rows))), index.dataset.info.place
    if split in (None, _ALL):
        return (split is None and _training_numbers(index)) or everything
    if not (numbers := [number for number in everything if index.rows[number].split == split]) and everything:
        found = ", ".join(sorted({row.split for row in index.rows}))
        way_out = (
            "InputOptions(val_fraction=…) makes a validation split"
            if found == TRAIN
            else f'Give one of those, or "{_ALL}"'
        )
        if opened_with := index.dataset.options.split:
            way_out = f"It was opened with split={opened_with!r}; leave that out"
        raise ConversionError(f"no episode of {place} is in the split {split!r}; they are in {found}. {way_out}")
    return numbers


def _steps_of(index: Index, numbers: Sequence[int], reporting_to: Dataset | None, *, is_timed: bool) -> Steps:
    """The steps of these episodes, without the broken ones, each of which gets a warning."""
    kept = []
    for number in numbers:
        row = index.rows[number]
        assert row.episode.stored
        if not (fault := row.episode.stored.fault):
            kept.append(number)
        elif reporting_to is not None:
            reporting_to.failed.append(failure := failure_of(row.entry, fault))
            warn_user(f"{failure.source} gives no samples: {failure.reason}")
    if not (rows := [index.rows[number] for number in kept]):
        raise _nothing_left(index.dataset.info.place, reporting_to)
    fields = _fields_of(index, rows)
    _require_alike(rows, fields, index.dataset.info, is_timed=is_timed)
    return Steps.of(index, kept, fields)


def _require_all_read_alike(failed: Sequence[Failure], info: Info) -> None:
    """As `_require_alike`, for the readers that fail an episode which is unlike most, so that it gets no row."""
    if unlike := [one for one in failed if one.is_unlike_most]:
        way_out = (
            "`data[:]` leaves them out, and `rd.mix` joins datasets that are each opened with InputOptions(include=…)"
        )
        raise _cannot_share_a_batch(counted(len(unlike), "episode"), info, unlike[0], way_out)


def _require_alike(rows: Sequence[Row], fields: Fields, info: Info, *, is_timed: bool) -> None:
    """Refuses episodes that are unlike most. They are sound, so leaving them out would train on less than was given."""
    usual_rate, unlike = Counter(row.episode.fps for row in rows).most_common(1)[0][0], []
    for row in rows:
        stored, fps = row.episode.stored, row.episode.fps
        assert stored
        cause = misfit(stored.fields, fields, info.is_optional)
        if is_timed and fps and usual_rate and not math.isclose(fps, usual_rate):
            cause = cause or f"is at {fps:g} fps, unlike most episodes, so its chunks would span another duration"
        unlike += [failure_of(row.entry, cause)] if cause else []
    if unlike:
        way_out = "A slice or a filter leaves them out, and `rd.mix` joins them"
        raise _cannot_share_a_batch(f"{len(unlike):,} of the {len(rows):,} episodes", info, unlike[0], way_out)


def _cannot_share_a_batch(episodes: str, info: Info, first: Failure, way_out: str) -> ConversionError:
    return ConversionError(
        f"{episodes} of {info.place} cannot share a batch with the others, such as {first.source}: {first.reason}. "
        f"{way_out}"
    )


def _fields_of(index: Index, rows: Sequence[Row]) -> Fields:
    return common_fields(
        [row.episode.stored.fields for row in rows if row.episode.stored], index.dataset.info.is_optional
    )


def _nothing_left(place: str, dataset: Dataset | None) -> ConversionError:
    causes = (
        [] if dataset is None else [f"{count:,} filtered: {as_shown(why)}" for why, count in dataset.filtered.items()]
    )
    if dataset is not None and (failed := dataset.failed):
        causes.append(f"{len(failed):,} failed, such as {failed[0].source}: {failed[0].reason}")
    return ConversionError(f"no episode of {place} is left to make samples of" + "".join(f"; {one}" for one in causes))


def _training_statistics(
    dataset: Dataset,
    index: Index,
    chosen: list[int],
    steps: Steps,
    relative: Relative | None,
    horizon: int,
    *,
    is_timed: bool,
) -> Statistics:
    """`steps` are of the `chosen` episodes. A dataset that has only held-out ones is opened again for the others."""
    numbers = _training_numbers(index)
    are_for_training = numbers == chosen
    if not numbers and dataset.options.split and TRAIN in index.dataset.selection.splits:
        other = pipeline_of(dataset).with_options(InputOptions(split=TRAIN), further_wins=True).dataset()
        index = index_of(other, for_samples=True)
        numbers = _training_numbers(index)
    if not numbers:
        raise ConversionError(
            f"statistics come from training episodes only, and these of {index.dataset.info.place} are all validation "
            "episodes. Give those that the policy was trained with, as in samples(statistics=train.statistics)"
        )
    with explaining_os_errors(ELSEWHERE):
        training = steps if are_for_training else _steps_of(index, numbers, None, is_timed=is_timed)
        found = statistics_of(training, replace(index.dataset.info, fields=training.fields), relative, horizon)
    _require_fitting(found, steps.fields, relative)
    return found


def _require_fitting(statistics: Statistics, fields: Fields, relative: Relative | None) -> None:
    if statistics.relative != relative:
        theirs = "relative chunks" if statistics.relative else "actions as they are recorded"
        raise ConversionError(
            f"the statistics are of {theirs}, and these samples have another kind of action. Give both the same "
            "`relative` and the same action space, or leave `statistics` out"
        )
    for key in normalised_keys(fields):
        if key not in statistics or statistics[key]["mean"].shape != fields[key].shape:
            found = f"have the shape {statistics[key]['mean'].shape}" if key in statistics else "lack it"
            raise ConversionError(
                f"{key} has the shape {fields[key].shape} in these samples, and the statistics {found}. "
                "Give them the fields that the training episodes had"
            )
