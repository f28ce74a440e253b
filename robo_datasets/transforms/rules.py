"""A source's default steps, which come before every edit. A builder takes them by name."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields

from robo_datasets.core.episode import Episode, require_finite
from robo_datasets.core.info import Info
from robo_datasets.core.source import Source
from robo_datasets.core.transform import Bound, Spec, Transform, Unchanged, apply_all, bind_all
from robo_datasets.transforms.language import language_filter
from robo_datasets.transforms.success import success_filter


@dataclass(frozen=True, repr=False)
class Rules(Transform):
    """A subclass has a step in each field, in the order in which they apply."""

    def _by_name(self) -> dict[str, Transform]:
        return {one.name: getattr(self, one.name) for one in fields(self)}

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        return apply_all(self._by_name().values(), [episode])

    def bind(self, info: Info) -> Bound:
        bound, info = bind_all(self._by_name().values(), info)
        return type(self)(*bound), info

    def spec(self) -> Spec:
        return Spec.of(self._by_name().values())

    def __repr__(self) -> str:
        return ", ".join(filter(None, map(repr, self._by_name().values())))


@dataclass(frozen=True, repr=False)
class Filters(Rules):
    """The rules of a source that leaves out nothing unless it is asked to."""

    require_success: Transform
    require_language: Transform


@dataclass(frozen=True, repr=False)
class RequireFinite(Transform):
    """A rule, and not the reader's own check, so that such an episode can be looked at, and its NaN cut away by hand.

    Attributes:
        names: What its file calls each series, by key. Any other is checked by the outputs that use it.
    """

    names: Mapping[str, str]

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        require_finite({name: episode.columns[key] for key, name in self.names.items()})
        yield episode

    def __repr__(self) -> str:
        return ""


def rules_of(source: Source, *, as_builder: bool) -> Transform:
    if source.format.rules:
        return source.format.rules(source.options, as_builder)
    return Filters(success_filter(source.options), language_filter(source.options))


def around_rules(steps: Sequence[Transform]) -> tuple[Sequence[Transform], Transform, Sequence[Transform]]:
    """The steps before the rules, the rules, and the steps after them."""
    for place, step in enumerate(steps):
        if isinstance(step, Rules):
            return steps[:place], step, steps[place + 1 :]
    return (), Unchanged(), steps
