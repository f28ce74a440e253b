"""One episode of an HDF5 file, with what its layout says of it."""

import json
import re

import numpy as np

from robo_datasets.core.episode import Episode
from robo_datasets.core.fields import TEXT
from robo_datasets.io import hdf5
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.sources.series.hdf5.episodes import Place, episodes_in
from robo_datasets.sources.series.hdf5.layouts import Stored, recognise, with_rate_in_hertz
from robo_datasets.sources.series.hdf5_group import Hdf5Group
from robo_datasets.sources.series.rates import stated_rate
from robo_datasets.sources.series.recording import TASK_NAMES, Layout, Recording, Request
from robo_datasets.sources.series.source import Item

_START_OF_XML = re.compile(r"\s*<(?:\?xml|!--|([\w:-]+)[\s>])")


class Hdf5Recording(Recording):
    def __init__(self, opened: hdf5.OpenFile, path: AnyPath, item: Item) -> None:
        if item.payload is None:
            episodes_in(opened.file)  # raises, if that is why the file was listed as a whole
        self._place = item.payload or Place("/")
        self._group = group = Hdf5Group(opened, self._place.group)
        self.series, values = group.series, with_rate_in_hertz(group.values)
        self.unreadable = {key: fault.removeprefix(key).lstrip(": ") for key, fault in group.faults.items()}
        texts = {key: one for key, one in values.items() if isinstance(one, str) and key not in self.series}
        self.texts = {key: text for key, text in texts.items() if text.strip() and not _is_a_setting(key, text)}
        self._known = known = recognise(Stored(path, self.series, values, group.heads, group.numbers, group.texts))
        self.hint = known.hint
        self.fps = known.fps if known.fps.is_settled else stated_rate(values, self.series, group.numbers) or known.fps
        self.success = bool(stated) if isinstance(stated := values.get("success"), bool | int) else known.success
        self.texts |= {"language_instruction": known.task} if known.task else {}

    def cameras(self) -> list[str]:
        return [key for key in super().cameras() if not key.startswith("next_obs/")]  # the same, a step later

    def layout(self) -> Layout | None:
        return self._known.layout

    def read(self, request: Request) -> Episode:
        columns, cameras, warnings = {}, {}, set(filter(None, [self._place.doubt]))
        for key in request.keys:
            if self.series[key].field.is_camera:
                cameras[key] = self._group.camera(key, warnings)
            elif self.series[key].field.dtype == TEXT:
                columns[key] = np.array(hdf5.read_strings(key, self._group.datasets[key]), object)
            else:
                columns[key] = self._group.numbers(key)
        return Episode("", "", columns, cameras, {}, warnings)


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
