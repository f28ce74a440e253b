"""In what the inputs of a merge differ: what must be settled first, and what the user need only know."""

from collections.abc import Callable, Iterator, Mapping

from robo_datasets.core.captions import TASK
from robo_datasets.core.episode import short_name
from robo_datasets.core.facts import ABSOLUTE, RELATIVE
from robo_datasets.core.fields import TEXT, Field
from robo_datasets.core.info import Info
from robo_datasets.errors import SeveralCauses
from robo_datasets.transforms.spaces.joining import ENDS, FORM, LAYOUT, MODE, UNIT
from robo_datasets.transforms.spaces.joining import differences as space_differences
from robo_datasets.transforms.spaces.vectors import WORDS, Spaces, key_of

Inputs = Mapping[str, Info]  # by name

_WAYS_TO_ONE_SPACE = {
    LAYOUT: "a --profile FILE that takes the same components of each, in one order",
    UNIT: "--to-si",
    MODE: "--to-actions delta (or absolute, or hand_delta)",
    FORM: "--to-rotation euler (or another rotation format)",
    ENDS: "--to-gripper 1_open (or 0_open)",
}


def _by_value(inputs: Inputs, value_of: Callable[[Info], object]) -> str | None:
    """Such as "30 in a and b, 10 in c", if they differ. None is no value."""
    names: dict[str, list[str]] = {}
    for name, info in inputs.items():
        if (value := value_of(info)) is not None:
            names.setdefault(str(value), []).append(name)
    return ", ".join(f"{value} in {' and '.join(some)}" for value, some in names.items()) if len(names) > 1 else None


def _field(info: Info, key: str) -> Field | None:
    return (info.fields or {}).get(key)


def _keys(inputs: Inputs) -> list[str]:
    """The keys to compare. RLDS's conventional fields are left out, unless an input has them as features of its own."""
    keys = [key for info in inputs.values() for key in info.fields or {} if key in info.labels]
    return [key for key in dict.fromkeys(keys) if key != TASK]


def require_alike(inputs: Inputs, *, is_renamed: bool) -> None:
    of_spaces = dict(_of_spaces(inputs))
    of_actions = [] if MODE in of_spaces else _of_actions(inputs)
    of_fields = [*_of_presence(inputs, is_renamed), *_of_forms(inputs, are_rotations_named=FORM in of_spaces)]
    if differences := [*_of_rate(inputs), *of_actions, *of_spaces.values(), *of_fields]:
        raise SeveralCauses(
            f"{' + '.join(inputs)} cannot be merged as they are:", *(f"  - {one}" for one in differences)
        )


def _of_rate(inputs: Inputs) -> Iterator[str]:
    if rates := _by_value(inputs, lambda info: f"{info.fps:g} fps" if info.fps else "unknown"):
        if all(known := [info.fps for info in inputs.values()]):
            lowest = min(filter(None, known))
            stuck = [
                name for name, info in inputs.items() if info.facts.actions.value == RELATIVE and info.fps != lowest
            ]
            but = f" (with a --profile that replaces the relative actions of {' and '.join(stuck)})" if stuck else ""
            yield (
                f"The frame rate is {rates}: pass --resample {lowest:g}{but}, or --fps if all were recorded at one rate"
            )
        else:
            yield f"The frame rate is {rates}: pass --fps, which is for all inputs"


def _of_actions(inputs: Inputs) -> Iterator[str]:
    """An unknown kind is refused only beside relative actions. Beside absolute ones, the merge's kind is unknown."""
    kinds = {info.facts.actions.value for info in inputs.values()}
    if RELATIVE in kinds and (found := _by_value(inputs, lambda info: info.facts.actions.value or "unknown")):
        way_out = (
            "a --profile FILE that makes one kind of all" if ABSOLUTE in kinds else "--actions relative if all are"
        )
        yield f"The actions are {found}: pass {way_out}"


def _of_spaces(inputs: Inputs) -> Iterator[tuple[str, str]]:
    """Yields a subject and a message for each edit that would remove some differences between the spaces."""
    found: dict[str, list[str]] = {}
    for name, word in WORDS.items():
        for subject, parts in space_differences({one: Spaces.of(info).by_name()[name] for one, info in inputs.items()}):
            listed = ", ".join(f"({part}) in {one}" for one, part in parts.items())
            found.setdefault(subject, []).append(f"the {word} has {listed}")
    for subject, way in _WAYS_TO_ONE_SPACE.items():
        if subject in found:
            yield subject, f"The {subject} differs: {'; '.join(found[subject])}: pass {way}"


def _of_presence(inputs: Inputs, is_renamed: bool) -> Iterator[str]:
    is_camera = {key: one.is_camera for info in inputs.values() for key, one in (info.fields or {}).items()}
    holders = {key: [name for name, info in inputs.items() if _field(info, key)] for key in _keys(inputs)}
    for of_cameras, what in ((True, "cameras"), (False, "series")):
        shown = {short_name(key) if of_cameras else key: key for key in holders if is_camera[key] == of_cameras}
        odd = {name: holders[key] for name, key in shown.items() if len(holders[key]) < len(inputs)}
        if not odd:
            continue
        ways = ["--rename OLD=NEW"] if len(set(map(tuple, odd.values()))) > 1 else []
        ways.append(f"--drop-fields {','.join(odd)}")
        if of_cameras and (common := [name for name in shown if name not in odd]) and not is_renamed:
            ways.append(f"--cameras {','.join(common)}")
        by_holders: dict[str, list[str]] = {}
        for name, some in odd.items():
            by_holders.setdefault(" and ".join(some), []).append(name)
        places = "; ".join(f"{', '.join(names)} only in {some}" for some, names in by_holders.items())
        yield f"The {what} differ ({places}): pass {' or '.join(ways)}"


def _form(field: Field | None) -> str | None:
    """Numbers of any type can be joined, and one number with a vector of one."""
    if field is None:
        return None
    if field.is_camera or field.dtype == TEXT:
        return str(field)
    return f"{'x'.join(map(str, field.shape or (1,)))} wide"


def _of_forms(inputs: Inputs, *, are_rotations_named: bool) -> Iterator[str]:
    """Where the rotations' forms differ, so do the widths and the order of the names, until that is settled."""
    vectors = {key_of(name, info) for name in WORDS for info in inputs.values()} if are_rotations_named else set()
    for key in (key for key in _keys(inputs) if key not in vectors):
        holders = {name: info for name, info in inputs.items() if _field(info, key)}
        yield from _of_form(key, holders) or _of_meaning(key, holders)


def _of_form(key: str, inputs: Inputs) -> list[str]:
    if not (forms := _by_value(inputs, lambda info: _form(_field(info, key)))):
        return []
    fields = [one for info in inputs.values() if (one := _field(info, key))]
    name = short_name(key) if fields[0].is_camera else key
    if all(one.is_camera for one in fields) and len({(one.shape[2], one.dtype) for one in fields}) == 1:
        way = f"--resize {'x'.join(map(str, min(one.shape[:2] for one in fields)))}"
    elif key in ("action", "observation/state"):
        way = "a --profile FILE that takes the same dimensions of each"
    else:
        way = f"--drop-fields {name}"
    return [f"{name} is {forms}: pass {way}"]


def _of_meaning(key: str, inputs: Inputs) -> Iterator[str]:
    """The differences in the unit and the order of dimensions of a field that has one shape in all inputs."""
    if units := _by_value(inputs, lambda info: (info.fields or {})[key].unit):
        yield f"The unit of {short_name(key)} is {units}: pass --drop-fields {short_name(key)}"
    orders = {tuple(axes): name for name, axes in _axes(key, inputs).items()}
    if len(set(map(frozenset, orders))) < len(orders):
        listed = ", ".join(f"[{', '.join(order)}] in {name}" for order, name in orders.items())
        yield f"The dimensions of {key} are in another order, {listed}: pass a --profile FILE that takes x[name,name]"


def _axes(key: str, inputs: Inputs) -> dict[str, list[str]]:
    """The names of a series' dimensions, by each input that names them."""
    series = {name: info for name, info in inputs.items() if (one := _field(info, key)) and not one.is_camera}
    named = {name: info.labels[key].axis_names for name, info in series.items() if key in info.labels}
    return {name: axes for name, axes in named.items() if axes}


def doubts(inputs: Inputs) -> Iterator[str]:
    if robots := _by_value(inputs, lambda info: info.facts.robot.value):
        yield f"the robot is {robots}"
    for key in _keys(inputs):
        named = _axes(key, inputs)
        first = next(iter(named), "")
        if others := [name for name, axes in named.items() if axes != named[first]]:
            yield (
                f"the dimensions of {key} have other names in {' and '.join(others)} than in {first}, whose names are "
                "used: check that they mean the same"
            )
