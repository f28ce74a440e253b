"""Recipes such as `o.pose[0:6] zeros(1) inv(a.gripper)`: terms that are joined side by side.

Every function raises ValueError with a message for the recipe's author.
"""

import difflib
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from robo_datasets.core.captions import decode_codes
from robo_datasets.transforms.profiles.operations import OPERATIONS

_PREFIXES = {"o": "observation/", "a": "action/", "s": ""}
_CONSTANTS = {"zeros": 0, "ones": 1}


def resolve(name: str, keys: Collection[str]) -> str:
    """The field that `o.K`, `a`, `a.K`, `s.K`, a path, or the bare name of an observation stands for."""
    prefix, _, rest = name.partition(".")
    paths = [_PREFIXES[prefix] + rest] if prefix in _PREFIXES and rest else []
    paths += ["action"] if name == "a" else [name, f"observation/{name}"]
    for path in paths:
        for key in (path, path.replace(".", "/")):
            if key in keys:
                return key
    close = difflib.get_close_matches(paths[0], keys, n=1)
    hint = f"did you mean {close[0]}?" if close else f"there are {', '.join(keys) or 'none'}"
    raise ValueError(f"there is no field {paths[0]}; {hint}")


@dataclass(frozen=True)
class Term:
    name: str  # a field, or `zeros` or `ones`
    part: tuple[int | None, int | None] = (None, None)  # which of its values
    operations: tuple[str, ...] = ()  # innermost first
    constant_width: int = 0

    @classmethod
    def parse(cls, text: str) -> "Term":
        operations: list[str] = []
        while call := re.fullmatch(r"(\w+)\((.*)\)", text := text.strip()):
            name, text = call.groups()
            if name in _CONSTANTS and re.fullmatch(r"[1-9][0-9]{0,3}", text):
                return cls(name, operations=tuple(operations), constant_width=int(text))
            if name not in (*OPERATIONS, "text"):
                raise ValueError(
                    f"{name}({text}) is unknown; there are zeros(n), ones(n), {', '.join(OPERATIONS)}, text"
                )
            operations.insert(0, name)
        found = re.fullmatch(r"([^\[\]()]+)(?:\[(-?[0-9]+)?:(-?[0-9]+)?\]|\[(-?[0-9]+)\])?", text)
        if not found:
            raise ValueError(f"{text!r} is not a term; expected a field such as o.state, or o.state[0:6]")
        start, stop, only = (None if bound is None else int(bound) for bound in found.groups()[1:])
        return cls(found[1], (start, stop) if only is None else (only, only + 1 or None), tuple(operations))

    def numbers(self, columns: Mapping[str, np.ndarray], length: int) -> np.ndarray:
        if self.constant_width:
            values = np.full((length, self.constant_width), _CONSTANTS[self.name], np.float32)
        else:
            column = columns[resolve(self.name, columns)]
            if column.dtype == object or "text" in self.operations:
                raise ValueError(f"{self.name} gives text, where numbers are needed")
            flat = column.reshape(length, -1)
            values = flat[:, slice(*self.part)].astype(np.result_type(column, np.float32))
            # Python would quietly give fewer values, and every later one would move to the wrong axis.
            if not values.size or any(abs(bound or 0) > flat.shape[1] for bound in self.part):
                bounds = ":".join("" if bound is None else str(bound) for bound in self.part)
                raise ValueError(f"{self.name} has {flat.shape[1]} values, which [{bounds}] does not fit")
        for operation in self.operations:
            values = OPERATIONS[operation](values)
        return values

    def texts(self, columns: Mapping[str, np.ndarray]) -> np.ndarray:
        column = columns[resolve(self.name, columns)]
        if self.operations == ("text",) and column.dtype.kind in "iu" and column.ndim == 2:
            return decode_codes(column)
        if self.operations or column.dtype != object or column.size != len(column):
            raise ValueError(f"{self.name} is not one text a step; for character codes, write text({self.name})")
        return column.ravel()


Recipe = tuple[Term, ...]


def parse_recipe(recipe: str | Sequence[str]) -> Recipe:
    """Terms are separated by spaces or commas, or given as a list, which allows both in a name."""
    texts = (
        re.sub(r"\s*([(\[:])\s*|\s*([)\]])", r"\1\2", recipe).replace(",", " ").split()
        if isinstance(recipe, str)
        else recipe
    )
    if not texts:
        raise ValueError("the recipe is empty")
    return tuple(map(Term.parse, texts))


def evaluate(recipe: Recipe, columns: Mapping[str, np.ndarray], length: int) -> np.ndarray:
    return np.concatenate([term.numbers(columns, length) for term in recipe], axis=1)
