"""The two reports as lines for a terminal."""

from collections import Counter
from collections.abc import Iterator

from robo_datasets.core.effects import is_extreme
from robo_datasets.core.profile import SPACES
from robo_datasets.jobs.summary import amounts, counted, size_text
from robo_datasets.options import FACTS, flag
from robo_datasets.report.inspection import Inspection
from robo_datasets.report.verification import Verification

_SHOWN_TASKS, _SHOWN_PROBLEMS, _SHOWN_SERIES = 5, 30, 100


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def _block(title: str, lines: list[str], most: int | None = None) -> Iterator[str]:
    more = [f"and {len(lines) - most:,} more; --json lists all"] if most and len(lines) > most else []
    for index, line in enumerate(lines[:most] + more):
        yield f"{'' if index else title:<10}{line}"


def coverage(report: Inspection) -> str:
    """Exactly what was read."""
    read = counted(report.episodes_read, "recording" if report.recordings else "episode")
    numbers = f"the numbers of {'a sample of ' if report.estimated else ''}{read}"
    frames = "every frame" if report.frames_read is None else f"up to {report.frames_read} frames a camera"
    of = "each" if report.pictures_read == report.episodes_read else f"{report.pictures_read:,} of them"
    return f"{numbers}, and {frames} of {of}" + ("; --all reads everything" if report.frames_read else "")


def fact_words(name: str, value: object, origin: str | None) -> str:
    """Of any fact but a known space, which has several lines."""
    if value is None:
        way = flag(name) if name in FACTS else "a profile" if name in SPACES.values() else None
        return "unknown" + (f"; {way} gives it" if way else "")
    return f"{value:{'g' if isinstance(value, float) else ''}} ({origin})"


def _fact_lines(report: Inspection) -> Iterator[str]:
    for name, fact in report.facts.items():
        if name in report.spaces:
            yield f"{name} ({fact['origin']}):"
            yield from (f"  {line}" for line in report.spaces[name])
        else:
            yield f"{name}: {fact_words(name, **fact)}"


def inspection_lines(report: Inspection) -> Iterator[str]:
    about = "about " if report.estimated else ""
    rate = f", {duration(report.seconds)}" if report.seconds is not None else ""
    rate += f"{', to be' if '--resample' in report.counters else ''} at {report.fps:g} fps" if report.fps else ""
    yield from _block("Format", [report.format])
    cut = f", cut from {counted(report.recordings, 'recording')}" if report.recordings else ""
    is_unread = report.recordings and report.estimated
    yield from _block("Episodes", [f"{'at least ' if is_unread else ''}{report.episodes:,}{cut}"])
    yield from _block("Steps", [f"{about if 'steps' in report.estimated else ''}{report.steps:,}{rate}"])
    yield from _block("Checked", [coverage(report)])
    yield from _block("Facts", list(_fact_lines(report)))
    yield from _block("Stored", [f"{key}: {kind}" for key, kind in report.series.items()], _SHOWN_SERIES)
    yield from _block("Cameras", [f"{name}: {'x'.join(map(str, shape))}" for name, shape in report.cameras.items()])
    yield from _block("Features", [f"{key}: {kind}" for key, kind in report.features.items()])
    yield from _block("Tasks", [f"{count} x {task}" for task, count in report.tasks.items()], _SHOWN_TASKS)
    removed = [f"{counted(count, 'episode')}: {reason}" for reason, count in Counter(report.filtered.values()).items()]
    if (lost := report.steps - report.kept_steps) > 0:
        removed.append(f"{about}{counted(lost, 'step')} in all, with any trim")
    yield from _block("Removes", removed or ["nothing"])
    topics = {name: counts for name, counts in report.counters.items() if any(map(is_extreme, counts))}
    yield from _block("Topics", [f"{name}: {amounts(counts)}" for name, counts in topics.items()])
    edits = [f"{name}: {about}{amounts(counts)}" for name, counts in report.counters.items() if name not in topics]
    yield from _block("Edits", edits)
    yield from _block("Problems", list(map(str, report.problems)) or ["none found"], _SHOWN_PROBLEMS)
    estimates = [
        f"{name}: about {size_text(one['bytes'])} in {duration(one['seconds'])}"
        for name, one in report.estimates.items()
    ]
    yield from _block("Exports", estimates)
    yield from _block("Next", [report.next_command or "nothing can be converted until the problems are mended"])


def verification_lines(report: Verification) -> Iterator[str]:
    yield from _block("Problem", list(map(str, report.problems)), _SHOWN_PROBLEMS)
    yield from _block("Note", list(map(str, report.notes)), _SHOWN_PROBLEMS)
    compared = f", {report.compared:,} compared with the source" if report.compared else ""
    problems = counted(len(report.problems), "problem")
    yield f"{report.format}: {counted(report.episodes, 'episode')} checked{compared}; {problems}"
