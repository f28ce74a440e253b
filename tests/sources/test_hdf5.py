"""HDF5 of any layout, and what all general formats share: the profile, the first minute and broken files."""

import json
import re
import shlex
import shutil
import zlib

import h5py
import numpy as np
import pytest

import robo_datasets as rd
from dummy_data.generate import jpeg
from robo_datasets.io import hdf5
from robo_datasets.io.media import png
from tests.support.edits import run_command
from tests.support.foreign_lerobot import said
from tests.support.hdf5_layouts import OWN_PROFILE, frames, jpegs, own_layout, ramp, robomimic, write, write_demos
from tests.support.helpers import APPEND, DUMMY, QUICK, ROOT, LeRobot, counts, files, is_red, load, records


@pytest.fixture
def own(tmp_path):
    for number in range(3):
        write(tmp_path / f"own/take_{number}.h5", own_layout(4 + number), {"/": {"task": f"Task {number}"}})
    return tmp_path / "own"


@pytest.fixture
def inputs(tmp_path):
    """Options with `OWN_PROFILE`, changed by the first argument."""

    def make(changes=None, **options):
        (tmp_path / "profile.json").write_text(json.dumps(OWN_PROFILE | (changes or {})))
        return rd.InputOptions(profile=str(tmp_path / "profile.json"), **options)

    return make


def test_from_an_unknown_layout_to_a_dataset_by_the_printed_commands(own, out, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, printed = run_command(capsys, "export", "lerobot", own, out)
    assert status == 2 and "robot/joint_pos (3 float32)" in printed["error"] and not out.exists()
    _, report = run_command(capsys, *shlex.split(re.search("`robo-datasets (.*?)`", printed["error"])[1]))
    assert report["series"]["images/front"] == "camera 32x48x3 uint8, 5 steps"
    assert json.loads((tmp_path / "profile.json").read_text()) == {
        "state": ["s.robot.joint_pos"],
        "action": ["s.robot.joint_target"],
        "cameras": {"front": "images/front"},
        "language": "s.task",
        "fps": None,
        "relative_actions": None,
    }
    assert run_command(capsys, *shlex.split(report["next_command"].replace("--fps RATE", "--fps 20"))[1:])[0] == 0
    stored = LeRobot(tmp_path / "OUT")
    assert stored.column("action", 1).tolist() == ramp(5, 3).tolist() and stored.tasks == ["Task 0", "Task 1", "Task 2"]


def test_inspect_proposes_only_what_can_work_and_keeps_an_edited_profile(own, tmp_path):
    assert rd.inspect(own, run=QUICK).next_command.endswith("--save-profile profile.json")
    (tmp_path / "mine.json").write_text("{}")
    with pytest.raises(rd.ConversionError, match="may hold your changes"):
        rd.inspect(own, save_profile=tmp_path / "mine.json", run=QUICK)
    assert (tmp_path / "mine.json").read_text() == "{}"


@pytest.mark.cases(1)
@pytest.mark.parametrize("source", ["robomimic", "agilex", "droid"])
def test_the_saved_profile_of_a_known_layout_gives_the_same_numbers(source, out, tmp_path):
    path = write_demos(tmp_path / "a.hdf5", [robomimic()]) if source == "robomimic" else DUMMY / source
    rd.inspect(path, save_profile=tmp_path / "p.json", run=QUICK)
    rd.export_lerobot(path, out, inputs=rd.InputOptions(profile=str(tmp_path / "p.json")), run=QUICK)
    rd.export_lerobot(path, tmp_path / "auto", run=QUICK)
    assert LeRobot(out).rows == LeRobot(tmp_path / "auto").rows


def test_without_a_profile_only_outputs_that_need_no_action_are_made(own, out):
    for convert in (
        rd.export_tfrecord,
        rd.export_lerobot,
        lambda source, out, run: rd.merge(source, DUMMY / "agilex").fps,
    ):
        with pytest.raises(rd.ConversionError, match="cannot tell the state and the action"):
            convert(own, out, run=QUICK)
    with pytest.raises(rd.ConversionError, match="--save-profile"):
        rd.build(own, data_dir=out, options=rd.BuildOptions(name="mine"), run=QUICK)
    assert rd.export_video(own, out, inputs=rd.InputOptions(fps=20), run=QUICK).written == 3


def test_python_sees_every_series_of_an_unknown_layout(own):
    data = rd.open_dataset(own, inputs=rd.InputOptions(start_episode=1))
    episode = next(iter(data))
    assert episode["robot/joint_vel"].tolist() == ramp(5, 3, 200).tolist() and is_red(episode["images/front"])


def test_a_profile_as_a_value_chooses_what_is_read(out, tmp_path):
    path = write_demos(tmp_path / "a.hdf5", [robomimic()])
    data = rd.open_dataset(path).map(rd.Profile({"state": "s.obs.object[0:2]", "action": "s.actions[6]"}))
    data = data.map(lambda episode: episode[1:])
    rd.export_lerobot(data, out, run=QUICK)
    assert LeRobot(out).column("observation.state")[0].tolist() == [10, 11]
    assert rd.verify(out, against=data, quiet=True).problems == []


def test_a_function_follows_the_shipped_profile(out, tmp_path):
    data = rd.open_dataset(write_demos(tmp_path / "a.hdf5", [robomimic()]))
    data = data.map(lambda episode: episode.replace({"action": -episode["action"]}))
    rd.export_lerobot(data, out, run=QUICK)
    assert LeRobot(out).column("action")[1, 0] == -10 and rd.verify(out, against=data, quiet=True).problems == []


def test_plain_names_need_no_profile_and_are_said(out, tmp_path, capsys):
    path = write(tmp_path / "a.h5", {"observations/state": ramp(4, 2), "actions": ramp(4, 3)}, {"/": {"fps": 12.5}})
    rd.export_lerobot(path, out, run=rd.RunOptions(executor=QUICK.executor, workers=1))
    assert "Profile: observations/state and actions, guessed from the fields' names" in capsys.readouterr().err
    assert LeRobot(out).column("action").shape == (4, 3) and LeRobot(out).info["fps"] == 12.5


@pytest.mark.parametrize(
    ("groups", "expected"),
    [
        (["traj_10", "traj_9", "meta"], ["a.h5/traj_9", "a.h5/traj_10"]),
        (["monday", "friday"], ["a.h5/friday", "a.h5/monday"]),
        (["data/demo_1", "data/demo_0"], ["a.h5/demo_0", "a.h5/demo_1"]),
    ],
)
def test_groups_are_episodes(groups, expected, inputs, tmp_path):
    content = {f"{group}/{key}": value for group in groups for key, value in own_layout().items()}
    episodes = rd.open_dataset(write(tmp_path / "a.h5", content | {"version": 3}), inputs=inputs())
    assert [one.source for one in episodes] == expected


def test_only_what_the_profile_uses_is_read(own, inputs, out, monkeypatch):
    read, keys = hdf5.read_part, set()
    monkeypatch.setattr(hdf5, "read_part", lambda key, *rest: keys.add(key) or read(key, *rest))
    summary = rd.export_lerobot(own, out, inputs=inputs({"cameras": {}}), run=QUICK)
    assert keys == {"robot/joint_pos", "robot/joint_target"}
    assert "calibration, images/front, robot/joint_vel left out: not used by the profile" in summary.warnings


def test_keep_raw_and_none_read_the_rest(own, inputs, out, tmp_path):
    shutil.rmtree(own)
    write(own / "a.h5", own_layout())
    rd.export_lerobot(own, out, inputs=inputs(), options=rd.LeRobotOptions(keep_raw=True), run=QUICK)
    rd.export_lerobot(own, tmp_path / "none", inputs=rd.InputOptions(profile="none", fps=10), run=QUICK)
    for folder, key in ((out, "raw.robot.joint_vel"), (tmp_path / "none", "robot.joint_vel")):
        assert LeRobot(folder).column(key).tolist() == ramp(6, 3, 200).tolist()
        assert rd.verify(folder, against=own, quiet=True).problems == []


STORED_AS = {
    "raw": lambda pixels: pixels,
    "channels first": lambda pixels: pixels.transpose(0, 3, 1, 2),
    "floats to 255": lambda pixels: pixels.astype(np.float32),
    "floats to 1": lambda pixels: pixels / 255,
    "strings of PNG": lambda pixels: np.array([np.void(png.encode(one).ljust(5000, b"\0")) for one in pixels]),
    "rows of PNG": lambda pixels: np.array([list(png.encode(one).ljust(5000, b"\0")) for one in pixels], np.uint8),
}


@pytest.mark.parametrize("form", STORED_AS)
@pytest.mark.parametrize(("flip", "turned"), [("vertical", np.s_[:, ::-1]), ("180", np.s_[:, ::-1, ::-1])])
def test_pictures_come_upright_and_in_true_colour(form, flip, turned, inputs, tmp_path):
    path = write(tmp_path / "a.h5", own_layout(images__front=STORED_AS[form](frames(6)[turned][..., ::-1])))
    changes = {"cameras": {"top": "s.images.front"}, "flip": {"top": flip}, "bgr_cameras": ["images/front"]}
    (episode,) = rd.open_dataset(path, inputs=inputs(changes))
    np.testing.assert_array_equal(episode["observation/top"], frames(6))


def test_flip_serves_every_source(tmp_path):
    (plain, *_), flipping = rd.open_dataset(DUMMY / "agilex"), rd.Profile({"flip": {"cam_high": "180"}})
    flipped, *_ = rd.open_dataset(DUMMY / "agilex").map(flipping)
    np.testing.assert_array_equal(flipped["observation/cam_high"], plain["observation/cam_high"][:, ::-1, ::-1])
    np.testing.assert_array_equal(flipped["observation/cam_left_wrist"], plain["observation/cam_left_wrist"])
    with pytest.raises(rd.ConversionError, match="expected 'vertical' or '180'"):
        rd.Profile({"flip": {"cam_high": "horizontal"}})


def test_normalised_pictures_fail(inputs, out, tmp_path):
    path = write(tmp_path / "a.h5", own_layout(images__front=frames(6) / 255 - 0.5))
    with pytest.raises(rd.ConversionError, match=r"images/front has values from -0\.5 to 0\.5"):
        rd.export_lerobot(path, out, inputs=inputs(), run=QUICK)


def test_jpegs_reach_a_build_as_they_are_and_depth_exactly(inputs, out, tmp_path):
    depth = np.uint16(ramp(6, 16 * 16, 1000).reshape(6, 16, 16))
    path = write(tmp_path / "a.h5", own_layout(images__front=jpegs(frames(6)), images__depth=depth))
    folder = rd.build(
        path, data_dir=out, inputs=inputs(jpeg_order="rgb"), options=rd.BuildOptions(name="mine"), run=QUICK
    ).folder
    (record,) = records(next(folder.glob("*.tfrecord*")))
    assert record["steps/observation/front"] == list(map(jpeg, frames(6)))
    np.testing.assert_array_equal(load(folder)[0]["steps/observation/depth"][..., 0], depth)


def test_cameras_and_edits_go_by_the_names_that_inspect_shows(tmp_path):
    path = write_demos(tmp_path / "a.hdf5", [robomimic()])
    options = rd.InputOptions(cameras="agentview_image", rename="agentview_image=top", resize="16x24", trim="both")
    (episode,) = rd.open_dataset(path, inputs=options)
    assert {key: one.shape for key, one in episode.cameras.items()} == {"observation/top": (6, 16, 24, 3)}
    with pytest.raises(rd.ConversionError, match="the cameras are agentview_image, robot0_eye_in_hand_image"):
        rd.open_dataset(path, inputs=rd.InputOptions(cameras="top"))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"state": "s.robot.joint_poss"}, "did you mean robot/joint_pos"),
        ({"flip": {"back": "180"}}, "there is no field back"),
        ({"state": "s.robot.joint_pos[0:9]"}, "has 3 dimensions"),
        ({"state": "s.elsewhere"}, "elsewhere links to another file"),
    ],
)
def test_a_profile_that_does_not_fit_is_refused_at_once(changes, words, inputs, out, tmp_path):
    path = write(tmp_path / "a.h5", own_layout(elsewhere=h5py.ExternalLink("other.h5", "/x")))
    with pytest.raises(rd.ConversionError, match=words):
        rd.export_lerobot(path, out, inputs=inputs(changes), run=QUICK)
    assert not out.exists()


@pytest.mark.cases(3)
@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"robot__joint_target": None}, "there is no field robot.joint_target"),
        ({"robot__joint_target": ramp(4, 3)}, "has 4 steps; expected 6"),
        ({"robot__joint_target": ramp(6, 4)}, "is 4 float32 where most episodes have 3 float32"),
        ({"robot__joint_target": ramp(6, 3) * np.nan}, "holds NaN at step 0"),
        ({"images__front": None}, "lacks front"),
        ({"images__front": frames(6)[:, :16]}, "--resize"),
    ],
)
def test_an_odd_episode_costs_only_itself(changes, words, own, inputs, out):
    write(own / "a_first.h5", own_layout(**changes))
    summary = rd.export_lerobot(own, out, inputs=inputs(), run=QUICK)
    (failure,) = summary.failed
    assert (summary.written, failure.source) == (3, "a_first.h5") and words in failure.reason


def test_broken_files_and_links_are_named(out, tmp_path):
    write_demos(tmp_path / "in/a.hdf5", [robomimic()], data__demo_1=h5py.ExternalLink("b.hdf5", "/data/demo_0"))
    (tmp_path / "in/b.hdf5").write_bytes((tmp_path / "in/a.hdf5").read_bytes()[:5000])
    (tmp_path / "in/c.hdf5").touch()
    write(tmp_path / "in/d.hdf5", {})
    summary = rd.export_lerobot(tmp_path / "in", out, run=QUICK)
    reasons = [f"{failure.source}: {failure.reason}" for failure in summary.failed]
    starts = [
        "a.hdf5: demo_1: data/demo_1 is a link",
        "b.hdf5: is not a readable",
        "c.hdf5: is not a",
        "d.hdf5: holds no",
    ]
    assert summary.written == 1 and all(map(str.startswith, reasons, starts)) and len(reasons) == 4


def test_a_series_past_the_limit_is_refused_unread(inputs, out, tmp_path):
    path = write(tmp_path / "a.h5", own_layout(robot__joint_target=None))
    with h5py.File(path, "a") as file:
        file.create_dataset("robot/joint_target", (10**10, 3), "f4", chunks=(10, 3))
    with pytest.raises(rd.ConversionError, match="the limit is 2147483648"):
        rd.export_lerobot(path, out, inputs=inputs(), run=QUICK)


def test_a_chunk_that_is_far_larger_than_it_is_declared_is_not_inflated(inputs, out, tmp_path):
    path = write(tmp_path / "a.h5", own_layout(robot__joint_target=None))
    with h5py.File(path, "a") as file:
        target = file.create_dataset("robot/joint_target", (6, 3), "f4", chunks=(6, 3), compression="gzip")
        target.id.write_direct_chunk((0, 0), zlib.compress(bytes(2**24)))
    with pytest.raises(rd.ConversionError, match=r"robot/joint_target has a chunk of .* declared as 72"):
        rd.export_lerobot(path, out, inputs=inputs(), run=QUICK)


INSTRUCTIONS = ["<image> Pour the tea", "{red} goes left", "<task>Pour</task>", "word " * 500]


@pytest.mark.parametrize("text", INSTRUCTIONS, ids=lambda text: text[:20])
@pytest.mark.parametrize("as_attribute", [False, True])
def test_an_instruction_may_be_long_or_look_like_markup(text, as_attribute, inputs, tmp_path):
    settings = {"model_file": "<mujoco model='a'>\n</mujoco>", "task": {"id": 3}, "env_args": {"type": 1}}
    own = {"lang": text}
    path = write(
        tmp_path / "a.h5", own_layout() | ({} if as_attribute else own), {"/": settings | (own if as_attribute else {})}
    )
    data = rd.open_dataset(path, inputs=inputs())
    assert [one.task for one in data] == [text]
    assert not settings.keys() & data.source.describe().series.keys()


@pytest.mark.parametrize("text", ["<image> Pour the tea", "word " * 500], ids=["markup", "long"])
def test_a_profile_can_name_such_an_instruction(text, inputs, tmp_path):
    path = write(tmp_path / "a.h5", own_layout(goal=text))
    assert [one.task for one in rd.open_dataset(path, inputs=inputs({"language": "s.goal"}))] == [text]


def test_an_instruction_that_cannot_be_read_is_named(inputs, tmp_path):
    path = write(tmp_path / "a.h5", own_layout(), {"/": {"task": np.bytes_(b"caf\xe9")}})
    assert "expected UTF-8" in rd.open_dataset(path, inputs=inputs()).source.describe().left_out["task"]


def test_episodes_of_one_file_are_chosen_shared_out_and_appended_to(out, tmp_path):
    path = write_demos(tmp_path / "a.hdf5", [robomimic(4 + seed, seed) for seed in range(4)])
    options = rd.InputOptions(exclude="a.hdf5/demo_1")
    for share in range(2):
        run = rd.RunOptions(executor=QUICK.executor, workers=1, quiet=True, num_jobs=2, job_index=share)
        assert rd.export_lerobot(path, out, inputs=options, run=run).written == 2 - share
    assert counts(rd.export_lerobot(path, out, inputs=options, run=QUICK)) == (0, 3, 1, 0)
    rd.export_lerobot(path, tmp_path / "two", inputs=options, run=rd.RunOptions(workers=2, quiet=True))
    assert files(tmp_path / "two") == files(out)
    rd.export_lerobot(write_demos(tmp_path / "b.hdf5", [robomimic(9)]), out, run=APPEND)
    assert [row["length"] for row in LeRobot(out).episodes] == [4, 6, 7, 9]
    (tmp_path / "empty").mkdir()
    with pytest.raises(rd.ConversionError, match="empty holds no recordings"):
        rd.export_lerobot(tmp_path / "empty", out, run=APPEND)


def test_files_merge_with_each_other_and_with_their_export(out, tmp_path):
    first, second = (write_demos(tmp_path / f"{steps}.hdf5", [robomimic(steps)]) for steps in (4, 5))
    rd.export_lerobot(first, tmp_path / "old", run=QUICK)
    merged = rd.merge(tmp_path / "old", first, second, inputs=rd.InputOptions(cameras="agentview_image"))
    rd.export_lerobot(merged, out, run=QUICK)
    assert [row["length"] for row in LeRobot(out).episodes] == [4, 4, 5]
    assert rd.verify(out, against=merged, quiet=True).problems == []


def test_a_general_format_gives_way_to_a_named_one_and_says_so(out, tmp_path):
    shutil.copytree(DUMMY / "bridge", tmp_path / "in")
    write(tmp_path / "in/calibration.h5", own_layout())
    summary = rd.export_tfrecord(tmp_path / "in", out, run=QUICK)
    assert summary.written > 2 and re.search(r"HDF5 dataset in \S+calibration.h5 is not part", said(summary))


def test_the_manuals_profile_for_robomind(out, tmp_path):
    profile, tasks = re.findall(r"```json\n(.*?)```", (ROOT / "docs/reference/hdf5.md").read_text(), re.DOTALL)
    (tmp_path / "p.json").write_text(profile)
    (tmp_path / "t.json").write_text(tasks)
    content = {
        f"{side}/joint_position_{arm}": ramp(4, 7, start + 7 * (arm == "right"))
        for side, start in (("puppet", 0), ("master", 1000))
        for arm in ("left", "right")
    }
    path = write(tmp_path / "h5_agilex_3rgb/pour_rice/success_episodes/train/0/data/trajectory.hdf5", content)
    with h5py.File(path, "a") as file:
        for camera in ("front", "left_wrist", "right_wrist"):
            rows = file.create_dataset(f"observations/rgb_images/camera_{camera}", (4,), h5py.vlen_dtype(np.uint8))
            for step, frame in enumerate(frames(4)[..., ::-1]):
                rows[step] = np.frombuffer(jpeg(np.ascontiguousarray(frame)), np.uint8)
    options = rd.InputOptions(profile=str(tmp_path / "p.json"), tasks=str(tmp_path / "t.json"))
    rd.export_lerobot(tmp_path / "h5_agilex_3rgb", out, inputs=options, run=QUICK)
    stored = LeRobot(out)
    assert stored.column("action").tolist() == ramp(4, 14, 1000).tolist() and stored.tasks == ["Pour the rice"]
    assert is_red(stored.frames("observation.images.left_wrist", 0))
