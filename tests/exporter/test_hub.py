"""Uploads, through the real client to a stand-in server on loopback."""

import json
import os
import sys

import pytest

import robo_datasets as rd
from robo_datasets.exporter.lerobot.card import dataset_card
from tests.support.helpers import DUMMY, command, files
from tests.support.hub_server import Hub


@pytest.fixture
def hub():
    with Hub() as server:
        yield server
        server.shutdown()


@pytest.fixture
def push(hub, out, tmp_path):
    def run(*flags, token="good", repo="lab/arm"):
        settings = {"HF_ENDPOINT": hub.url, "HF_TOKEN": token, "HF_HOME": str(tmp_path / "hf"), "HF_HUB_OFFLINE": "0"}
        arguments = ["export", "lerobot", DUMMY / "droid", out, "--repo-id", repo, "--push-to-hub", "--workers", 1]
        return command(*arguments, *flags, env=os.environ | settings | {"HF_HUB_DISABLE_XET": "1"})

    return run


def without_card(tree):
    return {path: content for path, content in tree.items() if path != "README.md"}


def test_upload_is_private_unlicensed_and_tagged_and_a_second_one_replaces_it(hub, push, out):
    from huggingface_hub import DatasetCard

    result = push("--data-file-mb", 0.001)
    assert result.returncode == 0, result.stderr
    assert hub.private and without_card(hub.tags["v3.0"]) == files(out)
    assert DatasetCard(hub.tags["v3.0"]["README.md"].decode()).data.to_dict() == {
        "task_categories": ["robotics"],
        "tags": ["LeRobot", "openx"],
        "configs": [{"config_name": "default", "data_files": "data/*/*.parquet"}],
    }

    (out / "notes.txt").write_text("not for the world")
    result = push("--overwrite", "--limit", 1, "--public", "--license", "cc-by-4.0")
    assert result.returncode == 0, result.stderr
    (out / "notes.txt").unlink()
    assert not hub.private and without_card(hub.tags["v3.0"]) == files(out)
    assert DatasetCard(hub.tags["v3.0"]["README.md"].decode()).data.license == "cc-by-4.0"


def test_a_second_upload_keeps_the_owners_card_licence_and_files(hub, push, out):
    from huggingface_hub import DatasetCard

    assert push("--license", "mit").returncode == 0
    card = hub.commits[-1]["README.md"].replace(b"tags:", b"# ours\npretty_name: Arms\ntags:") + b"\n## Cite us \\1\n"
    theirs = {"meta/modality.json": b"{}", "meta/tasks.jsonl": b"for older readers", "data/NOTES.md": b"notes"}
    hub.commits.append(hub.commits[-1] | theirs | {"README.md": card})
    result = push("--exclude", "*/take_0")
    assert result.returncode == 0 and "no licence" not in result.stderr, result.stderr
    assert without_card(hub.tags["v3.0"]) == files(out) | theirs
    now = hub.tags["v3.0"]["README.md"]
    assert now.partition(b"```json")[0] == card.partition(b"```json")[0] and now.endswith(b"## Cite us \\1\n")
    assert json.loads(now.split(b"```")[1].removeprefix(b"json"))["total_episodes"] == 4

    assert push("--overwrite", "--format-version", "v2.1", "--license", "cc0-1.0").returncode == 0
    assert without_card(hub.tags["v2.1"]) == theirs | files(out)
    parsed = DatasetCard(hub.tags["v2.1"]["README.md"].decode())
    assert (parsed.data.license, parsed.data.pretty_name) == ("cc0-1.0", "Arms")
    assert "A LeRobot v2.1 dataset" in parsed.text and "## Cite us" in parsed.text


def test_a_broken_upload_resumes_without_sending_anything_twice(hub, push, out):
    hub.refuses_commits = True
    result = push()
    assert result.returncode == 2 and "the same command resumes the upload" in result.stderr and not hub.tags
    hub.refuses_commits, sent = False, list(hub.uploads)
    assert json.loads(push("--json").stdout)["reused"] == 5
    assert hub.uploads == sent != [] and without_card(hub.tags["v3.0"]) == files(out)


@pytest.mark.parametrize(
    ("keywords", "private", "message"),
    [
        ({"token": ""}, None, "needs a token"),
        ({"token": "bad"}, None, "check the token"),
        ({"repo": "others/arm"}, None, "cannot write to others; it can write to me, lab"),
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
    card = dataset_card(info, None, is_open_x=False)
    assert card.count("```") == 2 and "<script" not in card
    assert json.loads(card.split("```")[1].removeprefix("json")) == info
