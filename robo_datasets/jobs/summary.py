"""What became of every source episode."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

from robo_datasets.errors import ConversionError

if TYPE_CHECKING:
    from robo_datasets.storage.paths import AnyPath


@dataclass(frozen=True)
class Failure:
    """An episode that could not be converted: its file, relative to the input, and the cause."""

    source: str
    reason: str


@dataclass
class Summary:
    """`written`, `reused`, `filtered` and `failed` count episodes, and add up to the source's.

    Attributes:
        folder: Where the result is: a `pathlib.Path`, or for a bucket an object whose `str` is its URL.
        written: Episodes converted by this run.
        reused: Episodes that an earlier run had converted.
        steps: Steps in the result.
        filtered: Episodes left out, by reason.
        failed: Episodes that could not be converted.
        warnings: Episodes in which something was filled in, changed or left out, by what.
        side_files: Source episodes that `annotations` and `keep_ranges` `matched` and left `unmatched`.
    """

    folder: "AnyPath"
    written: int = 0
    reused: int = 0
    steps: int = 0
    filtered: Counter[str] = field(default_factory=Counter)
    failed: list[Failure] = field(default_factory=list)
    warnings: Counter[str] = field(default_factory=Counter)
    side_files: dict[str, dict[str, int]] = field(default_factory=dict)

    def as_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {"written": self.written, "reused": self.reused, "steps": self.steps} | self.exceptions()

    def exceptions(self) -> dict[str, Any]:
        """The part that is the same however often the job was run."""
        return {
            "filtered": dict(sorted(self.filtered.items())),
            "failed": [asdict(failure) for failure in self.failed],
            "warnings": dict(sorted(self.warnings.items())),
        } | ({"side_files": self.side_files} if self.side_files else {})


class NothingToWrite(ConversionError):
    """Every episode was filtered or failed."""

    def __init__(self, message: str, summary: Summary) -> None:
        super().__init__(message)
        self.summary = summary
