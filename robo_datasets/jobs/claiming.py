"""Whose an output folder is: a job claims it, begins in it, and leaves no trace if it has nothing to write."""

import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from robo_datasets.errors import ConversionError
from robo_datasets.io.storage.folder import force_to_disk
from robo_datasets.io.storage.paired import IN_VAL, val_folder_of
from robo_datasets.io.storage.paths import is_litter
from robo_datasets.jobs.manifest import Manifest
from robo_datasets.jobs.state import State
from robo_datasets.jobs.state_files import (
    ASIDE,
    BUNDLE,
    CONDITIONS,
    IGNORE_FILE,
    JOB,
    NOT_OURS,
    RECEIPTS,
    STAGED,
    STATE_FOLDER,
    UNCLAIMED,
    receipt_name,
    save,
    with_state_ignored,
)


class MadeOtherwise(ConversionError):
    """The folder holds a result of ours that this job would not update."""


def claim(state: State, new: Manifest, marker: str | None, *, overwrite: bool, append: bool) -> Manifest:
    """The job that this run belongs to. Refuses a folder that holds something else, and changes nothing."""
    state.reload_manifest()
    published, started = state.published, state.read_manifest(JOB)
    if published and not published.conflict(new, append=append) and not (overwrite and published.result):
        return replace(new, generation=published.generation, key_settings=published.key_settings)
    new = replace(new, generation=published.generation + 1 if published else 1)
    if started and started.generation == new.generation and not started.conflict(new, append=append):
        return replace(new, key_settings=started.key_settings)
    if not (old := published or started):
        _require_unused(state, marker, overwrite)
    elif not overwrite:
        raise MadeOtherwise(f"{state.out} was made {old.conflict(new, append=append)}")
    return new


def claim_val_folder(state: State) -> None:
    """Refuses an `OUT_val` that holds files of which OUT has no record."""
    folder = val_folder_of(state.out)
    if state.out.parent == state.out:
        raise ConversionError(f"the validation episodes go beside OUT, so {state.out} needs a folder of its own")
    state.folder.has_val = True
    state.folder.refresh()
    is_used = (isinstance(folder, Path) and folder.is_file()) or not all(map(is_litter, state.folder.names(IN_VAL)))
    if is_used and not state.has_val_files:
        raise ConversionError(
            f"the validation episodes go to {folder}, which holds files that {state.out} has no record of. "
            "Move it away, choose another OUT, or pass --split all for one dataset"
        )


def _require_unused(state: State, marker: str | None, overwrite: bool) -> None:
    if isinstance(state.out, Path) and state.out.is_file():
        raise ConversionError(f"{state.out} is a file; the output must be a folder")
    names = [name for name in state.folder.names("") if not is_litter(name)]
    if marker and state.folder.size(marker) is not None:
        raise ConversionError(f"{state.out} holds a dataset that robo_datasets has no record of writing; move it away")
    if names and not overwrite:
        raise ConversionError(
            f"{state.out} holds other files, such as {names[0]}. "
            "Choose an empty folder, or pass --overwrite to write beside them"
        )


def begin(state: State, job: Manifest) -> None:
    if isinstance(state.out, Path):
        state.created = [folder for folder in (state.out, *state.out.parents) if not folder.exists()]
        for name in (STAGED, RECEIPTS):
            (state.out / name).mkdir(parents=True, exist_ok=True)
        for folder in state.created:
            force_to_disk(folder.parent)
    if state.read_manifest(JOB) != job:  # a bucket takes only so many writes to one name, and an array has many jobs
        save(state.folder, JOB, job.to_json())
    if (lines := with_state_ignored(state.folder.read(IGNORE_FILE))) is not None:
        state.folder.write(IGNORE_FILE, lines)


def abandon(state: State) -> None:
    """Leaves no trace of a job that has nothing to write, unless that would cost converted episodes."""
    state.folder.refresh()
    if any(not name.startswith("partial-") for name in state.folder.names(STAGED)):
        return
    if not state.published and _has_lost_its_manifest(state):
        return
    state.folder.remove(JOB)
    for name in () if state.published else state.folder.names(RECEIPTS):
        state.folder.remove(receipt_name(name))
    for name in () if state.published else state.folder.below(CONDITIONS):
        state.folder.remove(name)
    if not state.published and state.folder.read(IGNORE_FILE) == with_state_ignored(None):
        state.folder.remove(IGNORE_FILE)
    if isinstance(state.out, Path) and not state.published:
        shutil.rmtree(state.out / STATE_FOLDER, ignore_errors=True)
        with suppress(OSError):
            for folder in state.created:
                folder.rmdir()


def _has_lost_its_manifest(state: State) -> bool:
    """Whether a state without a manifest holds what only a finished run leaves, which may be the only copy."""
    return state.folder.size(BUNDLE) is not None or any(map(state.folder.below, (ASIDE, UNCLAIMED, NOT_OURS)))
