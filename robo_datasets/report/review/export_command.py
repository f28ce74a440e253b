"""What the page says of the export that takes its marks."""

import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from robo_datasets.core.dataset import Dataset
from robo_datasets.core.sides import TRAIN
from robo_datasets.extras import extras_of
from robo_datasets.io.lists import expand_lists
from robo_datasets.io.storage.paths import as_path
from robo_datasets.options import PATTERNS, SIDE_FILES, InputOptions, changed_fields
from robo_datasets.report.commands import Commands

_MARKS_FILE = "marks.json"


@dataclass(frozen=True)
class ExportCommand:
    """The export that the page proposes. Its paths are absolute, since browsers save to a folder of their own.

    Attributes:
        file: The name under which the marks are saved.
        instruction: Where that file must be, in words that lead to the command.
        command: The command, with the review's own options.
        other_splits: The splits that it leaves out.
        remarks: Where its result will differ from what the page shows.
    """

    file: str
    instruction: str
    command: str
    other_splits: list[str]
    remarks: list[str]

    @classmethod
    def of(cls, dataset: Dataset, commands: Commands) -> Self:
        if command := commands.run():
            return cls(*_for_pipeline_file(commands), command, [], list(_remarks(dataset, [])))
        listed, entries = (dataset, []) if dataset.source.format.is_stream else dataset.unedited_listing()
        splits = {entry.split for entry in entries}
        takes_all = dataset.options.split or TRAIN not in splits or extras_of(dataset.info).keeps_splits
        others = [] if takes_all else sorted(splits - {TRAIN})
        words = _for_shell(listed, commands, splits) if commands.names else _for_python(commands.options)
        return cls(*words, others, list(_remarks(dataset, others)))


def _for_pipeline_file(commands: Commands) -> tuple[str, str]:
    if path := commands.marks_file:
        return path.rpartition("/")[2], f"Save it as {path}, and then run:"
    setting = f"marks: {_MARKS_FILE}"
    return _MARKS_FILE, f'Save it beside {commands.pipeline_file}, put "{setting}" under "edits" there, and then run:'


def _for_python(options: InputOptions) -> tuple[str, str, str]:
    """A dataset takes the options that it was opened with again, and no others of those names."""
    path = options.marks or _MARKS_FILE
    given = ", ".join(f"{name}={value!r}" for name, value in (changed_fields(options) | {"marks": path}).items())
    command = f'robo_datasets.export_lerobot(dataset, "OUT", inputs=robo_datasets.InputOptions({given}))'
    return path.rpartition("/")[2], f"Save it as {path}, and then, in Python:", command


def _for_shell(listed: Dataset, commands: Commands, splits: Collection[str]) -> tuple[str, str, str]:
    options, understood = commands.options, listed.options
    whole = {name: _whole_path(path) for name in SIDE_FILES if isinstance(path := getattr(options, name), str)}
    if isinstance(options.profile, str) and Path(options.profile).is_file():
        whole["profile"] = _whole_path(options.profile)
    patterns = {name: _from_anywhere(getattr(options, name), getattr(understood, name)) for name in PATTERNS}
    commands = commands.with_options(**whole | {"marks": _MARKS_FILE}, **patterns)
    command = replace(commands, names=listed.source.describe().places, data_dir=None).export("lerobot", splits)
    return _MARKS_FILE, "Then, in the folder that it is saved to:", command


def _whole_path(path: str) -> str:
    found = as_path(path)
    return os.fspath(found.resolve()) if isinstance(found, Path) else path


def _from_anywhere(typed: Sequence[str], understood: Sequence[str]) -> list[str]:
    """Lists stay files, unless their lines mean something only from this working directory."""
    if expand_lists(typed) != tuple(understood):
        return list(understood)
    return [one if expand_lists([one]) == (one,) else _whole_path(one) for one in typed]


def _remarks(dataset: Dataset, other_splits: list[str]) -> Iterator[str]:
    if other_splits:
        yield f"This command takes only the split train, and not {', '.join(other_splits)}. Add --split all for those."
    if dataset.options.val_fraction:
        yield (
            "The training and validation splits shown here were drawn among all episodes. An export draws among "
            "those that it takes, and keeps the splits that it has given before, so leaving episodes out can change "
            "a few."
        )
