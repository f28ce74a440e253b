"""A fault or a suspicion, as both commands report it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Problem:
    """Something that is wrong, or looks it.

    Attributes:
        episode: The episode or file, or empty for the whole dataset.
        field: The column, camera or key, or empty.
        message: What is wrong, with the value found and the value expected.
    """

    episode: str
    field: str
    message: str

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.episode, self.field, self.message)))


class Problems(list[Problem]):
    def add(self, episode: object, field: str, message: str) -> None:
        self.append(Problem(str(episode), field, message))

    def expect(self, episode: object, field: str, found: Any, expected: Any, what: str = "") -> bool:
        if found != expected:
            self.add(episode, field, f"{what}{what and ' '}is {found!r:.200}; expected {expected!r:.200}")
        return bool(found == expected)

    @contextmanager
    def reading(self, episode: object, field: str = "") -> Iterator[None]:
        """A file that a reader chokes on is a finding, and no reason to stop."""
        try:
            yield
        except Exception as error:
            self.add(episode, field, cause_of(error))


def cause_of(error: Exception) -> str:
    text = " ".join(str(getattr(error, "message", None) or error).split())
    is_ours = type(error).__module__.startswith("robo_datasets")
    return text if is_ours else f"cannot be read ({type(error).__name__}: {text})"
