"""Judges episodes against each other, by their measures."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from robo_datasets.core.survey import common_fields, disagreement
from robo_datasets.report.checks.cameras import judge_freezes
from robo_datasets.report.checks.lag import judge_lags
from robo_datasets.report.checks.looks import judge_looks
from robo_datasets.report.checks.measures import Measures
from robo_datasets.report.checks.motion import Movement, judge_idling, judge_jumps, judge_stuck_joints
from robo_datasets.report.checks.suspicion import FAILS, LEAST_PEERS, MANY_PEERS, Found, Suspicion, peer_groups

_LEAST_RATIO = 1.8  # of a length to the usual one
_OF_PICTURES = ("black", "dark", "frozen")
_AFTER_A_SHORT_EPISODE = ("stuck", "other view")  # are to be expected, and are not told


@dataclass(frozen=True)
class Verdict:
    own: list[list[Suspicion]]  # each episode's findings
    shared: list[Suspicion]  # the findings that every episode has, which `own` leaves out
    originals: dict[int, int]  # the place of the episode that each duplicate repeats, as in `Suspicion.original`


def judge(names: Sequence[str], episodes: Sequence[Measures], is_optional: Callable[[str], bool]) -> Verdict:
    """`names` are those by which the finding of a duplicate calls its original."""
    own = [list(one.faults) for one in episodes]
    common = common_fields([one.fields for one in episodes], is_optional) if episodes else {}
    for place, one in enumerate(episodes):
        if odd := disagreement(one.fields, common, is_optional):
            own[place].append(Suspicion("other fields", "", odd))
    originals = dict(_duplicates(episodes))
    for place, original in originals.items():
        by = "" if None not in (episodes[place].footage, episodes[original].footage) else ", judged by its arrays"
        own[place].append(Suspicion("duplicate", "", f"duplicate of {names[original]}{by}", original=original))
    # Copies would narrow the spread. They share their original's fate anyway.
    distinct = [place for place in range(len(episodes)) if place not in originals]
    for place, suspicion in _among(distinct, _outliers([episodes[place] for place in distinct])):
        if suspicion.kind not in _AFTER_A_SHORT_EPISODE or "too short" not in (one.kind for one in own[place]):
            own[place].append(suspicion)
    shared = _shared(episodes, own)
    told = {(one.kind, one.field) for one in shared}
    return Verdict([[one for one in found if (one.kind, one.field) not in told] for found in own], shared, originals)


def _duplicates(episodes: Sequence[Measures]) -> Iterator[tuple[int, int]]:
    with_numbers: dict[str, int] = {}
    with_pictures: dict[tuple[str, ...], int] = {}
    for place, one in enumerate(episodes):
        original = with_numbers.setdefault(one.numbers, place)
        if one.footage is not None:
            same = with_pictures.setdefault((one.numbers, *(each.digest for each in one.footage.values())), place)
            if same != place or episodes[original].footage is not None:
                original = same
        if original != place and (one.state or None not in (one.footage, episodes[original].footage)):
            yield place, original


def _shared(episodes: Sequence[Measures], own: list[list[Suspicion]]) -> list[Suspicion]:
    counts = Counter(key for found in own for key in {(one.kind, one.field) for one in found})
    with_pictures = sum(one.footage is not None for one in episodes)
    examples = {(one.kind, one.field): one for found in reversed(own) for one in found}
    shared = []
    for key, one in examples.items():
        if one.kind != FAILS and 1 < counts[key] == (with_pictures if one.kind in _OF_PICTURES else len(episodes)):
            detail = one.message.partition(": ")[2]
            message = f"{one.kind} in every episode{detail and ': '}{detail}"
            shared.append(Suspicion(one.kind, one.field, message).on(one.role, one.axes))
    return shared


def _among(places: Sequence[int], found: Found) -> Found:
    return ((places[index], suspicion) for index, suspicion in found)


def _with_usual_axes(movements: Iterable[Movement | None]) -> tuple[list[int], list[Movement]]:
    """The movements that have the most common number of axes, and their places. Empty if they are too few."""
    known = {place: one for place, one in enumerate(movements) if one}
    widths = Counter(len(one.axes) for one in known.values())
    places = [place for place, one in known.items() if len(one.axes) == widths.most_common(1)[0][0]]
    return (places, [known[place] for place in places]) if len(places) >= LEAST_PEERS else ([], [])


def _outliers(episodes: Sequence[Measures]) -> Found:
    lengths, groups = np.array([one.length for one in episodes]), peer_groups([one.task for one in episodes])
    yield from _judge_lengths(lengths, [group for group in groups if len(group) >= LEAST_PEERS])
    for group in peer_groups([one.task for one in episodes], MANY_PEERS):
        yield from _among(group, _judge_like_episodes([episodes[place] for place in group], lengths[group]))
    for places, movements in map(_with_usual_axes, zip(*((one.state, one.action) for one in episodes), strict=True)):
        yield from _among(places, judge_jumps(movements)) if places else ()
    timed = {place: one.likeness for place, one in enumerate(episodes) if one.likeness is not None}
    if len(timed) >= LEAST_PEERS:
        actions = [action for place in timed if (action := episodes[place].action)]
        strides = [episodes[place].stride for place in timed]
        yield from _among(list(timed), judge_lags(list(timed.values()), actions, strides))
    yield from _judge_cameras(episodes, lengths)


def _judge_lengths(lengths: np.ndarray, groups: list[list[int]]) -> Found:
    """A small group's spread may be narrow by chance, so the spread of all groups is its lower bound."""
    deviations = [np.log(lengths[group] / np.median(lengths[group])) for group in groups]
    for group, own in zip(groups, deviations, strict=True):
        spread = 1.48 * max(np.median(np.abs(own)), np.median(np.abs(np.concatenate(deviations))))
        for index in np.flatnonzero(np.abs(own) > max(np.log(_LEAST_RATIO), 3 * spread)).tolist():
            detail = (
                f"it has {lengths[group[index]]:,} steps; comparable episodes have about "
                f"{np.median(lengths[group]):,.0f}"
            )
            yield group[index], Suspicion.of("too short" if own[index] < 0 else "too long", "", detail)


def _judge_like_episodes(episodes: Sequence[Measures], lengths: np.ndarray) -> Found:
    places, states = _with_usual_axes(one.state for one in episodes)
    if places:
        rests = [episodes[place].idle for place in places]
        yield from _among(places, judge_idling(rests, lengths[places], states))
        yield from _among(places, judge_stuck_joints(states))


def _judge_cameras(episodes: Sequence[Measures], lengths: np.ndarray) -> Found:
    filmed = {place: one.footage for place, one in enumerate(episodes) if one.footage}
    frozen = set()
    for name in sorted({name for footage in filmed.values() for name in footage}):
        places = [place for place, footage in filmed.items() if name in footage]
        found = judge_freezes(name, [filmed[place][name] for place in places], lengths[places])
        for place, suspicion in _among(places, found):
            frozen.add((place, name))
            yield place, suspicion
    places = list(filmed)
    looks = [
        {name: one.look for name, one in filmed[place].items() if one.look and (place, name) not in frozen}
        for place in places
    ]
    for group in peer_groups([episodes[place].task for place in places]):
        if len(group) >= LEAST_PEERS:
            found = judge_looks([looks[index] for index in group], are_alike=len(group) >= MANY_PEERS)
            yield from _among(places, _among(group, found))
        else:
            yield from _among(places, (one for one in judge_looks(looks, are_alike=False) if one[0] in group))
