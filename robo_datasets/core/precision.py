"""Which series may be rounded to float32, and which must keep their type, as times since 1970 must."""

import numpy as np

_SHARE_OF_A_STEP = 0.01  # that rounding may take of a value's mean change from step to step
_NEGLIGIBLE = 1e-4  # an error so small harms no measured value, and float32 stays within it up to 2,048
_STEP_OF_A_CONSTANT = 0.1


def _errors_and_changes(column: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Each value's largest error in float32, and its changes at each step. None if float32 holds all exactly."""
    if column.dtype.kind not in "fiu" or column.dtype == np.float32 or column.dtype.itemsize < 4:
        return None
    values = column.reshape(len(column), -1)
    with np.errstate(all="ignore"):
        rounded = values.astype(np.float32).astype(values.dtype)
        errors = np.nan_to_num(np.maximum(rounded, values) - np.minimum(rounded, values)).max(axis=0, initial=0)
        changes = np.diff(values.astype(np.int64) if values.dtype.kind == "u" else values, axis=0)
    return (errors, np.nan_to_num(changes)) if errors.any() else None


def _is_large_beside(changes: np.ndarray, errors: np.ndarray) -> np.ndarray:
    mean_change = np.abs(changes).sum(axis=0, dtype=np.float64) / np.maximum(1, np.count_nonzero(changes, axis=0))
    return np.asarray(errors > _SHARE_OF_A_STEP * np.where(mean_change > 0, mean_change, _STEP_OF_A_CONSTANT))


def is_harmed_by_float32(column: np.ndarray) -> bool:
    """Whether rounding would surely falsify it. A simulated joint at rest changes by less than float32 resolves too."""
    if not (found := _errors_and_changes(column)):
        return False
    errors, changes = found
    return bool((_is_large_beside(changes, errors) & (errors > _NEGLIGIBLE)).any())


def is_wide(column: np.ndarray) -> bool:
    """Whether a series must keep its type: float32 would harm it, or would hide a steady rise, however fine."""
    if not (found := _errors_and_changes(column)):
        return False
    errors, changes = found
    is_steady = len(changes) > 1 and (np.ptp(changes, axis=0) < np.abs(changes).min(axis=0))
    return bool((_is_large_beside(changes, errors) & ((errors > _NEGLIGIBLE) | is_steady)).any())


def holds_exactly(dtype: str, column: np.ndarray) -> bool:
    with np.errstate(all="ignore"):
        return np.array_equal(column.astype(dtype).astype(column.dtype), column, equal_nan=column.dtype.kind == "f")
