"""h5py holds its lock while it waits for a bucket, so the threads that bring the bytes must not wait for that lock."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor, wait

import fsspec
import h5py
import numpy as np
import pytest

from robo_datasets.io import hdf5
from robo_datasets.io.storage.paths import as_path

ACTIONS = np.arange(6.0).reshape(3, 2)


@pytest.fixture
def file(tmp_path):
    with h5py.File(tmp_path / "one.hdf5", "w") as written:
        written["action"] = ACTIONS
    url = f"memory://{tmp_path.name}/one.hdf5"
    fsspec.filesystem("memory").put_file(str(tmp_path / "one.hdf5"), url)
    gc.disable()  # so that only the tests' own collections find their garbage
    with hdf5.open_file(as_path(url)) as opened:
        yield opened
    gc.enable()
    fsspec.filesystem("memory").rm(url)


class Cycle:
    def __init__(self, held):
        self.itself, self.held = self, held


def test_a_collection_in_another_thread_does_not_wait_for_a_read_and_its_garbage_goes_later(file):
    garbage = weakref.ref(Cycle(file["action"]))
    with ThreadPoolExecutor(1) as other:
        # h5py holds its lock around this function, as it does around a request to the bucket.
        finished = file.visit(lambda _name: wait([other.submit(gc.collect)], timeout=20).done)
        assert finished and garbage() is not None
        other.submit(gc.collect).result()
    assert garbage() is None


def test_a_read_does_not_begin_in_the_middle_of_another_threads_collection(file):
    reads, overtaken = [], []

    def read_meanwhile():
        reads.append(reader.submit(lambda: file["action"][()]))
        overtaken.extend(wait(reads, timeout=0.2).done)

    with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(1) as collector:
        weakref.finalize(Cycle(file["action"]), read_meanwhile)
        collector.submit(gc.collect).result()
        assert not overtaken and np.array_equal(reads[0].result(), ACTIONS)
