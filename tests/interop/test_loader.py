"""Samples beside those of the real lerobot library, and in the hands of the real PyTorch."""

import json
import os
import pickle
import re
import subprocess

import numpy as np
import pytest

import robo_datasets as rd
from dummy_data.generate import film
from tests.interop.torch_loaders import contents_of, datasets_of
from tests.support.helpers import DUMMY, QUICK, ROOT, run_lerobot, setting

pytestmark = pytest.mark.interop
HORIZON, HISTORY = 5, 3
IMAGES = "observation.images."
SCRIPTS = ROOT / "tests/interop"


def printed_by(*command):
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def run_beside_torch(lerobot_pythons, tmp_path_factory):
    """Runs a script, which must warn of nothing, in a light install that borrows PyTorch from lerobot's environment."""
    uv, lender, folder = setting("UV", "the uv program"), lerobot_pythons["v3.0"], tmp_path_factory.mktemp("torch")
    python = folder / "bin/python"
    printed_by(uv, "venv", "--python", lender, folder)
    # With the PyAV that lerobot's users have.
    printed_by(uv, "pip", "install", "--python", python, "-r", ROOT / "requirements-light.txt", "av<16")
    (packages,) = folder.glob("lib/*/site-packages")
    borrowed = printed_by(lender, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))")
    (packages / "borrowed.pth").write_text(f"{ROOT}\n{borrowed}")
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
    # Python warns of a fork beside any thread. Importing pyarrow starts one, which would hide those of ours.
    environment["JE_ARROW_MALLOC_CONF"] = "background_thread:false"

    def run(script, *arguments):
        command = [python, "-W", "default", script, *arguments]
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert (result.returncode, result.stderr) == (0, ""), result.stderr
        return result.stdout

    return run


@pytest.mark.parametrize(
    ("names", "flags", "widths"),
    [(["agilex"], ["--epochs", "60"], [14]), (["droid", "agilex"], ["--epochs", "30", "--weights", "2", "1"], [7, 14])],
    ids=["recordings", "mixture"],
)
def test_the_example_learns(names, flags, widths, run_beside_torch, out):
    inputs = [DUMMY / name for name in names]
    printed = run_beside_torch(ROOT / "examples/train_policy.py", *inputs, *flags, "--out", out)
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", printed)]
    assert np.mean(losses[-3:]) < losses[0] / 2, losses

    saved = [rd.Statistics.load(path) for path in sorted(out.glob("statistics_*.json"))]
    assert [len(one["action"]["mean"]) for one in saved] == widths and (out / "policy.pt").exists()
    predicted, recorded = (np.array(row.split(), float) for row in re.findall(r": +\[(.*)\]", printed))
    first = rd.open_dataset(inputs[0]).map(rd.Profile())[0]["action"][0]
    np.testing.assert_allclose(recorded, first, atol=1e-3)
    assert np.mean(abs(predicted - first) / (saved[0]["action"]["max"] - saved[0]["action"]["min"])) < 0.15


def features_of(root):
    return json.loads((root / "meta/info.json").read_text())["features"]


def written_by_lerobot(python, folder):
    """As AV1 videos and as images. One episode is shorter than a history, and one changes its task."""
    rng, lengths = np.random.default_rng(0), (7, 2, 9)
    np.savez(
        folder / "x.npz",
        episode=np.repeat(range(3), lengths),
        task=np.repeat(["pour", "wipe", "pour", "put dówn"], (7, 2, 4, 5)),
        action=rng.random((sum(lengths), 2), np.float32),
        **{
            "observation.state": rng.random((sum(lengths), 3), np.float32),
            IMAGES + "top": np.concatenate([film(seed, 0, steps, (64, 96)) for seed, steps in enumerate(lengths)]),
        },
    )
    run_lerobot(python, "lerobot_writer.py", folder / "x.npz")
    assert features_of(folder / "x.npz.video")[IMAGES + "top"]["info"]["video.codec"] == "av1"
    return folder / "x.npz.video", folder / "x.npz.image"


def assert_samples_are_lerobots(root):
    theirs = dict(np.load(f"{root}.npz"))
    samples = list(rd.open_dataset(root).samples(horizon=HORIZON, history=HISTORY))
    keys = {"episode_index": "episode", "frame_index": "step", "task": "task"}
    keys |= {"action": "action", "action_is_pad": "action_is_pad"}
    for key in (key for key in features_of(root) if key.startswith("observation.")):
        keys[key] = "observation/" + key.removeprefix(IMAGES).removeprefix("observation.")
        keys[f"{key}_is_pad"] = "observation_is_pad"
    for key, ours in keys.items():
        found = np.array([sample[ours] for sample in samples])
        np.testing.assert_array_equal(found, theirs[key], strict=True, err_msg=f"{key} of {root.name}")
        if key.startswith(IMAGES) and not key.endswith("_is_pad"):  # or a neighbouring frame would pass too
            assert (found[1:, -1] != found[:-1, -1]).any(axis=(1, 2, 3)).all()


@pytest.mark.parametrize("version", ["v3.0", "v2.1"])
def test_samples_equal_lerobots_at_every_step(version, lerobot_pythons, tmp_path):
    roots = list(written_by_lerobot(lerobot_pythons[version], tmp_path))
    for name, options in (("agilex", {}), ("droid", {"data_file_mb": 0.004, "video_file_mb": 0.007})):
        roots.append(tmp_path / name)
        rd.export_lerobot(
            DUMMY / name, roots[-1], options=rd.LeRobotOptions(format_version=version, **options), run=QUICK
        )
    run_lerobot(lerobot_pythons[version], "lerobot_deltas.py", str(HORIZON), str(HISTORY), *roots)
    for root in roots:
        assert_samples_are_lerobots(root)


def place_of(sample):
    return sample.get("dataset", 0), sample["episode"], sample["step"]


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_a_dataloaders_workers_give_everything_once(context, run_beside_torch, tmp_path, out):
    rd.export_lerobot(DUMMY / "agilex", out, run=QUICK)
    inputs = (DUMMY / "agilex", out, DUMMY / "droid")
    run_beside_torch(SCRIPTS / "torch_loaders.py", context, tmp_path / "found", *inputs)
    loaded = pickle.loads((tmp_path / "found").read_bytes())
    for name, dataset in datasets_of(*inputs).items():
        if isinstance(dataset, rd.Dataset):
            found, expected, order = loaded[name], list(map(contents_of, dataset)), lambda one: one["id"]
        else:
            columns = {key: [row for batch in loaded[name] for row in batch[key]] for key in loaded[name][0]}
            found = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
            expected, order = list(dataset), place_of
        assert len(found) == len(set(map(order, found))) == len(dataset) > 2, name
        for one, other in zip(sorted(found, key=order), sorted(expected, key=order), strict=True):
            assert one.keys() == other.keys(), name
            for key in one:
                np.testing.assert_array_equal(one[key], other[key], strict=True, err_msg=f"{key} of {name}")


def test_tensors_keep_their_values_while_the_memory_of_other_batches_is_reused(run_beside_torch, tmp_path):
    run_beside_torch(SCRIPTS / "torch_tensors.py", DUMMY / "agilex", tmp_path / "kept.npz")
    kept, data = np.load(tmp_path / "kept.npz"), rd.open_dataset(DUMMY / "agilex")
    assert len(set(kept["addresses"])) < len(kept["addresses"])
    expected = [data[episode]["observation/cam_high"][step] for episode, step in kept["places"].tolist()]
    np.testing.assert_array_equal(kept["pictures"], expected)
