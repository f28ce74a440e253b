"""Folders of files from home-made rigs: their series, their cameras, and how those are joined."""

import json
import os
import pickle
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import robo_datasets as rd
from tests.support import folders
from tests.support.folders import EPOCH, JOINTS, LOG_PROFILE, numbers_of, picture, ramp
from tests.support.helpers import QUICK


@pytest.fixture
def raw(tmp_path):
    return tmp_path / "raw"


def inputs(raw, profile=None, **options):
    file = profile and folders.write_json(raw.parent / "profile.json", profile)
    return rd.InputOptions(profile=file, **options)


def episodes(raw, profile=None, **options):
    dataset = rd.open_dataset(raw, inputs=inputs(raw, profile, **options))
    found = list(dataset)
    assert not dataset.failed
    return found


def export(raw, profile=None, **options):
    return rd.export_lerobot(raw, raw.parent / "out", inputs=inputs(raw, profile, **options), run=QUICK)


def refusal(raw, profile=None, **options):
    with pytest.raises(rd.ConversionError) as refused:
        export(raw, profile, **options)
    summary = getattr(refused.value, "summary", None)
    return summary.failed[0].reason if summary and summary.failed else str(refused.value)


def guess(raw):
    rd.inspect(raw, save_profile=raw.parent / "guess.json", run=QUICK)
    return json.loads((raw.parent / "guess.json").read_text())


def assert_ramps(episode, steps, width=3):
    np.testing.assert_allclose(episode["observation/state"], ramp(steps, width), atol=1e-6)
    np.testing.assert_allclose(episode["action"], ramp(steps, width, 5), atol=1e-6)


def write_take(home, steps=6, frames=6):
    folders.write_log(home / "log.csv", steps)
    folders.write_video(home / "top.mp4", frames, fps=60)


def test_a_table_and_a_video_are_joined_by_row_at_the_rate_of_the_times(raw):
    for name in ("episode_1", "episode_2"):
        write_take(raw / name)
    assert export(raw, LOG_PROFILE).written == 2
    exported = rd.open_dataset(raw.parent / "out")
    assert exported.fps == 10
    for episode in exported:
        assert_ramps(episode, 6)
        assert episode["observation/state"].dtype == np.float32 and numbers_of(episode["observation/top"]) == [
            *range(6)
        ]
    features = json.loads((raw.parent / "out/meta/info.json").read_text())["features"]
    assert features["observation.state"]["names"] == list(JOINTS)


def test_without_times_the_rate_is_the_videos(raw):
    folders.write_array(raw / "take_1.npz", state=ramp(6, 3), action=ramp(6, 3, 5))
    folders.write_video(raw / "take_1.mp4", 6, fps=25)
    for given in (raw, raw / "take_1.npz"):
        assert rd.open_dataset(given).fps == 25 and numbers_of(episodes(given)[0]["observation/video"]) == [*range(6)]


def records(steps):
    rows = zip(ramp(steps, 3).tolist(), ramp(steps, 3, 5).tolist(), strict=True)
    return [{"state": state, "action": action} for state, action in rows]


def a_file_a_step(suffix, dump):
    return lambda home: [
        folders.write(home / f"robot/{step}.{suffix}", dump(one)) for step, one in enumerate(records(12))
    ]


WRITERS = {
    "json": lambda home: folders.write_json(home / "robot.json", records(12)),
    "jsonl": lambda home: folders.write(home / "robot.jsonl", "\n".join(map(json.dumps, records(12)))),
    "pickle": lambda home: folders.write(home / "robot.pkl", pickle.dumps(records(12))),
    "npz": lambda home: folders.write_array(home / "robot.npz", state=ramp(12, 3), action=ramp(12, 3, 5)),
    "hdf5": lambda home: folders.write_hdf5(home / "robot.h5", {"state": ramp(12, 3), "action": ramp(12, 3, 5)}),
    "parquet": lambda home: pq.write_table(pa.Table.from_pylist(records(12)), home / "robot.parquet"),
    "json a step": a_file_a_step("json", json.dumps),
    "pickle a step": a_file_a_step("pkl", pickle.dumps),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_each_kind_of_file_gives_the_same_episode(kind, raw):
    for home in (raw / "ep0", raw / "ep1"):
        folders.write_pictures(home / "top", [f"im_{step}.jpg" for step in range(12)])
        WRITERS[kind](home)
    for profile in (None, {"state": "s.robot.state", "action": "s.robot.action", "cameras": {"top": "top"}}):
        first, second = episodes(raw, profile)
        assert_ramps(first, 12)
        assert (second.id, numbers_of(first["observation/top"])) == ("ep1", [*range(12)])


def test_tables_that_are_called_the_state_and_the_action_give_those_without_their_times(raw):
    for name, base in (("state", 0), ("action", 5)):
        rows = np.hstack([np.arange(6)[:, None], np.arange(6)[:, None] / 20, ramp(6, 3, base)])
        folders.write_table(raw / f"ep0/{name}.csv", ["frame", "time", *JOINTS], rows.tolist())
    assert_ramps(*episodes(raw), 6)
    assert rd.open_dataset(raw).fps == 20


def test_columns_may_come_in_another_order_and_unused_cells_may_be_empty(raw):
    for number in range(3):
        columns = dict(zip([*JOINTS, "a", "b", "c"], np.hstack([ramp(6, 3), ramp(6, 3, 5)]).T.tolist(), strict=True))
        columns["force"] = [1, 2, "", 4, 5, 6]
        names = sorted(columns) if number == 2 else list(columns)
        folders.write_table(raw / f"ep{number}/log.csv", names, zip(*map(columns.get, names), strict=True))
    for episode in episodes(raw, {"state": "s.log[shoulder,elbow,grip]", "action": "s.log[3:6]"}):
        assert_ramps(episode, 6)
    assert "NaN at step 2" in refusal(raw, {"state": "s.log[force]", "action": "s.log[a]", "fps": 10})


@pytest.mark.parametrize("suffix", ["jpg", "png", "bmp", "tiff", "webp"])
def test_several_cameras_may_share_a_folder(suffix, raw):
    folders.write_log(raw / "ep0/log.csv", 11)
    for camera in ("front", "side"):
        folders.write_pictures(raw / "ep0/frames", [f"{camera}_{step}.{suffix}" for step in range(11)])
    (episode,) = episodes(raw, LOG_PROFILE | {"cameras": {"a": "frames/front", "b": "frames/side"}})
    assert numbers_of(episode["observation/a"]) == numbers_of(episode["observation/b"]) == [*range(11)]


def test_pictures_of_16_bits_are_depth(raw):
    folders.write_log(raw / "ep0/log.csv", 3)
    for step in range(3):
        folders.write_picture(raw / f"ep0/d/{step}.png", np.full((48, 64), 900 + step, np.uint16))
    export(raw, LOG_PROFILE)
    (episode,) = rd.open_dataset(raw.parent / "out")
    (depth,) = episode.cameras.values()
    assert np.asarray(depth)[:, 0, 0, 0].tolist() == [900, 901, 902]


def test_picture_files_are_in_true_colour_unless_their_user_says_otherwise(raw):
    folders.write_log(raw / "ep0/log.csv", 3)
    for step in range(3):
        folders.write_picture(raw / f"ep0/top/{step}.jpg", picture(step)[..., ::-1])
    assert episodes(raw, LOG_PROFILE)[0]["observation/top"][0][4, 4, 2] > 200
    for profile, options in ((LOG_PROFILE | {"bgr_cameras": ["top"]}, {}), (LOG_PROFILE, {"jpeg_order": "bgr"})):
        assert numbers_of(episodes(raw, profile, **options)[0]["observation/top"]) == [0, 1, 2]


def write_named(home, form, order=(2, 0, 1, 1)):
    folders.write_pictures(home / "images", [f"{step}.jpg" for step in range(3)])
    rows = [[*ramp(4, 2)[row].tolist(), form.format(step), "Wipe"] for row, step in enumerate(order)]
    folders.write_table(home / "log.csv", ["q", "a", "image", "said"], rows)


NAMED = {"state": "s.log[q]", "action": "s.log[a]", "fps": 10}


@pytest.mark.parametrize(
    "form",
    ["images/{}.jpg", "./images/{}.jpg", "images\\{}.jpg", "{}.jpg", "ep0/images/{}.jpg", "/home/me/ep0/images/{}.jpg"],
)
def test_a_column_of_file_names_is_a_camera(form, raw):
    write_named(raw / "ep0", form)
    (episode,) = episodes(raw, NAMED | {"language": "s.log[said]"})
    assert [numbers_of(one) for one in episode.cameras.values()] == [[2, 0, 1, 1]] and episode.task == "Wipe"


@pytest.mark.parametrize("form", ["../../secret/{}.jpg", "{secret}/{{}}.jpg", "images/../../../secret/{}.jpg"])
def test_names_never_lead_outside_the_input(form, raw):
    folders.write_pictures(secret := raw.parent / "secret", [f"{step}.jpg" for step in range(3)])
    write_named(raw / "ep0", form.format(secret=secret) if "{secret}" in form else form)
    assert "is not in the input" in refusal(raw, NAMED)


def test_all_episodes_may_name_pictures_in_one_folder(raw):
    folders.write_pictures(raw / "images", [f"{step}.jpg" for step in range(6)])
    for number in range(2):
        rows = [[step, step, f"images/{3 * number + step}.jpg"] for step in range(3)]
        folders.write_table(raw / f"ep{number}/log.csv", ["q", "a", "image"], rows)
    assert [numbers_of(*one.cameras.values()) for one in episodes(raw, NAMED)] == [[0, 1, 2], [3, 4, 5]]
    assert not [one for one in export(raw, NAMED).warnings if "images" in one]


@pytest.mark.parametrize("frames", [5, 7, 12])
def test_unequal_lengths_without_times_are_refused_with_both_counts(frames, raw):
    write_take(raw / "ep0", frames=frames)
    assert f"log has 6 rows and top has {frames} frames" in refusal(raw, LOG_PROFILE)


def test_a_picture_that_is_missing_in_the_middle_is_refused(raw):
    folders.write_log(raw / "ep0/log.csv", 5)
    folders.write_pictures(raw / "ep0/top", [f"{step}.jpg" for step in (0, 1, 2, 4, 5)])
    assert "skip or repeat a number after 2" in refusal(raw, LOG_PROFILE)
    folders.write_table(raw / "ep0/frames.csv", ["frame"], [[0], [1], [2], [4], [5]])  # the whole step was dropped
    assert export(raw, LOG_PROFILE).steps == 5


def test_the_last_observation_is_dropped_and_counted(raw):
    folders.write_array(raw / "ep0/state.npy", values=ramp(7, 3))
    folders.write_array(raw / "ep0/actions.npy", values=ramp(6, 3, 5))
    folders.write_video(raw / "ep0/top.mp4", 7)
    (episode,) = episodes(raw)
    assert_ramps(episode, 6)
    assert numbers_of(episode["observation/top"]) == [*range(6)]
    assert export(raw).counters["last observations, which have no action"] == {"dropped": 1}


def write_timed(home, unit=1, column="t"):
    """Joints at 100 Hz, whose first value is their time, and eleven pictures at 10 Hz from 0.2 s on."""
    times = np.arange(150) / 100
    stamps = [EPOCH * unit + round(one * unit, 6 if unit == 1 else None) for one in times.tolist()]
    folders.write_table(home / "joints.csv", [column, "q", "target"], zip(stamps, times, times + 5, strict=True))
    return 0.2 + np.arange(11) / 10


TIMED = {"state": "s.joints[q]", "action": "s.joints[target]"}


def assert_timed(raw, profile):
    (episode,) = episodes(raw, profile)
    np.testing.assert_allclose(episode["observation/state"].ravel(), 0.2 + np.arange(11) / 10, atol=1e-6)
    assert numbers_of(*episode.cameras.values()) == [*range(11)]
    assert rd.open_dataset(raw, inputs=inputs(raw, profile)).fps == 10


@pytest.mark.parametrize("unit", [1, 10**3, 10**9])
def test_streams_are_joined_by_columns_of_times_which_outrank_a_videos_rate(unit, raw):
    shown = write_timed(raw / "ep0", unit)
    folders.write_video(raw / "ep0/top.mp4", 11, fps=60)
    folders.write_table(raw / "ep0/frames.csv", ["t"], (EPOCH + shown)[:, None].tolist())
    assert_timed(raw, TIMED | {"time": {"joints": "s.joints[t]", "top": "s.frames[t]"}})
    assert '"time": {"top": "s.frames.t", "frames": "s.frames.t", "joints": "s.joints.t"}' in refusal(raw, TIMED)
    assert_timed(raw, guess(raw))


@pytest.mark.parametrize("form", [lambda time: f"{EPOCH + time:.6f}", lambda time: EPOCH * 10**9 + round(time * 1e9)])
def test_the_names_of_pictures_may_be_their_times(form, raw):
    folders.write_pictures(raw / "ep0/top", [f"{form(time)}.jpg" for time in write_timed(raw / "ep0").tolist()])
    assert_timed(raw, TIMED | {"time": {"joints": "s.joints[t]"}, "cameras": {"above": "top"}})
    assert_timed(raw, guess(raw))


def test_a_video_may_have_its_times_in_a_table_of_its_own_name(raw):
    folders.write_table(raw / "ep0/top.csv", ["time"], (EPOCH + write_timed(raw / "ep0"))[:, None].tolist())
    folders.write_video(raw / "ep0/top.mp4", 11, fps=60)
    assert_timed(raw, TIMED | {"time": {"joints": "s.joints[t]", "above": "s.top[time]"}, "cameras": {"above": "top"}})


def test_tables_without_names_have_their_times_first(raw):
    times = EPOCH + np.arange(150) / 100
    folders.write_table(raw / "ep0/Trajectory/pose.txt", None, np.column_stack([times, times - EPOCH]).tolist(), " ")
    folders.write_table(
        raw / "ep0/RGB/timestamps.csv", ["frame_index", "aligned_stamp"], enumerate(times[20:130:10].tolist())
    )
    folders.write_video(raw / "ep0/RGB/video.mp4", 11, fps=60)
    assert_timed(raw, guess(raw))


def test_a_stream_that_is_written_on_change_is_held(raw):
    folders.write_pictures(raw / "ep0/top", [f"{EPOCH + time:.3f}.jpg" for time in write_timed(raw / "ep0")])
    folders.write_table(raw / "ep0/grip.csv", ["t", "cmd"], [[EPOCH, 0], [EPOCH + 0.65, 1]])
    profile = TIMED | {"action": "s.grip[cmd]", "time": {"joints": "s.joints[t]", "grip": "s.grip[t]"}}
    assert '"hold": ["grip"]' in refusal(raw, profile)
    assert episodes(raw, profile | {"hold": ["grip"]})[0]["action"].ravel().tolist() == [0] * 5 + [1] * 6
    assert guess(raw)["hold"] == ["grip"]


@pytest.mark.parametrize(
    ("stamps", "cause"),
    [
        ([0, 100, 200, 300, 400, 500], "end its name in _ms"),
        ([0, 0.1, 0.2, 0.1, 0.2, 0.3], "goes back by 0.1 s in row 3"),
        ([0, 0.1, "", 0.3, 0.4, 0.5], "is empty in row 2"),
        ([EPOCH] * 3 + [EPOCH + 1] * 3, "stands still"),
        ([0, 0.1, 0.2, 1.2, 1.3, 1.4], "has a gap"),
    ],
)
def test_times_that_cannot_be_right_are_refused(stamps, cause, raw):
    folders.write_table(raw / "ep0/joints.csv", ["t", "q", "target"], [[one, 1, 2] for one in stamps])
    assert cause in refusal(raw, TIMED | {"time": {"joints": "s.joints[t]"}, "fps": 10})


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        ({"joints": "s.joints[t]"}, "top has 11 frames and no timestamps"),
        ({"joints": "s.joints[t]", "top": "s.joints[t]"}, "its time s.joints.t has 150 values"),
        ({"joints": "s.joints[t]", "top": "s.top.time"}, "not from one clock"),
        ({"joints": "s.joints[stamp]"}, 'the "time" of joints cannot be taken'),
        ({"joint": "s.joints[t]"}, '"time" names joint, which is not there'),
    ],
)
def test_a_profile_must_give_each_stream_its_times(times, cause, raw):
    write_timed(raw / "ep0")
    folders.write_video(raw / "ep0/top.mp4", 11)
    assert cause in refusal(raw, TIMED | {"time": times, "fps": 10})


def test_the_saved_profile_parts_one_table_into_the_state_and_the_action(raw):
    write_take(raw / "ep0")
    folders.write_json(raw / "ep0/meta.json", {"task": "Wipe", "success": True})
    assert "--save-profile" in refusal(raw)
    (episode,) = episodes(raw, guess(raw))
    assert_ramps(episode, 6)
    assert (episode.task, episode.metadata["success"], list(episode.cameras)) == ("Wipe", True, ["observation/top"])


def test_a_broken_file_fails_only_an_episode_that_needs_it(raw):
    for number in range(4):
        write_take(raw / f"ep{number}")
    folders.write(raw / "ep0/force.npy", b"not an array")
    os.truncate(raw / "ep1/top.mp4", 500)
    (raw / "ep2/log.csv").unlink()
    summary = export(raw, LOG_PROFILE)
    assert summary.written == 2 and [one.source for one in summary.failed] == ["ep1", "ep2"]
    assert "cut short or damaged" in summary.failed[0].reason


def test_a_broken_camera_is_not_left_out_even_if_all_are_broken(raw):
    write_take(raw / "ep0")
    os.truncate(raw / "ep0/top.mp4", 500)
    assert "top cannot be read" in refusal(raw, LOG_PROFILE)
    assert export(raw, LOG_PROFILE | {"cameras": {}}).written == 1


def test_an_update_converts_only_what_has_changed(raw):
    for number in range(2):
        folders.write_log(raw / f"ep{number}/log.csv", 3, base=number)
        folders.write_pictures(raw / f"ep{number}/top", ["0.png", "1.png", "2.png"])
    folders.write_json(raw / "meta.json", {"task": "Wipe", "episodes": 2})
    export(raw, LOG_PROFILE)
    folders.write_json(raw / "meta.json", {"task": "Wipe", "episodes": 3})
    shutil.copytree(raw / "ep0", raw / "ep2")
    folders.write_picture(raw / "ep1/top/2.png", picture(9))
    summary = export(raw, LOG_PROFILE)
    assert (summary.written, summary.reused) == (2, 1)


@pytest.mark.parametrize("table", ["ep{}/log.csv", "take_{}.csv"])
def test_an_update_converts_only_the_episode_whose_picture_in_a_shared_folder_has_changed(table, raw):
    def record(number):
        rows = [[step, step, f"images/{step}.jpg"] for step in range(3 * number, 3 * number + 3)]
        folders.write_table(raw / table.format(number), ["q", "a", "image"], rows)
        for step, _, name in rows:
            folders.write_picture(raw / name, picture(step))

    name = "log" if "log" in table else "table"
    profile = NAMED | {"state": f"s.{name}[q]", "action": f"s.{name}[a]"}
    for number in range(2):
        record(number)
    export(raw, profile)
    folders.write_picture(raw / "images/4.jpg", picture(20))
    summary = export(raw, profile)
    assert (summary.written, summary.reused) == (1, 1)
    shown = [numbers_of(*one.cameras.values()) for one in rd.open_dataset(raw.parent / "out")]
    assert sorted(shown) == [[0, 1, 2], [3, 20, 5]]
    record(2)
    summary = export(raw, profile)
    assert (summary.written, summary.reused) == (1, 2)


@pytest.mark.parametrize("given", ["", "take.csv"])
def test_an_update_sees_a_changed_picture_whose_name_has_no_number(given, raw):
    names = ["images/fig.jpg", "images/date.jpg", "images/plum.jpg"]
    folders.write_table(raw / "take.csv", ["q", "a", "image"], [[step, step, name] for step, name in enumerate(names)])
    profile = inputs(raw, NAMED | {"state": "s.take[q]", "action": "s.take[a]"})
    for shown in ([0, 1, 2], [0, 20, 2]):
        for name, number in zip(names, shown, strict=True):
            folders.write_picture(raw / name, picture(number))
        rd.export_lerobot(raw / given, raw.parent / "out", inputs=profile, run=QUICK)
        assert [numbers_of(*one.cameras.values()) for one in rd.open_dataset(raw.parent / "out")] == [shown]


def test_stray_pictures_that_no_column_names_are_in_no_stamp(raw):
    for number in range(2):
        write_named(raw / f"ep{number}", "images/{}.jpg")
    before = [entry.stamp for entry in rd.open_dataset(raw).source.entries()]
    folders.write_pictures(raw / "board", ["0.jpg", "1.jpg"])
    assert [entry.stamp for entry in rd.open_dataset(raw).source.entries()] == before


def test_one_episodes_folder_is_an_input_too(raw):
    write_take(raw / "ep0")
    (episode,) = episodes(raw / "ep0", LOG_PROFILE)
    assert episode.id == "ep0"
    assert_ramps(episode, 6)


def test_an_export_inside_the_input_is_no_recording(raw):
    write_take(raw / "ep0")
    for name in ("video", "lerobot", "video", "lerobot"):
        summary = rd.export(name, raw, raw / name, inputs=inputs(raw, LOG_PROFILE), run=QUICK)
        assert summary.written + summary.reused == 1 and not [one for one in summary.warnings if "mp4" in one]


STATE_AND_ACTION = {"observations/qpos": ramp(6, 3), "action": ramp(6, 3, 5)}


def test_videos_beside_an_hdf5_file_without_cameras_are_its_cameras(raw):
    folders.write_hdf5(raw / "ep0/robot.h5", STATE_AND_ACTION)
    folders.write_video(raw / "ep0/top.mp4", 6)
    for profile in (None, {"state": "s.observations.qpos", "action": "s.action"}):
        (episode,) = episodes(raw, profile)
        assert_ramps(episode, 6)
        assert numbers_of(episode["observation/top"]) == [*range(6)]


def test_a_video_beside_an_hdf5_file_with_cameras_is_told_of_and_can_be_named(raw):
    frames = np.stack([picture(step) for step in range(6)])
    folders.write_hdf5(raw / "ep0/robot.h5", {"state": ramp(6, 3), "action": ramp(6, 3, 5), "rgb": frames}, fps=10)
    folders.write_video(raw / "ep0/wrist.mp4", 6)
    assert any(one.startswith("ep0/wrist.mp4 left out") for one in export(raw).warnings)
    assert "wrist.mp4 left out" in str(rd.inspect(raw / "ep0/robot.h5", run=QUICK))
    (episode,) = episodes(raw, {"state": "s.state", "action": "s.action", "cameras": {"a": "rgb", "b": "wrist"}})
    assert numbers_of(episode["observation/a"]) == numbers_of(episode["observation/b"])


def test_recordings_without_a_camera_are_refused_beside_videos_that_cannot_be_joined(raw):
    series = {"state": ramp(6, 3), "action": ramp(6, 3, 5)}
    folders.write_hdf5(
        raw / "all.h5", {f"demo_{n}/{key}": one + n for n in range(2) for key, one in series.items()}, fps=10
    )
    folders.write_video(raw / "videos/demo_0.mp4", 6)
    assert "videos/demo_0.mp4 cannot be joined" in refusal(raw)
    with pytest.raises(rd.ConversionError, match="cannot be joined"):
        list(rd.open_dataset(raw))
    assert export(raw, guess(raw)).written == 2


def test_tables_are_refused_beside_videos_that_have_the_name_of_none(raw):
    for number, name in enumerate("ab"):
        folders.write_array(raw / f"data/ep{number}.npz", state=ramp(6, 3, number), action=ramp(6, 3, 5), fps=10)
        folders.write_video(raw / f"videos/{name}.mp4", 6)
    assert "videos/a.mp4, videos/b.mp4 cannot be joined" in refusal(raw)
    assert len(episodes(raw, {"state": "s.state", "action": "s.action", "cameras": {}})) == 2
    for number, name in enumerate("ab"):
        (raw / f"videos/{name}.mp4").rename(raw / f"videos/ep{number}.mp4")
    assert [len(one.cameras) for one in rd.open_dataset(raw)] == [1, 1]


def test_videos_alone_are_refused_with_what_is_missing(raw):
    folders.write_video(raw / "ep0/top.mp4", 6)
    assert "no table, JSON, array or pickle" in refusal(raw)


def test_each_step_may_have_a_folder(raw):
    for step, record in enumerate(records(12)):
        folders.write_json(raw / f"ep0/step_{step}/robot.json", record)
        folders.write_picture(raw / f"ep0/step_{step}/top.png", picture(step))
    (episode,) = episodes(raw)
    assert_ramps(episode, 12)
    assert numbers_of(episode["observation/top"]) == [*range(12)]


def test_a_step_that_is_called_an_episode_is_not_taken_for_one(raw):
    for step in range(3):
        folders.write_array(raw / f"episode_{step}.npz", rgb=picture(step), state=np.zeros(7), action=np.zeros(7))
    assert "holds a single step" in refusal(raw, fps=10)


def test_a_calibration_beside_timed_pictures_has_no_part_in_the_steps(raw):
    folders.write_pictures(raw / "ep0/top", [f"{EPOCH + time:.3f}.jpg" for time in write_timed(raw / "ep0")])
    folders.write_json(raw / "ep0/top/config.json", {"K": [1] * 9})
    assert rd.inspect(raw, run=QUICK).steps == 11
    assert_timed(raw, guess(raw))


def test_a_table_that_a_german_spreadsheet_saved_gets_a_profile_that_runs(raw):
    rows = np.hstack([np.arange(6)[:, None] / 10, ramp(6, 2), ramp(6, 2, 5)])
    lines = [";".join(f"{value:.3f}".replace(".", ",") for value in row) for row in rows]
    header = "Zeit (s);Joint 1 (rad);Joint 2 (rad);Target 1 (rad);Target 2 (rad)"
    folders.write(raw / "Versuch 1/Roboter.csv", "\r\n".join(["\ufeffMessung", header, *lines, ";;;;"]))
    assert_ramps(*episodes(raw, guess(raw)), 6, 2)
    assert guess(raw)["fps"] == 10


def test_a_button_cuts_timed_streams_that_pause_between_its_episodes(raw):
    shown = np.concatenate([1 + np.arange(5) / 10, 4 + np.arange(7) / 10])
    folders.write_pictures(raw / "take/top", [f"{EPOCH + time:.3f}.jpg" for time in shown])
    folders.write_table(
        raw / "take/joints.csv", ["t", "q", "target"], [[EPOCH + k / 50, k / 50, 0] for k in range(300)]
    )
    folders.write_table(
        raw / "take/pedal.csv", ["t", "on"], [[EPOCH + t, on] for t, on in ((1, 1), (1.5, 0), (4, 1), (4.7, 0))]
    )
    times = {"joints": "s.joints[t]", "pedal": "s.pedal[t]"}
    parts = episodes(raw, TIMED | {"time": times, "episodes": {"while": "s.pedal[on]"}})
    assert [numbers_of(one["observation/top"]) for one in parts] == [[*range(5)], [*range(5, 12)]]
    np.testing.assert_allclose(np.concatenate([one["observation/state"].ravel() for one in parts]), shown, atol=1e-6)


@pytest.mark.parametrize(
    ("actions", "frames", "counts"),
    [(6, 9, "state has 6 rows and top has 9 frames"), (4, 6, "state has 6 rows and action has 4 rows")],
)
def test_unequal_lengths_are_refused_with_no_profile_too(actions, frames, counts, raw):
    folders.write_array(raw / "ep0/state.npy", values=ramp(6, 3))
    folders.write_array(raw / "ep0/action.npy", values=ramp(actions, 3))
    folders.write_video(raw / "ep0/top.mp4", frames)
    assert counts in refusal(raw) and counts in refusal(raw, guess(raw))


@pytest.mark.parametrize("name", ["ep0/meta.json", "meta.json", "ep0/task.txt", "task.txt"])
def test_notes_that_may_hold_the_task_and_cannot_be_read_are_refused(name, raw):
    write_take(raw / "ep0")
    folders.write(raw / name, '{"task": "Wipe",}' if name.endswith("json") else "Öffne die Tür".encode("latin-1"))
    cause = refusal(raw, LOG_PROFILE)
    assert cause.startswith(name) and "may hold the task" in cause
    assert export(raw, LOG_PROFILE, task="Wipe").written == 1


@pytest.mark.parametrize("stated", [12.5, "12.5"])
def test_a_rate_in_the_notes_outranks_the_videos(stated, raw):
    write_take(raw / "ep0")
    folders.write_json(raw / "meta.json", {"fps": stated})
    assert rd.open_dataset(raw).fps == 12.5


def test_the_first_of_a_list_of_wordings_is_the_task(raw):
    write_take(raw / "ep0")
    folders.write_json(raw / "ep0/meta.json", {"instruction": ["Wipe", "Clean"], "size": [640, 480]})
    assert episodes(raw, LOG_PROFILE)[0].task == "Wipe"


def test_a_file_that_is_called_notes_may_hold_all_series(raw):
    folders.write_json(raw / "ep0/metadata.json", {"steps": records(6)})
    folders.write_video(raw / "ep0/top.mp4", 6)
    assert_ramps(*episodes(raw, guess(raw)), 6)


def test_the_path_of_a_table_excludes_its_episode_and_is_no_list(raw):
    for number in range(2):
        folders.write_log(raw / f"take_{number}.csv", 6, base=number)
    profile = {"state": "s.table[shoulder]", "action": "s.table[target_shoulder]"}
    assert [one.id for one in episodes(raw, profile, exclude=[str(raw / "take_0.csv")])] == ["take_1.csv"]


def test_timed_streams_that_have_no_rate_are_not_joined_by_row(raw):
    for name, times in (("a", [0, 0.4]), ("b", [0.3, 0.6])):
        folders.write_table(raw / f"ep0/{name}.csv", ["t", name], [[one, one] for one in times])
    profile = {"state": "s.a[a]", "action": "s.b[b]", "time": {"a": "s.a[t]", "b": "s.b[t]"}}
    with pytest.warns(UserWarning, match="pass --fps"):
        assert not list(rd.open_dataset(raw, inputs=inputs(raw, profile)))


def test_a_column_of_times_may_have_dots_in_its_name(raw):
    shown = write_timed(raw / "ep0", column="header.stamp")
    folders.write_pictures(raw / "ep0/top", [f"{EPOCH + time:.3f}.jpg" for time in shown])
    assert_timed(raw, TIMED | {"time": {"joints": "s.joints[header.stamp]"}})
    assert_timed(raw, guess(raw))


@pytest.mark.parametrize(("stored", "kind"), [("action", "hdf5"), ("extrinsics", "folder")])
def test_an_hdf5_file_among_tables_is_the_recording_only_if_it_has_an_action(stored, kind, raw):
    folders.write_hdf5(raw / "robot.h5", {"state": ramp(6, 3), stored: ramp(6, 3, 5)})
    for number in range(3):
        folders.write_log(raw / f"logs/run_{number}.csv", 6)
    assert rd.open_dataset(raw).source.name == kind
