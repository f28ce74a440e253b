"""Reads the folders of DROID's recorder as episodes with the fields of DROID's RLDS release."""

from dataclasses import replace
from itertools import zip_longest
from posixpath import dirname, join

import numpy as np

from robo_datasets.core.captions import non_blank, repeated_text
from robo_datasets.core.conventions import EPISODE_FIELDS, STEP_FIELDS, as_demonstration
from robo_datasets.core.episode import OBSERVATION, Episode
from robo_datasets.core.fields import TEXT, Field
from robo_datasets.core.info import Info
from robo_datasets.core.selection import hash_of
from robo_datasets.core.source import Entry
from robo_datasets.droid_video import side_files
from robo_datasets.droid_video.rules import CAPTION_COLUMNS
from robo_datasets.droid_video.source import CAMERAS, DroidSource
from robo_datasets.errors import BadEpisode
from robo_datasets.io.media.scaling import resized
from robo_datasets.sources.series.folder.layouts import raw_droid
from robo_datasets.sources.series.folder.layouts.known import Known
from robo_datasets.sources.series.folder.layouts.raw_droid import ACTION, STATE
from robo_datasets.sources.series.folder.offers import Offers
from robo_datasets.sources.series.folder.one_recorder import RecorderSource, camera_of, rows_of
from robo_datasets.transforms.profiles.shipped import open_x_profile

_SIZE = (180, 320)
_WIDTHS = {"cartesian": 6, "joint": 7, "gripper": 1}
_PATHS = {
    "observation/cartesian_position": f"{STATE}/cartesian_position",
    "observation/joint_position": f"{STATE}/joint_positions",
    "observation/gripper_position": f"{STATE}/gripper_position",
} | {
    f"action_dict/{part}_{quantity}": f"{ACTION}/{part}_{quantity}"
    for part in _WIDTHS
    for quantity in ("position", "velocity")
}
_SERIES = {key: Field("float64", (_WIDTHS[key.partition("/")[2].partition("_")[0]],)) for key in _PATHS}
_METADATA = EPISODE_FIELDS | {
    "episode_metadata/recording_folderpath": Field(TEXT),
    "episode_metadata/source_index": Field("int64"),
}


class RawDroidSource(RecorderSource):
    name, fps, robot_type = DroidSource.name, DroidSource.fps, DroidSource.robot_type
    layout = raw_droid.NAME
    format = replace(DroidSource.format, expected=f"{raw_droid.FILE} files at some depth")

    @property
    def _size(self) -> tuple[int, int]:
        return self.options.size or _SIZE

    def info(self) -> Info:
        fields = STEP_FIELDS | dict.fromkeys(CAPTION_COLUMNS[1:], Field(TEXT)) | _SERIES
        fields |= {"action": Field("float64", (7,))} | dict.fromkeys(CAMERAS, Field("uint8", (*self._size, 3), True))
        profile = open_x_profile(self.name, as_published=self.options.as_published)
        return replace(super().info(), fields=dict(sorted(fields.items())), metadata=_METADATA, profile=profile)

    def episode(self, entry: Entry, offers: Offers, known: Known) -> Episode:
        columns = {key: _column(offers, key) for key in _PATHS}
        columns["action"] = np.hstack([columns[f"action_dict/{part}_position"] for part in ("cartesian", "gripper")])
        steps, folder = len(columns["action"]), _published_folder(entry, offers, known)
        path = join(folder, raw_droid.FILE)
        captions = known.captions
        if self.options.annotations and captions == [offers.numbers(raw_droid.PROMPT)[0]]:
            # Published captions outrank the operator's prompt, which the RLDS release does not have.
            captions = [] if non_blank(side_files.annotations(self.options.annotations).get(folder, [])) else captions
        columns |= {
            key: repeated_text(text, steps) for key, text in zip_longest(CAPTION_COLUMNS, captions, fillvalue="")
        }
        columns["reward"] = ((np.arange(steps) == steps - 1) & bool(known.success)).astype(np.float32)
        cameras = {key: camera_of(offers, key.removeprefix(OBSERVATION), self._size, steps) for key in CAMERAS}
        if not self.options.size:  # `--resize` scales the recorded frames, and not our smaller ones
            cameras = {key: resized(camera, *_SIZE) for key, camera in cameras.items()}
        metadata = {
            "file_path": path,
            "recording_folderpath": join(folder, raw_droid.VIDEO_FOLDER),
            # A place in the listing would change with each new recording, and have the later ones converted again.
            "source_index": np.int64(hash_of("source_index", folder) >> 11),
            "captions": non_blank(list(captions)),
        }
        return as_demonstration(Episode(entry.id, path, columns, cameras, metadata))


def _column(offers: Offers, key: str) -> np.ndarray:
    path = _PATHS[key]
    if key == "action_dict/gripper_velocity" and path not in offers and f"{ACTION}/gripper_delta" in offers:
        path = f"{ACTION}/gripper_delta"  # the recorder's name for it, where the gripper is commanded by position
    if path not in offers and path not in offers.unreadable:
        raise BadEpisode(
            f"has no {path}, which DROID has. `build RAW --name NAME` needs only the joints and the gripper"
        )
    rows = rows_of(offers, path)
    if rows.shape[1:] != _SERIES[key].shape:
        raise BadEpisode(f"{path} has the shape {rows.shape}; expected {_SERIES[key].shape[0]} dimensions")
    return rows.astype(np.float64)


def _published_folder(entry: Entry, offers: Offers, known: Known) -> str:
    """The episode's path in the side files, `LAB/success/DAY/TIME`, however the input's folders are arranged."""
    lab, stated = (str(offers.values.get(f"metadata/{key}") or "") for key in ("lab", "hdf5_path"))
    outcome = {True: "success", False: "failure", None: ""}[known.success]
    if own := raw_droid.outcome_folders(offers):
        above = offers.take.name.split("/")[: -len(own)]
        return join(above[-1] if above else lab, *own)
    return join(lab, dirname(stated)) if stated.startswith(f"{outcome}/") else join(outcome, entry.id)
