"""Reads a folder of AgileX or ALOHA recordings as episodes."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import cache
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from robo_datasets.agilex import sidecar
from robo_datasets.agilex.rules import rules_for
from robo_datasets.core.captions import non_blank, repeated_text
from robo_datasets.core.episode import OBSERVATION, Episode, require_equal_lengths, require_finite
from robo_datasets.core.source import Entry, Reader, Source
from robo_datasets.core.transform import Transform
from robo_datasets.errors import BadEpisode
from robo_datasets.io.storage.paths import AnyPath, stamp, walk
from robo_datasets.io.text import read_text
from robo_datasets.options import InputOptions, changed_fields
from robo_datasets.transforms.pictures import chosen_cameras

if TYPE_CHECKING:
    import h5py

    from robo_datasets.io.hdf5 import OpenFile

_REQUIRED = {"action": "action", "observations/qpos": "observation/qpos"}
_OPTIONAL = {
    "base_action": "base_action",
    "observations/qvel": "observation/qvel",
    "observations/effort": "observation/effort",
}
_IMAGES, _DEPTH = "observations/images/", "observations/images_depth/"


class AgilexSource(Source):
    name = "agilex"
    has_numbers_apart = True
    suffixes = (".hdf5", ".h5")
    fps = 25
    states_rate = False
    relative_actions = False
    robot_type = "agilex"
    takes = ("motion_threshold", "no_trim", "jpeg_order")
    usual_columns = frozenset((_REQUIRED | _OPTIONAL).values())

    @classmethod
    def recognises(cls, path: AnyPath) -> bool:
        from robo_datasets.io import hdf5

        with hdf5.open_file(path) as file:
            return all(hdf5.has_link(file, key) for key in _REQUIRED)

    @staticmethod
    def is_optional(key: str) -> bool:
        return key in _OPTIONAL.values() or "depth" in key

    @classmethod
    def rules(cls, options: InputOptions, *, as_builder: bool) -> Sequence[Transform]:
        return rules_for(options)

    def idle_options(self) -> Iterator[str]:
        if self.options.no_trim and not self.options.trim and "motion_threshold" in changed_fields(self.options):
            yield "--motion-threshold does nothing beside --no-trim"

    def entries(self) -> list[Entry]:
        @cache
        def sidecar_stamp(folder: PurePosixPath) -> tuple[int | str, ...]:
            found = sidecar.find_sidecar(self.root, folder)
            return stamp(self.root / found) if found else ()

        return [
            replace(entry, stamp=entry.stamp + sidecar_stamp(PurePosixPath(entry.file).parent))
            for entry in super().entries()
        ]

    def attachments(self) -> dict[str, str]:
        texts = {}
        for folder in (path.parent for path in map(PurePosixPath, walk(self.root)) if path.name in sidecar.NAMES):
            with suppress(BadEpisode):  # reported with each of the folder's episodes
                sidecar.read_instructions(self.root, folder)
                found = sidecar.find_sidecar(self.root, folder)
                texts[str(folder / sidecar.NAMES[0])] = read_text(self.root / str(found))
        return texts

    @contextmanager
    def open(self, file: str) -> Iterator[Reader]:
        from robo_datasets.io import hdf5

        with closing(hdf5.OpenFile(self.root / file)) as opened:
            yield lambda entry: self._episode(entry, opened)

    def _episode(self, entry: Entry, opened: "OpenFile") -> Episode:
        from robo_datasets.io import hdf5

        file = opened.file
        unread, warnings = hdf5.list_datasets(file), set()

        def take(key: str) -> "h5py.Dataset":
            for name, found in unread.items():
                if isinstance(found, str) and f"{key}/".startswith(f"{name}/"):
                    raise BadEpisode(f"{name} {found}. Such links are not followed: copy the data into this file")
            if key not in unread:
                raise BadEpisode(f"has no {key}; expected the AgileX/ALOHA layout, but found {list(file)[:12]}")
            return unread.pop(key)

        datasets = {key: take(key) for key in [*_REQUIRED, *filter(unread.get, _OPTIONAL)]}
        for key in [key for key in _OPTIONAL if key in datasets and not datasets[key].size]:
            del datasets[key]
            warnings.add(f"{key} is empty, and counts as not recorded")
        require_equal_lengths({key: hdf5.series_length(key, dataset) for key, dataset in datasets.items()})
        series = {key: hdf5.read_series(key, dataset) for key, dataset in datasets.items()}
        require_finite({key: series[key] for key in _REQUIRED})  # the others by the outputs that use them
        columns = {(_REQUIRED | _OPTIONAL)[key]: values for key, values in series.items()}

        picture_keys = {_camera_key(key): key for key in unread if f"{key}/".startswith((_IMAGES, _DEPTH))}
        wanted = chosen_cameras(picture_keys, self.options.cameras, self.is_optional)  # the others may be unreadable
        cameras = {
            name: hdf5.read_camera(opened, key, take(key), is_depth="depth" in name, jpeg_order=self.options.jpeg_order)
            for name, key in wanted.items()
        }
        if clash := cameras.keys() & columns.keys():
            raise BadEpisode(f"{clash.pop()} is both a camera and a series; rename the camera")

        stored = take("instruction") if "instruction" in unread else file.attrs.get("instruction")
        recorded = [] if stored is None else [hdf5.read_string("instruction", stored)]
        instructions = sidecar.read_instructions(self.root, PurePosixPath(entry.file).parent)
        captions = non_blank(recorded + instructions["instruction"])
        captions = captions or non_blank([text for texts in instructions.values() for text in texts])[:1]
        if captions and not non_blank(recorded):
            warnings.add("instruction taken from the sidecar")
        columns["language_instruction"] = repeated_text(captions[0] if captions else "", len(series["action"]))

        warnings |= {f"{key} left out" for key in unread.keys() - {"compress_len", *picture_keys.values()}}
        metadata = {"file_path": entry.file, "captions": captions, "recorded_instruction": recorded, "steps_trimmed": 0}
        return Episode(entry.id, entry.file, columns, cameras, metadata | instructions, warnings)


def _camera_key(key: str) -> str:
    name = key.removeprefix(_IMAGES) if key.startswith(_IMAGES) else key.removeprefix(_DEPTH) + "_depth"
    return OBSERVATION + name.replace("/", "_")
