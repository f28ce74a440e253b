"""Which files of a folder make an episode, and what their series and cameras are called."""

import numpy as np
import pytest

from robo_datasets.io.storage.paths import walk
from robo_datasets.sources.series.folder.finding import find_takes
from robo_datasets.sources.series.folder.numbering import numbered_among
from tests.support import folders


def make(root, files):
    """A table has columns of its own if its name has `ur5` or `robotiq` in it."""
    for name in files:
        if name.endswith(".csv"):
            own = next((word for word in ("ur5", "robotiq") if word in name), "x")
            folders.write_table(root / name, ["t", own], [[0, 1], [1, 2]])
        elif name.endswith(".npz"):
            folders.write_array(root / name, q=np.zeros((5, 3)), a=np.zeros((5, 3)))
        elif name.endswith(".npy"):
            folders.write_array(root / name, q=np.zeros(3) if "steps" in name else np.zeros((5, 3)))
        else:
            folders.write(root / name, '{"task": "Wipe"}' if name.endswith(".json") else "Wipe")


def each(*patterns, names=("0", "1")):
    files = [pattern.replace("#", name) for name in names for pattern in patterns]
    return [file.replace("%", step) for file in files for step in (("0", "1", "2") if "%" in file else ("",))]


LAYOUTS = {
    "folders": (each("episode_#/joints.csv", "episode_#/top.mp4"), ["episode_0", "episode_1"], "joints top"),
    "one folder": (["episode_0/joints.csv", "episode_0/top.mp4"], ["episode_0"], "joints top"),
    "the input itself": (["joints.csv", "top.mp4", "wrist/0.jpg", "wrist/1.jpg"], [""], "joints top wrist"),
    "bare numbers": ([*each("#/q.npy", "#/top/%.png"), "index.csv", "preview.mp4"], ["0", "1"], "q top"),
    "words": (each("#/log.csv", "#/top.mp4", names=("pick", "place")), ["pick", "place"], "log top"),
    "words, no cameras": (each("#/log.csv", names=("pick", "place")), ["pick", "place"], "log"),
    "dates": (each("2025-03-04_12-00-0#/log.csv"), ["2025-03-04_12-00-00", "2025-03-04_12-00-01"], "log"),
    "tasks above": (
        each("data/pick/ep#/log.csv", "data/place/ep#/log.csv"),
        ["data/pick/ep0", "data/pick/ep1", "data/place/ep0", "data/place/ep1"],
        "log",
    ),
    "sessions above": (each("session_1/#/log.csv", "session_1/#/a.mp4"), ["session_1/0", "session_1/1"], "a log"),
    "one number twice": (each("0/#.npz"), ["0/0.npz", "0/1.npz"], ""),
    "stems": (each("take_#.csv", "take_#.mp4", names=("1", "10")), ["take_1.csv", "take_10.csv"], " "),
    "one stem": (["take_3.csv", "take_3.mp4"], ["take_3.csv"], " "),
    "stems of words": (each("#.csv", "#.mp4", names=("pick", "place")), ["pick.csv", "place.csv"], " "),
    "stems and parts": (
        each("ep#_joints.csv", "ep#_gripper.csv", "ep#_cam0.mp4", "top_ep#.mp4"),
        ["ep0_gripper.csv", "ep1_gripper.csv"],
        "cam0 gripper joints top",
    ),
    "stems and devices": (
        each("ep#_ur5e.csv", "ep#_robotiq.csv"),
        ["ep0_robotiq.csv", "ep1_robotiq.csv"],
        "robotiq ur5e",
    ),
    "stems and tasks": (
        each("pick_#.csv", "place_#.csv"),
        ["pick_0.csv", "pick_1.csv", "place_0.csv", "place_1.csv"],
        "",
    ),
    "numbers after parts": (each("joints_#.csv", "video_#.mp4"), ["joints_0.csv", "joints_1.csv"], "joints video"),
    "files of arrays": (each("#.npz", names=("a", "b")), ["a.npz", "b.npz"], ""),
    "parallel trees": (
        each("data/episode_#.csv", "videos/realsense/episode_#.mp4", "images/episode_#/%.jpg"),
        ["data/episode_0.csv", "data/episode_1.csv"],
        "data images videos/realsense",
    ),
    "pictures of all in one folder": (each("ep#.csv", "images/ep#_00%.jpg"), ["ep0.csv", "ep1.csv"], " images"),
    "two arms": (
        each("episodes/#/obs/left/state.csv", "episodes/#/obs/right/state.csv", "episodes/#/cameras/0/%.jpg"),
        ["episodes/0", "episodes/1"],
        "cameras/0 obs/left/state obs/right/state",
    ),
    "two hands": (
        each("session_#/left_hand_25/t.csv", "session_#/left_hand_25/a.mp4", "session_#/right_hand_26/t.csv"),
        ["session_0", "session_1"],
        "left_hand_25/a left_hand_25/t right_hand_26/t",
    ),
    "cameras with their times": (
        each("ep#/log.csv", "ep#/2200876/video.mp4", "ep#/2200876/t.csv", "ep#/zed/video.mp4", "ep#/zed/t.csv"),
        ["ep0", "ep1"],
        "2200876/t 2200876/video log zed/t zed/video",
    ),
    "trackers": (each("ep#/pose/pika_l/x.csv", "ep#/pose/pika_r/x.csv"), ["ep0", "ep1"], "pose/pika_l/x pose/pika_r/x"),
    "dates inside": (
        each("ep#/ur5_2025-03-04_12000#.csv", "ep#/robotiq_2025-03-04_12001#.csv"),
        ["ep0", "ep1"],
        "robotiq ur5",
    ),
    "its name inside": (each("ep#/ep#_log.csv", "ep#/top.mp4"), ["ep0", "ep1"], "log top"),
    "cameras in one folder": (
        each("ep#/log.csv", "ep#/f/front_%.jpg", "ep#/f/side_%.jpg"),
        ["ep0", "ep1"],
        "f/front f/side log",
    ),
    "a file a step": (each("ep#/steps/%.npy"), ["ep0", "ep1"], "steps"),
    "only a table of notes": (each("ep#/metadata.csv", "ep#/rgb/%.jpg"), ["ep0", "ep1"], "metadata rgb"),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_episodes_are_found_and_their_streams_have_one_name_in_all(name, tmp_path):
    files, names, streams = LAYOUTS[name]
    make(root := tmp_path / "raw", files)
    takes = find_takes(root, list(walk(root))).takes
    assert [take.name for take in takes] == names
    assert {" ".join(sorted(path for path, _ in take.streams)) for take in takes} == {streams}


def test_an_episode_that_has_lost_its_series_is_listed_and_a_stray_video_is_told(tmp_path):
    make(root := tmp_path / "raw", [*each("ep#/log.csv", "ep#/top.mp4"), "ep2/top.mp4", "overview.mp4"])
    found = find_takes(root, list(walk(root)))
    assert [take.name for take in found.takes] == ["ep0", "ep1", "ep2"]
    assert [one.file for one in found.strays] == ["overview.mp4"]


def test_the_nearest_notes_above_give_the_task(tmp_path):
    make(root := tmp_path / "raw", [*each("a/ep#/log.csv", "b/ep#/log.csv"), "meta.json"])
    folders.write(root / "b/task.txt", "Pour\n")
    assert [dict(take.stated)["task"] for take in find_takes(root, list(walk(root))).takes] == [
        "Wipe",
        "Wipe",
        "Pour",
        "Pour",
    ]


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        (["im_2.jpg", "im_9.jpg", "im_10.jpg"], ["im"]),
        (["9.5.png", "9.75.png", "10.0.png"], [""]),
        (["2025-03-04T12:00:00.pkl", "2025-03-04T12:00:00.033000.pkl", "2025-03-04T12:00:01.pkl"], [""]),
        (["1700000000_966000000.jpg", "1700000001_000000000.jpg", "1700000001_033000000.jpg"], [""]),
        (["f_0_1700000000.5.jpg", "f_1_1700000000.6.jpg", "f_2_1700000000.7.jpg"], ["f"]),
        ([f"{step:06}_color_{camera}.jpg" for camera in range(2) for step in range(2)], ["color_0", "color_1"]),
        (
            [f"cam{camera}_{1700000000 + step}.{camera}.jpg" for camera in range(2) for step in range(3)],
            ["cam0", "cam1"],
        ),
    ],
)
def test_numbered_files_are_in_the_order_of_their_numbers(names, labels):
    found = sorted(numbered_among(sorted(names, reverse=True)))
    assert [one.label for one in found] == labels
    assert [name for one in found for name in one.names] == names
