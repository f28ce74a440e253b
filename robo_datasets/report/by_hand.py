"""Works out for `inspect` what `--drop-episodes`, `--cut` and `--marks` do to each episode."""

from functools import partial

from robo_datasets.core.curation import edited, marks_by_name
from robo_datasets.core.dataset import Dataset
from robo_datasets.core.identity import Content
from robo_datasets.core.source import Entry
from robo_datasets.core.subject import Subject
from robo_datasets.io.text import some_of
from robo_datasets.jobs.convert import batches
from robo_datasets.jobs.summary import Console
from robo_datasets.jobs.workers import Workers


def with_hand_edits(
    dataset: Dataset, entries: list[Entry], workers: Workers, console: Console
) -> tuple[list[Entry], list[str]]:
    """The entries as `Dataset.listed` gives them, but read by the workers; and a warning, if some marks fit none."""
    if not (asked := dataset.hand_edits):
        return entries, []
    contents: dict[str, Content] = {}

    def identify(unread: list[Entry]) -> dict[str, Content]:
        with console.progress("Identifying", len(unread), "episodes") as advance:
            for entry, content in workers.each(partial(_contents, dataset), list(batches(unread, workers.count))):
                if isinstance(content, Content):
                    contents[entry.id] = content
                advance(1)
        return contents

    wanted = [entry for entry in entries if not dataset.selection.reason_to_skip(entry)]
    listing = edited(asked, entries, wanted, identify)
    # One that an option leaves out was not read, and is known by its file.
    found = marks_by_name({entry.id: Subject.of(entry, contents.get(entry.id)) for entry in entries}, asked.marks)
    used = {mark.copy for marks in found.values() for mark in marks}
    idle = list(dict.fromkeys(mark.name for mark in asked.marks if mark.has_effect and mark.copy not in used))
    return listing, [f"--marks: the marks of {some_of(idle)} fit no episode here, and do nothing"] if idle else []


def _contents(dataset: Dataset, batch: list[Entry]) -> list[Content | None]:
    found = dataset.contents(batch)
    return [found.get(entry.id) for entry in batch]
