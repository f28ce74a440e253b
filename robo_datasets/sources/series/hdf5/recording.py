"""One episode of an HDF5 file, with what its layout says of it."""

import json
import re

from robo_datasets.core.episode import Episode
from robo_datasets.core.profile import RAW_IMAGE_SIZE
from robo_datasets.io import hdf5
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.sources.series.hdf5.episodes import Place, episodes_in
from robo_datasets.sources.series.hdf5.layouts import recognise, with_rate_in_hertz
from robo_datasets.sources.series.hdf5.stored import Stored
from robo_datasets.sources.series.hdf5_group import Hdf5Group
from robo_datasets.sources.series.named_cameras import NamedCameras
from robo_datasets.sources.series.rates import stated_rate
from robo_datasets.sources.series.recording import TASK_NAMES, Layout, Recording, Request, cause_in, episode_of
from robo_datasets.sources.series.source import Item

_START_OF_XML = re.compile(r"\s*<(?:\?xml|!--|([\w:-]+)[\s>])")


class Hdf5Recording(Recording):
    def __init__(self, opened: hdf5.OpenFile, path: AnyPath, item: Item, named: NamedCameras) -> None:
        if item.payload is None:
            episodes_in(opened.file)  # raises, if that is why the file was listed as a whole
        self._place = item.payload or Place("/")
        self._group = group = Hdf5Group(opened, self._place.group, named=named)
        self.series, values = group.series, with_rate_in_hertz(group.values)
        self.unreadable = {key: cause_in(fault, key) for key, fault in group.faults.items()}
        texts = {key: one for key, one in values.items() if isinstance(one, str) and key not in self.series}
        self.texts = {key: text for key, text in texts.items() if text.strip() and not _is_a_setting(key, text)}
        stored = Stored(path, self._place.group, self.series, values, group.heads, group.numbers, group.texts)
        self._known = known = recognise(stored)
        self.hint = known.hint or "".join(f"{group.faults[key]}." for key in group.unshaped[:1])
        self.suggested = {RAW_IMAGE_SIZE: None, "bgr_cameras": None} if group.unshaped else {}
        self.fps = known.fps if known.fps.is_settled else stated_rate(values, self.series, group.numbers) or known.fps
        self.success = bool(stated) if isinstance(stated := values.get("success"), bool | int) else known.success
        self.texts |= {"language_instruction": known.task} if known.task else {}

    def cameras(self) -> list[str]:
        """Includes the cameras that cannot be read, so that no export leaves them out unasked."""
        cameras = [*super().cameras(), *self._group.broken_cameras]
        return [key for key in cameras if not key.startswith("next_obs/")]  # the same, a step later

    def layout(self) -> Layout | None:
        return self._known.layout

    def read(self, request: Request) -> Episode:
        warnings = set(filter(None, [self._place.doubt]))
        return episode_of({key: self._group.read(key, warnings) for key in request.keys}, warnings)


def _is_a_setting(key: str, text: str) -> bool:
    """Whether a text is a simulator's model in XML or its configuration in JSON, and so no field.

    One whose name says that it is the instruction may look like either, but a `task` in JSON is a configuration.
    """
    name = key.rpartition("/")[2]
    if name in TASK_NAMES:
        return name == "task" and _is_json_object(text)
    start = _START_OF_XML.match(text)
    is_xml = start is not None and text.rstrip().endswith(f"</{start[1]}>" if start[1] else ">")
    return is_xml or _is_json_object(text)


def _is_json_object(text: str) -> bool:
    try:
        return text.lstrip().startswith("{") and isinstance(json.loads(text), dict)
    except (ValueError, RecursionError):
        return False
