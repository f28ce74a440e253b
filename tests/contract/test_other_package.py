"""A source and an exporter from a package of their own, through entry points."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest

from dummy_data.generate import film
from tests.support.helpers import DUMMY, LeRobot, assert_same_film, command, load, setting

PACKAGE = Path(__file__).with_name("toy_package")


def install_by_hand(site):
    """What an installer leaves, without the build tools that it would have to download."""
    project = tomllib.loads((PACKAGE / "pyproject.toml").read_text())["project"]
    record = site / "toy_robot-1.0.dist-info"
    record.mkdir(parents=True)
    shutil.copy(PACKAGE / "toy_robot.py", site)
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: toy_robot\nVersion: 1.0\n")
    groups = project["entry-points"].items()
    lines = [f"[{group}]\n{name} = {value}\n" for group, points in groups for name, value in points.items()]
    (record / "entry_points.txt").write_text("".join(lines))


def install_with_uv(site):
    uv = setting("UV", "the uv program")
    subprocess.run([uv, "pip", "install", "--python", sys.executable, "--target", site, PACKAGE], check=True)


def runner(site):
    def run(*arguments, status=0):
        result = command(*arguments, "--json", env=os.environ | {"PYTHONPATH": str(site)})
        assert result.returncode == status, result.stderr + result.stdout
        return json.loads(result.stdout)

    return run


def write_takes(folder):
    folder.mkdir()
    for seed in range(3):
        joints = np.float32(np.arange(6 + seed)[:, None] + [0, seed])
        take = {"toy_joints": joints, "targets": joints + 1, "top": film(seed, 0, 6 + seed, (48, 64))}
        np.savez(folder / f"take_{seed}.npz", **take, goal=f"Goal {seed}", operator=seed)
    return folder


def test_its_source_is_recognised_and_read_by_the_workers(tmp_path, out):
    install_by_hand(tmp_path / "site")
    summary = runner(tmp_path / "site")("export", "tfrecord", write_takes(tmp_path / "raw"), out)
    assert (summary["written"], summary["steps"]) == (3, 21)


@pytest.mark.extended
@pytest.mark.parametrize("install", [install_by_hand, pytest.param(install_with_uv, marks=pytest.mark.interop)])
def test_it_is_inspected_built_exported_and_verified(install, tmp_path):
    install(tmp_path / "site")
    run, raw = runner(tmp_path / "site"), write_takes(tmp_path / "raw")
    report = run("inspect", raw)
    assert (report["format"], report["steps"], report["fps"], report["cameras"]) == (
        "toy",
        21,
        20,
        {"top": [48, 64, 3]},
    )

    assert run("build", raw, "--name", "toy_takes", "--data-dir", tmp_path / "data")["written"] == 3
    episode = load(tmp_path / "data/toy_takes/default/1.0.0")[2]
    assert (episode["episode_metadata/operator"], episode["steps/action"][3].tolist()) == (2, [4, 6])
    np.testing.assert_array_equal(episode["steps/observation/top"], film(2, 0, 8, (48, 64)))
    assert run("verify", "toy_takes", "--data-dir", tmp_path / "data", "--against", raw)["compared"] == 3

    (raw / "torn.npz").write_bytes(b"PK")
    for written in (3, 0):
        summary = run("export", "lerobot", raw, tmp_path / "out", status=1)
        assert (summary["written"], [failure["source"] for failure in summary["failed"]]) == (written, ["torn.npz"])
    dataset = LeRobot(tmp_path / "out")
    assert (dataset.info["robot_type"], dataset.tasks) == ("toy arm", ["Goal 0", "Goal 1", "Goal 2"])
    assert_same_film(dataset.frames("observation.images.top", 1), film(1, 0, 7, (48, 64)))
    assert run("verify", tmp_path / "out", "--against", raw)["compared"] == 3


def test_its_exporter_takes_any_input_and_resumes(tmp_path, out):
    install_by_hand(tmp_path / "site")
    run = runner(tmp_path / "site")
    assert [run("export", "csv", DUMMY / "bridge", out)["written"] for _ in range(2)] == [5, 0]
    assert (out / "val/episode_3.csv").read_text().startswith("# put ball 3 in the pot at 5 fps\n")
    assert np.loadtxt(out / "train/episode_1.csv", delimiter=",").shape == (7, 7)
    assert run("verify", out)["problems"] == []
    (out / "val/episode_3.csv").write_text("cut")
    assert run("verify", out, status=1)["problems"][0]["episode"] == "val/episode_3.csv"


def test_a_package_that_is_broken_stops_only_its_own_format(tmp_path, out):
    install_by_hand(tmp_path / "site")
    (tmp_path / "site/toy_robot.py").write_text("import no_such_library")
    run = runner(tmp_path / "site")
    assert run("export", "tfrecord", DUMMY / "bridge", out)["written"] == 5
    error = run("inspect", write_takes(tmp_path / "raw"), status=2)["error"]
    assert "toy = toy_robot:ToySource cannot be loaded" in error and "no_such_library" in error
