"""Sends a large value to workers with every task, at the cost of copying its bytes."""

import pickle
from functools import cached_property, lru_cache
from typing import Any


class PickledOnce:
    """For a value that never changes. It is pickled once, and each process unpickles it once."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (type(self), self._pickled)

    @cached_property
    def _pickled(self) -> bytes:
        return pickle.dumps(vars(self))


@lru_cache(maxsize=8)
def _unpickled(kind: type[PickledOnce], state: bytes) -> PickledOnce:
    value = kind.__new__(kind)
    vars(value).update(pickle.loads(state))
    return value
