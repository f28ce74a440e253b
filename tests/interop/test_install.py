"""The package, installed away from this checkout."""

import os
import subprocess
import sys

import pytest

from tests.support.helpers import DUMMY, ROOT, LeRobot, load, setting

pytestmark = pytest.mark.interop


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_it_builds_and_exports_with_only_its_declared_dependencies(origin, tmp_path):
    def run(*arguments):
        environment = os.environ | {"TFDS_DATA_DIR": str(tmp_path / "data")}
        result = subprocess.run(arguments, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr

    uv, programs = setting("UV", "the uv program"), tmp_path / "venv/bin"
    if origin == "wheel":
        run(uv, "build", "--wheel", "--out-dir", tmp_path, ROOT)
        (package,) = tmp_path.glob("*.whl")
    elif (ROOT / ".git").exists():
        package = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("this is not a git checkout")
    run(uv, "venv", "--python", sys.executable, "venv")
    run(uv, "pip", "install", "--python", "venv", package)
    assert list(tmp_path.glob("venv/lib/*/site-packages/robo_datasets/py.typed"))
    run(
        programs / "tfds",
        "build",
        "agilex_rdt",
        "--imports",
        "robo_datasets.builders",
        "--manual_dir",
        DUMMY / "agilex",
    )
    run(programs / "robo-datasets", "build", "droid_video", DUMMY / "droid")
    run(programs / "robo-datasets", "export", "lerobot", "droid_video", "out")
    assert (
        len(load(tmp_path / "data/agilex_rdt/default/1.0.0")) == LeRobot(tmp_path / "out").info["total_episodes"] == 3
    )
