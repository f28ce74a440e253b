"""`inspect` shows the number of every episode, and each input of a merge."""

import base64
import html
import json
import re

import numpy as np
import pytest

import robo_datasets as rd
from dummy_data.generate import agilex_episode, film, jpeg, write_hdf5
from robo_datasets.cli import main
from robo_datasets.report.numbers import number_lines, numbers_in_words
from robo_datasets.report.text import inspection_lines
from tests.support.foreign_lerobot import STEPS, Foreign
from tests.support.helpers import QUICK, is_red, picture, record
from tests.support.recordings import write_troubled


def words_of(markup):
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", markup)).split())


def sections(page, start):
    return re.findall(f"<section {start}.*?</section>", page.read_text(), re.DOTALL)


@pytest.mark.usefixtures("in_threads")
def test_the_text_the_json_and_the_page_number_every_episode_that_they_name(tmp_path, capsys):
    arguments, page = ["inspect", str(write_troubled(tmp_path / "raw")), "--workers", "1"], tmp_path / "page.html"
    assert main([*arguments, "--html", str(page)]) == 0
    lines = [line[10:] for line in capsys.readouterr().out.splitlines()]
    expected = ["#0: a_sound.hdf5", "1 episode: no motion (#6)", "#2 copy.hdf5: duplicate of a_sound.hdf5 (#0)"]
    expected += ["#5 nan.hdf5: action holds NaN at step 5; expected finite numbers"]
    assert [one for one in expected if one not in lines] == []

    assert main([*arguments, "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    names = [f"{name}.hdf5" for name in ("a_sound", "black", "copy", "frozen", "mute", "nan", "still")]
    assert report["numbers"] == {name: number for number, name in enumerate(names)}
    assert [one["number"] for one in report["problems"]] == [5, 1, 2, 3, 4, 6, None]

    shown = words_of(page.read_text()).replace("duplicate of a_sound.hdf5 (#0)", "")
    assert set(re.findall(r"(\S+) (\S+\.hdf5)", shown)) == {(f"#{at}", name) for at, name in enumerate(names)}
    assert "#0 a_sound.hdf5 14 Roll ball 0 to the right. #1" in words_of(*sections(page, 'class="card" id="episodes"'))


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_lerobots_numbers_are_its_own_also_with_gaps(version, tmp_path):
    made = Foreign(version)
    for table, row, number in zip(made.tables, made.rows, (3, 4, 9), strict=True):
        table["episode_index"], row["episode_index"] = [number] * STEPS, number
    root = made.write(tmp_path / "data")
    for old, new in ((0, 3), (1, 4), (2, 9)):
        for path in list(root.rglob(f"episode_{old:06d}.*")):
            path.rename(path.with_stem(f"episode_{new:06d}"))
    report = rd.inspect(root, run=QUICK)
    assert report.failed == {} and report.numbers == {"episode_3": 3, "episode_4": 4, "episode_9": 9}
    assert "Numbers   #3 to #4: episode_3 to episode_4" in inspection_lines(report)


def test_names_that_count_up_share_a_line():
    names = ["a/take_8.hdf5", "a/take_9.hdf5", "a/take_10.hdf5", "a/take_12.hdf5", "b/take_13.hdf5", "x.hdf5", "y.hdf5"]
    assert list(number_lines({name: number for number, name in enumerate(names)})) == [
        "#0 to #2: a/take_8.hdf5 to a/take_10.hdf5",
        "#3: a/take_12.hdf5",
        "#4: b/take_13.hdf5",
        "#5: x.hdf5",
        "#6: y.hdf5",
    ]
    assert numbers_in_words([12, 1, 3, 10, 11]) == "#1, #3, #10 to #12"


def test_include_shows_the_number_of_any_one_of_many(tmp_path):
    record(tmp_path, *range(0, 30, 2), size=(16, 16))
    report = rd.inspect(tmp_path, inputs=rd.InputOptions(include=["episode_28.hdf5"]), run=QUICK)
    assert "Numbers   #14: episode_28.hdf5" in inspection_lines(report)


def test_the_page_of_a_merge_has_each_inputs_trim_and_colours(tmp_path):
    record(tmp_path / "monday", *range(5, 25), size=(16, 16))
    true_order = {
        f"observations/images/{name}": np.array([jpeg(frame) for frame in film(1, at, 14, (16, 16))])
        for at, name in enumerate(("cam_high", "cam_left_wrist", "cam_right_wrist"))
    }
    write_hdf5(tmp_path / "tuesday/take.hdf5", agilex_episode(1, size=(16, 16)) | true_order)
    rd.export_lerobot(record(tmp_path / "old", 2, size=(16, 16)), tmp_path / "stated", run=QUICK)
    tuesday = rd.open_dataset(tmp_path / "tuesday", inputs=rd.InputOptions(jpeg_order="rgb"))
    rd.inspect(
        rd.merge(tmp_path / "monday", tuesday, tmp_path / "stated"), html=(page := tmp_path / "p.html"), run=QUICK
    )

    cards = sections(page, 'class="card colours"')
    assert [re.search(r"right in (\w+) .* (\w+) · in use", words_of(card)).groups() for card in cards] == [
        ("monday", "bgr"),
        ("tuesday", "rgb"),
    ]
    for card, truth in zip(cards, ([True, False], [False, True]), strict=True):
        frames = [picture(base64.b64decode(one)) for one in re.findall('base64,([^"]+)', card)]
        assert [bool(is_red(frame[None])) for frame in frames] == truth
    trims = {
        (re.search(r"#\d+ (\w+)/", words)[1], "trimmed before step 3" in words)
        for words in map(words_of, sections(page, 'class="card sample"'))
    }
    assert trims == {("monday", True), ("tuesday", True), ("stated", False)}


def test_a_plot_and_its_frames_count_in_the_recording(tmp_path):
    record(tmp_path / "raw", 12, size=(16, 16))
    rd.inspect(tmp_path / "raw", inputs=rd.InputOptions(resample=5), html=(page := tmp_path / "p.html"), run=QUICK)
    (sample,) = sections(page, 'class="card sample"')
    assert re.findall(r"cam_high at step (\d+)", sample) == ["0", "3", "8", "13"]
    assert "<span>trimmed before step 3</span>" in sample
