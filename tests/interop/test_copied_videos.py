"""Users' videos of different settings in one export, as the real lerobot library reads them."""

import numpy as np
import pytest

import robo_datasets as rd
from tests.support.helpers import QUICK, packets, run_lerobot
from tests.support.video_files import colour_error, numbers_of, write_numbered

pytestmark = pytest.mark.interop
CAMERA = "observation.images.top"
COPIED = {
    "long.mp4": {"count": 270},
    "defaults.mp4": {},
    "defaults.mkv": {},
    "sixty.mp4": {"rate": 60},
    "fast.mp4": {"options": {"preset": "ultrafast"}},
    "uneven.mp4": {"milliseconds": np.cumsum(np.random.default_rng(0).integers(5, 90, 30)).tolist()},
    "sound.mov": {"sound": True},
}
ENCODED = {"bt709.mp4": {"bt709": True}, "full_range.mp4": {"full_range": True}, "mp4v.avi": {"codec": "mpeg4"}}


@pytest.mark.parametrize(("version", "backend"), [("v3.0", "pyav"), ("v2.1", "pyav")])
def test_each_step_has_its_frame_in_true_colour(version, backend, lerobot_pythons, tmp_path, out):
    episodes, expected = [], []
    for place, (name, kind) in enumerate((COPIED | ENCODED).items()):
        count = kind.get("count", 30)
        video = write_numbered(tmp_path / name, first=20 * place, **kind)
        episodes.append(rd.Episode.from_arrays({"action": np.full((count, 2), place), "observation/top": video}))
        expected += [(20 * place + step) % 256 for step in range(count)]
    options = rd.LeRobotOptions(format_version=version)
    assert not rd.export_lerobot(rd.from_episodes(episodes, fps=15), out, options=options, run=QUICK).failed
    assert set(packets(tmp_path, "long.mp4")) <= set(packets(out, CAMERA))
    run_lerobot(lerobot_pythons[version], "lerobot_frames.py", out, CAMERA, backend)
    frames = np.load(f"{out}.npy")
    assert numbers_of(frames) == expected
    assert max(map(colour_error, frames)) <= 8
    assert rd.verify(out, read_all=True, quiet=True).problems == []
