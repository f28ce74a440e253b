"""An action of the hand's pose, for a robot that was driven by its joints."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from robo_datasets.core.axis_names import axes_of_space
from robo_datasets.core.episode import Episode
from robo_datasets.core.info import Info
from robo_datasets.core.profile import ACTION, STATE
from robo_datasets.core.space import ABSOLUTE, GRIPPER, JOINTS, POSITION, ROTATION, Space
from robo_datasets.core.transform import Bound, Diagnostics, Transform, not_bound, once_bound
from robo_datasets.core.way_back import Change
from robo_datasets.errors import Filtered
from robo_datasets.transforms.spaces.conversion import vector_of, with_values, with_vector
from robo_datasets.transforms.spaces.vectors import Spaces


def _numbers_of(space: Space, kind: str) -> list[int]:
    return [index for index, part in enumerate(space) if part.kind == kind]


def _pose_in(state: Space) -> list[int]:
    return [
        index for kind in (POSITION, ROTATION) for index in _numbers_of(state, kind) if state[index].mode == ABSOLUTE
    ]


def can_take_motion(spaces: Spaces) -> bool:
    """Whether the action is of one arm's joints and its gripper, and the state has one hand's pose."""
    is_of_joints = {part.kind for part in spaces.action} == {JOINTS, GRIPPER}
    has_pose = [spaces.state[index].kind for index in _pose_in(spaces.state)] == [POSITION, ROTATION]
    return is_of_joints and has_pose and len(_numbers_of(spaces.action, GRIPPER)) == 1


@dataclass(frozen=True, repr=False)
class ActionFromMotion(Transform):
    """The pose that the hand has one step later takes the place of the joints, so the last step goes."""

    _info: Info | None = once_bound()

    def bind(self, info: Info) -> Bound:
        state, action = Spaces.of(info)
        pose, grippers = _pose_in(state), _numbers_of(action, GRIPPER)
        space = (*(state[index] for index in pose), *(action[index] for index in grippers))
        ways_back = {
            name: way if way.lost else replace(way, action=Change.of_parts([(way.state, pose), (way.action, grippers)]))
            for name, way in info.facts.ways_back.items()
        }
        after = with_vector(info, ACTION, space, axes_of_space(space))
        return replace(self, _info=info), after.with_facts(ways_back=ways_back)

    def diagnostics(self) -> Diagnostics:
        return Diagnostics(
            [
                "The action's joints are replaced by the end-effector pose at the next step, and each episode's last "
                "step is dropped. The robot must then follow poses, not joints"
            ]
        )

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        if not (info := self._info):
            raise not_bound(self)
        if len(episode) < 2:
            raise Filtered("has one step, which shows no motion")
        state, action = (vector_of(episode, name, info) for name in (STATE, ACTION))
        pose = [state.part(index)[1][1:] for index in _pose_in(state.space)]
        grippers = [action.part(index)[1][:-1] for index in _numbers_of(action.space, GRIPPER)]
        yield with_values(episode[:-1], ACTION, info, np.concatenate([*pose, *grippers], axis=1))
