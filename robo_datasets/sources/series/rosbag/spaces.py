"""What the definitions of ROS's standard messages say of their values: those of joints and of poses."""

from collections.abc import Mapping, Sequence
from itertools import combinations, groupby

from robo_datasets.core.recipe import frames_of
from robo_datasets.core.space import ABSOLUTE, GRIPPER_NAME, VELOCITY, Space, joints, position, rotation
from robo_datasets.sources.series.rosbag.offers import Offer, Wishes
from robo_datasets.transforms.spaces.stated import fingers, pose

# The mode of each value, by its message's type and its place.
_OF_JOINTS = {
    ("sensor_msgs/JointState", "/position"): ABSOLUTE,
    ("sensor_msgs/JointState", "/velocity"): VELOCITY,
    ("trajectory_msgs/JointTrajectory", "/points/positions"): ABSOLUTE,
    ("trajectory_msgs/JointTrajectory", "/points/velocities"): VELOCITY,
}
# The places of the position and of the quaternion. A twist is not among these: it may be a base's or a hand's.
_OF_POSES: dict[str, tuple[str, ...]] = {
    "geometry_msgs/Pose": ("/position", "/orientation"),
    "geometry_msgs/PoseStamped": ("/pose/position", "/pose/orientation"),
    "geometry_msgs/TransformStamped": ("/transform/translation", "/transform/rotation"),
    "tf2_msgs/TFMessage": ("/transform/translation", "/transform/rotation"),
}


def spaces_of(offers: Mapping[str, Offer], wishes: Wishes) -> dict[str, Space]:
    """Each pose has the name of its frame, so that none is set against one in another."""
    chains = {term.name: pose("xyzw", frame=frames[0]) for term in wishes.terms if (frames := frames_of(term.name))}
    poses = {path: space for path, offer in offers.items() if (space := _of_pose(offer))}
    return chains | poses | _of_joints(offers, wishes)


def _type_of(offer: Offer) -> str:
    return offer.topic.definition.type.replace("/msg/", "/")


def _of_pose(offer: Offer) -> Space:
    if offer.place not in (places := _OF_POSES.get(_type_of(offer), ())):
        return ()
    frame = next(iter(offer.feed.parents), offer.feed.frame) or offer.topic.name
    return (position(frame=frame) if offer.place == places[0] else rotation("xyzw", frame=frame),)


def _of_joints(offers: Mapping[str, Offer], wishes: Wishes) -> dict[str, Space]:
    """A conversion pairs joints by their places, so nothing is stated where two series would pair different ones."""
    found = {path: one for path, one in offers.items() if (_type_of(one), one.place) in _OF_JOINTS and one.series.axes}
    by_place = [path for path in found if not wishes.picked_names(path) and (path in wishes or not wishes.terms)]
    if not all(_are_in_one_order(found[a].series.axes, found[b].series.axes) for a, b in combinations(by_place, 2)):
        return {}
    return {path: _by_names(one, _OF_JOINTS[_type_of(one), one.place]) for path, one in found.items()}


def _are_in_one_order(names: Sequence[str], others: Sequence[str]) -> bool:
    return [name for name in names if name in others] == [name for name in others if name in names]


def _by_names(offer: Offer, mode: str) -> Space:
    """Only its name or its topic's tells a gripper's joint, and nothing tells its range."""
    is_grippers_topic = bool(GRIPPER_NAME.search(offer.topic.name))
    kinds = [bool(GRIPPER_NAME.search(name)) for name in offer.series.axes]
    if is_grippers_topic and not any(kinds):
        return fingers(1, mode=mode) if len(kinds) == 1 else ()
    space: Space = ()
    for is_gripper, run in groupby(kinds):
        count = len(list(run))
        space += fingers(count, mode=mode) if is_gripper else (joints(count, mode=mode),)
    return space
