"""The examples of the manual run as they are written."""

import os
import re
import subprocess
import sys

import pytest

import robo_datasets as rd
from tests.support.helpers import BIN, DUMMY, QUICK, ROOT, LeRobot

pytestmark = pytest.mark.interop
PAGES = {path.name: path.read_text() for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
EXAMPLES = {name: re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL) for name, text in PAGES.items()}


@pytest.mark.parametrize("page", [name for name, examples in EXAMPLES.items() if examples])
def test_examples(page, tmp_path):
    for name in ("dummy_data", "robo_datasets"):
        (tmp_path / name).symlink_to(ROOT / name)
    for language, code in EXAMPLES[page]:
        installed = re.sub(r"^(python3 -m venv|pip install) .*", "", code, flags=re.MULTILINE)
        program = ["bash", "-ec", installed] if language == "sh" else [sys.executable, "-c", code]
        environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
        result = subprocess.run(program, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, f"{code}\n{result.stderr}"


def test_the_example_profile(tmp_path):
    (tmp_path / "profile.json").write_text(re.search(r"```json\n(.*?)```", PAGES["lerobot.md"], re.DOTALL)[1])
    inputs = rd.InputOptions(profile=str(tmp_path / "profile.json"))
    rd.export_lerobot(DUMMY / "droid", tmp_path / "out", inputs=inputs, run=QUICK)
    assert LeRobot(tmp_path / "out").column("action").shape == (45, 8)
