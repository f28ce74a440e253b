"""`--val-fraction`: which episodes are held out. An episode keeps the side that it was given first."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from robo_datasets.core.identity import take_of
from robo_datasets.errors import ConversionError

TRAIN, VAL = "train", "val"


class Candidate(NamedTuple):
    """An episode that needs a side. It is looked up by `names`, the surest first, and then by its take."""

    identity: str
    names: tuple[str, ...] = ()


class Side(NamedTuple):
    split: str
    names: tuple[str, ...]  # by any of which its episode is found again


class Sides:
    """`known` has the side of every episode that has had one, and grows as new ones are drawn."""

    def __init__(self, fraction: float, known: Iterable[Side] = ()) -> None:
        self._fraction, self.known = fraction, list(known)
        self._places = {name: place for place, side in enumerate(self.known) for name in side.names}

    def of(self, candidate: Candidate) -> str | None:
        place = self._place_of(candidate)
        return None if place is None else self.known[place].split

    def _place_of(self, candidate: Candidate) -> int | None:
        names = (*candidate.names, take_of(candidate.identity))
        return next((self._places[name] for name in names if name in self._places), None)

    def assign(self, candidates: Sequence[Candidate], *, counts_absent: bool = False) -> list[str]:
        """The side of each candidate. New episodes are held out until the held-out share is the fraction again.

        With `counts_absent`, that share also counts the known episodes that are not among the candidates.
        """
        places = list(map(self._place_of, candidates))
        old = [self.known[place].split for place in places if place is not None]
        if counts_absent:
            found = set(places)
            old += [side.split for place, side in enumerate(self.known) if place not in found]
        new = [one.identity for one, place in zip(candidates, places, strict=True) if place is None]
        wanted = max(0 if self.known else 1, round(self._fraction * (len(old) + len(new))))
        drawn = iter(_drawn(new, wanted - old.count(VAL)))
        splits = [next(drawn) if place is None else self.known[place].split for place in places]
        self._remember(candidates, places, splits)
        return splits

    def _remember(self, candidates: Sequence[Candidate], places: list[int | None], splits: list[str]) -> None:
        """Records each side under the episode's present names. A copy of an episode gets a row of its own."""
        taken = set()
        for one, place, split in zip(candidates, places, splits, strict=True):
            side = Side(split, tuple(filter(None, (*one.names, take_of(one.identity)))))
            if place is None or place in taken:
                place = len(self.known)
                self.known.append(side)
            self.known[place] = side
            taken.add(place)
            self._places |= dict.fromkeys(side.names, place)


def one_take(place: str) -> ConversionError:
    return ConversionError(
        f"--val-fraction cannot divide {place}: all of its episodes are parts of one recording, and those stay in one "
        "split. Add recordings, or leave the flag out. To divide them all the same, export them once, and choose "
        "from that export with --include and --exclude"
    )


def _drawn(identities: list[str], count: int) -> list[str]:
    """The side of each, with `count` held out: those whose identities sort first, since those are hashes.

    Copies, and the parts of a take, stay together. That can miss the count.
    """
    groups: dict[str, list[int]] = defaultdict(list)
    for place, identity in enumerate(identities):
        groups[take_of(identity)].append(place)
    in_order, held_out = [groups[identity] for identity in sorted(groups)], set[int]()
    for group in in_order:
        if len(held_out) + len(group) <= count:
            held_out.update(group)
    if count > 0 and in_order and not held_out:  # every group is too large
        smallest = min(in_order, key=len)
        are_only_copies = identities[0] in groups and len(set(identities)) == 1
        held_out.update(smallest[:count] if are_only_copies else smallest)
    return [VAL if place in held_out else TRAIN for place in range(len(identities))]
