"""What a sample does with each field, by its key."""

import re
from functools import cache

from robo_datasets.transforms.profiles.fitting import ACTION_FIELDS, STATE_FIELDS

ACTION_IS_PAD, OBSERVATION_IS_PAD = "action_is_pad", "observation_is_pad"
TASK, EPISODE, STEP, DATASET = "task", "episode", "step", "dataset"
MASK = "_mask"  # follows a field's key


@cache
def is_observation(key: str) -> bool:
    """Whether a series is an observation. Every camera is one, whatever its key."""
    return key in STATE_FIELDS or re.match(r"obs(ervations?)?($|[/.])", key) is not None


def is_action(key: str) -> bool:
    """Such as `action`, `action/world_vector`, `action_dict/joint_position` and `base_action`."""
    words = re.split(r"[_.]", key.partition("/")[0])
    return not (is_observation(key) or key == ACTION_IS_PAD or set(ACTION_FIELDS).isdisjoint(words))


def is_trained_on(key: str) -> bool:
    """Whether it is a state or an action for certain, and so must be finite."""
    return key in STATE_FIELDS or key.partition("/")[0] in ACTION_FIELDS


def key_in_sample(key: str) -> str:
    """A field gives way to the keys that every sample has."""
    return f"raw/{key}" if key in (ACTION_IS_PAD, OBSERVATION_IS_PAD, TASK, EPISODE, STEP, DATASET) else key
