"""`bridge_numpy`, built from the recorder's folders."""

import numpy as np
import pytest
import tensorflow_datasets as tfds
from PIL import Image

import robo_datasets as rd
from tests.support.folders import ramp
from tests.support.helpers import EXPORTS, QUICK
from tests.support.raw_recorders import LAGGING_SESSION, SESSION, write_bridge


def built(raw, data, **options):
    summary = rd.build("bridge", raw, data_dir=data, inputs=rd.InputOptions(**options), run=QUICK)
    return summary, list(rd.open_dataset(summary.folder))


@pytest.fixture(scope="module")
def raw(tmp_path_factory):
    top = tmp_path_factory.mktemp("raw")
    write_bridge(top, 0, LAGGING_SESSION, as_dictionaries=False, labels=None)
    write_bridge(top, 0, labels="Open the box\nconfidence: 1\nLift the lid")
    write_bridge(top, 12, cameras=2)
    write_bridge(top / "lmdb", 3)
    return top


def test_it_has_what_bridges_converter_gives(raw, tmp_path):
    summary, (lagging, plain, stereo) = built(raw, tmp_path)
    assert summary.written == 3 and sum(summary.filtered.values()) == 1
    np.testing.assert_allclose(lagging["observation/state"], ramp(6, 7)[1:5], atol=1e-6)
    np.testing.assert_allclose(lagging["action"], ramp(4, 7, 5), atol=1e-6)
    assert plain.captions == ["Open the box", "Lift the lid"] and stereo.metadata["trajectory_index"] == 12
    recorded = Image.open(raw / SESSION / "raw/traj_group0/traj12/images1/im_4.jpg")
    expected = np.asarray(recorded.resize((256, 256), Image.Resampling.LANCZOS), int)
    assert np.abs(stereo["observation/images1"][-1] - expected).mean() < 0.5
    loaded, info = tfds.load("bridge_numpy", data_dir=tmp_path, with_info=True)
    assert list(info.splits) == ["train"]
    assert set(info.features["steps"]["observation"]) == {"images0", "images1", "state", "qpos", "eef_transform"}
    filled = sorted(one["episode_metadata"]["filled"].numpy().tolist() for one in loaded["train"])
    assert filled == [[], [b"observation/images1"], [b"observation/images1"]]


def test_it_is_verified_against_the_folders_and_exported(raw, tmp_path):
    summary, _ = built(raw, tmp_path / "data", val_fraction=0.3)
    assert list(tfds.builder_from_directory(summary.folder).info.splits) == ["train", "val"]
    assert not rd.verify(summary.folder, against=raw, run=QUICK).problems
    assert built(raw, tmp_path / "data", val_fraction=0.3)[0].reused == 3
    for name, export in EXPORTS.items():
        assert export(summary.folder, tmp_path / name, run=QUICK).written
        assert not rd.verify(tmp_path / name, against=summary.folder, run=QUICK).problems


def test_resize_starts_from_the_recorded_pictures(raw, tmp_path):
    _, (_, episode, _) = built(raw, tmp_path, resize="48x64")
    recorded = np.asarray(Image.open(raw / SESSION / "raw/traj_group0/traj0/images0/im_0.jpg"), int)
    assert np.abs(episode["observation/images0"][0] - recorded).mean() < 0.5


def test_inspect_proposes_the_build(raw):
    assert rd.inspect(raw, run=QUICK).next_command == f"robo-datasets build bridge {raw}"
