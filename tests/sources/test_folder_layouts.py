"""The folders of known recorders, which need no profile."""

import shutil

import numpy as np
import pytest

import robo_datasets as rd
from tests.support import folders
from tests.support.folders import numbers_of, ramp
from tests.support.helpers import QUICK


def exported(raw, **options):
    summary = rd.export_lerobot(raw, raw.parent / "out", inputs=rd.InputOptions(**options), run=QUICK)
    return summary, list(rd.open_dataset(summary.folder))


def facts(raw):
    report = rd.inspect(raw, run=QUICK)
    return report.format, *((report.facts[name]["value"], report.facts[name]["origin"]) for name in ("fps", "actions"))


def test_unitree(tmp_path):
    for name in ("pick/episode_0001", "deep/er/place/episode_0001"):
        folders.write_unitree(tmp_path / "raw" / name)
    summary, (episode, _) = exported(tmp_path / "raw")
    np.testing.assert_allclose(episode["observation/state"], np.hstack([ramp(6, 14), [[0, 1]] * 6]), atol=1e-6)
    np.testing.assert_allclose(episode["action"], np.hstack([ramp(6, 14, 5), [[5, 6]] * 6]), atol=1e-6)
    assert list(episode.cameras) == ["observation/color_0", "observation/color_1"] and episode.task == "Stack the cups"
    assert numbers_of(episode["observation/color_1"]) == [*range(6)]
    assert any("holds no distances" in one for one in summary.warnings)
    assert facts(tmp_path / "raw") == ("folder, unitree", (30, "stated"), ("absolute", "stated"))


def test_unitrees_placeholder_is_no_task(tmp_path):
    folders.write_unitree(tmp_path / "episode_0001", goal="Pick up the red cup on the table.")
    assert [one.task for one in rd.open_dataset(tmp_path)] == [""]
    assert [one.task for one in rd.open_dataset(tmp_path, inputs=rd.InputOptions(default_task="Wipe"))] == ["Wipe"]


def test_a_step_that_unitree_lost_is_repeated_and_counted(tmp_path):
    folders.write_unitree(tmp_path / "raw/episode_0001", lost=[2])
    summary, (episode,) = exported(tmp_path / "raw")
    assert numbers_of(episode["observation/color_0"]) == [0, 1, 1, 3, 4, 5]
    np.testing.assert_allclose(episode["observation/state"][:, 0], [0, 0.1, 0.1, 0.3, 0.4, 0.5], atol=1e-6)
    assert summary.counters["steps that the recorder lost"] == {"repeated": 1}


@pytest.mark.parametrize("joints", [8, 10])
def test_unitrees_overlapping_arms_are_parted(joints, tmp_path):
    folders.write_unitree(tmp_path / "episode_0001", arms=lambda step, base: ramp(6, joints, base)[step])
    (episode,) = rd.open_dataset(tmp_path)
    np.testing.assert_allclose(episode["action"][:, :-2], ramp(6, joints, 5), atol=1e-6)


def test_what_a_crash_of_unitree_leaves_fails_by_name(tmp_path):
    raw = tmp_path / "raw"
    files = [folders.write_unitree(raw / f"episode_000{number}") for number in range(4)]
    files[1].write_text(files[1].read_text()[:-300])
    files[2].unlink()
    folders.write_unitree(raw / "episode_0003", steps=30, lost=range(3, 25))
    summary, _ = exported(raw)
    causes = {one.source: one.reason for one in summary.failed}
    assert summary.written == 1 and list(causes) == ["episode_0001", "episode_0002", "episode_0003"]
    assert "JSON" in causes["episode_0001"] and "idx goes from 2 to 25" in causes["episode_0003"]


def test_gello_goes_by_the_times_in_its_names(tmp_path):
    seconds = [step / 20 for step in range(30) if step != 12]
    folders.write_gello(tmp_path / "raw/gello/0304_120000", seconds)
    summary, (episode,) = exported(tmp_path / "raw")
    taken = [*range(12), 11, *range(12, 29)]
    np.testing.assert_allclose(episode["action"], ramp(29, 7, 5)[taken], atol=1e-6)
    assert numbers_of(episode["observation/wrist_rgb"]) == taken
    assert facts(tmp_path / "raw") == ("folder, gello", (20, "stated"), ("absolute", "stated"))
    assert [name for name in ("copy of the positions", "all zeros") if name not in " ".join(summary.warnings)] == []


@pytest.mark.parametrize("is_faithful", [True, False])
def test_gellos_false_series_are_left_out(is_faithful, tmp_path):
    folders.write_gello(tmp_path / "0304_120000", np.arange(8) / 20, is_faithful=is_faithful)
    (episode,) = rd.open_dataset(tmp_path, inputs=rd.InputOptions(profile="none"))
    assert ("joint_velocities" in episode, "ee_pos_quat" in episode) == (is_faithful, is_faithful)


def test_agibot_world(tmp_path):
    raw = folders.write_agibot(tmp_path / "raw")
    _, (episode, _) = exported(raw)
    assert (episode["observation/state"].shape, episode["action"].shape) == ((10, 20), (10, 22))
    np.testing.assert_allclose(episode["action"][:, :14], ramp(10, 14, 5), atol=1e-6)
    assert list(episode["language_instruction"]) == ["Shop"] * 2 + ["Take the pear."] * 4 + ["Put it in the bag."] * 4
    assert numbers_of(episode["observation/head"]) == numbers_of(episode["observation/hand_left"]) == [*range(10)]
    (depth,) = (one for key, one in episode.cameras.items() if "depth" in key)
    assert np.asarray(depth)[:, 0, 0, 0].tolist() == [*range(900, 910)]
    assert facts(raw) == ("folder, agibot_world", (30, "stated"), ("absolute", "stated"))


def test_agibots_sparse_commands_are_held_on_their_own_scale(tmp_path):
    changes = {
        "action/effector/position": [[1.0, 0], [0, 0]],
        "action/effector/index": [3, 7],
        "action/head/position": np.empty(0),
        "action/robot/velocity": [[0.5, 0]],
        "action/robot/index": [4],
    }
    (episode,) = rd.open_dataset(folders.write_agibot(tmp_path, episodes=[1], changes=changes))
    assert episode["action"][:, 14].tolist() == [0, 0, 0, 1, 1, 1, 1, 0, 0, 0]
    np.testing.assert_allclose(episode["action"][:, 16:18], ramp(10, 2), atol=1e-6)
    assert episode["action"][:, 20].tolist() == [0, 0, 0, 0, 0.5, 0, 0, 0, 0, 0]


def test_agibots_dirty_and_partial_episodes_fail_by_name(tmp_path):
    raw = tmp_path / "raw"
    folders.write_agibot(raw, episodes=[1], changes={"action/joint/position": ramp(12, 14)})
    folders.write_agibot(raw, episodes=[2, 3, 4])
    shutil.rmtree(raw / "observations/327/2")
    shutil.rmtree(raw / "proprio_stats/327/3")
    summary, _ = exported(raw)
    first, second, third = (one.reason for one in summary.failed)
    assert (
        summary.written == 1 and "has 12 rows" in first and "unpack its archive" in second and "has no proprio" in third
    )
