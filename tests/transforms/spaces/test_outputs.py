"""What an output keeps of its spaces: facts, names, statistics and the way back."""

import json
import subprocess
import sys

import numpy as np
import pytest

import robo_datasets as rd
from tests.support import arms
from tests.support.foreign_lerobot import said
from tests.support.helpers import APPEND, DUMMY, QUICK, LeRobot, counts, files, load
from tests.support.spaces import (
    ACTION,
    ACTION_SPACE,
    ALL_FOUR,
    STATE_SPACE,
    episode,
    export,
    facts_of,
    gripper,
    hand,
    joints,
    position,
    recorded,
    rotation,
    stored,
    vectors,
    way_back,
)
from tests.support.trainers import problems, robot


def takes(*seeds):
    return [episode(*arms.written(arms.run(seed, 24), STATE_SPACE, ACTION_SPACE)) for seed in seeds]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return stored(tmp_path_factory.mktemp("spaces") / "source", takes(0, 1), STATE_SPACE, ACTION_SPACE)


@pytest.fixture(scope="module")
def result(source):
    return export(source, source.with_name("result"), **ALL_FOUR)


def test_facts_names_and_statistics_follow(source, result):
    assert facts_of(source)["action_space"] == {"value": ACTION_SPACE, "origin": "given"}
    found, data = facts_of(result.folder), LeRobot(result.folder)
    assert found["state_space"]["value"] == found["action_space"]["value"] == hand("6d_rows")
    assert found["actions"]["value"] == "absolute"
    assert data.features["action"]["names"] == [*"xyz", "r11", "r12", "r13", "r21", "r22", "r23", "gripper"]
    assert data.stats["action"]["max"] == pytest.approx(data.column("action").max(axis=0))
    expected = arms.written(arms.run(1, 24), hand("6d_rows"), hand("6d_rows"))
    assert np.hstack(vectors(result.folder, 1)) == pytest.approx(np.hstack(expected), abs=1e-5)
    assert problems(result, source) == []


def test_the_way_back_gives_the_recorded_commands(source, result):
    (own_state, command), (state, action) = vectors(source), vectors(result.folder)
    to_dataset, to_robot = way_back(result.folder)
    assert to_dataset(own_state) == pytest.approx(state, abs=1e-5)
    assert to_robot(action, own_state) == pytest.approx(command, abs=1e-4)
    assert to_robot(action[3].tolist(), own_state[3].tolist()) == pytest.approx(command[3], abs=1e-4)
    assert not (source / "trainer").exists()


def test_the_way_back_refuses_a_chunk_at_one_state_and_another_width(source, result):
    own_state, action = vectors(source)[0], vectors(result.folder)[1]
    to_dataset, to_robot = way_back(result.folder)
    with pytest.raises(ValueError, match="one at a time"):
        to_robot(action[:8], own_state[0])
    with pytest.raises(ValueError, match="must have 8 values"):
        to_dataset(action[0])


def test_the_way_back_needs_only_numpy(result):
    script = "import sys, robot; robot.to_dataset([0, 0, 0, 1, 0, 0, 0, 0]); print(*sys.modules)"
    found = subprocess.run(
        [sys.executable, "-Bc", script], cwd=result.folder / "trainer", capture_output=True, check=True
    )
    assert b"numpy" in found.stdout.split() and {b"scipy", b"robo_datasets"}.isdisjoint(found.stdout.split())


def test_a_way_back_that_is_wrong_is_not_published(source, out, monkeypatch):
    from robo_datasets.transforms.spaces import robot_file

    right = robot_file.robot_file
    monkeypatch.setattr(robot_file, "robot_file", lambda ways: right(ways).replace("target @ hand", "hand @ target"))
    monkeypatch.setattr(robot_file, "_loaded", robot_file._loaded.__wrapped__)
    state, action = arms.written(arms.run(0, 24), hand("euler"), hand("euler"))
    with pytest.raises(rd.ConversionError):
        export(recorded([episode(state, action)], hand("euler"), hand("euler")), out, to_actions="delta")
    assert not (out / "trainer").exists()


def test_it_leads_to_the_robot_through_further_outputs(source, result, tmp_path):
    built = rd.build(result.folder, data_dir=tmp_path, options=rd.BuildOptions(name="mine"), run=QUICK)
    again = export(built.folder, tmp_path / "again", to_actions="hand_delta", to_rotation="euler")
    own_state, command = vectors(source)
    assert way_back(built.folder)[1](vectors(result.folder)[1], own_state) == pytest.approx(command, abs=1e-4)
    assert way_back(again.folder)[1](vectors(again.folder)[1], own_state) == pytest.approx(command, abs=1e-4)
    assert "trainer" not in said(built)


def test_a_conversion_that_is_undone_leaves_no_way_back(tmp_path):
    source = stored(tmp_path / "source", [episode([[0], [1]], [[1], [0]])], [gripper()], [gripper()])
    there = export(source, tmp_path / "there", to_gripper="0_open")
    back = export(there.folder, tmp_path / "back", to_gripper="1_open")
    assert (there.folder / "trainer/robot.py").exists() and not (back.folder / "trainer").exists()


def test_a_profiles_constants_are_part_of_the_way_back(source, out):
    profile = {"state": "o.state", "action": "mul(a[0:3], 0.05) a[3:6] add(mul(a[6], -0.5), 0.5)"}
    export(source, out, profile=profile)
    assert facts_of(out)["action_space"]["value"] == [position(mode="delta"), ACTION_SPACE[1], gripper()]
    assert way_back(out)[1](vectors(out)[1], vectors(source)[0]) == pytest.approx(vectors(source)[1], abs=1e-5)


def test_a_reordered_quaternion_has_the_other_form(source):
    found = facts_of(source, profile={"state": "o.state[4,5,6,3] o.state[3,5,4,6]", "action": "a"})
    assert found["state_space"]["value"] == [rotation("xyzw"), {"kind": "unknown", "size": 4}]


@pytest.mark.parametrize("command", [rd.export_tfrecord, rd.export_video])
def test_only_outputs_with_actions_have_it(command, source, out):
    command(source, out, inputs=rd.InputOptions(to_si=True), run=QUICK)
    assert (out / "trainer/robot.py").exists() == (command is rd.export_tfrecord)


def test_a_build_is_converted_by_its_sources_own_profile(out):
    flags = rd.InputOptions(to_gripper="0_open")
    plain, summary = (
        rd.build("bridge", DUMMY / "bridge", data_dir=out / name, inputs=inputs, run=QUICK)
        for name, inputs in (("plain", rd.InputOptions(profile="auto")), ("turned", flags))
    )
    assert load(summary.folder)[0]["steps/action"][:, 6] == pytest.approx(
        1 - load(plain.folder)[0]["steps/action"][:, 6]
    )
    assert problems(summary, DUMMY / "bridge") == []


def test_an_update_keeps_to_the_conversions(source, out):
    export(source, out, **ALL_FOUR)
    before = files(out)
    assert counts(export(source, out, **ALL_FOUR)) == (0, 2, 0, 0)
    with pytest.raises(rd.ConversionError, match=r"--to-gripper was '1_open' and is now '0_open'.*--overwrite"):
        export(source, out, **ALL_FOUR | {"to_gripper": "0_open"})
    assert files(out) == before


def test_another_space_is_not_appended(source, out, tmp_path):
    export(source, out)
    other = stored(tmp_path / "other", takes(2), STATE_SPACE, [*ACTION_SPACE[:2], gripper(1, -1)])
    with pytest.raises(rd.ConversionError, match=r"another space.*-1 open and 1 closed.*1 open and -1 closed"):
        export(other, out, run=APPEND)


def test_a_function_that_changes_the_action_makes_its_space_unknown(source):
    data = rd.open_dataset(source)
    shortened, doubled = data.map(lambda one: one[2:]), data.map(lambda one: one.replace({ACTION: 2 * one[ACTION]}))
    assert next(iter(shortened.map(rd.ToGripper("1_open"))))[ACTION][:, 6].min() == 0
    with pytest.raises(rd.ConversionError, match="what each dimension of the action is"):
        list(doubled.map(rd.ToGripper("1_open")))


def test_scipy_is_imported_only_for_rotations(source, out):
    script = (
        "import sys, robo_datasets as rd; flags = rd.InputOptions(to_si=True, to_gripper='0_open');"
        "list(rd.open_dataset(sys.argv[1], inputs=flags)); sys.exit('scipy' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, source], check=True)


def test_a_carried_modality_file_loses_what_a_conversion_makes_untrue(out, tmp_path):
    data = robot()
    slices = {"arm": {"start": 0, "end": 2}, "hand": {"start": 2, "end": 3, "range": [0, 9]}}
    data.files["meta/modality.json"] = json.dumps({"state": slices, "action": slices})
    space = [joints(2), gripper(9)]
    source = data.write(tmp_path / "source")
    summary = export(source, out, profile={"state_space": space, "action_space": space}, to_gripper="1_open")
    assert list(json.loads((out / "meta/modality.json").read_text())["action"]) == ["arm"]
    assert "action.hand left out" in said(summary) and problems(summary, source) == []
