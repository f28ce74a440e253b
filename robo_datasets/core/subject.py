"""What a mark knows its recording by, so that it finds that again under any name and with any options."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from robo_datasets.core.identity import COMMON, Content, short_digest
from robo_datasets.core.source import Entry, Leeway, input_name


@dataclass(frozen=True, kw_only=True)
class Subject:
    """A recording. Only `name` and `file` are known of one that cannot be read.

    Attributes:
        name: Its input's folder and its id there. That tells exact copies apart, and nothing else.
        steps: Its length before any trim or cut.
        identity: See `Content`, which also describes `fields`.
        file: A digest of its file's size and time of change, and of its place in that.
    """

    name: str
    steps: int = 0
    identity: str = ""
    fields: str = ""
    file: str = ""

    @classmethod
    def of(cls, entry: Entry, content: Content | None) -> "Subject":
        is_in_id = f"/{entry.id.partition('/')[0]}/" in f"/{entry.input}/"  # as in a merge
        name = entry.id if is_in_id or not entry.input else f"{input_name(entry.input)}/{entry.id}"
        unless_a_file = content.identity if content and not entry.size else ""  # a name alone must match nothing
        file = short_digest(entry.id.rpartition("/")[2], entry.item, entry.stamp[:2], unless_a_file)
        if content is None:
            return cls(name=name, file=file)
        return cls(name=name, steps=content.steps, identity=content.identity, fields=content.fields, file=file)

    @property
    def copy(self) -> tuple[str, str]:
        """A key that differs from that of every other recording, even of an exact copy."""
        return self.name, self.identity

    @cached_property
    def digests(self) -> dict[str, str]:
        """The digest of each field, by a digest of the field's key."""
        return {key: digest for key, _, digest in (one.partition(":") for one in self.fields.split())}

    def is_same(self, other: "Subject") -> bool:
        """Whether both are one recording. An identity covers the fields that `--cameras` and a profile chose.

        So two readings are also the same if they agree in the fields that both have. A profile may even choose the
        steps of a bag, and only its untouched file tells then.
        """
        if self.identity and self.identity == other.identity:
            return True
        shared = self.digests.keys() & other.digests.keys()
        if all(self.digests[key] == other.digests[key] for key in shared) and _tells(self, shared):
            return True
        if not (self.identity or other.identity) and self.name == other.name:
            return True  # neither can be read, so nothing is lost
        is_read_otherwise = self.steps != other.steps or self.digests.keys() != other.digests.keys()
        return bool(self.file) and self.file == other.file and (is_read_otherwise or not self.identity)

    def is_another_take(self, other: "Subject", leeway: Leeway) -> bool:
        """Whether their contents show two recordings. Both this and `is_same` may be false.

        Other steps give one recording other digests in the same fields, so those then show nothing.
        """
        shared = self.digests.keys() & other.digests.keys()
        agreeing = {key for key in shared if self.digests[key] == other.digests[key]}
        has_same_fields = self.digests.keys() == other.digests.keys()
        if leeway is Leeway.LAST_STEP and abs(self.steps - other.steps) == 1 and not has_same_fields:
            return False
        may_be_other_grid = self.steps != other.steps or self.file == other.file or _tells(self, agreeing)
        if leeway is Leeway.ALL_STEPS and may_be_other_grid:
            return False
        return agreeing != shared or (has_same_fields and self.identity != other.identity)


def _tells(subject: Subject, keys: set[str]) -> bool:
    """Whether two takes that agree in these fields must be one."""
    return any(not subject.digests[key].startswith(COMMON) for key in keys)


class SubjectIndex:
    """Finds the subjects that are the same as another, without a look at all."""

    def __init__(self, subjects: Sequence[Subject]) -> None:
        self._subjects = subjects
        self._by_label = defaultdict[str, list[int]](list)
        self._by_keys = defaultdict[frozenset[str], list[int]](list)
        self._by_digests: dict[tuple[frozenset[str], frozenset[str]], dict[tuple[str, ...], list[int]]] = {}
        for place, one in enumerate(subjects):
            self._by_keys[frozenset(one.digests)].append(place)
            for label in _labels(one):
                self._by_label[label].append(place)

    def same_as(self, other: Subject) -> list[int]:
        """The indices of the subjects that are the same as `other`, in order."""
        found = {place for label in _labels(other) for place in self._by_label.get(label, ())}
        for keys in self._by_keys:
            if _tells(other, shared := other.digests.keys() & keys):
                found.update(self._table(keys, frozenset(shared)).get(_digests_of(other, shared), ()))
        return [place for place in sorted(found) if self._subjects[place].is_same(other)]

    def _table(self, keys: frozenset[str], shared: frozenset[str]) -> dict[tuple[str, ...], list[int]]:
        """The subjects that have these keys, by their digests of the shared ones."""
        if (keys, shared) not in self._by_digests:
            table = self._by_digests[keys, shared] = {}
            for place in self._by_keys[keys]:
                table.setdefault(_digests_of(self._subjects[place], shared), []).append(place)
        return self._by_digests[keys, shared]


def _labels(subject: Subject) -> list[str]:
    return list(filter(None, (subject.identity or subject.name, subject.file)))


def _digests_of(subject: Subject, keys: set[str] | frozenset[str]) -> tuple[str, ...]:
    return tuple(subject.digests[key] for key in sorted(keys))
