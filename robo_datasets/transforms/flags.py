"""From a source and its options to a dataset."""

import pkgutil
from collections.abc import Collection
from dataclasses import replace

from robo_datasets.core.dataset import Dataset
from robo_datasets.core.selection import Selection
from robo_datasets.core.source import Source
from robo_datasets.core.transform import Transform
from robo_datasets.errors import ConversionError
from robo_datasets.options import EDITS, SOURCES_OWN, InputOptions, changed_fields, flag
from robo_datasets.transforms.language import language_filter
from robo_datasets.transforms.pictures import ChooseCameras
from robo_datasets.transforms.success import success_filter

_AFTER_USERS_EDITS = ("profile", "default_task")  # when a job is given them, they are for what the user's edits make


def dataset_of(source: Source) -> Dataset:
    _refuse_others_options(source)
    source.check_options()
    options = source.options
    dataset = Dataset(source, Selection(options, source.root))
    if not source.applies_edits:
        edits = edits_of(options, source.own_profile())
        dataset = replace(dataset, choices=(ChooseCameras(tuple(options.cameras)),), edits=edits)
    return with_rules(dataset, as_builder=False)


def edits_of(options: InputOptions, own_profile: Transform | None = None) -> tuple[Transform, ...]:
    given = changed_fields(options)
    made = {EDITS["profile"]: own_profile} if own_profile else {}
    classes = dict.fromkeys(edit for name, edit in EDITS.items() if name in given or edit in made)
    return tuple(
        made.get(edit) or pkgutil.resolve_name(f"{__package__}.{edit}").from_options(options) for edit in classes
    )


def with_rules(dataset: Dataset, *, as_builder: bool) -> Dataset:
    options = dataset.source.options
    rules = dataset.source.default_transforms(as_builder=as_builder)
    return replace(dataset, rules=rules or (success_filter(options), language_filter(options)))


def reopened(dataset: Dataset, further: InputOptions, *, further_wins: bool = False) -> Dataset:
    """Its source as it is now, as if it had been opened with these options too."""
    own, added = changed_fields(dataset.source.given_options), changed_fields(further)
    for name in sorted(own.keys() & added.keys()):
        if own[name] != added[name] and not further_wins:
            raise ConversionError(f"the dataset was opened with {name}={own[name]!r}, and is now given {added[name]!r}")
    trailing = _from_first_of(dataset.edits, dataset.users_edits)
    if (profile := dataset.source.own_profile()) and profile.settings() == {"profile": added.get("profile")}:
        del added["profile"]  # `verify` gives what a job has stored, which is that one
    late = {name: added.pop(name) for name in _AFTER_USERS_EDITS if trailing and name in added.keys() - own.keys()}
    again = dataset_of(dataset.source.reopened(InputOptions(**own | added)))
    flagged = [type(edit) for edit in trailing if id(edit) not in map(id, dataset.users_edits)]
    late_edits = [edit for edit in edits_of(InputOptions(**late)) if type(edit) not in flagged]
    if len(late_edits) < len(late) and not further_wins:
        raise ConversionError(f"the dataset was opened with {' or '.join(late)} already")
    return replace(again, edits=(*again.edits, *trailing, *late_edits), users_edits=dataset.users_edits)


def _from_first_of(edits: tuple[Transform, ...], others: Collection[Transform]) -> tuple[Transform, ...]:
    return next((edits[place:] for place, edit in enumerate(edits) if id(edit) in map(id, others)), ())


def _refuse_others_options(source: Source) -> None:
    """They would be ignored. One that a build was made with may be repeated."""
    takes = (*source.takes, "motion_threshold") if source.options.trim else source.takes
    for name, value in changed_fields(source.options).items():
        if name in SOURCES_OWN and name not in takes and source.applied_options().get(name) != value:
            raise ConversionError(f"{flag(name)} applies to {SOURCES_OWN[name]}, and {source.info().place} is not")
