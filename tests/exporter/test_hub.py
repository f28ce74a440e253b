"""Uploads, through the real client to a stand-in server on loopback."""

import json
import re
import sys

import pytest

import robo_datasets as rd
from robo_datasets.exporter.lerobot.card import dataset_card
from tests.support.helpers import DUMMY, files
from tests.support.hub_server import Fault, Hub

# The command, which notes its waits without making them.
PROGRAM = """
import runpy, sys, types
from robo_datasets.exporter.lerobot import hub
from robo_datasets.io.storage import hub as requests

requests.time = types.SimpleNamespace(sleep=lambda seconds: print(f"[slept {{seconds}}]", file=sys.stderr))
vars(hub).update({limits})
runpy.run_module("robo_datasets", run_name="__main__")
"""


@pytest.fixture
def hub():
    with Hub() as server:
        yield server
        server.shutdown()


@pytest.fixture
def push(hub, out, tmp_path):
    def run(*flags, token="good", repo="lab/arm", **limits):
        arguments = ["export", "lerobot", DUMMY / "droid", out, "--repo-id", repo, "--push-to-hub", "--workers", 1]
        return hub.run(PROGRAM.format(limits=limits), *arguments, *flags, token=token, home=tmp_path / "hf")

    return run


def without_card(tree):
    return {path: content for path, content in tree.items() if path != "README.md"}


def waits(result):
    return list(map(int, re.findall(r"\[slept (\d+)\]", result.stderr)))


def leave_an_earlier_upload(hub, count):
    hub.private = True
    hub.commits = [{f"data/chunk-001/file-{number:03d}.parquet": b"old" for number in range(count)}]


def test_upload_is_private_unlicensed_and_tagged_and_a_second_one_replaces_it(hub, push, out):
    from huggingface_hub import DatasetCard

    result = push("--data-file-mb", 0.001)
    assert result.returncode == 0, result.stderr
    assert hub.private and without_card(hub.tags["v3.0"]) == files(out, with_record=True)
    assert DatasetCard(hub.tags["v3.0"]["README.md"].decode()).data.to_dict() == {
        "task_categories": ["robotics"],
        "tags": ["LeRobot", "openx"],
        "configs": [{"config_name": "default", "data_files": "data/*/*.parquet"}],
    }

    (out / "notes.txt").write_text("not for the world")
    result = push("--overwrite", "--limit", 1, "--public", "--license", "cc-by-4.0")
    assert result.returncode == 0, result.stderr
    (out / "notes.txt").unlink()
    assert not hub.private and without_card(hub.tags["v3.0"]) == files(out, with_record=True)
    assert DatasetCard(hub.tags["v3.0"]["README.md"].decode()).data.license == "cc-by-4.0"


@pytest.mark.extended
def test_the_held_out_episodes_are_not_uploaded(hub, push, out):
    result = push("--val-fraction", 0.3)
    assert result.returncode == 0 and f"The validation episodes stay in {out}_val" in result.stderr
    assert without_card(hub.tags["v3.0"]) == files(out, with_record=True)


@pytest.mark.extended
def test_a_second_upload_keeps_the_owners_card_licence_and_files(hub, push, out):
    from huggingface_hub import DatasetCard

    assert push("--license", "mit").returncode == 0
    card = hub.commits[-1]["README.md"].replace(b"tags:", b"# ours\npretty_name: Arms\ntags:") + b"\n## Cite us \\1\n"
    theirs = {"meta/modality.json": b"{}", "meta/tasks.jsonl": b"for older readers", "data/NOTES.md": b"notes"}
    hub.commits.append(hub.commits[-1] | theirs | {"README.md": card})
    result = push("--exclude", "*/take_0")
    assert result.returncode == 0 and "no licence" not in result.stderr, result.stderr
    assert without_card(hub.tags["v3.0"]) == files(out, with_record=True) | theirs
    now = hub.tags["v3.0"]["README.md"]
    assert now.partition(b"```json")[0] == card.partition(b"```json")[0] and now.endswith(b"## Cite us \\1\n")
    assert json.loads(now.split(b"```")[1].removeprefix(b"json"))["total_episodes"] == 4
    assert json.loads(now.split(b"```")[3].removeprefix(b"json"))["pipeline"]["edits"] == {"exclude": "exclude.txt"}

    assert push("--overwrite", "--format-version", "v2.1", "--license", "cc0-1.0").returncode == 0
    assert without_card(hub.tags["v2.1"]) == theirs | files(out, with_record=True)
    parsed = DatasetCard(hub.tags["v2.1"]["README.md"].decode())
    assert (parsed.data.license, parsed.data.pretty_name) == ("cc0-1.0", "Arms")
    assert "A LeRobot v2.1 dataset" in parsed.text and "## Cite us" in parsed.text


@pytest.mark.extended
def test_a_broken_upload_resumes_without_sending_anything_twice(hub, push, out):
    hub.refuses_commits = True
    result = push()
    assert result.returncode == 2 and "the same command resumes the upload" in result.stderr and not hub.tags
    hub.refuses_commits, sent = False, list(hub.uploads)
    assert json.loads(push("--json").stdout)["reused"] == 5
    assert hub.uploads == sent != [] and without_card(hub.tags["v3.0"]) == files(out, with_record=True)


@pytest.mark.extended
def test_an_upload_waits_as_long_as_a_busy_hub_asks_and_outlasts_a_broken_one(hub, push, out):
    limited = [Fault(429, headers=[("Retry-After", "77")]), Fault(429, headers=[("RateLimit", '"api";r=0;t=55')])]
    hub.faults = {"commit": [*limited, Fault(502), Fault(None)], "create": [Fault(502, is_applied=True)]}
    result = push()
    assert result.returncode == 0, result.stderr
    assert waits(result) == [1, 77, 55, 4, 8] and "The Hub answered 429; trying again in 77 s" in result.stderr
    assert without_card(hub.tags["v3.0"]) == files(out, with_record=True) and len(hub.uploads) == len(set(hub.uploads))


@pytest.mark.extended
@pytest.mark.parametrize("route", ["whoami-v2", "arm", "auth-check", "validate-yaml"])  # `arm` is first repo_info
def test_the_checks_before_converting_outlast_a_busy_hub(route, hub, push):
    hub.private, hub.faults = True, {route: [Fault(429, headers=[("Retry-After", "9")]), Fault(503), Fault(None)]}
    result = push("--limit", 1, "--license", "mit")
    assert result.returncode == 0, result.stderr
    assert waits(result) == [9, 2, 4] and "v3.0" in hub.tags


@pytest.mark.extended
def test_an_upload_survives_errors_for_requests_that_took_effect(hub, push, out):
    leave_an_earlier_upload(hub, 50)
    hub.tags["v3.0"], late = hub.commits[0], Fault(502, is_applied=True)
    hub.faults = {"commit": [late, None, late], "tag": [late, None, late]}
    result = push()
    assert result.returncode == 0, result.stderr
    assert len(waits(result)) == 4 and "README.md" in hub.tags["v3.0"]
    assert without_card(hub.tags["v3.0"]) == files(out, with_record=True)


@pytest.mark.extended
@pytest.mark.parametrize(("status", "least_wait"), [(429, 3600), (502, 120)])
def test_an_upload_gives_up_in_the_end_and_leaves_the_tag(status, least_wait, hub, push):
    leave_an_earlier_upload(hub, 1)
    hub.tags["v3.0"], hub.faults = hub.commits[0], {"commit": [Fault(status)] * 99}
    result = push("--limit", 1)
    assert result.returncode == 2 and "the same command resumes the upload" in result.stderr
    assert least_wait <= sum(waits(result)) < 2 * least_wait and [hub.tags["v3.0"]] == hub.commits


@pytest.mark.extended
def test_a_transfer_that_is_refused_for_now_is_made_again(hub, push, out):
    hub.faults = {"blob": [Fault(520)]}  # which the client does not try again by itself
    result = push("--limit", 1)
    assert result.returncode == 0, result.stderr
    assert waits(result) == [1] and without_card(hub.tags["v3.0"]) == files(out, with_record=True)


@pytest.mark.extended
@pytest.mark.parametrize(("largest", "commits"), [(1000, 3), (300, 16)])
def test_many_files_go_in_few_commits_as_large_as_the_hub_can_finish(largest, commits, hub, push, out):
    leave_an_earlier_upload(hub, 2400)
    hub.largest_commit = largest
    result = push("--format-version", "v2.1")
    assert result.returncode == 0, result.stderr
    assert without_card(hub.tags["v2.1"]) == files(out, with_record=True) == without_card(hub.commits[-1])
    assert len(hub.commits[1:-1]) <= commits  # the last is the card's
    assert files(out, with_record=True).keys() <= hub.commits[1].keys()


@pytest.mark.extended
@pytest.mark.parametrize("token", ["fine-owner", "fine-repo"])
def test_a_fine_grained_token_that_may_write_there_is_enough(token, hub, push, out):
    hub.private = True
    result = push("--limit", 1, token=token)
    assert result.returncode == 0, result.stderr
    assert without_card(hub.tags["v3.0"]) == files(out, with_record=True)


@pytest.mark.extended
def test_the_hubs_limits_are_foreseen_before_converting(push):
    limits = {"_MOST_FILES": 19, "_FREE_PRIVATE_BYTES": 1000}
    early, _, late = push("--format-version", "v2.1", **limits).stderr.partition("5 episodes (")
    assert "Warning: v2.1 makes about 20 files" in early and "a free account may keep" in early and "Uploaded" in late
    result = push("--overwrite", "--public", **limits)
    assert result.returncode == 0 and "Hub advises" not in result.stderr and "free account" not in result.stderr


@pytest.mark.extended
def test_a_licence_that_the_hub_does_not_know_is_refused_before_converting(hub, push, out):
    result = push("--license", "cc-by-9.0")
    assert result.returncode == 2 and "the Hub knows no --license cc-by-9.0" in result.stderr
    assert not out.exists() and hub.private is None


@pytest.mark.extended
def test_a_repository_that_the_account_may_only_read_is_refused_before_converting(hub, push, out):
    hub.private, hub.is_writable = True, False
    result = push()
    assert result.returncode == 2 and "can read lab/arm, but not write" in result.stderr and not out.exists()


@pytest.mark.cases(1)
@pytest.mark.parametrize(
    ("keywords", "private", "message"),
    [
        ({"token": ""}, None, "needs a token"),
        ({"token": "bad"}, None, "check the token"),
        ({"repo": "others/arm"}, None, "cannot write to others; it can write to me, lab"),
        ({"repo": "club/arm"}, None, "cannot write to club"),
        ({"token": "reader"}, None, "this token can only read"),
        ({"token": "fine-reader"}, None, "fine-grained token has no write access"),
        ({"token": "fine-elsewhere"}, None, "fine-grained token has no write access"),
        ({}, False, "exists and is public; pass --public"),
    ],
)
def test_what_would_fail_later_is_refused_before_converting(keywords, private, message, hub, push, out):
    hub.private = private
    result = push(**keywords)
    assert result.returncode == 2 and message in result.stderr and "Traceback" not in result.stderr
    assert not out.exists() and hub.commits == [{}]


def test_the_missing_extra_is_named(out, monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(rd.ConversionError, match=r"pip install '\.\[hub\]'"):
        rd.export_lerobot(DUMMY / "droid", out, hub=rd.HubOptions(repo_id="lab/arm", push_to_hub=True))


def test_text_in_the_card_stays_text():
    info = {"codebase_version": "v3.0", "robot_type": "```\n<script>alert(1)</script>"}
    card = dataset_card(info, {"pipeline": info}, None, is_open_x=False)
    assert card.count("```") == 4 and "<script" not in card
    assert json.loads(card.split("```")[1].removeprefix("json")) == info
