"""How stored texts are shown.

Reasons, warnings, counters and the kinds of problems are data: receipts keep them, later runs compare them, and
`--json` gives them to programs. So they never change, and those that read badly are reworded here, when printed.
"""

import re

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
    "taken from the sidecar": "taken from the instruction file",
    "task taken from another caption": "task taken from another of the episode's instructions",
    "videos hold only pictures": "videos hold only images",
    "so pictures belong to rows in order": "so frames are paired with rows in order",
    "and with each the pictures up to": "and with each the frames up to",
    "which are untrue at another rate": "which are wrong at another frame rate",
    "and mend with --overwrite": "and fix with --overwrite",
    "it speaks of its pictures": "it describes the episode's images",
    "it speaks of its steps": "it describes the episode's steps",
    "40 dB": "40 dB PSNR",
    "so no way leads back to the robot": "so actions cannot be converted back for the robot",
    # The names of profiles.
    "by their names": "guessed from the fields' names",
    # The kinds of problems.
    "no caption in every episode": "no episode has an instruction",
    "no caption": "no instruction",
    "colours exchanged": "colours swapped",
    "cameras exchanged": "cameras swapped",
    # The components of a space, as `trainer/robot.py` describes them.
    "change in the world's frame": "delta in the world frame",
    "change in the hand's frame": "delta in the end-effector frame",
    "difference of its numbers": "delta in each dimension",
    "an unknown form": "an unknown format",
}
_STORED = re.compile(rf"\b(?:{'|'.join(map(re.escape, _SHOWN_AS))})\b")
_COUNTED_NOUN = re.compile(r"^((?:final |language )?(?:episode|step|message|reward|event))s\b")


def as_shown(stored: str) -> str:
    return _STORED.sub(lambda match: _SHOWN_AS[match[0]], stored)


def amount(count: int, outcome: str) -> str:
    """A counter in words. Outcomes are stored in the plural, as in "steps dropped"."""
    words = as_shown(outcome)
    if count == 1:
        words = _COUNTED_NOUN.sub(r"\1", words)
    return f"{count:,} {words}"
