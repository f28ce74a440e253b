"""Runs one of the scripts that this project replaces, on other paths than those written into it.

    python -m benchmarks.reference {agilex,bridge,droid} SCRIPTS_FOLDER INPUT OUT [WORKERS]

The scripts are others' code, and not part of this project. Only what they hard-code is changed: paths,
the number of workers, the episode to resume from, and imports that they never use.
"""

import os
import re
import sys
import tempfile
from pathlib import Path
from subprocess import run

_SCRIPTS = {"agilex": "agilex_to_tfrecord.py", "bridge": "bridge_to_tfrecord.py", "droid": "droid_to_video.py"}


def _edits(kind: str, source: Path, out: Path, workers: int) -> dict[str, str]:
    """Replacements, by regular expression."""
    if kind == "agilex":
        return {
            r"^root_dir = .*": f"root_dir = {str(source)!r}",
            r"^out_dir = .*": f"out_dir = {str(out)!r}",
            r"Pool\(\d+\)": f"Pool({workers})",
        }
    if kind == "droid":
        return {
            r"^(import|from) (torch|einops).*": "",
            r"tfds\.builder_from_directory\(.*\)": f"tfds.builder_from_directory({str(source)!r})",
            r"^if __name__": "tfds.core.utils.gcs_utils._is_gcs_disabled = True\nif __name__",
            r"episode_id <= \w+ or ": "",
        }
    return {}


def run_script(kind: str, scripts: Path, source: Path, out: Path, workers: int = 2) -> int:
    source, out, text = source.resolve(), out.resolve(), (scripts / _SCRIPTS[kind]).read_text()
    for pattern, replacement in _edits(kind, source, out, workers).items():
        text, count = re.subn(pattern, lambda _, new=replacement: new, text, flags=re.MULTILINE)
        if not count:
            raise SystemExit(f"{scripts / _SCRIPTS[kind]} has nothing like {pattern}")
    (out / "droid_videos" if kind == "droid" else out).mkdir(parents=True)
    flags = [f"--input_path={source}", f"--output_path={out}", f"--num_workers={workers}"] if kind == "bridge" else []
    with tempfile.TemporaryDirectory() as folder:
        (script := Path(folder, "script.py")).write_text(text)
        return run([sys.executable, script, *flags], cwd=out, env=os.environ | {"NO_GCE_CHECK": "true"}).returncode


if __name__ == "__main__":
    sys.exit(run_script(sys.argv[1], *map(Path, sys.argv[2:5]), *map(int, sys.argv[5:])))
