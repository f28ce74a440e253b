"""What became of every source episode."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

from robo_datasets.errors import ConversionError

if TYPE_CHECKING:
    from robo_datasets.io.storage.paths import AnyPath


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
        reused: Episodes that an earlier run had converted. With `append`, also those whose recordings are gone.
        steps: Steps in the result.
        filtered: Episodes left out, by reason.
        failed: Episodes that could not be converted. One that an earlier run converted stays in the result.
        warnings: Episodes in which something was filled in, changed or left out, by what. A warning about the whole
            job, such as an option that does nothing, has the count 0.
        side_files: Source episodes that `annotations` and `keep_ranges` `matched` and left `unmatched`.
        removed: The sources that left the result in this run.
        splits: Episodes in each split of the result.
        fps: The frame rate of the result, if it is known.
        replaced: Sources whose names other recordings have taken in this run. Their episodes left the result too.
        renumbered: Episodes that this run gave another number.
        set_aside: Converted episodes that are not in the result, and are kept until `prune`.
    """

    folder: "AnyPath"
    written: int = 0
    reused: int = 0
    steps: int = 0
    filtered: Counter[str] = field(default_factory=Counter)
    failed: list[Failure] = field(default_factory=list)
    warnings: Counter[str] = field(default_factory=Counter)
    side_files: dict[str, dict[str, int]] = field(default_factory=dict)
    removed: list[str] = field(default_factory=list)
    splits: dict[str, int] = field(default_factory=dict)
    fps: float | None = None
    replaced: list[str] = field(default_factory=list)
    renumbered: int = 0
    set_aside: int = 0

    def as_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        counts = {"written": self.written, "reused": self.reused, "steps": self.steps}
        result = {"removed": self.removed, "splits": self.splits, "fps": self.fps}
        changes = {"replaced": self.replaced, "renumbered": self.renumbered, "set_aside": self.set_aside}
        whole = counts | self.exceptions() | {"warnings": dict(sorted(self.warnings.items()))} | result
        return whole | {name: value for name, value in changes.items() if value}

    def exceptions(self) -> dict[str, Any]:
        """The part that is about single episodes, and the same however often the job was run."""
        return {
            "filtered": dict(sorted(self.filtered.items())),
            "failed": [asdict(failure) for failure in self.failed],
            "warnings": {warning: count for warning, count in sorted(self.warnings.items()) if count},
        } | ({"side_files": self.side_files} if self.side_files else {})


class NothingToWrite(ConversionError):
    """Every episode was filtered or failed."""

    def __init__(self, message: str, summary: Summary) -> None:
        super().__init__(message)
        self.summary = summary
