"""Two weeks of curating in Chromium: review, mark, export; and then record more, review again, and append."""

import numpy as np
import pytest

import robo_datasets as rd
from tests.support.demonstrations import ACTION, QPOS, TASKS, demonstration, write
from tests.support.helpers import LeRobot, reviewed
from tests.support.review_page import choose, export, go_to, marked, open_review, press, run_review, save, write_in

pytestmark = pytest.mark.interop
REACH, PLACE, NEW_TASK = "Reach for the towel.", 'Fold it "twice", <b>slowly</b>: größer.', "Close the drawer."


def holds(out, *expected):
    """Each is a seed, the steps that stay of its recording, and a task if that is not the recorded one."""
    dataset = LeRobot(out)
    assert len(dataset.episodes) == len(expected)
    for number, (seed, steps, *task) in enumerate(expected):
        recording = demonstration(seed)
        state, action = recording[QPOS][steps], recording[ACTION][steps]
        first = np.flatnonzero((np.abs(state - state[0]) > 0.01).any(axis=1))[0] - 1  # AgileX's own trim
        np.testing.assert_array_equal(dataset.column("observation.state", number), state[first:])
        np.testing.assert_array_equal(dataset.column("action", number), action[first:])
        assert dataset.episodes[number]["tasks"] == (task or [TASKS[seed % 3]])
        assert len(dataset.frames("observation.images.cam_high", number)) == len(state) - first
    return True


def test_two_weeks(page, tmp_path, monkeypatch):
    raw, review, downloads, whole = tmp_path / "raw", tmp_path / "review", tmp_path / "downloads", np.s_[:]
    first_week = {"b_fumbled": 0, "c_bad": 1, "d_two_tasks": 4, "e_good": 3, "f_twin": 2, "g_twin": 2, "h_bad": 6}
    for name, seed in first_week.items():
        write(raw / f"{name}.hdf5", demonstration(seed))
    run_review(raw, review, "--jpeg-order", "bgr")
    open_review(page, review)

    assert page.inner_text("#name") == "g_twin.hdf5"  # the one suspect
    press(page, "d")
    for name, key in (("c_bad", "d"), ("h_bad", "d"), ("e_good", "k")):
        choose(page, name)
        press(page, key)
    write_in(page, "n", "The best one so far")
    choose(page, "b_fumbled")
    go_to(page, 20)
    press(page, "i")
    go_to(page, 59)
    press(page, "o")
    choose(page, "d_two_tasks")
    go_to(page, 40)
    press(page, "s")
    write_in(page, "t", PLACE)
    press(page, "ArrowLeft")
    write_in(page, "t", REACH)
    save(page, downloads)
    monkeypatch.chdir(downloads)
    export(page)
    week_1 = [(0, np.s_[20:60]), (4, np.s_[:40], REACH), (4, np.s_[40:], PLACE), (3, whole), (2, whole)]
    assert holds(downloads / "OUT", *week_1)

    write(raw / "a_renumbers.hdf5", demonstration(5))
    write(raw / "c_bad.hdf5", demonstration(7))  # a new take under an old name
    write(raw / "i_bad.hdf5", demonstration(8))
    (raw / "h_bad.hdf5").rename(tmp_path / "h_bad.hdf5")
    (raw / "e_good.hdf5").unlink()
    run_review(raw, review, "--jpeg-order", "bgr", "--marks", "marks.json")
    open_review(page, review)

    assert [row["path"] for row in reviewed(review)["rows"]][:2] == ["a_renumbers.hdf5", "b_fumbled.hdf5"]
    assert (marked(page), page.inner_text("#count-cut")) == ({"g_twin.hdf5": "drop"}, "2")
    assert page.inner_text("#notices") == "" and page.is_hidden("#unsaved")
    choose(page, "i_bad")
    press(page, "d")
    choose(page, "a_renumbers")
    write_in(page, "t", NEW_TASK)
    choose(page, "b_fumbled")
    go_to(page, 25)
    press(page, "i")
    records = save(page, downloads)
    assert (records["raw/e_good.hdf5"]["note"], records["raw/h_bad.hdf5"]["mark"]) == ("The best one so far", "drop")

    (tmp_path / "h_bad.hdf5").rename(raw / "z_back_again.hdf5")
    export(page, "--append")
    assert holds(downloads / "OUT", (0, np.s_[25:60]), *week_1[1:], (5, whole, NEW_TASK), (7, whole))
    assert rd.verify(downloads / "OUT", against=raw, quiet=True).problems == []
