"""From a source and its options to a dataset: the one place that says which flag is which transform."""

from dataclasses import replace

from robo_datasets.core.dataset import Dataset
from robo_datasets.core.selection import Selection
from robo_datasets.core.source import Source
from robo_datasets.core.transform import Transform
from robo_datasets.errors import ConversionError
from robo_datasets.options import SOURCES_OWN, InputOptions, changed_fields, flag
from robo_datasets.transforms.language import language_filter
from robo_datasets.transforms.pictures import ChooseCameras, Resize
from robo_datasets.transforms.success import success_filter


def dataset_of(source: Source) -> Dataset:
    _refuse_others_options(source)
    source.check_options()
    options = source.options
    choices: list[Transform] = [ChooseCameras(tuple(options.cameras))]
    if options.size:
        choices.append(Resize(*options.size))
    return with_rules(Dataset(source, Selection(options, source.root), tuple(choices)), as_builder=False)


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
    again = dataset_of(dataset.source.reopened(InputOptions(**own | added)))
    return replace(again, edits=(*again.edits, *dataset.users_edits), users_edits=dataset.users_edits)


def _refuse_others_options(source: Source) -> None:
    """They would be ignored. One that a build was made with may be repeated."""
    for name, value in changed_fields(source.options).items():
        if name in SOURCES_OWN and name not in source.takes and source.applied_options().get(name) != value:
            raise ConversionError(f"{flag(name)} applies to {SOURCES_OWN[name]}, and {source.info().place} is not")
