"""`--for openvla` and `--for octo`."""

import json
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest

import robo_datasets as rd
from tests.support.edits import counting, dataset
from tests.support.foreign_lerobot import said
from tests.support.helpers import DUMMY, QUICK, counts, load
from tests.support.trainers import POSE, TWO_ARMS, config_of, constants, convert, problems, robot, run_config

OXE = "prismatic.vla.datasets.rlds.oxe"
TRAINER_OF = {"agilex": "openvla", "bridge": "openvla", "droid": "octo"}
PLAIN = {"agilex": "agilex_rdt", "bridge": "bridge_numpy", "droid": "droid_video"}
every_source = pytest.mark.parametrize("source", TRAINER_OF)


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    out = tmp_path_factory.mktemp("builds")
    return {source: convert(trainer, DUMMY / source, out, name=None) for source, trainer in TRAINER_OF.items()}


def metadata(episode):
    return {key.split("/", 1)[1]: value for key, value in episode.items() if key.startswith("episode_metadata/")}


def lists(source):
    """Of each episode's metadata, as an input gives it."""
    episodes = rd.open_dataset(source)
    return [{key: np.ravel(one).tolist() for key, one in each.metadata.items() if np.ndim(one)} for each in episodes]


def octo_kwargs(summary):
    return run_config(summary)[0]["DATASET_KWARGS"]


@pytest.mark.cases(1)
@every_source
def test_tfds_gives_flat_vectors_text_and_scalar_metadata(source, builds):
    summary = builds[source]
    is_octo = TRAINER_OF[source] == "octo"
    cameras = octo_kwargs(summary)["image_obs_keys"] if is_octo else constants(summary)["CAMERAS"]
    episodes = load(summary.folder)
    assert len(episodes) == summary.splits["train"]
    for episode in episodes:
        assert {np.ndim(value) for value in metadata(episode).values()} == {0}
        assert episode["steps/action"].ndim == episode["steps/observation/state"].ndim == 2
        assert isinstance(episode["steps/language_instruction"][0], bytes)
        for camera in filter(None, cameras.values()):
            assert episode[f"steps/observation/{camera}"].dtype == np.uint8
    assert problems(summary, DUMMY / source) == []


@pytest.mark.cases(1)
@every_source
def test_lists_are_read_back_and_stay_lists_without_the_flag(source, builds, built):
    plain = built / PLAIN[source] / "default/1.0.0"
    assert np.ndim(metadata(load(plain)[0])["filled"]) == 1 and "_json" not in (plain / "features.json").read_text()
    assert json.loads((plain / "metadata.json").read_text())["robo_datasets_format"] == 1
    assert lists(builds[source].folder) == lists(plain) and not (plain / "trainer").exists()


@pytest.mark.cases(1)
@pytest.mark.parametrize("trainer", [None, "octo"])
@every_source
def test_such_a_build_is_built_again(source, trainer, builds, out):
    summary = convert(trainer, builds[source].folder, out, grippers="-1" if trainer else ())
    assert not summary.failed and not any("metadata" in warning for warning in summary.warnings)
    assert any(np.ndim(value) for value in metadata(load(summary.folder)[0]).values()) == (trainer is None)
    for found, expected in zip(lists(summary.folder), lists(builds[source].folder), strict=True):
        assert {key: found[key] for key in expected} == expected
    assert problems(summary, builds[source].folder) == []


def test_such_a_build_is_exported(builds, out):
    summary = rd.export_lerobot(builds["droid"].folder, out, run=QUICK)
    assert (counts(summary)[0], problems(summary, builds["droid"].folder)) == (builds["droid"].written, [])


def test_a_users_own_metadata_comes_back_as_it_was(out):
    given = {"tags": ["a", 'b"\n'], "pose": [[1.5, 2], [3, 4]], "notes_json": "[1, 2]"}
    source = dataset(counting(3).replace(metadata=given))
    summary = convert("octo", source, out, grippers="none")
    assert {np.ndim(value) for value in metadata(load(summary.folder)[0]).values()} == {0}
    (episode,) = rd.open_dataset(summary.folder)
    assert {key: np.asarray(episode.metadata.get(key)).tolist() for key in given} == given
    assert problems(summary, source) == []


def test_a_list_does_not_take_the_place_of_other_metadata(out):
    source = dataset(counting(3).replace(metadata={"tags": ["a"], "tags_json": "[]"}))
    with pytest.raises(rd.ConversionError, match="tags_json, which exists already"):
        convert("octo", source, out, grippers="none")


def test_openvla_gets_an_entry_in_each_registry(builds):
    _, stand_in = run_config(builds["bridge"], OXE)
    oxe = stand_in.prismatic.vla.datasets.rlds.oxe
    name, entry = oxe.configs.OXE_DATASET_CONFIGS.__setitem__.call_args.args
    views = dict.fromkeys(("primary", "secondary", "wrist", "left_wrist", "right_wrist"))
    assert (name, entry["state_obs_keys"]) == ("bridge_numpy", ["state"])
    assert (entry["image_obs_keys"], entry["depth_obs_keys"]) == (views | {"primary": "images0"}, views)
    assert {"state_encoding", "action_encoding"} <= entry.keys()
    oxe.configs.ActionEncoding.__getitem__.assert_called_once_with("EEF_POS")
    name, standardise = oxe.transforms.OXE_STANDARDIZATION_TRANSFORMS.__setitem__.call_args.args
    assert (name, standardise({"action": 1})) == ("bridge_numpy", {"action": 1})
    assert constants(builds["bridge"])["PLATFORM"] == "bridge" and "no `val` split" not in said(builds["bridge"])


def test_two_arms_are_for_oft_under_a_name_with_aloha(builds, tmp_path, monkeypatch):
    summary, found = builds["agilex"], constants(builds["agilex"])
    assert (found["ACTION_ENCODING"], found["PLATFORM"]) == ("JOINT_POS_BIMANUAL", "aloha")
    assert [found["CAMERAS"][f"{side}_wrist"] for side in ("left", "right")] == ["cam_left_wrist", "cam_right_wrist"]
    for words in ("refuses joint actions", "mixture aloha_agilex_rdt", "no `val` split"):
        assert words in said(summary)
    command = shlex.split(summary.next_command)
    (tmp_path / "vla-scripts").mkdir()
    (tmp_path / "vla-scripts/finetune.py").write_text("import sys, prismatic; prismatic.started(*sys.argv[1:])")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", command[command.index(str(config_of(summary))) :])
    prismatic = run_config(summary, OXE, run_name="__main__")[1].prismatic
    words = prismatic.started.call_args.args
    flags = dict(zip(words[::2], words[1::2], strict=True))
    assert Path(flags["--data_root_dir"], "agilex_rdt/default/1.0.0") == summary.folder
    assert (flags["--dataset_name"], flags["--num_images_in_input"]) == ("aloha_agilex_rdt", "3")
    mixtures = prismatic.vla.datasets.rlds.oxe.mixtures.OXE_NAMED_MIXTURES
    mixtures.__setitem__.assert_called_once_with("aloha_agilex_rdt", [("agilex_rdt", 1.0)])


def test_a_name_with_aloha_needs_no_mixture_and_a_config_is_part_of_the_name(out):
    summary = convert("openvla", robot(TWO_ARMS), out, name="my_aloha", config="small")
    assert constants(summary)["NAME"] == constants(summary)["MIXTURE"] == "my_aloha/small"
    assert "mixture" not in said(summary)


def test_openvla_says_what_it_does_not_use(out):
    data = robot(POSE, state=5, cameras=("top", "left_hand", "right_hand"))
    summary = convert("openvla", data, out, grippers="6", inputs={"actions": "relative"})
    for words in ("--grippers does nothing", "--views wrist=CAMERA"):
        assert words in said(summary)
    assert constants(summary)["OFT_CONSTANTS"]["PROPRIO_DIM"] == 5


def test_octo_gets_keys_and_a_mask_without_the_gripper(builds):
    import tensorflow_datasets as tfds

    summary = builds["droid"]
    found = octo_kwargs(summary)
    assert found["image_obs_keys"] == {"primary": "exterior_image_1_left", "wrist": "wrist_image_left"}
    assert (found["proprio_obs_key"], found["language_key"]) == ("state", "language_instruction")
    assert found["action_normalization_mask"] == [*6 * [True], False]
    assert Path(tfds.builder(found["name"], data_dir=found["data_dir"]).data_dir) == summary.folder
    assert f"--config={config_of(summary)}" in shlex.split(summary.next_command)


def test_octo_with_another_width(out):
    summary = convert("octo", robot(TWO_ARMS), out)
    assert octo_kwargs(summary)["action_normalization_mask"] == 14 * [True]  # these grippers leave 0 to 1
    assert "head for 14" in said(summary)
