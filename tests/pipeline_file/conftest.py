import pytest

from tests.support.helpers import record
from tests.support.takes import TINY


@pytest.fixture
def lab(tmp_path, monkeypatch):
    """A folder with two days' recordings. The working directory is another."""
    record(tmp_path / "lab/monday", 0, 1, 2, size=TINY)
    record(tmp_path / "lab/tuesday", 3, 4, size=TINY)
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    return tmp_path / "lab"
