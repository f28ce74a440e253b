"""Stamps against times of receipt. In each bag, picture k is taken at k / 10 s, when the arm's value is 100 k."""

import pytest

from tests.support import bags
from tests.support.bag_profiles import PROFILE, arm, commands, failure, only, pictures, shown, state
from tests.support.bags import joints, numbers

CAMERA = "camera/image_raw/compressed"
TAKEN = list(range(0, 3000, 100))
ZERO = -bags.EPOCH / 10**6  # the stamp 0


def is_aligned(episode):
    return shown(episode) == list(range(30)) and state(episode) == episode["action"].tolist() == [[at] for at in TAKEN]


def with_camera(tmp_path, stamps, received=TAKEN):
    return bags.write(tmp_path / "take", arm(2980) + pictures(stamps, received))


FAULTS = {
    "one goes backwards": lambda at: at - 850 * (at == 1300),
    "one is a little early": lambda at: at - 150 * (at == 1300),
    "one is a little late": lambda at: at + 150 * (at == 1300),
    "one is far ahead": lambda at: at + 850 * (at == 1300),
    "the last is old": lambda at: at - 5000 * (at == 2900),
    "all step back": lambda at: at - 350 * (at >= 1200),
    "stand still": lambda at: min(at, 1000),
    "are all the same": lambda at: 5,
    "are coarse": lambda at: at // 500 * 500,
    "jump by years": lambda at: at + 4e11 * (at >= 1200),
    "jump a little": lambda at: at + 300 * (at >= 1200),
    "are zero at first": lambda at: at if at > 400 else ZERO,
    "count from zero": lambda at: ZERO + at,
    "are in another unit": lambda at: at * 1000,
    "are a minute behind": lambda at: at - 60_000,
    "are ahead": lambda at: at + 400,
    "are a little ahead": lambda at: at + 100,
}


@pytest.mark.cases(3)
@pytest.mark.parametrize("fault", FAULTS)
def test_faulty_stamps_give_way_to_the_times_of_receipt(fault, tmp_path):
    episode = only(with_camera(tmp_path, list(map(FAULTS[fault], TAKEN))))
    assert is_aligned(episode) and episode.counters[CAMERA, "timed by receipt"] == 30


@pytest.mark.parametrize(
    "arrival",
    [
        lambda at: at + 150,
        lambda at: at + 250 * (at == 1300),  # it is overtaken
        lambda at: 2000 + at / 1000 if 1000 < at < 2000 else at + 3,  # the recorder stalls, and catches up
        lambda at: at + max(0, 400 - abs(at - 1500) * 0.6),  # a queue builds up and clears
    ],
)
def test_sound_stamps_count_however_they_arrive(arrival, tmp_path):
    episode = only(with_camera(tmp_path, TAKEN, list(map(arrival, TAKEN))))
    assert is_aligned(episode) and (CAMERA, "timed by receipt") not in episode.counters


def test_fast_messages_that_arrive_in_batches_keep_their_stamps(tmp_path):
    messages = [joints(at, "a", [at], received=at // 40 * 40 + 40 + at % 40 / 100) for at in range(0, 2901, 5)]
    assert state(only(bags.write(tmp_path / "take", messages + commands(2900)))) == [[at] for at in TAKEN]


def test_an_offset_that_may_be_a_delay_is_asked_about(tmp_path):
    early = with_camera(tmp_path / "early", [at - 400 for at in TAKEN])
    slow = with_camera(tmp_path / "slow", TAKEN, [at + 400 for at in TAKEN])
    for bag, clock in ((early, "receipt"), (slow, "header")):
        reason = failure(bag)
        assert f"{CAMERA} arrives 0.4 s later than its header timestamps, unlike joint_states" in reason
        assert f'"clock": "{clock}"' in reason and "max_gap" not in reason
        assert is_aligned(only(bag, clock=clock))


def test_an_offset_from_a_topic_without_stamps_is_asked_about(tmp_path):
    bag = bags.write(tmp_path / "take", [joints(at - 700, "a", [at], received=at) for at in TAKEN] + commands(2900))
    assert "joint_states arrives 0.7 s later than its header timestamps, unlike command" in failure(bag)
    assert state(only(bag, clock="receipt")) == [[at] for at in TAKEN]


def test_a_clock_that_drifts_off_is_asked_about(tmp_path):
    assert '"clock": "receipt"' in failure(with_camera(tmp_path, [at * 0.85 for at in TAKEN]))


def test_where_neither_clock_is_sound_it_says_so(tmp_path):
    stalled = [2000 + at / 1000 if 1000 < at < 2000 else at + 3 for at in TAKEN]
    reason = failure(with_camera(tmp_path, [at + 4e11 * (at >= 2500) for at in TAKEN], stalled))
    assert f"the header timestamps of {CAMERA} jump" in reason and '"clock"' in reason and "max_gap" not in reason


def test_a_simulator_sets_the_time_also_for_topics_without_stamps(tmp_path):
    """It runs at half speed, and its clock begins at zero."""
    messages = [joints(ZERO + at, "a", [at], received=2 * at) for at in range(0, 2981, 20)]
    messages += [numbers(2 * at, [at]) for at in range(0, 2981, 20)]
    messages += pictures([ZERO + at for at in TAKEN], [2 * at + 10 for at in TAKEN])
    assert is_aligned(only(bags.write(tmp_path / "take", messages)))


def test_a_bag_that_a_script_wrote_in_a_moment_goes_by_its_stamps(tmp_path):
    messages = [joints(at, "a", [at], received=at / 1000) for at in range(0, 2981, 20)]
    messages += pictures(TAKEN, [5 + at / 1000 for at in TAKEN])
    assert is_aligned(only(bags.write(tmp_path / "stamped", messages), action=PROFILE["state"]))
    unstamped = [numbers(10 + at / 1000, [at]) for at in TAKEN]
    assert "command has no header timestamps" in failure(bags.write(tmp_path / "mixed", messages + unstamped))


def test_stamps_that_agree_against_their_arrivals_are_asked_about(tmp_path):
    bag = with_camera(tmp_path, TAKEN, [at + 60_000 for at in TAKEN])
    assert "and yet cover the same time" in failure(bag)
    assert is_aligned(only(bag, clock="header"))


def test_publishers_that_share_a_topic_each_have_their_clock(tmp_path):
    finger = [joints(ZERO + 7000 + at, ["finger"], [at], received=at) for at in TAKEN]
    assert state(only(bags.write(tmp_path / "take", arm(2980) + finger))) == [[at, at] for at in TAKEN]


def test_a_latched_message_with_an_old_stamp_counts_from_its_arrival(tmp_path):
    grips = [joints(-60_000, "g", [0], "/grip", received=0), joints(1000, "g", [1], "/grip")]
    episode = only(bags.write(tmp_path / "take", arm(2980) + grips), state="s.grip.position", hold=["grip"])
    assert state(episode) == [[0]] * 10 + [[1]] * 20


def test_a_stamp_of_zero_is_no_stamp(tmp_path):
    messages = [joints(at, "a", [at], stamped=False) for at in (0, 90, 190, 300)]
    assert state(only(bags.write(tmp_path / "take", messages + commands(300)))) == [[0], [90], [190], [300]]


def test_a_wild_time_is_refused_quickly(tmp_path):
    bag = bags.write(tmp_path / "take", [joints(0, "a", [0]), joints(10**11, "a", [0])])
    assert "the limit is 10,000,000" in failure(bag, action=PROFILE["state"])
