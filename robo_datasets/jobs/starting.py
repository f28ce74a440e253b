"""The start of a job, which writes nothing: it lists the input, takes over what OUT has settled, and claims OUT."""

from dataclasses import dataclass, replace

from robo_datasets.core.selection import require_lists
from robo_datasets.core.source import Entry
from robo_datasets.errors import ConversionError, explaining_os_errors
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.jobs import claiming, keys
from robo_datasets.jobs.curating import with_marked_tasks_of_output
from robo_datasets.jobs.identifying import with_status_changes
from robo_datasets.jobs.manifest import InputFolder, Manifest
from robo_datasets.jobs.receipt import signature
from robo_datasets.jobs.required_facts import require_facts, with_facts_of_output
from robo_datasets.jobs.state import State
from robo_datasets.jobs.target import Plan, Target
from robo_datasets.jobs.upgrade import Upgrade
from robo_datasets.options import RunOptions


@dataclass(frozen=True)
class Start:
    """`code` is the fingerprint of the user's functions."""

    plan: Plan
    state: State
    listing: list[Entry]
    code: str | None
    options: RunOptions

    def claim(self, target: Target) -> Manifest:
        """The job that this run belongs to. `target` is that of the plan, before any survey."""
        whole, state, options = self.plan.finished(), self.state, self.options
        of_target = target.settings()
        if whole.info.history.recorded_fps:  # `fps` is read back as the recorded rate
            of_target.pop("fps", None)
        settings = keys.as_json({"command": target.command} | keys.settings_of(whole) | of_target)
        origin = InputFolder(whole.info.place, list(map(signature, self.listing)))
        new = Manifest(settings, origin, 1, keys.lasting(settings), whole.source.name, facts=keys.facts_of(whole))
        job = claiming.claim(state, new, target.marker, overwrite=options.overwrite, append=options.append)
        if target.keeps_val_apart:
            claiming.claim_val_folder(state)
        old = state.published
        if options.append and old and not old.origin.is_continued_by(origin):
            # Or a run on the other folder that forgets --append would take that for the whole input.
            return replace(job, origin=replace(origin, folder=old.origin.folder))
        return job


@explaining_os_errors()
def start_job(plan: Plan, out: AnyPath, options: RunOptions) -> Start:
    dataset, state = plan.dataset, State(out.resolve())
    if str(state.out) in dataset.source.describe().places:
        raise ConversionError(f"{out} is the input; write to another folder")
    if options.num_jobs and dataset.options.limit:
        raise ConversionError("--limit cannot be divided among --num-jobs; use --include")
    if dataset.source.format.is_stream and (options.scheduler or options.num_jobs):
        raise ConversionError("an iterable of episodes is on this machine only; use from_episodes(items, load)")
    dataset, entries = dataset.unedited_listing(may_be_empty=options.append and state.kind_of_source() is not None)
    require_lists("restore", options.restore, entries)
    dataset.hand_edits.numbered(entries)  # refuses a wrong number
    entries = with_status_changes(dataset.source, entries)
    state.upgrade = upgrade = Upgrade(state, plan.finished())
    state.reload_manifest()
    plan = with_facts_of_output(replace(plan, dataset=dataset), state, append=options.append)
    plan = plan if options.overwrite else with_marked_tasks_of_output(plan, state)
    require_facts(plan, state)
    code = (state.published and upgrade.code_of(state.published)) or keys.code_fingerprint(plan.finished())
    return Start(plan, state, entries, code, options)
