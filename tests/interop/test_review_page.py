"""The page of `review`, used in Chromium as a person would."""

import json
import re
import shlex

import pytest
from playwright.sync_api import expect

import robo_datasets as rd
from robo_datasets.cli import main
from tests.support.demonstrations import TASKS, demonstration, write, write_demonstrations
from tests.support.helpers import QUICK, LeRobot, record, reviewed
from tests.support.recordings import HOSTILE

pytestmark = pytest.mark.interop
ODD_NAME = "take [1] #2 <i>*.hdf5"
NEW_TASK = 'Stack the "blue" cups, <b>slowly</b>: größer.'


@pytest.fixture(scope="module")
def review(tmp_path_factory):
    raw = write_demonstrations(tmp_path_factory.mktemp("raw"), 18, ["freeze", "spike"])
    write(raw / ODD_NAME, demonstration(30) | {"instruction": HOSTILE})
    out = tmp_path_factory.mktemp("review")
    assert main(["review", str(raw), str(out), "--workers", "1"]) == 0
    return out


def open_review(page, out):
    page.goto((out / "index.html").as_uri())
    page.locator(".row").first.wait_for()


def paths(page):
    return page.locator(".row .path").all_inner_texts()


def choose(page, words):
    page.fill("#filter-text", words)
    page.locator(".row").first.click()


def cursor_share(page):
    cursor, track = (page.locator(f".lane {one}").first.bounding_box() for one in (".cursor", ".track"))
    return (cursor["x"] - track["x"]) / track["width"]


def test_suspects_come_first_and_the_table_sorts_and_filters(page, review):
    open_review(page, review)
    assert paths(page)[:3] == ["freeze.hdf5", "spike.hdf5", "sound_0.hdf5"]
    page.wait_for_timeout(200)
    assert page.locator(".row img").first.evaluate("picture => picture.naturalWidth") == 128
    by_length = sorted(row["length"] for row in reviewed(review)["rows"])
    for expected in (by_length, by_length[::-1]):
        page.click("[data-sort=length]")
        assert list(map(int, page.locator(".row .length").all_inner_texts()))[:8] == expected[:8]
    page.select_option("#filter-finding", "frozen")
    assert paths(page) == ["freeze.hdf5"]
    page.select_option("#filter-finding", "")
    page.select_option("#filter-task", f"={TASKS[0]}")
    assert set(paths(page)) == {f"sound_{seed}.hdf5" for seed in range(0, 18, 3)}
    page.fill("#filter-text", "SOUND_1")
    assert set(paths(page)) == {"sound_12.hdf5", "sound_15.hdf5"}


def test_an_episode_plays_and_seeks(page, review):
    open_review(page, review)
    steps = next(row["steps"] for row in reviewed(review)["rows"] if row["path"] == "freeze.hdf5")
    expect(page.locator("#step")).to_have_text(re.compile(r"step \d\d"))  # it plays by itself
    assert page.locator("#video").evaluate("video => [video.videoWidth, video.videoHeight]") == [192, 48]
    assert page.locator(".lane .axis").count() == 14
    assert page.locator("#timeline .trim").count() == page.locator("#timeline .found").count() == 1
    page.click(".finding")
    expect(page.locator("#step")).to_have_text("step 20 · 0.8 s")
    assert cursor_share(page) == pytest.approx(20.5 / steps, abs=0.01)
    page.keyboard.press("ArrowRight")
    expect(page.locator("#step")).to_contain_text("step 21 ")
    track = page.locator(".lane .track").first
    track.click(position={"x": track.bounding_box()["width"] * 60.5 / steps, "y": 5})
    expect(page.locator("#step")).to_contain_text("step 60 ")
    page.keyboard.press("+")
    assert page.locator("#video").evaluate("video => video.playbackRate") == 2


def test_marks_survive_a_reload_and_an_export_follows_them(page, review, tmp_path, monkeypatch):
    open_review(page, review)
    page.keyboard.press("d")
    page.keyboard.press("k")
    choose(page, "take [1]")
    assert (page.inner_text("#name"), page.input_value("#task")) == (ODD_NAME, HOSTILE)
    page.keyboard.press("d")
    choose(page, "sound_3.")
    page.keyboard.press("t")
    page.keyboard.type(NEW_TASK + "\n")

    page.reload()
    counts = [page.inner_text(f"#count-{name}") for name in ("all", "suspects", "keep", "drop", "renamed")]
    assert counts == ["21", "2", "1", "2", "1"] and page.title() != "1"
    page.click("#open-saving")
    for name in ("exclude", "tasks"):
        with page.expect_download() as saved:
            page.click(f"#save-{name}")
        saved.value.save_as(tmp_path / saved.value.suggested_filename)

    monkeypatch.chdir(tmp_path)
    assert main([*shlex.split(page.inner_text("#command"))[1:], "--workers", "1"]) == 0
    expected = {f"sound_{seed}.hdf5": TASKS[seed % 3] for seed in range(18)}
    expected |= {"spike.hdf5": TASKS[1001 % 3], "sound_3.hdf5": NEW_TASK}
    assert {row["source_path"]: row["tasks"][0] for row in LeRobot(tmp_path / "OUT").episodes} == expected


def test_of_5000_rows_only_those_in_sight_are_drawn(page, tmp_path, out):
    rd.review(record(tmp_path / "raw", 1), out, run=QUICK)
    content, html = reviewed(out), (out / "index.html").read_text()
    content["rows"] = [content["rows"][0] | {"number": n, "id": str(n), "path": f"{n}.hdf5"} for n in range(5000)]
    before, after = re.split('(?<=application/json">).*?(?=</script>)', html)
    (out / "index.html").write_text(before + json.dumps(content) + after)
    open_review(page, out)
    page.locator("#scroller").evaluate("scroller => (scroller.scrollTop = scroller.scrollHeight)")
    expect(page.locator(".row .path").last).to_have_text("4999.hdf5")
    assert len(paths(page)) < 40 and page.inner_text("#shown") == "5,000 of 5,000 episodes"
