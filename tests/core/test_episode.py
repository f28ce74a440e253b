"""The episode as users make, index and change it."""

import numpy as np
import pytest

import robo_datasets as rd
from dummy_data.generate import film, jpeg
from robo_datasets.io.media import png
from tests.support.helpers import DUMMY, is_red, record

FRAMES = film(0, 0, 6, (24, 32))


@pytest.fixture
def episode():
    step = np.arange(6)
    flags = {"is_first": step == 0, "is_last": step == 5, "is_terminal": step == 5}
    arrays = {"action": np.float32(step[:, None] * [1, 10]), "observation/top": FRAMES}
    return rd.Episode.from_arrays(arrays | flags, task="Pour", metadata={"rig": {"id": 3}})


def test_what_it_offers(episode):
    assert (len(episode), episode.task, episode.metadata["rig/id"]) == (6, "Pour", 3)
    assert episode.keys() == ["action", "is_first", "is_last", "is_terminal", "language_instruction", "observation/top"]
    camera = episode["observation/top"]
    assert camera.shape == (6, 24, 32, 3) and "action" in episode and episode[2]["action"].tolist() == [2, 20]
    for index in (4, -1, slice(1, 3), (slice(None), slice(2, 5)), (1, 2, 3), (..., 0)):
        np.testing.assert_array_equal(camera[index], FRAMES[index])
    np.testing.assert_array_equal([step["observation/top"] for step in episode], FRAMES)
    with pytest.raises(KeyError, match="state; the keys are action, "):
        episode["state"]
    lines = [" ".join(line.split()) for line in repr(episode).splitlines()]
    assert lines[0] == "Episode: 6 steps, task 'Pour'" and "observation/top (6, 24, 32, 3) camera" in lines


@pytest.mark.parametrize(
    ("steps", "taken", "is_terminal"),
    [
        (slice(2, None), [2, 3, 4, 5], True),
        (slice(1, 4), [1, 2, 3], False),
        (slice(None, None, 2), [0, 2, 4], True),
        (slice(0, 5, 2), [0, 2, 4], False),
        (slice(None, None, -2), [5, 3, 1], False),
        ([1, 5], [1, 5], True),
        (np.arange(6) % 3 == 1, [1, 4], False),
    ],
)
def test_taking_steps_mends_the_flags(steps, taken, is_terminal, episode):
    part, others = episode[steps], [False] * (len(taken) - 1)
    assert part["action"][:, 0].tolist() == taken
    np.testing.assert_array_equal(np.asarray(part["observation/top"]), FRAMES[taken])
    flags = [part[key].tolist() for key in ("is_first", "is_last", "is_terminal")]
    assert flags == [[True, *others], [*others, True], [*others, is_terminal]]


def test_replace_adds_changes_and_removes_and_leaves_the_original(episode):
    changed = episode.replace({"force": [1.5] * 6, "observation/top": None}, task="Stir", metadata={"rig/id": None})
    assert (changed["force"].tolist(), changed.captions, "rig/id" in changed.metadata) == ([1.5] * 6, ["Stir"], False)
    assert not changed.cameras and episode.cameras and episode.task == "Pour"


def test_a_new_task_takes_the_place_of_every_wording():
    first = next(iter(rd.open_dataset(DUMMY / "droid")))
    assert len(first.captions) == 2 and first.replace(task="Stir").captions == ["Stir"]
    assert first.replace({"language_instruction": ["Stir"] * len(first)}).captions == ["Stir"]


@pytest.mark.parametrize("given", [list(FRAMES), list(map(jpeg, FRAMES)), list(map(png.encode, FRAMES))])
def test_cameras_in_every_form(given):
    camera = rd.Episode.from_arrays({"top": given})["top"]
    assert camera.shape == FRAMES.shape and is_red(camera)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.zeros((5, 2)), "x has 5 steps; expected 6, as in action"),
        ([[1], [1, 2]] * 3, r"x has steps of the shapes \(1,\), \(2,\); expected one shape"),
        (3.0, "x is a single float; expected one value per step"),
        ([None] * 6, "x holds a NoneType; expected only numbers, or only text"),
        ([1, "a"] * 3, "x holds a int; expected only numbers, or only text"),
        (np.zeros(6, complex), r"x is complex128 of shape \(6,\); expected numbers or text"),
        (FRAMES / 255, r"x is float64 of shape \(6, 24, 32, 3\); expected a uint8 array"),
        (FRAMES.transpose(0, 3, 1, 2), r"x is uint8 of shape \(6, 3, 24, 32\); expected a uint8 array"),
        ([b"junk"] * 6, "x: frame 0 is not a JPEG"),
    ],
)
def test_what_cannot_be_a_field_is_named(value, message):
    with pytest.raises(rd.BadEpisode, match=message):
        rd.Episode.from_arrays({"action": np.zeros((6, 2)), "x": value})


def test_a_camera_goes_on_when_the_loop_moves_on_but_not_in_another_file(tmp_path):
    episodes = iter(rd.open_dataset(record(tmp_path, 1, 2)))
    camera = next(episodes)["observation/cam_high"]
    expected, frames = np.asarray(camera), iter(camera)
    first = next(frames)
    next(episodes)
    np.testing.assert_array_equal([first, *frames], expected)
    record(tmp_path, 3, name="episode_1.hdf5")
    with pytest.raises(rd.BadEpisode, match="has changed or gone since"):
        camera[0]
