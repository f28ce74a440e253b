"""Arms, grippers and views come from names or from flags, and are never guessed."""

import pytest

import robo_datasets as rd
from tests.support.edits import counting, dataset, run_command
from tests.support.foreign_lerobot import said
from tests.support.helpers import DUMMY, LeRobot
from tests.support.trainers import JOINTS, POSE, TWO_ARMS, constants, convert, robot, slices

SO_100 = [
    f"{name}.pos" for name in ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
]
OF_A_HAND = "eef_position=0:3 eef_rotation=3:6 gripper=6:7"
ABSOLUTE, RELATIVE = ({"inputs": {"actions": kind}} for kind in ("absolute", "relative"))


@pytest.mark.parametrize(
    ("axes", "grippers", "expected"),
    [
        (SO_100, (), "single_arm=0:5 gripper=5:6"),
        ([*SO_100, "x.vel", "y.vel", "theta.vel"], (), "single_arm=0:5 gripper=5:6 base=6:9"),
        (POSE, (), OF_A_HAND),
        ([f"ee.{name}" for name in ("x", "y", "z", "wx", "wy", "wz", "gripper_pos")], (), "eef=0:6 gripper=6:7"),
        (["pos_x", "pos_y", "pos_z", "rot_x", "rot_y", "rot_z", "gripper"], (), OF_A_HAND),
        (["a", "Jaw", "base_linear_x", "base_angular_z", "head_z"], (), "single_arm=0:1 gripper=1:2 base=2:4 head=4:5"),
        (["a_left", "a_right", "b_left", "grip"], (), "left_arm=0:1 right_arm=1:2 left_arm_2=2:3 gripper=3:4"),
        (["a", "b", "claw"], "claw", "single_arm=0:2 gripper=2:3"),
        (JOINTS, "none", "single_arm=0:3"),
        (4, "1,-1", "arm=0:1 gripper=1:2 arm_2=2:3 gripper_2=3:4"),
        (3, [0], "gripper=0:1 single_arm=1:3"),
    ],
)
def test_parts_of_the_body(axes, grippers, expected, out):
    summary = convert("gr00t", robot(axes), out, grippers=grippers)
    assert slices(summary) == slices(summary, "state") == expected


def test_a_place_is_the_actions_where_the_state_has_a_named_gripper_elsewhere(out):
    summary = convert("gr00t", robot(3, state=["a", "b", "c", "gripper"]), out, grippers="2")
    assert slices(summary) == "single_arm=0:2 gripper=2:3"
    assert slices(summary, "state") == "single_arm=0:3 gripper=3:4"


def test_a_name_need_be_in_only_one_of_state_and_action(out):
    summary = convert("gr00t", robot(["a", "claw"], state=["a", "opening"]), out, grippers="claw,opening")
    assert slices(summary) == slices(summary, "state") == "single_arm=0:1 gripper=1:2"


@pytest.mark.parametrize(
    ("cameras", "views", "expected"),
    [
        (["wrist"], (), {"high": "wrist"}),
        (["side", "hand"], (), {"high": "side", "left_wrist": "hand"}),
        (["side", "front"], (), {"high": "front"}),
        (["cam_10", "cam_2"], (), {"high": "cam_2"}),
        (
            ["top", "hand_right", "hand_left"],
            (),
            {"high": "top", "left_wrist": "hand_left", "right_wrist": "hand_right"},
        ),
        (["laptop", "phone"], "primary=phone, wrist=laptop", {"high": "phone", "left_wrist": "laptop"}),
        (["top", "wrist"], "wrist=none", {"high": "top"}),
    ],
)
def test_views(cameras, views, expected, out):
    found = constants(convert("openpi", robot(cameras=cameras), out, views=views))["KEYS"]["images"]
    assert found == {f"cam_{slot}": f"observation.images.{name}" for slot, name in expected.items()}


def test_wrists_that_cannot_be_told_apart_are_left_out_with_a_warning(out):
    summary = convert("openpi", robot(cameras=["top", "wrist_a", "wrist_b"]), out)
    assert list(constants(summary)["KEYS"]["images"]) == ["cam_high"] and "--views wrist=wrist_a" in said(summary)


@pytest.mark.cases(11)
@pytest.mark.parametrize(
    ("trainer", "data", "options", "words"),
    [
        ("gr00t", {"action": 3}, {}, "have no names.*--grippers 2"),
        ("octo", {"action": ["a", "b"]}, {}, "are called a, b.*--grippers"),
        ("openpi", {"action": 3}, ABSOLUTE, "which dimensions are grippers"),
        ("gr00t", {}, {"grippers": "3"}, "--grippers names 3.*indices 0 to 2"),
        ("gr00t", {}, {"grippers": "claw"}, "--grippers names claw.*shoulder, elbow, gripper"),
        ("octo", {}, {"grippers": "none,1"}, "--grippers"),
        ("gr00t", {}, {"images": True}, "drop --images"),
        ("gr00t", {"cameras": ["a-b", "a_b"]}, {}, "cannot tell the cameras.*--rename"),
        ("gr00t", {"cameras": []}, {}, "camera"),
        ("octo", {"cameras": []}, {}, "camera"),
        ("openpi", {"action": 33}, {}, "take 32 dimensions"),
        ("openpi", {"cameras": ["side", "rear"]}, {}, "--views primary=rear"),
        ("openpi", {"cameras": ["laptop", "phone"]}, {}, "--views primary=laptop"),
        ("octo", {"cameras": ["top", "front"]}, {}, "--views primary=front"),
        ("openpi", {}, {"views": "primary=side"}, "the cameras are top"),
        ("openpi", {}, {"views": "primary=none"}, "the cameras are top"),
        ("openpi", {}, {"views": "top"}, "ROLE=CAMERA"),
        ("openpi", {}, {"views": "primary=top,primary=top"}, "ROLE=CAMERA"),
        ("openpi", {}, {"views": "wrist=top,left_wrist=top"}, "wrist for one arm"),
        ("octo", {}, {"views": "left_wrist=top"}, "each of primary, wrist once"),
        ("openvla", {}, {}, "has 3 dimensions.*--for octo"),
        ("openvla", {"action": TWO_ARMS[:7]}, {}, "refuses joint actions"),
        ("openvla", {"action": POSE}, ABSOLUTE, "these actions are absolute.*--profile"),
        ("openvla", {"action": TWO_ARMS}, RELATIVE, "these are relative"),
        ("openvla", {"action": ["gripper", *POSE[:6]]}, RELATIVE, "gripper last"),
        ("openvla", {"action": [f"{side}_{name}" for side in ("left", "right") for name in POSE]}, {}, "are poses"),
    ],
)
def test_refusals_write_nothing(trainer, data, options, words, out):
    with pytest.raises(rd.ConversionError, match=words):
        convert(trainer, robot(**data), out, **options)
    assert [path for path in out.rglob("*") if path.is_file()] == []


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("export lerobot --views primary=images0", "--views is for a trainer's files; give --for too"),
        ("export lerobot --grippers 6", "give --for too"),
        ("export lerobot --action-horizon 8", "give --for too"),
        ("export lerobot --for openvla", "`build` serves openvla"),
        ("export lerobot --for gr00t --format-version v3.0", "needs v2.1"),
        ("export lerobot --for openpi --action-horizon 0", "--action-horizon must be"),
        ("export lerobot --for openpi --actions deltas", "absolute"),
        ("export video --for gr00t", "--for"),
        ("build --views primary=images0", "give --for too"),
        ("build --for gr00t", "`export lerobot` serves gr00t"),
        ("build --for octo --action-horizon 8", "--action-horizon"),
        ("export lerobot --profile gr00t", "a trainer is named by --for gr00t"),
    ],
)
def test_no_flag_is_ignored(arguments, words, out, capsys):
    command, flags = arguments.split(" --", 1)
    places = [DUMMY / "bridge", *(["--data-dir"] if command == "build" else []), out]
    status, printed = run_command(capsys, *command.split(), *places, *f"--{flags}".split())
    assert status == 2 and words in printed["error"] and not out.exists()


@pytest.mark.cases(3)
@pytest.mark.parametrize("trainer", ["gr00t", "openpi"])
@pytest.mark.parametrize("split", [None, "train", "all"])
def test_held_out_episodes_are_in_the_trainers_folder_only_if_that_is_asked_for(trainer, split, out):
    source = dataset(*8 * [counting(2)], val_fraction=0.5, split=split, actions="absolute")
    summary = convert(trainer, source, out, grippers="none")
    assert len(LeRobot(out).episodes) == (8 if split == "all" else 4)
    assert ("trains on every episode" in said(summary)) == (split == "all")


def test_flags_reach_the_files(out, tmp_path, capsys):
    source = robot(4, cameras=["side", "rear"]).write(tmp_path / "source")
    flags = "--for openpi --format-version v2.1 --actions absolute --grippers -1 --grippers 1 --action-horizon 3"
    status, _ = run_command(capsys, "export", "lerobot", source, out, *flags.split(), "--views", "primary=side")
    found = constants(rd.Summary(out))
    assert (status, found["IS_DELTA"], found["ACTION_HORIZON"]) == (0, [True, False, True, False], 3)
    assert found["KEYS"]["images"] == {"cam_high": "observation.images.side"}


@pytest.mark.parametrize("trainer", ["openvla", "lerobot", "GR00T"])
def test_the_api_refuses_other_trainers_too(trainer):
    with pytest.raises(rd.ConversionError, match="--for must be gr00t or openpi"):
        rd.LeRobotOptions(trainer=trainer)


@pytest.mark.parametrize(
    ("profile", "hint"),
    [("gr00t", None), ("groot", None), ("so100", None), ("rh20", "rh20t"), ("driod", "droid"), ("taco", "taco_play")],
)
def test_only_near_misses_of_a_profile_get_a_suggestion(profile, hint, out):
    with pytest.raises(rd.ConversionError, match="is not auto") as refusal:
        convert("gr00t", DUMMY / "bridge", out, inputs={"profile": profile})
    _, _, suggested = str(refusal.value).partition("did you mean ")
    assert hint in suggested if hint else not suggested
