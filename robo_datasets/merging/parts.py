"""One input of a merge: its name, the flags that are for it, and its episodes under the common names."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from robo_datasets.core.dataset import Dataset
from robo_datasets.core.episode import Episode, short_name
from robo_datasets.core.fields import Fields, are_complete, common_fields, fields_of
from robo_datasets.core.info import Info
from robo_datasets.core.source import Entry
from robo_datasets.core.transform import Settled, Transform
from robo_datasets.errors import BadEpisode, ConversionError
from robo_datasets.jobs.survey import further_optional, misfit
from robo_datasets.options import HARMLESS_ELSEWHERE, SOURCES_OWN, InputOptions, changed_fields
from robo_datasets.rlds.folder import is_version
from robo_datasets.transforms.flags import reopened
from robo_datasets.transforms.pictures import ChooseCameras
from robo_datasets.transforms.profiles.edit import split_at_profile

# These choose among the episodes of all inputs. `cameras` may name some that only other inputs have.
OF_THE_WHOLE = ("split", "limit", "start_episode", "include", "exclude", "max_per_task", "val_fraction", "cameras")
_VOTERS, _MOST_TRIED = 5, 64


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
    """Of an id or a file of a merge: its input's name, and what it is called there."""
    name = max((name for name in names if path.startswith(f"{name}/")), key=len)
    return name, path.removeprefix(f"{name}/")


def with_flags(dataset: Dataset, options: InputOptions) -> Dataset:
    """As it is now, with those of the job's options that are for each input, and that it takes."""
    takes = (*dataset.source.takes, "motion_threshold") if options.trim else dataset.source.takes
    own = {
        name: value
        for name, value in changed_fields(options).items()
        if name not in OF_THE_WHOLE and (name in takes or name not in (*SOURCES_OWN, *HARMLESS_ELSEWHERE))
    }
    if dataset.source.applies_edits:  # a merge itself
        return replace(reopened(dataset, InputOptions(**own, cameras=options.cameras)), choices=(_OneOfSeveral(),))
    dataset = reopened(dataset, InputOptions(**own))
    return replace(dataset, choices=(_OneOfSeveral(), *dataset.choices, ChooseCameras(tuple(options.cameras))))


@dataclass(frozen=True)
class _OneOfSeveral(Transform):
    def __call__(self, episode: Episode) -> Iterator[Episode]:
        yield episode

    def info_after(self, info: Info) -> Info:
        return replace(info, is_one_of_several=True)


def under_common_names(dataset: Dataset, entries: Sequence[Entry]) -> Dataset:
    """With its profile, and with all its fields known: a few of `entries` show those that it does not declare."""
    is_declared = dataset.source.applies_edits or are_complete(dataset.source.info().fields)
    if not is_declared:
        as_recorded = _usual_fields(replace(dataset, choices=(), rules=(), edits=()), entries)
        dataset = replace(dataset, choices=(Settled(as_recorded), *dataset.choices))
    head, _, tail = split_at_profile(dataset)
    if not (is_declared and are_complete(head.info.fields)):
        head = head.then(_Conforming(_usual_fields(head, entries)))
    return head.then(*tail)


def _usual_fields(dataset: Dataset, entries: Sequence[Entry]) -> Fields:
    found: list[Fields] = []
    jpegs: set[str] = set()

    def look(episode: Episode) -> None:
        first = next(dataset.transformed(episode))
        found.append(fields_of(first))
        jpegs.update(key for key, camera in first.cameras.items() if camera.encoding == "jpeg")

    stride = max(1, len(entries) // _VOTERS)
    spread = (entry for start in range(stride) for entry in entries[start::stride])
    reasons = []
    for entry in islice(spread, _MOST_TRIED):
        reasons += [one.cause or one.filtered for one in dataset.read([entry], look)]
        if len(found) == _VOTERS:
            break
    if not found:
        cause = f" ({entries[0].id}: {reasons[0]})" if reasons else ""
        raise ConversionError(f"no episode of {dataset.source.info().place} can be merged{cause}; leave that input out")
    common = common_fields(found, dataset.info.is_optional)
    return {key: replace(one, encoding="jpeg") if key in jpegs else one for key, one in common.items()}


@dataclass(frozen=True, repr=False)
class _Conforming(Settled):
    """Fails an episode that is unlike the usual ones of its input, as a survey would."""

    info: Info | None = None

    def bound_to(self, info: Info) -> Transform:
        return replace(self, info=info)

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        assert self.info
        found, usual = fields_of(episode), {key: replace(one, encoding="") for key, one in self.fields.items()}
        if problem := misfit(found, usual, self.info.is_optional):
            raise BadEpisode(problem)
        for key in further_optional(found, usual, self.info.is_optional):
            episode.warnings.add(f"{short_name(key)} left out: most episodes lack it")
        yield episode
