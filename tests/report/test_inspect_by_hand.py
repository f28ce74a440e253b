"""What `inspect` shows of `--drop-episodes`, `--cut` and `--marks`, against what its next command then writes."""

import json
import shlex
import threading

import pytest

import robo_datasets as rd
from robo_datasets.cli import main
from robo_datasets.report import examination
from robo_datasets.report.text import inspection_lines
from tests.report.test_findings import PROFILE, swing, write_among_sound
from tests.report.test_numbers import sections, words_of
from tests.support.helpers import QUICK, LeRobot, record
from tests.support.marks import DROP, KEEP, marks_on

TINY = (16, 16)


def inspected(source, html=None, **options):
    return rd.inspect(source, inputs=rd.InputOptions(**options), html=html, run=QUICK)


def lines_of(report):
    return [line[10:] for line in inspection_lines(report)]


@pytest.fixture(scope="module")
def week(tmp_path_factory):
    """The recordings have 16, 17, 18 and 26 steps, of which the trim cuts 3."""
    root = tmp_path_factory.mktemp("week")
    return record(root / "monday", 10, 11, 12, size=TINY), record(root / "tuesday", 20, size=TINY)


@pytest.mark.usefixtures("in_threads")
def test_drops_and_cuts_by_number(week, tmp_path):
    report = inspected(week[0], page := tmp_path / "page.html", drop_episodes=["0"], cut=["2=:10,12:"])
    assert (report.episodes, report.recordings, report.steps, report.kept_steps) == (4, 3, 17 + 18, 14 + 7 + 6)
    assert report.tasks == {"Roll ball 12 to the right.": 2, "Roll ball 11 to the right.": 1}
    assert {"4, cut from 3 recordings", "1 episode: dropped by --drop-episodes or --marks (#0)"} <= set(
        lines_of(report)
    )
    assert words_of(*sections(page, 'class="card" id="episodes"')).partition("Left out ")[2] == (
        "#0 episode_10.hdf5 dropped by --drop-episodes or --marks #1 episode_11.hdf5 17 Roll ball 11 to the right. "
        "#2 episode_12.hdf5:0-10 10 Roll ball 12 to the right. #2 episode_12.hdf5:12-18 6 Roll ball 12 to the right."
    )
    assert main([*shlex.split(report.next_command)[1:], "--data-dir", str(tmp_path / "out"), "--workers", "1"]) == 0
    assert sorted(map(len, rd.open_dataset("agilex_rdt", data_dir=tmp_path / "out"))) == [6, 7, 14]


@pytest.mark.usefixtures("in_threads")
def test_marks_and_numbers_in_a_merge(week, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    ranges = [{"start": 0, "end": 12, "task": "Reach"}, {"start": 12, "end": 26, "task": "Push"}]
    marks = marks_on(week[1], tmp_path / "marks.json", {"episode_20.hdf5": {"ranges": ranges}})
    arguments = ["inspect", *map(str, week), "--marks", marks, "--drop-episodes", "0-1", "--workers", "1", "--json"]
    assert main(arguments) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["episodes"], report["recordings"], report["kept_steps"]) == (5, 4, 15 + 9 + 14)
    assert report["tasks"] == {"Roll ball 12 to the right.": 1, "Reach": 1, "Push": 1}
    assert report["numbers"]["tuesday/episode_20.hdf5:12-26"] == 3
    assert main([*shlex.split(report["next_command"])[1:], "--workers", "1"]) == 0
    assert [row["length"] for row in LeRobot(tmp_path / "OUT").episodes] == [15, 9, 14]


def test_the_estimates_count_only_what_stays(week):
    whole, cut = inspected(week[1]), inspected(week[1], cut=["0=:13"])
    assert cut.estimates["tfrecord"]["bytes"] / whole.estimates["tfrecord"]["bytes"] == pytest.approx(10 / 23, rel=0.05)


def test_a_part_that_never_moves_is_named(week):
    report = inspected(week[1], cut=["0=:3,3:"])
    assert (report.episodes, report.filtered) == (2, {"episode_20.hdf5:0-3": "no motion"})
    assert "1 episode: no motion (#0:0-3)" in lines_of(report)


def test_each_part_is_checked_on_its_own_and_a_fault_can_be_cut_away(tmp_path):
    odd = swing(0, 240)
    odd["state"][150, 1] += 2
    odd["action"][5] = float("nan")
    write_among_sound(tmp_path, odd)
    options = {"profile": PROFILE, "default_task": "Swing"}
    assert list(inspected(tmp_path, **options).failed) == ["9.hdf5"]
    assert [line for line in lines_of(inspected(tmp_path, cut=["9=10:120,120:"], **options)) if "#9 " in line] == [
        "#9 9.hdf5: state: spike at step 150: knee changes by 2.02 at once; in most episodes by at most 0.02 "
        "(in the part 120-240)"
    ]
    assert inspected(tmp_path, cut=["9=10:140"], **options).suspects == []


def test_parts_count_also_outside_the_sample(week, tmp_path, monkeypatch):
    rd.build("agilex", week[0], data_dir=tmp_path, run=QUICK)
    monkeypatch.setattr(examination, "_SAMPLE_BYTES", 1)
    monkeypatch.setattr(examination, "_SAMPLE_EPISODES", 1)
    report = inspected(next(tmp_path.glob("*/default/1.0.0")), cut=["0=:5,5:", "1=:5,5:", "2=:5,5:"])
    assert (report.episodes_read, report.episodes) == (1, 6)


def test_only_the_workers_read_for_the_marks(week, tmp_path, monkeypatch):
    marks, contents = marks_on(week[0], tmp_path / "marks.json", {"episode_11.hdf5": DROP}), rd.Dataset.contents

    def only_in_a_worker(self, entries):
        assert threading.current_thread() is not threading.main_thread()
        return contents(self, entries)

    monkeypatch.setattr(rd.Dataset, "contents", only_in_a_worker)
    assert inspected(week[0], marks=marks).filtered == {"episode_11.hdf5": "dropped by hand"}


def test_marks_that_fit_no_episode_are_told(week, tmp_path):
    marks = marks_on(week[0], tmp_path / "marks.json", {"episode_11.hdf5": DROP, "episode_12.hdf5": KEEP})
    assert [one.message for one in inspected(week[1], marks=marks).problems if not one.episode] == [
        "--marks: the marks of monday/episode_11.hdf5 fit no episode here, and do nothing"
    ]
    assert "--marks" not in str(inspected(week[0], marks=marks, exclude=["episode_11.hdf5"]).problems)


def test_a_number_that_names_no_episode_is_refused(week):
    with pytest.raises(rd.ConversionError, match="--drop-episodes 3 names no episode: the numbers run from 0 to 2"):
        inspected(week[0], drop_episodes=["3"])
