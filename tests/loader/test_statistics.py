"""Normalising, relative chunks, and the way back from both."""

import json

import numpy as np
import pytest

import robo_datasets as rd
from robo_datasets.loader import measuring
from tests.support.helpers import DUMMY
from tests.support.sampling import ACTION, STATE, of_episodes, of_lengths
from tests.support.spaces import QUARTER, declared, gripper, hand, joints

RANDOM = np.random.default_rng(0)
WALKS = [RANDOM.normal(size=(steps, 3)).cumsum(axis=0).astype(np.float32) for steps in (50, 7, 131, 20)]


def with_actions(actions, names=None, **inputs):
    episodes = [rd.Episode.from_arrays({ACTION: one, STATE: 2 * one}, names=names) for one in actions]
    return of_episodes(episodes, **inputs)


def all_of(samples, key=ACTION):
    return np.array([one[key] for one in samples])


def test_statistics_are_those_of_numpy_over_all_steps(monkeypatch):
    monkeypatch.setattr(measuring, "_ROWS_AT_ONCE", 16)
    statistics, values = with_actions(WALKS).samples(horizon=9).statistics, np.float64(np.concatenate(WALKS))
    assert set(statistics) == {ACTION, STATE}
    expected = {"mean": values.mean(0), "std": values.std(0), "min": values.min(0), "max": values.max(0)}
    expected |= {"q01": np.quantile(values, 0.01, axis=0), "q99": np.quantile(values, 0.99, axis=0), "count": [208] * 3}
    for name, value in expected.items():
        np.testing.assert_allclose(statistics[ACTION][name], value, rtol=1e-12)


def test_both_methods_and_their_inverses():
    values = np.float64(np.concatenate(WALKS))
    low, high = np.quantile(values, [0.01, 0.99], axis=0)
    by_hand = {"std": (values - values.mean(0)) / values.std(0), "quantile": 2 * (values - low) / (high - low) - 1}
    for method, expected in by_hand.items():
        samples = with_actions(WALKS).samples(normalize=method)
        assert all_of(samples).dtype == np.float32
        np.testing.assert_allclose(all_of(samples), expected, atol=1e-6)
        np.testing.assert_allclose(all_of(samples, STATE), expected, atol=1e-6)
        np.testing.assert_allclose(samples.statistics.to_actions(all_of(samples)), values, atol=1e-5)
        np.testing.assert_allclose(samples.statistics.unnormalize(STATE, expected), 2 * values, atol=1e-9)


def test_only_what_a_policy_reads_or_predicts_is_normalised():
    ticks, ramp = np.int16([[0], [2000], [4000]]), np.float32([1, 2, 3])
    arrays = {ACTION: ticks, "observation/mode": np.int64(ramp), "observation/force": [1, np.nan, 3], "reward": ramp}
    samples = of_episodes([rd.Episode.from_arrays(arrays)]).samples(normalize="std")
    np.testing.assert_allclose(all_of(samples)[:, 0], np.array([-1, 0, 1]) * 1.5**0.5, rtol=1e-6)
    np.testing.assert_array_equal(all_of(samples, "observation/force"), [-1, np.nan, 1])
    assert all_of(samples, "observation/mode").tolist() == all_of(samples, "reward").tolist() == [1, 2, 3]


def rarely(noise, steps=slice(500, 505), level=1):
    values = np.random.default_rng(1).normal(0, [1, noise], (2000, 2))
    values[steps, 1] += level
    return values.astype(np.float32)


@pytest.mark.cases(1)
@pytest.mark.parametrize(
    ("actions", "names"),
    [
        (rarely(0), None),
        (rarely(0, steps=slice(500, 501)), None),
        (rarely(0.003), None),
        (rarely(0.05), {ACTION: ["elbow", "gripper"]}),
    ],
)
def test_a_gripper_that_rarely_moves_keeps_a_usable_scale(actions, names):
    by_quantiles = all_of(with_actions([actions], names).samples(normalize="quantile"))
    np.testing.assert_allclose([by_quantiles[:, 1].min(), by_quantiles[:, 1].max()], [-1, 1], atol=1e-6)
    np.testing.assert_allclose(np.quantile(by_quantiles[:, 0], [0.01, 0.99]), [-1, 1], atol=1e-6)
    assert 5 < all_of(with_actions([actions], names).samples(normalize="std"))[:, 1].max() <= 20


def test_a_glitch_does_not_squeeze_a_joint():
    found = with_actions([rarely(1, steps=[70, 900], level=300)]).samples().statistics[ACTION]
    assert found["high"][1] == found["q99"][1] < 3


@pytest.mark.parametrize("method", ["std", "quantile"])
def test_a_value_that_never_changes_becomes_zero(method):
    still = np.float32([[0, 5, 0.3], [0, 5, np.nextafter(np.float32(0.3), 1)]])
    np.testing.assert_allclose(all_of(with_actions([still]).samples(normalize=method)), 0, atol=1e-6)


def test_statistics_come_from_training_episodes_only():
    data = with_actions(WALKS, val_fraction=0.25)
    sides = data.table()["split"].to_pylist()
    train, val = (
        np.concatenate([one for one, side in zip(WALKS, sides, strict=True) if side == own]) for own in ("train", "val")
    )
    held_out_alone = with_actions(WALKS, val_fraction=0.25, split="val").samples(normalize="std")
    for samples in (data.samples(normalize="std", split="val"), held_out_alone):
        np.testing.assert_allclose(all_of(samples), (val - train.mean(0)) / train.std(0), atol=1e-4)
    assert data.samples(normalize="std", split="all").statistics == held_out_alone.statistics
    with pytest.raises(
        rd.ConversionError, match=r"all validation episodes\. Give those that the policy was trained with"
    ):
        data[[sides.index("val")]].samples(normalize="std")


def test_a_stored_split_is_held_out_too(built):
    def statistics(split):
        return rd.open_dataset("bridge_numpy", data_dir=built, inputs=rd.InputOptions(split=split)).samples().statistics

    assert statistics("val") == statistics("all") == statistics("train")


def test_saved_statistics_serve_other_samples(tmp_path):
    train = with_actions(WALKS[:2]).samples(normalize="quantile")
    train.statistics.save(file := tmp_path / "run/statistics.json")
    assert rd.Statistics.load(file) == train.statistics
    for given in (file, str(file), train.statistics):
        found = all_of(with_actions(WALKS[2:3]).samples(statistics=given))
        np.testing.assert_array_equal(found, train.statistics.normalize(ACTION, WALKS[2]))
    by_std = with_actions(WALKS[:2]).samples(normalize="std", statistics=file)
    np.testing.assert_allclose(all_of(by_std).std(axis=0), 1, atol=1e-5)
    with pytest.raises(
        rd.ConversionError, match=r"action has the shape \(2,\) in these samples, and the statistics have"
    ):
        of_lengths(3).samples(statistics=file)
    with pytest.raises(
        rd.ConversionError, match=r"action has the shape \(3,\) at each step, and these values have \(4, 1\)"
    ):
        train.statistics.to_actions(np.zeros((4, 1)))


def test_a_file_of_the_first_format_opens(tmp_path):
    values = {
        "mean": 2,
        "std": 4,
        "min": -9,
        "max": 9,
        "q01": -6,
        "q99": 8,
        "low": -6,
        "high": 8,
        "spread": 4,
        "count": 7,
    }
    space = [{"kind": "joints", "size": 1}]
    relative = {
        "state_key": STATE,
        "action_key": ACTION,
        "state": space,
        "action": space,
        "chunk": [space[0] | {"mode": "delta"}],
    }
    fields = {key: {name: [value] for name, value in values.items()} for key in (STATE, ACTION)}
    stored = {"format": 1, "normalize": "quantile", "relative": relative, "fields": fields}
    (file := tmp_path / "statistics.json").write_text(json.dumps(stored))
    assert rd.Statistics.load(file).to_actions([[-1], [1]], [100]).tolist() == [[94], [108]]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda stored: "{", "is not valid JSON"),
        (lambda stored: json.dumps(stored["fields"]), "it lacks 'format'"),
        (lambda stored: json.dumps(stored | {"format": 2}), "newer robo_datasets"),
        (lambda stored: json.dumps(stored | {"normalize": "minmax"}), "normalize 'minmax'"),
        (lambda stored: json.dumps(stored).replace('"spread": [', '"spread": [1, '), "differ in length"),
        (lambda stored: json.dumps(stored).replace('"spread": [', '"spread": [-'), "each spread above 0"),
    ],
)
def test_a_wrong_file_is_refused(tmp_path, change, cause):
    (file := tmp_path / "statistics.json").write_text(change(of_lengths(3).samples().statistics.to_json()))
    with pytest.raises(rd.ConversionError, match=f"^{file} .*{cause}"):
        rd.Statistics.load(file)


def with_spaces(state, action, space, action_space=None):
    episode = rd.Episode.from_arrays({STATE: np.float32(state), ACTION: np.float32(action)})
    return of_episodes([episode], profile=declared(space, action_space or space))


def test_a_relative_chunk_is_against_the_state_of_its_own_step():
    data = with_spaces([[0, 1], [10, 1], [30, 0]], [[11, 1], [32, 0], [33, 0]], [joints(1), gripper()])
    samples = data.samples(horizon=2, history=2, relative=True)
    assert all_of(samples).tolist() == [[[11, 1], [32, 0]], [[22, 0], [23, 0]], [[3, 0], [3, 0]]]
    assert samples.statistics[ACTION]["mean"].tolist() == [(11 + 32 + 22 + 23 + 3) / 5, 1 / 5]  # without the padding
    mapped = data.map(lambda one: one.replace({"force": np.zeros(3)})).samples(horizon=2, relative=True)
    assert all_of(mapped).tolist() == all_of(samples).tolist()


def test_rotations_are_composed():
    """The hand points along y. Its target is 1 further along y, and turned by a further quarter about the hand's x."""
    state, target = [1, 0, 0, 0, 0, QUARTER, 1], [1, 1, 0, QUARTER, 0, QUARTER, 0]
    data = with_spaces([state, target], [target, target], hand("euler"))
    in_hand = data.samples(horizon=2, relative="hand_delta")[0][ACTION]
    np.testing.assert_allclose(in_hand, [[1, 0, 0, QUARTER, 0, 0, 0]] * 2, atol=1e-6)
    data = with_spaces([state, target], [target, target], hand("euler")).map(rd.ToRotation("rotvec"))
    np.testing.assert_allclose(data.samples(relative=True)[0][ACTION], [0, 1, 0, 0, QUARTER, 0, 0], atol=1e-6)


@pytest.mark.parametrize("name", ["agilex", "droid"])
def test_a_saved_file_turns_relative_chunks_into_the_recorded_actions(name, tmp_path):
    profile = {"state": "o.cartesian_position o.gripper_position", "action": "a"}
    data = rd.open_dataset(DUMMY / name, inputs=rd.InputOptions(profile=profile if name == "droid" else None))
    samples, plain = data.samples(4, normalize="quantile", relative=True), data.samples(4)
    samples.statistics.save(tmp_path / "statistics.json")
    statistics = rd.Statistics.load(tmp_path / "statistics.json")
    states = all_of(plain, statistics.relative.state_key)
    np.testing.assert_allclose(statistics.to_actions(all_of(samples), states), all_of(plain), atol=1e-5)
    np.testing.assert_allclose(statistics.to_actions(samples[5][ACTION], states[5]), plain[5][ACTION], atol=1e-5)
    with pytest.raises(rd.ConversionError, match="give the current observation/"):
        statistics.to_actions(samples[0][ACTION])
    with pytest.raises(rd.ConversionError, match="the statistics are of relative chunks"):
        data.samples(4, statistics=statistics)


@pytest.mark.parametrize(
    ("data", "way_out"),
    [
        (lambda: with_actions(WALKS), '"action_space"'),
        (lambda: rd.open_dataset(DUMMY / "droid"), r"rd\.Profile\(\)"),
        (lambda: with_spaces([[0]], [[1]], [joints(1)], [joints(1, mode="delta")]), r'ToActions\("absolute"\)'),
        (
            lambda: with_spaces([[0], [1]], [[1], [2]], [joints(1)]).map(
                lambda one: one.replace({ACTION: one[ACTION] * 9})
            ),
            "action_space",
        ),
    ],
)
def test_relative_chunks_are_refused_with_the_way_out(data, way_out):
    with pytest.raises(rd.ConversionError, match=way_out):
        data().samples(horizon=2, relative=True)


@pytest.mark.parametrize("normalize", [None, "std"])
def test_a_rotation_that_is_none_names_its_episode(normalize):
    pose = [0, 0, 0, 0, 0, 0, 1, 1]
    data = with_spaces([pose, pose], [pose, [0] * 8], hand("xyzw"))
    with pytest.raises(rd.ConversionError, match="episode 0: the values in the format xyzw are not a rotation"):
        list(data.samples(horizon=2, normalize=normalize, relative=True).batches(2))
