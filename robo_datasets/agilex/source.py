"""Reads a folder of AgileX or ALOHA recordings as episodes."""

import math
import posixpath
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import islice
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from robo_datasets.agilex import recorders, sidecar
from robo_datasets.agilex.rules import rules_for
from robo_datasets.core.cameras import chosen_cameras
from robo_datasets.core.captions import LANGUAGE_KEYS, TASK, non_blank, repeated_text
from robo_datasets.core.conventions import STEP_FIELDS
from robo_datasets.core.episode import (
    FURTHER_SERIES,
    OBSERVATION,
    Episode,
    require_equal_lengths,
    short_name,
)
from robo_datasets.core.facts import BGR, Fact, Facts, Origin
from robo_datasets.core.fields import TEXT, Field
from robo_datasets.core.info import Info
from robo_datasets.core.profile import built_in_profile
from robo_datasets.core.selection import Selection
from robo_datasets.core.source import Description, Entry, Format, Reader, Source
from robo_datasets.core.space import Space
from robo_datasets.core.survey import VOTERS, spread, usual_fact
from robo_datasets.errors import BadEpisode, UnlikeMost
from robo_datasets.io.media.camera import Camera
from robo_datasets.io.storage.paths import AnyPath, stamp, walk
from robo_datasets.io.text import read_text
from robo_datasets.transforms.meaning import noting_rate
from robo_datasets.transforms.spaces.stated import unlike_most

if TYPE_CHECKING:
    from robo_datasets.sources.series.hdf5_group import Hdf5Group

_REQUIRED = {"action": "action", "observations/qpos": "observation/qpos"}
_OPTIONAL = {
    "base_action": "base_action",
    "observations/qvel": "observation/qvel",
    "observations/effort": "observation/effort",
}
_IMAGES, _DEPTH = "observations/images/", "observations/images_depth/"


_WIDEST_SERIES = 4096  # values a step
_ARM = [*(f"joint_{index}" for index in range(6)), "gripper"]
_BOTH_ARMS = [f"{side}_{joint}" for side in ("left", "right") for joint in _ARM]
_PROFILE = {"state": "o.qpos", "state_names": _BOTH_ARMS, "action": "a", "action_names": _BOTH_ARMS}


def _is_optional(key: str, further: Collection[str] = ()) -> bool:
    return key in _OPTIONAL.values() or "depth" in key or key in further


class _Usual(NamedTuple):
    """What a sample of the files shows."""

    facts: Facts
    further: Mapping[str, Field]  # the series that the layout does not prescribe, by their paths in a file


class AgilexSource(Source):
    name = "agilex"
    suffixes = (".hdf5", ".h5")
    format = Format(
        takes=("motion_threshold", "no_trim", "jpeg_order"),
        rules=rules_for,
        is_optional=_is_optional,
        usual_columns=frozenset((_REQUIRED | _OPTIONAL).values()),
        profile=built_in_profile("agilex", _PROFILE),
        has_numbers_apart=True,
    )

    @classmethod
    def recognises(cls, path: AnyPath) -> bool:
        from robo_datasets.io import hdf5

        with hdf5.open_file(path) as file:
            return all(hdf5.has_link(file, key) for key in _REQUIRED)

    def __getstate__(self) -> dict[str, object]:
        return {"_usual": self._usual} | vars(self)  # so that no worker takes the sample again

    @contextmanager
    def _opened(self, file: str) -> Iterator["Hdf5Group"]:
        from robo_datasets.io import hdf5
        from robo_datasets.sources.series.hdf5_group import Hdf5Group

        with closing(hdf5.OpenFile(self.root / file)) as opened:
            yield Hdf5Group(opened, camera_folders=(_IMAGES, _DEPTH))

    def _sample(self) -> Iterator[tuple[str, "Hdf5Group"]]:
        """Opens files from all over the input, as far as they can be read.

        A broken file is reported when it is converted. An empty one may be a pipe, which only a worker may wait for.
        """
        files = self.files()
        listing = [
            Entry(id=file, file=file, number=0, stamp=())
            for file in files
            if self.options.include or self.options.exclude
        ]
        selection = Selection(replace(self.options, val_fraction=0), self.root, listing)
        for file in spread([file for file in files if not (listing and selection.is_excluded(file))]):
            with suppress(BadEpisode, OSError, KeyError, ValueError, RuntimeError), ExitStack() as stack:
                if (
                    self.stamp(file)[0]
                    and _REQUIRED.keys() <= (group := stack.enter_context(self._opened(file))).series.keys()
                ):
                    yield file, group

    @cached_property
    def _usual(self) -> _Usual:
        found, further, unordered = list[Facts](), dict[str, Field](), dict[str, None]()
        for file, group in islice(self._sample(), VOTERS):
            has_sidecar = sidecar.find_sidecar(self.root, PurePosixPath(file).parent) is not None
            found.append(recorders.facts_of(group, has_sidecar=has_sidecar))
            further = _further_series(group) | further
            unordered |= {name: None for name, key in _camera_paths(group).items() if _is_unordered(group, key)}
        wanted = [name for name in unordered if not self.options.cameras or short_name(name) in self.options.cameras]
        if not found:
            return _Usual(Facts(robot=Fact("agilex", Origin.RECORDER), assumed_jpeg_order=BGR, is_placeholder=True), {})
        voted: dict[str, Any] = {name: usual_fact([getattr(one, name) for one in found]) for name in Facts().to_json()}
        voted["spaces"] = _shared_spaces(found)
        return _Usual(Facts(**voted, unordered_cameras=tuple(wanted), assumed_jpeg_order=BGR), further)

    def info(self) -> Info:
        info, further = super().info(), frozenset(map(_series_key, self._usual.further))
        return replace(
            info,
            facts=self._usual.facts,
            is_optional=partial(_is_optional, further=further),
            usual_columns=further.union(info.usual_columns or ()),
        )

    def describe(self) -> Description:
        is_idle = self.options.no_trim and not self.options.trim and self.options.motion_threshold is not None
        warnings = ["--motion-threshold does nothing with --no-trim"] * is_idle
        return Description([str(self.root)], warnings, attachments=self._sidecars)

    def entries(self) -> list[Entry]:
        @cache
        def sidecar_stamp(folder: str) -> tuple[int | str, ...]:
            found = sidecar.find_sidecar(self.root, PurePosixPath(folder))
            return stamp(self.root / found) if found else ()

        def with_sidecar(entry: Entry) -> Entry:
            further = sidecar_stamp(posixpath.dirname(entry.file))
            return replace(entry, stamp=entry.stamp + further) if further else entry

        return list(map(with_sidecar, super().entries()))

    def _sidecars(self) -> dict[str, str]:
        texts = {}
        for folder in (path.parent for path in map(PurePosixPath, walk(self.root)) if path.name in sidecar.NAMES):
            with suppress(BadEpisode):  # reported with each of the folder's episodes
                sidecar.read_instructions(self.root, folder)
                found = sidecar.find_sidecar(self.root, folder)
                texts[str(folder / sidecar.NAMES[0])] = read_text(self.root / str(found))
        return texts

    @contextmanager
    def open(self, file: str) -> Iterator[Reader]:
        with self._opened(file) as group:
            yield lambda entry: self._episode(entry, group)

    def _cameras(self, group: "Hdf5Group", warnings: set[str]) -> dict[str, Camera]:
        facts, cameras = self._usual.facts, {}
        order = self.options.jpeg_order or facts.jpeg_order.value
        for name, key in chosen_cameras(_camera_paths(group), self.options.cameras, _is_optional).items():
            _dataset(group, key)
            if key in group.faults:
                raise BadEpisode(group.faults[key])
            cameras[name] = group.camera(key, warnings)
            if _is_unordered(group, key):
                if not (order or facts.unordered_cameras):
                    raise UnlikeMost(f"{key} does not state its channel order, unlike most episodes; pass --jpeg-order")
                cameras[name] = replace(cameras[name], swapped=(order or facts.assumed_jpeg_order) == BGR)
        return cameras

    def _further(self, group: "Hdf5Group") -> dict[str, np.ndarray]:
        """The further series, by path. One that differs from the sampled files' is left out: no output needs it."""
        found = {}
        for key, field in _further_series(group).items():
            with suppress(BadEpisode):
                if self._usual.further.get(key) == field and np.isfinite(values := group.numbers(key)).all():
                    found[key] = values
        return found

    def _episode(self, entry: Entry, group: "Hdf5Group") -> Episode:
        from robo_datasets.io import hdf5

        warnings: set[str] = set()
        datasets = {key: _dataset(group, key) for key in [*_REQUIRED, *filter(group.datasets.get, _OPTIONAL)]}
        for key in [key for key in _OPTIONAL if key in datasets and _is_empty(datasets[key])]:
            del datasets[key]
            warnings.add(f"{key} is empty, and counts as not recorded")
        require_equal_lengths({key: hdf5.series_length(key, dataset) for key, dataset in datasets.items()})
        series = {key: hdf5.read_series(key, dataset) for key, dataset in datasets.items()}
        further, cameras = self._further(group), self._cameras(group, warnings)
        further = {key: values for key, values in further.items() if _series_key(key) not in cameras}
        columns = {_series_key(key): values for key, values in (series | further).items()}
        if clash := cameras.keys() & columns.keys():
            raise BadEpisode(f"{clash.pop()} is both a camera and an array; rename the camera")
        stored = _dataset(group, "instruction") if "instruction" in group.datasets else group.attribute("instruction")
        recorded = [] if stored is None else [hdf5.read_string("instruction", stored)]
        instructions = sidecar.read_instructions(self.root, PurePosixPath(entry.file).parent)
        captions = non_blank(recorded + instructions["instruction"])
        captions = captions or non_blank([text for texts in instructions.values() for text in texts])[:1]
        if captions and not non_blank(recorded):
            warnings.add("instruction taken from the sidecar")
        columns[TASK] = repeated_text(captions[0] if captions else "", len(series["action"]))

        read = {*_REQUIRED, *_OPTIONAL, *further, *_camera_paths(group).values(), "instruction", "compress_len"}
        warnings |= {f"{key} left out" for key in group.datasets.keys() - read}
        metadata = {"file_path": entry.file, "captions": captions, "recorded_instruction": recorded, "steps_trimmed": 0}
        metadata |= {FURTHER_SERIES: list(map(_series_key, further))} if further else {}
        episode = Episode(entry.id, entry.file, columns, cameras, metadata | instructions, warnings)
        own, usual = recorders.facts_of(group, has_sidecar=False), self._usual.facts
        for key, fact in own.spaces.items():
            if (claimed := usual.spaces.get(key, fact).value) and claimed != fact.value:
                raise unlike_most(key, fact.value, claimed)
        return noting_rate(episode, own.fps, usual.fps)


def _shared_spaces(found: Sequence[Facts]) -> dict[str, Fact[Space]]:
    """The sampled files' spaces. A space is unknown if two files state different ones.

    As with the other facts, a few files of no known recorder are taken to be like the rest.
    """
    stated = {key: [one.spaces.get(key, Fact()) for one in found] for facts in found for key in facts.spaces}
    agreed = {key: usual_fact(facts) for key, facts in stated.items() if len(set(filter(None, facts))) == 1}
    return {key: fact for key, fact in agreed.items() if fact}


def _camera_paths(group: "Hdf5Group") -> dict[str, str]:
    return {_camera_key(key): key for key in group.datasets if f"{key}/".startswith((_IMAGES, _DEPTH))}


def _camera_key(key: str) -> str:
    name = key.removeprefix(_IMAGES) if key.startswith(_IMAGES) else key.removeprefix(_DEPTH) + "_depth"
    return OBSERVATION + name.replace("/", "_")


def _series_key(path: str) -> str:
    return OBSERVATION + path.removeprefix("observations/") if path.startswith("observations/") else path


def _dataset(group: "Hdf5Group", key: str) -> Any:
    for name, found in group.datasets.items():
        if isinstance(found, str) and f"{key}/".startswith(f"{name}/"):
            raise BadEpisode(f"{name} {found}. Such links are not followed: copy the data into this file")
    if key not in group.datasets:
        tops = list(dict.fromkeys(name.partition("/")[0] for name in group.datasets))
        raise BadEpisode(f"has no {key}; expected the AgileX/ALOHA layout, but found {tops[:12]}")
    return group.datasets[key]


def _is_empty(dataset: Any) -> bool:
    return dataset.shape is None or 0 in dataset.shape


def _is_unordered(group: "Hdf5Group", key: str) -> bool:
    """Whether a camera's channel order is unknown, as in any colour JPEG or PNG that OpenCV may have written."""
    field = group.series[key].field if key in group.series else Field(TEXT)
    return field.encoding in ("jpeg", "png") and field.shape[2] >= 3 and "depth" not in key


def _further_series(group: "Hdf5Group") -> dict[str, Field]:
    """The numbers of each step that the layout does not prescribe, and whose names no output keeps for itself."""
    taken, steps = (
        (*_REQUIRED, *_OPTIONAL, *STEP_FIELDS, *LANGUAGE_KEYS, "compress_len", "observation"),
        group.series["action"].length,
    )
    return {
        key: one.field
        for key, one in group.series.items()
        if key not in taken and not key.startswith("observation/") and one.length == steps
        if not one.field.is_camera and one.field.dtype != TEXT and math.prod(one.field.shape) <= _WIDEST_SERIES
    }
