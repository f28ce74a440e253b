"""The instruction file that lies in each task folder."""

from pathlib import PurePosixPath
from typing import Any

from robo_datasets.errors import BadEpisode
from robo_datasets.io.storage.paths import AnyPath, is_dead_link
from robo_datasets.io.text import parse_object, read_text
from robo_datasets.jobs.sidecars import SIDECAR_FILE, SIDECAR_TEXTS

# The first name that exists is used. RDT's tools look for the first name only.
NAMES = (SIDECAR_FILE, "expanded_instruction.json")


def find_sidecar(root: AnyPath, folder: PurePosixPath) -> PurePosixPath | None:
    """A dead link counts as a sidecar, so that reading it fails instead of leaving the episodes without a task."""
    paths = (folder / name for name in NAMES)
    return next((path for path in paths if (root / path).exists() or is_dead_link(root / path)), None)


def read_instructions(root: AnyPath, folder: PurePosixPath) -> dict[str, list[str]]:
    """The texts under each of the three keys; none if the folder has no sidecar."""
    sidecar = find_sidecar(root, folder)
    try:
        found = parse_object(read_text(root / sidecar)) if sidecar else {}
        if found and not found.keys() & set(SIDECAR_TEXTS):
            raise ValueError(f"has none of the keys {', '.join(SIDECAR_TEXTS)}")
        return {key: _texts(key, found.get(key)) for key in SIDECAR_TEXTS}
    except ValueError as error:
        raise BadEpisode(f"its instruction file {sidecar} {error}. Fix or remove that file") from None


def _texts(key: str, value: object) -> list[str]:
    texts: list[Any] = [] if value is None else value if isinstance(value, list) else [value]
    if not all(isinstance(text, str) for text in texts):
        raise ValueError(f"has {value!r:.60} under {key!r}; expected text or a list of texts")
    return texts
