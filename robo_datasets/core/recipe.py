"""Recipes such as `o.pose[0:6] zeros(1) inv(a.gripper)`: terms that are joined side by side.

Every function raises ValueError with a message for the recipe's author.
"""

import difflib
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from robo_datasets.core.captions import decode_codes, holds_codes
from robo_datasets.core.operations import BY_CONSTANTS, LOOKING_AHEAD, OPERATIONS
from robo_datasets.core.precision import holds_exactly
from robo_datasets.io.limits import MAX_ADDED_VALUES

_PREFIXES = {"o": "observation/", "a": "action/", "s": ""}
_CONSTANTS = {"zeros": 0, "ones": 1}
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")
_MOST_CALLS = 32  # in one term
_POSE = re.compile(r"tf\(\s*/?([^\s,()\[\]]+)\s*,\s*/?([^\s,()\[\]]+)\s*\)")


def frames_of(name: str) -> tuple[str, str] | None:
    """The two coordinate frames in `tf(base,tip)`, a field that a bag makes when a profile asks for it."""
    found = _POSE.fullmatch(name)
    return (found[1], found[2]) if found else None


def meanings(name: str) -> list[str]:
    """The fields that `o.K`, `a`, `a.K`, `s.K`, a path, or the bare name of an observation may stand for."""
    prefix, _, rest = name.partition(".")
    paths = [_PREFIXES[prefix] + rest] if prefix in _PREFIXES and rest else []
    paths += ["action"] if name == "a" else [name, f"observation/{name}"]
    paths += [path.replace("observations", "observation", 1) for path in paths if path.startswith("observations")]
    return [key for path in paths for key in (path, path.replace(".", "/"))]


def resolve(name: str, keys: Collection[str]) -> str:
    paths = meanings(name)
    if found := next((path for path in paths if path in keys), None):
        return found
    if frames_of(name):
        raise ValueError(f"there is no field {name}: only a bag has a tree of coordinate frames")
    close = difflib.get_close_matches(paths[0], keys, n=1)
    hint = f"did you mean {close[0]}?" if close else f"there are {', '.join(keys) or 'none'}"
    raise ValueError(f"there is no field {paths[0]}; {hint}")


@dataclass(frozen=True)
class Term:
    name: str  # a field, `zeros`, `ones` or a number; or with `arguments`, an operation
    part: tuple[int | None, int | None] = (None, None)  # which of a field's values
    picks: tuple[str | int, ...] = ()  # the same, by the names or the places of its axes
    arguments: tuple["Term", ...] = ()
    constant_width: int = 0

    @classmethod
    def parse(cls, text: str) -> "Term":
        if text.count("(") > _MOST_CALLS:
            raise ValueError(f"a term has more than {_MOST_CALLS} operations")
        if (pose := _POSE.match(text := text.strip())) and text[pose.end() :][:1] in ("", "["):
            return replace(cls.parse(f"tf{text[pose.end() :]}"), name=f"tf({pose[1]},{pose[2]})")
        if call := re.fullmatch(r"(\w+)\((.*)\)", text):
            return cls._call(call[1], call[2].strip())
        found = re.fullmatch(r"([^\[\]()]+)(?:\[(?:(-?[0-9]+)?:(-?[0-9]+)?|(-?[0-9]+)|([^\[\]:]+))\])?", text)
        if not found:
            raise ValueError(f"{text!r} is not a term; expected a field such as o.state, o.state[0:6] or o.state[x,y]")
        if found[5]:
            picks = (pick.strip().strip("'\"") for pick in found[5].split(","))
            return cls(found[1], picks=tuple(int(one) if re.fullmatch(r"-?[0-9]+", one) else one for one in picks))
        start, stop, only = (None if bound is None else int(bound) for bound in found.groups()[1:4])
        return cls(found[1], (start, stop) if only is None else (only, only + 1 or None))

    @classmethod
    def _call(cls, name: str, text: str) -> "Term":
        if name in _CONSTANTS and re.fullmatch(r"[1-9][0-9]{0,3}", text):
            return cls(name, constant_width=int(text))
        if name not in (*OPERATIONS, "text"):
            known = ", ".join(["zeros(n), ones(n), tf(base,tip)", *OPERATIONS, "text"])
            raise ValueError(f"{name}({text}) is unknown; there are {known}")
        if name in BY_CONSTANTS:
            return cls._by_constants(name, text)
        if name != "sub":
            return cls(name, arguments=(cls.parse(text),))
        if len(sides := _split(text, ",")) != 2:
            raise ValueError(f"sub({text}) needs two terms with a comma between, such as sub(a, o.state)")
        if any(_NUMBER.fullmatch(side.strip()) for side in sides):
            raise ValueError(f"sub({text}) is for two arrays; a constant is added, as in add(a, -0.5)")
        return cls(name, arguments=tuple(map(cls.parse, sides)))

    @classmethod
    def _by_constants(cls, name: str, text: str) -> "Term":
        series, *numbers = [one.strip() for one in _split(text, ",")] or [""]
        if not numbers or not all(map(_NUMBER.fullmatch, numbers)) or _NUMBER.fullmatch(series):
            raise ValueError(
                f"{name}({text}) needs a term, and then one number or one for each dimension, such as {name}(a[0:3], "
                "0.001)"
            )
        if name != "add" and not all(map(float, numbers)):
            raise ValueError(f"{name}({text}) has a 0; zeros(n) gives zeros")
        return cls(name, arguments=(cls.parse(series), *(cls(one, constant_width=1) for one in numbers)))

    def constants_for(self, width: int) -> list[float]:
        """The constants of `mul`, `div` or `add`, one for each of `width` dimensions."""
        numbers = [float(one.name) for one in self.arguments[1:]]
        if len(numbers) not in (1, width):
            raise ValueError(
                f"{self.name}() has {len(numbers)} numbers for {width} dimensions; give one, or one for each"
            )
        return numbers * (width // len(numbers))

    def leaves(self) -> Iterator["Term"]:
        """The fields and constants that it is made of."""
        if not self.arguments:
            yield self
        for argument in self.arguments[:1] if self.name in BY_CONSTANTS else self.arguments:
            yield from argument.leaves()

    def with_leaves(self, change: Callable[["Term"], "Term"]) -> "Term":
        """A copy in which `change` has replaced each field. Constants stay as they are."""
        if self.arguments:
            return replace(self, arguments=tuple(one.with_leaves(change) for one in self.arguments))
        return self if self.constant_width else change(self)

    @property
    def operations(self) -> set[str]:
        return {self.name}.union(*(one.operations for one in self.arguments)) if self.arguments else set()

    @property
    def is_difference(self) -> bool:
        return not self.operations.isdisjoint(("diff", "sub"))

    @property
    def steps_ahead(self) -> int:
        """How many steps at the end of an episode it has no value for."""
        if not self.arguments:
            return 0
        return (self.name in LOOKING_AHEAD) + max(one.steps_ahead for one in self.arguments)

    def numbers(self, columns: Mapping[str, np.ndarray], length: int) -> np.ndarray:
        if self.constant_width:
            return np.full((length, self.constant_width), _CONSTANTS[self.name], np.float64)
        if self.arguments and self.name in BY_CONSTANTS:
            values = self.arguments[0].numbers(columns, length)
            return OPERATIONS[self.name](values, np.array(self.constants_for(values.shape[1])))
        if self.arguments and self.name != "text":
            return OPERATIONS[self.name](*(one.numbers(columns, length) for one in self.arguments))
        field = next(self.leaves()).name
        column = columns[resolve(field, columns)]
        if column.dtype == object or self.arguments:
            raise ValueError(f"{field} gives text, where numbers are needed")
        flat = column.reshape(length, -1)
        # Whole numbers stay so, since float64 cannot hold nanoseconds since 1970, nor then their differences.
        return flat[:, self.places(flat.shape[1])].astype(np.int64 if column.dtype.kind in "iu" else np.float64)

    def places(self, width: int) -> list[int]:
        """The indices that it takes of a field of this width. Names among its `picks` must be resolved first."""
        places = [int(pick) for pick in self.picks] or list(range(width))[slice(*self.part)]
        # Python would quietly give fewer values, and every later one would move to the wrong axis.
        is_past_the_end = any(abs(bound or 0) > width for bound in self.part)
        if not places or is_past_the_end or not all(-width <= place < width for place in places):
            bounds = ":".join("" if bound is None else str(bound) for bound in self.part)
            given = ",".join(map(str, self.picks)) or bounds
            raise ValueError(f"{self.name} has {width} dimension{'s' * (width != 1)}, which [{given}] does not fit")
        return places

    def texts(self, columns: Mapping[str, np.ndarray]) -> np.ndarray:
        field = next(self.leaves()).name
        column = columns[resolve(field, columns)]
        if self.operations == {"text"} and holds_codes(column):
            return decode_codes(column)
        if self.operations or column.dtype != object or column.size != len(column):
            raise ValueError(f"{field} is not one text per step; for character codes, write text({field})")
        return column.ravel()


Recipe = tuple[Term, ...]


def _split(text: str, separators: str) -> list[str]:
    """Splits the text at the separators that are outside brackets."""
    parts, depth = [""], 0
    for character in text:
        depth += (character in "([") - (character in ")]")
        if depth <= 0 and character in separators:
            parts.append("")
        else:
            parts[-1] += character
    return [part for part in parts if part.strip()]


def parse_recipe(recipe: str | Sequence[str]) -> Recipe:
    """Terms are separated by spaces or commas, or given as a list, which allows both in a name."""
    texts = recipe
    if isinstance(recipe, str):
        texts = _split(re.sub(r" ?([(\[:]) ?| ?([)\]])", r"\1\2", " ".join(recipe.split())), " ,")
    if not texts:
        raise ValueError("the expression is empty")
    return tuple(map(Term.parse, texts))


def leaves_of(recipe: Recipe) -> list[Term]:
    return [leaf for term in recipe for leaf in term.leaves()]


def evaluate(recipe: Recipe, columns: Mapping[str, np.ndarray], length: int) -> np.ndarray:
    parts = [term.numbers(columns, length) for term in recipe]
    values = np.concatenate(parts, axis=1)
    for term, part in zip(recipe, parts, strict=True):
        if part.dtype != values.dtype and not holds_exactly(values.dtype.name, part):
            raise ValueError(
                f"{next(term.leaves()).name} has integers too large to share a vector with floats; make it a column "
                "of its own"
            )
    return values


def require_bounded_width(recipes: Iterable[Recipe], widths: Mapping[str, int]) -> None:
    """Refuses recipes that make too many dimensions, without evaluating them. `widths` has each field's width."""
    leaves = [leaf for recipe in recipes for leaf in leaves_of(recipe)]
    keys = {name: resolve(name, widths) for name in dict.fromkeys(one.name for one in leaves if not one.constant_width)}
    made = sum(
        one.constant_width or len(one.picks) or len(range(widths[keys[one.name]])[slice(*one.part)]) for one in leaves
    )
    if made > (limit := sum(widths[key] for key in set(keys.values())) + MAX_ADDED_VALUES):
        raise ValueError(
            f"its expressions have {made:,} dimensions; the limit is {limit:,}, which is {MAX_ADDED_VALUES:,} more "
            "than their fields have. Take out constants or repeated terms"
        )


def fields_in(recipe: Recipe) -> list[str]:
    """The names by which it takes fields."""
    return [leaf.name for leaf in leaves_of(recipe) if not leaf.constant_width]
