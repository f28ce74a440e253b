"""Inputs and outputs in a bucket, against an emulator on loopback."""

import gc
import os

import pytest
from etils import epath

import robo_datasets as rd
from dummy_data.generate import agilex_episode, write_hdf5
from robo_datasets.io.storage import stores
from tests.support import bags, folders, hdf5_layouts, replay_buffers
from tests.support.bucket_server import Bucket
from tests.support.helpers import DUMMY, EXPORTS, QUICK, command, counts, files

pytestmark = pytest.mark.grid("job")

SOURCES = {"build": "agilex", "tfrecord": "bridge", "video": "droid", "lerobot": "agilex"}


@pytest.fixture(scope="module")
def server():
    with Bucket() as bucket, pytest.MonkeyPatch.context() as patch:
        patch.setenv("STORAGE_EMULATOR_HOST", bucket.url)
        for name in ("agilex", "bridge", "droid"):
            bucket.upload(DUMMY / name, f"raw data/{name}")
        yield bucket
        assert not bucket.credentials


@pytest.fixture
def bucket(server):
    server.fault, server.served = lambda method, path: None, []
    return server


def run(job, source, out):
    if job == "build":
        return rd.build("agilex", source, data_dir=out, run=QUICK)
    return EXPORTS[job](source, out, run=QUICK)


@pytest.mark.cases(1)
@pytest.mark.parametrize("job", SOURCES)
@pytest.mark.parametrize("refused", ["pack-", "manifest.json", "rewriteTo/b/lab/o/{prefix}/"])
def test_a_job_from_bucket_to_bucket_resumes_to_the_bytes_of_a_local_run(job, refused, bucket, out, tmp_path):
    expected, prefix = run(job, DUMMY / SOURCES[job], out), tmp_path.name
    source, refused = f"gs://lab/raw data/{SOURCES[job]}", refused.format(prefix=prefix)
    if refused == "pack-" and job in ("tfrecord", "video"):
        refused = "DELETE /storage"  # they pack nothing; this cuts a move short between its copy and its deletion
    bucket.fault = lambda method, path: 403 if method != "GET" and refused in f"{method} {path}" else None
    with pytest.raises(rd.ConversionError, match=f"gs://lab/{prefix}/.*Forbidden.*the same command resumes"):
        run(job, source, f"gs://lab/{prefix}")
    assert not [name for name in bucket.files(prefix) if name.endswith(("info.json", "index.json"))]
    bucket.fault = lambda method, path: None
    summary = run(job, epath.Path(source), f"gs://lab/{prefix}/")
    assert (summary.written, summary.reused) == (0, expected.written)
    assert bucket.files(prefix) == files(out)
    assert not [name for name in bucket.files(prefix, state=True) if "staged" in name]


@pytest.mark.extended
def test_the_held_out_episodes_lie_beside_an_out_in_a_bucket(bucket, out, tmp_path):
    inputs, prefix = rd.InputOptions(val_fraction=0.25), tmp_path.name
    for folder in (out, f"gs://lab/{prefix}", f"gs://lab/{prefix}"):
        summary = rd.export_lerobot(DUMMY / "agilex", folder, inputs=inputs, run=QUICK)
    assert counts(summary)[:2] == (0, 3) and bucket.files(prefix) == files(out)
    assert bucket.files(f"{prefix}_val") == files(tmp_path / "out_val") != {}


def test_no_garbage_is_collected_in_another_thread_while_h5py_holds_its_lock(bucket):
    collecting = []
    bucket.fault = lambda _, path: collecting.append(gc.isenabled()) if ".hdf5?alt=media" in path else None
    episode = next(iter(rd.open_dataset("gs://lab/raw data/agilex")))
    assert len(episode) and collecting[-1] is False and gc.isenabled()


@pytest.mark.extended
def test_a_new_recording_is_packed_in_with_the_old_ones(bucket, raw, out):
    bucket.upload(raw / "agilex", "growing")
    run("build", "gs://lab/growing", "gs://lab/tfds")
    rd.export_lerobot("agilex_rdt", "gs://lab/grown", data_dir="gs://lab/tfds", run=QUICK)
    bucket.upload(write_hdf5(raw / "agilex/a/new.hdf5", agilex_episode(7)).parent, "growing/a")
    assert counts(run("build", "gs://lab/growing", "gs://lab/tfds")) == (1, 3, 1, 0)
    assert counts(rd.export_lerobot("agilex_rdt", "gs://lab/grown", data_dir="gs://lab/tfds", run=QUICK)) == (
        1,
        3,
        0,
        0,
    )
    run("lerobot", run("build", raw / "agilex", out / "tfds").folder, out / "lerobot")
    assert bucket.files("tfds") == files(out / "tfds") and bucket.files("grown") == files(out / "lerobot")


@pytest.mark.extended
def test_the_command_outlasts_passing_errors(bucket, out):
    faults = {"prefix=raw": [429], "00001-of-00002?alt=media": ["drop", "drop"], "/upload/": [503]}
    bucket.fault = lambda _, path: next((left.pop() for part, left in faults.items() if part in path and left), None)
    result = command("export", "video", "gs://lab/raw data/droid", "gs://lab/flaky", "--workers", 2, env=os.environ)
    assert result.returncode == 0 and not any(faults.values()), result.stderr
    run("video", DUMMY / "droid", out)
    assert bucket.files("flaky") == files(out)


def test_shards_are_streamed(bucket, out):
    rd.export_video("gs://lab/raw data/droid", out, inputs=rd.InputOptions(limit=1), run=QUICK)
    (shard,) = (DUMMY / "droid").rglob("*00000-of-00002")
    assert 0 < sum(size for path, size in bucket.served if ".tfrecord-" in path) < 0.7 * shard.stat().st_size


def test_a_refusal_says_which_path_and_why(bucket, out):
    bucket.fault = lambda _, path: 403 if "episode_10.hdf5?alt=media" in path else None
    (failure,) = run("tfrecord", "gs://lab/raw data/agilex", out).failed
    assert failure.source == "roll_ball/episode_10.hdf5" and "Forbidden" in failure.reason
    with pytest.raises(rd.ConversionError, match="gs://lab/nothing is neither a folder"):
        run("video", "gs://lab/nothing", out)
    bucket.fault = lambda _, path: 403
    with pytest.raises(rd.ConversionError, match=r"gs://lab/raw data/droid: Forbidden.*not now"):
        run("video", "gs://lab/raw data/droid", out)


@pytest.mark.parametrize(("scheme", "extra"), [("gs", "gcs"), ("s3", "s3"), ("hf", "hub")])
def test_the_missing_extra_is_named(scheme, extra, bucket, out, monkeypatch):
    def no_client(*_, **__):
        raise ImportError(extra)

    monkeypatch.setattr(stores, "_client", stores._client.__wrapped__)
    monkeypatch.setattr("fsspec.filesystem", no_client)
    with pytest.raises(rd.ConversionError, match=rf"pip install '\.\[{extra}\]'"):
        run("video", f"{scheme}://lab/raw data/droid", out)


@pytest.mark.cases(1)
@pytest.mark.parametrize("sample", [hdf5_layouts.sample, replay_buffers.sample, bags.sample])
def test_a_general_format_in_a_bucket_gives_the_same_result(sample, bucket, out, tmp_path):
    bucket.upload(local := sample(tmp_path), tmp_path.name)
    expected = rd.export_lerobot(local, tmp_path / "local", run=QUICK)
    assert counts(rd.export_lerobot(f"gs://lab/{tmp_path.name}", out, run=QUICK)) == counts(expected)
    assert files(out) == files(tmp_path / "local")


@pytest.mark.extended
@pytest.mark.parametrize("version", ["v3.0", "v2.1"])
def test_a_lerobot_dataset_in_a_bucket_gives_the_same_result(version, bucket, out, tmp_path):
    url, local = f"gs://lab/{tmp_path.name}", tmp_path / "local"
    for place in (url, local):
        rd.export_lerobot(DUMMY / "agilex", place, options=rd.LeRobotOptions(format_version=version), run=QUICK)
    expected = rd.export_lerobot(local, tmp_path / "expected", run=QUICK)
    summary = rd.export_lerobot(url, out, run=QUICK)
    assert (counts(summary), summary.warnings) == (counts(expected), expected.warnings)
    assert files(out) == files(tmp_path / "expected")


@pytest.mark.parametrize("job", SOURCES)
def test_a_result_in_a_bucket_is_verified(job, bucket, tmp_path):
    source = f"gs://lab/raw data/{SOURCES[job]}"
    summary = run(job, source, f"gs://lab/{tmp_path.name}")
    report = rd.verify(str(summary.folder), against=source, run=QUICK)
    assert report.compared == summary.written and not report.problems


def test_a_folder_of_files_in_a_bucket_gives_the_bytes_of_a_local_one(bucket, out, tmp_path):
    local = folders.sample(tmp_path)
    for home in local.glob("episode_*"):
        steps = len(list(home.glob("top/*")))
        folders.write_video(home / "wrist.mp4", steps)
        folders.write_log(home / "log.csv", steps)
    bucket.upload(local, "folders")
    assert rd.export_lerobot("gs://lab/folders", out, run=QUICK).written == 3
    expected = rd.export_lerobot(local, tmp_path / "local", run=QUICK).folder
    assert files(out) == files(expected)
