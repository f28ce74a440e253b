"""Updates of a dataset that lerobot has open, or has changed."""

import shutil
import subprocess
from functools import partial

import numpy as np
import pytest

import robo_datasets as rd
from tests.support.helpers import APPEND, BIN, OVERWRITE, QUICK, files, record, run, run_lerobot, seeds_in

pytestmark = pytest.mark.interop


@pytest.fixture
def lerobot(lerobot_pythons):
    return partial(run_lerobot, lerobot_pythons["v3.0"], "lerobot_editor.py")


@pytest.mark.parametrize("action", ["tasks", "resume"])
def test_what_lerobot_changed_is_not_undone(action, lerobot, tmp_path, out):
    source = record(tmp_path / "raw", 0, 1)
    run("lerobot", source, out)
    lerobot(action, out)
    edited = files(out)
    for options in (QUICK, APPEND):
        with pytest.raises(rd.ConversionError, match=r"meta/tasks\.parquet.* was changed by another program"):
            run("lerobot", record(source, 2), out, options)
        assert files(out) == edited
    run("lerobot", source, out, OVERWRITE)
    assert seeds_in("lerobot", out) == [0, 1, 2] and rd.verify(out, against=source, quiet=True).problems == []


def test_an_open_reader_sees_the_same_pictures_after_an_append(lerobot, tmp_path, out):
    run("lerobot", record(tmp_path / "raw", 1, 2), out)
    shutil.rmtree(tmp_path / "raw")
    lerobot("open", out, BIN / "robo-datasets", "export", "lerobot", record(tmp_path / "raw", 0), out, "--append")
    assert seeds_in("lerobot", out) == [1, 2, 0]


@pytest.mark.parametrize("version", ["v3.0", "v2.1"])
def test_lerobot_loads_each_side_alone_and_with_the_corrected_task(version, lerobot_pythons, tmp_path, out):
    source, options = record(tmp_path / "raw", *range(5)), rd.LeRobotOptions(format_version=version)
    rd.export_lerobot(source, out, inputs=rd.InputOptions(val_fraction=0.4), options=options, run=QUICK)
    for path in source.iterdir():
        path.unlink()
    rd.export_lerobot(source, out, inputs=rd.InputOptions(val_fraction=0.4, task="Stir"), options=options, run=APPEND)
    run_lerobot(lerobot_pythons[version], "lerobot_reader.py", out, f"{out}_val")
    train, val = (np.load(f"{out}{suffix}.npz") for suffix in ("", "_val"))
    lengths = [np.bincount(side["episode_index"]).tolist() for side in (train, val)]
    assert len(lengths[1]) == 2 and sorted(lengths[0] + lengths[1]) == [3, 4, 5, 6, 7]
    assert {*train["task"], *val["task"]} == {"Stir"}


def test_git_takes_nothing_of_the_state(tmp_path, out):
    """The Hub applies the top `.gitignore` as git does."""
    run("lerobot", record(tmp_path / "raw", 0, 1), out)
    run("lerobot", tmp_path / "raw", out, exclude=["episode_1.hdf5"])
    subprocess.run(["git", "init", "--quiet", out], check=True)
    listed = subprocess.check_output(["git", "ls-files", "--others", "--exclude-standard"], cwd=out, text=True)
    assert sorted(listed.split()) == sorted(
        [".gitignore", *(name for name in files(out, with_record=True) if ".git/" not in name)]
    )
