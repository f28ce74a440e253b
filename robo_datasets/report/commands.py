"""Command lines for an input, with the flags that it was given."""

import os
import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from robo_datasets.core.dataset import Dataset
from robo_datasets.io.storage.paths import StrPath
from robo_datasets.options import InputOptions, changed_fields, flag
from robo_datasets.pipeline import pipeline_of


def _as_flags(options: InputOptions) -> list[str]:
    words = []
    for name, value in changed_fields(options).items():
        if value is True:
            words.append(flag(name))
            continue
        for item in map(str, value if isinstance(value, tuple) else [value]):
            words += [f"{flag(name)}={item}"] if item.startswith("-") else [flag(name), item]
    return words


@dataclass(frozen=True)
class Commands:
    """For an input as it was given. `names` is empty for one that only Python can put together."""

    names: Sequence[str]
    data_dir: StrPath | None
    options: InputOptions

    @classmethod
    def of(cls, dataset: Dataset, data_dir: StrPath | None) -> "Commands":
        pipeline = pipeline_of(dataset)
        names, options = pipeline.names, pipeline.options
        is_typed = not (pipeline.values or isinstance(options.profile, dict))
        return cls([f"./{name}" if name.startswith("-") else name for name in names if is_typed], data_dir, options)

    def with_options(self, **changes: Any) -> Self:
        return replace(self, options=replace(self.options, **changes))

    def line(self, before: Sequence[str], after: Sequence[str] = ()) -> str:
        data_dir = ["--data-dir", os.fspath(self.data_dir)] if self.data_dir else []
        return shlex.join(["robo-datasets", *before, *self.names, *after, *data_dir, *_as_flags(self.options)])

    def export(self, format_: str, splits: Collection[str]) -> str:
        """LeRobot takes `train` of several splits, and refuses an input that has no such."""
        if not self.names:
            return f'robo_datasets.export_{format_}(dataset, "OUT")'
        needs_split = format_ == "lerobot" and len(splits) > 1 and "train" not in splits and not self.options.split
        return (self.with_options(split="all") if needs_split else self).line(["export", format_], ["OUT"])
