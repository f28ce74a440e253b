"""What is done to BridgeData by default, by the builder and by every export: nothing that is not asked for."""

from typing import NamedTuple

from robo_datasets.core.transform import Transform
from robo_datasets.options import InputOptions
from robo_datasets.transforms.language import language_filter
from robo_datasets.transforms.success import success_filter


class Rules(NamedTuple):
    """In the order in which they apply."""

    require_success: Transform
    require_language: Transform


def rules_for(options: InputOptions) -> Rules:
    return Rules(success_filter(options), language_filter(options))
