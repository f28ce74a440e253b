"""The package, installed away from this checkout in each way that docs/reference/install.md gives."""

import os
import re
import subprocess
import sys
import tomllib
import zipfile

import pytest

from tests.support.helpers import DUMMY, ROOT, LeRobot, load, setting

pytestmark = pytest.mark.interop
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
LIGHT = ROOT / "requirements-light.txt"
HEAVY = {"tensorflow", "apache-beam", "importlib_resources", "mlcroissant"}
# Quick tests of what differs between releases of PyAV, simplejpeg, NumPy and Arrow.
SENSITIVE = [
    "tests/io/test_media.py",
    "tests/io/test_scaling.py",
    "tests/io/test_arrow.py",
    "tests/loader/test_videos.py",
    "tests/droid_video/test_droid.py::test_grey_stays_grey_and_black_and_white_take_the_limited_range",
    "tests/sources/test_lerobot_pictures.py::test_a_grey_camera_is_no_depth",
]


def name_of(requirement):
    return re.match(r"[\w-]+", requirement)[0]


class Install:
    """A new environment in `folder`, where its programs also run."""

    def __init__(self, folder, python):
        self.folder, self._uv = folder, setting("UV", "the uv program")
        self.run(self._uv, "venv", "--python", python, "venv")

    def add(self, *arguments):
        self.run(self._uv, "pip", "install", "--python", "venv", *arguments)

    def add_light(self, wheel, *others):
        self.add(*others, "-r", LIGHT)
        self.add("--no-deps", wheel)

    def run(self, program, *arguments, status=0):
        environment = os.environ | {"TFDS_DATA_DIR": str(self.folder / "data"), "HF_HOME": str(self.folder / "hf")}
        environment.pop("PYTHONPATH", None)
        command = [self.folder / "venv/bin" / program, *arguments]
        result = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True)
        assert result.returncode == status, result.stdout + result.stderr
        return result

    def ours(self, *arguments, status=0):
        return self.run("robo-datasets", *arguments, status=status)

    def version(self, package):
        found = [path.stem for path in self.folder.glob(f"venv/lib/*/site-packages/{package}-*.dist-info")]
        return found[0].partition("-")[2] if found else None

    def check_builds_and_export(self):
        self.run("tfds", "build", "agilex_rdt", "--imports", "robo_datasets.builders", "--manual_dir", DUMMY / "agilex")
        self.ours("build", "droid_video", DUMMY / "droid")
        self.ours("export", "lerobot", "droid_video", "out")
        assert len(load(self.folder / "data/agilex_rdt/default/1.0.0")) == 3
        assert LeRobot(self.folder / "out").info["total_episodes"] == 3

    def check_tests(self, *tests):
        self.add("pytest", "hypothesis")
        paths = (ROOT / test for test in tests)
        self.run("pytest", "-q", "-p", "no:cacheprovider", "--basetemp", self.folder / "pytest", *paths)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([setting("UV", "the uv program"), "build", "--wheel", "--out-dir", folder, ROOT], check=True)
    (path,) = folder.glob("*.whl")
    return path


def test_the_wheel_holds_the_files_that_are_not_modules(wheel):
    paths = (path for suffix in ("template", "html", "css", "js") for path in ROOT.glob(f"robo_datasets/**/*.{suffix}"))
    names = {path.relative_to(ROOT).as_posix() for path in paths}
    assert {"robo_datasets/report/review/main.js", "robo_datasets/exporter/trainers/openpi.py.template"} <= names
    with zipfile.ZipFile(wheel) as archive:
        assert names | {"robo_datasets/py.typed"} <= set(archive.namelist())


def test_every_dependency_has_a_lower_bound():
    extras = [one for extra, some in PROJECT["optional-dependencies"].items() if extra != "dev" for one in some]
    assert [one for one in PROJECT["dependencies"] + extras if ">=" not in one] == []


def test_the_light_requirements_are_the_packages_own():
    listed = [line for line in LIGHT.read_text().splitlines() if not line.startswith("#")]
    assert listed == [one for one in PROJECT["dependencies"] if name_of(one) not in HEAVY]


def test_from_git_with_only_the_declared_dependencies(tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    install = Install(tmp_path, sys.executable)
    install.add(f"git+{ROOT.as_uri()}")
    install.check_builds_and_export()


def test_the_newest_python(wheel, tmp_path):
    install = Install(tmp_path, setting("PYTHON_313", "a Python 3.13"))
    install.add(wheel)
    install.check_builds_and_export()
    install.check_tests(*SENSITIVE)


def test_the_lowest_versions(wheel, tmp_path):
    if sys.version_info >= (3, 12):
        pytest.skip("some of the lowest versions have no wheels after Python 3.11")
    install = Install(tmp_path, sys.executable)
    extras = [f"--extra={extra}" for extra in PROJECT["optional-dependencies"] if extra != "dev"]
    install.add("--resolution", "lowest-direct", "-r", ROOT / "pyproject.toml", *extras)
    install.add("--no-deps", wheel)
    assert install.version("av") == "15.0.0"
    install.check_builds_and_export()
    install.ours("verify", "droid_video", "--against", DUMMY / "droid")
    of_extras = (
        "tests/sources/test_zarr.py",
        "tests/sources/test_zarr_chunks.py",
        "tests/sources/test_rosbag_containers.py",
        "tests/sources/test_rosbag_pictures.py",
        "tests/io/test_silent_store.py",
    )
    install.add("gcp-storage-emulator")  # for the bags in a bucket
    install.check_tests(*SENSITIVE, *of_extras)


def test_the_light_install(wheel, tmp_path):
    install = Install(tmp_path, sys.executable)
    install.add_light(wheel)
    assert install.version("tensorflow") is install.version("apache_beam") is None
    for source, folder in (("agilex", "agilex"), ("bridge", "bridge"), ("droid_video", "droid")):
        install.ours("build", source, DUMMY / folder)
    assert len(load(tmp_path / "data/agilex_rdt/default/1.0.0")) == 3
    install.ours("inspect", "agilex_rdt")
    for kind in ("lerobot", "video", "tfrecord"):
        install.ours("export", kind, "agilex_rdt", kind)
    for kind in ("lerobot", "video"):
        install.ours("verify", kind, "--against", "agilex_rdt")
    for command in (("verify", "agilex_rdt"), ("verify", "tfrecord"), ("inspect", "tfrecord")):
        said = install.ours(*command, status=2).stderr
        assert said.endswith("run: pip install .\n") and "Traceback" not in said


def test_beside_lerobot(wheel, lerobot_pythons, tmp_path):
    install = Install(tmp_path, lerobot_pythons["v3.0"])
    lerobot = "lerobot[dataset]==0.7.1"
    install.add("--dry-run", lerobot, f"{wheel}[dask,gcs,hub,s3]")  # resolving spares one more TensorFlow
    install.add_light(wheel, lerobot)
    assert install.version("av").startswith("15.")
    install.ours("export", "lerobot", DUMMY / "agilex", "out")
    install.ours("verify", "out", "--against", DUMMY / "agilex")
    read = """
from lerobot.datasets.lerobot_dataset import LeRobotDataset
dataset = LeRobotDataset("local/out", root="out", video_backend="pyav")
print(len(dataset), len(dataset[35]["observation.images.cam_high"]))
"""
    assert install.run("python", "-c", read).stdout.split()[-2:] == ["36", "3"]
