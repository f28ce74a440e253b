"""An upload of the whole of OUT has nothing that was excluded or corrected, no local path, and no credentials."""

import io
import json

import pyarrow.parquet as pq
import pytest

import robo_datasets as rd
from dummy_data.generate import SIDECAR
from tests.support.helpers import APPEND, DUMMY, JOBS, LeRobot, command, run
from tests.support.takes import Take, write_takes

pytestmark = pytest.mark.grid("job")

PRIVATE = ("Mr Smith", "SECRET", "private")


def uploaded(folder):
    """The text of each file that the Hub takes of a folder: all but those that its top `.gitignore` names."""
    assert (folder / ".gitignore").read_text().splitlines()[-1] == ".robo_datasets/"
    paths = [path for path in folder.rglob("*") if path.is_file() and ".robo_datasets" not in path.parts]
    return {str(path.relative_to(folder)): text_of(path) for path in paths}


def text_of(path):
    if path.suffix == ".parquet":
        return repr(pq.read_table(io.BytesIO(path.read_bytes())).to_pylist())
    return path.read_bytes().decode("latin-1")


def leaks(folder, *more):
    files = uploaded(folder).items()
    return [(name, word) for name, text in files for word in (*PRIVATE, *more) if word in name + text]


@pytest.fixture
def source(tmp_path):
    write_takes(tmp_path / "raw/feed", take=Take(0, task="Feed Mr Smith"))
    write_takes(tmp_path / "raw/private", take=Take(1, task="SECRET prototype"))
    for name, task in (("feed", "Feed Mr Smith"), ("private", "SECRET prototype")):
        (tmp_path / "raw" / name / SIDECAR).write_text(json.dumps({"instruction": task}))
    return tmp_path / "raw"


@pytest.fixture
def cleaning(tmp_path):
    (tmp_path / "tasks.json").write_text(json.dumps({"texts": {"Feed Mr Smith": "Feed the patient"}}))
    return {"exclude": ["private/take.hdf5"], "tasks": str(tmp_path / "tasks.json")}


@pytest.mark.cases(2)
@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("way", ["at once", "as an update", "as an append", "through lerobot", "through a build"])
def test_what_was_left_out_is_not_published(way, job, source, cleaning, tmp_path, out):
    if way.startswith("through"):
        source = rd.open_dataset(run(way.split()[-1], source, tmp_path / "all").folder)
    elif way != "at once":
        run(job, source, out)
    summary = run(job, source, out, *[APPEND] * (way == "as an append"), **cleaning)
    assert summary.splits == {"train": 1} and leaks(out, str(tmp_path), tmp_path.name) == []
    assert leaks(summary.folder) == [] and rd.verify(summary.folder, quiet=True).problems == []


def test_the_task_table_has_only_the_tasks_of_its_episodes(source, cleaning, tmp_path, out):
    run("lerobot", source, tmp_path / "all")
    run("lerobot", tmp_path / "all", out, **cleaning)
    found = LeRobot(out)
    assert (found.tasks, found.info["total_tasks"], set(found.column("task_index"))) == (["Feed the patient"], 1, {0})


def test_a_users_own_gitignore_is_kept_and_verify_notices_a_lost_one(source, out):
    out.mkdir()
    (out / ".gitignore").write_text("*.log")
    for _ in range(2):
        run("video", source, out)
        assert (out / ".gitignore").read_text() == "*.log\n.robo_datasets/\n"
    (out / ".gitignore").unlink()
    (problem,) = rd.verify(out, quiet=True).problems
    assert "an upload would publish what was left out" in problem.message
    run("video", source, out)
    assert rd.verify(out, quiet=True).problems == []


@pytest.mark.cases(1)
@pytest.mark.parametrize(
    "url",
    [
        "s3://AKIA:hunter2@bucket/data",
        "s3://AKIA:a/hunter2+b@bucket",
        "hf://hunter2@datasets/a/b",
        "gs://b/x?token=hunter2",
    ],
)
@pytest.mark.parametrize("place", ["input", "output", "tasks", "scheduler"])
def test_credentials_in_a_url_are_refused_and_not_echoed(place, url, out):
    given = {"input": [url, out], "output": [DUMMY / "agilex", url]}
    result = command("export", "video", *given.get(place, [DUMMY / "agilex", out, f"--{place}", url]), "--json")
    assert result.returncode == 2 and "holds credentials" in result.stderr
    assert "hunter2" not in result.stdout + result.stderr and not out.exists()


def test_nor_by_a_message_about_wrong_usage():
    result = command("export", "video", "a", "b", "--limit", "s3://me:hunter2@bucket", "--json")
    assert result.returncode == 2 and "hunter2" not in result.stdout + result.stderr
