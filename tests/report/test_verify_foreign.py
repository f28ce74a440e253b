"""What `verify` sees without the reader that made the output, and where it must stay quiet."""

import shutil

import numpy as np
import pytest

import robo_datasets as rd
from robo_datasets.sources.lerobot import episodes, videos
from tests.support.damage import edit
from tests.support.foreign_lerobot import STATE, TOP, Foreign, convert
from tests.support.helpers import JOBS, QUICK, record, run

DATA, EPISODES = "data/chunk-000/file-000.parquet", "meta/episodes/chunk-000/file-000.parquet"
WHAT = "annotation.human.task_description"


def found(out, against=None):
    return "\n".join(map(str, rd.verify(out, against=against, quiet=True).problems))


def rich():
    source = Foreign().add(WHAT, {"dtype": "int64", "shape": [1]}, lambda i: i // 6)
    source.files["meta/modality.json"] = "{}"
    source.info["splits"] = {"train": "0:2", "val": "2:3"}
    source.rows[0]["operator"] = "first"
    return source


def of_episode(key, value):
    return edit(EPISODES, lambda rows: rows[1].update({key: value}))


def of_info(change):
    return edit("meta/info.json", change)


# The output's version, whether the source is needed, how the fault is planted, and what the report must say.
FAULTS = {
    "total": ("v3.0", False, of_info(lambda one: one.update(total_frames=17)), "total_frames: is 17; expected 18"),
    "declared type": (
        "v3.0",
        False,
        of_info(lambda one: one["features"][STATE].update(dtype="float64")),
        "its stored type is 'float32'; expected 'float64'",
    ),
    "declared width": (
        "v2.1",
        False,
        of_info(lambda one: one["features"][STATE].update(shape=[3])),
        f"declares {STATE}",
    ),
    "split past the end": ("v3.0", False, of_info(lambda one: one["splits"].update(val="2:9")), "the split val is"),
    "other splits": ("v2.1", True, of_info(lambda one: one.update(splits={"train": "0:3"})), "its split"),
    "source path": ("v3.0", True, of_episode("source_path", "episode_7"), "source_path: is ['episode_7']"),
    "episode field": ("v3.0", True, of_episode("operator", "other"), "its operator"),
    "episode's numbers": ("v3.0", False, of_episode(f"stats/{STATE}/max", [11, 99]), "episode_1: observation.state"),
    "episode's camera": ("v3.0", False, of_episode(f"stats/{TOP}/mean", [[[0.9]]] * 3), "its stored mean is [0.9"),
    "camera as a whole": (
        "v2.1",
        False,
        edit("meta/stats.json", lambda one: one[TOP].update(std=[[[0.0]]] * 3)),
        f"meta/stats.json: {TOP}: its stored std",
    ),
    "refused by lerobot 0.3.3": (
        "v2.1",
        False,
        edit("meta/episodes_stats.jsonl", lambda rows: rows[0]["stats"][TOP].update(min=[[[0]]])),
        "lerobot 0.3.3 refuses",
    ),
    "frame times": ("v3.0", False, of_episode(f"videos/{TOP}/from_timestamp", 0.7), "its first frame in"),
    "index to nowhere": (
        "v3.0",
        False,
        edit(DATA, lambda rows: rows[7].update({WHAT: 9})),
        "has 9, which is not a task",
    ),
    "index to another text": (
        "v3.0",
        True,
        edit(DATA, lambda rows: rows[7].update({WHAT: 2})),
        "is 'fig'; the source has 'plum'",
    ),
    "file did not arrive": (
        "v3.0",
        True,
        lambda root: (root / "meta/modality.json").unlink(),
        "meta/modality.json: is in the source, but missing here",
    ),
}


@pytest.mark.cases(5)
@pytest.mark.parametrize("fault", FAULTS)
def test_each_planted_fault_is_caught_without_our_state(fault, tmp_path, out):
    version, needs_source, plant, message = FAULTS[fault]
    convert(source := rich().write(tmp_path / "source"), out, version)
    shutil.rmtree(out / ".robo_datasets")
    assert not found(out, source)
    plant(out)
    assert message in found(out, source if needs_source else None)


@pytest.mark.parametrize(
    ("owner", "name", "misreading", "message"),
    [
        (videos.VideoReader, "_paired", lambda self, _, __, times: times[:4], "lacks the frame at its 0.500 s"),
        (episodes.EpisodeReader, "_tasks", lambda *_: np.full(4, "pear", object), "is 'pear'; expected 'plum'"),
        (episodes, "column", lambda *_: np.zeros((4, 2), np.float32), "which is not what it holds"),
    ],
)
def test_a_misreading_that_the_output_shares_is_caught(owner, name, misreading, message, tmp_path, out, monkeypatch):
    source = Foreign().keep_rows([0, 1, 4, 5]).write(tmp_path / "source")
    monkeypatch.setattr(owner, name, misreading)
    rd.export_lerobot(source, out, run=QUICK)
    assert message in found(out, source)


@pytest.mark.cases(1)
@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("has_state", [True, False])
def test_one_new_recording_is_one_missing_episode(job, has_state, tmp_path, out):
    source = record(tmp_path / "raw", 1, 2, 3, 4)
    folder = run(job, source, out).folder
    if not has_state and job in ("build", "lerobot"):  # the others do not name their sources
        shutil.rmtree(folder / ".robo_datasets")
    assert found(folder, record(source, 0)) == "episode_0.hdf5: is in the source, but missing here"


@pytest.mark.parametrize("job", JOBS)
def test_rounding_to_float32_is_no_fault(job, tmp_path, out):
    large = 1e3 + np.random.default_rng(0).random((7, 14)) / 3
    source = record(tmp_path / "raw", 1, action=large)
    assert not found(run(job, source, out).folder, source)


def test_fields_that_did_not_arrive_are_noted(tmp_path, out):
    source = Foreign().add("boxes", None, lambda i: [1.0] * (i % 3)).write(tmp_path / "source")
    convert(source, out)
    assert "boxes left out" in "".join(map(str, rd.verify(out, against=source, quiet=True).notes))
