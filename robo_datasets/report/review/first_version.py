"""Where pages of version 1 may have kept marks for a review's inputs. `first_version.js` takes them over.

They went by a digest of the place of the input or of the whole merge, so each earlier merge must be tried.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations, permutations
from typing import Any

from robo_datasets.jobs.keys import digest
from robo_datasets.merging.inputs import names_of

_MOST_IN_ANY_ORDER, _MOST_IN_ANY_CHOICE, _MOST_IN_ANY_RUN = 5, 10, 30


def earlier_stores(places: Sequence[str]) -> dict[str, Any]:
    """`places` has each digest with its inputs, as indexes of `prefixes`: an input, and what its ids began with."""
    prefixes: dict[tuple[int, str], int] = {}
    stores = []
    # Those of a larger merge are likelier to be the later ones, and go first.
    for inputs in sorted(dict.fromkeys(_earlier_merges(len(places))), key=len, reverse=True):
        own = [places[one] for one in inputs]
        starts = [f"{name}/" for name in names_of(own)] if len(own) > 1 else [""]
        numbers = [prefixes.setdefault(pair, len(prefixes)) for pair in zip(inputs, starts, strict=True)]
        stores.append((digest(" + ".join(own)), numbers))
    return {"prefixes": list(prefixes), "places": stores}


def _earlier_merges(count: int) -> Iterator[tuple[int, ...]]:
    """The merges to try. For many inputs these are only the likely ones: today's order, with fewer at either end."""
    inputs = tuple(range(count))
    for size in range(count, 0, -1):
        if count <= _MOST_IN_ANY_ORDER:
            yield from permutations(inputs, size)
        elif count <= _MOST_IN_ANY_CHOICE:
            yield from combinations(inputs, size)
        elif count <= _MOST_IN_ANY_RUN or size == 1:
            yield from (inputs[first : first + size] for first in range(count - size + 1))
        else:
            yield from (inputs[:size], inputs[-size:])
