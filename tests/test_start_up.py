"""A command imports no large library that it has no use for, since that is much of what a small job costs."""

import subprocess
import sys

from tests.support.helpers import DUMMY


def imported_by(*arguments):
    """By the first process and by its workers."""
    command = [sys.executable, "-X", "importtime", "-m", "robo_datasets", *map(str, arguments)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return [line.rpartition("|")[2].strip() for line in lines if line.startswith("import time:")]


def test_copying_jpegs_loads_no_codec_and_the_workers_are_forked(out):
    modules = imported_by("export", "tfrecord", DUMMY / "agilex", out, "--workers", 2, "--quiet")
    assert not {"av", "PIL", "pyarrow", "pydantic", "jinja2", "tensorflow_datasets"}.intersection(modules)
    assert modules.count("h5py") == 1 or sys.platform != "linux"


def test_the_help_of_a_command_loads_no_numpy():
    modules = imported_by("export", "tfrecord", "--help")
    assert "cyclopts" in modules and "numpy" not in modules
