"""What the fields of Open X-Embodiment's datasets hold, as far as their own descriptions or recorders settle it.

They speak of the recorded fields, and so hold for any recipe.
"""

from collections.abc import Mapping

from robo_datasets.core.space import DELTA, HAND_DELTA, VELOCITY, Space, gripper, joints, position, rotation
from robo_datasets.transforms.spaces.stated import (
    MIRRORED_PANDA_FINGERS,
    ONE_CLOSED,
    ONE_OPEN,
    PANDA_FINGER,
    PLUS_CLOSES,
    PLUS_OPENS,
    angles,
    fingers,
    other,
    pose,
    pose_delta,
    quaternion,
    unknown,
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

# Few descriptions give a unit, and some datasets are in millimetres and degrees. A Franka reports only radians.
_PLACE, _FRANKA = position(scale=None), joints(7)
_RPY = rotation("euler", scale=None)
_COMMAND = gripper(mode=DELTA, open=-1, closed=1)  # 0 leaves it as it is
_FRANKA_AND_MATRIX = {_STATE: (_FRANKA, gripper(), other(16))}
_AUSTIN = {"observation/state_joint": (_FRANKA,), "observation/state_gripper": (gripper(open=0.077, closed=0),)}
_PR2 = {_STATE: (_PLACE, _RPY, gripper())}
_JOINT_DELTAS: dict[str, Space] = {
    "observation/joint_pos": (joints(7, scale=None),),
    "observation/gripper": (ONE_CLOSED,),
    "action": (joints(7, mode=DELTA, scale=None), gripper()),
}

# By the descriptions of their features. A delta is stated only where the description names its frame.
_CONVERTED_EXTERNALLY: Mapping[str, Mapping[str, Space]] = {
    "austin_buds_dataset": _FRANKA_AND_MATRIX,
    "austin_sailor_dataset": _AUSTIN,
    "austin_sirius_dataset": _AUSTIN | {_STATE: (_FRANKA, gripper())},
    "berkeley_mvp": _JOINT_DELTAS | {"observation/pose": (_PLACE, quaternion())},
    "berkeley_rpt": _JOINT_DELTAS,
    "iamlab_cmu_pickup_insert": {_STATE: (_FRANKA, gripper(), other(12))},
    "kaist_nonprehensile": {
        _STATE: (other(14), _PLACE, rotation("xyzw")),
        "action": (*pose_delta("rotvec", None, None), other(14)),
    },
    "maniskill_dataset": {
        _STATE: (_FRANKA, PANDA_FINGER, PANDA_FINGER, joints(7, mode=VELOCITY), *fingers(2, mode=VELOCITY)),
        "observation/tcp_pose": pose("wxyz"),
        "action": (unknown(6), PLUS_OPENS),
    },
    "nyu_franka_play_dataset": {_STATE: (_FRANKA, _PLACE, _RPY)},
    "nyu_rot_dataset": {_STATE: (_PLACE, _RPY, ONE_CLOSED), "action": (unknown(6), ONE_CLOSED)},
    "stanford_hydra_dataset": {
        _STATE: (_PLACE, quaternion(), angles(), _FRANKA, joints(7, mode=VELOCITY), unknown(3)),
        "action": (unknown(6), ONE_CLOSED),
    },
    "stanford_mask_vit": {"action": (unknown(4), PLUS_CLOSES)},
    "utokyo_pr2_opening_fridge": _PR2,
    "utokyo_pr2_tabletop_manipulation": _PR2,
}

SPACES: Mapping[str, Mapping[str, Space]] = {
    **{f"{name}_converted_externally_to_rlds": spaces for name, spaces in _CONVERTED_EXTERNALLY.items()},
    "bc_z": {
        "observation/present/xyz": (_PLACE,),
        "observation/present/axis_angle": (rotation("rotvec"),),
        "observation/present/sensed_close": (ONE_CLOSED,),
        # Each has the next ten actions.
        "action/future/xyz_residual": (position(mode=DELTA, scale=None), unknown(27)),
        "action/future/axis_angle_residual": (rotation("rotvec", mode=DELTA, subtracted=True), unknown(27)),
        "action/future/target_close": (ONE_CLOSED,) * 10,
    },
    "berkeley_autolab_ur5": {"action/gripper_closedness_action": (_COMMAND,)},
    "bridge_dataset": BRIDGE,
    "bridge_orig": BRIDGE,
    "bridge_oxe": {
        _STATE: BRIDGE[_STATE],
        "action/world_vector": BRIDGE["action"][:1],
        "action/rotation_delta": BRIDGE["action"][1:2],
        "action/open_gripper": (ONE_OPEN,),
    },
    "cmu_play_fusion": {_STATE: (_FRANKA, gripper())},
    "columbia_cairlab_pusht_real": {"action/gripper_closedness_action": (_COMMAND,)},
    "droid": DROID,
    "droid_wipe": DROID,
    "fractal20220817_data": {
        "observation/base_pose_tool_reached": (_PLACE, quaternion()),
        "observation/gripper_closed": (gripper(),),
        "action/world_vector": (position(mode=DELTA, scale=None),),
        "action/rotation_delta": (angles(mode=DELTA),),
    },
    "imperialcollege_sawyer_wrist_cam": {
        "action": (position(mode=HAND_DELTA, scale=None), unknown(3), gripper(), other(1))
    },
    "taco_play": {
        "observation/robot_obs": (_PLACE, angles(), gripper(), _FRANKA, gripper()),
        "action/rel_actions_world": (position(mode=DELTA, scale=None), angles(mode=DELTA), gripper()),
    },
    "utaustin_mutex": _FRANKA_AND_MATRIX,
    "viola": {"observation/joint_states": (_FRANKA,), "observation/gripper_states": (gripper(open=0.08, closed=0),)},
    **{f"libero_{suite}_no_noops": _LIBERO for suite in ("10", "goal", "object", "spatial")},
}
