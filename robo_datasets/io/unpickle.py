"""Loads a pickle without running what it asks for.

NumPy's own constructors are stood in for too: given a forged dtype or buffer, they read arbitrary memory.
"""

import datetime
import math
import os
import pickle
import re
from collections.abc import Callable
from typing import IO, Any

import numpy as np

from robo_datasets.errors import BadEpisode

_COPIES = 4  # how often a pickle's own bytes may be copied; text becomes bytes, and those an array


class _Dtype:
    """Plain numbers, text and objects only; the pickled state may set the byte order and nothing else."""

    def __init__(self, code: str, *_: object) -> None:
        if not re.fullmatch(r"[biufSUO][0-9]{0,7}", code):
            raise BadEpisode(f"holds a pickle with an array of type {code!r:.20}. Save it again with plain numbers")
        self.dtype = np.dtype("O" if code[0] == "O" else code)


def _bytes(data: bytes | str = b"", encoding: str = "latin1") -> bytes:
    """Python 2 and protocol 2 store bytes as Latin-1 text."""
    if not isinstance(data, bytes | str) or encoding not in ("latin1", "latin-1"):
        raise pickle.UnpicklingError("its bytes are not stored as Python stores them")
    return data.encode("latin1") if isinstance(data, str) else data


def _fill(array: np.ndarray, state: tuple[Any, ...]) -> None:
    version, shape, kind, is_fortran, data = state
    dtype, data = np.dtype(kind.dtype), _bytes(data) if isinstance(data, str) else data
    expected = math.prod(map(int, shape)) * (1 if dtype.hasobject else dtype.itemsize or 1)
    if array.size or not isinstance(data, list if dtype.hasobject else bytes) or len(data) != expected:
        raise pickle.UnpicklingError(f"an array of shape {shape} does not match its data")
    array.__setstate__((version, shape, dtype, is_fortran, data))


def _from_buffer(data: bytes, kind: _Dtype, shape: Any, order: Any, axes: Any = None) -> np.ndarray:
    values = np.frombuffer(_bytes(data), kind.dtype)
    return values.reshape(shape, order=order) if axes is None else values.reshape(shape).transpose(axes)


def _scalar(kind: _Dtype, data: bytes | str) -> Any:
    return np.frombuffer(_bytes(data), kind.dtype, count=1)[0] if data else kind.dtype.type()


def _collection(items: Any = (), *_: object) -> list[Any]:
    if not isinstance(items, list | tuple):
        raise pickle.UnpicklingError("a collection does not hold a list")
    return list(items)


def _datetime(state: Any, *zone: Any) -> datetime.datetime:
    return datetime.datetime(_bytes(state), *zone)  # type: ignore[arg-type]


# None stands for a class that is only ever named: as the kind of an array, or as the default of a `defaultdict`.
_STAND_INS: dict[str, Callable[..., Any] | None] = {
    "numpy.ndarray": None,
    "numpy.dtype": _Dtype,
    "numpy.core.multiarray._reconstruct": lambda *_: np.empty(0, np.uint8),
    "numpy.core.multiarray.scalar": _scalar,
    "numpy.core.numeric._frombuffer": _from_buffer,
    "_codecs.encode": _bytes,
    "builtins.bytes": _bytes,
    "builtins.bytearray": _bytes,
    "builtins.set": lambda items=(): set(_collection(items)),
    "builtins.frozenset": lambda items=(): frozenset(_collection(items)),
    **{f"builtins.{name}": None for name in ("list", "dict", "int", "long", "float", "bool", "str", "unicode")},
    "collections.OrderedDict": lambda pairs=(): dict(_collection(pairs)),
    "collections.defaultdict": lambda *_: {},
    "collections.deque": _collection,
    "datetime.datetime": _datetime,
    "datetime.date": datetime.date,
    "datetime.timedelta": datetime.timedelta,
    "datetime.timezone": datetime.timezone,
}


def _counted(width: int, convert: Callable[[bytes], Any]) -> Callable[[Any], None]:
    """Loads a value whose length comes first. Python's own loaders ask for that much memory before they read."""

    def load(unpickler: Any) -> None:
        size = int.from_bytes(unpickler.read(width), "little")
        if size > unpickler.size or len(data := unpickler.read(size)) < size:
            raise pickle.UnpicklingError(f"it ends within a value of {size} bytes")
        unpickler.append(convert(data))

    return load


def _text(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")


class _Unpickler(pickle._Unpickler):
    """The Python one: the C one fills a table as long as the highest memo index, so five bytes can ask for 60 GB."""

    stack: list[Any]
    memo: dict[int, Any]

    def __init__(self, file: IO[bytes], size: int) -> None:
        super().__init__(file, encoding="latin1")
        self.size, self._may_copy = size, _COPIES * size

    def _count_copies(self, arguments: tuple[Any, ...]) -> None:
        """A few bytes can name a large value again and again, and have it copied each time."""
        self._may_copy -= sum(len(one) for one in arguments if isinstance(one, bytes | str | list | tuple))
        if self._may_copy < 0:
            raise pickle.UnpicklingError("it asks for far more memory than its size")

    def _build(self) -> None:
        state, target = self.stack.pop(), self.stack[-1]
        if isinstance(target, np.ndarray):
            self._count_copies(state[-1:])
            _fill(target, state)
        elif not isinstance(target, _Dtype):
            raise pickle.UnpicklingError(f"it sets attributes of a {type(target).__name__}")
        elif state[1] == ">":
            target.dtype = target.dtype.newbyteorder(">")

    dispatch: dict[int, Callable[[Any], Any]] = pickle._Unpickler.dispatch | {  # type: ignore[misc]
        pickle.BUILD[0]: _build,
        # A frame only invites a reader to read ahead, which the file does already. Heeding it doubles the cost.
        pickle.FRAME[0]: lambda unpickler: unpickler.read(8),
        pickle.BINBYTES[0]: _counted(4, bytes),
        pickle.BINBYTES8[0]: _counted(8, bytes),
        pickle.BYTEARRAY8[0]: _counted(8, bytes),
        pickle.BINSTRING[0]: _counted(4, lambda data: data.decode("latin1")),
        pickle.BINUNICODE[0]: _counted(4, _text),
        pickle.BINUNICODE8[0]: _counted(8, _text),
        pickle.LONG4[0]: _counted(4, lambda data: int.from_bytes(data, "little", signed=True)),
    }
    del dispatch[pickle.READONLY_BUFFER[0]]  # it could expose an array's memory, and no file needs it

    def find_class(self, module: str, name: str) -> Any:
        known_as = f"{module}.{name}".replace("._core.", ".core.").replace("__builtin__.", "builtins.")
        if known_as not in _STAND_INS:
            raise BadEpisode(
                f"holds a pickle that asks for {module:.100}.{name:.100}; expected only NumPy arrays, lists, "
                "dictionaries and text. It was not run. If you trust the file, save it again with plain values"
            )
        if (make := _STAND_INS[known_as]) is None:
            return None

        # The pickle gets a function and never a class, of which it could make an instance unchecked.
        def stand_in(*arguments: Any) -> Any:
            self._count_copies(arguments)
            return make(*arguments)

        return stand_in


def load_pickle(file: IO[bytes], size: int | None = None) -> Any:
    """Loads the next pickle, and leaves the file at its end. `size` is the file's, where the caller knows it."""
    if size is None:
        start, size = file.tell(), file.seek(0, os.SEEK_END)
        file.seek(start)
    unpickler = _Unpickler(file, size)
    try:
        return unpickler.load()
    except (BadEpisode, OSError):
        raise
    except Exception as error:  # a damaged pickle fails in many ways
        cause = str(error) or type(error).__name__
        raise BadEpisode(f"is cut short or damaged ({cause:.200}). Copy it again, or --exclude it") from None
    finally:
        unpickler.memo.clear()  # its stand-ins refer to the unpickler, a circle that would keep every picture alive
