"""The receipts of finished runs lie in one file, whose damage never costs an episode unnoticed."""

import shutil

import pytest

import robo_datasets as rd
from robo_datasets.jobs.state_files import ASIDE, BUNDLE, MANIFEST, RECAP, RECEIPTS, STATE_FOLDER, UNCLAIMED
from tests.support.helpers import APPEND, JOBS, PRUNE, counts, files, record, run, seeds_in

pytestmark = pytest.mark.grid("job")

TINY = (16, 16)
DAMAGE = {
    "cut off": lambda text: text[: text.index(b"\n") + 30],
    "deleted": lambda text: None,
    "a name changed": lambda text: text.replace(b'"episodes"', b'"episodez"'),
    "a number changed": lambda text: text.replace(b'"episodes": [[', b'"episodes": [[1'),
}


def damage(folder, how):
    bundle = folder / BUNDLE
    text = DAMAGE[how](whole := bundle.read_bytes())
    assert text != whole
    bundle.unlink()
    if text:
        bundle.write_bytes(text)
    return whole


def state_files(folder):
    return [path for path in (folder / STATE_FOLDER).rglob("*") if path.is_file()]


@pytest.mark.parametrize("job", JOBS)
def test_the_state_has_as_many_files_for_any_number_of_episodes(job, tmp_path, out):
    folder = run(job, record(tmp_path / "raw", 0, size=TINY), out).folder
    few = len(state_files(folder))
    assert counts(run(job, record(tmp_path / "raw", *range(1, 6), size=TINY), out)) == (5, 1, 0, 0)
    assert len(state_files(folder)) == few < 10


@pytest.mark.cases(1)
@pytest.mark.parametrize("how", DAMAGE)
@pytest.mark.parametrize("job", ["build", "lerobot"])
def test_episodes_whose_receipts_are_damaged_are_converted_again(job, how, tmp_path, out):
    raw = record(tmp_path / "raw", 0, 1, 2, size=TINY)
    folder, before = run(job, raw, out).folder, files(out)
    damage(folder, how)
    if how == "a name changed":  # which keeps the size, and so only shows once there is something to do
        (folder / RECAP).unlink()
    assert run(job, raw, out).written >= 2 and files(out) == before
    shutil.rmtree(raw)
    assert counts(run(job, record(raw, 3, size=TINY), out, APPEND)) == (1, 3, 0, 0)


@pytest.mark.cases(2)
@pytest.mark.parametrize("how", DAMAGE)
@pytest.mark.parametrize("job", ["build", "lerobot"])
def test_without_receipts_and_recordings_a_run_is_refused_until_they_are_back(job, how, tmp_path, out):
    raw = record(tmp_path / "raw", 0, 1, 2, size=TINY)
    folder, before = run(job, raw, out).folder, files(out)
    whole = damage(folder, how)
    shutil.rmtree(raw)
    with pytest.raises(rd.ConversionError, match="would be lost"):
        run(job, record(raw, 3, size=TINY), out, APPEND)
    assert files(out) == before
    (folder / BUNDLE).write_bytes(whole)
    run(job, raw, out, APPEND)
    assert seeds_in(job, out) == [0, 1, 2, 3]


@pytest.mark.parametrize("job", JOBS)
def test_set_aside_files_outlive_their_receipts(job, tmp_path, out):
    raw = record(tmp_path / "raw", 0, 1, size=TINY)
    run(job, raw, out)
    (raw / "episode_1.hdf5").unlink()
    folder = run(job, raw, out).folder
    aside = {path.name: path.read_bytes() for path in (folder / STATE_FOLDER / "aside").iterdir()}
    damage(folder, "deleted")
    assert any(UNCLAIMED in warning for warning in run(job, raw, out).warnings)
    assert {path.name: path.read_bytes() for path in (folder / UNCLAIMED).iterdir()} == aside != {}


@pytest.mark.parametrize("job", JOBS)
def test_files_that_return_or_are_pruned_are_not_kept_as_unclaimed(job, tmp_path, out):
    raw = record(tmp_path / "raw", 0, 1, 2, size=TINY)
    folder = run(job, raw, out).folder
    few = len(state_files(folder))
    assert run(job, raw, out, include="episode_0*").set_aside == 2
    assert run(job, raw, out, exclude="episode_2*").set_aside == 1
    run(job, raw, out, PRUNE, exclude="episode_2*")
    assert len(state_files(folder)) == few


def test_a_damaged_receipt_of_a_broken_run_does_not_replace_the_bundled_one(tmp_path, out):
    raw = record(tmp_path / "raw", 0, 1, size=TINY)
    run("tfrecord", raw, out)
    for line in (out / BUNDLE).read_text().splitlines():
        (out / RECEIPTS / line.split()[1]).write_bytes(bytes(50))
    assert counts(run("tfrecord", record(raw, 2, size=TINY), out)) == (1, 2, 0, 0)
    assert counts(run("tfrecord", record(raw, 3, size=TINY), out)) == (1, 3, 0, 0)


@pytest.mark.parametrize("job", JOBS)
def test_a_refused_run_keeps_the_set_aside_episodes_of_a_state_whose_manifest_is_damaged(job, tmp_path, out):
    raw = record(tmp_path / "raw", 0, 1, size=TINY)
    run(job, raw, out)
    (raw / "episode_1.hdf5").unlink()
    folder = run(job, raw, out).folder
    (folder / MANIFEST).write_text("{")
    before = {path: path.read_bytes() for path in (folder / BUNDLE, *(folder / ASIDE).iterdir())}
    assert len(before) > 1
    (raw / "episode_0.hdf5").write_bytes(b"broken")
    with pytest.raises(rd.ConversionError):
        run(job, raw, out)
    assert {path: path.read_bytes() for path in before} == before
