"""Bags that ROS and librealsense wrote, against what rosbags' plain reader gives of them."""

import numpy as np
import pytest
from rosbags.highlevel import AnyReader

import robo_datasets as rd
from tests.support.helpers import QUICK, LeRobot, real_data

pytestmark = pytest.mark.interop


def stored(path, topic):
    with AnyReader([path]) as reader:
        connections = [one for one in reader.connections if one.topic == topic]
        yield from ((reader, one.msgtype, data) for one, _, data in reader.messages(connections))


def test_joints_and_an_imu(out):
    path = real_data() / "ros2_abitobot/data"
    profile = {"state": "s.joint_states.position", "action": "s.imu.data.angular_velocity", "fps": 10}
    rd.export_lerobot(path, out, inputs=rd.InputOptions(profile=profile), run=QUICK)
    streams = [
        [reader.deserialize(data, kind) for reader, kind, data in stored(path, topic)]
        for topic in ("/joint_states", "/imu/data")
    ]
    times = [np.array([one.header.stamp.sec * 10**9 + one.header.stamp.nanosec for one in all]) for all in streams]
    ticks = range(max(one[0] for one in times), min(one[-1] for one in times) + 1, 10**8)
    joints, imu = (
        [all[np.flatnonzero(at <= tick)[-1]] for tick in ticks] for all, at in zip(streams, times, strict=True)
    )
    turns = [[one.angular_velocity.x, one.angular_velocity.y, one.angular_velocity.z] for one in imu]
    np.testing.assert_array_equal(LeRobot(out).column("action", 0), np.float32(turns))
    np.testing.assert_array_equal(
        LeRobot(out).column("observation.state", 0), np.float32([one.position for one in joints])
    )


@pytest.mark.parametrize("topic", ["device_0/sensor_1/Color_0/image/data", "device_0/sensor_0/Depth_0/image/data"])
def test_realsense_pictures(topic):
    path = real_data() / "ros1_realsense/data/test_rs.bag"
    (episode,) = rd.open_dataset(path, inputs=rd.InputOptions(profile={"cameras": {"top": topic}, "fps": 30}))
    frames = np.asarray(episode["observation/top"])
    messages = [data for *_, data in stored(path, f"/{topic}")]
    assert len(frames) >= len(messages) - 1 and frames[0].tobytes() in messages[0]
    assert all(any(frame.tobytes() in data for data in messages) for frame in frames)


@pytest.mark.parametrize("name", ["mcap/talker", "sqlite3/talker", "mcap/talker/talker.mcap"])
def test_rosbag2s_own_bags(name):
    inputs = rd.InputOptions(profile={"language": "s.topic.data", "fps": 100})
    (episode,) = rd.open_dataset(real_data() / f"ros2_containers/data/{name}", inputs=inputs)
    assert episode.captions[:9] == [f"Hello, world! {number}" for number in range(9)]


def test_parts_without_metadata():
    folder = real_data() / "ros2_containers/data/mcap/reindex_test_bags"
    report = rd.inspect(folder, run=QUICK)
    assert report.episodes == 1 and not report.failed and "chatter/data" in report.series
    parts = sorted(folder.rglob("*.mcap"))
    texts = [reader.deserialize(data, kind).data for part in parts for reader, kind, data in stored(part, "/chatter")]
    inputs = rd.InputOptions(profile={"language": "s.chatter.data", "fps": 2000})
    (episode,) = rd.open_dataset(folder, inputs=inputs)
    assert len(texts) == 3177 and episode.captions[0] == texts[0] and episode.captions[-1] in texts[-2:]
