"""Each shipped source states what its own documentation settles, and no more."""

import json

import numpy as np
import pytest

import robo_datasets as rd
from dummy_data.generate import agilex_episode, droid_episode, write_rlds
from robo_datasets.core.space import Part, gripper, joints, position, rotation
from robo_datasets.core.survey import VOTERS, spread
from tests.support.hdf5_layouts import env_args, libero, ramp, robomimic, write, write_demos
from tests.support.helpers import DUMMY, QUICK
from tests.support.stated_spaces import by_field, source_of, spaces, stated

OPENS, CLOSES, SIGNED = gripper(open=1, closed=0), gripper(open=0, closed=1), gripper(open=-1, closed=1)
PAD = Part("other", 1)
EULER, XYZW, ROTVEC = ((position(), rotation(form)) for form in ("euler", "xyzw", "rotvec"))
FINGERS = (gripper(open=0.04, closed=0), gripper(open=-0.04, closed=0))
TARGET = (position(), rotation("rotvec", frame="controller"), SIGNED)
OWN = {"action": "s.actions", "state": "s.obs.robot0_eef_pos euler(s.obs.robot0_eef_quat) zeros(1)"}


def deltas(form, metres=1, radians=1, **known):
    return position(mode="delta", scale=metres, **known), rotation(form, mode="delta", scale=radians, **known)


OSC = (*deltas("rotvec", 0.05, 0.5), SIGNED)


def lift(folder, controller=None, demos=None, name="lift.hdf5", **settings):
    attributes = env_args(**{"robots": ["Panda"], "controller_configs": controller} | settings)
    return write_demos(folder / name, demos or [robomimic()], {"data": attributes})


def made_absolute():
    hand = ramp(10, 3) / 1000 + [0, 0, 1.01]
    return robomimic(10, actions=np.c_[hand + 0.02, np.tile([2.2, 2.2, 0.1, -1], (10, 1))], obs__robot0_eef_pos=hand)


def test_robomimic(tmp_path):
    state, action = stated(lift(tmp_path))
    assert (state.value, action.value, action.origin) == ((*XYZW, *FINGERS), OSC, "stated")


def test_any_profile_gets_the_spaces_of_the_layout(tmp_path):
    path = lift(tmp_path, demos=[robomimic(obs__robot0_joint_pos=ramp(6, 7))])
    assert spaces(path, OWN) == ((*EULER, PAD), OSC)
    as_stored = by_field(path, "none")
    assert (as_stored["actions"], as_stored["obs/robot0_joint_pos"]) == (OSC, (joints(7),))
    assert "obs/object" not in as_stored


def test_spaces_are_no_part_of_what_jobs_store(tmp_path):
    source = source_of(lift(tmp_path))
    assert "kind" not in json.dumps([source.info().profile.spec, source.describe().starting_profile])


def parts(arm, kind="BASIC"):
    return {"type": kind, "body_parts": {"right": {"type": "OSC_POSE"} | arm}}


@pytest.mark.parametrize(
    ("controller", "expected"),
    [
        ({"type": "OSC_POSE", "output_max": [0.02] * 3 + [0.2] * 3, "input_max": 2}, deltas("rotvec", 0.01, 0.1)),
        ({"output_max": [0.05, 0.05, 0.01, 0.5, 0.5, 0.5]}, deltas("rotvec", None, 0.5)),
        ({"input_min": 0}, deltas("rotvec", None, None)),
        ({"output_max": "far"}, deltas("rotvec", None, None)),
        ({"control_delta": False}, TARGET[:2]),
        (parts({"input_ref_frame": "world"}), OSC[:2]),
        (parts({}), deltas("rotvec", 0.05, 0.5, frame="base")),
        (parts({"input_type": "absolute", "input_ref_frame": "world"}), TARGET[:2]),
        (parts({"input_type": "absolute"}), (position(frame="controller"), TARGET[1])),
        (parts({}, "WHOLE_BODY_IK"), None),
        ({"type": "IK_POSE"}, None),
        ({"type": "JOINT_VELOCITY"}, None),
    ],
)
def test_the_controller_settles_the_action(controller, expected, tmp_path):
    assert spaces(lift(tmp_path, controller))[1] == (expected and (*expected, SIGNED))


def test_an_action_of_another_width_is_unknown(tmp_path):
    assert spaces(lift(tmp_path, demos=[robomimic(actions=ramp(6, 13))]))[1] is None


@pytest.mark.parametrize("settings", [{"robots": ["Sawyer"]}, {"gripper_types": "RethinkGripper"}, {"robots": None}])
def test_only_pandas_fingers_have_a_range(settings, tmp_path):
    assert spaces(lift(tmp_path, **settings))[0] == (*XYZW, gripper(), gripper())


@pytest.mark.parametrize(("meshes", "opened"), [("panda_gripper", 0.04), ("rethink_gripper", None)])
def test_without_settings_the_simulators_model_names_the_fingers(meshes, opened, tmp_path):
    model = f'<mesh name="gripper0_hand" file="/robosuite/models/assets/grippers/meshes/{meshes}/hand.stl" />'
    path = write_demos(tmp_path / "lift.hdf5", [robomimic()], {"data/demo_0": {"model_file": model}})
    assert spaces(path)[0][2].open == opened


@pytest.mark.parametrize("profile", [None, OWN])
def test_actions_that_were_made_absolute_outrank_the_settings(profile, tmp_path):
    _, action = stated(lift(tmp_path, {"control_delta": True}, [made_absolute()]), profile)
    assert (action.value, action.origin) == (TARGET, "measured")


def test_two_robots_have_their_own_settings(tmp_path):
    widths = {"eef_pos": 3, "eef_quat": 4, "gripper_qpos": 2}
    demo = robomimic(actions=ramp(6, 14), **{f"obs__robot1_{part}": ramp(6, n, 900) for part, n in widths.items()})
    state, action = spaces(lift(tmp_path, [{}, {"output_max": 0.1}], [demo], robots=["Panda", "Sawyer"]))
    assert state == (*XYZW, *FINGERS, *XYZW, gripper(), gripper())
    assert action == (*OSC, *deltas("rotvec", 0.1, 0.1), SIGNED)


def test_robocasa_has_the_hand_in_the_frame_of_its_base(tmp_path):
    widths = {"base_pos": 3, "base_quat": 4, "base_to_eef_pos": 3, "base_to_eef_quat": 4}
    demo = robomimic(actions=ramp(6, 12), **{f"obs__robot0_{part}": ramp(6, n, 900) for part, n in widths.items()})
    path = lift(tmp_path, demos=[demo], robots="PandaMobile")
    assert spaces(path) == ((Part("other", 7), *XYZW, *FINGERS), (*OSC, Part("other", 5)))
    assert by_field(path, "none")["obs/robot0_eef_pos"] == (position(frame="world"),)


def test_libero_without_settings(tmp_path):
    assert spaces(write_demos(tmp_path / "open_the_drawer_demo.hdf5", [libero()])) == ((*ROTVEC, *FINGERS), OSC)


@pytest.mark.parametrize("profile", [None, OWN])
@pytest.mark.parametrize("odd", [{"controller": {"output_max": 0.1}}, {"demos": [made_absolute()]}])
def test_files_that_differ_leave_the_action_unknown(odd, profile, tmp_path):
    lift(tmp_path, demos=[robomimic(), robomimic()])
    lift(tmp_path, name="odd.hdf5", **odd)
    state, action = spaces(tmp_path, profile)
    assert state and action is None


def test_a_file_that_differs_and_was_not_sampled_fails(tmp_path, out):
    names = [f"{number:02}.hdf5" for number in range(VOTERS + 1)]
    odd = list(spread(names))[-1]
    for name in names:
        lift(tmp_path / "raw", {"output_max": 0.1} if name == odd else None, name=name)
    (failure,) = rd.export_tfrecord(tmp_path / "raw", out, run=QUICK).failed
    assert odd in failure.source and "1 is 0.1 m" in failure.reason and "1 is 0.05 m" in failure.reason


def test_bridge():
    assert spaces(DUMMY / "bridge") == ((*EULER, OPENS), (*deltas("euler"), OPENS))


def test_droid(tmp_path):
    folder = write_rlds(tmp_path / "1.0.0", "any_name", {"train": [[droid_episode(0)]]})
    fields = by_field(folder)
    assert spaces(folder) == ((*EULER, PAD, CLOSES), (*deltas("euler", 0.075, 0.15), OPENS))
    assert fields["action"] == (*EULER, CLOSES)
    assert fields["action_dict/joint_velocity"] == (joints(7, mode="delta", scale=0.2),)
    assert fields["action_dict/gripper_velocity"] == (gripper(mode="delta"),)


def aloha(path, width=14, **attributes):
    content = {key: one for key, one in agilex_episode(0, joints=width).items() if key.endswith(("qpos", "action"))}
    return write(path, content | {"observations/images/top": np.zeros((14, 16, 16, 3), np.uint8)}, {"/": attributes})


def both_arms(**ends):
    return tuple(part for side in ("left", "right") for part in (joints(6, side=side), gripper(side=side, **ends)))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"sim": True}, both_arms(open=1, closed=0)),
        ({"compress": False}, both_arms()),
        ({"sim": True, "width": 16}, None),
        ({}, None),
    ],
)
def test_alohas_family(settings, expected, tmp_path):
    fact = source_of(aloha(tmp_path / "episode_0.hdf5", **settings).parent).info().facts.spaces.get("action")
    assert (fact and (fact.value, fact.origin)) == (expected and (expected, "recorder"))


def test_recorders_whose_grippers_differ_leave_them_unknown(tmp_path):
    aloha(tmp_path / "episode_0.hdf5", sim=True)
    aloha(tmp_path / "episode_1.hdf5", compress=False)
    assert spaces(tmp_path) == (None, None)
