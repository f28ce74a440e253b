"""Any chain of edits gives the same from the command and from Python's values, with a filter at any place among them.

`verify` and `inspect` agree with both.
"""

import dataclasses
import json
import re
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import robo_datasets as rd
from robo_datasets import cli
from robo_datasets.options import EDITS, about
from tests.support import hdf5_layouts
from tests.support.edits import as_flags, run_command
from tests.support.foreign_lerobot import Foreign
from tests.support.helpers import DUMMY, EXPORTS, JOBS, QUICK, files, record

PROFILES = [
    {"cameras": {"top": "top", "side": "side"}},
    {"action": "wrap(sub(next(s.STATE), s.STATE))", "columns": {"extra": "a[1,0]"}},
]
TASKS = {"paths": {"*1*": "By path"}, "texts": {"pear": "By text", "Roll ball 2 to the right.": "By text"}}


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """Each has the cameras top and side, an idle tail, and actions that are zero at some steps."""
    folder = tmp_path_factory.mktemp("sources")
    for seed in (1, 2, 3):
        steps = 6 + seed
        qpos = np.float32(np.clip(np.arange(steps), 1, steps - 3)[:, None] * np.ones(14))
        greys = np.uint8(np.broadcast_to(20 + 20 * np.arange(steps)[:, None, None, None], (steps, 32, 48, 3)))
        frames = {"observations/images/top": greys, "observations/images/side": 255 - greys}
        record(folder / "agilex", seed, size=(32, 48), **frames, **{"observations/qpos": qpos, "action": qpos % 3})
        cameras = {"images/top": greys, "images/side": 255 - greys}
        series = {"state": qpos[:, :2], "action": qpos[:, :2] % 3, "force": qpos[:, :3] + seed}
        hdf5_layouts.write(folder / f"hdf5/take_{seed}.hdf5", series | cameras, {"/": {"fps": 30, "task": "pear"}})
    for version in ("v3.0", "v2.1"):
        foreign = Foreign(version).add("action", None, lambda i: [np.float32(i % 3)] * 2)
        foreign.add("observation.state", None, lambda i: [np.float32(np.clip(i % 6, 1, 4))] * 2)
        foreign.features["observation.images.side"] = foreign.features["observation.images.top"]
        foreign.videos["observation.images.side"] = [film[::-1] for film in foreign.videos["observation.images.top"]]
        foreign.write(folder / version)
    return folder


chains = st.fixed_dictionaries(
    {},
    optional={
        "trim": st.sampled_from(["start", "end", "both"]),
        "drop_noops": st.just(True),
        "resample": st.sampled_from([7.5, 10, 12.5]),
        "profile": st.sampled_from(PROFILES),
        "rename": st.just("top=front"),
        "drop_fields": st.just("side"),
        "tasks": st.sampled_from(["One task", TASKS]),
        "resize": st.tuples(st.sampled_from([16, 32]), st.just(32), st.sampled_from(["stretch", "pad", "crop"])),
    },
).filter(lambda chain: not {"drop_noops", "resample"} <= chain.keys())  # one needs relative actions, and one absolute
STATES = {"agilex": "observation/qpos", "hdf5": "state"}


def keep_all(episode):
    return True


def both_forms(chain, state, folder):
    """The flags, and the values in the order in which the flags apply."""
    flags, values = dict(chain), []
    if "trim" in chain:
        values.append(rd.Trim(chain["trim"]))
    if "drop_noops" in chain:
        values.append(rd.DropNoOps())
    if "resample" in chain:
        values.append(rd.Resample(chain["resample"]))
    if "profile" in chain:
        flags["profile"] = folder / "profile.json"
        flags["profile"].write_text(json.dumps(chain["profile"]).replace("STATE", state))
        values.append(rd.Profile(json.loads(flags["profile"].read_text())))
    if "rename" in chain:
        values.append(rd.Rename({"top": "front"}))
    if "drop_fields" in chain:
        values.append(rd.DropFields(["side"]))
    if chain.get("tasks") == TASKS:
        flags["tasks"] = folder / "tasks.json"
        flags["tasks"].write_text(json.dumps(TASKS))
        values.append(rd.SetTasks(**TASKS))
    elif "tasks" in chain:
        flags["task"] = flags.pop("tasks")
        values.append(rd.SetTasks(flags["task"]))
    if "resize" in chain:
        flags |= {"resize": "{}x{}".format(*chain["resize"]), "fit": chain["resize"][2]}
        values.append(rd.Resize(*chain["resize"]))
    return as_flags(**flags), values


def stored_job(folder):
    """What decides whether a later run updates this result, and which pieces it uses again."""
    manifest = json.loads((folder / ".robo_datasets/manifest.json").read_text())
    return manifest["settings"], manifest["facts"]


def assert_all_agree(job, sources, capsys, chain, names, filter_place):
    with tempfile.TemporaryDirectory() as scratch:
        folder, inputs = Path(scratch), [sources / name for name in names]
        flags, values = both_forms(chain, STATES.get(names[0], "observation/state"), folder)
        meaning = {"actions": "relative" if "drop_noops" in chain else "absolute"}
        flags += as_flags(**meaning)
        opening = rd.InputOptions(**meaning)
        data = rd.merge(*inputs, inputs=opening) if inputs[1:] else rd.open_dataset(inputs[0], inputs=opening)
        if filter_place is not None:
            values.insert(filter_place % (len(values) + 1), keep_all)
        for value in values:
            data = data.filter(value) if value is keep_all else data.map(value)
        by_flags, by_values = folder / "flags", folder / "values"
        if job == "build":
            status, printed = run_command(capsys, "build", *inputs, "--name", "a", "--data-dir", by_flags, *flags)
            summary = rd.build(data, data_dir=by_values, options=rd.BuildOptions(name="a"), run=QUICK)
            by_flags, by_values = by_flags / "a/default/1.0.0", summary.folder
        else:
            status, printed = run_command(capsys, "export", job, *inputs, by_flags, *flags)
            summary = EXPORTS[job](data, by_values, run=QUICK)
        assert status == 0 and printed == summary.as_dict()
        options = {"metadata.json": None}  # which has the flags
        assert files(by_flags) | options == files(by_values) | options

        has_files = "profile" in chain or chain.get("tasks") == TASKS  # whose content the values hold
        if filter_place is None and not has_files:  # a filter's code is part of the keys
            assert stored_job(by_flags) == stored_job(by_values)
            again = ["build", *inputs, "--name", "a", "--data-dir", folder / "values"]
            words = again if job == "build" else ["export", job, *inputs, by_values]
            assert run_command(capsys, *words, *flags)[1]["reused"] == summary.written

        assert rd.verify(by_values, against=data, read_all=True, quiet=True).problems == []
        assert run_command(capsys, "verify", by_flags, "--against", *inputs)[1]["problems"] == []
        shutil.rmtree(by_flags / ".robo_datasets")
        status, report = run_command(capsys, "verify", by_flags, "--against", *inputs, *flags)
        assert (status, report["problems"], report["compared"]) == (0, [], summary.written)

        foreseen = rd.inspect(data, run=QUICK)
        assert foreseen.kept_steps == summary.steps == sum(map(len, data)) and foreseen.counters == summary.counters


@pytest.mark.filterwarnings("ignore:--")
@pytest.mark.parametrize(
    ("job", "chain", "names", "filter_place"),
    [
        ("build", {"trim": "both", "resample": 12.5, "rename": "top=front", "tasks": "One task"}, ["agilex"], None),
        ("lerobot", {"drop_noops": True, "profile": PROFILES[1], "drop_fields": "side"}, ["hdf5"], 1),
        ("video", {"tasks": TASKS, "resize": (16, 32, "pad")}, ["v2.1", "v3.0"], None),
    ],
)
def test_they_agree_on_chains_that_hold_every_edit(job, sources, capsys, chain, names, filter_place):
    assert_all_agree(job, sources, capsys, chain, names, filter_place)


@pytest.mark.extended
@pytest.mark.filterwarnings("ignore:--")
@pytest.mark.parametrize("job", JOBS)
@settings(max_examples=25, phases=[Phase.generate])
@given(
    chain=chains,
    names=st.sampled_from([["agilex"], ["hdf5"], ["v3.0"], ["v2.1"], ["v2.1", "v3.0"]]),
    filter_place=st.none() | st.integers(0, 8),
)
def test_the_command_the_values_verify_and_inspect_agree(job, sources, capsys, chain, names, filter_place):
    assert_all_agree(job, sources, capsys, chain, names, filter_place)


@pytest.mark.cases(1)
@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("edit", [{"trim": "end"}, {"resample": 12.5}, {"task": "Other"}, {"rename": "top=a"}], ids=str)
def test_verify_sees_an_edit_that_was_not_made(job, edit, sources, capsys, out):
    words = ["build", sources / "agilex", "--data-dir"] if job == "build" else ["export", job, sources / "agilex"]
    run_command(capsys, *words, out)
    result = out / "agilex_rdt/default/1.0.0" if job == "build" else out
    status, report = run_command(capsys, "verify", result, "--against", sources / "agilex", *as_flags(**edit))
    assert status == 0 and f"--{min(edit)} is not used: OUT has its own record" in str(report["notes"])
    data = rd.open_dataset(sources / "agilex", inputs=rd.InputOptions(**edit))
    assert rd.verify(result, against=data, quiet=True).problems


def test_every_edit_is_a_flag_of_every_command_in_one_group_and_a_value(capsys):
    names = [one.name for one in dataclasses.fields(rd.InputOptions) if about(one).group == "Edits"]
    assert set(EDITS) < set(names)
    for command in (["build"], ["inspect"], *(["export", name] for name in EXPORTS)):
        cli.main([*command, "--help"])
        groups = {one.split(" ─")[0]: one for one in capsys.readouterr().out.split("╭─ ")}
        assert re.findall(r"│ --([a-z-]+) ", groups["Edits"])[:3] == ["resize", "fit", "trim"]
        assert all(f"│ --{name.replace('_', '-')} " in groups["Edits"] for name in names)
        assert "--jpeg-order" in groups["What the data means"] and "--drop-idle" in groups["Only for DROID"]
    values = {"Trim", "DropNoOps", "Resample", "Profile", "Rename", "DropFields", "SetTasks", "Resize"}
    assert values < set(rd.__all__) and all(getattr(rd, name).__doc__ for name in values)


def test_an_edit_needs_a_dataset_and_map_a_value():
    data = rd.open_dataset(DUMMY / "agilex")
    with pytest.raises(rd.ConversionError, match=r"give it to Dataset\.map"):
        list(rd.Resample(10)(next(iter(data))))
    with pytest.raises(rd.ConversionError, match="map needs a value of DropNoOps"):
        data.map(rd.DropNoOps)
