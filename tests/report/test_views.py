"""What is shown of an episode, and where its steps lie in the recording."""

import json

import numpy as np
import pytest

import robo_datasets as rd
from dummy_data.generate import write_hdf5
from robo_datasets.pipeline import for_use
from robo_datasets.report.checks.measures import measure
from robo_datasets.report.checks.views import viewing_of
from tests.support.helpers import DUMMY

STEPS = 30
PROFILE = {"state": "s.state", "action": "s.action", "fps": 30, "relative_actions": False}


def take(opening=7, **changes):
    """It rests at first and for its last 4 steps. The state's second value tells the step, unseen by a trim."""
    state = np.stack([np.arange(STEPS).clip(opening, STEPS - 5), 1e-4 * np.arange(STEPS)], axis=1).astype(np.float32)
    return {"state": state, "action": state + 1, "on": np.arange(STEPS) % 15 > 1} | changes


def opened(folder, content, profile=PROFILE, **options):
    write_hdf5(folder / "take.hdf5", content)
    return rd.open_dataset(folder, inputs=rd.InputOptions(profile=profile, **options))


def viewings(dataset):
    """As the review compiles it."""
    dataset, entries = for_use(dataset, is_standard=True).listed()
    readings = list(dataset.read(entries, lambda episode: viewing_of(episode, dataset.info, dataset.bound_steps)))
    assert [one.cause for one in readings if one.cause] == []
    return [one.value for one in readings]


def steps_by_the_state(values):
    return (1e4 * values[:, 1]).round().astype(int).tolist()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, list(range(STEPS))),
        ({"trim": "both"}, list(range(7, 26))),
        ({"resample": 10}, list(range(0, STEPS, 3))),
        ({"trim": "both", "resample": 10}, [7, 10, 13, 16, 19, 22, 25]),
        ({"trim": "both", "resample": 12}, [7, 9, 12, 14, 17, 19, 22, 24]),
        ({"trim": "both", "resample": 60}, np.arange(7, 26).repeat(2).tolist()),
    ],
)
def test_the_kept_steps_are_those_of_the_conversion_and_know_their_numbers(options, expected, tmp_path):
    ((kept, _, (view,)),) = viewings(opened(tmp_path, take(), **options))
    ((first, last),) = view.kept
    assert view.recorded_steps.tolist() == steps_by_the_state(view.state.values)
    assert view.recorded_steps[first : last + 1].tolist() == expected
    assert steps_by_the_state(kept[0]["observation/state"]) == expected
    assert view.recorded_steps[0] == 0 and view.recorded_steps[-1] >= STEPS - 3


def test_under_drop_noops(tmp_path):
    action = np.ones((STEPS, 2), np.float32) * (np.arange(STEPS) % 4 != 1)[:, None]
    profile = PROFILE | {"relative_actions": True}
    ((_, _, (view,)),) = viewings(opened(tmp_path, take(action=action), profile, trim="start", drop_noops=True))
    assert view.recorded_steps.tolist() == [step for step in range(STEPS) if step % 4 != 1]
    assert view.in_recording(view.span) == (7, 28)


def test_the_parts_of_a_profiles_cut(tmp_path):
    ((_, _, views),) = viewings(opened(tmp_path, take(), PROFILE | {"episodes": {"while": "s.on"}}, trim="both"))
    assert [view.episode.id for view in views] == ["take.hdf5:2-15", "take.hdf5:17-30"]
    assert [view.recorded_steps.tolist() for view in views] == [list(range(2, 15)), list(range(17, 30))]
    assert [view.in_recording(view.span) for view in views] == [(7, 14), (17, 25)]


def test_a_profile_that_drops_steps_names_the_axes_too():
    dataset = rd.open_dataset(DUMMY / "bridge", inputs=rd.InputOptions(profile="bridge_orig"))
    (view,) = viewings(dataset)[0].views
    assert view.recorded_steps.tolist() == [1, 2, 3, 4] and view.kept == [(0, 3)]
    assert view.state.axes[:3] == view.action.axes[:3] == ["x", "y", "z"]


def test_droids_ranges_lie_in_one_view(tmp_path):
    first = next(iter(rd.open_dataset(DUMMY / "droid")))
    key = f"{first.metadata['recording_folderpath']}--{first.source}"
    (tmp_path / "ranges.json").write_text(json.dumps({key: [[1, 4], [6, 9]]}))
    options = rd.InputOptions(keep_ranges=str(tmp_path / "ranges.json"))
    (view,) = viewings(rd.open_dataset(DUMMY / "droid", inputs=options))[0].views
    assert view.recorded_steps.tolist() == list(range(len(first))) and view.kept == [(1, 3), (6, 8)]


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda episode: episode[3:6], [3, 4, 5]),
        (lambda episode: episode[::-1], None),
        (lambda episode: rd.Episode.from_arrays(dict(episode.columns)), None),
    ],
)
def test_a_function_may_lose_them(function, expected, tmp_path):
    ((_, _, (view,)),) = viewings(opened(tmp_path, take()).map(function))
    assert (view.recorded_steps if expected is None else view.recorded_steps.tolist()) == expected


def described(view):
    return view.kept, view.recorded_steps.tolist(), view.state.values.tolist(), view.action.values.tolist()


@pytest.mark.parametrize("is_nested", [False, True])
def test_a_merged_episode_is_shown_as_it_is_alone(is_nested, tmp_path):
    inputs = [
        opened(tmp_path / "a", take(), trim="both"),
        opened(tmp_path / "b", take(4), PROFILE | {"episodes": {"while": "s.on"}}, trim="start"),
        opened(tmp_path / "c", take(STEPS), trim="start"),
    ]
    write_hdf5(tmp_path / "c/with_motion.hdf5", take(2))
    merged = rd.merge(*inputs)
    if is_nested:
        merged = rd.merge(rd.merge(*inputs[:2]).map(rd.Resample(10)), inputs[2].map(rd.Resample(10)))
    alone = [viewing for one in inputs for viewing in viewings(one.map(rd.Resample(10)) if is_nested else one)]
    together = viewings(merged)
    assert [one.filtered for one in together] == [None, None, "no motion", None]
    assert [list(map(described, one.views)) for one in together] == [list(map(described, one.views)) for one in alone]
    assert together[0].views[0].in_recording(together[0].views[0].span) == (7, 25)


@pytest.mark.parametrize("options", [{}, {"trim": "both"}, {"trim": "both", "resample": 10}])
@pytest.mark.parametrize(("key", "value"), [("state", np.nan), ("action", np.inf)])
def test_an_episode_with_a_gap_is_shown_with_it_and_measured(key, value, options, tmp_path):
    ((_, _, (sound,)),) = viewings(opened(tmp_path / "sound", content := take(6), **options))
    content[key][12, 0] = value
    ((kept, _, (view,)),) = viewings(opened(tmp_path / "broken", content, **options))
    expected = getattr(sound, key).values.copy()
    expected[sound.recorded_steps == 12, 0] = np.nan
    np.testing.assert_array_equal(getattr(view, key).values, expected)
    assert (kept, view.kept) == ([], sound.kept)

    measures = measure(view, None, None)
    failure, kind = measures.faults[0], "NaN" if key == "state" else "an infinite value"
    assert failure.message.endswith(f"{key} holds {kind} at step 12; expected finite numbers")
    assert (failure.kind, failure.steps, failure.role, failure.axes) == ("fails", (12, 12), key, (0,))
    assert [one.role for one in (measures.state, measures.action) if one] == list({"state", "action"} - {key})
    json.dumps(measures.to_json(), allow_nan=False)


def test_a_gap_among_the_trimmed_steps_fails_nothing(tmp_path):
    content = take()
    content["action"][2] = np.nan
    ((kept, _, (view,)),) = viewings(opened(tmp_path, content, trim="start"))
    assert (len(kept[0]), view.failure, view.kept) == (STEPS - 7, None, [(7, STEPS - 1)])
    assert np.isnan(view.action.values).any(axis=1).nonzero()[0].tolist() == [2]


def test_every_part_fails_with_its_recording(tmp_path):
    content = take()
    content["state"][20] = np.nan
    ((_, _, views),) = viewings(opened(tmp_path, content, PROFILE | {"episodes": {"while": "s.on"}}))
    assert [view.failure.steps for view in views] == [None, (20, 20)]


def test_the_zeros_of_a_state_that_is_not_recorded_are_no_still_arm(tmp_path):
    ((_, _, (view,)),) = viewings(opened(tmp_path, take(), PROFILE | {"state": "zeros(8)"}))
    assert view.state is None and "still" not in [one.kind for one in measure(view, None, None).faults]
