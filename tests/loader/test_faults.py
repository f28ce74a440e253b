"""Inputs that are broken when the index is made, or change after it. No picture ever stands in for another."""

import multiprocessing
import os
import shutil

import h5py
import numpy as np
import pytest

import robo_datasets as rd
from tests.support import folders
from tests.support.formats import (
    EPISODE,
    FORMATS,
    STEP,
    STEPS,
    assert_epoch,
    assert_sample,
    at_random,
    samples_in,
)


def cut_short(path):
    os.truncate(path, path.stat().st_size * 3 // 4)


def keeping_time(change):
    """As an archive or `cp -p` leaves a file."""

    def changed(path):
        status = path.stat()
        change(path)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))

    return changed


def scrambled(path):
    path.write_bytes(path.read_bytes()[::-1])


def jpeg_cut_short(path):
    with h5py.File(path, "r+") as file:
        row = file["image"][STEP].copy()
        row[len(row) // 2 :] = 0 if file["image"].ndim == 2 else 1
        file["image"][STEP] = row


def last_record_damaged(path):
    data = bytearray(path.read_bytes())
    data[-100] ^= 1
    path.write_bytes(data)


def nan_action(path):
    with h5py.File(path, "r+") as file:
        file["u"][STEP, 1] = np.nan


BROKEN = [
    ("hdf5 padded jpeg", jpeg_cut_short, "take_1.h5", f"frame {STEP}"),
    ("hdf5 variable length", jpeg_cut_short, "take_1.h5", f"frame {STEP}"),
    ("hdf5 contiguous", nan_action, "take_1.h5", f"NaN.* step {STEP}"),
    ("hdf5 contiguous", cut_short, "take_1.h5", "not a readable HDF5 file"),
    ("folder jpeg", cut_short, "take_1", f"frame {STEP}"),
    ("folder png", cut_short, "take_1", f"frame {STEP}"),
    ("folder npy", cut_short, "take_1", r"image \(take_1/image.npy\) has .* bytes, too few"),
    ("folder video", cut_short, "take_1", "cut short"),
    ("lerobot 2.1", cut_short, "", "episode_000001.mp4 is cut short"),
    ("lerobot 2.1", os.unlink, "", "episode_000001.mp4 is missing"),
    ("rlds png", last_record_damaged, "tfrecord-00000", "checksum|damaged"),
    ("zarr jpeg", os.unlink, "a.zarr", r"9\.0\.0\.0 is missing"),
]


@pytest.mark.cases(5)
@pytest.mark.parametrize(("name", "damage", "source", "cause"), BROKEN)
def test_a_broken_episode_is_named_each_time_and_costs_no_other(name, damage, source, cause, tmp_path):
    written = FORMATS[name](tmp_path / "in")
    damage(written.file)
    for _ in range(2):
        data = written.open()
        with pytest.warns(UserWarning, match=f"{source}.*({cause})"):
            samples = data.samples(horizon=2)
        (failure,) = data.failed
        assert source in failure.source and len(samples) == 2 * STEPS
        for number, sample in enumerate(samples[place] for place in range(len(samples))):
            assert sample["step"] == number % STEPS
            assert_sample(written, sample | {"episode": 2 * (number // STEPS)}, horizon=2)


# One of each loader.
LOADERS = [
    "rlds png",
    "hdf5 contiguous",
    "hdf5 padded jpeg",
    "hdf5 tiles",
    "hdf5 video as bytes",
    "hdf5 video as a value",
    "zarr 2, plain",
    "zarr zip",
    "zarr beside videos",
    "folder bmp",
    "folder npy",
    "folder npz",
    "folder video",
    "lerobot 2.1",
]


def assert_fails_and_shows_nothing_else(written, samples):
    where = rf"{written.camera} cannot be read at step \d of episode \d"
    with pytest.raises(rd.BadEpisode, match=f"at step {STEP} of episode {EPISODE}") as raised:
        samples[EPISODE * STEPS + STEP]
    assert (written.path if written.path.suffix == ".zarr" else written.file).name in str(raised.value)
    with pytest.raises(rd.BadEpisode, match=where):
        assert_epoch(written, samples, samples_in(samples.batches(2, workers=2)))


def test_a_picture_that_only_decoding_shows_to_be_broken_fails_its_own_step(tmp_path):
    written = FORMATS["folder bmp"](tmp_path / "in")
    cut_short(written.file)
    samples = written.open().samples()
    with pytest.raises(rd.BadEpisode, match=f"take_1.*at step {STEP} of episode {EPISODE}.*damaged image"):
        samples[EPISODE * STEPS + STEP]
    assert_sample(written, samples[EPISODE * STEPS + STEP + 1])


@pytest.mark.cases(3)
@pytest.mark.parametrize("name", LOADERS)
def test_a_file_that_changes_is_an_error_until_samples_are_made_again(name, tmp_path, in_format):
    written, other = FORMATS[name](tmp_path / "in", 3), in_format(name)

    def replaced(path):
        shutil.copyfile(other.file, tmp_path / "next")
        (tmp_path / "next").replace(path)

    data = written.open()
    samples = data.samples()
    assert_sample(written, samples[0])
    for change in (keeping_time(scrambled), cut_short, os.unlink, replaced):
        change(written.file)
        assert_fails_and_shows_nothing_else(written, samples)
    assert_sample(other, data.samples()[EPISODE * STEPS + STEP])


@pytest.mark.parametrize("name", ["hdf5 contiguous", "hdf5 tiles", "zarr 2, plain", "folder npy", "folder bmp"])
def test_other_pictures_with_the_same_size_and_time_are_an_error(name, tmp_path, in_format):
    written, other = FORMATS[name](tmp_path / "in", 3), in_format(name)
    samples = written.open().samples()
    assert written.file.stat().st_size == other.file.stat().st_size
    keeping_time(lambda path: shutil.copyfile(other.file, path))(written.file)
    assert_fails_and_shows_nothing_else(written, samples)
    assert_sample(other, written.open().samples()[EPISODE * STEPS + STEP])


@pytest.mark.parametrize("name", ["folder npy", "folder hdf5", "zarr 3", "raw bridge"])
def test_a_change_of_permissions_costs_only_a_new_index(name, tmp_path):
    written = FORMATS[name](tmp_path / "in")
    written.open().samples()
    written.file.chmod(0o400)
    assert_sample(written, written.open().samples()[EPISODE * STEPS + STEP])


def test_the_next_samples_of_a_merge_have_a_changed_video(tmp_path, in_format):
    written, other = FORMATS["lerobot 2.1"](tmp_path / "in", 3), in_format("lerobot 2.1")
    data = rd.merge(written.open(), other.open())
    data.samples()
    shutil.copyfile(other.file, written.file)
    assert_sample(other, data.samples()[EPISODE * STEPS + STEP])


def test_the_next_samples_have_a_changed_picture_in_a_folder_that_episodes_share(tmp_path):
    folders.write_pictures(tmp_path / "images", [f"{step}.jpg" for step in range(4)])
    for number in range(2):
        rows = [[step, step, f"images/{2 * number + step}.jpg"] for step in range(2)]
        folders.write_table(tmp_path / f"take_{number}/log.csv", ["q", "a", "image"], rows)
    inputs = rd.InputOptions(profile={"state": "s.log[q]", "action": "s.log[a]", "fps": 10})
    for shown in (3, 30):
        folders.write_picture(tmp_path / "images/3.jpg", folders.picture(shown))
        sample = rd.open_dataset(tmp_path, inputs=inputs).samples()[3]
        assert folders.numbers_of([sample["observation/log"]]) == [shown]


@pytest.mark.parametrize(
    "name", ["folder named by a column", "folder pickle a step", "lerobot 3.0 images", "raw bridge"]
)
def test_the_next_samples_have_a_changed_file(name, tmp_path, in_format):
    written, other = FORMATS[name](tmp_path / "in", 3), in_format(name)
    assert_sample(written, written.open().samples()[EPISODE * STEPS + STEP])
    shutil.copyfile(other.file, written.file)
    assert_sample(other, written.open().samples()[EPISODE * STEPS + STEP])


@pytest.mark.parametrize(
    ("name", "sidecar", "text"),
    [
        ("agilex raw", "expanded_instruction.json", '{{"instruction": "{}"}}'),
        ("folder png", "take_1/meta.json", '{{"task": "{}"}}'),
        ("raw bridge", "2023-04-19_09-18-15/raw/traj_group0/traj1/lang.txt", "{}"),
        ("lerobot 2.1", "meta/tasks.jsonl", "".join(f'{{{{"task_index": {n}, "task": "{{0}}"}}}}\n' for n in range(3))),
    ],
    ids=lambda value: value[:12],
)
def test_the_next_samples_have_a_changed_sidecar(name, sidecar, text, tmp_path):
    data = FORMATS[name](tmp_path / "in").open()
    for path in tmp_path.glob("in/*.hdf5"):
        with h5py.File(path, "r+") as file:
            del file["instruction"]
    data.samples()
    for task in ("Pour the tea", "Wipe the table"):
        folders.write(tmp_path / "in" / sidecar, text.format(task))
        assert data.samples()[EPISODE * STEPS]["task"] == task


@pytest.mark.parametrize("name", ["hdf5 contiguous", "hdf5 gzip", "hdf5 video as bytes", "folder hdf5"])
def test_an_hdf5_file_can_be_written_to_while_samples_exist(name, tmp_path):
    written = FORMATS[name](tmp_path / "in")
    samples = written.open().samples()
    batches = samples.batches(len(samples))
    assert_epoch(written, samples, samples_in([next(batches)]))
    with h5py.File(written.file, "r+") as file:
        file.attrs["note"] = "seen"
    assert_fails_and_shows_nothing_else(written, samples)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("name", ["hdf5 gzip", "hdf5 video as bytes", "zarr zip", "lerobot av1"])
def test_forked_processes_read_beside_their_parent(name, in_format):
    written = in_format(name)
    samples = written.open().samples(history=2)

    def read():
        assert_epoch(written, samples, at_random(samples))
        assert_epoch(written, samples, samples_in(samples.batches(2, workers=4)))

    read()  # so that they inherit whatever stays open
    children = [multiprocessing.get_context("fork").Process(target=read, daemon=True) for _ in range(2)]
    for child in children:
        child.start()
    read()
    for child in children:
        child.join(60)
        child.kill()
    assert [child.exitcode for child in children] == [0, 0]
