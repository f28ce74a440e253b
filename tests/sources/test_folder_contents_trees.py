"""JSON, pickles, npy and npz: as one file for an episode, and as one for each step."""

import codecs
import collections
import datetime
import io
import json
import os
import pickle
import tracemalloc
import zipfile
from contextlib import contextmanager

import fsspec
import numpy as np
import pytest
from numpy.lib import format as npy

from dummy_data.generate import film, jpeg
from robo_datasets.errors import BadEpisode
from robo_datasets.io.storage.paths import as_path
from robo_datasets.sources.series.folder.contents.reading import contents_of, contents_of_steps, is_one_step, tree_of

PICTURES = np.random.default_rng(0).integers(0, 256, (3, 24, 32, 3), np.uint8)
FILES = [jpeg(frame) for frame in film(0, 0, 3, (16, 16))]


@pytest.fixture
def save(tmp_path):
    def save(name, value):
        path = tmp_path / name
        if isinstance(value, bytes):
            path.write_bytes(value)
        elif path.suffix == ".json":
            path.write_text(json.dumps(value))
        elif path.suffix == ".jsonl":
            path.write_text("".join(json.dumps(record) + "\n" for record in value))
        elif path.suffix == ".npz":
            np.savez_compressed(path, **value)
        elif path.suffix == ".npy":
            np.save(path, value)
        else:
            path.write_bytes(pickle.dumps(value))
        return path

    return save


def values(contents):
    return {key: array.read().tolist() for key, array in contents.arrays.items()}


@contextmanager
def memory_below(limit):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < limit
    finally:
        tracemalloc.stop()


class Reduced:
    def __init__(self, *reduction):
        self.reduction = reduction

    def __reduce__(self):
        return self.reduction


@pytest.mark.parametrize("name", ["take.json", "take.pkl", "take.npy"])
def test_records_give_an_array_for_each_leaf(save, name):
    records = [
        {
            "ns": 1700000000123456789 + step,
            "arm": {"qpos": [step, 0.5], "qvel": []},
            "depth": None,
            "file": f"{step}.jpg",
        }
        | {"hands": [{"open": True}, {"open": False}], "ragged": [0] * (step + 1)}
        | ({} if step else {"once": 1})
        for step in range(2)
    ]
    contents = contents_of(save(name, {"info": {"fps": 30}, "text": {"goal": "pour"}, "data": records}))
    assert values(contents) == {
        "data/ns": [1700000000123456789, 1700000000123456790],
        "data/arm/qpos": [[0, 0.5], [1, 0.5]],
        "data/file": ["0.jpg", "1.jpg"],
        "data/hands/0/open": [True, True],
        "data/hands/1/open": [False, False],
    }
    assert contents.values == {"info/fps": 30, "text/goal": "pour"}
    assert contents.unreadable == {
        "data/ragged": "holds int64 of shape (2,) at step 1, where the first step has int64 of shape (1,)",
        "data/once": "has no value at step 1",
    }


@pytest.mark.parametrize(
    ("name", "tree", "expected"),
    [
        ("a.json", [[1, 2], [3, 4.5]], {"": [[1, 2], [3, 4.5]]}),
        ("a.json", {"t": [0, 1], "q": [[1], [2]]}, {"t": [0, 1], "q": [[1], [2]]}),
        ("a.json", {str(step): {"x": step} for step in reversed(range(11))}, {"x": list(range(11))}),
        ("a.json", {"0": {"x": 5}, "2": {"x": 6}}, {"x": [5, 6], "keys": [0, 2]}),
        ("a.json", {"2345": [1, 2], "1234": [3, 4]}, {"2345": [1, 2], "1234": [3, 4]}),
        ("a.json", [[0.5, "0.jpg"], [1.5, "1.jpg"]], {"0": [0.5, 1.5], "1": ["0.jpg", "1.jpg"]}),
        ("a.json", {"x": ["0.5", "1"], "id": ["001", "002"]}, {"x": [0.5, 1], "id": ["001", "002"]}),
        ("a.json", ["1700000000123456789"], {"": [1700000000123456789]}),
        ("a.json", [1, 2**63 + 1], {"": [1, 2**63 + 1]}),
        ("a.json", b'{"x": 1}\n{"x": 2}', {"x": [1, 2]}),
        ("a.jsonl", [{"t": "1970-01-01T00:00:02Z"}], {"t": [2]}),
        ("a.jsonl", [[{"x": 1}, {"x": 2}]], {"x": [1, 2]}),
        ("a.NDJSON", '{"x": 1}\r\n\r\n{"x": 2.5}\r\n'.encode("utf-16"), {"x": [1, 2.5]}),
        ("policy_out.pkl", [np.zeros(2), np.ones(2)], {"": [[0, 0], [1, 1]]}),
        ("policy_out.pkl", [{"actions": np.ones(1), "type": "VR"}] * 2, {"actions": [[1], [1]], "type": ["VR", "VR"]}),
        ("obs_dict.pkl", {"qpos": np.eye(2), "stamp": [0.5, 1]}, {"qpos": [[1, 0], [0, 1]], "stamp": [0.5, 1]}),
        ("a.pkl", (np.zeros((2, 1)), np.ones(2)), {"0": [[0], [0]], "1": [1, 1]}),
        ("a.pkl", [([1, 2], [3], 0.5)] * 2, {"0": [[1, 2]] * 2, "1": [[3]] * 2, "2": [0.5] * 2}),
        ("a.pkl", pickle.dumps({"x": 1}) + pickle.dumps({"x": 2}), {"x": [1, 2]}),
        ("a.pkl", pickle.dumps([1, 2]) + pickle.dumps([3, 4]), {"": [[1, 2], [3, 4]]}),
        ("a.npy", np.array([{"x": 1}, {"x": 2}]), {"x": [1, 2]}),
        ("a.npy", np.array([(1, 2.5)], [("t", "i8"), ("x", "f4")]), {"t": [1], "x": [2.5]}),
        ("a.npy", np.array([1500], "M8[ms]"), {"": [1.5]}),
        ("a.npz", {"names": ["a", "b"], "o": {"x": [1, 2]}}, {"names": ["a", "b"], "o/x": [1, 2]}),
    ],
)
def test_shapes_of_files(save, name, tree, expected):
    contents = contents_of(save(name, tree))
    assert values(contents) == expected and not contents.unreadable


@pytest.mark.parametrize("steps", [[1, "2"], [[1, 2], [3, None]], [1, [2]], [1, 10**30]])
def test_a_series_of_mixed_values_names_the_step(save, steps):
    contents = contents_of(save("a.json", {"x": steps}))
    assert not contents.arrays and "at step 1" in contents.unreadable["x"]


@pytest.mark.parametrize(
    ("name", "tree"),
    [
        ("a.pkl", {"top": FILES}),
        ("a.pkl", [{"top": np.frombuffer(file, np.uint8)[:, None]} for file in FILES]),
        ("a.pkl", b"".join(pickle.dumps({"top": file}) for file in FILES)),
        ("a.npz", {"top": np.array(FILES)}),
        ("a.npz", {"top": np.array(FILES, "S20000")}),
        ("a.npz", {"top": np.array(FILES, object)}),
    ],
    ids=range(6),
)
def test_picture_files(save, name, tree):
    top = contents_of(save(name, tree)).arrays["top"]
    assert top.holds_files and top.shape == (3,)
    assert list(top.rows(range(1, 3))) == FILES[1:] and top.read().tolist() == FILES


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_pickles_as_recorders_write_them(save, protocol):
    cube = np.arange(24.0).reshape(2, 3, 4)
    arrays = {"c": cube, "f": np.asfortranarray(cube), "k": cube.transpose(1, 0, 2), "big": cube.astype(">f4")}
    arrays |= {"strided": cube[:, ::2], "empty": np.zeros((0, 3)), "texts": np.array(["é", "bc"])}
    plain = {
        "ordered": collections.OrderedDict(a=(1, 2)),
        "default": collections.defaultdict(list, a=[np.float32(0.5), np.bool_(True), np.str_("")]),
        "sets": [{1}, frozenset("a")],
        "bytes": [b"", b"\xff\0", bytearray(b"\xfe")],
        "times": [datetime.datetime(2024, 1, 2, tzinfo=datetime.UTC), datetime.date(2024, 1, 2), datetime.timedelta(1)],
    }
    data = pickle.dumps((arrays, plain, collections.deque([1, 2], 5)), protocol)
    for written in (data, data.replace(b"numpy._core", b"numpy.core") if protocol < 4 else data):
        found_arrays, found_plain, queue = tree_of(save("a.pickle", written))
        assert found_plain == plain and queue == [1, 2]
        for key, array in arrays.items():
            np.testing.assert_array_equal(found_arrays[key], array)


def test_a_pickle_of_python_2(save):
    data = (
        b"\x80\x02}U\x01qcnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R(K\x01K\x02\x85"
        b"cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb\x89U\x02\xff\x80tbs."
    )
    assert values(contents_of(save("a.pkl", data))) == {"q": [255, 128]}


@pytest.mark.parametrize("name", ["a.pkl", "a.npy"])
def test_a_pickle_that_asks_for_more_is_not_run(save, tmp_path, name):
    with pytest.raises(BadEpisode, match=r"asks for posix\.mkdir"):
        contents_of(save(name, {"x": Reduced(os.mkdir, (str(tmp_path / "ran"),))}))
    assert not (tmp_path / "ran").exists()


def test_a_refused_member_of_an_npz_file_costs_only_itself(save):
    contents = contents_of(save("a.npz", {"x": [1, 2], "rate": 30, "task": "pour", "odd": {"a": range(3)}}))
    assert values(contents) == {"x": [1, 2]} and contents.values == {"rate": 30, "task": "pour"}
    assert "asks for builtins.range" in contents.unreadable["odd"]


def doubled(times):
    nested = [0]
    for _ in range(times):
        nested = [nested, nested]
    return nested


def header(shape, descr="<f8"):
    file = io.BytesIO()
    npy.write_array_header_1_0(file, {"descr": descr, "fortran_order": False, "shape": shape})
    return file.getvalue()


def zipped(data, method=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        archive.writestr("x.npy", data)
    return file.getvalue()


FAULTS = {
    "bytearray": ("a.pkl", lambda: pickle.dumps(Reduced(bytearray, (2**31,))), "damaged"),
    "long value": ("a.pkl", lambda: b"\x80\x04B\xff\xff\xff\xff.", "ends within a value"),
    "copies": ("a.pkl", lambda: [Reduced(codecs.encode, ("a" * 4000, "latin1")) for _ in range(999)], "more memory"),
    "other codec": ("a.pkl", lambda: Reduced(codecs.encode, ("a", "rot13")), "damaged"),
    "shared lists": ("a.pkl", lambda: doubled(30), "values in lists"),
    "circle": ("a.pkl", lambda: b"\x80\x02]q\0h\0a.", "nested more than"),
    "torn": ("a.pkl", lambda: pickle.dumps([1]) + pickle.dumps([2])[:-2], "cut short"),
    "empty": ("a.pkl", lambda: b"", "is empty"),
    "forged shape": ("a.npy", lambda: header((2**27,)), "too few"),
    "forged header": ("a.npy", lambda: b"\x93NUMPY\x02\0\xff\xff\xff\xff", "not a NumPy file"),
    "pointer": ("a.npz", lambda: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    "bzip2": ("a.npz", lambda: zipped(header((1,)) + bytes(8), zipfile.ZIP_BZIP2), "NumPy never uses"),
    "torn JSON": ("a.jsonl", lambda: b'{"x": 1}\n{"x": ', "line 2"),
    "deep JSON": ("a.json", lambda: b"[" * 100_000, "nested too deeply"),
    "same path": ("a.json", lambda: {"a/b": 1, "a": {"b": 2}}, "both named a/b"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_forged_or_damaged_file_is_refused_without_memory(save, fault):
    name, make, cause = FAULTS[fault]
    path = save(name, make())
    with memory_below(2 << 20), pytest.raises(BadEpisode, match=cause):
        contents_of(path)


@pytest.mark.parametrize("start", [header((1,), "|O"), header((1,), "|S20000000"), header((2**27,))], ids=range(3))
def test_a_zip_bomb_asks_for_no_memory(save, start):
    path = save("a.npz", zipped(start + b"N" * 20_000_000))
    with memory_below(2 << 20):
        assert list(contents_of(path).unreadable) == ["x"]


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.pkl"])
def test_pictures_are_never_all_in_memory(save, name):
    pictures = np.arange(100, dtype=np.uint8)[:, None, None, None] + np.zeros((200, 200, 3), np.uint8)
    stored = {"a.npy": pictures, "a.npz": {"top": pictures}, "a.pkl": b"".join(map(pickle.dumps, pictures))}
    path = save(name, stored[name])
    with memory_below(3 << 20):
        (array,) = contents_of(path).arrays.values()
        assert [int(picture.mean()) for picture in array.rows(range(1, 100, 2))] == list(range(1, 100, 2))
    assert (array.shape, array.dtype) == (pictures.shape, np.uint8)


@pytest.mark.parametrize("order", ["C", "F"])
def test_large_arrays_in_either_order(save, order):
    depth = np.arange(4 * 40 * 50, dtype=">u2").reshape(4, 40, 50).copy(order)
    array = contents_of(save("a.npy", depth)).arrays[""]
    np.testing.assert_array_equal(array.read(), depth.astype("u2"), strict=True)
    np.testing.assert_array_equal(list(array.rows(range(1, 4, 2))), depth[1::2])


@pytest.mark.parametrize("suffix", ["pkl", "npz", "npy"])
def test_a_file_for_each_step(save, suffix):
    paths = [
        save(f"{step}.{suffix}", {"q": np.array([step / 2 or 0]), "ns": 2**60 + step, "task": "pour", "top": picture})
        for step, picture in enumerate(PICTURES)
    ]
    contents = contents_of_steps(paths)
    assert values(contents) == {
        "q": [[0], [0.5], [1]],
        "ns": [2**60, 2**60 + 1, 2**60 + 2],
        "task": ["pour"] * 3,
        "top": PICTURES.tolist(),
    }
    assert all((one.dtype, one.shape) == (one.read().dtype, one.read().shape) for one in contents.arrays.values())


def test_step_files_are_read_late_and_once(save):
    paths = [save(f"{step}.json", {"a": step, "b": [step, 1]}) for step in range(3)]
    contents = contents_of_steps(paths)
    save("2.json", {"a": 7, "b": [8, 9]})
    assert contents.arrays["a"].read().tolist() == [0, 1, 7]
    paths[1].unlink()
    assert contents.arrays["b"].read().tolist() == [[0, 1], [1, 1], [8, 9]]


def test_a_step_that_differs_fails_its_key_and_names_its_file(save):
    first = {"good": 1, "lost": 1, "wide": [1], "top": PICTURES[0]}
    paths = [save("0.pkl", first), save("1.pkl", {"good": 2, "wide": [1, 2], "top": PICTURES[0, :9]})]
    arrays = contents_of_steps(paths).arrays
    assert arrays["good"].read().tolist() == [1, 2]
    for key in ("lost", "wide", "top"):
        with pytest.raises(BadEpisode, match=r"in 1\.pkl"):
            arrays[key].read()
    with pytest.raises(BadEpisode, match=r"has a file, 2\.pkl, that is empty"):
        contents_of_steps([*paths, save("2.pkl", b"")]).arrays["good"].read()


def test_a_text_file_for_each_step(save):
    rows = contents_of_steps([save("0.csv", b"x,y\n0,1.5\n"), save("1.csv", b"x,y\n0.5,2\n")])
    assert values(rows) == {"": [[0, 1.5], [0.5, 2]], "x": [0, 0.5], "y": [1.5, 2]}
    assert rows.arrays[""].axes == ("x", "y") and rows.arrays["x"].is_part
    with pytest.raises(BadEpisode, match="has the columns y, x"):
        contents_of_steps([save("0.csv", b"x,y\n0,1\n"), save("1.csv", b"y,x\n0,1\n")]).arrays[""].read()
    assert values(contents_of_steps([save("0.txt", b"1 0\n0 1\n")] * 2)) == {"": [[[1, 0], [0, 1]]] * 2}


@pytest.mark.parametrize(
    ("name", "tree", "expected"),
    [
        ("1.json", {"position": [0] * 7, "velocity": [0] * 7, "effort": [0] * 7}, True),
        ("1.json", {"x": 1, "y": 2}, True),
        ("1.json", {"joints": [0] * 7, "pose": [0] * 6, "objects": [{"x": 1}, {"x": 2}]}, True),
        ("1.pkl", {"q": np.zeros(7), "rgb": PICTURES[0], "depth": np.zeros((24, 32, 1), "u2"), "m": np.eye(4)}, True),
        ("1.npz", {"actions": np.zeros(7), "depth_a": np.zeros((84, 84)), "rgb": np.zeros((84, 84, 3), "u1")}, True),
        ("1.npz", {"cloud": np.zeros((1024, 3)), "joints": np.zeros(7)}, True),
        ("1.npy", np.zeros(7), True),
        ("1.npy", np.eye(4), True),
        ("1.npy", PICTURES[0], True),
        ("1.npy", np.zeros((480, 640), "f4"), True),
        ("1.txt", b"1 2 3\n", True),
        ("1.txt", b"1 2 3\n4 5 6\n", False),
        ("1.json", [{"x": 1}, {"x": 2}], False),
        ("1.json", {"goal": "pour", "data": [{"x": 1}, {"x": 2}]}, False),
        ("1.json", {"t": [0, 1, 2], "x": [0, 1, 2]}, False),
        ("1.json", {"x": [0] * 100, "y": [0] * 100}, False),
        ("1.npz", {"actions": np.zeros((9, 7)), "obs": np.zeros((10, 3)), "goal": np.zeros(3)}, False),
        ("1.npz", {"q": np.zeros((3, 7)), "rgb": PICTURES}, False),
        ("1.npz", {"q": np.zeros((4, 4)), "rgb": np.zeros((4, 8, 8, 3), "u1"), "action": np.zeros((4, 4))}, False),
        ("1.npy", np.zeros((50, 7)), False),
        ("1.npy", np.zeros((50, 4, 4)), False),
        ("1.npy", PICTURES, False),
    ],
)
def test_one_step_or_an_episode(save, name, tree, expected):
    assert is_one_step(save(name, tree)) == expected


def test_files_in_a_bucket(save, tmp_path):
    paths = [save("a.npz", {"top": np.tile(PICTURES, (3, 1, 1, 1))}), save("a.pkl", [1, 2]), save("a.csv", b"x\n1\n")]
    for path in paths:
        url = f"memory://{tmp_path.name}/{path.name}"
        fsspec.filesystem("memory").pipe_file(url, path.read_bytes())
        assert values(contents_of(as_path(url))) == values(contents_of(path)) != {}
