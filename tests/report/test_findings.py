"""The figures, steps and axes of findings, against values that can be worked out by hand."""

import json

import numpy as np
import pytest

import robo_datasets as rd
from dummy_data.generate import write_hdf5
from robo_datasets.pipeline import for_use
from robo_datasets.report.checks.cameras import Glimpses
from robo_datasets.report.checks.leaps import MOST_LEAPS
from robo_datasets.report.checks.measures import Measures, measure
from robo_datasets.report.checks.verdict import judge
from robo_datasets.report.checks.views import viewing_of
from robo_datasets.report.text import inspection_lines
from tests.support.helpers import QUICK

AXES = ["hip", "knee", "ankle"]
SPEEDS = np.array([0.01, 0.02, 0.04])  # of each axis, in a step
PROFILE = {"state": "s.state", "state_names": AXES, "action": "s.action", "fps": 30, "relative_actions": False}


def swing(seed, steps=120):
    """Each axis goes to and fro in 80 steps, so that its range is 40 times its speed."""
    state = SPEEDS * np.abs(np.arange(steps) % 80 - 40)[:, None] + seed
    return {"state": state, "action": state.copy(), "task": "Swing"}


def write_among_sound(folder, odd, steps=120):
    for seed, content in enumerate([*(swing(seed, steps) for seed in range(1, 10)), odd]):
        write_hdf5(folder / f"{seed}.hdf5", content)
    return folder


def measures_of(dataset):
    """As a review stores and loads them."""
    dataset, entries = for_use(dataset, is_standard=True).listed()
    for reading in dataset.read(entries, lambda episode: viewing_of(episode, dataset.info, dataset.bound_steps)):
        for view in reading.value.views:
            glimpses = {key: Glimpses.of(camera, view.span, None) for key, camera in view.episode.cameras.items()}
            yield Measures.from_json(json.loads(json.dumps(measure(view, None, glimpses).to_json())))


def opened(folder, profile=PROFILE, **options):
    return rd.open_dataset(folder, inputs=rd.InputOptions(profile=profile, default_task="Swing", **options))


def judged(dataset):
    measures = list(measures_of(dataset))
    return judge(list(map(str, range(len(measures)))), measures, dataset.info.is_optional).own


def findings(folder, odd, steps=120, **options):
    *sound, found = judged(opened(write_among_sound(folder, odd, steps), **options))
    assert not any(sound)
    return found


def test_every_spike_and_jump_is_listed_with_its_true_change_and_the_joints_usual_one(tmp_path):
    odd = swing(0)
    odd["state"][10, 1] += 50
    odd["state"][50:52, 1] += 1  # far smaller than the other of its joint, and two steps long
    odd["state"][70, [0, 2]] -= 3
    odd["state"][100:, 0] += 2
    odd["action"][20, 2] += 2
    assert [(one.message, one.steps, one.role, one.axes) for one in findings(tmp_path, odd) if one.steps] == [
        ("spike at step 10: knee changes by 50 at once; in most episodes by at most 0.02", (10, 10), "state", (1,)),
        ("spike at step 50: knee changes by 1.02 at once; in most episodes by at most 0.02", (50, 50), "state", (1,)),
        (
            "spike at step 70: hip changes by 2.99 at once; in most episodes by at most 0.01. Also in ankle",
            (70, 70),
            "state",
            (0, 2),
        ),
        ("jump at step 100: hip changes by 1.99 at once; in most episodes by at most 0.01", (100, 100), "state", (0,)),
        (
            "spike at step 20: action[2] changes by 1.96 at once; in most episodes by at most 0.04",
            (20, 20),
            "action",
            (2,),
        ),
    ]


@pytest.mark.extended
def test_thousands_of_spikes_are_bounded_and_hide_no_other_episode(tmp_path):
    steps, odd = 10_000, swing(0, 10_000)
    odd["state"][5::5, 0] += 2
    odd["state"][7, 1] += 2
    found = [one for one in findings(tmp_path, odd, steps) if one.kind == "spike"]
    assert [sum(one.axes == (axis,) for one in found if one.steps) for axis in (0, 1)] == [MOST_LEAPS, 1]
    assert found[-1].message == "spike: hip has up to 1,949 more than its 50 largest, which are listed"
    assert max(len(json.dumps(one.to_json())) for one in measures_of(opened(tmp_path))) < 6000

    write_hdf5(tmp_path / "z.hdf5", swing(1, steps))
    report = rd.inspect(opened(tmp_path), run=QUICK)
    lines = [line[10:] for line in inspection_lines(report)]
    assert "#10 z.hdf5: duplicate of 0.hdf5 (#0)" in lines and sum(": spike" in line for line in lines) == 29
    assert f"and {len(report.problems) - 30} more; --json lists all" in lines


def test_each_stuck_joint_has_its_own_figures(tmp_path):
    odd = swing(0)
    odd["state"][:, :2] *= 0.01
    (found,) = [one for one in findings(tmp_path, odd) if one.kind == "stuck"]
    assert found.message == (
        "stuck: hip moves by 0.004; in most episodes by about 0.4. knee moves by 0.008; in most episodes by about 0.8"
    )
    assert (found.role, found.axes) == ("state", (0, 1))


def test_a_duplicate_knows_its_original(tmp_path):
    assert [(one.kind, one.original) for one in findings(tmp_path, swing(3))] == [("duplicate", 2)]


def filmed(seed, steps):
    frames = np.random.default_rng(seed).integers(60, 250, (steps, 8, 8, 3), np.uint8)
    return swing(seed, steps) | {"images/top": frames, "on": np.arange(steps) >= 30}


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    """Its last recording has a fault of each kind that has steps, all of which `--resample 10` takes."""
    folder, odd = tmp_path_factory.mktemp("faulty") / "raw", filmed(0, 480)
    for seed in range(1, 10):
        write_hdf5(folder / f"{seed}.hdf5", filmed(seed, 480))
    odd["state"][60, 0] += 3
    odd["images/top"][90:100] = 0
    odd["images/top"][120:181] = odd["images/top"][120]
    odd["state"][240:391] = odd["state"][240]
    odd["state"][391:] = swing(0, 480)["state"][241:330]
    write_hdf5(folder / "odd.hdf5", odd)
    return folder


@pytest.mark.cases(1)
@pytest.mark.parametrize("is_merged", [False, True])
@pytest.mark.parametrize("cut", [{}, {"episodes": {"while": "s.on"}}])
@pytest.mark.parametrize("resample", [None, 10])
def test_steps_count_in_the_recording(faulty, resample, cut, is_merged, tmp_path):
    dataset = opened(faulty, PROFILE | cut, resample=resample)
    if is_merged:
        write_hdf5(tmp_path / "first/0.hdf5", filmed(10, 480))
        dataset = rd.merge(opened(tmp_path / "first", PROFILE | cut, resample=resample), dataset)
    found = {one.kind: one for one in judged(dataset)[-1] if one.steps}
    assert {kind: one.steps for kind, one in found.items()} == {
        "spike": (60, 60),
        "dark": (90, 99),
        "frozen": (120, 180),
        "idle": (240, 390),
    }
    assert found["spike"].message.startswith("spike at step 60: ")
    assert found["idle"].message.startswith("idle in steps 240 to 390: the arm rests for 151 steps; ")


def test_steps_count_in_the_recording_under_drop_noops(tmp_path):
    odd = swing(0)
    odd["action"][5:15], odd["state"][60, 0] = 0, 3
    found = findings(tmp_path, odd, profile=PROFILE | {"relative_actions": True}, drop_noops=True)
    assert [one.steps for one in found if one.kind == "spike"] == [(60, 60)]


@pytest.mark.parametrize(("resample", "amount"), [(None, "12"), (10, "about 12")])
def test_a_delay_counts_in_the_recordings_steps(resample, amount, tmp_path):
    odd = swing(0)
    odd["action"] = swing(0, 132)["action"][12:]
    (found,) = findings(tmp_path, odd, resample=resample)
    assert found.message.startswith(f"out of step: its actions come {amount} steps earlier")
    assert (found.role, found.axes) == ("action", (0, 1, 2))
