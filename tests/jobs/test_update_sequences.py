"""Whatever happens in a lab, in whatever order, every episode that was converted can be had again, once."""

import os
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import robo_datasets as rd
from tests.support.faults import killed_at
from tests.support.helpers import APPEND, JOBS, QUICK, record, run, seeds_in, state_size

RESTORE = replace(APPEND, restore=["*"])
NAMES = st.sampled_from(["a/episode_0.hdf5", "a/episode_1.hdf5", "b/episode_0.hdf5", "c.hdf5"])
CHANGE = st.tuples(
    st.sampled_from(["record", "record", "touch", "relabel", "break", "delete", "delete", "exclude"]), NAMES
)
# Some changes, whether the run appends, and the rename at which it is killed.
WEEK = st.tuples(st.lists(CHANGE, max_size=3), st.booleans(), st.none() | st.integers(0, 25))


class Lab:
    def __init__(self, folder):
        self.folder, self.readable, self.excluded = folder, {}, set()
        self.clock = self.seeds = 0
        self.names, self.has_relabelled = [], False  # under which each seed was recorded

    def change(self, action, name):
        path = self.folder / name
        if action == "exclude":
            self.excluded ^= {name}
        elif action == "record":
            self.readable[name], self.seeds = self.seeds, self.seeds + 1
            self.names.append(name)
            record(self.folder, self.readable[name], name=name)
        elif action == "relabel" and name in self.readable:
            record(self.folder, self.readable[name], name=name, instruction=f"Task {self.clock}")
            self.has_relabelled = True
        elif action in ("break", "delete") and path.exists():
            self.readable.pop(name, None)
            os.truncate(path, 99) if action == "break" else path.unlink()
        if action != "exclude" and path.exists():
            self.clock += 1
            os.utime(path, (self.clock, self.clock))

    @property
    def exclude(self):
        """Only names of the input: an earlier one may have been that of several episodes."""
        return sorted(name for name in self.excluded if (self.folder / name).exists())

    @property
    def wanted(self):
        return {seed for name, seed in self.readable.items() if name not in self.excluded}


def live_through(folder, job, weeks):
    lab, out = Lab(folder / "raw"), folder / "out"
    for name in ("a/episode_0.hdf5", "c.hdf5"):
        lab.change("record", name)
    run(job, lab.folder, out)
    converted, held = {0, 1}, [0, 1]  # `held` is None after a kill
    for changes, append, kill in weeks:
        for change in changes:
            lab.change(*change)
        summary = None
        with killed_at(kill):
            try:
                summary = run(job, lab.folder, out, RESTORE if append else QUICK, exclude=lab.exclude)
            except rd.ConversionError as error:
                assert (lab.exclude or not append) and not lab.wanted, error
                continue
        before, held = held, seeds_in(job, out) if summary else None
        if summary:
            assert len(set(held)) == len(held) == summary.splits["train"] and lab.wanted <= set(held)
            converted |= set(held)
        if summary and before and append:
            kept = [seed for seed in before if seed in held or lab.names[seed] not in lab.exclude]
            assert held[: len(kept)] == kept if job in ("lerobot", "video") else set(kept) <= set(held)
        if summary and before and not append:
            assert len(set(held) - lab.wanted) <= len(summary.failed)
            assert bool(summary.removed) <= bool(set(before) - set(held)) <= bool(summary.removed + summary.replaced)
    summary = run(job, lab.folder, out, RESTORE)
    held = seeds_in(job, out)
    assert converted <= set(held) and len(set(held)) == len(held)
    assert lab.has_relabelled or not state_size(out)
    assert rd.verify(summary.folder, read_all=True, quiet=True).problems == []


@pytest.mark.extended
@pytest.mark.parametrize("job", JOBS)
@settings(max_examples=20)
@given(weeks=st.lists(WEEK, min_size=2, max_size=6))
def test_no_converted_episode_is_unrecoverable(tmp_path_factory, job, weeks):
    live_through(tmp_path_factory.mktemp("lab"), job, weeks)


@pytest.mark.slow
@pytest.mark.parametrize("job", JOBS)
@settings(max_examples=250)
@given(weeks=st.lists(WEEK, min_size=3, max_size=10))
def test_nor_in_many_longer_sequences(tmp_path_factory, job, weeks):
    live_through(tmp_path_factory.mktemp("lab"), job, weeks)
