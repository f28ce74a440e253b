"""All that is measured of one episode. It is small, and a review keeps it in its receipts."""

import hashlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from robo_datasets.core.captions import TASK
from robo_datasets.core.episode import short_name
from robo_datasets.core.fields import Fields, fields_from_json, fields_of, fields_to_json
from robo_datasets.core.space import gripper_values
from robo_datasets.jobs.target import STAND_IN_FPS
from robo_datasets.report.checks.cameras import Footage, Freeze, Glimpses, examine
from robo_datasets.report.checks.lag import likeness_by_lag
from robo_datasets.report.checks.looks import Look
from robo_datasets.report.checks.motion import Movement, idle_span, moving_steps
from robo_datasets.report.checks.suspicion import Span, Suspicion
from robo_datasets.report.checks.views import View

_STILL = 1e-3
_NO_CAPTION = Suspicion("no caption", TASK, "no caption")
NO_MOTION = "no motion"  # the reason of the trims


@dataclass
class Measures:
    task: str
    length: int
    fields: Fields
    numbers: str = ""  # a digest, if it has any
    faults: list[Suspicion] = field(default_factory=list)  # those that need no other episode to be seen
    state: Movement | None = None  # unless it is still, or broken
    action: Movement | None = None
    idle: Span | None = None
    likeness: np.ndarray | None = None
    footage: dict[str, Footage] | None = None  # by camera, if its pictures were read

    def with_captions(self, captions: list[str]) -> "Measures":
        faults = [one for one in self.faults if one != _NO_CAPTION] + ([] if captions else [_NO_CAPTION])
        return replace(self, task=next(iter(captions), ""), faults=faults)

    def to_json(self) -> dict[str, Any]:
        return dict(_plain(asdict(self) | {"fields": fields_to_json(self.fields)}))

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Measures":
        def movement(one: Mapping[str, Any] | None) -> Movement | None:
            if not one:
                return None
            # Reviews that were made before spaces were known do not say which values are a gripper's.
            one = {"is_gripper": gripper_values(None, one["axes"], len(one["axes"])), **one}
            arrays = {key: np.array(value) for key, value in one.items() if key not in ("name", "axes")}
            return Movement(one["name"], one["axes"], **arrays)

        def footage(one: Mapping[str, Any]) -> Footage:
            look = one["look"] and Look(**{key: np.array(value) for key, value in one["look"].items()})
            return Footage(one["digest"], Freeze(**one["exact"]), Freeze(**one["nearly"]), look)

        restored = {
            "fields": fields_from_json(stored["fields"]),
            "faults": [Suspicion(*one) for one in stored["faults"]],
            "state": movement(stored["state"]),
            "action": movement(stored["action"]),
            "likeness": stored["likeness"] and np.array(stored["likeness"]),
            "footage": {name: footage(one) for name, one in stored["footage"].items()},
        }
        return cls(**{**stored, **restored})


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(one) for key, one in value.items()}
    if isinstance(value, np.ndarray | list):
        return list(map(_plain, value.tolist() if isinstance(value, np.ndarray) else value))
    return float(f"{value:.6g}") if isinstance(value, float) else value


def measure(view: View, filtered: str | None, glimpses: Mapping[str, Glimpses] | None) -> Measures:
    """`glimpses` is by the cameras' keys, and None if the pictures are not read."""
    episode = view.episode
    measures = Measures("", view.length, fields_of(episode))
    if floats := [column.tobytes() for _, column in sorted(episode.columns.items()) if column.dtype.kind == "f"]:
        measures.numbers = hashlib.blake2b(b"".join(floats), digest_size=8).hexdigest()
    moving = np.ones(len(episode), bool)
    of_numbers = _measure_numbers(view, filtered, measures, moving[view.span[0] : view.span[1] + 1])
    if glimpses is not None:
        measures.footage = {}
        for key, some in glimpses.items():
            measures.footage[short_name(key)], faults = examine(short_name(key), some, moving)
            measures.faults += faults
    measures.faults += of_numbers
    return measures.with_captions(view.captions)


def _measure_numbers(view: View, filtered: str | None, measures: Measures, moving: np.ndarray) -> list[Suspicion]:
    """Also fills in `moving`, which is by checked step."""
    state, action, checked = view.state, view.action, slice(view.span[0], view.span[1] + 1)
    if not all(np.isfinite(one.values[checked]).all() for one in (state, action) if one):
        return []
    faults = []
    if filtered == NO_MOTION or (state and view.length > 1 and np.ptp(state.values[checked], axis=0).max() < _STILL):
        faults.append(Suspicion.of("still", state.name if state else "", "the arm never moves"))
        moving[:], state = False, None
    if action and not action.values[checked].any():
        faults.append(Suspicion.of("zero actions", action.name, "every value is 0 at every step"))
        action = None
    if view.length < 3:
        return faults
    if state:
        moving[:] = moving_steps(state.values[checked], view.info.fps or STAND_IN_FPS)
        measures.state = Movement.of(state, view.span, moving)
        measures.idle = idle_span(moving, view.span[0]) if len(view.kept) < 2 else None
    if action:
        measures.action = Movement.of(action, view.span, moving)
    if state and action:
        measures.likeness = likeness_by_lag(state.values[checked], action.values[checked])
    return faults
