"""`--trim`, `--drop-noops` and `--resample`, against values worked out by hand."""

import numpy as np
import pytest

import robo_datasets as rd
from dummy_data.generate import droid_episode, write_rlds
from robo_datasets.io.media import jpeg
from robo_datasets.transforms.noops import acting_steps
from tests.support.edits import counting, dataset, edited
from tests.support.foreign_lerobot import STATE, TOP, VERSIONS, Foreign, convert, said, steps_shown
from tests.support.helpers import DUMMY, JOBS, OVERWRITE, QUICK, LeRobot, index, load, packets, record, run

pytestmark = pytest.mark.filterwarnings("ignore:--resample")
#           0  1      2    3  4    5  6      7  8
POSITIONS = [0, 0.005, 0.5, 1, 1.5, 2, 2.005, 2, 2]


def moving(positions=POSITIONS, **arrays):
    return counting(len(positions), observation__state=np.float32([[0, one] for one in positions]), **arrays)


def ending(steps):
    is_last = np.arange(steps) == steps - 1
    return {"is_first": is_last[::-1], "is_last": is_last, "is_terminal": is_last, "reward": np.float32(is_last)}


@pytest.mark.parametrize(
    ("edit", "steps"),
    [
        (rd.Trim("start"), [1, 2, 3, 4, 5, 6, 7, 8]),
        (rd.Trim("end"), [0, 1, 2, 3, 4, 5]),
        (rd.Trim("both"), [1, 2, 3, 4, 5]),
        (rd.Trim("both", threshold=0.75), [2, 3, 4]),
        (rd.Trim("both", threshold=0), [0, 1, 2, 3, 4, 5, 6, 7]),
    ],
    ids=str,
)
def test_trim_keeps_one_still_step_at_each_end(edit, steps):
    episode = edited(moving(), edit)
    assert episode["step"].tolist() == steps_shown(episode["observation/top"]) == steps


@pytest.mark.parametrize("ends", ["start", "end", "both"])
def test_an_episode_that_never_moves_is_filtered(ends):
    data = dataset(moving([1, 1, 1.001]), moving()).map(rd.Trim(ends))
    assert len(list(data)) == 1 and data.filtered == {"no motion": 1}


@pytest.mark.parametrize("edit", [rd.Trim("both"), rd.Resample(10), rd.DropNoOps()], ids=str)
def test_an_episode_still_ends_as_it_did(edit):
    action = np.float32([[1, 0]] * 6 + [[0, 0]] * 3)
    episode = edited(moving(action=action, next__done=ending(9)["is_last"], **ending(9)), edit)
    assert len(episode) < 9 and episode["step"][-1] != 8
    for key, expected in (ending(len(episode)) | {"next/done": ending(len(episode))["is_last"]}).items():
        assert episode[key].tolist() == expected.tolist(), key


def test_a_repeated_last_step_ends_it_only_once():
    episode = edited(counting(2, **ending(2)), rd.Resample(60))
    assert episode["is_terminal"].tolist() == episode["reward"].tolist() == [0, 0, 0, 1]


def test_a_state_may_be_in_parts():
    arrays = {
        "state/arm": np.float32([0, 0, 1, 1, 1, 1]),
        "state/hand": np.float32([0, 0, 0, 0, 1, 1]),
        "step": range(6),
    }
    assert edited(rd.Episode.from_arrays(arrays), rd.Trim())["step"].tolist() == [1, 2, 3, 4]


def test_a_dense_reward_and_an_episode_that_was_cut_short_stay_as_they_are():
    episode = edited(moving(reward=np.arange(9, dtype="f4") % 5, is_terminal=np.zeros(9, bool)), rd.Trim("end"))
    assert episode["reward"].tolist() == [0, 1, 2, 3, 4, 0] and not episode["is_terminal"].any()


@pytest.mark.cases(2)
@pytest.mark.parametrize("job", JOBS)
def test_agilex_is_not_trimmed_twice_at_its_start(job, tmp_path, out):
    """By the second step's pose, the third has not moved."""
    qpos = np.float32([[one] * 14 for one in (0, 0.008, 0.016, 0.5, 1, 1, 1)])
    source = record(tmp_path / "in", 1, **{"observations/qpos": qpos})
    summary = run(job, source, out, trim="both")
    assert summary.steps == 4 and summary.counters == {"--trim": {"steps cut at the end": 2}}
    assert run(job, source, out, OVERWRITE, trim="end", no_trim=True).steps == 5
    assert "--trim start does nothing" in said(run(job, source, out, OVERWRITE, trim="start"))


def test_the_threshold_serves_any_input_beside_trim_alone(tmp_path, out):
    source = Foreign().write(tmp_path / "in")
    found, summary = convert(source, out, inputs={"trim": "both", "motion_threshold": 1.5})
    assert found.column(STATE)[:, 0].tolist() == [1, 2, 3, 4, 7, 8, 9, 10, 13, 14, 15, 16]
    assert summary.counters["--trim"] == {"steps cut at the start": 3, "steps cut at the end": 3}
    with pytest.raises(rd.ConversionError, match="--motion-threshold applies to --trim and raw AgileX"):
        rd.open_dataset(source, inputs=rd.InputOptions(motion_threshold=1.5))


def test_droid_is_trimmed_by_its_pose_and_its_gripper(tmp_path):
    episode = droid_episode(0, 8)
    episode["steps"]["observation"]["cartesian_position"][3:] = 5
    episode["steps"]["observation"]["gripper_position"][:] = [[0]] * 5 + [[1]] * 3
    source = write_rlds(tmp_path / "in", "droid", {"train": [[episode]]})
    (found,) = load(rd.build(source, data_dir=tmp_path, inputs=rd.InputOptions(trim="end"), run=QUICK).folder)
    assert found["steps/reward"].tolist() == found["steps/is_terminal"].tolist() == [0, 0, 0, 0, 0, 1]


def test_without_a_state_or_an_action_it_says_so(tmp_path, out):
    source = Foreign().drop(STATE).drop("action").write(tmp_path / "in")
    for inputs, cause in (({"trim": "end"}, "needs the state"), ({"drop_noops": True}, "needs the action")):
        with pytest.raises(rd.ConversionError, match=f"{cause}.*has none; name one with --profile"):
            run("video", source, out, **inputs)
    assert not out.exists()


def pose(x, gripper):
    return [x, 0, 0, 0, 0, 0, gripper]


@pytest.mark.parametrize(
    ("actions", "axes", "steps"),
    [
        # The first has no kept step before it; the fourth closes the gripper, and the fifth only keeps it so.
        ([pose(0, -1), pose(1, -1), pose(9e-5, -1), pose(0, 1), pose(0, 1), pose(2e-4, 1)], [], [1, 3, 5]),
        ([[6e-5] * 6 + [0], [3e-5] * 6 + [0]], [], [0]),
        ([[0, 1], [0, 1], [0, 0]], [], [0, 1]),
        ([[1, 1], [1, 0], [0, 0], [0, 0]], ["gripper", "x"], [0, 2]),
        ([pose(1, 1) + pose(0, 1), pose(0, 0) + pose(0, 1), pose(0, 0) + pose(0, 1)], [], [0, 1]),
    ],
)
def test_no_ops_by_openvlas_rule(actions, axes, steps):
    assert acting_steps(np.float32(actions), axes).tolist() == steps


def test_no_ops_leave_every_field_and_are_counted(out):
    action = np.float32([pose(0, 1), pose(1, 1), pose(0, 1), pose(0, 0), pose(0, 0), pose(1, 0)])
    data = dataset(counting(6, action=action), counting(6, action=0 * action), actions="relative").map(rd.DropNoOps())
    summary = rd.export_lerobot(data, out, run=QUICK)
    assert LeRobot(out).column("step").tolist() == steps_shown(LeRobot(out).frames(TOP, 0)) == [1, 3, 5]
    assert summary.counters == {"--drop-noops": {"steps dropped": 3}} and summary.filtered == {"only no-ops": 1}


def test_droids_no_ops_are_those_of_its_velocities_and_absolute_actions_are_refused(tmp_path, out):
    episode = droid_episode(0, 5)
    episode["steps"]["action_dict"]["cartesian_velocity"][[1, 2]] = 0
    episode["steps"]["action_dict"]["gripper_position"][:] = 1
    source = write_rlds(tmp_path / "in", "droid", {"train": [[episode]]})
    assert [run(job, source, tmp_path / job, drop_noops=True).steps for job in ("lerobot", "tfrecord")] == [3, 3]
    with pytest.raises(rd.ConversionError, match=r"are absolute \(measured\).*Use --trim"):
        run("tfrecord", DUMMY / "agilex", out, drop_noops=True)


@pytest.mark.parametrize(
    ("fps", "hz", "length", "steps"),
    [
        (30, 10, 7, [0, 3, 6]),
        (30, 10, 6, [0, 3]),
        (25, 10, 11, [0, 2, 5, 7, 10]),
        (30, 20, 6, [0, 1, 3, 4]),
        (0.3, 0.1, 7, [0, 3, 6]),
        (30000 / 1001, 10000 / 1001, 7, [0, 3, 6]),
        (10, 15, 3, [0, 0, 1, 2, 2]),
        (10, 10, 3, [0, 1, 2]),
        (30, 1, 2, [0]),
    ],
)
def test_resampling_takes_the_step_at_or_before_each_tick(fps, hz, length, steps):
    episode = edited(counting(length), rd.Resample(hz), fps=fps)
    assert episode["step"].tolist() == steps_shown(episode["observation/top"]) == steps


@pytest.mark.parametrize("version", VERSIONS)
def test_a_resampled_video_is_encoded_again_and_everything_follows(version, tmp_path, out):
    found, summary = convert(Foreign(version).write(tmp_path / "in"), out, version, inputs={"resample": 4})
    assert found.column(STATE, 1)[:, 0].tolist() == steps_shown(found.frames(TOP, 1)) == [6, 8, 11]
    assert found.column("timestamp", 1).tolist() == [0, 0.25, 0.5]
    assert summary.fps == found.info["fps"] == found.features[TOP]["info"]["video.fps"] == 4
    assert found.stats[STATE]["mean"] == [pytest.approx(75 / 9)] * 2 and found.features[STATE]["names"] == ["x", "y"]


def test_a_trim_on_keyframes_copies_packets_and_any_other_has_the_right_frames(tmp_path):
    source = Foreign().write(tmp_path / "in")
    found, _ = convert(source, tmp_path / "odd", inputs={"trim": "start", "motion_threshold": 1.5})
    assert steps_shown(found.frames(TOP, 1)) == [7, 8, 9, 10, 11]
    found, _ = convert(source, tmp_path / "even", inputs={"trim": "start", "motion_threshold": 2.5})
    assert steps_shown(found.frames(TOP, 1)) == [8, 9, 10, 11]
    assert packets(found.root, TOP) == [one for step, one in enumerate(packets(source, TOP)) if step % 6 >= 2]


@pytest.mark.cases(1)
@pytest.mark.parametrize("job", JOBS)
def test_the_new_rate_reaches_every_target_and_verify(job, out):
    summary = run(job, DUMMY / "agilex", out, fps=30, resample=10)
    assert (summary.fps, summary.steps) == (10, 13) and "unknown" not in said(summary)
    assert not rd.verify(summary.folder, against=DUMMY / "agilex", quiet=True).problems
    if job == "video":
        assert {row["fps"] for row in index(out)} == {10}
    if job == "build":
        assert rd.open_dataset(summary.folder).fps == 10


def test_dropped_pictures_are_not_decoded(out, monkeypatch):
    decoded, decode = [], jpeg.decode_padded
    monkeypatch.setattr(jpeg, "decode_padded", lambda *given, **how: decoded.append(1) or decode(*given, **how))
    summary = run("video", DUMMY / "agilex", out, resample=5, drop_fields="cam_high")
    assert len(decoded) == 2 * summary.steps == 18


@pytest.mark.parametrize(("job", "source"), [("lerobot", "droid"), ("lerobot", "bridge"), ("tfrecord", "bridge")])
def test_relative_actions_are_not_resampled(job, source, out):
    with pytest.raises(rd.ConversionError, match=r"relative \(deltas or velocities\).*--drop-noops"):
        run(job, DUMMY / source, out, resample=2.5)
    assert not out.exists()


def test_nor_are_those_of_a_build_or_of_a_profile_that_says_so(built, tmp_path):
    profiled = rd.build(DUMMY / "droid", data_dir=tmp_path, inputs=rd.InputOptions(profile="auto"), run=QUICK)
    said_so = rd.open_dataset(DUMMY / "agilex").map(rd.Resample(2)).map(rd.Profile({"relative_actions": True}))
    made_so = rd.open_dataset(DUMMY / "agilex").map(rd.Profile({"action": "diff(a)"})).map(rd.Resample(2))
    builds = [rd.open_dataset(one).map(rd.Resample(2)) for one in (built / "bridge_numpy", profiled.folder)]
    for data in (said_so, made_so, *builds):
        with pytest.raises(rd.ConversionError, match="they are relative"):
            list(data)


def test_deltas_that_a_profile_makes_afterwards_are_true(out):
    profile = rd.Profile({"action": "sub(next(o.state), o.state)"})
    recorded = next(iter(rd.open_dataset(DUMMY / "bridge")))["observation/state"]
    summary = rd.export_lerobot(rd.open_dataset(DUMMY / "bridge").map(rd.Resample(2.5)).map(profile), out, run=QUICK)
    np.testing.assert_allclose(LeRobot(out).column("action", 0), np.diff(recorded[::2], axis=0), atol=1e-6)
    assert "--resample" not in said(summary)


def test_a_profiles_rate_is_the_recorded_one_and_velocities_that_are_kept_are_named(out):
    data = dataset(counting(7), fps=None, actions="absolute").map(rd.Resample(10))
    with pytest.raises(rd.ConversionError, match="unknown; give it with --fps"):
        list(data)
    assert [len(one) for one in data.map(rd.Profile({"fps": 30}))] == [3] and data.map(
        rd.Profile({"fps": 30})
    ).fps == 10
    assert "action_dict/joint_velocity holds commanded" in said(run("tfrecord", DUMMY / "droid", out, resample=5))


def test_fps_only_labels_and_points_to_resample(tmp_path, out):
    source = Foreign().write(tmp_path / "in")
    summary = run("lerobot", source, out, fps=5)
    assert summary.steps == 18 and "states to be at 10 fps. To change the frame rate, use --resample 5" in said(summary)
    assert "--resample" not in said(run("lerobot", source, out, OVERWRITE, fps=10))
    assert "--resample" not in said(run("lerobot", DUMMY / "agilex", out, OVERWRITE, fps=50))  # which states none


@pytest.mark.parametrize("hz", [0, -1, float("nan"), float("inf"), "10", True, 1000])
def test_a_wrong_rate_is_refused(hz, out):
    with pytest.raises(rd.ConversionError, match="--resample"):
        run("video", DUMMY / "agilex", out, resample=hz)
    assert not out.exists()
