"""`--task` and `--tasks` are updates: they encode nothing, and reach episodes whose recordings are gone."""

import json
import shutil

import numpy as np
import pytest

import robo_datasets as rd
from dummy_data.generate import SIDECAR, bridge_trajectory, droid_episode, write_npy, write_rlds
from tests.support.foreign_lerobot import said
from tests.support.helpers import APPEND, EXPORTS, JOBS, QUICK, LeRobot, files, load, records, reviewed, run
from tests.support.released_jobs import take
from tests.support.takes import TINY, Take, takes_in, write_takes

pytestmark = pytest.mark.grid("job")

every_job = pytest.mark.parametrize("job", JOBS)


@pytest.fixture
def tasks(tmp_path):
    def write(**parts):
        (tmp_path / "tasks.json").write_text(json.dumps(parts))
        return str(tmp_path / "tasks.json")

    return write


def agilex(folder):
    write_takes(folder / "pour", take_0=Take(0), take_1=Take(1, task="Stir"))
    texts = {"instruction": "Pour", "simplified_instruction": ["Tip"], "expanded_instruction": ["Pour it all"]}
    (folder / "pour" / SIDECAR).write_text(json.dumps(texts))
    return rd.open_dataset(folder)


def plain_hdf5(folder):
    take(folder / "take_0.hdf5", 0)
    take(folder / "take_1.hdf5", 1, "Stir")
    return rd.open_dataset(folder)


def bridge(folder):
    trajectories = [bridge_trajectory(0, 3, TINY, ["Pour", "Tip"]), bridge_trajectory(1, 4, TINY, ["Stir"])]
    write_npy(folder / "take_0/train/out.npy", trajectories)
    return rd.open_dataset(folder)


def droid(folder):
    episodes = [droid_episode(0, 4, TINY, captions=("Pour", "Tip", "")), droid_episode(1, 5, TINY)]
    return rd.open_dataset(write_rlds(folder, "r2d2_faceblur", {"train": [episodes]}))


def lerobot(folder):
    run("lerobot", plain_hdf5(folder / "recorded"), folder / "dataset")
    return rd.open_dataset(folder / "dataset")


def build(folder):
    return rd.open_dataset(run("build", agilex(folder / "recorded"), folder / "data").folder)


def merge(folder):
    take(folder / "more/take_2.hdf5", 2)
    lerobot(folder)
    return rd.merge(folder / "dataset", folder / "more")


def with_embeddings(folder):
    for seed, task in enumerate(("Pour", "Stir")):
        take(folder / f"take_{seed}.hdf5", seed, task, language_embedding=np.full((3 + seed, 8), seed, "f4"))
    return rd.open_dataset(folder)


@pytest.mark.cases(1)
@every_job
@pytest.mark.parametrize("write", [agilex, plain_hdf5, bridge, droid, lerobot, build, merge, with_embeddings])
def test_a_correction_converts_nothing_and_gives_the_files_of_a_first_run(write, job, tasks, tmp_path, out):
    source = write(tmp_path / "raw")
    run(job, source, out)
    edits = [{"texts": {"Pour": "Pour the tee"}}, {"texts": {"Pour": "Pour the tea"}, "paths": {"*take_0*": "Wipe"}}]
    for number, edit in enumerate([*edits, "One task for all", {}]):
        options = {"task": edit} if isinstance(edit, str) else {"tasks": tasks(**edit)}
        for path in (tmp_path / "raw").rglob("*"):
            path.chmod(0o700 + number)  # so each is read again, and must not seem to be another recording
        summary = run(job, source, out, **options)
        run(job, source, tmp_path / str(number), **options)
        assert (summary.written, summary.set_aside) == (0, 0) and summary.retasked
        assert files(out) == files(tmp_path / str(number))
    assert rd.verify(summary.folder, against=source, quiet=True).problems == []


@every_job
@pytest.mark.parametrize("at_first", [None, "Pour the tee"])
def test_it_reaches_episodes_whose_recordings_are_gone(at_first, job, tasks, tmp_path, out):
    first = {"tasks": tasks(texts={"Pour": at_first})} if at_first else {}
    run(job, write_takes(tmp_path / "a", one=Take(0), two=Take(1, task="Stir")), out, **first)
    videos = {name: content for name, content in files(out).items() if "camera.mp4" in name}
    shutil.rmtree(tmp_path / "a")
    corrections = tasks(texts={"Pour": "Pour the tea"}, paths={"two.hdf5": "Stir well"})
    summary = run(job, write_takes(tmp_path / "b", three=Take(2)), out, APPEND, tasks=corrections)
    assert takes_in(job, out) == [Take(0, 0, "Pour the tea"), Take(1, 0, "Stir well"), Take(2, 0, "Pour the tea")]
    assert (summary.written, summary.retasked) == (1, 2) and "--tasks" not in said(summary)
    assert videos.items() <= files(out).items()
    assert not any(b"Pour the tee" in content for content in files(out).values())
    assert rd.verify(summary.folder, against=tmp_path / "b", quiet=True).problems == []


@every_job
def test_and_those_that_were_set_aside_meanwhile(job, tmp_path, out):
    source = write_takes(tmp_path / "raw", one=Take(0), two=Take(1))
    run(job, source, out)
    (source / "two.hdf5").unlink()
    run(job, source, out, task="Stir")
    run(job, source, out, APPEND, task="Stir")
    assert takes_in(job, out) == [Take(0, task="Stir"), Take(1, task="Stir")]


def test_a_review_shows_the_new_task_and_keeps_its_videos(tmp_path, out):
    source = write_takes(tmp_path / "raw", one=Take(0))
    rd.review(source, out, run=QUICK)
    assert rd.review(source, out, inputs=rd.InputOptions(task="Stir"), run=QUICK).written == 0
    assert "Stir" in json.dumps(reviewed(out)) and "Pour" not in json.dumps(reviewed(out))


def test_an_update_that_forgets_the_flag_is_refused(tmp_path, out):
    source = write_takes(tmp_path / "raw", one=Take(0))
    run("lerobot", source, out, task="Stir")
    with pytest.raises(rd.ConversionError, match=r"--task 'Stir', and without it the recorded tasks would return"):
        run("lerobot", source, out)


@pytest.mark.parametrize("job", ["build", "tfrecord", "lerobot"])
def test_a_language_embedding_of_the_old_text_is_left_out_also_without_the_recording(job, tmp_path, out):
    def fields():
        if job == "lerobot":
            return [*LeRobot(out).features, *LeRobot(out).rows[0], *LeRobot(out).stats]
        return load(summary.folder)[0] if job == "build" else records(min(out.rglob("*.tfrecord")))[0]

    options = {"profile": "none"}
    summary = run(job, with_embeddings(tmp_path / "raw"), out, **options)
    assert any("language_embedding" in name for name in fields())
    (tmp_path / "raw/take_0.hdf5").unlink()
    summary = run(job, rd.open_dataset(tmp_path / "raw"), out, APPEND, task="Wipe", **options)
    assert summary.splits == {"train": 2} and not any("embedding" in name for name in fields())
    assert rd.verify(summary.folder, read_all=True, quiet=True).problems == []


def test_so_are_the_embeddings_that_rdt_has_made_of_a_corrected_sidecar(tasks, tmp_path, out):
    source = agilex(tmp_path / "raw").info.place
    write_takes(tmp_path / "raw/wipe", take_2=Take(2, task="Wipe"))
    (tmp_path / "raw/wipe" / SIDECAR).write_text(json.dumps({"instruction": "Wipe"}))
    run("tfrecord", source, out)
    for folder in ("pour", "wipe"):
        (out / folder / "lang_embed_0.pt").write_text(folder)
    run("tfrecord", source, out, tasks=tasks(texts={"Wipe": "Wipe the table"}))
    embeddings = {str(path.relative_to(out)): path.read_text() for path in out.rglob("*.pt")}
    assert embeddings == {"pour/lang_embed_0.pt": "pour", ".robo_datasets/not_ours/1/wipe/lang_embed_0.pt": "wipe"}
    (out / "wipe/lang_embed_0.pt").write_text("wipe the table")
    run("tfrecord", source, out, tasks=tasks(texts={"Wipe": "Wipe the floor"}))
    moved = sorted(path.read_text() for path in (out / ".robo_datasets/not_ours").rglob("*.pt*"))
    assert moved == ["wipe", "wipe the table"]


def for_openpi(source, out, run=QUICK, **options):
    return EXPORTS["lerobot"](source, out, options=rd.LeRobotOptions(**options), run=run)


def test_an_update_that_names_no_trainer_keeps_its_files_true(tmp_path, out):
    source = write_takes(tmp_path / "raw", one=Take(0))
    chosen = {"trainer": "openpi", "action_horizon": 2}
    for_openpi(source, out, **chosen)
    summary = for_openpi(write_takes(source, two=Take(1)), out, APPEND)
    for_openpi(source, tmp_path / "fresh", **chosen)
    assert files(out) == files(tmp_path / "fresh") and "trainer/config.py" in summary.next_command
    assert for_openpi(source, out, trainer="none", format_version="v2.1").written == 0
    assert not (out / "trainer").exists()


def test_so_does_a_build(tmp_path, out):
    source = write_takes(tmp_path / "raw", one=Take(0))
    rd.build("agilex", source, data_dir=out, options=rd.BuildOptions(trainer="octo"), run=QUICK)
    summary = rd.build("agilex", write_takes(source, two=Take(1)), data_dir=out, run=APPEND)
    assert (summary.written, summary.reused) == (1, 1) and (summary.folder / "trainer/config.py").is_file()
