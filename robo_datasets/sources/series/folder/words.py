"""What the names of files and folders say: which number a recording, and which name a part of one."""

import re

from robo_datasets.sources.series.recording import TASK_NAMES

DATE = r"\d{4}-?[01]\d-?[0-3]\d"
TAKE = (
    r"(?<![a-z])(?:episodes?|eps?|take|demo(?:nstration)?|traj(?:ectory)?|trial|run|rollout|rec(?:ording)?|session|seq)"
)
TAKE += r"[_ -]?\d+"

_TAKE_OR_DATE = re.compile(rf"{TAKE}|(?<!\d)(?=19|20){DATE}(?:[T_ :.-]\d{{2,6}})*(?!\d)", re.IGNORECASE)
_NUMBERED_PART = re.compile(
    r"(?<![a-z])(?:(?:cam|camera|arm|hand|gripper|colou?r|view|sensor|finger)[_ -]?|robot|images|ur|xarm)\d(?!\d)",
    re.IGNORECASE,
)
_PART = re.compile(
    r"(?:left|right|leader|follower|master|puppet|teleop|arm|hand|gripper|robot|base|head|wrist|top|front|side|"
    r"ob|observation|state|action|command|cmd|target|joint|qpos|qvel|pos|position|pose|velocity|force|imu|sensor|"
    r"cam|camera|video|image|img|frame|picture|rgb|colou?r|depth|time|timestamp|data|log|trajectory|proprio)s?",
    re.IGNORECASE,
)
_NOTES = re.compile(
    r"meta(data)?|info|config|settings|param(eter)?s|calib(ration)?|(in|ex)trinsics?|readme|stat(istic)?s?|summary|"
    r"index|manifest|labels|annotations|episodes|tasks|results",
    re.IGNORECASE,
)
_WORD = re.compile(r"\d+|[^\W\d_]+")
_SEPARATORS = "_-. "


def words_of(name: str) -> list[re.Match[str]]:
    """Runs of letters or of digits, without those that number a camera or an arm."""
    return list(_WORD.finditer(_NUMBERED_PART.sub(lambda found: "_" * len(found[0]), name)))


def take_in(name: str) -> str | None:
    """The part of a name that marks it beyond doubt as a recording's: `episode_3`, or a date."""
    found = _TAKE_OR_DATE.search(name)
    return found[0] if found else None


def is_numbered(name: str) -> bool:
    return any(word[0].isdigit() for word in words_of(name))


def own_name(name: str) -> str:
    """The name without the words at its ends that name a part of a recording: `take_3` of `take_3_joints`."""
    take = _TAKE_OR_DATE.search(name)
    kept = range(*take.span()) if take else ()
    own = [word for word in words_of(name) if word.start() in kept or not _PART.fullmatch(word[0])]
    return name[own[0].start() : own[-1].end()] if own else ""


def is_one_side(name: str) -> bool:
    """Whether it is one of two arms, whatever follows, as in `left_hand_250801`."""
    return re.match(r"(left|right)[_ -]?(hand|arm)", name, re.IGNORECASE) is not None


def is_of_notes(name: str) -> bool:
    """Whether a file of this name describes recordings, and is none."""
    return any(map(_NOTES.fullmatch, _WORD.findall(without_take(name))))


def may_state_the_task(name: str) -> bool:
    """Whether a file of this name, with its suffix, may state the task."""
    stem, _, suffix = name.lower().rpartition(".")
    return stem in {"txt": TASK_NAMES, "json": ("meta", "metadata", "info")}.get(suffix, ())


def without(name: str, start: int, end: int) -> str:
    return "_".join(filter(None, (name[:start].strip(_SEPARATORS), name[end:].strip(_SEPARATORS))))


def without_take(name: str) -> str:
    found = _TAKE_OR_DATE.search(name)
    return without(name, *found.span()) if found else name


def form_of(name: str) -> str:
    """A pattern that is the same for names that differ only in their numbers."""
    return re.sub(r"[0-9a-f]{8}[0-9a-f-]*|\d+", "#", name)
