"""The command that `inspect` proposes."""

import os
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from robo_datasets.core.dataset import Dataset
from robo_datasets.errors import ConversionError
from robo_datasets.io.storage.paths import StrPath
from robo_datasets.jobs.target import Plan
from robo_datasets.options import InputOptions
from robo_datasets.report.commands import Commands
from robo_datasets.report.estimates import trial
from robo_datasets.report.findings import Finding
from robo_datasets.report.inspection import Inspection


@dataclass(frozen=True)
class Advice:
    """What `inspect` has learnt, and has saved.

    Attributes:
        builder: The word by which `build` takes this input, if there is one.
        plan_with: Gives the plan of a LeRobot export with these options; None if the input is no source.
    """

    dataset: Dataset
    report: Inspection
    findings: list[Finding]
    builder: str | None
    plan_with: Callable[[InputOptions], Plan] | None
    suspects_file: StrPath | None
    profile_file: StrPath | None

    def next_command(self, commands: Commands) -> str:
        """A command that a trial has shown to work, or an empty string."""
        report, usable = self.report, [one for one in self.findings if one.plain_steps]
        suspects = set(report.suspects)
        if self.suspects_file and suspects and (sound := [one for one in usable if one.entry.id not in suspects]):
            commands = commands.with_options(exclude=(*commands.options.exclude, os.fspath(self.suspects_file)))
            usable = sound
        splits = {one.entry.split for one in self.findings}
        if not self.plan_with:
            return replace(commands, options=InputOptions()).line(["verify"]) if commands.names else ""
        if self.profile_file:
            commands = commands.with_options(profile=os.fspath(self.profile_file))
            return self._export(commands, "lerobot", splits) if self._converts(commands, usable) else ""
        if self.dataset.info.unknown_layout:
            return commands.line(["inspect"], ["--save-profile", _unused_name()]) if commands.names else ""
        needs_task = self._lacks_tasks and "lerobot" in report.estimates
        if self.builder and commands.names and not needs_task and any(one.kept_steps for one in usable):
            return commands.line(["build", self.builder]) + self._blanks("--jpeg-order")
        exports = (self._export(commands, one, splits) for one in ("lerobot", "video") if one in report.estimates)
        return next(exports, "")

    @property
    def _lacks_tasks(self) -> bool:
        return not (self.report.tasks or any(one.captions for one in self.findings))

    def _export(self, commands: Commands, format_: str, splits: Collection[str]) -> str:
        line = commands.export(format_, splits)
        if not commands.names:
            return line
        # A profile that was only just saved may name a task that this run has not read.
        if self._lacks_tasks and not (self.profile_file or commands.options.tasks):
            line += " --default-task TEXT" if self.report.estimated else " --task TEXT"  # unread episodes may have one
        return line + self._blanks("--fps", "--jpeg-order")

    def _blanks(self, *flags: str) -> str:
        """The flags of the facts that only the user knows, each with a word to replace."""
        words = {"--fps": "RATE", "--jpeg-order": "RGB_OR_BGR"}
        return "".join(f" {one.field} {words[one.field]}" for one in self.report.problems if one.field in flags)

    def _converts(self, commands: Commands, usable: list[Finding]) -> bool:
        """Tries the saved profile, which is a guess. With an unknown layout `usable` is empty, so any episode does."""
        assert self.plan_with
        with suppress(ConversionError):
            plan = self.plan_with(commands.options)
            dataset, entries = plan.dataset.unedited_listing()
            ids = {one.entry.id for one in usable or self.findings}
            return bool(trial(replace(plan, dataset=dataset), [entry for entry in entries if entry.id in ids]))
        return False


def _unused_name() -> str:
    names = ("profile.json", *(f"profile-{number}.json" for number in range(2, 100)))
    return next((name for name in names if not Path(name).exists()), names[0])
