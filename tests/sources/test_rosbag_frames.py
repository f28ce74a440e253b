"""Transforms, and other messages that name the frame of which they tell."""

import json
import re

import numpy as np
import pytest
from mcap.writer import Writer
from scipy.spatial.transform import Rotation

import robo_datasets as rd
from robo_datasets.sources.series.rosbag import recording
from tests.support import bags
from tests.support.bag_profiles import arm, cross_checked, failure, grey, only, opened, shown, state
from tests.support.bags import Message
from tests.support.helpers import QUICK, LeRobot

TF = {"tf2_msgs/msg/TFMessage": "geometry_msgs/TransformStamped[] transforms"}
TIMES = range(0, 2000, 100)


def header(at, frame):
    seconds, rest = divmod(bags.nanoseconds(at), 10**9)
    return {"stamp": {"sec": seconds, "nanosec": rest}, "frame_id": frame}


def link(at, parent, child, position=(0, 0, 0), turn=(0, 0, 0, 1)):
    pose = {"translation": dict(zip("xyz", position, strict=True)), "rotation": dict(zip("xyzw", turn, strict=True))}
    return {"header": header(at, parent), "child_frame_id": child, "transform": pose}


def tf(at, *links, topic="/tf"):
    return Message(topic, "tf2_msgs/msg/TFMessage", at, {"transforms": list(links)})


def write(tmp_path, messages, kind="mcap", last=1980):
    return bags.write(tmp_path / "take", arm(last) + messages, kind, TF)


@pytest.mark.parametrize("clock", [None, "receipt"])
@pytest.mark.parametrize("arrival", [0, 1500])
def test_a_static_transform_holds_for_all_time(clock, arrival, tmp_path):
    bag = write(tmp_path, [tf(arrival, link(-60_000, "base", "camera", (0.5, 0, 0)), topic="/tf_static")])
    episode = only(bag, state="s.tf_static.transforms.camera.transform.translation", clock=clock)
    assert state(episode) == [[0.5, 0, 0]] * 20 and not episode.warnings


@pytest.mark.extended
def test_any_number_of_frames(tmp_path):
    bag = write(tmp_path, [tf(at, *(link(at, "base", f"link_{n}", (n, at, 0)) for n in range(65))) for at in TIMES])
    assert "tf/transforms/link_64/transform/translation" in rd.inspect(bag, run=QUICK).series
    assert state(only(bag, state="s.tf.transforms.link_64.transform.translation")) == [[64, at, 0] for at in TIMES]


def test_each_transform_in_a_message_has_its_own_stamp(tmp_path):
    messages = [tf(at + 100, link(at + 100, "base", "a"), link(at, "base", "b", (at, 0, 0))) for at in TIMES]
    assert state(only(write(tmp_path, messages), state="s.tf.transforms.b.transform.translation[x]")) == [
        [at] for at in TIMES
    ]


def robot(random):
    """An arm and a camera on a base that moves. Returns the messages, and each frame's poses in the world."""
    parents = {"base_link": "world", "shoulder": "base_link", "flange": "shoulder", "tool0": "flange"}
    parents |= {"robot/camera.left": "base_link"}
    in_world, messages = {"world": [np.eye(4)] * 20}, []
    for child, parent in parents.items():
        is_static = child in ("tool0", "robot/camera.left")
        positions, turns = random.normal(size=(20, 3)), Rotation.random(20, random)
        steps = [0] * 20 if is_static else range(20)
        own = [np.block([[turns[n].as_matrix(), positions[n, :, None]], [0, 0, 0, 1]]) for n in steps]
        in_world[child] = [above @ one for above, one in zip(in_world[parent], own, strict=True)]
        for step in set(steps):
            sent = link(100 * step, f"/{parent}", child, positions[step], turns[step].as_quat())
            messages.append(tf(100 * step, sent, topic="/tf_static" if is_static else "/tf"))
    return messages, in_world


@pytest.mark.cases(2)
@pytest.mark.parametrize("kind", ["bag", "mcap"])
@pytest.mark.parametrize(
    ("base", "tip"), [("base_link", "tool0"), ("tool0", "world"), ("robot/camera.left", "tool0"), ("flange", "tool0")]
)
def test_a_pose_is_composed_along_the_chain(base, tip, kind, tmp_path):
    messages, in_world = robot(np.random.default_rng(0))
    poses = only(write(tmp_path, messages, kind), state=f"tf({base}, {tip})")["observation/state"]
    expected = np.linalg.inv(in_world[base]) @ in_world[tip]
    np.testing.assert_allclose(poses[:, :3], expected[:, :3, 3], atol=1e-5)
    np.testing.assert_allclose(Rotation.from_quat(poses[:, 3:]).as_matrix(), expected[:, :3, :3], atol=1e-5)
    assert poses[0, 6] >= 0 and ((poses[1:, 3:] * poses[:-1, 3:]).sum(axis=1) >= 0).all()


def test_a_pose_is_a_term_like_any_other(tmp_path, out):
    quarter = Rotation.from_euler("z", 90, degrees=True).as_quat()
    messages = [
        tf(at, link(at, "base", "arm", (at, 0, 0), quarter), link(at, "arm", "tool", (1, 0, 0))) for at in TIMES
    ]
    bag = write(tmp_path, messages)
    rd.export_lerobot(
        opened(bag, state="tf(base,tool)", action="tf(base,tool)[x,y] euler(tf(base,tool)[3:7])"), out, run=QUICK
    )
    np.testing.assert_allclose(LeRobot(out).column("action", 0), [[at, 1, 0, 0, np.pi / 2] for at in TIMES], atol=1e-6)
    features = json.loads((out / "meta/info.json").read_text())["features"]
    assert features["observation.state"]["names"] == ["x", "y", "z", "qx", "qy", "qz", "qw"]
    assert not rd.verify(out, against=bag, quiet=True).problems


def test_only_the_chain_has_a_say_in_the_steps(tmp_path):
    messages = [tf(at, link(at, "base", "tool", (at, 0, 0))) for at in range(0, 5000, 100)]
    messages += [tf(0, link(0, "map", "base")), tf(2500, link(2500, "odom", "base"))]
    messages.append(tf(2500, link(0, "tool", "tip", (0, 1, 0)), topic="/tf_static"))
    messages.append(tf(0, link(0, "base", "camera"), topic="/tf_static"))
    episode = only(write(tmp_path, messages, last=4980), state="tf(base,tip)[0:2]")
    assert state(episode) == [[at, 1] for at in range(0, 5000, 100)]


@pytest.mark.cases(3)
@pytest.mark.parametrize(
    ("recipe", "cause"),
    [
        ("tf(base,tol)", "tf(base,tol) names tol, which no transform has; did you mean tool?"),
        ("tf(base,cup)", "has no chain: base hangs from base, and cup from table"),
        ("tf(base,ball)", "has no single chain: ball is given in base on tf and in tool on tf"),
        ("tf(base,hen)", "the transforms go in a circle"),
        ("tf(base,base)", "names one coordinate frame twice"),
        ("tf(base)", "tf(base) is unknown; there are zeros(n), ones(n), tf(base,tip)"),
        ("s.tf.transforms.ball.transform.translation", "gives ball in several coordinate frames in turn (base, tool)"),
    ],
)
def test_a_pose_that_the_tree_does_not_settle_is_refused(recipe, cause, tmp_path):
    pairs = [("base", "tool"), ("table", "cup"), ("base", "ball"), ("tool", "ball"), ("hen", "egg"), ("egg", "hen")]
    bag = write(tmp_path, [tf(at, *(link(at, *pair) for pair in pairs)) for at in TIMES])
    with pytest.raises(rd.ConversionError, match=re.escape(cause)):
        opened(bag, state=recipe)


def test_a_frame_that_changes_its_parent_in_the_middle_fails(tmp_path):
    messages = [tf(at, link(at, "tool" if 2000 < at < 3000 else "base", "cup")) for at in range(0, 5000, 100)]
    assert "gives cup in several coordinate frames" in failure(
        write(tmp_path, messages, last=4980), state="tf(base,cup)"
    )


def test_a_rotation_of_zeros_is_refused(tmp_path):
    bag = write(tmp_path, [tf(at, link(at, "base", "tool", turn=(0, 0, 0, 0))) for at in TIMES])
    assert "tool, whose rotation is all zeros" in failure(bag, state="tf(base,tool)")


def test_verify_composes_the_chain_by_itself(monkeypatch, tmp_path):
    bag = write(tmp_path, robot(np.random.default_rng(0))[0])
    along = recording.pose_along
    monkeypatch.setattr(recording, "pose_along", lambda chain, poses: along(type(chain)(*chain[::-1]), poses))
    (problem,) = cross_checked(opened(bag, state="tf(base_link,tool0)"))
    assert "tf(base_link,tool0): as read, step 0 is not what its transforms make" in problem


SHARED = {
    "geometry_msgs/msg/TransformStamped": (
        "transform.translation",
        lambda at, frame, x: link(at, "world", frame, (x, 0, 0)),
    ),
    "nav_msgs/msg/Odometry": (
        "pose.pose.position",
        lambda at, frame, x: {
            "header": header(at, "odom"),
            "child_frame_id": frame,
            "pose": {"pose": {"position": {"x": x}}},
        },
    ),
    "geometry_msgs/msg/PoseStamped": (
        "pose.position",
        lambda at, frame, x: {"header": header(at, frame), "pose": {"position": {"x": x}}},
    ),
}


@pytest.mark.cases(1)
@pytest.mark.parametrize("kind", SHARED)
def test_frames_that_share_a_topic_stay_apart(kind, tmp_path):
    place, fields = SHARED[kind]
    left = [Message("/hands", kind, at, fields(at, "left", at)) for at in range(0, 5000, 100)]
    right = [Message("/hands", kind, at, fields(at, "right", -at)) for at in range(0, 5000, 100)]
    both = write(tmp_path / "both", left + right, last=4980)
    assert state(only(both, state=f"s.hands.left.{place}[x] s.hands.right.{place}[x]"))[:3] == [
        [0, 0],
        [100, -100],
        [200, -200],
    ]
    with pytest.raises(rd.ConversionError, match=re.escape(f"(left, right). Name one, as in s.hands.left.{place}")):
        opened(both, state=f"s.hands.{place}")
    alone, briefly = (
        write(tmp_path / "alone", left, last=4980),
        write(tmp_path / "briefly", left + right[20:30], last=4980),
    )
    for bag, recipe in (
        (alone, f"s.hands.{place}[x]"),
        (alone, f"s.hands.left.{place}[x]"),
        (briefly, f"s.hands.left.{place}[x]"),
    ):
        assert state(only(bag, state=recipe)) == [[at] for at in range(0, 5000, 100)]
    assert "describes several coordinate frames in turn (left, right)" in failure(briefly, state=f"s.hands.{place}")


def test_a_frame_that_counts_the_messages_is_none(tmp_path):
    place, fields = SHARED[kind := "geometry_msgs/msg/PoseStamped"]
    bag = write(tmp_path, [Message("/hand", kind, at, fields(at, str(at), at)) for at in TIMES])
    assert state(only(bag, state=f"s.hand.{place}[x]")) == [[at] for at in TIMES]


def test_cameras_that_share_a_topic_stay_apart(tmp_path):
    def picture(step, frame, level):
        fields = {"header": header(100 * step, frame), "format": "jpeg", "data": np.frombuffer(grey(4 * level), "u1")}
        return Message("/stereo", "sensor_msgs/msg/CompressedImage", 100 * step, fields)

    bag = write(
        tmp_path,
        [one for step in range(20) for one in (picture(step, "left", step), picture(step, "right", 30 + step))],
    )
    episode = only(bag)
    assert shown(episode, "stereo_left") == list(range(20)) and shown(episode, "stereo_right") == list(range(30, 50))


def test_foxgloves_transforms(tmp_path):
    with (path := tmp_path / "take.mcap").open("wb") as file:
        writer = Writer(file)
        writer.start()
        channel = writer.register_channel(
            "/tf", "json", writer.register_schema("foxglove.FrameTransform", "jsonschema", b"{}")
        )
        for at in TIMES:
            for parent, child in (("base", "arm"), ("arm", "tool")):
                fields = link(at, parent, child, (at, 1, 0))["transform"] | {
                    "parent_frame_id": parent,
                    "child_frame_id": child,
                }
                writer.add_message(channel, bags.nanoseconds(at), json.dumps(fields).encode(), 0)
        writer.finish()
    episode = only(path, state="tf(base,tool)[0:3]", action="s.tf.arm.translation")
    assert state(episode) == [[2 * at, 2, 0] for at in TIMES] and episode["action"].tolist() == [
        [at, 1, 0] for at in TIMES
    ]
