"""Inputs and outputs in S3, through s3fs, against moto on loopback."""

import json
import os

import boto3
import pytest
from moto.server import ThreadedMotoServer

import robo_datasets as rd
from tests.support.helpers import DUMMY, EXPORTS, QUICK, command, counts, files, is_state, record, without_record


@pytest.fixture(scope="module")
def bucket():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "*",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in settings.items():
            patch.setenv(name, value)
        bucket = boto3.resource("s3").create_bucket(Bucket="lab", ACL="public-read")
        for name in ("agilex", "bridge", "droid"):
            upload(bucket, DUMMY / name, f"raw data/{name}")
        yield bucket
    server.stop()


def upload(bucket, folder, prefix):
    for name, content in files(folder).items():
        bucket.put_object(Key=f"{prefix}/{name}", Body=content, ACL="public-read")


def stored(bucket, prefix):
    found = (one for one in bucket.objects.filter(Prefix=f"{prefix}/") if not is_state(one.key))
    return without_record({one.key.removeprefix(f"{prefix}/"): one.get()["Body"].read() for one in found})


@pytest.mark.cases(1)
@pytest.mark.parametrize(("job", "source"), [("tfrecord", "bridge"), ("video", "droid"), ("lerobot", "agilex")])
def test_an_export_from_bucket_to_bucket_has_the_bytes_of_a_local_run(job, source, bucket, out):
    expected, paths = EXPORTS[job](DUMMY / source, out, run=QUICK), (f"s3://lab/raw data/{source}", f"s3://lab/{job}")
    assert counts(EXPORTS[job](*paths, run=QUICK)) == counts(expected)
    assert stored(bucket, job) == files(out)
    assert counts(EXPORTS[job](*paths, run=QUICK))[:2] == (0, expected.written)
    report = rd.verify(paths[1], against=paths[0], run=QUICK)
    assert report.compared == expected.written and not report.problems


@pytest.mark.extended
def test_a_build_by_the_command_and_an_export_of_it(bucket, out):
    result = command("build", "agilex", "s3://lab/raw data/agilex", "--data-dir", "s3://lab/tfds", "--workers", 2)
    assert result.returncode == 0, result.stderr
    local = rd.build("agilex", DUMMY / "agilex", data_dir=out / "tfds", run=QUICK)
    assert stored(bucket, "tfds") == files(out / "tfds")
    rd.export_lerobot("agilex_rdt", out / "remote", data_dir="s3://lab/tfds", run=QUICK)
    rd.export_lerobot(local.folder, out / "local", run=QUICK)
    assert files(out / "remote") == files(out / "local")


def test_a_recording_that_changes_but_keeps_its_size_is_converted_again(bucket, tmp_path, out):
    upload(bucket, record(tmp_path / "a", 1, instruction="Push"), "changing")
    rd.export_lerobot("s3://lab/changing", out, run=QUICK)
    upload(bucket, record(tmp_path / "b", 1, instruction="Pull"), "changing")
    assert list(map(len, files(tmp_path / "a").values())) == list(map(len, files(tmp_path / "b").values()))
    assert rd.export_lerobot("s3://lab/changing", out, run=QUICK).written == 1
    assert [one.task for one in rd.open_dataset(out)] == ["Pull"]


@pytest.mark.extended
def test_without_credentials_the_way_to_a_public_bucket_is_named(bucket, out):
    environment = {name: value for name, value in os.environ.items() if "ACCESS_KEY" not in name}
    arguments = ("export", "video", "s3://lab/raw data/droid", out, "--workers", 1, "--json")
    refused = command(*arguments, env=environment)
    assert refused.returncode == 2 and "s3://lab/raw data/droid: found no AWS credentials" in refused.stderr
    assert json.loads(command(*arguments, env=environment | {"FSSPEC_S3_ANON": "1"}).stdout)["written"] > 0


def test_a_bucket_that_is_not_there(bucket, out):
    with pytest.raises(rd.ConversionError, match="s3://other/droid is neither a folder"):
        rd.export_video("s3://other/droid", out, run=QUICK)
    with pytest.raises(rd.ConversionError, match=r"s3://other/out/.*No such object or bucket"):
        rd.export_video(DUMMY / "droid", "s3://other/out", run=QUICK)
