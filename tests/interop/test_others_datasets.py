"""Datasets that others wrote, converted, and read by lerobot and TFDS."""

import json
from pathlib import Path

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow_datasets as tfds

import robo_datasets as rd
from dummy_data.generate import film, write_rlds
from robo_datasets.transforms.profiles.shipped import open_x_table, row_name
from tests.support.foreign_lerobot import SIZE, TOP, VERSIONS, Foreign, convert, picture_file, steps_shown
from tests.support.helpers import QUICK, LeRobot, load, psnr, run_lerobot

pytestmark = pytest.mark.interop


def sampled(python, *roots):
    run_lerobot(python, "lerobot_sampler.py", *roots)
    return [(json.loads(Path(f"{root}.json").read_text()), dict(np.load(f"{root}.npz"))) for root in roots]


def as_stored(source):
    """The columns, each row's task and the videos of a dataset that has one frame a row, by pyarrow and av."""
    table = pa.concat_tables(pq.read_table(path) for path in sorted(source.glob("data/*/*.parquet")))
    kept = [one.name for one in table.schema if one.name != "timestamp" and not pa.types.is_binary(one.type)]
    if (source / "meta/tasks.jsonl").exists():
        tasks = [json.loads(line)["task"] for line in (source / "meta/tasks.jsonl").read_text().splitlines()]
    else:
        tasks = list(pq.read_table(source / "meta/tasks.parquet").to_pandas().index)
    videos = {}
    for path in sorted(source.rglob("*.mp4")):
        videos.setdefault(next(part for part in path.parts[-3:-1] if "chunk" not in part), []).append(path)
    return table.select(kept).to_pydict(), [tasks[number] for number in table["task_index"].to_pylist()], videos


def frames_at(paths, steps):
    def frames():
        for path in paths:
            with av.open(str(path)) as container:
                yield from container.decode(video=0)

    return [frame.to_ndarray(format="rgb24") for step, frame in enumerate(frames()) if step in steps]


@pytest.mark.parametrize("name", ["cr5", "gr00t", "internvla", "so101"])
def test_a_real_dataset_has_its_own_values_in_every_form(name, real, lerobot_pythons, tmp_path):
    source = real / f"lerobot_{name}/data"
    columns, tasks, videos = as_stored(source)
    for version in VERSIONS:
        rd.export_lerobot(source, tmp_path / version, options=rd.LeRobotOptions(format_version=version), run=QUICK)
        ((rows, pictures),) = sampled(lerobot_pythons[version], tmp_path / version)
        assert rows["task"] == [tasks[step] for step in rows["steps"]] and pictures.keys() == videos.keys()
        for key, values in columns.items():
            np.testing.assert_array_equal(np.ravel(rows[key]), np.ravel(values), err_msg=key)
        expected = {key: frames_at(paths, rows["steps"]) for key, paths in videos.items()}
        for key, frames in pictures.items():
            assert min(map(psnr, 255 * frames.transpose(0, 2, 3, 1), expected[key])) > 90
    built = rd.build(source, data_dir=tmp_path, options=rd.BuildOptions(name="mine"), run=QUICK)
    episodes = load(built.folder)

    def steps_of(key):
        path = "steps/" + key.replace("observation.images.", "observation.").replace(".", "/")
        return np.concatenate([one[path if path in one else f"steps/{key}"] for one in episodes])

    assert [task.decode() for task in steps_of("language_instruction")] == tasks
    for key in columns.keys() - {"index", "frame_index", "episode_index", "task_index"}:
        np.testing.assert_array_equal(steps_of(key).ravel(), np.ravel(columns[key]), err_msg=key)
    for key, frames in expected.items():
        assert min(map(psnr, steps_of(key)[rows["steps"]], frames)) > 37


def test_each_profile_fits_its_published_schema(real, tmp_path):
    fitted = set()
    for folder in sorted(real.glob("open_x_schemas/data/*/*")):
        if not (name := row_name(folder.parent.name)):
            continue
        features = tfds.features.FeatureConnector.from_config(folder)
        source = write_rlds(
            tmp_path / folder.parent.name, folder.parent.name, {"train": [[example_of(features)]]}, features
        )
        out, inputs = tmp_path / "out" / folder.parent.name, rd.InputOptions()
        if "fps" not in open_x_table()[name]:
            with pytest.raises(rd.ConversionError, match="pass --fps"):
                rd.export_lerobot(source, out, run=QUICK)
            inputs = rd.InputOptions(fps=10)
        summary = rd.export_lerobot(source, out, inputs=inputs, run=QUICK)
        dataset = LeRobot(summary.folder)
        assert not summary.failed and dataset.info["robot_type"] == open_x_table()[name]["robot_type"], name
        for key in ("observation.state", "action"):
            assert dataset.column(key).shape[1] == len(dataset.features[key]["names"]), name
        fitted.add(folder.parent.name)
    assert len(fitted) == 54


def example_of(feature):
    if isinstance(feature, tfds.features.FeaturesDict):
        return {name: example_of(child) for name, child in feature.items()}
    if isinstance(feature, tfds.features.Sequence):
        return [example_of(feature.feature)] * (
            3 if isinstance(feature, tfds.features.Dataset) else feature.shape[0] or 1
        )
    shape = [size or 8 for size in feature.shape]
    if feature.np_dtype in (np.object_, np.str_):
        return np.full(shape, "task", object) if shape else "task"
    return np.ones(shape, feature.np_dtype)[()]


def test_depth_as_lerobot_writes_it_is_read_by_lerobot_as_before(lerobot_pythons, tmp_path, out):
    python, key = lerobot_pythons["v3.0"], "observation.images.depth"
    run_lerobot(python, "lerobot_depth_writer.py", tmp_path / "source")
    sources = sorted((tmp_path / "source").iterdir())
    results = [convert(source, out / source.name)[0].root for source in sources]
    found = sampled(python, *sources, *results)
    assert len(sources) == 4 and not any(rd.verify(source, quiet=True).problems for source in sources)
    for (_, before), (_, after) in zip(found[:4], found[4:], strict=True):
        np.testing.assert_allclose(after[key], before[key], atol=1)  # a half millimetre may round either way


@pytest.mark.parametrize("version", VERSIONS)
def test_lerobot_opens_what_we_make_of_unusual_pictures_and_keys(version, lerobot_pythons, tmp_path, out):
    grey, depth = np.full(SIZE, 60, np.uint8), np.full(SIZE, 1000, np.uint16)
    source = Foreign().keep_rows([0, 1, 4, 5])
    source.steps = [ids[:4] for ids in source.steps]
    source.add("has_image", {"dtype": "bool", "shape": [1]}, bool)
    source.add_pictures("observation.images.grey", SIZE, lambda _: picture_file(grey))
    source.add_pictures("observation.depth_image", (*SIZE, 1), lambda _: picture_file(depth, "TIFF"))
    source.add_pictures(
        "observation.images.few", (*SIZE, 3), lambda _: picture_file(film(0, 0, 1, SIZE)[0], "PNG", "P")
    )
    convert(source.write(tmp_path / "source"), out, version, images=True)
    ((rows, pictures),) = sampled(lerobot_pythons[version], out)
    assert steps_shown(255 * pictures[TOP]) == [x for x, _ in rows["observation.state"]]
    assert pictures["observation.images.few"].shape == (12, 3, *SIZE) and rows["has_image"][:2] == [False, True]
    assert (pictures["observation.depth_image"] == 1000).all()
    np.testing.assert_allclose(pictures["observation.images.grey"], 60 / 255, rtol=1e-6)


def test_lerobot_reads_the_same_messages(lerobot_pythons, tmp_path, out):
    text, call = pa.string(), json.dumps({"type": "function", "function": {"name": "say"}})
    kind = pa.struct(
        [*((name, text) for name in ("role", "content", "style", "camera")), ("tool_calls", pa.list_(text))]
    )
    message = {"role": "assistant", "content": None, "style": None, "camera": None, "tool_calls": [call]}
    language = {"dtype": "language", "shape": [1], "names": None}
    source = Foreign().add("language_events", language, lambda i: [message] * (i % 2), pa.list_(kind))
    convert(source.write(tmp_path / "source"), out)
    (before, _), (after, _) = sampled(lerobot_pythons["v3.0"], tmp_path / "source", out)
    assert after == before and before["language_events"][1][0]["tool_calls"]


def test_what_lerobot_merged_or_split_raises_no_alarm(lerobot_pythons, tmp_path, out):
    convert(Foreign().write(tmp_path / "source"), out)
    run_lerobot(lerobot_pythons["v3.0"], "lerobot_editor.py", "rearrange", out)
    for name, episodes in {"out.merged": 6, "out.split/a": 2, "out.split/b": 1, "out.fewer": 2}.items():
        report = rd.verify(tmp_path / name, read_all=True, quiet=True)
        assert (report.problems, report.episodes) == ([], episodes), name
        assert not convert(tmp_path / name, tmp_path / "again" / name)[1].failed


def test_lerobot_extends_a_dataset_with_a_matrix_and_that_raises_no_alarm(lerobot_pythons, tmp_path, out):
    pose, kind = {"dtype": "float32", "shape": [4, 4], "names": None}, pa.list_(pa.list_(pa.float32()))
    source = (
        Foreign().add("observation.pose", pose, lambda i: (i * np.eye(4)).tolist(), kind).write(tmp_path / "source")
    )
    convert(source, out)
    run_lerobot(lerobot_pythons["v3.0"], "lerobot_editor.py", "resume", out)
    report = rd.verify(out, against=source, quiet=True)
    assert (report.problems, report.episodes, report.compared) == ([], 4, 3)
    ((rows, _),) = sampled(lerobot_pythons["v3.0"], out)
    assert np.shape(rows["observation.pose"]) == (21, 4, 4)
