"""A trainer's files over the life of a result."""

import shutil
from dataclasses import replace

import pytest

import robo_datasets as rd
from robo_datasets.io.lerobot import FACTS_FILE
from tests.support.helpers import QUICK, counts, files
from tests.support.trainers import POSE, config_of, constants, convert, problems, robot

every_trainer = pytest.mark.parametrize("trainer", ["gr00t", "openpi", "openvla", "octo"])
V2 = rd.LeRobotOptions(format_version="v2.1")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return robot(POSE, cameras=["top", "side"], deltas=True).write(tmp_path_factory.mktemp("source"))


def test_a_finished_export_gets_and_loses_the_files_without_converting(source, out):
    assert "next_command" not in rd.export_lerobot(source, out, options=V2, run=QUICK).as_dict()
    plain = files(out)
    assert counts(convert("gr00t", source, out)) == (0, 1, 0, 0)
    assert {name for name, _ in plain.items() - files(out).items()} == {FACTS_FILE}  # it has measured the actions
    assert files(out).keys() - plain.keys() == {"meta/modality.json", "trainer/modality_config.py"}
    assert counts(convert("openpi", source, out)) == (0, 1, 0, 0)
    assert files(out).keys() - plain.keys() == {"trainer/config.py", "trainer/norm_stats.json"}
    for_none = replace(V2, trainer="none")
    assert counts(rd.export_lerobot(source, out, options=for_none, run=QUICK)) == (0, 1, 0, 0) and files(out) == plain


def test_a_build_changes_its_trainer_and_views_without_converting(source, out):
    convert("octo", source, out)
    assert constants(convert("openvla", source, out))["CAMERAS"]["primary"] == "top"
    summary = convert("openvla", source, out, views="primary=side")
    assert (counts(summary), constants(summary)["CAMERAS"]["primary"]) == ((0, 1, 0, 0), "side")


@pytest.mark.parametrize("trainer", ["gr00t", "octo"])
def test_a_result_of_another_form_needs_overwrite(trainer, source, out):
    convert(None, source, out) if trainer == "octo" else rd.export_lerobot(source, out, run=QUICK)
    before = files(out)
    with pytest.raises(rd.ConversionError, match="--overwrite"):
        convert(trainer, source, out)
    assert files(out) == before
    assert config_of(convert(trainer, source, out, run=replace(QUICK, overwrite=True))).exists()


def test_a_refusal_leaves_the_result_as_it_was(source, out):
    first, before = convert("openpi", source, out), files(out)
    with pytest.raises(rd.ConversionError, match="--views"):
        convert("openpi", source, out, views="primary=rear")
    assert files(out) == before and problems(first, source) == []
    assert counts(convert("openpi", source, out)) == (0, 1, 0, 0)


@pytest.mark.cases(2)
@every_trainer
def test_a_rerun_says_the_same_and_keeps_what_the_trainer_wrote(trainer, source, out, capsys):
    first = convert(trainer, source, out)
    own = "meta/relative_stats.json" if trainer in ("gr00t", "openpi") else f"dataset_statistics_{64 * 'a'}.json"
    (first.folder / "trainer/__pycache__").mkdir()
    for name in (own, "trainer/__pycache__/config.cpython-310.pyc"):
        (first.folder / name).write_text("{}")
    before = files(first.folder)
    again = convert(trainer, source, out, run=replace(QUICK, quiet=False))
    assert (counts(again), again.warnings, files(first.folder)) == ((0, 1, 0, 0), first.warnings, before)
    assert again.as_dict()["next_command"] == first.next_command and first.next_command in capsys.readouterr().err
    assert problems(first, source) == []
    config_of(first).unlink()
    assert counts(convert(trainer, source, out)) == (0, 1, 0, 0) and files(first.folder) == before


@every_trainer
def test_a_moved_result_has_the_same_files_and_another_command(trainer, source, out, tmp_path):
    first, before = convert(trainer, source, out), files(out)
    moved = shutil.move(out, tmp_path / "moved")
    assert convert(trainer, source, moved).next_command == first.next_command.replace(str(out), str(moved))
    assert files(moved) == before


def test_the_run_that_finishes_an_array_writes_the_files(source, out):
    share = convert("openpi", source, out, run=replace(QUICK, num_jobs=1, job_index=0))
    assert share.next_command is None and not (out / "trainer").exists()
    summary = convert("openpi", source, out)
    assert summary.written == 0 and config_of(summary).exists()
