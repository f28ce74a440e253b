"""LeRobot datasets as an input. `tests/interop` does the same with datasets that lerobot itself wrote."""

import json
import shutil

import av
import numpy as np
import pytest
import tensorflow_datasets as tfds

import robo_datasets as rd
from dummy_data.generate import agilex_episode, film, write_hdf5
from robo_datasets.core.labels import paths_of
from tests.support.foreign_lerobot import Foreign
from tests.support.helpers import (
    DUMMY,
    QUICK,
    LeRobot,
    assert_same_film,
    counts,
    files,
    load,
    packets,
    psnr,
    records,
    tensors,
    tfds_episodes,
)
from tests.support.video_files import REPEATABLE

WRIST = "observation.images.wrist_image_left"


def export(source, out, video=None, profile=None, **options):
    summary = rd.export_lerobot(
        source,
        out,
        inputs=rd.InputOptions(profile=profile),
        options=rd.LeRobotOptions(**options),
        video=rd.VideoOptions(**video or {}),
        run=QUICK,
    )
    assert not summary.failed
    return LeRobot(out)


def build(source, data_dir, name="my_robot"):
    return rd.build(source, data_dir=data_dir, options=rd.BuildOptions(name=name), run=QUICK)


def test_names():
    keys = [
        "observation.images.state",
        "observation.state",
        "observation.images.top",
        "action",
        "action.move",
        "next.reward",
        "language_instruction",
    ]
    assert paths_of(keys) == {
        "observation.images.state": "observation.images.state",
        "observation.state": "observation/state",
        "observation.images.top": "observation/top",
        "action": "action",
        "action.move": "action.move",
        "next.reward": "next/reward",
        "language_instruction": "raw/language_instruction",
    }


@pytest.mark.cases(1)
@pytest.mark.parametrize("images", [False, True])
@pytest.mark.parametrize("version", ["v3.0", "v2.1"])
def test_round_trip_from_rlds(version, images, built, tmp_path, out):
    export(built / "droid_video", out, format_version=version, images=images, profile="none", data_file_mb=0.02)
    build(out, tmp_path)
    episodes = tfds_episodes(tfds.load("my_robot", split="train", data_dir=tmp_path))
    episodes.sort(key=lambda episode: episode["episode_metadata/episode_index"])
    for episode, source in zip(episodes, load(built / "droid_video/default/1.0.0"), strict=True):
        episode["steps/language_instruction"] = episode["steps/raw/language_instruction"]
        for key, value in source.items():
            if "image" in key and not images:
                assert_same_film(episode[key], value, 27)
            elif key != "steps/action" and key not in (
                "episode_metadata/source_index",
                "episode_metadata/recording_folderpath",
            ):
                np.testing.assert_array_equal(episode[key], value, err_msg=key, strict=True)
        np.testing.assert_array_equal(episode["steps/action"], source["steps/action"])


@pytest.mark.cases(1)
@pytest.mark.parametrize("codec", ["h264", "av1"])
def test_versions_convert_both_ways_by_copying_packets(codec, out):
    first = export(DUMMY / "droid", out / "first", {"codec": codec}, keep_raw=True)
    older = export(first.root, out / "older", format_version="v2.1")
    again = export(older.root, out / "again")
    assert packets(first.root) == packets(older.root) == packets(again.root) != []
    assert first.rows == older.rows == again.rows and first.tasks == older.tasks and first.info == again.info
    assert [(row["source_path"], json.loads(row["source_metadata"])["captions"]) for row in again.episodes] == [
        (row["source_path"], json.loads(row["source_metadata"])["captions"]) for row in first.episodes
    ]
    for episode in range(5):
        np.testing.assert_array_equal(again.frames(WRIST, episode), first.frames(WRIST, episode))
    assert packets(export(first.root, out / "encoded", {"crf": 30}).root) != packets(first.root)


@pytest.mark.cases(1)
@pytest.mark.parametrize("keyframes", [[0, 10, 16, 22, 34], [0, 16, 22]])
def test_reordered_frames_are_copied_and_an_episode_without_a_keyframe_is_encoded(keyframes, out):
    source = export(DUMMY / "droid", out / "source")
    frames = [film(number, 2, row["length"], (36, 64)) for number, row in enumerate(source.episodes)]
    with av.open(str(next(source.root.glob(f"videos/{WRIST}/*/*.mp4"))), "w") as container:
        stream = container.add_stream(
            "libx264", 15, REPEATABLE | {"crf": "15", "forced-idr": "1", "x264-params": "scenecut=0:b-adapt=0"}
        )
        stream.codec_context.height, stream.codec_context.width = 36, 64
        for number, pixels in enumerate(np.concatenate(frames)):
            frame = av.VideoFrame.from_ndarray(pixels)
            frame.pts, frame.pict_type = number, int(number in keyframes)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    for version in ("v3.0", "v2.1"):
        result = export(source.root, out / version, format_version=version)
        assert packets(result.root)[16:22] == packets(source.root)[16:22]
        assert (packets(result.root) == packets(source.root)) == (len(keyframes) == 5)
        for number, expected in enumerate(frames):
            assert_same_film(result.frames(WRIST, number), expected, 26)


def test_every_exporter_takes_it_and_depth_stays_lossless(tmp_path, out):
    depth = np.random.default_rng(0).integers(0, 2**16, (14, 9, 12), np.uint16)
    write_hdf5(tmp_path / "raw/a.hdf5", agilex_episode(0) | {"observations/images_depth/cam_high": depth})
    source = export(tmp_path / "raw", out / "source")
    rd.export_tfrecord(source.root, out / "records", run=QUICK)
    steps = records(out / "records/train/episode_0.tfrecord")
    np.testing.assert_array_equal(
        tensors(steps, "observation/state", "float32"), agilex_episode(0)["observations/qpos"][3:]
    )
    rd.export_video(source.root, out / "video", run=QUICK)
    assert len(files(out / "video")) == 4
    (episode,) = load(build(source.root, tmp_path).folder)
    np.testing.assert_array_equal(episode["steps/observation/cam_high_depth"][..., 0], depth[3:])
    assert psnr(episode["steps/observation/cam_high"], source.frames("observation.images.cam_high", 0)) >= 40
    assert export(source.root, out / "again").features == source.features


def test_a_broken_file_is_named_and_costs_only_its_episode(out, tmp_path):
    export(DUMMY / "droid", out, format_version="v2.1")
    (out / f"videos/chunk-000/{WRIST}/episode_000000.mp4").unlink()
    (out / f"videos/chunk-000/{WRIST}/episode_000001.mp4").write_text("junk")
    (out / f"videos/chunk-000/{WRIST}/episode_000002.mp4").replace(out / f"videos/chunk-000/{WRIST}/episode_000003.mp4")
    (out / "data/chunk-000/episode_000002.parquet").write_text("junk")
    summary = build(out, tmp_path)
    assert counts(summary) == (1, 0, 0, 4)
    for failure, cause in zip(
        summary.failed, ["is missing", "cut short or damaged", "not a complete parquet", "has no frame 6"], strict=True
    ):
        assert cause in failure.reason


def test_a_key_cannot_lead_outside_the_output(out, tmp_path):
    source = export(DUMMY / "bridge", out / "source", format_version="v2.1")
    features, template = source.features, source.info["video_path"].replace("{video_key}", "observation.images.images0")
    features["../../../../escaped"] = features.pop("observation.images.images0")
    (source.root / "meta/info.json").write_text(json.dumps(source.info | {"video_path": template}))
    with pytest.raises(rd.ConversionError, match="outside the output folder"):
        export(source.root, out / "a/b/c")
    assert not list(tmp_path.rglob("escaped"))


def test_wrong_names_and_paths_are_refused(out, tmp_path):
    info = export(DUMMY / "bridge", out).info
    for name, message in ((None, "needs --name"), ("My Robot", "lower-case"), ("bridge", "TFDS has a dataset called")):
        with pytest.raises(rd.ConversionError, match=message):
            build(out, tmp_path, name)
    (out / "meta/info.json").write_text(json.dumps(info | {"data_path": "../{file_index}.parquet"}))
    with pytest.raises(rd.ConversionError, match="lies outside the dataset"):
        build(out, tmp_path)


@pytest.mark.parametrize(
    ("stated", "named"),
    [
        ({"storage_format": "lance"}, "the Lance storage format"),
        ({}, "the Lance storage format"),
        ({"storage_format": "vortex"}, "the storage format 'vortex'"),
    ],
)
def test_another_storage_format_is_refused_by_name(stated, named, tmp_path, out):
    source = Foreign()
    source.info, source.files = stated, {"frames.lance/table": b"0", "videos.lance/table": b"0"}
    root = source.write(tmp_path / "source")
    for folder in ("data", "videos"):
        shutil.rmtree(root / folder)
    with pytest.raises(rd.ConversionError, match=f"source is a LeRobot dataset in {named}"):
        rd.export_lerobot(root, out, run=QUICK)
    assert not out.exists()


def test_the_usual_storage_format_may_be_stated(tmp_path):
    source = Foreign()
    source.info = {"storage_format": "lerobot"}
    assert len(list(rd.open_dataset(source.write(tmp_path / "source")))) == 3
