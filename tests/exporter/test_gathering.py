"""A record arrives whole, however much of it the kernel takes at once."""

import os

import pytest

from robo_datasets.exporter.tfrecord.gathering import GatheringFile


@pytest.mark.parametrize(("chunks", "taken"), [(3, None), (3, 7), (3000, None)])
def test_records_arrive_whole_and_in_order(chunks, taken, tmp_path, monkeypatch):
    if taken:
        monkeypatch.setattr(os, "writev", lambda file, parts: os.write(file, b"".join(parts)[:taken]))
    records = [[memoryview(f"{name}{place:04}".encode()) for place in range(chunks)] for name in "ab"]
    with GatheringFile(tmp_path / "records") as file:
        for record in records:
            file.writelines(record)
    assert (tmp_path / "records").read_bytes() == b"".join(records[0] + records[1])
