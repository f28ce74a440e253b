"""Keeps a LeRobot input's language columns true through the edits.

Each step of such a column is a JSON list of messages. An event lies on the step at which it happens. A persistent
message lies on every step, and states the time from which it holds. Either may name the camera that it speaks of.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from robo_datasets.core.episode import Episode
from robo_datasets.core.info import Info
from robo_datasets.core.labels import LANGUAGE_COLUMNS
from robo_datasets.core.transform import Bound, Transform, once_bound
from robo_datasets.errors import BadEpisode
from robo_datasets.io.media.scaling import placement
from robo_datasets.transforms.pictures import Resize

PERSISTENT, EVENTS = LANGUAGE_COLUMNS
_SAME_TIME = 1e-4  # seconds, by which lerobot lets a timestamp differ from frame / fps
Message = dict[str, Any]
Size = tuple[int, int]


def holds_messages(column: np.ndarray) -> bool:
    """Whether each step is a JSON list of messages. Another format's column may merely have lerobot's name."""
    try:
        steps = list(map(json.loads, set(column)))
    except (ValueError, TypeError):
        return False
    return all(isinstance(step, list) and all(isinstance(one, dict) for one in step) for step in steps)


def _changed(episode: Episode, key: str, change: Callable[[list[Message]], list[Message]]) -> Episode:
    """`change` gets the messages of one step."""
    new = {text: json.dumps(change(json.loads(text))) for text in set(episode[key])}
    return replace(episode, columns={**episode.columns, key: np.array([new[text] for text in episode[key]], object)})


def _kind(message: Message) -> tuple[Any, ...]:
    """lerobot finds an event by these, and fails on a step that has two of a kind."""
    return message.get("style"), message.get("role"), message.get("camera")


def events_at(episode: Episode, steps: np.ndarray, flag: str) -> np.ndarray:
    """The column of events for these steps, which are sorted. Each event is there at most once.

    That of a dropped step goes to the next step that stays, so that it is not known before it happened. Where there
    is none, or that has an event of its kind, it goes to the step before.
    """
    recorded: list[list[Message]] = list(map(json.loads, episode[EVENTS]))
    # The messages of one step and camera move together, as a question must with its answer.
    kinds: dict[tuple[int, Any], set[Any]] = defaultdict(set)
    for step, messages in enumerate(recorded):
        for message in messages:
            kinds[step, message.get("camera")].add(_kind(message))
    places: dict[tuple[int, Any], int] = {}
    taken: list[set[Any]] = [set() for _ in steps]
    for shift, nearest_first in ((0, reversed(kinds)), (-1, kinds)):
        for group in nearest_first:
            place = int(np.searchsorted(steps, group[0])) + shift
            if group not in places and 0 <= place < len(steps) and taken[place].isdisjoint(kinds[group]):
                places[group] = place
                taken[place] |= kinds[group]
    moved: list[list[Message]] = [[] for _ in steps]
    for step, messages in enumerate(recorded):
        for message in messages:
            if (group := (step, message.get("camera"))) in places:
                moved[places[group]].append(message)
            else:
                episode.counters[flag, "language events left out"] += 1
                episode.warnings.add(f"{flag}: some language events left out: lerobot takes one of a kind a step")
    return np.array(list(map(json.dumps, moved)), object)


def with_camera_names(episode: Episode, keys: Sequence[str], names: Mapping[str, str]) -> Episode:
    """`keys` are its columns of messages, and `names` has the new name by the old."""

    def renamed(messages: list[Message]) -> list[Message]:
        return [one | {"camera": names[one["camera"]]} if one.get("camera") in names else one for one in messages]

    if any(old != new for old, new in names.items()):
        for key in keys:
            episode = _changed(episode, key, renamed)
    return episode


def message_columns(info: Info, episode: Episode) -> list[str]:
    labelled = (key for key, label in info.labels.items() if label.is_language and key in episode.columns)
    return [key for key in labelled if holds_messages(episode[key])]


def retimed(episode: Episode, fps: float) -> Episode:
    """The episode with the times of its persistent messages moved as those of its steps were."""
    old, new = episode.bookkeeping.get("timestamp"), np.arange(len(episode)) / fps
    if old is not None and np.allclose(old, new, rtol=1e-6, atol=_SAME_TIME):
        return episode
    if old is None or (np.diff(old) < 0).any() or (len(old) > 1 and not np.ptp(old)):
        if not any(map(json.loads, set(episode[PERSISTENT]))):
            return episode
        raise BadEpisode(
            f"the timestamps of {PERSISTENT} cannot follow its steps, whose timestamps are lost or do not rise. "
            f"In a function, choose steps in their order, as episode[steps]; or pass --drop-fields {PERSISTENT}"
        )
    times, first_steps = np.unique(old, return_index=True)  # a higher rate repeats steps

    def moved(message: Message) -> Message:
        """A message from before the first step or after the last keeps its distance from that step."""
        if not isinstance(time := message.get("timestamp"), int | float):
            raise BadEpisode(f"a message of {PERSISTENT} has no timestamp. Pass --drop-fields {PERSISTENT}")
        inside = np.clip(time, times[0], times[-1])
        return message | {"timestamp": float(np.float32(np.interp(inside, times, new[first_steps]) + time - inside))}

    episode = _changed(episode, PERSISTENT, lambda messages: list(map(moved, messages)))
    return replace(episode, bookkeeping={**episode.bookkeeping, "timestamp": new})


class _CutAway(Exception):
    """The new picture does not show a box or a point."""


def _reframed(value: Any, scale: np.ndarray, offset: np.ndarray, key: str = "") -> Any:
    """An answer with its boxes and points moved. Raises _CutAway, or ValueError for one of an unknown form."""
    if isinstance(value, dict):
        if offset.any() and value.get("bbox_format", "xyxy") != "xyxy":
            raise ValueError("a box is not given by its corners")
        return {name: _reframed(part, scale, offset, name) for name, part in value.items()}
    if not isinstance(value, list):
        return value
    if key not in ("bbox", "point"):
        return [_reframed(part, scale, offset) for part in value]
    if not (points := np.array(value, float).reshape(-1, 2)).size:
        return value
    if points.max() > 1:
        raise ValueError("a box or a point is not in fractions of the image, as lerobot's are")
    if not offset.any():  # fractions hold in a stretched picture
        return value
    moved = points * scale + offset
    if (moved.min(axis=0) > 1).any() or (moved.max(axis=0) < 0).any():
        raise _CutAway
    return np.clip(moved, 0, 1).round(4).ravel().tolist()


def _in_new_frame(message: Message, scale: np.ndarray, offset: np.ndarray) -> Message:
    """Raises _CutAway, or ValueError for a message that cannot be made true."""
    if message.get("style") == "trace":
        raise ValueError("lerobot gives the pixels of a trace no form")
    try:
        answer = json.loads(message.get("content") or "")
    except ValueError:
        return message
    moved = _reframed(answer, scale, offset)
    return message if moved == answer else message | {"content": json.dumps(moved)}


@dataclass(frozen=True, repr=False)
class MendMessages(Transform):
    """Comes after all edits, so that up to it the messages speak of the source's times and cameras.

    Attributes:
        cameras: The sizes of the source's cameras, by their standard names.
        resizes: The `Resize` steps among the edits.
    """

    cameras: Mapping[str, Size]
    resizes: Sequence[Resize]
    _info: Info | None = once_bound()

    @classmethod
    def after(cls, edits: Sequence[Transform], source: Info) -> list["MendMessages"]:
        """The step, if the source has messages."""
        if not any(label.is_language for label in source.labels.values()):
            return []
        fields = {source.labels[key].name: one for key, one in (source.fields or {}).items() if key in source.labels}
        sizes = {name: (one.shape[0], one.shape[1]) for name, one in fields.items() if one.is_camera}
        return [cls(sizes, [edit for edit in edits if isinstance(edit, Resize)])]

    def bind(self, info: Info) -> Bound:
        return replace(self, _info=info), info

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        assert self._info
        keys, labels = message_columns(self._info, episode), self._info.labels
        names = {labels[key].input_name: labels[key].name for key in labels if key in episode}
        if PERSISTENT in keys and self._info.fps:
            episode = retimed(episode, self._info.fps)
        if self.resizes or self.cameras.keys() - names.keys():
            for key in keys:
                episode = _changed(episode, key, partial(self._still_true, key, names, episode.warnings))
        yield with_camera_names(episode, keys, names)

    def _still_true(
        self, key: str, present: Mapping[str, str], warnings: set[str], messages: list[Message]
    ) -> list[Message]:
        """One step's messages after the edits of its cameras. A question is dropped together with its answer."""
        mended, lost = [], set()
        for message in messages:
            if (camera := message.get("camera", "")) not in self.cameras:
                mended.append(message)
            elif camera not in present:
                warnings.add(f"the language events of {camera} left out with that camera")
            else:
                try:
                    mended.append(self._as_resized(message, self.cameras[camera]))
                except _CutAway:
                    lost.add(camera)
                    warnings.add(f"--fit: some language events of {camera} left out with the part that is cut away")
                except (ValueError, TypeError) as error:
                    raise BadEpisode(
                        f"a message of {key} about {camera} cannot follow --resize ({error}). "
                        f"Keep the images' resolution, or pass --drop-fields {key}"
                    ) from None
        return [message for message in mended if message.get("camera") not in lost]

    def _as_resized(self, message: Message, size: Size) -> Message:
        for resize in self.resizes:
            new_size = resize.height, resize.width
            if new_size != size:
                taken, filled = placement(size, new_size, resize.fit)
                # Both parts lie in the middle. Points are x and y, as fractions of the width and the height.
                scale = (np.divide(size, taken) * np.divide(filled, new_size))[::-1]
                message = _in_new_frame(message, scale, (1 - scale) / 2)
            size = new_size
        return message

    def __repr__(self) -> str:
        return ""
