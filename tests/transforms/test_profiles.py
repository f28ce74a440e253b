"""Recipes, the Open X-Embodiment table, and users' profile files."""

import csv
import json
import math
from pathlib import Path

import numpy as np
import pytest
import tensorflow_datasets as tfds

import robo_datasets as rd
from dummy_data.generate import film, jpeg, write_rlds
from robo_datasets.core.recipe import Term, evaluate, parse_recipe
from robo_datasets.transforms.profiles.shipped import open_x_table
from tests.support.helpers import DUMMY, OVERWRITE, QUICK, LeRobot, is_red
from tests.support.recordings import PROFILE

# What others have published of each dataset. Never fill a column from the table that it tests.
#   fields, cameras, depth: the TFDS catalogue and the datasets' own builders.
#   bgr: the channels that kpertsch/rlds_dataset_mod flips. For FMB, its recorder in rail-berkeley/fmb.
#   fps: the control frequency in the Open X-Embodiment spreadsheet, as freekatz/Awesome-Embodied-AI-Datasets restates
#     it. For RH20T, thu-ml/RoboticsDiffusionTransformer.
#   robot, aliases, and the rates of LIBERO and tdroid: any4lerobot, whose facts the table restates too. Its rows lack
#     bridge_data_msr, eth_agent_affordances, usc_cloth_sim and utokyo_saytap, whose robots have no second source.
ROWS = {
    row["name"]: row for row in csv.DictReader((Path(__file__).parent / "open_x_fields.csv").read_text().splitlines())
}
# Of the state and the action, where they are not 8 and 7.
OWN_WIDTHS = {
    "berkeley_mvp_converted_externally_to_rlds": (8, 8),
    "berkeley_rpt_converted_externally_to_rlds": (8, 8),
    "eth_agent_affordances": (8, 6),
    "roboset": (8, 8),
    "utokyo_saytap_converted_externally_to_rlds": (30, 12),
}
DROP_BOTH_ENDS = {"bridge_dataset", "bridge_orig", "bridge_oxe"}
# The spreadsheet has a rate for these, but the table leaves it to --fps.
ASK_FOR_A_RATE = {"eth_agent_affordances", "usc_cloth_sim_converted_externally_to_rlds"}
# The spreadsheet's 3.75 is the rate that its authors trained at. Its 1,139,911 steps are 13 hours only at 30 fps.
CORRECTED_RATES = {"dobbe": 30}
HALF = math.sqrt(0.5)


@pytest.mark.parametrize(
    ("recipe", "values", "expected"),
    [
        ("a", [[1, 2]], [[1, 2]]),
        ("a[1:3] a[-1:] a[0] a[-1]", [[1, 2, 3, 4]], [[2, 3, 4, 1, 4]]),
        ("zeros(2) a ones(1)", [True, False], [[0, 0, 1, 1], [0, 0, 0, 1]]),
        ("clip(a)", [-1, 0.25, 2], [[0], [0.25], [1]]),
        ("inv(clip(a))", [-1, 0.25, 2], [[1], [0.75], [0]]),
        ("diff(a)", [[1, 0], [3, -1], [7, -1]], [[2, -1], [4, 0], [0, 0]]),
        ("binarize(a)", [0.5, 1, 0.95, 0.05, 0.01, 0.5, 0.96], [[1], [1], [0], [0], [0], [1], [1]]),
        ("next(a)", [1, 3, 7], [[3], [7], [7]]),
        ("sub(a[1], a[0]) sub( next(a[0]),a[0] )", [[1, 5], [3, 4]], [[4, 2], [1, 0]]),
        ("wrap(a)", [0.5, 4, -4, 13], [[0.5], [4 - 2 * math.pi], [2 * math.pi - 4], [13 - 4 * math.pi]]),
        ("a[2, 0,-1]", [[1, 2, 3, 4]], [[3, 1, 4]]),
        ("binarize(a)", [0, 0.25, 0.75], [[0], [0.75], [0.75]]),
        ("rel2abs(a)", [0, 0.1, 1, 0, -0.1, -1, 0], [[1], [1], [0], [0], [0], [1], [1]]),
        ("rel2abs(a)", [0, -1, 0], [[0], [1], [1]]),
        ("rel2abs(a)", [0, 0], [[1], [1]]),
        (
            "euler(a)",
            [[0, 0, 0, 1], [HALF, 0, 0, HALF], [0, 0, HALF, HALF]],
            [[0, 0, 0], [math.pi / 2, 0, 0], [0, 0, math.pi / 2]],
        ),
        ("pose(a)", [[[0, -1, 0, 4], [1, 0, 0, 5], [0, 0, 1, 6], [0, 0, 0, 1]]], [[4, 5, 6, 0, 0, math.pi / 2]]),
        ("pose(a)", [[[1, 0, 0, 0], [0, 0, -1, 0], [0, 1, 0, 0], [0, 0, 0, 1]]], [[0, 0, 0, math.pi / 2, 0, 0]]),
        (
            "euler(a)",
            [[0, 0.5, 0, math.sqrt(0.75)], [0.5, 0.5, 0.5, 0.5]],
            [[0, math.pi / 3, 0], [math.pi / 2, 0, math.pi / 2]],
        ),
    ],
)
def test_operations_against_values_worked_out_by_hand(recipe, values, expected):
    found = evaluate(parse_recipe(recipe), {"action": np.array(values, np.float32)}, len(values))
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_text_ends_at_the_first_zero():
    codes = np.array([[104, 105, 0, 120], [233, 97, 98, 99]])
    assert list(Term.parse("text(o.instruction)").texts({"observation/instruction": codes})) == ["hi", "éabc"]


def cameras_of(row):
    return [camera.partition(":")[0] for camera in row["cameras"].split()]


def shaped_like(row, steps=5):
    """Steps with a row's fields, in which value i of a field is i / 100 plus the step's number."""
    columns = {"observation": {}, "language_instruction": ["task"] * steps}
    columns["observation"]["natural_language_instruction"] = ["task"] * steps
    for name, width in (field.rstrip("?").split(":") for field in row["fields"].split()):
        prefix, *path = name.split(".")
        *groups, leaf = {"o": ["observation"], "a": ["action"], "s": []}[prefix] + path
        values = np.arange(steps, dtype=np.float32)
        if width.isdigit():
            values = values[:, None] + np.arange(int(width), dtype=np.float32) / 100
        if name == "o.instruction":
            values = np.tile(np.frombuffer(b"task".ljust(int(width), b"\0"), np.uint8), (steps, 1)).astype(np.int32)
        group = columns
        for key in groups:
            group = group.setdefault(key, {})
        group[leaf] = values > 1 if width == "bool" else values
    swapped = row["bgr"].split()
    for name in cameras_of(row):
        columns["observation"][name] = [
            jpeg(f[..., ::-1] if name in swapped else f) for f in film(0, 0, steps, (24, 32))
        ]
    for name, _, dtype in (depth.partition(":") for depth in row["depth"].split()):
        columns["observation"][name] = np.full((steps, 8, 8, 1), 200, dtype or "uint16")
    return {"steps": columns}


def export(source, out, keep_raw=False, **inputs):
    options = rd.LeRobotOptions(images=True, keep_raw=keep_raw)
    summary = rd.export_lerobot(source, out, inputs=rd.InputOptions(**inputs), options=options, run=OVERWRITE)
    return LeRobot(out), summary


def rate_of(name):
    if name in CORRECTED_RATES:
        return CORRECTED_RATES[name]
    return float(ROWS[name]["fps"]) if ROWS[name]["fps"] and name not in ASK_FOR_A_RATE else None


def test_the_table_has_every_row():
    assert open_x_table().keys() == ROWS.keys() and len(ROWS) == 74


def test_the_table_has_the_published_names_rates_robots_and_colour_orders():
    for name, row in open_x_table().items():
        published = ROWS[name]
        assert row.get("aliases", []) == published["aliases"].split(), name
        assert (row.get("fps"), row["robot_type"]) == (rate_of(name), published["robot"]), name
        assert row.get("bgr_cameras", []) == published["bgr"].split(), name


@pytest.mark.cases(4)
@pytest.mark.parametrize("name", ROWS)
def test_every_row_works_under_each_of_its_names(name, tmp_path, out):
    row, rate = ROWS[name], rate_of(name)
    for alias in (name, *row["aliases"].split()):
        dataset, summary = export(
            write_rlds(tmp_path / alias / "x", alias, {"train": [[shaped_like(row)]]}),
            out,
            fps=None if rate else 7,
        )
        assert (dataset.info["fps"], dataset.info["robot_type"]) == (rate or 7, row["robot"])
        assert dataset.tasks == ["task"] and len(dataset.rows) == (3 if name in DROP_BOTH_ENDS else 5)
        widths = OWN_WIDTHS.get(name, (8, 7))
        for key, width in zip(("observation.state", "action"), widths, strict=True):
            assert dataset.column(key).shape[1] == len(dataset.features[key]["names"]) == width
        cameras = [key for key in dataset.features if key.startswith("observation.images.")]
        assert sorted(key.removeprefix("observation.images.") for key in cameras) == sorted(cameras_of(row))
        assert all(is_red(dataset.frames(key, 0)) for key in cameras)
        is_zero = not dataset.column("observation.state").any()
        assert is_zero == ("observation.state filled with zeros: the dataset records none" in summary.warnings)


@pytest.mark.cases(2)
@pytest.mark.parametrize(
    ("name", "key", "fixed", "published"),
    [
        ("taco_play", "observation.state", [0, 1, 2, 3, 4, 5, 0, 6], [0, 1, 2, 3, 4, 5, 0, 7]),
        ("jaco_play", "observation.state", [0, 1, 2, 3, 4, 5, 6, 7], [0, 1, 2, 3, 4, 5, 0, 6]),
        ("maniskill_dataset_converted_externally_to_rlds", "observation.state", [0, 1, 2, 4, 5, 6, 3, 7], range(8)),
        ("stanford_mask_vit_converted_externally_to_rlds", "action", [0, 1, 2, 0, 0, 3, 96], [0, 1, 2, 3, 0, 0, 4]),
        ("nyu_rot_dataset_converted_externally_to_rlds", "action", [0, 1, 2, 3, 4, 5, 94], range(7)),
        ("droid_wipe", "observation.state", [0, 1, 2, 3, 4, 5, 0, 0], [0, 1, 2, 3, 4, 5, 0]),
    ],
)
def test_fixes_apply_unless_the_published_form_is_asked_for(name, key, fixed, published, tmp_path, out):
    source = write_rlds(tmp_path / "x", name, {"train": [[shaped_like(ROWS[name])]]})
    for as_published, expected in ((False, fixed), (True, published)):
        dataset, _ = export(source, out, as_published=as_published, fps=10)
        np.testing.assert_allclose(100 * dataset.column(key)[0], expected, atol=1e-4)
        assert len(dataset.features[key]["names"]) == len(expected)


@pytest.mark.parametrize("name", ["taco_play", "columbia_cairlab_pusht_real"])
def test_a_doubtful_convention_is_told(name, tmp_path, out):
    _, summary = export(write_rlds(tmp_path / "x", name, {"train": [[shaped_like(ROWS[name])]]}), out)
    assert any(warning.startswith(f"{name}: the action's gripper") for warning in summary.warnings)


def test_dropped_steps_leave_pictures_and_numbers_aligned(tmp_path, out, capsys):
    example = shaped_like(ROWS["bridge_dataset"])
    example["steps"]["observation"]["state"] **= 2
    source = write_rlds(tmp_path / "x", "renamed", {"train": [[example, shaped_like(ROWS["bridge_dataset"], 2)]]})
    options = rd.LeRobotOptions(images=True)
    inputs, run = rd.InputOptions(profile="bridge_orig"), rd.RunOptions(executor=QUICK.executor)
    summary = rd.export_lerobot(source, out, inputs=inputs, options=options, run=run)
    dataset = LeRobot(out)
    assert dataset.column("observation.state")[:, 0].tolist() == [1, 4, 9]
    assert dataset.column("action")[:, 0].tolist() == [3, 5, 7]
    stored = [cell["bytes"] for cell in dataset.column("observation.images.image_0")]
    assert stored == example["steps"]["observation"]["image_0"][1:4]
    assert summary.filtered == {"too short for the profile, which drops steps": 1}
    assert (
        "Profile: bridge_orig (Open X-Embodiment)\n  The profile drops each episode's first and last step"
        in capsys.readouterr().err
    )


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """A dataset that no row knows."""

    def example(success, words):
        steps = np.arange(3, dtype=np.float32)
        return {
            "success": np.bool_(success),
            "steps": {
                "observation": {
                    "joints": steps[:, None] + np.float32([0, 10]),
                    "grip": steps > 0,
                    "embedding": np.ones((3, 64), np.float32),
                    "front": list(map(jpeg, film(0, 0, 3, (24, 32)))),
                    "hand": list(map(jpeg, film(0, 1, 3, (24, 32))[..., ::-1])),
                    "depth": np.full((3, 8, 8), 0.5, np.float32),
                },
                "action": {"move": -steps[:, None] * np.float32([1, 2]), "stop": np.int32([0, 0, 1])},
                "words": [words] * 3,
                "timestamp": np.int64([5, 6, 7]),
            },
        }

    return write_rlds(tmp_path_factory.mktemp("own"), "mine", {"train": [[example(True, "lift"), example(False, "")]]})


def test_without_a_row_every_field_is_kept(own, out):
    dataset, summary = export(own, out, fps=10)
    assert dataset.features.keys() - {"timestamp", "frame_index", "episode_index", "index", "task_index"} == {
        *("observation.state", "action", "observation.images.front", "observation.images.hand"),
        *("observation.joints", "observation.grip", "observation.embedding", "action.move", "action.stop"),
        *("words", "raw.timestamp", "raw.observation.depth"),
    }
    assert dataset.features["observation.state"]["names"] == ["grip_0", "joints_0", "joints_1"]
    assert dataset.column("observation.state", 0).tolist() == [[0, 0, 10], [1, 1, 11], [1, 2, 12]]
    assert dataset.column("action", 0).tolist() == [[0, 0, 0], [-1, -2, 0], [-2, -4, 1]]
    assert dataset.column("raw.timestamp", 0).tolist() == [5, 6, 7]
    assert (dataset.column("raw.observation.depth") == 0.5).all()
    assert [json.loads(row["source_metadata"])["success"] for row in dataset.episodes] == [True, False]
    assert summary.warnings == {
        "no task: --default-task gives one, and --require-language leaves them out": 2,
    }


def test_a_missing_state_is_never_zeros(tmp_path, out):
    source = write_rlds(tmp_path / "x", "blind", {"train": [[{"steps": {"action": np.ones((2, 3), np.float32)}}]]})
    dataset, summary = export(source, out, fps=10)
    assert "observation.state" not in dataset.features and dataset.info["video_path"] is None
    assert any(warning.startswith("no observation.state") for warning in summary.warnings)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_profile_file_chooses_renames_and_joins(encoding, own, tmp_path, out):
    (tmp_path / "p.json").write_bytes(json.dumps(PROFILE, indent=1).replace("\n", "\r\n").encode(encoding))
    inputs = rd.InputOptions(profile=str(tmp_path / "p.json"), require_language=True)
    summary = rd.export_lerobot(own, out, inputs=inputs, run=QUICK)
    dataset = LeRobot(out)
    assert list(dataset.features)[:4] == ["observation.images.wrist", "observation.state", "action", "next.done"]
    assert dataset.column("observation.state").tolist() == [[10, 1], [11, 0], [12, 0]]
    assert dataset.features["observation.state"]["names"] == ["elbow", "open"]
    assert is_red(dataset.frames("observation.images.wrist", 0))
    assert (dataset.tasks, dataset.info["fps"], dataset.info["robot_type"]) == (["lift"], 7.5, "my arm")
    assert summary.filtered == {"no language": 1} and not summary.warnings


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"stat": "o.joints"}, "unknown key 'stat'; did you mean 'state'"),
        ({"state": "o.joint"}, "no field observation/joint; did you mean observation/joints"),
        ({"state": "o.joints[0:7]"}, r"o.joints has 2 dimensions, which \[0:7\] does not fit"),
        ({"state": "exec(o.joints)"}, r"exec\(o.joints\) is unknown"),
        ({"state": "s.words"}, "gives text, where numbers are needed"),
        ({"state": 5}, "expected text or a list of texts"),
        ({"state_names": "a b c"}, "3 names for observation.state are not one for each dimension"),
        ({"language": "o.grip"}, "is not one text per step"),
        ({"bgr_cameras": ["hnd"]}, "no field hnd"),
        ({"cameras": ["side"]}, "no field side"),
        ({"columns": {"index": "a.stop"}}, "cannot have a column called 'index'"),
        ({"fps": "fast"}, "has 'fast' under 'fps'"),
    ],
)
def test_a_faulty_profile_is_refused_before_any_work(change, message, own, tmp_path, out):
    (tmp_path / "p.json").write_text(json.dumps(PROFILE | change))
    with pytest.raises(rd.ConversionError, match=message):
        export(own, out, profile=str(tmp_path / "p.json"))
    assert not out.exists()


def test_a_camera_name_cannot_lead_outside(own, tmp_path, out):
    (tmp_path / "p.json").write_text(json.dumps(PROFILE | {"cameras": {"../../../x": "front"}}))
    rd.export_lerobot(own, out, inputs=rd.InputOptions(profile=str(tmp_path / "p.json")), run=QUICK)
    assert [path.relative_to(out).parts[0] for path in tmp_path.rglob("*.mp4")] == ["videos"]


def test_an_unknown_or_unfitting_row_says_the_way_out(own, out):
    with pytest.raises(rd.ConversionError, match="did you mean taco_play"):
        export(own, out, profile="taco")
    with pytest.raises(rd.ConversionError, match=r"profile taco_play does not fit .*--profile none"):
        export(own, out, profile="taco_play")


def test_success_filter_and_default_task(own, out):
    summary = rd.export_lerobot(
        own, out, inputs=rd.InputOptions(require_success=True, fps=5, default_task="tidy up"), run=QUICK
    )
    assert (summary.filtered, summary.warnings) == ({"not a success": 1}, {"task filled with --default-task": 1})
    assert LeRobot(out).tasks == ["tidy up"]
    with pytest.raises(rd.ConversionError, match="5 failed") as caught:
        rd.export_tfrecord(DUMMY / "bridge", out / "b", inputs=rd.InputOptions(require_success=True), run=QUICK)
    assert "has no `success` field" in caught.value.summary.failed[0].reason


def test_pictures_of_undeclared_size(tmp_path, out):
    features = tfds.features.FeaturesDict({"steps": tfds.features.Dataset({"image": tfds.features.Image()})})
    examples = [{"steps": {"image": list(film(0, 0, 2, size))}} for size in ((20, 20), (24, 32), (24, 32))]
    dataset, summary = export(write_rlds(tmp_path / "x", "loose", {"train": [examples]}, features), out, fps=10)
    assert dataset.features["observation.images.image"]["shape"] == [24, 32, 3]
    assert "image is 20x20x3 uint8 where most episodes have 24x32x3" in summary.failed[0].reason
