"""Everything that turns a dataset's steps into what a job stores: its settings, and the keys of its work.

A change here makes users' next run convert everything again. `tests/contract/stored/` notices that.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from robo_datasets.core.conventions import STEP_FIELDS
from robo_datasets.core.dataset import Dataset
from robo_datasets.core.facts import Fact
from robo_datasets.core.fields import Fields, fields_to_json
from robo_datasets.core.fingerprint import Fingerprint
from robo_datasets.core.functions import Filter, Map, UsersFunction
from robo_datasets.core.profile import without_definitions
from robo_datasets.core.transform import Transform
from robo_datasets.options import (
    BY_HAND,
    EDITS,
    FOR_TRAINER,
    MARKED_TASKS_SETTING,
    PATTERNS,
    TASK_OPTIONS,
    InputOptions,
    changed_fields,
)
from robo_datasets.pipeline import edits_of, pipeline_of
from robo_datasets.transforms.apply_profile import ApplyProfile

KEY_FORMAT = 1  # part of every key: raise it only if pieces must be made again
EDIT_ORDER = "edit_order"  # the setting of edits that flags cannot give: in another order, or twice
FUNCTIONS = "the fingerprint of its functions"  # a key of `traits_of`


def digest(*values: Any) -> str:
    return hashlib.blake2b(json.dumps(values, sort_keys=True).encode(), digest_size=16).hexdigest()


def as_json(value: Mapping[str, Any]) -> dict[str, Any]:
    return dict(json.loads(json.dumps(value)))


def settings_of(dataset: Dataset) -> dict[str, Any]:
    """The flags that would make this dataset, whether it was given flags or values."""
    spec, options = dataset.spec, dataset.options
    edits: dict[str, Any] = {}
    order: list[Any] = []
    for edit in spec.edits:
        name = next(iter(edit))
        # A source's own trim takes that flag too, and takes nothing from a value.
        is_own_threshold = edit.get("motion_threshold", options.motion_threshold) != options.motion_threshold
        if any(EDITS.get(other) == EDITS[name] for other in edits) or (
            is_own_threshold and "motion_threshold" in dataset.source.format.takes
        ):
            order.append(edit)
        else:
            order.append(name)
            edits |= edit
    ordered = [one for one in order if one != "resize"]  # resizing gives the same at any place in the order
    is_as_flags = ordered == [name for name in EDITS if name in ordered]
    others = {name: value for name, value in changed_fields(options).items() if name not in EDITS}
    return as_json(others | edits | dict(spec.settings) | ({} if is_as_flags else {EDIT_ORDER: order}))


def edits_in_order(settings: Mapping[str, Any]) -> list[Transform]:
    """The edits from which the setting `EDIT_ORDER` was made."""

    def flags_of(name: str) -> dict[str, Any]:
        return {one: settings[one] for one in settings if one == "motion_threshold" or EDITS.get(one) == EDITS[name]}

    flags = (flags_of(one) if isinstance(one, str) else one for one in settings[EDIT_ORDER])
    return [edit for one in flags for edit in edits_of(InputOptions(**one))]


def lasting(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that no update may change. The others choose episodes, their tasks, or a trainer's files."""
    free = (*PATTERNS, *BY_HAND, *FOR_TRAINER, *TASK_OPTIONS, MARKED_TASKS_SETTING)
    found = {name: value for name, value in settings.items() if name not in free}
    if found.get("val_fraction") and found.get("split") == "all":  # which only says where the held-out ones lie
        del found["split"]
    if "profile" in found:
        found["profile"] = without_definitions(found["profile"])
    return found


def sets_tasks(settings: Mapping[str, Any]) -> bool:
    return any(name in settings for name in (*TASK_OPTIONS, MARKED_TASKS_SETTING))


def code_fingerprint(dataset: Dataset, values: Sequence[Any] | None = None) -> str | None:
    """A fingerprint of the user's code that makes the episodes, as that code is now; None if there is none.

    Workers get the code as it is at this call.
    """
    found = []
    for part in (*dataset.source.describe().functions, *(dataset.spec.functions if values is None else values)):
        function = part.function if isinstance(part, Map | Filter) else part
        fingerprint = function.snapshot() if isinstance(function, UsersFunction) else str(Fingerprint(part))
        found.append((part.__class__.__name__, fingerprint))
    return str(Fingerprint(found, dataset.source.version)) if found or dataset.source.version != 1 else None


def task_edits_of(dataset: Dataset) -> list[str]:
    """Stands for what `--task` and `--tasks` say now."""
    history = dataset.info.history
    return list(map(repr, history.task_edits)) if history.are_tasks_edited else []


def facts_of(dataset: Dataset) -> dict[str, Any]:
    """The facts by which its episodes are converted, which no update may change."""
    facts, history = dataset.info.facts, dataset.info.history
    is_rate_used = dataset.options.fps or pipeline_of(dataset).use.holds_rate
    fps = history.recorded_fps or (facts.fps if is_rate_used else Fact())
    return replace(facts, fps=fps, jpeg_order=facts.jpeg_order or Fact(facts.assumed_jpeg_order)).as_stored()


def traits_of(dataset: Dataset, code: str | None, *, with_fields: bool) -> dict[str, Any]:
    """What another input must share with this one, beside any surveyed fields, to join it in one result."""
    info = dataset.info
    traits = {"the kind of source": info.kind, **dataset.source.describe().must_share}
    if code:
        traits[FUNCTIONS] = code
    if with_fields:
        for key, one in {**(info.fields or {}), **info.metadata}.items():
            if key in info.labels or not (key in STEP_FIELDS and info.is_optional(key)):  # which any output fills in
                traits[key] = str(one)
        traits |= {f"the axis names of {label.name}": label.axes for label in info.labels.values()}
    return as_json(traits)


def form_of_pieces(fields: Fields, metadata: Fields, finished: Dataset) -> dict[str, object]:
    """The common fields, and whatever a profile makes of them that an earlier release's pieces held otherwise."""
    form: dict[str, object] = fields_to_json(fields) | fields_to_json(metadata)
    for step in finished.bound_steps:
        if isinstance(step, ApplyProfile) and step.mapping:
            # No field has such a name.
            parts = {"": step.mapping.renamed, "/": step.mapping.changed_since_first_release()}
            form |= {key: value for key, value in parts.items() if value}
    return form
