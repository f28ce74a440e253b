"""Loads `out.npy` without running what its pickle asks for.

NumPy's own constructors are stood in for too: given a forged dtype or buffer, they read arbitrary memory.
"""

import math
import pickle
import re
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from robo_datasets.errors import BadEpisode


class _Dtype:
    """Plain numbers, text and objects only; the pickled state may set the byte order and nothing else."""

    def __init__(self, code: str, *_: object) -> None:
        if not re.fullmatch(r"[biufSUO][0-9]{0,7}", code):
            raise pickle.UnpicklingError(f"it holds an array of type {code!r}")
        self.dtype = np.dtype("O" if code[0] == "O" else code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        if state[1] == ">":
            self.dtype = self.dtype.newbyteorder(">")


class _Array(np.ndarray):
    def __setstate__(self, state: Any) -> None:
        version, shape, kind, is_fortran, data = state
        dtype = np.dtype(kind.dtype)
        expected = math.prod(shape) * (1 if dtype.hasobject else dtype.itemsize)
        if self.size or not isinstance(data, list if dtype.hasobject else bytes) or len(data) != expected:
            raise pickle.UnpicklingError(f"an array of shape {shape} does not match its data")
        super().__setstate__((version, shape, dtype, is_fortran, data))


def _empty_array(*_: object) -> _Array:
    return _Array(0, np.uint8)


def _scalar(kind: _Dtype, data: bytes) -> Any:
    return np.frombuffer(data, kind.dtype, count=1)[0] if data else kind.dtype.type()


class _Unpickler(pickle._Unpickler):
    """The Python one: the C one fills a table as long as the highest memo index, so five bytes can ask for 60 GB."""

    # Without the opcode that fills a buffer of any size before reading it. NumPy's files never use it.
    dispatch = {code: load for code, load in pickle._Unpickler.dispatch.items() if code != pickle.BYTEARRAY8[0]}  # noqa: RUF012
    # A frame only invites a reader to read ahead, which the file does already. Heeding it doubles the cost.
    dispatch[pickle.FRAME[0]] = lambda unpickler: unpickler.read(8)  # type: ignore[attr-defined]

    def find_class(self, module: str, name: str) -> Any:
        # A new function each time, because a pickle can set attributes on whatever it is given.
        match module.replace("._core.", ".core."), name:
            case "numpy", "ndarray":
                return None  # only ever passed to `_reconstruct`
            case "numpy", "dtype":
                return lambda *arguments: _Dtype(*arguments)
            case "numpy.core.multiarray", "_reconstruct":
                return lambda *arguments: _empty_array(*arguments)
            case "numpy.core.multiarray", "scalar":
                return lambda *arguments: _scalar(*arguments)
        raise BadEpisode(
            f"its pickle asks for {module}.{name}; expected only NumPy arrays, lists, dictionaries and text. "
            "It was not run. If you trust the file, save it again with plain values"
        )


def count_trajectories(file: IO[bytes]) -> int:
    """Reads the header alone, and leaves the file at the pickle."""
    try:
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, _, dtype = read_header(file)
    except OSError:
        raise
    except Exception as error:  # the header is Python syntax, and fails in as many ways
        raise BadEpisode(f"is not a NumPy file ({error}). Copy it again, or --exclude it") from None
    if len(shape) != 1 or shape[0] < 0 or (shape[0] and dtype.kind != "O"):
        raise BadEpisode(f"holds {dtype} of shape {shape}; expected a list of trajectories")
    return int(shape[0])


def load_trajectories(file: IO[bytes]) -> list[Any]:
    count = count_trajectories(file)
    try:
        trajectories = _Unpickler(file).load()
    except (BadEpisode, OSError):
        raise
    except Exception as error:  # so can a damaged pickle
        cause = str(error) or type(error).__name__
        raise BadEpisode(f"is cut short or damaged ({cause}). Copy it again, or --exclude it") from None
    if not isinstance(trajectories, np.ndarray) or trajectories.shape != (count,):
        raise BadEpisode(f"does not hold the {count} trajectories that its header announces")
    return list(trajectories)
