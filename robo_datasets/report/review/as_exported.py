"""A review shows its dataset as a LeRobot export compiles it, but refuses nothing."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from robo_datasets.core.dataset import Dataset
from robo_datasets.errors import ConversionError
from robo_datasets.pipeline import for_use
from robo_datasets.report.checks.views import Curves, View
from robo_datasets.transforms.apply_profile import ApplyProfile


def as_exported(dataset: Dataset) -> tuple[Dataset, ApplyProfile | None]:
    """If only an export adds the source's profile, that is returned apart, or every episode it misfits would fail."""
    with suppress(ConversionError):
        standard = for_use(dataset, is_standard=True)
        if len(profiles := _profiles_of(standard)) > len(_profiles_of(dataset)):
            others = tuple(one for one in standard.steps if one is not profiles[-1])
            return replace(standard, steps=others), profiles[-1]
    return dataset, None


def _profiles_of(dataset: Dataset) -> list[ApplyProfile]:
    return [step for step in dataset.steps if isinstance(step, ApplyProfile)]


@dataclass(frozen=True, kw_only=True)
class NamedView(View):
    """Calls the state and the action as the `recorded` view does, such as `qpos`, and as `inspect` does."""

    recorded: View

    @cached_property
    def state(self) -> Curves | None:
        return _named(super().state, self.recorded.state)

    @cached_property
    def action(self) -> Curves | None:
        return _named(super().action, self.recorded.action)


def _named(curves: Curves | None, recorded: Curves | None) -> Curves | None:
    return curves._replace(name=recorded.name) if curves and recorded else curves
