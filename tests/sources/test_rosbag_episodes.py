"""Several episodes from one bag. Each state is its own time, so every expected step is worked out from the test."""

import json

import numpy as np
import pytest

import robo_datasets as rd
from tests.support import bags
from tests.support.bag_profiles import PROFILE, arm, commands, cross_checked, failure, opened, pictures, shown
from tests.support.bags import Message, joints, numbers, text
from tests.support.helpers import QUICK

BUTTON, FLAG, BY_TASK = {"while": "s.button.data"}, {"ends": "s.done.data"}, {"by": "task"}


def signal(topic, changes):
    return [Message(topic, "std_msgs/msg/Bool", at, {"data": bool(value)}) for at, value in changes]


def pressed(*runs):
    return signal("/button", [change for down, up in runs for change in ((down, True), (up, False))])


def done(*times):
    return signal("/done", [(at, True) for at in times])


def states(last, first=0):
    return [joints(at, "a", [at]) for at in range(first, last + 1, 20)]


def parts(tmp_path, messages, cutting, **changes):
    """The episodes into which a bag of these messages is cut. They must also pass the second reading of `verify`."""
    dataset = opened(bags.write(tmp_path / "take", messages), episodes=cutting, **changes)
    episodes = list(dataset)
    assert not cross_checked(dataset)
    return episodes


def spans(episodes):
    """The first and the last time of each episode, whose steps must follow each other."""
    for episode in episodes:
        assert set(np.diff(episode["observation/state"].ravel())) <= {100}
    return [tuple(episode["observation/state"][[0, -1], 0]) for episode in episodes]


def refusal(tmp_path, messages, cutting, **changes):
    return failure(bags.write(tmp_path / "take", messages), episodes=cutting, **changes)


def test_a_button_that_is_sent_on_change_is_held_and_is_off_before_its_first_message(tmp_path):
    episodes = parts(tmp_path, arm(6000) + pressed((1000, 2000), (3950, 5050)), BUTTON)
    assert spans(episodes) == [(1000, 1900), (4000, 5000)]
    assert [one.id for one in episodes] == ["take:10-20", "take:40-51"]
    assert episodes[0].counters["--profile", "steps between episodes left out"] == 61 - 21


@pytest.mark.cases(1)
@pytest.mark.parametrize(
    ("sent", "cause", "cutting"),
    [
        (done(1000, 3000), "done/data ends an episode at message 0 of 2", FLAG),
        (signal("/done", [(at, at == 1000) for at in range(0, 3001, 100)]), "at message 10 of 31", FLAG),
        (
            [Message("/episode_id", "std_msgs/msg/Int32", at, {"data": at}) for at in (0, 1100)],
            "episode_id/data changes after message 0 of 2",
            {"by": "s.episode_id.data"},
        ),
    ],
)
def test_a_topic_that_ends_an_episode_in_the_middle_is_refused_until_a_profile_explains_it(
    sent, cause, cutting, tmp_path
):
    messages = arm(3000) + sent
    with pytest.raises(rd.ConversionError) as raised:
        list(opened(bags.write(tmp_path / "uncut", messages)))
    assert cause in str(raised.value) and json.dumps(cutting) in str(raised.value)
    assert spans(parts(tmp_path, messages, cutting)) == [(0, 1000), (1100, 3000)]
    rd.inspect(tmp_path / "take", save_profile=tmp_path / "guess.json", run=QUICK)
    assert json.loads((tmp_path / "guess.json").read_text())["episodes"] == cutting


@pytest.mark.parametrize(
    "sent",
    [
        done(2500),
        signal("/done", [(at, at >= 2000) for at in range(0, 3001, 100)]),
        [Message("/grasp/timeout", "std_msgs/msg/Float64", at, {"data": 5.0}) for at in (500, 2000)],
    ],
)
def test_a_last_flag_or_a_timeout_in_seconds_leaves_a_bag_whole(sent, tmp_path):
    assert spans(list(opened(bags.write(tmp_path / "take", arm(3000) + sent)))) == [(0, 3000)]


def test_one_of_a_joysticks_buttons(tmp_path):
    down = range(500, 1000)
    joy = [Message("/joy", "sensor_msgs/msg/Joy", at, {"buttons": [1, at in down]}, at) for at in range(0, 2000, 50)]
    assert spans(parts(tmp_path, arm(2000) + joy, {"while": "s.joy.buttons[1]"})) == [(500, 900)]


def test_a_button_that_is_picked_by_name(tmp_path):
    panel = [joints(at, ["stop", "go"], [1, go], "/panel") for at, go in ((300, 1), (800, 0))]
    assert spans(parts(tmp_path, arm(2000) + panel, {"while": "s.panel.position[go]"})) == [(300, 700)]


def test_commands_and_a_camera_that_run_only_while_the_button_is_down(tmp_path):
    messages = states(8000) + pressed((1000, 2000), (5000, 6500)) + commands(1900, 1200) + commands(6100, 5100)
    stamps = [*range(1100, 2000, 100), *range(5100, 6500, 100)]
    first, second = episodes = parts(tmp_path, messages + pictures(stamps), BUTTON)
    assert spans(episodes) == [(1200, 1900), (5100, 6100)]
    assert (shown(first), shown(second)) == (list(range(1, 9)), list(range(9, 20)))
    for episode in episodes:
        assert episode["action"].tolist() == episode["observation/state"].tolist()
    counted = {what: count for (topic, what), count in first.counters.items() if topic == "command"}
    assert counted == {"Hz at least": 10, "ms stale at most": 0, "repeated": 0, "skipped": 0}


@pytest.mark.cases(2)
@pytest.mark.parametrize("again", [2998, 3000, 3002, 3048, 3052])
def test_a_jittering_camera_gives_each_picture_once_at_whatever_phase_it_starts_again(again, tmp_path):
    jitter = [0, -6, 5, -4, 6, -5, 4, -6, 5, -3]
    stamps = [start + 100 * place + late for start in (1050, again) for place, late in enumerate(jitter)]
    episodes = parts(tmp_path, arm(5000) + pictures(stamps) + pressed((1000, 2100), (2900, 4100)), BUTTON)
    assert [shown(one) for one in episodes] == [list(range(10)), list(range(10, 20))]


@pytest.mark.cases(3)
@pytest.mark.parametrize(
    ("sent", "fault"),
    [
        ([(1000, 1900), (5800, 6900)], "command begins 0.800 s after the episode at step 50 does"),
        ([(1000, 1900), (5000, 6000)], "command stops 0.900 s before the episode at step 50 does"),
        ([(1000, 1900), (5000, 5300), (6200, 6900)], "command has a gap: at step 61"),
        ([(5000, 6900)], "command sends nothing in the episode at step 10, which lasts 1.000 s"),
        ([(1000, 1900)], "command sends nothing in the episode at step 50, which lasts 2.000 s"),
    ],
)
def test_more_than_a_moment_of_an_episode_may_not_be_missing(sent, fault, tmp_path):
    messages = states(8000) + pressed((1000, 2000), (5000, 7000))
    messages += [one for first, last in sent for one in commands(last, first)]
    assert fault in refusal(tmp_path, messages, BUTTON)


def test_trim_to_overlap_keeps_what_has_every_topic_and_tells_of_an_episode_that_it_loses(tmp_path):
    messages = states(8000) + pressed((1000, 2000), (5000, 7000)) + commands(6000, 5800)
    (episode,) = parts(tmp_path, messages, BUTTON, trim_to_overlap=True)
    assert spans([episode]) == [(5800, 6000)]
    assert "a part left out: command sends nothing in it" in episode.warnings


def test_a_held_topic_may_begin_late_if_it_is_in_time_for_the_first_episode(tmp_path):
    messages = states(4000) + pressed((2000, 3000))
    held = {"hold": ["command"]}
    assert spans(parts(tmp_path, [*messages, numbers(2200, [1])], BUTTON, **held)) == [(2200, 2900)]
    late = refusal(tmp_path / "late", [*messages, numbers(2700, [1])], BUTTON, **held)
    assert "command is first sent 0.700 s after" in late


def test_a_topic_that_gives_the_action_too_must_have_no_gaps(tmp_path):
    messages = states(3000) + [numbers(at, [at, 1]) for at in (*range(0, 1000, 100), *range(2000, 3001, 100))]
    assert "command has a gap" in refusal(
        tmp_path, messages, {"while": "s.command.data[1]"}, action="s.command.data[0]"
    )


def test_a_button_that_is_never_pressed_is_told(tmp_path):
    dataset = opened(bags.write(tmp_path / "take", arm(1000) + signal("/button", [(0, False)])), episodes=BUTTON)
    with pytest.raises(rd.ConversionError, match=r"no episode in it: s\.button\.data is 0 at every step"):
        rd.export_lerobot(dataset, tmp_path / "out", run=QUICK)


def test_each_message_of_a_rare_flag_ends_one_episode(tmp_path):
    assert spans(parts(tmp_path, arm(3000) + done(1000, 1950), FLAG)) == [(0, 1000), (1100, 2000), (2100, 3000)]


def test_a_flag_that_is_up_for_one_message_between_two_steps_is_not_missed(tmp_path):
    flags = signal("/done", [(at, at in (1040, 2000)) for at in range(0, 2001, 20)])
    assert spans(parts(tmp_path, arm(2000) + flags, FLAG)) == [(0, 1000), (1100, 2000)]


def test_a_flag_that_stays_up_ends_one_episode(tmp_path):
    flags = signal("/done", [(at, 1000 <= at < 1400) for at in range(0, 2001, 20)])
    assert spans(parts(tmp_path, arm(2000) + flags, FLAG)) == [(0, 1000), (1400, 2000)]


@pytest.mark.cases(3)
@pytest.mark.parametrize("flags", [(1000, 6000), (1300, 6300), (3000, 8000), (800, 6000)])
@pytest.mark.parametrize("gap", [None, 10])
def test_a_pause_at_an_end_flag_is_between_episodes(flags, gap, tmp_path):
    episodes = parts(tmp_path, arm(1000) + arm(6000, 5000) + done(*flags), FLAG, max_gap=gap)
    assert spans(episodes) == [(0, min(flags[0], 1000)), (5000, 6000)]
    assert not episodes[0].warnings - {"no task"}
    assert episodes[0].counters["joint_states", "ms stale at most"] == 0


def test_a_pause_within_an_episode_still_fails(tmp_path):
    assert "has a gap" in refusal(tmp_path, arm(2000) + arm(6000, 5000) + done(1000, 6000), FLAG)


def test_a_topic_that_dies_before_the_last_flag_fails(tmp_path):
    assert "command ends 2.000 s before" in refusal(tmp_path, states(5000) + commands(3000) + done(1000, 5000), FLAG)


def test_an_episode_that_ends_before_a_topic_begins_is_not_lost_silently(tmp_path):
    messages = states(4000) + commands(4000, 2000) + done(1500, 4000)
    assert "command sends nothing in the episode at step 0" in refusal(tmp_path, messages, FLAG)


@pytest.mark.parametrize("flag", ["done", "timeout"])
def test_a_last_episode_that_has_its_flag_and_no_pictures_is_not_lost_silently(flag, tmp_path):
    messages = arm(4000) + pictures(range(0, 2001, 100)) + signal(f"/{flag}", [(2000, True), (4000, True)])
    assert "sends nothing in the episode at step 21" in refusal(tmp_path, messages, {"ends": f"s.{flag}.data"})


def test_only_a_part_that_reaches_its_goal_is_terminal(tmp_path):
    messages = arm(3000) + done(1000) + signal("/timeout", [(2000, True)])
    episodes = parts(tmp_path, messages, {"ends": "s.done.data s.timeout.data"})
    assert [np.flatnonzero(one["is_terminal"]).tolist() for one in episodes] == [[10], [], []]


@pytest.mark.parametrize("second", [2000, 4950, 5000, 5150])
def test_a_pause_at_a_change_of_task_is_between_episodes(second, tmp_path):
    messages = arm(1000) + arm(6000, 5000) + [text(0, "pick"), text(second, "place")]
    episodes = parts(tmp_path, messages, BY_TASK)
    assert spans(episodes) == [(0, 1000), (5200 if second > 5000 else 5000, 6000)]
    assert [one.captions for one in episodes] == [["pick"], ["place"]]


def test_steps_without_a_task_are_between_episodes(tmp_path):
    tasks = [text(1000, "pick"), text(2000, ""), text(3000, "pick")]
    assert spans(parts(tmp_path, arm(4000) + tasks, BY_TASK)) == [(1000, 1900), (3000, 4000)]


def test_by_a_number_that_is_sent_when_an_episode_begins(tmp_path):
    counts = [numbers(at, [number], "/episode") for at, number in ((500, 0), (4950, 1))]
    episodes = parts(tmp_path, arm(2000) + arm(6000, 5000) + counts, {"by": "s.episode.data"})
    assert spans(episodes) == [(500, 2000), (5000, 6000)]


def test_a_slow_button_does_not_set_the_rate(tmp_path):
    button = signal("/button", [(at, True) for at in range(0, 3001, 200)])
    assert opened(bags.write(tmp_path / "take", arm(3000) + button), episodes=BUTTON, fps=None).fps == 50


def test_a_bag_without_tasks_cannot_be_cut_by_them(tmp_path):
    assert "has no task" in refusal(tmp_path, arm(1000), BY_TASK)


def test_an_export_of_parts_passes_verify(tmp_path):
    stamps = [*range(1000, 2000, 100), *range(3000, 4000, 100)]
    bag = bags.write(tmp_path / "take", arm(5000) + pictures(stamps) + pressed((1000, 2000), (3000, 4000)))
    inputs = rd.InputOptions(profile=PROFILE | {"episodes": BUTTON}, jpeg_order="rgb")
    summary = rd.export_lerobot(bag, tmp_path / "out", inputs=inputs, run=QUICK)
    assert (summary.splits, summary.steps) == ({"train": 2}, 20)
    assert not [warning for warning in summary.warnings if "button" in warning]
    verified = rd.verify(tmp_path / "out", against=bag)
    assert (verified.compared, verified.problems) == (2, [])


def test_the_times_of_a_folder_are_refused(tmp_path):
    with pytest.raises(rd.ConversionError, match='has "time", which joins the files of a folder'):
        opened(bags.write(tmp_path / "take", arm(1000)), time={"command": "s.command.data[0]"})
