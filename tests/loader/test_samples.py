"""What a sample holds, worked out by hand."""

import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor

import h5py
import numpy as np
import pytest

import robo_datasets as rd
from tests.support.helpers import DUMMY, QUICK, record
from tests.support.sampling import ACTION, STATE, TOP, assert_same, numbered, of_episodes, of_lengths


def test_chunks_and_histories_stay_inside_their_episode():
    samples = of_lengths(4, 3).samples(horizon=3, history=3)
    assert len(samples) == 7
    expected = [  # the states, the actions without their sign, and both paddings
        ([0, 0, 0], [0, 1, 2], [1, 1, 0], [0, 0, 0]),
        ([0, 0, 1], [1, 2, 3], [1, 0, 0], [0, 0, 0]),
        ([0, 1, 2], [2, 3, 3], [0, 0, 0], [0, 0, 1]),
        ([1, 2, 3], [3, 3, 3], [0, 0, 0], [0, 1, 1]),
        ([100, 100, 100], [100, 101, 102], [1, 1, 0], [0, 0, 0]),
        ([100, 100, 101], [101, 102, 102], [1, 0, 0], [0, 0, 1]),
        ([100, 101, 102], [102, 102, 102], [0, 0, 0], [0, 1, 1]),
    ]
    for sample, (states, actions, before, after) in zip(samples, expected, strict=True):
        episode, step = divmod(states[-1], 100)
        assert sample[STATE].tolist() == [[one, one] for one in states]
        assert sample[ACTION].tolist() == [[-one, -one] for one in actions]
        assert sample[TOP][:, 0, 0].tolist() == [[episode, one % 100, 0] for one in states]
        assert (sample["observation_is_pad"].tolist(), sample["action_is_pad"].tolist()) == (before, after)
        assert (sample["episode"], sample["step"], sample["task"]) == (episode, step, f"Task {episode}")
    assert_same(samples[-1], samples[6])
    with pytest.raises(IndexError, match="there are 7 samples"):
        samples[7]


def test_without_a_horizon_or_a_history_there_is_no_such_axis():
    sample = of_lengths(4).samples()[2]
    assert {key: np.shape(value) for key, value in sample.items()} == {
        ACTION: (2,),
        STATE: (2,),
        TOP: (8, 8, 3),
        **dict.fromkeys(["language_instruction", "task", "episode", "step"], ()),
    }
    assert sample[TOP].dtype == np.uint8
    assert of_lengths(4).samples(horizon=1, history=1)[2][TOP].shape == (1, 8, 8, 3)


def test_each_field_has_its_role_by_its_key():
    steps = np.arange(4)
    arrays = {
        "base_action": np.float64(steps)[:, None],
        "action_dict/gripper": np.float32(steps),
        "observation/last_action": np.float32(steps),
        "observation/note": [f"note {step}" for step in steps],
        "reward": np.float32(steps),
        "step": 10 * steps,
        "language_instruction": ["Reach", "Reach", "Lift", "Lift"],
    }
    samples = of_episodes([rd.Episode.from_arrays(arrays)]).samples(horizon=2, history=2)
    sample = samples[2]
    assert {key: np.asarray(value).tolist() for key, value in sample.items() if "pad" not in key} == {
        "base_action": [[2], [3]],
        "action_dict/gripper": [2, 3],
        "observation/last_action": [1, 2],
        "observation/note": "note 2",
        "reward": 2,
        "raw/step": 20,
        "language_instruction": "Lift",
        "task": "Lift",
        "episode": 0,
        "step": 2,
    }
    assert sample["base_action"].dtype == samples.fields["base_action"].dtype == "float64"


def test_a_sample_may_be_changed_in_place():
    samples = of_lengths(3).samples(horizon=2)
    before = pickle.loads(pickle.dumps(samples[1]))
    for value in samples[1].values():
        if isinstance(value, np.ndarray):
            assert value.flags.c_contiguous
            value[...] = 1
    assert_same(samples[1], before)


def test_functions_and_edits_apply():
    def cropped(episode):
        return episode.replace(
            {"observation/cam_high": episode["observation/cam_high"][:, :20], "force": np.ones(len(episode))}
        )

    data = rd.open_dataset(DUMMY / "agilex").filter(lambda one: len(one) > 11).map(cropped).map(rd.Resample(12.5))
    samples, episodes = data.samples(), list(data)
    assert len(samples) == sum(map(len, episodes)) == 13
    for sample in samples:
        step = episodes[sample["episode"]][int(sample["step"])]
        assert_same({key: sample[key] for key in step}, step)
    assert samples[0]["observation/cam_high"].shape == (20, 64, 3)


@pytest.mark.parametrize("is_built", [False, True])
def test_a_field_that_some_episodes_lack_is_masked(tmp_path, is_built):
    record(tmp_path / "raw", 0)
    with h5py.File(record(tmp_path / "raw", 1) / "episode_1.hdf5", "r+") as file:
        del file["observations/effort"]
    data = rd.open_dataset(tmp_path / "raw")
    if is_built:  # which fills it with zeros
        rd.build("agilex", tmp_path / "raw", data_dir=tmp_path, run=QUICK)
        data = rd.open_dataset("agilex_rdt", data_dir=tmp_path)
        data = data[np.argsort(data.table()["source"].to_pylist())]
    samples, effort = data.samples(normalize="std"), data[0]["observation/effort"]
    assert samples[0]["observation/effort_mask"].tolist() == [True] * 14
    assert samples[-1]["observation/effort_mask"].tolist() == [False] * 14
    assert samples[-1]["observation/effort"].tolist() == [0] * 14
    np.testing.assert_allclose(samples.statistics["observation/effort"]["mean"], effort.mean(axis=0), atol=1e-6)


def test_a_sound_episode_that_is_unlike_most_is_refused():
    data = of_episodes([numbered(0, 2), numbered(1, 3, width=3), numbered(2, 2)])
    cause = "action is 3 float32 where most episodes have 2 float32"
    with pytest.raises(rd.ConversionError, match=f"^1 of the 3 episodes .* such as 1: {cause}"):
        data.samples()
    assert len(rd.mix([data[[0, 2]].samples(), data[[1]].samples()])) == 7


def test_an_episode_that_cannot_be_trained_on_is_named():
    odd, cause = numbered(1, 3, action=np.float32([[0, 0], [np.nan, 0], [0, 0]])), "action holds NaN at step 1"
    data = of_episodes([numbered(0, 2), odd, numbered(2, 2)])
    with pytest.warns(UserWarning, match=f"1 gives no samples: {cause}") as caught:
        samples = data.samples()
    assert [one.filename for one in caught] == [__file__]
    assert [one.source for one in data.failed] == ["1"]
    assert [int(one["episode"]) for one in samples] == [0, 0, 2, 2]
    assert data[2][STATE][0, 0] == samples[2][STATE][0] == 200


def test_chunks_need_one_rate():
    data = of_lengths(4, 4, 4).map(lambda one: one[::2] if one.task == "Task 1" else one)
    assert len(data.samples()) == 10
    with pytest.raises(rd.ConversionError, match="is at 5 fps, unlike most episodes"):
        data.samples(horizon=2)
    assert len(data.filter(lambda one: one.fps == 10).samples(horizon=2)) == 8
    assert len(of_lengths(4, 4).map(lambda one: one[::2]).samples(horizon=2)) == 4


@pytest.mark.parametrize("arguments", [{"horizon": 2}, {"normalize": "std"}])
def test_series_of_unknown_roles_need_a_profile(arguments):
    data = of_episodes([rd.Episode.from_arrays({"command": np.ones((3, 2))})])
    assert len(data.samples()) == 3
    with pytest.raises(rd.ConversionError, match=r"has no action .* its fields are command\. .*profile=FILE"):
        data.samples(**arguments)


def test_no_episode_left_is_refused_with_the_causes():
    with pytest.raises(rd.ConversionError, match=r"no episode .* is left .*; 2 filtered: left out by filter"):
        of_lengths(2, 3).filter(lambda one: False).samples()


def test_held_out_episodes_stay_out_unless_they_are_asked_for(built):
    for data in (of_lengths(2, 3, 4, 5, val_fraction=0.25), rd.open_dataset("bridge_numpy", data_dir=built)):
        splits = data.table()["split"].to_pylist()
        for asked, expected in ((None, {"train"}), ("val", {"val"}), ("all", {"train", "val"})):
            found = {int(one["episode"]) for one in data.samples(split=asked)}
            assert found == {number for number, split in enumerate(splits) if split in expected}
    with pytest.raises(rd.ConversionError, match=r"they are in train\. InputOptions\(val_fraction"):
        of_lengths(2).samples(split="val")


@pytest.mark.parametrize(
    "arguments",
    [{"horizon": 0}, {"horizon": 2.5}, {"history": -1}, {"history": 10**9}, {"normalize": True}, {"relative": "yes"}],
)
def test_wrong_arguments_are_refused_before_reading(arguments):
    with pytest.raises(rd.ConversionError, match=f"^{next(iter(arguments))} (must|is)"):
        rd.from_episodes([0], lambda _: pytest.fail("it was read")).samples(**arguments)


def test_the_pickle_does_not_grow_with_the_data():
    small, large = (len(pickle.dumps(of_lengths(*[steps] * steps).samples(4, 2, "std"))) for steps in (2, 60))
    assert large < 1.05 * small < 5000


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning", "ignore:.*fork:RuntimeWarning")
def test_workers_give_the_same_samples(method):
    samples = rd.open_dataset(DUMMY / "droid").map(lambda one: one[1:]).samples(4, 2, "quantile")
    expected = [samples[3], samples[30]]
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        for found, one in zip(pool.map(samples.__getitem__, [3, 30]), expected, strict=True):
            assert_same(found, one)


def test_no_training_library_is_imported():
    code = f"""
import sys, robo_datasets as rd
parts = [rd.open_dataset({str(DUMMY)!r} + name).samples(4, normalize="std") for name in ("/agilex", "/droid")]
print(len(list(rd.mix(parts).batches(9))), {{"torch", "tensorflow", "tensorflow_datasets", "jax"}} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "9 set()\n"
