import os
import shutil
from functools import cache

# Before anything imports TensorFlow or the Hub's client, and for every process that the tests start.
os.environ.update(NO_GCE_CHECK="true", HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1", TF_CPP_MIN_LOG_LEVEL="2")
os.environ.update(AWS_EC2_METADATA_DISABLED="true")

import pytest
from hypothesis import HealthCheck, settings

import robo_datasets as rd
from tests.support.helpers import DUMMY, QUICK

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _no_bucket():
    import tensorflow_datasets as tfds

    tfds.core.utils.gcs_utils._is_gcs_disabled = True


@pytest.fixture(autouse=True, scope="session")
def _no_home_cache(tmp_path_factory):
    os.environ["ROBO_DATASETS_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def _no_home_data_dir(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "default_data_dir"))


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
