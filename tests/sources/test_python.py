"""A lab's own format, through a function or an iterable."""

import subprocess
import sys

import numpy as np
import pytest

import robo_datasets as rd
from dummy_data.generate import film, jpeg
from robo_datasets.io.media.video_index import VideoIndex
from tests.support.helpers import APPEND, DUMMY, JOBS, QUICK, ROOT, LeRobot, counts, files, load, psnr, video_frames
from tests.support.video_files import numbers_of, write_numbered

pytestmark = pytest.mark.grid("job")

every_job = pytest.mark.parametrize("job", JOBS)


def make(seed, **changes):
    steps = 4 + seed
    arrays = {
        "observation/state": np.float32(np.arange(steps)[:, None] + [seed, 0.5]),
        "observation/top": film(seed, 0, steps, (48, 64)),
        "observation/wrist": list(map(jpeg, film(seed, 1, steps, (48, 64)))),
        "observation/top_depth": np.full((steps, 48, 64), 1000 + seed, np.uint16),
        "action": np.float32(np.arange(steps)[:, None] + [0, 1, 2]),
        "force": np.arange(steps) * 3,
    }
    metadata = {"operator": "A", "started": 1.7e9 + 0.25, "level": 1 if seed else 0.5} | (
        {"tags": ["a"]} if seed else {}
    )
    return rd.Episode.from_arrays(arrays | changes, task=f"Pour {seed}", metadata=metadata)


def load_file(path):
    return make(int(path.read_text()))


def convert(job, data, out, run=QUICK):
    if job == "build":
        return rd.build(data, data_dir=out, options=rd.BuildOptions(name="my_robot"), run=run)
    return rd.export(job, data, out, run=run)


@pytest.fixture
def paths(tmp_path):
    (tmp_path / "raw").mkdir()
    for seed in range(3):
        (tmp_path / f"raw/take_{seed}.txt").write_text(str(seed))
    return sorted((tmp_path / "raw").iterdir())


@pytest.mark.cases(1)
@every_job
@pytest.mark.parametrize("form", ["load", "generator"])
def test_it_converts_resumes_and_verifies(form, job, paths, out):
    def dataset():
        return (
            rd.from_episodes(paths, load_file, fps=30)
            if form == "load"
            else rd.from_episodes(map(load_file, paths), fps=30)
        )

    data = dataset()
    summary = convert(job, data, out, rd.RunOptions(workers=2, quiet=True))
    assert (counts(summary), summary.steps, summary.fps) == ((3, 0, 0, 0), 15, 30)
    report = rd.verify(summary.folder, against=data, read_all=True, quiet=True)
    assert (report.problems, report.compared) == ([], 3)
    paths[1].write_text("5")
    assert counts(convert(job, dataset(), out)) == (1, 2, 0, 0)


def test_what_a_build_holds(paths, out):
    summary = convert("build", rd.from_episodes(paths, load_file, fps=30), out)
    first, second, _ = load(summary.folder)
    np.testing.assert_array_equal(second["steps/observation/top"], film(1, 0, 5, (48, 64)))
    assert psnr(second["steps/observation/wrist"], film(1, 1, 5, (48, 64))) > 29
    assert (second["steps/force"].tolist(), second["steps/observation/top_depth"].max()) == ([0, 3, 6, 9, 12], 1001)
    assert (second["steps/language_instruction"][0], second["steps/is_last"].tolist()) == (b"Pour 1", [0, 0, 0, 0, 1])
    metadata = [second[f"episode_metadata/{name}"] for name in ("file_path", "operator", "started", "level")]
    assert metadata == [b"take_1.txt", b"A", 1.7e9 + 0.25, 1.0] and first["episode_metadata/level"] == 0.5
    assert summary.warnings == {"the metadata tags filled with empty text": 1}


def test_what_a_lerobot_dataset_holds(paths, out):
    summary = rd.export_lerobot(rd.from_episodes(paths, load_file, fps=30, robot_type="arm"), out, run=QUICK)
    dataset = LeRobot(out)
    own = [
        "observation.images.top",
        "observation.depth.top_depth",
        "observation.images.wrist",
        "observation.state",
        "action",
        "force",
    ]
    assert list(dataset.features)[:-5] == own and (dataset.info["robot_type"], summary.warnings) == ("arm", {})
    assert dataset.column("force", 1).tolist() == [0, 3, 6, 9, 12] and dataset.tasks == ["Pour 0", "Pour 1", "Pour 2"]
    assert '"operator": "A"' in dataset.episodes[0]["source_metadata"]


@every_job
@pytest.mark.parametrize(
    ("load_odd", "message"),
    [
        (lambda: make(0, action=np.zeros((4, 5))), "action is 5 float32 where most episodes have 3 float32"),
        (lambda: make(0, force=["a"] * 4), "force is scalar text where most episodes have scalar int64"),
        (lambda: make(0, action=np.zeros((3, 3))), "action has 3 steps; expected 4"),
        (lambda: {"action": 1}, "gave a dict; expected an Episode"),
        (lambda: {}["qpos"], """KeyError: 'qpos', in <lambda> at"""),
    ],
)
def test_a_fault_of_the_loader_costs_only_its_episode(load_odd, message, job, out):
    summary = convert(job, rd.from_episodes(range(4), lambda seed: make(seed) if seed else load_odd(), fps=30), out)
    (failure,) = summary.failed
    assert (summary.written, failure.source) == (3, "0") and message in failure.reason


def test_append_needs_no_old_item(paths, out):
    rd.export_lerobot(rd.from_episodes(paths[1:], load_file, fps=30), out, run=QUICK)
    summary = rd.export_lerobot(rd.from_episodes(paths[:1], load_file, fps=30), out, run=APPEND)
    assert counts(summary) == (1, 2, 0, 0) and LeRobot(out).tasks == ["Pour 1", "Pour 2", "Pour 0"]


def test_an_item_that_is_a_folder_or_holds_a_path_is_loaded_again_when_a_file_changes(paths, out):
    def dataset():
        return rd.from_episodes([paths[0].parent, (paths[2], 0), 7], lambda item: make(1), fps=30)

    rd.export_video(dataset(), out, run=QUICK)
    paths[2].write_text("changed")
    assert counts(rd.export_video(dataset(), out, run=QUICK)) == (2, 1, 0, 0)


def test_an_iterable_is_taken_one_by_one_and_may_be_used_again(out):
    taken = []
    data = rd.from_episodes((make(seed) for seed in range(3) if taken.append(seed) is None), fps=30)
    assert "python" in repr(data) and not taken
    assert (len(next(iter(data))), taken) == (4, [0])
    assert [one.task for one in data] == [one.task for one in data] == ["Pour 0", "Pour 1", "Pour 2"]
    assert rd.inspect(data, run=QUICK).steps == 15 and taken == [0, 1, 2]


def test_an_iterable_that_breaks_off_never_gives_a_smaller_dataset(out):
    rd.export_video(rd.from_episodes(map(make, range(3)), fps=30), out, run=QUICK)
    before, data = files(out), rd.from_episodes((make(seed + 0 // (1 - seed)) for seed in range(3)), fps=30)
    for _ in range(2):
        with pytest.raises(rd.ConversionError, match=r"stopped at episode 1: ZeroDivisionError.*test_python\.py"):
            rd.export_video(data, out, run=QUICK)
    assert files(out) == before


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda out: rd.from_episodes("raw/", load_file), "needs a list or another iterable"),
        (lambda out: rd.from_episodes([1], "load"), "needs a function"),
        (lambda out: rd.from_episodes([1], make, fps=0), "--fps must be"),
        (lambda out: rd.export_video([make(0)], out), "from_episodes makes a Dataset"),
        (lambda out: rd.export_video(rd.from_episodes([], make), out), "holds no episodes"),
        (lambda out: rd.build(rd.from_episodes([1], make), data_dir=out), "needs --name"),
    ],
)
def test_wrong_use(call, message, out):
    with pytest.raises(rd.ConversionError, match=message):
        call(out)
    assert not out.exists()


@pytest.mark.extended
def test_the_example(tmp_path):
    subprocess.run([sys.executable, ROOT / "examples/own_format.py", tmp_path], check=True)
    assert [row["length"] for row in LeRobot(tmp_path / "lerobot").episodes] == [13, 18, 23]
    assert load(tmp_path / "tfds/my_robot/default/1.0.0")[0]["steps/action"][1, 0] == 0.25


NAMES = {"action": ["x", "y"], "observation/state": ["a", "b", "c"], "force": ["grip"]}
both_forms = pytest.mark.parametrize("with_loader", [True, False])


def filmed(path, names=NAMES):
    rows = np.float32(np.arange(30)[:, None] + int(path.stem) + np.arange(3))
    arrays = {"action": rows[:, :2], "observation/state": rows, "force": rows[:, 0], "observation/top": str(path)}
    return rd.Episode.from_arrays(arrays, task="Pour", names=names)


def videos(folder):
    return [write_numbered(folder / f"{number}.mp4", first=40 * number) for number in range(3)]


def dataset_of(paths, load_one, with_loader):
    return rd.from_episodes(paths, load_one, fps=15) if with_loader else rd.from_episodes(map(load_one, paths), fps=15)


@pytest.mark.cases(1)
@both_forms
def test_videos_and_names_reach_an_export_and_inspect(with_loader, tmp_path, out):
    paths = videos(tmp_path)
    data = dataset_of(paths, filmed, with_loader)
    rd.export_lerobot(data, out, run=QUICK)
    stored = LeRobot(out)
    assert {key: stored.features[key.replace("/", ".")]["names"] for key in NAMES} == NAMES
    for number, path in enumerate(paths):  # the same pixels, so the packets are copied
        assert np.array_equal(stored.frames("observation.images.top", number), video_frames(path))
    assert rd.inspect(data, run=QUICK).features["action"] == "2 float32 (x, y)"
    assert rd.verify(out, against=data, read_all=True, quiet=True).problems == []


def test_a_video_is_encoded_again_when_keyframes_are_asked_for(tmp_path, out):
    rd.export_lerobot(dataset_of(videos(tmp_path), filmed, True), out, video=rd.VideoOptions(gop=5), run=QUICK)
    (video,) = out.rglob("*.mp4")
    assert VideoIndex.of_file(video).packets["is_keyframe"].sum() >= 18
    assert numbers_of(video_frames(video))[30:60] == list(range(40, 70))


def test_an_iterable_may_write_each_video_over_the_last(tmp_path):
    episodes = (filmed(write_numbered(tmp_path / "0.mp4", first=first))[:5] for first in (0, 40))
    data = rd.from_episodes(episodes, fps=15)
    assert [numbers_of(one["observation/top"]) for one in list(data)] == [[0, 1, 2, 3, 4], [40, 41, 42, 43, 44]]


@both_forms
def test_an_episode_with_other_names_fails(with_loader, tmp_path, out):
    def load_one(path):
        return filmed(path, {"action": ["y", "x"] if path.stem == "1" else ["x", "y"]})

    summary = rd.export_lerobot(dataset_of(videos(tmp_path), load_one, with_loader), out, run=QUICK)
    assert summary.written == 2
    assert "action is 2 float32 (y, x) where most episodes have 2 float32 (x, y)" in str(summary.failed)


def test_names_follow_a_profile_and_a_rerun(tmp_path, out):
    paths, inputs = videos(tmp_path), rd.InputOptions(profile={"state": "o.state[c,a]", "action": "a"})
    for names in (["x", "y"], ["u", "v"]):
        data = rd.from_episodes([filmed(path, NAMES | {"action": names}) for path in paths], fps=15)
        rd.export_lerobot(data, out, inputs=inputs, run=QUICK)
        stored = LeRobot(out)
        assert stored.features["action"]["names"] == names
    assert stored.features["observation.state"]["names"] == ["c", "a"]
    assert stored.column("observation.state")[0].tolist() == [2, 0]


@pytest.mark.parametrize("source", ["python", "agilex", "lerobot"])
def test_the_names_that_a_function_gives_replace_those_of_the_source(source, tmp_path, out):
    data = (
        rd.from_episodes(videos(tmp_path), filmed, fps=15) if source == "python" else rd.open_dataset(DUMMY / "agilex")
    )
    if source == "lerobot":
        data = rd.open_dataset(rd.export_lerobot(data, tmp_path / "first", run=QUICK).folder)
    names = [f"own_{place}" for place in range(next(iter(data))["action"].shape[1])]

    def reverse_action(episode):
        arrays = {**episode.columns, **episode.cameras, "action": episode["action"][:, ::-1]}
        return rd.Episode.from_arrays(arrays, names={"action": names})

    rd.export_lerobot(data.map(reverse_action), out, run=QUICK)
    assert LeRobot(out).features["action"]["names"] == names


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ({"action": ["x"]}, "action has 2 dimensions, and 1 names"),
        ({"action": "xy"}, "expected a list of texts"),
        ({"action": ["x", "x"]}, "several dimensions called 'x'"),
        ({"actions": ["x", "y"]}, "names has 'actions'; expected a field of numbers or vectors: action"),
        (["x", "y"], "names is a list"),
    ],
)
def test_wrong_names_are_refused(names, cause):
    with pytest.raises(rd.BadEpisode, match=cause):
        rd.Episode.from_arrays({"action": np.zeros((3, 2))}, names=names)


def test_a_path_that_is_no_fitting_video_is_refused(tmp_path):
    with pytest.raises(rd.BadEpisode, match="expected that of a video"):
        rd.Episode.from_arrays({"top": tmp_path / "a.png"})
    with pytest.raises(rd.BadEpisode, match="top has 30 steps; expected 29, as in action"):
        rd.Episode.from_arrays({"action": np.zeros((29, 2)), "top": write_numbered(tmp_path / "a.mp4")})
