"""The language and success filters, which serve every source."""

import numpy as np

from robo_datasets.core.episode import Episode
from robo_datasets.errors import BadEpisode, Filtered
from robo_datasets.options import InputOptions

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


def language_columns(episode: Episode) -> list[np.ndarray]:
    columns = [episode.columns[key] for key in LANGUAGE_KEYS if key in episode.columns]
    texts = [column for column in columns if column.dtype == object and column.ndim == 1]
    return texts or [decode_codes(column) for column in columns if column.dtype.kind in "iu" and column.ndim == 2]


def captions(episode: Episode) -> list[str]:
    """Every distinct instruction, in the order in which the steps give them."""
    by_step = [text for step in zip(*language_columns(episode), strict=True) for text in step]
    listed = episode.metadata.get("captions")
    whole_episode = [episode.metadata.get(key) for key in LANGUAGE_KEYS] + (listed if isinstance(listed, list) else [])
    return non_blank(by_step + [text for text in whole_episode if isinstance(text, str)])


def warn_if_unlabelled(episode: Episode, way_out: str = "--require-language leaves such episodes out") -> None:
    if not captions(episode):
        episode.warnings.add(f"no task: {way_out}")


def require_language(episode: Episode) -> None:
    if not captions(episode):
        raise Filtered("no language")


def in_folder(episode: Episode, name: str) -> bool:
    return name in episode.source.split("/")[:-1]


def require_success(episode: Episode) -> None:
    """Goes by a `success` field, or else by a `success` or `failure` folder in the path."""
    if "success" in episode.metadata:
        succeeded = bool(np.all(episode.metadata["success"]))
    elif "success" in episode.columns:
        succeeded = bool(np.all(episode.columns["success"][-1]))
    elif in_folder(episode, "success") or in_folder(episode, "failure"):
        succeeded = in_folder(episode, "success")
    else:
        raise BadEpisode("has no `success` field and lies in no success or failure folder; drop --require-success")
    if not succeeded:
        raise Filtered("not a success")


def filter_by_language_and_success(episode: Episode, options: InputOptions) -> None:
    """Raises `Filtered` as `--require-language` and `--require-success` ask."""
    if options.require_success:
        require_success(episode)
    if options.require_language:
        require_language(episode)
