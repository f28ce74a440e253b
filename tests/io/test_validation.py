from dataclasses import dataclass, field
from typing import Literal

import pytest
from pydantic import BaseModel, StrictInt

from robo_datasets import ConversionError
from robo_datasets.io.validation import validated


@dataclass(frozen=True)
class Range:
    start: StrictInt
    end: StrictInt

    def __post_init__(self):
        if self.end <= self.start:
            raise ValueError("it ends before it starts")


@dataclass(frozen=True)
class Record:
    name: str
    mark: Literal["drop", "keep"] | None = None
    ranges: list[Range] | None = None


@dataclass(frozen=True)
class AsDataclass:
    episodes: list[Record] = field(default_factory=list)


class AsModel(BaseModel):
    episodes: list[Record] = []


@pytest.mark.parametrize("kind", [AsDataclass, AsModel])
def test_right_data_becomes_the_type(kind):
    data = {"episodes": [{"name": "caf\udce9", "ranges": [{"start": 0, "end": 5}]}]}
    assert validated(kind, data, "f.json").episodes == [Record("caf\udce9", None, [Range(0, 5)])]


def with_range(**given):
    return {"episodes": [{"name": "a"}, {"name": "b", "ranges": [given]}]}


@pytest.mark.parametrize("kind", [AsDataclass, AsModel])
@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], " should be a mapping of keys to values, not a list"),
        ({"episode": []}, ": episode is an unknown key. Did you mean episodes?"),
        ({"episodes": 3}, ": episodes should be a list, not 3"),
        ({"episodes": [{}]}, ": episodes[0].name is missing"),
        ({"episodes": [{"name": "a", "mark": "x"}]}, ": episodes[0].mark should be 'drop' or 'keep', not 'x'"),
        (with_range(start=0, ends=1), ": episodes[1].ranges[0].ends is an unknown key. Did you mean end?"),
        (with_range(start=0, end=1, z=1), ": episodes[1].ranges[0].z is an unknown key. Choose from start, end"),
        (with_range(start=0, end=True), ": episodes[1].ranges[0].end should be a valid integer, not True"),
        (with_range(start=3, end=1), ": episodes[1].ranges[0] is wrong: it ends before it starts"),
    ],
)
def test_a_fault_is_named_with_its_place(kind, data, message):
    with pytest.raises(ConversionError) as raised:
        validated(kind, data, "f.json")
    assert str(raised.value) == "f.json" + message
