"""`--for` gives the spaces that each trainer expects, and what it needs to learn from them."""

import json
import shlex
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

import robo_datasets as rd
from tests.support import arms
from tests.support.foreign_lerobot import said
from tests.support.helpers import APPEND, DUMMY, OVERWRITE, QUICK, LeRobot, counts, files, load
from tests.support.spaces import (
    ACTION_SPACE,
    episode,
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
from tests.support.trainers import POSE, config_of, constants, convert, modality, problems, robot, run_config, slices

FINGERS = hand("xyzw", (0.04, 0))
RUN = arms.run(0, 30)
GR00T = "gr00t.configs.data.embodiment_configs", "gr00t.data.embodiment_tags", "gr00t.data.types"


def source_in(folder, state_space=FINGERS, action_space=ACTION_SPACE, seeds=(0,)):
    takes = [episode(*arms.written(arms.run(seed, 30), state_space, action_space)) for seed in seeds]
    return stored(folder, takes, state_space, action_space)


def trained_on(summary):
    """The state and the action of the first episode."""
    if (summary.folder / "meta").exists():
        return vectors(summary.folder, 0)
    first = load(summary.folder)[0]
    return first["steps/observation/state"], first["steps/action"]


def with_gripper(values, **flags):
    """Deltas of a pose, of which no space is known."""
    action = np.c_[np.ones((len(values), 6)), values]
    return recorded([episode(action, action)], actions="relative", **flags)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return source_in(tmp_path_factory.mktemp("osc") / "source")


@pytest.mark.cases(1)
@pytest.mark.parametrize(("trainer", "opened"), [("openvla", 1), ("octo", 1), ("openpi", 0)])
def test_the_gripper_is_the_trainers_and_comes_back(trainer, opened, source, out, capsys):
    summary = convert(trainer, source, out, run=replace(QUICK, quiet=False))
    (own_state, command), (state, action) = vectors(source), trained_on(summary)
    assert action[:, 6].tolist() == np.where(RUN.target_opening, opened, 1 - opened).tolist()
    assert action[:, :6].tolist() == command[:, :6].tolist()
    assert state[:, 7] == pytest.approx(1 - RUN.opening if trainer == "openpi" else own_state[:, 7], abs=1e-6)
    printed = f"action[6]: gripper, -1 open and 1 closed -> gripper, {opened} open and {1 - opened} closed"
    assert printed in capsys.readouterr().err
    to_dataset, to_robot = way_back(summary.folder)
    assert to_robot(action, own_state) == pytest.approx(command) and to_dataset(own_state) == pytest.approx(
        state, abs=1e-6
    )
    assert problems(summary, source) == []


def test_droids_state_and_action_agree_for_openpi(out, tmp_path):
    plain = rd.export_lerobot(DUMMY / "droid", tmp_path / "plain", run=QUICK)
    (own_state, inverted), (state, action) = (
        vectors(plain.folder),
        vectors(convert("openpi", DUMMY / "droid", out).folder),
    )
    assert state.tolist() == own_state.tolist() and action[:, -1] == pytest.approx(1 - inverted[:, -1], abs=1e-6)


def test_alohas_grippers_stay_as_openpi_was_pretrained(out, tmp_path):
    space = [joints(3), gripper()]
    data = recorded([episode(*arms.written(RUN, space, space))])
    profile = {"state": "o.state", "action": "a", "state_space": space, "action_space": space, "robot_type": "aloha"}
    convert("openpi", data, out, inputs={"profile": profile})
    assert vectors(out)[1][:, 3].tolist() == RUN.target_opening.tolist() and not (out / "trainer/robot.py").exists()


@pytest.mark.parametrize("trainer", ["openpi", "gr00t"])
def test_joints_are_subtracted_in_one_unit(trainer, out, tmp_path):
    in_degrees, in_radians = [joints(3, scale=np.pi / 180), gripper(0, 1)], [joints(3), gripper(0, 1)]
    found = constants(convert(trainer, source_in(tmp_path / "source", in_degrees, in_radians), out))
    assert vectors(out)[0][:, :3] == pytest.approx(RUN.place, abs=1e-6)
    assert found.get("IS_DELTA") == [True, True, True, False] or found["RELATIVE"] == ["single_arm"]


def test_joints_are_not_subtracted_from_a_position(out, tmp_path):
    source = source_in(tmp_path / "source", [position(), gripper(0, 1)], [joints(3), gripper(0, 1)])
    assert constants(convert("openpi", source, out))["IS_DELTA"] == 4 * [False]


@pytest.mark.cases(1)
@pytest.mark.parametrize("trainer", ["openvla", "octo"])
@pytest.mark.parametrize(
    "action_space",
    [[position(scale=0.001), rotation("wxyz"), gripper(80)], hand("6d_rows"), hand("rotvec", mode="hand_delta")],
)
def test_a_hands_action_becomes_deltas_in_the_worlds_frame(trainer, action_space, out, tmp_path):
    source = source_in(tmp_path / "source", action_space=action_space)
    summary = convert(trainer, source, out)
    (own_state, command), (_, action) = vectors(source), trained_on(summary)
    assert action == pytest.approx(arms.written(RUN, FINGERS, hand("euler", mode="delta"))[1], abs=1e-5)
    assert way_back(summary.folder)[1](action, own_state)[:, :3] == pytest.approx(command[:, :3], abs=1e-3)


def test_joints_with_a_measured_pose_serve_openvla(out, tmp_path):
    state_space = [joints(3), position(scale=0.001), rotation("xyzw"), gripper(80)]
    source = source_in(tmp_path / "source", state_space, [joints(3), gripper(0, 255)])
    summary = convert("openvla", source, out)
    (own_state, command), (state, action) = vectors(source), trained_on(summary)
    assert state.tolist() == own_state[:-1].tolist()
    assert action[:, :3] == pytest.approx(np.diff(RUN.place, axis=0), abs=1e-6)
    assert action[:, 3:6] == pytest.approx((RUN.hand[1:] * RUN.hand[:-1].inv()).as_euler("xyz"), abs=1e-5)
    assert action[:, 6].tolist() == RUN.target_opening[:-1].tolist()
    target = way_back(summary.folder)[1](action, own_state[:-1])
    assert (
        target[:, :3] == pytest.approx(own_state[1:, 3:6], abs=1e-3)
        and target[:, 7].tolist() == command[:-1, 3].tolist()
    )
    assert problems(summary, source) == []


@pytest.mark.parametrize(
    ("state_space", "action_space", "words"),
    [
        (
            [joints(3), gripper()],
            [joints(3), gripper()],
            "If the end-effector pose was measured, put it into the state",
        ),
        ([joints(3), gripper()], hand("euler"), "(?s)needs the state's own position.*state_space"),
        (hand("euler", frame="camera"), hand("euler"), "in different coordinate frames"),
        (hand("euler"), hand("euler")[::-1], "one pose and then one gripper"),
        (hand("euler"), [*hand("euler", mode="delta")[:2], joints(1, mode="delta")], "gripper last"),
    ],
)
def test_what_openvla_cannot_learn_is_refused(state_space, action_space, words, out):
    action = np.ones(
        (
            3,
            sum(
                len(arms.written(RUN, [part], [part])[0][0]) if part["kind"] != "joints" else part["size"]
                for part in action_space
            ),
        )
    )
    data = recorded([episode(arms.written(RUN, state_space, state_space)[0][:3], action)], state_space, action_space)
    with pytest.raises(rd.ConversionError, match=words):
        convert("openvla", data, out)
    assert not any(path.is_file() for path in out.rglob("*"))


@pytest.mark.parametrize(("form", "stored_form", "width"), [("euler", "6d_rows", 9), ("rotvec", "rotvec", 6)])
def test_gr00t_learns_a_pose_relative_to_the_state(form, stored_form, width, out, tmp_path):
    summary = convert("gr00t", source_in(tmp_path / "source", hand(form), hand(form)), out)
    expected = arms.written(RUN, hand(stored_form), hand(stored_form))
    assert np.hstack(vectors(out)) == pytest.approx(np.hstack(expected), abs=1e-5)
    assert slices(summary) == slices(summary, "state") == f"eef=0:{width} gripper={width}:{width + 1}"
    types = run_config(summary, *GR00T)[1].gr00t.data.types
    pose = types.ActionConfig.mock_calls[0].kwargs
    assert (pose["rep"], pose["type"], pose["state_key"]) == (
        types.ActionRepresentation.RELATIVE,
        types.ActionType.EEF,
        "eef",
    )
    types.ActionFormat.__getitem__.assert_called_once_with({9: "XYZ_ROT6D", 6: "XYZ_ROTVEC"}[width])


def test_updates_keep_the_conversions_and_another_trainers_need_overwrite(source, out, tmp_path):
    convert("openpi", source, out)
    more = source_in(tmp_path / "more", seeds=(1,))
    assert counts(rd.export_lerobot(more, out, run=APPEND))[0] == 1
    assert vectors(out, 1)[1][:, 6].tolist() == (1 - arms.run(1, 30).target_opening).tolist()
    before = files(out)
    with pytest.raises(rd.ConversionError, match=r"with those of --for openpi, where this run makes none.*--overwrite"):
        convert("gr00t", source, out, run=APPEND)
    assert files(out) == before
    for_none = rd.LeRobotOptions(trainer="none", format_version="v2.1")
    assert rd.export_lerobot(source, out, options=for_none, run=APPEND).written == 0
    assert [path.name for path in (out / "trainer").iterdir()] == ["robot.py"]
    convert("gr00t", source, out, run=OVERWRITE)
    assert vectors(out)[1].tolist() == vectors(source)[1].tolist() and not (out / "trainer/robot.py").exists()


def test_trainers_that_expect_the_same_share_a_build(source, out):
    convert("octo", source, out)
    assert counts(convert("openvla", source, out)) == (0, 1, 0, 0)


def test_a_week_without_recordings_keeps_the_conversions(raw, out, tmp_path):
    space = 2 * [joints(6), gripper(5, -5)]
    flags = {"profile": {"state_space": space, "action_space": space}}
    convert("openpi", raw / "agilex", out, inputs=flags)
    before = files(out)
    (tmp_path / "empty").mkdir()
    assert convert("openpi", tmp_path / "empty", out, run=APPEND, inputs=flags).written == 0
    assert files(out) == before


@pytest.mark.parametrize(("values", "is_normalised"), [([0, 1, 1], False), ([-1, 1, 1], True), ([0, 14, 7], True)])
def test_octo_leaves_only_a_gripper_within_0_and_1_as_it_is(values, is_normalised, out):
    summary = convert("octo", with_gripper(values), out, grippers="6")
    assert run_config(summary)[0]["DATASET_KWARGS"]["action_normalization_mask"] == [*6 * [True], is_normalised]
    assert shlex.split(summary.next_command)[-1] == "--config.save_dir=$PWD/checkpoints"


@pytest.mark.parametrize(("values", "is_normalised"), [([-1, 1, 1], False), ([0, 90, 45], True), ([1, 1, 1], True)])
def test_openvla_normalises_a_gripper_that_it_would_clip_or_take_for_closed(values, is_normalised, out):
    assert constants(convert("openvla", with_gripper(values), out))["IS_NORMALISED"] == [*6 * [True], is_normalised]


def test_openvla_needs_the_range_of_a_gripper_that_seldom_moves(out):
    action = np.c_[np.ones((100, 6)), np.full(100, 90)]
    episodes = [episode(action + number / 1000 * (np.arange(7) < 6), action) for number in range(2)]
    episodes[0]["action"][-1, 6] = 0
    with pytest.raises(rd.ConversionError, match=r"(?s)too seldom.*action_space"):
        convert("openvla", recorded(episodes, actions="relative"), out)


def test_a_gripper_that_seldom_closes_has_a_usable_range_for_openpi(out):
    values = np.zeros((100, 3))
    values[:, 0], values[-1, 1:] = np.arange(100), 1
    episodes = [
        episode(values, values),
        *(episode(values * [number, 0, 0], values * [number, 0, 0]) for number in (2, 3)),
    ]
    convert("openpi", recorded(episodes, actions="absolute"), out, grippers="2", action_horizon=1)
    found = json.loads((out / "trainer/norm_stats.json").read_text())["norm_stats"]
    assert (found["actions"]["q01"][2], found["actions"]["q99"][2]) == (0, 1)
    assert found["state"]["q99"][1:] == [1, 1] and found["state"]["q99"][0] < 297


def test_and_for_gr00t(source, out):
    name = "gr00t.data.dataset.lerobot_episode_loader"
    summary, rare = convert("gr00t", source, out), {"min": [0, 0], "max": [1, 1], "q01": [0, 0.1], "q99": [0, 0.9]}

    class Loader:
        def get_dataset_statistics(self):
            return {"state": {}, "action": {"gripper": rare}}

    with mock.patch.dict(sys.modules, {name: SimpleNamespace(LeRobotEpisodeLoader=Loader)}):
        run_config(summary, *GR00T)
    found = Loader().get_dataset_statistics()["action"]["gripper"]
    assert (found["q01"], found["q99"]) == ([0, 0.1], [1, 0.9])


def test_gr00t_gets_no_camera_that_is_always_black(out):
    black = np.zeros((3, 16, 16, 3), np.uint8)
    lit = episode(np.eye(3), np.eye(3), cameras=("top", "side", "spare"))
    episodes = [
        lit.replace({"observation/spare": black}),
        lit.replace({"observation/spare": black, "observation/side": black}),
    ]
    summary = convert("gr00t", recorded(episodes, actions="absolute"), out, grippers="none")
    assert sorted(modality(summary)["video"]) == sorted(constants(summary)["KEYS"]["video"]) == ["side", "top"]
    assert "observation.images.spare: black in every episode" in said(summary)
    assert "observation.images.spare" in LeRobot(out).features


@pytest.mark.parametrize(
    ("width", "options", "words"), [(133, {}, "at most 132 dimensions"), (3, {"action_horizon": 51}, "at most 40")]
)
def test_what_no_model_of_gr00t_takes_is_refused(width, options, words, out):
    with pytest.raises(rd.ConversionError, match=words):
        convert("gr00t", robot(width), out, grippers="none", **options)


@pytest.mark.parametrize(("horizon", "model"), [(40, "N1.7"), (41, "N1.6")])
def test_the_command_names_the_newest_model_that_takes_the_horizon(horizon, model, out):
    assert f"nvidia/GR00T-{model}-3B" in convert("gr00t", robot(), out, action_horizon=horizon).next_command


def test_episodes_without_any_task_are_refused_for_openvla(out):
    episodes = [episode(np.eye(7)[:steps], np.eye(7)[:steps], task="") for steps in (3, 4)]
    with pytest.raises(rd.ConversionError, match=r"no task.*--task TEXT"):
        convert("openvla", recorded(episodes, actions="relative"), out)
    assert not any(path.is_file() for path in out.rglob("*"))
    assert convert("openvla", recorded(episodes, actions="relative", task="Pour"), out).written == 2


PRISMATIC = {
    "vla/materialize.py": "",
    "vla/datasets/rlds/oxe/__init__.py": "import unittest.mock as m\nconfigs = mixtures = transforms = m.MagicMock()",
}
OF_OFT = {
    "vla/constants.py": "import sys\nWORDS, ACTION_DIM, PROPRIO_DIM, NUM_ACTIONS_CHUNK = list(sys.argv), 0, 0, 0",
    "__init__.py": "from prismatic.vla.constants import *",  # as its modules take their copies
}


@pytest.mark.parametrize("is_oft", [False, True])
def test_one_command_serves_openvla_and_oft(is_oft, out, tmp_path):
    summary = convert("openvla", robot(POSE, state=9, cameras=("top", "wrist")), out, inputs={"actions": "relative"})
    script = "import json, sys, prismatic; print(json.dumps([sys.argv[5:], vars(prismatic)], default=str))"
    for name, text in (
        {"__init__.py": "", "../vla-scripts/finetune.py": script} | PRISMATIC | (OF_OFT if is_oft else {})
    ).items():
        (tmp_path / "prismatic" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "prismatic" / name).write_text(text)
    words = shlex.split(summary.next_command)
    command = [sys.executable, *words[words.index(str(config_of(summary))) :]]
    printed = subprocess.run(
        command, cwd=tmp_path, env={"PYTHONPATH": tmp_path}, capture_output=True, check=True
    ).stdout
    flags, copies = json.loads(printed.splitlines()[-1])
    assert flags == ["--num_images_in_input", "2", "--use_proprio", "True"] * is_oft
    if is_oft:
        assert [copies[name] for name in ("WORDS", "ACTION_DIM", "PROPRIO_DIM")] == [["libero"], 7, 9]


def test_oft_skips_episodes_that_are_shorter_than_its_chunk(out):
    import tensorflow as tf

    episodes = [episode(np.full((steps, 14), steps), np.full((steps, 14), steps)) for steps in (25, 24, 3)]
    summary = convert("openvla", recorded(episodes, actions="absolute"), out)
    assert "2 episodes left out for OFT by its config: shorter than a chunk of 25 actions" in said(summary)
    transform = run_config(summary, "prismatic.vla.datasets.rlds.oxe")[0]["without_short_episodes"]
    transform.__globals__.update(constants(summary), IS_OFT=True)
    for steps, task in ((25, b"Pour"), (24, b"")):
        found = transform({"action": tf.zeros((steps, 14)), "language_instruction": tf.fill([steps], "Pour")})
        assert found["language_instruction"].numpy().tolist() == steps * [task]
