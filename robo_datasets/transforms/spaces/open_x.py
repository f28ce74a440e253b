"""What the fields of Open X-Embodiment's datasets hold, as far as their own descriptions or recorders settle it.

They speak of the recorded fields, and so hold for any recipe.
"""

from collections.abc import Mapping

from robo_datasets.core.space import DELTA, Space, gripper, joints
from robo_datasets.transforms.spaces.stated import (
    MIRRORED_PANDA_FINGERS,
    ONE_CLOSED,
    ONE_OPEN,
    PLUS_CLOSES,
    pose,
    pose_delta,
)

_STATE = "observation/state"

BRIDGE: Mapping[str, Space] = {_STATE: (*pose("euler"), ONE_OPEN), "action": (*pose_delta("euler"), ONE_OPEN)}

# What DROID calls velocities are the changes of one step, as fractions of the largest that its controller allows.
DROID: Mapping[str, Space] = {
    "observation/cartesian_position": pose("euler"),
    "observation/joint_position": (joints(7),),
    "observation/gripper_position": (ONE_CLOSED,),
    "action": (*pose("euler"), ONE_CLOSED),
    "action_dict/cartesian_position": pose("euler"),
    "action_dict/cartesian_velocity": pose_delta("euler", 0.075, 0.15),
    "action_dict/joint_position": (joints(7),),
    "action_dict/joint_velocity": (joints(7, mode=DELTA, scale=0.2),),
    "action_dict/gripper_position": (ONE_CLOSED,),
    "action_dict/gripper_velocity": (gripper(mode=DELTA),),
}

_LIBERO = {
    _STATE: (*pose("rotvec"), *MIRRORED_PANDA_FINGERS),
    "observation/joint_state": (joints(7),),
    "action": (*pose_delta("rotvec", 0.05, 0.5), PLUS_CLOSES),
}

SPACES: Mapping[str, Mapping[str, Space]] = {
    "bridge_dataset": BRIDGE,
    "bridge_orig": BRIDGE,
    "bridge_oxe": {
        _STATE: BRIDGE[_STATE],
        "action/world_vector": BRIDGE["action"][:1],
        "action/rotation_delta": BRIDGE["action"][1:2],
        "action/open_gripper": (ONE_OPEN,),
    },
    "droid": DROID,
    "droid_wipe": DROID,
    **{f"libero_{suite}_no_noops": _LIBERO for suite in ("10", "goal", "object", "spatial")},
}
