"""From converted episodes to a published result: pack, write the metadata, and move the files into place.

The last step only moves files between `staged/` and their paths, so it can be killed anywhere and done again.
"""

import filecmp
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from robo_datasets.core.failure import Failure
from robo_datasets.core.sides import VAL
from robo_datasets.core.source import Entry
from robo_datasets.errors import ConversionError
from robo_datasets.io.storage.folder import Folder
from robo_datasets.io.storage.paired import IN_VAL
from robo_datasets.io.storage.paths import for_each, stays_inside
from robo_datasets.jobs.convert import RESUMES, Converter
from robo_datasets.jobs.keys import digest
from robo_datasets.jobs.ledger import Conversion, Ledger, datasets_of, episodes_of
from robo_datasets.jobs.making import Record, record_of, without_record
from robo_datasets.jobs.manifest import Files, Manifest, Place, Seal
from robo_datasets.jobs.others_edits import (
    caches,
    caches_older_than_the_data,
    content_key,
    is_cache,
    outdated_embeddings,
    remove_caches,
    require_cut_short,
    seal_of,
    strays,
)
from robo_datasets.jobs.receipt import signature
from robo_datasets.jobs.rewording import CORRECTED, corrections_in
from robo_datasets.jobs.state import State
from robo_datasets.jobs.state_files import (
    ASIDE,
    CONDITIONS,
    MANIFEST,
    NOT_OURS,
    PACK,
    STAGED,
    UNCLAIMED,
    aside,
    receipt_name,
    save,
    staged,
)
from robo_datasets.jobs.summary import Summary, counted, size_text
from robo_datasets.jobs.target import Converted, Outcome, Output, Packer, Span, Target, Trainer, Written
from robo_datasets.jobs.update import Update
from robo_datasets.jobs.workers import Crash
from robo_datasets.transforms.spaces.robot_file import ROBOT_FILE, robot_file

_TRAINER_FILES = 2  # raise it if they change, so that the next run writes them again


def finish(
    job: Manifest,
    target: Target,
    trainer: Trainer | None,
    update: Update,
    summary: Summary,
    converter: Converter,
    doubtful: list[str],
) -> None:
    """Needs the exclusive lock. `doubtful` has the files that may have been edited."""
    state, datasets = converter.state, datasets_of(update.held, is_val_apart=target.keeps_val_apart)
    arranged = {prefix: _arranged(target, episodes_of(conversions)) for prefix, conversions in datasets.items()}
    outputs = [
        replace(one, path=prefix + one.path) if prefix else one for prefix, own in arranged.items() for one in own
    ]
    started = job
    job = replace(
        job,
        origin=replace(job.origin, sample=[signature(one.entry) for one in update.held]),
        places=tuple(Place(one.key, one.entry.number, one.entry.shelf, one.may_lack_source) for one in update.held),
        excluded=update.excluded,
        set_aside=update.reasons,
        sides=update.sides,
    )
    result = _result_of(job, outputs, update, summary)
    kept, extracts = _files_to_set_aside(update.aside, target, state)
    _pack([*outputs, *extracts], converter)
    # Earlier releases copied the statistics that a trainer had left in the input.
    has_copied_cache = state.published and any(is_cache(target, path) for path in state.published.files)
    if update.spent or has_copied_cache or not state.is_current(result):
        files = {output.path: (output.key, state.size_of(output) or 0) for output in outputs}
        outcomes = {
            prefix: _outcome(job, datasets[prefix], own, update, summary, state) for prefix, own in arranged.items()
        }
        record = record_of(target, started, update, state)
        files |= _write_metadata(target, trainer, outcomes, record, state)
        require_cut_short(state, doubtful, files)
        _displace_others_files(state, target, job, files, converter)
        job = replace(job, files=files, result=result, spent=tuple(update.spent), unreported=tuple(update.departures))
        publish(state, job, target, [output.path for output in outputs], kept)
    remove_caches(state, caches_older_than_the_data(state, target))
    _spare_unclaimed(state, kept, summary)
    remembered = [*update.held, *update.aside]
    receipts = {name for one in remembered for name in (one.key, one.recording.conditions)}
    tidy(state, (converter.keys - set(update.spent)) | receipts, kept)


def _result_of(job: Manifest, outputs: list[Output], update: Update, summary: Summary) -> str:
    """Stands for all that a run publishes, and all that its manifest remembers."""
    episodes = [
        (entry.split, entry.identity, written.facts.get(CORRECTED)) for entry, written in episodes_of(update.held)
    ]
    remembered = [job.places, [one.to_json() for one in job.excluded or ()], job.set_aside, job.sides]
    remembered += [job.by_hand.to_json()] if job.by_hand else []
    described: list[object] = [job.settings, job.origin.folder, summary.exceptions(), update.attachments]
    described += [_TRAINER_FILES] if "trainer" in job.settings else []
    return digest([(output.path, output.key) for output in outputs], episodes, remembered, described)


def _outcome(
    job: Manifest,
    conversions: Sequence[Conversion],
    outputs: list[Output],
    update: Update,
    summary: Summary,
    state: State,
) -> Outcome:
    episodes = episodes_of(conversions)
    return Outcome(
        episodes,
        outputs,
        summary,
        spans={piece: span for output in outputs for piece, span in state.spans_in(output).items()},
        attachments=update.attachments,
        settings=job.settings,
        paths=[one.recording.path or one.entry.id for one in conversions for _ in one.receipt.episodes],
        subjects=[one.subject for one in conversions for _ in one.receipt.episodes],
        failed=[(entry, reason) for entry, reason in update.left_out if isinstance(reason, Failure)],
        corrections=corrections_in([written for _, written in episodes]),
    )


def _arranged(target: Target, episodes: Converted) -> list[Output]:
    outputs = target.arrange(episodes)
    for output in outputs:
        if not stays_inside(output.path):
            raise ConversionError(f"a name in the input would put {output.path!r} outside the output folder; rename it")
    path, count = Counter(output.path for output in outputs).most_common(1)[0]
    if count > 1:
        pieces = {output.pieces[0] for output in outputs if output.path == path}
        names = " and ".join(entry.id for entry, written in episodes if pieces & set(written.pieces))
        raise ConversionError(f"{names} would both be written to {path}; rename or --exclude one")
    return outputs


def _files_to_set_aside(aside: Collection[Conversion], target: Target, state: State) -> tuple[set[str], list[Output]]:
    """The keys of the files to set aside, and the outputs that must first be extracted from shared files."""
    wanted = {piece.key for one in aside for piece in one.pieces}
    keys, extracts = set(), []
    for one in aside:
        for output in (output for written in one.receipt.episodes for output in target.alone(written)):
            if not (key := state.file_of_only(output.pieces[0], wanted)):
                extracts.append(replace(output, path=one.name))
            keys.add(key or output.key)
    return keys, extracts


def are_alike(state: State, target: Target, first: Conversion, second: Conversion) -> bool:
    """Whether two conversions have the same tasks, and the same bytes in what their target compares."""
    if first.pieces == second.pieces:
        return True
    if _tasks_in_facts(first) != _tasks_in_facts(second):
        return False
    if len(first.pieces) != len(second.pieces):
        return False
    for one, other in zip(first.pieces, second.pieces, strict=True):
        if one.size != other.size and not (one.borrowed or other.borrowed):  # a borrowed size is an estimate
            return False
    if not state.is_whole(first.receipt):
        return False
    outputs = ([output for each in one.receipt.episodes for output in target.alone(each)] for one in (first, second))
    with tempfile.TemporaryDirectory(dir=state.folder.scratch_parent()) as scratch:
        copies = Path(scratch, "first"), Path(scratch, "second")
        for pair in zip(*outputs, strict=True):
            for output, copy in zip(pair, copies, strict=True):
                (target.compared_as or output.packer).pack([state.span(output.pieces[0])], copy)
            filecmp.clear_cache()
            if not filecmp.cmp(*copies, shallow=False):
                return False
    return True


def _tasks_in_facts(one: Conversion) -> list[object]:
    """A conversion's tasks, in the formats whose pieces do not hold them."""
    return [[written.facts.get(name) for name in ("tasks", "captions")] for written in one.receipt.episodes]


def _pack(outputs: list[Output], converter: Converter) -> None:
    state = converter.state
    missing = {output.key: output for output in outputs if state.size_of(output) is None}
    if not missing:
        return
    if state.published:  # an output of new pieces alone frees as much as it takes
        copies = (output for output in missing.values() if any(map(state.paths_of, output.pieces)))
        require_room(state, bytes_to_make(state, copies))
    tasks = (PackTask(state.folder, one.key, one.packer, list(map(state.span, one.pieces))) for one in missing.values())
    with converter.console.progress("Packing", len(missing), "files") as advance:
        for task, size in converter.workers.map(PackTask.run, list(tasks)):
            if isinstance(size, Crash):
                raise ConversionError(f"a worker died twice while packing {missing[task.key].path}; run this again")
            state.commit_pack(missing[task.key], size)
            advance(1)
    state.folder.refresh()


def _write_metadata(
    target: Target, trainer: Trainer | None, outcomes: dict[str, Outcome], record: Record | None, state: State
) -> dict[str, tuple[str, int]]:
    """Stages the target's own files, each under a key made of its name and content. `outcomes` is by prefix."""
    files = {}
    with tempfile.TemporaryDirectory(dir=state.folder.scratch_parent()) as scratch:
        for prefix, outcome in outcomes.items():
            Path(scratch, prefix).mkdir(exist_ok=True)
            target.write_metadata(outcome, Path(scratch, prefix))
            if record:
                record.write(Path(scratch, prefix))
        ways_back = target.info.facts.ways_back if target.holds_actions else {}
        generated = {ROBOT_FILE: robot_file(ways_back)} if ways_back else {}
        generated |= trainer.files(outcomes[""], Path(scratch)) if trainer else {}
        for name, text in generated.items():
            # What describes the data serves the held-out episodes too; what starts training must not.
            for prefix in [""] if name.startswith("trainer/") else outcomes:
                Path(scratch, prefix, name).parent.mkdir(exist_ok=True)
                Path(scratch, prefix, name).write_text(text, "utf-8")
        for path in sorted(path for path in Path(scratch).rglob("*") if path.is_file()):
            name = path.relative_to(scratch).as_posix()
            with path.open("rb") as file:
                key = content_key(name, file)
            files[name] = key, path.stat().st_size
            state.folder.put(path, staged(key))
    return files


def _displace_others_files(state: State, target: Target, job: Manifest, files: Files, converter: Converter) -> None:
    """Moves away other programs' files that would spoil the new dataset, since they are not ours to delete.

    Only `--overwrite` gets this far with strays.
    """
    place = f"{NOT_OURS}/{job.generation}"
    for paths, cause in (
        (strays(state, target) if state.published else [], "which another program added"),
        (outdated_embeddings(state, target, files), "which must be made again from the new instructions"),
    ):
        for path in paths:
            new = f"{place}/{path.replace(IN_VAL, 'val/')}"
            while state.folder.size(new) is not None:  # an earlier correction has moved one of this name
                new += "~"
            state.folder.move(path, new)
            state.folder.prune(path)
        if paths:
            converter.console.warn(f"Moved {', '.join(paths[:6])}, {cause}, to {state.out / place}")


@dataclass(frozen=True)
class PackTask:
    out: Folder
    key: str
    packer: Packer
    spans: list[Span]

    def run(self) -> int:
        """Returns the output's size."""
        with self.out.creating(staged(self.key)) as path:
            try:
                self.packer.pack(self.spans, path)
            finally:  # since a changed input is also the cause of any error
                _require_unchanged_inputs(self.spans)
            return path.stat().st_size


def _require_unchanged_inputs(spans: Iterable[Span]) -> None:
    for span in spans:
        if (place := span.piece.borrowed) and str(span.path) == place.path and not place.is_unchanged():
            raise ConversionError(f"{place.path} has changed or gone while it was being copied. {RESUMES}")


def publish(state: State, job: Manifest, target: Target, data: Collection[str], kept: Collection[str]) -> None:
    """The marker, which says that a dataset is complete, goes first and comes back last.

    `data` has the paths that are to be sealed, and `kept` the keys of the files that are set aside.
    """
    folder, before, marker = state.folder, state.published, target.marker
    old = before.files if before else {}
    for path in sorted(job.files.keys() - old.keys()):
        if folder.size(path) is not None:
            raise ConversionError(
                f"{folder.path(path)} is in the way, and robo_datasets did not write it; move it, and rerun"
            )
    markers = {marker, IN_VAL + marker} if marker else set()
    in_place = {path for path, file in old.items() if state.find(*file) == path}
    stays = {path for path in in_place if job.files.get(path) == old[path]} - markers
    wanted = {*kept, *(key for key, _ in job.files.values())}

    def retire(path: str) -> None:
        key, size = old[path]
        if key in wanted and path in in_place and folder.size(staged(key)) != size:
            folder.move(path, staged(key))
        elif path in markers or path not in job.files:  # any other is replaced in one step, so that readers find it
            folder.remove(path)
        folder.prune(path)

    def stage(path: str) -> None:
        key, size = job.files[path]
        if folder.size(staged(key)) != size:
            folder.move(aside(key), staged(key))

    def seal(path: str) -> Seal:
        key, size = job.files[path]
        if before and path in stays and before.seals[path].checksum is not None:
            return before.seals[path]
        return seal_of(state, path if path in stays else staged(key), size)

    def place(path: str) -> None:
        folder.move(staged(job.files[path][0]), path)

    def each(action: Callable[[str], None], paths: Collection[str]) -> None:
        list(for_each(state.out, action, sorted(paths)))

    # All that takes the place of the old files must outlast a power cut before they go. So must each later step.
    folder.sync_names([staged("any"), receipt_name("any"), f"{CONDITIONS}/any"])
    each(retire, markers & old.keys())
    if without_record(job.files) != without_record(old) or not stays.issuperset(data):
        remove_caches(state, caches(state, target))
    each(retire, old.keys() - stays - markers)
    each(stage, job.files.keys() - stays)
    seals = dict(zip(data, for_each(state.out, seal, data), strict=True))
    save(folder, MANIFEST, replace(job, seals=seals, result=None).to_json())
    folder.sync_names([MANIFEST, staged("any")])
    each(place, job.files.keys() - stays - markers)
    each(place, markers & job.files.keys())
    folder.sync_names([*job.files, *old, staged("any")])
    folder.refresh()
    seals = {path: Seal(one.checksum, folder.version(path)) for path, one in seals.items()}
    state.published = replace(job, seals=seals, unreported=())
    save(folder, MANIFEST, state.published.to_json())
    folder.sync_names([MANIFEST])


def _spare_unclaimed(state: State, kept: Collection[str], summary: Summary) -> None:
    """A set-aside file whose receipt is lost cannot return, but may be the only copy of its episode."""
    if keys := state.unclaimed([key for key in state.folder.names(ASIDE) if key not in kept]):
        for key in keys:
            state.folder.move(aside(key), f"{UNCLAIMED}/{key}")
        summary.warnings[
            f"the records of {counted(len(keys), 'set-aside file')} are lost, so those episodes cannot return "
            f"without their recordings; the files are kept in {UNCLAIMED}"
        ] = 0


def tidy(state: State, receipts: Collection[str], kept: Collection[str]) -> None:
    """Keeps only these receipts and conditions, the published files, and those set aside, whose keys are `kept`."""
    assert state.published
    folder = state.folder
    keep = {*receipts, *(PACK + key for key in kept), *(PACK + key for key, _ in state.published.files.values())}
    list(for_each(state.out, lambda key: folder.move(staged(key), aside(key)), set(kept) & set(folder.names(STAGED))))
    if kept:
        folder.sync_names([aside("any")])
    spent = [f"{CONDITIONS}/{name}" for name in folder.names(CONDITIONS) if name not in keep]
    spent += [aside(name) for name in folder.names(ASIDE) if name not in kept]
    list(for_each(state.out, folder.remove, spent + [staged(name) for name in folder.names(STAGED)]))
    folder.prune(aside("any"))
    state.receipts.bundle(keep, state.published)  # last, or a kill could leave set-aside files without their receipts


def free_bytes(state: State) -> float:
    """Infinite for a bucket, and for a mount that does not tell."""
    if not isinstance(state.out, Path) or not (usage := shutil.disk_usage(state.out)).total:
        return float("inf")
    return usage.free


def published_bytes(state: State) -> int:
    return sum(size for _, size in state.published.files.values()) if state.published else 0


def bytes_to_make(state: State, outputs: Iterable[Output]) -> int:
    """The size of the outputs that are not made yet, and of the metadata, which is written again if any output is."""
    assert state.published
    missing = [output for output in outputs if state.size_of(output) is None]
    metadata = sum(size for path, (_, size) in state.published.files.items() if path not in state.published.seals)
    return sum(piece.size for output in missing for piece in output.pieces) + (metadata if missing else 0)


def require_room(state: State, needed: int) -> None:
    if needed > (free := free_bytes(state)):
        raise ConversionError(
            f"updating {state.out} needs about {size_text(needed)} of free disk space, because the old files "
            f"stay until the new ones are complete, and {size_text(free)} is free. Nothing was changed; "
            "free some space, or write to another disk"
        )


def foresee(state: State, target: Target, ledger: Ledger, keys: dict[str, Entry], *, append: bool) -> int:
    """The bytes that an update will write, if the episodes not yet converted turn out like the others."""
    known = {one.key: one for one in (*ledger.held, *ledger.aside)}
    receipts = zip(keys.items(), state.receipts.get(list(keys)), strict=True)
    filtered = {key: entry for (key, entry), receipt in receipts if receipt and receipt.filtered}
    read = sum(one.entry.size for one in known.values()) + sum(entry.size for entry in filtered.values())
    yield_per_byte = sum(one.size for one in known.values()) / read if read else 0
    coming = [(key, entry) for key, entry in keys.items() if key not in filtered][: target.inputs.limit]
    staying = {one.key: one.entry for one in ledger.held} if append else {}
    episodes: list[tuple[Entry, Written]] = []
    for key, entry in (staying | dict(coming)).items():
        if one := known.get(key):
            episodes += [(one.entry if one.entry.split == VAL else entry, written) for written in one.receipt.episodes]
        else:
            stand_in = _like(ledger.held[len(ledger.held) // 2], key, entry.size * yield_per_byte)
            episodes.append((replace(entry, shelf=f"{key}/"), stand_in))  # the shelf keeps their names apart
    is_apart = [target.keeps_val_apart and entry.split == VAL for entry, _ in episodes]
    sides = ([one for one, apart in zip(episodes, is_apart, strict=True) if apart == side] for side in (False, True))
    outputs = [output for side in sides if side for output in target.arrange(side)]
    # A new piece that joins published ones is kept beside its copy until the end.
    mixed = (output.pieces for output in outputs if any(map(state.paths_of, output.pieces)))
    return bytes_to_make(state, outputs) + sum(
        one.size for pieces in mixed for one in pieces if not state.paths_of(one)
    )


def _like(model: Conversion, key: str, size: float) -> Written:
    written = model.receipt.episodes[0]
    scale = size / sum(piece.size for piece in written.pieces) or 1
    pieces = [replace(one, key=key + one.key, size=round(one.size * scale)) for one in written.pieces]
    return replace(written, pieces=tuple(pieces))
