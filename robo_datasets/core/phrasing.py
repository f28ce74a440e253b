"""How stored texts are shown.

Reasons, warnings, counters and the kinds of problems are data: receipts keep them, later runs compare them, and
`--json` gives them to programs. So they never change, and those that read badly are reworded here, when printed.
Only a whole text is recognised, and each `{}` in it is passed on as it is, so a user's own words never change.
"""

import re
from collections.abc import Mapping

from robo_datasets.core.hand_edit import DROPPED_BY_HAND

_SHOWN_AS = {
    # Why an episode is left out.
    DROPPED_BY_HAND: "dropped by --drop-episodes or --marks",
    "it is cut otherwise now": "it is cut differently now",
    # Counters.
    "cuts by hand": "--cut and --marks",
    "episodes cut out": "episodes made",
    "episodes scaled": "episodes resized",
    "timed by receipt": "messages timed by receive time",
    # Warnings.
    "instruction taken from the sidecar": "instruction taken from the instruction file",
    "task taken from another caption": "task taken from another of the episode's instructions",
    "{} left out: videos hold only pictures": "{} left out: videos hold only images",
    "the column timestamp is missing or has no numbers, so pictures belong to rows in order": (
        "the column timestamp is missing or has no numbers, so frames are paired with rows in order"
    ),
    "{} has lost video packets, and with each the pictures up to the next keyframe": (
        "{} has lost video packets, and with each the frames up to the next keyframe"
    ),
    "--resample: {} holds commanded velocities, which are untrue at another rate": (
        "--resample: {} holds commanded velocities, which are wrong at another frame rate"
    ),
    "an earlier version {}: check with verify --against --all, and mend with --overwrite": (
        "an earlier version {}: check with verify --against --all, and fix with --overwrite, "
        "which deletes every episode that is not in this input"
    ),
    "the episode field {} left out: it speaks of its pictures, which have changed": (
        "the episode field {} left out: it describes the episode's images, which have changed"
    ),
    "the episode field {} left out: it speaks of its steps, which have changed": (
        "the episode field {} left out: it describes the episode's steps, which have changed"
    ),
    "{} stored as PNG: it is too noisy for JPEG at 40 dB": "{} stored as PNG: it is too noisy for JPEG at 40 dB PSNR",
    "{} compressed to JPEG at less than 40 dB, as --picture-format asks": (
        "{} compressed to JPEG at less than 40 dB PSNR, as --picture-format asks"
    ),
    "trainer/robot.py will refuse, since {}, so no way leads back to the robot. {}": (
        "trainer/robot.py will refuse, since {}, so actions cannot be converted back for the robot. {}"
    ),
    # The name of a guessed profile.
    "{} and {}, by their names": "{} and {}, guessed from the fields' names",
}
# These are apart, because a user's filter may well give "no caption" as its reason.
_PROBLEMS_SHOWN_AS = {
    "no caption": "no instruction",
    "no caption in every episode": "no episode has an instruction",
    "colours exchanged{}": "colours swapped{}",
    "cameras exchanged{}": "cameras swapped{}",
}
_COUNTED_NOUN = re.compile(r"^((?:final |language )?(?:episode|step|message|reward|event))s\b")


def as_shown(stored: str) -> str:
    """A reason, a warning, a counter or a profile's name, in the manual's words."""
    return _reworded(stored, _SHOWN_AS)


def problem_as_shown(stored: str) -> str:
    """The kind or the message of a problem that `inspect` or `review` has found, in the manual's words."""
    return _reworded(stored, _PROBLEMS_SHOWN_AS)


def _reworded(stored: str, shown_as: Mapping[str, str]) -> str:
    for form, shown in shown_as.items():
        if match := re.fullmatch("(.*)".join(map(re.escape, form.split("{}"))), stored):
            return shown.format(*match.groups())
    return stored


def amount(count: int, outcome: str) -> str:
    """A counter in words. Outcomes are stored in the plural, as in "steps dropped"."""
    words = as_shown(outcome)
    if count == 1:
        words = _COUNTED_NOUN.sub(r"\1", words)
    return f"{count:,} {words}"
