"""The instructions that an episode's columns and metadata hold."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from robo_datasets.errors import BadEpisode

TASK = "language_instruction"
# Where RLDS datasets keep their instructions, best first.
LANGUAGE_KEYS = (
    "language_instruction",
    "language_instruction_2",
    "language_instruction_3",
    "observation/natural_language_instruction",
    "natural_language_instruction",
    "observation/language_instruction",
    "observation/instruction",
    "instruction",
    "task",
)
RAW = "raw/"  # before the key of a field that is kept beside those of a profile
LISTED_TASKS = "listed_tasks"  # in the metadata: the tasks that a dataset lists for an episode, and that no step has
# An episode's metadata that lists instructions. `instruction` is a list where it comes from a sidecar.
_LISTS_OF_TASKS = ("captions", LISTED_TASKS, "recorded_instruction", "simplified_instruction", "expanded_instruction")
_EMBEDDING = re.compile(r"(language|instruction|task)_embedding")


def is_language(key: str) -> bool:
    """Whether a column or a piece of metadata of this name holds instructions."""
    return key.removeprefix(RAW) in LANGUAGE_KEYS or key in _LISTS_OF_TASKS


def is_embedding(key: str) -> bool:
    return _EMBEDDING.search(key) is not None


def non_blank(texts: list[str]) -> list[str]:
    """The distinct texts that say something, in order."""
    return [text for text in dict.fromkeys(texts) if text.strip()]


def decode_codes(codes: np.ndarray) -> np.ndarray:
    """Text from rows of character codes, each ending at its first 0."""

    def text(row: list[int]) -> str:
        return "".join(map(chr, row[: row.index(0)] if 0 in row else row))

    return np.array([text(row) for row in codes.tolist()], object)


def encode_codes(key: str, texts: np.ndarray, like: np.ndarray) -> np.ndarray:
    codes = np.zeros_like(like)
    for row, text in zip(codes, texts, strict=True):
        if len(text) > len(row) or max(map(ord, text), default=0) > np.iinfo(codes.dtype).max:
            raise BadEpisode(f"{key} holds {len(row)} {codes.dtype} codes, which the task {text!r:.60} does not fit")
        row[: len(text)] = list(map(ord, text))
    return codes


def repeated_text(text: str, length: int) -> np.ndarray:
    column = np.empty(length, object)
    column[:] = text
    return column


def holds_texts(column: np.ndarray) -> bool:
    return bool(column.dtype == object and column.ndim == 1)


def holds_codes(column: np.ndarray) -> bool:
    return column.dtype.kind in "iu" and column.ndim == 2


def language_columns(columns: Mapping[str, np.ndarray]) -> list[np.ndarray]:
    found = [columns[key] for key in LANGUAGE_KEYS if key in columns]
    return list(filter(holds_texts, found)) or list(map(decode_codes, filter(holds_codes, found)))


def captions_of(columns: Mapping[str, np.ndarray], metadata: Mapping[str, Any]) -> list[str]:
    by_step = [text for step in zip(*language_columns(columns), strict=True) for text in step]
    of_whole_episode = [metadata.get(key) for key in LANGUAGE_KEYS]
    if isinstance(listed := metadata.get("captions"), list):
        of_whole_episode += listed
    return non_blank(by_step + [text for text in of_whole_episode if isinstance(text, str)])
