"""`list(data)` asks for a length only as a hint, for which a dataset must not read every episode a second time.

That would also run users' functions twice, and one that keeps a state would then give other episodes. Python does not
say that a call is for a hint, but it then comes from the very instruction that has just asked for an iterator.
"""

import sys
from contextvars import ContextVar

_last_iteration: ContextVar[tuple[int, ...]] = ContextVar("last_iteration", default=())


def _call(of: object) -> tuple[int, ...]:
    """Stands for the instruction that has called a method of this object, which has called a function here."""
    frame = sys._getframe(2).f_back
    return (id(of), id(frame.f_code), frame.f_lasti) if frame else ()


def note_iteration(of: object) -> None:
    _last_iteration.set(_call(of))


def is_for_a_hint(of: object) -> bool:
    return _last_iteration.get() == _call(of) != ()
