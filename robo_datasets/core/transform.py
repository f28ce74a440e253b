"""A step between a source and its output."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from robo_datasets.core.episode import Episode
from robo_datasets.core.info import Info
from robo_datasets.errors import Filtered


class Transform(ABC):
    """A frozen dataclass, from an episode to none, one or several. Its fields are its fingerprint."""

    @property
    def is_active(self) -> bool:
        """False for one that changes no episode."""
        return True

    @abstractmethod
    def __call__(self, episode: Episode) -> Iterator[Episode]:
        """Raises `Filtered`, with the reason, to leave the episode out."""

    def bound_to(self, info: Info) -> "Transform":
        """Itself, with what it must know of the dataset that it is applied to. Refuses one that it does not suit."""
        return self

    def info_after(self, info: Info) -> Info:
        """What it does to the rate and the fields."""
        return info

    def notes(self) -> list[str]:
        """Lines that tell the user what it will do."""
        return []

    def salt(self) -> dict[str, object]:
        """Whatever it makes of the fields that keeps a job from using an earlier release's pieces."""
        return {}

    def side_files(self) -> dict[str, object]:
        """The stamps of the files that it reads, by the option that names them. It counts what each `matched`."""
        return {}

    def over(self, episodes: Iterable[Episode]) -> Iterator[Episode]:
        """Applies it to the parts of one recording, which is filtered only if all of them are."""
        left_out, is_any_kept = [], False
        for episode in episodes:
            try:
                for result in self(episode):
                    is_any_kept = True
                    yield result
            except Filtered as reason:
                left_out.append((episode.warnings, reason))
        if left_out and not is_any_kept:
            raise left_out[0][1]
        for warnings, why in left_out:
            warnings.add(f"a part left out: {why}")


@dataclass(frozen=True)
class Unchanged(Transform):
    """Stands for a rule that is switched off."""

    @property
    def is_active(self) -> bool:
        return False

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        yield episode


def apply_all(transforms: Iterable[Transform], episodes: Iterable[Episode]) -> Iterator[Episode]:
    for transform in transforms:
        episodes = transform.over(episodes)
    return iter(episodes)
