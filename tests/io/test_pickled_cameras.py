"""An episode of any format can be sent to another process. Frames that have a place in a file stay there."""

import pickle

import numpy as np
import pytest

import robo_datasets as rd
from tests.support.formats import CAMERA, EPISODE, FORMATS


def sent(value):
    return pickle.loads(pickle.dumps(value))


@pytest.mark.cases(7)
@pytest.mark.parametrize("name", FORMATS)
def test_an_episode_survives_and_is_small_where_its_frames_have_a_place(name, in_format):
    written = in_format(name)
    _, episode, _ = written.open()
    frames, camera = written.takes[EPISODE][written.camera], sent(sent(episode))[written.camera]
    assert written.shows(np.asarray(camera), frames) and written.shows(np.asarray(camera[[4, 1, 1]]), frames[[4, 1, 1]])
    assert np.array_equal(sent(episode)["action"], episode["action"])
    assert written.is_copied or len(pickle.dumps(camera)) < (
        15_000 if "depth video" in name else 2500
    )  # with its scale


@pytest.mark.cases(15)
@pytest.mark.parametrize("name", ["rlds png", "hdf5 chunked", "hdf5 gzip", "zarr 2", "folder video", "folder npz"])
@pytest.mark.parametrize("steps", [slice(2, 5), slice(None, None, -2), slice(1, None, 3), [5, 0, 0], slice(0)], ids=str)
def test_any_choice_of_frames_survives(name, steps, in_format):
    written = in_format(name)
    _, episode, _ = written.open()
    assert written.shows(np.asarray(sent(episode[CAMERA][steps])), written.takes[EPISODE][CAMERA][steps])


@pytest.mark.parametrize("name", ["hdf5 contiguous", "hdf5 video as a row", "zarr zip", "folder png", "folder video"])
def test_a_file_that_goes_before_or_after_the_sending_fails_only_the_pictures(name, tmp_path):
    written = FORMATS[name](tmp_path / "in")
    _, episode, _ = written.open()
    before = sent(episode)
    written.file.unlink()
    for one in (before, sent(episode)):
        assert np.array_equal(one["action"], written.takes[EPISODE]["action"])
        with pytest.raises(rd.BadEpisode, match=written.file.name):
            np.asarray(one[CAMERA])
