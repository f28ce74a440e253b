"""Settings from `make test-interop`."""

import pytest

from tests.support.helpers import setting


@pytest.fixture(scope="session")
def lerobot_pythons():
    """The Python of the lerobot release that reads each format version."""
    return {version: setting(f"LEROBOT_{version[1]}_PYTHON", "a Python with lerobot") for version in ("v3.0", "v2.1")}


@pytest.fixture(scope="session")
def reference():
    return setting("REFERENCE", "the folder of the reference scripts")
