"""A second run into an HDF5 export."""

import os
import resource
from functools import partial

import h5py
import pytest

import robo_datasets as rd
from tests.support.bucket_server import Bucket
from tests.support.faults import killed_at
from tests.support.hdf5_exports import demos, episodes, export, masks
from tests.support.helpers import APPEND, OVERWRITE, command, counts, files, record
from tests.support.trainers import problems

both_layouts = pytest.mark.parametrize("layout", ["aloha", "robomimic"])
TINY = (16, 16)


def seeds_in(out):
    if (out / "dataset.hdf5").exists():
        return [len(one["actions"]) - 3 for one in demos(out)]
    return [len(one["action"]) - 3 for one in episodes(out)]


@both_layouts
def test_it_follows_its_input_with_no_gap_and_converts_only_what_is_new(layout, out, tmp_path):
    raw = record(tmp_path / "raw", 1, 2, 3, size=TINY)
    export(raw, out, layout=layout)
    (raw / "episode_2.hdf5").unlink()
    summary = export(record(raw, 4, size=TINY), out)
    assert (counts(summary), seeds_in(out), problems(summary, raw)) == ((1, 2, 0, 0), [1, 3, 4], [])
    assert files(out) == files(export(raw, tmp_path / "fresh", layout=layout).folder)


@both_layouts
def test_append_brings_back_an_episode_whose_recording_is_gone(layout, out, tmp_path):
    raw = record(tmp_path / "raw", 1, 2, 3, size=TINY)
    export(raw, out, layout=layout)
    (raw / "episode_2.hdf5").unlink()
    export(raw, out)
    summary = export(record(tmp_path / "later", 5, size=TINY), out, APPEND)
    assert (sorted(seeds_in(out)), problems(summary, None)) == ([1, 2, 3, 5], [])
    (tmp_path / "empty").mkdir()
    before = files(out)
    export(tmp_path / "empty", out, APPEND)
    assert files(out) == before


def test_an_appended_demo_changes_no_other_s_split(out, tmp_path):
    raw = record(tmp_path / "raw", 1, 2, 3, 4, size=TINY)
    export(raw, out, layout="robomimic", val_fraction=0.5)
    before = masks(out)
    export(record(raw, 0, size=TINY), out, APPEND, val_fraction=0.5)
    assert {name: [one for one in listed if one != "demo_4"] for name, listed in masks(out).items()} == before


@both_layouts
def test_a_corrected_task_needs_no_recording_and_leaves_no_trace_of_the_old_one(layout, out, tmp_path):
    export(record(tmp_path / "raw", 1, 2, size=TINY, instruction="Secret plan"), out, layout=layout)
    (tmp_path / "empty").mkdir()
    summary = export(tmp_path / "empty", out, APPEND, task="Pour")
    assert (summary.written, summary.retasked, problems(summary, None)) == (0, 2, [])
    assert [one.task for one in rd.open_dataset(out)] == ["Pour", "Pour"]
    assert not [name for name, content in files(out).items() if b"Secret" in content]


@pytest.mark.cases(2)
@both_layouts
@pytest.mark.parametrize("rename", range(0, 24, 3))
def test_an_update_that_is_killed_is_finished_by_the_same_command(layout, rename, out, tmp_path):
    raw = record(tmp_path / "raw", 1, 2, 3, size=TINY)
    export(raw, out, layout=layout)
    record(raw, 0, size=TINY)
    with killed_at(rename):
        export(raw, out, exclude="episode_2.hdf5")
    summary = export(raw, out, exclude="episode_2.hdf5")
    assert (seeds_in(out), problems(summary, raw)) == ([0, 1, 3], [])


@both_layouts
def test_a_file_that_is_cut_short_is_made_again_and_one_that_is_edited_is_kept(layout, out, tmp_path):
    raw = record(tmp_path / "raw", 1, 2, size=TINY)
    export(raw, out, layout=layout)
    path, whole = next(out.glob("*.hdf5")), files(out)
    os.truncate(path, path.stat().st_size // 2)
    export(raw, out)
    assert files(out) == whole
    with h5py.File(path, "w") as file:  # smaller, as h5repack leaves it
        file["edited"] = [1]
    with pytest.raises(rd.ConversionError, match="was changed by another program"):
        export(raw, out)


@pytest.mark.cases(1)
@pytest.mark.parametrize(("layout", "room"), [("aloha", 2_000), ("aloha", 60_000), ("robomimic", 200_000)])
def test_a_full_disk_ends_the_run_with_its_cause_and_the_same_command_resumes(layout, room, out, tmp_path):
    raw = record(tmp_path / "raw", 1, 2)
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (room, room))
    result = command("export", "hdf5", raw, out, "--layout", layout, "--workers", 1, "--quiet", preexec_fn=limit)
    assert result.stderr == "error: File too large. Finished work is kept; the same command resumes\n"
    assert files(export(raw, out, layout=layout).folder) == files(export(raw, tmp_path / "new", layout=layout).folder)


@pytest.mark.extended
@both_layouts
def test_in_a_bucket_it_is_made_updated_and_verified_alike(layout, out, tmp_path, monkeypatch):
    raw = record(tmp_path / "raw", 1, 2, size=TINY)
    with Bucket() as bucket:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", bucket.url)
        for flags in ({}, {"task": "Pour", "exclude": "episode_1.hdf5"}):
            _, summary = (export(raw, folder, layout=layout, **flags) for folder in (out, f"gs://lab/{tmp_path.name}"))
            assert bucket.files(tmp_path.name) == files(out) and problems(summary, raw) == []


def test_another_layout_or_length_needs_overwrite(out, tmp_path):
    raw = record(tmp_path / "raw", 1, 2, size=TINY)
    export(raw, out, trainer="robomimic")
    for flags, message in (({"layout": "aloha"}, "--layout was 'robomimic'"), ({"length": 4}, "--length was the")):
        with pytest.raises(rd.ConversionError, match=message):
            export(raw, out, **flags)
    export(raw, out, OVERWRITE)
    assert sorted(files(out)) == ["episode_0.hdf5", "episode_1.hdf5", "robo_datasets_hdf5.json"]


def test_the_trainer_stays_changes_and_goes_with_nothing_converted(out, tmp_path):
    raw = record(tmp_path / "raw", 1, 2, size=TINY)
    export(raw, out, trainer="robomimic")
    for trainer, expected in ((None, ["robomimic.json"]), ("diffusion_policy", ["config.py"]), ("none", [])):
        assert export(raw, out, trainer=trainer).written == 0 and seeds_in(out) == [1, 2]
        assert [path.name for path in out.glob("trainer/*")] == expected


def test_diffusion_policy_s_cache_does_not_outlive_the_data(out, tmp_path):
    raw = record(tmp_path / "raw", 1, size=TINY)
    export(raw, out, layout="robomimic")
    (cache := out / "dataset.hdf5.zarr.zip").write_bytes(b"old")
    export(record(raw, 2, size=TINY), out)
    assert not cache.exists()
