"""`--rename`, `--drop-fields` and `--resize`."""

import json

import numpy as np
import pytest

import robo_datasets as rd
from dummy_data.generate import film, write_npy, write_rlds
from tests.support.edits import counting, edited
from tests.support.foreign_lerobot import STATE, TOP, VERSIONS, Foreign, convert, said
from tests.support.helpers import DUMMY, JOBS, QUICK, LeRobot, index, is_red, load, packets, run
from tests.support.recordings import changed

AGILEX = DUMMY / "agilex"
FORCE = {"dtype": "float32", "shape": [1], "names": ["newtons"]}


def with_force(version="v3.0"):
    return Foreign(version).add("observation.force", FORCE, lambda i: [np.float32(i / 2)])


@pytest.mark.grid
@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize(
    "names",
    [
        "top=front,observation/force=extra/load",
        "observation.images.top=observation.images.front, observation.force = extra.load",
        ["observation/top=observation/front", "force=extra/load"],
    ],
)
def test_a_lerobot_input_is_renamed_by_any_form_of_its_names_and_its_packets_copied(version, names, tmp_path, out):
    source = with_force(version).write(tmp_path / "in")
    found, summary = convert(source, out, version, inputs={"rename": names})
    assert packets(out, "observation.images.front") == packets(source, TOP)
    assert found.column("extra.load").ravel().tolist() == [i / 2 for i in range(18)]
    assert found.features["extra.load"]["names"] == ["newtons"] and found.stats["extra.load"]["max"] == [8.5]
    assert not {TOP, "observation.force"} & {*found.features, *found.stats}
    assert summary.counters["--rename"] == {"episodes with front": 3, "episodes with extra/load": 3}


def test_modality_json_follows_and_a_file_that_has_the_old_name_is_left_out(tmp_path, out):
    foreign = with_force()
    modality = {"video": {"top": {}}, "state": {"f": {"original_key": "observation.force"}, "all": {}}}
    foreign.files = {"meta/modality.json": json.dumps(modality), "meta/rig.json": json.dumps({TOP: "left"})}
    _, summary = convert(foreign.write(tmp_path / "in"), out, inputs={"rename": "top=front", "drop_fields": "force"})
    expected = {"video": {"top": {"original_key": "observation.images.front"}}, "state": {"all": {}}}
    assert json.loads((out / "meta/modality.json").read_text()) == expected
    assert "meta/rig.json left out" in said(summary) and "state.f left out" in said(summary)


def test_two_names_are_exchanged():
    episode = edited(counting(2, other=[5, 6]), rd.Rename({"step": "other", "other": "step"}))
    assert (episode["step"].tolist(), episode["other"].tolist()) == ([5, 6], [0, 1])


def test_a_build_and_a_video_export_have_the_new_names(tmp_path, out):
    edits = {"rename": "cam_high=top,observation/qpos=observation/state", "drop_fields": "cam_left_wrist, effort"}
    (episode, *_) = load(run("build", AGILEX, tmp_path, **edits).folder)
    observed = {key.rpartition("/")[2] for key in episode if key.startswith("steps/observation/")}
    assert observed == {"top", "cam_right_wrist", "state", "qvel"} and is_red(episode["steps/observation/top"])
    run("video", AGILEX, out, **edits)
    assert {row["path"].split("_", 2)[2] for row in index(out)} == {"top_camera.mp4", "cam_right_wrist_camera.mp4"}


def test_the_sources_own_profile_follows_a_rename(tmp_path, out):
    found, _ = convert(AGILEX, out, inputs={"rename": "qpos=observation/joints,cam_high=top"})
    assert found.features[STATE]["names"][6] == "left_gripper" and TOP in found.features
    swapped = [frame[..., ::-1] for frame in film(0, 0, 3, (32, 32))]
    steps = {"observation": {"image": swapped, "state": np.zeros((3, 24), "f4")}, "action": np.zeros((3, 7), "f4")}
    source = write_rlds(
        tmp_path / "in", "utaustin_mutex", {"train": [[{"steps": steps | {"language_instruction": ["a"] * 3}}]]}
    )
    found, _ = convert(source, tmp_path / "mutex", inputs={"rename": "image=top"})
    assert is_red(found.frames(TOP, 0))


def test_after_a_named_profile_the_names_are_that_ones(tmp_path, out):
    (tmp_path / "p.json").write_text(json.dumps({"cameras": {"a": "cam_high", "b": "cam_left_wrist"}}))
    inputs = {"profile": str(tmp_path / "p.json"), "rename": "a=top,observation/state=state", "drop_fields": "b"}
    found, _ = convert(AGILEX, out, inputs=inputs)
    assert (
        list(found.features)[:3] == [TOP, "state", "action"] and found.features["state"]["names"][0] == "left_joint_0"
    )


def test_a_camera_that_episodes_may_lack_may_still_be_lacked(tmp_path, out):
    trajectories = [changed(0), changed(1, images1=film(1, 1, 20, (32, 32)))]
    write_npy(tmp_path / "in/train/out.npy", trajectories)
    found, summary = convert(tmp_path / "in", out, inputs={"rename": "images1=side", "drop_fields": "images7"})
    assert summary.written == 2 and "observation.images.side" in found.features
    assert "--drop-fields names images7, which no episode has" in said(summary)


@pytest.mark.grid
@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (
            {"rename": "cam_hihg=top"},
            "--rename names cam_hihg, but the cameras and fields are action, base_action, cam",
        ),
        ({"rename": "cam_high"}, "must be OLD=NEW"),
        ({"rename": "cam_high="}, "must be OLD=NEW"),
        ({"rename": "cam_high=a,cam_high=b"}, "two names"),
        ({"rename": "cam_high=cam_left_wrist"}, "another field has that name"),
        ({"rename": "cam_high=a,cam_left_wrist=a"}, "another field has that name"),
        ({"rename": "base_action=action/base"}, "or a part of it"),
        ({"rename": "base_action=index"}, "the formats keep that name"),
        ({"rename": "cam_high=../../top"}, "is not a valid name"),
        ({"drop_fields": "nothing"}, "--drop-fields names nothing"),
        ({"drop_fields": ","}, "needs names"),
        ({"drop_fields": "language_instruction"}, "which RLDS gives every dataset"),
        ({"fit": "pad"}, "give --resize HxW too"),
        ({"fit": "zoom", "resize": "8x8"}, "--fit must be"),
    ],
)
def test_wrong_names_are_refused_and_nothing_is_written(job, inputs, message, out):
    with pytest.raises(rd.ConversionError, match=message):
        run(job, AGILEX, out, **inputs)
    assert not out.exists()


def test_a_dropped_camera_may_be_broken(tmp_path, out):
    source = Foreign().write(tmp_path / "in")
    next(source.rglob("*.mp4")).write_bytes(b"torn")
    assert not run("lerobot", source, out, drop_fields="top").failed and LeRobot(out).info["video_path"] is None


def thirds():
    """8 x 24: a red, a green and a blue square. Its depth is the column's number, from 1."""
    frame = np.repeat(np.repeat(255 * np.eye(3, dtype=np.uint8)[None], 8, axis=0), 8, axis=1)
    depth = np.tile(np.arange(1, 25, dtype=np.uint16), (8, 1))
    return rd.Episode.from_arrays({"observation/top": frame[None], "observation/depth": depth[None]})


def test_crop_takes_the_middle():
    episode = edited(thirds(), rd.Resize(4, 4, "crop"))
    assert (episode["observation/top"][0] == [0, 255, 0]).all()
    assert episode["observation/depth"][0][..., 0].tolist() == [[10, 12, 14, 16]] * 4


def test_pad_centres_on_black():
    episode = edited(thirds(), rd.Resize(12, 12, "pad"))
    top, depth = episode["observation/top"][0], episode["observation/depth"][0][..., 0]
    assert top.any(axis=(1, 2)).tolist() == depth.any(axis=1).tolist() == [False] * 4 + [True] * 4 + [False] * 4
    assert top[5, [0, 11]].tolist() == [[255, 0, 0], [0, 0, 255]] and depth[5].tolist() == list(range(2, 25, 2))


def test_stretch_is_the_default_and_fills_the_frame(out):
    frame = edited(thirds(), rd.Resize(12, 12))["observation/top"][0]
    assert (frame[:, 0] == [255, 0, 0]).all() and (frame[:, 11] == [0, 0, 255]).all()
    summary = rd.export_lerobot(AGILEX, out, inputs=rd.InputOptions(resize="32x32", fit="pad"), run=QUICK)
    frames = LeRobot(out).frames("observation.images.cam_high", 0)
    assert frames.shape[1:] == (32, 32, 3) and frames[:, :2].max() < 30 < frames[:, 6:26].mean()
    assert summary.counters == {"--resize": {"episodes scaled": 3}}
