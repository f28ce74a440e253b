"""Settings from `make test-interop`."""

import os
from pathlib import Path

import pytest


def setting(name, what):
    if not os.environ.get(name):
        pytest.skip(f"{name} does not name {what}")
    return Path(os.environ[name]).absolute()


@pytest.fixture(scope="session")
def lerobot_pythons():
    """The Python of the lerobot release that reads each format version."""
    return {version: setting(f"LEROBOT_{version[1]}_PYTHON", "a Python with lerobot") for version in ("v3.0", "v2.1")}


@pytest.fixture(scope="session")
def reference():
    return setting("REFERENCE", "the folder of the reference scripts")
