"""What we rely on inside TFDS. If one of these fails with a new release, `tfds_compat.py` must follow it."""

import json
import re
import subprocess
import sys

import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from etils import epath

from robo_datasets.bridge.bridge_dataset_builder import BridgeNumpy
from robo_datasets.rlds import tfds_compat
from tests.support.helpers import DUMMY, ROOT


@pytest.mark.extended
def test_the_command_is_known_by_its_module_and_deletes_through_data_path(tmp_path):
    program = """
import sys
from robo_datasets.rlds import tfds_compat
from robo_datasets.builders import BridgeNumpy
assert not tfds_compat.is_tfds_command()
from tensorflow_datasets.scripts.cli import build, main
assert tfds_compat.is_tfds_command()
build._make_builder(BridgeNumpy, overwrite=True, fail_if_exists=False, data_dir=sys.argv[1])
"""
    (marker := tmp_path / "bridge_numpy/default/1.0.0/dataset_info.json").parent.mkdir(parents=True)
    marker.write_text('{"name": "bridge_numpy", "version": "1.0.0"}')
    subprocess.run([sys.executable, "-c", program, tmp_path], check=True)
    assert marker.exists()


def test_an_undeletable_path_is_a_path(tmp_path):
    path = tfds_compat.undeletable(epath.Path(tmp_path))
    (path / "a").write_text("kept")
    path.rmtree()
    assert (tmp_path / "a").read_text() == "kept"


def test_the_bucket_is_asked_through_the_method_that_we_empty(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(tfds_compat.LocalInfo, "initialize_from_bucket", lambda _: asked.append(True))
    BridgeNumpy(data_dir=tmp_path)
    assert asked


@pytest.mark.parametrize("exists", [True, False])
def test_the_manual_folder(exists, tmp_path):
    folder = DUMMY / "bridge" if exists else tmp_path / "typo"
    found = tfds_compat.manual_dir(
        BridgeNumpy(data_dir=tmp_path), None, tfds.download.DownloadConfig(manual_dir=folder)
    )
    assert str(found) == str(folder if exists else None)


def test_a_builder_takes_over_another_info(built, tmp_path):
    builder, fresh = BridgeNumpy(data_dir=tmp_path), BridgeNumpy(data_dir=built).info
    info, _ = builder.info, builder._example_specs
    tfds_compat.replace_info(builder, fresh)
    assert builder.info is info and info.splits["train"].num_examples == 4
    assert builder._example_specs == fresh.features.get_serialized_info()


def test_its_writer_and_its_parser(built, tmp_path):
    folder = built / "bridge_numpy/default/1.0.0"
    (record,) = tf.data.TFRecordDataset(str(next(folder.glob("*-val.*")))).as_numpy_iterator()
    tfds_compat.write_records("tfrecord", tmp_path / "copy", [record])
    assert list(tf.data.TFRecordDataset(str(tmp_path / "copy")).as_numpy_iterator()) == [record]
    parsed = tfds_compat.record_parser(json.loads((folder / "features.json").read_text()))(record)
    assert parsed["steps"]["action"].shape == (6, 7) and parsed["steps"]["observation"]["images0"].dtype == tf.string


def test_the_installed_release_is_the_newest_minor_one_that_we_allow():
    major, minor = map(int, tfds.__version__.split(".")[:2])
    assert re.search(rf'"tensorflow-datasets>=[0-9.]+,<{major}\.{minor + 1}"', (ROOT / "pyproject.toml").read_text())
