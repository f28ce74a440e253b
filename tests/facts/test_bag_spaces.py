"""What a bag's standard messages state of their spaces."""

import pytest

import robo_datasets as rd
from robo_datasets.core.space import gripper, joints, position, rotation
from robo_datasets.core.survey import VOTERS, spread
from tests.support import bags
from tests.support.bags import Message
from tests.support.helpers import QUICK, LeRobot
from tests.support.stated_spaces import spaces

TIMES = range(0, 600, 100)
ARM = ("pan", "lift", "left_finger")
PROFILE = {"state": "s.joint_states.position", "action": "s.leader.position", "fps": 10}
TF = {"tf2_msgs/msg/TFMessage": "geometry_msgs/TransformStamped[] transforms"}


def arm(names=ARM, topic="/joint_states"):
    values = [float(ARM.index(name)) if name in ARM else 0.0 for name in names]
    return [bags.joints(at, names, values, topic, velocity=values) for at in TIMES]


def repeated(topic, kind, fields):
    return [Message(topic, kind, at, fields) for at in TIMES]


def in_frame(frame):
    return position(frame=frame), rotation("xyzw", frame=frame)


@pytest.mark.parametrize("kind", ["bag", "mcap"])
def test_joints_are_told_from_a_gripper_by_name(kind, tmp_path):
    bag = bags.write(tmp_path / "take", arm(), kind)
    state, action = spaces(bag, PROFILE | {"action": "s.joint_states.velocity"})
    assert (state, action) == ((joints(2), gripper()), (joints(2, mode="velocity"), gripper(mode="velocity")))


@pytest.mark.parametrize(("names", "expected"), [(["knuckle"], (gripper(),)), (["knuckle", "tip"], None)])
def test_a_grippers_topic_has_no_arm(names, expected, tmp_path):
    bag = bags.write(tmp_path / "take", arm() + arm(names, "/gripper"))
    assert spaces(bag, PROFILE | {"action": "s.gripper.position"})[1] == expected


def test_a_trajectory(tmp_path):
    fields = {"joint_names": ["pan", "lift"], "points": [{"positions": [1, 2]}]}
    bag = bags.write(tmp_path / "take", arm() + repeated("/plan", "trajectory_msgs/msg/JointTrajectory", fields))
    assert spaces(bag, PROFILE | {"action": "s.plan.points.positions"})[1] == (joints(2),)


def test_joints_in_two_orders_are_unknown_until_they_are_picked_by_name(tmp_path):
    bag = bags.write(tmp_path / "take", arm() + arm(("lift", "pan", "left_finger"), "/leader"))
    assert spaces(bag, PROFILE) == (None, None)
    picked = PROFILE | {"action": "s.leader.position[pan,lift,left_finger]"}
    assert spaces(bag, picked) == ((joints(2), gripper()),) * 2


@pytest.mark.parametrize("odd", [1, VOTERS])
def test_a_bag_may_list_its_joints_in_another_order(odd, tmp_path, out):
    for place, name in enumerate(spread([f"{number:02}" for number in range(VOTERS + 1)])):
        bags.write(tmp_path / "raw" / name, arm(ARM[::-1] if place == odd else ARM), "lone_mcap")
    profile = PROFILE | {"action": "next(s.joint_states.position)"}
    assert spaces(tmp_path / "raw", profile)[0] == (joints(2), gripper())
    assert not rd.export_lerobot(tmp_path / "raw", out, inputs=rd.InputOptions(profile=profile), run=QUICK).failed
    assert LeRobot(out).column("observation.state").tolist() == [[0, 1, 2]] * 5 * (VOTERS + 1)


@pytest.mark.parametrize(("frame", "expected"), [("world", "world"), ("", "/target")])
def test_a_pose_names_its_frame(frame, expected, tmp_path):
    link = {"header": {"frame_id": "base"}, "child_frame_id": "hand", "transform": {"rotation": {"w": 1}}}
    messages = repeated("/tf", "tf2_msgs/msg/TFMessage", {"transforms": [link]})
    messages += repeated("/target", "geometry_msgs/msg/PoseStamped", {"header": {"frame_id": frame}})
    profile = {"state": "tf(base,hand)", "action": "s.target.pose.position s.target.pose.orientation", "fps": 10}
    bag = bags.write(tmp_path / "take", messages, definitions=TF)
    assert spaces(bag, profile) == (in_frame("base"), in_frame(expected))


@pytest.mark.parametrize("action", ["s.twist.linear s.twist.angular", "s.command.data"])
def test_twists_and_plain_numbers_are_unknown(action, tmp_path):
    messages = repeated("/twist", "geometry_msgs/msg/Twist", {}) + [bags.numbers(at, [1, 2, 3]) for at in TIMES]
    assert spaces(bags.write(tmp_path / "take", arm() + messages), PROFILE | {"action": action})[1] is None
