"""What is done to AgileX recordings by default, by the builder and by every export."""

from dataclasses import dataclass

from robo_datasets.core.transform import Transform, Unchanged
from robo_datasets.options import InputOptions
from robo_datasets.transforms.language import language_filter
from robo_datasets.transforms.motion import USUAL_THRESHOLD, TrimToFirstMotion
from robo_datasets.transforms.rules import RequireFinite, Rules
from robo_datasets.transforms.success import success_filter


@dataclass(frozen=True, repr=False)
class AgilexRules(Rules):
    require_finite: Transform
    trim_to_first_motion: Transform
    require_success: Transform
    require_language: Transform


def rules_for(options: InputOptions, _as_builder: bool) -> AgilexRules:
    """The trim's default threshold is that of RDT's script, and is not measured from the data."""
    threshold = USUAL_THRESHOLD if options.motion_threshold is None else options.motion_threshold
    trim = Unchanged() if options.no_trim else TrimToFirstMotion("observation/qpos", threshold)
    finite = RequireFinite({"action": "action", "observation/qpos": "observations/qpos"})
    return AgilexRules(finite, trim, success_filter(options), language_filter(options))
