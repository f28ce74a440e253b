"""What every source and every exporter must do. One that is added to the catalog needs only a sample here."""

import gc
import os
import pickle
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest

import robo_datasets as rd
from robo_datasets import catalog
from robo_datasets.io.media.camera import Camera
from tests.support import bags, folders, hdf5_layouts, replay_buffers
from tests.support.helpers import DUMMY, QUICK, ROOT, counts, files, is_red, load
from tests.support.marks import DROP, marks_on, ranges


def rlds_sample(folder):
    path = rd.build("bridge", DUMMY / "bridge", data_dir=folder, run=QUICK).folder
    (path / "metadata.json").unlink()  # which makes it anyone's
    return path


# Each writes below a folder, and returns an input of at least three episodes with dummy_data's red marker.
SAMPLES = {
    "agilex": lambda folder: shutil.copytree(DUMMY / "agilex", folder / "agilex"),
    "bridge": lambda folder: shutil.copytree(DUMMY / "bridge", folder / "bridge"),
    "droid": lambda folder: shutil.copytree(DUMMY / "droid", folder / "droid"),
    "rlds": rlds_sample,
    "built": lambda folder: rd.build("agilex", DUMMY / "agilex", data_dir=folder, run=QUICK).folder,
    "lerobot": lambda folder: rd.export_lerobot(DUMMY / "droid", folder / "lerobot", run=QUICK).folder,
    "hdf5": hdf5_layouts.sample,
    "hdf5_export": lambda folder: rd.export_hdf5(DUMMY / "agilex", folder / "export", run=QUICK).folder,
    "zarr": replay_buffers.sample,
    "rosbag": bags.sample,
    "folder": folders.sample,
}
OUTPUTS = ["build", *catalog.EXPORTERS]
ALL = rd.InputOptions(split="all")


@pytest.fixture(scope="module", params=[*catalog.SOURCES, "hdf5_export"])
def sample(request, tmp_path_factory):
    path = SAMPLES[request.param](tmp_path_factory.mktemp(request.param))
    assert rd.open_dataset(path).source.name == request.param
    return path


def convert(output, source, out, inputs=ALL):
    if not (source if isinstance(source, rd.Dataset) else rd.open_dataset(source)).info.facts.fps:
        inputs = replace(inputs, fps=5)  # RLDS has no place for a rate
    if output == "build":
        return rd.build(source, data_dir=out, inputs=inputs, options=rd.BuildOptions(name="my_robot"), run=QUICK)
    return rd.export(output, source, out, inputs=inputs, run=QUICK)


def test_a_listing_is_ordered_unique_and_the_same_each_time(sample):
    entries, again = (list(rd.open_dataset(sample).source.entries()) for _ in range(2))
    assert entries == again and len({entry.id for entry in entries}) == len(entries) >= 3
    assert [entry.number for entry in entries] == sorted(entry.number for entry in entries)


@pytest.mark.cases(4)
def test_episodes_are_in_true_colour_and_outlive_the_loop(sample):
    episodes = list(rd.open_dataset(sample))
    assert len(episodes) >= 3
    for episode in episodes:
        assert episode["action"].shape[0] == len(episode) and episode.source and episode.cameras
        for camera in episode.cameras.values():
            frames = np.asarray(camera)
            assert frames.shape == camera.shape and is_red(frames)
            np.testing.assert_array_equal(camera[3], frames[3])
            for steps in (slice(None, None, 2), slice(None, None, -1), [4, 0, 1]):
                np.testing.assert_array_equal(np.asarray(camera[steps]), frames[steps])


def test_a_worker_reads_an_entry_with_its_own_copy_of_the_dataset(sample):
    dataset, entries = rd.open_dataset(sample).listed()
    copy, sent = pickle.loads(pickle.dumps((dataset, entries[::-1])))
    assert [one.value for one in copy.read(sent, len)][::-1] == [one.value for one in dataset.read(entries, len)]


def test_a_limit_counts_kept_episodes(sample):
    first, second, *_ = rd.open_dataset(sample)
    assert [one.id for one in rd.open_dataset(sample, inputs=rd.InputOptions(limit=2))] == [first.id, second.id]


@pytest.mark.grid
@pytest.mark.parametrize("output", OUTPUTS)
def test_it_converts_accounts_for_every_episode_resumes_and_verifies(output, sample, out, tmp_path):
    summary = convert(output, sample, out)
    assert sum(counts(summary)) == rd.inspect(sample, run=QUICK).episodes and summary.written >= 3
    assert not summary.failed and convert(output, sample, out).reused == summary.written
    report = rd.verify(summary.folder, against=sample, read_all=True, quiet=True)
    assert (report.problems, report.compared) == ([], summary.written)
    assert rd.inspect(summary.folder, run=QUICK).steps == summary.steps
    convert(output, rd.open_dataset(sample), tmp_path / "from_dataset")
    assert files(tmp_path / "from_dataset") == files(out)


@pytest.mark.cases(2)
@pytest.mark.parametrize("output", OUTPUTS)
def test_marks_drop_cut_and_name_its_episodes_as_an_update(output, sample, out, tmp_path):
    everything = replace(ALL, keep_failures=True, keep_unlabelled=True)
    first, second, third, *others = rd.open_dataset(sample, inputs=everything)
    cut = {"ranges": ranges((3, 6, "Marked"))}
    marks = marks_on(sample, tmp_path / "marks.json", {first.id: DROP, second.id: cut, third.id: {"task": "Named"}})
    inputs = replace(everything, marks=marks)
    part, *rest = rd.open_dataset(sample, inputs=inputs)
    assert [one.id for one in (part, *rest)] == [f"{second.id}:3-6", *(one.id for one in (third, *others))]
    convert(output, sample, out, everything)
    summary = convert(output, sample, out, inputs)
    assert (summary.written, summary.reused, summary.failed) == (1, len(rest), [])
    report = rd.verify(summary.folder, against=sample, read_all=True, quiet=True)
    assert (report.problems, report.compared) == ([], 1 + len(rest))
    assert {"Marked": 1, "Named": 1}.items() <= rd.inspect(summary.folder, run=QUICK).tasks.items()


def with_force_in_two_parts(episode):
    force = np.arange(3 * len(episode), dtype=np.float32).reshape(-1, 3)
    changed = episode.replace({"force": force, "action": episode["action"] * 2}, task="Changed")
    return [changed[np.arange(0, len(changed), 2)], changed[1:4]]


@pytest.mark.cases(2)
@pytest.mark.parametrize("output", OUTPUTS)
def test_a_users_edits_and_fields_reach_the_output(output, sample, out):
    plain = rd.open_dataset(sample)
    data = plain.map(with_force_in_two_parts)
    summary = convert(output, data, out)
    assert not summary.failed and summary.written == 2 * convert(output, plain, out.with_name("plain")).written
    report = rd.verify(summary.folder, against=data, read_all=True, quiet=True)
    assert (report.problems, report.compared) == ([], summary.written)
    stored = rd.inspect(summary.folder, run=QUICK)
    assert stored.tasks == {"Changed": summary.written}
    if output == "video":
        assert "force left out: videos hold only pictures" in summary.warnings
    else:
        assert stored.features["force"] == "3 float32"


@pytest.mark.cases(4)
@pytest.mark.parametrize("output", OUTPUTS)
def test_a_torn_file_costs_only_its_own_episodes(output, sample, out, tmp_path):
    copy = shutil.copytree(sample, tmp_path / "copy")
    source = rd.open_dataset(copy).source
    entries = list(source.entries())
    torn = source.root / entries[-1].file
    if source.name == "folder":
        torn = max(torn.iterdir(), key=lambda file: file.is_file() and file.stat().st_size)
    os.truncate(torn, torn.stat().st_size - 999)
    try:
        summary = convert(output, copy, out)
    except rd.ConversionError as error:  # all were in that file
        summary = error.summary
    assert {failure.source for failure in summary.failed} == {entries[-1].file} and sum(counts(summary)) == len(entries)


@pytest.mark.cases(2)
@pytest.mark.parametrize("name", ["agilex", "bridge", "droid"])
def test_a_builder_and_the_video_export_keep_the_same_steps(name, out, tmp_path):
    inputs = rd.InputOptions(require_language=True, motion_threshold=0.6 if name == "agilex" else None)
    built, video = convert("build", DUMMY / name, out, inputs), convert("video", DUMMY / name, tmp_path / "v", inputs)
    assert (built.steps, built.filtered) == (video.steps, video.filtered) and built.filtered
    assert built.steps == sum(len(one["steps/action"]) for split in built.splits for one in load(built.folder, split))


def test_an_hdf5_file_is_told_by_its_content(tmp_path):
    hdf5_layouts.write_demos(tmp_path / "demo.hdf5", [hdf5_layouts.robomimic()])
    assert rd.inspect(tmp_path, run=QUICK).format == "hdf5, robomimic"
    shutil.copytree(DUMMY / "bridge", tmp_path / "bridge")
    assert rd.inspect(tmp_path, run=QUICK).format == "bridge"


def test_only_their_own_folders_and_a_few_files_name_the_three_datasets():
    allowed = re.compile(
        r"(agilex|bridge|droid_video)/.*|exporter/scripts\.py|"
        r"jobs/upgrade\.py|rlds/built\.py|"  # which know what earlier releases guessed
        r"exporter/trainers/openvla\.py|"  # `bridge` is one of OFT's own words
        r"exporter/hdf5/layouts\.py|"  # one is also a robot that ACT and RDT were made for
        r"transforms/spaces/open_x\.py|"  # two of them are rows of that table
        r"sources/series/folder/layouts/(recorders|raw_bridge|raw_droid)\.py|"
        r"(__init__|__main__|api|builders|catalog|cli|options|recognition)\.py"
    )
    package = ROOT / "robo_datasets"
    texts = {str(path.relative_to(package)): path.read_text() for path in package.rglob("*.py")}
    naming = [name for name, text in texts.items() if re.search("agilex|bridge|droid", text, re.IGNORECASE)]
    assert naming and not [name for name in naming if not allowed.fullmatch(name)]


@pytest.mark.parametrize("output", OUTPUTS)
def test_a_job_frees_its_images_without_the_garbage_collector(output, tmp_path):
    """A reference cycle would keep one file's images in a worker's memory beside those of the next."""

    def cameras():
        return sum(type(one) is Camera for one in gc.get_objects())

    gc.disable()
    try:
        before = cameras()
        assert convert(output, DUMMY / "bridge", tmp_path / "out").written
        assert cameras() <= before
    finally:
        gc.enable()
