"""The LeRobot formats, read from their files. `tests/interop` opens them with lerobot itself."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import robo_datasets as rd
from dummy_data.generate import (
    DROID_CAMERAS,
    agilex_episode,
    bridge_trajectory,
    droid_episode,
    film,
    write_npy,
    write_rlds,
)
from robo_datasets.core import statistics as stats
from tests.support.helpers import DUMMY, QUICK, LeRobot, assert_same_film, is_red, video_frames

QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}


def export(source, out, inputs=None, video=None, **options):
    inputs, video = rd.InputOptions(**inputs or {}), rd.VideoOptions(**video or {})
    summary = rd.export_lerobot(
        source, out, inputs=inputs, options=rd.LeRobotOptions(**options), video=video, run=QUICK
    )
    return LeRobot(out), summary


def numpy_statistics(values):
    values = np.asarray(values, float)
    found = {name: getattr(values, name)(axis=0) for name in ("min", "max", "mean", "std")}
    return found | {name: np.quantile(values, quantile, axis=0) for name, quantile in QUANTILES.items()}


@pytest.mark.cases(2)
@pytest.mark.parametrize("images", [False, True])
@pytest.mark.parametrize("version", ["v3.0", "v2.1"])
def test_droid_has_the_tables_state_and_action(version, images, out):
    dataset, summary = export(DUMMY / "droid", out, format_version=version, images=images)
    steps = droid_episode(3, 12)["steps"]
    seen, ordered = steps["observation"], steps["action_dict"]
    state = np.hstack([seen["cartesian_position"], np.zeros((12, 1)), seen["gripper_position"]])
    action = np.hstack([ordered["cartesian_velocity"], 1 - np.float32(ordered["gripper_position"])])
    np.testing.assert_array_equal(dataset.column("observation.state", 3), np.float32(state))
    np.testing.assert_array_equal(dataset.column("action", 3), np.float32(action))
    for camera, name in enumerate(DROID_CAMERAS):
        assert_same_film(dataset.frames(f"observation.images.{name}", 3), film(3, camera, 12, (36, 64)), 27)
    if images:
        assert [cell["bytes"] for cell in dataset.column(f"observation.images.{name}", 3)] == seen[name]
    assert dataset.tasks == ["Roll ball 0", "Roll ball 1", "", "Nudge the ball", "Roll ball 4"]
    assert summary.warnings == {
        "task taken from another caption": 1,
        "no task: --default-task gives one, and --require-language leaves them out": 1,
    }
    assert dataset.column("index").tolist() == list(range(45)) and dataset.info["total_frames"] == summary.steps == 45
    np.testing.assert_array_equal(dataset.column("timestamp"), np.float32(dataset.column("frame_index") / 15))
    assert (dataset.info["codebase_version"], dataset.info["robot_type"]) == (version, "franka")
    assert dataset.episodes[3]["source_path"].endswith("take_3/trajectory.h5")
    assert json.loads(dataset.episodes[0]["source_metadata"])["captions"] == ["Roll ball 0", "Move ball 0"]


def test_agilex_is_trimmed_and_in_true_colour(out):
    dataset, _ = export(DUMMY / "agilex", out, keep_raw=True)
    source = agilex_episode(0)
    for key, name in (
        ("observation.state", "observations/qpos"),
        ("action", "action"),
        ("raw.base_action", "base_action"),
    ):
        np.testing.assert_array_equal(dataset.column(key, 1), source[name][3:])
    assert_same_film(dataset.frames("observation.images.cam_left_wrist", 1), film(0, 1, 14, (48, 64))[3:], 27)
    assert dataset.info["fps"] == 25 and dataset.features["action"]["names"][6] == "left_gripper"


@pytest.mark.parametrize(
    ("split", "episodes", "filtered"),
    [(None, 4, {"split val left out": 1}), ("val", 1, {"split train left out": 4}), ("all", 5, {})],
)
def test_only_train_unless_told(split, episodes, filtered, out):
    dataset, summary = export(DUMMY / "bridge", out, {"split": split})
    assert (dataset.info["total_episodes"], summary.filtered) == (episodes, filtered)
    first = bridge_trajectory(3 if split == "val" else 0)
    np.testing.assert_array_equal(dataset.column("action", 0), np.float32(first["actions"]))


@pytest.mark.parametrize("codec", ["h264", "av1"])
def test_files_roll_over_into_chunks(codec, out, monkeypatch):
    monkeypatch.setattr("robo_datasets.exporter.lerobot.layout.CHUNK_SIZE", 2)
    monkeypatch.setattr("robo_datasets.exporter.lerobot.layout.MAX_VIDEO_SECONDS", 1.2)
    dataset, _ = export(DUMMY / "droid", out, video={"codec": codec, "gop": 5}, data_file_mb=0.001)
    key = "observation.images.wrist_image_left"
    places = [
        [row[f"videos/{key}/{name}"] for name in ("chunk_index", "file_index", "from_timestamp")]
        for row in dataset.episodes
    ]
    assert places == [[0, 0, 0], [0, 0, 10 / 15], [0, 1, 0], [0, 1, 6 / 15], [1, 0, 0]]
    for number, row in enumerate(dataset.episodes):
        assert_same_film(dataset.frames(key, number), film(number, 2, row["length"], (36, 64)), 26)
        path = dataset.info["data_path"].format(chunk_index=row["data/chunk_index"], file_index=row["data/file_index"])
        assert pq.read_table(out / path)["index"].to_pylist() == list(
            range(row["dataset_from_index"], row["dataset_to_index"])
        )
    assert path == "data/chunk-002/file-000.parquet"


def test_tiny_episodes_do_not_all_go_into_one_file(out, monkeypatch):
    monkeypatch.setattr("robo_datasets.exporter.lerobot.layout._MAX_EPISODES_IN_A_FILE", 2)
    assert [row["data/file_index"] for row in export(DUMMY / "droid", out)[0].episodes] == [0, 0, 1, 1, 2]


def test_packing_copies_packets_and_gives_each_episode_a_row_group(out):
    packed, _ = export(DUMMY / "droid", out / "packed")
    separate, _ = export(DUMMY / "droid", out / "separate", format_version="v2.1")
    key = "observation.images.wrist_image_left"
    (video,) = packed.root.glob(f"videos/{key}/*/*.mp4")
    np.testing.assert_array_equal(video_frames(video), np.concatenate([separate.frames(key, n) for n in range(5)]))
    data = pq.ParquetFile(packed.root / "data/chunk-000/file-000.parquet")
    assert [data.metadata.row_group(n).num_rows for n in range(data.num_row_groups)] == [10, 6, 6, 12, 11]
    assert data.schema_arrow.field("action").type == pa.list_(pa.float32(), 7)


def test_odd_sizes_fractional_rates_and_one_step(tmp_path, out):
    write_npy(
        tmp_path / "raw/train/out.npy",
        [bridge_trajectory(seed, steps, (33, 47)) for seed, steps in enumerate((1, 3, 1))],
    )
    dataset, _ = export(tmp_path / "raw", out, {"fps": 3.75})
    key = "observation.images.images0"
    assert dataset.info["fps"] == dataset.features[key]["info"]["video.fps"] == 3.75
    assert dataset.episodes[2][f"videos/{key}/from_timestamp"] == 4 / 3.75
    assert dataset.frames(key, 2).shape == (1, 33, 47, 3) and is_red(dataset.frames(key, 2))


def test_tasks_may_change_within_an_episode(tmp_path, out):
    episode = droid_episode(0, 4)
    episode["steps"]["language_instruction"] = ["reach", "reach", "grasp", "reach"]
    dataset, _ = export(write_rlds(tmp_path / "x", "droid", {"train": [[episode]]}), out)
    assert dataset.column("task_index").tolist() == [0, 0, 1, 0] and dataset.episodes[0]["tasks"] == ["reach", "grasp"]


def test_statistics_are_over_all_frames(out):
    dataset, _ = export(DUMMY / "bridge", out, images=True, keep_raw=True)
    for key in ("action", "observation.state", "raw.observation.eef_transform", "timestamp", "index"):
        values = dataset.column(key)
        rows = values.reshape(-1, 4) if values.ndim == 3 else values  # lerobot pools those of a matrix
        for name, value in numpy_statistics(rows).items():
            np.testing.assert_allclose(dataset.stats[key][name], np.atleast_1d(value), atol=1e-12, strict=True)
        assert dataset.stats[key]["count"] == [24]
    np.testing.assert_allclose(dataset.episodes[1]["stats/action/mean"], dataset.column("action", 1).mean(axis=0))
    key = "observation.images.images0"
    sampled = np.array([dataset.frames(key, episode)[0] for episode in range(4)]).reshape(-1, 3) / 255
    for name, value in numpy_statistics(sampled).items():
        np.testing.assert_allclose(dataset.stats[key][name], value.reshape(3, 1, 1), atol=1e-12, strict=True)
    videos, _ = export(DUMMY / "bridge", out / "videos")
    np.testing.assert_allclose(videos.stats[key]["mean"], dataset.stats[key]["mean"], atol=0.01)


@given(
    st.lists(
        arrays(np.float32, st.tuples(st.integers(1, 5), st.just(3)), elements=st.integers(-99, 99)),
        min_size=1,
        max_size=5,
    )
)
def test_statistics_are_exact_also_when_they_do_not_fit_in_memory(tmp_path_factory, columns):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stats, "_MEMORY_BYTES", 30)
        patch.setattr(stats, "_PASS_BYTES", 100)
        spool = stats.Spool(tmp_path_factory.getbasetemp())
        for column in columns:
            spool.add(column)
        found = spool.statistics(list(QUANTILES.values()))
    for name, value in numpy_statistics(np.concatenate(columns)).items():
        np.testing.assert_allclose(found[name], value, atol=1e-10)
