"""The command, as a user runs it."""

import json
import os
import re
import shutil

import pytest

from robo_datasets import catalog
from robo_datasets.__main__ import OVERVIEW
from robo_datasets.cli import app, main
from tests.support.edits import run_command
from tests.support.foreign_lerobot import Foreign
from tests.support.helpers import DUMMY, LeRobot, command, files

JOBS = [
    ("build", "agilex", DUMMY / "agilex", "--data-dir"),
    ("export", "tfrecord", DUMMY / "bridge"),
    ("export", "video", DUMMY / "droid"),
    ("export", "lerobot", DUMMY / "droid"),
]


@pytest.mark.cases(1)
@pytest.mark.parametrize("job", JOBS, ids=lambda job: job[1])
def test_bytes_do_not_depend_on_workers_and_heavy_libraries_stay_out(job, tmp_path):
    one = command(*job, tmp_path / "one", "--workers", 1, "--quiet")
    assert (one.returncode, one.stdout, one.stderr) == (0, "", "")
    two = command(*job, tmp_path / "two", "--workers", 2, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert files(tmp_path / "one") == files(tmp_path / "two") != {}
    assert "100%" in two.stderr and "episodes/s" in two.stderr and "0 reused" in two.stderr
    imported = {line.rpartition("|")[2].strip() for line in two.stderr.splitlines()}
    assert "numpy" in imported and not imported & {"tensorflow", "apache_beam", "torch", "pandas"}
    assert ("tensorflow_datasets" in imported) == (job[0] == "build")


def test_help_imports_nothing_heavy():
    result = command("export", "lerobot", "--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert result.returncode == 0 and "--format-version" in result.stdout and " numpy" not in result.stderr


def test_the_overview_lists_every_command_without_loading_the_parser():
    def commands(group, prefix=""):
        for name in sorted(name for name in group if not name.startswith("-")):
            if function := group[name].default_command:
                yield f"{prefix}{name} {function.__doc__.splitlines()[0]}"
            else:
                yield from commands(group[name], f"{name} ")

    result = command("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    listed = [
        " ".join(line.split()) for line in result.stdout.partition("Commands:")[2].splitlines() if line[:1] == " "
    ]
    assert result.returncode == 0 and listed == list(commands(app)) and "cyclopts" not in result.stderr
    bare = command()
    assert (bare.returncode, bare.stdout, bare.stderr) == (2, "", result.stdout)


@pytest.mark.parametrize(
    "name",
    ["", "export", "build", "inspect", "review", "run", "verify", *(f"export {one}" for one in catalog.EXPORTERS)],
)
def test_help_opens_with_an_example_and_shows_no_empty_default(name, capsys):
    app([*name.split(), "--help"])
    shown = capsys.readouterr().out if name else OVERVIEW
    assert re.match(rf"Examples?:\n  robo-datasets {name}", shown)
    assert set(re.findall(r"\[default:[\s│]+([^]]*)]", shown)) <= {"stretch", "default", "100", "200", "v3.0"}


def test_a_bad_file_gives_status_1_and_the_summary(raw, out):
    (raw / "agilex/roll_ball/bad \x1b[2J.hdf5").write_text("junk")
    result = command("export", "video", raw / "agilex", out, "--json", "--quiet")
    summary = json.loads(result.stdout)
    reason = summary["failed"][0]["reason"]
    assert result.returncode == 1 and "is not a readable HDF5 file" in reason
    assert summary == {
        "written": 3,
        "reused": 0,
        "steps": 36,
        "filtered": {"no motion": 1},
        "failed": [{"source": "roll_ball/bad \x1b[2J.hdf5", "reason": reason}],
        "warnings": {},
        "removed": [],
        "splits": {"train": 3},
        "fps": 25,
    }
    assert result.stderr == f"  failed: roll_ball/bad \\x1b[2J.hdf5: {reason}\n"


@pytest.mark.cases(9)
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("export video nowhere {out}", "is neither a folder nor a dataset built in"),
        ("export video {raw} {out}", "mixes AgileX"),
        ("export video {raw}/agilex/roll_ball/episode_2.hdf5 {out}", "is a file; pass its folder"),
        ("export video {raw}/droid/1.0.0 {raw}/droid/1.0.0 --overwrite", "is the input"),
        ("export video {raw}/droid {raw}/agilex/roll_ball/episode_2.hdf5", "the output must be a folder"),
        ("export video {raw}/droid {out} --split test", "has no split 'test'"),
        ("export video {raw}/droid {out} --jpeg-order rgb", "applies to raw AgileX, HDF5, bags and folders of files"),
        ("export video {raw}/droid {out} --resize 100", "--resize must be HEIGHTxWIDTH"),
        ("export video {raw}/droid {out} --fps nan", "--fps must be a number"),
        ("export video {raw}/droid {out} --workers 0", "--workers must be a whole number of at least 1"),
        ("export video {raw}/droid {out} --colour", "--colour"),
        ("export lerobot {raw}/droid {out} --cameras top", "--cameras names top, but the cameras are"),
        ("export lerobot {raw}/droid", "give OUT, or --repo-id"),
        ("export lerobot {raw}/droid --repo-id ../x", "--repo-id must be OWNER/NAME"),
        ("build agilex {raw}/bridge --data-dir {out}", "holds no episodes; expected *.hdf5"),
        ("build droid_video {raw}/bridge --data-dir {out}", "holds no dataset_info.json"),
        ("build agilex {raw}/agilex --data-dir {out} --config ../x", "--config must be a name"),
        ("build aloha {raw}", "agilex"),
    ],
)
def test_wrong_usage_gives_status_2_and_changes_nothing(arguments, message, raw, out, capsys):
    before = files(raw)
    assert main([part.format(raw=raw, out=out) for part in arguments.split()] + ["--json"]) == 2
    printed = capsys.readouterr()
    assert message in printed.err and message in json.loads(printed.out)["error"]
    assert not out.exists() and files(raw) == before


def test_a_folder_around_a_lerobot_dataset_names_the_one_to_pass(tmp_path, capsys):
    dataset = tmp_path / "download/data"
    assert main(["export", "lerobot", str(DUMMY / "bridge"), str(dataset), "--workers", "1"]) == 0
    assert main(["inspect", str(dataset.parent)]) == 2
    assert f"there is LeRobot data in {dataset}; pass that folder" in capsys.readouterr().err


@pytest.mark.usefixtures("in_threads")
def test_built_datasets_are_found_by_name_config_and_version(built, tmp_path, monkeypatch):
    data_dir = shutil.copytree(built, tmp_path / "data")
    monkeypatch.setenv("TFDS_DATA_DIR", str(data_dir))
    assert main(["build", "agilex", str(DUMMY / "agilex"), "--config", "one", "--limit", "1", "--workers", "1"]) == 0
    for number, (name, episodes) in enumerate({"agilex_rdt": 3, "agilex_rdt/one": 1, "agilex_rdt:1.0.0": 3}.items()):
        assert main(["export", "tfrecord", name, str(tmp_path / str(number)), "--workers", "1"]) == 0
        assert len(list((tmp_path / str(number)).rglob("*.tfrecord"))) == episodes
    assert main(["export", "tfrecord", "agilex_rdt", str(tmp_path / "x"), "--no-trim"]) == 2


def test_the_bridge_scripts_command_line(out):
    flags = [
        f"--input_path={DUMMY / 'bridge'}",
        "--output_path",
        str(out),
        "--depth=5",
        "--overwrite",
        "--num_workers=1",
    ]
    assert main(["export", "tfrecord", *flags]) == 0
    assert len(files(out)) == 5


@pytest.mark.usefixtures("in_threads")
def test_the_lerobot_scripts_command_line(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_LEROBOT_HOME", str(tmp_path))
    flags = (
        "--repo-id lab/droid --robot-type panda --fps 30 --use-videos --image-writer-process 0 --image-writer-threads 8"
    )
    assert main(["export", "lerobot", "--raw-dir", str(DUMMY / "droid"), *flags.split()]) == 0
    info = LeRobot(tmp_path / "lab/droid").info
    assert (info["robot_type"], info["fps"], info["total_episodes"]) == ("panda", 30, 5)


@pytest.mark.parametrize("mistyped", ["--dry-run", "--prun", "--overwrit", "--write", "--over"])
def test_a_mistyped_flag_is_never_answered_with_one_that_deletes(mistyped, out, capsys):
    status, printed = run_command(capsys, "export", "lerobot", DUMMY / "agilex", out, mistyped)
    assert status == 2 and mistyped in printed["error"]
    assert not {"--prune", "--overwrite"} & set(re.findall(r"--[a-z-]+", printed["error"]))


def test_a_refusal_of_other_options_names_only_the_flag_that_was_given(tmp_path, out, capsys):
    source = Foreign().write(tmp_path / "source")
    run_command(capsys, "export", "lerobot", source, out, "--resample", 5)
    error = run_command(capsys, "export", "lerobot", source, out)[1]["error"]
    assert re.findall(r"--[a-z-]+", error) == ["--resample", "--overwrite"]
