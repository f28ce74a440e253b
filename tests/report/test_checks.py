"""Each kind of fault, planted among sound episodes."""

import shlex

import numpy as np
import pytest

import robo_datasets as rd
from robo_datasets.cli import main
from robo_datasets.core.phrasing import problem_as_shown
from tests.support.demonstrations import ACTION, FAULTS, HIGH, QPOS, demonstration, write, write_demonstrations
from tests.support.helpers import QUICK, reviewed

SOUND = 45


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    return write_demonstrations(tmp_path_factory.mktemp("planted"), SOUND)


@pytest.fixture(scope="module")
def findings(planted, tmp_path_factory):
    rd.review(planted, out := tmp_path_factory.mktemp("review"), run=QUICK)
    return {row["path"].removesuffix(".hdf5"): row["findings"] for row in reviewed(out)["rows"]}


def told(report):
    """Of single episodes."""
    return {(one.episode, one.field, one.message) for one in report.problems if one.episode}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_found_with_its_field_and_steps(findings, fault):
    _, kind, field, steps = FAULTS[fault]
    (found,) = [one for one in findings[fault] if one["kind"] == problem_as_shown(kind)]
    assert found["field"] == field
    assert found["steps"] == (steps and pytest.approx(list(steps), abs=2 if kind == "idle" else 0))


def test_sound_episodes_raise_no_alarm(findings):
    assert len(findings) == SOUND + len(FAULTS)
    assert {name for name, found in findings.items() if found} == set(FAULTS)


@pytest.mark.extended
def test_inspect_finds_what_a_review_does(planted, findings):
    expected = {(f"{name}.hdf5", one["field"], one["message"]) for name, found in findings.items() for one in found}
    inspected = told(rd.inspect(planted, read_all=True, run=QUICK))
    assert {(episode, field, problem_as_shown(message)) for episode, field, message in inspected} == expected
    assert set(rd.inspect(planted, run=QUICK).suspects) == {f"{name}.hdf5" for name in FAULTS}


@pytest.mark.extended
@pytest.mark.parametrize("job", ["lerobot", "build"])
def test_faults_are_found_in_other_formats(planted, job, out):
    if job == "build":
        rd.build("agilex", planted, data_dir=out, run=QUICK)
    else:
        rd.export_lerobot(planted, out, run=QUICK)
    rd.review(next(out.glob("*/default/1.0.0"), out), review := out.with_name("review"), run=QUICK)
    kinds = {row["path"]: {one["kind"] for one in row["findings"]} for row in reviewed(review)["rows"]}
    assert {path for path, found in kinds.items() if found} == {f"{name}.hdf5" for name in FAULTS}
    assert [name for name, (_, kind, *_) in FAULTS.items() if problem_as_shown(kind) not in kinds[f"{name}.hdf5"]] == []


@pytest.mark.extended
def test_the_next_command_leaves_the_suspects_out(planted, tmp_path, out):
    report = rd.inspect(planted, save_suspects=tmp_path / "suspects.txt", run=QUICK)
    assert main([*shlex.split(report.next_command)[1:], "--data-dir", str(out), "--workers", "1"]) == 0
    again = rd.inspect("agilex_rdt", data_dir=out, run=QUICK)
    assert (again.episodes, again.suspects) == (SOUND, [])


def test_a_fault_that_all_share_is_one_line(tmp_path):
    for seed in range(6):
        content = demonstration(3 * seed)
        write(tmp_path / f"{seed}.hdf5", content | {key: np.zeros_like(content[key]) for key in (ACTION, HIGH)})
    report = rd.inspect(tmp_path, run=QUICK)
    assert [str(one) for one in report.problems if "constant" not in one.message] == [
        "cam_high: black in every episode: its frames show nothing",
        "action: zero actions in every episode: every value is 0 at every step",
    ]
    assert report.suspects == []


@pytest.mark.cases(1)
@pytest.mark.parametrize("change", ["a full turn", "a quaternion's sign", "a gripper that snaps"])
def test_changes_that_only_look_like_jumps(change, tmp_path):
    for seed in range(12):
        content = demonstration(3 * seed)
        qpos, later = content[QPOS], np.arange(len(content[QPOS])) >= 35
        qpos[:, 3] = np.pi - 0.2 + np.linspace(0, 0.1, len(qpos))
        qpos[:, 7:11] = np.array([0.5, 0.5, 0.5, 0.5]) + np.linspace(0, 0.05, len(qpos))[:, None]
        if seed == 0 and change == "a full turn":
            qpos[later, 3] -= 2 * np.pi
        elif seed == 0 and change == "a quaternion's sign":
            qpos[later, 7:11] *= -1
        elif seed == 0:
            qpos[later, 6] += 5
        write(tmp_path / f"{seed}.hdf5", content)
    assert [one for one in told(rd.inspect(tmp_path, run=QUICK)) if one[2].startswith(("jump", "spike"))] == []
