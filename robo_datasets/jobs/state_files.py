"""The names of the files in the state folder, `OUT/.robo_datasets/`, and how its JSON is saved and loaded."""

import json
from typing import Any

from robo_datasets.io.storage.folder import Folder

STATE_FOLDER = ".robo_datasets"
STAGED, RECEIPTS = f"{STATE_FOLDER}/staged", f"{STATE_FOLDER}/receipts"
ASIDE, CONDITIONS = f"{STATE_FOLDER}/aside", f"{STATE_FOLDER}/conditions"
JOB, MANIFEST = f"{STATE_FOLDER}/job.json", f"{STATE_FOLDER}/manifest.json"
RECAP, LOCK = f"{STATE_FOLDER}/recap.json", f"{STATE_FOLDER}/lock"
BUNDLE = f"{STATE_FOLDER}/receipts.txt"  # the receipts of finished runs, a line each: checksum, name and content
UNCLAIMED = f"{STATE_FOLDER}/unclaimed"  # files that were set aside, and whose receipts are lost
NOT_OURS = f"{STATE_FOLDER}/not_ours"  # other programs' files, which `--overwrite` has moved out of the way
IGNORE_FILE = ".gitignore"
PACK = "pack-"  # before the key, in the name of an output's receipt
FAILED = "failed-"  # before the key, in the name of an empty receipt which shows that a worker has moved on


def with_state_ignored(lines: bytes | None) -> bytes | None:
    """What a `.gitignore` must hold, or None if it does.

    The state has what was left out and what was corrected, and the Hub skips only what the top such file names.
    """
    line = f"{STATE_FOLDER}/".encode()
    if line in (lines or b"").splitlines():
        return None
    return (lines.rstrip(b"\n") + b"\n" if lines else b"") + line + b"\n"


def staged(key: str) -> str:
    """The name of a staged file. It has no suffix, so that no reader's glob finds it."""
    return f"{STAGED}/{key}"


def aside(key: str) -> str:
    return f"{ASIDE}/{key}"


def receipt_name(key: str) -> str:
    return f"{RECEIPTS}/{key}"


def save(folder: Folder, name: str, value: Any, *, sync: bool = True) -> None:
    folder.write(name, json.dumps(value).encode(), sync=sync)


def load(folder: Folder, name: str) -> Any:
    """None for a file that is missing, or that a power cut has emptied: its work is then done again."""
    return parsed_json(folder.read(name))


def parsed_json(content: bytes | None) -> Any:
    try:
        return json.loads(content or b"null")
    except ValueError:
        return None
