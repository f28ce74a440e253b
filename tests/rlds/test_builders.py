"""The builders, as TFDS itself tests, runs and loads them."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds

import robo_datasets as rd
from dummy_data.generate import agilex_episode, write_hdf5
from robo_datasets.agilex.agilex_dataset_builder import AgilexRdt
from robo_datasets.bridge.bridge_dataset_builder import BridgeNumpy
from robo_datasets.droid_video.droid_video_dataset_builder import DroidVideo
from tests.support.helpers import BIN, DUMMY, QUICK, ROOT, files, load, tfds_episodes


class TestAgilexRdt(tfds.testing.DatasetBuilderTestCase):
    DATASET_CLASS = AgilexRdt
    EXAMPLE_DIR = DUMMY / "agilex"
    SPLITS: ClassVar = {"train": 3}


class TestBridgeNumpy(tfds.testing.DatasetBuilderTestCase):
    DATASET_CLASS = BridgeNumpy
    EXAMPLE_DIR = DUMMY / "bridge"
    SPLITS: ClassVar = {"train": 4, "val": 1}


class TestDroidVideo(tfds.testing.DatasetBuilderTestCase):
    DATASET_CLASS = DroidVideo
    EXAMPLE_DIR = DUMMY / "droid"
    SPLITS: ClassVar = {"train": 3}


BUILDERS = [(AgilexRdt, "agilex"), (BridgeNumpy, "bridge"), (DroidVideo, "droid")]


@pytest.fixture(autouse=True)
def _one_worker(monkeypatch):
    monkeypatch.setenv("ROBO_DATASETS_WORKERS", "1")


def prepare(data_dir, raw=DUMMY / "bridge", file_format=None, **config):
    builder = BridgeNumpy(data_dir=data_dir, file_format=file_format)
    builder.download_and_prepare(download_config=tfds.download.DownloadConfig(manual_dir=raw, **config))
    return builder


@pytest.mark.parametrize(("builder_class", "folder"), BUILDERS)
def test_records_equal_those_of_the_tfds_serialiser(builder_class, folder, built):
    builder = builder_class(data_dir=built)
    manager = builder._make_download_manager(None, tfds.download.DownloadConfig(manual_dir=DUMMY / folder))

    def canonical(records):
        return sorted(tf.train.Example.FromString(one).SerializeToString(deterministic=True) for one in records)

    generators = builder._split_generators(manager)
    assert generators.keys() == builder.info.splits.keys()
    for split, examples in generators.items():
        expected = [builder.info.features.serialize_example(example) for _, example in examples]
        stored = tf.data.TFRecordDataset(list(map(str, builder.info.splits[split].filepaths)))
        assert canonical(stored.as_numpy_iterator()) == canonical(expected) != []


@pytest.mark.parametrize(("builder_class", "_folder"), BUILDERS)
def test_features_are_stock_and_documented(builder_class, _folder, built):
    info = builder_class(data_dir=built).info

    def leaves(node):
        assert node["pythonClassName"].startswith("tensorflow_datasets.")
        inner = node.get("sequence", {}).get("feature", node)
        children = inner.get("featuresDict", {}).get("features", {}).values()
        return [leaf for child in children for leaf in leaves(child)] or [node]

    assert all(leaf.get("description") for leaf in leaves(json.loads(Path(info.data_dir, "features.json").read_text())))
    assert info.description and info.citation.startswith("@") and info.homepage.startswith("https://")


def tfds_build(*arguments):
    return subprocess.run([BIN / "tfds", "build", *map(str, arguments)], cwd=ROOT, capture_output=True, text=True)


@pytest.mark.extended
def test_tfds_command_builds_what_ours_does_and_it_loads_without_us(raw, tmp_path, built):
    data_dir = tmp_path / "data"
    shutil.move(raw / "agilex", raw / "agilex_rdt")
    shutil.move(raw / "bridge", raw / "bridge_numpy")
    shutil.move(raw / "droid", raw / "droid_video")
    folders = [f"robo_datasets/{name}" for name in ("agilex", "bridge", "droid_video")]
    result = tfds_build(*folders, "--manual_dir", raw, "--add_name_to_manual_dir", "--data_dir", data_dir)
    assert result.returncode == 0, result.stderr
    assert files(data_dir) == files(built)

    shutil.rmtree(raw)
    program = """
import sys, tensorflow_datasets as tfds
tfds.core.utils.gcs_utils._is_gcs_disabled = True
def lengths(name):
    return sorted(len(list(e["steps"])) for e in tfds.load(name, split="train", data_dir=sys.argv[1]))
for _ in range(2):
    print([lengths(name) for name in ("agilex_rdt", "bridge_numpy", "droid_video")], "robo_datasets" in sys.modules)
    import robo_datasets.builders
"""
    result = subprocess.run([sys.executable, "-c", program, data_dir], cwd=tmp_path, capture_output=True, text=True)
    lengths = [[11, 12, 13], [5, 6, 6, 7], [10, 11, 12]]
    assert result.stdout.splitlines() == [f"{lengths} False", f"{lengths} True"], result.stderr


def test_tfds_command_takes_options_and_ends_with_its_failures_and_status_1(raw, tmp_path):
    (raw / "agilex/roll_ball/episode_3.hdf5").write_text("not HDF5")
    config = json.dumps({"name": "whole", "no_trim": True})
    result = tfds_build(
        "agilex_rdt", "--imports", "robo_datasets.builders", "--manual_dir", raw / "agilex",
        "--data_dir", tmp_path / "data", "--config", config,
    )  # fmt: skip
    assert result.returncode == 1, result.stderr
    assert result.stderr.splitlines()[-1].startswith("  failed: roll_ball/episode_3.hdf5: is not a readable HDF5")
    dataset, info = tfds.load("agilex_rdt/whole", split="train", data_dir=tmp_path / "data", with_info=True)
    assert sorted(len(episode["steps/action"]) for episode in tfds_episodes(dataset)) == [6, 14, 15, 16]
    assert [failure["source"] for failure in info.metadata["failed"]] == ["roll_ball/episode_3.hdf5"]


@pytest.mark.extended
@pytest.mark.parametrize("spelling", ["--overwrite", "--overwrite=true", "--overwrite=1", "--overwr"])
def test_tfds_overwrite_with_a_mistyped_folder_loses_nothing(spelling, built, tmp_path):
    data_dir = shutil.copytree(built, tmp_path / "data")
    result = tfds_build("robo_datasets/bridge", "--manual_dir", tmp_path / "typo", "--data_dir", data_dir, spelling)
    assert result.returncode == 2 and "typo is missing or empty. Pass --manual_dir" in result.stderr
    assert files(data_dir) == files(built)


@pytest.mark.extended
def test_tfds_overwrite_builds_anew_and_fail_if_exists_fails(built, tmp_path):
    data_dir = shutil.copytree(built, tmp_path / "data")
    arguments = [
        "robo_datasets/bridge",
        "--manual_dir",
        DUMMY / "bridge/lab/kitchen/put_ball/01",
        "--data_dir",
        data_dir,
    ]
    assert "already exists" in tfds_build(*arguments, "--overwrite=1", "--fail_if").stderr
    assert tfds_build(*arguments, "--overwrite=1").returncode == 0
    assert len(load(data_dir / "bridge_numpy/default/1.0.0")) == 1


def test_loading_an_unbuilt_dataset_says_what_to_pass(tmp_path):
    with pytest.raises(rd.ConversionError, match="Pass --manual_dir"):
        tfds.load("agilex_rdt", data_dir=tmp_path)


def test_unknown_config_option_is_refused():
    with pytest.raises(rd.ConversionError, match=r"unknown option 'eps'.*motion_threshold"):
        AgilexRdt.builder_config_cls(name="tight", eps=0.05)


def test_loading_ignores_options_and_takes_cameras_from_disk(tmp_path):
    content = {key: value for key, value in agilex_episode(0, size=(20, 30)).items() if "wrist" not in key}
    write_hdf5(tmp_path / "raw/a.hdf5", content)
    rd.build("agilex", tmp_path / "raw", data_dir=tmp_path, inputs=rd.InputOptions(no_trim=True), run=QUICK)
    shutil.rmtree(tmp_path / "raw")
    AgilexRdt(data_dir=tmp_path).download_and_prepare()  # as older releases of TFDS do on every load
    (episode,) = tfds_episodes(tfds.load("agilex_rdt", split="train", data_dir=tmp_path))
    assert episode["steps/observation/cam_high"].shape == (14, 20, 30, 3)
    assert "steps/observation/cam_left_wrist" not in episode


def test_bucket_is_never_consulted(tmp_path, monkeypatch):
    def refuse(*_):
        raise AssertionError("asked the bucket")

    monkeypatch.setattr(tfds.core.utils.gcs_utils, "gcs_dataset_info_files", refuse)
    monkeypatch.setattr(tfds.core.utils.gcs_utils, "is_dataset_on_gcs", refuse)
    assert prepare(tmp_path).info.splits["train"].num_examples == 4


@pytest.mark.usefixtures("in_threads")
def test_tfds_sharding_flags_are_honoured(tmp_path):
    assert prepare(tmp_path / "a", num_shards=2).info.splits["train"].shard_lengths == [2, 2]
    assert prepare(tmp_path / "b", max_shard_size=10).info.splits["train"].shard_lengths == [1, 1, 1, 1]
    splits = prepare(tmp_path / "c", max_examples_per_split=2).info.splits
    assert (splits["train"].num_examples, splits["val"].num_examples) == (2, 1)


@pytest.mark.usefixtures("in_threads")
@pytest.mark.parametrize("file_format", ["array_record", "parquet"])
def test_other_file_formats_hold_the_same_records(file_format, tmp_path, built):
    builder = prepare(tmp_path, file_format=file_format)
    (record,) = builder.as_data_source("val", deserialize_method=tfds.decode.DeserializeMethod.RAW_BYTES)
    (shard,) = (built / "bridge_numpy/default/1.0.0").glob("*-val.*")
    assert bytes(record) == next(tf.data.TFRecordDataset(str(shard)).as_numpy_iterator())
    with pytest.raises(rd.ConversionError, match=f"stored as {file_format}, and only TFRecord"):
        rd.export_video("bridge_numpy", tmp_path / "out", data_dir=tmp_path, run=QUICK)


@pytest.mark.usefixtures("in_threads")
def test_a_second_build_is_not_stale(raw, tmp_path):
    prepare(tmp_path, raw / "bridge")
    shutil.copytree(raw / "bridge/lab/kitchen/put_ball/01", raw / "bridge/more")
    builder = prepare(tmp_path, raw / "bridge")
    assert len(tfds_episodes(builder.as_dataset("train", shuffle_files=True))) == 5


def test_statistics_are_numpys(built):
    folder = built / "agilex_rdt/default/1.0.0"
    metadata, episodes = tfds.builder_from_directory(folder).info.metadata, load(folder)
    assert (metadata["fps"], metadata["robot_type"], metadata["facts"]["fps"]["origin"]) == (25, "agilex", "recorder")
    for key in ("action", "observation/qpos"):
        values = np.concatenate([episode[f"steps/{key}"] for episode in episodes]).astype(float)
        expected = {name: getattr(values, name)(axis=0) for name in ("min", "max", "mean", "std")}
        expected |= {"q01": np.quantile(values, 0.01, axis=0), "q99": np.quantile(values, 0.99, axis=0), "count": [36]}
        assert metadata["statistics"]["train"][key].keys() == expected.keys()
        for name, value in expected.items():
            np.testing.assert_allclose(metadata["statistics"]["train"][key][name], value, rtol=1e-12, atol=1e-15)


@pytest.mark.extended
def test_val_fraction_is_stable_when_recordings_are_added(tmp_path):
    def held_out(count):
        for index in range(count):
            if not (path := tmp_path / f"raw/episode_{index}.hdf5").exists():
                write_hdf5(path, agilex_episode(index, steps=6, size=(16, 16)))
        inputs = rd.InputOptions(val_fraction=0.3)
        summary = rd.build("agilex", tmp_path / "raw", data_dir=tmp_path, inputs=inputs, run=QUICK)
        return {episode["episode_metadata/file_path"] for episode in load(summary.folder, "val")}

    first, second = held_out(20), held_out(30)
    assert 2 <= len(first) <= 10
    assert first == {path for path in second if int(path[8:-5]) < 20}
    with pytest.raises(rd.ConversionError, match="--val-fraction needs a source with only `train`"):
        rd.build("bridge", DUMMY / "bridge", data_dir=tmp_path, inputs=rd.InputOptions(val_fraction=0.3), run=QUICK)
