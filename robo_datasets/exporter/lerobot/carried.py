"""A LeRobot input's own files and episode fields: carried over, mended, or left out where they would be untrue.

What such a file means is unknown, so it is judged by the words in it.
"""

import base64
import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, unquote

from robo_datasets.core.captions import non_blank
from robo_datasets.core.episode import OWN_FIELDS, Episode
from robo_datasets.core.info import Info
from robo_datasets.exporter.lerobot.features import Features
from robo_datasets.extras import extras_of
from robo_datasets.io.lerobot import CACHED_STATISTICS, MODALITY_FILE

_OF_STEPS, _OF_PICTURES = "(?i)frame|timestamp", "(?i)intrinsic|calib"
_OF_FORMS = {"absolute", "rotation_type", "range"}  # the keys of a slice that a conversion makes untrue
_USUAL_KEYS = {
    "state": "observation.state",
    "action": "action",
    "video": "observation.images.{}",
    "annotation": "annotation.{}",
}


def as_attachments(files: Mapping[str, bytes]) -> dict[str, str]:
    """Encodes the files as texts. Their names get no folder, so that they belong to every episode."""
    return {quote(path, safe=""): base64.b64encode(content).decode() for path, content in files.items()}


def _are_pictures_resized(info: Info) -> bool:
    features = Features.of(info)
    shapes = {features.labels[key].input_name: one.shape for key, one in features.cameras.items()}
    return any(extras_of(info).shapes.get(name, shape)[:2] != shape[:2] for name, shape in shapes.items())


def episode_fields(episode: Episode, info: Info) -> str | None:
    """The input's own episode fields that are still true after the edits, as JSON."""
    fields = json.loads(episode.metadata.get(OWN_FIELDS, "{}"))
    changes = {"its steps": _OF_STEPS} if episode.bookkeeping.get("length", [0])[0] != len(episode) else {}
    changes |= {"its pictures": _OF_PICTURES} if fields and _are_pictures_resized(info) else {}
    for key, value in list(fields.items()):
        if changed := [what for what, words in changes.items() if re.search(words, json.dumps({key: value}))]:
            episode.warnings.add(f"the episode field {key} left out: it speaks of {changed[0]}, which have changed")
            del fields[key]
    fields = without_old_tasks(fields, episode)
    return json.dumps(fields) if fields else None


def without_old_tasks(fields: dict[str, Any], episode: Episode) -> dict[str, Any]:
    """Leaves out the episode fields that quote a task which the task edits have replaced."""
    history = episode.task_history
    replaced = set(history.recorded.captions) - set(history.corrected.captions) if history else ()
    quoted = [json.dumps(text) for text in replaced]
    return {key: value for key, value in fields.items() if not any(text in json.dumps(value) for text in quoted)}


@dataclass
class CarriedFiles:
    files: dict[str, bytes] = field(default_factory=dict)  # by path in OUT
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, attachments: Mapping[str, str], info: Info, numbers: list[int]) -> "CarriedFiles":
        """`numbers` has the input's number of each episode of the output."""
        carried, has_same_episodes = cls(), numbers == list(range(extras_of(info).episodes))
        for name, encoded in sorted(attachments.items(), key=lambda item: ("/" in item[0], item[0])):
            shelf, _, name = name.rpartition("/")
            path, content = unquote(name), base64.b64decode(encoded)
            if path in CACHED_STATISTICS:  # from the state of an earlier release
                continue
            if path == MODALITY_FILE:
                content = carried._mended_modality(content, info)
            elif changed := next(_changes(path, content, info, has_same_episodes), None):
                carried.warnings.append(f"{path} left out: it describes the input's {changed}, which have changed")
                continue
            if carried.files.setdefault(path, content) != content:
                apart = path.replace("meta/", f"meta/{shelf}/", 1)
                carried.files[apart] = content
                carried.warnings.append(f"{path} does not apply to some appended episodes, whose own file is {apart}")
        return carried

    def _mended_modality(self, content: bytes, info: Info) -> bytes:
        """Renames the entries of a renamed feature, and removes those of one that is gone or has another form."""
        features = Features.of(info)
        now = {label.input_name: name for name, label in features.labels.items()}
        for key, shape in extras_of(info).shapes.items():
            if now.get(key) in features.columns and features.columns[now[key]].shape != shape:
                del now[key]
        try:
            modality = json.loads(content)
            keys = {
                (group, name): entry.get("original_key") or usual.format(name)
                for group, usual in _USUAL_KEYS.items()
                for name, entry in modality.get(group, {}).items()
            }
            changed = {
                place: key for place, key in keys.items() if key in extras_of(info).shapes and now.get(key) != key
            }
            described = [
                (group, name)
                for group, name in keys
                if info.history.unconverted
                and group in ("state", "action")
                and modality[group][name].keys() & _OF_FORMS
            ]
        except (ValueError, AttributeError, TypeError):
            return content  # a malformed file is carried over as it is
        changed |= dict.fromkeys(described, "")
        for (group, name), key in changed.items():
            if key in now:
                modality[group][name]["original_key"] = now[key]
            else:
                del modality[group][name]
                self.warnings.append(f"{group}.{name} left out of {MODALITY_FILE}: its feature has changed or gone")
        return json.dumps(modality, indent=4).encode() if changed else content


def whole_modality(content: bytes, info: Info) -> dict[str, Any] | None:
    """A carried `modality.json`, if it has every group, and its slices and cameras are in the output."""
    if info.history.unconverted:  # it knows neither the new rotations nor which actions are targets
        return None
    features = Features.of(info)

    def holds(group: str, name: str, entry: Mapping[str, Any]) -> bool:
        key = entry.get("original_key") or _USUAL_KEYS[group].format(name)
        if group in ("state", "action"):
            return bool(0 <= entry["start"] < entry["end"] <= math.prod(features.columns[key].shape))
        return group == "annotation" or key in features.cameras

    with suppress(KeyError, ValueError, TypeError, AttributeError):
        modality: dict[str, Any] = json.loads(content)
        if all(modality[group] and all(holds(group, *one) for one in modality[group].items()) for group in _USUAL_KEYS):
            return modality
    return None


def _changes(path: str, content: bytes, info: Info, has_same_episodes: bool) -> Iterator[str]:
    words = path + content.decode("latin-1")
    if (info.history.are_steps_edited or not has_same_episodes) and ("stats" in path or "episode" in words):
        yield "episodes"
    if _are_pictures_resized(info) and re.search(_OF_PICTURES, words):
        yield "pictures"
    if any(label.former_name and label.former_name in words for label in info.labels.values()):
        yield "names"
    tasks = non_blank(list(extras_of(info).tasks().values()))
    if (info.history.are_tasks_edited or not has_same_episodes) and any(task.encode() in content for task in tasks):
        yield "tasks"
