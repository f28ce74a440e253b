"""A profile as an edit: on every target, with the names of axes."""

import json

import numpy as np
import pytest

import robo_datasets as rd
from tests.support.edits import counting, edited
from tests.support.foreign_lerobot import STATE, TOP, Foreign, convert
from tests.support.helpers import DUMMY, OVERWRITE, QUICK, LeRobot, counts, files, index, records, run, tensors

AGILEX = DUMMY / "agilex"


def profile_file(folder, **content):
    (folder / "p.json").write_text(json.dumps(content))
    return str(folder / "p.json")


def test_one_that_only_renames_cameras_keeps_the_joint_names(tmp_path, out):
    found, _ = convert(AGILEX, out, profile=profile_file(tmp_path, cameras={"top": "cam_high"}))
    assert found.features[STATE]["names"] == found.features["action"]["names"]
    assert found.features[STATE]["names"][5:8] == ["left_joint_5", "left_gripper", "right_joint_0"]
    found, _ = convert(out, tmp_path / "again", profile=profile_file(tmp_path, cameras={"front": "top"}))
    assert found.features["action"]["names"][13] == "right_gripper"


def test_values_are_chosen_by_name_and_keep_it(tmp_path, out):
    recipes = {"state": "o.qpos[right_gripper, left_joint_1]", "action": "inv(a[left_gripper]) a[0:2]"}
    found, _ = convert(AGILEX, out, profile=profile_file(tmp_path, **recipes))
    np.testing.assert_array_equal(
        found.column(STATE, 0), next(iter(rd.open_dataset(AGILEX)))["observation/qpos"][:, [13, 1]]
    )
    assert found.features[STATE]["names"] == ["right_gripper", "left_joint_1"]
    assert found.features["action"]["names"] == ["left_gripper", "left_joint_0", "left_joint_1"]


@pytest.mark.parametrize("names", [["x", "y"], {"motors": ["x", "y"]}, [["x", "y"]], {"y": 1, "x": 0}], ids=str)
def test_in_each_form_in_which_lerobot_datasets_name_axes(names, tmp_path):
    foreign = Foreign().add("action", {"dtype": "float32", "shape": [2], "names": names}, lambda i: [i / 1, -i / 1])
    data = rd.open_dataset(foreign.write(tmp_path / "in")).map(rd.Profile({"action": "a[y]"}))
    assert next(iter(data))["action"].ravel().tolist() == [0, -1, -2, -3, -4, -5]


@pytest.mark.parametrize(
    ("recipe", "cause"),
    [
        ("a[elbow]", "has 0 dimensions called 'elbow'; they are left_joint_0"),
        ("s.base_action[speed]", "have no names"),
        ("a[0,14]", r"has 14 dimensions, which \[0,14\] does not fit"),
        ("sub(a)", "needs two terms"),
        ("sub(a, a[0:3])", "as many dimensions on each side, not 14 and 3"),
        ("inv(" * 500 + "a" + ")" * 500, "more than 32 operations"),
    ],
)
def test_a_wrong_recipe_is_refused(recipe, cause, tmp_path, out):
    with pytest.raises(rd.ConversionError, match=cause):
        run("lerobot", AGILEX, out, profile=profile_file(tmp_path, action=recipe))
    assert not out.exists()


def test_each_look_ahead_drops_a_step():
    assert edited(counting(4), rd.Profile({"action": "next(o.state[0])"}))["action"].tolist() == [[1], [2], [3]]
    assert edited(counting(4), rd.Profile({"action": "next(next(o.state[0]))"}))["action"].tolist() == [[2], [3]]


def test_it_serves_tfrecord_video_and_inspect(tmp_path, out):
    profile = profile_file(tmp_path, state="o.qpos[0:3]", action="next(o.qpos[0:3])", cameras={"top": "cam_high"})
    summary = run("tfrecord", AGILEX, out, profile=profile)
    steps = records(out / "train/episode_0.tfrecord")
    state, action = (tensors(steps, key, "float32") for key in ("observation/state", "action"))
    np.testing.assert_array_equal(action[:-1], state[1:])
    assert summary.counters == {"--profile": {"steps dropped": 3}} and state.shape[1] == 3
    run("video", AGILEX, tmp_path / "video", profile=profile)
    assert all(row["path"].endswith("_top_camera.mp4") for row in index(tmp_path / "video"))
    for folder in (out, tmp_path / "video"):
        assert not rd.verify(folder, against=AGILEX, quiet=True).problems
    report = rd.inspect(AGILEX, inputs=rd.InputOptions(profile=profile), run=QUICK)
    assert list(report.cameras) == ["top"] and report.features["action"] == "3 float32"


def test_a_function_after_it_sees_its_fields_and_the_names_stay(out):
    data = rd.open_dataset(AGILEX).map(rd.Profile("auto")).map(lambda e: e.replace({"action": e["observation/state"]}))
    rd.export_lerobot(data.map(rd.Rename({"cam_high": "top"})), out, run=QUICK)
    found = LeRobot(out)
    assert found.features["action"]["names"][6] == "left_gripper" and TOP in found.features
    np.testing.assert_array_equal(found.column("action"), found.column(STATE))


def test_that_of_a_job_follows_the_users_functions(tmp_path, out):
    data = rd.open_dataset(AGILEX).map(lambda e: e.replace({"wish": 2 * e["action"]}))
    profile = profile_file(tmp_path, action="s.wish[0:2]")
    rd.export_lerobot(data, out, inputs=rd.InputOptions(profile=profile), run=QUICK)
    rd.export_lerobot(data.map(rd.Profile(profile)), tmp_path / "same", run=QUICK)
    assert files(out) == files(tmp_path / "same") and not rd.verify(out, against=data, quiet=True).problems


def test_a_changed_value_needs_overwrite_as_its_flag_does(tmp_path, out):
    def export(width, run=QUICK):
        data = rd.open_dataset(AGILEX).map(rd.Profile(profile_file(tmp_path, action=f"a[0:{width}]")))
        return counts(rd.export_lerobot(data, out, run=run))[:2], LeRobot(out).column("action").shape[1]

    assert [export(2), export(2)] == [((3, 0), 2), ((0, 3), 2)]
    with pytest.raises(rd.ConversionError, match="--profile differs under 'action'"):
        export(3)
    assert export(3, OVERWRITE) == ((3, 0), 3)


@pytest.mark.cases(1)
@pytest.mark.parametrize("recipe", ["zeros(4096) " * 4 + "ones(1)", "o.qpos " * 1172], ids=["constants", "repeats"])
def test_a_recipe_past_the_limit_of_width_is_refused(recipe, tmp_path, out):
    with pytest.raises(rd.ConversionError, match=r"dimensions; the limit is 16,3\d\d"):
        convert(AGILEX, out, profile=profile_file(tmp_path, state=recipe))
    assert not (out / "meta").exists()


def test_a_recipe_at_the_limit_of_width_is_read():
    episode = next(iter(rd.open_dataset(AGILEX).map(rd.Profile({"state": "o.qpos " + "zeros(4096) " * 4}))))
    assert episode["observation/state"].shape[1:] == (14 + 16_384,)


@pytest.mark.parametrize("key", [{"hold": ["action"]}, {"trim_to_overlap": True}, {"definitions": "types"}], ids=str)
def test_a_key_for_bags_is_named_where_it_does_nothing(key, tmp_path, out):
    summary = rd.export_lerobot(AGILEX, out, inputs=rd.InputOptions(profile=profile_file(tmp_path, **key)), run=QUICK)
    use = "bags" if "definitions" in key else "bags and folders with timestamps"
    assert f"the profile's {next(iter(key))} does nothing here: it is for {use}" in summary.warnings
