"""Refuses a side file that matches no episode, before anything is converted."""

from collections.abc import Iterator
from dataclasses import replace

from robo_datasets.episode import Episode
from robo_datasets.errors import ConversionError
from robo_datasets.jobs.convert import Converter
from robo_datasets.jobs.staging import Stage, Written
from robo_datasets.jobs.tasks import EpisodeTask
from robo_datasets.options import flag
from robo_datasets.source import Entry

_FIRST_LOOK = 32


def only_read(_episode: Episode, _stage: Stage) -> Iterator[Written]:
    return iter(())


def require_matches(task: EpisodeTask, entries: list[Entry], converter: Converter) -> None:
    """Reads ever more episodes until each file has matched one, which a fitting file does at once."""
    probe = replace(converter, left_out=[], matches={})
    unmatched, start = set(task.source.side_files()), 0
    while unmatched and start < len(entries):
        stop = _FIRST_LOOK + 4 * start
        probe.run("Matching", task, entries[start:stop], None)
        unmatched -= {option for found in probe.matches.values() for option, is_match in found.items() if is_match}
        start = stop
    for option in sorted(unmatched) if probe.matches else ():
        raise ConversionError(
            f"{flag(option)} {getattr(task.source.options, option)} matches none of the {len(probe.matches)} episodes; "
            "is it for another release of DROID?"
        )
