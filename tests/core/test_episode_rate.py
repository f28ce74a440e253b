"""`episode.fps`, in a loop and in users' functions."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

import robo_datasets as rd
from tests.support.helpers import QUICK, record


@pytest.fixture(scope="module")
def usual(tmp_path_factory):
    return record(tmp_path_factory.mktemp("usual"), 3)


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """The last is as Mobile ALOHA writes them, at 50 steps a second."""
    return record(record(tmp_path_factory.mktemp("mixed"), 0, 1), 2, compress_len=[1])


def rates(data):
    return [episode.fps for episode in data]


def made_anew(episode):
    return rd.Episode.from_arrays({"action": episode["action"]}, metadata={"seen": episode.fps})


def test_a_recording_has_its_own_rate_unless_one_is_given(mixed):
    assert rates(rd.open_dataset(mixed)) == [25, 25, 50]
    assert rates(rd.open_dataset(mixed, inputs=rd.InputOptions(fps=30))) == [30, 30, 30]


def test_functions_get_it_and_their_results_keep_it(mixed):
    data = rd.open_dataset(mixed)
    assert [(one.metadata["seen"], one.fps) for one in data.map(made_anew)] == [(25, 25), (25, 25), (50, 50)]
    assert rates(data.filter(lambda one: one.fps == 50)) == [50]
    assert rates(data.map(lambda one: one[::2]).filter(lambda one: one.fps < 25)) == [12.5, 12.5]


def test_resampling_changes_it_from_that_step_on(usual):
    data = rd.open_dataset(usual).filter(lambda one: one.fps == 25).map(rd.Resample(10)).map(made_anew)
    assert [(one.metadata["seen"], one.fps) for one in data] == [(10, 10)]


def test_a_merge_goes_by_the_rate_that_an_input_was_given(usual, mixed):
    merged = rd.merge(usual, rd.open_dataset(mixed, inputs=rd.InputOptions(fps=25)))
    assert [(one.metadata["seen"], one.fps) for one in merged.map(made_anew)] == 4 * [(25, 25)]


def test_a_rate_that_is_given_to_a_merges_export_holds_for_every_recording(usual, mixed, out):
    summary = rd.export_lerobot(rd.merge(usual, mixed), out, inputs=rd.InputOptions(fps=25), run=QUICK)
    assert (summary.written, summary.failed, summary.fps) == (4, [], 25)


def halved(episode):
    return episode[::2]


STRIDE = r"map\(halved\) gave steps at 12.5 fps, which would be taken for 25 fps. .*rd.Resample\(12.5\)"


@pytest.mark.parametrize("job", ["lerobot", "video", "build", "merge"])
def test_no_output_states_the_rate_from_before_a_stride(job, usual, mixed, out):
    data = rd.open_dataset(usual).map(halved)
    if job == "merge":
        data = rd.merge(data, rd.open_dataset(mixed).map(halved))
    with pytest.raises(rd.ConversionError, match=STRIDE):
        if job == "build":
            rd.build(data, data_dir=out, run=QUICK)
        else:
            (rd.export_video if job == "video" else rd.export_lerobot)(data, out, run=QUICK)


def test_resampling_does_not_go_by_the_rate_from_before_a_stride(usual):
    data = rd.open_dataset(usual, inputs=rd.InputOptions(actions="absolute"))
    with pytest.warns(UserWarning, match=STRIDE):
        assert rates(data.map(halved).map(rd.Resample(5))) == []
    assert rates(data.map(rd.Resample(5)).map(halved)) == [2.5]


def test_a_loop_over_a_merge_may_take_a_stride(usual, mixed):
    merged = rd.merge(usual, rd.open_dataset(mixed, inputs=rd.InputOptions(fps=25)))
    assert rates(merged.map(halved)) == 4 * [12.5]


def test_a_stride_is_free_where_the_output_has_no_rate(usual, out):
    data = rd.open_dataset(usual)
    assert rd.export_tfrecord(data.map(halved), out, run=QUICK).steps == len(data[0][::2])


def test_steps_that_a_list_takes_have_the_rate_that_is_given(usual, out):
    data = rd.open_dataset(usual).map(lambda one: one[np.arange(0, len(one), 2)])
    summary = rd.export_lerobot(data, out, inputs=rd.InputOptions(fps=12.5), run=QUICK)
    assert (summary.written, summary.fps) == (1, 12.5)


def test_functions_get_it_in_an_export(mixed, tmp_path):
    data = rd.open_dataset(mixed).filter(lambda one: one.fps == 50)
    assert rd.export_tfrecord(data, tmp_path / "out", run=QUICK).written == 1


def test_episodes_from_python_have_the_rate_of_their_new_dataset(usual):
    episodes = list(rd.open_dataset(usual))
    assert rates(rd.from_episodes(episodes, lambda one: one, fps=30)) == [30]
    assert rates(rd.from_episodes(episodes, lambda one: one)) == [None]
    assert rd.Episode.from_arrays({"action": np.zeros(4)})[::2].fps is None


def test_only_a_stride_changes_it(usual):
    (episode,) = rd.open_dataset(usual)
    assert [episode[steps].fps for steps in (np.s_[::2], np.s_[::-5], np.s_[1:4], [0, 3])] == [12.5, 5, 25, 25]
    assert pickle.loads(pickle.dumps(replace(episode, cameras={}))).fps == 25
