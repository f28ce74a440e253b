"""Some readers fail an episode that is unlike most. It is sound, so samples must not go on without it."""

import numpy as np
import pytest

import robo_datasets as rd
from tests.support import bags, folders, hdf5_layouts, replay_buffers
from tests.support.hdf5_layouts import ramp, robomimic
from tests.support.helpers import record

STEPS = 6
pytestmark = pytest.mark.filterwarnings("ignore:.* failed")


def hdf5(folder):
    for number, width in enumerate((7, 7, 8)):
        demo = robomimic(STEPS, number, actions=ramp(STEPS, width, number))
        hdf5_layouts.write_demos(folder / f"take_{number}.hdf5", [demo], {"data": hdf5_layouts.env_args()})


def zarr(folder):
    for number, width in enumerate((2, 2, 3)):
        data = replay_buffers.pusht(STEPS, number) | {"action": np.float32(ramp(STEPS, width))}
        replay_buffers.write(folder / f"take_{number}.zarr", data, [STEPS])


def arrays(folder):
    for number, width in enumerate((3, 3, 4)):
        folders.write_array(folder / f"take_{number}.npz", state=ramp(STEPS, 3, number), action=ramp(STEPS, width))


def tables(folder):
    for number, names in enumerate(("ab", "ab", "ac")):
        for series in ("state", "action"):
            folders.write_table(folder / f"take_{number}/{series}.csv", list(names), ramp(STEPS, 2, number).tolist())


def bag(folder):
    for number, names in enumerate(("ab", "ab", "ac")):
        states = [bags.joints(100 * step, names, [number, step], "/state") for step in range(STEPS)]
        actions = [bags.numbers(100 * step, [step, number], "/action") for step in range(STEPS)]
        bags.write(folder / f"take_{number}", [one for pair in zip(states, actions, strict=True) for one in pair])


@pytest.mark.cases(2)
@pytest.mark.parametrize("write", [hdf5, zarr, arrays, tables, bag])
def test_it_is_refused_and_each_way_out_works(write, tmp_path):
    write(tmp_path)
    data = rd.open_dataset(tmp_path)
    for _ in ("with a new index", "with that index"):
        with pytest.raises(rd.ConversionError, match=r"^1 episode of .* cannot share a batch .* such as take_2"):
            data.samples()
    assert len(usual := data[:].samples()) == 2 * STEPS
    other = rd.open_dataset(tmp_path, inputs=rd.InputOptions(include=["take_2*"])).samples()
    assert len(rd.mix([usual, other])) == 3 * STEPS


def test_so_is_one_that_a_merge_finds_at_another_rate(tmp_path):
    mixed = record(record(tmp_path / "mixed", 0, 1), 2, compress_len=[1])
    with pytest.raises(rd.ConversionError, match=r"cannot share a batch .* is at 50 fps"):
        rd.merge(record(tmp_path / "usual", 3), mixed).samples()


def test_so_is_one_whose_rate_a_function_has_changed_before_a_merge(tmp_path):
    data = rd.open_dataset(record(tmp_path / "thinned", 0, 1))
    thinned = data.map(lambda one: one[::2] if one.source == "episode_1.hdf5" else one)
    with pytest.raises(rd.ConversionError, match=r"^1 episode .* cannot share a batch .*rd.Resample\(12.5\)"):
        rd.merge(record(tmp_path / "usual", 3), thinned).samples()


def test_a_broken_one_is_still_only_named(tmp_path):
    hdf5(tmp_path)
    (tmp_path / "take_2.hdf5").write_bytes((tmp_path / "take_2.hdf5").read_bytes()[:2000])
    data = rd.open_dataset(tmp_path)
    assert len(data.samples()) == 2 * STEPS and [one.source for one in data.failed] == ["take_2.hdf5"]
