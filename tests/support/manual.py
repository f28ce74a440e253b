"""Reads the manual's pages, and runs their examples.

Blocks of `sh` and `python` are run. A `text` block right below one quotes its output, with … for what is left out.
Blocks of `bash` are commands that cannot run here, such as those with placeholders, buckets or trainers.
"""

import os
import re
import subprocess
import sys
from dataclasses import dataclass

from tests.support.helpers import BIN, ROOT

PAGES = {
    str(path.relative_to(ROOT)): path.read_text()
    for path in (ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md")))
}
_BLOCK = re.compile(r"^```(\w+)\n(.*?)^```\n(?:```text\n(.*?)^```\n)?", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Block:
    language: str
    code: str
    output: str


def blocks(page, *languages):
    return [Block(*found) for found in _BLOCK.findall(PAGES[page]) if found[0] in languages]


def prose(page):
    return _BLOCK.sub("", PAGES[page])


def run_examples(page, folder):
    """Yields each example with its finished process. The folder stands for a clone."""
    for name in ("dummy_data", "examples", "robo_datasets"):
        (folder / name).symlink_to(ROOT / name)
    environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    for block in blocks(page, "sh", "python"):
        program = ["bash", "-ec"] if block.language == "sh" else [sys.executable, "-c"]
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        yield block, subprocess.run([*program, block.code], cwd=folder, env=environment, text=True, **streams)
