"""Reads the folders of Bridge's recorder as the episodes that Bridge's converter would put into `out.npy`."""

import re
from dataclasses import replace
from functools import partial

import numpy as np

from robo_datasets.bridge.rules import rules_for
from robo_datasets.bridge.source import SERIES, BridgeSource
from robo_datasets.core.captions import TASK, repeated_text
from robo_datasets.core.episode import OBSERVATION, Episode
from robo_datasets.core.selection import hash_of
from robo_datasets.core.source import Entry
from robo_datasets.sources.series.folder.layouts import raw_bridge
from robo_datasets.sources.series.folder.layouts.known import Known
from robo_datasets.sources.series.folder.offers import Offers
from robo_datasets.sources.series.folder.one_recorder import RecorderSource, camera_of, rows_of

_SIZE = (256, 256)  # of the published TFDS dataset


class RawBridgeSource(RecorderSource):
    name, fps, robot_type = BridgeSource.name, BridgeSource.fps, BridgeSource.robot_type
    layout = raw_bridge.NAME
    format = replace(
        BridgeSource.format,
        can_seek_pictures=True,
        expected="folders with obs_dict.pkl and policy_out.pkl at some depth",
        rules=partial(rules_for, raw_bridge.ACTION, raw_bridge.STATE),
    )

    def episode(self, entry: Entry, offers: Offers, known: Known) -> Episode:
        actions = rows_of(offers, raw_bridge.ACTION)
        steps, paths = len(actions), {name: f"obs_dict/{name}" for name in SERIES} | {"state": raw_bridge.STATE}
        columns = {OBSERVATION + name: rows_of(offers, path)[:-1] for name, path in paths.items() if path in offers}
        columns |= {"action": actions, TASK: repeated_text(known.task or "", steps)}
        filmed = sorted([*offers.cameras(), *offers.broken_cameras])
        names = [name for name in filmed if re.fullmatch(r"images\d+", name)]
        cameras = {OBSERVATION + name: camera_of(offers, name, self.options.size or _SIZE, steps) for name in names}
        if not self.options.size:  # `--resize` scales the recorded pictures, and not our smaller ones
            cameras = {key: one.converted(partial(_squashed, _SIZE), (*_SIZE, 3)) for key, one in cameras.items()}
        unused = [*set(filmed).difference(names), *(path for path in paths.values() if path in offers.unreadable)]
        numbered = re.search(r"(?:^|/)traj(\d{1,9})$", entry.id)  # RDT's records are named by it, so it must differ
        metadata = {
            "file_path": entry.id,
            "trajectory_index": int(numbered[1]) if numbered else hash_of("trajectory", entry.id) >> 33,
            "captions": list(known.captions),
        }
        episode = Episode(entry.id, entry.id, columns, cameras, metadata, {f"{name} left out" for name in unused})
        episode.counters["last observations, which have no action", "dropped"] += 1
        return episode


def _squashed(size: tuple[int, int], pixels: np.ndarray) -> np.ndarray:
    """Resizes with the same filter as Bridge's own converter."""
    from PIL import Image

    return np.asarray(Image.fromarray(pixels).resize(size[::-1], Image.Resampling.LANCZOS))
