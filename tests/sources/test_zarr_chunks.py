"""Chunks of a replay buffer: those that are not stored, and those that hold more than they may."""

import json
import shutil
import struct
import tracemalloc
import zipfile

import imagecodecs.numcodecs as pictures
import numcodecs
import numpy as np
import pytest
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec, GzipCodec, TransposeCodec, ZstdCodec

import robo_datasets as rd
from robo_datasets.errors import BadEpisode
from robo_datasets.sources.series.zarr.array import Array
from robo_datasets.sources.series.zarr.files import files_of
from tests.support.hdf5_layouts import frames, ramp

pytestmark = pytest.mark.filterwarnings("ignore:Numcodecs codecs are not in the Zarr")
BOMB = 2**25  # bytes


def stored(folder, key, values, version=2, rows=4, **options):
    """With zarr's own defaults, so that no chunk of zeros is stored."""
    root = zarr.open_group(folder / "a.zarr", mode="a", zarr_format=version)
    root.create_array(f"data/{key}", data=values, **{"chunks": (rows, *values.shape[1:])} | options)
    root.create_array("meta/episode_ends", data=np.array([len(values)]), overwrite=True)
    return folder / "a.zarr"


def read(path, key):
    array = Array(files_of(path), "data", key)
    return array.rows(0, array.shape[0], set())


def chunk_file(path, key, place):
    array = zarr.open_array(path / "data" / key)
    return path / "data" / key / array.metadata.encode_chunk_key((place, *[0] * (array.ndim - 1)))


def as_by_zarr_2(path, key):
    description = path / "data" / key / ".zarray"
    description.write_text(json.dumps(json.loads(description.read_text()), indent=4, sort_keys=True))


def zeroed(values, *spans):
    values = values.copy()
    for span in spans:
        values[span] = 0
    return values


def zipped(path):
    return path.with_name(shutil.make_archive(path, "zip", path).rpartition("/")[2])


LEFT_OUT = {
    "a pause": ("action", zeroed(ramp(24, 3, 1), np.s_[3:13], np.s_[15:22])),
    "a pause of whole chunks": ("action", zeroed(ramp(24, 3, 1), np.s_[4:12])),
    "the start": ("action", zeroed(ramp(24, 3, 1), np.s_[:4])),
    "the end": ("action", zeroed(ramp(22, 3, 1), np.s_[16:])),
    "all steps": ("base_velocity", np.zeros((24, 2))),
    "a flag": ("stage", 1 * (np.arange(24) > 17)),
    "joints at home": ("joints", zeroed(ramp(24, 3, 1), np.s_[:6])),
    "black frames": ("img", zeroed(frames(12), np.s_[:5])),
    "blank texts": ("note", np.array([""] * 9 + ["grasp"] * 3)),
}


@pytest.mark.filterwarnings("ignore:The data type")
@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("case", LEFT_OUT)
def test_chunks_that_zarr_3_leaves_out_are_zeros(case, version, tmp_path):
    key, values = LEFT_OUT[case]
    path = stored(tmp_path, key, values, version)
    assert not all(chunk_file(path, key, place).exists() for place in range(len(values) // 4))
    for form in (path, zipped(path)):
        np.testing.assert_array_equal(read(form, key), values)


@pytest.mark.parametrize("version", [2, 3])
def test_a_chunk_of_some_values_and_another_fill_value(version, tmp_path):
    values = ramp(12, 4, 1)
    values[:, 2:], values[3:9, :2] = np.nan, np.nan
    path = stored(tmp_path, "force", values, version, chunks=(4, 2), fill_value=np.nan)
    np.testing.assert_array_equal(read(path, "force"), values)


def test_an_episode_with_such_chunks_converts(tmp_path):
    stored(tmp_path, "state", ramp(12, 2, 1), 3)
    (episode,) = rd.open_dataset(stored(tmp_path, "action", action := zeroed(ramp(12, 2, 1), np.s_[:8]), 3))
    np.testing.assert_array_equal(episode["action"], action)


def test_shards_and_a_black_first_frame_in_version_3(tmp_path):
    action, film = zeroed(ramp(24, 3, 1), np.s_[2:19]), zeroed(frames(4), 0)
    np.testing.assert_array_equal(read(stored(tmp_path, "action", action, 3, 2, shards=(8, 3)), "action"), action)
    np.testing.assert_array_equal(read(stored(tmp_path, "img", film, 3, 1), "img"), film)


def test_zarr_2_leaves_chunks_out_only_when_it_is_told_to(tmp_path):
    key, values = LEFT_OUT["a pause"]
    as_by_zarr_2(path := stored(tmp_path, key, values), key)
    np.testing.assert_array_equal(read(path, key), values)


@pytest.mark.parametrize(
    ("key", "values", "version", "lost"),
    [
        ("timestamp", 1.7e9 + np.arange(24), 3, [2]),
        ("img", frames(24), 2, [2]),
        ("img", frames(24), 3, [2]),
        ("img", frames(24), 2, range(6)),
        ("robot_eef_pose", ramp(24, 6, 1), 2, [2]),
        ("action", ramp(24, 3, 1), 3, [2]),  # whose folder stays
        ("action", ramp(24, 3, 1), 2, [1, 3]),
    ],
)
def test_a_lost_chunk_is_never_zeros(key, values, version, lost, tmp_path):
    path = stored(tmp_path, key, values, version)
    for place in lost:
        chunk_file(path, key, place).unlink()
    for form in (path, zipped(path)):
        with pytest.raises(BadEpisode, match=rf"data/{key}/\S+ is missing. Copy the buffer again"):
            read(form, key)


@pytest.mark.parametrize("lost", [[1, 3], [4, 5]])
def test_a_copy_of_pictures_that_was_cut_short(lost, tmp_path):
    path = stored(tmp_path, "img", frames(24), 3)
    for place in lost:
        shutil.rmtree(path / f"data/img/c/{place}")
    with pytest.raises(BadEpisode, match="is missing"):
        read(path, "img")


@pytest.mark.parametrize(("key", "values"), [("img", frames(24)), ("state", ramp(24, 3, 1))], ids=["img", "state"])
@pytest.mark.parametrize("lost", [0, 2])
def test_a_sensors_chunk_that_went_with_its_folder_is_lost(key, values, lost, tmp_path):
    path = stored(tmp_path, key, values, 3)
    shutil.rmtree(path / f"data/{key}/c/{lost}")
    with pytest.raises(BadEpisode, match="is missing"):
        read(path, key)


@pytest.mark.parametrize("values", [ramp(24, 3, 1), 1 * (np.arange(24) % 4 == 1)], ids=["commands", "a flag"])
def test_a_chunk_that_zarr_2_would_have_stored_is_lost(values, tmp_path):
    path = stored(tmp_path, "action", values)
    chunk_file(path, "action", 2).unlink()
    as_by_zarr_2(path, "action")
    with pytest.raises(BadEpisode, match="is missing"):
        read(path, "action")


def test_a_writer_that_stores_chunks_of_zeros_has_left_none_out(tmp_path):
    path = stored(tmp_path, "stage", 1 * (np.arange(24) == 9), config={"write_empty_chunks": True})
    chunk_file(path, "stage", 2).unlink()
    with pytest.raises(BadEpisode, match="is missing"):
        read(path, "stage")


def refused_cheaply(path, key, words):
    tracemalloc.start()
    try:
        with pytest.raises(BadEpisode, match=words):
            read(path, key)
        return tracemalloc.get_traced_memory()[1] < BOMB / 2
    finally:
        tracemalloc.stop()


COMPRESSORS = {
    "zlib": numcodecs.Zlib(),
    "gzip": numcodecs.GZip(),
    "bz2": numcodecs.BZ2(),
    "lzma": numcodecs.LZMA(preset=0),
    "zstd": numcodecs.Zstd(),
    "lz4": numcodecs.LZ4(),
    "blosc": numcodecs.Blosc(),
}


@pytest.mark.cases(3)
@pytest.mark.parametrize("name", COMPRESSORS)
@pytest.mark.parametrize("place", ["compressor", "filter", "version 3"])
def test_no_compressor_inflates_past_the_declared_size(name, place, tmp_path):
    codec, values = COMPRESSORS[name], ramp(8, 2, 1)
    settings = {key: value for key, value in codec.get_config().items() if key != "id"}
    options = {
        "compressor": {"compressors": codec},
        "filter": {"filters": [codec], "compressors": None},
        "version 3": {"version": 3, "compressors": {"name": f"numcodecs.{name}", "configuration": settings}},
    }
    path = stored(tmp_path, "state", values, **options[place])
    np.testing.assert_array_equal(read(path, "state"), values)
    chunk_file(path, "state", 1).write_bytes(codec.encode(bytes(BOMB)))
    assert refused_cheaply(path, "state", r"data/state is damaged in rows 4 to 7 .*(the 64 bytes|too small)")


def test_nor_does_one_inside_a_shard(tmp_path):
    path = stored(tmp_path, "state", ramp(4, 2, 1), 3, shards=(4, 2), compressors=GzipCodec())
    bomb = numcodecs.GZip().encode(bytes(BOMB))
    index = numcodecs.CRC32C().encode(struct.pack("<QQ", 0, len(bomb)))
    chunk_file(path, "state", 0).write_bytes(bomb + bytes(index))
    assert refused_cheaply(path, "state", "the 64 bytes")


@pytest.mark.parametrize(
    "options",
    [
        {"filters": [numcodecs.Delta("<i2", astype="<i8"), numcodecs.Shuffle(8), numcodecs.CRC32()]},
        {"filters": [numcodecs.Zlib(0)], "compressors": numcodecs.BZ2(), "order": "F"},
        {"filters": [numcodecs.AsType("<f8", "<i2")], "compressors": numcodecs.Zstd()},
        {"version": 3, "filters": [TransposeCodec(order=(1, 0))], "compressors": [Crc32cCodec(), BloscCodec()]},
        {"version": 3, "shards": (8, 5), "compressors": [ZstdCodec(checksum=True), GzipCodec(), Crc32cCodec()]},
    ],
)
def test_chains_of_codecs_that_make_a_chunk_larger_are_read(options, tmp_path):
    noise = np.random.default_rng(0).integers(-(2**13), 2**13, (18, 5), np.int16)
    np.testing.assert_array_equal(read(stored(tmp_path, "state", noise, **options), "state"), noise)


@pytest.mark.parametrize(
    ("codec", "words"),
    [
        (pictures.Jpeg(level=100), "the 4,608 bytes"),
        (pictures.Jpeg2k(), "the 4,608 bytes"),
        (pictures.Jpegxl(effort=1), "smaller than requested"),
        (pictures.Png(), "smaller than requested"),
        (pictures.Webp(lossless=True), "smaller than requested"),
    ],
    ids=lambda value: getattr(value, "codec_id", ""),
)
def test_no_picture_is_decoded_past_the_declared_size(codec, words, tmp_path):
    pictures.register_codecs([codec.codec_id], verbose=False)
    path = stored(tmp_path, "img", frames(2), rows=1, compressors=codec)
    np.testing.assert_array_equal(read(path, "img"), zarr.open_array(path / "data/img")[:])
    chunk_file(path, "img", 1).write_bytes(codec.encode(np.zeros((320, 480, 3), np.uint8)))
    with pytest.raises(BadEpisode, match=words):
        read(path, "img")


@pytest.mark.parametrize("version", [2, 3])
def test_a_chunk_of_texts_has_as_many_as_it_declares(version, tmp_path):
    texts = np.array(["Pour", "Stir " * 5000], object)
    path = stored(tmp_path, "state", ramp(2, 2, 1), version)
    zarr.open_group(path).create_array("data/task", shape=(2,), dtype=str, compressors=None)[:] = texts
    assert read(path, "task").tolist() == texts.tolist()
    chunk_file(path, "task", 0).write_bytes(struct.pack("<I", BOMB) + bytes(16))
    assert refused_cheaply(path, "task", "texts, where 2 are declared")


def test_a_filter_cannot_widen_each_number_to_a_long_text(tmp_path):
    description = stored(tmp_path, "state", ramp(4, 2, 1)) / "data/state/.zarray"
    filters = [{"id": "astype", "encode_dtype": "<f8", "decode_dtype": "<U100000000"}]
    description.write_text(json.dumps(json.loads(description.read_text()) | {"filters": filters}))
    assert refused_cheaply(tmp_path / "a.zarr", "state", "another type than numbers")


@pytest.mark.cases(1)
@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
@pytest.mark.parametrize(("claimed", "words"), [(BOMB, "would be unzipped to"), (64, "cannot be unzipped")])
def test_nor_is_a_member_of_a_zip_inflated_past_it(method, claimed, words, tmp_path):
    path = stored(tmp_path, "state", ramp(4, 2, 1), compressors=None)
    stored(tmp_path, "action", ramp(4, 2, 5))
    (path / "data/state/0.0").write_bytes(bytes(BOMB))
    with zipfile.ZipFile(tmp_path / "a.zip", "w", method) as archive:
        for file in filter(lambda one: one.is_file(), path.rglob("*")):
            archive.write(file, file.relative_to(path))
        archive.getinfo("data/state/0.0").file_size = claimed
    np.testing.assert_array_equal(read(tmp_path / "a.zip", "action"), ramp(4, 2, 5))
    assert refused_cheaply(tmp_path / "a.zip", "state", words)
