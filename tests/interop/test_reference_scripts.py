"""Our exports against those of the scripts that they replace."""

import json

import numpy as np
import pytest

import robo_datasets as rd
from benchmarks.reference import run_script
from dummy_data.generate import AGILEX_CAMERAS, droid_episode, write_rlds
from tests.support.helpers import DUMMY, QUICK, files, picture, psnr, records, tensors, video_frames

pytestmark = pytest.mark.interop


@pytest.mark.parametrize(("kind", "name"), [("agilex", "agilex_rdt"), ("bridge", "bridge_numpy")])
def test_records_equal_the_scripts(kind, name, reference, built, out):
    assert run_script(kind, reference, DUMMY / kind, out / "script") == 0
    # For an arm that never moves, the script leaves an empty file and a line in its log.
    theirs = {path: content for path, content in files(out / "script").items() if content and path != "error_log.txt"}
    for route, source in (("raw", DUMMY / kind), ("built", name)):
        rd.export_tfrecord(source, out / route, data_dir=built, run=QUICK)
        assert files(out / route).keys() == theirs.keys()
        for path in theirs:
            if not path.endswith(".tfrecord"):
                assert (out / route / path).read_bytes() == theirs[path]
                continue
            ours, expected = records(out / route / path), records(out / "script" / path)
            for camera in AGILEX_CAMERAS if (kind, route) == ("agilex", "built") else ():
                assert (
                    psnr(*([picture(data) for data in tensors(one, camera, "string")] for one in (ours, expected))) > 35
                )
                for step in ours + expected:
                    del step[camera]
            assert ours == expected


def test_videos_and_index_equal_the_scripts(reference, tmp_path, out):
    def episode(seed):
        captions = ("", "", "") if seed % 7 == 6 else None
        return droid_episode(seed, 3, outcome="failure" if seed % 5 == 4 else "success", captions=captions)

    shards = [list(map(episode, range(start, stop))) for start, stop in ((0, 19), (19, 37), (37, 40))]
    source = write_rlds(tmp_path / "droid", "droid", {"train": shards})
    assert run_script("droid", reference, source, out / "script") == 0
    expected = json.loads((out / "script/index.json").read_text())
    for route, folder in (
        ("raw", source),
        ("built", rd.build("droid_video", source, data_dir=tmp_path, run=QUICK).folder),
    ):
        rd.export_video(folder, out / route, inputs=rd.InputOptions(fps=30), run=QUICK)
        assert files(out / route).keys() == files(out / "script").keys()
        rows = json.loads((out / route / "index.json").read_text())
        assert [{key: row[key] for key in expected[0]} for row in rows] == expected
        for path in {row["path"] for row in rows}:
            ours, theirs = video_frames(out / route / path), video_frames(out / "script" / path)
            assert np.shape(ours) == np.shape(theirs) and psnr(ours, theirs) > 31
