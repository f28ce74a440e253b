"""What became of each output of a pipeline file."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from robo_datasets.errors import ConversionError, SeveralCauses
from robo_datasets.jobs.summary import NothingToWrite, Summary

if TYPE_CHECKING:
    from robo_datasets.io.storage.paths import AnyPath


@dataclass(frozen=True)
class OutputResult:
    format: str
    folder: "AnyPath"
    outcome: Summary | ConversionError

    @property
    def has_failures(self) -> bool:
        return not isinstance(self.outcome, Summary) or bool(self.outcome.failed)

    def as_dict(self) -> dict[str, Any]:
        """What its own command prints for `--json`, after its format and its folder."""
        outcome, place = self.outcome, {"format": self.format, "path": str(self.folder)}
        if isinstance(outcome, Summary):
            return place | outcome.as_dict()
        return (
            place | (outcome.summary.as_dict() if isinstance(outcome, NothingToWrite) else {}) | {"error": str(outcome)}
        )


def as_dict(results: Sequence[OutputResult]) -> dict[str, Any]:
    """What `run --json` prints."""
    return {"outputs": [one.as_dict() for one in results]}


class SomeOutputsFailed(SeveralCauses):
    """Some outputs were refused once the work had begun. The others are up to date."""

    def __init__(self, results: Sequence[OutputResult]) -> None:
        errors = [one.outcome for one in results if isinstance(one.outcome, ConversionError)]
        done = [str(one.folder) for one in results if isinstance(one.outcome, Summary)]
        others = [f"The other outputs are up to date: {', '.join(done)}"] if done else []
        super().__init__(*(cause for error in errors for cause in error.args), *others)
        self.results = results
