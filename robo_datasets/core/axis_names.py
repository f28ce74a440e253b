"""The names of a vector's dimensions: those that a source or a space gives, and what such names suggest."""

import math
import os
import re
from collections import Counter
from collections.abc import Sequence

from robo_datasets.core.episode import Episode
from robo_datasets.core.fields import Field, Fields
from robo_datasets.core.info import Info
from robo_datasets.core.recipe import Term, meanings, resolve
from robo_datasets.core.space import (
    FORMS,
    GRIPPER,
    GRIPPER_NAME,
    JOINTS,
    POSITION,
    ROTATION,
    SIDES,
    Part,
    Space,
    placed,
    width_of,
)

PADDING = "pad"
_ANGLE = (
    r"roll|pitch|yaw|[rqw][xyzw]|r[123]{2}|(rot|quat|ori|euler)[a-z]*[\W_]?[xyzw]|(axis_angle|quaternion)[\W_]?[xyz\d]"
)
_KINDS = {  # the first that matches
    GRIPPER: GRIPPER_NAME.pattern,
    PADDING: r"^pad$",
    "base": r"^base[\W_]?(linear|angular|vel)|\.vel$",
    "head": r"^(head|neck)",
    "torso": r"^(torso|lift)",
    ROTATION: rf"^((left|right|eef?|end|tcp|delta|d)[\W_]?)*({_ANGLE})(\.pos)?$",
    POSITION: r"(^|[\W_]|^d)[xyz](\.pos)?$",
}
_ONLY_NUMBERED = re.compile(r"(state|action|actions|proprio|qpos|robot_state)_\d+")
# A conversion may make these words untrue.
_OF_A_SPACE = re.compile(
    r"(?<![a-z])(d|delta|diff|rel|abs|target|vel\w*|speed|mm|cm|deg\w*|ticks?|open\w*|clos\w*|width|rot\w*|quat\w*|euler)"
    r"(?![a-z])",
    re.IGNORECASE,
)


def field_axes(key: str, info: Info, fields: Fields) -> list[str]:
    """The names of a field's dimensions, from the user, its source, or a source's profile that takes it whole."""
    declared = (info.fields or info.earlier_fields).get(key, fields[key])
    of_source = info.labels[key].axis_names if key in info.labels else declared.axes
    names = list(fields[key].given_axes or of_source)
    if (own := info.profile) and not names:
        for name, recipe in own.columns.items():
            taken = recipe[0].name if recipe else ""
            if recipe == (Term(taken),) and key in meanings(taken) and resolve(taken, fields) == key:
                names = own.axes.get(name, [])
    return names if len(names) == math.prod(fields[key].shape) else []


def legends_of(episode: Episode, info: Info) -> dict[str, tuple[str, ...]]:
    """The names of each series' dimensions, where known: from its source, or else from its space."""
    fields = {
        key: Field(column.dtype.name, column.shape[1:], given_axes=episode.names.get(key, ()))
        for key, column in episode.columns.items()
    }
    of_spaces = {key: axes_of_space(space.value) for key, space in info.facts.spaces.items() if space.value}
    return {key: tuple(names) for key in fields if (names := field_axes(key, info, fields) or of_spaces.get(key))}


def telling(axes: Sequence[str], width: int | None) -> list[str]:
    """The names, if there is one for each dimension and they say more than `state_0` does. Otherwise none."""
    return list(axes) if len(axes) == width and not all(map(_ONLY_NUMBERED.fullmatch, axes)) else []


def kind_by_name(name: str) -> str:
    """The kind of part, or the part of the body, that a dimension's name suggests. The default is an arm's joint."""
    return next((kind for kind, form in _KINDS.items() if re.search(form, name.lower())), JOINTS)


def side_by_name(name: str) -> str | None:
    return found[0] if (found := re.search("|".join(SIDES), name.lower())) else None


def axes_of_space(space: Space) -> list[str]:
    return _each_its_own([name for part in space for name in _usual_names(part, _side_of(part))])


def axes_after(axes: Sequence[str], before: Space, after: Space) -> list[str]:
    """The names of a vector's dimensions after a conversion. A part keeps its names if they are still true."""
    if not (axes := telling(axes, width_of(before))):
        return axes_of_space(after)
    names: list[str] = []
    for (old, places), new in zip(placed(before), after, strict=True):
        own = axes[places]
        is_plain = new.kind in (JOINTS, GRIPPER) and not any(map(_OF_A_SPACE.search, own))
        if old == new or is_plain:
            names += own
        else:
            names += _usual_names(new, _shared_prefix(own) or _side_of(new))
    return _each_its_own(names) if len(set(axes)) == len(axes) else names


def _side_of(part: Part) -> str:
    return f"{part.side}_" if part.side else ""


def _shared_prefix(names: Sequence[str]) -> str:
    """The words that all the names begin with, such as `robot0_`, but for those that a conversion makes untrue."""
    shared = os.path.commonprefix(list(names)) if len(names) > 1 else ""  # noqa: RUF071 - these are no paths
    words = re.findall(r"[^\W_]+[\W_]+", shared)
    return "".join(word for word in words if not (_OF_A_SPACE.search(word) or word.lower().startswith("joint")))


def _usual_names(part: Part, prefix: str) -> list[str]:
    if part.kind == POSITION or part.form:
        return [prefix + name for name in (FORMS[part.form] if part.form else "xyz")]
    word = "joint" if part.kind == JOINTS else part.kind
    return [prefix + word] if part.size == 1 else [f"{prefix}{word}_{place}" for place in range(part.size)]


def _each_its_own(names: Sequence[str]) -> list[str]:
    seen: Counter[str] = Counter()
    unique = []
    for name in names:
        seen[name] += 1
        unique.append(name if seen[name] == 1 else f"{name}_{seen[name]}")
    return unique
