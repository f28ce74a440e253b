"""What each conversion makes of a part, and what it must know for that."""

from dataclasses import replace

from robo_datasets.core.space import (
    ABSOLUTE,
    DELTA,
    FORMS,
    GRIPPER,
    HAND_DELTA,
    JOINTS,
    POSITION,
    ROTATION,
    VELOCITY,
    Part,
    Space,
    is_known,
    partner,
)
from robo_datasets.transforms.spaces.vectors import WORDS, Spaces

GRIPPER_ENDS = {"1_open": (1, 0), "0_open": (0, 1)}  # open and closed


class Unconvertible(ValueError):
    """A conversion is impossible. The text follows the name of what was asked for, as in "--to-si needs …"."""


class NotKnown(Unconvertible):
    """A conversion needs something that a profile can declare."""


def require_whole(name: str, space: Space) -> None:
    """Refuses a space that has an unknown part. `name` is `STATE` or `ACTION`."""
    if not is_known(space):
        raise NotKnown(f"needs to know what each dimension of the {WORDS[name]} is")


def require_known(part: Part) -> None:
    if part.kind == ROTATION and not part.form:
        raise NotKnown("needs the format of a rotation")
    _require_unit(part)


def _require_unit(part: Part) -> None:
    if part.scale is None:
        raise NotKnown(f"needs the unit of the {part.kind}")


def in_si(part: Part) -> Part:
    if not part.moves:
        return part
    _require_unit(part)
    return replace(part, scale=1)


def with_ends(part: Part, ends: str) -> Part:
    if part.kind != GRIPPER or part.mode == VELOCITY:
        return part
    if part.mode != ABSOLUTE:
        raise Unconvertible("needs a gripper's opening, and this is its delta; take the opening with --profile FILE")
    if not part.has_range:
        raise NotKnown("needs the gripper's values when it is open and when it is closed")
    opened, closed = GRIPPER_ENDS[ends]
    return replace(part, open=opened, closed=closed)


def in_form(part: Part, form: str) -> Part:
    """A difference of the state's numbers becomes the rotation that leads to the same pose."""
    if part.kind != ROTATION or (part.form == form and not part.subtracted):
        return part
    require_known(part)
    if part.mode == VELOCITY:
        raise Unconvertible("cannot give an angular velocity another rotation format; add --to-actions delta")
    return replace(part, form=form, size=len(FORMS[form]), scale=1, subtracted=False)


def in_mode(spaces: Spaces, index: int, mode: str) -> Part:
    """One part of the action in another mode. A target takes the state's unit, and joints get no `hand_delta`."""
    part = spaces.action[index]
    mode = DELTA if (part.kind, mode) == (JOINTS, HAND_DELTA) else mode
    if not part.moves or (part.mode == mode and not part.subtracted):
        return part
    require_known(part)
    wanted = replace(part, mode=mode, subtracted=False)
    if mode == ABSOLUTE and part.kind != ROTATION:
        return replace(wanted, scale=_of_state(spaces, index, part.kind).scale)
    return replace(wanted, scale=1) if mode == ABSOLUTE else wanted


def require_references(spaces: Spaces, index: int, wanted: Part, fps: float | None) -> None:
    """Refuses a change of mode for which the state or the rate lacks something."""
    part = spaces.action[index]
    modes = {part.mode, wanted.mode}
    if len(modes) == 1 and part.subtracted == wanted.subtracted:
        return
    if VELOCITY in modes and not fps:
        raise Unconvertible("needs the frame rate to convert velocities; give it with --fps")
    if ABSOLUTE in modes or part.subtracted or (part.kind == ROTATION and HAND_DELTA in modes):
        of_state = _of_state(spaces, index, part.kind)
        if part.subtracted and of_state.form != part.form:
            raise NotKnown(f"needs the state's rotation in the format {part.form}, whose differences the action has")
    if part.kind == POSITION and HAND_DELTA in modes:
        _of_state(spaces, index, ROTATION)


def _of_state(spaces: Spaces, index: int, kind: str) -> Part:
    part = spaces.action[index]
    place = partner(spaces.action, index, spaces.state, None if kind == part.kind else kind)
    if place is None:
        which = f"{part.size} {part.side or ''} joints" if kind == JOINTS else f"{part.side or ''} {kind}"
        raise NotKnown(
            f"computes the action relative to the state, and so needs the state's own {' '.join(which.split())} "
            '(with "side" on both, if there are two)'
        )
    require_known(of_state := spaces.state[place])
    if part.frame != of_state.frame:
        raise Unconvertible(
            f"cannot compute the action's {kind} relative to the state's, since they are in different coordinate "
            'frames. Compute the action from the state with a --profile FILE, as in "action": "next(o.pose) a[6]"'
        )
    return of_state
