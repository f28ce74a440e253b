"""An epoch: its order, its ranks, resuming it, and its memory."""

import gc
import threading
import tracemalloc
from collections import Counter
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import robo_datasets as rd
from robo_datasets.loader.order import Order, runs_of
from tests.support.sampling import ACTION, TOP, assert_same, filmed, of_lengths, places, row_of

LENGTHS = [13, 1, 9, 22, 6, 16]


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    return rd.open_dataset(filmed(tmp_path_factory.mktemp("videos") / "out", LENGTHS))


def order_of(group_starts, size, fitting=8, start=0, **arguments):
    arguments = {"seed": 0, "rank": 0, "world": 1, "drop_last": False} | arguments
    order = Order(lambda longest, _: runs_of(group_starts, longest), len(group_starts), size, fitting, **arguments)
    batches = []
    for window in order.windows(start):
        for place, slots in window.runs:  # each step of a run goes where its place is
            for step, (batch, row) in enumerate(slots):
                assert batch < start or window.places[batch][row] == place + step
        batches += [one.tolist() for one in window.places.values()]
    assert len(batches) == len(order) - start
    return batches


@given(st.lists(st.booleans(), min_size=9, max_size=150), st.integers(2, 20), st.integers(1, 4), st.integers(0, 12))
def test_ranks_share_every_step_once_in_equally_many_batches(starts, size, world, fitting):
    starts = np.array([True, *starts])
    try:
        ranks = [order_of(starts, size, fitting, rank=rank, world=world) for rank in range(world)]
    except rd.ConversionError:
        assert len(starts) < 2 * world
        return
    assert sorted(place for rank in ranks for batch in rank for place in batch) == list(range(len(starts)))
    assert len(set(map(len, ranks))) == 1
    assert np.ptp([sum(map(len, rank)) for rank in ranks]) <= 1
    assert all(len(batch) == size for rank in ranks for batch in rank[:-2])
    assert all(0 < len(batch) <= size for rank in ranks for batch in rank)
    start = fitting % (len(ranks[0]) + 1)
    assert order_of(starts, size, fitting, start, world=world) == ranks[0][start:]


def test_drop_last_gives_full_batches_only():
    ranks = [order_of(np.ones(23, bool), 3, rank=rank, world=3, drop_last=True) for rank in range(3)]
    assert [list(map(len, rank)) for rank in ranks] == [[3, 3]] * 3
    assert len({place for rank in ranks for batch in rank for place in batch}) == 18
    with pytest.raises(rd.ConversionError, match="pass drop_last=True"):
        order_of(np.ones(23, bool), 1, world=3)


@pytest.mark.cases(2)
@pytest.mark.parametrize(("episodes", "gop", "fitting"), [(44, 4, 8), (2000, 4, 0), (2000, 2, 4), (2000, 250, 32)])
def test_batches_mix_as_a_global_shuffle_does(episodes, gop, fitting):
    lengths = np.random.default_rng(0).integers(20, 90, episodes)
    episode_of = np.repeat(np.arange(episodes), lengths)
    starts = np.concatenate([np.arange(length) % gop == 0 for length in lengths])
    shuffled = np.array_split(np.random.default_rng(1).permutation(len(starts)), range(64, len(starts), 64))
    ours, best = (
        [len(set(episode_of[one])) for one in batches[:-1]] for batches in (order_of(starts, 64, fitting), shuffled)
    )
    assert np.mean(ours) > 0.97 * np.mean(best)
    assert min(ours) > 0.8 * np.mean(best)


@pytest.mark.parametrize("history", [None, 3])
def test_a_batch_holds_the_samples(videos, history):
    samples = videos.samples(horizon=3, history=history, normalize="quantile")
    number_of = {(one["episode"], one["step"]): number for number, one in enumerate(samples)}
    epoch = samples.batches(5, workers=3)
    assert len(epoch) == 14
    batches = list(epoch)  # which must all keep their pictures
    assert sorted(place for batch in batches for place in places(batch)) == sorted(number_of)
    for batch in batches:
        for row, place in enumerate(places(batch)):
            assert_same(row_of(batch, row), samples[number_of[place]])
        greys = batch[TOP].reshape(len(batch["step"]), history or 1, -1)[:, -1].mean(axis=1)
        np.testing.assert_allclose(greys, 20 + 10 * batch["step"], atol=4)


def test_the_seed_alone_fixes_the_order(videos):
    samples = videos.samples()
    first, again, other = (
        list(map(places, samples.batches(4, **one))) for one in ({"workers": 1}, {"workers": 4}, {"seed": 1})
    )
    assert first == again != other


def test_an_epoch_resumes_at_any_batch(videos):
    samples = videos.samples(horizon=2, history=2)
    whole = list(samples.batches(3, seed=5, rank=1, world=2))
    for start in range(len(whole) + 1):
        rest = samples.batches(3, seed=5, rank=1, world=2, start=start)
        assert len(rest) == len(whole) - start
        for found, expected in zip(rest, whole[start:], strict=True):
            assert_same(found, expected)


def test_views_of_a_batch_outlive_it(videos):
    samples, kept = videos.samples(), []
    for seed in range(3):
        for batch in samples.batches(2, seed=seed):
            kept.append((memoryview(batch[TOP][0]), batch[TOP][0].copy()) if len(kept) % 5 == 0 else None)
    assert all(np.array_equal(view, copy) for view, copy in filter(None, kept))


@pytest.mark.extended
def test_memory_does_not_grow_over_epochs():
    samples = of_lengths(*[100] * 12).samples(horizon=8)
    tracemalloc.start()
    try:
        sizes = []
        for seed in range(3):
            Counter(len(batch[ACTION]) for batch in samples.batches(16, seed=seed))
            gc.collect()
            sizes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert sizes[2] - sizes[1] < 20_000  # the pictures of an epoch take 230,000 bytes


def test_an_epoch_that_is_left_ends_its_threads(videos):
    before = set(threading.enumerate())
    for _ in islice(videos.samples().batches(2), 1):
        assert set(threading.enumerate()) - before
    assert not set(threading.enumerate()) - before


def test_an_epoch_is_not_silently_empty_the_second_time(videos):
    epoch = videos.samples().batches(50)
    assert len(list(epoch)) == 2
    with pytest.raises(rd.ConversionError, match="once for each epoch"):
        list(epoch)


@pytest.mark.parametrize(
    "arguments", [{"size": 0}, {"seed": -1}, {"seed": None}, {"rank": 1}, {"world": 0}, {"start": 3}, {"workers": 0}]
)
def test_wrong_arguments_are_refused_at_once(videos, arguments):
    with pytest.raises(rd.ConversionError, match=f"^{next(iter(arguments))} "):
        videos.samples().batches(**{"size": 50} | arguments)
