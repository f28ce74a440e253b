import gc
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib import metadata
from uuid import uuid4

# Before anything imports TensorFlow or the Hub's client, and for every process that the tests start.
os.environ.update(NO_GCE_CHECK="true", HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1", TF_CPP_MIN_LOG_LEVEL="2")
os.environ.update(AWS_EC2_METADATA_DISABLED="true")

import pytest
from hypothesis import HealthCheck, settings

import robo_datasets as rd
from robo_datasets.jobs import workers
from robo_datasets.sources.series.rosbag.storage import growth
from tests.support.grids import mark_the_rest_as_extended
from tests.support.helpers import DUMMY, QUICK

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)  # before -m and -k select
def pytest_collection_modifyitems(items):
    mark_the_rest_as_extended(items)


@pytest.fixture(autouse=True, scope="module")
def _small_collections():
    """TensorFlow and the collected tests are millions of objects, which each full garbage collection would visit."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True, scope="session")
def _no_needless_waits():
    """These hold only in the tests' own process. A command that a test starts does all of it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda _descriptor: None)  # jobs/test_power_cut.py has the real one
        patch.setattr(growth, "_QUIET_SECONDS", 0)  # a test has finished writing a bag before it reads it
        patch.setattr(metadata, "entry_points", cache(metadata.entry_points))  # it reads every installed package
        yield


@pytest.fixture(autouse=True, scope="session")
def _no_bucket():
    import tensorflow_datasets as tfds

    tfds.core.utils.gcs_utils._is_gcs_disabled = True


@pytest.fixture(autouse=True, scope="session")
def _no_home_cache(tmp_path_factory):
    os.environ["ROBO_DATASETS_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def _no_home_data_dir(tmp_path_factory, monkeypatch):
    """Not in `tmp_path`, which costs a listing of all earlier tests' folders, and which many tests do not need."""
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path_factory.getbasetemp() / f"default_data_dir_{uuid4().hex}"))


@pytest.fixture
def in_threads(monkeypatch):
    """For a test that is not about workers, but cannot pass `QUICK`: each worker would import the package again."""

    class Pool(ThreadPoolExecutor):
        def shutdown(self, wait=True, *, kill_workers=False):
            super().shutdown(wait, cancel_futures=kill_workers)

    monkeypatch.setattr(workers, "local_pool", lambda _count: Pool(1))


@pytest.fixture
def raw(tmp_path):
    """A copy of the dummy data that a test may change."""
    return shutil.copytree(DUMMY, tmp_path / "raw", ignore=shutil.ignore_patterns("*.py", "__pycache__"))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """A data dir with the three dummy datasets, which tests must not change."""
    data_dir = tmp_path_factory.mktemp("built")
    for source, folder in (("agilex", "agilex"), ("bridge", "bridge"), ("droid_video", "droid")):
        rd.build(source, DUMMY / folder, data_dir=data_dir, run=QUICK)
    return data_dir


@pytest.fixture(scope="session")
def in_format(tmp_path_factory):
    """Gives one of `FORMATS` by its name, which tests must not change."""
    from tests.support.formats import FORMATS

    return cache(lambda name: FORMATS[name](tmp_path_factory.mktemp("format") / "in"))
