"""The instructions that an episode's columns and metadata hold."""

from collections.abc import Mapping
from typing import Any

import numpy as np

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


def non_blank(texts: list[str]) -> list[str]:
    """The distinct texts that say something, in order."""
    return [text for text in dict.fromkeys(texts) if text.strip()]


def decode_codes(codes: np.ndarray) -> np.ndarray:
    """Text from rows of character codes, each ending at its first 0."""

    def text(row: list[int]) -> str:
        return "".join(map(chr, row[: row.index(0)] if 0 in row else row))

    return np.array([text(row) for row in codes.tolist()], object)


def repeated_text(text: str, length: int) -> np.ndarray:
    column = np.empty(length, object)
    column[:] = text
    return column


def language_columns(columns: Mapping[str, np.ndarray]) -> list[np.ndarray]:
    found = [columns[key] for key in LANGUAGE_KEYS if key in columns]
    texts = [column for column in found if column.dtype == object and column.ndim == 1]
    return texts or [decode_codes(column) for column in found if column.dtype.kind in "iu" and column.ndim == 2]


def captions_of(columns: Mapping[str, np.ndarray], metadata: Mapping[str, Any]) -> list[str]:
    by_step = [text for step in zip(*language_columns(columns), strict=True) for text in step]
    of_whole_episode = [metadata.get(key) for key in LANGUAGE_KEYS]
    if isinstance(listed := metadata.get("captions"), list):
        of_whole_episode += listed
    return non_blank(by_step + [text for text in of_whole_episode if isinstance(text, str)])
