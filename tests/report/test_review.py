"""`review` as a job. `tests/interop/test_review_page.py` uses its page in a browser."""

import base64
import json
import shlex

import numpy as np
import pytest

import robo_datasets as rd
from dummy_data.generate import agilex_episode, write_hdf5
from robo_datasets.cli import main
from robo_datasets.report.commands import Commands
from robo_datasets.report.review.export_command import ExportCommand
from tests.support.demonstrations import HIGH, LEFT, QPOS, RIGHT, demonstration, write
from tests.support.helpers import (
    APPEND,
    DUMMY,
    PRUNE,
    QUICK,
    LeRobot,
    counts,
    files,
    picture,
    psnr,
    record,
    reviewed,
    video_frames,
)
from tests.support.marks import write_marks
from tests.support.recordings import HOSTILE, write_troubled
from tests.support.released_jobs import TINY, extract, take, takes


def details_of(out, row):
    return json.loads((out / f"{row['stem']}.js").read_text().removeprefix("details = ").removesuffix(";\n"))


def values_of(series):
    return np.frombuffer(base64.b64decode(series["values"]), "<f4").reshape(len(series["axes"]), -1).T


def test_an_episode_is_shown_whole_in_true_colour_with_its_trim(tmp_path, out):
    write(tmp_path / "raw/take.hdf5", content := demonstration(0))
    assert main(["review", str(tmp_path / "raw"), str(out), "--workers", "1"]) == 0
    (row,) = reviewed(out)["rows"]
    steps, ((first, last),) = len(content[QPOS]), row["kept"]
    assert (row["path"], row["captions"], row["steps"], last) == ("take.hdf5", ["Stack the cups."], steps, steps - 1)
    assert row["length"] == steps - first == rd.inspect(tmp_path / "raw", run=QUICK).kept_steps < steps

    side_by_side = np.concatenate([content[key] for key in (HIGH, LEFT, RIGHT)], axis=2)
    frames = video_frames(out / f"{row['stem']}.mp4")
    assert frames.shape == side_by_side.shape and psnr(frames, side_by_side) > 27
    assert psnr(frames[1:], side_by_side[1:]) > psnr(frames[1:], side_by_side[:-1]) + 1
    assert psnr(picture((out / f"{row['stem']}.jpg").read_bytes()), np.hstack(content[HIGH][[first, last]])) > 27

    details = details_of(out, row)
    assert [tile[0] for tile in details["tiles"]] == ["cam_high", "cam_left_wrist", "cam_right_wrist"]
    np.testing.assert_array_equal(values_of(details["state"]), content[QPOS])
    assert len(set(details["state"]["axes"])) == 14 and "gripper" in details["state"]["axes"][6]


def test_broken_and_still_episodes_have_rows_too(tmp_path, out):
    raw = write_troubled(tmp_path / "raw")
    (raw / "cut.hdf5").write_bytes((raw / "a_sound.hdf5").read_bytes()[:3000])
    summary = rd.review(raw, out, run=QUICK)
    assert [one.source for one in summary.failed] == ["cut.hdf5"]
    rows = {row["path"]: row for row in reviewed(out)["rows"]}
    assert {path: [one["kind"] for one in row["findings"]] for path, row in rows.items()} == {
        "a_sound.hdf5": [],
        "black.hdf5": ["black"],
        "copy.hdf5": ["duplicate"],
        "cut.hdf5": ["fails"],
        "frozen.hdf5": ["frozen"],
        "mute.hdf5": ["no instruction"],
        "nan.hdf5": ["fails"],
        "still.hdf5": ["still"],
    }
    assert [path for path, row in rows.items() if not row["stem"]] == ["cut.hdf5"]
    assert rows["still.hdf5"]["kept"] == []


def test_a_second_run_reads_only_what_is_new_and_judges_all_again(tmp_path, out):
    raw = record(tmp_path / "raw", 1, 2)
    assert counts(rd.review(raw, out, run=QUICK)) == (2, 0, 0, 0)
    record(raw, 1, name="again.hdf5")
    assert counts(rd.review(raw, out, run=QUICK)) == (1, 2, 0, 0)
    assert sorted(len(row["findings"]) for row in reviewed(out)["rows"]) == [0, 0, 1]
    (raw / "again.hdf5").unlink()
    rd.review(raw, out, run=PRUNE)
    rd.review(raw, tmp_path / "fresh", run=QUICK)
    assert files(out) == files(tmp_path / "fresh")
    with pytest.raises(rd.ConversionError, match="takes no --append"):
        rd.review(raw, out, run=APPEND)


@pytest.mark.usefixtures("in_threads")
@pytest.mark.cases(1)
@pytest.mark.parametrize("folders", [["bridge"], ["droid"], ["agilex", "agilex"]])
def test_other_inputs_and_the_command_that_is_shown(folders, raw, out, monkeypatch):
    monkeypatch.chdir(raw)
    if len(folders) > 1:
        folders = [folders[0], record(raw / "more", 7).name]
    assert main(["review", *folders, str(out), "--workers", "1"]) == 0
    review = reviewed(out)
    for row in review["rows"]:
        assert len(video_frames(out / f"{row['stem']}.mp4")) == row["steps"]
    monkeypatch.chdir(out.parent)
    (out.parent / "marks.json").write_text("{}")
    assert main([*shlex.split(review["export"]["command"])[1:], "--workers", "1"]) == 0
    exported = LeRobot(out.parent / "OUT")
    taken = [row for row in review["rows"] if row["kept"] and row["split"] not in review["export"]["other_splits"]]
    assert [(row["source_path"], row["length"]) for row in exported.episodes] == [
        (row["path"], row["length"]) for row in taken
    ]
    details = details_of(out, taken[0])
    for role, key in (("state", "observation.state"), ("action", "action")):
        assert details[role]["axes"] == exported.features[key]["names"]
        ((first, last),) = taken[0]["kept"]
        np.testing.assert_array_equal(values_of(details[role])[first : last + 1], exported.column(key, 0))


def test_an_input_without_cameras_keeps_its_plots(out):
    def blind(episode):
        return episode.replace(dict.fromkeys(episode.cameras))

    rd.review(rd.open_dataset(DUMMY / "agilex").map(blind), out, inputs=rd.InputOptions(limit=2), run=QUICK)
    review = reviewed(out)
    details = details_of(out, review["rows"][0])
    assert details["tiles"] == [] and len(details["action"]["axes"]) == 14
    assert review["export"]["command"].endswith("InputOptions(limit=2, marks='marks.json'))")


def test_captions_and_paths_stay_text(tmp_path, out):
    folder, caption = tmp_path / "my $(files); <u>", f"</script>{HOSTILE}"
    write_hdf5(folder / "<b>.hdf5", agilex_episode(0) | {"instruction": caption})
    assert main(["review", str(folder), str(out), "--workers", "1"]) == 0
    review, page = reviewed(out), (out / "index.html").read_text()
    assert (review["rows"][0]["path"], review["rows"][0]["captions"]) == ("<b>.hdf5", [caption])
    assert shlex.split(review["export"]["command"])[3] == str(folder)
    assert not any(markup in page for markup in ("<img src=x", "<b>", "<u>"))


def test_it_says_how_many_suspects_it_found_also_when_there_is_nothing_to_do(tmp_path, out, capsys):
    raw = record(record(tmp_path / "raw", 1, 2, size=TINY), 1, name="again.hdf5", size=TINY)
    for written in (3, 0):
        assert main(["review", str(raw), str(out), "--workers", "1", "--json"]) == 0
        printed = capsys.readouterr()
        assert "1 suspect found" in printed.err
        assert (json.loads(printed.out)["written"], json.loads(printed.out)["suspects"]) == (written, 1)
    (raw / "again.hdf5").unlink()
    assert rd.review(raw, out, run=QUICK).as_dict()["suspects"] == 0
    (raw / "junk.hdf5").write_bytes((raw / "episode_1.hdf5").read_bytes()[:3000])  # which every run tries again
    assert [rd.review(raw, out, run=QUICK).suspects for _ in range(2)] == [1, 1]


def test_marks_hide_nothing_and_other_marks_only_write_the_page_again(tmp_path, out):
    takes(raw := tmp_path / "raw", 0, 1)
    rd.review(raw, out, run=QUICK)
    rows = reviewed(out)["rows"]
    dropped, cut = rows[0]["subject"] | {"mark": "drop"}, rows[1]["subject"] | {"ranges": [{"start": 1, "end": 3}]}
    for records in ([dropped, cut | {"task": "Stir"}], [dropped | {"note": "Only the note is new"}]):
        inputs = rd.InputOptions(marks=write_marks(tmp_path / "marks.json", *records))
        assert counts(rd.review(raw, out, inputs=inputs, run=QUICK)) == (0, 2, 0, 0)
        assert (reviewed(out)["rows"], reviewed(out)["marks"]["records"]) == (rows, records)
    rd.review(raw, out, run=QUICK)
    assert reviewed(out)["marks"]["records"] == []


def test_the_marks_of_one_input_of_a_merge_are_shown_and_not_applied(tmp_path, out):
    takes(tmp_path / "a", 0, 1)
    takes(tmp_path / "b", 2)
    rd.review(tmp_path / "a", tmp_path / "alone", run=QUICK)
    dropped = reviewed(tmp_path / "alone")["rows"][0]["subject"] | {"mark": "drop"}
    marked = rd.open_dataset(tmp_path / "a", inputs=rd.InputOptions(marks=write_marks(tmp_path / "m.json", dropped)))
    rd.review(rd.merge(marked, tmp_path / "b"), out, run=QUICK)
    assert (len(reviewed(out)["rows"]), reviewed(out)["marks"]["records"]) == (3, [dropped])


def test_a_merge_has_its_inputs_its_trim_and_the_recordings_steps(tmp_path, out):
    for name, seed in (("a", 0), ("b", 1)):
        write(tmp_path / name / "take.hdf5", demonstration(seed))
    rd.review(tmp_path / "b", tmp_path / "alone", run=QUICK)
    rd.review(rd.merge(tmp_path / "a", tmp_path / "b"), out, run=QUICK)
    (alone,), review = reviewed(tmp_path / "alone")["rows"], reviewed(out)
    row = review["rows"][1]
    assert (row["number"], review["inputs"][row["input"]]["name"], row["title"]) == (1, "b", "b/take.hdf5")
    assert (row["kept"], row["steps"], row["subject"]["name"]) == (alone["kept"], alone["steps"], "b/take.hdf5")
    assert row["kept"][0][0] > 0 and details_of(out, row)["recorded"] == list(range(row["steps"]))


@pytest.mark.extended
def test_options_apply_and_the_command_repeats_them_from_any_folder(tmp_path, out, monkeypatch):
    takes(tmp_path / "raw", 0, 1, 2, 17)
    (tmp_path / "bad.txt").write_text("take_0.hdf5\n")
    (tmp_path / "tasks.json").write_text(json.dumps({"texts": {"Pour": "Stir"}}))
    monkeypatch.chdir(tmp_path)
    flags = "--exclude bad.txt --tasks tasks.json --drop-episodes 1 --cut 3=:8,12: --resample 10 --actions absolute"
    assert main(["review", "raw", str(out), *flags.split(), "--workers", "1"]) == 0
    review = reviewed(out)
    assert [(row["number"], row["part"], details_of(out, row)["recorded"]) for row in review["rows"]] == [
        (2, None, [0, 2, 4]),
        (3, [0, 8], [0, 2, 4, 6]),
        (3, [12, 20], [12, 14, 16, 18]),
    ]
    monkeypatch.chdir(out)
    write_marks(out / "marks.json")
    assert main([*shlex.split(review["export"]["command"])[1:], "--workers", "1"]) == 0
    exported = [(row["length"], row["tasks"]) for row in LeRobot(out / "OUT").episodes]
    assert exported == [(3, ["Stir"]), (4, ["Stir"]), (4, ["Stir"])]


def test_the_sides_are_those_of_the_export(tmp_path, out):
    takes(raw := tmp_path / "raw", *range(6))
    inputs = rd.InputOptions(val_fraction=0.34)
    rd.review(raw, out, inputs=inputs, run=QUICK)
    held_out = rd.export_lerobot(raw, tmp_path / "lerobot", inputs=inputs, run=QUICK).val_folder
    paths = [row["path"] for row in reviewed(out)["rows"] if row["split"] == "val"]
    assert len(paths) == 2 and paths == [row["source_path"] for row in LeRobot(held_out).episodes]


def test_series_that_the_profile_leaves_out_can_be_plotted(tmp_path, out):
    rd.review(record(tmp_path / "raw", 1, size=TINY), out, run=QUICK)
    others = {one["name"]: values_of(one) for one in details_of(out, reviewed(out)["rows"][0])["others"]}
    assert "qpos" not in others and "action" not in others
    np.testing.assert_array_equal(others["base_action"], agilex_episode(1, 7, TINY)["base_action"])


def test_an_episode_with_a_nan_has_its_video_and_a_gap_in_its_plot(tmp_path, out):
    state = np.arange(42, dtype="f4").reshape(6, 7)
    state[4, 2] = np.nan
    take(tmp_path / "raw/nan.hdf5", 3, state=state)
    rd.review(tmp_path / "raw", out, inputs=rd.InputOptions(trim="start"), run=QUICK)
    (row,) = reviewed(out)["rows"]
    finding = row["findings"][0]
    assert (finding["kind"], finding["steps"], finding["role"], finding["axes"]) == ("fails", [4, 4], "state", [2])
    assert len(video_frames(out / f"{row['stem']}.mp4")) == 6
    np.testing.assert_array_equal(values_of(details_of(out, row)["state"]), state)


def test_an_input_that_the_export_refuses_is_reviewed_with_the_cause(out):
    def stateless(episode):
        return episode.replace({"observation/qpos": None})

    rd.review(rd.open_dataset(DUMMY / "agilex").map(stateless), out, run=QUICK)
    rows = reviewed(out)["rows"]
    assert len(rows) == 3 and all(details_of(out, row)["action"] for row in rows)
    assert "refuses this input as it is: profile agilex does not fit" in (out / "index.html").read_text()


def test_an_episode_that_the_sources_profile_does_not_fit_plays_with_the_cause(tmp_path, out):
    record(tmp_path / "raw", 1, 2, size=TINY)
    frames = agilex_episode(3, 9, TINY)[HIGH]
    raw = record(tmp_path / "raw", 3, size=TINY, **{f"observations/images/{name}": frames for name in ("a\tb", "a\nb")})
    rd.review(raw, out, run=QUICK)
    row = reviewed(out)["rows"][2]
    assert row["findings"][0]["kind"] == "fails" and "does not fit" in row["findings"][0]["message"]
    assert len(video_frames(out / f"{row['stem']}.mp4")) == 9


def test_parts_that_a_function_makes_share_their_marks_and_cannot_be_cut(tmp_path, out):
    takes(tmp_path / "raw", 5)
    rd.review(rd.open_dataset(tmp_path / "raw").map(lambda one: [one[:4], one[4:]]), out, run=QUICK)
    assert [(row["name"], row["part"], row["cuttable"], row["shares_marks"]) for row in reviewed(out)["rows"]] == [
        ("take_5.hdf5:part_0", None, None, True),
        ("take_5.hdf5:part_1", None, None, True),
    ]


def test_a_stored_review_is_updated_to_one_that_can_be_cut(tmp_path):
    extract(3, "review", tmp_path).run("review", tmp_path)
    rd.review(tmp_path / "raw", tmp_path / "fresh", run=QUICK)
    assert files(tmp_path / "review") == files(tmp_path / "fresh")
    assert [row["cuttable"] for row in reviewed(tmp_path / "review")["rows"]] == [[0, 3], [0, 4], [0, 5]]


@pytest.mark.parametrize(
    ("marks", "file", "words"),
    [("lab/ours.json", "ours.json", "Save it as /data/lab/ours.json"), (None, "marks.json", '"marks: marks.json"')],
)
def test_a_review_by_a_pipeline_file_shows_that_and_names_its_marks_file(marks, file, words):
    commands = Commands([], None, rd.InputOptions(marks=marks), "/data/my week.yaml", ["--append"])
    export = ExportCommand.of(rd.open_dataset(DUMMY / "agilex"), commands)
    assert (export.command, export.file) == ("robo-datasets run '/data/my week.yaml' --append", file)
    assert words in export.instruction
