"""Works out for `inspect` what `--drop-episodes`, `--cut` and `--marks` do to each episode."""

from functools import partial

from robo_datasets.core.curation import edited_with_doubts
from robo_datasets.core.dataset import Dataset
from robo_datasets.core.identity import Content
from robo_datasets.core.namesakes import doubt_about
from robo_datasets.core.source import Entry
from robo_datasets.io.text import some_of
from robo_datasets.jobs.convert import batches
from robo_datasets.jobs.summary import Console
from robo_datasets.jobs.workers import Workers


def with_hand_edits(
    dataset: Dataset, entries: list[Entry], workers: Workers, console: Console
) -> tuple[list[Entry], list[str]]:
    """Does what `Dataset.listed` does, but reads in the workers. Also returns warnings about unmatched marks."""
    if not (asked := dataset.hand_edits):
        return entries, []

    def identify(unread: list[Entry]) -> dict[str, Content]:
        contents = {}
        with console.progress("Identifying", len(unread), "episodes") as advance:
            for entry, content in workers.each(partial(_contents, dataset), list(batches(unread, workers.count))):
                if isinstance(content, Content):
                    contents[entry.id] = content
                advance(1)
        return contents

    wanted = [entry for entry in entries if not dataset.selection.reason_to_skip(entry)]
    listing, unmatched, ambiguous = edited_with_doubts(asked, entries, wanted, identify)
    in_doubt = {mark for mark, _ in ambiguous}
    warnings = [doubt_about(ambiguous)] if ambiguous else []
    if idle := list(dict.fromkeys(mark.name for mark in unmatched if mark not in in_doubt)):
        warnings.append(f"--marks: the marks of {some_of(idle)} fit no episode here, and do nothing")
    return listing, warnings


def _contents(dataset: Dataset, batch: list[Entry]) -> list[Content | None]:
    found = dataset.contents(batch)
    return [found.get(entry.id) for entry in batch]
