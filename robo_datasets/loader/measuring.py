"""Exact statistics of the training episodes, in bounded memory, with a usable scale for values that seldom move."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from robo_datasets.core.axis_names import field_axes
from robo_datasets.core.fields import TEXT, Field, Fields
from robo_datasets.core.info import Info
from robo_datasets.core.space import GRIPPER_NAME, gripper_values
from robo_datasets.core.statistics import Spool, covers_too_little, has_statistics
from robo_datasets.errors import ConversionError
from robo_datasets.jobs.keys import digest
from robo_datasets.loader.packs import read_checked, write_checked
from robo_datasets.loader.relative import Relative
from robo_datasets.loader.roles import is_action, is_observation, is_trained_on
from robo_datasets.loader.statistics import NAMES, Statistics
from robo_datasets.loader.steps import ACTIONS, OTHERS, Steps
from robo_datasets.transforms.spaces.vectors import space_of_field

_ROWS_AT_ONCE = 1 << 12
_FAR = 10  # in units of a normalised value
_ROUNDING = 4 * float(np.finfo(np.float32).eps)  # of a value's size: less travel than this is none


def normalised_keys(fields: Fields) -> list[str]:
    """Whole numbers may be flags or tokens, unless they are the state or the action itself."""
    series = {key: one for key, one in fields.items() if not one.is_camera and one.dtype not in (TEXT, "bool")}
    return [
        key
        for key, one in series.items()
        if (is_action(key) or is_observation(key)) and has_statistics(one.shape)
        if one.dtype.startswith("float") or (is_trained_on(key) and not key.startswith("action/"))
    ]


def statistics_of(steps: Steps, info: Info, relative: Relative | None, horizon: int) -> Statistics:
    """Each step counts once. In relative chunks, each row that is not padding counts."""
    grippers = {key: _grippers(key, steps.fields, info) for key in normalised_keys(steps.fields)}
    folder = steps.stores[0].folder
    path = folder / f"{digest(steps.name, grippers, relative and (relative.to_json(), horizon))}.statistics"
    with steps.stores[0].making():
        if (fields := read_checked(path)) is None:
            spools = {key: Spool(folder) for key in grippers}
            for key, values in _blocks(steps, set(grippers), relative, horizon):
                spools[key].add(values)
            fields = {key: _of_field(spool, grippers[key], steps.fields[key]) for key, spool in spools.items()}
            write_checked(path, fields)
    return Statistics(fields, relative=relative)


def _grippers(key: str, fields: Fields, info: Info) -> list[bool]:
    width = math.prod(fields[key].shape)
    if width <= 2 and GRIPPER_NAME.search(key):
        return [True] * width
    return gripper_values(space_of_field(key, info).value, field_axes(key, info, fields), width)


def _blocks(steps: Steps, keys: set[str], relative: Relative | None, horizon: int) -> Iterator[tuple[str, np.ndarray]]:
    """The values of each field in the order of time, from the episodes that have it."""
    for episode, length in enumerate(steps.lengths.tolist()):
        own = [key for key in keys if key not in steps.having or steps.having[key][episode]]
        for start in range(0, length, _ROWS_AT_ONCE):
            stop = min(start + _ROWS_AT_ONCE, length)
            others = steps.block(OTHERS, episode, start, stop)
            actions = steps.block(ACTIONS, episode, start, min(stop + horizon - 1, length))
            for key in own:
                if relative and key == relative.action_key:
                    yield from _chunk_rows(steps, episode, relative, actions[key], others[relative.state_key], horizon)
                else:
                    yield key, (actions if is_action(key) else others)[key][: stop - start]


def _chunk_rows(
    steps: Steps, episode: int, relative: Relative, actions: np.ndarray, states: np.ndarray, horizon: int
) -> Iterator[tuple[str, np.ndarray]]:
    for ahead in range(min(horizon, len(actions))):
        rows = actions[ahead : ahead + len(states)]
        try:
            yield relative.action_key, relative.from_actions(rows, states[: len(rows)])
        except ValueError as error:
            raise no_rotation(steps, episode, error) from None


def no_rotation(steps: Steps, episode: int, error: ValueError) -> ConversionError:
    return ConversionError(
        f"no relative chunks can be made of episode {steps.numbers[episode]}: {str(error).partition(', ')[2]}. "
        "Check that component's indices and its rotation format in the profile, or leave the episode out"
    )


def _of_field(spool: Spool, grippers: list[bool], field: Field) -> Mapping[str, np.ndarray]:
    rows = (row for block in spool.dimensions() for row in block)
    found = [_of_value(row, is_gripper=one, is_wide=field.is_wide) for row, one in zip(rows, grippers, strict=True)]
    return {name: np.array([one[name] for one in found]).reshape(field.shape) for name in NAMES}


def _of_value(values: np.ndarray, *, is_gripper: bool, is_wide: bool) -> dict[str, float]:
    """Quantiles are numpy's default, linear kind. What is not finite does not count."""
    finite = values[np.isfinite(values)]
    values = finite if len(finite) else np.zeros(1)
    least, q01, q99, most = np.quantile(values, [0, 0.01, 0.99, 1]).tolist()
    mean, std = float(values.mean()), float(values.std())
    low, high, spread = q01, q99, std
    if most - least <= (0 if is_wide else _ROUNDING * max(abs(least), abs(most))):
        low, high, spread = mean - 1, mean + 1, 1
    elif covers_too_little(q99 - q01, most - least, is_gripper) or _stays_far_away(values, q01, q99):
        low, high, spread = least, most, max(std, (most - least) / (2 * _FAR))
    return dict(zip(NAMES, (mean, std, least, most, q01, q99, low, high, spread, len(finite)), strict=True))


def _stays_far_away(values: np.ndarray, low: float, high: float) -> bool:
    """Tells a gripper that nothing names from a glitch: its far values mostly have such a neighbour in time."""
    is_far = np.abs(values - (high + low) / 2) > _FAR * (high - low) / 2
    return bool(is_far.any() and 2 * np.count_nonzero(is_far[1:] & is_far[:-1]) > np.count_nonzero(is_far))
