"""What a power cut would leave, worked out from a run's own calls: only what was forced to disk is sure to be there."""

import os
import posix
import shutil
from pathlib import Path

import pytest

from tests.support.helpers import APPEND, JOBS, run
from tests.support.takes import Take, sides_in, val_folder, write_takes

pytestmark = pytest.mark.grid("job")


class Disk:
    """Keeps each file's content, and each folder's names, as of their last `fsync`."""

    def __init__(self, patch):
        self._contents, self._names, self._open = {}, {}, []

        def fsync(descriptor):
            path = Path(f"/proc/self/fd/{descriptor}").readlink()
            self._names[path.stat().st_ino] = self._listed(path) if path.is_dir() else None
            self._contents[path.stat().st_ino] = None if path.is_dir() else path.read_bytes()
            self._open.append(os.open(path, os.O_RDONLY))  # so that no other file gets its number
            posix.fsync(descriptor)  # conftest.py has switched `os.fsync` off

        patch.setattr(os, "fsync", fsync)

    def _listed(self, folder):
        self._open += [os.open(path, os.O_RDONLY) for path in folder.iterdir()]
        return {path.name: (path.stat().st_ino, path.is_dir()) for path in folder.iterdir()}

    def after_a_cut(self, folder, copy):
        self._write(folder.stat().st_ino, copy)
        for descriptor in self._open:
            os.close(descriptor)
        return copy

    def _write(self, folder, copy):
        copy.mkdir()
        for name, (number, is_folder) in (self._names.get(folder) or {}).items():
            if is_folder:
                self._write(number, copy / name)
            else:
                (copy / name).write_bytes(self._contents.get(number) or b"")


@pytest.mark.cases(1)
@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("fraction", [0, 0.4])
def test_a_finished_run_survives_with_what_it_has_set_aside(fraction, job, tmp_path, monkeypatch):
    disk, source, out = Disk(monkeypatch), tmp_path / "raw", tmp_path / "disk/new/out"
    (tmp_path / "disk").mkdir()
    takes = {f"take_{motion}": Take(motion) for motion in range(5)}
    run(job, write_takes(source, **takes), out, val_fraction=fraction)
    (source / "take_1.hdf5").unlink()
    run(job, source, out, val_fraction=fraction)
    (source / "take_2.hdf5").unlink()
    run(job, write_takes(source, late=Take(5)), out, val_fraction=fraction, task="Stir")
    before = sides_in(job, out)

    left = disk.after_a_cut(tmp_path / "disk", tmp_path / "left") / "new/out"
    monkeypatch.undo()
    assert sides_in(job, left) == before and val_folder(left).exists() == val_folder(out).exists()
    shutil.rmtree(source)
    source.mkdir()
    run(job, source, left, APPEND, val_fraction=fraction, task="Stir")
    assert sorted(take for take, _ in sides_in(job, left)) == [Take(motion, task="Stir") for motion in range(6)]
