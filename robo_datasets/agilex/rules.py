"""What is done to AgileX recordings by default, by the builder and by every export."""

from typing import NamedTuple

from robo_datasets.core.transform import Transform, Unchanged
from robo_datasets.options import InputOptions
from robo_datasets.transforms.language import language_filter
from robo_datasets.transforms.motion import TrimToFirstMotion
from robo_datasets.transforms.success import success_filter


class Rules(NamedTuple):
    """In the order in which they apply."""

    trim_to_first_motion: Transform
    require_success: Transform
    require_language: Transform


def rules_for(options: InputOptions) -> Rules:
    trim = Unchanged() if options.no_trim else TrimToFirstMotion("observation/qpos", options.motion_threshold)
    return Rules(trim, success_filter(options), language_filter(options))
