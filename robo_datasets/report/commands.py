"""Command lines for an input, with the flags that it was given."""

import os
import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from robo_datasets.core.dataset import Dataset
from robo_datasets.io.storage.paths import StrPath, as_path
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
    """Writes commands that repeat an input and its options as the user gave them.

    Attributes:
        names: Empty for an input that only Python or a pipeline file can put together.
        pipeline_file: Its whole path, if the input and the options come from `run FILE`.
        running_flags: The flags of that run which decide what its outputs hold, such as `--append`.
    """

    names: Sequence[str]
    data_dir: StrPath | None
    options: InputOptions
    pipeline_file: str | None = None
    running_flags: Sequence[str] = ()

    @classmethod
    def of(cls, dataset: Dataset, data_dir: StrPath | None) -> "Commands":
        pipeline = pipeline_of(dataset)
        names, options = pipeline.names, pipeline.options
        is_typed = not (pipeline.values or isinstance(options.profile, dict))
        return cls([f"./{name}" if name.startswith("-") else name for name in names if is_typed], data_dir, options)

    @property
    def marks_file(self) -> str | None:
        """The whole path of the file to which marks must be saved for `run` to take them.

        None if the pipeline file names none for all inputs. It then needs `marks: marks.json` under `edits`.
        """
        marks = changed_fields(self.options).get("marks")
        if not (self.pipeline_file and isinstance(marks, str)):
            return None
        path = as_path(marks)
        return str(Path(self.pipeline_file).parent / path if isinstance(path, Path) else path)

    def run(self) -> str | None:
        """The command that brings all outputs of the pipeline file up to date, from any working directory."""
        return self.pipeline_file and shlex.join(["robo-datasets", "run", self.pipeline_file, *self.running_flags])

    def with_options(self, **changes: Any) -> Self:
        return replace(self, options=replace(self.options, **changes))

    def line(self, before: Sequence[str], after: Sequence[str] = ()) -> str:
        data_dir = ["--data-dir", os.fspath(self.data_dir)] if self.data_dir else []
        return shlex.join(["robo-datasets", *before, *self.names, *after, *data_dir, *_as_flags(self.options)])

    def export(self, format_: str, splits: Collection[str]) -> str:
        """A LeRobot export takes `train` if there are several splits, so an input without it needs `--split all`."""
        if not self.names:
            return f'robo_datasets.export_{format_}(dataset, "OUT")'
        needs_split = format_ == "lerobot" and len(splits) > 1 and "train" not in splits and not self.options.split
        return (self.with_options(split="all") if needs_split else self).line(["export", format_], ["OUT"])
