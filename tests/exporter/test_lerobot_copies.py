"""What a copy of LeRobot videos reads, decodes and writes, and what it takes over from its inputs."""

import json
import shutil
from collections import Counter

import numpy as np
import pytest

import robo_datasets as rd
from robo_datasets.io.media import clip, video
from robo_datasets.jobs import publish
from tests.support.faults import Killed
from tests.support.helpers import APPEND, QUICK, LeRobot, counts, files, packets

TOP, WRIST = "observation.images.top", "observation.images.wrist"
STEPS, STATE = 44, ".robo_datasets"
RED, BLUE = 0, 2


def episode(seed):
    """Its top camera is red and its wrist camera blue, and both grow brighter."""
    noise = np.random.default_rng(seed).integers(0, 20, (STEPS, 32, 48, 1)).repeat(3, axis=3)
    frames = (noise + np.arange(STEPS)[:, None, None, None] + 20 * seed).astype(np.uint8)
    top, wrist = frames.copy(), frames.copy()
    top[..., RED] += 100
    wrist[..., BLUE] += 100
    actions = np.random.default_rng(seed).random((STEPS, 2))
    return rd.Episode.from_arrays({"action": actions, "observation/top": top, "observation/wrist": wrist}, task="go")


def export(source, out, version="v3.0", run=QUICK, **inputs):
    options = rd.LeRobotOptions(format_version=version)
    summary = rd.export_lerobot(source, out, inputs=rd.InputOptions(**inputs), options=options, run=run)
    assert summary.failed == []
    return summary


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("copies")
    for name, seeds, version in (("a", (0, 1), "v3.0"), ("b", (2, 3), "v2.1"), ("direct", (0, 1, 2, 3), "v3.0")):
        export(rd.from_episodes(list(map(episode, seeds)), fps=10), folder / name, version)
    return folder


@pytest.fixture
def inputs(made, tmp_path):
    return [shutil.copytree(made / name, tmp_path / name) for name in "ab"]


@pytest.fixture
def work(monkeypatch):
    """Counts the frames that are decoded, the packets that are written, and the readings for identities alone."""
    done = Counter()

    def count(owner, name, what, amount):
        original = getattr(owner, name)

        def counted(*given):
            result = original(*given)
            done[what] += amount(result, *given)
            return result

        monkeypatch.setattr(owner, name, counted)

    count(video._Keyframes, "decoded", "decoded", lambda pictures, *_: len(pictures))
    count(clip._Cursor, "_advance", "decoded", lambda *_: 1)
    count(clip, "_packets_for", "read again", lambda *_: 1)
    add = video._Joiner.add
    monkeypatch.setattr(
        video._Joiner,
        "add",
        lambda self, some, template: add(self, (done.update(["written"]) or one for one in some), template),
    )
    return done


def of_cameras(folder):
    """The statistics of the whole, and of each episode."""
    dataset = LeRobot(folder)
    each = [
        {key: one for key, one in row.items() if key.startswith("stats/observation.images")} for row in dataset.episodes
    ]
    return [dataset.stats[TOP], dataset.stats[WRIST]], each


def assert_means_are_the_pictures(out):
    dataset = LeRobot(out)
    for number, row in enumerate(dataset.episodes):
        for key in (TOP, WRIST):
            seen = np.mean(dataset.frames(key, number), axis=(0, 1, 2)) / 255
            assert np.ravel(row[f"stats/{key}/mean"]) == pytest.approx(seen, abs=0.03)


def test_a_merge_of_exports_writes_each_packet_once_and_has_their_exact_statistics(made, inputs, work, out):
    export(rd.merge(*inputs), out)
    assert +work == {"written": 4 * 2 * STEPS}
    assert of_cameras(out) == of_cameras(made / "direct")
    assert packets(out, TOP) == packets(made / "direct", TOP)
    assert rd.verify(out, against=rd.merge(*inputs), read_all=True, quiet=True).problems == []


def test_digests_that_a_copy_takes_are_those_of_a_reading_alone(inputs, tmp_path):
    def footage(out):
        lines = (out / STATE / "receipts.txt").read_text().splitlines()
        recordings = [json.loads(line.split(" ", 2)[2]).get("recording") for line in lines]
        return {one["entry"]["id"]: one["digests"] for one in recordings if one and one["digests"]}

    export(rd.merge(*inputs), tmp_path / "copied")
    export(rd.merge(*inputs), tmp_path / "encoded", resize="16x16")
    assert footage(tmp_path / "copied") == footage(tmp_path / "encoded") and len(footage(tmp_path / "copied")) == 4


def without_state(root):
    shutil.rmtree(root / STATE)


def with_videos_exchanged(root):
    top, wrist = (next((root / "videos" / key).rglob("*.mp4")) for key in (TOP, WRIST))
    old = top.read_bytes()
    top.write_bytes(wrist.read_bytes())
    wrist.write_bytes(old)


def with_damaged_receipts(root):
    path = root / STATE / "receipts.txt"
    path.write_text(path.read_text().replace('"histograms"', '"histogramz"'))


def with_damaged_manifest(root):
    (root / STATE / "manifest.json").write_text('{"format": 4, "files": []}')


@pytest.mark.parametrize("change", [without_state, with_videos_exchanged, with_damaged_receipts, with_damaged_manifest])
def test_statistics_that_nothing_vouches_for_are_made_from_the_pictures(change, inputs, work, out):
    change(inputs[0])
    export(rd.merge(*inputs), out)
    assert work["decoded"] == 2 * 2 * 3  # of the two cameras of that input's two episodes
    assert_means_are_the_pictures(out)


def test_statistics_follow_an_edit_of_the_steps(inputs, out):
    export(inputs[0], out, cut=["0=:8", "1=36:"])
    assert set(packets(out, TOP)) < set(packets(inputs[0], TOP))
    assert_means_are_the_pictures(out)


def test_statistics_follow_cameras_whose_names_are_exchanged(made, inputs, out):
    export(inputs[0], out, rename=["top=wrist", "wrist=top"])
    assert LeRobot(out).stats[TOP] == LeRobot(made / "a").stats[WRIST]
    assert_means_are_the_pictures(out)


def killed_before_packing(inputs, out):
    def kill(*_):
        raise Killed

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
        patch.setattr(publish, "_pack", kill)
        export(rd.merge(*inputs), out)


def test_a_killed_merge_resumes_and_reads_again_only_an_input_that_was_replaced(made, inputs, tmp_path, out):
    export(rd.merge(*inputs), tmp_path / "whole")
    killed_before_packing(inputs, out)
    shutil.rmtree(inputs[1])
    shutil.copytree(made / "b", inputs[1])
    assert counts(export(rd.merge(*inputs), out))[:2] == (2, 2)
    assert files(out) == files(tmp_path / "whole")


def test_an_input_that_changes_before_it_is_copied_stops_the_job_and_a_rerun_has_its_new_pictures(inputs, out):
    pack = publish._pack
    with pytest.MonkeyPatch.context() as patch, pytest.raises(rd.ConversionError, match="mp4 has changed or gone"):
        patch.setattr(publish, "_pack", lambda *given: with_videos_exchanged(inputs[0]) or pack(*given))
        export(rd.merge(*inputs), out)
    assert not (out / "meta").exists()
    export(rd.merge(*inputs), out)
    assert packets(out, TOP) == packets(inputs[0], TOP) + packets(inputs[1], TOP)
    assert_means_are_the_pictures(out)


def test_an_episode_that_was_set_aside_returns_without_its_input(made, inputs, out):
    export(inputs[0], out)
    export(inputs[0], out, drop_episodes="1")
    shutil.rmtree(inputs[0])
    export(inputs[1], out, run=rd.RunOptions(**vars(APPEND) | {"restore": ["episode_1"]}))
    assert sorted(packets(out, TOP)) == sorted(packets(made / "direct", TOP))
