"""The fields that a bag's messages offer, and the names by which a profile takes them."""

import cProfile
import json
import pstats

import numpy as np
import pytest

import robo_datasets as rd
from tests.support import bags
from tests.support.bag_profiles import PROFILE, arm, commands, failure, grey, only, opened, state
from tests.support.bags import Message, compressed, joints, numbers, text
from tests.support.helpers import QUICK, command, load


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
        points = [{"positions": [time, 3]}, {"positions": [9, 9], "time_from_start": {"sec": 1}}]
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


def finger(first, last):
    return [joints(at, ["finger"], [0.5]) for at in range(first, last + 1, 50)]


def test_a_joint_whose_publisher_is_found_late(tmp_path):
    bag = bags.write(tmp_path / "take", arm(3980) + finger(1200, 3950))
    for recipe in ("s.joint_states.position[a,finger]", "s.joint_states.position"):
        assert state(only(bag, state=recipe)) == [[at, 0.5] for at in range(1200, 4000, 100)]
    without = only(bag, state="s.joint_states.position[a]")
    assert state(without) == [[at] for at in range(0, 4000, 100)] and not without.warnings
    assert "(a, finger)" in rd.inspect(bag, run=QUICK).series["joint_states/position"]


def test_a_joint_that_is_not_picked_has_no_say_in_the_steps(tmp_path):
    bag = bags.write(tmp_path / "take", arm(3000) + finger(300, 900))
    assert state(only(bag, state="s.joint_states.position[a]")) == [[at] for at in range(0, 3001, 100)]
    assert "finger of joint_states ends 2.100 s before the episode does" in failure(bag)


def test_what_is_sent_only_in_the_middle_can_be_chosen(tmp_path):
    moving = [joints(at + 1, "a", [at], velocity=[7]) for at in range(1500, 2501, 20)]
    bag = bags.write(tmp_path / "take", arm(5000) + finger(1500, 2500) + moving)
    for recipe, value in (("s.joint_states.position[finger]", 0.5), ("s.joint_states.velocity", 7)):
        assert state(only(bag, state=recipe, trim_to_overlap=True)) == [[value]] * 11


def test_logs_set_neither_the_rate_nor_the_length(tmp_path):
    logs = [Message("/rosout", "rcl_interfaces/msg/Log", at, {"level": 20}) for at in range(600, 2401, 200)]
    bag = bags.write(tmp_path / "take", arm(3000) + logs)
    for dataset in (rd.open_dataset(bag), opened(bag, fps=None)):
        assert dataset.fps == 50 and [len(one) for one in dataset] == [151]
    assert rd.open_dataset(bag).source.describe().left_out["rosout/level"] == "a log"


def test_only_the_topics_in_use_set_the_rate(tmp_path):
    battery = [numbers(at, [12], "/battery") for at in range(0, 3001, 200)]
    assert opened(bags.write(tmp_path / "take", arm(3000) + battery), fps=None).fps == 50


@pytest.mark.parametrize(("jitter", "drops"), [(1, 0), (14, 0), (3, 0.1)])
def test_neither_jitter_nor_drops_change_the_rate(jitter, drops, tmp_path):
    random = np.random.default_rng(1)
    times = [step * 100 / 3 + random.uniform(-jitter, jitter) for step in range(150) if random.random() >= drops]
    bag = bags.write(tmp_path / "take", [joints(at, "a", [at]) for at in times])
    assert opened(bag, fps=None, action=PROFILE["state"]).fps == 30


def test_a_long_list_of_nameless_messages_is_named_as_left_out(tmp_path):
    cloud = [Message("/path", "geometry_msgs/msg/PoseArray", at, {"poses": [{}] * 65}) for at in (0, 100)]
    left_out = opened(bags.write(tmp_path / "take", arm(100) + cloud)).source.describe().left_out
    assert left_out["path/poses"] == "it is a long list of messages without names"


@pytest.mark.extended
def test_an_unused_topic_costs_in_proportion_to_its_fields(tmp_path):
    def calls(fields):
        definitions = {f"lab/msg/Wide{fields}": "\n".join(f"float32 f{number}" for number in range(fields))}
        messages = [*arm(100), Message("/wide", *definitions, 0, {})]
        bag = bags.write(tmp_path / f"take_{fields}", messages, definitions=definitions)
        with cProfile.Profile() as profile:
            assert "wide/*" in opened(bag).source.describe().left_out and len(list(rd.open_dataset(bag))) == 1
        return pstats.Stats(profile).total_calls

    assert calls(1200) < 5 * calls(300)
