"""A dataset in the terms of flags, however it was put together: the reverse of compiling it."""

from collections.abc import Iterator
from typing import Any

from robo_datasets.core.dataset import Dataset
from robo_datasets.core.transform import Edit, Spec
from robo_datasets.jobs.keys import EDIT_ORDER, settings_of
from robo_datasets.merging.source import MergedSource
from robo_datasets.options import changed_fields
from robo_datasets.pipeline import pipeline_of


def flags_of(dataset: Dataset) -> dict[str, Any]:
    """The options, by field, that stand for a dataset and the edits given to `map`. A merge's inputs are left out."""
    pipeline = pipeline_of(dataset)
    of_values = {name: value for edit in Spec.of(pipeline.values).edits for name, value in edit.items()}
    return changed_fields(pipeline.options) | of_values


def inputs_of(dataset: Dataset) -> dict[str, Dataset]:
    """The inputs of a merge, by name, each as it was given. No other dataset has any."""
    source = pipeline_of(dataset).source
    return source.given if isinstance(source, MergedSource) else {}


def beyond_flags(dataset: Dataset) -> list[str]:
    """What makes the dataset that flags cannot express, each as a phrase to follow "is made with"."""
    inputs = list(inputs_of(dataset).values())
    found = [what for one in (dataset, *inputs) for what in _in_python(one)]
    if any(map(inputs_of, inputs)):
        found.append("a merge within a merge")
    if any(pipeline_of(one).values for one in (dataset, *inputs)):  # flags alone have their order
        parts = dataset.source.parts.values() if isinstance(dataset.source, MergedSource) else ()
        if any(EDIT_ORDER in settings_of(one) for one in (dataset, *parts)):
            found.append("edits in another order than that of their flags, or one edit twice")
    return list(dict.fromkeys(found))


def _in_python(dataset: Dataset) -> Iterator[str]:
    if is_made_in_python(dataset):
        yield "episodes that Python code has made"
    if not all(isinstance(step, Edit) for step in pipeline_of(dataset).values):
        yield "a Python function in map or filter"
    if pipeline_of(dataset).chosen is not None:
        yield "a slice that Python code has taken"


def is_made_in_python(dataset: Dataset) -> bool:
    """Whether it is one of `from_episodes`."""
    source = dataset.source
    return bool(source.describe().functions) or (source.format.is_stream and not inputs_of(dataset))
