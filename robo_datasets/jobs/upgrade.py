"""Migrates the settings of state formats up to 3, which stored no facts, and knew Python's edits only by a digest."""

import copyreg
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from robo_datasets.core.dataset import Dataset
from robo_datasets.core.facts import Fact, Facts, Origin
from robo_datasets.core.failure import Failure
from robo_datasets.core.profile import AS_IT_IS, ParsedProfile
from robo_datasets.core.source import Entry
from robo_datasets.core.transform import Edit, Spec, Transform
from robo_datasets.errors import ConversionError
from robo_datasets.jobs.convert import Converter, EpisodeTask
from robo_datasets.jobs.keys import EDIT_ORDER, FUNCTIONS, code_fingerprint, settings_of
from robo_datasets.jobs.ledger import Ledger
from robo_datasets.jobs.manifest import OVERWRITE_ADVICE, Manifest
from robo_datasets.jobs.receipt import OLD_RATE_TRAIT, signature
from robo_datasets.jobs.state import State
from robo_datasets.jobs.state_files import CONDITIONS, load, save
from robo_datasets.jobs.target import Plan
from robo_datasets.options import AUTO_SETTING, InputOptions
from robo_datasets.pipeline import edits_of, pipeline_of
from robo_datasets.transforms.apply_profile import Profile, ProfileOfFlag
from robo_datasets.transforms.language import DefaultTask
from robo_datasets.transforms.motion import USUAL_THRESHOLD, Trim
from robo_datasets.transforms.names import ByName
from robo_datasets.transforms.noops import DropNoOps
from robo_datasets.transforms.rate import Resample
from robo_datasets.transforms.tasks import SetTasks

_GUESSED_AGILEX_FPS = 25
# What the edits' classes held, beside their arguments, when a digest of them stood in the keys.
_BOUND_FIELDS: dict[type, dict[str, Any]] = {
    Trim: {"_info": None},
    DropNoOps: {"_info": None},
    Resample: {"_fps": None, "_is_doubtful": False, "_keeps_all_fields": False},
    SetTasks: {"_patterns": None},
}
# The fields that a parsed profile had then, in their order.
_PROFILE_FIELDS = (
    "name", "spec", "columns", "axes", "language", "cameras", "bgr_cameras", "flips", "depth_unit", "steps", "fps",
    "max_gap", "clock", "robot_type", "relative_actions", "keeps_every_field", "keeps_labels", "is_named",
    "is_built_in", "is_open_x", "has_published_form", "doubt",
)  # fmt: skip


class _AsReleased:
    """Has the fingerprint of an instance of this class with these attributes."""

    def __init__(self, kind: type, state: dict[str, Any]) -> None:
        self._class, self._state = kind, state

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._class

    def __reduce_ex__(self, _protocol: Any) -> tuple[Any, ...]:
        return copyreg.__newobj__, (self._class,), self._state or None, None, None  # type: ignore[attr-defined]


def _released_edit(edit: Transform) -> _AsReleased:
    state = {name: value for name, value in vars(edit).items() if name[0] != "_" and name != "may_lack"}
    if isinstance(edit, ByName):
        state = {"_naming": None} | state
    if isinstance(edit, Profile):
        parsed = edit.parsed()
        is_read = parsed and parsed.spec and not parsed.is_open_x
        state |= {"_read": _released_profile(parsed) if parsed and is_read else None, "_how": {}}
    return _AsReleased(type(edit), state | _BOUND_FIELDS.get(type(edit), {}))


def _released_profile(profile: ParsedProfile) -> _AsReleased:
    now = vars(profile) | vars(profile.timing)
    return _AsReleased(ParsedProfile, {name: now[name] for name in _PROFILE_FIELDS})


class Upgrade:
    """Gives an older manifest the settings and the facts that its job would have now."""

    def __init__(self, state: State, dataset: Dataset) -> None:
        self._state, self._dataset = state, dataset
        # The flags that a job puts after the values were never among them.
        self._values = [one for one in pipeline_of(dataset).values if not isinstance(one, ProfileOfFlag | DefaultTask)]

    def _traits(self, manifest: Manifest) -> dict[str, Any]:
        """The traits of all the conditions under which the manifest's job has converted."""
        folder = self._state.folder
        stored = filter(None, (load(folder, name) for name in folder.below(CONDITIONS)))
        return {
            name: value
            for one in stored
            if one["job"] == manifest.fingerprint()
            for name, value in one["traits"].items()
        }

    def code_of(self, manifest: Manifest) -> str | None:
        """The digest of the edits and functions that its keys have, if it is that of today's values."""
        if not any(isinstance(one, Edit) for one in self._values):
            return None
        parts = [_released_edit(one) if isinstance(one, Edit) else one for one in self._values]
        # A source of series took a first `Profile` for its flag.
        choices = [parts, parts[1:]] if isinstance(self._values[0], Profile) else [parts]
        stored = self._traits(manifest).get(FUNCTIONS)
        return stored if stored in (code_fingerprint(self._dataset, one) for one in choices) else None

    def __call__(self, old: Manifest) -> Manifest:
        if not old.is_before_format_4 or old.facts:
            return old
        today, settings = settings_of(self._dataset), dict(old.settings)
        for name in settings.keys() & {"rename", "drop_fields"}:  # as they were typed
            settings |= Spec.of(edits_of(InputOptions(**{name: settings[name]}))).edits[0]
        if self.code_of(old):
            names = {name for edit in Spec.of(self._values).edits for name in edit} | {EDIT_ORDER}
            settings = {name: today[name] for name in names & today.keys()} | settings
        if settings.get(AUTO_SETTING) == AS_IT_IS.name and AUTO_SETTING not in today:  # it followed a filter
            del settings[AUTO_SETTING]
        if today.get("motion_threshold") == USUAL_THRESHOLD:  # the default then, and so not stored
            settings.setdefault("motion_threshold", USUAL_THRESHOLD)
        return replace(old, settings=settings, facts=self._facts_of(old, settings).to_json())

    def _facts_of(self, old: Manifest, settings: Mapping[str, Any]) -> Facts:
        info = self._dataset.info
        fps = settings.get("fps") or (None if "resample" in settings else self._traits(old).get(OLD_RATE_TRAIT))
        if not fps and (old.kind or self._dataset.source.name) == "agilex":
            fps = _GUESSED_AGILEX_FPS
        order = settings.get("jpeg_order", info.facts.assumed_jpeg_order)
        return Facts(Fact(fps, Origin.RECORDER), Fact(order, Origin.RECORDER))


def migrate_structure(state: State, ledger: Ledger, plan: Plan, traits: Mapping[str, Any]) -> None:
    """Python's values stood elsewhere among the steps, so the stored fields may be those of another place.

    They become today's if the same code makes a result with the same features. Needs the exclusive lock.
    """
    old = ledger.structure
    if not old or old.traits == traits or old.traits.get(FUNCTIONS) != traits[FUNCTIONS] or plan.needs_survey:
        return
    if plan.target(plan.finished()).was_made_alike(state.out):
        alike = (one for one in (*ledger.held, *ledger.aside) if one.conditions.structure == old)
        for name in {f"{CONDITIONS}/{one.receipt.recording.conditions}" for one in alike if one.receipt.recording}:
            if stored := load(state.folder, name):
                rate = {key: one for key, one in stored["traits"].items() if key == OLD_RATE_TRAIT}
                save(state.folder, name, stored | {"traits": {**traits, **rate}})


def require_same_trim(ledger: Ledger, entries: Sequence[Entry], task: EpisodeTask, converter: Converter) -> None:
    """Refuses an update that would trim differently, since `--trim` once had one threshold for all data.

    `task` counts the steps of each episode.
    """
    published = ledger.published
    assert published
    if not published.is_before_format_4 or "trim" not in published.settings or "motion_threshold" in published.settings:
        return
    held = {signature(one.entry): [written.steps for written in one.receipt.episodes] for one in ledger.held}
    reader = converter.for_reading()
    old = [entry for entry in entries if signature(entry) in held]
    found = {
        one.entry.id: [written.steps for written in one.receipt.episodes] for one in reader.run("Reading", task, old)
    }
    failed = {entry.id for entry, reason in reader.left_out if isinstance(reason, Failure)}
    if other := next((one for one in old if one.id not in failed and found.get(one.id) != held[signature(one)]), None):
        raise ConversionError(
            f"{converter.state.out} was trimmed with --motion-threshold {USUAL_THRESHOLD}, which does not suit the "
            f"unit or the noise of {other.id}. Pass that to update it as it is, or trim again with {OVERWRITE_ADVICE}"
        )
