"""Refuses options that suit no episode, before anything is converted.

Each probe reads ever more episodes until one suits the option, which with a right option is at once.
"""

from collections.abc import Iterator
from dataclasses import replace

from robo_datasets.core.episode import OBSERVATION, Episode
from robo_datasets.core.source import Entry
from robo_datasets.errors import ConversionError
from robo_datasets.jobs.convert import Converter
from robo_datasets.jobs.staging import Stage, Written
from robo_datasets.jobs.tasks import EpisodeTask
from robo_datasets.options import flag

_FIRST_LOOK = 32


def only_read(_episode: Episode, _stage: Stage) -> Iterator[Written]:
    return iter(())


def count_cameras(episode: Episode, stage: Stage) -> Iterator[Written]:
    yield stage.written(len(episode), cameras=len(episode.cameras))


def _ever_more(entries: list[Entry]) -> Iterator[list[Entry]]:
    start = 0
    while start < len(entries):
        stop = _FIRST_LOOK + 4 * start
        yield entries[start:stop]
        start = stop


def require_matches(task: EpisodeTask, entries: list[Entry], converter: Converter) -> None:
    """Of each side file."""
    probe = replace(converter, left_out=[], matches={})
    unmatched = set(task.source.side_files())
    for some in _ever_more(entries):
        if not unmatched:
            return
        probe.run("Matching", task, some)
        unmatched -= {option for found in probe.matches.values() for option, is_match in found.items() if is_match}
    if probe.matches and unmatched:
        option = min(unmatched)
        raise ConversionError(
            f"{flag(option)} {getattr(task.source.options, option)} matches none of the {len(probe.matches)} episodes; "
            "is it for another release of DROID?"
        )


def require_a_camera(task: EpisodeTask, entries: list[Entry], converter: Converter) -> None:
    """If `--cameras` names only such as an episode may lack."""
    wanted = task.source.options.cameras
    if not wanted or not all(task.source.is_optional(OBSERVATION + name) for name in wanted):
        return
    probe, read = replace(converter, left_out=[], matches={}), 0
    for some in _ever_more(entries):
        kept = probe.run("Looking for cameras", task, some)
        if any(one.receipt.episodes[0].facts["cameras"] for one in kept):
            return
        read += len(kept)
    if read:
        raise ConversionError(
            f"--cameras names {', '.join(wanted)}, and none of the {read} episodes has such a camera; "
            "`robo-datasets inspect` shows their names"
        )
