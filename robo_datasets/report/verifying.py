"""The entry point of `verify`. It opens OUT, `OUT_val` and the input, and gives each output to `verification.py`."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from robo_datasets import catalog
from robo_datasets.core.dataset import Dataset
from robo_datasets.core.identity import take_of
from robo_datasets.core.problems import Problem
from robo_datasets.core.profile import DEFINITIONS
from robo_datasets.core.source import Source
from robo_datasets.errors import ConversionError
from robo_datasets.io.storage.markers import HDF5_INDEX_FILE
from robo_datasets.io.storage.paired import val_folder_of
from robo_datasets.io.storage.paths import AnyPath, StrPath, as_path
from robo_datasets.jobs.state import State
from robo_datasets.jobs.state_files import JOB
from robo_datasets.opening import Input, open_as_stored, open_input_or_export
from robo_datasets.options import (
    BY_HAND,
    PATTERNS,
    SIDE_FILES,
    InputOptions,
    LeRobotOptions,
    RunOptions,
    changed_fields,
    flag,
)
from robo_datasets.report.verification import Verification, verify_by_state, verify_output, with_held_out
from robo_datasets.report.verify.record import Record
from robo_datasets.transforms.apply_profile import Profile
from robo_datasets.transforms.motion import USUAL_THRESHOLD

_SIGNS_OF_AN_OUTPUT = (JOB, "meta/info.json", "meta/stats.json", "index.json", "features.json", HDF5_INDEX_FILE)


@dataclass(frozen=True)
class Verifier:
    """The arguments of `verify`. `inputs` and `options` are used where the output has no record of its own."""

    against: Input | None
    data_dir: StrPath | None
    inputs: InputOptions
    options: LeRobotOptions
    run: RunOptions
    read_all: bool

    def verify(self, out: StrPath) -> Verification:
        if idle := [name for name in ("overwrite", "append", "prune", "num_jobs") if getattr(self.run, name)]:
            raise ConversionError(f"verify writes nothing, so it takes no {flag(idle[0])}")
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
        result, stored = self._verify_one(out)
        if not (stored and State(stored.root).has_val_folder()):
            return result
        if not (folder := val_folder_of(stored.root)).is_dir():
            return with_held_out(result, Verification("", problems=[Problem("", "", "is missing")]), folder, [])
        held_out, in_val = self._verify_one(str(folder))
        takes = {take_of(entry.identity) for entry in in_val.entries() if entry.identity} if in_val else set()
        shared = [one.id for one in stored.entries() if one.identity and take_of(one.identity) in takes]
        return with_held_out(result, held_out, folder, shared)

    def _verify_one(self, name: StrPath) -> tuple[Verification, Source | None]:
        """Also gives the reader of the output, if that opens."""
        try:
            stored = open_input_or_export(name, self.data_dir, InputOptions())
            list(stored.source.entries())
        except (ConversionError, OSError) as error:
            if not (as_path(name).is_dir() and any((as_path(name) / sign).exists() for sign in _SIGNS_OF_AN_OUTPUT)):
                raise
            return _verify_unreadable(as_path(name), error, self.against), None
        if not (checker := catalog.checker_for(stored.source)):
            raise ConversionError(f"{stored.info.place} holds raw recordings; `inspect` checks those")
        record = Record.of(stored.source.root)
        opener = None if self.against is None else partial(self._open_input, self.against, record.state)
        return verify_output(
            stored, checker, record, opener, self.inputs, self.options, self.run, every_frame=self.read_all
        ), stored.source

    def _open_input(self, against: Input, state: State, settings: Mapping[str, Any]) -> Dataset:
        given = changed_fields(self.inputs)
        moved = {name: given[name] for name in SIDE_FILES if name in given and settings.get(name)}
        if isinstance(settings.get("profile"), Mapping) and (folder := _definitions_of(given.get("profile"))):
            moved["profile"] = {**settings["profile"], DEFINITIONS: folder}
        unstored = {} if state.published else {name: given[name] for name in PATTERNS if name in given}
        as_made = {**settings, **moved, **unstored} if settings else given
        if state.published:  # which has these edits by identity
            as_made = {name: value for name, value in as_made.items() if name not in BY_HAND}
        if state.published and state.published.is_before_format_4 and "trim" in settings:
            as_made.setdefault("motion_threshold", USUAL_THRESHOLD)  # the default then
        return open_as_stored(against, self.data_dir, as_made, state.kind_of_source())


def _definitions_of(profile: str | Mapping[str, Any] | None) -> str | None:
    is_own = isinstance(profile, Mapping) or (profile and Path(profile).expanduser().is_file())
    parsed = Profile(profile).parsed() if profile and is_own else None
    return parsed.definitions if parsed else None


def _verify_unreadable(folder: AnyPath, error: Exception, against: Input | None) -> Verification:
    """An output so broken that it does not open is a fault found, not a wrong use of the command."""
    state = State(folder)
    state.reload_manifest()
    if not (state.published and "exporter_version" in state.published.settings):
        return Verification("unknown", problems=[Problem("", "", str(error))])
    if against is not None:
        raise ConversionError(f"{folder} is in a plugin's format, which verify cannot read back; drop --against")
    return verify_by_state(folder)
