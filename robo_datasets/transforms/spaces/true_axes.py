"""Corrects the names that a shipped profile gives to a rotation, where the source states another form.

The profiles themselves keep those names, since jobs have stored them, and would refuse an update with others.
"""

from collections.abc import Sequence
from dataclasses import replace

from robo_datasets.core.axis_names import axes_of_space
from robo_datasets.core.info import Info
from robo_datasets.core.space import FORMS, ROTATION, Space, placed, width_of


def with_true_axes(info: Info) -> Info:
    labels = dict(info.labels)
    for key, label in info.labels.items():
        space, axes = info.facts.spaces[key].value if key in info.facts.spaces else None, label.axis_names
        if space and width_of(space) == len(axes) and (names := _true_names(axes, space)) != axes:
            labels[key] = replace(label, axes=names)
    return replace(info, labels=labels)


def _true_names(axes: Sequence[str], space: Space) -> list[str]:
    """Where the form is unknown, only a rotation vector's names go. The others are those of published conversions."""
    names = list(axes)
    for part, places in placed(space):
        untrue = [FORMS[form] for form in (FORMS if part.form else ["rotvec"]) if form != part.form]
        if part.kind == ROTATION and tuple(axes[places]) in untrue:
            names[places] = axes_of_space((part,))
    return names
