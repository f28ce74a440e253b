"""The definitions of messages: those in a bag, the standard ones, and a user's .msg files."""

import json
import pickle
import re
import shutil
import sqlite3
import struct
from contextlib import closing

import pytest

import robo_datasets as rd
from robo_datasets.errors import BadEpisode
from robo_datasets.sources.series.rosbag.bag import Bag
from robo_datasets.sources.series.rosbag.definitions import Definition, decoder
from robo_datasets.sources.series.rosbag.own_types import read_definitions
from tests.support import bags
from tests.support.bags import Message
from tests.support.helpers import QUICK

COMMAND = "std_msgs/Header header\nfloat64[] q\n"
PAIR = "float64 left\nfloat64 right\n"
NESTED = {
    "hand_msgs/msg/Finger": "float32 bend\n",
    "lab_msgs/msg/Hand": "hand_msgs/Finger[] fingers\ngeometry_msgs/Point tip\n",
    "lab_msgs/msg/Command": "Hand hand\nfloat64[] q\n",
}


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
    path = bags.write_mcap(tmp_path / "take.mcap", {"/x": ("cdr", schema, [b"\0\1\0\0\1"] * 3)})
    report = rd.inspect(path, run=QUICK)
    assert report.episodes == 1 and not (tmp_path / "ran").exists()


def test_a_name_that_a_parser_lets_through_is_not_run(monkeypatch, tmp_path):
    field = f"x: int = open({str(tmp_path / 'ran')!r}, 'w')\n    y"
    parsed = {"lab/msg/A": ([], [(field, (1, ("int8", 0)))])}
    monkeypatch.setattr("robo_datasets.sources.series.rosbag.definitions.get_types_from_msg", lambda *_: parsed)
    with pytest.raises(BadEpisode, match="has a definition that cannot be used"):
        decoder(Definition("lab/msg/A", "cdr", "ros2msg", b"unique to this test"))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("kind", ["db3", "mcap"])
def test_a_type_that_the_recorder_could_not_look_up_costs_only_its_topic(kind, tmp_path):
    own = [Message("/own", "lab/msg/Own", at, {}) for at in (0, 100)]
    bag = bags.write(tmp_path / "take", bags.steady() + own, kind, {"lab/msg/Own": "int8 x"})
    if kind == "db3":
        with closing(sqlite3.connect(bag / "take.db3")) as database, database:
            database.execute(
                "UPDATE message_definitions SET encoding = 'unknown', encoded_message_definition = '' "
                "WHERE topic_type = 'lab/msg/Own'"
            )
    else:
        content = (bag / "take.mcap").read_bytes()
        (bag / "take.mcap").write_bytes(content.replace(b"ros2msg\7\0\0\0int8 x\n", b"unknown" + bytes(11)))
    data = rd.open_dataset(bag)
    assert [one["action"][:, 0].tolist() for one in data] == [[0, 0.5, 1, 1.5, 2, 2.5]]
    assert 'lab/msg/Own.msg in the profile, as "definitions"' in data.source.describe().left_out["own"]


def test_a_bags_definition_may_be_saved_in_any_way_and_leave_standard_types_out():
    text = "# Größe\r\nint8 lower_case=1\r\ngeometry_msgs/Point tip # in µm\r\n".encode("latin-1")
    decode = decoder(Definition("lab/msg/Own", "cdr", "ros2msg", text))
    assert decode(b"\0\1\0\0" + struct.pack("<3d", 1, 2, 3)).tip.z == 3


def humble_bag(tmp_path, messages, definitions=None):
    bag = bags.write(tmp_path / "take", messages, "db3", definitions)
    with closing(sqlite3.connect(bag / "take.db3")) as database:
        database.executescript("DROP TABLE message_definitions; UPDATE schema SET schema_version = 3")
    return bag


def folder_of(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def first_message(path, folder=None, topic="/command"):
    with closing(Bag(path, lambda: 0, own_types=folder and read_definitions(folder))) as bag:
        (definition,) = bag.container.definitions[topic]
        return decoder(definition)(next(bag.messages([topic])).data)


@pytest.fixture
def commands(tmp_path):
    message = Message("/command", "lab_msgs/msg/Command", 0, {"q": [5, 0.5]})
    return humble_bag(tmp_path, [message], {"lab_msgs/msg/Command": COMMAND})


def test_transforms_need_no_definition(tmp_path):
    transform = {"child_frame_id": "tool0", "transform": {"translation": {"x": 0.25}}}
    bag = humble_bag(tmp_path, [Message("/tf", "tf2_msgs/msg/TFMessage", 0, {"transforms": [transform]})])
    (found,) = first_message(bag, topic="/tf").transforms
    assert (found.child_frame_id, found.transform.translation.x) == ("tool0", 0.25)


MANIFEST = "<package format='3'>\n  <name>lab_msgs</name>\n</package>"


@pytest.mark.parametrize(
    ("files", "given"),
    [
        ({"lab_msgs/msg/Command.msg": COMMAND}, "."),
        ({"lab_msgs/msg/Command.msg": COMMAND}, "lab_msgs"),
        ({"lab_msgs/msg/Command.msg": COMMAND}, "lab_msgs/msg"),
        ({"lab_msgs/msg/arm/Command.msg": COMMAND, "other_msgs/msg/Command.msg": "int8 x"}, "."),
        ({"lab_msgs-main/msg/Command.msg": COMMAND, "lab_msgs-main/package.xml": MANIFEST}, "."),
        ({"src/lab_msgs/msg/Command.msg": COMMAND, "install/share/lab_msgs/msg/Command.msg": f"# old\n{COMMAND}"}, "."),
        ({"msg/Command.msg": COMMAND}, "msg"),
        ({"Command.msg": COMMAND}, "."),
    ],
)
def test_a_folder_of_msg_files_defines_a_type(files, given, commands, tmp_path):
    assert first_message(commands, folder_of(tmp_path / "types", files) / given).q.tolist() == [5, 0.5]


@pytest.mark.parametrize(
    "content",
    [
        COMMAND.encode("utf-8-sig"),
        COMMAND.encode("utf-16"),
        COMMAND.replace("\n", "\r\n"),
        COMMAND.replace("\n", "\r"),
        f"# Größe in µm\x85 and more\n{COMMAND}".encode("latin-1"),
        "uint8 IDLE = 0\nstring NAME='a=b'\n\n\tstd_msgs/Header\theader  \nfloat64[] q [1.0, 2.0] # x=1",
    ],
)
def test_a_msg_file_is_read_as_editors_save_it(content, commands, tmp_path):
    folder = folder_of(tmp_path / "saved/lab_msgs", {"msg/Command.msg": content})
    assert first_message(commands, folder).q.tolist() == [5, 0.5]
    plain = read_definitions(folder_of(tmp_path / "plain/lab_msgs", {"msg/Command.msg": COMMAND}))
    assert {pickle.loads(pickle.dumps(read_definitions(folder)))} == {plain}


def test_own_types_nest_across_packages(tmp_path):
    fields = {"hand": {"fingers": [{"bend": 0.5}, {"bend": 2}], "tip": {"z": 3}}, "q": [7]}
    bag = humble_bag(tmp_path, [Message("/command", "lab_msgs/msg/Command", 0, fields)], NESTED)
    folder = folder_of(tmp_path / "src", {f"{name}.msg": text for name, text in NESTED.items()})
    found = first_message(bag, folder)
    assert ([one.bend for one in found.hand.fingers], found.hand.tip.z, found.q.tolist()) == ([0.5, 2], 3, [7])
    with pytest.raises(BadEpisode, match=r"field of the type 'hand_msgs/msg/Finger', whose \.msg file is not in"):
        first_message(bag, folder / "lab_msgs")


def test_another_packages_namesake_defines_nothing(commands, tmp_path):
    with pytest.raises(BadEpisode, match="'lab_msgs/msg/Command', which the bag does not define"):
        first_message(commands, folder_of(tmp_path / "src", {"other_msgs/msg/Command.msg": COMMAND}))


def test_a_loose_file_does_not_replace_a_standard_type(tmp_path):
    bag = humble_bag(tmp_path, [bags.joints(0, "a", [4], "/command")])
    assert first_message(bag, folder_of(tmp_path / "src", {"JointState.msg": "int8 x"})).position.tolist() == [4]


def test_a_bags_own_definition_outranks_the_folders(tmp_path):
    message = Message("/command", "lab_msgs/msg/Command", 0, {"q": [5]})
    bag = bags.write(tmp_path / "take", [message], "mcap", {"lab_msgs/msg/Command": COMMAND})
    assert first_message(bag, folder_of(tmp_path / "src", {"lab_msgs/msg/Command.msg": "int8 x"})).q.tolist() == [5]


@pytest.mark.parametrize(
    "text",
    [
        "float32[] q\nfloat32 grip",
        "float64[] q",
        "float64[] q\nuint8 grip",
        "float64[] q\nfloat64 grip",
        "float64[] q\nfloat32 grip\nbool more",
        "std_msgs/Header header\nfloat64[] q\nfloat32 grip",
    ],
)
def test_a_msg_file_that_does_not_fit_the_bytes_fails(text, tmp_path):
    message = Message("/command", "lab_msgs/msg/Command", 0, {"q": [5, 0.5], "grip": 0.3})
    bag = humble_bag(tmp_path, [message], {"lab_msgs/msg/Command": "float64[] q\nfloat32 grip"})
    with pytest.raises(Exception, match=r"accounts for|requires a buffer|Invalid string length"):
        first_message(bag, folder_of(tmp_path / "src", {"lab_msgs/msg/Command.msg": text}))


def test_the_padding_of_dds_fits(tmp_path):
    own = read_definitions(folder_of(tmp_path, {"lab/msg/Grip.msg": "uint8 width"}))
    (definition,) = own.completed({"/grip": {Definition("lab/msg/Grip", "cdr", "ros2msg", b"")}})["/grip"]
    assert [decoder(definition)(b"\0\1\0\0\7" + padding).width for padding in (b"", bytes(3))] == [7, 7]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "is not a folder"),
        ({"notes.txt": ""}, "holds no .msg files"),
        ({"lab/msg/A.msg": "int8 x\n\nfloat64 y, z"}, "A.msg: line 3 is 'float64 y, z'"),
        ({"lab/msg/A.msg": "#" * 2**21}, "the limit for a definition is"),
        ({"new/lab/msg/A.msg": "int8 x", "old/lab/msg/A.msg": "int16 x"}, "define lab/msg/A differently"),
    ],
)
def test_a_bad_folder_is_refused(files, cause, tmp_path):
    with pytest.raises(rd.ConversionError, match=re.escape(cause)):
        read_definitions(folder_of(tmp_path / "src", files))


@pytest.fixture
def lab(tmp_path):
    """A Humble bag with a command of the lab's own type, and a profile that names the package beside it."""
    sent = [Message("/command", "lab_msgs/msg/Pair", at, {"left": at, "right": -1}) for at in range(0, 600, 100)]
    arm = [bags.joints(at, "a", [at]) for at in range(0, 600, 100)]
    humble_bag(tmp_path / "raw", arm + sent, {"lab_msgs/msg/Pair": PAIR})
    profile = {"state": "s.joint_states.position", "action": "s.command.left", "fps": 10, "definitions": "lab_msgs"}
    return folder_of(tmp_path / "private", {"lab_msgs/msg/Pair.msg": PAIR, "profile.json": json.dumps(profile)})


def export_with(lab):
    inputs = rd.InputOptions(profile=str(lab / "profile.json"))
    return rd.export_lerobot(lab.parent / "raw", lab.parent / "out", inputs=inputs, run=QUICK)


def actions_in(out):
    return [one["action"].ravel().tolist() for one in rd.open_dataset(out)]


def test_a_profile_names_its_definitions_relative_to_itself(lab, tmp_path):
    export_with(lab)
    assert actions_in(tmp_path / "out") == [[0, 100, 200, 300, 400, 500]]
    assert not rd.verify(tmp_path / "out", against=tmp_path / "raw", run=QUICK).problems


def test_only_a_changed_definition_converts_again(lab, tmp_path):
    export_with(lab)
    lab = lab.rename(tmp_path / "moved")
    inputs = rd.InputOptions(profile=str(lab / "profile.json"))
    assert not rd.verify(tmp_path / "out", against=tmp_path / "raw", inputs=inputs, run=QUICK).problems
    folder_of(lab, {"lab_msgs/msg/Pair.msg": f"# Both arms.\n{PAIR}"})
    assert export_with(lab).written == 0
    folder_of(lab, {"lab_msgs/msg/Pair.msg": "float64 right\nfloat64 left\n"})
    assert export_with(lab).written == 1 and actions_in(tmp_path / "out") == [[-1] * 6]


def test_no_output_tells_where_the_definitions_lie(lab, tmp_path):
    export_with(lab)
    inputs = rd.InputOptions(profile=str(lab / "profile.json"))
    rd.build(
        tmp_path / "raw", data_dir=tmp_path / "built", options=rd.BuildOptions(name="lab"), inputs=inputs, run=QUICK
    )
    files = [one for name in ("out", "built") for one in (tmp_path / name).rglob("*") if one.is_file()]
    published = [one for one in files if not any(part.startswith(".") for part in one.relative_to(tmp_path).parts)]
    assert len(published) > 6 and not [one for one in published if b"private" in one.read_bytes()]


def test_a_missing_folder_is_refused_before_any_bag_is_read(lab):
    shutil.rmtree(lab / "lab_msgs")
    with pytest.raises(rd.ConversionError, match="private/lab_msgs is not a folder"):
        export_with(lab)
