"""Messages that would mislead, or that a newcomer could not decode."""

import shlex
import shutil

import pytest

import robo_datasets as rd
from dummy_data.generate import agilex_episode, write_hdf5
from robo_datasets.cli import main
from robo_datasets.core.phrasing import amount, as_shown, problem_as_shown
from robo_datasets.core.space import position
from robo_datasets.report.text import inspection_lines
from tests.support.helpers import DUMMY, QUICK

APPEND = ("--append", "--workers", "1")


def run(capsys, *words):
    return main(list(map(str, words))), capsys.readouterr().err


@pytest.mark.parametrize(
    ("count", "outcome", "words"),
    [
        (1, "episodes scaled", "1 episode resized"),
        (1, "episodes without steps", "1 episode without steps"),
        (1, "steps between episodes left out", "1 step between episodes left out"),
        (1200, "episodes cut out", "1,200 episodes made"),
        (1, "ms stale at most", "1 ms stale at most"),
    ],
)
def test_a_counter_is_shown_in_plain_words_and_in_the_right_number(count, outcome, words):
    assert amount(count, outcome) == words


@pytest.mark.parametrize("text", ["no caption", "the microphone is under 40 dB", "all episodes scaled badly", "{0}"])
def test_a_users_own_words_are_never_reworded(text):
    assert as_shown(text) == text
    assert as_shown(f"{text} left out: videos hold only pictures") == f"{text} left out: videos hold only images"
    assert problem_as_shown(f"cameras exchanged: it shows {text}") == f"cameras swapped: it shows {text}"


def test_the_name_of_a_frame_is_never_reworded():
    part = position(mode="delta", frame="an unknown form")
    assert str(part) == "position, as a delta in the world frame, in metres, in the frame 'an unknown form'"


def test_stored_words_stay_in_the_summary_and_are_reworded_only_when_printed(out, capsys):
    inputs = rd.InputOptions(drop_episodes="0,2", resize="24x32")
    summary = rd.export_video(DUMMY / "agilex", out, inputs=inputs, run=rd.RunOptions(workers=1))
    assert summary.filtered["dropped by hand"] == 2 and summary.counters == {"--resize": {"episodes scaled": 1}}
    printed = capsys.readouterr().err
    assert "dropped by --drop-episodes or --marks (2 episodes)" in printed and "--resize: 1 episode resized" in printed


def test_inspect_says_when_the_action_shown_is_of_another_kind_than_the_recorded_one(tmp_path):
    report = rd.inspect(DUMMY / "droid", html=tmp_path / "page.html", run=QUICK)
    words = "absolute (stated) as recorded, but the action below is relative"
    assert f"actions: {words}" in map(str.strip, inspection_lines(report))
    assert words in (tmp_path / "page.html").read_text()
    assert report.facts["actions"] == {"value": "absolute", "origin": "stated"} and report.action_kind == "relative"
    assert "actions: absolute (measured)" in map(str.strip, inspection_lines(rd.inspect(DUMMY / "agilex", run=QUICK)))


def test_recordings_without_an_instruction_are_to_be_exported_with_a_task(tmp_path, out):
    write_hdf5(
        tmp_path / "raw/episode_0.hdf5", {key: one for key, one in agilex_episode(0).items() if key != "instruction"}
    )
    command = rd.inspect(tmp_path / "raw", run=QUICK).next_command
    assert (
        command == f"robo-datasets export lerobot {tmp_path / 'raw'} OUT --task TEXT --fps RATE --jpeg-order RGB_OR_BGR"
    )
    words = [
        {"OUT": str(out), "TEXT": "Stack", "RATE": "25", "RGB_OR_BGR": "bgr"}.get(word, word)
        for word in shlex.split(command)[1:]
    ]
    assert main([*words, "--workers", "1"]) == 0 and rd.open_dataset(out)[0].task == "Stack"


@pytest.mark.parametrize("against", [None, DUMMY / "agilex"])
def test_verify_reports_a_truncated_video_once_and_names_its_episodes(out, against):
    rd.export_lerobot(DUMMY / "agilex", out, run=QUICK)
    video = "videos/observation.images.cam_high/chunk-000/file-000.mp4"
    (out / video).write_bytes((out / video).read_bytes()[:900])
    (problem,) = rd.verify(out, against=against, run=QUICK).problems
    assert problem.episode == video and problem.message.startswith("is cut short")
    assert problem.message.endswith("This affects episode_0, episode_1, episode_2") and str(out) not in str(problem)


def test_a_build_for_no_trainer_is_refused_in_words(tmp_path, capsys):
    build = ("build", DUMMY / "agilex", "--name", "own", "--data-dir", tmp_path, "--workers", "1", "--for")
    assert run(capsys, *build, "octo")[0] == 0
    status, error = run(capsys, *build, "none")
    assert status == 2 and "was made with --for openvla or octo, and has other features than a build without" in error
    assert "{" not in error


@pytest.mark.parametrize(
    ("format_", "safe"), [("lerobot", "export it to a new folder"), ("video", "write this input to another folder")]
)
def test_other_options_for_appended_episodes_are_refused_with_the_safe_way_first(format_, safe, tmp_path, out, capsys):
    export, raw = ("export", format_), shutil.copytree(DUMMY / "agilex", tmp_path / "raw")
    assert run(capsys, *export, raw / "roll_ball", out, "--workers", "1")[0] == 0
    refusals = [run(capsys, *export, raw / "push_ball", out, "--resize", "32x32", *APPEND)]
    assert run(capsys, *export, raw / "push_ball", out, *APPEND)[0] == 0
    shutil.rmtree(raw / "roll_ball")
    refusals.append(run(capsys, *export, raw / "push_ball", out, "--resize", "32x32"))
    for status, error in refusals:
        loss = "--overwrite, which deletes every episode that is not in this input"
        assert status == 2 and error.count("--overwrite") == 1 and error.index(safe) < error.index(loss)
    if format_ == "lerobot":
        assert rd.export_lerobot(out, tmp_path / "new", inputs=rd.InputOptions(resize="32x32"), run=QUICK).written == 3
