"""Numbers keep their precision and their unit."""

import json
import struct

import numpy as np
import pytest

import robo_datasets as rd
from tests.support import bags
from tests.support.foreign_lerobot import TOP, VERSIONS, Foreign, convert
from tests.support.helpers import LeRobot, load, run
from tests.support.plain_files import plain

STEPS = np.arange(12)
WIDE = {"stamp": 1.7e9 + STEPS * 0.05, "ticks": STEPS + 2**24 + 1, "ns": 1_700_000_000_000_000_001 + STEPS}


def with_profile(folder, **content):
    (folder / "profile.json").write_text(json.dumps(content))
    return str(folder / "profile.json")


def test_a_recipe_computes_before_anything_is_rounded(tmp_path, out):
    profile = with_profile(tmp_path, state="s.state", action="diff(s.stamp) diff(s.ticks) diff(s.ns)")
    result, _ = convert(plain(tmp_path / "a.h5", **WIDE), out, profile=profile)
    np.testing.assert_allclose(result.column("action"), [[0.05, 1, 1]] * 11, atol=1e-6)


def test_a_series_that_float32_would_harm_keeps_its_type_and_another_is_rounded(tmp_path, out):
    source = plain(tmp_path / "a.h5", **WIDE, force=STEPS / 7)
    result, _ = convert(source, out, keep_raw=True)
    (built,) = load(run("build", rd.open_dataset(source, inputs=rd.InputOptions(profile="none")), tmp_path).folder)
    for name, values in WIDE.items():
        assert result.column(f"raw.{name}").tolist() == built[f"steps/{name}"].tolist() == values.tolist()
    assert result.features["raw.force"]["dtype"] == "float32"


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_so_it_does_in_a_merge_with_a_narrower_one(order, tmp_path, out):
    plain(tmp_path / "a/take.h5", 1, **WIDE)
    plain(tmp_path / "b/take.h5", 2, stamp=STEPS * 0.05, ticks=STEPS, ns=np.float32(STEPS))
    run("lerobot", rd.merge(*(tmp_path / name for name in order), inputs=rd.InputOptions(profile="none")), out)
    for name, values in WIDE.items():
        assert LeRobot(out).column(name, order.index("a")).tolist() == values.tolist()


def arm(steps=6):
    return [bags.joints(100 * step, "ab", [step, 0], topic) for step in range(steps) for topic in ("/state", "/action")]


def millimetres(result, camera):
    """The depth of the first pixel, by the unit that lerobot goes by."""
    key = next(key for key in result.features if camera in key)
    return result.frames(key, 0)[0].flat[0] * {"mm": 1, "m": 1000}[result.features[key]["info"]["depth_unit"]]


def test_each_depth_camera_has_the_unit_of_its_encoding(tmp_path, out):
    walls = {"zed": (np.float32(1.5), "32FC1"), "realsense": (np.uint16(1500), "16UC1")}
    pictures = [
        bags.raw(100 * step, np.full((16, 16), distance), encoding, f"/{name}/depth")
        for name, (distance, encoding) in walls.items()
        for step in range(6)
    ]
    result, _ = convert(bags.write(tmp_path / "take", arm() + pictures), out)
    assert [millimetres(result, name) for name in walls] == [1500, 1500]
    again, _ = convert(out, tmp_path / "again")
    assert [millimetres(again, name) for name in walls] == [1500, 1500]


def test_realsenses_own_bags_state_the_unit_after_each_picture(tmp_path, out, monkeypatch):
    def with_unit(store, message, is_ros1, serialised=bags.serialised):
        return serialised(store, message, is_ros1) + struct.pack("<f", 0.0001) * ("Depth" in message.topic)

    monkeypatch.setattr(bags, "serialised", with_unit)
    topic = "/device_0/sensor_0/Depth_0/image/data"
    pictures = [bags.raw(100 * step, np.full((16, 16), 3000, np.uint16), "mono16", topic) for step in range(6)]
    result, _ = convert(bags.write(tmp_path / "d405", arm() + pictures, "bag"), out)
    assert millimetres(result, "Depth_0") == pytest.approx(300)


@pytest.mark.parametrize("unit", [1, np.pi / 180, 4096 / 360], ids=["degrees", "radians", "ticks"])
def test_the_trim_suits_the_states_unit_and_noise(unit, tmp_path, out):
    angle = np.float32([10] * 10 + list(range(12, 52, 4)) + [50] * 10)
    angle[[1, 4, 7, 22, 25, 28]] += 360 / 4096  # a servo at rest flickers by one tick
    state = np.float32(np.c_[angle, angle * 0 + 30] * unit)
    run("lerobot", plain(tmp_path / "a.h5", state=state, action=state), out, trim="both")
    assert LeRobot(out).column("observation.state").tolist() == state[9:21].tolist()


@pytest.mark.parametrize("version", VERSIONS)
def test_rows_that_nothing_pairs_with_frames_fail_their_episode(version, tmp_path, out):
    source = Foreign(version)
    source.videos[TOP][1] = source.videos[TOP][1] + source.videos[TOP][1][:3]
    source.tables[1]["timestamp"] = np.zeros(6, np.float32)
    summary = run("lerobot", source.write(tmp_path / "source"), out)
    assert summary.written == 2 and ["nothing pairs them" in one.reason for one in summary.failed] == [True]
