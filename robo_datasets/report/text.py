"""The two reports as lines for a terminal."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from robo_datasets.core.effects import is_extreme
from robo_datasets.core.parts import id_of_whole
from robo_datasets.core.phrasing import as_shown, problem_as_shown
from robo_datasets.core.profile import SPACES
from robo_datasets.io.text import some_of
from robo_datasets.jobs.summary import amounts, counted, size_text
from robo_datasets.options import FACTS, flag
from robo_datasets.report.numbers import number_lines, numbers_in_words

if TYPE_CHECKING:  # each command loads only its own
    from robo_datasets.report.inspection import Inspection
    from robo_datasets.report.verification import Verification

_SHOWN_TASKS, _SHOWN_PROBLEMS, _SHOWN_SERIES, _SHOWN_NUMBERS = 5, 30, 100, 12


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def _block(title: str, lines: list[str], most: int | None = None) -> Iterator[str]:
    more = [f"and {len(lines) - most:,} more; --json lists all"] if most and len(lines) > most else []
    for index, line in enumerate(lines[:most] + more):
        yield f"{'' if index else title:<10}{line}"


def coverage(report: "Inspection") -> str:
    """Says exactly which arrays and frames were read."""
    read = counted(report.episodes_read, "recording" if report.recordings else "episode")
    numbers = f"the arrays of {'a sample of ' if report.estimated else ''}{read}"
    frames = "every frame" if report.frames_read is None else f"up to {report.frames_read} frames per camera"
    of = "each" if report.pictures_read == report.episodes_read else f"{report.pictures_read:,} of them"
    return f"{numbers}, and {frames} of {of}" + ("; --all reads everything" if report.frames_read else "")


def fact_words(report: "Inspection", name: str) -> str:
    """One line about a fact. A known space needs several, which `report.spaces` has."""
    value, origin = report.facts[name]["value"], report.facts[name]["origin"]
    if value is None:
        way = flag(name) if name in FACTS else "a profile" if name in SPACES.values() else None
        return "unknown" + (f"; set it with {way}" if way else "")
    words = f"{value:{'g' if isinstance(value, float) else ''}} ({origin})"
    if name == "actions" and report.action_kind not in (None, value):
        return f"{words} as recorded, but the action below is {report.action_kind}"
    return words


def _fact_lines(report: "Inspection") -> Iterator[str]:
    for name, fact in report.facts.items():
        if name in report.spaces:
            yield f"{name} ({fact['origin']}):"
            yield from (f"  {line}" for line in report.spaces[name])
        else:
            yield f"{name}: {fact_words(report, name)}"


def _number_lines(report: "Inspection") -> list[str]:
    """Lists whole recordings. In a long list the left-out ones go last, so that `--include` brings any to the top."""
    whole = {name: number for name, number in report.numbers.items() if not _is_part(name, report)}
    if len(lines := list(number_lines(whole))) <= _SHOWN_NUMBERS:
        return lines
    return list(number_lines(dict(sorted(whole.items(), key=lambda item: item[0] in report.filtered))))


def _is_part(name: str, report: "Inspection") -> bool:
    return name != id_of_whole(name) and id_of_whole(name) in report.numbers


def _removed_lines(report: "Inspection") -> Iterator[str]:
    by_reason: dict[str, list[str]] = {}
    for name, reason in report.filtered.items():
        by_reason.setdefault(reason, []).append(name)
    for reason, names in by_reason.items():
        parts = [
            f"#{report.numbers[one]}{one.removeprefix(id_of_whole(one))}" for one in names if _is_part(one, report)
        ]
        whole = numbers_in_words(report.numbers[one] for one in names if not _is_part(one, report))
        yield (
            f"{counted(len(names), 'episode')}: {as_shown(reason)} ({', '.join(filter(None, [whole, some_of(parts)]))})"
        )


def _problem_lines(report: "Inspection") -> list[str]:
    """If not all problems fit, each episode's first ones are shown, so that an episode with many hides no other."""
    seen: Counter[str] = Counter()
    ranks = []
    for problem in report.problems:
        ranks.append(seen[problem.episode])
        seen[problem.episode] += bool(problem.episode)
    by_rank = sorted(range(len(ranks)), key=ranks.__getitem__)
    problems = (report.problems[place] for place in (*sorted(by_rank[:_SHOWN_PROBLEMS]), *by_rank[_SHOWN_PROBLEMS:]))
    shown = (replace(one, message=problem_as_shown(one.message)) for one in problems)
    return [f"#{report.numbers[one.episode]} {one}" if one.episode else str(one) for one in shown]


def inspection_lines(report: "Inspection") -> Iterator[str]:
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
    yield from _block("Numbers", _number_lines(report), _SHOWN_NUMBERS)
    removed = list(_removed_lines(report))
    if (lost := report.steps - report.kept_steps) > 0:
        removed.append(f"{about}{counted(lost, 'step')} in all, including trimmed steps")
    yield from _block("Removes", removed or ["nothing"])
    topics = {name: counts for name, counts in report.counters.items() if any(map(is_extreme, counts))}
    yield from _block("Topics", [f"{name}: {amounts(counts)}" for name, counts in topics.items()])
    edits = [
        f"{as_shown(name)}: {about}{amounts(counts)}" for name, counts in report.counters.items() if name not in topics
    ]
    yield from _block("Edits", edits)
    yield from _block("Problems", _problem_lines(report) or ["none found"], _SHOWN_PROBLEMS)
    estimates = [
        f"{name}: about {size_text(one['bytes'])} in {duration(one['seconds'])}"
        for name, one in report.estimates.items()
    ]
    yield from _block("Exports", estimates)
    yield from _block("Next", [report.next_command or "nothing can be converted until the problems are fixed"])


def verification_lines(report: "Verification") -> Iterator[str]:
    yield from _block("Problem", list(map(str, report.problems)), _SHOWN_PROBLEMS)
    yield from _block("Note", list(map(str, report.notes)), _SHOWN_PROBLEMS)
    compared = f", {report.compared:,} compared with the source" if report.compared else ""
    problems = counted(len(report.problems), "problem")
    yield f"{report.format}: {counted(report.episodes, 'episode')} checked{compared}; {problems}"
