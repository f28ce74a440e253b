"""What `--exclude` has dropped stays dropped, until the user asks for it again."""

import json
import shutil
from dataclasses import replace

import pytest

import robo_datasets as rd
from tests.support.foreign_lerobot import said
from tests.support.helpers import APPEND, JOBS, command, files, run
from tests.support.takes import Take, takes_in, write_takes

pytestmark = pytest.mark.grid("job")

every_job = pytest.mark.parametrize("job", JOBS)
GOOD, BAD, LATE, NEW = (Take(motion) for motion in range(4))


@pytest.fixture
def source(tmp_path):
    return write_takes(tmp_path / "raw", a_good=GOOD, bad=BAD, late=LATE)


def restoring(*names):
    return replace(APPEND, restore=names)


def assert_holds(job, out, takes, source):
    assert takes_in(job, out) == (takes if job in ("lerobot", "video") else sorted(takes))
    folder = next(out.glob("*/default/1.0.0")) if job == "build" else out
    assert rd.verify(folder, against=source, quiet=True).problems == []


@pytest.mark.cases(1)
@every_job
@pytest.mark.parametrize("is_gone", [False, True])
def test_exclude_removes_an_episode_also_with_append(is_gone, job, source, out, capsys):
    run(job, source, out)
    if is_gone:
        shutil.rmtree(source)
    summary = run(job, write_takes(source, new=NEW), out, APPEND, exclude=["bad.hdf5"])
    assert (summary.removed, summary.set_aside) == (["bad.hdf5"], 1) and "--exclude" not in said(summary)
    assert_holds(job, out, [GOOD, LATE, NEW], source)
    told = capsys.readouterr().err
    assert "--restore" in told and ("Renumbered 1 episode, such as late.hdf5, from 2 to 1" in told) == (
        job == "lerobot"
    )


@pytest.mark.cases(1)
@every_job
@pytest.mark.parametrize("was_converted", [True, False])
@pytest.mark.parametrize("fate", ["stays", "is deleted", "is renamed", "is copied elsewhere", "is relabelled"])
def test_it_stays_out_of_an_append_that_does_not_repeat_the_flag(fate, was_converted, job, source, out):
    if was_converted:
        run(job, source, out)
    run(job, source, out, exclude=["bad.hdf5"])
    if fate == "is deleted":
        (source / "bad.hdf5").unlink()
    elif fate == "is renamed":
        (source / "bad.hdf5").rename(source / "fine.hdf5")
    elif fate == "is copied elsewhere":
        source = write_takes(source.with_name("backup"), copy=BAD)
    elif fate == "is relabelled":
        write_takes(source, bad=BAD._replace(task="Stir"))
    for _ in range(2):
        run(job, write_takes(source, new=NEW), out, APPEND)
        assert_holds(job, out, [GOOD, LATE, NEW], source)


@every_job
def test_another_recording_of_its_name_is_not_excluded(job, source, out):
    run(job, source, out, exclude=["bad.hdf5"])
    run(job, write_takes(source, bad=BAD._replace(light=9)), out, APPEND)
    assert_holds(job, out, [GOOD, LATE, BAD._replace(light=9)], source)


@every_job
def test_it_does_not_return_once_its_recording_and_the_flag_have_gone(job, source, out):
    run(job, source, out)
    run(job, source, out, exclude=["bad.hdf5"])
    (source / "bad.hdf5").unlink()
    run(job, source, out)
    run(job, source, out, APPEND)
    assert_holds(job, out, [GOOD, LATE], source)


@pytest.mark.cases(1)
@every_job
@pytest.mark.parametrize("again", [["bad.hdf5"], []])
def test_nor_in_a_merge(again, job, source, tmp_path, out):
    both = rd.merge(source, write_takes(tmp_path / "b", other=Take(4)))
    run(job, both, out)
    run(job, both, out, exclude=["bad.hdf5"])
    week = rd.merge(write_takes(tmp_path / "c", new=NEW))
    summary = run(job, week, out, APPEND, exclude=again)
    assert summary.set_aside == 1 and not [text for text in summary.warnings if "--exclude" in text]
    assert_holds(job, out, [GOOD, LATE, Take(4), NEW], week)


@every_job
@pytest.mark.parametrize("is_gone", [False, True])
def test_restore_brings_one_back_without_converting_it(is_gone, job, source, out):
    run(job, source, out)
    run(job, source, out, APPEND, exclude=["bad.hdf5", "a_good.hdf5"])
    if is_gone:
        (source / "bad.hdf5").unlink()
    assert run(job, source, out, restoring("bad.hdf5")).written == 0
    run(job, source, out, APPEND)
    assert_holds(job, out, [LATE, BAD], source)


def test_restore_needs_append_and_a_name_that_out_has_had(source, out):
    run("video", source, out, exclude=["bad.hdf5"])
    with pytest.raises(rd.ConversionError, match="--append"):
        rd.RunOptions(restore=["bad.hdf5"])
    (warning,) = run("video", source, out, restoring("bda.hdf5")).warnings
    assert "--restore bda.hdf5" in warning and "bad.hdf5" in warning


def test_a_name_that_two_earlier_episodes_have_is_refused_with_a_name_for_each(tmp_path, out):
    for week, one in (("monday", GOOD), ("tuesday", BAD)):
        run("lerobot", write_takes(tmp_path / week, take=one), out, APPEND)
    empty, before = tmp_path / "empty", files(out)
    empty.mkdir()
    with pytest.raises(rd.ConversionError, match=r"names 2 episodes.*appended_1/take.hdf5.*appended_2/take.hdf5"):
        run("lerobot", empty, out, APPEND, exclude=["take.hdf5"])
    assert files(out) == before
    run("lerobot", empty, out, APPEND, exclude=["appended_2/take.hdf5"])
    assert takes_in("lerobot", out) == [GOOD]


def test_a_name_means_the_inputs_episode_and_not_its_earlier_namesake(tmp_path, out):
    run("lerobot", write_takes(tmp_path / "monday", take=GOOD), out)
    run("lerobot", write_takes(tmp_path / "tuesday", take=BAD, new=NEW), out, APPEND, exclude=["take.hdf5"])
    assert takes_in("lerobot", out) == [GOOD, NEW]


def test_nor_a_namesake_that_is_set_aside(tmp_path, out):
    source = write_takes(tmp_path / "raw", good=GOOD, take=LATE)
    run("video", source, out)
    run("video", write_takes(source, take=NEW), out)
    run("video", source, out, APPEND, exclude=["take.hdf5"])
    assert takes_in("video", out) == [GOOD, LATE]


@pytest.mark.cases(1)
@pytest.mark.parametrize("flag", ["--exclude", "--include", "--restore"])
def test_a_list_that_does_not_exist_is_refused(flag, source, out):
    result = command("export", "lerobot", source, out, "--append", flag, "suspects.txt", "--json")
    assert result.returncode == 2 and "suspects.txt" in json.loads(result.stdout)["error"] and not out.exists()


def test_also_for_an_append_from_an_empty_folder(source, out):
    run("video", source, out)
    for path in source.iterdir():
        path.unlink()
    with pytest.raises(rd.ConversionError, match=r"suspects\.txt: there is no such list file"):
        run("video", source, out, APPEND, exclude="suspects.txt")


@pytest.mark.extended
def test_the_command_takes_a_list_to_drop_and_the_same_list_to_restore(source, tmp_path, out):
    (tmp_path / "bad.txt").write_text("bad.hdf5\n")
    for flags, takes in (([], [GOOD, BAD, LATE]), (["--exclude"], [GOOD, LATE]), (["--restore"], [GOOD, LATE, BAD])):
        result = command("export", "lerobot", source, out, "--append", *flags, *[tmp_path / "bad.txt"] * len(flags))
        assert (result.returncode, takes_in("lerobot", out)) == (0, takes)
