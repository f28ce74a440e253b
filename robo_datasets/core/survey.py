"""What the episodes of a dataset have in common: the one vote on their fields, and the samples that it is taken on."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

from robo_datasets.core.dataset import Dataset, Reading
from robo_datasets.core.episode import Episode, short_name
from robo_datasets.core.facts import Fact
from robo_datasets.core.fields import Field, Fields
from robo_datasets.core.source import Entry

T = TypeVar("T")

VOTERS, MOST_TRIED = 5, 64  # the size of a sample, and how many episodes are tried for it
VOTERS_BEYOND_LIMIT = 32  # so that the majority is not that of the first few episodes


def spread(items: Sequence[T]) -> Iterator[T]:
    """All the items, in an order whose first `VOTERS` come from all over the input."""
    stride = max(1, len(items) // VOTERS)
    return (item for start in range(stride) for item in items[start::stride])


def sample(dataset: Dataset, entries: Sequence[Entry] | None = None) -> Iterator[Reading[Episode]]:
    """Reads episodes from all over the input, in this process, until `VOTERS` have come through all steps."""
    if entries is None:
        is_stream = dataset.source.format.is_stream
        dataset, listing = (dataset, dataset.source.entries()) if is_stream else dataset.unedited_listing()
        wanted = (entry for entry in listing if not dataset.selection.reason_to_skip(entry))
        entries = list(islice(wanted, VOTERS if is_stream else None))
    kept = 0
    for entry in islice(spread(entries), MOST_TRIED):
        for reading in dataset.read([entry], lambda episode: next(dataset.transformed(episode))):
            yield reading
            kept += reading.value is not None
        if kept == VOTERS:
            return


def sampled_episodes(dataset: Dataset) -> Iterator[Episode]:
    """The episodes of a `sample` that have come through all steps."""
    return (reading.value for reading in sample(dataset) if reading.value is not None)


def usual_fact(found: Sequence[Fact[T]]) -> Fact[T]:
    """What most episodes say. It is unknown if more than half say nothing."""
    known = list(filter(None, found))
    if not known or 2 * len(known) < len(found):
        return Fact()
    value = Counter(one.value for one in known).most_common(1)[0][0]
    return next(one for one in known if one.value == value)


def common_fields(found: Sequence[Fields], is_optional: Callable[[str], bool]) -> dict[str, Field]:
    """What most episodes have, plus the optional fields that any of those has. A field is wide if it is so in any."""

    def required(fields: Fields) -> tuple[tuple[str, Field], ...]:
        return tuple((key, one.narrowed()) for key, one in fields.items() if not is_optional(key))

    # Episodes that have the same fields usually share one object, which is then looked at once.
    distinct, episodes = {id(fields): fields for fields in found}, Counter(map(id, found))
    kinds: Counter[object] = Counter()
    for identity, fields in distinct.items():
        kinds[required(fields)] += episodes[identity]
    usual = kinds.most_common(1)[0][0]
    votes: Counter[tuple[str, Field]] = Counter()
    wide: set[str] = set()
    for identity, fields in distinct.items():
        if required(fields) == usual:
            votes.update({(key, one.narrowed()): episodes[identity] for key, one in fields.items()})
            wide.update(key for key, one in fields.items() if one.is_wide)
    common: dict[str, Field] = {}
    for (key, kind), _ in votes.most_common():
        common.setdefault(key, kind.widened() if key in wide else kind)
    return dict(sorted(common.items()))


def disagreement(found: Fields, common: Fields, is_optional: Callable[[str], bool]) -> str | None:
    """Why an episode does not fit the others, and the way out."""
    problems, remedies = [], {}
    for key in sorted(found.keys() | common.keys()):
        own, usual = found.get(key), common.get(key)
        if (own and own.narrowed()) == (usual and usual.narrowed()) or (own is None and is_optional(key)):
            continue
        if own and usual:
            problems.append(f"{short_name(key)} is {own} where most episodes have {usual}")
        else:
            problems.append(f"{'has' if own else 'lacks'} {short_name(key)}, unlike most episodes")
        if (own or common[key]).is_camera:
            remedies["--resize HxW" if own and usual else "--cameras with the cameras that all have"] = True
    if not problems:
        return None
    ways = [f"pass {remedy}" for remedy in remedies] + ["convert such files on their own with --include"]
    return f"{'; '.join(problems)}. To keep it, {', or '.join(ways)}"


def vote(groups: Sequence[Sequence[Fields]], limit: int | None, is_optional: Callable[[str], bool]) -> Fields:
    """What most episodes have, but no optional field that only those beyond the limit of their group have."""
    common = common_fields([fields for group in groups for fields in group], is_optional)
    if limit is None:
        return common
    fitting = [[fields for fields in group if not disagreement(fields, common, is_optional)] for group in groups]
    taken = [fields for group in fitting for fields in group[:limit]]
    return common_fields(taken, is_optional) if taken else common


def further_optional(found: Fields, common: Fields, is_optional: Callable[[str], bool]) -> list[str]:
    """Fields that an episode may lack, and that this one has although the dataset does not."""
    return sorted(key for key in found.keys() - common.keys() if is_optional(key))


def misfit(found: Fields, common: Fields, is_optional: Callable[[str], bool]) -> str | None:
    further = further_optional(found, common, is_optional)
    return disagreement({key: one for key, one in found.items() if key not in further}, common, is_optional)
