"""HDF5 files as other recorders write them, and files that ask for too much."""

import resource

import h5py
import hdf5plugin
import numpy as np
import pytest

import robo_datasets as rd
from dummy_data.generate import agilex_episode, film, write_hdf5
from tests.support.foreign_lerobot import convert, picture_file, said
from tests.support.helpers import (
    EXPORTS,
    QUICK,
    LeRobot,
    assert_same_film,
    command,
    counts,
    load,
    picture,
    psnr,
    records,
    run,
)

HIGH, EXPORTED = "observations/images/cam_high", "observation.images.cam_high"
FRAMES = film(0, 0, 14, (48, 64))


def recording(tmp_path, **changes):
    return write_hdf5(tmp_path / "raw/a.hdf5", agilex_episode(0) | changes).parent


@pytest.mark.grid
@pytest.mark.parametrize("job", EXPORTS)
@pytest.mark.parametrize("effort", [np.full((14, 14), np.nan), np.zeros((14, 0)), np.zeros(0)], ids=np.shape)
def test_effort_that_the_output_does_not_use_may_be_nan_or_empty(effort, job, tmp_path, out):
    source = recording(tmp_path, **{"observations/effort": effort})
    write_hdf5(source / "b.hdf5", agilex_episode(1))
    assert counts(run(job, source, out)) == (2, 0, 0, 0)
    assert rd.verify(out, against=source, quiet=True).problems == []


def test_nan_in_a_field_that_is_used_still_fails(tmp_path, out):
    source = recording(tmp_path, action=np.full((14, 14), np.nan))
    write_hdf5(source / "b.hdf5", agilex_episode(1))
    assert "action holds NaN" in said(run("lerobot", source, out))


@pytest.mark.cases(1)
@pytest.mark.parametrize("compression", [hdf5plugin.Zstd(), hdf5plugin.Blosc(), hdf5plugin.LZ4()], ids=type)
def test_plug_in_filters(compression, tmp_path, out):
    source = recording(tmp_path, action=None, **{HIGH: None})
    with h5py.File(source / "a.hdf5", "a") as file:
        file.create_dataset(HIGH, data=FRAMES, **compression)
        file.create_dataset("action", data=agilex_episode(0)["action"], **compression)
    result = command("export", "lerobot", source, out, "--workers", 1)  # in a process that has not loaded them
    assert result.returncode == 0, result.stderr
    assert_same_film(LeRobot(out).frames(EXPORTED, 0), FRAMES[3:])


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_a_file_that_the_caller_has_open(mode, tmp_path, out):
    with h5py.File(recording(tmp_path) / "a.hdf5", mode) as file:
        assert counts(run("lerobot", tmp_path / "raw", out)) == (1, 0, 0, 0)
        np.testing.assert_array_equal(LeRobot(out).column("action"), file["action"][3:])


def test_a_webcams_jpegs_with_extraneous_bytes(tmp_path, out):
    files = [bytes(one) for one in agilex_episode(0)[HIGH]]
    padded = [one[:-2] + bytes(range(1, 40)) + one[-2:] for one in files]
    dataset, summary = convert(recording(tmp_path, **{HIGH: np.array(padded)}), out)
    assert not summary.failed
    assert_same_film(dataset.frames(EXPORTED, 0), FRAMES[3:])


def test_grey_rgba_and_float_depth(tmp_path, out):
    depth = np.random.default_rng(0).random((14, 48, 64), np.float32)
    cameras = {"grey": FRAMES[..., 1], "alpha": np.concatenate([FRAMES, FRAMES[..., :1]], axis=3)}
    changes = {f"observations/images/{name}": frames for name, frames in cameras.items()}
    dataset, summary = convert(recording(tmp_path, **changes, **{"observations/images_depth/cam_high": depth}), out)
    np.testing.assert_array_equal(dataset.frames("observation.images.grey", 0), FRAMES[3:, ..., 1])
    np.testing.assert_array_equal(dataset.frames("observation.depth.cam_high_depth", 0), depth[3:])
    assert_same_film(dataset.frames("observation.images.alpha", 0), FRAMES[3:])
    assert "alpha: alpha channel left out" in said(summary)


@pytest.mark.parametrize(("kind", "mode"), [("JPEG", "L"), ("PNG", "P"), ("JPEG", "CMYK")])
def test_images_are_loaded_in_the_declared_shape(kind, mode, tmp_path, out):
    files = np.array([picture_file(frame, kind, mode) for frame in FRAMES])
    source = recording(tmp_path, **{HIGH: files})
    dataset, _ = convert(source, out, images=True, inputs={"jpeg_order": "rgb"})
    shape = np.atleast_3d(picture(dataset.rows[0][EXPORTED]["bytes"])).shape
    assert list(shape) == dataset.features[EXPORTED]["shape"]


def huge_series(file):
    del file["action"]
    file.create_dataset("action", (150_000_000, 14), np.uint8, chunks=(1000, 14))


def huge_instruction(file):
    del file["instruction"]
    file.create_dataset("instruction", (2**31,), np.uint8, chunks=(1000,))


def doubly_linked_groups(file):
    group = file.create_group("maze")
    for _ in range(28):
        group["b"] = inner = group.create_group("a")
        group = inner


@pytest.mark.cases(1)
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (huge_series, "action would take 16800000000 bytes in memory; the limit is"),
        (huge_instruction, "the limit for a text is"),
        (doubly_linked_groups, "links lead to the same groups more than 1,000 times, below maze"),
    ],
)
def test_a_file_past_a_limit_is_refused_within_a_cap_on_memory_and_time(spoil, message, tmp_path, out):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    with h5py.File(recording(tmp_path) / "a.hdf5", "a") as file:
        spoil(file)
    write_hdf5(tmp_path / "raw/b.hdf5", agilex_episode(1))
    result = command("export", "lerobot", tmp_path / "raw", out, "--workers", 1, preexec_fn=cap)
    assert result.returncode == 1 and message in " ".join(result.stderr.split())
    assert len(LeRobot(out).episodes) == 1


NOISE = np.random.default_rng(0).integers(0, 256, FRAMES.shape, np.uint8)


def test_statistics_are_of_the_pictures_before_encoding(tmp_path, out):
    dataset, _ = convert(recording(tmp_path, **{HIGH: NOISE}), out)
    np.testing.assert_allclose(dataset.stats[EXPORTED]["std"], 0.29, atol=0.005)


@pytest.mark.cases(1)
@pytest.mark.parametrize(("chosen", "start"), [(None, b"\x89PNG"), ("png", b"\x89PNG"), ("jpeg", b"\xff\xd8\xff\xe0")])
def test_the_user_may_choose_the_format_of_noisy_pictures(chosen, start, tmp_path):
    source, options = recording(tmp_path, **{HIGH: NOISE}), rd.BuildOptions(picture_format=chosen)
    built = rd.build("agilex", source, data_dir=tmp_path, options=options, run=QUICK)
    (record,) = records(next(built.folder.glob("*.tfrecord-*")))
    assert record["steps/observation/cam_high"][0].startswith(start)
    assert ("less than 40 dB" in said(built)) == (chosen == "jpeg")
    assert psnr(load(built.folder)[0]["steps/observation/cam_high"], NOISE[3:]) > (10 if chosen == "jpeg" else 99)
    assert rd.verify(built.folder, against=source, quiet=True).problems == []


def test_inspect_foresees_a_record_that_is_too_large_and_names_the_way_out(tmp_path, monkeypatch):
    monkeypatch.setattr("robo_datasets.rlds.pictures.MAX_RECORD_BYTES", 120_000)
    source = recording(tmp_path, **{HIGH: NOISE})
    report = rd.inspect(source, run=QUICK)
    assert "--picture-format jpeg" in "".join(map(str, report.problems))
    with pytest.raises(rd.ConversionError, match="--picture-format jpeg"):
        rd.build("agilex", source, data_dir=tmp_path, run=QUICK)
