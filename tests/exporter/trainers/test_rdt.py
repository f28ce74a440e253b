"""`--for rdt`, and its script in a stand-in for RDT's folder that reads the same paths."""

import json
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace

import pytest

import robo_datasets as rd
from tests.support.helpers import APPEND, DUMMY, QUICK, command, counts, files, record
from tests.support.trainers import constants

FULL, FOR_RDT = (480, 640), rd.TFRecordOptions(trainer="rdt")
SIDECAR = {"instruction": "Pour it", "simplified_instruction": "Pour", "expanded_instruction": ["Tip it", "Empty it"]}
STAND_IN = {
    "configs/base.yaml": """
dataset: {buf_path: /path/to/buffer, buf_num_chunks: 512, buf_chunk_size: 3, epsd_len_thresh_low: 4}
""",
    "configs/dataset_control_freq.json": '{"agilex": 25}',
    "configs/dataset_stat.json": '"of the authors"',
    "finetune.sh": f"{sys.executable} main.py --dataset_type=finetune --load_from_hdf5",
    "data/compute_dataset_stat.py": "open('configs/dataset_stat.json', 'w').write('\"of the records\"')",
    "data/producer.py": """
import os, sys, yaml
config = yaml.safe_load(open("configs/base.yaml"))["dataset"]
for chunk in range(config["buf_num_chunks"]):
    os.makedirs(folder := f"{config['buf_path']}/chunk_{chunk}")
    open(f"{folder}/sample_2.npz", "w").close()
print("filled", flush=True)
sys.stdin.read()
""",
    "scripts/encode_lang_batch.py": """
import json, pathlib
for task in filter(pathlib.Path.is_dir, pathlib.Path("data/datasets/agilex/tfrecords").glob("*/*")):
    own, simplified, expanded = json.loads((task / "expanded_instruction_gpt-4-turbo.json").read_text()).values()
    for number, text in enumerate([own] + simplified + expanded):
        (task / f"lang_embed_{number}.pt").write_text(text)
""",
    "main.py": """
import json, os, pathlib, sys
records = {
    pathlib.Path(folder, name).resolve().name: [open(f"{folder}/lang_embed_{n}.pt").read() for n in (0, 1, 2, 101)]
    for folder, _, names in os.walk("data/datasets/agilex/tfrecords") for name in names if name.endswith(".tfrecord")
}
configs = [json.load(open(f"configs/dataset_{name}.json")) for name in ("control_freq", "stat")]
print(json.dumps([sys.argv[1:], *configs, records]))
""",
}


def export(raw, out, options=FOR_RDT, run=QUICK, **inputs):
    return rd.export_tfrecord(raw, out, options=options, inputs=rd.InputOptions(**inputs), run=run)


def plain(raw, out, run=QUICK, **inputs):
    return export(raw, out, rd.TFRecordOptions(), run, **inputs)


@pytest.fixture
def raw(tmp_path):
    record(tmp_path / "raw/pour", 1, size=FULL)
    (tmp_path / "raw/pour/expanded_instruction.json").write_text(json.dumps(SIDECAR))
    return record(tmp_path / "raw", 2, name="a/b/c/episode_{}.hdf5", size=FULL)


@pytest.fixture
def rdt(tmp_path):
    for name, text in STAND_IN.items():
        (tmp_path / "rdt" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "rdt" / name).write_text(text)
    return tmp_path / "rdt"


def script(rdt, out, *arguments):
    return subprocess.run([sys.executable, out / "trainer/rdt.py", *arguments], cwd=rdt, capture_output=True, text=True)


@contextmanager
def producing(rdt, out):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, out / "trainer/rdt.py", "produce"], cwd=rdt, **pipes) as producer:
        assert producer.stdout.readline() == b"filled\n"
        yield


def test_rdt_trains_on_the_records_with_their_texts_and_rate_also_after_an_update(raw, out, rdt):
    summary = export(raw, out, fps=50)
    assert [line.split("  #")[0] for line in summary.next_command.splitlines()] == [
        f"python {out}/trainer/rdt.py {step}" for step in ("produce", "train")
    ]
    assert "No producer is running" in script(rdt, out, "train").stderr
    before = files(out)
    with producing(rdt, out):
        assert json.loads(script(rdt, out, "train", "--seed=1").stdout) == [
            ["--dataset_type=finetune", "--precomp_lang_embed", "--seed=1"],
            {"agilex": 50},
            "of the records",
            {
                "episode_1.tfrecord": ["Pour it", "Pour", "Tip it", "Empty it"],
                "episode_2.tfrecord": 4 * ["Roll ball 2 to the right."],
            },
        ]
        assert files(out) == before and "running for this dataset already" in script(rdt, out, "produce").stderr
        assert plain(raw, out, APPEND, fps=50, task="Stir", exclude="a/*").retasked == 1
        assert "The dataset has changed" in script(rdt, out, "train").stderr
    with producing(rdt, out):
        assert json.loads(script(rdt, out, "train").stdout)[-1] == {"episode_1.tfrecord": 4 * ["Stir"]}
    assert {name: (rdt / name).read_text() for name in STAND_IN} == STAND_IN


def test_the_flag_adds_one_file_and_converts_nothing(raw, out, capsys):
    assert plain(raw, out, replace(QUICK, quiet=False)).next_command is None and "--for rdt" in capsys.readouterr().err
    before = files(out)
    result = command("export", "tfrecord", raw, out, "--for", "rdt", "--json")
    assert json.loads(result.stdout)["written"] == 0 and f"\n  python {out}/trainer/rdt.py train" in result.stderr
    assert [name for name, _ in files(out).items() ^ before.items()] == ["trainer/rdt.py"]
    assert rd.verify(out, against=raw, quiet=True).problems == []
    assert constants(rd.export("tfrecord", raw, out, run=QUICK))["FPS"] == 25
    assert counts(export(raw, out, rd.TFRecordOptions(trainer="none"))) == (0, 2, 0, 0) and files(out) == before


def test_resampled_records_have_the_new_rate(raw, out):
    assert constants(export(raw, out, resample=12.5))["FPS"] == 12.5


@pytest.mark.cases(1)
@pytest.mark.parametrize("split", [None, "all"])
def test_held_out_episodes_are_not_trained_on(split, raw, out):
    (task,) = constants(export(raw, out, val_fraction=0.5, split=split))["TASKS"]
    (path,) = task["records"]
    assert path.startswith("train/") and len(list(out.rglob("*.tfrecord"))) == (2 if split else 1)


def test_short_episodes_are_counted_and_the_script_stops_if_no_other_is_left(raw, out, rdt):
    assert any("RDT leaves out 2 episodes of under 32 steps" in one for one in export(raw, out).warnings)
    (rdt / "configs/base.yaml").write_text(STAND_IN["configs/base.yaml"].replace("low: 4", "low: 32"))
    assert "none has 32 steps" in script(rdt, out, "produce").stderr


def test_an_unknown_rate_is_refused(tmp_path, out):
    raw = record(tmp_path / "raw", 1, size=FULL, instruction=None)
    with pytest.raises(rd.ConversionError, match="pass --fps"):
        export(raw, out, jpeg_order="bgr")
    assert not out.exists()


def test_episodes_of_another_rate_fail_and_those_that_were_converted_are_refused(raw, out, tmp_path):
    record(raw, 3, size=FULL, compress_len=[1])  # as Mobile ALOHA writes them, at 50 a second
    (failure,) = export(raw, tmp_path / "new").failed
    assert (failure.source, failure.reason[:12]) == ("episode_3.hdf5", "is at 50 fps")
    plain(raw, out)
    with pytest.raises(rd.ConversionError, match="the episodes are at 25 and 50 fps"):
        export(raw, out)


def test_records_that_its_reader_cannot_take_are_refused(out):
    with pytest.raises(rd.ConversionError, match="at 480x640; --rename and --resize"):
        export(DUMMY / "agilex", out)
    plain(DUMMY / "agilex", out)
    with pytest.raises(rd.ConversionError, match="at 480x640, unlike episodes in OUT"):
        export(DUMMY / "agilex", out)
    with pytest.raises(rd.ConversionError, match="--for rdt needs one folder of AgileX"):
        export(DUMMY / "bridge", out.with_name("other"))
