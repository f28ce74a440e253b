"""The index is made once, shared, never stale, and cleared away."""

import gc
import json
import os
import pickle
import shutil
import subprocess
import sys
import time
from collections import namedtuple

import numpy as np
import pytest

import robo_datasets as rd
from robo_datasets.agilex.source import AgilexSource
from robo_datasets.loader import indexing
from robo_datasets.rlds.source import RldsSource
from tests.support.helpers import DUMMY, files, record
from tests.support.sampling import ACTION, assert_same, of_lengths


@pytest.fixture(autouse=True)
def indexes(tmp_path, monkeypatch):
    monkeypatch.setenv("ROBO_DATASETS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache/indexes"


@pytest.fixture
def reads(monkeypatch):
    """The ids of the recordings that have been read since the last call."""
    found = []
    for source in (AgilexSource, RldsSource):

        def noting(self, entry, opened, read=source._episode):
            found.append(entry.id)
            return read(self, entry, opened)

        monkeypatch.setattr(source, "_episode", noting)
    return lambda: [found.pop(0) for _ in list(found)]


@pytest.fixture
def takes(tmp_path):
    record(tmp_path / "takes", 0, 1, 2)
    return tmp_path / "takes"


def opened(source, **inputs):
    return rd.open_dataset(source, inputs=rd.InputOptions(**inputs))


def test_it_is_made_once_for_all_selections_and_outside_the_input(takes, reads):
    before = files(takes)
    first = opened(takes).samples(horizon=4, normalize="std")
    assert len(reads()) == 3
    assert_same(opened(takes).samples(horizon=4, normalize="std")[7], first[7])
    assert len(opened(takes, exclude=["episode_1.hdf5"]).samples(history=2)) == 3 + 5
    assert len(opened(takes, drop_episodes=["0"]).samples()) == 4 + 5
    assert len(opened(takes, limit=1)) == len(opened(takes)[2:]) == 1
    assert len(opened(takes).filter(lambda one: one.source != "episode_0.hdf5").samples()) == 4 + 5
    assert reads() == []
    assert files(takes) == before


def test_an_exclusion_by_a_path_inside_a_record_can_be_taken_back(reads):
    for exclude, expected, count in (
        (["*/failure/*"], 4, 5),
        (["*/failure/*"], 4, 0),
        ([], 5, 1),
        (["*take_0*"], 4, 0),
    ):
        assert (len(opened(DUMMY / "droid", exclude=exclude)), len(reads())) == (expected, count)


def test_only_new_and_changed_recordings_are_read_again(takes, reads):
    data = opened(takes)
    data.samples()
    reads()
    record(takes, 3)
    record(takes, 7, name="episode_0.hdf5")
    (takes / "episode_1.hdf5").unlink()
    samples = data.samples()
    assert reads() == ["episode_0.hdf5", "episode_3.hdf5"]
    assert len(data) == 3
    np.testing.assert_array_equal([one[ACTION] for one in samples], np.concatenate([one[ACTION] for one in data]))


def test_another_recording_with_the_same_size_and_time_is_noticed(takes):
    file, before = takes / "episode_0.hdf5", opened(takes).samples()[0][ACTION]
    status, action = file.stat(), next(iter(opened(takes)))[ACTION][0]
    file.write_bytes(file.read_bytes().replace(action.tobytes(), (action + 1).tobytes()))
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    np.testing.assert_array_equal(opened(takes).samples()[0][ACTION], before + 1)


def test_options_and_side_files_are_part_of_it(takes, tmp_path):
    lengths = [len(opened(takes, **one).samples()) for one in ({}, {"no_trim": True}, {"resample": 12.5})]
    assert len(set(lengths)) == 3
    rgb, bgr = (opened(takes, jpeg_order=order).samples()[0]["observation/cam_high"] for order in ("rgb", "bgr"))
    np.testing.assert_array_equal(rgb, bgr[..., ::-1])
    for task in ("First", "Other"):
        (tmp_path / "tasks.json").write_text(json.dumps({"paths": {"episode_0.hdf5": task}}))
        assert opened(takes, tasks=str(tmp_path / "tasks.json")).samples()[0]["task"] == task
        assert opened(takes, task=task).samples()[0]["task"] == task


def test_a_function_that_reads_a_file_is_run_again(takes, tmp_path):
    def scaled(episode):
        return episode.replace({ACTION: episode[ACTION] * float((tmp_path / "gain").read_text())})

    data, found = opened(takes).map(scaled), []
    for gain in "12":
        (tmp_path / "gain").write_text(gain)
        found.append(data.samples())
    np.testing.assert_array_equal(found[1][0][ACTION], 2 * found[0][0][ACTION])


def test_a_failure_is_tried_again(takes, reads):
    (takes / "episode_1.hdf5").write_bytes(b"junk")
    for expected in (2, 0):
        with pytest.warns(UserWarning, match=r"episode_1\.hdf5 failed: is not a readable HDF5 file"):
            assert len(opened(takes)) == 2
        assert len(reads()) == expected


@pytest.mark.parametrize("pattern", ["*.pack", "*.list", "*.steps", "*.statistics"])
def test_a_damaged_index_is_made_again(takes, indexes, pattern):
    expected = opened(takes).samples(4, normalize="std")[9]
    damaged = list(indexes.rglob(pattern))
    assert damaged
    for path in damaged:
        path.write_bytes(bytes(path.stat().st_size))
    assert_same(pickle.loads(pickle.dumps(opened(takes).samples(4, normalize="std")))[9], expected)


def test_samples_whose_index_is_deleted_say_so(takes, indexes):
    samples = opened(takes).samples()
    sent = pickle.dumps(samples)
    shutil.rmtree(indexes)
    for use in (lambda: samples[0], lambda: pickle.loads(sent)):
        with pytest.raises(rd.ConversionError, match=r"has been deleted.*call samples\(\) again"):
            use()


def test_outdated_packs_go_once_nobody_uses_them(takes, indexes):
    running = opened(takes).samples()
    packs = set(indexes.rglob("*.pack"))
    for file in takes.iterdir():
        os.utime(file, (1, 1))
    len(opened(takes))
    assert all(path.exists() for path in packs)
    del running
    gc.collect()
    len(opened(takes))
    assert not any(path.exists() for path in packs)


def test_a_forgotten_index_goes_unless_it_is_in_use(takes, indexes):
    running = opened(takes).samples()
    len(opened(takes, no_trim=True))
    gc.collect()
    for path in indexes.glob("*/in_use"):
        os.utime(path, (0, time.time() - 31 * 24 * 3600))
    len(opened(DUMMY / "droid"))
    assert len(list(indexes.iterdir())) == 2
    assert running[0]["step"] == 0


def test_what_functions_gave_goes_with_the_process(indexes):
    code = "from tests.support.sampling import of_lengths; print(len(of_lengths(3).samples()))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True, cwd=DUMMY.parent) == "3\n"
    assert list(indexes.iterdir()) == []


@pytest.mark.extended
def test_ranks_that_start_together_index_once(takes, indexes):
    code = f"import robo_datasets as rd; print(len(rd.open_dataset({str(takes)!r}).samples(normalize='std')))"
    ranks = [subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True) for _ in range(3)]
    assert len({int(rank.communicate()[0]) for rank in ranks}) == 1
    assert len(list(indexes.rglob("*.pack"))) == 3


def test_workers_make_the_same_index(takes, monkeypatch):
    def data():
        return opened(takes, val_fraction=0.3).map(lambda one: [one[:2], one[2:]])

    expected = data().samples(2)
    monkeypatch.setenv("ROBO_DATASETS_CACHE", str(takes.parent / "other"))
    monkeypatch.setenv("ROBO_DATASETS_WORKERS", "2")
    monkeypatch.setattr(indexing, "_WORTH_WORKERS_BYTES", 0)
    for found, one in zip(data().samples(2), expected, strict=True):
        assert_same(found, one)


def test_a_copy_that_would_fill_the_disk_is_refused(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(10_000))
    with pytest.raises(rd.ConversionError, match=r"would copy about 19\.2 KB.*export_lerobot.*ROBO_DATASETS_CACHE"):
        of_lengths(*[10] * 10).samples()


def test_a_cache_that_cannot_be_written_names_the_variable(takes, monkeypatch):
    monkeypatch.setenv("ROBO_DATASETS_CACHE", str(takes / "episode_0.hdf5"))
    with pytest.raises(rd.ConversionError, match="ROBO_DATASETS_CACHE names another folder"):
        len(opened(takes))
