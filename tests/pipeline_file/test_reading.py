"""The pipeline file as people type it."""

import dataclasses
from functools import reduce
from operator import getitem

import pytest

import robo_datasets as rd
from robo_datasets.cli import app
from robo_datasets.pipeline_file.reading import read_pipeline
from robo_datasets.pipeline_file.schema import keys_of, output_model

CONTRACT = """\
inputs:
  - {path: monday, fps: 30}                   # options and edits of one input
  - {path: old_dataset, rename: [front=top]}
edits: {trim: both, resample: 10}             # of all
outputs:
  - {format: lerobot, path: out/pi, for: openpi}
  - {format: tfds, name: my_robot, data_dir: out/tfds}
"""
PLAIN = "inputs: [raw]\noutputs: [{format: video, path: out}]\n"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "p.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_pipeline(tmp_path / "p.yaml", "p.yaml")

    return read


@pytest.mark.parametrize(
    "saved",
    [
        CONTRACT,
        CONTRACT.replace("\n", "\r\n").encode("utf-8-sig"),
        CONTRACT.encode("utf-16"),
        f"---\nrobo_datasets_pipeline: 1\n{CONTRACT}",
    ],
    ids=["plain", "Windows", "UTF-16", "with its version"],
)
def test_the_contracts_example(saved, read):
    file = read(saved)
    assert [(one.path, one.options) for one in file.inputs] == [
        ("monday", {"fps": 30}),
        ("old_dataset", {"rename": ("front=top",)}),
    ]
    lerobot, build = file.outputs
    assert lerobot.edits == build.edits == {"trim": "both", "resample": 10}
    assert (lerobot.out, lerobot.arguments["options"]) == ("out/pi", rd.LeRobotOptions(trainer="openpi"))
    assert (build.out, build.arguments["options"]) == ("out/tfds", rd.BuildOptions(name="my_robot"))


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("cut: 2=:60,60:", ("2=:60,60:",)),
        ("cut: 2=20:  # fumbled\r", ("2=20:",)),
        ("cut:\n  - 2=:60,60:\n  - 3=5:9", ("2=:60,60:", "3=5:9")),
        ("cut: [2=:60,70:90, 3=5:9]", ("2=:60,70:90", "3=5:9")),
        ("drop_episodes: 1,3,10-12", ("1,3,10-12",)),
        ("drop_episodes: [1, 3]", ("1", "3")),
        ("drop_episodes: 010", ("010",)),
        ("limit: 010", 10),
        ("resize: 480x640", "480x640"),
        ("task: no", "no"),
        ("task: 12:30", "12:30"),
        (r'task: "Stir \ud83e\udd63"', "Stir \N{BOWL WITH SPOON}"),
        ("task: Stir  # 2 takes", "Stir"),
        ("cut: 2=5:\r  # old Mac", ("2=5:",)),
        ("task: 1.10", "1.10"),
        ("task: 'null'", "null"),
        ("split: 2026-01-02", "2026-01-02"),
        ("require_language: yes", True),
        ("fps: 1e1", 10),
        ("cameras: top, wrist", ("top", "wrist")),
        ("exclude:", None),
        ("trim: null", None),
    ],
)
def test_a_value_means_what_its_key_needs(typed, meant, read):
    (output,) = read(f"{PLAIN}edits:\n  {typed}\n").outputs
    assert output.edits.get(typed.partition(":")[0]) == meant and len(output.edits) == (meant is not None)


def test_a_date_is_a_folder_and_a_number_a_version(read):
    file = read("inputs:\n  path: 2026-01-02\noutputs:\n  format: lerobot\n  path: 1.10\n  format_version: 2.1\n")
    (output,) = file.outputs
    assert (file.inputs[0].path, output.out) == ("2026-01-02", "1.10")
    assert output.arguments["options"].format_version == "v2.1"


def test_anchors_share_options(read):
    file = read(
        "inputs:\n- &a {path: a, fps: 30, limit: 2}\n- {<<: *a, path: b, limit: 3}\n" + PLAIN.partition("\n")[2]
    )
    assert (file.inputs[1].path, file.inputs[1].options) == ("b", {"fps": 30, "limit": 3})


def test_an_outputs_own_keys_replace_the_common_ones_but_never_bring_an_episode_back(read):
    common = "inputs: [raw]\nedits: {trim: both, resize: 8x8, exclude: a}\n"
    (output,) = read(common + "outputs: [{format: video, path: out, trim: null, resize: 4x4, exclude: b}]").outputs
    assert output.edits == {"resize": "4x4", "exclude": ("a", "b")}
    (output,) = read(common + "outputs: [{format: video, path: out, exclude: null}]").outputs
    assert output.edits["exclude"] == ("a",)


@pytest.mark.parametrize(
    ("format_", "words"),
    [("tfds", "build"), ("review", "review"), *((name, f"export {name}") for name in ("lerobot", "video", "tfrecord"))],
)
def test_every_flag_is_a_key_unless_it_is_about_one_run(format_, words):
    arguments = reduce(getitem, words.split(), app).assemble_argument_collection()
    shown = {one.names[0] for one in arguments if one.show and one.names[0].startswith("--")}
    running = {field.name for field in dataclasses.fields(rd.RunOptions)} | {"data_dir", "json", "save_pipeline"}
    keys = set(keys_of(output_model(format_))) - {"format", "path", "data_dir", "kind"}
    assert {flag[2:].replace("-", "_") for flag in shown} - running == keys


BOMB = "a: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}, *a{n - 1}]\n" for n in range(1, 25))


def edits(*lines):
    return PLAIN + "edits:\n" + "".join(f"  {line}\n" for line in lines)


def output(keys):
    return f"inputs: [raw]\noutputs:\n  - {{format: video, path: a}}\n  - {{{keys}}}\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (edits("resampel: 10"), ", line 4: edits.resampel is an unknown key. Did you mean resample?"),
        (edits("drop-episodes: 1"), ", line 4: edits.drop-episodes is an unknown key. Did you mean drop_episodes?"),
        (edits("--trim: both"), ", line 4: edits.--trim is an unknown key. Did you mean trim?"),
        (edits("limit: 2", "fps: 29,97"), ", line 5: edits.fps should be a valid number, not '29,97'"),
        (edits("trim: true"), ", line 4: edits.trim should be 'start', 'end' or 'both', not 'true'"),
        (edits("task: [a]"), ", line 4: edits.task should be a valid string, not a list"),
        (edits("rename: {a: b}"), ", line 4: edits.rename should be a list, not a mapping"),
        (edits("limit: 2", "resize: 0x10"), ", line 5: edits.resize: --resize must be HEIGHTxWIDTH"),
        (edits("limit: 2", "limit: 3"), ", line 5: edits.limit is given twice, also in line 4"),
        (edits("drop_episodes: 3-1"), ", line 4: edits.drop_episodes: --drop-episodes takes numbers"),
        (edits("task: Pick up cup #2"), ", line 4: edits.task has a # that would begin a comment"),
        (edits("trim:\xa0both", "limit: 1"), "The file has no-break spaces"),
        (f"```yaml\n{PLAIN}```", "Take the lines of backticks out"),
        (edits("append: true"), ", line 4: edits.append is about one run"),
        (edits("crf: 20"), ", line 4: edits.crf is only for an output of the format lerobot or video"),
        (edits("exclude: *.bak"), "Put a value in quotes if it begins with one of *"),
        (edits("task: Pick: the cup"), ", line 4, column 13 is not YAML"),
        (edits("task: !!python/object/apply:os.getcwd []"), ", line 4: edits.task has the tag python/object"),
        (PLAIN + "edits:\n\ttrim: both\n", "Use spaces in place of tabs"),
        (PLAIN + "edits: {drop_episodes: 1,3}", ", line 3: edits.3 has no value"),
        (PLAIN + "edits: {cut: 2=:60,60:}", "Put a value in quotes"),
        (PLAIN + "edits: [trim]", ", line 3: edits should be a mapping of keys to values, not a list"),
        (PLAIN + "trim: both", ", line 3: trim belongs under edits"),
        (PLAIN + "---\n" + PLAIN, "Take the second --- out"),
        (PLAIN + "robo_datasets_pipeline: 2\nnew_key: 1", " is of format 2, which needs a newer robo_datasets"),
        (PLAIN.replace("inputs", "input"), ", line 1: input is an unknown key. Did you mean inputs?"),
        (PLAIN.replace("[raw]", "[{fps: 3}]"), ", line 1: inputs[0].path is missing"),
        (PLAIN.replace("[raw]", "[{path: ''}]"), ", line 1: inputs[0].path is wrong"),
        ("inputs: [raw]", ": outputs is missing or empty"),
        (output("format: lerobo, path: b"), ", line 4: outputs[1].format should be one of lerobot, tfrecord,"),
        (output("format: build"), "Did you mean tfds?"),
        (output("fromat: video, path: b"), ", line 4: outputs[1].fromat is an unknown key. Did you mean format?"),
        (output("format: lerobot"), ", line 4: outputs[1].path is missing"),
        (output("format: tfds, path: b"), ", line 4: outputs[1].path is not a key of a build"),
        (output("format: video, path: b, for: openpi"), "outputs[1].for is only for an output of the format lerobot"),
        (output("format: lerobot, path: b, for: octo"), ", line 4: outputs[1].for: --for must be gr00t or openpi"),
        (output("format: lerobot, path: b, for: openpi, format_version: 3"), "--for openpi needs v2.1"),
        ("", " is not a pipeline file"),
        ("\0", " is not YAML"),
        (b"task: caf\xe9", "save it as UTF-8"),
        ("a: &a [*a]", " is nested too deeply, or an alias in it contains itself"),
        pytest.param("[\n" * 5000, " is nested too deeply", id="deep"),
        pytest.param(BOMB, " has more than 65,536 values", id="bomb"),
        pytest.param(PLAIN + "#" * 2**18, " is larger than 262144 bytes", id="huge"),
    ],
)
def test_a_fault_is_named_with_its_place(text, message, read):
    with pytest.raises(rd.ConversionError) as raised:
        read(text)
    assert str(raised.value).startswith("p.yaml") and message in str(raised.value)
