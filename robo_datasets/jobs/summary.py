"""What became of every episode, and how the user is told: progress and messages, all on standard error."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import groupby
from typing import TYPE_CHECKING, Any

from robo_datasets.core.failure import Failure
from robo_datasets.core.phrasing import amount, as_shown
from robo_datasets.errors import ConversionError, without_credentials
from robo_datasets.options import flag

if TYPE_CHECKING:
    from robo_datasets.io.storage.paths import AnyPath


@dataclass
class Summary:
    """`written`, `reused`, `filtered` and `failed` count episodes, and add up to the source's.

    Attributes:
        folder: Where the result is: a `pathlib.Path`, or for a bucket an object whose `str` is its URL.
        written: Episodes converted by this run.
        reused: Episodes that an earlier run had converted. With `append`, also those whose recordings are gone.
        steps: Steps in the result.
        filtered: Episodes left out, by reason.
        failed: Episodes that could not be converted. One that an earlier run converted stays in the result.
        warnings: Episodes in which something was filled in, changed or left out, by what. A warning about the whole
            job, such as an option that does nothing, has the count 0.
        side_files: Source episodes that `annotations` and `keep_ranges` `matched` and left `unmatched`.
        removed: The sources that left the result in this run.
        splits: Episodes in each split of the result.
        fps: The frame rate of the result, if it is known.
        replaced: Sources that give other episodes since this run. Their old ones left the result too.
        renumbered: Episodes that this run gave another number.
        set_aside: Converted episodes that are not in the result, and are kept until `prune`.
        retasked: Episodes of an earlier run whose tasks this run has changed.
        val_folder: Where the held-out episodes are, if they are a dataset of their own.
        next_command: With a trainer: the command that starts it, in its own folder.
        counters: What each edit did to the episodes of the result: amounts by flag and outcome.
        suspects: Of a review: the episodes that have a finding.
    """

    folder: "AnyPath"
    written: int = 0
    reused: int = 0
    steps: int = 0
    filtered: Counter[str] = field(default_factory=Counter)
    failed: list[Failure] = field(default_factory=list)
    warnings: Counter[str] = field(default_factory=Counter)
    side_files: dict[str, dict[str, int]] = field(default_factory=dict)
    removed: list[str] = field(default_factory=list)
    splits: dict[str, int] = field(default_factory=dict)
    fps: float | None = None
    replaced: list[str] = field(default_factory=list)
    renumbered: int = 0
    set_aside: int = 0
    counters: dict[str, dict[str, int]] = field(default_factory=dict)
    next_command: str | None = None
    retasked: int = 0
    val_folder: "AnyPath | None" = None
    suspects: int | None = None

    def as_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        counts = {"written": self.written, "reused": self.reused, "steps": self.steps}
        result = {"removed": self.removed, "splits": self.splits, "fps": self.fps}
        changes: dict[str, Any] = {
            "replaced": self.replaced,
            "renumbered": self.renumbered,
            "set_aside": self.set_aside,
        }
        changes |= {"counters": self.counters, "next_command": self.next_command, "retasked": self.retasked}
        changes["val_folder"] = self.val_folder and str(self.val_folder)
        whole = counts | self.exceptions() | {"warnings": dict(sorted(self.warnings.items()))} | result
        whole |= {} if self.suspects is None else {"suspects": self.suspects}
        return whole | {name: value for name, value in changes.items() if value}

    def restore(self, report: dict[str, Any]) -> None:
        """Takes over the `as_dict` of a run without failures, as the same run again would report it."""
        self.reused, self.steps = report["written"] + report["reused"], report["steps"]
        self.filtered.update(report["filtered"])
        self.warnings.update(report["warnings"])
        self.splits, self.fps, self.set_aside = report["splits"], report["fps"], report.get("set_aside", 0)
        self.side_files, self.counters = report.get("side_files", {}), report.get("counters", {})
        self.next_command, self.suspects = report.get("next_command"), report.get("suspects")

    def exceptions(self) -> dict[str, Any]:
        """The part that is about single episodes, and the same however often the job was run."""
        return {
            "filtered": dict(sorted(self.filtered.items())),
            "failed": [{"source": one.source, "reason": one.reason} for one in self.failed],
            "warnings": {warning: count for warning, count in sorted(self.warnings.items()) if count},
        } | ({"side_files": self.side_files} if self.side_files else {})


class NothingToWrite(ConversionError):
    """Every episode was filtered or failed."""

    def __init__(self, message: str, summary: Summary) -> None:
        super().__init__(message)
        self.summary = summary


_FAILURES_PER_FILE = 3


def printable(line: str) -> str:
    """Paths and captions come from files, so their control characters are shown, not obeyed."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line)


def say(line: str) -> None:
    print(printable(without_credentials(line)), file=sys.stderr)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def amounts(counts: dict[str, int]) -> str:
    return ", ".join(amount(count, outcome) for outcome, count in counts.items())


def size_text(count: float) -> str:
    power = min(4, (len(str(int(count))) - 1) // 3)
    return f"{count / 1000**power:.{int(power > 0)}f} {('B', 'KB', 'MB', 'GB', 'TB')[power]}"


def say_failures(summary: Summary) -> None:
    reasons = [failure.reason for failure in summary.failed]
    if len(set(reasons)) == 1 and len(reasons) > _FAILURES_PER_FILE and not summary.splits:  # as by a mistyped flag
        say(f"  failed: all {counted(len(reasons), 'episode')}: {reasons[0]}")
        return
    for file, group in groupby(summary.failed, key=lambda failure: failure.source):
        reasons = [failure.reason for failure in group]
        distinct = list(dict.fromkeys(reasons))[:_FAILURES_PER_FILE]
        for reason in distinct:
            say(f"  failed: {file}: {reason}")
        if len(reasons) > len(distinct):
            say(f"  failed: {file}: {counted(len(reasons), 'episode')} in all")


class Console:
    def __init__(self, quiet: bool) -> None:
        self._quiet = quiet

    def note(self, line: str) -> None:
        if not self._quiet:
            say(line)

    def warn(self, line: str) -> None:
        """Tells of a change to what OUT held, which even a quiet run must do."""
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
        for label, reasons in (("filtered", summary.filtered), ("warning", summary.warnings)):
            for reason, count in sorted(reasons.items()):
                line = f"  {label}: {as_shown(reason)}"
                self.note(f"{line} ({counted(count, 'episode')})" if count else line)
        for option, tally in summary.side_files.items():
            self.note(f"  {flag(option)}: {tally['matched']:,} matched, {tally['unmatched']:,} unmatched")
        for subject, counts in summary.counters.items():
            self.note(f"  {as_shown(subject)}: {amounts(counts)}")
        say_failures(summary)
        if summary.suspects is not None:
            self.note(f"  {counted(summary.suspects, 'suspect')} found")
        if summary.next_command:
            self.note("Next, in the trainer's own folder and environment:")
            for line in summary.next_command.splitlines():
                self.note(f"  {line}")
