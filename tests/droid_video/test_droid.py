"""DROID: its builder, and the video export."""

import io

import av
import numpy as np
import pytest
import tensorflow_datasets as tfds
from PIL import Image

import robo_datasets as rd
from dummy_data.generate import DROID_CAMERAS, droid_episode, film, write_rlds
from tests.support.helpers import (
    DUMMY,
    QUICK,
    assert_same_film,
    counts,
    files,
    index,
    load,
    numbers,
    tfds_episodes,
    video_frames,
)

SHARD = "droid/1.0.0/r2d2_faceblur-train.tfrecord-0000{}-of-00002"


def export(source, out, **inputs):
    return rd.export_video(source, out, inputs=rd.InputOptions(**inputs), run=QUICK)


def test_the_chosen_picture_format_is_the_declared_one(tmp_path):
    options = rd.BuildOptions(picture_format="png")
    built = rd.build("droid_video", DUMMY / "droid", data_dir=tmp_path, options=options, run=QUICK)
    observation = tfds.builder_from_directory(built.folder).info.features["steps"]["observation"]
    assert [observation[camera].encoding_format for camera in DROID_CAMERAS] == ["png"] * 3


def test_builder_keeps_captioned_successes_unchanged(built):
    decoders = {"steps": {"observation": dict.fromkeys(DROID_CAMERAS, tfds.decode.SkipDecoding())}}
    source = tfds_episodes(tfds.builder_from_directory(DUMMY / "droid/1.0.0").as_dataset("train", decoders=decoders))
    episodes = load(built / "droid_video/default/1.0.0", decoders=decoders)
    assert [episode["episode_metadata/source_index"] for episode in episodes] == [0, 3, 4]
    assert list(episodes[1]["episode_metadata/captions"]) == [b"Nudge the ball"]
    for episode in episodes:
        for key, value in source[episode["episode_metadata/source_index"]].items():
            np.testing.assert_array_equal(episode[key], value, strict=True)


@pytest.mark.cases(2)
@pytest.mark.parametrize(
    ("inputs", "kept", "filtered"),
    [
        ({}, [0, 3, 4], {"not a success": 1, "no language": 1}),
        ({"keep_failures": True}, [0, 1, 3, 4], {"no language": 1}),
        ({"keep_unlabelled": True}, [0, 2, 3, 4], {"not a success": 1}),
        ({"start_episode": 3}, [3, 4], {"before --start-episode": 3}),
        ({"limit": 2}, [0, 3], {"not a success": 1, "no language": 1, "beyond --limit": 1}),
        ({"include": "*/take_[34]", "exclude": "*take_3*"}, [4], {"excluded": 4}),
    ],
)
def test_builder_and_video_export_filter_alike(inputs, kept, filtered, tmp_path, out):
    summary = rd.build("droid_video", DUMMY / "droid", data_dir=tmp_path, inputs=rd.InputOptions(**inputs), run=QUICK)
    assert sorted(episode["episode_metadata/source_index"] for episode in load(summary.folder)) == kept
    assert export(DUMMY / "droid", out, **inputs).filtered == summary.filtered == filtered
    assert numbers(out) == kept


def test_videos_and_index(out):
    export(DUMMY / "droid", out)
    names = ("left", "right", "arm")
    assert index(out)[:6] == [
        {
            "path": f"droid_videos/episode_0_{name}_camera.mp4",
            "recording_folder": "r2d2-data-full/LAB/success/2023-07-07/take_0/recordings/MP4",
            "source_path": "r2d2-data-full/LAB/success/2023-07-07/take_0/trajectory.h5",
            "cap": [caption],
            "num_frames": 10,
            "fps": 15,
            "resolution": {"height": 36, "width": 64},
        }
        for caption in ("Roll ball 0", "Move ball 0")
        for name in names
    ]
    assert len(index(out)) == 15 and set(files(out)) == {"index.json", *(row["path"] for row in index(out))}
    for camera, name in enumerate(names):
        assert_same_film(video_frames(out / f"droid_videos/episode_3_{name}_camera.mp4"), film(3, camera, 12, (36, 64)))


@pytest.mark.parametrize(
    ("fps", "codec", "size"), [(None, "h264", (36, 64)), (30, "av1", (66, 64)), (12.5, "h264", (35, 51))]
)
def test_rate_codec_and_size(fps, codec, size, out):
    inputs = rd.InputOptions(fps=fps, resize=f"{size[0]}x{size[1]}", limit=1)
    rd.export_video(DUMMY / "droid", out, inputs=inputs, video=rd.VideoOptions(codec=codec), run=QUICK)
    with av.open(str(out / index(out)[0]["path"])) as container:
        stream = container.streams.video[0]
        context = stream.codec_context
        assert (stream.average_rate, context.codec.canonical_name, (context.height, context.width)) == (
            fps or 15,
            codec,
            size,
        )
        assert [frame.time for frame in container.decode(stream)] == pytest.approx(np.arange(10) / (fps or 15))


def test_numbers_follow_the_tfds_read_order_also_by_way_of_a_build(tmp_path):
    lengths, seeds = [20, 16, 3, 33], iter(range(100))
    outcomes = ("success", "success", "failure")
    shards = [[droid_episode(seed := next(seeds), 1, (16, 16), outcomes[seed % 3]) for _ in range(n)] for n in lengths]
    source = write_rlds(tmp_path / "any name/1.0.0", "droid_101", {"train": shards})
    folders = [
        one["episode_metadata"]["recording_folderpath"].numpy().decode()
        for one in tfds.builder_from_directory(source).as_dataset("train")
    ]
    export(source, tmp_path / "direct", cameras="wrist_image_left")
    assert {row["path"]: row["recording_folder"] for row in index(tmp_path / "direct")} == {
        f"droid_videos/episode_{n}_arm_camera.mp4": folder for n, folder in enumerate(folders) if "/success/" in folder
    }
    export(
        rd.build("droid_video", source, data_dir=tmp_path, run=QUICK).folder,
        tmp_path / "built",
        cameras="wrist_image_left",
    )
    assert files(tmp_path / "built") == files(tmp_path / "direct")


def test_success_is_a_whole_folder_name_and_captions_may_be_missing(tmp_path, out):
    episodes = [droid_episode(0, outcome="unsuccessful/failure"), droid_episode(1)]
    for episode in episodes:
        del episode["steps"]["language_instruction_2"], episode["steps"]["language_instruction_3"]
    source = write_rlds(tmp_path / "mine", "home_made", {"train": [episodes]})
    assert export(source, out).filtered == {"not a success": 1}
    assert [row["cap"] for row in index(out)] == [["Roll ball 1"]] * 3
    summary = rd.build("droid_video", source, data_dir=tmp_path, run=QUICK)
    assert summary.warnings == {f"language_instruction_{n} filled with empty text": 1 for n in (2, 3)}
    assert set(load(summary.folder)[0]["steps/language_instruction_3"]) == {b""}


def test_partial_download_keeps_its_numbers(raw, out):
    (raw / SHARD.format(0)).unlink()
    summary = export(raw / "droid", out)
    assert summary.filtered == {"not downloaded (1 of 2 train shards are missing)": 3} and not summary.failed
    assert numbers(out) == [3, 4]


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


def first_record(data):
    return data[: int.from_bytes(data[:8], "little") + 16]


@pytest.mark.parametrize(
    ("damage", "kept", "cause"),
    [
        (lambda data: flipped(data, 5000), [0, 4], "record 0 (episode 3): the record fails its checksum"),
        (lambda data: data[:-100], [0, 3], "record 1 (episode 4): the shard is cut short"),
        (first_record, [0, 3], "fewer than the 2 records that dataset_info.json lists"),
        (lambda data: flipped(data, 2), [0], "a record's length fails its checksum"),
    ],
)
def test_damaged_shard_is_named_and_whole_records_convert(damage, kept, cause, raw, out):
    shard = raw / SHARD.format(1)
    shard.write_bytes(damage(shard.read_bytes()))
    summary = export(raw / "droid", out)
    assert numbers(out) == kept and sum(counts(summary)) == 5
    assert summary.failed[0].source == shard.name and cause in summary.failed[0].reason


def test_records_beyond_the_listed_ones_are_reported(raw, out):
    shard = raw / SHARD.format(1)
    shard.write_bytes(shard.read_bytes() * 2)
    assert export(raw / "droid", out).warnings == {"records beyond those that dataset_info.json lists left out": 1}


def test_other_data_has_its_own_camera_names_and_may_lack_captions(out):
    export(DUMMY / "bridge", out)
    rows = [row for row in index(out) if row["path"] == "videos/episode_1_images0_camera.mp4"]
    assert [(row["cap"], row["fps"], row["recording_folder"]) for row in rows] == [
        ([], 5, "lab/kitchen/put_ball/00/train")
    ]


@pytest.mark.parametrize("subsampling", ["4:2:0", "4:2:2", "4:4:4"])
def test_grey_stays_grey_and_black_and_white_take_the_limited_range(subsampling, tmp_path, out):
    def flat_jpeg(level):
        buffer = io.BytesIO()
        Image.new("RGB", (34, 18), (level,) * 3).save(buffer, "JPEG", quality=100, subsampling=subsampling)
        return buffer.getvalue()

    source = write_rlds(
        tmp_path / "x", "greys", {"train": [[{"steps": {"image": list(map(flat_jpeg, (0, 128, 255)))}}]]}
    )
    rd.export_video(source, out, inputs=rd.InputOptions(fps=10), video=rd.VideoOptions(crf=0), run=QUICK)
    with av.open(str(out / index(out)[0]["path"])) as container:
        frames = list(container.decode(video=0))
    planes = [frame.to_ndarray() for frame in frames]
    assert [set(one[:18].ravel()) for one in planes] == [{16}, {126}, {235}]
    assert {level for one in planes for level in one[18:].ravel()} == {128}
    assert {(frame.format.name, frame.color_range, frame.colorspace) for frame in frames} == {("yuv420p", 1, 6)}
