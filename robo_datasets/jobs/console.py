"""Progress and messages, all on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import groupby

from robo_datasets.jobs.summary import Summary
from robo_datasets.options import flag

_FAILURES_PER_FILE = 3


def printable(line: str) -> str:
    """Paths and captions come from files, so their control characters are shown, not obeyed."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line)


def say(line: str) -> None:
    print(printable(line), file=sys.stderr)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def size_text(count: float) -> str:
    power = min(4, (len(str(int(count))) - 1) // 3)
    return f"{count / 1000**power:.{int(power > 0)}f} {('B', 'KB', 'MB', 'GB', 'TB')[power]}"


def say_failures(summary: Summary) -> None:
    for source, group in groupby(summary.failed, key=lambda failure: failure.source):
        reasons = [failure.reason for failure in group]
        distinct = list(dict.fromkeys(reasons))[:_FAILURES_PER_FILE]
        for reason in distinct:
            say(f"  failed: {source}: {reason}")
        if len(reasons) > len(distinct):
            say(f"  failed: {source}: {counted(len(reasons), 'episode')} in all")


class Console:
    def __init__(self, quiet: bool) -> None:
        self._quiet = quiet

    def note(self, line: str) -> None:
        if not self._quiet:
            say(line)

    def warn(self, line: str) -> None:
        """Of a change to what OUT held, which even a quiet run must tell."""
        say(line)

    def still_waiting(self, file: object, seconds: float) -> None:
        self.note(f"Still waiting for {file} after {seconds:.0f} s. If its store hangs, press Ctrl-C and --exclude it")

    @contextmanager
    def progress(self, title: str, total: int, unit: str) -> Iterator[Callable[[int], object]]:
        if self._quiet or not total:
            yield lambda _count: None
            return
        from tqdm import tqdm

        class Bar(tqdm):  # type: ignore[misc]
            monitor_interval = 0  # its thread would keep workers from being forked

        interval = 0.2 if sys.stderr.isatty() else 10  # a log file keeps every redraw
        with Bar(desc=title, total=total, unit=f" {unit}", mininterval=interval, miniters=1, smoothing=0.05) as bar:
            yield bar.update

    def report(self, summary: Summary) -> None:
        left_out = f"{summary.filtered.total():,} filtered, {len(summary.failed):,} failed"
        self.note(f"  {summary.written:,} written, {summary.reused:,} reused, {left_out}")
        if summary.splits:
            splits = ", ".join(f"{name} {count:,}" for name, count in summary.splits.items())
            self.note(f"  splits: {splits}; {f'{summary.fps:g} fps' if summary.fps else 'frame rate unknown'}")
        if summary.set_aside:
            self.note(f"  set aside: {counted(summary.set_aside, 'episode')}, until --prune")
        for label, counts in (("filtered", summary.filtered), ("warning", summary.warnings)):
            for reason, count in sorted(counts.items()):
                self.note(f"  {label}: {reason} ({counted(count, 'episode')})" if count else f"  {label}: {reason}")
        for option, tally in summary.side_files.items():
            self.note(f"  {flag(option)}: {tally['matched']:,} matched, {tally['unmatched']:,} unmatched")
        say_failures(summary)
