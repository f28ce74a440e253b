"""Raw DROID and raw Bridge as folders of files, which need no profile."""

import pickle
import shutil

import h5py
import numpy as np
import pytest

import robo_datasets as rd
from tests.sources.test_folder_layouts import exported, facts
from tests.support.folders import numbers_of, picture, ramp, write, write_hdf5, write_json, write_picture, write_video
from tests.support.helpers import QUICK
from tests.support.raw_recorders import (
    DROID_CAMERAS,
    LAGGING_SESSION,
    MENU_TASK,
    droid_name,
    droid_series,
    droid_uuid,
    write_bridge,
    write_droid,
)


def causes(summary):
    return {one.source.rpartition("/")[2]: one.reason for one in summary.failed}


def test_droids_cameras_keep_their_names_whatever_their_serials(tmp_path):
    raw = tmp_path / "raw"
    write_droid(raw / "1.0.1", 0)
    write_droid(raw / "1.0.1", 1, has_metadata=False)
    summary, episodes = exported(raw)
    for number, episode in enumerate(episodes):
        assert [numbers_of(episode[key]) for key in DROID_CAMERAS] == [[*range(k, k + 8)] for k in (0, 10, 20)]
        recorded = droid_series(8, number)
        expected = np.column_stack([recorded["action/joint_position"], recorded["action/gripper_position"]])
        np.testing.assert_allclose(episode["action"], expected, atol=1e-5)
    assert [one.task for one in episodes] == ["Open the box"] * 2 and not summary.failed
    assert not [one for one in summary.warnings if "stereo" in one or "2200" in one]
    assert facts(raw) == ("folder, raw_droid", (15, "stated"), ("absolute", "stated"))


def test_droids_packets_are_copied_at_the_robots_rate(tmp_path):
    write_droid(tmp_path / "raw", 0)
    _, (episode,) = exported(tmp_path / "raw")
    (recorded,) = rd.open_dataset(tmp_path / "raw")
    assert np.array_equal(episode[DROID_CAMERAS[2]], recorded[DROID_CAMERAS[2]])


def test_one_droid_episode_is_an_input(tmp_path):
    (episode,) = rd.open_dataset(write_droid(tmp_path, 0, "failure", has_metadata=False))
    assert list(episode.cameras) == DROID_CAMERAS and episode.metadata["success"] is False


def test_droid_with_few_series_and_no_metadata_converts_with_its_saved_profile(tmp_path):
    home, joints = tmp_path / "raw" / droid_name(0), ramp(8, 7)
    write_video(home / "recordings/MP4/22008760.mp4", 8, 60)
    data = dict.fromkeys(("observation/robot_state/joint_positions", "action/joint_position"), joints)
    data |= dict.fromkeys(("observation/robot_state/gripper_position", "action/gripper_position"), joints[:, 0])
    write_hdf5(home / "trajectory.h5", data, current_task="Put the marker in the cup")
    assert "export lerobot" in rd.inspect(tmp_path / "raw", run=QUICK).next_command
    rd.inspect(tmp_path / "raw", save_profile=tmp_path / "p.json", run=QUICK)
    for profile in (None, str(tmp_path / "p.json")):
        (episode,) = rd.open_dataset(tmp_path / "raw", inputs=rd.InputOptions(profile=profile))
        assert numbers_of(episode["observation/camera_1"]) == [*range(8)]
        assert episode["action"].shape == (8, 8) and episode.task == "Put the marker in the cup"


def test_droid_stops_at_a_short_video_and_refuses_a_far_shorter_one(tmp_path):
    raw = tmp_path / "raw"
    write_droid(raw, 0, frames={"ext1": 7, "wrist": 9})
    write_droid(raw, 1, frames={"ext2": 3})
    write_droid(raw, 2, frames={"ext2": 16})
    summary, (episode,) = exported(raw)
    assert numbers_of(episode[DROID_CAMERAS[2]]) == [*range(20, 27)]
    assert summary.counters["last steps, which a video lacks"] == {"dropped": 1}
    short, long = causes(summary).values()
    assert "24400301.mp4) has 3 frames for 8 steps" in short and "16 frames for 8" in long


def test_droids_left_eye_is_taken_from_a_video_of_both(tmp_path):
    videos = write_droid(tmp_path, 0) / "recordings/MP4"
    (videos / "22008700.mp4").unlink()
    write_video(
        videos / "22008700-stereo.mp4", [np.hstack([picture(k, (36, 64)), picture(30, (36, 64))]) for k in range(8)]
    )
    (episode,) = rd.open_dataset(tmp_path)
    assert episode[DROID_CAMERAS[0]].shape == (8, 36, 64, 3) and numbers_of(episode[DROID_CAMERAS[0]]) == [*range(8)]


def test_droid_with_only_svo_files_is_refused(tmp_path):
    shutil.rmtree(write_droid(tmp_path / "raw", 0) / "recordings/MP4")
    with pytest.raises(rd.ConversionError, match=r"ZED SDK.*svo_to_mp4\.py"):
        exported(tmp_path / "raw")
    report = rd.inspect(tmp_path / "raw", run=QUICK)
    assert report.series and "svo_to_mp4.py" in str(report)


def test_droids_captions_outrank_its_prompt_and_its_menu_is_no_task(tmp_path):
    for number, task in enumerate([MENU_TASK, "Open the box", MENU_TASK, "Do any two tasks consecutively.\n\n* Wipe"]):
        write_droid(tmp_path, number, task=task)
    assert [one.task for one in rd.open_dataset(tmp_path)] == ["", "Open the box", "", ""]
    texts = {"language_instruction1": "Lift the lid", "language_instruction3": "Take off the lid"}
    write_json(tmp_path / "aggregated-annotations-030724.json", {droid_uuid(0): texts, droid_uuid(1): texts})
    assert [one.captions for one in rd.open_dataset(tmp_path)] == [[*texts.values()]] * 2 + [[], []]


def test_broken_droid_episodes_fail_by_name(tmp_path):
    raw = tmp_path / "raw"
    homes = [write_droid(raw, number) for number in range(6)]
    (homes[0] / "trajectory.h5").write_bytes((homes[0] / "trajectory.h5").read_bytes()[:900])
    (homes[1] / "trajectory.h5").unlink()
    (homes[2] / "recordings/MP4/23026602.mp4").write_bytes(b"cut")
    with h5py.File(homes[3] / "trajectory.h5", "a") as file:
        del file["action"]
    write(next(homes[4].glob("metadata_*")), "{")
    summary, _ = exported(raw)
    expected = ["trajectory.h5", "has no trajectory.h5", "23026602.mp4", "action/joint_position"]
    assert summary.written == 2
    assert [part in cause for part, cause in zip(expected, causes(summary).values(), strict=True)] == [True] * 4


def test_bridge(tmp_path):
    raw = tmp_path / "raw"
    write_bridge(raw / "toykitchen/pnp", 0, rows=12, labels="\nOpen the box\nconfidence: 0.9\nLift the lid\n")
    write_bridge(raw / "toykitchen/pnp", 1, labels=None, as_dictionaries=False)
    summary, (first, second) = exported(raw)
    assert numbers_of(first["observation/images0"]) == [*range(11)]
    np.testing.assert_allclose(first["observation/state"], ramp(11, 7), atol=1e-6)
    np.testing.assert_allclose(second["action"], ramp(5, 7, 5), atol=1e-6)
    assert [one.captions for one in rd.open_dataset(raw)] == [["Open the box", "Lift the lid"], []]
    assert summary.counters["last observations, which have no action"] == {"dropped": 2}
    assert not [one for one in summary.warnings if "agent" in one or "lang.txt" in one]
    assert facts(raw) == ("folder, raw_bridge", (5, "stated"), ("relative", "stated"))


@pytest.mark.parametrize("is_moved", [False, True])
def test_bridges_early_camera_lags_by_a_step(is_moved, tmp_path):
    home = write_bridge(tmp_path, 0, LAGGING_SESSION)
    (episode,) = rd.open_dataset(home.rename(tmp_path / "moved") if is_moved else home)
    assert numbers_of(episode["observation/images0"]) == [1, 2, 3, 4]
    np.testing.assert_allclose(episode["observation/state"], ramp(6, 7)[1:5], atol=1e-6)
    np.testing.assert_allclose(episode["action"], ramp(4, 7, 5), atol=1e-6)


def test_bridges_depth_is_in_millimetres(tmp_path):
    home = write_bridge(tmp_path, 0)
    for step in range(6):
        write_picture(home / f"depth_images0/im_{step}.png", np.full((48, 64), 900 + step, np.uint16))
    dataset = rd.open_dataset(tmp_path)
    assert np.asarray(next(iter(dataset))["observation/depth_images0"])[:, 0, 0, 0].tolist() == [*range(900, 905)]
    assert dataset.info.fields["observation/depth_images0"].unit == "mm"


def test_bridges_lmdb_folders_are_counted_and_broken_trajectories_fail_by_name(tmp_path):
    raw = tmp_path / "raw"
    write_bridge(raw / "lmdb", 9)
    homes = [write_bridge(raw, number) for number in range(6)]
    (homes[0] / "images0/im_2.jpg").unlink()
    shutil.rmtree(homes[1] / "images0")
    write(homes[2] / "policy_out.pkl", pickle.dumps(list(ramp(3, 7))))
    write(homes[3] / "obs_dict.pkl", (homes[3] / "obs_dict.pkl").read_bytes()[:200])
    for file in homes[4].glob("*.*"):
        file.unlink()
    summary, _ = exported(raw)
    expected = ["lacks im_2", "images0 is missing", "3 actions for 6", "obs_dict.pkl", "has no obs_dict.pkl"]
    assert [part in causes(summary)[f"traj{number}"] for number, part in enumerate(expected)] == [True] * 5
    assert summary.written == 1 and ["lmdb" in reason for reason in summary.filtered] == [True]


def test_a_bridge_trajectory_with_further_cameras_names_the_flag_that_keeps_it(tmp_path):
    for number, cameras in enumerate([1, 1, 3]):
        write_bridge(tmp_path / "raw", number, cameras=cameras)
    assert "--cameras" in causes(exported(tmp_path / "raw")[0])["traj2"]
    assert len(list(rd.open_dataset(tmp_path / "raw", inputs=rd.InputOptions(cameras=["images0"])))) == 3
