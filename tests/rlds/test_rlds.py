"""Our reading and writing of RLDS, against TensorFlow's and TFDS's own."""

import io
import json

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import robo_datasets as rd
from dummy_data.generate import film, write_rlds
from robo_datasets.errors import BadEpisode
from robo_datasets.io.media import png
from robo_datasets.rlds import wire
from robo_datasets.rlds.order import read_order
from robo_datasets.rlds.records import read_record, write_record
from tests.support.helpers import QUICK, picture, psnr, tfds_episodes

F = tfds.features
NUMBERS = [
    "bool",
    "uint8",
    "int8",
    "int16",
    "uint16",
    "int32",
    "uint32",
    "int64",
    "uint64",
    "float16",
    "float32",
    "float64",
]


def read_all(folder):
    source = rd.open_dataset(folder).source
    for entry in source.entries():
        with source.open(entry.file) as read:
            yield read(entry)


@given(st.lists(st.lists(st.binary(max_size=40), max_size=4), max_size=5))
def test_record_framing_is_tensorflows(tmp_path_factory, chunked):
    path, ours = tmp_path_factory.mktemp("records") / "file", io.BytesIO()
    with tf.io.TFRecordWriter(str(path)) as writer:
        for chunks in chunked:
            writer.write(b"".join(chunks))
            write_record(ours, chunks)
    assert ours.getvalue() == path.read_bytes()
    ours.seek(0)
    assert [bytes(record) for record in iter(lambda: read_record(ours), None)] == [b"".join(one) for one in chunked]


@given(st.binary(min_size=1, max_size=30), st.data())
def test_any_flipped_bit_or_cut_is_found(content, data):
    file = io.BytesIO()
    write_record(file, [content])
    damaged, at = bytearray(file.getvalue()), data.draw(st.integers(1, len(content) + 15))
    damaged[at] ^= 1 << data.draw(st.integers(0, 7))
    for broken in (damaged, file.getvalue()[:at]):
        with pytest.raises(BadEpisode):
            read_record(io.BytesIO(broken))


@given(
    st.lists(st.binary(max_size=200), max_size=3),
    arrays(np.int64, st.integers(0, 6)),
    arrays(np.float32, st.integers(0, 6), elements={"allow_nan": False}),
)
def test_examples_are_tensorflows(strings, integers, floats):
    features = wire.bytes_feature("é", strings) + wire.number_feature("i", integers) + wire.number_feature("f", floats)
    example = tf.train.Example.FromString(b"".join(wire.example(features)))
    parsed, ours = example.features.feature, wire.parse_example(memoryview(example.SerializeToString()))
    assert list(parsed["é"].bytes_list.value) == list(map(bytes, ours["é"].strings())) == strings
    assert list(parsed["i"].int64_list.value) == list(ours["i"].integers()) == list(integers)
    assert list(parsed["f"].float_list.value) == list(ours["f"].floats()) == list(floats)


@given(arrays(st.sampled_from(NUMBERS), array_shapes(min_dims=0, min_side=0, max_side=3)))
def test_tensors_are_tensorflows(array):
    feature = [wire.tensor_head("t", array.dtype.name, array.shape, array.nbytes), array.tobytes()]
    example = tf.train.Example.FromString(b"".join(wire.example(feature)))
    assert list(example.features.feature["t"].bytes_list.value) == [tf.io.serialize_tensor(array).numpy()]


@given(
    arrays(
        st.sampled_from(["uint8", "uint16"]),
        st.tuples(st.integers(1, 9), st.integers(1, 9), st.sampled_from([1, 3, 4])),
    )
)
def test_pngs_are_lossless_in_tensorflow(pixels):
    np.testing.assert_array_equal(tf.io.decode_png(png.encode(pixels), dtype=pixels.dtype.name), pixels)


@pytest.mark.cases(2)
@pytest.mark.parametrize("lengths", [[5], [40, 3, 16, 32], [16] * 17 + [1], [2, 0, 17, 48, 1] * 8])
def test_read_order_is_that_of_tfds(lengths, tmp_path):
    shards = [[{"steps": {"id": np.array([100 * shard + i])}} for i in range(n)] for shard, n in enumerate(lengths)]
    dataset = tfds.builder_from_directory(write_rlds(tmp_path, "ids", {"train": shards})).as_dataset("train")
    expected = list(dataset.flat_map(lambda episode: episode["steps"]).map(lambda step: step["id"]).as_numpy_iterator())
    assert [100 * shard + record for shard, record in read_order(lengths)] == expected


def tensor_kind(dtype, shape, encoding):
    def make(rng):
        return np.asarray(
            rng.random(shape) * 200 - (100 if dtype[0] in "if" else 0) if dtype != "bool" else rng.random(shape) > 0.5
        ).astype(dtype)

    return F.Tensor(shape=shape, dtype=np.dtype(dtype).type, encoding=encoding), make


def image_kind(shape, dtype, encoding):
    return F.Image(shape=shape, dtype=dtype, encoding_format=encoding), lambda rng: (
        rng.random((9, 11, shape[2])) * 250
    ).astype(dtype)


SPECIAL_KINDS = [
    (F.Text(), lambda rng: "é" * rng.integers(3)),
    (F.Tensor(shape=(2,), dtype=np.str_), lambda rng: np.array(["a", str(rng.integers(9))], object)),
    (F.Scalar(np.int32), lambda rng: np.int32(-rng.integers(2**31))),
    (F.ClassLabel(num_classes=5), lambda rng: int(rng.integers(5))),
    (F.Image(shape=(24, 32, 3), encoding_format="jpeg"), lambda rng: film(int(rng.integers(9)), 0, 1, (24, 32))[0]),
    image_kind((9, 11, 3), np.uint8, "png"),
    image_kind((None, None, 3), np.uint8, None),
    image_kind((9, 11, 4), np.uint8, "png"),
    image_kind((9, 11, 1), np.uint8, "png"),
    image_kind((9, 11, 1), np.uint16, "png"),
    image_kind((9, 11, 1), np.float32, "png"),
    *(tensor_kind("uint8", (9, 11, 3), encoding) for encoding in ("none", "bytes", "zlib")),
    tensor_kind("float32", (9, 11), "zlib"),
]
TENSOR_KINDS = st.builds(
    tensor_kind,
    st.sampled_from(["bool", "uint8", "int16", "int32", "int64", "float16", "float32", "float64"]),
    array_shapes(min_dims=0, max_dims=3, max_side=3),
    st.sampled_from(["none", "bytes", "zlib"]),
)
NAMES = st.sampled_from(["a", "b", "depth", "x/y", "image", "state"])
TREES = st.dictionaries(
    NAMES,
    st.recursive(
        TENSOR_KINDS | st.sampled_from(SPECIAL_KINDS),
        lambda inner: st.dictionaries(NAMES, inner, min_size=1, max_size=3),
        max_leaves=4,
    ),
    min_size=1,
    max_size=3,
)


def each(tree, function):
    return {key: each(child, function) for key, child in tree.items()} if isinstance(tree, dict) else function(*tree)


def assert_read_as_tfds_does(tree, steps, folder):
    rng = np.random.default_rng(0)
    metadata = {"success": np.bool_, "episode_metadata": {"id": np.int64, "tags": F.Sequence(F.Text())}}
    features = F.FeaturesDict({"steps": F.Dataset(each(tree, lambda feature, _: feature))} | metadata)
    example = {"success": True, "episode_metadata": {"id": -7, "tags": ["a", "b"]}}
    example["steps"] = [each(tree, lambda _, make: make(rng)) for _ in range(steps)]
    write_rlds(folder, "generated", {"train": [[example]]}, features)
    (expected,), (episode,) = tfds_episodes(tfds.builder_from_directory(folder).as_dataset("train")), read_all(folder)
    assert episode.metadata == {"success": True, "id": -7, "tags": ["a", "b"]} and not episode.warnings
    found = dict(episode.columns) | {key: np.array(list(camera.pixels())) for key, camera in episode.cameras.items()}
    assert {f"steps/{key}" for key in found} == {key for key in expected if key.startswith("steps/")}
    for key, ours in found.items():
        theirs = expected[f"steps/{key}"]
        if ours.dtype == object:
            assert [text.encode() for text in ours.ravel()] == list(theirs.ravel()) and ours.shape == theirs.shape
        elif key in episode.cameras and episode.cameras[key].encoding == "jpeg":
            assert psnr(ours, theirs) > 40  # TensorFlow uses a rougher DCT
        else:
            np.testing.assert_array_equal(ours, theirs[..., None] if ours.ndim > theirs.ndim else theirs, strict=True)


def test_each_kind_of_feature_is_read_as_tfds_does(tmp_path):
    assert_read_as_tfds_does({f"depth_{index}": kind for index, kind in enumerate(SPECIAL_KINDS)}, 3, tmp_path)


@pytest.mark.extended
@settings(max_examples=30)
@given(TREES, st.integers(1, 3))
def test_generated_feature_trees_are_read_as_tfds_does(tmp_path_factory, tree, steps):
    assert_read_as_tfds_does(tree, steps, tmp_path_factory.mktemp("tree"))


def test_fixed_sequences_are_read_and_ragged_ones_are_reported(tmp_path):
    steps = F.Dataset({"pair": F.Sequence(np.int32, length=2), "ragged": F.Sequence(np.int32)})
    example = {"steps": [{"pair": [1, 2], "ragged": [1]}, {"pair": [3, 4], "ragged": [1, 2]}]}
    (episode,) = read_all(write_rlds(tmp_path, "lists", {"train": [[example]]}, F.FeaturesDict({"steps": steps})))
    assert episode.columns["pair"].tolist() == [[1, 2], [3, 4]]
    assert episode.warnings == {"ragged left out: its feature type is not supported"}


def test_a_tensor_that_inflates_past_its_shape_is_refused(tmp_path):
    features = F.FeaturesDict({"steps": F.Dataset({"x": F.Tensor(shape=(10**6,), dtype=np.uint8, encoding="zlib")})})
    write_rlds(tmp_path, "bomb", {"train": [[{"steps": [{"x": np.zeros(10**6, np.uint8)}]}]]}, features)
    (tmp_path / "features.json").write_text((tmp_path / "features.json").read_text().replace("1000000", "7"))
    with pytest.raises(BadEpisode, match="steps/x is cut short, or decompresses to more than a 7 uint8"):
        list(read_all(tmp_path))


def test_a_record_that_claims_too_much_is_refused_unread():
    file = io.BytesIO()
    write_record(file, [(2**40).to_bytes(8, "little")])
    with pytest.raises(BadEpisode, match="claims 1099511627776 bytes; the limit is"):
        read_record(io.BytesIO(file.getvalue()[12:]))


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("features.json", "", "features.json is not valid JSON"),
        ("features.json", json.dumps({"featuresDict": {"features": {}}}), "has no sequence called `steps`"),
        ("dataset_info.json", "{}", "dataset_info.json does not describe an RLDS dataset: it lacks 'name'"),
        (
            "dataset_info.json",
            '{"name": "x"}',
            "dataset_info.json does not describe an RLDS dataset: it lacks 'splits'",
        ),
        ("dataset_info.json", '{"splits": []}', "dataset_info.json does not describe an RLDS dataset: it lacks 'name'"),
        ("dataset_info.json", json.dumps({"fileFormat": "array_record"}), "only TFRecord can be read"),
    ],
)
def test_a_broken_description_is_named(file, text, message, raw, out):
    (raw / "droid/1.0.0" / file).write_text(text)
    with pytest.raises(rd.ConversionError, match=message):
        rd.export_video(raw / "droid", out, run=QUICK)
    assert not out.exists()


def test_pngs_are_lossless_in_pillow():
    pixels = film(0, 0, 1, (20, 30))[0]
    np.testing.assert_array_equal(picture(png.encode(pixels)), pixels)
