"""What somebody has changed in an output is never undone, and what is merely cut short is made again."""

import os
import re
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import robo_datasets as rd
from dummy_data.generate import SIDECAR
from tests.support.helpers import APPEND, JOBS, OVERWRITE, QUICK, files, record, records, run, seeds_in

pytestmark = pytest.mark.grid("job")

V21 = rd.LeRobotOptions(format_version="v2.1")


@pytest.fixture
def source(tmp_path):
    folder = record(tmp_path / "raw", 0, 1)
    (folder / SIDECAR).write_text('{"instruction": "Roll ball 0 to the right."}')
    return folder


def convert(job, source, out, options=QUICK):
    if job == "v2.1":
        return rd.export_lerobot(source, out, options=V21, run=options)
    return run(job, source, out, options)


def assert_refused(job, source, out, name):
    before = files(out)
    refusal = f"{re.escape(name)}.* by another program.*--overwrite, which deletes every episode that is not in"
    for options in (QUICK, APPEND):
        with pytest.raises(rd.ConversionError, match=refusal):
            convert(job, source, out, options)
        assert files(out) == before
        record(source, 2)


@pytest.mark.cases(2)
@pytest.mark.parametrize(
    "text", [b"Roll ball 0 to the RIGHT.", b"Roll it.", b'Roll "it.', b"Roll ball 0 to the far right."]
)
@pytest.mark.parametrize(
    ("job", "name"),
    [
        ("v2.1", "meta/tasks.jsonl"),
        ("v2.1", "meta/episodes.jsonl"),
        ("video", "index.json"),
        ("tfrecord", SIDECAR),
        ("build", "agilex_rdt/default/1.0.0/episodes.json"),
    ],
)
def test_a_task_corrected_by_hand(job, name, text, source, out):
    convert(job, source, out)
    whole, status = files(out), (out / name).stat()
    (out / name).write_bytes(whole[name].replace(b"Roll ball 0 to the right.", text))
    os.utime(out / name, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert_refused(job, source, out, name)
    (out / name).unlink()
    assert convert(job, source, out).splits == {"train": 3}


@pytest.mark.parametrize("text", [b"Roll ball 0 to the LEFT!!", b"Roll it."])
def test_records_that_were_written_again(text, source, out):
    import tensorflow as tf

    convert("tfrecord", source, out)
    path = str(out / "episode_0.tfrecord")
    examples = list(map(tf.train.Example.FromString, tf.data.TFRecordDataset(path).as_numpy_iterator()))
    with tf.io.TFRecordWriter(path) as writer:
        for example in examples:
            example.features.feature["instruction"].bytes_list.value[0] = text
            writer.write(example.SerializeToString())
    assert_refused("tfrecord", source, out, "episode_0.tfrecord")
    assert records(path)[0]["instruction"] == [text]


@pytest.mark.parametrize("name", ["meta/tasks.parquet", "data/chunk-000/file-000.parquet"])
def test_a_table_that_was_written_again_and_is_smaller(name, source, out):
    convert("lerobot", source, out)
    pq.write_table(pa.table({"task_index": [0]}), out / name)
    assert_refused("lerobot", source, out, name)


def test_an_added_episode_is_refused_and_overwrite_moves_it_away(source, out, capsys):
    convert("lerobot", source, out)
    (out / "data/notes.txt").write_text("harmless")
    convert("lerobot", source, out)
    shutil.copy(out / "data/chunk-000/file-000.parquet", out / "data/chunk-000/file-001.parquet")
    assert_refused("lerobot", source, out, "data/chunk-000/file-001.parquet")
    convert("lerobot", source, out, OVERWRITE)
    assert seeds_in("lerobot", out) == [0, 1, 2] and rd.verify(out, quiet=True).problems == []
    assert list(out.glob(".robo_datasets/not_ours/*/data/chunk-000/file-001.parquet"))
    assert "Moved data/chunk-000/file-001.parquet" in capsys.readouterr().err


@pytest.mark.parametrize("job", [*JOBS, "v2.1"])
@pytest.mark.parametrize("cut", ["one byte", "half", "a third", "after the first line"])
def test_a_file_that_is_cut_short_anywhere_is_made_again(cut, job, source, out):
    convert(job, source, out)
    whole = files(out)
    for name, content in whole.items():
        sizes = {"one byte": len(content) - 1, "half": len(content) // 2, "a third": len(content) // 3}
        os.truncate(out / name, sizes.get(cut, content.find(b"\n") + 1))
    convert(job, source, out)
    assert files(out) == whole


@pytest.mark.parametrize("job", JOBS)
def test_a_copy_with_other_times_is_no_edit(job, source, out, tmp_path):
    convert(job, source, out)
    copy = shutil.copytree(out, tmp_path / "copy", copy_function=shutil.copy)
    assert convert(job, record(source, 2), copy).written == 1
