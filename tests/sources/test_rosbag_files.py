"""Pictures, containers, and bags that are broken or hostile."""

import base64
import json
import os
import re
import sqlite3
import struct
from contextlib import closing

import numpy as np
import pytest
from google.protobuf import descriptor_pb2, message_factory, text_format
from mcap.writer import IndexType, Writer

import robo_datasets as rd
from dummy_data.generate import film, jpeg
from robo_datasets.errors import BadEpisode
from robo_datasets.io.media import png
from robo_datasets.sources.series.rosbag import source
from robo_datasets.sources.series.rosbag.definitions import Definition, decoder
from tests.support import bags
from tests.support.bags import Message, compressed, raw
from tests.support.helpers import QUICK, psnr

PIXELS = film(0, 0, 1, (32, 48))[0]
DEPTH = np.arange(32 * 48, dtype=np.uint16).reshape(32, 48, 1)
DEPTH_HEADER = struct.pack("<iff", 0, 1200.0, -2.0)


def yuyv(pixels):
    luma, blue, red = np.moveaxis(pixels @ np.array([[66, -38, 112], [129, -74, -94], [25, 112, -18]]) / 256, -1, 0)
    chroma = np.stack([one.reshape(32, 24, 2).mean(-1) for one in (blue, red)], -1).reshape(32, 48)
    return np.stack([luma + 16, chroma + 128], -1).round().astype(np.uint8)


def frame_of(tmp_path, message):
    bag = bags.write(tmp_path / "take", [message, message._replace(received=100, stamp=100)])
    ((camera,),) = (episode.cameras.values() for episode in rd.open_dataset(bag))
    return camera[1]


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (raw(0, PIXELS, "rgb8"), PIXELS),
        (raw(0, PIXELS[..., ::-1], "bgr8", padding=5), PIXELS),
        (raw(0, PIXELS[..., [2, 1, 0, 0]], "bgra8"), PIXELS[..., [0, 1, 2, 0]]),
        (raw(0, PIXELS[..., :1], "mono8"), PIXELS[..., :1]),
        (raw(0, DEPTH, "16UC1", padding=2), DEPTH),
        (raw(0, DEPTH.astype(">u2"), "16UC1"), DEPTH),
        (raw(0, np.float32(DEPTH / 8), "32FC1"), DEPTH / 8),
        (compressed(0, png.encode(PIXELS), format="rgb8; png compressed bgr8"), PIXELS),
        (compressed(0, png.encode(PIXELS[..., ::-1]), format="rgb8; png compressed rgb8"), PIXELS),
        (compressed(0, DEPTH_HEADER + png.encode(DEPTH), format="16UC1; compressedDepth png"), DEPTH),
        (
            compressed(0, DEPTH_HEADER + png.encode(DEPTH), format="32FC1; compressedDepth"),
            np.float32(np.where(DEPTH, 1200 / (DEPTH + 2.0), 0)),
        ),
    ],
)
def test_a_picture_is_exact(message, expected, tmp_path):
    np.testing.assert_array_equal(frame_of(tmp_path, message), expected)


@pytest.mark.parametrize(("encoding", "order"), [("yuv422_yuy2", [0, 1]), ("yuv422", [1, 0])])
def test_a_webcams_yuv_is_in_true_colour(encoding, order, tmp_path):
    assert psnr(frame_of(tmp_path, raw(0, yuyv(PIXELS)[..., order], encoding)), PIXELS) > 28


def test_depth_reaches_lerobot(tmp_path, out):
    holed = np.where(DEPTH % 7, np.float32(DEPTH / 1000), np.float32("nan"))
    messages = bags.steady(3) + [raw(at, DEPTH, "16UC1", "/near/depth/image_raw") for at in (0, 100, 200)]
    messages += [raw(at, holed, "32FC1", "/far/depth/image_raw") for at in (0, 100, 200)]
    bag = bags.write(tmp_path / "take", messages)
    rd.export_lerobot(bag, out, run=QUICK)
    assert not rd.verify(out, against=bag, read_all=True, quiet=True).problems
    (episode,) = rd.open_dataset(out)
    np.testing.assert_array_equal(next(one for key, one in episode.cameras.items() if "near" in key)[2], DEPTH)


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (raw(0, PIXELS[..., :1], "bayer_rggb8", "/odd"), "has the encoding 'bayer_rggb8'"),
        (compressed(0, b"\0\0\0\1gB", "/odd", "h264"), "holds 'h264'; expected JPEG or PNG"),
        (compressed(0, DEPTH_HEADER + bytes(40), "/odd", "16UC1; compressedDepth rvl"), "expected JPEG or PNG"),
    ],
)
def test_a_camera_that_cannot_be_read_is_named(message, cause, tmp_path, out):
    bag = bags.write(tmp_path / "take", [*bags.steady(), message])
    assert any("odd" in one and cause in one for one in rd.export_lerobot(bag, out, run=QUICK).warnings)
    profile = {"state": "s.state.position", "action": "s.action.data", "cameras": {"top": "odd"}}
    with pytest.raises(rd.ConversionError, match=re.escape(cause)):
        rd.open_dataset(bag, inputs=rd.InputOptions(profile=profile))


def test_a_camera_that_changes_its_order_of_colours_fails(tmp_path):
    (episode,) = rd.open_dataset(bags.write(tmp_path / "take", [raw(0, PIXELS, "rgb8"), raw(100, PIXELS, "bgr8")]))
    with pytest.raises(BadEpisode, match="frame 1 is 'bgr8', where the first is 'rgb8'"):
        np.asarray(*episode.cameras.values())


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


def write_mcap(path, channels, **settings):
    """`channels` has each topic's encoding, schema and payloads, which are 100 ms apart."""
    with path.open("wb") as file:
        writer = Writer(file, **settings)
        writer.start()
        ids = {
            topic: writer.register_channel(topic, encoding, writer.register_schema(*schema) if schema else 0)
            for topic, (encoding, schema, _) in channels.items()
        }
        for step in range(max(len(payloads) for *_, payloads in channels.values())):
            for topic, (*_, payloads) in channels.items():
                writer.add_message(ids[topic], bags.nanoseconds(100 * step), payloads[step], 0)
        writer.finish()
    return path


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
    data = rd.open_dataset(write_mcap(tmp_path / "take.mcap", channels, **settings), inputs=inputs)
    (episode,) = data
    assert episode["observation/state"].tolist() == [[0, 7, 0], [1, 7, 0.5], [2, 7, 1]]
    assert episode["action"].tolist() == [[0], [1], [2]]
    assert [bytes(next(one.jpegs())) for one in episode.cameras.values()] == [jpeg(PIXELS)] * 2
    assert "flatbuffer" in data.source.describe().left_out["other"]


def test_an_older_bag_without_definitions(tmp_path):
    own = [Message("/own", "lab/msg/Own", at, {}) for at in (0, 100)]
    bag = bags.write(tmp_path / "take", bags.steady() + own, "db3", {"lab/msg/Own": "int8 x"})
    with closing(sqlite3.connect(bag / "take.db3")) as database, database:
        database.execute("DELETE FROM message_definitions")
    data = rd.open_dataset(bag)
    assert [one["action"][:, 0].tolist() for one in data] == [[0, 0.5, 1, 1.5, 2, 2.5]]
    assert "'lab/msg/Own', which the bag does not define" in data.source.describe().left_out["own"]


def test_a_definition_in_idl():
    heading = "=" * 80 + "\nIDL: lab/msg/Own\n"
    text = heading + "module lab { module msg { struct Own { double x; }; }; };"
    decode = decoder(Definition("lab/msg/Own", "cdr", "ros2idl", text.encode()))
    assert decode(b"\0\1\0\0" + struct.pack("<d", 1.5)).x == 1.5


HOSTILE = [
    ("lab/msg/A", "ros2msg", 'string B="""+{run}+"""\nint8 x'),
    ("lab/msg/A", "ros2msg", "string B='+{run}+'\nint8 x"),
    ("lab/msg/A", "ros2msg", "int8 x={run}"),
    ("lab/msg/A", "ros2msg", "int8[{run}] x"),
    ("lab/msg/A({run})", "ros2msg", "int8 x"),
    ("lab/msg/A:\n    {run}\nclass B", "ros2msg", "int8 x"),
    ("lab/msg/A", "ros2msg", "lab/B[{run}] x"),
    (
        "lab/msg/A",
        "ros2idl",
        'module lab {{ module msg {{ const string N = "{run}"; struct A {{ int8 x[N]; }}; }}; }};',
    ),
    ("lab/msg/A", "ros2idl", 'module lab {{ module msg {{ struct A {{ sequence<int8, "{run}"> x; }}; }}; }};'),
]


@pytest.mark.parametrize(("name", "language", "text"), HOSTILE)
def test_a_definition_runs_nothing(name, language, text, tmp_path):
    run = f"open(bytes({list(bytes(tmp_path / 'ran'))}),chr(119))"
    schema = (name.format(run=run), language, text.format(run=run).encode())
    path = write_mcap(tmp_path / "take.mcap", {"/x": ("cdr", schema, [b"\0\1\0\0\1"] * 3)})
    report = rd.inspect(path, run=QUICK)
    assert report.episodes == 1 and not (tmp_path / "ran").exists()


def test_a_name_that_a_parser_lets_through_is_not_run(monkeypatch, tmp_path):
    field = f"x: int = open({str(tmp_path / 'ran')!r}, 'w')\n    y"
    parsed = {"lab/msg/A": ([], [(field, (1, ("int8", 0)))])}
    monkeypatch.setattr("robo_datasets.sources.series.rosbag.definitions.get_types_from_msg", lambda *_: parsed)
    with pytest.raises(BadEpisode, match="has a definition that cannot be used"):
        decoder(Definition("lab/msg/A", "cdr", "ros2msg", b"unique to this test"))
    assert not (tmp_path / "ran").exists()


def lose_messages(bag):
    with closing(sqlite3.connect(bag / "bad.db3")) as database, database:
        database.execute("DELETE FROM messages WHERE id > 9")


def unindex(bag):
    content = bag.read_bytes()
    place = content.index(b"index_pos=") + len(b"index_pos=")
    bag.write_bytes(content[:place] + bytes(8) + content[place + 8 :])


@pytest.mark.parametrize(
    ("kind", "damage", "cause"),
    [
        ("bag", lambda bag: os.truncate(bag, bag.stat().st_size // 2), "is not a readable bag"),
        ("bag", unindex, "Run `rosbag reindex`"),
        ("bag", lambda bag: bag.write_bytes(b""), "is not a readable bag"),
        ("lone_mcap", lambda bag: os.truncate(bag, bag.stat().st_size - 5), "`mcap recover`"),
        ("lone_db3", lambda bag: os.truncate(bag, bag.stat().st_size - 5), "is cut short"),
        ("mcap", lambda bag: (bag / "bad.mcap").unlink(), "files are missing"),
        ("mcap", lambda bag: (bag / "bad_1.mcap").write_bytes(b"x"), "has 2 parts, and its metadata.yaml lists 1"),
        ("db3", lose_messages, "has 3 of the 6 messages that it lists"),
    ],
)
def test_a_broken_bag_costs_only_itself(kind, damage, cause, tmp_path, out):
    bags.write(tmp_path / "in/good", bags.steady(), kind)
    damage(bad := bags.write(tmp_path / "in/bad", bags.steady(seed=1), kind))
    summary = rd.export_tfrecord(tmp_path / "in", out, run=QUICK)
    assert summary.written == 1 and [one.source for one in summary.failed] == [bad.name]
    assert cause in summary.failed[0].reason


def test_a_path_stays_text(tmp_path):
    bags.write(tmp_path / "take", bags.steady(), "db3").rename(odd := tmp_path / "50% #1 ok?")
    assert [len(one) for one in rd.open_dataset(odd)] == [6]


def test_parts_without_their_metadata_are_told(tmp_path):
    for part in range(2):
        bags.write(tmp_path / f"run/run_{part}", bags.steady(seed=part), "lone_mcap")
    (tmp_path / "run/metadata.yaml").write_text("operator: left hand\n")
    assert [any("ros2 bag reindex" in one for one in episode.warnings) for episode in rd.open_dataset(tmp_path)] == [
        True
    ] * 2


def test_a_missing_extra_is_named(monkeypatch, tmp_path):
    bags.write(tmp_path / "take", bags.steady())
    monkeypatch.setattr(source, "find_spec", lambda _: None)
    with pytest.raises(rd.ConversionError, match=re.escape("pip install '.[ros]'")):
        rd.open_dataset(tmp_path)
