"""A second run: what leaves, what stays, what comes back, and that nothing is destroyed on the way."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pyarrow.parquet as pq
import pytest

import robo_datasets as rd
from dummy_data.generate import SIDECAR, bridge_trajectory, droid_episode, film, write_npy, write_rlds
from tests.support.foreign_lerobot import Foreign
from tests.support.helpers import (
    APPEND,
    DUMMY,
    EXPORTS,
    JOBS,
    OVERWRITE,
    PRUNE,
    QUICK,
    LeRobot,
    command,
    counts,
    files,
    in_order,
    load,
    record,
    run,
    seeds_in,
    state_size,
)

pytestmark = pytest.mark.grid("job")

every_job = pytest.mark.parametrize("job", JOBS)


@pytest.fixture
def source(tmp_path):
    return record(tmp_path / "raw", 0, 1, 2)


def names(*seeds):
    return [f"episode_{seed}.hdf5" for seed in seeds]


def assert_sound(summary, source):
    assert rd.verify(summary.folder, against=source, read_all=True, quiet=True).problems == []


@every_job
def test_episodes_whose_recordings_are_gone_are_set_aside_and_come_back(job, source, out, tmp_path, capsys):
    run(job, source, out)
    shutil.rmtree(source)
    summary = run(job, record(source, 3), out)
    assert (counts(summary), summary.removed, summary.set_aside) == ((1, 0, 0, 0), names(0, 1, 2), 3)
    assert seeds_in(job, out) == [3]
    told = capsys.readouterr().err
    assert all(f"Removed {name}: its recording is gone" in told for name in names(0, 1, 2)) and "--append" in told
    again = run(job, source, out)
    assert (again.removed, again.set_aside) == ([], 3)

    summary = run(job, source, out, APPEND)
    assert (counts(summary), summary.splits, state_size(out)) == ((0, 4, 0, 0), {"train": 4}, 0)
    assert seeds_in(job, out) == in_order(job, [3, 0, 1, 2])
    assert_sound(summary, record(tmp_path / "all", 0, 1, 2, 3))


@every_job
@pytest.mark.parametrize("way", ["empty mount point", "dead link to the folder", "dead links to the files"])
def test_recordings_that_are_out_of_reach_return_without_being_converted(way, job, source, out, tmp_path):
    disk, place = record(tmp_path / "disk", 3, 4), source / "mount"
    if way == "dead links to the files":
        shutil.copytree(disk, place, copy_function=os.symlink)
    else:
        place.symlink_to(disk)
    run(job, source, out)
    whole = files(out)
    disk.rename(tmp_path / "unmounted")
    if way == "empty mount point":
        disk.mkdir()
    summary = run(job, source, out)
    assert (summary.removed, summary.failed) == ([f"mount/{name}" for name in names(3, 4)], [])
    (tmp_path / "unmounted").rename(disk)
    assert counts(run(job, source, out)) == (0, 5, 0, 0) and files(out) == whole and not state_size(out)


@every_job
@pytest.mark.parametrize("options", [PRUNE, OVERWRITE], ids=["prune", "overwrite"])
def test_what_is_set_aside_is_only_what_left_and_goes_when_asked(options, job, source, out):
    run(job, source, out)
    size = sum(len(content) for name, content in files(out).items() if "json" not in name and "meta" not in name)
    (source / "episode_1.hdf5").unlink()
    run(job, source, out)
    assert 0 < state_size(out) < 0.7 * size
    (source / "episode_2.hdf5").unlink()
    summary = run(job, source, out, options)
    assert (summary.removed, summary.set_aside, state_size(out)) == (names(2), 0, 0)
    assert run(job, source, out, APPEND).splits == {"train": 1}


@every_job
def test_append_keeps_numbers_and_needs_no_old_recording(job, source, out, tmp_path):
    run(job, source, out)
    before = files(out)
    shutil.rmtree(source)
    source.mkdir()
    assert counts(run(job, source, out, APPEND)) == (0, 3, 0, 0) and files(out) == before
    summary = run(job, record(source, 3, name="a.hdf5"), out, APPEND)
    assert (counts(summary), summary.removed, summary.renumbered) == ((1, 3, 0, 0), [], 0)
    assert seeds_in(job, out) == [0, 1, 2, 3]
    assert all(files(out)[name] == content for name, content in before.items() if "episode_" in name)
    assert counts(run(job, source, out, APPEND)) == (0, 4, 0, 0)
    assert_sound(summary, source)


@every_job
def test_appending_at_the_end_gives_the_bytes_of_one_run(job, source, out, tmp_path):
    run(job, source, out, APPEND)
    run(job, record(source, 3), out, APPEND)
    run(job, source, tmp_path / "fresh")
    assert files(out) == files(tmp_path / "fresh")


@pytest.mark.cases(1)
@every_job
@pytest.mark.parametrize("folder", ["raw", "week_2"])
def test_a_new_recording_with_an_old_name_is_appended_beside_it(folder, job, source, out, tmp_path):
    (source / SIDECAR).write_text('{"instruction": "old"}')
    run(job, source, out)
    shutil.rmtree(source)
    week = record(tmp_path / folder, 5, name="episode_0.hdf5")
    (week / SIDECAR).write_text('{"instruction": "new"}')
    for written in (1, 0):
        summary = run(job, week, out, APPEND)
        assert (summary.written, seeds_in(job, out)) == (written, [0, 1, 2, 5])
    assert_sound(summary, week)
    if job == "build":
        assert len(load(summary.folder)) == 4
        job, out = "tfrecord", rd.export_tfrecord(summary.folder, tmp_path / "records", run=QUICK).folder
    if job == "tfrecord":
        assert [json.loads(files(out)[place + SIDECAR])["instruction"] for place in ("", "appended_2/")] == [
            "old",
            "new",
        ]
        assert "appended_2/episode_0.tfrecord" in files(out)


@every_job
def test_a_recording_that_another_has_replaced_is_set_aside(job, source, out):
    run(job, source, out)
    summary = run(job, record(source, 5, name="episode_0.hdf5"), out)
    assert (summary.removed, summary.replaced, seeds_in(job, out)) == ([], names(0), in_order(job, [5, 1, 2]))
    run(job, source, out, APPEND)
    assert seeds_in(job, out) == in_order(job, [5, 1, 2, 0])


@every_job
def test_a_recording_that_was_touched_moved_or_relabelled_is_not_there_twice(job, source, out):
    run(job, source, out)
    os.utime(source / "episode_0.hdf5", (5, 5))
    (source / "z").mkdir()
    (source / "episode_1.hdf5").rename(source / "z/moved.hdf5")
    record(source, 2, instruction="A better task")
    summary = run(job, source, out, APPEND)
    assert (seeds_in(job, out), summary.removed, summary.replaced, summary.set_aside) == ([0, 1, 2], [], names(2), 1)
    assert_sound(summary, source)


@pytest.mark.parametrize(("job", "renumbered"), [("lerobot", 3), ("video", 3), ("tfrecord", 0), ("build", 0)])
def test_an_update_says_when_it_renumbers(job, renumbered, source, out, capsys):
    run(job, source, out)
    assert run(job, record(source, 3, name="a.hdf5"), out).renumbered == renumbered
    assert ("Renumbered 3 episodes, such as episode_0.hdf5, from 0 to 1" in capsys.readouterr().err) == bool(renumbered)
    assert run(job, record(source, 4), out).renumbered == 0


@pytest.mark.cases(1)
@every_job
@pytest.mark.parametrize("options", [QUICK, APPEND], ids=["follow", "append"])
@pytest.mark.parametrize("fault", ["torn", "junk picture", "typo in the sidecar", "dead link for a sidecar"])
def test_the_last_good_conversion_stays_while_its_recording_fails(fault, options, job, source, out):
    sidecar = record(source / "middle", 3, base_action=None) / SIDECAR
    sidecar.write_text('{"instruction": "fold"}')
    record(source, 4, name="z.hdf5")
    run(job, source, out)
    before = {name: content for name, content in files(out).items() if not name.endswith("1.0.0/metadata.json")}
    if fault == "torn":
        os.truncate(source / "middle/episode_3.hdf5", 999)
    elif fault == "junk picture":
        record(source / "middle", 3, **{"observations/images/cam_high": np.array([b"junk"] * 9)})
    elif fault == "typo in the sidecar":
        sidecar.write_text('{"instruction": fold}')
    else:
        sidecar.unlink()
        sidecar.symlink_to("nowhere")
    for _ in range(2):
        summary = run(job, source, out, options)
        assert (counts(summary), summary.removed, summary.splits) == ((0, 4, 0, 1), [], {"train": 5})
        assert summary.failed[0].source == "middle/episode_3.hdf5" and before.items() <= files(out).items()
    assert_sound(summary, source)


def test_the_only_recording_with_a_field_may_fail_without_changing_the_others(tmp_path, out):
    source = record(record(tmp_path / "raw", 0, 1, base_action=None), 2)
    run("build", source, out)
    os.truncate(source / "episode_2.hdf5", 999)
    summary = run("build", source, out)
    assert counts(summary) == (0, 2, 0, 1) and load(summary.folder)[2]["steps/base_action"].any()


@pytest.mark.parametrize("job", EXPORTS)
@pytest.mark.parametrize("size", [0, 20, 999])
def test_every_episode_of_a_torn_file_stays_with_its_number(size, job, raw, out):
    run(job, raw / "bridge", out)
    before = files(out)
    os.truncate(raw / "bridge/lab/kitchen/put_ball/00/train/out.npy", size)
    summary = run(job, raw / "bridge", out)
    assert summary.failed and (summary.removed, summary.renumbered) == ([], 0) and files(out) == before


@every_job
def test_another_folder_is_the_same_input_only_with_most_of_the_episodes(job, source, out, tmp_path):
    run(job, record(source, 3), out)
    before, sample = files(out), tmp_path / "sample"
    sample.mkdir()
    for name in names(0, 1):
        shutil.copy2(source / name, sample)
        with pytest.raises(rd.ConversionError, match=r"does not hold most of its episodes.*--append"):
            run(job, sample, out)
    assert files(out) == before
    shutil.copy2(source / "episode_2.hdf5", sample)
    assert run(job, sample, out).removed == names(3)


def test_a_folder_that_was_appended_does_not_become_the_input(source, out, tmp_path):
    run("video", source, out)
    run("video", record(tmp_path / "week_2", 3), out, APPEND)
    with pytest.raises(rd.ConversionError, match="does not hold most"):
        run("video", tmp_path / "week_2", out)


@every_job
def test_other_patterns_are_an_update_that_converts_nothing_twice(job, source, out, tmp_path):
    steps = [
        ({"exclude": "episode_2.hdf5"}, 2, []),
        ({"include": "episode_1*"}, 0, names(0)),
        ({"exclude": "episode_1.hdf5"}, 1, names(1)),
        ({}, 0, []),
    ]
    for number, (patterns, written, removed) in enumerate(steps):
        summary = run(job, source, out, **patterns)
        run(job, source, tmp_path / str(number), **patterns)
        assert (summary.written, summary.removed) == (written, removed) and files(out) == files(tmp_path / str(number))


@pytest.mark.parametrize("job", EXPORTS)
def test_so_they_are_where_paths_are_inside_the_records(job, out, tmp_path):
    for number, (take, written) in enumerate([("*/take_0", None), ("*/take_3", 1), ("*/take_4", 0)]):
        summary = run(job, DUMMY / "droid", out, exclude=take)
        fresh = run(job, DUMMY / "droid", tmp_path / str(number), exclude=take)
        assert written in (None, summary.written) and summary.filtered == fresh.filtered
        assert files(out) == files(tmp_path / str(number))
    assert summary.removed == ["r2d2-data-full/LAB/success/2023-07-07/take_4/trajectory.h5"]


def test_append_counts_what_it_keeps_towards_the_limit(source, out):
    run("lerobot", source, out, limit=4)
    summary = run("lerobot", record(record(source, 3, name="a.hdf5"), 4), out, APPEND, limit=4)
    assert (seeds_in("lerobot", out), summary.filtered) == ([0, 1, 2, 3], {"beyond --limit": 1})


@pytest.mark.parametrize("job", ["build", "lerobot"])
def test_appended_episodes_must_fit_those_that_are_there(job, tmp_path, out):
    run(job, record(tmp_path / "old", 0, base_action=None), out)
    odd = {"observations/images/cam_high": film(0, 0, 8, (20, 20))}
    week = record(record(record(tmp_path / "new", 1), 2, **odd), 2, name="again.hdf5", **odd)
    summary = run(job, week, out, APPEND)
    assert (counts(summary), seeds_in(job, out)) == ((1, 1, 0, 2), [0, 1])
    assert summary.warnings["base_action left out: earlier episodes lack it"] == 1
    assert_sound(summary, week)


@pytest.mark.parametrize("job", ["build", "lerobot"])
def test_episodes_come_back_although_the_fields_changed_while_they_were_away(job, source, out):
    run(job, source, out)
    shutil.rmtree(source)
    run(job, record(source, 3, base_action=None), out)
    summary = run(job, source, out, APPEND)
    assert (seeds_in(job, out), summary.set_aside) == (in_order(job, [3, 0, 1, 2]), 0)
    assert_sound(summary, source)


def test_datasets_are_appended_if_they_have_the_same_fields(tmp_path, out):
    def week(number, size, *seeds):
        return write_rlds(
            tmp_path / str(number), "x", {"train": [[droid_episode(one, 4 + one, size) for one in seeds]]}
        )

    run("lerobot", week(1, (16, 16), 0, 1), out)
    summary = run("lerobot", week(2, (16, 16), 2, 1, 3), out, APPEND)
    assert [row["length"] for row in LeRobot(out).episodes] == [4, 5, 6, 7] and summary.removed == []
    with pytest.raises(rd.ConversionError, match=r"cannot be appended.*image_left is 16x32x3 uint8, not 16x16x3 uint8"):
        run("lerobot", week(3, (16, 32), 4), out, APPEND)
    write_npy(tmp_path / "bridge/train/out.npy", [bridge_trajectory(0)])
    run("tfrecord", tmp_path / "bridge", tmp_path / "records")
    with pytest.raises(rd.ConversionError, match="made with another space"):
        run("tfrecord", tmp_path / "1", tmp_path / "records", APPEND)
    of_no_known_space = Foreign().write(tmp_path / "foreign")
    with pytest.raises(rd.ConversionError, match="the kind of source is lerobot, not bridge"):
        run("tfrecord", of_no_known_space, tmp_path / "records", APPEND)


@every_job
def test_what_shares_converted_outlives_its_recordings(job, source, out):
    run(job, source, out, replace(QUICK, num_jobs=1, job_index=0))
    (source / "episode_1.hdf5").unlink()
    assert run(job, source, out).set_aside == 1
    assert run(job, source, out, APPEND).splits == {"train": 3}


def test_the_rest_of_a_damaged_episode_is_not_destroyed_unasked(source, out):
    run("lerobot", source, out)
    next(out.glob("videos/*cam_high/*/*.mp4")).unlink()
    (source / "episode_1.hdf5").unlink()
    before = files(out)
    refusal = r"1 episode \(episode_1.hdf5\) would be lost: .*000.mp4 is missing.*--prune.*--overwrite, which deletes"
    with pytest.raises(rd.ConversionError, match=refusal):
        run("lerobot", source, out)
    assert files(out) == before
    assert run("lerobot", source, out, PRUNE).removed == names(1) and seeds_in("lerobot", out) == [0, 2]


def test_an_episode_may_be_deleted_on_both_sides(source, out):
    run("tfrecord", source, out)
    (source / "episode_1.hdf5").unlink()
    (out / "episode_1.tfrecord").unlink()
    summary = run("tfrecord", source, out)
    assert (summary.removed, summary.set_aside) == (names(1), 0)


def free_space(monkeypatch, free):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=1 << 40, free=free))


@pytest.mark.parametrize("job", ["build", "lerobot"])
@pytest.mark.parametrize("options", [QUICK, OVERWRITE], ids=["update", "overwrite"])
def test_an_update_that_the_disk_cannot_hold_does_not_start(options, job, source, out, monkeypatch):
    run(job, source, out)
    before = files(out)
    free_space(monkeypatch, sum(map(len, before.values())) // 10)
    assert run(job, source, out).reused == 3
    with pytest.raises(rd.ConversionError, match=r"needs about [0-9.]+ KB of free disk space"):
        run(job, record(source, 3, name="a.hdf5"), out, options)
    assert files(out) == before and not state_size(out)


def test_an_append_needs_room_only_for_the_files_that_it_changes(source, out, monkeypatch):
    run("tfrecord", record(source, 3, 4, 5, 6), out)
    free_space(monkeypatch, sum(map(len, files(out).values())) // 2)
    assert run("tfrecord", record(source, 7), out, APPEND).written == 1


def test_a_disk_that_fills_while_packing_is_left_with_only_the_new_episodes(source, out, tmp_path, monkeypatch):
    run("lerobot", source, out)
    before = files(out)
    run("lerobot", record(tmp_path / "alone", 3), tmp_path / "new", replace(QUICK, num_jobs=1, job_index=0))

    def fill_up(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(rd.ConversionError, match="No space left"):
        patch.setattr("robo_datasets.exporter.lerobot.meta.write_v30", fill_up)
        run("lerobot", record(source, 3, name="a.hdf5"), out)
    assert files(out) == before and state_size(out) == state_size(tmp_path / "new")
    assert counts(run("lerobot", source, out)) == (0, 4, 0, 0)


@pytest.mark.extended
def test_the_command_tells_what_left_and_how_large_the_splits_are(source, out):
    command("export", "lerobot", source, out)
    (source / "episode_0.hdf5").unlink()
    result = command("export", "lerobot", source, out, "--json")
    summary = json.loads(result.stdout)
    assert (result.returncode, summary["removed"], summary["splits"], summary["fps"]) == (0, names(0), {"train": 2}, 25)
    assert "splits: train 2; 25 fps" in result.stderr and "set aside: 1 episode, until --prune" in result.stderr
    assert "either --append" in command("export", "lerobot", source, out, "--append", "--overwrite").stderr


def test_an_append_rewrites_only_the_last_files_and_the_metadata(tmp_path, out):
    source, options = record(tmp_path / "raw", *range(8)), rd.LeRobotOptions(video_file_mb=0.012, data_file_mb=0.012)

    def append():
        rd.export_lerobot(source, out, options=options, run=APPEND)
        return {name: ((out / name).stat().st_ino, (out / name).stat().st_mtime_ns) for name in files(out)}

    before = append()
    record(source, 8)
    after = append()
    for folder in {name.rpartition("/")[0] for name in before if name.startswith(("data/", "videos/"))}:
        *earlier, _ = sorted(name for name in before if name.startswith(folder))
        assert earlier and all(after[name] == before[name] for name in earlier)
    assert seeds_in("lerobot", out) == list(range(9))


@pytest.mark.cases(1)
@pytest.mark.parametrize("version", ["v3.0", "v2.1"])
def test_the_size_of_batches_changes_no_value(version, source, out, tmp_path, monkeypatch):
    options = rd.LeRobotOptions(format_version=version)
    rd.export_lerobot(record(source, 3, 4), whole := tmp_path / "whole", options=options, run=QUICK)
    for name in (
        "data._BYTES_AT_ONCE",
        "pixels._COUNTS_AT_ONCE",
        "statistics.EPISODES_AT_ONCE",
        "meta.EPISODES_AT_ONCE",
    ):
        monkeypatch.setattr(f"robo_datasets.exporter.lerobot.{name}", 2)
    with ThreadPoolExecutor(1) as in_this_process:
        rd.export_lerobot(source, out, options=options, run=replace(QUICK, executor=in_this_process))
    for name, content in files(whole).items():
        if name.startswith("meta/episodes/"):  # which has a row group for each batch
            assert pq.read_table(out / name).equals(pq.read_table(whole / name))
        else:
            assert files(out)[name] == content
