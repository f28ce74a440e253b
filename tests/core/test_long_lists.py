"""The work for a user's list grows with its entries and with the episodes, and not with their product."""

import fnmatch
import json
import os
import pickle
import random
import sys

import numpy as np
import pytest

import robo_datasets as rd
from robo_datasets.core.globs import Globs
from robo_datasets.core.selection import Names, Selection
from robo_datasets.core.source import Entry
from tests.support.helpers import QUICK

IDLE = ["old/take_{}.hdf5", "old_{}/*", "*/old_{}.hdf5", "*old_{}_*", "day_1/*/old_{}.hdf5", "day_[0-9]/old_{}.hdf?"]


def calls_in(function):
    """Those of Python's functions and of built-in ones, which unlike seconds are the same on every run."""
    count = 0

    def note(_frame, event, _argument):
        nonlocal count
        count += event in ("call", "c_call")

    sys.setprofile(note)
    try:
        function()
    finally:
        sys.setprofile(None)
    return count


def name_of(number):
    return f"day_{number % 7}/take_{number}.hdf5"


def listing(count):
    return [Entry(id=name_of(n), file=name_of(n), number=n, stamp=(), path=name_of(n)) for n in range(count)]


def assert_additive(work):
    """`work` takes the numbers of entries and of episodes. More entries cost the same beside few episodes or many."""
    work(50, 100)  # which imports and compiles what it needs
    beside_few, beside_many = (work(300, episodes) - work(50, episodes) for episodes in (100, 600))
    assert 0 < beside_many < 2 * beside_few


@pytest.mark.extended
@pytest.mark.parametrize("option", ["include", "exclude"])
@pytest.mark.parametrize("form", IDLE)
def test_idle_entries_cost_the_same_beside_many_episodes(form, option, tmp_path):
    def work(entries, episodes):
        options, listed = rd.InputOptions(**{option: [form.format(n) for n in range(entries)]}), listing(episodes)

        def select():
            selection = Selection(options, tmp_path, listed)
            assert {selection.is_excluded(one.id, one.path) for one in listed} == {option == "include"}
            assert len(selection.idle_patterns({one.id: one.path for one in listed})) == entries

        return calls_in(select)

    assert_additive(work)


def test_a_name_is_tried_against_few_of_many_globs(monkeypatch):
    tried = []
    monkeypatch.setattr("robo_datasets.core.globs.fnmatchcase", lambda *pair: tried.append(pair) or True)
    globs = Globs(f"day_{day}/*/take_{take}.*" for day in range(50) for take in range(50))
    assert globs.matching(["day_7/left/take_31.hdf5"]) == ["day_7/*/take_31.*"] and len(tried) == 1


def test_many_globs_match_what_each_does_alone():
    chance = random.Random(0)
    globs = ["".join(chance.choices("aab/**?[]!^", k=chance.randint(1, 7))) for _ in range(1500)]
    index = Globs(globs)
    for name in ("".join(chance.choices("aaab/[]!", k=chance.randint(1, 8))) for _ in range(200)):
        assert index.matching([name]) == sorted({glob for glob in globs if fnmatch.fnmatchcase(name, glob)})


@pytest.mark.extended
def test_the_paths_of_tasks_cost_the_same_beside_many_episodes():
    def work(entries, episodes):
        episode = rd.Episode.from_arrays({"action": np.zeros((2, 1), "f4")}, task="Old")
        paths = {"*": "New"} | {IDLE[n % len(IDLE)].format(n): "Never" for n in range(entries)}
        data = rd.from_episodes([episode] * episodes, fps=10).map(rd.SetTasks(paths=paths))
        with pytest.warns(UserWarning, match="matches no episode"):
            return calls_in(lambda: list(data))

    assert_additive(work)


def test_an_idle_entry_costs_a_whole_job_few_looks_at_the_disk(tmp_path, out, monkeypatch):
    source = tmp_path / "source"
    episode = rd.Episode.from_arrays({"action": np.zeros((2, 1), "f4")}, task="Old")
    rd.export_lerobot(rd.from_episodes([episode], fps=10), source, run=QUICK)
    entries = [f"old/stale_{number}.hdf5" for number in range(500)]
    (stale := tmp_path / "stale.txt").write_text("\n".join(entries))
    (tasks := tmp_path / "tasks.json").write_text(json.dumps({"paths": dict.fromkeys(entries, "Never")}))
    looks, lstat = [], os.lstat
    monkeypatch.setattr(os, "lstat", lambda path, **flags: looks.append(path) or lstat(path, **flags))
    inputs = rd.InputOptions(exclude=[str(stale)], tasks=str(tasks))
    run = rd.RunOptions(workers=1, quiet=True, append=True, restore=[str(stale)])
    summary = rd.export_lerobot(source, out, inputs=inputs, run=run)
    assert summary.written == 1 and sum("stale_" in warning for warning in summary.warnings) == 3 * len(entries)
    assert len(looks) < 10 * len(entries)


def test_a_long_list_is_unpacked_once_in_a_worker(tmp_path):
    selection = Selection(rd.InputOptions(exclude=["day_1/*", "./day_2/take_2.hdf5"]), tmp_path, listing(9))
    first, second = (pickle.loads(pickle.dumps(selection)) for _ in range(2))
    assert first is second and [n for n in range(9) if first.is_excluded(name_of(n))] == [1, 2, 8]


@pytest.mark.parametrize("typed", ["dya_3/take_4000.hdf5", "day_3/tkae_4000.hdf5", "day_3/take_4000.h5"])
def test_a_mistyped_name_is_found_among_many_without_a_comparison_with_each(typed, monkeypatch):
    import difflib

    compared, close_matches = [], difflib.get_close_matches
    monkeypatch.setattr(
        difflib, "get_close_matches", lambda *given, **how: compared.extend(given[1]) or close_matches(*given, **how)
    )
    assert Names(map(name_of, range(10_000))).nearest(typed) == "day_3/take_4000.hdf5" and len(compared) <= 200
