"""Seeded sequences of recording, renaming, deleting, excluding and appending, against a plain model of OUT."""

import os
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import robo_datasets as rd
from tests.support.faults import killed_at
from tests.support.helpers import JOBS, QUICK, run
from tests.support.takes import Take, sides_in

NAMES = ["a/take_0.hdf5", "a/take_1.hdf5", "a/more/take_0.hdf5", "b/take_0.hdf5", "b/take_2.hdf5"]
# These stay as they are, so that no run is refused for lack of episodes.
FIXED = ["a/fixed_0.hdf5", "a/fixed_1.hdf5", "b/fixed_2.hdf5"]
ACTIONS = ["record", "look alike", "copy with another task", "relabel", "rename", "rename", "touch", "delete", "delete"]
FRACTION = 0.3

CHANGE = st.tuples(st.sampled_from(ACTIONS), st.sampled_from(NAMES), st.sampled_from(NAMES))
WEEK = st.fixed_dictionaries(
    {
        "changes": st.lists(CHANGE, max_size=3),
        "mode": st.sampled_from(["follow", "append", "append", "append b", "restore"]),
        "exclude": st.lists(st.sampled_from(NAMES), max_size=1),
        "kill": st.none() | st.integers(0, 30),
    }
)


def footage(take):
    return take.motion, take.light


class Lab:
    """The recordings. No two have the same footage and the same task."""

    def __init__(self, folder):
        self.folder, self.takes, self.clock = folder, {}, 0
        self.lights = []  # how many each motion has had
        for name in (*FIXED, *NAMES[:2], NAMES[3]):
            self.change("record", name, name)

    def change(self, action, name, other):
        path, take, model = self.folder / name, self.takes.get(name), self.takes.get(other)
        self.clock += 1
        if action == "record":
            self.lights.append(1)
            self.takes[name] = Take(len(self.lights) - 1)
        elif action == "look alike" and model:
            self.takes[name] = model._replace(light=self.lights[model.motion])
            self.lights[model.motion] += 1
        elif action == "copy with another task" and model and not take:
            self.takes[name] = model._replace(task=f"Task {self.clock}")
        elif action == "relabel" and take:
            self.takes[name] = take._replace(task=f"Task {self.clock}")
        elif action == "rename" and model and not take:
            path.parent.mkdir(exist_ok=True)
            (self.folder / other).rename(path)
            self.takes[name] = self.takes.pop(other)
            return
        elif action == "delete" and take:
            path.unlink()
            del self.takes[name]
            return
        elif not (action == "touch" and take):
            return
        os.utime(self.takes[name].write(path), (self.clock, self.clock))


class Model:
    """What the manual says that OUT holds."""

    def __init__(self):
        self.held, self.converted, self.excluded = [], set(), set()
        self.names = {}  # under which each take was seen last
        self.unsure = set()  # excluded takes, which a run may have converted before it knew them

    def can_name(self, name, present):
        """A name means the input's episode, or else the only one that has had it."""
        return name in present or list(self.names.values()).count(name) == 1

    def update(self, present, exclude, found, *, append, restore):
        if restore:
            self.excluded = set()
        self._follow_relabels(present)
        named = {name: take for take, name in self.names.items()} | present
        self.names |= {take: name for name, take in present.items()}
        if not append:
            self.excluded -= set(present.values())
        self.excluded |= {named[name] for name in exclude if name in named}
        wanted = set(present.values()) - self.excluded
        self.converted |= wanted | (self.unsure & found)
        self.unsure |= self.excluded & set(present.values())
        before, now = self.held, self.converted - self.excluded if append else wanted
        self.held = [take for take in before if take in now] + sorted(now - set(before))

    def _follow_relabels(self, present):
        """The same footage under the same name, with another task, is a correction."""
        for old, name in list(self.names.items()):
            new = present.get(name)
            if new and footage(new) == footage(old) and old not in present.values() and new not in self.names:
                self.held = [new if take == old else take for take in self.held]
                if old in self.excluded:
                    self.excluded.add(new)
                    self.unsure |= {old, new}
                self.converted.discard(old)
                del self.names[old]


def live_through(folder, job, weeks, is_merge, fraction):
    lab, model, out, sides = Lab(folder / "raw"), Model(), folder / "out", {}
    for week in ({"changes": [], "mode": "follow", "exclude": [], "kill": None}, *weeks):
        for change in week["changes"]:
            lab.change(*change)
        inputs = "b" if week["mode"] == "append b" and is_merge else "ab"
        present = {name: take for name, take in lab.takes.items() if name[0] in inputs}
        exclude = [name for name in week["exclude"] if model.can_name(name, present)]
        append, restore = week["mode"] != "follow", week["mode"] == "restore"
        options = replace(QUICK, append=append, restore=["*"] if restore else ())
        kept = [take for take, _ in sides_in(job, out)] if model.held else []
        for kill in dict.fromkeys((week["kill"], None)):
            source = rd.merge(*(lab.folder / name for name in inputs)) if is_merge else lab.folder
            with killed_at(kill):
                summary = run(job, source, out, options, exclude=exclude, val_fraction=fraction)

        found = sides_in(job, out)
        model.update(present, exclude, {take for take, _ in found}, append=append, restore=restore)
        assert sorted(take for take, _ in found) == sorted(model.held)
        if not sides:
            assert [side for _, side in found].count("val") == round(fraction * len(found))
        assert all(sides.setdefault(footage(take), side) == side for take, side in found)
        if append and job in ("lerobot", "video"):
            assert [take for take, _ in found if take in kept] == [take for take in kept if take in model.held]
    assert rd.verify(summary.folder, against=source, read_all=True, quiet=True).problems == []


@pytest.mark.extended
@pytest.mark.parametrize("job", JOBS)
@settings(max_examples=12)
@given(weeks=st.lists(WEEK, min_size=2, max_size=5), is_merge=st.booleans(), fraction=st.sampled_from([FRACTION, 0]))
def test_out_holds_what_the_model_says(tmp_path_factory, job, weeks, is_merge, fraction):
    live_through(tmp_path_factory.mktemp("lab"), job, weeks, is_merge, fraction)


@pytest.mark.slow
@pytest.mark.parametrize("job", JOBS)
@settings(max_examples=150)
@given(weeks=st.lists(WEEK, min_size=3, max_size=6), is_merge=st.booleans(), fraction=st.sampled_from([FRACTION, 0]))
def test_and_in_many_longer_sequences(tmp_path_factory, job, weeks, is_merge, fraction):
    live_through(tmp_path_factory.mktemp("lab"), job, weeks, is_merge, fraction)
