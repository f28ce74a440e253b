"""`--for gr00t`."""

import json
import shlex

import pytest

import robo_datasets as rd
from tests.support.foreign_lerobot import TOP, said
from tests.support.helpers import DUMMY, QUICK, LeRobot
from tests.support.trainers import constants, convert, modality, problems, robot, run_config, slices

ARMS = ["left_arm", "left_gripper", "right_arm", "right_gripper"]
CAMERAS = ["cam_high", "cam_left_wrist", "cam_right_wrist"]
OWN = {
    "state": {"all": {"start": 0, "end": 3}},
    "action": {"reach": {"start": 0, "end": 2, "absolute": False}, "hand": {"start": 2, "end": 3}},
    "video": {"ego": {"original_key": TOP}},
    "annotation": {"human.validity": {}, "human.action.task_description": {"original_key": "task_index"}},
}


@pytest.fixture(scope="module")
def agilex(tmp_path_factory):
    return convert("gr00t", DUMMY / "agilex", tmp_path_factory.mktemp("gr00t") / "out", action_horizon=4)


def with_own(content=OWN):
    data = robot()
    data.files["meta/modality.json"] = content if isinstance(content, str) else json.dumps(content)
    return data


def test_modalities(agilex):
    expected = "left_arm=0:6 left_gripper=6:7 right_arm=7:13 right_gripper=13:14"
    assert slices(agilex, "state") == slices(agilex) == expected
    assert modality(agilex)["video"] == {name: {"original_key": f"observation.images.{name}"} for name in CAMERAS}
    assert modality(agilex)["annotation"] == {"human.task_description": {"original_key": "task_index"}}
    assert (agilex.warnings, problems(agilex, DUMMY / "agilex")) == ({}, [])


def test_the_layout_is_v2_with_h264(agilex):
    data = LeRobot(agilex.folder)
    assert data.info["codebase_version"] == "v2.1"
    for name in CAMERAS:
        feature = data.features[f"observation.images.{name}"]
        assert feature["dtype"] == "video" and {"height", "width"} <= set(feature["names"])
        assert [feature["info"][f"video.{key}"] for key in ("codec", "channels", "fps")] == ["h264", 3, 25]


def test_every_statistic_has_one_value_an_axis(agilex):
    data = LeRobot(agilex.folder)
    floats = {key: one["shape"][0] for key, one in data.features.items() if "float" in one["dtype"]}
    assert {"observation.state", "action", "timestamp"} <= floats.keys()
    for key, width in floats.items():
        assert {"mean", "std", "min", "max", "q01", "q99"} <= data.stats[key].keys()
        assert {len(values) for values in data.stats[key].values()} == {width}
    assert not any("count" in one for one in data.stats.values())


def test_the_config_registers_a_new_embodiment(agilex):
    modules = "gr00t.configs.data.embodiment_configs", "gr00t.data.embodiment_tags", "gr00t.data.types"
    found, stand_in = run_config(agilex, *modules)
    types = stand_in.gr00t.data.types
    stand_in.gr00t.configs.data.embodiment_configs.register_modality_config.assert_called_once_with(
        found["CONFIG"], embodiment_tag=stand_in.gr00t.data.embodiment_tags.EmbodimentTag.NEW_EMBODIMENT
    )
    made = [(call.kwargs["modality_keys"], call.kwargs["delta_indices"]) for call in types.ModalityConfig.mock_calls]
    assert dict(zip(found["CONFIG"], made, strict=True)) == {
        "video": (CAMERAS, [0]),
        "state": (ARMS, [0]),
        "action": (ARMS, [0, 1, 2, 3]),
        "language": (["annotation.human.task_description"], [0]),
    }
    learnt = [call.kwargs["rep"] for call in types.ActionConfig.mock_calls]
    assert learnt == 2 * [types.ActionRepresentation.RELATIVE, types.ActionRepresentation.ABSOLUTE]


def test_the_same_file_serves_the_older_release(agilex):
    config = run_config(agilex, "gr00t.experiment.data_config")[0]["DataConfig"]
    assert config.video_keys == [f"video.{name}" for name in CAMERAS]
    assert config.action_keys == [f"action.{name}" for name in ARMS]
    assert (config.language_keys, config.action_indices) == (["annotation.human.task_description"], [0, 1, 2, 3])


def test_the_next_command_names_the_dataset_and_the_config(agilex):
    words = shlex.split(agilex.next_command)
    flags = dict(zip(words[2::2], words[3::2], strict=True))
    assert (flags["--dataset-path"], flags["--embodiment-tag"]) == (str(agilex.folder), "NEW_EMBODIMENT")
    assert flags["--modality-config-path"] == str(agilex.folder / "trainer/modality_config.py")


@pytest.mark.parametrize(
    ("actions", "state", "relative"),
    [
        ("absolute", None, ["single_arm"]),
        ("relative", None, []),
        (None, None, ["single_arm"]),
        ("absolute", [*"ab", "jaw"], []),
    ],
)
def test_only_targets_for_the_states_own_joints_are_learnt_relative(actions, state, relative, out):
    summary = convert("gr00t", robot(state=state), out, inputs={"actions": actions})
    assert constants(summary)["RELATIVE"] == relative


def test_what_the_model_cannot_take_is_said(out):
    summary = convert("gr00t", robot(30), out, grippers="none", views="primary=top")
    assert constants(summary)["ACTION_HORIZON"] == 16
    for words in (
        "1 of the 1 episodes are shorter than a chunk of 16",
        "action has 30 dimensions",
        "--views does nothing",
    ):
        assert words in said(summary)


def test_av1_that_is_copied_from_the_input_is_said(out, tmp_path):
    source = tmp_path / "av1"
    rd.export_lerobot(robot().write(tmp_path / "source"), source, video=rd.VideoOptions(codec="av1"), run=QUICK)
    assert "--codec h264" in said(convert("gr00t", source, out))


def test_an_inputs_own_modalities_stay(out, tmp_path):
    summary = convert("gr00t", with_own(), out)
    assert (out / "meta/modality.json").read_text() == json.dumps(OWN)
    assert constants(summary)["KEYS"] == {"video": ["ego"], "state": ["all"], "action": ["reach", "hand"]}
    language = run_config(summary, "gr00t.experiment.data_config")[0]["LANGUAGE"]
    assert (language, problems(summary, tmp_path / "source")) == ("annotation.human.action.task_description", [])


def test_they_follow_a_renamed_camera(out):
    summary = convert("gr00t", with_own(), out, inputs={"rename": "top=front"})
    assert modality(summary)["video"] == {"ego": {"original_key": "observation.images.front"}}


def test_beside_them_absolute_actions_are_not_passed_over_in_silence(out):
    summary = convert("gr00t", with_own(), out, inputs={"actions": "absolute"})
    assert constants(summary)["RELATIVE"] == [] and "--grippers" in said(summary)


@pytest.mark.parametrize(
    ("own", "options"),
    [
        (OWN, {"grippers": "gripper"}),
        (OWN | {"annotation": {}}, {}),
        (OWN | {"state": {"all": {"start": 0}}}, {}),
        (OWN | {"state": {"all": {"start": "0", "end": "3"}}}, {}),
        (OWN | {"state": {"all": {"start": 0, "end": 4}}}, {}),
        (OWN | {"video": {"gone": {}}}, {}),
        ("[not JSON", {}),
    ],
)
def test_they_are_made_anew_on_request_or_if_they_do_not_serve(own, options, out, tmp_path):
    summary = convert("gr00t", with_own(own), out, **options)
    assert slices(summary) == "single_arm=0:2 gripper=2:3" and "own meta/modality.json is replaced" in said(summary)
    assert problems(summary, tmp_path / "source") == []


def test_verify_sees_a_change_to_the_inputs_own_modalities(out, tmp_path):
    summary = convert("gr00t", with_own(), out)
    (out / "meta/modality.json").write_text(json.dumps(OWN).replace("reach", "touch"))
    assert "meta/modality.json" in str(problems(summary, tmp_path / "source"))


def test_a_plain_export_to_v2_has_no_count_either(out):
    rd.export_lerobot(DUMMY / "bridge", out, options=rd.LeRobotOptions(format_version="v2.1"), run=QUICK)
    assert not any("count" in one for one in LeRobot(out).stats.values()) and not (out / "trainer").exists()
