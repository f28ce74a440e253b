"""Which series of an unknown layout are the state and the action, going by their names."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from robo_datasets.core.fields import TEXT
from robo_datasets.sources.series.names import camera_names, is_time, term
from robo_datasets.sources.series.recording import Layout, Recording, Series

_STATE = r"((obs|observations?)[/.])?(state|proprio|robot_state|qpos)(/data|/position)?"
_ACTION = r"actions?(/data|/position)?"
# Each of these lists has the best first. The exact names match a whole path.
_EXACT_STATES = (_STATE, r"states|obs|observations?", r".*/(states?|obs|observations?)", rf".*/{_STATE}")
_EXACT_ACTIONS = (_ACTION, rf".*/{_ACTION}")
_LIKE_STATE = (r"joint\w*pos|qpos|joint_?states?/position|joints?$", r"state$|proprio", r"pose?|gripper", r"obs$")
_LIKE_ACTION = re.compile(r"action|cmd|command|target|goal|master|leader|teleop|ctrl|control(?!l)|desired|setpoint")
_NO_POSITION = re.compile(r"vel|effort|torque|force|acc|stamp|time|next|cov")
_BOOKKEEPING = re.compile(
    r"i|n|(.*[_ .])?(index|idx|id|seq|step|frame|count|number|episode|rewards?|success|dones?|terminals?|timeouts?|"
    r"terminated|truncated|is_\w+|button|pressed|recording)"
)
_LIKE_TASK = re.compile(r"task|instruction|goal")
_PLAIN_NAME = re.compile(r"""[^\W\d][^\[\]:,'"]*(?<! )""")  # one that a term can pick
_WIDEST = 64


class _Candidate(NamedTuple):
    name: str  # in lower case: its path, or that of its first column
    term: str
    width: int
    is_command: bool
    is_of_table: bool = False
    has_gripper: bool = False


def _numbers(recording: Recording) -> dict[str, Series]:
    """The series of numbers. The only state or action counts at any length, so that it is refused and not lost."""
    apart = recording.apart()
    found = {key: one for key, one in recording.series.items() if one.field.dtype != TEXT and not one.field.is_camera}
    together = {key: one for key, one in found.items() if key not in apart}
    for name in () if recording.is_timed else (_STATE, _ACTION):
        called_so = {
            key: one for key, one in found.items() if re.fullmatch(rf"([^/]+/)?{name}", key) and not one.is_part
        }
        together |= {} if called_so.keys() & together.keys() else called_so
    return together


def _candidates(recording: Recording) -> Iterator[_Candidate]:
    for key, one in _numbers(recording).items():
        name, width = key.lower(), math.prod(one.field.shape)
        is_command = _LIKE_ACTION.search(name) is not None
        if one.is_table:
            yield from _of_table(key, one.axes, is_command=is_command)
        elif one.has_times_first:
            yield from [_Candidate(name, f"{term(key)}[1:]", width - 1, is_command, is_of_table=True)] * (width > 1)
        else:
            yield _Candidate(name, term(key) + _picks(one.axes), width, is_command, has_gripper=_has_gripper(one.axes))


def _of_table(key: str, axes: Sequence[str], *, is_command: bool) -> Iterator[_Candidate]:
    """One table may hold the state, the action, and the times."""
    values = [one for one in _measured(axes) if not _NO_POSITION.search(one.lower())] or _measured(axes)
    commands = [one for one in values if is_command or _LIKE_ACTION.search(one.lower()) or re.fullmatch(r"a_?\d+", one)]
    for own in filter(None, ([one for one in values if one not in commands], commands)):
        yield _Candidate(key.lower(), _columns(key, axes, own), len(own), own is commands, True, _has_gripper(own))


def _measured(columns: Sequence[str]) -> list[str]:
    """A table's columns without its times, step numbers and flags."""
    return [one for one in columns if not (is_time(one) or _BOOKKEEPING.fullmatch(one.lower()))]


def _columns(key: str, axes: Sequence[str], wanted: Sequence[str]) -> str:
    return term(key) + (_picks(wanted) or f"[{','.join(str(axes.index(one)) for one in wanted)}]")


def _picks(axes: Sequence[str]) -> str:
    """Named values are picked by their names, so that another order in another recording does no harm."""
    return f"[{','.join(axes)}]" if axes and all(map(_PLAIN_NAME.fullmatch, axes)) else ""


def _has_gripper(axes: Sequence[str]) -> bool:
    return any("grip" in one.lower() for one in axes)


def by_plain_names(recording: Recording) -> Layout | None:
    """A layout if exactly one series is called the state and one the action, at the top or in one file or group."""
    series = _numbers(recording)
    for above in ("", r"[^/]+/"):
        states, actions = ([key for key in series if re.fullmatch(above + one, key)] for one in (_STATE, _ACTION))
        if len(states) == len(actions) == 1:
            break
    else:
        return None
    (state,), (action,) = states, actions
    if above and state.partition("/")[0] != action.partition("/")[0]:
        return None
    if above and not series[state].field.shape:  # they may be the values of one step
        return None
    if recording.suggested or series[state].has_times_first or series[action].has_times_first:
        return None
    spec = {"state": _whole(state, series[state]), "action": _whole(action, series[action])}
    return Layout(f"{state} and {action}, by their names", spec)


def _whole(key: str, series: Series) -> str | list[str]:
    values = _measured(series.axes) if series.is_table else []
    return [_columns(key, series.axes, values)] if 0 < len(values) < len(series.axes) else term(key)


def guessed_profile(recording: Recording) -> dict[str, Any]:
    """A profile for a person to check. A key for which there is no guess is null."""
    candidates, apart = list(_candidates(recording)), recording.apart()
    commands, readings = ([one for one in candidates if one.is_command == wanted] for wanted in (True, False))
    state = _exact(readings, _EXACT_STATES) or _likely(readings) or [one for one in readings[:1] if len(readings) == 1]
    task = recording.task_key() or next((key for key in recording.texts if _LIKE_TASK.search(key.lower())), None)
    # A bag has cameras that are sent once. Any other that is out of step is named, so that the export says why.
    is_rare = recording.is_timed and not recording.suggested
    cameras = [
        key for key in recording.cameras() if key not in apart or not (is_rare or recording.series[key].length == 1)
    ]
    return {
        "state": [one.term for one in state] or None,
        "action": [one.term for one in _exact(commands, _EXACT_ACTIONS) or _likely(commands)] or None,
        "cameras": camera_names(cameras, recording.fillers),
        "language": task and term(task),
        "fps": recording.fps.value,
        "relative_actions": None,
        **({"bgr_cameras": None} if any(one.unstated_order for one in recording.series.values()) else {}),
        **recording.suggested,
    }


def _exact(candidates: Sequence[_Candidate], forms: Sequence[str]) -> list[_Candidate]:
    """The least deep of the candidates with the best name. There may be several, such as one for each arm."""
    usable = [one for one in candidates if "next" not in one.name]
    found = next(filter(None, ([one for one in usable if re.fullmatch(form, one.name)] for form in forms)), [])
    return [one for one in found if one.name.count("/") == min(other.name.count("/") for other in found)]


def _likely(candidates: Sequence[_Candidate]) -> list[_Candidate]:
    """The candidates that are most like a robot's joints, with any gripper that is stored beside them."""
    usable = [
        one
        for one in candidates
        if one.width <= _WIDEST and not _NO_POSITION.search(one.name.replace("cmd_vel", "cmd"))
    ]
    matching = ([one for one in usable if re.search(form, one.name)] for form in _LIKE_STATE)
    rest = [one for one in usable if one.is_of_table or (one.is_command and "goal" not in one.name)]
    found = next(filter(None, matching), rest)
    if any(one.has_gripper for one in found):
        return found
    return found + [one for one in usable if "grip" in one.name and one.width <= 2 and one not in found]
