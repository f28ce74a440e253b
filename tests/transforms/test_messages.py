"""lerobot's language columns follow the edits."""

import json

import numpy as np
import pyarrow as pa
import pytest

import robo_datasets as rd
from tests.support.foreign_lerobot import STATE, STEPS, TOP, Foreign, convert, said
from tests.support.helpers import QUICK, load

EVENTS, PERSISTENT = "language_events", "language_persistent"
WRIST, FRONT = "observation.images.wrist", "observation.images.front"
_PARTS = [(name, pa.string()) for name in ("role", "content", "style", "camera")]
_PARTS.append(("tool_calls", pa.list_(pa.string())))


def message(content, style="interjection", camera=None, role="user"):
    return {"role": role, "content": content, "style": style, "camera": camera, "tool_calls": None}


def question(camera, answer="{}"):
    return [message(f"Where in {camera}?", "vqa", camera), message(answer, "vqa", camera, "assistant")]


def annotated(root, events=None, subtasks=None, values=range(STEPS), cameras=(TOP, WRIST)):
    """One episode of six steps at 10 fps. `events` and `subtasks` go by step, and `values` are state and action."""
    source, feature = Foreign(tasks=["pear"], task_of=[0]), {"dtype": "language", "shape": [1], "names": None}
    camera, film = source.features.pop(TOP), source.videos.pop(TOP)
    source.features |= dict.fromkeys(cameras, camera)
    source.videos |= dict.fromkeys(cameras, film)
    for key in (STATE, "action"):
        source.add(key, None, lambda i: [values[i]] * 2, pa.list_(pa.float32()))
    timed = [message(text, "subtask") | {"timestamp": step / 10} for step, text in (subtasks or {}).items()]
    source.add(PERSISTENT, feature, lambda _: timed, pa.list_(pa.struct([*_PARTS, ("timestamp", pa.float32())])))
    return source.add(EVENTS, feature, lambda i: (events or {}).get(i, []), pa.list_(pa.struct(_PARTS))).write(root)


def contents(dataset):
    return ["".join(one["content"] for one in row[EVENTS]) for row in dataset.rows]


def active_subtask(messages, time):
    """By lerobot's rule, which compares float32 with no tolerance."""
    begun = [one for one in messages if np.float32(one["timestamp"]) <= np.float32(time)]
    return max(begun, key=lambda one: one["timestamp"])["content"]


STEP_EDITS = [
    ({"resample": 5, "actions": "absolute"}, range(6), [0, 2, 4]),
    ({"resample": 7, "actions": "absolute"}, range(6), [0, 1, 2, 4, 5]),
    ({"resample": 20, "actions": "absolute"}, range(6), [0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5]),
    ({"trim": "both"}, [0, 0, 0, 1, 2, 2], [2, 3, 4]),
    ({"drop_noops": True, "actions": "relative"}, [0, 1, 0, 0, 1, 1], [1, 4, 5]),
    ({"fps": 30}, range(6), [0, 1, 2, 3, 4, 5]),
]


@pytest.mark.cases(2)
@pytest.mark.parametrize(("edit", "values", "kept"), STEP_EDITS)
def test_each_event_stays_once_and_each_step_keeps_its_subtask(edit, values, kept, tmp_path, out):
    events = {step: [message(str(step), style=f"style {step}")] for step in range(STEPS)}
    source = annotated(tmp_path / "in", events, {step: str(step) for step in range(STEPS)}, values)
    dataset, _ = convert(source, out, inputs=edit)
    expected = [""] * len(kept)
    for step in range(STEPS):
        expected[next((place for place, one in enumerate(kept) if one >= step), -1)] += str(step)
    assert contents(dataset) == expected
    assert [active_subtask(row[PERSISTENT], row["timestamp"]) for row in dataset.rows] == list(map(str, kept))


@pytest.mark.parametrize(
    ("steps", "expected", "lost"),
    [([1, 2], ["1", "2"], 0), ([2, 3], ["2", "3"], 0), ([0, 1, 2, 3, 4, 5], ["0", "3"], 4)],
)
def test_no_step_gets_two_events_of_a_kind(steps, expected, lost, tmp_path, out):
    source = annotated(tmp_path / "in", {step: [message(str(step))] for step in steps})
    dataset, summary = convert(source, out, inputs={"resample": 10 / 3, "actions": "absolute"})
    assert contents(dataset) == expected and ("language events left out" in said(summary)) == bool(lost)
    assert summary.counters["--resample"].get("language events left out", 0) == lost


def test_the_messages_of_a_step_move_together_and_in_their_order(tmp_path, out):
    messages = sorted([*question(TOP), *question(WRIST)], key=lambda one: one["role"])
    dataset, _ = convert(annotated(tmp_path / "in", {1: messages}), out, inputs={"resample": 5, "actions": "absolute"})
    assert [row[EVENTS] for row in dataset.rows] == [[], messages, []]


def cameras_asked_about(messages):
    """The camera of each question, by the one that it was recorded with."""
    return {one["content"][9:-1]: one["camera"] for one in messages if one["role"] == "user"}


@pytest.mark.cases(3)
@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        ({"rename": ["top=front"]}, {TOP: FRONT, WRIST: WRIST}),
        ({"rename": ["top=wrist", "wrist=top"]}, {TOP: WRIST, WRIST: TOP}),
        ({"cameras": ["wrist"]}, {WRIST: WRIST}),
        ({"drop_fields": ["wrist"]}, {TOP: TOP}),
        ({"cameras": ["wrist"], "rename": ["wrist=top"]}, {WRIST: TOP}),
        ({"cameras": ["top"], "rename": ["top=wrist"]}, {TOP: WRIST}),
    ],
)
def test_events_follow_their_camera(edit, expected, tmp_path, out):
    source = annotated(tmp_path / "in", {4: [*question(TOP), *question(WRIST)], 5: [message("Stop")]})
    dataset, summary = convert(source, out, inputs=edit)
    assert cameras_asked_about(dataset.rows[4][EVENTS]) == expected and contents(dataset)[5] == "Stop"
    assert len(dataset.rows[4][EVENTS]) == 2 * len(expected)
    assert ("left out with that camera" in said(summary)) == (len(expected) == 1)


def test_events_follow_a_chain_of_values_and_functions(tmp_path, out):
    data = rd.open_dataset(annotated(tmp_path / "in", {4: [*question(TOP), *question(WRIST)]}))
    data = data.map(rd.Rename({"top": "side"})).map(lambda episode: episode.replace({"observation/wrist": None})[1:])
    dataset, _ = convert(data.map(rd.Rename({"side": "front"})), out)
    assert cameras_asked_about(dataset.rows[3][EVENTS]) == {TOP: FRONT}


@pytest.mark.parametrize(("other", "edit"), [(FRONT, {"rename": ["front=top"]}), ("observation.top", {})])
def test_a_merge_gives_events_its_own_name_for_their_camera(other, edit, tmp_path, out):
    inputs = [annotated(tmp_path / one, {1: question(one)}, {0: "a", 3: "b"}, cameras=[one]) for one in (TOP, other)]
    options = rd.InputOptions(resample=5, actions="absolute", **edit)
    dataset, _ = convert(rd.merge(*inputs, inputs=options), out)
    assert [cameras_asked_about(row[EVENTS]) for row in dataset.rows] == [{}, {TOP: TOP}, {}, {}, {other: TOP}, {}]
    assert [active_subtask(row[PERSISTENT], row["timestamp"]) for row in dataset.rows] == list("aabaab")


def test_a_build_has_the_mended_messages_too(tmp_path):
    source = annotated(tmp_path / "in", {0: question(TOP)}, {0: "a", 3: "b"}, [0, 0, 0, 1, 2, 3])
    inputs, options = rd.InputOptions(trim="start", rename=["top=front"]), rd.BuildOptions(name="mine")
    (episode,) = load(rd.build(source, data_dir=tmp_path, inputs=inputs, options=options, run=QUICK).folder)
    assert cameras_asked_about(json.loads(episode[f"steps/{EVENTS}"][0])) == {TOP: FRONT}
    assert [one["timestamp"] for one in json.loads(episode[f"steps/{PERSISTENT}"][0])] == pytest.approx([-0.2, 0.1])


@pytest.mark.cases(2)
@pytest.mark.parametrize(
    ("fit", "answer", "expected"),
    [
        ("stretch", {"point": [0.25, 0.5]}, {"point": [0.25, 0.5]}),
        ("pad", {"point": [0.25, 0.0]}, {"point": [0.25, 0.125]}),
        ("crop", {"detections": [{"bbox": [0, 0.2, 0.6875, 1]}]}, {"detections": [{"bbox": [0, 0.2, 0.75, 1]}]}),
        ("crop", {"label": "cup", "count": 2}, {"label": "cup", "count": 2}),
        ("crop", {"point": [0.05, 0.5]}, None),
        (
            "stretch",
            {"bbox": [0.123456, 0, 0.5, 1], "bbox_format": "xywh"},
            {"bbox": [0.123456, 0, 0.5, 1], "bbox_format": "xywh"},
        ),
        ("pad", {"bbox": []}, {"bbox": []}),
    ],
)
def test_boxes_and_points_follow_a_crop_or_a_border(fit, answer, expected, tmp_path, out):
    source = annotated(tmp_path / "in", {0: question(TOP, json.dumps(answer))})
    dataset, summary = convert(source, out, inputs={"resize": "32x32", "fit": fit})
    assert [json.loads(one["content"]) for one in dataset.rows[0][EVENTS][1:]] == ([expected] if expected else [])
    assert (not dataset.rows[0][EVENTS]) == ("with the part that is cut away" in said(summary)) == (not expected)


@pytest.mark.cases(2)
@pytest.mark.parametrize(
    ("fit", "messages", "cause"),
    [
        ("pad", question(TOP, '{"point": [20, 30]}'), "not in fractions"),
        ("stretch", question(TOP, '{"point": [20, 30]}'), "not in fractions"),
        ("crop", question(TOP, '{"bbox": [0.3, 0.3, 0.4, 0.4], "bbox_format": "xywh"}'), "not given by its corners"),
        ("pad", [message("[[3, 4]]", "trace", TOP)], "a trace"),
    ],
)
def test_a_message_that_cannot_follow_a_resize_is_refused(fit, messages, cause, tmp_path, out):
    source, edit = annotated(tmp_path / "in", {0: messages}), {"resize": "32x32", "fit": fit}
    with pytest.raises(rd.ConversionError, match=f"{cause}.*--drop-fields {EVENTS}"):
        convert(source, out, inputs=edit)
    assert EVENTS not in convert(source, out, inputs=edit | {"drop_fields": [EVENTS]})[0].features


def test_subtasks_that_cannot_follow_their_steps_are_refused(tmp_path, out):
    def backwards(name, subtasks):
        return rd.open_dataset(annotated(tmp_path / name, {}, subtasks)).map(lambda episode: episode[[5, 3, 1]])

    with pytest.raises(rd.ConversionError, match=f"--drop-fields {PERSISTENT}"):
        convert(backwards("some", {0: "a", 3: "b"}), out)
    dataset, _ = convert(backwards("some again", {0: "a"}), out, inputs={"drop_fields": [PERSISTENT]})
    assert PERSISTENT not in dataset.features
    assert [row[PERSISTENT] for row in convert(backwards("none", {}), tmp_path / "other")[0].rows] == [[]] * 3


def test_a_renamed_column_of_messages_is_text(tmp_path, out):
    dataset, _ = convert(annotated(tmp_path / "in", {}, {0: "a"}), out, inputs={"rename": [f"{PERSISTENT}=plans"]})
    assert dataset.features["plans"]["dtype"] == "string" and json.loads(dataset.rows[0]["plans"])[0]["content"] == "a"


def test_other_text_under_the_name_of_the_events_is_only_a_series():
    episode = rd.Episode.from_arrays({"observation/state": np.zeros((4, 1)), EVENTS: list("abcd")})
    (resampled,) = rd.from_episodes([episode], fps=10, inputs=rd.InputOptions(actions="absolute")).map(rd.Resample(5))
    assert list(resampled[EVENTS]) == ["a", "c"]
