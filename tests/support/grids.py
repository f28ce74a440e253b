"""Chooses the cases of a parametrized test that `make test` runs. The others are marked `extended`.

@pytest.mark.grid          few cases, in which every value of every parameter occurs
@pytest.mark.grid("job")   the same, except that values of `job` may be missing
@pytest.mark.cases(3)      three cases, which differ as much as they can

The choice depends only on the test's name and its parameters, so `make test-extended` runs exactly the rest.
"""

import zlib
from collections import Counter, defaultdict

import pytest


def representatives(grid, name, optional=(), at_least=1):
    """The indices of the chosen cases. `grid` has the parameters of each case, by their names."""
    values = [{(key, repr(value)) for key, value in parameters.items()} for parameters in grid]
    missing = {(key, value) for case in values for key, value in case if key not in optional}
    # Each test starts elsewhere, so that the tests of a file together reach the optional values too.
    start = zlib.crc32(name.encode())
    left = [(start + offset) % len(grid) for offset in range(len(grid))]
    chosen, uses = set(), Counter()
    while left and (missing or len(chosen) < at_least):
        best = max(left, key=lambda index: (len(values[index] & missing), -sum(uses[one] for one in values[index])))
        left.remove(best)
        chosen.add(best)
        missing -= values[best]
        uses.update(values[best])
    return chosen


def mark_the_rest_as_extended(items):
    tests = defaultdict(list)
    for item in items:
        is_elsewhere = any(item.get_closest_marker(name) for name in ("extended", "slow", "interop"))
        if hasattr(item, "callspec") and not is_elsewhere:
            tests[item.parent.nodeid, item.originalname].append(item)
    for (_, name), cases in tests.items():
        grid = [case.callspec.params for case in cases]
        if mark := cases[0].get_closest_marker("cases"):
            chosen = representatives(grid, name, optional=grid[0].keys(), at_least=mark.args[0])
        elif mark := cases[0].get_closest_marker("grid"):
            chosen = representatives(grid, name, optional=mark.args)
        else:
            continue
        for index, case in enumerate(cases):
            if index not in chosen:
                case.add_marker(pytest.mark.extended)
