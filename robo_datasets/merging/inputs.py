"""One input of a merge: its name, and its episodes under the common names."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from robo_datasets.core.cameras import ChooseCameras
from robo_datasets.core.dataset import Dataset
from robo_datasets.core.episode import Episode, short_name
from robo_datasets.core.fields import Fields, are_complete, fields_of
from robo_datasets.core.info import Info
from robo_datasets.core.source import Entry
from robo_datasets.core.survey import common_fields, further_optional, misfit, sample
from robo_datasets.core.transform import Bound, Settled, Transform
from robo_datasets.errors import ConversionError, UnlikeMost
from robo_datasets.rlds.folder import is_version
from robo_datasets.transforms.apply_profile import split_at_profile


def names_of(places: Sequence[str]) -> list[str]:
    """The shortest ends of the paths that tell the inputs apart."""

    def end(place: str, further: int) -> str:
        folders = place.strip("/").split("/")
        if len(folders) > 2 and is_version(folders[-1]):
            folders = folders[: -2 if folders[-2] == "default" else -1]
        return "/".join(folders[-1 - further :])

    names = []
    for place in places:
        others = [other for other in places if other != place]
        ends = (end(place, n) for n in range(place.count("/") + 1) if all(end(place, n) != end(o, n) for o in others))
        names.append(next(ends, place.strip("/")))
    seen: Counter[str] = Counter()
    for position, name in enumerate(names):
        seen[name] += 1
        names[position] = name if seen[name] == 1 else f"{name} ({seen[name]})"
    return names


def split_name(path: str, names: Iterable[str]) -> tuple[str, str]:
    """Splits a merge's episode id or file into its input's name and the id or file within that input."""
    name = max((name for name in names if path.startswith(f"{name}/")), key=len)
    return name, path.removeprefix(f"{name}/")


def under_common_names(dataset: Dataset, cameras: Sequence[str], entries: Sequence[Entry]) -> Dataset:
    """The input under its profile's names. Fields that it does not declare are found in a sample of `entries`."""
    first: list[Transform] = [ChooseCameras(tuple(cameras), may_lack=True)]
    if not (is_declared := are_complete(dataset.source.info().fields)):
        first.insert(0, Settled(_usual_fields(replace(dataset, steps=()), entries)))
    head, _, tail = split_at_profile(replace(dataset, steps=(*first, *dataset.steps)))
    if not (is_declared and are_complete(head.info.fields)):
        head = head.then(_Conforming(_usual_fields(head, entries)))
    return head.then(*tail)


def _usual_fields(dataset: Dataset, entries: Sequence[Entry]) -> Fields:
    readings = list(sample(dataset, entries))
    if not (episodes := [reading.value for reading in readings if reading.value is not None]):
        cause = f" ({readings[0].entry.id}: {readings[0].cause or readings[0].filtered})" if readings else ""
        raise ConversionError(f"no episode of {dataset.source.info().place} can be merged{cause}; leave that input out")
    jpegs = {key for one in episodes for key, camera in one.cameras.items() if camera.encoding == "jpeg"}
    common = common_fields(list(map(fields_of, episodes)), dataset.info.is_optional)
    return {key: replace(one, encoding="jpeg") if key in jpegs else one for key, one in common.items()}


@dataclass(frozen=True, repr=False)
class _Conforming(Settled):
    """Fails an episode that is unlike the usual ones of its input, as a survey would."""

    info: Info | None = None

    def bind(self, info: Info) -> Bound:
        return replace(self, info=info), super().bind(info)[1]

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        assert self.info
        found, usual = (
            fields_of(episode),
            {key: replace(one.narrowed(), encoding="") for key, one in self.fields.items()},
        )
        if problem := misfit(found, usual, self.info.is_optional):
            raise UnlikeMost(problem)
        for key in further_optional(found, usual, self.info.is_optional):
            episode.warnings.add(f"{short_name(key)} left out: most episodes lack it")
        yield episode
