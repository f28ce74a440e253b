"""An episode is known by all of its content: look-alikes are never deleted, and one name is one episode."""

import json
import os
import shutil

import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest

import robo_datasets as rd
from dummy_data.generate import film
from tests.support.faults import killed_at
from tests.support.helpers import APPEND, JOBS, PRUNE, QUICK, LeRobot, command, index, run, state_size
from tests.support.released_jobs import TINY, take
from tests.support.takes import Take, takes_in, write_takes

pytestmark = pytest.mark.grid("job")

every_job = pytest.mark.parametrize("job", JOBS)


def identities(out):
    return [row["source_identity"] for row in LeRobot(out).episodes]


@every_job
@pytest.mark.parametrize("name", ["day", "night"])
def test_a_recording_that_differs_in_one_frame_is_appended(name, job, tmp_path, out):
    run(job, write_takes(tmp_path / "raw", day=Take(1)), out)
    stamp = (tmp_path / "raw/day.hdf5").stat()
    (tmp_path / "raw/day.hdf5").unlink()
    source = write_takes(tmp_path / "raw", **{name: Take(1, light=9)})
    os.utime(source / f"{name}.hdf5", ns=(stamp.st_atime_ns, stamp.st_mtime_ns + 1))
    summary = run(job, source, out, APPEND)
    assert (takes_in(job, out), summary.removed, summary.replaced) == ([Take(1), Take(1, light=9)], [], [])


@every_job
def test_so_is_one_that_differs_only_in_its_task(job, tmp_path, out):
    run(job, write_takes(tmp_path / "monday", take=Take(1)), out)
    run(job, write_takes(tmp_path / "tuesday", take=Take(1, task="Stir")), out, APPEND)
    assert takes_in(job, out) == [Take(1), Take(1, task="Stir")]


@every_job
def test_a_look_alike_that_replaces_a_recording_sets_that_aside(job, tmp_path, out):
    run(job, write_takes(tmp_path / "raw", take=Take(1)), out)
    summary = run(job, write_takes(tmp_path / "raw", take=Take(1, light=9)), out)
    assert (takes_in(job, out), summary.replaced, summary.set_aside) == ([Take(1, light=9)], ["take.hdf5"], 1)
    run(job, tmp_path / "raw", out, APPEND)
    assert sorted(takes_in(job, out)) == [Take(1), Take(1, light=9)]


@every_job
def test_a_relabelled_recording_takes_its_old_place_and_the_old_conversion_waits_for_prune(job, tmp_path, out):
    run(job, write_takes(tmp_path / "raw", a=Take(0), b=Take(1)), out)
    source = write_takes(tmp_path / "raw", a=Take(0, task="Stir"))
    for replaced in (["a.hdf5"], []):
        summary = run(job, source, out, APPEND)
        assert (takes_in(job, out), summary.replaced) == ([Take(0, task="Stir"), Take(1)], replaced)
        assert summary.set_aside == 1
    assert run(job, source, out, PRUNE).set_aside == state_size(out) == 0


@every_job
def test_a_relabelling_that_a_killed_run_converted_does_not_double_its_episode(job, tmp_path, out):
    source = write_takes(tmp_path / "raw", one=Take(0), two=Take(1))
    run(job, source, out)
    with killed_at(5):
        run(job, write_takes(source, one=Take(0, task="Stir")), out)
    assert state_size(out)
    (source / "one.hdf5").unlink()
    run(job, source, out, APPEND)
    assert [take.motion for take in takes_in(job, out)] == [0, 1]


@every_job
def test_a_recording_may_take_the_name_of_one_that_is_gone(job, tmp_path, out):
    source = write_takes(tmp_path / "raw", one=Take(0), two=Take(1))
    run(job, source, out)
    (source / "two.hdf5").replace(source / "one.hdf5")
    summary = run(job, source, out, APPEND)
    assert takes_in(job, out) == [Take(0), Take(1)]
    assert rd.verify(summary.folder, against=source, quiet=True).problems == []


@every_job
def test_a_look_alike_with_the_same_name_size_and_time_is_not_taken_for_the_old_one(job, tmp_path, out):
    for day, light in (("monday", 0), ("tuesday", 255)):
        frames = film(0, 0, 3, TINY)
        frames[-1] = light
        take(tmp_path / day / "take.hdf5", 0, **{"images/top": frames})
        os.utime(tmp_path / day / "take.hdf5", (1, 1))
    run(job, rd.open_dataset(tmp_path / "monday"), out)
    copy = shutil.copytree(tmp_path / "monday", tmp_path / "copy")
    assert run(job, rd.open_dataset(copy), out, APPEND).written == 0
    with pytest.raises(rd.ConversionError, match=r"tuesday/take\.hdf5 is not the recording that.*`touch`"):
        run(job, rd.open_dataset(tmp_path / "tuesday"), out, APPEND)
    (tmp_path / "tuesday/take.hdf5").touch()
    assert run(job, rd.open_dataset(tmp_path / "tuesday"), out, APPEND).splits == {"train": 2}


@every_job
def test_a_copy_under_another_name_and_date_is_not_appended_again(job, tmp_path, out):
    run(job, write_takes(tmp_path / "laptop", a=Take(0), b=Take(1)), out)
    run(job, write_takes(tmp_path / "server", x=Take(1), y=Take(2)), out, APPEND)
    assert (takes_in(job, out), state_size(out)) == ([Take(0), Take(1), Take(2)], 0)


def test_a_dataset_with_the_same_motions_and_other_pictures_is_appended(tmp_path, out):
    day, night = [Take(0), Take(1)], [Take(0, 9, "Pour in the dark"), Take(1, 9, "Pour in the dark")]
    for name, takes in (("day", day), ("night", night)):
        run("lerobot", write_takes(tmp_path / f"{name}_raw", a=takes[0], b=takes[1]), tmp_path / name)
    run("lerobot", tmp_path / "day", out)
    shutil.rmtree(tmp_path / "day")
    run("lerobot", tmp_path / "night", out, APPEND)
    assert takes_in("lerobot", out) == day + night
    assert rd.verify(out, against=tmp_path / "night", quiet=True).problems == []


def film_without_numbers(path, *clips):
    """Each clip is a length and a grey, and begins with a black frame."""
    with h5py.File(path, "w") as file:
        for number, (steps, grey) in enumerate(clips):
            frames = np.full((steps, 16, 16, 3), grey, "u1")
            frames[0] = 0
            file[f"data/demo_{number}/images/top"] = frames
            file[f"data/demo_{number}"].attrs.update(task="Watch", fps=10)
    return path


def test_films_that_have_no_numbers_and_begin_alike_are_appended(tmp_path, out):
    run("video", film_without_numbers(tmp_path / "monday.hdf5", (6, 60), (6, 90)), out)
    (tmp_path / "monday.hdf5").unlink()
    run("video", film_without_numbers(tmp_path / "tuesday.hdf5", (6, 150), (6, 220)), out, APPEND)
    assert len(index(out)) == len(list(out.rglob("*.mp4"))) == 4


def test_so_are_lerobot_datasets_that_have_only_video(tmp_path, out):
    for name, clip in (("a", (6, 60)), ("b", (9, 90)), ("c", (6, 150))):
        run("lerobot", film_without_numbers(tmp_path / f"{name}.hdf5", clip), tmp_path / name, profile="none")
        run("lerobot", tmp_path / name, out, APPEND)
    assert [row["length"] for row in LeRobot(out).episodes] == [6, 9, 6]


def mirrored(episode):
    return episode.replace({"action": -episode["action"]})


def test_an_augmentation_is_appended_beside_its_originals(tmp_path, out):
    take(tmp_path / "a/take.hdf5", 1)
    take(tmp_path / "b/take.hdf5", 2)
    rd.export_lerobot(rd.merge(tmp_path / "a", tmp_path / "b"), out, run=QUICK)
    for _ in range(2):
        rd.export_lerobot(rd.merge(rd.open_dataset(tmp_path / "a").map(mirrored)), out, run=APPEND)
        found = LeRobot(out)
        assert len(found.episodes) == 3 and np.array_equal(found.column("action", 2), -found.column("action", 0))


def test_the_identity_stays_through_renames_edits_builds_merges_and_exports(tmp_path, out):
    source = write_takes(tmp_path / "raw", a=Take(0), b=Take(0, light=9))
    run("lerobot", source, out)
    first = identities(out)
    assert len(set(first)) == 2
    (source / "a.hdf5").rename(source / "a_renamed.hdf5")
    built = run("build", source, tmp_path / "data").folder
    run("lerobot", built, tmp_path / "of_build", task="Stir")
    run("lerobot", tmp_path / "of_build", tmp_path / "again", resize="8x8")
    run("lerobot", rd.merge(out, write_takes(tmp_path / "more", c=Take(2))), tmp_path / "merged")
    assert identities(tmp_path / "again") == identities(tmp_path / "merged")[:2] == first


@pytest.fixture
def renumbered(tmp_path):
    """A LeRobot dataset whose `episode_1` was the `episode_2` of its input, and whose `episode_2` was `episode_3`."""
    takes = {f"take_{motion}": Take(motion) for motion in range(4)}
    run("lerobot", write_takes(tmp_path / "raw", **takes), tmp_path / "first")
    table = next((tmp_path / "first").glob("meta/episodes/*/*.parquet"))
    rows = pq.read_table(table)  # as another program would have written it
    pq.write_table(rows.drop_columns([name for name in rows.column_names if name.startswith("source_")]), table)
    run("lerobot", tmp_path / "first", tmp_path / "second", exclude=["episode_1"])
    assert [row["source_path"] for row in LeRobot(tmp_path / "second").episodes] == [f"episode_{n}" for n in (0, 2, 3)]
    return tmp_path / "second"


def test_a_number_names_the_episode_that_has_it_today(renumbered, tmp_path):
    (tmp_path / "tasks.json").write_text(json.dumps({"paths": {"episode_2": "Stir"}}))
    for number, (options, expected) in enumerate(
        [
            ({"exclude": ["episode_2"]}, [Take(0), Take(2)]),
            ({"include": ["episode_2"]}, [Take(3)]),
            ({"tasks": str(tmp_path / "tasks.json")}, [Take(0), Take(2), Take(3, task="Stir")]),
        ]
    ):
        run("lerobot", renumbered, tmp_path / str(number), **options)
        assert takes_in("lerobot", tmp_path / str(number)) == expected


@pytest.mark.cases(1)
@pytest.mark.parametrize("inputs", [("a", "a/sub"), ("a/sub", "a"), ("a", "a/sub/f.hdf5"), ("a", "link")])
def test_an_input_inside_another_of_a_merge_is_refused(inputs, tmp_path, out):
    take(tmp_path / "a/e.hdf5", 1)
    take(tmp_path / "a/sub/f.hdf5", 2)
    (tmp_path / "link").symlink_to(tmp_path / "a/sub")
    result = command("export", "lerobot", *inputs, out, cwd=tmp_path)
    assert result.returncode == 2 and "would be there twice; give only one of them" in result.stderr
    assert not out.exists()
