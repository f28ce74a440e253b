"""What each trainer gets, and what is refused before anything is converted."""

import json
import runpy
import subprocess
import sys

import numpy as np
import pytest

import robo_datasets as rd
from dummy_data.generate import AGILEX_CAMERAS, agilex_episode, write_hdf5
from tests.support import spaces
from tests.support.hdf5_exports import (
    SIDECAR,
    SMALL,
    content,
    episodes,
    export,
    instructions_beside,
    moving,
    robot,
    two_arms,
    write_aloha,
)
from tests.support.helpers import APPEND, DUMMY, files, is_red, picture
from tests.support.trainers import constants, problems

# What RDT's `parse_hdf5_file` divides the state and the action by.
RDT_STATE = np.array([1, 1, 1, 1, 1, 1, 4.7908, 1, 1, 1, 1, 1, 1, 4.7888])
RDT_ACTION = np.array([1, 1, 1, 1, 1, 1, 11.8997, 1, 1, 1, 1, 1, 1, 13.9231])


def refusal(source, out, **flags):
    with pytest.raises(rd.ConversionError) as error:
        export(source, out, **flags)
    assert not out.exists()
    return str(error.value)


def run_in(folder, script, *arguments):
    return subprocess.run([sys.executable, script, *arguments], cwd=folder, capture_output=True, text=True)


def test_act_gets_an_aloha_s_episodes_whole(out, tmp_path):
    recorded = write_aloha(raw := tmp_path / "raw", 9, 9, 9)
    summary = export(raw, out, trainer="act")
    for found, expected in zip(episodes(out), recorded, strict=True):
        np.testing.assert_equal({key: found[key] for key in expected}, expected)
    assert constants(summary)["TASK"] == {"num_episodes": 3, "episode_len": 9, "camera_names": list(AGILEX_CAMERAS)}
    assert problems(summary, raw) == [] and export(raw, out).reused == 3
    assert export(raw, out, trainer="none").reused == 3 and not (out / "trainer").exists()


def test_act_s_script_registers_the_task_and_lets_flags_win(tmp_path):
    write_aloha(tmp_path / "raw", 9, 9)
    export(tmp_path / "raw", tmp_path / "old", trainer="act")
    out = (tmp_path / "old").rename(tmp_path / "it's moved")
    (tmp_path / "imitate_episodes.py").write_text(
        "import json, sys\nfrom aloha_scripts.constants import TASK_CONFIGS\n"
        "print(json.dumps([TASK_CONFIGS, sys.argv]))"
    )
    tasks, arguments = json.loads(run_in(tmp_path, out / "trainer/act.py", "--seed=3").stdout)
    assert tasks["robo_datasets"]["dataset_dir"] == str(out) and arguments[-1] == "--seed=3"
    assert {"--task_name=robo_datasets", "--chunk_size=9"} <= set(arguments)
    assert "In ACT's folder" in run_in(out, out / "trainer/act.py").stderr


def test_act_never_gets_padded_or_cut_episodes_unasked(out, tmp_path):
    write_aloha(raw := tmp_path / "raw", 9, 12, 10)
    message = refusal(raw, out, trainer="act")
    assert "these have 9 to 12 steps. Pass --length 12 to pad" in message and "--length 9 to cut" in message
    assert export(raw, out, trainer="act", length=12).steps == 36


def test_nor_does_an_appended_episode_of_another_length_reach_it(out, tmp_path):
    write_aloha(tmp_path / "raw", 9, 9)
    write_aloha(tmp_path / "later", 10, first=2)
    export(tmp_path / "raw", out, trainer="act")
    before = files(out)
    with pytest.raises(rd.ConversionError, match=r"9 to 10 steps. Export them all to a new folder, with --length"):
        export(tmp_path / "later", out, APPEND)
    assert files(out) == before


def two_resolutions(episode):
    return episode.replace({"observation/top": np.zeros((len(episode), 8, 12, 3), np.uint8)})


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (lambda: DUMMY / "droid", "takes 14 dimensions of float32, and observation/state of"),
        (lambda: robot((moving(), moving()), cameras=()), "ACT needs a colour camera"),
        (lambda: robot((moving(), moving())).map(two_resolutions), "top is 8x12. Pass --resize 8x12"),
    ],
)
def test_act_refuses_what_its_model_cannot_take(data, message, out):
    assert message in refusal(data(), out, trainer="act")


def test_act_refuses_a_single_episode(out):
    with pytest.raises(rd.ConversionError, match="needs at least two"):
        export(robot((moving(), moving())), out, trainer="act")


def test_rdt_s_own_arithmetic_gives_an_aloha_s_grippers_from_0_to_1_and_true_colours(out, tmp_path):
    (recorded,) = write_aloha(raw := tmp_path / "raw", 130, cameras=(*AGILEX_CAMERAS, "cam_low"))
    summary = export(raw, out, trainer="rdt", no_trim=True, task="Pour")
    (found,) = episodes(out)
    np.testing.assert_allclose(found["observations/qpos"] / RDT_STATE, recorded["observations/qpos"], atol=1e-6)
    np.testing.assert_allclose(found["action"] / RDT_ACTION, recorded["action"], atol=1e-6)
    assert sorted(key.rpartition("/")[2] for key in found if "images" in key) == list(AGILEX_CAMERAS)
    assert is_red(picture(found["observations/images/cam_high"][0].tobytes())[..., ::-1])
    texts = {"instruction": "Pour", "simplified_instruction": ["Pour"], "expanded_instruction": ["Pour"]}
    assert json.loads((out / SIDECAR).read_text()) == texts and (out / "episode_0.hdf5").exists()
    assert constants(summary)["FPS"] == 50 and problems(summary, raw) == []
    _, to_robot = spaces.way_back(out)
    np.testing.assert_allclose(to_robot(found["action"][9], recorded["observations/qpos"][9]), recorded["action"][9])


def test_rdt_gets_degrees_deltas_and_other_grippers_converted(out):
    degrees = {"scale": np.pi / 180, "ends": (0, 80)}
    state, action = 40 * moving(), np.full((6, 14), 2.0)
    data = robot(
        (state, action), state_space=two_arms(**degrees), action_space=two_arms(mode="delta", **degrees), fps=20
    )
    export(data, out, layout="rdt")
    (found,), joints, grippers = episodes(out), [*range(6), *range(7, 13)], [6, 13]
    np.testing.assert_allclose(found["action"][:, joints], np.radians(state + action)[:, joints], atol=1e-6)
    np.testing.assert_allclose((found["observations/qpos"] / RDT_STATE)[:, grippers], 1 - state[:, grippers] / 80, 1e-6)
    np.testing.assert_allclose((found["action"] / RDT_ACTION)[:, grippers], 1 - 2 / 80, 1e-6)


def test_rdt_s_own_recordings_keep_their_numbers_and_their_wordings(out, tmp_path):
    summary = export(DUMMY / "agilex", out, layout="rdt", no_trim=True)
    recorded = content(DUMMY / "agilex/push_ball/episode_0.hdf5")
    np.testing.assert_array_equal(episodes(out)[0]["action"], recorded["action"])
    texts = json.loads((DUMMY / "agilex/push_ball/expanded_instruction.json").read_text())
    assert instructions_beside(out, 0) == texts | {"instruction": recorded["instruction"].decode()}
    assert summary.filtered == {"no motion": 1}  # for which its reader raises
    assert [instructions_beside(out, number)["instruction"][5:11] for number in range(3)] == [
        "ball 2",
        "ball 0",
        "ball 1",
    ]

    summary = export(DUMMY / "agilex", out, no_trim=True, task="Pour")
    assert (summary.written, [path.relative_to(out).as_posix() for path in out.rglob(SIDECAR)]) == (0, [SIDECAR])
    assert "ball" not in (out / SIDECAR).read_text() and problems(summary, DUMMY / "agilex") == []
    (out / SIDECAR).write_text((out / SIDECAR).read_text().replace("Pour", "Stir"))
    assert {one.field for one in problems(summary, None)} == {SIDECAR}


def test_rdt_s_views_can_be_chosen_and_then_stay(out):
    data = robot((moving(), moving()), state_space=two_arms(), action_space=two_arms(), cameras=("a", "b", "c"))
    data = data.map(lambda one: one.replace({"observation/c": np.asarray(one["observation/c"]) // 2}))
    views = ["primary=c", "left_wrist=a", "right_wrist=b"]
    export(data, out, layout="rdt", views=views)
    assert abs(picture(episodes(out)[0]["observations/images/cam_high"][0].tobytes()).mean() - 20) < 2
    with pytest.raises(rd.ConversionError, match="its cameras for rdt was"):
        export(data, out, layout="rdt", views=["primary=a", "left_wrist=c", "right_wrist=b"])


ARMS = {"state_space": two_arms(), "action_space": two_arms()}
NO_RANGE = [part if part["kind"] == "joints" else {"kind": "gripper"} for part in two_arms()]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"actions": "absolute"}, "RDT must know the joints' unit and the grippers' range"),
        (ARMS | {"state_space": NO_RANGE}, "RDT needs the gripper's values when it is open and when it is closed"),
        (ARMS | {"action_space": two_arms(("right", "left"))}, "of the left arm and then of the right, and action of"),
        (ARMS | {"cameras": ("top", "wrist")}, "RDT's reader needs three cameras"),
        (ARMS | {"fps": None}, "pass --fps"),
        (ARMS, "skips episodes of under 128 steps, and the longest of"),
    ],
)
def test_rdt_refuses_what_its_reader_would_get_wrong(flags, message, out):
    assert message in refusal(robot((moving(), moving()), **flags), out, trainer="rdt")


def test_rdt_refuses_one_arm_no_instruction_and_grippers_in_metres(out, tmp_path):
    assert "adapt RDT's hdf5_vla_dataset.py" in refusal(DUMMY / "bridge", out, trainer="rdt")
    write_aloha(tmp_path / "aloha", 8)
    assert "pass --task TEXT" in refusal(tmp_path / "aloha", out, trainer="rdt", length=128)
    recorded = agilex_episode(0, 8, SMALL)
    recorded["observations/qpos"][:, [6, 13]] = 0.07
    write_hdf5(tmp_path / "metres/episode_0.hdf5", recorded)
    assert "reach only 0.07. Put these lines" in refusal(tmp_path / "metres", out, trainer="rdt", length=128)


def test_rdt_s_script_runs_its_own_in_a_folder_with_these_episodes_and_their_rate(out, tmp_path):
    write_aloha(tmp_path / "raw", 132, 8)
    summary = export(tmp_path / "raw", out, trainer="rdt", task="Pour")
    assert any("RDT skips 1 episode of under 128 steps" in warning for warning in summary.warnings)
    own = {
        "configs/base.yaml": "mine",
        "configs/dataset_control_freq.json": '{"agilex": 25}',
        "data/compute_dataset_stat_hdf5.py": "open('configs/dataset_stat.json', 'w').write('computed')",
        "data/datasets/agilex/rdt_data/theirs.hdf5": "",
        "finetune.sh": "cd configs; cat base.yaml dataset_stat.json dataset_control_freq.json; ls ../data/*/*/rdt_data",
    }
    for name, text in own.items():
        (tmp_path / "rdt" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "rdt" / name).write_text(text)
    printed = run_in(tmp_path / "rdt", out / "trainer/rdt.py").stdout
    assert printed == f'minecomputed{{"agilex": 50}}episode_0.hdf5\nepisode_1.hdf5\n{SIDECAR}\n'
    assert all((tmp_path / "rdt" / name).read_text() == text for name, text in own.items())


def test_robomimic_s_config_names_what_the_file_holds(out):
    summary = export(DUMMY / "bridge", out, trainer="robomimic")
    config = json.loads((out / "trainer/robomimic.json").read_text())
    observed, train = config["observation"]["modalities"]["obs"], config["train"]
    stored = {key.removeprefix("obs/") for key in content(out / "dataset.hdf5", "data/demo_0") if "obs/" in key}
    assert observed["low_dim"] == ["agent_pos"] and {*observed["low_dim"], *observed["rgb"]} == stored
    assert (train["hdf5_filter_key"], train["hdf5_validation_filter_key"]) == ("train", "valid")
    assert train["action_config"] == {"actions": {"normalization": "min_max"}} and train["batch_size"] <= 8
    assert not (train["hdf5_load_next_obs"] or config["experiment"]["rollout"]["enabled"])
    assert summary.next_command.endswith(f"--config {out}/trainer/robomimic.json --dataset {out}/dataset.hdf5")


def test_without_held_out_episodes_it_validates_on_none(out):
    export(robot((moving(), moving()), cameras=()), out, trainer="robomimic")
    config = json.loads((out / "trainer/robomimic.json").read_text())
    assert not config["experiment"]["validate"] and config["train"]["hdf5_validation_filter_key"] is None


def test_diffusion_policy_s_shapes_are_the_file_s_with_channels_first(out):
    summary = export(
        robot((moving(width=5), moving(width=3)), cameras=("top",)), out, trainer="diffusion_policy", resize="480x640"
    )
    found = constants(summary)
    observed = {"agent_pos": {"shape": [5], "type": "low_dim"}, "top_image": {"shape": [3, 480, 640], "type": "rgb"}}
    assert found["SHAPE_META"] == {"obs": observed, "action": {"shape": [3]}}
    assert (found["RESIZE_SHAPE"], found["CROP_SHAPE"]) == ([240, 320], [216, 288])
    with pytest.raises(SystemExit, match="In Diffusion Policy's folder"):
        runpy.run_path(str(out / "trainer/config.py"))


@pytest.mark.parametrize("trainer", ["robomimic", "diffusion_policy"])
def test_both_refuse_episodes_with_nothing_to_observe_or_none_to_train_on(trainer, out):
    blind = rd.from_episodes([0], lambda _: rd.Episode.from_arrays({"action": moving()}))
    assert "needs a state or a colour camera" in refusal(blind, out, trainer=trainer)
    assert "trains on the split `train`" in refusal(DUMMY / "bridge", out, trainer=trainer, split="val")
    assert "and these episodes are of val" in refusal(
        DUMMY / "agilex", out, trainer=trainer, split="val", val_fraction=0.3
    )


@pytest.mark.parametrize("trainer", ["robomimic", "diffusion_policy"])
def test_both_refuse_a_result_whose_training_episodes_were_all_filtered(trainer, out):
    held_out = rd.open_dataset(DUMMY / "bridge").filter(lambda episode: "/val/" in episode.source)
    with pytest.raises(rd.ConversionError, match="trains on the split `train`, and these episodes are of val"):
        export(held_out, out, trainer=trainer)
    assert not (out / "dataset.hdf5").exists()
