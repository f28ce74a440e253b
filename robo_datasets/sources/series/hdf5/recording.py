"""One episode of an HDF5 file, with what its layout says of it."""

import numpy as np

from robo_datasets.core.episode import Episode
from robo_datasets.core.fields import TEXT
from robo_datasets.io import hdf5
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.sources.series.hdf5.episodes import Place, episodes_in
from robo_datasets.sources.series.hdf5.group import Hdf5Group
from robo_datasets.sources.series.hdf5.layouts import Stored, recognise
from robo_datasets.sources.series.recording import Layout, Recording, Request
from robo_datasets.sources.series.source import Item

_LONGEST_TEXT = 2000  # a longer one is a model or a configuration, and no instruction


class Hdf5Recording(Recording):
    def __init__(self, opened: hdf5.OpenFile, path: AnyPath, item: Item) -> None:
        if item.payload is None:
            episodes_in(opened.file)  # raises, if that is why the file was listed as a whole
        self._place = item.payload or Place("/")
        self._group = group = Hdf5Group(opened, self._place.group)
        self.series, values = group.series, group.values
        self.unreadable = {key: fault.removeprefix(key).lstrip(": ") for key, fault in group.faults.items()}
        texts = {key: one for key, one in values.items() if isinstance(one, str) and key not in self.series}
        self.texts = {key: text for key, text in texts.items() if len(text) < _LONGEST_TEXT and text[:1] not in "{<"}
        self._known = known = recognise(Stored(path, self.series, values, group.heads, group.numbers))
        self.hint, self.fps = known.hint, known.fps if known.fps.is_settled else group.stated_rate() or known.fps
        self.success = bool(stated) if isinstance(stated := values.get("success"), bool | int) else known.success
        self.texts |= {} if known.task is None else {"language_instruction": known.task}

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
