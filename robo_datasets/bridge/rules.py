"""What is done to Bridge's trajectories by default, by the builder and by every export."""

from dataclasses import dataclass

from robo_datasets.core.transform import Transform
from robo_datasets.options import InputOptions
from robo_datasets.transforms.language import language_filter
from robo_datasets.transforms.rules import RequireFinite, Rules
from robo_datasets.transforms.success import success_filter


@dataclass(frozen=True, repr=False)
class BridgeRules(Rules):
    require_finite: Transform
    require_success: Transform
    require_language: Transform


def rules_for(action: str, state: str, options: InputOptions, _as_builder: bool) -> BridgeRules:
    """`action` and `state` are the names of these fields in the input's files, for error messages."""
    finite = RequireFinite({"action": action, "observation/state": state})
    return BridgeRules(finite, success_filter(options), language_filter(options))
