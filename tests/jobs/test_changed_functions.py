"""An episode is reused only if the user's functions, run again, make the same of it."""

import os
import subprocess
import sys

import numpy as np
import pytest

import robo_datasets as rd
from tests.support.helpers import APPEND, JOBS, QUICK, LeRobot, counts, files, run, video_frames
from tests.support.released_jobs import takes

pytestmark = pytest.mark.grid("job")

# Each function gets its gain in a way that a look at its code cannot follow.
PROGRAM = """
import functools, os, sys, types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
import numpy as np, robo_datasets as rd
import helpers.gain, settings  # helpers/ has no __init__.py

def scale(episode, gain):
    return episode.replace({"action": np.full((len(episode), 1), gain, "f4")})

def imports_inside(episode):
    from package import gain
    return scale(episode, gain.GAIN)

def load(item):
    return rd.Episode.from_arrays({"action": np.load(item.file)}, task="Pour")

NAME = "GAIN"
functions = {
    "named partial": functools.update_wrapper(functools.partial(scale, gain=settings.GAIN), scale),
    "namespace package": lambda episode: scale(episode, helpers.gain.GAIN),
    "import inside": imports_inside,
    "getattr": lambda episode: scale(episode, getattr(settings, NAME)),
    "file": lambda episode: scale(episode, float(Path("gain.txt").read_text())),
    "argument": lambda episode: scale(episode, float(sys.argv[1])),
    "environment": lambda episode: scale(episode, float(os.environ["GAIN"])),
}
data = {name: rd.open_dataset("raw").map(one) for name, one in functions.items()}
np.save("take.npy", np.full((4, 1), settings.GAIN, "f4"))
data["item"] = rd.from_episodes([types.SimpleNamespace(file="take.npy")], load, fps=10)
for name, one in data.items():
    done = rd.export_lerobot(one, f"out/{name}", run=rd.RunOptions(quiet=True, executor=ThreadPoolExecutor(1)))
    print(done.written, done.reused)
"""


@pytest.mark.extended
def test_a_change_that_the_code_does_not_show_converts_again_and_no_change_does_not(tmp_path):
    takes(tmp_path / "raw", 0)
    for gain, expected in ((2.0, "1 0"), (2.0, "0 1"), (30.0, "1 0")):
        for name in ("helpers/gain.py", "package/gain.py", "package/__init__.py", "settings.py"):
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(f"GAIN = {gain}\n")
        (tmp_path / "gain.txt").write_text(str(gain))
        program, environment = [sys.executable, "-c", PROGRAM, str(gain)], os.environ | {"GAIN": str(gain)}
        lines = subprocess.check_output(program, cwd=tmp_path, env=environment, text=True).splitlines()
        assert lines == [expected] * 8
        gains = {out.name: set(LeRobot(out).column("action").ravel()) for out in (tmp_path / "out").iterdir()}
        assert list(gains.values()) == [{gain}] * 8


@pytest.fixture
def source(tmp_path):
    takes(tmp_path / "raw", 0, 1, 2)
    return rd.open_dataset(tmp_path / "raw")


@pytest.fixture
def setting(tmp_path):
    """A file that a function reads."""
    (tmp_path / "setting").write_text("4")
    return tmp_path / "setting"


@pytest.mark.parametrize("job", JOBS)
def test_only_the_episodes_that_come_out_differently_are_converted(job, source, setting, tmp_path, out):
    data = source.map(lambda episode: episode[: int(setting.read_text())])
    run(job, data, out)
    setting.write_text("5")
    assert counts(run(job, data, out)) == (1, 2, 0, 0)
    run(job, data, tmp_path / "fresh")
    assert files(out) == files(tmp_path / "fresh")


def test_other_code_that_gives_the_same_episodes_converts_nothing(source, out):
    rd.export_lerobot(source.map(lambda episode: episode[:4]), out, run=QUICK)
    assert counts(rd.export_lerobot(source.map(lambda episode: episode[0:4:1]), out, run=QUICK)) == (0, 3, 0, 0)


def test_a_change_of_one_pixel_in_the_last_frame_is_noticed(source, setting, out):
    def mark(episode):
        frames = np.array(episode["observation/top"])
        frames[-1, 0, 0] = int(setting.read_text())
        return episode.replace({"observation/top": frames})

    rd.export_video(source.map(mark), out, run=QUICK)
    setting.write_text("5")
    assert counts(rd.export_video(source.map(mark), out, run=QUICK)) == (3, 0, 0, 0)
    assert len(video_frames(min(out.rglob("videos/*.mp4")))) == 3


def test_a_filter_is_asked_again(source, setting, out):
    data = source.filter(lambda episode: len(episode) <= int(setting.read_text()))
    assert counts(rd.export_lerobot(data, out, run=QUICK)) == (2, 0, 1, 0)
    setting.write_text("5")
    assert counts(rd.export_lerobot(data, out, run=QUICK)) == (1, 2, 0, 0)
    setting.write_text("3")
    assert rd.export_lerobot(data, out, run=QUICK).removed == ["take_1.hdf5", "take_2.hdf5"]


def test_append_is_refused_where_it_would_mix_old_results_with_new_ones(source, setting, tmp_path, out):
    data = source.map(lambda episode: episode.replace({"action": episode["action"] * int(setting.read_text())}))
    rd.export_lerobot(data, out, run=QUICK)
    before = files(out)
    (tmp_path / "raw/take_0.hdf5").unlink()
    setting.write_text("5")
    with pytest.raises(rd.ConversionError, match=r"now make something else of take_1.hdf5.*cannot be made again"):
        rd.export_lerobot(data, out, run=APPEND)
    assert files(out) == before
    setting.write_text("4")
    assert counts(rd.export_lerobot(data, out, run=APPEND)) == (0, 3, 0, 0) and files(out) == before


def test_verify_notices_a_stale_result(source, setting, out):
    data = source.map(lambda episode: episode.replace({"action": episode["action"] * int(setting.read_text())}))
    rd.export_lerobot(data, out, run=QUICK)
    setting.write_text("5")
    assert {problem.field for problem in rd.verify(out, against=data, quiet=True).problems} == {"action"}
