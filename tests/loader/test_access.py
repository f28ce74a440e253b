"""A dataset's length, its episodes by number, its slices and its table."""

import pickle

import numpy as np
import pytest

import robo_datasets as rd
from tests.support.helpers import DUMMY, QUICK, LeRobot, files, load
from tests.support.marks import marks_on
from tests.support.sampling import ACTION, STATE, numbered, of_episodes, of_lengths


def opened(name="agilex", **inputs):
    return rd.open_dataset(DUMMY / name, inputs=rd.InputOptions(**inputs))


def halves(episode):
    return [episode[: len(episode) // 2], episode[len(episode) // 2 :]]


def summary_of(episodes):
    return [(one.id, one.task, one.fps, one[ACTION].tolist()) for one in episodes]


DATASETS = {
    "trimmed and filtered": opened,
    "a format that gives no samples": lambda: opened("bridge"),
    "excluded by a path inside the records": lambda: opened("droid", exclude=["*/failure/*"]),
    "limited": lambda: opened("droid", limit=2, start_episode=1),
    "by task": lambda: opened(task="Roll", max_per_task=2),
    "resampled": lambda: opened(resample=12.5),
    "dropped and cut": lambda: opened("droid", drop_episodes=["1"], cut=["2=:3,4:"]),
    "held out": lambda: opened("droid", val_fraction=0.4, split="val"),
    "divided and filtered": lambda: opened("droid").map(halves).filter(lambda one: len(one) > 3),
    "merged": lambda: rd.merge(of_lengths(3, 4), of_lengths(5)),
    "a stream": lambda: rd.from_episodes(iter([numbered(0, 3), numbered(1, 4)]), fps=10),
}


@pytest.mark.cases(6)
@pytest.mark.parametrize("name", DATASETS)
def test_an_index_gives_what_iterating_does(name):
    data = DATASETS[name]()
    expected = summary_of(data)
    filtered = data.filtered.copy()
    assert len(data) == len(expected) > 1
    assert data.filtered == filtered
    assert summary_of(data[number] for number in range(len(data))) == expected
    assert summary_of([data[-1], data[np.int64(0)]]) == [expected[-1], expected[0]]
    assert summary_of(data[1:]) == expected[1:]
    assert len(data[:1]) == 1
    with pytest.raises(IndexError, match=f"has {len(expected)} episodes"):
        data[len(expected)]


def test_marks_apply(tmp_path):
    ids = opened("droid").table()["id"].to_pylist()
    marks = marks_on(DUMMY / "droid", tmp_path / "marks.json", {ids[0]: {"mark": "drop"}, ids[2]: {"task": "Mine"}})
    data = opened("droid", marks=str(marks))
    assert data.table()["number"].to_pylist() == [1, 2, 3, 4]
    assert data[1].task == "Mine"
    samples = data.samples()
    assert {one["task"] for one in samples if one["episode"] == 1} == {"Mine"}


def test_the_table():
    table = opened().table()
    assert table.select(["episode", "number", "source", "split", "steps", "seconds", "steps_trimmed"]).to_pydict() == {
        "episode": [0, 1, 2],
        "number": [0, 2, 3],
        "source": ["push_ball/episode_0.hdf5", "roll_ball/episode_2.hdf5", "roll_ball/episode_10.hdf5"],
        "split": ["train"] * 3,
        "steps": [13, 11, 12],
        "seconds": [0.52, 0.44, 0.48],
        "steps_trimmed": [3, 3, 3],
    }


def test_the_table_takes_any_metadata():
    values = [{"split": "x", "rig": 1, "ok": True}, {"rig": "b\udcff"}]
    data = of_episodes([numbered(0, 2).replace(metadata=one) for one in values], fps=None)
    columns = data.table().to_pydict()
    assert [columns[name] for name in ("metadata/split", "rig", "ok", "seconds")] == [
        ["x", None],
        ["1", "b\\udcff"],
        [True, None],
        [None, None],
    ]


def test_lists_masks_and_slices_of_slices():
    data = of_lengths(3, 4, 5, 6)

    def lengths(some):
        assert [len(one) for one in some] == some.table()["steps"].to_pylist()
        return [len(one) for one in some]

    assert lengths(data[[3, 1]]) == [6, 4]
    assert lengths(data[::-1][1:].map(lambda one: one[1:])) == [4, 3, 2]
    assert lengths(data[data.table()["steps"].to_numpy() > 4]) == [5, 6]
    assert lengths(data[[]]) == lengths(data[9:]) == []
    with pytest.raises(rd.ConversionError, match="each episode once"):
        data[[1, 2, 1]]
    with pytest.raises(rd.ConversionError, match="in their order"):
        data.map(halves)[::-1]
    with pytest.raises(TypeError, match="not 'action'"):
        data["action"]


def test_a_slice_keeps_each_side():
    data = opened("droid", val_fraction=0.4)
    sides = data.table()["split"].to_pylist()
    assert sides.count("val") == 2
    assert data[1:].map(rd.Resize(8, 8)).table()["split"].to_pylist() == sides[1:]
    held_out = [one.id for one in opened("droid", val_fraction=0.4, split="val")]
    assert [data[number].id for number, side in enumerate(sides) if side == "val"] == held_out


def test_a_slice_is_exported_as_its_episodes_are(tmp_path):
    rd.export_lerobot(opened()[:2], tmp_path / "slice", run=QUICK)
    rd.export_lerobot(opened(limit=2), tmp_path / "limit", run=QUICK)
    assert files(tmp_path / "slice") == files(tmp_path / "limit")

    rd.export_lerobot(opened()[1:], tmp_path / "slice", run=QUICK)
    assert len(LeRobot(tmp_path / "slice").column("action")) == 11 + 12

    rd.build(opened()[[2]], data_dir=tmp_path, options=rd.BuildOptions(name="one"), run=QUICK)
    assert len(load(next((tmp_path / "one").rglob("dataset_info.json")).parent)) == 1
    assert [len(one) for one in rd.merge(opened()[:1], opened()[2:].map(rd.Resample(25)))] == [13, 12]


def test_a_slice_cannot_be_saved_as_a_pipeline(tmp_path):
    with pytest.raises(rd.ConversionError, match="Python"):
        rd.export_lerobot(opened()[:2], tmp_path / "out", run=QUICK, save_pipeline=tmp_path / "pipeline.yaml")


@pytest.mark.parametrize("collect", [list, tuple, lambda data: [*data], lambda data: sorted(data, key=len)])
def test_collecting_runs_each_function_once(collect):
    calls = []
    data = of_lengths(3, 4).filter(lambda one: not calls.append(len(one)))
    assert data
    assert len(collect(data)) == 2
    assert calls == [3, 4]


def test_a_length_beside_an_iterator():
    data = of_lengths(3, 4)
    assert [(number, total) for (number, _), total in zip(enumerate(data), [len(data)] * 2, strict=True)] == [
        (0, 2),
        (1, 2),
    ]


def test_a_dataset_goes_to_a_worker_once_it_is_counted():
    data = opened().map(lambda one: one.replace({ACTION: one[ACTION] * 2}))
    with pytest.raises(rd.ConversionError, match=r"call len\(data\) before"):
        len(pickle.loads(pickle.dumps(data)))
    assert len(data) == 3
    assert summary_of([pickle.loads(pickle.dumps(data))[1]]) == summary_of([data[1]])


@pytest.mark.parametrize("chosen", [lambda: opened("droid")[3:], lambda: opened(drop_episodes=["0"])])
def test_a_worker_never_gets_episodes_that_were_left_out(chosen):
    data = chosen()
    with pytest.raises(rd.ConversionError, match=r"call len\(data\) before"):
        list(pickle.loads(pickle.dumps(data)))
    assert len(data) == 2
    assert summary_of(pickle.loads(pickle.dumps(data))) == summary_of(data)


def test_another_episode_never_takes_a_number():
    episodes = [numbered(0, 3), numbered(1, 4)]
    data = of_episodes(episodes)
    assert data[1][STATE][0, 0] == 100
    episodes[1] = numbered(2, 5)
    with pytest.raises(rd.BadEpisode, match="not as it was when the dataset was counted"):
        data[1]
