"""A merge: datasets in, and a dataset out."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import takewhile

from robo_datasets.core.dataset import Dataset
from robo_datasets.core.functions import Filter, Map
from robo_datasets.core.numbering import ByNumber
from robo_datasets.core.source import Source
from robo_datasets.core.transform import Transform
from robo_datasets.errors import ConversionError
from robo_datasets.merging.joining import JoinInputs
from robo_datasets.merging.source import MergedSource
from robo_datasets.options import InputOptions, changed_fields
from robo_datasets.pipeline import Pipeline, Use, pipeline_of
from robo_datasets.transforms.apply_profile import Profile


def merge_datasets(inputs: Sequence[Dataset], options: InputOptions, names: Sequence[str] = ()) -> Dataset:
    """`names` are the arguments by which a command would take the inputs."""
    flat = [part for one in inputs for part in _inputs_in(one)]
    return _MergePipeline(open_source=partial(MergedSource, flat), options=options, names=names).dataset()


def is_merge(dataset: Dataset) -> bool:
    return isinstance(dataset.source, MergedSource)


def _inputs_in(dataset: Dataset) -> list[Dataset]:
    """The inputs of a merge without edits, or else the dataset itself. So nested merges equal one merge of all."""
    pipeline = pipeline_of(dataset)
    if isinstance(dataset.source, MergedSource) and not (pipeline.values or changed_fields(pipeline.options)):
        return list(dataset.source.given.values())
    return [dataset]


class _MergePipeline(Pipeline):
    def marks_files(self) -> list[str]:
        """Marks go by identity, so those of one input hold for all."""
        assert isinstance(self.source, MergedSource)
        of_inputs = (file for given in self.source.given.values() for file in pipeline_of(given).marks_files())
        return list(dict.fromkeys([*super().marks_files(), *of_inputs]))

    def by_number(self) -> list[ByNumber]:
        assert isinstance(self.source, MergedSource)
        return [*super().by_number(), *self.source.by_own_numbers()]

    def _compiled(self) -> tuple[Source, Transform, list[Transform]]:
        """Edits go to each input, since they may settle a difference. A function takes the merged episodes."""
        each = list(takewhile(lambda step: not isinstance(step, Map), self.values))
        while each and isinstance(each[-1], Filter):
            each.pop()
        before_filters = list(takewhile(lambda step: not isinstance(step, Filter), each))
        if any(isinstance(step, Profile) for step in each[len(before_filters) :]):
            try:
                self._joined(each).bind(self.source.info())
            except ConversionError:
                with suppress(ConversionError):  # else the profile speaks of the merged fields, which the filter saw
                    self._joined(before_filters).bind(self.source.info())
                    each = before_filters
        return self._joined(each).source, self._joined(each), list(self.values[len(each) :])

    def _joined(self, values: Sequence[Transform]) -> JoinInputs:
        assert isinstance(self.source, MergedSource)
        as_builder = self.use.as_builder and "keep_failures" in self.source.format.takes  # or it changes nothing
        if (key := (*map(id, values), as_builder)) not in self.opened:
            inputs = list(self.source.given.values())
            self.opened[key] = JoinInputs(MergedSource(inputs, self.options, values, Use(as_builder=as_builder)))
        join: JoinInputs = self.opened[key]
        return join
