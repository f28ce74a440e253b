"""`droid_video`, built from the recorder's folders."""

import json
import shutil

import numpy as np
import pytest
import tensorflow_datasets as tfds

import robo_datasets as rd
from tests.support.folders import write_json
from tests.support.helpers import DUMMY, EXPORTS, QUICK
from tests.support.raw_recorders import DROID_CAMERAS, MENU_TASK, droid_name, droid_series, droid_uuid, write_droid

RELEASE = "gs://xembodiment_data/r2d2/r2d2-data-full"


def built(raw, data, **options):
    summary = rd.build("droid_video", raw, data_dir=data, inputs=rd.InputOptions(**options), run=QUICK)
    return summary, list(rd.open_dataset(summary.folder))


def features(folder):
    flat = tfds.builder_from_directory(folder).info.features.get_serialized_info()
    return {key: one.np_dtype for key, one in tfds.core.utils.flatten_nest_dict(flat).items()}


@pytest.fixture(scope="module")
def raw(tmp_path_factory):
    top = tmp_path_factory.mktemp("raw")
    write_droid(top, 0, frames={"wrist": 7})
    write_droid(top, 1, task=MENU_TASK)
    write_droid(top, 2, "failure")
    return top


def test_it_has_the_features_and_the_filters_of_a_build_from_rlds(raw, tmp_path):
    summary, _ = built(raw, tmp_path / "data")
    assert summary.written == 1 and sum(summary.filtered.values()) == 2 and not summary.failed
    assert features(summary.folder) == features(built(DUMMY / "droid", tmp_path / "rlds")[0].folder)
    (episode,) = tfds.as_numpy(tfds.load("droid_video", data_dir=tmp_path / "data", split="train"))
    steps, recorded = list(episode["steps"]), droid_series(7)
    expected = np.column_stack([recorded["action/cartesian_position"], recorded["action/gripper_position"]])
    np.testing.assert_allclose([step["action"] for step in steps], expected, atol=1e-5)
    for place, key in enumerate(DROID_CAMERAS):
        frames = np.array([step["observation"][key.removeprefix("observation/")] for step in steps])
        assert frames.shape == (7, 180, 320, 3) and frames[0, 10, 10, 0] > 200
        np.testing.assert_allclose(frames[:, 150, 250, 1], 20 + 6 * (10 * place + np.arange(7)), atol=3)
    assert [step["reward"] for step in steps] == [0] * 6 + [1]
    assert episode["episode_metadata"]["file_path"].decode() == f"{droid_name(0)}/trajectory.h5"


def test_it_is_verified_against_the_folders_and_exported(raw, tmp_path):
    summary, episodes = built(raw, tmp_path / "data", keep_failures=True, keep_unlabelled=True)
    assert [(one["reward"][-1], one["is_terminal"][-1]) for one in episodes] == [(0, True), (1, True), (1, True)]
    assert not rd.verify(summary.folder, against=raw, run=QUICK).problems
    for name, export in EXPORTS.items():
        assert export(summary.folder, tmp_path / name, run=QUICK).written
        assert not rd.verify(tmp_path / name, against=summary.folder, run=QUICK).problems


def test_an_update_converts_only_the_new_episode(tmp_path):
    write_droid(tmp_path, 5)
    built(tmp_path, tmp_path / "data")
    write_droid(tmp_path, 1)
    summary, episodes = built(tmp_path, tmp_path / "data")
    assert (summary.written, summary.reused) == (1, 1)
    assert len({one.metadata["source_index"] for one in episodes}) == 2


@pytest.mark.cases(2)
@pytest.mark.parametrize("below", ["", "LAB", "LAB/success/2023-07-07", "flat"])
def test_the_published_side_files_match_wherever_the_input_begins(below, raw, tmp_path):
    paths = {droid_uuid(number): droid_name(number) for number in range(2)}
    write_json(tmp_path / "episode_id_to_path.json", paths)
    write_json(tmp_path / "droid_language_annotations.json", {one: {"language_instruction1": "Lift"} for one in paths})
    keys = [f"{RELEASE}/{path}/recordings/MP4--{RELEASE}/{path}/trajectory.h5" for path in paths.values()]
    (tmp_path / "ranges.json").write_text(json.dumps(dict(zip(keys, [[[1, 3], [4, 7]], [[2, 8]]], strict=True))))
    for uuid, path in paths.items() if below == "flat" else ():
        shutil.copytree(raw / path, tmp_path / "flat" / uuid)
    top = tmp_path / below if below == "flat" else raw / below
    _, parts = built(top, tmp_path / "data", annotations=str(tmp_path), keep_ranges=str(tmp_path / "ranges.json"))
    assert [(len(one), one.captions) for one in parts] == [(2, ["Lift"]), (3, ["Lift"]), (6, ["Lift"])]


def test_a_broken_video_costs_only_an_episode_that_needs_it(tmp_path):
    homes = [write_droid(tmp_path / "raw", *names) for names in ((0,), (1,), (2, "failure"))]
    for home in homes[1:]:
        next(home.glob("recordings/MP4/230266??.mp4")).write_bytes(b"cut")
    summary, _ = built(tmp_path / "raw", tmp_path / "data")
    assert summary.written == 1 and ["23026601.mp4" in one.reason for one in summary.failed] == [True]
    assert built(tmp_path / "raw", tmp_path / "one", cameras=["exterior_image_1_left"])[0].written == 2


def test_workers_name_the_way_out_of_svo_files(tmp_path):
    shutil.rmtree(write_droid(tmp_path / "raw", 0) / "recordings/MP4")
    with pytest.raises(rd.ConversionError, match=r"svo_to_mp4\.py"):
        rd.build("droid_video", tmp_path / "raw", data_dir=tmp_path, run=rd.RunOptions(workers=2, quiet=True))


def test_inspect_proposes_the_build_and_the_build_needs_no_word(raw, tmp_path):
    assert rd.inspect(raw, run=QUICK).next_command == f"robo-datasets build droid_video {raw}"
    assert "droid_video" in str(rd.build(raw, data_dir=tmp_path, run=QUICK).folder)
    with pytest.raises(rd.ConversionError, match="`build droid_video` makes of raw episodes"):
        rd.open_dataset(raw, inputs=rd.InputOptions(drop_idle=True))
