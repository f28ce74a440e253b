"""Whatever was asked for and did not happen is said."""

import json
import shutil

import numpy as np
import pytest

import robo_datasets as rd
from dummy_data.generate import agilex_episode, bridge_trajectory, film, jpeg, write_hdf5, write_npy
from robo_datasets.cli import main
from tests.support.helpers import DUMMY, EXPORTS, JOBS, QUICK, LeRobot, counts, files, load, record, run, seeds_in

pytestmark = pytest.mark.grid("job")

every_job = pytest.mark.parametrize("job", JOBS)


def ours(summary):
    """The warnings, but for that of every small recording."""
    return {warning: count for warning, count in summary.warnings.items() if "RDT's reader" not in warning}


@pytest.fixture
def source(tmp_path):
    return record(tmp_path / "raw/task", 0, 1, 2).parent


@pytest.mark.cases(2)
@pytest.mark.parametrize(
    "entry",
    [
        "{root}/task/episode_1.hdf5",
        "{link}/task/episode_1.hdf5",
        "{root}/task/*_1.hdf5",
        "raw/task/episode_1.hdf5",
        "./raw/../raw/task/episode_1.hdf5",
        "~/raw/task/episode_1.hdf5",
        "task\\episode_1.hdf5",
        ".\\raw\\task\\episode_1.hdf5",
        '"task/episode_1.hdf5"',
        "'{root}/task/episode_1.hdf5'",
        '"task\\\\episode_1.hdf5",',
        "\u201ctask/episode_1.hdf5\u201d",
        "task/episode_1.hdf5  # dropped the cup",
    ],
)
@pytest.mark.parametrize("in_a_list", [False, True])
def test_patterns_may_be_pasted(entry, in_a_list, source, out, tmp_path, monkeypatch):
    (tmp_path / "link").symlink_to(source)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    entry = entry.format(root=source, link=tmp_path / "link")
    (tmp_path / "list.txt").write_text(entry + "\n")
    summary = run("video", source, out, exclude="list.txt" if in_a_list else entry)
    assert (seeds_in("video", out), summary.warnings) == ([0, 2], {})
    monkeypatch.chdir(out)
    assert rd.verify(out, against=source, quiet=True).problems == []


def test_a_path_from_the_input_comes_before_one_from_the_working_directory(source, out, monkeypatch):
    record(source, 3, name="episode_1.hdf5")
    monkeypatch.chdir(source / "task")
    run("video", source, out, exclude="episode_1.hdf5")
    assert seeds_in("video", out) == [0, 1, 2]


@pytest.mark.usefixtures("in_threads")
def test_an_entry_that_matches_nothing_is_named_with_the_nearest_source(source, out, capsys):
    entries = ["episode_1.hdf5", "task/epsiode_2.hdf5", "task/episode_0.hdf5"]
    expected = [
        "--exclude episode_1.hdf5 matches no episode; the nearest source is task/episode_1.hdf5",
        "--exclude task/epsiode_2.hdf5 matches no episode; the nearest source is task/episode_2.hdf5",
    ]
    for _ in range(2):
        assert main(["export", "video", str(source), str(out), "--json", *(f"--exclude={one}" for one in entries)]) == 0
        printed = capsys.readouterr()
        assert json.loads(printed.out)["warnings"] == dict.fromkeys(expected, 0)
        assert all(f"warning: {line}\n" in printed.err for line in expected)
    report = rd.inspect(source, inputs=rd.InputOptions(exclude=entries), run=QUICK)
    assert set(expected) <= {problem.message for problem in report.problems} and "" not in report.suspects
    assert main(["export", "video", str(source), str(out), "--include", "taks"]) == 2
    assert "--include taks matches no episode; the nearest source is task" in capsys.readouterr().err


def test_so_it_is_where_paths_are_inside_the_records(out):
    typo = "r2d2-data-full/LAB/sucess/2023-07-07/take_3"
    (warning,) = run("video", DUMMY / "droid", out, exclude=[typo, "*/take_0"]).warnings
    assert warning == f"--exclude {typo} matches no episode; the nearest source is {typo.replace('suc', 'succ')}"


@pytest.mark.cases(2)
@pytest.mark.parametrize(
    "name", ["take[1].hdf5", "take*.hdf5", "take?.hdf5", "#take1.hdf5", " take1.hdf5", "ta\nke.hdf5"]
)
def test_saved_suspects_match_only_themselves(name, tmp_path, out):
    source = record(tmp_path / "raw", 0, name="take1.hdf5")
    (source / name).write_text("junk")
    rd.inspect(source, save_suspects=tmp_path / "suspects.txt", run=QUICK)
    for exclude in (str(tmp_path / "suspects.txt"), name):
        summary = run("video", source, out, exclude=exclude)
        assert (summary.splits, summary.filtered, summary.warnings) == ({"train": 1}, {"excluded": 1}, {})


@pytest.mark.parametrize("job", EXPORTS)
@pytest.mark.parametrize("is_built", [False, True])
@pytest.mark.parametrize("cameras", ["image0", "images1", "images0,imagse1"])
def test_cameras_that_no_episode_has_are_refused(cameras, is_built, job, built, out):
    with pytest.raises(rd.ConversionError) as refusal:
        run(job, built / "bridge_numpy" if is_built else DUMMY / "bridge", out, cameras=cameras)
    failed = refusal.value.summary.failed if hasattr(refusal.value, "summary") else []
    assert f"--cameras names {cameras.split(',')[-1]}" in (failed[0].reason if failed else str(refusal.value))
    assert not out.exists()


@pytest.mark.parametrize("job", EXPORTS)
@pytest.mark.parametrize("some_have_it", [False, True])
def test_a_camera_that_episodes_may_lack_is_the_same_from_raw_and_from_its_build(some_have_it, job, tmp_path):
    trajectories = [bridge_trajectory(0), bridge_trajectory(1)]
    for observation in trajectories[1]["observations"] if some_have_it else ():
        observation["images1"] = observation["images0"][::-1]
    source = write_npy(tmp_path / "raw/train/out.npy", trajectories).parent.parent
    built = rd.build("bridge", source, data_dir=tmp_path / "data", run=QUICK).folder
    for name, folder in (("from_raw", source), ("from_build", built)):
        summary = run(job, folder, tmp_path / name, cameras="images0,images1")
        assert counts(summary) == (2, 0, 0, 0)
        assert summary.warnings["--cameras names images1, which is not recorded"] == 2 - some_have_it
    assert files(tmp_path / "from_raw") == files(tmp_path / "from_build")


@every_job
def test_a_dataset_among_the_recordings_is_named(job, source):
    run("lerobot", DUMMY / "bridge", source / "older")
    for _ in range(2):
        (warning,) = ours(run(job, source, source / "out"))
        assert warning.startswith(f"the LeRobot dataset in {source}/older is not part of this input")


def test_so_is_an_rlds_dataset_among_them_and_a_lerobot_one_beside_that(source, out, tmp_path):
    shutil.copytree(DUMMY / "droid", source / "droid")
    assert [warning[:20] for warning in run("build", source, out).warnings] == ["the RLDS dataset in "]
    shutil.rmtree(source / "task")
    run("lerobot", DUMMY / "bridge", source / "older")
    assert [warning[:20] for warning in run("video", source, tmp_path / "video").warnings] == ["the LeRobot dataset "]


@every_job
def test_episodes_without_a_task_are_counted(job, source, out):
    ((warning, count),) = ours(run(job, record(source, 3, 4, instruction=" "), out)).items()
    assert count == 2 and "--require-language" in warning and "--default-task" in warning


@pytest.mark.cases(3)
@pytest.mark.usefixtures("in_threads")
@pytest.mark.parametrize(
    ("arguments", "idle"),
    [
        ("video agilex --keep-failures", "--keep-failures"),
        ("lerobot droid --keep-failures", "--keep-failures"),
        ("tfrecord droid --keep-unlabelled", "--keep-unlabelled"),
        ("video droid --keep-failures --require-success", "--keep-failures"),
        ("video droid_video --keep-failures", "--keep-failures"),
        ("video droid --keep-failures --keep-unlabelled", None),
        ("video bridge --no-trim", "--no-trim"),
        ("video agilex --no-trim --motion-threshold 1", "--motion-threshold"),
        ("tfrecord bridge --fps 3", "--fps"),
        ("lerobot bridge --images --crf 3", "--crf"),
        ("lerobot bridge --format-version v2.1 --data-file-mb 3", "--data-file-mb"),
        ("lerobot bridge --as-published", "--as-published"),
        ("lerobot bridge --license mit", "--license"),
    ],
)
def test_a_flag_that_does_nothing(arguments, idle, built, out, capsys):
    job, name, *flags = arguments.split()
    source = built / name if name == "droid_video" else DUMMY / name
    assert main(["export", job, str(source), str(out), *flags, "--workers", "1", "--json"]) == 0
    printed = capsys.readouterr()
    found = [warning.split()[0] for warning in json.loads(printed.out)["warnings"] if "does nothing" in warning]
    assert found == ([idle] if idle else []) and (f"warning: {idle} does nothing" in printed.err) == bool(idle)


@pytest.mark.cases(1)
@pytest.mark.parametrize("job", ["build", "lerobot"])
@pytest.mark.parametrize("limit", [1, 2, 3])
@pytest.mark.parametrize("fault", ["other size", "junk picture"])
def test_an_odd_episode_does_not_use_up_the_limit(fault, limit, job, tmp_path, out):
    pictures = [jpeg(frame) for frame in film(0, 0, 6, (20, 20) if fault == "other size" else (48, 64))]
    pictures[-1] = b"junk" if fault == "junk picture" else pictures[-1]
    source = record(tmp_path / "raw", 0, **{"observations/images/cam_high": np.array(pictures)})
    record(record(source, 1, 2, 3, base_action=None), 4)
    summary = run(job, source, out, limit=limit)
    assert (seeds_in(job, out), counts(summary)) == ([1, 2, 3][:limit], (limit, 0, 4 - limit, 1))
    assert rd.verify(summary.folder, against=source, quiet=True).problems == []


def test_a_field_that_only_episodes_beyond_the_limit_have_is_not_filled_in(tmp_path, out):
    source = record(record(tmp_path / "raw", 0, base_action=None), 1, 2)
    assert "steps/base_action" not in load(run("build", source, out, limit=1).folder)[0]


def test_inspect_counts_kept_episodes_towards_the_limit(out):
    report = rd.inspect(DUMMY / "droid", inputs=rd.InputOptions(limit=2), run=QUICK)
    assert (report.kept_steps, report.episodes_read) == (run("video", DUMMY / "droid", out, limit=2).steps, 4)


def test_a_build_that_was_cut_is_not_cut_again_and_keeps_its_source_steps(tmp_path):
    folder = "r2d2-data-full/LAB/success/2023-07-07/take_3"
    (tmp_path / "ranges.json").write_text(json.dumps({f"{folder}/recordings/MP4--{folder}/trajectory.h5": [[2, 9]]}))
    cut = rd.InputOptions(keep_ranges=str(tmp_path / "ranges.json"))
    source = rd.build("droid_video", DUMMY / "droid", data_dir=tmp_path / "0", inputs=cut, run=QUICK).folder
    for copy in ("1", "2"):
        for inputs in (cut, rd.InputOptions(drop_idle=True)):
            with pytest.raises(rd.ConversionError, match="was cut into ranges when it was built"):
                rd.build("droid_video", source, data_dir=tmp_path / copy, inputs=inputs, run=QUICK)
        source = rd.build("droid_video", source, data_dir=tmp_path / copy, run=QUICK).folder
        (episode,) = load(source)
        assert (episode["episode_metadata/source_index"], *episode["episode_metadata/source_steps"]) == (3, 2, 9)


@pytest.mark.parametrize("job", ["video", "lerobot"])
def test_control_characters_in_a_cameras_name_stay_out_of_file_names(job, tmp_path, out):
    content = agilex_episode(0, 6, (16, 16))
    content["observations/images/top\n\x1b[2J"] = content.pop("observations/images/cam_high")
    source = write_hdf5(tmp_path / "raw/a.hdf5", content).parent
    (warning,) = run(job, source, out).warnings
    assert all(map(str.isprintable, files(out))) and "is called top__[2J" in warning
    assert job == "video" or "observation.images.top__[2J" in LeRobot(out).features
    report = rd.verify(out, against=source, quiet=True)
    assert (report.problems, report.compared) == ([], 1)
