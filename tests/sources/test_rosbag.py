"""Which message each step holds. Every expected value is worked out from the times in the test."""

import json

import numpy as np
import pytest

import robo_datasets as rd
from dummy_data.generate import jpeg
from tests.support import bags
from tests.support.bags import Message, compressed, joints, numbers, text
from tests.support.helpers import QUICK, command, load

PROFILE = {"state": "s.joint_states.position", "action": "s.command.data", "fps": 10}


def opened(path, **changes):
    return rd.open_dataset(path, inputs=rd.InputOptions(profile=PROFILE | changes))


def only(path, **changes):
    (episode,) = opened(path, **changes)
    return episode


def state(episode):
    return episode["observation/state"].tolist()


def failure(path, **changes):
    with pytest.raises(rd.ConversionError) as raised:
        rd.export_tfrecord(opened(path, **changes), path.with_name("out"), run=QUICK)
    (failed,) = raised.value.summary.failed
    return failed.reason


def commands(last, first=0):
    return [numbers(at, [at]) for at in range(first, last + 1, 100)]


def grey(level):
    return jpeg(np.full((16, 16, 3), level, np.uint8))


@pytest.mark.parametrize("kind", bags.KINDS)
def test_drifting_reordered_and_missing_messages(kind, tmp_path):
    messages = [joints(at, "a", [at]) for at in (0, 45, 130, 131, 229, 335, 560)]
    messages.append(joints(420, "a", [420], received=570))  # after its successor
    messages += [numbers(at, [at]) for at in (10, 140, 230, 430, 531)]  # no stamps, and none near 330
    arrivals = {30: 40, 120: 250, 225: 240, 331: 340, 429: 440, 535: 540}  # the second comes after the third
    messages += [compressed(at, grey(at // 3), received=received) for at, received in arrivals.items()]
    episode = only(bags.write(tmp_path / "take", messages, kind))
    # The camera starts last, at 30, and the commands end first: the steps are at 30, 130, ... 530.
    assert state(episode) == [[0], [130], [229], [229], [420], [420]]
    assert episode["action"].tolist() == [[10], [10], [230], [230], [430], [430]]
    assert list(map(bytes, episode["observation/camera"].jpegs())) == [
        grey(at // 3) for at in (30, 120, 225, 225, 429, 429)
    ]
    assert episode.counters["joint_states", "ms stale at most"] == 110
    assert episode.counters["command", "ms stale at most"] == 120
    assert episode.counters["camera/image_raw/compressed", "Hz at least"] == 10


def test_a_stamp_of_zero_is_no_stamp(tmp_path):
    messages = [joints(at, "a", [at], stamped=False) for at in (0, 90, 190, 300)]
    assert state(only(bags.write(tmp_path / "take", messages + commands(300)))) == [[0], [90], [190], [300]]


def test_stamps_that_were_rounded_stay_on_their_steps(tmp_path):
    messages = [
        one for step in range(1, 60) for one in (joints(step * 100 / 3, "a", [step]), numbers(step * 100 / 3, [0]))
    ]
    assert state(only(bags.write(tmp_path / "take", messages), fps=30)) == [[step] for step in range(1, 60)]


def test_joints_go_by_name_within_a_bag_and_between_bags(tmp_path):
    arm = [joints(0, "ab", [1, 2]), joints(100, "ba", [4, 3]), joints(200, "ab", [5, 6])]
    gripper = [joints(0, ["grip"], [7]), joints(150, ["grip"], [8]), joints(250, ["grip"], [9])]
    bags.write(tmp_path / "take_0", arm + gripper + commands(200))
    bags.write(tmp_path / "take_1", [joints(at, ["grip", "b", "a"], [3, 2, 1]) for at in (0, 100)] + commands(100))
    first, second = opened(tmp_path)
    assert state(first) == [[1, 2, 7], [3, 4, 7], [5, 6, 8]] and state(second) == [[1, 2, 3]] * 2
    first, second = opened(tmp_path, state="s.joint_states.position[grip,a]")
    assert state(first) == [[7, 1], [7, 3], [8, 5]] and state(second) == [[3, 1]] * 2
    summary = rd.export_lerobot(opened(tmp_path), tmp_path / "out", run=QUICK)
    features = json.loads((summary.folder / "meta/info.json").read_text())["features"]
    assert features["observation.state"]["names"] == ["a", "b", "grip"]


def test_a_bag_with_other_joints_fails_alone(tmp_path):
    for number, names in enumerate(["ab", "ab", "ax"]):
        bags.write(tmp_path / f"in/take_{number}", [joints(at, names, [1, 2]) for at in (0, 100)] + commands(100))
    summary = rd.export_tfrecord(opened(tmp_path / "in"), tmp_path / "out", run=QUICK)
    assert summary.written == 2 and [one.source for one in summary.failed] == ["take_2"]
    assert "joint_states/position has no b, unlike most bags; it has a, x" in summary.failed[0].reason


def test_appended_bags_never_reorder_the_joints(tmp_path, out):
    for folder, names, position in (("old", "ab", [1, 2]), ("new", "ba", [20, 10])):
        bags.write(tmp_path / folder / folder, [joints(at, names, position) for at in (0, 100)] + commands(100))
    rd.export_lerobot(opened(tmp_path / "old"), out, run=QUICK)
    appending = rd.RunOptions(executor=QUICK.executor, workers=1, quiet=True, append=True)
    with pytest.raises(rd.ConversionError, match="b, a"):
        rd.export_lerobot(opened(tmp_path / "new"), out, run=appending)
    by_name, other = {"state": "s.joint_states.position[a,b]"}, tmp_path / "by_name"
    rd.export_lerobot(opened(tmp_path / "old", **by_name), other, run=QUICK)
    rd.export_lerobot(opened(tmp_path / "new", **by_name), other, run=appending)
    assert [state(one)[0] for one in rd.open_dataset(other)] == [[1, 2], [10, 20]]


def test_a_gap_fails_the_episode_unless_the_profile_allows_it(tmp_path):
    bag = bags.write(tmp_path / "take", [joints(at, "a", [at + 1]) for at in (0, 100, 800)] + commands(800))
    assert "joint_states has a gap: at step 7, its latest message is 0.600 s old" in failure(bag)
    assert state(only(bag, max_gap=0.6)) == [[1], *[[101]] * 7, [801]]


def test_a_topic_that_starts_late_or_stops_early_is_told(tmp_path):
    episode = only(bags.write(tmp_path / "take", [joints(at, "a", [at]) for at in (700, 800, 900)] + commands(2000)))
    assert len(episode) == 3 and episode.warnings == {
        "the time before joint_states begins, more than 0.5 s, left out",
        "the time after joint_states ends, more than 0.5 s, left out",
    }


def test_stamps_of_another_clock(tmp_path):
    def bag(name, lag):
        messages = [joints(at - lag, "a", [at], received=at) for at in range(0, 2001, 100)]
        return bags.write(tmp_path / name, messages + commands(2000))

    apart, skewed = bag("apart", 10**9), bag("skewed", 700)
    assert '"clock": "receipt"' in failure(apart)
    assert any("joint_states arrive over 0.5 s later than those of command" in one for one in only(skewed).warnings)
    for path in (apart, skewed):
        episode = only(path, clock="receipt")
        assert state(episode) == episode["action"].tolist() == [[at] for at in range(0, 2001, 100)]
        assert not episode.warnings


def test_a_wild_stamp_is_refused_quickly(tmp_path):
    messages = [joints(0, "a", [0]), joints(10**11, "a", [0], received=100)]
    assert "the limit is 10,000,000" in failure(bags.write(tmp_path / "take", messages), action=PROFILE["state"])


def test_the_task_is_a_topic_or_a_note(tmp_path):
    stream = [joints(at, "a", [at]) for at in range(0, 301, 100)] + commands(300)
    once = only(bags.write(tmp_path / "once", [*stream, text(290, "Pour <b>it</b>")]))
    assert list(once["language_instruction"]) == ["Pour <b>it</b>"] * 4
    changing = only(bags.write(tmp_path / "changing", [*stream, text(0, "Reach"), text(150, "Grasp")]))
    assert list(changing["language_instruction"]) == ["Reach", "Reach", "Grasp", "Grasp"]
    assert only(bags.write(tmp_path / "noted", stream, notes={"lerobot.operator_prompt": "Wipe"})).task == "Wipe"


@pytest.mark.parametrize("kind", ["bag", "mcap"])
def test_the_numbers_of_any_message(kind, tmp_path):
    def at(time):
        frames = [{"child_frame_id": name, "transform": {"translation": {"z": z}}} for name, z in (("a", 1), ("b", 2))]
        points = [{"positions": [time, 3]}, {"positions": [9, 9]}]
        return [
            Message("/cmd_vel", "geometry_msgs/msg/Twist", time, {"linear": {"x": time}, "angular": {"z": 4}}),
            Message(
                "/path", "trajectory_msgs/msg/JointTrajectory", time, {"joint_names": ["p", "q"], "points": points}
            ),
            Message("/tf", "tf2_msgs/msg/TFMessage", time, {"transforms": frames[::-1] if time else frames}),
            Message("/hand", "lab/msg/Hand", time, {"closed": True, "motors": [{"q": 5}, {"q": 6}]}),
        ]

    definitions = {"lab/msg/Motor": "float32 q", "lab/msg/Hand": "uint8 OPEN=0\nbool closed\nlab/Motor[] motors"}
    definitions |= {"tf2_msgs/msg/TFMessage": "geometry_msgs/TransformStamped[] transforms"}
    episode = only(
        bags.write(tmp_path / "take", at(0) + at(100), kind, definitions),
        state="s.tf.transforms.b.transform.translation s.hand.closed s.hand.motors.1.q",
        action="s.cmd_vel.linear s.cmd_vel.angular.z s.path.points.positions[q,p]",
    )
    assert state(episode) == [[0, 0, 2, 1, 6]] * 2
    assert episode["action"].tolist() == [[0, 0, 0, 4, 3, 0], [100, 0, 0, 4, 3, 100]]


def test_an_unused_topic_does_not_change_the_steps(tmp_path):
    stream = [joints(at, "a", [at], effort=[np.nan]) for at in range(0, 901, 100)] + commands(900)
    bag = bags.write(tmp_path / "take", [*stream, numbers(400, [1], "/rare"), numbers(450, [1, 2], "/rare")])
    summary = rd.export_lerobot(opened(bag), tmp_path / "out", options=rd.LeRobotOptions(keep_raw=True), run=QUICK)
    assert summary.steps == 10 and any("rare/data" in one for one in summary.warnings)


def test_the_first_minute(tmp_path):
    messages = [joints(at, "ab", [at, 1]) for at in range(0, 1001, 20)]
    messages += [joints(at, "ab", [at, 2], "/leader/joint_states") for at in range(0, 1001, 20)]
    bag = bags.write(tmp_path / "take", messages + [compressed(at, grey(9)) for at in range(0, 1001, 40)])
    refused = command("export", "lerobot", bag, tmp_path / "out")
    assert refused.returncode and "--save-profile profile.json" in refused.stderr
    shown = command("inspect", bag, "--save-profile", profile := tmp_path / "profile.json").stdout
    assert "joint_states/position: 2 float32, 51 messages at 50 Hz (a, b)" in shown
    assert "camera/image_raw/compressed: 25 Hz at least, 0 ms stale at most" in shown
    saved = json.loads(profile.read_text())
    assert (saved["state"], saved["fps"]) == (["s.joint_states.position[a,b]"], 25)
    assert saved["action"] == ["s.leader.joint_states.position[a,b]"]
    options = rd.BuildOptions(name="lab")
    built = rd.build(
        bag, data_dir=tmp_path / "tfds", inputs=rd.InputOptions(profile=profile), options=options, run=QUICK
    )
    (episode,) = load(built.folder)
    assert episode["steps/action"].tolist() == [[at, 2] for at in range(0, 1001, 40)]
    assert episode["steps/observation/camera"].shape == (26, 16, 16, 3)


def test_fps_sets_the_grid(tmp_path, out):
    bag = bags.write(tmp_path / "take", [joints(at, "a", [at]) for at in range(0, 401, 100)] + commands(400))
    inputs = rd.InputOptions(profile={key: PROFILE[key] for key in ("state", "action")}, fps=5)
    summary = rd.export_lerobot(bag, out, inputs=inputs, run=QUICK)
    assert (summary.fps, summary.steps) == (5, 3) and not any("only labels" in one for one in summary.warnings)
