"""Chunks of actions that are relative to the state at their first step, by the action space."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from robo_datasets.core.info import Info
from robo_datasets.core.profile import ACTION, STATE
from robo_datasets.core.space import DELTA, HAND_DELTA, Space, is_relative, parse_space, space_to_json
from robo_datasets.errors import ConversionError
from robo_datasets.transforms.spaces.asking import explaining_unconvertible
from robo_datasets.transforms.spaces.converting import Vector, converted
from robo_datasets.transforms.spaces.targets import in_mode, require_references, require_whole
from robo_datasets.transforms.spaces.vectors import Spaces, key_of

MODES = (DELTA, HAND_DELTA)


@dataclass(frozen=True)
class Relative:
    """`state` and `action` are the spaces of the fields, and `chunk` is that of a relative action."""

    state_key: str
    action_key: str
    state: Space
    action: Space
    chunk: Space

    @classmethod
    def of(cls, mode: str, info: Info) -> Self:
        """`info` has the fields that the samples have."""
        state_key, action_key, spaces = key_of(STATE, info), key_of(ACTION, info), Spaces.of(info)
        if not (state_key and action_key):
            raise ConversionError(
                f"relative chunks need one state and one action, and {info.place} has no such fields yet. "
                "`data.map(rd.Profile())` makes them"
            )
        if is_relative(spaces.action):
            raise ConversionError(
                f"the actions of {info.place} are deltas, and relative chunks are made from absolute "
                'targets. `data.map(rd.ToActions("absolute"))` makes those'
            )
        with explaining_unconvertible("a relative chunk", info):
            require_whole(ACTION, spaces.action)
            chunk = tuple(in_mode(spaces, index, mode) for index in range(len(spaces.action)))
            for index, wanted in enumerate(chunk):
                require_references(spaces, index, wanted, info.fps)
        return cls(state_key, action_key, *spaces, chunk)

    def from_actions(self, actions: np.ndarray, state: np.ndarray) -> np.ndarray:
        """Raises ValueError for values that are not a rotation."""
        return self._converted(Vector(self.action, actions), self.chunk, state)

    def to_actions(self, chunks: np.ndarray, state: np.ndarray) -> np.ndarray:
        return self._converted(Vector(self.chunk, chunks), self.action, state)

    def _converted(self, vector: Vector, target: Space, state: np.ndarray) -> np.ndarray:
        """The values have the axes of the state, and perhaps that of a chunk before their last."""
        leading = vector.values.shape[:-1]
        each = state[..., None, :] if state.ndim < vector.values.ndim else state
        states = np.broadcast_to(each, (*leading, state.shape[-1])).reshape(-1, state.shape[-1])
        rows = vector._replace(values=vector.values.reshape(-1, vector.values.shape[-1]))
        return converted(rows, target, Vector(self.state, states)).reshape(*leading, -1)

    def to_json(self) -> dict[str, Any]:
        return {name: one if isinstance(one, str) else space_to_json(one) for name, one in vars(self).items()}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        spaces = (parse_space(stored[name]) for name in ("state", "action", "chunk"))
        return cls(str(stored["state_key"]), str(stored["action_key"]), *spaces)
