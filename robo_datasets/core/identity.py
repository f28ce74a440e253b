"""What an episode is recognised by: all that it holds, and never its name, its number or a part of it."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import xxhash

from robo_datasets.core.captions import is_language
from robo_datasets.core.conventions import STEP_FIELDS
from robo_datasets.core.episode import Episode
from robo_datasets.core.wording import recorded_wording, wording_to_json
from robo_datasets.errors import BadEpisode
from robo_datasets.io.media.camera import Camera
from robo_datasets.io.media.loaders import Load, located

COMMON = "="  # begins the digest of a field that other takes may share, such as one that never changes


@dataclass(frozen=True, slots=True)
class Content:
    """The digests of a recording. Two episodes are the same only if their `footage` and their `texts` are equal.

    Attributes:
        identity: The `footage` of the first recording that it descends from. Exports store it, and readers take it
            back, so it stays when pictures are encoded again or a task is corrected. See `take_of` for a part's.
        footage: A digest of every number and frame. It begins with one of the numbers alone, so that episodes sort
            alike whichever cameras are chosen.
        texts: A digest of its instructions.
        steps: Its length.
        fields: `KEY:DIGEST` for each camera and each series, the key as a digest too. Other options read
            other fields of a recording, and these show that it is the same one.
        has_task: Whether it has any instruction.
    """

    identity: str
    footage: str
    texts: str
    steps: int = field(default=0, compare=False)
    fields: str = field(default="", compare=False)
    has_task: bool = field(default=True, compare=False)


def take_of(identity: str) -> str:
    """The identity of the recording that an episode was cut from, or else its own.

    That of a part goes on as its id does, after a colon: with its steps, or with its number.
    """
    return identity.partition(":")[0]


def short_digest(*values: Any) -> str:
    text = json.dumps(values, sort_keys=True, default=lambda array: array.tolist())
    return hashlib.blake2b(text.encode(), digest_size=8).hexdigest()


def _digest_of_frame(frame: Any) -> str:
    """The digest of a frame as it is stored. It is empty for an invalid frame, which fails its episode when used."""
    if isinstance(frame, np.ndarray) and frame.dtype != object:
        return xxhash.xxh3_128_hexdigest(np.ascontiguousarray(frame).data)
    return xxhash.xxh3_128_hexdigest(frame) if isinstance(frame, bytes | bytearray | memoryview) else ""


class _CameraDigest:
    """Takes the digest of each frame that passes through `camera`, so that a conversion reads none twice."""

    def __init__(self, camera: Camera) -> None:
        self._original, self._frames = camera, dict[int, str]()

    @property
    def camera(self) -> Camera:
        # Storing it would make a reference cycle, which keeps frames in memory until the next garbage collection.
        return self._original if self._original.is_video else replace(self._original, load=self)

    def located(self, steps: Sequence[int]) -> Load | None:
        return located(self._original.load, steps)

    def __call__(self, steps: Sequence[int]) -> Iterator[Any]:
        for step, frame in zip(steps, self._original.load(steps), strict=True):
            if step not in self._frames:
                self._frames[step] = _digest_of_frame(frame)
            yield frame

    def result(self) -> list[Any]:
        """Reads the frames that have not passed. A broken one that no output uses is no fault."""
        camera = self._original
        frames = self._of_video() if camera.is_video else self._of_frames()
        return [camera.frame_shape, camera.dtype, camera.swapped, frames]

    def _of_video(self) -> list[str]:
        try:
            return self._original.packet_digests()
        except BadEpisode:
            return ["unreadable"]

    def _of_frames(self) -> list[str]:
        steps = self._original.steps
        self._read([step for step in steps if step not in self._frames])
        for step in steps:
            if step not in self._frames:  # it follows a broken one
                self._read([step])
        return [self._frames.get(step, "") for step in steps]

    def _read(self, steps: list[int]) -> None:
        with suppress(BadEpisode, ValueError):
            for _ in replace(self.camera, steps=tuple(steps)).stored() if steps else ():
                pass


class ContentDigest:
    """Works out the `Content` of an episode while `episode`, which stands in for it, is converted."""

    def __init__(self, episode: Episode) -> None:
        self._cameras = {key: _CameraDigest(camera) for key, camera in sorted(episode.cameras.items())}
        self.episode = replace(episode, cameras={key: self._cameras[key].camera for key in episode.cameras})
        # Now, since a user's function may change the arrays in place.
        columns = sorted(episode.columns.items())
        self._texts = short_digest(episode.captions, [item for item in columns if is_language(item[0])])
        self._has_task = bool(episode.captions)
        series = {key: column for key, column in columns if not is_language(key)}
        digests = {key: _digest_of_frame(column) for key, column in series.items()}
        self._numbers = short_digest(list(digests.values()))
        self._series = [
            _field_digest(key, digests[key], is_telling=_is_telling(one))
            for key, one in series.items()
            if one.dtype != object and key not in STEP_FIELDS  # which a profile may make up
        ]
        self._layout = [
            (key, one.tolist() if one.dtype == object else (one.dtype.name, one.shape)) for key, one in series.items()
        ]

    def result(self, identity: str | None = None) -> Content:
        """`identity` is the one that the input has stored for it, if any."""
        frames = {key: camera.result() for key, camera in self._cameras.items()}
        footage = self._numbers + short_digest(self._layout, frames)
        cameras = [  # a reader may scale its pictures, which are then another field
            _field_digest(f"{key} {shape}", digests, is_telling=len(set(digests)) > 1)
            for key, (shape, *_, digests) in frames.items()
        ]
        fields = " ".join([*self._series, *cameras])
        return Content(identity or footage, footage, self._texts, len(self.episode), fields, self._has_task)


def _is_telling(column: np.ndarray) -> bool:
    """Whether a series can identify its recording. A scalar cannot: it may be a time or a count, as in many others."""
    return column.dtype.kind == "f" and column[0].size > 1 and not (column == column[0]).all()


def _field_digest(key: str, digests: object, *, is_telling: bool) -> str:
    return f"{short_digest(key)[:6]}:{'' if is_telling else COMMON}{short_digest(digests)[:12]}"


def digest_of_results(episodes: Iterable[Episode], *, before_task_edits: bool) -> str:
    """A digest that is equal if a user's functions have made the same episodes, down to their metadata."""
    parts = []
    for episode in episodes:
        content = ContentDigest(episode).result()
        texts = wording_to_json(recorded_wording(episode)) if before_task_edits else content.texts
        metadata = {
            name: one for name, one in episode.metadata.items() if not (before_task_edits and is_language(name))
        }
        parts.append([episode.id, episode.source, content.footage, texts, metadata, dict(episode.bookkeeping)])
    return short_digest(parts)
