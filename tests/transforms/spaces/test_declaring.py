"""Declaring a space in a profile, and the refusals that ask for one."""

import json

import numpy as np
import pytest

import robo_datasets as rd
from dummy_data.generate import write_rlds
from tests.support.edits import run_command
from tests.support.hdf5_layouts import env_args, robomimic, write_demos
from tests.support.helpers import LeRobot, counts
from tests.support.spaces import (
    episode,
    export,
    facts_of,
    gripper,
    hand,
    joints,
    position,
    recorded,
    rotation,
    vectors,
)
from tests.support.trainers import problems, robot


def test_the_lines_of_a_refusal_serve_once_they_are_filled_in(out, tmp_path, capsys):
    source, path = robot().write(tmp_path / "source"), tmp_path / "space.json"
    status, printed = run_command(capsys, "export", "lerobot", source, out, "--to-si")
    lines = printed["error"][printed["error"].index("{") : printed["error"].rindex("}") + 1]
    assert status == 2 and not out.exists()
    assert json.loads(lines)["action_space"] == [joints(2, mode="?", scale="?"), gripper("?", "?")]
    path.write_text(lines)
    assert run_command(capsys, "export", "lerobot", source, out, "--to-si", "--profile", path)[0] == 2
    for key, value in {"mode": '"absolute"', "scale": 0.5, "open": 9, "closed": 0}.items():
        lines = lines.replace(f'"{key}": "?"', f'"{key}": {value}')
    path.write_text(lines)
    assert run_command(capsys, "export", "lerobot", source, out, "--to-si", "--profile", path)[0] == 0
    assert vectors(out)[1][1].tolist() == [0.5, 1, 3]
    assert LeRobot(out).features["action"]["names"] == ["shoulder", "elbow", "gripper"]


def test_the_lines_are_of_the_recorded_values_also_after_another_edit():
    space = [position(scale=0.001), {"kind": "gripper"}]
    with pytest.raises(rd.ConversionError, match=r'"scale": 0.001}, {"kind": "gripper", "open": "\?"'):
        list(recorded([episode(4 * [0], 4 * [0])], space, space, to_si=True, to_gripper="1_open"))


def test_a_profile_that_only_declares_adds_to_a_layout(out, tmp_path):
    path = write_demos(tmp_path / "lift.hdf5", [robomimic()], {"data": env_args()})
    flags = {"profile": {"action_space": [joints(6, mode="delta", scale=2), gripper(1, -1)]}, "to_si": True}
    plain, summary = export(path, tmp_path / "plain"), export(path, out, **flags)
    assert LeRobot(out).features.keys() == LeRobot(plain.folder).features.keys()
    assert vectors(out)[1] == pytest.approx(vectors(plain.folder)[1] * [*6 * [2], 1])
    assert counts(export(path, out, **flags)) == (0, 1, 0, 0) and problems(summary, path) == []


def open_x_dataset(folder, name):
    state, action = np.float32([[*6 * [step], 1] for step in range(5)]), np.float32(5 * [[*6 * [2], 0.25]])
    steps = {"observation": {"state": state}, "action": action, "language_instruction": 5 * ["Pour"]}
    return write_rlds(folder / name, name, {"train": [[{"steps": steps}]]})


def test_in_open_x_it_describes_the_vectors_that_inspect_shows(out, tmp_path):
    source = open_x_dataset(tmp_path, "bridge_dataset")
    shown = {key: one["value"] for key, one in facts_of(source).items() if key.endswith("_space")}
    shown["action_space"][2] = gripper(0, 1)
    summary = export(source, out, profile=shown, to_gripper="1_open")
    state, action = vectors(out)
    assert state.shape == (3, 7) and action[0].tolist() == [*6 * [2], 0.75]
    assert LeRobot(out).info["fps"] == 5 and problems(summary, source) == []


def test_the_lines_for_a_row_of_open_x_have_its_recipes(out, tmp_path):
    source = open_x_dataset(tmp_path, "nyu_rot_dataset_converted_externally_to_rlds")
    with pytest.raises(rd.ConversionError) as refusal:
        export(source, out, to_si=True)
    lines = json.loads("".join(str(refusal.value).splitlines()[1:-1]))
    assert {"state", "action", "fps", "state_space", "action_space"} <= lines.keys()


@pytest.mark.parametrize(
    ("state_space", "action_space", "flags", "words"),
    [
        (None, hand("euler"), {"to_actions": "delta"}, "needs the state's own position"),
        ([joints(7)], hand("euler"), {"to_actions": "delta"}, "needs the state's own position"),
        (hand("euler", frame="camera"), hand("euler"), {"to_actions": "delta"}, "in different coordinate frames"),
        (
            hand("euler", frame="base"),
            [position(mode="delta"), joints(4)],
            {"to_actions": "hand_delta"},
            "different coordinate frames",
        ),
        (hand("euler"), hand("euler", scale=None), {"to_si": True}, "needs the unit of the position"),
        (hand("euler"), hand("euler", mode="velocity"), {"to_rotation": "xyzw"}, "add --to-actions delta"),
        (hand("euler"), hand("xyzw"), {}, "have 8 dimensions, and there are 7"),
        (hand("euler"), hand("euler"), {"actions": "relative"}, "leave --actions out"),
        (hand("euler"), hand("quaternion"), {}, "component 2.*'quaternion' under 'form'; expected one of euler"),
        (hand("euler"), [{"kind": "joint", "size": 7}], {}, "'joint' under 'kind'"),
        (hand("euler"), [joints(7, scales=2)], {}, "did you mean 'scale'"),
        (hand("euler"), [joints(7, scale="0.001")], {}, "a number, without quotes"),
        (hand("euler"), [joints(6), gripper(1, 1)], {}, "two different numbers"),
        (hand("euler"), hand("euler"), {"to_rotation": "quat"}, "--to-rotation must be"),
    ],
)
def test_refusals_write_nothing(state_space, action_space, flags, words, out):
    with pytest.raises(rd.ConversionError, match=words):
        export(recorded([episode(7 * [0], 7 * [0])], state_space, action_space, **flags), out)
    assert not out.exists()


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ([0, 0, 0, 0, 1], "step 1, the values in the format xyzw are not"),
        ([0, 0, 0, 1, 90], "far beyond 1 for open"),
    ],
)
def test_an_episode_whose_numbers_are_not_of_its_space_fails_alone(fault, words, out):
    space, sound = [rotation("xyzw"), gripper()], [0, 0, 0, 1, 1]
    episodes = [episode([sound, sound], [sound, last]) for last in (sound, fault)]
    summary = export(recorded(episodes, space, space), out, to_rotation="euler", to_gripper="0_open")
    assert summary.written == 1 and words in summary.failed[0].reason
