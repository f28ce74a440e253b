"""The files that bags are stored in: as recorders close them, as crashes leave them, and as copies break them."""

import base64
import bz2
import json
import os
import random
import re
import shutil
import sqlite3
import struct
from contextlib import closing
from itertools import product

import lz4.frame
import numpy as np
import pytest
from google.protobuf import descriptor_pb2, message_factory, text_format
from mcap.writer import CompressionType, IndexType, Writer

import robo_datasets as rd
from dummy_data.generate import film, jpeg
from robo_datasets.errors import BadEpisode
from robo_datasets.sources.series.rosbag import source
from robo_datasets.sources.series.rosbag.bag import Bag
from robo_datasets.sources.series.rosbag.storage import growth
from robo_datasets.sources.series.rosbag.storage.compression import inflate, zstd
from tests.support import bags
from tests.support.bags import raw
from tests.support.bucket_server import Bucket
from tests.support.helpers import QUICK

PIXELS = film(0, 0, 1, (32, 48))[0]
JOINTS = "sensor_msgs/msg/JointState"
INPUTS = rd.InputOptions(profile={"state": "s.joint_states.position", "action": "s.joint_states.position", "fps": 10})
AT_10_FPS = rd.InputOptions(fps=10)
STORE = bags.store_for(is_ros1=False)
VOLATILE = "- history: 3\n  durability: 2\n  depth: 1"


def arm(first, stop):
    """Messages at 10 Hz, each of which holds its own number."""
    return [bags.joints(100 * number, "ab", [number, 1]) for number in range(first, stop)]


def numbers_in(path):
    """The number that each step holds, for each episode."""
    return [one["joint_states/position"][:, 0].tolist() for one in rd.open_dataset(path, inputs=AT_10_FPS)]


def counting(*bounds):
    return [list(range(first, stop)) for first, stop in bounds]


def opened(path):
    return closing(Bag(path, lambda: 0))


def messages_of(path):
    with opened(path) as bag:
        return list(bag.messages(bag.container.counts))


def cut(path, size):
    os.truncate(path, size if size >= 0 else path.stat().st_size + size)


def write_arm(path, messages, qos=None, own_metadata=None, *, finish=True, **settings):
    """An MCAP file by the format's own library, in the order given."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        writer = Writer(file, **settings)
        writer.start("ros2")
        if own_metadata:
            writer.add_metadata("rosbag2", {"serialized_metadata": own_metadata})
        schema = writer.register_schema(JOINTS, "ros2msg", STORE.generate_msgdef(JOINTS, ros_version=2)[0].encode())
        details = {"offered_qos_profiles": qos} if qos else {}
        topics = dict.fromkeys(one.topic for one in messages)
        channels = {topic: writer.register_channel(topic, "cdr", schema, details) for topic in topics}
        for one in messages:
            data = bags.serialised(STORE, one, is_ros1=False)
            writer.add_message(channels[one.topic], bags.nanoseconds(one.received), data, 0)
        if finish:
            writer.finish()
    return path


def failure_of(bad, tmp_path):
    """Why an export fails for a bag below `tmp_path/in`, while it converts a good one."""
    bags.write(tmp_path / "in/good", arm(0, 6))
    summary = rd.export_tfrecord(tmp_path / "in", tmp_path / "out", inputs=INPUTS, run=QUICK)
    assert summary.written == 1 and [one.source for one in summary.failed] == [str(bad.relative_to(tmp_path / "in"))]
    return summary.failed[0].reason


@pytest.mark.parametrize("kind", ["bag", "db3", "mcap", "lone_mcap"])
def test_frames_are_found_in_any_order_and_after_the_loop(kind, tmp_path):
    messages = [raw(at * 10, np.full((8, 8, 1), at, np.uint8), "mono8") for at in range(80)]
    messages = [one._replace(received=one.received // 30 * 30) for one in messages]  # three arrive at once
    (episode,) = rd.open_dataset(bag := bags.write(tmp_path / "take", messages, kind))
    (camera,), steps = episode.cameras.values(), [70, 2, 2, 1, 40, 41, 79, 0]
    assert np.asarray(camera[steps])[:, 0, 0, 0].tolist() == steps
    os.utime(bag if bag.is_file() else bag / "metadata.yaml", (1, 1))
    with pytest.raises(BadEpisode, match="has changed or gone"):
        camera[0]


@pytest.mark.parametrize("kind", bags.KINDS)
def test_a_bag_tells_its_first_and_last_time(kind, tmp_path):
    with opened(bags.write(tmp_path / "take", arm(3, 9), kind)) as bag:
        container = bag.container
        assert (container.start, container.end) == (bags.nanoseconds(300), bags.nanoseconds(800))
        assert container.seconds == 0.5 and not container.warnings
        assert not list(bag.messages([]))


# MCAP

BARE = {"index_types": IndexType.NONE, "repeat_channels": False, "repeat_schemas": False, "use_statistics": False}
PROTOBUF = """file { name: "lab.proto" package: "lab" syntax: "proto3"
  message_type { name: "Joints" field { name: "position" number: 1 type: TYPE_DOUBLE label: LABEL_REPEATED } }
  message_type { name: "CompressedImage"
    field { name: "data" number: 1 type: TYPE_BYTES } field { name: "format" number: 2 type: TYPE_STRING } } }"""


@pytest.mark.parametrize("settings", [{}, {"use_chunking": False}, BARE | {"use_summary_offsets": False}])
def test_plain_mcap_with_ros_1_protobuf_and_json(settings, tmp_path):
    store, files = bags.store_for(is_ros1=True), text_format.Parse(PROTOBUF, descriptor_pb2.FileDescriptorSet())
    types, described = message_factory.GetMessages(files.file), files.SerializeToString()
    definition = store.generate_msgdef("std_msgs/msg/Float64MultiArray")[0].encode()
    picture = {"format": "jpeg", "data": base64.b64encode(jpeg(PIXELS)).decode()}
    channels = {
        "/action": (
            "ros1",
            ("std_msgs/Float64MultiArray", "ros1msg", definition),
            [bags.serialised(store, bags.numbers(0, [step]), is_ros1=True) for step in range(3)],
        ),
        "arm": (
            "protobuf",
            ("lab.Joints", "protobuf", described),
            [types["lab.Joints"](position=[step, 7]).SerializeToString() for step in range(3)],
        ),
        "top": (
            "protobuf",
            ("lab.CompressedImage", "protobuf", described),
            [types["lab.CompressedImage"](data=jpeg(PIXELS), format="jpeg").SerializeToString()] * 3,
        ),
        "side": ("json", ("foxglove.CompressedImage", "jsonschema", b"{}"), [json.dumps(picture).encode()] * 3),
        "hand": ("json", None, [json.dumps({"width": width}).encode() for width in (0, 0.5, 1)]),
        "other": ("flatbuffer", None, [b"?"] * 3),
    }
    inputs = rd.InputOptions(profile={"state": "s.arm.position s.hand.width", "action": "s.action.data"})
    data = rd.open_dataset(bags.write_mcap(tmp_path / "take.mcap", channels, **settings), inputs=inputs)
    (episode,) = data
    assert episode["observation/state"].tolist() == [[0, 7, 0], [1, 7, 0.5], [2, 7, 1]]
    assert episode["action"].tolist() == [[0], [1], [2]]
    assert [bytes(next(one.jpegs())) for one in episode.cameras.values()] == [jpeg(PIXELS)] * 2
    assert "flatbuffer" in data.source.describe().left_out["other"]


LAYOUTS = [
    {},
    {"index_types": IndexType.CHUNK},
    {"index_types": IndexType.MESSAGE},
    {"use_statistics": False},
    {"repeat_channels": False},
    {"repeat_schemas": False},
    {"use_chunking": False},
    BARE | {"use_summary_offsets": False},
]


@pytest.mark.parametrize("settings", LAYOUTS)
def test_a_folder_is_read_whatever_indexes_its_mcap_has(settings, tmp_path):
    bag = bags.write(tmp_path / "take", arm(0, 20))
    write_arm(bag / "take.mcap", arm(0, 20), chunk_size=500, **settings)
    assert numbers_in(bag) == counting((0, 20))


@pytest.mark.parametrize(("settings", "compression"), list(product(LAYOUTS, CompressionType)))
def test_mcap_messages_come_by_time_from_any_start(settings, compression, tmp_path):
    rng = random.Random(7)
    times = [place * 3 + rng.choice([0, 0, 3, 30, -30]) for place in range(60)]
    sent = [bags.joints(at, "a", [place], rng.choice(["/a", "/b"])) for place, at in enumerate(times)]
    path = write_arm(tmp_path / "take.mcap", sent, chunk_size=600, compression=compression, **settings)
    stored = [(one.topic, bags.nanoseconds(one.received), bags.serialised(STORE, one, False)) for one in sent]
    with opened(path) as bag:
        every = list(bag.messages(["/a", "/b"]))
        assert sorted(every) == sorted(stored) and [one.received for one in every] == sorted(at for _, at, _ in stored)
        for start in map(bags.nanoseconds, range(-30, 220, 21)):
            assert list(bag.messages(["/b"], start)) == [one for one in every if one[0] == "/b" and one[1] >= start]


@pytest.mark.cases(1)
@pytest.mark.parametrize("settings", [{"use_chunking": False}, {"compression": CompressionType.NONE}])
def test_a_killed_recorders_mcap_gives_each_whole_message_wherever_it_ends(settings, tmp_path):
    path = write_arm(tmp_path / "take/take_0.mcap", arm(0, 6), chunk_size=250, **settings)
    content, every = path.read_bytes(), messages_of(path)
    ends = [content.index(one.data) + len(one.data) for one in every]
    for size in [*range(len(content) - 1, 8, -53), *ends, *(end - 1 for end in ends)]:
        path.write_bytes(content[:size])
        assert messages_of(path) == every[: sum(end <= size for end in ends)]


@pytest.mark.parametrize("compression", CompressionType)
@pytest.mark.parametrize("zeros", [0, 5000])
def test_a_killed_recorders_last_part_is_read_with_a_warning(compression, zeros, tmp_path):
    write_arm(tmp_path / "take/take_0.mcap", arm(0, 10))
    last = write_arm(tmp_path / "take/take_1.mcap", arm(10, 20), finish=False, chunk_size=1, compression=compression)
    last.write_bytes(last.read_bytes()[:-100] + bytes(zeros))
    assert numbers_in(tmp_path) == counting((0, 19))
    (episode,) = rd.open_dataset(tmp_path, inputs=INPUTS)
    assert any("never closed" in one for one in episode.warnings)


def damage_summary(path):
    content = path.read_bytes()
    place = content.rindex(b"/joint_states")
    path.write_bytes(content[:place] + b"?" + content[place + 1 :])


@pytest.mark.parametrize("damage", [damage_summary, lambda path: cut(path, -5), lambda path: cut(path, -200)])
def test_an_mcap_that_lacks_only_a_sound_summary_is_whole(damage, tmp_path):
    bag = bags.write(tmp_path / "take", arm(0, 20))
    damage(write_arm(bag / "take.mcap", arm(0, 20)))
    (episode,) = rd.open_dataset(bag, inputs=INPUTS)
    assert numbers_in(bag) == counting((0, 20)) and not any("never closed" in one for one in episode.warnings)


def test_an_mcap_whose_writer_stopped_between_records_is_read_anywhere(tmp_path):
    assert numbers_in(write_arm(tmp_path / "x.mcap", arm(0, 20), finish=False, chunk_size=1)) == counting((0, 20))


def test_a_torn_mcap_that_was_reindexed_is_read(tmp_path):
    bag = bags.write(tmp_path / "take", arm(0, 8))
    part = write_arm(bag / "take.mcap", arm(0, 10), finish=False, use_chunking=False)
    cut(part, -10)
    assert numbers_in(bag) == counting((0, 9))


@pytest.mark.parametrize(
    ("torn", "others"),
    [("bad.mcap", []), ("day/bad_0.mcap", []), ("bad/bad_0.mcap", ["bad/recovered.mcap"])],
)
def test_a_torn_mcap_outside_its_recorders_folder_may_be_half_a_copy(torn, others, tmp_path):
    for name in (torn, *others):
        write_arm(tmp_path / "in" / name, arm(0, 20), use_chunking=False)
    cut(path := tmp_path / "in" / torn, path.stat().st_size // 2)
    with pytest.raises(BadEpisode, match=r"is cut short\. Copy it again; if its recorder was killed.*`mcap recover`"):
        messages_of(path)


def test_a_chunk_with_a_wrong_checksum_fails(tmp_path):
    path = write_arm(tmp_path / "take.mcap", arm(0, 9), compression=CompressionType.NONE)
    path.write_bytes(path.read_bytes().replace(struct.pack("<d", 7), struct.pack("<d", 8)))
    with pytest.raises(BadEpisode, match="checksum is wrong"):
        messages_of(path)


@pytest.mark.parametrize(("name", "library"), [("zstd", zstd), ("lz4", lz4.frame), ("bz2", bz2)])
def test_a_chunk_is_not_inflated_past_its_size(name, library):
    packed = library.compress(bytes(600)) + library.compress(b"x" * 400)
    assert inflate(packed, name, 1000) == bytes(600) + b"x" * 400
    with pytest.raises(ValueError, match="holds more than 999 bytes"):
        inflate(packed, name, 999)


# ROS 1


def unindex(bag):
    content = bag.read_bytes()
    place = content.index(b"index_pos=") + len(b"index_pos=")
    bag.write_bytes(content[:place] + bytes(8) + content[place + 8 :])


def leave_chunk_open(bag):
    """As a killed recorder leaves its one chunk: with zeros for both sizes, and nothing after it."""
    unindex(bag)
    content = bag.read_bytes()
    place = content.index(b"size=") + len(b"size=")  # the header's last field, and then the length of the data
    length = int.from_bytes(content[place + 4 : place + 8], "little")
    bag.write_bytes(content[:place] + bytes(8) + content[place + 8 : place + 8 + length])


@pytest.mark.parametrize("kind", ["bag", "bag_lz4"])
@pytest.mark.parametrize("damage", [unindex, leave_chunk_open, lambda bag: cut(bag, -30)])
def test_a_ros_1_bag_without_a_sound_index_is_read(kind, damage, tmp_path):
    damage(bag := bags.write(tmp_path / "take", arm(0, 20), kind))
    bag.rename(tmp_path / "take.bag.active")
    assert numbers_in(tmp_path) == counting((0, 20))


def test_a_killed_recorders_ros_1_bag_gives_each_whole_message_wherever_it_ends(tmp_path):
    every = messages_of(path := bags.write(tmp_path / "take", arm(0, 6), "bag"))
    leave_chunk_open(path)
    content = path.read_bytes()
    ends = [content.index(one.data) + len(one.data) for one in every]
    for size in [*range(len(content), 4200, -53), *ends, *(end - 1 for end in ends)]:
        path.write_bytes(content[:size])
        assert messages_of(path) == every[: sum(end <= size for end in ends)]


def test_the_backup_that_reindexing_leaves_is_no_episode(tmp_path):
    unindex(shutil.copy(bags.write(tmp_path / "take", arm(0, 5), "bag"), tmp_path / "take.orig.bag"))
    bags.write(tmp_path / "x.orig", arm(7, 9), "bag")
    assert numbers_in(tmp_path) == counting((0, 5), (7, 9))


def test_each_file_of_a_split_ros_1_recording_is_an_episode(tmp_path):
    for number in range(2):
        bags.write(tmp_path / f"take/take_{number}", arm(5 * number, 5 * number + 5), "bag")
    assert numbers_in(tmp_path) == counting((0, 5), (5, 10))


# SQLite


def insert(database, messages):
    rows = [(bags.nanoseconds(one.received), bags.serialised(STORE, one, is_ros1=False)) for one in messages]
    database.executemany("INSERT INTO messages (topic_id, timestamp, data) VALUES (1, ?, ?)", rows)


def kill_while_logging(path, logged, mode="WAL"):
    """Leaves a database as a crash does: `logged` is committed, and a further transaction is half written."""
    live = shutil.copy(path, path.with_name("live"))
    with closing(sqlite3.connect(live, isolation_level=None)) as database:
        database.executescript(f"PRAGMA journal_mode={mode}; PRAGMA cache_size=1")
        insert(database, logged)
        database.execute("BEGIN")
        insert(database, arm(100, 400))
        for suffix in ("", "-wal" if mode == "WAL" else "-journal"):
            shutil.copy(f"{live}{suffix}", f"{path}{suffix}")
    live.unlink()


def snapshot(folder):
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in folder.rglob("*")}


@pytest.mark.parametrize("mode", ["WAL", "DELETE"])
@pytest.mark.parametrize("layout", ["alone", "with stale metadata", "last part", "linked"])
def test_what_sqlite_has_committed_is_read_and_no_file_changes(mode, layout, tmp_path):
    if layout == "last part":
        _, path = bags.write_parts(tmp_path / "in/take", [arm(0, 6), arm(6, 12)], "db3")
    elif layout == "with stale metadata":
        path = bags.write(tmp_path / "in/take", arm(0, 12), "db3") / "take.db3"
    else:
        path = bags.write(tmp_path / ("take" if layout == "linked" else "in/take"), arm(0, 12), "lone_db3")
    if layout == "linked":
        (tmp_path / "in").mkdir()
        (tmp_path / "in/link.db3").symlink_to(path)
    kill_while_logging(path, arm(12, 20), mode)
    before = snapshot(tmp_path)
    assert numbers_in(tmp_path / "in") == counting((0, 20))
    assert snapshot(tmp_path) == before


def test_what_crashes_leave_is_read_in_a_bucket(tmp_path, monkeypatch):
    kill_while_logging(bags.write(tmp_path / "a", arm(0, 12), "lone_db3"), arm(12, 20))
    kill_while_logging(bags.write(tmp_path / "b", arm(0, 2), "lone_db3"), arm(2, 5), "DELETE")
    leave_chunk_open(bags.write(tmp_path / "c", arm(0, 7), "bag"))
    write_arm(tmp_path / "d/d_0.mcap", arm(0, 4))
    cut(write_arm(tmp_path / "d/d_1.mcap", arm(4, 10), finish=False, use_chunking=False), -10)
    with Bucket() as bucket:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", bucket.url)
        bucket.upload(tmp_path, "crashes")
        assert numbers_in("gs://lab/crashes") == counting((0, 20), (0, 5), (0, 7), (0, 9))


def test_a_log_or_a_part_that_arrives_later_converts_its_bag_again(tmp_path, out):
    first, second, third = bags.write_parts(tmp_path / "in/take", [arm(0, 4), arm(4, 8), arm(8, 12)], "db3")
    kill_while_logging(third, arm(12, 20))
    late = [second, third, third.with_name("take_2.db3-wal")]
    for path in late:
        path.rename(tmp_path / path.name)
    for path, steps in zip([first, *late], [4, 8, 12, 20], strict=True):
        if path != first:
            (tmp_path / path.name).rename(path)
        assert rd.export_lerobot(tmp_path / "in", out, inputs=INPUTS, run=QUICK).written == 1
        assert [len(one) for one in rd.open_dataset(out)] == [steps]


# Recordings that have not ended


def test_a_file_that_its_recorder_holds_open_is_refused(tmp_path):
    path = write_arm(tmp_path / "in/take/take_0.mcap", arm(0, 9), finish=False, chunk_size=1)
    with path.open("ab"):
        assert "is still being recorded or copied" in failure_of(path, tmp_path)
    assert numbers_in(path) == counting((0, 9))


@pytest.mark.parametrize("kind", ["bag", "lone_db3", "lone_mcap"])
def test_a_file_that_grows_is_refused(kind, tmp_path, monkeypatch):
    growing = path = bags.write(tmp_path / "take/take_0", arm(0, 9), kind)
    if kind == "bag":
        leave_chunk_open(path)
    elif kind == "lone_mcap":
        cut(path, 2000)
    else:
        kill_while_logging(path, arm(9, 12))
        growing = path.with_name("take_0.db3-wal")
    monkeypatch.setattr(growth.time, "sleep", lambda _: os.truncate(growing, growing.stat().st_size + 1))
    with pytest.raises(BadEpisode, match="is still being recorded or copied"):
        messages_of(path)


# The parts of one recording


@pytest.mark.cases(1)
@pytest.mark.parametrize("kind", ["mcap", "db3"])
@pytest.mark.parametrize("metadata", [None, "", "operator: left\n", "rosbag2_bagfile_information:\n  version: [", "\0"])
def test_parts_without_usable_metadata_are_one_episode(kind, metadata, tmp_path):
    pieces = [arm(2 * number, 2 * number + 2) for number in range(12)]
    bags.write_parts(tmp_path / "take", [[bags.text(0, "fold"), *pieces[0]], *pieces[1:]], kind)
    if metadata is not None:
        (tmp_path / "take/metadata.yaml").write_text(metadata)
    assert numbers_in(tmp_path) == numbers_in(tmp_path / "take") == counting((0, 24))
    assert [one.captions for one in rd.open_dataset(tmp_path, inputs=INPUTS)] == [["fold"]]


def test_a_part_that_is_named_alone_is_read_alone(tmp_path):
    first, second = bags.write_parts(tmp_path / "take", [arm(0, 5), arm(5, 9)])
    assert numbers_in(first) + numbers_in(second) == counting((0, 5), (5, 9))


@pytest.mark.parametrize(
    "names",
    [
        [f"rosbag2_2025_05_0{day}-18_01_02_{number}" for day in (1, 2) for number in (0, 1)],
        [f"{place % 2}_take_2026_06_01-10_00_0{place}" for place in range(4)],
    ],
)
def test_a_folder_may_hold_the_parts_of_several_recordings(names, tmp_path):
    bags.write_parts(tmp_path / "all", [arm(0, 3), arm(3, 6), arm(50, 53), arm(53, 56)], names=names)
    assert numbers_in(tmp_path) == counting((0, 6), (50, 56))


@pytest.mark.parametrize(
    ("folder", "bounds", "qos"),
    [
        ("take", [(0, 5), (0, 5), (0, 5)], None),
        ("take", [(0, 10), (20, 30), (40, 50)], VOLATILE),
        ("monday", [(0, 10), (20, 30)], VOLATILE),
        ("monday", [(0, 5), (5, 10), (10, 15)], None),
    ],
)
def test_takes_with_numbered_names_stay_apart(folder, bounds, qos, tmp_path):
    for number, (first, stop) in enumerate(bounds):
        write_arm(tmp_path / folder / f"take_{number}.mcap", arm(first, stop), qos)
    assert numbers_in(tmp_path) == counting(*bounds)


def test_the_recorders_parts_are_joined_in_a_renamed_folder(tmp_path):
    for number in range(3):
        write_arm(tmp_path / f"monday/take_{number}.mcap", arm(5 * number, 5 * number + 5), VOLATILE)
    assert numbers_in(tmp_path) == counting((0, 15))


def test_the_metadata_within_parts_joins_them_and_gives_the_task(tmp_path):
    own = "relative_file_paths:\n  - take_0.mcap\ncustom_data:\n  lerobot.operator_prompt: fold\n"
    for number in range(2):
        write_arm(tmp_path / f"monday/take_{number}.mcap", arm(5 * number, 5 * number + 5), own_metadata=own)
    assert [(len(one), one.captions) for one in rd.open_dataset(tmp_path, inputs=INPUTS)] == [(10, ["fold"])]


def compress(path, size=None):
    packed = path.with_name(f"{path.name}.zstd")
    packed.write_bytes(zstd.compress(path.read_bytes())[:size])
    return packed


@pytest.mark.parametrize("kind", ["mcap", "db3"])
def test_parts_of_a_recorder_that_was_killed_while_it_compressed_them(kind, tmp_path):
    first, second, _, last = bags.write_parts(tmp_path / "take", [arm(0, 3), arm(3, 6), arm(6, 9), arm(9, 10)], kind)
    compress(first)
    first.unlink()
    compress(second, size=100)
    cut(last, 0)
    assert numbers_in(tmp_path) == counting((0, 9))


def test_compressed_messages_are_read_without_the_metadata_that_tells_of_them(tmp_path):
    (bags.write(tmp_path / "take", arm(0, 9), "db3_message") / "metadata.yaml").unlink()
    assert numbers_in(tmp_path) == counting((0, 9))


def describe(folder, files, messages):
    """Writes the metadata.yaml of a bag with these parts and messages."""
    model = bags.write(folder.parent / ".model/take", messages)
    listed = re.sub(r"(?<=relative_file_paths:)\s+- take.mcap", f" {files}", (model / "metadata.yaml").read_text())
    (folder / "metadata.yaml").write_text(listed)


@pytest.mark.parametrize(
    ("files", "count"),
    [
        (["take_0.mcap"], 3),
        (["take/take_0.mcap", "take/take_1.mcap", "take/take_2.mcap"], 9),
        (["take_0.mcap", "take_1.mcap", "take_2.mcap"], 2),
        (["take_0.mcap.zstd", "take_1.mcap.zstd", "take_2.mcap.zstd"], 9),
        (["old_0.mcap", "old_1.mcap", "old_2.mcap"], 9),
        ([], 0),
    ],
)
def test_stale_metadata_hides_nothing(files, count, tmp_path):
    bags.write_parts(tmp_path / "take", [arm(0, 3), arm(3, 6), arm(6, 9)])
    describe(tmp_path / "take", files, arm(0, count))
    assert numbers_in(tmp_path) == counting((0, 9))


def compress_and_cut(path):
    compress(path, size=-20)
    path.unlink()


@pytest.mark.cases(3)
@pytest.mark.parametrize(
    ("count", "place", "damage", "cause"),
    [
        (3, 1, os.unlink, "lacks its part 1, which comes before bad_2.mcap"),
        (4, 2, os.unlink, "lacks its part 2, which comes before bad_3.mcap"),
        (3, 0, os.unlink, "lacks its part 0, which comes before bad_1.mcap"),
        (3, 1, lambda path: cut(path, 2000), "bad_1.mcap is cut short"),
        (3, 1, lambda path: cut(path, 0), "bad_1.mcap is not a readable bag"),
        (3, 2, compress_and_cut, "bad_2.mcap.zstd is not a readable bag"),
        (4, 3, lambda path: write_arm(path, arm(0, 5)), "begins before bad_2.mcap ends"),
    ],
)
def test_a_recording_with_a_lost_part_fails_whole(count, place, damage, cause, tmp_path):
    parts = bags.write_parts(tmp_path / "in/bad", [arm(10 * number, 10 * number + 10) for number in range(count)])
    damage(parts[place])
    assert cause in failure_of(next(one for one in parts if one.exists()), tmp_path)


# Broken bags


def lose_messages(bag):
    with closing(sqlite3.connect(bag / "bad.db3")) as database, database:
        database.execute("DELETE FROM messages WHERE id > 3")


@pytest.mark.cases(5)
@pytest.mark.parametrize(
    ("kind", "damage", "cause"),
    [
        ("bag", lambda bag: cut(bag, bag.stat().st_size // 2), "Copy it again, or keep what is left with `rosbag re"),
        ("bag", lambda bag: cut(bag, 0), "is not a readable bag"),
        ("lone_mcap", lambda bag: cut(bag, 1100), "`mcap recover`"),
        ("lone_mcap", lambda bag: cut(bag, -5), "`mcap recover`"),
        ("lone_db3", lambda bag: cut(bag, -5), "is cut short"),
        ("lone_db3", lambda bag: cut(bag, -4096), "is cut short"),
        ("mcap", lambda bag: cut(bag / "bad.mcap", 1100), "bad.mcap is cut short"),
        ("mcap", lambda bag: (bag / "bad.mcap").unlink(), "files are missing"),
        ("mcap", lambda bag: (bag / "bad_1.mcap").write_bytes(b"x"), "has 2 parts, and its metadata.yaml lists 1"),
        ("db3", lose_messages, "has 3 of the 6 messages that it lists"),
    ],
)
def test_a_broken_bag_costs_only_itself(kind, damage, cause, tmp_path):
    damage(bad := bags.write(tmp_path / "in/bad", arm(0, 6), kind))
    assert cause in failure_of(bad, tmp_path)


def test_a_path_stays_text(tmp_path):
    bags.write(tmp_path / "take", bags.steady(), "db3").rename(odd := tmp_path / "50% #1 ok?")
    assert [len(one) for one in rd.open_dataset(odd)] == [6]


def test_a_missing_extra_is_named(monkeypatch, tmp_path):
    bags.write(tmp_path / "take", bags.steady())
    monkeypatch.setattr(source, "find_spec", lambda _: None)
    with pytest.raises(rd.ConversionError, match=re.escape("pip install '.[ros]'")):
        rd.open_dataset(tmp_path)
