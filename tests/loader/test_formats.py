"""Samples of every format equal the arrays that were written, and their pictures are read where the manual says."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

import robo_datasets as rd
from dummy_data.generate import bridge_trajectory, write_npy
from tests.support import bag_profiles, bags, formats
from tests.support.bucket_server import Bucket
from tests.support.formats import CAMERA, FORMATS, STATE, assert_epoch, at_random, samples_in

pytestmark = pytest.mark.filterwarnings("ignore:--resample 25 repeats steps")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ROBO_DATASETS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def has_copies(cache):
    return any(cache.rglob("*.frames"))


def assert_all_ways(written, data, takes=None):
    samples = data.samples(horizon=4, history=2)
    assert not data.failed and samples.fields[written.camera].is_camera
    assert_epoch(written, samples, at_random(samples), takes)
    assert_epoch(written, samples, samples_in(samples.batches(5, workers=4)), takes)


@pytest.mark.cases(36)
@pytest.mark.parametrize("name", FORMATS)
def test_samples_are_what_was_written(name, in_format, cache):
    written = in_format(name)
    assert_all_ways(written, written.open())
    assert has_copies(cache) == written.is_copied


def test_a_merge_reads_each_input_in_its_place(tmp_path, in_format, cache):
    parts = [in_format("hdf5 gzip"), FORMATS["folder npy"](tmp_path / "more", 3)]
    assert_all_ways(parts[0], rd.merge(*(part.open() for part in parts)), parts[0].takes + parts[1].takes)
    assert not has_copies(cache)


@pytest.mark.parametrize("form", ["load", "generator"])
@pytest.mark.parametrize("stored", [np.asarray, formats.files_of("PNG")], ids=["arrays", "files"])
def test_a_users_own_episodes_are_copied(form, stored, in_format, cache):
    written = in_format("folder png")

    def load(number):
        take = written.takes[number]
        return rd.Episode.from_arrays(take | {CAMERA: stored(take[CAMERA])}, task="Pour")

    given = (range(3), load) if form == "load" else (map(load, range(3)),)
    assert_all_ways(written, rd.from_episodes(*given, fps=10))
    assert has_copies(cache)


def test_only_the_pictures_that_a_function_makes_are_copied(in_format, cache):
    written = in_format("hdf5 contiguous")
    assert_all_ways(written, written.open().map(lambda episode: episode))
    assert not has_copies(cache)
    inverted = written.open().map(lambda one: rd.Episode.from_arrays({**one.columns, CAMERA: ~np.asarray(one[CAMERA])}))
    assert_all_ways(written, inverted, [take | {CAMERA: ~take[CAMERA]} for take in written.takes])
    assert has_copies(cache)


EDITS = {
    "stretch": {"resize": "20x20"},
    "pad": {"resize": "20x20", "fit": "pad"},
    "crop": {"resize": "20x20", "fit": "crop"},
    "slower": {"resample": 4, "actions": "absolute"},
    "faster": {"resample": 25, "actions": "absolute"},
    "trim": {"trim": "both", "motion_threshold": 0.15},
    "cut": {"cut": "1=1:3,4:"},
}


def assert_as_iterated(data):
    episodes = [{key: np.asarray(one) for key, one in episode.cameras.items()} for episode in data]
    samples = data.samples(history=2)
    assert len(samples) == sum(map(len, data)) and not data.failed and all(episodes)
    for sample in (*at_random(samples), *samples_in(samples.batches(7, workers=1))):
        for key, frames in episodes[sample["episode"]].items():
            assert np.array_equal(sample[key], frames[[max(sample["step"] - 1, 0), sample["step"]]])


@pytest.mark.grid
@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("name", ["hdf5 swapped jpeg", "hdf5 gzip", "rlds float depth", "lerobot b-frames"])
def test_edited_pictures_are_those_of_the_episode_and_stay_in_place(name, edit, in_format, cache):
    assert_as_iterated(in_format(name).open(**EDITS[edit]))
    assert not has_copies(cache)


@pytest.mark.parametrize("name", ["zarr 2", "folder video", "folder jpeg", "folder npz, compressed"])
def test_all_edits_at_once(name, in_format, cache):
    written = in_format(name)
    assert_as_iterated(written.open(**EDITS["pad"] | EDITS["faster"] | EDITS["cut"]))
    assert has_copies(cache) == written.is_copied


@pytest.mark.parametrize(("flip", "axes"), [("vertical", 1), ("180", (1, 2))])
@pytest.mark.parametrize("name", ["hdf5 swapped", "folder video"])
def test_flipped_pictures(name, flip, axes, in_format, cache):
    written = in_format(name)
    data = written.open(profile=written.inputs["profile"] | {"flip": {"image": flip}})
    assert_all_ways(written, data, [take | {CAMERA: np.flip(take[CAMERA], axes)} for take in written.takes])
    assert not has_copies(cache)


def test_bridges_own_files_are_refused_with_the_export_to_make(tmp_path):
    write_npy(tmp_path / "in/train/out.npy", [bridge_trajectory(0), bridge_trajectory(1)])
    data = rd.open_dataset(tmp_path / "in")
    with pytest.raises(rd.ConversionError, match=f"cannot be read without.*export lerobot {tmp_path}/in OUT"):
        data.samples()
    assert len(data) == data.table().num_rows == 2 and data[1][STATE].shape == (6, 7)


def test_a_bag_gives_samples_only_without_cameras(tmp_path):
    bags.write(tmp_path / "blind/take", bag_profiles.arm(300))
    bags.write(tmp_path / "seeing/take", bag_profiles.arm(300) + bag_profiles.pictures(range(0, 301, 100)))
    seeing = bag_profiles.opened(tmp_path / "seeing")
    with pytest.raises(rd.ConversionError, match=r"cannot be read without.*export lerobot.*take the cameras out"):
        seeing.samples()
    for data in (bag_profiles.opened(tmp_path / "blind"), seeing.map(lambda one: replace(one, cameras={}))):
        sample = data.samples(horizon=3)[2]
        assert (sample[STATE].tolist(), sample["action"].tolist()) == ([200], [[200], [300], [300]])


def test_a_bucket_is_refused_but_its_episodes_can_be_counted_and_sent(in_format, monkeypatch):
    with Bucket() as bucket:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", bucket.url)
        for number, name in enumerate(["hdf5 video as bytes", "hdf5 video as a value"]):
            written = in_format(name)
            bucket.upload(written.path, f"samples_{number}")
            data = replace(written, path=f"gs://lab/samples_{number}").open()
            with pytest.raises(rd.ConversionError, match=r"is not on this machine.*Download it.*export lerobot"):
                data.samples()
            sent = pickle.loads(pickle.dumps(data[1]))
            assert len(data) == 3 and written.shows(np.asarray(sent[CAMERA]), written.takes[1][CAMERA])
