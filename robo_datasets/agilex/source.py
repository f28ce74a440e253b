"""Reads a folder of AgileX or ALOHA recordings as episodes."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from robo_datasets.agilex import sidecar
from robo_datasets.core.episode import OBSERVATION, Episode, repeated_text, require_equal_lengths, require_finite
from robo_datasets.core.source import Entry, Reader, Source
from robo_datasets.errors import BadEpisode
from robo_datasets.io.storage.paths import stamp
from robo_datasets.io.text import read_text
from robo_datasets.neighbours import datasets_among
from robo_datasets.transforms.language import non_blank
from robo_datasets.transforms.motion import trim_to_first_motion

if TYPE_CHECKING:
    import h5py

_REQUIRED = {"action": "action", "observations/qpos": "observation/qpos"}
_OPTIONAL = {
    "base_action": "base_action",
    "observations/qvel": "observation/qvel",
    "observations/effort": "observation/effort",
}
_IMAGES, _DEPTH = "observations/images/", "observations/images_depth/"


def is_recording(path: str) -> bool:
    return path.lower().endswith((".hdf5", ".h5"))


def is_optional(key: str) -> bool:
    return key in _OPTIONAL.values() or "depth" in key


class AgilexSource(Source):
    kind = name = robot_type = "agilex"
    expected = "*.hdf5 or *.h5 files at some depth"
    usual_fps = 25
    trims = True

    def entries(self) -> list[Entry]:
        @cache
        def sidecar_stamp(folder: PurePosixPath) -> tuple[int | str, ...]:
            found = sidecar.find_sidecar(self.root, folder)
            return stamp(self.root / found) if found else ()

        self.neighbours, entries = datasets_among(self.root, self.files), []
        for number, file in enumerate(filter(is_recording, self.files)):
            stamps = stamp(self.root / file) + sidecar_stamp(PurePosixPath(file).parent)
            entries.append(Entry(file, file, 0, number, "train", stamps, size=int(stamps[0]), path=file))
        return entries

    def attachments(self) -> dict[str, str]:
        texts = {}
        for folder in (path.parent for path in map(PurePosixPath, self.files) if path.name in sidecar.NAMES):
            with suppress(BadEpisode):  # reported with each of the folder's episodes
                sidecar.read_instructions(self.root, folder)
                found = sidecar.find_sidecar(self.root, folder)
                texts[str(folder / sidecar.NAMES[0])] = read_text(self.root / str(found))
        return texts

    def is_optional(self, key: str) -> bool:
        return is_optional(key)

    def curate(self, episode: Episode, *, as_builder: bool = False) -> Iterator[Episode]:
        if not self.options.no_trim:
            episode = trim_to_first_motion(episode, self.options.motion_threshold)
        return super().curate(episode, as_builder=as_builder)

    @contextmanager
    def open(self, file: str) -> Iterator[Reader]:
        import h5py

        path = self.root / file
        path.stat()  # a missing file is then named as such
        try:
            # Without locks, which read-only and network file systems often refuse.
            opened = h5py.File(path if isinstance(path, Path) else path.open(), "r", locking=False)
        except OSError as error:
            if error.filename:  # the bucket's refusal, not the file's fault
                raise
            cause = str(error).partition("(")[2].rpartition(")")[0] or str(error)
            raise BadEpisode(f"is not a readable HDF5 file ({cause}). Copy it again, or --exclude it") from None
        with opened:
            yield lambda entry: self._episode(entry, opened)

    def _episode(self, entry: Entry, file: "h5py.File") -> Episode:
        from robo_datasets.io import hdf5

        unread, warnings = hdf5.list_datasets(file), set()

        def take(key: str) -> "h5py.Dataset":
            for name, found in unread.items():
                if isinstance(found, str) and f"{key}/".startswith(f"{name}/"):
                    raise BadEpisode(f"{name} {found}. Such links are not followed: copy the data into this file")
            if key not in unread:
                raise BadEpisode(f"has no {key}; expected the AgileX/ALOHA layout, but found {list(file)[:12]}")
            return unread.pop(key)

        series = {key: hdf5.read_series(key, take(key)) for key in [*_REQUIRED, *filter(unread.get, _OPTIONAL)]}
        require_equal_lengths({key: len(values) for key, values in series.items()})
        require_finite(series)
        columns = {(_REQUIRED | _OPTIONAL)[key]: values for key, values in series.items()}

        picture_keys = {_camera_key(key): key for key in unread if f"{key}/".startswith((_IMAGES, _DEPTH))}
        cameras = {
            name: hdf5.read_camera(key, take(key), is_depth="depth" in name, jpeg_order=self.options.jpeg_order)
            for name, key in self.chosen_cameras(picture_keys).items()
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
