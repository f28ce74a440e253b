"""Finds the fields that a source's episodes share, before any picture is encoded."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace

from robo_datasets.episode import Episode
from robo_datasets.jobs.convert import Converter, Kept
from robo_datasets.jobs.staging import Stage, Written
from robo_datasets.jobs.tasks import failure
from robo_datasets.layout import ANY, Field, Fields, common_fields, disagreement, fields_of
from robo_datasets.source import Entry, Source


def needs_survey(declared: Fields | None) -> bool:
    return declared is None or any(ANY in field.shape for field in declared.values())


@dataclass(frozen=True)
class Survey:
    """Stands in for a target's `convert`, and writes nothing."""

    source: Source

    def __call__(self, episode: Episode, stage: Stage) -> Iterator[Written]:
        kept = next(self.source.curate(episode))
        yield stage.written(len(kept), fields=json.dumps({key: astuple(one) for key, one in fields_of(kept).items()}))


def _parsed(text: str) -> Fields:
    return {key: Field(dtype, tuple(shape), *rest) for key, (dtype, shape, *rest) in json.loads(text).items()}


def agree(source: Source, surveyed: list[Kept], converter: Converter) -> tuple[Fields, list[Entry]]:
    """The common fields and the episodes that fit them. The others fail."""
    found = [kept.receipt.episodes[0].facts["fields"] for kept in surveyed]
    counts = Counter(found)
    kinds = {text: _parsed(text) for text in counts}
    common = common_fields(list(kinds.values()), source.is_optional, list(counts.values()))
    problems = {text: disagreement(fields, common, source.is_optional) for text, fields in kinds.items()}
    fitting = []
    for kept, text in zip(surveyed, found, strict=True):
        if problem := problems[text]:
            converter.left_out.append((kept.entry, failure(source, kept.entry, problem)))
        else:
            fitting.append(kept.entry)
    return with_found_shapes(source.declared_fields(), common), fitting


def with_found_shapes(declared: Fields | None, found: Fields) -> Fields:
    """The declared fields, which know their own types best, with the sizes that they leave open."""
    return (
        {key: replace(field, shape=found.get(key, field).shape) for key, field in declared.items()}
        if declared
        else found
    )
