"""All that is measured of one episode. It is small, and a review keeps it in its receipts."""

import hashlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from robo_datasets.core.captions import TASK
from robo_datasets.core.episode import short_name
from robo_datasets.core.fields import Fields, fields_from_json, fields_of, fields_to_json
from robo_datasets.jobs.target import STAND_IN_FPS
from robo_datasets.report.checks.cameras import Footage, Freeze, Glimpses, examine
from robo_datasets.report.checks.lag import likeness_by_lag
from robo_datasets.report.checks.leaps import Leap
from robo_datasets.report.checks.looks import Look
from robo_datasets.report.checks.motion import Movement, Rest, longest_rest, moving_steps
from robo_datasets.report.checks.suspicion import Suspicion
from robo_datasets.report.checks.views import Curves, View

_STILL = 1e-3
_NO_CAPTION = Suspicion("no caption", TASK, "no caption")
NO_MOTION = "no motion"  # the reason of the trims


@dataclass
class Measures:
    """Its step numbers count in the recording, but `length` is the number of steps that a conversion keeps."""

    task: str
    length: int
    fields: Fields
    numbers: str = ""  # a digest of its float arrays, if it has any
    faults: list[Suspicion] = field(default_factory=list)  # those that need no other episode to be seen
    state: Movement | None = None  # unless it is still, or broken
    action: Movement | None = None
    idle: Rest | None = None
    likeness: np.ndarray | None = None
    footage: dict[str, Footage] | None = None  # by camera, if its pictures were read
    stride: float = 1  # the recording's steps for each step of a conversion

    def with_captions(self, captions: list[str]) -> "Measures":
        faults = [one for one in self.faults if one != _NO_CAPTION] + ([] if captions else [_NO_CAPTION])
        return replace(self, task=next(iter(captions), ""), faults=faults)

    def to_json(self) -> dict[str, Any]:
        return dict(_plain(asdict(self) | {"fields": fields_to_json(self.fields)}))

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Measures":
        def freeze(amount: int, steps: list[int] | None) -> Freeze:
            return Freeze(amount, (steps[0], steps[1]) if steps else None)

        def footage(one: Mapping[str, Any]) -> Footage:
            look = one["look"] and Look(**{key: np.array(value) for key, value in one["look"].items()})
            return Footage(one["digest"], freeze(**one["exact"]), freeze(**one["nearly"]), look)

        restored = {
            "fields": fields_from_json(stored["fields"]),
            "faults": list(map(Suspicion.from_json, stored["faults"])),
            "state": stored["state"] and _movement(stored["state"], "state"),
            "action": stored["action"] and _movement(stored["action"], "action"),
            "idle": stored["idle"] and Rest(*stored["idle"]),
            "likeness": stored["likeness"] and np.array(stored["likeness"]),
            "footage": {name: footage(one) for name, one in stored["footage"].items()},
        }
        return cls(**{**stored, **restored})


def _movement(stored: Mapping[str, Any], role: str) -> Movement:
    arrays = {key: one and np.array(one) for key, one in stored.items() if key not in ("name", "role", "axes", "leaps")}
    return Movement(stored["name"], role, stored["axes"], leaps=[Leap(*one) for one in stored["leaps"]], **arrays)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(one) for key, one in value.items()}
    if isinstance(value, np.ndarray | list | tuple):
        return list(map(_plain, value.tolist() if isinstance(value, np.ndarray) else value))
    return float(f"{value:.6g}") if isinstance(value, float) else value


def measure(view: View, filtered: str | None, glimpses: Mapping[str, Glimpses] | None) -> Measures:
    """`glimpses` is by the cameras' keys, and None if the pictures are not read. The faults include `view.failure`."""
    episode = view.episode
    measures = Measures("", view.length, fields_of(episode), faults=[view.failure] if view.failure else [])
    if view.span[0] < view.span[1]:
        measures.stride = float(np.ptp(view.in_recording(view.span)) / np.ptp(view.span))
    if floats := [column.tobytes() for _, column in sorted(episode.columns.items()) if column.dtype.kind == "f"]:
        measures.numbers = hashlib.blake2b(b"".join(floats), digest_size=8).hexdigest()
    moving = np.ones(len(episode), bool)
    of_numbers = _measure_numbers(view, filtered, measures, moving[view.span[0] : view.span[1] + 1])
    if glimpses is not None:
        measures.footage = {}
        for key, some in glimpses.items():
            measures.footage[short_name(key)], faults = examine(short_name(key), some, view, moving)
            measures.faults += faults
    measures.faults += of_numbers
    return measures.with_captions(view.captions)


def _measure_numbers(view: View, filtered: str | None, measures: Measures, moving: np.ndarray) -> list[Suspicion]:
    """Returns the faults. It also fills in `measures`, and `moving`, which has a flag for each checked step."""
    checked = slice(view.span[0], view.span[1] + 1)
    state, action = (
        one if one and np.isfinite(one.values[checked]).all() else None for one in (view.state, view.action)
    )
    faults = []
    if filtered == NO_MOTION or (state and view.length > 1 and np.ptp(state.values[checked], axis=0).max() < _STILL):
        faults.append(_of_all_axes("still", state, "the arm never moves"))
        moving[:], state = False, None
    if action and not action.values[checked].any():
        faults.append(_of_all_axes("zero actions", action, "every value is 0 at every step"))
        action = None
    if view.length < 3:
        return faults
    if state:
        moving[:] = moving_steps(state.values[checked], view.info.fps or STAND_IN_FPS)
        measures.state = Movement.of(view, state, moving)
        measures.idle = longest_rest(view, moving) if len(view.kept) < 2 else None
    if action:
        measures.action = Movement.of(view, action, moving)
    if state and action:
        measures.likeness = likeness_by_lag(state.values[checked], action.values[checked])
    return faults


def _of_all_axes(kind: str, curves: Curves | None, detail: str) -> Suspicion:
    if not curves:
        return Suspicion.of(kind, "", detail)
    return Suspicion.of(kind, curves.name, detail).on(curves.role, range(len(curves.axes)))
