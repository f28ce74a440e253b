"""In what the inputs of a merge differ: what must be settled first, and what the user need only know."""

from collections.abc import Callable, Iterator, Mapping

from robo_datasets.core.captions import TASK
from robo_datasets.core.conventions import STEP_FIELDS
from robo_datasets.core.episode import short_name
from robo_datasets.core.fields import TEXT, Field
from robo_datasets.core.info import Info
from robo_datasets.errors import ConversionError

Inputs = Mapping[str, Info]  # by name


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
    """Without those that RLDS has a convention for, unless an input has them as features of its own."""
    keys = [key for info in inputs.values() for key in info.fields or {} if key in info.labels]
    return [key for key in dict.fromkeys(keys) if key != TASK]


def require_alike(inputs: Inputs) -> None:
    if differences := [*_of_rate(inputs), *_of_presence(inputs), *_of_forms(inputs)]:
        listed = " ".join(f"({number}) {one}." for number, one in enumerate(differences, 1))
        raise ConversionError(f"{' and '.join(inputs)} cannot be merged as they are. {listed}")


def _of_rate(inputs: Inputs) -> Iterator[str]:
    if rates := _by_value(inputs, lambda info: f"{info.fps:g} fps" if info.fps else "unknown"):
        if all(known := [info.fps for info in inputs.values()]):
            lowest = min(filter(None, known))
            yield f"The rate is {rates}: pass --resample {lowest:g}, or --fps if all were recorded at one rate"
        else:
            yield f"The rate is {rates}: pass --fps, which is for all inputs"


def _of_presence(inputs: Inputs) -> Iterator[str]:
    is_camera = {key: one.is_camera for info in inputs.values() for key, one in (info.fields or {}).items()}
    holders = {key: [name for name, info in inputs.items() if _field(info, key)] for key in _keys(inputs)}
    for of_cameras, what in ((True, "camera"), (False, "series")):
        shown = {short_name(key) if of_cameras else key: key for key in holders if is_camera[key] == of_cameras}
        odd = {name: holders[key] for name, key in shown.items() if len(holders[key]) < len(inputs)}
        if not odd:
            continue
        ways = ["--rename OLD=NEW"] if len(set(map(tuple, odd.values()))) > 1 else []
        ways.append(f"--drop-fields {','.join(odd)}")
        is_renamed = any(info.options.rename for info in inputs.values())
        if of_cameras and (common := [name for name in shown if name not in odd]) and not is_renamed:
            ways.append(f"--cameras {','.join(common)}")
        places = "; ".join(f"{name} is only in {' and '.join(some)}" for name, some in odd.items())
        yield f"The {what} {places}: pass {' or '.join(ways)}"


def _form(field: Field | None) -> str | None:
    """Numbers of any type can be joined, and one number with a vector of one."""
    if field is None:
        return None
    if field.is_camera or field.dtype == TEXT:
        return str(field)
    return f"{'x'.join(map(str, field.shape or (1,)))} wide"


def _of_forms(inputs: Inputs) -> Iterator[str]:
    for key in _keys(inputs):
        fields = [one for info in inputs.values() if (one := _field(info, key))]
        name = short_name(key) if fields[0].is_camera else key
        if forms := _by_value(inputs, lambda info, key=key: _form(_field(info, key))):  # type: ignore[misc]
            if all(one.is_camera for one in fields) and len({(one.shape[2], one.dtype) for one in fields}) == 1:
                yield f"{name} is {forms}: pass --resize {'x'.join(map(str, min(one.shape[:2] for one in fields)))}"
            else:
                way = "" if fields[0].is_camera else "a --profile FILE that takes the same values of each, or "
                yield f"{name} is {forms}: pass {way}--drop-fields {name}"
            continue
        labels = {input_: info.labels[key] for input_, info in inputs.items() if key in info.labels}
        if len({label.depth_unit for label in labels.values()} - {None}) > 1:
            units = ", ".join(f"{label.depth_unit} in {input_}" for input_, label in labels.items())
            yield f"The unit of {name} is {units}: pass --drop-fields {name}"
        orders = {tuple(label.axis_names): input_ for input_, label in labels.items() if label.axis_names}
        if len(set(map(frozenset, orders))) < len(orders):
            listed = ", ".join(f"[{', '.join(order)}] in {input_}" for order, input_ in orders.items())
            yield f"The values of {name} are in another order, {listed}: pass a --profile FILE that takes x[name,name]"


def doubts(inputs: Inputs) -> Iterator[str]:
    if robots := _by_value(inputs, lambda info: info.robot_type):
        yield f"the robot is {robots}"
    kinds = {True: "relative", False: "absolute", None: None}
    if actions := _by_value(inputs, lambda info: kinds[info.relative_actions]):
        yield f"the actions are {actions}"
    for key in (key for key in _keys(inputs) if key not in STEP_FIELDS):
        named = {name: info.labels[key].axis_names for name, info in inputs.items() if key in info.labels}
        named = {name: axes for name, axes in named.items() if axes and not _field(inputs[name], key).is_camera}  # type: ignore[union-attr]
        if len(set(map(tuple, named.values()))) > 1:
            yield (
                f"the axes of {key} have other names in {' and '.join(list(named)[1:])} than in {next(iter(named))}, "
                "whose are taken: check that they mean the same"
            )
