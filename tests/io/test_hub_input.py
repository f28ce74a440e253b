"""`hf://` inputs, through the real client, from a stand-in server on loopback."""

import json
import shutil

import pytest

import robo_datasets as rd
from tests.support.foreign_lerobot import Foreign
from tests.support.helpers import DUMMY, QUICK, files, record
from tests.support.hub_server import Fault, Hub

URL = "hf://datasets/lab/arm"
COMMAND = "import runpy; runpy.run_module('robo_datasets', run_name='__main__')"


@pytest.fixture
def hub():
    with Hub() as server:
        server.private = True
        yield server
        server.shutdown()


@pytest.fixture
def ours(hub, tmp_path):
    def run(*arguments, status=0):
        result = hub.run(COMMAND, *arguments, "--workers", 2, "--json", token="reader", home=tmp_path / "hf")
        assert result.returncode == status, result.stderr
        return json.loads(result.stdout)

    return run


@pytest.mark.extended
def test_a_lerobot_dataset_on_the_hub_converts_as_its_download_does(hub, ours, tmp_path, out):
    rd.export_lerobot(DUMMY / "droid", local := tmp_path / "local", run=QUICK)
    shutil.rmtree(local / ".robo_datasets")  # A download has no state, so its camera statistics are computed anew.
    hub.commits.append(files(local) | {".gitattributes": b"", "README.md": b"A card"})
    rd.export_lerobot(local, tmp_path / "expected", options=rd.LeRobotOptions(format_version="v2.1"), run=QUICK)
    arguments = ("export", "lerobot", URL, out, "--format-version", "v2.1")
    assert ours(*arguments)["written"] == 5 and files(out) == files(tmp_path / "expected")
    assert ours(*arguments)["reused"] == 5
    assert ours("verify", out, "--against", URL)["compared"] == 5


@pytest.mark.extended
def test_a_file_that_changes_but_keeps_its_size_is_converted_again_and_a_revision_stays(hub, ours, tmp_path, out):
    first, second = (files(record(tmp_path / task, 1, instruction=task)) for task in ("Push", "Pull"))
    assert list(map(len, first.values())) == list(map(len, second.values()))
    hub.commits.append({f"week 1/{name}": content for name, content in first.items()})
    hub.tags["v1"] = hub.commits[-1]
    ours("export", "lerobot", f"{URL}/week 1", out)
    hub.commits.append({f"week 1/{name}": content for name, content in second.items()})
    assert ours("export", "lerobot", f"{URL}/week 1", out)["written"] == 1
    assert [one.task for one in rd.open_dataset(out)] == ["Pull"]
    assert ours("inspect", f"{URL}@v1/week 1")["tasks"] == {"Push": 1}


@pytest.mark.extended
def test_a_program_that_opens_it_again_sees_what_was_added(hub, tmp_path):
    hub.commits += [files(record(tmp_path / "a", 1)), files(record(tmp_path / "b", 1, 2))]
    hub.tags["moving"] = hub.commits[1]
    program = f"""
import robo_datasets as rd, huggingface_hub
print(len(list(rd.open_dataset("{URL}@moving"))))
huggingface_hub.delete_tag("lab/arm", tag="moving", repo_type="dataset")
print(len(list(rd.open_dataset("{URL}@moving"))))
"""
    assert hub.run(program, token="good", home=tmp_path / "hf").stdout.split() == ["1", "2"]


def lerobot_files(folder, task, prefix=""):
    written = Foreign(tasks=[task], task_of=[0]).write(folder / task)
    return {prefix + name: content for name, content in files(written).items()}


def tasks_at(hub, home, *urls):
    program = "import robo_datasets as rd, sys\nfor url in sys.argv[1:]: print(next(iter(rd.open_dataset(url))).task)"
    result = hub.run(program, *urls, token="reader", home=home)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


@pytest.mark.cases(1)
@pytest.mark.parametrize(
    ("tags", "expected"),
    [([], "main"), (["v1.6", "paper"], "main"), (["v2.0", "v2.1"], "v2.1"), (["v2.1", "v3.0", "v4.0"], "v3.0")],
)
def test_a_lerobot_dataset_is_read_at_its_version_tag_unless_a_revision_is_given(tags, expected, hub, tmp_path):
    hub.commits.append(lerobot_files(tmp_path, "main"))
    hub.tags = {tag: lerobot_files(tmp_path, tag) for tag in tags}
    given = ["main", *tags]
    assert tasks_at(hub, tmp_path / "hf", URL, *(f"{URL}@{one}" for one in given)) == [expected, *given]


@pytest.mark.extended
def test_the_version_tag_is_for_a_lerobot_dataset_in_a_folder_too_and_for_no_other_data(hub, tmp_path):
    for task in ("tagged", "latest"):
        raw = {f"raw/{name}": one for name, one in files(record(tmp_path / f"raw {task}", 1, instruction=task)).items()}
        hub.commits.append(raw | lerobot_files(tmp_path, task, "sets/one/"))
    hub.tags["v3.0"] = hub.commits[1]
    assert tasks_at(hub, tmp_path / "hf", f"{URL}/sets/one", f"{URL}/raw") == ["tagged", "latest"]


@pytest.mark.extended
def test_workers_read_the_version_tag_and_a_rerun_follows_it(hub, ours, tmp_path, out):
    hub.commits += [lerobot_files(tmp_path, "first"), lerobot_files(tmp_path, "second")]
    for tagged, task in zip(hub.commits[1:], ("first", "second"), strict=True):
        hub.tags["v3.0"] = tagged
        ours("export", "lerobot", URL, out)
        assert [one.task for one in rd.open_dataset(out)] == [task]
    assert not [path for path, _ in hub.served if "/main" in path]


@pytest.mark.cases(1)
@pytest.mark.parametrize("route", ["arm", "refs", "revision", "tree", "resolve"])  # `arm` is first repo_info
def test_reading_outlasts_a_busy_hub(route, hub, tmp_path):
    hub.commits.append(lerobot_files(tmp_path, "main"))
    hub.tags["v3.0"] = lerobot_files(tmp_path, "tagged")
    hub.faults = {route: [Fault(520, headers=[("Retry-After", "0")])] * 3}  # which the client does not try again
    assert tasks_at(hub, tmp_path / "hf", URL) == ["tagged"] and not hub.faults[route]


@pytest.mark.extended
def test_only_the_ranges_that_are_needed_are_fetched(hub, ours, out):
    hub.commits.append(files(DUMMY / "droid"))
    ours("export", "video", URL, out, "--limit", 1)
    (shard,) = (DUMMY / "droid").rglob("*00000-of-00002")
    assert 0 < sum(size for path, size in hub.served if ".tfrecord-" in path) < 0.7 * shard.stat().st_size


@pytest.mark.extended
def test_a_repository_that_is_not_there_and_the_hub_as_an_output(hub, ours, out):
    refusal = ours("export", "video", DUMMY / "droid", URL, status=2)["error"]
    assert refusal.startswith(f"{URL} is on the Hub") and "--push-to-hub" in refusal and hub.commits == [{}]
    hub.private = None
    assert f"{URL} is neither a folder" in ours("export", "video", URL, out, status=2)["error"]
