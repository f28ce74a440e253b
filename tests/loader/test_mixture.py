"""Unlike datasets, drawn by weight."""

import pickle
from collections import Counter

import numpy as np
import pytest

import robo_datasets as rd
from tests.support.sampling import ACTION, STATE, TOP, assert_same, filmed, numbered, of_episodes, of_lengths, row_of

WRIST = "observation/wrist"


@pytest.fixture(scope="module")
def parts():
    narrow = of_episodes([numbered(1, 6), numbered(2, 4)])
    wide = of_episodes([numbered(7, 30, width=3, camera="wrist", reward=np.ones(30), note=["Good"] * 30)])
    return [one.samples(horizon=2, history=2, normalize="std") for one in (narrow, wide)]


def drawn(samples):
    return Counter((int(one["dataset"]), int(one["episode"]), int(one["step"])) for one in samples)


def rows(batches):
    return [row_of(batch, row) for batch in batches for row in range(len(batch["step"]))]


def test_widths_and_absent_fields_are_padded_and_masked(parts):
    mixed = rd.mix(parts)
    assert len(mixed) == len(drawn(mixed)) == 40
    for sample in mixed:
        is_wide = bool(sample["dataset"])
        own = parts[is_wide][6 * sample["episode"] + sample["step"]]
        width, (seen, unseen) = 2 + is_wide, (WRIST, TOP) if is_wide else (TOP, WRIST)
        for key in (STATE, ACTION):
            assert sample[key].tolist() == np.pad(own[key], [(0, 0), (0, 3 - width)]).tolist()
            assert sample[f"{key}_mask"].tolist() == [True, True, is_wide]
        assert sample[seen].tolist() == own[seen].tolist()
        assert sample[unseen].shape == (2, 8, 8, 3)
        assert (sample[f"{seen}_mask"], sample[f"{unseen}_mask"], sample[unseen].any()) == (True, False, False)
        assert (sample["reward"], sample["reward_mask"], sample["note"]) == (is_wide, is_wide, "Good" * is_wide)
        assert (sample["task"], sample["action_is_pad"].tolist()) == (own["task"], own["action_is_pad"].tolist())


def test_each_part_is_normalised_by_its_own_statistics(parts):
    states = [(one["dataset"], one[STATE][-1, 0]) for one in rd.mix(parts)]
    for part in (0, 1):
        own = [value for number, value in states if number == part]
        np.testing.assert_allclose([np.mean(own), np.std(own)], [0, 1], atol=1e-5)


@pytest.mark.parametrize(
    ("weights", "counts"), [([3, 1], [90, 30]), ([0.25, 1], [10, 40]), (np.array([5, 12]), [12, 30])]
)
def test_an_epoch_has_the_shares_and_every_step(parts, weights, counts):
    mixed = rd.mix(parts, weights=weights)
    for found in (drawn(mixed), drawn(rows(mixed.batches(7, seed=3)))):
        assert len(found) == 40
        for part, count in enumerate(counts):
            times = [one for (number, *_), one in found.items() if number == part]
            assert sum(times) == count
            assert np.ptp(times) <= 1


def test_it_tells_its_fields_and_statistics(parts):
    mixed = rd.mix(parts)
    assert (mixed.fields[ACTION].shape, mixed.fields[WRIST].is_camera) == ((3,), True)
    assert [one[ACTION]["mean"][0] for one in mixed.statistics] == pytest.approx([-142.1, -714.5])


def test_any_stretch_of_numbers_has_the_shares(parts):
    mixed = rd.mix(parts, weights=[3, 1])
    assert 4 <= sum(mixed[number]["dataset"] for number in range(20)) <= 6


def test_a_weight_of_zero_keeps_the_keys(parts):
    mixed = rd.mix(parts, weights=[1, 0])
    assert {one[0] for one in drawn(mixed)} == {one[0] for one in drawn(rows(mixed.batches(4)))} == {0}
    assert mixed[0].keys() == rd.mix(parts)[0].keys()


def test_batches_hold_the_samples_of_videos_and_pictures(tmp_path):
    videos = rd.open_dataset(filmed(tmp_path / "out", [9, 14])).samples(horizon=2)
    mixed = pickle.loads(
        pickle.dumps(rd.mix([videos, of_episodes([numbered(3, 11, 4, "wrist")]).samples(horizon=2)], [5, 2]))
    )
    by_place = {next(iter(drawn([one]))): one for one in mixed}
    for seed in range(2):  # the second has the first one's memory
        count = 0
        for rank in range(2):
            for batch in mixed.batches(3, seed=seed, rank=rank, world=2):
                for sample in rows([batch]):
                    assert_same(sample, by_place[next(iter(drawn([sample])))])
                    count += 1
        assert count == len(mixed) == 39


def test_a_single_number_joins_a_vector():
    one, two = (of_episodes([numbered(0, 2, force=values)]).samples() for values in (np.ones(2), np.ones((2, 2))))
    found = {int(one["dataset"]): (one["force"].tolist(), one["force_mask"].tolist()) for one in rd.mix([one, two])}
    assert found == {0: ([1, 0], [True, False]), 1: ([1, 1], [True, True])}


def test_what_cannot_be_mixed_is_refused(parts):
    plain = of_lengths(3).samples()
    for arguments, cause in (
        ([[of_lengths(3)]], "mix takes a list of samples"),
        ([[]], "mix takes a list of samples"),
        ([[plain, parts[0]]], r"the same horizon, and these have \[None, 2\]"),
        ([[plain, of_lengths(3).map(rd.Resize(4, 4)).samples()]], r"top is 4x4x3 uint8 in dataset 1.*rd\.Resize"),
        ([parts, [1]], "weights needs 2 numbers"),
        ([parts, [0, 0]], "weights needs 2 numbers"),
        ([parts, [1, -1]], "weights needs 2 numbers"),
        ([parts, [1, np.nan]], "weights needs 2 numbers"),
        ([parts, [1, 1e-12]], "Raise the smallest weight"),
    ):
        with pytest.raises(rd.ConversionError, match=cause):
            rd.mix(*arguments)
