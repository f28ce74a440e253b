"""Which message each step holds. Every expected value is worked out from the times in the test."""

import numpy as np
import pytest

import robo_datasets as rd
from robo_datasets.sources.series import grid, pacing
from robo_datasets.sources.series.rosbag import columns, film
from tests.support import bags
from tests.support.bag_profiles import (
    PROFILE,
    arm,
    commands,
    failure,
    only,
    opened,
    pictures,
    shown,
    state,
)
from tests.support.bags import Message, joints, numbers, text
from tests.support.helpers import QUICK

CAMERA = "camera/image_raw/compressed"
GRIPPING = "s.command.data s.gripper_command.data"


def gripper(*changes):
    return [Message("/gripper_command", "std_msgs/msg/Float64", at, {"data": value}) for at, value in changes]


def trajectory(at, points, names="a", stamp=None):
    """`points` has the positions by the milliseconds from the start."""
    timed = [
        {"positions": one, "time_from_start": {"sec": due // 1000, "nanosec": due % 1000 * 10**6}}
        for due, one in points.items()
    ]
    fields = {"joint_names": list(names), "points": timed}
    return Message("/plan", "trajectory_msgs/msg/JointTrajectory", at, fields, stamp)


def planned(tmp_path, plans, last=1000, **changes):
    episode = only(bags.write(tmp_path / "take", arm(last) + plans), **{"action": "s.plan.points.positions"} | changes)
    return episode["action"].round(3).T.tolist()


@pytest.mark.cases(5)
@pytest.mark.parametrize("kind", bags.KINDS)
def test_drifting_reordered_and_missing_messages(kind, tmp_path):
    messages = [joints(at, "a", [at]) for at in (0, 45, 130, 131, 229, 335, 560)]
    messages.append(joints(420, "a", [420], received=570))  # after its successor
    messages += [numbers(at, [at]) for at in (10, 140, 230, 430, 531)]  # no stamps, and none near 330
    messages += pictures([30, 120, 225, 331, 429, 535], [40, 250, 240, 340, 440, 540])  # the second comes third
    episode = only(bags.write(tmp_path / "take", messages, kind))
    # The camera starts last, at 30, and its latest picture is 5 ms late: the steps are at 35, 135, ... 535.
    assert shown(episode) == [0, 1, 2, 3, 4, 5]
    assert state(episode) == [[0], [131], [229], [335], [420], [420]]
    assert episode["action"].tolist() == [[10], [10], [230], [230], [430], [531]]
    assert episode.counters["joint_states", "ms stale at most"] == 115
    assert episode.counters["command", "ms stale at most"] == 125
    assert episode.counters[CAMERA, "Hz at least"] == 10


def test_stamps_that_were_rounded_stay_on_their_steps(tmp_path):
    messages = [
        one for step in range(1, 60) for one in (joints(step * 100 / 3, "a", [step]), numbers(step * 100 / 3, [0]))
    ]
    assert state(only(bags.write(tmp_path / "take", messages), fps=30)) == [[step] for step in range(1, 60)]


def jittery_camera(tmp_path):
    stamps = [100 * number + (0, 1, -1, 1)[number % 4] for number in range(21)]
    return bags.write(tmp_path / "take", arm(2080, -100) + pictures(stamps))


def test_a_camera_with_jitter_gives_each_picture_once(tmp_path):
    episode = only(jittery_camera(tmp_path))
    assert shown(episode) == list(range(21)) and state(episode) == [[100 * step] for step in range(21)]
    assert [episode.counters[CAMERA, outcome] for outcome in ("repeated", "skipped")] == [0, 0]


def test_a_faster_camera_gives_its_pictures_at_even_intervals(tmp_path):
    stamps = [50 * number + (0, 0, 2, 0, -1)[number % 5] for number in range(41)]
    assert shown(only(bags.write(tmp_path / "take", arm(2000) + pictures(stamps)))) == list(range(0, 41, 2))


def test_messages_that_arrive_three_at_once_come_one_by_one(tmp_path):
    messages = [numbers(200 + number // 3 * 300 + number % 3, [number]) for number in range(30)]
    episode = only(bags.write(tmp_path / "take", messages), state=PROFILE["action"])
    assert state(episode) == [[number] for number in range(30)]


@pytest.mark.parametrize(("period", "repeated", "skipped"), [(101, 2, 0), (99, 0, 2)])
def test_a_rate_that_drifts_costs_only_what_it_must(period, repeated, skipped, tmp_path):
    times = np.arange(250) * period + np.random.default_rng(0).uniform(-4, 4, 250)
    bag = bags.write(tmp_path / "take", [joints(at, "a", [number]) for number, at in enumerate(times)])
    episode = only(bag, action=PROFILE["state"])
    strides = np.diff(episode["action"].ravel()).tolist()
    assert strides.count(0) in ({repeated, repeated + 1} if repeated else {0}) and strides.count(2) == skipped
    assert episode.counters["joint_states", "repeated"] == strides.count(0)
    assert episode.counters["joint_states", "skipped"] == skipped


def test_a_dropped_picture_is_one_repeat_in_its_place(tmp_path, out):
    messages = pictures([100 * number + (0, 1, -1)[number % 3] for number in range(12)])
    bag = bags.write(tmp_path / "take", arm(1100) + messages[:9] + messages[10:])
    assert shown(only(bag)) == [0, 1, 2, 3, 4, 5, 6, 7, 8, 8, 10, 11]
    counters = rd.export_tfrecord(opened(bag), out, run=QUICK).counters
    assert (counters[CAMERA]["repeated"], counters[CAMERA]["skipped"]) == (1, 0)


@pytest.mark.cases(2)
@pytest.mark.parametrize("seed", range(60))
def test_random_topics_against_plain_arithmetic(seed, tmp_path):
    """All times are whole multiples of 4 ms, and `/command` ticks that often, so it tells when each step is."""
    random, period, sent = np.random.default_rng(seed), 100, {}
    for topic in ("t0", "t1", "t2"):
        own = random.choice([period, period, period, 20, 36, 72, 160])
        jitter, drops = random.choice([0, 0.05, 0.2, 0.45]), random.choice([0, 0, 0.08])
        times = random.uniform(0, 200) + own * (np.arange(2400 // own) + random.uniform(-jitter, jitter, 2400 // own))
        times = np.unique(np.rint(times / 4) * 4)
        is_whole = not drops or own > period
        sent[topic] = times if is_whole else times[random.random(len(times)) >= drops], own, is_whole
    messages = [numbers(at, [at]) for at in range(-100, 2600, 4)]
    for topic, (times, _, _) in sent.items():
        arrivals = np.maximum.accumulate(times + random.uniform(0, 120) + random.uniform(0, 30, len(times)))
        messages += [
            joints(at, "a", [number], f"/{topic}", received=arrivals[number] + number / 1000)
            for number, at in enumerate(times)
        ]
    episode = only(bags.write(tmp_path / "take", messages, "bag"), state=[f"s.{topic}.position" for topic in sent])
    ticks = episode["action"].ravel()
    assert set(np.diff(ticks)) == {period}
    assert 0 <= ticks[0] - max(times[0] for times, _, _ in sent.values()) < period
    assert abs(ticks[-1] - min(times[-1] for times, _, _ in sent.values())) < 2 * period
    for (topic, (times, own, is_whole)), got in zip(sent.items(), episode["observation/state"].T, strict=True):
        newest = [max(number for number, at in enumerate(times) if at <= tick) for tick in ticks]
        if own != period:
            assert got.tolist() == newest
            continue
        assert all(0 <= latest - number <= 1 for latest, number in zip(newest, got, strict=True))
        strides = np.diff(got).tolist()
        assert set(strides) == {1} or not is_whole
        assert episode.counters[topic, "repeated"] == strides.count(0)
        assert episode.counters[topic, "skipped"] == sum(stride - 1 for stride in strides if stride > 1)


def test_a_gap_fails_the_episode_unless_the_profile_allows_it(tmp_path):
    bag = bags.write(tmp_path / "take", [joints(at, "a", [at + 1]) for at in (0, 100, 800)] + commands(800))
    reason = failure(bag)
    assert "joint_states has a gap: at step 7, its latest message is 0.600 s old" in reason
    assert '"hold": ["joint_states"]' in reason and '"max_gap"' in reason
    assert state(only(bag, max_gap=0.6)) == [[1], *[[101]] * 7, [801]]


@pytest.mark.cases(1)
@pytest.mark.parametrize(
    "way_out",
    [
        {"hold": ["gripper_command"]},
        {"hold": "/gripper_command"},
        {"hold": ["s.gripper_command.data"]},
        {"max_gap": 10},
    ],
)
def test_a_topic_that_is_sent_on_change_holds_to_the_end(way_out, tmp_path):
    bag = bags.write(tmp_path / "take", arm(4980) + gripper((0, 0), (1000, 1), (2500, 0)))
    assert 'add "hold": ["gripper_command"]' in failure(bag, action=GRIPPING)
    episode = only(bag, action=GRIPPING, **way_out)
    assert episode["action"].tolist() == [[100 * step, 10 <= step < 25] for step in range(50)]


@pytest.mark.parametrize("setting", [{"hold": ["gripper_command"]}, {"max_gap": 10}])
def test_no_setting_cuts_off_the_approach_unasked(setting, tmp_path):
    bag = bags.write(tmp_path / "take", arm(4980) + gripper((1000, 1), (2500, 0)))
    reason = failure(bag, action=GRIPPING, **setting)
    assert "gripper_command is first sent 1.000 s after" in reason and '"trim_to_overlap": true' in reason


def test_a_topic_that_stops_early_ends_the_episode_only_if_asked(tmp_path):
    bag = bags.write(tmp_path / "take", arm(2000) + pictures(range(0, 901, 100)))
    reason = failure(bag)
    assert f"{CAMERA} ends 1.100 s before the episode does" in reason and '"trim_to_overlap": true' in reason
    assert "hold" not in reason and "max_gap" not in reason
    assert shown(only(bag, trim_to_overlap=True)) == list(range(10))
    assert not rd.inspect(bag, run=QUICK).failed


def test_a_steady_topic_that_begins_late_begins_the_episode(tmp_path):
    episode = only(bags.write(tmp_path / "take", arm(2000) + pictures(range(700, 2001, 100))))
    assert state(episode)[0] == [700] and len(episode) == 14
    assert episode.warnings == {f"the time before {CAMERA} begins, more than 0.5 s, left out"}


def test_a_task_that_is_sent_late_cuts_nothing(tmp_path):
    episode = only(bags.write(tmp_path / "take", [*arm(1200), text(800, "Reach"), text(1000, "Grasp")]))
    assert list(episode["language_instruction"]) == [""] * 8 + ["Reach"] * 2 + ["Grasp"] * 3


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"hold": ["comand"]}, '"hold" names comand, which is not there; did you mean command'),
        ({"hold": 3}, "under 'hold'; expected text or a list of texts"),
        ({"trim_to_overlap": "yes"}, "true, false or null under 'trim_to_overlap'"),
    ],
)
def test_a_mistyped_key_is_refused(changes, cause, tmp_path):
    with pytest.raises(rd.ConversionError, match=cause):
        opened(bags.write(tmp_path / "take", arm(200)), **changes)


def test_a_trajectory_is_followed_point_by_point(tmp_path):
    plans = [trajectory(at, {due: [at + due] for due in range(0, 401, 100)}, stamp=at) for at in range(0, 2001, 400)]
    assert planned(tmp_path, plans, 1980) == [list(range(0, 1901, 100))]


def test_a_sparse_trajectory_goes_in_straight_lines_and_then_stays(tmp_path):
    plans = [trajectory(0, {0: [0, 9], 400: [8, 5]}, "ab"), trajectory(600, {200: [1, 0], 300: [0, 0]}, "ba")]
    first, second = planned(tmp_path, plans, 1600)
    assert first == [0, 2, 4, 6, 8, 8, 8, 4, 0, *[0] * 8] and second == [9, 8, 7, 6, 5, 5, 5, 3, 1, *[0] * 8]


def test_a_trajectory_starts_at_its_stamp_and_an_empty_one_stops_it(tmp_path):
    plans = [trajectory(0, {0: [0], 100: [0]}, stamp=0), trajectory(100, {0: [0], 900: [9]}, stamp=400)]
    assert planned(tmp_path, [*plans, trajectory(700, {}, stamp=700)]) == [[0, 0, 0, 0, 0, 1, 2, 3, 3, 3, 3]]


def test_a_single_point_is_a_goal_from_when_it_is_sent(tmp_path):
    plans = [trajectory(at, {150: [at]}) for at in range(0, 1001, 20)]
    assert planned(tmp_path, plans) == [list(range(0, 1001, 100))]


def test_a_trajectory_without_times_is_refused(tmp_path):
    untimed = trajectory(0, {0: [0], 1: [1]})
    untimed.fields["points"][1]["time_from_start"] = {}
    bag = bags.write(tmp_path / "take", [*arm(200), untimed])
    assert "time_from_start does not rise" in failure(bag, action="s.plan.points.positions")


def take_the_next(monkeypatch):
    places = grid.Grid.places
    monkeypatch.setattr(grid.Grid, "places", lambda *of: np.roll(places(*of), -1))


def ignore_jitter(monkeypatch):
    monkeypatch.setattr(pacing, "_FEWEST_VALUES", 100)


def exchange_pictures(monkeypatch):
    camera = film.Film.camera
    monkeypatch.setattr(film.Film, "camera", lambda self, numbers, fetch: camera(self, numbers[::-1], fetch))


def halve_the_values(monkeypatch):
    on = columns.Numbers.on
    monkeypatch.setattr(columns.Numbers, "on", lambda *of: on(*of) / 2)


def end_early(monkeypatch):
    monkeypatch.setattr(grid, "ticks_from", lambda *span: pacing.ticks_from(*span)[:10])


@pytest.mark.cases(1)
@pytest.mark.parametrize(
    ("misread", "finding"),
    [
        (take_the_next, "joint_states/position: as read, step 0 does not have the latest message at or before it"),
        (ignore_jitter, f"{CAMERA}: as read, it repeats or skips messages"),
        (exchange_pictures, f"{CAMERA}: as read, step 0 does not have the latest"),
        (halve_the_values, "command/data: as read, step 1 does not have the latest"),
        (end_early, "as read, the steps end 1.179 s before its messages do"),
    ],
)
def test_verify_finds_what_the_reader_misreads(misread, finding, monkeypatch, tmp_path, out):
    bag = jittery_camera(tmp_path)
    misread(monkeypatch)
    rd.export_tfrecord(opened(bag), out, run=QUICK)
    problems = rd.verify(out, against=bag, run=QUICK).problems
    assert any(finding in str(one) for one in problems)
    assert all(one.episode == "the source's take" for one in problems)  # the output agrees with the misreading
