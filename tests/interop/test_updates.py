"""Updates of a dataset that lerobot has open, or has changed."""

import shutil
from functools import partial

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
