"""Names and paths stay text in generated Python and in the printed command."""

import ast
import json
import shlex
from dataclasses import replace

import pytest

from tests.support.helpers import QUICK, LeRobot, load
from tests.support.trainers import POSE, config_of, constants, convert, modality, robot, run_config

TEXTS = ['it\'s "a" $x ${keys} $(id) `id` \\', "a\"\"\"\nraise SystemExit\n'''", "caméra " + 30 * "long "]
every_text = pytest.mark.parametrize("text", TEXTS, ids=["quotes", "lines", "long"])


def code_of(summary):
    """All but its literals."""
    nodes = ast.walk(ast.parse(config_of(summary).read_text("utf-8")))
    return [(type(node), getattr(node, "id", None)) for node in nodes]


@pytest.mark.cases(2)
@every_text
@pytest.mark.parametrize("trainer", ["gr00t", "openpi", "openvla", "octo"])
def test_names_of_cameras_and_axes(trainer, text, tmp_path):
    plain = convert(trainer, robot(POSE, deltas=True), tmp_path / "plain/out")
    summary = convert(
        trainer, robot([*POSE[:6], f"gripper{text}"], cameras=[f"top{text}_"], deltas=True), tmp_path / "odd/out"
    )
    assert code_of(summary) == code_of(plain)
    if trainer == "gr00t":
        (name,) = constants(summary)["KEYS"]["video"]
        assert modality(summary)["video"][name]["original_key"] in LeRobot(summary.folder).features
    elif trainer == "openpi":
        assert constants(summary)["KEYS"]["images"]["cam_high"] in LeRobot(summary.folder).features
    else:
        found = run_config(summary)[0]["DATASET_KWARGS"] if trainer == "octo" else constants(summary)
        camera = found["image_obs_keys" if trainer == "octo" else "CAMERAS"]["primary"]
        assert f"steps/observation/{camera}" in load(summary.folder)[0]


@every_text
def test_names_in_an_inputs_own_modalities(text, out):
    data, whole = robot(), {text: {"start": 0, "end": 3}}
    own = {"state": whole, "action": whole, "video": {"top": {}}, "annotation": {text: {"original_key": "task_index"}}}
    data.files["meta/modality.json"] = json.dumps(own)
    config = run_config(convert("gr00t", data, out), "gr00t.experiment.data_config")[0]["DataConfig"]
    assert (config.state_keys, config.language_keys) == ([f"state.{text}"], [f"annotation.{text}"])


@pytest.mark.parametrize("trainer", ["gr00t", "openpi", "openvla", "octo"])
def test_paths(trainer, tmp_path, capsys):
    source, plain, odd = (
        robot(POSE, deltas=True).write(tmp_path / "source"),
        tmp_path / "plain",
        tmp_path / "".join(TEXTS[:2]),
    )
    usual, summary = convert(trainer, source, plain), convert(trainer, source, odd, run=replace(QUICK, quiet=False))
    expected = [word.replace(str(plain), str(odd)) for word in shlex.split(usual.next_command)]
    assert shlex.split(summary.next_command) == expected
    assert config_of(summary).read_bytes() == config_of(usual).read_bytes()
    printed = shlex.split(capsys.readouterr().err.split("environment:\n")[1])
    assert len(printed) == len(expected)  # the console escapes a line break, which stays inside its quotes
