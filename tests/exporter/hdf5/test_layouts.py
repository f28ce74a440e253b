"""What the files hold, whichever trainer they are for."""

import json
import shutil

import h5py
import numpy as np
import pytest

import robo_datasets as rd
from dummy_data.generate import AGILEX_CAMERAS
from robo_datasets.cli import main
from tests.support.hdf5_exports import content, demos, episodes, export, masks, moving, robot, write_aloha
from tests.support.helpers import DUMMY, QUICK, LeRobot, is_red, picture, record
from tests.support.trainers import problems

LAYOUTS = ["aloha", "aloha_jpeg", "robomimic"]


def test_aloha_s_layout_has_the_recorded_numbers_and_true_colours(out):
    export(DUMMY / "agilex", out, no_trim=True, include="roll_ball/*")
    for found, name in zip(episodes(out), ("episode_2", "episode_10"), strict=True):
        recorded = content(DUMMY / f"agilex/roll_ball/{name}.hdf5")
        for key in ("action", "base_action", "observations/qpos", "observations/qvel", "observations/effort"):
            np.testing.assert_array_equal(found[key], recorded[key], strict=True)
        for key in (f"observations/images/{camera}" for camera in AGILEX_CAMERAS):
            assert found[key].dtype == np.uint8 and is_red(found[key])
            np.testing.assert_allclose(found[key], [picture(one)[..., ::-1] for one in recorded[key]], atol=2)
        assert found["@instruction"] == recorded["instruction"].decode()
        assert (found["@sim"], found["@compress"], found["@fps"]) == (False, False, 25)


def test_jpegs_that_opencv_wrote_are_copied_and_any_others_are_swapped_as_those_are(out, tmp_path):
    export(DUMMY / "agilex", out, no_trim=True, include="roll_ball/episode_2.hdf5", layout="aloha_jpeg")
    (found,), recorded = episodes(out), content(DUMMY / "agilex/roll_ball/episode_2.hdf5")
    for sizes, key in zip(found["compress_len"], (f"observations/images/{one}" for one in AGILEX_CAMERAS), strict=True):
        assert [row[:size].tobytes() for row, size in zip(found[key], sizes, strict=True)] == list(recorded[key])
    export(DUMMY / "bridge", tmp_path / "other", layout="aloha_jpeg")
    first = episodes(tmp_path / "other")[0]
    assert first["@compress"] and is_red(
        [picture(row.tobytes())[..., ::-1] for row in first["observations/images/images0"]]
    )


def test_another_robot_gets_zeros_for_qvel_and_no_delay_of_its_actions(out):
    export(robot((moving(width=7), moving(width=8))), out)
    (found,) = episodes(out)
    np.testing.assert_array_equal(found["observations/qvel"], np.zeros((6, 7), np.float32), strict=True)
    assert found["@sim"] and found["action"].shape == (6, 8)


def test_robomimic_s_layout_has_demos_masks_and_the_attributes_that_it_reads(out):
    summary = export(DUMMY / "droid", out, layout="robomimic", val_fraction=0.2)
    found, data = demos(out), content(out / "dataset.hdf5", "data")
    assert [one["@num_samples"] for one in found] == [len(one["actions"]) for one in found]
    assert data["@total"] == summary.steps and json.loads(data["@env_args"])["env_kwargs"] == {"control_freq": 15}
    assert {name: len(listed) for name, listed in masks(out).items()} == {"train": 4, "valid": 1}
    assert sorted(masks(out)["train"] + masks(out)["valid"]) == [f"demo_{number}" for number in range(5)]
    assert is_red(found[0]["obs/wrist_image_left"]) and found[0]["obs/agent_pos"].shape[1] == 8
    assert json.loads(found[0]["@ep_meta"]) == {"lang": found[0]["@instruction"]}
    assert not out.with_name("out_val").exists()


def test_held_out_files_lie_apart_since_act_and_rdt_take_every_file(out, tmp_path):
    raw = record(tmp_path / "raw", 1, 2, 3, 4)
    summary = export(raw, out, val_fraction=0.25)
    trained, held_out = ({len(one["action"]) for one in episodes(one)} for one in (out, tmp_path / "out_val"))
    assert (len(trained), len(held_out), trained | held_out) == (3, 1, {4, 5, 6, 7}) and problems(summary, raw) == []
    together = export(raw, tmp_path / "all", val_fraction=0.25, split="all")
    assert any("trainers take every file" in warning for warning in together.warnings)


@pytest.mark.parametrize(
    ("layout", "paths"),
    [
        ("aloha", ["observations/images/top_left", "observations/images_depth/top", "observations/raw_qpos", "note"]),
        ("robomimic", ["obs/top_left_image", "obs/top_depth", "obs/qpos", "note"]),
    ],
)
def test_depth_text_and_further_series_keep_their_values(layout, paths, out):
    arrays = {
        "observation/top.left": np.arange(3 * 8 * 8 * 3, dtype=np.uint8).reshape(3, 8, 8, 3),
        "observation/top_depth": np.arange(3 * 8 * 8, dtype=np.uint16).reshape(3, 8, 8) * 300,
        "observation/qpos": moving(3, 2).astype(np.float32),
        "note": ["a", "é", ""],
    }
    made = rd.Episode.from_arrays(arrays | {"observation/state": moving(3), "action": moving(3)}, task="Pour")
    data = rd.from_episodes([made], lambda one: one)
    summary = export(data, out, layout=layout)
    (found,) = demos(out) if layout == "robomimic" else episodes(out)
    found["note"] = np.array([text.decode() for text in found["note"]])
    for path, values in zip(paths, arrays.values(), strict=True):
        np.testing.assert_array_equal(found[path].reshape(np.shape(values)), values)
    assert problems(summary, data) == [] and "@fps" not in found


def test_two_fields_with_one_stored_name_are_refused(out):
    with pytest.raises(rd.ConversionError, match=r"would both be stored as observations/images/a_b; pass --rename"):
        export(robot((moving(), moving()), cameras=("a-b", "a_b")), out)
    assert not out.exists()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_task_that_changes_within_an_episode_is_kept(layout, out):
    (made,) = robot((moving(4), moving(4)))
    tasks = ["", "Open", "Open", "Shut"]
    export(rd.from_episodes([made.replace({"language_instruction": tasks})], lambda one: one), out, layout=layout)
    (found,) = rd.open_dataset(out)
    assert (list(found["language_instruction"]), found.task) == (tasks, "Open")


def test_a_task_that_hdf5_cannot_store_costs_only_its_episode(out):
    (made,) = robot((moving(), moving()))
    summary = export(rd.from_episodes([0, 1], lambda nuls: made.replace(task="Pour" + "\0" * nuls)), out)
    assert summary.written == 1 and "has a NUL character" in summary.failed[0].reason


def test_length_cuts_the_end_or_holds_the_last_step_with_the_robot_still(out, tmp_path):
    raw = record(tmp_path / "raw", 0, 4)
    summary = export(raw, out, no_trim=True, length=8)
    for found, seed, rows in zip(episodes(out), (0, 4), ([0, 1, 2, 3, 4, 5, 5, 5], range(8)), strict=True):
        recorded = content(raw / f"episode_{seed}.hdf5")
        np.testing.assert_array_equal(found["action"], recorded["action"][rows])
        assert len({frame.tobytes() for frame in found["observations/images/cam_high"]}) == len(set(rows))
    padded = episodes(out)[0]
    assert padded["base_action"][5].all() and not padded["base_action"][6:].any()
    assert padded["observations/qvel"][5].all() and not padded["observations/qvel"][6:].any()
    assert summary.counters["--length"] == {"steps added at the end": 2, "steps cut at the end": 2}


def test_relative_actions_are_cut_but_never_repeated(out):
    with pytest.raises(rd.ConversionError, match=r"only an absolute action holds the robot still. Pass --to-actions"):
        export(DUMMY / "bridge", out, length=50)
    assert export(DUMMY / "bridge", out, length=2).steps == 2 * len(episodes(out))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_as_an_input_it_gives_the_same_dataset_as_its_source(layout, out, tmp_path):
    export(DUMMY / "droid", out, layout=layout, split="all")
    direct, through = (
        LeRobot(rd.export_lerobot(source, tmp_path / name, options=rd.LeRobotOptions(images=True), run=QUICK).folder)
        for source, name in ((DUMMY / "droid", "direct"), (out, "through"))
    )
    assert through.features == direct.features and through.tasks == direct.tasks
    np.testing.assert_array_equal(through.column("action"), direct.column("action"))
    assert is_red(through.frames("observation.images.wrist_image_left", 0))
    facts, identities = [], []
    for one in (direct, through):
        facts.append(json.loads((one.root / "meta/robo_datasets.json").read_text())["facts"])
        identities.append([entry.identity for entry in rd.open_dataset(one.root).source.entries()])
    assert facts[0] == facts[1] and identities[0] == identities[1] and all(identities[0])


def test_a_demo_is_named_as_in_any_other_hdf5_file(out, tmp_path):
    export(record(tmp_path / "raw", 1, 2), out, layout="robomimic")
    (kept,) = rd.open_dataset(out, inputs=rd.InputOptions(exclude="dataset.hdf5/demo_0"))
    assert (kept.id, len(kept)) == ("dataset.hdf5/demo_1", 5)


def test_files_that_are_copied_without_their_index_do_not_pass_for_an_aloha_s(out, tmp_path):
    export(robot((moving(), moving()), actions="relative"), out)
    (tmp_path / "copy").mkdir()
    shutil.copy(out / "episode_0.hdf5", tmp_path / "copy")
    facts = rd.open_dataset(tmp_path / "copy").info.facts
    assert (facts.fps.value, facts.actions.value, facts.robot.value, facts.spaces) == (20, None, None, {})


def test_an_export_below_a_folder_of_recordings_is_not_taken_for_more_of_them(out, tmp_path):
    write_aloha(raw := tmp_path / "raw", 8, 9)
    with pytest.raises(rd.ConversionError, match="is inside the input"):
        export(raw, raw / "act")
    export(raw, out)
    out.rename(raw / "act")
    again = export(raw, out)
    assert again.written == 2 and any("the HDF5 dataset in" in warning for warning in again.warnings)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda index: index | {"format": 2}, "written by a newer robo_datasets"),
        (lambda index: index | {"fields": 3}, "is damaged"),
        (lambda index: index | {"episodes": [index["episodes"][0] | {"file": "../x.hdf5"}]}, "outside its folder"),
    ],
)
def test_an_index_that_cannot_be_trusted_is_refused(change, message, out):
    export(robot((moving(), moving())), out)
    path = out / "robo_datasets_hdf5.json"
    path.write_text(json.dumps(change(json.loads(path.read_text()))))
    with pytest.raises(rd.ConversionError, match=message):
        rd.open_dataset(out)


def swap_colours(file, prefix):
    frames = file[prefix + ("obs/cam_high_image" if prefix else "observations/images/cam_high")]
    frames[...] = frames[()][..., ::-1]


def shift_actions(file, prefix):
    actions = file[prefix + ("actions" if prefix else "action")]
    actions[...] = np.roll(actions[()], 1, axis=0)


def rename_task(file, prefix):
    file[prefix or "/"].attrs["instruction"] = "Other"


def drop_what_only_the_trainer_reads(file, prefix):
    del file[prefix or "/"].attrs["num_samples" if prefix else "sim"]


@pytest.mark.grid
@pytest.mark.parametrize("layout", ["aloha", "robomimic"])
@pytest.mark.parametrize(
    ("spoil", "field"),
    [
        (swap_colours, "observation/cam_high"),
        (shift_actions, "action"),
        (rename_task, "language_instruction"),
        (drop_what_only_the_trainer_reads, None),
    ],
)
def test_verify_finds_a_spoilt_file_also_without_the_state(layout, spoil, field, out, tmp_path):
    raw = record(tmp_path / "raw", 1, 2)
    summary = export(raw, out, layout=layout, length=4)
    shutil.rmtree(out / ".robo_datasets")
    assert problems(summary, raw) == []
    name, prefix = ("dataset.hdf5", "data/demo_1/") if layout == "robomimic" else ("episode_1.hdf5", "")
    with h5py.File(out / name, "r+") as file:
        spoil(file, prefix)
    assert {one.field for one in problems(summary, raw)} == {field or ("num_samples" if prefix else "sim")}


def test_verify_finds_a_held_out_demo_among_those_for_training(out, tmp_path):
    summary = export(record(tmp_path / "raw", 1, 2), out, layout="robomimic", val_fraction=0.5)
    with h5py.File(out / "dataset.hdf5", "r+") as file:
        file["mask/train"][0] = file["mask/valid"][0]
    assert [one.field for one in problems(summary, None)] == ["mask/train"]


def test_the_command_and_a_pipeline_file_write_the_same(out, tmp_path, capsys):
    write_aloha(raw := tmp_path / "raw", 8, 9)
    flags = ["--for", "act", "--length", "8", "--workers", "1", "--save-pipeline", str(tmp_path / "act.yaml")]
    assert main(["export", "hdf5", str(raw), str(out), *flags]) == 0
    assert f"python {out}/trainer/act.py" in capsys.readouterr().err
    first = episodes(out)
    shutil.rmtree(out)
    rd.run_pipeline(tmp_path / "act.yaml", run=QUICK)
    np.testing.assert_equal(episodes(out), first)
    assert (out / "trainer/act.py").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trainer": "openpi"}, r"--for must be act or rdt or robomimic or diffusion_policy here \(`export lerobot`"),
        ({"trainer": "act", "layout": "robomimic"}, "--layout must be aloha for act"),
        ({"layout": "zarr"}, "--layout must be aloha or"),
        ({"length": 0}, "--length must be a whole number of at least 1"),
        ({"trainer": "act", "views": "primary=top"}, "--views is for --for rdt"),
    ],
)
def test_wrong_options_are_refused(options, message):
    with pytest.raises(rd.ConversionError, match=message):
        rd.Hdf5Options(**options)
