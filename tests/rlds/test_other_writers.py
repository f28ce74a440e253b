"""RLDS datasets as other programs, and older releases of TFDS, wrote them."""

import json

import numpy as np
import pytest
import tensorflow_datasets as tfds

import robo_datasets as rd
from dummy_data.generate import film, write_rlds
from tests.support import foreign_lerobot
from tests.support.foreign_lerobot import said
from tests.support.helpers import assert_same_film, counts, tfds_episodes

F = tfds.features


def convert(*arguments, inputs=None):
    """RLDS states no rate."""
    return foreign_lerobot.convert(*arguments, inputs={"fps": 10} | (inputs or {}))


def actions(number):
    return {"steps": {"action": np.float32([[number, step] for step in range(4)])}}


def old(kind, content):
    return {"type": f"tensorflow_datasets.core.features.{kind}", "content": content}


def test_features_from_before_tfds_4_5(tmp_path, out):
    source = write_rlds(tmp_path / "x", "mine", {"train": [[actions(0)]]})
    action = old("tensor_feature.Tensor", {"shape": [2], "dtype": "float32", "encoding": "none"})
    steps = old("dataset_feature.Dataset", {"feature": old("features_dict.FeaturesDict", {"action": action})})
    steps["content"]["length"] = None
    (source / "features.json").write_text(json.dumps(old("features_dict.FeaturesDict", {"steps": steps})))
    assert convert(source, out)[0].column("action").tolist() == [[0, step] for step in range(4)]


def test_old_features_cannot_make_us_import_a_module(tmp_path):
    source = write_rlds(tmp_path / "x", "mine", {"train": [[actions(0)]]})
    tree = old("features_dict.FeaturesDict", {"steps": {"type": "lab.features.Own", "content": {}}})
    (source / "features.json").write_text(json.dumps(tree))
    with pytest.raises(rd.ConversionError, match=r"names the class lab\.features\.Own, which is not TFDS's"):
        rd.open_dataset(source)


@pytest.mark.parametrize("name", ["mine-train.tfrecord-{:05d}-of-00004", "renamed-train.tfrecord-{:05d}-of-00003"])
def test_shards_whose_names_disagree_with_the_listing(name, tmp_path, out):
    source = write_rlds(tmp_path / "x", "mine", {"train": [[actions(number)] for number in (0, 1, 3)]})
    for number, shard in zip((0, 1, 3), sorted(source.glob("*.tfrecord-*")), strict=True):
        shard.rename(source / name.format(number))
    dataset, summary = convert(source, out)
    assert dataset.column("action")[::4, 0].tolist() == [0, 1, 3] and name.format(0) in said(summary)


def test_an_absent_optional_value_is_what_tfds_gives(tmp_path, out):
    steps = F.Dataset({"action": F.Tensor(shape=(2,), dtype=np.float32)})
    grade = {"grade": F.Tensor(shape=(), dtype=np.int32, optional=True)}
    features = F.FeaturesDict({"steps": steps, "episode_metadata": grade})
    examples = [actions(number) | {"episode_metadata": {"grade": one}} for number, one in enumerate([7, None])]
    source = write_rlds(tmp_path / "x", "mine", {"train": [examples]}, features)
    expected = tfds_episodes(tfds.builder_from_directory(source).as_dataset("train"))
    found = [episode.metadata["grade"] for episode in rd.open_dataset(source)]
    assert found == [episode["episode_metadata/grade"] for episode in expected]
    _, summary = convert(source, out)
    assert counts(summary) == (2, 0, 0, 0) and "the optional episode_metadata/grade is absent" in said(summary)


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 3, 1, 2)])
def test_a_camera_stored_as_a_tensor(order, tmp_path, out):
    frames = film(0, 0, 4, (48, 64))
    image = F.Tensor(shape=frames.transpose(order).shape[1:], dtype=np.uint8)
    features = F.FeaturesDict({"steps": F.Dataset({"observation": {"image": image}})})
    example = {"steps": {"observation": {"image": frames.transpose(order)}}}
    dataset, _ = convert(write_rlds(tmp_path / "x", "mine", {"train": [[example]]}, features), out)
    assert_same_film(dataset.frames("observation.images.image", 0), frames)


@pytest.mark.parametrize(
    "stating",
    [
        lambda success: {"aspects": {"success": np.bool_(success)}},
        lambda success: {"steps": {"observation": {"episode_success": np.full(4, success, np.float32)}}},
        lambda success: {"steps": {"next": {"success": np.array([False, success, False, False])}}},
    ],
    ids=["RT-1", "BC-Z", "LeRobot"],
)
def test_each_datasets_own_field_of_success(stating, tmp_path, out):
    examples = [stating(number == 1) for number in range(3)]
    examples = [one | {"steps": one.get("steps", {}) | actions(n)["steps"]} for n, one in enumerate(examples)]
    source = write_rlds(tmp_path / "x", "mine", {"train": [examples]})
    dataset, summary = convert(source, out, inputs={"require_success": True})
    assert dataset.column("action")[:, 0].tolist() == [1] * 4 and summary.filtered == {"not a success": 2}


def test_keys_that_readers_of_v2_1_take_for_colour_cameras(tmp_path, out):
    observation = {"depth_image": F.Image(shape=(8, 8, 1), dtype=np.uint16), "has_image": np.bool_}
    features = F.FeaturesDict({"steps": F.Dataset({"observation": observation})})
    seen = {"depth_image": np.full((4, 8, 8, 1), 1000, np.uint16), "has_image": np.ones(4, bool)}
    source = write_rlds(tmp_path / "x", "mine", {"train": [[{"steps": {"observation": seen}}]]}, features)
    dataset, _ = convert(source, out, "v2.1")
    own = json.loads((out / "meta/episodes_stats.jsonl").read_text())["stats"]
    assert {key: one["min"] for key, one in own.items() if "image" in key} == {
        "observation.depth.depth_image": [[[1000]]] * 3
    }
    assert dataset.column("observation.has_image").all()
    assert not any("count" in one for one in dataset.stats.values())  # on which GR00T N1.5 crashes
