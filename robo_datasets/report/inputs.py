"""The single inputs of a dataset, of which `inspect`'s page shows each."""

from collections.abc import Iterable

from robo_datasets.core.dataset import Dataset
from robo_datasets.merging.inputs import split_name
from robo_datasets.merging.source import MergedSource


def inputs_of(dataset: Dataset) -> dict[str, Dataset]:
    """The inputs of a merge and of its nested merges, by the prefix of their ids. A single input has no name."""
    if not isinstance(dataset.source, MergedSource):
        return {"": dataset}
    parts = dataset.source.parts.items()
    return {f"{name}/{inner}".rstrip("/"): one for name, part in parts for inner, one in inputs_of(part).items()}


def input_name(episode_id: str, names: Iterable[str]) -> str:
    named = list(filter(None, names))
    return split_name(episode_id, named)[0] if named else ""
