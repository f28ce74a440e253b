"""BridgeData files, as they occur and as they break."""

import os
import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.lib import format as npy

import robo_datasets as rd
from dummy_data.generate import bridge_trajectory, film, write_npy
from tests.support.helpers import QUICK, LeRobot, counts, files, load, records, tensors
from tests.support.recordings import changed


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "recordings"


def build(folder, **inputs):
    return rd.build("bridge", folder, data_dir=folder.parent / "data", inputs=rd.InputOptions(**inputs), run=QUICK)


def write_pickle(path, data, count=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        npy.write_array_header_1_0(file, {"descr": "|O", "fortran_order": False, "shape": (count,)})
        file.write(data)


def test_built_episode_is_the_recording_without_loss(built):
    folder = built / "bridge_numpy/default/1.0.0"
    episodes, source = load(folder), bridge_trajectory(2, 5)
    assert [episode["episode_metadata/trajectory_index"] for episode in episodes] == [0, 1, 2, 0]
    assert [episode["steps/language_instruction"][0] for episode in episodes[:2]] == [b"put ball 0 in the pot", b""]
    assert list(episodes[2]["episode_metadata/captions"]) == [b"put ball 2 in the pot", b"move the ball"]
    for key, dtype in (("images0", "u1"), ("state", "f4"), ("qpos", "f4"), ("eef_transform", "f4")):
        expected = np.array([observation[key] for observation in source["observations"]], dtype)
        np.testing.assert_array_equal(episodes[2][f"steps/observation/{key}"], expected, strict=True)
    np.testing.assert_array_equal(episodes[2]["steps/action"], np.float32(source["actions"]), strict=True)
    assert load(folder, "val")[0]["episode_metadata/file_path"] == b"lab/kitchen/put_ball/00/val/out.npy"


def test_files_are_found_at_any_depth(folder):
    for name in ("train", "a/b/c/d/e/f/g/val", "a/train", "a/test"):
        write_npy(folder / name / "out.npy", [bridge_trajectory(0)])
    (folder / "val").mkdir()
    write_npy(folder / "val/out.npy", [])
    summary = build(folder)
    assert (len(load(summary.folder)), len(load(summary.folder, "val"))) == (2, 1)
    assert summary.filtered == {"not in a train or val folder": 1} and not summary.failed


def test_upstream_files_have_no_joints_and_rdt_gets_zeros(folder, out):
    write_npy(folder / "train/out.npy", [changed(0, drop=("qpos", "eef_transform"))])
    summary = build(folder)
    assert not summary.warnings and "steps/observation/qpos" not in load(summary.folder)[0]
    summary = rd.export_tfrecord(folder, out, run=QUICK)
    assert summary.warnings == {"qpos filled with zeros": 1, "eef_transform filled with zeros": 1}
    steps = records(out / "train/out_0.tfrecord")
    np.testing.assert_array_equal(tensors(steps, "observations/qpos", "float32"), np.zeros((6, 1, 6)))


def test_cameras_that_only_some_trajectories_have(folder, out):
    extra = film(0, 1, 6, (20, 24))
    write_npy(folder / "train/out.npy", [bridge_trajectory(0), changed(1, images1=extra), bridge_trajectory(2)])
    summary = build(folder)
    without, having, _ = load(summary.folder)
    assert summary.warnings == {"images1 filled with black": 2}
    np.testing.assert_array_equal(having["steps/observation/images1"], extra)
    assert not without["steps/observation/images1"].any()
    assert list(without["episode_metadata/filled"]) == [b"observation/images1"]

    rd.export_tfrecord(summary.folder, out / "records", run=QUICK)
    assert "observations/images1" not in records(out / "records/train/out_0.tfrecord")[0]
    steps = records(out / "records/train/out_1.tfrecord")
    np.testing.assert_array_equal(tensors(steps, "observations/images1", "uint8")[:, 0], extra)
    assert rd.export_lerobot(summary.folder, out / "all", run=QUICK).warnings == summary.warnings
    assert not rd.export_lerobot(folder, out / "one", inputs=rd.InputOptions(cameras="images0"), run=QUICK).warnings
    assert "observation.images.images1" not in LeRobot(out / "one").features


@pytest.mark.parametrize(
    ("language", "expected"),
    [
        ([], ""),
        ([" ", "\n"], ""),
        (["", " ", "wipe", "mop"], "wipe"),
        ("wipe", "wipe"),
        ("\nwipe\r\nmop\n", "wipe"),
        ([b"wipe"], "wipe"),
        (np.array(["", "wipe"]), "wipe"),
        ([np.str_(""), np.str_("wipe")], "wipe"),
        ("absent", ""),
    ],
)
def test_language_is_the_first_line_that_is_not_blank(language, expected, folder, out):
    trajectory = bridge_trajectory(0, language=language)
    if isinstance(language, str) and language == "absent":
        del trajectory["language"]
    write_npy(folder / "train/out.npy", [trajectory])
    rd.export_tfrecord(folder, out, run=QUICK)
    assert records(out / "train/out_0.tfrecord")[0]["language"] == [expected.encode()]


def test_require_language(raw):
    assert build(raw / "bridge", require_language=True).filtered == {"no language": 1}


def test_pickles_of_numpy_1_and_2_are_read_alike(folder, out):
    newer = pickle.dumps(np.array([bridge_trajectory(0)]), protocol=3).replace(b"numpy.core", b"numpy._core")
    write_pickle(folder / "two/train/out.npy", newer)
    write_pickle(folder / "one/train/out.npy", newer.replace(b"numpy._core", b"numpy.core"))
    assert counts(rd.export_tfrecord(folder, out, run=QUICK)) == (2, 0, 0, 0)
    assert len(set(files(out).values())) == 1


class Reduced:
    def __init__(self, *reduction):
        self.reduction = reduction

    def __reduce__(self):
        return self.reduction


def test_a_pickle_that_asks_for_more_is_refused_and_not_run(folder, out, tmp_path):
    reconstruct, arguments, _ = np.zeros(1).__reduce__()
    object_type = np.dtype(object)
    refused = {
        "asks for posix.mkdir": Reduced(os.mkdir, (str(tmp_path / "ran"),)),
        "asks for numpy.load": Reduced(np.load, ("x",)),
        "is cut short or damaged": Reduced(np.ndarray, ((1,), object_type, b"AAAAAAAA")),
        "does not match its data": Reduced(reconstruct, arguments, (1, (1,), object_type, False, b"AAAAAAAA")),
        "an array of shape (9,) does not": Reduced(reconstruct, arguments, (1, (9,), object_type, False, [1])),
    }
    for index, value in enumerate(refused.values()):
        write_pickle(folder / f"{index}/train/out.npy", pickle.dumps(value, protocol=3))
    write_npy(folder / "good/train/out.npy", [bridge_trajectory(0)])
    summary = rd.export_tfrecord(folder, out, run=QUICK)
    assert summary.written == 1 and not (tmp_path / "ran").exists()
    for failure, cause in zip(summary.failed, refused, strict=True):
        assert cause in failure.reason


@pytest.mark.parametrize(
    "claim", [b"Nr\xff\xff\xff\x0f.", b"\x96" + (1 << 32).to_bytes(8, "little")], ids=["memo", "buffer"]
)
def test_a_few_bytes_cannot_claim_gigabytes(claim, folder, out):
    write_pickle(folder / "train/out.npy", b"\x80\x05" + claim)
    tracemalloc.start()
    with pytest.raises(rd.ConversionError, match="1 failed"):
        rd.export_tfrecord(folder, out, run=QUICK)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50 << 20


def test_a_broken_trajectory_costs_only_itself(folder):
    states = np.zeros((6, 7))
    states[4, 2] = np.nan
    frames = list(film(0, 0, 6, (32, 32)))
    broken = {
        "observations/state holds NaN at step 4": changed(0, state=states),
        "actions has 2 steps; expected 6": bridge_trajectory(0) | {"actions": [np.zeros(7)] * 2},
        "observations has no steps": bridge_trajectory(0) | {"actions": [], "observations": []},
        "observations/images0 is missing at step 0": changed(0, drop=("images0",)),
        "observations/images0: frame 5 is uint8 (8, 32, 3)": changed(0, images0=[*frames[:5], frames[5][:8]]),
        "observations/images0: frame 0 is float64": changed(0, images0=np.zeros((6, 32, 32, 3))),
        "observations/qpos is not numbers of one shape": changed(0, qpos=[np.zeros(n + 1) for n in range(6)]),
        "images0 is 16x16x3 uint8 where most episodes have 32x32x3": bridge_trajectory(0, size=(16, 16)),
        "language is [5]; expected lines": bridge_trajectory(0, language=[5]),
        "is a NoneType; expected a dictionary": None,
    }
    write_npy(folder / "train/out.npy", [*broken.values(), bridge_trajectory(1), bridge_trajectory(2)])
    summary = build(folder)
    assert counts(summary) == (2, 0, 0, len(broken))
    for index, (failure, cause) in enumerate(zip(summary.failed, broken, strict=True)):
        assert failure.source == "train/out.npy" and failure.reason.startswith(f"trajectory {index}: {cause}")


def test_a_broken_file_fails_each_of_its_episodes(raw, out):
    path = raw / "bridge/lab/kitchen/put_ball/00/train/out.npy"
    path.write_bytes(path.read_bytes()[:30_000])
    (raw / "bridge/lab/kitchen/put_ball/01/val/out.npy").write_text("junk")
    summary = rd.export_tfrecord(raw / "bridge", out, run=QUICK)
    assert counts(summary) == (2, 0, 0, 4)
    assert "is cut short or damaged" in summary.failed[0].reason and "is not a NumPy file" in summary.failed[3].reason
