"""Made-up bags, written by rosbags. Times are in milliseconds after `EPOCH`."""

import shutil
from typing import NamedTuple

import numpy as np
from mcap.writer import Writer as McapWriter
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from dummy_data.generate import film, jpeg

EPOCH = 1_700_000_000 * 10**9
KINDS = ("bag", "bag_lz4", "db3", "mcap", "db3_file", "db3_message", "mcap_zstd", "lone_db3", "lone_mcap")


class Message(NamedTuple):
    topic: str
    type: str
    received: float
    fields: dict
    stamp: float | None = None


def nanoseconds(milliseconds):
    return EPOCH + round(milliseconds * 10**6)


def joints(at, names, position, topic="/joint_states", *, received=None, stamped=True, **further):
    fields = {"name": list(names), "position": position, **further}
    return Message(
        topic, "sensor_msgs/msg/JointState", at if received is None else received, fields, at if stamped else None
    )


def numbers(at, data, topic="/command"):
    return Message(topic, "std_msgs/msg/Float64MultiArray", at, {"data": data})


def text(at, data, topic="/task"):
    return Message(topic, "std_msgs/msg/String", at, {"data": data})


def compressed(at, data, topic="/camera/image_raw/compressed", format="jpeg", received=None):
    fields = {"format": format, "data": np.frombuffer(data, np.uint8)}
    return Message(topic, "sensor_msgs/msg/CompressedImage", at if received is None else received, fields, at)


def raw(at, pixels, encoding, topic="/camera/image_raw", padding=0):
    rows = np.pad(np.ascontiguousarray(pixels).view(np.uint8).reshape(len(pixels), -1), ((0, 0), (0, padding)))
    fields = {"height": len(pixels), "width": pixels.shape[1], "encoding": encoding, "step": rows.shape[1]}
    fields |= {"is_bigendian": int(pixels.dtype.byteorder == ">"), "data": rows.ravel()}
    return Message(topic, "sensor_msgs/msg/Image", at, fields, at)


def built(store, name, given):
    """A message with zeros for whatever is not given."""
    values = {}
    for field, (kind, details) in store.fielddefs[name][1]:
        if kind.name == "NAME":
            values[field] = built(store, details, given.get(field, {}))
        elif kind.name == "BASE":
            values[field] = given.get(field, "" if details[0] == "string" else 0)
        else:
            (inner, what), size = details
            items = given.get(field, [0] * size if kind.name == "ARRAY" else [])
            if inner.name == "NAME":
                values[field] = [built(store, what, item) for item in items]
            else:
                values[field] = items if what[0] == "string" else np.asarray(items, what[0])
    return store.types[name](**values)


def serialised(store, message, is_ros1):
    fields = dict(message.fields)
    if message.stamp is not None:
        seconds, rest = divmod(nanoseconds(message.stamp), 10**9)
        fields["header"] = {"stamp": {"sec": seconds, "nanosec": rest}}
    serialise = store.serialize_ros1 if is_ros1 else store.serialize_cdr
    return bytes(serialise(built(store, message.type, fields), message.type))


def store_for(is_ros1, definitions=None):
    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE)
    for name, definition in (definitions or {}).items():
        store.register(get_types_from_msg(definition, name))
    return store


def write(path, messages, kind="mcap", definitions=None, notes=None):
    """`path` has no suffix. Returns the bag's file or folder."""
    path.parent.mkdir(parents=True, exist_ok=True)
    is_ros1 = kind.startswith("bag")
    store = store_for(is_ros1, definitions)
    if is_ros1:
        writer = rosbag1.Writer(path := path.with_name(f"{path.name}.bag"))
        if kind == "bag_lz4":
            writer.set_compression(writer.CompressionFormat.LZ4)
    else:
        plugin = rosbag2.StoragePlugin.MCAP if "mcap" in kind else rosbag2.StoragePlugin.SQLITE3
        writer = rosbag2.Writer(path, version=8, storage_plugin=plugin)
        if mode := {"db3_file": "FILE", "db3_message": "MESSAGE", "mcap_zstd": "STORAGE"}.get(kind):
            writer.set_compression(rosbag2.CompressionMode[mode], rosbag2.CompressionFormat.ZSTD)
        for key, note in (notes or {}).items():
            writer.set_custom_data(key, note)
    with writer:
        connections = {}
        for message in sorted(messages, key=lambda one: one.received):
            if message.topic not in connections:
                connections[message.topic] = writer.add_connection(message.topic, message.type, typestore=store)
            writer.write(connections[message.topic], nanoseconds(message.received), serialised(store, message, is_ros1))
    if not kind.startswith("lone"):
        return path
    (part,) = path.glob(f"*.{kind.removeprefix('lone_')}")
    alone = part.rename(path.with_name(path.name + part.suffix))
    shutil.rmtree(path)
    return alone


def steady(steps=6, seed=0):
    """At 10 Hz, with topics whose names need no profile."""
    messages = []
    for step, frame in enumerate(film(seed, 0, steps, (32, 48))):
        at = 100 * step
        messages += [joints(at, "ab", [seed + step, -step], "/state"), numbers(at, [step / 2, seed], "/action")]
        messages.append(compressed(at, jpeg(frame)))
    return messages


def sample(folder):
    for seed, kind in enumerate(("bag", "db3", "lone_db3", "lone_mcap")):
        write(folder / f"bags/take_{seed}", steady(6 + seed, seed), kind)
    return folder / "bags"


def write_parts(folder, pieces, kind="mcap", names=None):
    """The files of a split recording, with no metadata.yaml. By default they have rosbag2's names."""
    names = names or [f"{folder.name}_{number}" for number in range(len(pieces))]
    return [write(folder / name, piece, f"lone_{kind}") for name, piece in zip(names, pieces, strict=True)]


def write_mcap(path, channels, **settings):
    """`channels` has each topic's encoding, schema and payloads, which are 100 ms apart."""
    with path.open("wb") as file:
        writer = McapWriter(file, **settings)
        writer.start()
        ids = {
            topic: writer.register_channel(topic, encoding, writer.register_schema(*schema) if schema else 0)
            for topic, (encoding, schema, _) in channels.items()
        }
        for step in range(max(len(payloads) for *_, payloads in channels.values())):
            for topic, (*_, payloads) in channels.items():
                writer.add_message(ids[topic], nanoseconds(100 * step), payloads[step], 0)
        writer.finish()
    return path
