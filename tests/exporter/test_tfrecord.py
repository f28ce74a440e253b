"""Per-step records, against what TensorFlow itself would serialise."""

import json

import numpy as np
import pytest
import tensorflow as tf

import robo_datasets as rd
from dummy_data.generate import AGILEX_CAMERAS, SIDECAR, agilex_episode, bridge_trajectory, droid_episode
from tests.support.helpers import (
    DUMMY,
    EXPORTS,
    QUICK,
    LeRobot,
    files,
    is_red,
    picture,
    psnr,
    records,
    tensors,
    video_frames,
)


def serialised(value):
    return [tf.io.serialize_tensor(value).numpy()]


def test_agilex_files_and_records(out):
    rd.export_tfrecord(DUMMY / "agilex", out, run=QUICK)
    episodes = ["push_ball/episode_0.tfrecord", "roll_ball/episode_10.tfrecord", "roll_ball/episode_2.tfrecord"]
    assert set(files(out)) == {*episodes, f"push_ball/{SIDECAR}", f"roll_ball/{SIDECAR}"}
    assert files(out)[f"push_ball/{SIDECAR}"] == (DUMMY / "agilex/push_ball/expanded_instruction.json").read_bytes()
    source = agilex_episode(0)
    keys = ("action", "base_action", "observations/qpos", "observations/qvel")
    assert records(out / "roll_ball/episode_2.tfrecord") == [
        {key.split("/")[-1]: serialised(source[key][step]) for key in keys}
        | {name: serialised(bytes(source[f"observations/images/{name}"][step])) for name in AGILEX_CAMERAS}
        | {"instruction": [b"Roll ball 0 to the right."], "terminate_episode": [int(step == 13)]}
        for step in range(3, 14)
    ]


def test_bridge_files_and_records(out):
    rd.export_tfrecord(DUMMY / "bridge", out, run=QUICK)
    names = ["00/train/out_0", "00/train/out_1", "00/train/out_2", "00/val/out_0", "01/train/out_0"]
    assert list(files(out)) == [f"lab/kitchen/put_ball/{name}.tfrecord" for name in names]
    source = bridge_trajectory(3)
    types = {"images0": np.uint8, "state": np.float32, "qpos": np.float32, "eef_transform": np.float32}
    assert records(out / "lab/kitchen/put_ball/00/val/out_0.tfrecord") == [
        {f"observations/{key}": serialised(np.array([seen[key]], dtype)) for key, dtype in types.items()}
        | {"actions": serialised(np.float32(source["actions"][step]))}
        | {"language": [b"put ball 3 in the pot"], "truncates": [int(step == 5)]}
        for step, seen in enumerate(source["observations"])
    ]


def test_other_data_keeps_its_own_fields_unfiltered(out):
    rd.export_tfrecord(DUMMY / "droid", out, run=QUICK)
    assert list(files(out)) == [f"train/episode_{number}.tfrecord" for number in range(5)]
    steps, source = records(out / "train/episode_4.tfrecord"), droid_episode(4, 11)
    assert (
        tensors(steps, "observation/wrist_image_left", "string") == source["steps"]["observation"]["wrist_image_left"]
    )
    np.testing.assert_array_equal(tensors(steps, "action", "float64"), np.float32(source["steps"]["action"]))
    assert list(tensors(steps, "is_last", "bool")) == [False] * 10 + [True]
    assert steps[3]["language_instruction_3"] == [b"Move ball 4"]
    assert steps[3]["episode_metadata/file_path"] == [source["episode_metadata"]["file_path"].encode()]


@pytest.mark.cases(3)
@pytest.mark.parametrize("export", EXPORTS)
@pytest.mark.parametrize(("folder", "name"), [("bridge", "bridge_numpy"), ("droid", "droid_video")])
def test_lossless_builds_export_the_bytes_of_the_raw_route(folder, name, export, built, out):
    inputs = rd.InputOptions(require_language=folder == "droid", require_success=folder == "droid")
    EXPORTS[export](DUMMY / folder, out / "raw", inputs=inputs, run=QUICK)
    EXPORTS[export](name, out / "built", data_dir=built, inputs=inputs, run=QUICK)
    assert files(out / "built") == files(out / "raw") != {}


@pytest.mark.cases(1)
@pytest.mark.parametrize("export", EXPORTS)
def test_built_agilex_differs_from_the_raw_route_only_in_its_pictures(export, built, out):
    raw, via_build = out / "raw", out / "built"
    EXPORTS[export](DUMMY / "agilex", raw, run=QUICK)
    EXPORTS[export]("agilex_rdt", via_build, data_dir=built, run=QUICK)
    assert files(raw).keys() == files(via_build).keys()
    for name, content in files(raw).items():
        if name.endswith(".mp4"):
            assert psnr(video_frames(raw / name), video_frames(via_build / name)) > 30
        elif name.endswith(".tfrecord"):
            first, second = records(raw / name), records(via_build / name)
            for camera in AGILEX_CAMERAS:
                frames = [[picture(data) for data in tensors(one, camera, "string")] for one in (first, second)]
                assert psnr(*frames) > 35 and is_red(np.array(frames[1])[..., ::-1])
            others = [
                [{k: v for k, v in step.items() if k not in AGILEX_CAMERAS} for step in one] for one in (first, second)
            ]
            assert others[0] == others[1]
        elif "stats" not in name and "meta/episodes" not in name:
            assert content == files(via_build)[name]
    if export == "lerobot":
        rows = [
            [{k: v for k, v in row.items() if "stats/observation.images" not in k} for row in LeRobot(one).episodes]
            for one in (raw, via_build)
        ]
        assert rows[0] == rows[1]


def test_names_inside_a_dataset_cannot_lead_outside(tmp_path, out):
    folder = rd.build("agilex", DUMMY / "agilex", data_dir=tmp_path, run=QUICK).folder
    index = json.loads((folder / "episodes.json").read_text())
    index["attachments"]["../escaped.json"] = "{}"
    (folder / "episodes.json").write_text(json.dumps(index))
    rd.export_tfrecord(folder, out, run=QUICK)
    assert not list(tmp_path.rglob("escaped.json"))

    info = json.loads((folder / "dataset_info.json").read_text())
    info["splits"][0]["filepathTemplate"] = "../../{SHARD_INDEX}"
    (folder / "dataset_info.json").write_text(json.dumps(info))
    with pytest.raises(rd.ConversionError, match="lead outside the folder"):
        rd.export_tfrecord(folder, out, run=QUICK)


@pytest.mark.cases(1)
@pytest.mark.parametrize(("source", "camera"), [("agilex", "cam_high"), ("bridge", "images0")])
def test_pictures_that_rdts_reader_would_scramble_are_refused(source, camera, tmp_path):
    def export(name, **flags):
        return rd.export_tfrecord(DUMMY / source, tmp_path / name, inputs=rd.InputOptions(limit=1, **flags), run=QUICK)

    with pytest.raises(
        rd.ConversionError, match=f"{camera} is 640 high and 480 wide.*--resize 480x640.*--profile auto"
    ):
        export("upright", resize="640x480")
    assert list(tmp_path.rglob("*.tfrecord")) == []
    assert export("for_rdt", resize="480x640").written == export("other", resize="640x480", profile="auto").written == 1
