"""Which DROID episodes, and which of their steps, are fit to train on."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import starmap
from typing import ClassVar

import numpy as np

from robo_datasets.core.captions import non_blank, repeated_text
from robo_datasets.core.cutting import runs_of
from robo_datasets.core.episode import Episode
from robo_datasets.core.hand_edit import Steps
from robo_datasets.core.info import Info
from robo_datasets.core.parts import RANGE_METADATA, SOURCE_STEPS, Whole
from robo_datasets.core.transform import Bound, Spec, Transform, Unchanged
from robo_datasets.droid_video import side_files
from robo_datasets.droid_video.side_files import Ranges
from robo_datasets.errors import BadEpisode, ConversionError, Filtered
from robo_datasets.io.storage.paths import as_path, stamp
from robo_datasets.options import InputOptions
from robo_datasets.transforms.language import RequireLanguage, language_filter
from robo_datasets.transforms.rules import Rules
from robo_datasets.transforms.success import in_folder, success_filter

CAPTION_COLUMNS = ("language_instruction", "language_instruction_2", "language_instruction_3")
# The constants of openpi's rule, by which the published ranges were made.
_IDLE_CHANGE, _SHORTEST_PAUSE, _SHORTEST_RANGE, _DROPPED_AT_THE_END = 0.001, 7, 16, 10


@dataclass(frozen=True, repr=False)
class DroidRules(Rules):
    count_matches: Transform
    merge_annotations: Transform
    require_success: Transform
    require_language: Transform
    split_into_ranges: Transform


def rules_for(options: InputOptions, as_builder: bool) -> DroidRules:
    """The builder keeps only captioned successes, unless it is told otherwise."""
    needs_success = as_builder and not options.keep_failures
    needs_caption = as_builder and not options.keep_unlabelled
    cut: Transform = DropIdle() if options.drop_idle else Unchanged()
    return DroidRules(
        count_matches=CountMatches(options.annotations, options.keep_ranges),
        merge_annotations=MergeAnnotations(options.annotations) if options.annotations else Unchanged(),
        require_success=RequireSuccessFolder(success_filter(options)) if needs_success else success_filter(options),
        require_language=RequireLanguage() if needs_caption else language_filter(options),
        split_into_ranges=KeepRanges(options.keep_ranges) if options.keep_ranges else cut,
    )


def _published_captions(episode: Episode, folder: str) -> list[str] | None:
    return side_files.annotations(folder).get(side_files.episode_key(episode.source))


def _published_ranges(episode: Episode, file: str) -> Ranges | None:
    """A raw recording's path has no release's prefix, so it matches with any."""
    ranges = side_files.kept_ranges(file)
    whole = f"{episode.metadata['recording_folderpath']}--{episode.source}"
    return ranges.get(whole, ranges.get(episode.source))


@dataclass(frozen=True, repr=False)
class CountMatches(Unchanged):
    """Counts whether each side file knows an episode, before any filter can leave that out."""

    annotations: str | None
    keep_ranges: str | None

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        found: dict[str, object] = {}
        if self.annotations:
            found["annotations"] = _published_captions(episode, self.annotations)
        if self.keep_ranges:
            found["keep_ranges"] = _published_ranges(episode, self.keep_ranges)
        for option, entry in found.items():
            episode.counters[option, "unmatched" if entry is None else "matched"] += 1
        yield episode

    def spec(self) -> Spec:
        stamps: dict[str, object] = {}
        if self.annotations:
            stamps["annotations"] = side_files.annotation_stamps(self.annotations)
        if self.keep_ranges:
            stamps["keep_ranges"] = stamp(as_path(self.keep_ranges))
        return Spec(files=stamps)


@dataclass(frozen=True)
class MergeAnnotations(Transform):
    """Published captions fill the instructions that are blank. The episode's own stay, and `captions` lists both."""

    folder: str

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        if published := _published_captions(episode, self.folder):
            columns = dict(episode.columns)
            for key, text in zip(CAPTION_COLUMNS, published, strict=True):
                if text.strip() and not non_blank(list(columns.get(key, ()))):
                    columns[key] = repeated_text(text, len(episode))
            episode = replace(episode, columns=columns)
            episode = episode.with_metadata(captions=non_blank(episode.captions + published))
        yield episode


@dataclass(frozen=True)
class RequireSuccessFolder(Transform):
    """Keeps the episodes below a folder called exactly `success`, so that `unsuccessful_runs` does not count."""

    then: Transform = field(repr=False)  # what `--require-success` asks for besides

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        if not in_folder(episode, "success"):
            raise Filtered("not a success")
        return self.then(episode)


class _Cut(Transform):
    """Makes each kept range an episode of its own, so that no action window spans a cut."""

    flag: ClassVar[str]

    @abstractmethod
    def ranges(self, episode: Episode) -> Ranges: ...

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        if not (ranges := self.ranges(episode)):
            raise Filtered("no range of steps is kept")
        return starmap(Whole(episode).range, ranges)

    def bind(self, info: Info) -> Bound:
        if SOURCE_STEPS in info.metadata:
            how = (
                "is split into episodes by its profile"
                if info.history.is_cut
                else "was cut into ranges when it was built"
            )
            raise ConversionError(f"{info.place} {how}; drop {self.flag}")
        return self, replace(info, metadata={**info.metadata, **RANGE_METADATA})


@dataclass(frozen=True)
class KeepRanges(_Cut):
    file: str
    flag = "--keep-ranges"

    def ranges(self, episode: Episode) -> Ranges:
        if (ranges := _published_ranges(episode, self.file)) is None:
            raise Filtered("not listed in --keep-ranges")
        if "source_steps" in episode.metadata:  # it was cut by hand, but the ranges count the recording's steps
            own = Steps(*episode.metadata["source_steps"].tolist())
            shared = filter(None, (own.shared_with(Steps(*one)) for one in ranges))
            return [(start - own.start, end - own.start) for start, end in shared]
        if (end := max((end for _, end in ranges), default=0)) > len(episode):
            raise BadEpisode(
                f"--keep-ranges keeps steps up to {end}, but it has {len(episode)}: are they for this release?"
            )
        return ranges


@dataclass(frozen=True)
class DropIdle(_Cut):
    flag = "--drop-idle"

    def ranges(self, episode: Episode) -> Ranges:
        if "action_dict/joint_velocity" not in episode.columns:
            raise BadEpisode("has no action_dict/joint_velocity, which --drop-idle needs")
        return active_ranges(episode.columns["action_dict/joint_velocity"])


def active_ranges(joint_velocity: np.ndarray) -> Ranges:
    """A step is idle if its commanded velocities are those of the step before. Step 0 never is."""
    is_idle = np.append(False, (np.abs(np.diff(joint_velocity, axis=0)) < _IDLE_CHANGE).all(axis=1))
    is_kept = np.ones(len(is_idle), bool)
    for start, end, _ in runs_of(is_idle):
        is_kept[start:end] = end - start < _SHORTEST_PAUSE
    return [(start, end - _DROPPED_AT_THE_END) for start, end, _ in runs_of(is_kept) if end - start >= _SHORTEST_RANGE]
