"""Iterating, mapping and filtering, and users' functions on the workers."""

import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest

import robo_datasets as rd
from dummy_data.generate import agilex_episode, film
from tests.support.helpers import APPEND, DUMMY, QUICK, LeRobot, assert_same_film, counts, record, records, seeds_in

SCALE = 1


def scaled(episode):
    return episode.replace({"action": episode["action"] * SCALE})


@pytest.fixture
def data(tmp_path):
    return rd.open_dataset(record(tmp_path / "raw", 0, 1, 2))


def test_it_is_trimmed_and_filtered_as_a_command_would(built):
    data = rd.open_dataset(DUMMY / "agilex")
    for _ in range(2):
        assert [(one.source, len(one)) for one in data][1:] == [
            ("roll_ball/episode_2.hdf5", 11),
            ("roll_ball/episode_10.hdf5", 12),
        ]
        assert data.filtered == {"no motion": 1}
    *_, last = data
    np.testing.assert_array_equal(last["action"], agilex_episode(1, 15)["action"][3:])
    assert (last.task, last.metadata["steps_trimmed"], data.fps) == ("Roll ball 1 to the right.", 3, 25)
    assert [len(one) for one in rd.open_dataset("agilex_rdt", data_dir=built)] == [13, 11, 12]
    assert "4 episodes" in repr(data) and "TrimToFirstMotion" in repr(data) and "map(scaled)" in repr(data.map(scaled))


def test_it_streams_and_warns_of_what_fails_or_matches_nothing(data):
    seen = []
    next(iter(data.filter(lambda episode: seen.append(episode.source) is None)))
    assert seen == ["episode_0.hdf5"]
    os.truncate(data.source.root / "episode_1.hdf5", 99)
    with pytest.warns(UserWarning, match="episode_1.hdf5 failed: is not a readable HDF5 file"):
        assert [len(one) for one in data] == [3, 5]
    assert [failure.source for failure in data.failed] == ["episode_1.hdf5"]
    with pytest.warns(UserWarning, match="--exclude typo matches no episode"):
        next(iter(rd.open_dataset(data, inputs=rd.InputOptions(exclude="typo"))))


def test_a_dataset_takes_further_options_and_sees_new_recordings(data, out):
    data = data.filter(lambda episode: len(episode) != 4)
    record(data.source.root, 3, 4)
    summary = rd.export_lerobot(data, out, inputs=rd.InputOptions(limit=3), run=QUICK)
    assert seeds_in("lerobot", out) == [0, 2, 3]
    assert summary.filtered == {"left out by filter(<lambda>)": 1, "beyond --limit": 1}
    with pytest.raises(rd.ConversionError, match="opened with limit=1, and is now given 2"):
        rd.inspect(rd.open_dataset(data, inputs=rd.InputOptions(limit=1)), inputs=rd.InputOptions(limit=2))


@pytest.mark.cases(1)
@pytest.mark.parametrize("workers", ["threads", "own", "spawned"])
def test_a_changed_value_never_reuses_results(workers, data, out, monkeypatch):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        executor = {"threads": QUICK.executor, "own": None, "spawned": pool}[workers]
        run = rd.RunOptions(executor=executor, workers=1, quiet=True)
        for scale, written in ((2, 3), (2, 0), (3, 3)):
            monkeypatch.setitem(globals(), "SCALE", scale)
            summary = rd.export_lerobot(data.map(scaled).filter(lambda episode: len(episode) > 1), out, run=run)
            assert (summary.written, summary.set_aside) == (written, 0)
            np.testing.assert_array_equal(LeRobot(out).column("action", 0), agilex_episode(0, 6)["action"][3:] * scale)


def test_what_an_old_function_made_does_not_stand_in_for_a_new_one_that_fails(data, out):
    rd.export_lerobot(data.map(scaled), out, run=QUICK)
    failing = data.map(lambda episode: episode[: 1 // (len(episode) - 4) + 9])
    with pytest.raises(rd.ConversionError, match=r"cannot be appended.*the fingerprint of its functions"):
        rd.export_lerobot(failing, out, run=APPEND)
    summary = rd.export_lerobot(failing, out, run=QUICK)
    assert (counts(summary), seeds_in("lerobot", out), summary.removed) == ((0, 2, 0, 1), [0, 2], ["episode_1.hdf5"])


NOTEBOOK = """
import json, linecache, sys, threading, time
import robo_datasets as rd

if sys.argv[3] == "True":  # a notebook has threads, so its workers are not forked
    threading.Thread(target=time.sleep, args=(60,), daemon=True).start()
cell = '''
class Scale:
    by = 2
def double(episode):
    share = 1 / (len(episode) - 4)
    return episode.replace({"action": episode["action"] * Scale.by})
'''
linecache.cache["<cell 1>"] = len(cell), None, cell.splitlines(True), "<cell 1>"
exec(compile(cell, "<cell 1>", "exec"))
data = rd.open_dataset(sys.argv[1]).filter(lambda episode: len(episode) > 3).map(double)
summary = rd.export_lerobot(data, sys.argv[2], run=rd.RunOptions(workers=2, quiet=True))
print(json.dumps(summary.as_dict() | {"tensorflow": "tensorflow" in sys.modules}))
"""


@pytest.mark.extended
def test_a_notebooks_functions_run_on_the_workers_resume_and_show_their_own_line(data, out):
    for has_thread, written in ((True, 1), (False, 0)):
        arguments = [sys.executable, "-c", NOTEBOOK, data.source.root, out, str(has_thread)]
        summary = json.loads(subprocess.check_output(arguments, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}))
        reason = "ZeroDivisionError: division by zero, in double at <cell 1>:5: share = 1 / (len(episode) - 4)"
        assert summary["failed"] == [{"source": "episode_1.hdf5", "reason": reason}]
        assert (summary["written"], summary["tensorflow"]) == (written, False)
    np.testing.assert_array_equal(LeRobot(out).column("action"), agilex_episode(2, 8)["action"][3:] * 2)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda data: data.map(lambda episode: None), r"map\(<lambda>\) gave None; expected an Episode"),
        (lambda data: data.map(lambda episode: {"a": 1}), "gave a dict; expected an Episode"),
        (lambda data: data.filter(lambda episode: episode["action"] > 0), "gave an array; expected true or false"),
        (
            lambda data: data.map(lambda episode: episode.replace({"action": [1]})),
            "action has 1 steps.*test_dataset.py",
        ),
    ],
)
def test_a_function_that_is_wrong_for_every_episode_says_how(edit, message, data, out):
    with pytest.raises(rd.ConversionError, match=message):
        rd.export_video(edit(data), out, run=QUICK)


def test_a_function_that_cannot_travel_is_refused(data, out):
    lock = threading.Lock()
    with pytest.raises(rd.ConversionError, match=r"<lambda> cannot be sent to the workers.*lock"):
        rd.export_video(data.filter(lambda _: lock), out, run=QUICK)


def test_a_stride_keeps_its_pictures_where_packets_would_be_copied(out, tmp_path):
    rd.export_lerobot(record(tmp_path / "raw", 6), tmp_path / "first", inputs=rd.InputOptions(no_trim=True), run=QUICK)
    rd.export_lerobot(rd.open_dataset(tmp_path / "first").map(rd.Resample(12.5)), out, run=QUICK)
    dataset = LeRobot(out)
    assert_same_film(dataset.frames("observation.images.cam_high", 0), film(6, 0, 12, (48, 64))[::2], decibels=27)
    assert dataset.features["action"]["names"][0] == "left_joint_0"


def test_rdts_records_take_a_new_task_and_counters_reach_the_summary(data, out):
    def relabel(episode):
        episode.counters["steps", "seen"] += len(episode)
        return episode.replace(task="Stir")

    for _ in range(2):
        assert rd.export_tfrecord(data.map(relabel), out, run=QUICK).counters == {"steps": {"seen": 12}}
    assert records(out / "episode_0.tfrecord")[0]["instruction"] == [b"Stir"]


def test_verify_holds_an_output_to_the_functions_that_it_is_given(data, out):
    doubled = data.map(lambda episode: episode.replace({"action": episode["action"] * 2}))
    rd.export_lerobot(doubled, out, run=QUICK)
    assert rd.verify(out, against=doubled, quiet=True).problems == []
    assert {problem.field for problem in rd.verify(out, against=data, quiet=True).problems} == {"action"}
