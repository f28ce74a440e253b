"""Which cases of a grid stay in `make test`."""

from itertools import product

from tests.support.grids import representatives

GRID = [{"job": job, "version": version} for job, version in product("abcd", (1, 2, 3))]


def kept(name, *optional, **keywords):
    return [GRID[index] for index in representatives(GRID, name, optional, **keywords)]


def test_every_value_occurs_in_the_fewest_cases():
    cases = kept("test_a")
    assert sorted(case["job"] for case in cases) == list("abcd") and {case["version"] for case in cases} == {1, 2, 3}


def test_optional_values_add_no_case_and_are_not_repeated():
    cases = kept("test_a", "job")
    assert sorted(case["version"] for case in cases) == [1, 2, 3] and len({case["job"] for case in cases}) == 3


def test_tests_take_turns_with_optional_values():
    chosen = [kept(f"test_{number}", "job", "version") for number in range(20)]
    assert {case["job"] for (case,) in chosen} == set("abcd")


def test_more_cases_may_be_asked_for():
    assert [len(kept("test_a", "job", "version", at_least=count)) for count in (5, 99)] == [5, 12]
