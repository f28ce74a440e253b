"""DROID's published annotations and ranges, and the rule behind the ranges."""

import json

import numpy as np
import pytest

import robo_datasets as rd
from dummy_data.generate import droid_episode, film, write_rlds
from robo_datasets.droid_video.rules import active_ranges
from tests.support.helpers import (
    DUMMY,
    EXPORTS,
    QUICK,
    LeRobot,
    assert_same_film,
    files,
    index,
    load,
    numbers,
    records,
    tensors,
    video_frames,
)

DROID = DUMMY / "droid"


def ranges_key(take, outcome="success"):
    folder = f"r2d2-data-full/LAB/{outcome}/2023-07-07/take_{take}"
    return f"{folder}/recordings/MP4--{folder}/trajectory.h5"


@pytest.fixture
def annotations(tmp_path):
    texts = {
        "a": {"language_instruction1": "Other words", "language_instruction2": "Second words"},
        "b": {"language_instruction1": " ", "language_instruction3": "Found a caption"},
        "elsewhere": {"language_instruction1": "Not here"},
    }
    paths = {"a": "LAB/success/2023-07-07/take_0", "b": "LAB/success/2023-07-07/take_2", "elsewhere": "LAB/x"}
    (tmp_path / "droid_language_annotations.json").write_text(json.dumps(texts))
    (tmp_path / "episode_id_to_path.json").write_text(json.dumps(paths))
    return str(tmp_path)


@pytest.fixture
def ranges(tmp_path):
    (tmp_path / "ranges.json").write_text(
        json.dumps({ranges_key(3): [[10, 12], [2, 6]], ranges_key(4): [[0, 11]], ranges_key(0): []})
    )
    return str(tmp_path / "ranges.json")


def test_annotations_are_merged_before_the_language_filter(annotations, tmp_path, out):
    inputs = rd.InputOptions(annotations=annotations)
    built = rd.build("droid_video", DROID, data_dir=tmp_path / "data", inputs=inputs, run=QUICK)
    first, found, *_ = load(built.folder)
    slots = [f"steps/language_instruction{suffix}" for suffix in ("", "_2", "_3")]
    assert [first[slot][0] for slot in slots] == [b"Roll ball 0", b"Second words", b"Move ball 0"]
    assert list(first["episode_metadata/captions"]) == [b"Roll ball 0", b"Second words", b"Move ball 0", b"Other words"]
    assert [found[slot][0] for slot in slots] == [b"", b"", b"Found a caption"]
    summary = rd.export_video(DROID, out, inputs=inputs, run=QUICK)
    assert numbers(out) == [0, 2, 3, 4] and summary.filtered == built.filtered == {"not a success": 1}
    assert summary.as_dict()["side_files"] == built.side_files == {"annotations": {"matched": 2, "unmatched": 3}}
    rd.export_lerobot(
        DROID, out / "lerobot", inputs=rd.InputOptions(annotations=annotations, require_language=True), run=QUICK
    )
    assert LeRobot(out / "lerobot").episodes[2]["tasks"] == ["Found a caption"]


def test_an_edited_side_file_is_noticed(annotations, tmp_path, out):
    rd.export_video(DROID, out, inputs=rd.InputOptions(annotations=annotations), run=QUICK)
    (tmp_path / "droid_language_annotations.json").write_text(json.dumps({"b": {"language_instruction1": "Better"}}))
    rd.export_video(DROID, out, inputs=rd.InputOptions(annotations=annotations), run=QUICK)
    assert {row["cap"][0] for row in index(out) if "episode_2_" in row["path"]} == {"Better"}


def test_each_range_is_an_episode_that_names_its_source(ranges, tmp_path, out):
    inputs = rd.InputOptions(keep_ranges=ranges, require_language=True, require_success=True)
    built = rd.build("droid_video", DROID, data_dir=tmp_path / "data", inputs=inputs, run=QUICK)
    assert (built.written, built.steps, built.side_files) == (3, 17, {"keep_ranges": {"matched": 3, "unmatched": 2}})
    assert built.filtered == {"no range of steps is kept": 1, "not a success": 1, "no language": 1}
    part = next(one for one in load(built.folder) if list(one["episode_metadata/source_steps"]) == [2, 6])
    np.testing.assert_array_equal(part["steps/action"], np.float32(droid_episode(3, 12)["steps"]["action"][2:6]))
    flags = [list(part[f"steps/{key}"]) for key in ("is_first", "is_last", "is_terminal")]
    assert flags == [[1, 0, 0, 0], [0, 0, 0, 1], [0, 0, 0, 0]] and part["episode_metadata/source_index"] == 3

    for name, export in EXPORTS.items():
        export(DROID, out / name, inputs=inputs, run=QUICK)
        export(built.folder, out / f"built_{name}", run=QUICK)
        assert files(out / name) == files(out / f"built_{name}")
    steps = records(out / "tfrecord/train/episode_3_steps_10-12.tfrecord")
    assert list(tensors(steps, "is_terminal", "bool")) == [False, True]
    frames = video_frames(out / "video/droid_videos/episode_3_steps_2-6_arm_camera.mp4")
    assert_same_film(frames, film(3, 2, 12, (36, 64))[2:6])
    origins = [
        (row["source_index"], json.loads(row["source_metadata"])["source_steps"])
        for row in LeRobot(out / "lerobot").episodes
    ]
    assert origins == [(3, [2, 6]), (3, [10, 12]), (4, [0, 11])]
    with pytest.raises(rd.ConversionError, match="was cut into ranges when it was built"):
        rd.export_video(built.folder, out / "twice", inputs=rd.InputOptions(drop_idle=True), run=QUICK)


def velocities(*runs):
    """Runs of steps that change and steps that repeat the one before, in turn."""
    changes = np.concatenate([np.full(length, 0.0009 if index % 2 else 0.0011) for index, length in enumerate(runs)])
    return np.column_stack([np.cumsum(changes), np.full((len(changes), 6), 0.5)])


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        ((15,), []),
        ((16,), [(0, 6)]),
        ((10, 6, 10), [(0, 16)]),
        ((10, 7, 10), []),
        ((20, 7, 16, 30), [(0, 10), (27, 33)]),
        ((0, 7, 20), [(0, 17)]),
        ((0, 8, 20), [(8, 18)]),
    ],
)
def test_the_idle_rule(runs, expected):
    assert active_ranges(velocities(*runs)) == expected


def test_drop_idle(tmp_path, out):
    episodes = [droid_episode(0, 45, (16, 16)), droid_episode(1, 12, (16, 16))]
    episodes[0]["steps"]["action_dict"]["joint_velocity"] = velocities(20, 7, 18)
    source = write_rlds(tmp_path / "x", "droid", {"train": [episodes]})
    summary = rd.export_lerobot(source, out, inputs=rd.InputOptions(drop_idle=True), run=QUICK)
    assert [row["length"] for row in LeRobot(out).episodes] == [10, 8] and summary.filtered == {
        "no range of steps is kept": 1
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"other--release": [[0, 5]]}, "matches none of the 5 episodes"),
        ({ranges_key(0): [[5, 2]]}, r"has \[\[5, 2\]\] under .*; expected \[\[start, end\]"),
        ({ranges_key(0): [[0, 99]]}, r"is left \(.*1 failed"),
        ([], "expected a JSON object"),
    ],
)
def test_ranges_that_do_not_fit_are_an_error(content, message, tmp_path, out):
    (tmp_path / "ranges.json").write_text(json.dumps(content))
    with pytest.raises(rd.ConversionError, match=message):
        rd.export_video(DROID, out, inputs=rd.InputOptions(keep_ranges=str(tmp_path / "ranges.json")), run=QUICK)
    assert not out.exists()


def test_annotations_that_do_not_fit_are_an_error(annotations, tmp_path, out):
    with pytest.raises(rd.ConversionError, match="--annotations applies to DROID"):
        rd.export_video(DUMMY / "bridge", out, inputs=rd.InputOptions(annotations=annotations), run=QUICK)
    (tmp_path / "episode_id_to_path.json").write_text("{}")
    with pytest.raises(rd.ConversionError, match=r"--annotations .* matches none"):
        rd.export_video(DROID, out, inputs=rd.InputOptions(annotations=annotations), run=QUICK)
    (tmp_path / "episode_id_to_path.json").unlink()
    with pytest.raises(rd.ConversionError, match=r"episode_id_to_path\.json cannot be read"):
        rd.export_video(DROID, out, inputs=rd.InputOptions(annotations=annotations), run=QUICK)
