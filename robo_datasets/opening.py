"""From what a user names as an input to a dataset."""

import os
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

from robo_datasets.core.dataset import Dataset
from robo_datasets.core.marks import Mark
from robo_datasets.core.transform import Spec
from robo_datasets.errors import ConversionError, explaining_os_errors
from robo_datasets.io.storage.paths import StrPath, as_path, as_text
from robo_datasets.io.storage.remote import RemotePath
from robo_datasets.jobs.keys import EDIT_ORDER, as_json, edits_in_order
from robo_datasets.jobs.manifest import MERGED
from robo_datasets.jobs.state import State
from robo_datasets.merging.pipeline import is_merge, merge_datasets
from robo_datasets.options import EDITS, InputOptions, RunOptions, options_from
from robo_datasets.pipeline import dataset_of, for_use, pipeline_of
from robo_datasets.recognition import as_kind, recognise, recognise_input_or_export
from robo_datasets.transforms.profiles.shipped import setting_of

Input = StrPath | Dataset


@explaining_os_errors()
def open_input(given: Input, data_dir: StrPath | None, inputs: InputOptions, kind: str | None = None) -> Dataset:
    """`kind` is that of an earlier job's source. An empty folder is taken for it, and so are its recorder's folders."""
    if isinstance(given, Dataset):
        return pipeline_of(given).with_options(inputs).dataset()
    return dataset_of(as_kind(recognise(_as_name(given), data_dir, kind), kind), inputs, [as_text(given)])


@explaining_os_errors()
def open_as_kind(given: Input, data_dir: StrPath | None, inputs: InputOptions, *kinds: str | None) -> Dataset:
    if isinstance(given, Dataset):
        return open_input(given, data_dir, inputs)
    return dataset_of(as_kind(recognise(_as_name(given), data_dir), *kinds), inputs, [as_text(given)])


@explaining_os_errors()
def open_input_or_export(given: Input, data_dir: StrPath | None, inputs: InputOptions) -> Dataset:
    if isinstance(given, Dataset):
        return open_input(given, data_dir, inputs)
    return dataset_of(recognise_input_or_export(_as_name(given), data_dir), inputs, [as_text(given)])


def merge_inputs(given: Sequence[Input], data_dir: StrPath | None, inputs: InputOptions) -> Dataset:
    if not given:
        raise ConversionError("merge needs at least one input")
    parts = [one if isinstance(one, Dataset) else open_input(one, data_dir, InputOptions()) for one in given]
    places = [part.source.info().place for part, one in zip(parts, given, strict=True) if part is not one]
    if twice := [place for place in places if places.count(place) > 1]:
        raise given_twice(twice[0])
    names = [as_text(one) for one in given if not isinstance(one, Dataset)]
    return merge_datasets(parts, inputs, names if len(names) == len(parts) else ())


def given_twice(place: str) -> ConversionError:
    return ConversionError(f"{place} is given twice, and each of its episodes would be; give it once")


def open_for(out: StrPath, given: Input, data_dir: StrPath | None, inputs: InputOptions, run: RunOptions) -> Dataset:
    """The input of an `append` may be an empty folder, in a week without new recordings, or one more for a merge."""
    with explaining_os_errors():
        earlier = State(as_path(out)).kind_of_source() if run.append else None
    is_several = isinstance(given, Dataset) and is_merge(given)
    if earlier == MERGED and not is_several:
        return merge_inputs([given], data_dir, inputs)
    if earlier not in (None, MERGED) and is_several:
        raise ConversionError(f"{out} was made from one input: append one at a time, or merge them into a new folder")
    return open_input(given, data_dir, inputs, earlier)


def open_as_stored(given: Input, data_dir: StrPath | None, settings: Mapping[str, Any], kind: str | None) -> Dataset:
    """Opens an input as an earlier job did, from the settings and the kind of source that it stored."""
    pipeline = pipeline_of(given) if isinstance(given, Dataset) else None
    values = edits_in_order(settings) if EDIT_ORDER in settings and not (pipeline and pipeline.values) else []
    done = (
        set(EDITS) if values else {name for edit in Spec.of(pipeline.values if pipeline else ()).edits for name in edit}
    )
    if isinstance(given, Dataset) and given.source.format.offers_series and (own := given.source.info().profile):
        done |= {"profile"} if as_json({"profile": setting_of(own)})["profile"] == settings.get("profile") else set()
    inputs = options_from(InputOptions, {name: value for name, value in settings.items() if name not in done})
    if pipeline:
        dataset = pipeline.with_options(inputs, further_wins=True).dataset()
    elif kind == MERGED:
        dataset = merge_inputs([given], data_dir, inputs)
    else:
        dataset = open_as_kind(given, data_dir, inputs, kind)
    return reduce(Dataset.map, values, dataset)


def without_marks(dataset: Dataset) -> tuple[Dataset, Sequence[Mark]]:
    """For a review: the dataset with its marks not applied, and those marks, including its inputs'."""
    return for_use(dataset, heeds_marks=False), pipeline_of(dataset).marks()


def _as_name(given: object) -> str:
    if not isinstance(given, str | os.PathLike | RemotePath):
        raise ConversionError(
            f"an input is a name, a path or a Dataset, not a {type(given).__name__}; from_episodes makes a Dataset"
        )
    return as_text(given)
