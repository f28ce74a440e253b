"""What the names of series say: a camera's short name, a term, and which are times."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Protocol

_SAYING_NOTHING = re.compile(
    r"obs|observations?|vision|data|(rgb_)?images?|rgb|colou?rs?|image_(raw|rect\w*|color)|compressed", re.IGNORECASE
)
_UNIT = r"(?:[_ ]?[(\[]|_)(s|secs?|seconds|ms|us|ns)[)\]]?"
_TIME = re.compile(
    rf"(?:t|ts|(?:.*[_ .%])?(?:times?|(?:time_?)?stamps?))(?:{_UNIT})?|.*[(\[](?:s|sec|ms)[)\]]", re.IGNORECASE
)


def camera_names(paths: Sequence[str], fillers: Collection[str] = ()) -> dict[str, str]:
    """Each path by a short name, such as `wrist` for `observations/images/wrist`. `fillers` are dropped too."""

    def short(path: str) -> str:
        parts = path.split("/")
        telling = [part for part in parts if not (_SAYING_NOTHING.fullmatch(part) or part.lower() in fillers)]
        return "_".join(telling or parts[-1:])

    names: dict[str, str] = {}
    uses = Counter(map(short, paths))
    for path in paths:
        name = short(path) if uses[short(path)] == 1 else path.replace("/", "_")
        while name in names:
            name += "_"
        names[name] = path
    return names


def term(path: str) -> str:
    """The term by which a recipe names this path."""
    return "s." + (path if "." in path else path.replace("/", "."))


class _HasWidths(Protocol):
    def width(self, path: str, /) -> int: ...


def vector(role: str, series: _HasWidths, parts: Mapping[str, str | Sequence[str]]) -> dict[str, Any]:
    """A shipped profile's keys for a role.

    `parts` has the names of each series' values, or a word to number. Names of another width are left out.
    """
    names: list[str] = []
    for path, axes in parts.items():
        width = series.width(path)
        names += axes if not isinstance(axes, str) else [axes] if width == 1 else [f"{axes}_{n}" for n in range(width)]
    fits = len(names) == sum(map(series.width, parts))
    return {role: list(map(term, parts))} | ({f"{role}_names": names} if fits else {})


def are_numbered(names: Collection[str]) -> bool:
    """Whether they differ only in a number at the end, as `demo_0` and `demo_1` do."""
    return all(name[-1].isdigit() for name in names) and len({name.rstrip("0123456789") for name in names}) == 1


def is_time(path: str) -> bool:
    return _TIME.fullmatch(path.rpartition("/")[2]) is not None


def unit_of_time(name: str) -> str | None:
    """The unit at the end of a name, as in `t_ms` or `Time (ms)`."""
    found = re.search(f"{_UNIT}$", name, re.IGNORECASE)
    return found[1] if found else None


def by_folders(paths: Sequence[str], among: Collection[str]) -> list[str]:
    """Shortens a list of paths: `FOLDER/*` stands for several that are all of their folder."""

    def folders(path: str) -> list[str]:
        return [path[: slash.end()] for slash in re.finditer("/", path)]

    def name(path: str) -> str:
        return next((f"{one}*" for one in folders(path) if members[one] > 1 and one not in mixed), path)

    members = Counter(folder for path in among for folder in folders(path))
    mixed = {folder for path in set(among).difference(paths) for folder in folders(f"{path}/")}
    return list(dict.fromkeys(map(name, paths)))
