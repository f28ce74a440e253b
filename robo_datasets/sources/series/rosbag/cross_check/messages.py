"""What a bag's messages say under some paths, found by following each path into each message."""

import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from robo_datasets.io.media.camera import Camera
from robo_datasets.sources.series.rosbag.bag import Bag
from robo_datasets.sources.series.rosbag.definitions import decoder

_PLAIN_PIXELS = {"rgb8": 3, "bgr8": 3, "rgba8": 4, "bgra8": 4, "mono8": 1, "16uc1": 2, "32fc1": 4}  # bytes a pixel

# Each value with when it is due after its message: several for a trajectory, and none if that is stopped.
Points = list[tuple[int, Any]]
_Found = Iterator[tuple[Any, Points]]


class Sent(NamedTuple):
    """A value in a message. Named values are a dictionary, and a picture is a checksum or None."""

    stamp: int
    received: int
    points: Points
    child: str = ""
    parent: str = ""


def sent_under(bag: Bag, paths: Collection[str], cameras: Mapping[str, Camera]) -> dict[str, list[Sent]]:
    by_topic, found = defaultdict(list), defaultdict(list)
    for path in paths:
        holders = [topic for topic in bag.container.counts if f"{path}/".startswith(f"{topic.lstrip('/')}/")]
        by_topic[max(holders, key=len)].append(path)
    decoders = {one: decoder(max(bag.container.definitions[one], key=lambda it: len(it.text))) for one in by_topic}
    for topic, received, data in bag.messages(by_topic):
        message = decoders[topic](data)
        for path in by_topic[topic]:
            for holder, points in _follow(message, path[len(topic.lstrip("/")) + 1 :], message, ()):
                header = getattr(holder, "header", None)
                stamp = _nanoseconds(getattr(header, "stamp", None) or getattr(holder, "timestamp", None))
                frames = _name(holder, "child_frame_id"), _name(header, "frame_id") or _name(holder, "parent_frame_id")
                content: Points = [(0, _checksum(holder, cameras[path]))] if path in cameras else points
                found[path].append(Sent(stamp, received, content, *frames))
    return found


def _name(message: Any, field: str) -> str:
    name = getattr(message, field, "")
    return name.strip("/") if isinstance(name, str) else ""


def _nanoseconds(time: Any) -> int:
    seconds = getattr(time, "sec", 0) or getattr(time, "seconds", 0)
    rest = getattr(time, "nanosec", 0) or getattr(time, "nsec", 0) or getattr(time, "nanos", 0)
    return int(seconds) * 10**9 + int(rest)


def _follow(at: Any, rest: str, holder: Any, joints: Sequence[str]) -> _Found:
    """What lies at the end of a path, after the message or the transform that holds it."""
    if not rest:
        if not isinstance(at, list | np.ndarray):
            yield holder, [(0, getattr(at, "__dict__", at))]
        elif len(at):
            yield holder, [(0, dict(zip(joints, at, strict=True)) if len(joints) == len(at) else at)]
    elif isinstance(at, list):
        for place, item in enumerate(at):
            by_place = joints[place] if len(joints) == len(at) else place
            name = _name(item, "child_frame_id") or _name(item, "name") or by_place
            if rest.startswith(f"{name}/"):
                is_transform = at is getattr(holder, "transforms", None) and hasattr(item, "child_frame_id")
                yield from _follow(item, rest.removeprefix(f"{name}/"), item if is_transform else holder, ())
    else:
        yield from _follow_field(at, rest, holder, joints)


def _follow_field(at: Any, rest: str, holder: Any, joints: Sequence[str]) -> _Found:
    names = (getattr(at, field, None) for field in ("name", "joint_names", "names"))
    joints = next((one for one in names if isinstance(one, list) and one), joints)
    field, _, further = rest.partition("/")
    frame = _name(at, "child_frame_id") or _name(getattr(at, "header", at), "frame_id")
    if field == "points" and (joints or hasattr(at, "joint_names")):
        yield from _follow_trajectory(at.points, further, holder, joints)
    elif hasattr(at, field):
        yield from _follow(getattr(at, field), further, holder, joints)
    elif at is holder and frame and f"{rest}/".startswith(f"{frame}/"):
        yield from _follow(at, rest[len(frame) + 1 :], holder, joints)


def _follow_trajectory(points: Sequence[Any], rest: str, holder: Any, joints: Sequence[str]) -> _Found:
    timed = [
        (_nanoseconds(getattr(point, "time_from_start", None)), value)
        for point in points
        for _, ((_, value),) in _follow(point, rest, holder, joints)
    ]
    is_plan = len(timed) == len(points) and all(hasattr(point, "time_from_start") for point in points)
    if timed or is_plan:
        yield holder, timed if is_plan else timed[:1]


def _checksum(picture: Any, camera: Camera) -> int | None:
    """None unless the camera stores this picture's bytes as they are."""
    if isinstance(picture.data, str):
        return None
    data = bytes(picture.data)
    if not hasattr(picture, "step"):
        return zlib.crc32(data) if camera.encoding != "raw" and data.startswith((b"\xff\xd8", b"\x89PNG")) else None
    size = picture.height * picture.width * _PLAIN_PIXELS.get(picture.encoding.lower(), 0)
    is_changed = getattr(picture, "is_bigendian", 0) or hasattr(picture, "depth_units")
    return zlib.crc32(data) if len(data) == size and not is_changed else None
