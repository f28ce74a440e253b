"""Which DROID episodes, and which of their steps, are fit to train on."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from robo_datasets.core.episode import Episode, repeated_text
from robo_datasets.droid_video import side_files
from robo_datasets.droid_video.side_files import Ranges
from robo_datasets.errors import BadEpisode, Filtered
from robo_datasets.options import InputOptions
from robo_datasets.transforms.language import captions, in_folder, non_blank, require_language

_CAPTION_COLUMNS = ("language_instruction", "language_instruction_2", "language_instruction_3")
# The constants of openpi's rule, by which the published ranges were made.
_IDLE_CHANGE, _SHORTEST_PAUSE, _SHORTEST_RANGE, _DROPPED_AT_THE_END = 0.001, 7, 16, 10


def require_captioned_success(episode: Episode, options: InputOptions) -> None:
    # A whole folder name: "unsuccessful_runs/…/failure/…" is no success.
    if not options.keep_failures and not in_folder(episode, "success"):
        raise Filtered("not a success")
    if not options.keep_unlabelled:
        require_language(episode)


def _published_captions(episode: Episode, folder: str) -> list[str] | None:
    return side_files.annotations(folder).get(side_files.episode_key(episode.source))


def _published_ranges(episode: Episode, file: str) -> Ranges | None:
    return side_files.kept_ranges(file).get(f"{episode.metadata['recording_folderpath']}--{episode.source}")


def matches(episode: Episode, options: InputOptions) -> dict[str, bool]:
    """Whether each side file that is in use knows this episode, by option."""
    found = {}
    if options.annotations:
        found["annotations"] = _published_captions(episode, options.annotations) is not None
    if options.keep_ranges:
        found["keep_ranges"] = _published_ranges(episode, options.keep_ranges) is not None
    return found


def merge_annotations(episode: Episode, options: InputOptions) -> Episode:
    """Published captions fill the instructions that are blank. The episode's own stay, and `captions` lists both."""
    published = _published_captions(episode, options.annotations) if options.annotations else None
    if not published:
        return episode
    columns = dict(episode.columns)
    for key, text in zip(_CAPTION_COLUMNS, published, strict=True):
        if text.strip() and not non_blank(list(columns.get(key, ()))):
            columns[key] = repeated_text(text, len(episode))
    merged = replace(episode, columns=columns)
    return merged.with_metadata(captions=non_blank(captions(merged) + published))


def _runs(mask: np.ndarray) -> Ranges:
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def active_ranges(joint_velocity: np.ndarray) -> Ranges:
    """A step is idle if its commanded velocities are those of the step before. Step 0 never is."""
    is_idle = np.append(False, (np.abs(np.diff(joint_velocity, axis=0)) < _IDLE_CHANGE).all(axis=1))
    is_kept = np.ones(len(is_idle), bool)
    for start, end in _runs(is_idle):
        is_kept[start:end] = end - start < _SHORTEST_PAUSE
    return [(start, end - _DROPPED_AT_THE_END) for start, end in _runs(is_kept) if end - start >= _SHORTEST_RANGE]


def split_into_ranges(episode: Episode, options: InputOptions) -> Iterator[Episode]:
    """Each kept range as an episode of its own, so that no action window spans a cut."""
    if options.keep_ranges:
        if (ranges := _published_ranges(episode, options.keep_ranges)) is None:
            raise Filtered("not listed in --keep-ranges")
    elif options.drop_idle:
        if "action_dict/joint_velocity" not in episode.columns:
            raise BadEpisode("has no action_dict/joint_velocity, which --drop-idle goes by")
        ranges = active_ranges(episode.columns["action_dict/joint_velocity"])
    else:
        yield episode
        return
    if not ranges:
        raise Filtered("no range of steps is kept")
    if (end := max(end for _, end in ranges)) > len(episode):
        raise BadEpisode(
            f"--keep-ranges keeps steps up to {end}, but it has {len(episode)}: are they for this release?"
        )
    for start, end in ranges:
        part, step = episode[start:end], np.arange(start, end)
        flags = {key: step == at for key, at in (("is_first", start), ("is_last", end - 1)) if key in part.columns}
        part = replace(part, id=f"{episode.id}:{start}-{end}", columns={**part.columns, **flags})
        yield part.with_metadata(source_steps=np.array([start, end]))
