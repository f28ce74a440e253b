"""What `verify` needs from an output format."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from robo_datasets.core.dataset import Dataset
from robo_datasets.core.episode import Episode
from robo_datasets.core.info import Info
from robo_datasets.core.problems import Problems
from robo_datasets.core.source import Entry, Source
from robo_datasets.jobs.target import Plan
from robo_datasets.options import LeRobotOptions


class FileCheck(NamedTuple):
    """A check that is sent to a worker. Whatever `run` raises is a problem of this file and field."""

    file: str
    field: str
    run: Callable[[Problems], None]


class Checker(ABC):
    """Checks a result of one format. `stored` reads that result back as episodes.

    Methods that take an episode run in the workers. They get what `noted` gives, and no table of all episodes.
    """

    checks_flags = True  # whether the first and the last step must be marked as such
    others_may_edit = False  # its own library changes it in place, so a file that differs from our record is no fault

    # `verify` sets these two.
    is_divided = False  # whether `--val-fraction` has divided the episodes
    cut_numbers: Collection[int] = ()  # the numbers of the input's episodes that are cut by hand

    def __init__(self, stored: Source) -> None:
        self.stored = stored

    def check_files(self, problems: Problems) -> list[FileCheck]:
        """Checks the files against each other, first of all. Returns the checks that read a large file through."""
        return []

    def noted(self, entry: Entry) -> Any:
        """What the result's metadata says of a stored episode."""
        return None

    def must_be_finite(self, key: str) -> bool:
        return True

    def check_episode(self, entry: Entry, noted: Any, episode: Episode, problems: Problems) -> Any:
        """Checks one episode that could be read. Returns what `check_whole` needs of it."""
        return None

    def looks_at(self, steps: int) -> Sequence[int]:
        """The frames that `check_episode` decodes of an episode of this length."""
        return ()

    def check_whole(self, seen: Sequence[Any], problems: Problems) -> None:  # noqa: B027
        """Checks the result as a whole. `seen` has what `check_episode` returned for each episode."""

    def statistics(self) -> Mapping[str, Mapping[str, Any]]:
        """The stored statistics, by split and field. Computing them from the episodes must give the same."""
        return {}

    @abstractmethod
    def plan(self, dataset: Dataset, settings: Mapping[str, Any], options: LeRobotOptions) -> Plan:
        """The plan by which the result was made. `options` serve if its `settings` are lost, and so are empty."""

    @abstractmethod
    def expected(self, info: Info, entry: Entry, episode: Episode) -> tuple[str, Episode]:
        """The name of a transformed episode in the result, and what reading it back should give."""

    @abstractmethod
    def name_of(self, entry: Entry, facts: Mapping[str, Any]) -> str:
        """The name that `expected` gives, worked out from a receipt."""

    def stored_names(self, entries: Sequence[Entry], problems: Problems) -> list[str | None]:
        """The name that `expected` gives, for each stored episode.

        `#0`, `#1` and so on if the result does not tell, and None for one that another program has added.
        """
        return [entry.id for entry in entries]

    def first_numbers(self) -> dict[str, int]:
        """The number that the first episode of each recording had in the input, by path, if the result tells."""
        return {}

    def comparable(self, entry: Entry, noted: Any, episode: Episode, expected: Episode) -> Episode:
        """A stored episode in the form of the expected one."""
        return episode

    def check_attachments(  # noqa: B027
        self, info: Info, attachments: Mapping[str, str], shelves: set[str], problems: Problems
    ) -> None:
        """Checks the result's attachments against the input's, in a format that has them as files."""
