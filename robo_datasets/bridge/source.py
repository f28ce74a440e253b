"""Reads a folder of BridgeData `out.npy` files as episodes."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from robo_datasets.bridge.rules import rules_for
from robo_datasets.bridge.unpickle import count_trajectories, load_trajectories
from robo_datasets.core.captions import TASK, non_blank, repeated_text
from robo_datasets.core.episode import OBSERVATION, Episode, require_equal_lengths
from robo_datasets.core.facts import RELATIVE, Fact, Origin
from robo_datasets.core.profile import built_in_profile
from robo_datasets.core.source import Entry, Format, Reader, Source
from robo_datasets.errors import BadEpisode
from robo_datasets.io.media.camera import Camera
from robo_datasets.io.storage.paths import AnyPath, for_each, open_binary
from robo_datasets.transforms.spaces.open_x import BRIDGE

SERIES = ("state", "qpos", "qvel", "eef_transform")
_OPTIONAL = re.compile(r"observation/(qpos|qvel|eef_transform|images(?!0$)[0-9]+)")


def _is_optional(key: str) -> bool:
    return _OPTIONAL.fullmatch(key) is not None


class BridgeSource(Source):
    name = "bridge"
    suffixes = (".npy",)
    fps = 5
    robot_type = "widowx"
    format = Format(
        expected="train/out.npy or val/out.npy files at some depth",
        rules=partial(rules_for, "actions", "observations/state"),
        is_optional=_is_optional,
        usual_columns=frozenset({"action", *(OBSERVATION + name for name in SERIES)}),
        profile=built_in_profile(
            "bridge", {"state": "o.state", "state_names": "eef", "action": "a", "action_names": "eef"}
        ),
        actions=Fact(RELATIVE, Origin.STATED),
        spaces=BRIDGE,
        can_seek_pictures=False,  # a file is one pickle
    )

    @classmethod
    def may_hold(cls, file: str) -> bool:
        return file.rpartition("/")[2].lower() == "out.npy"

    @classmethod
    def recognises(cls, path: AnyPath) -> bool:
        with open_binary(path, read_ahead=4096) as opened:
            return count_trajectories(opened) >= 0

    def entries(self) -> list[Entry]:
        entries: list[Entry] = []
        files = self.files()
        for file, count in zip(files, for_each(self.root, self._count, files), strict=True):
            stamps, split = self.stamp(file), (self.root / file).parent.name
            for item in range(count):
                entry = Entry(
                    id=f"{file}#{item}",
                    file=file,
                    number=len(entries),
                    stamp=stamps,
                    item=item,
                    items_in_file=count,
                    split=split,
                    size=stamps[0] // count,
                    path=file,
                    place=f"trajectory {item}",
                    is_read_with_file=True,
                    absent=None if split in ("train", "val") else "not in a train or val folder",
                )
                entries.append(entry)
        return entries

    def _count(self, file: str) -> int:
        """A file whose header is broken counts as one episode, which fails when it is opened."""
        if not (size := self.stamp(file)[0]):
            return 1  # also a pipe, which only a worker may wait for
        try:
            with open_binary(self.root / file, read_ahead=4096) as opened:
                count = count_trajectories(opened)
        except (OSError, BadEpisode):
            return 1
        return count if count <= size else 1

    @contextmanager
    def open(self, file: str) -> Iterator[Reader]:
        with open_binary(self.root / file, read_ahead=16 << 20) as opened:
            trajectories = load_trajectories(opened)

        def read(entry: Entry) -> Episode:
            if entry.items_in_file != len(trajectories):
                raise BadEpisode("could not be read, or was another file, when the job was planned. Run it again")
            return _episode(entry, trajectories[entry.item])

        yield read
        trajectories.clear()  # whoever still holds `read` must not keep this file beside the next


def _episode(entry: Entry, trajectory: Any) -> Episode:
    if not isinstance(trajectory, Mapping):
        raise BadEpisode(f"is a {type(trajectory).__name__}; expected a dictionary")
    observations, actions = _steps(trajectory, "observations"), _steps(trajectory, "actions")
    require_equal_lengths({"observations": len(observations), "actions": len(actions)})
    if not all(isinstance(observation, Mapping) for observation in observations):
        raise BadEpisode("observations holds something other than dictionaries")

    def series(name: str) -> list[Any]:
        for step, observation in enumerate(observations):
            if name not in observation:
                raise BadEpisode(f"observations/{name} is missing at step {step}")
        return [observation[name] for observation in observations]

    columns, cameras, warnings = {"action": _numbers("actions", actions)}, {}, set()
    for name in sorted({"images0", "state"}.union(*(map(str, observation) for observation in observations))):
        if name in SERIES:
            columns[OBSERVATION + name] = _numbers(f"observations/{name}", series(name))
        elif re.fullmatch(r"images[0-9]+", name):
            cameras[OBSERVATION + name] = _camera(f"observations/{name}", series(name))
        elif name != "time_stamp":
            warnings.add(f"observations/{name} left out")
    captions = _captions(trajectory.get("language"))
    columns[TASK] = repeated_text(captions[0] if captions else "", len(actions))
    metadata = {"file_path": entry.file, "trajectory_index": entry.item, "captions": captions}
    return Episode(entry.id, entry.file, columns, cameras, metadata, warnings)


def _steps(trajectory: Mapping[str, Any], key: str) -> list[Any]:
    steps = trajectory.get(key)
    if not isinstance(steps, list | tuple | np.ndarray) or getattr(steps, "ndim", 1) == 0:
        raise BadEpisode(f"{key} is {'missing' if steps is None else type(steps).__name__}; expected a list of steps")
    return list(steps)


def _numbers(key: str, rows: Sequence[Any]) -> np.ndarray:
    """Converts the rows to float32, which every published form of Bridge holds."""
    try:
        with np.errstate(over="ignore"):
            column = np.array(rows, np.float32)
    except (TypeError, ValueError) as error:
        raise BadEpisode(f"{key} is not numbers of one shape ({error})") from None
    if column.ndim < 2 or not column.size:
        raise BadEpisode(f"{key} has shape {column.shape}; expected an array at each step")
    return column


def _camera(key: str, frames: list[Any]) -> Camera:
    shape: tuple[int, ...] = getattr(frames[0], "shape", ())
    if len(shape) != 3 or shape[2] != 3:
        raise BadEpisode(f"{key} has shape {shape}; expected (height, width, 3) uint8")
    return Camera.of(key, "raw", (shape[0], shape[1], 3), frames)


def _captions(language: Any) -> list[str]:
    if isinstance(language, np.ndarray):
        language = language.tolist()
    texts = [] if language is None else language if isinstance(language, list | tuple) else [language]
    try:
        texts = [text.decode() if isinstance(text, bytes) else text for text in texts if text is not None]
        return non_blank([line for text in texts for line in text.splitlines()])
    except (AttributeError, UnicodeDecodeError):
        raise BadEpisode(f"language is {language!r:.60}; expected lines of UTF-8 text") from None
