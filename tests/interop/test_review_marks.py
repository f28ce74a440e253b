"""The marks of the review page in Chromium: what the browser keeps, the file, and what an export makes of that."""

import json
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect

import robo_datasets as rd
from robo_datasets.cli import main
from robo_datasets.jobs.keys import digest
from tests.support.helpers import QUICK, LeRobot, record, reviewed
from tests.support.released_jobs import TINY, extract, take, takes
from tests.support.review_page import (
    choose,
    export,
    forget_all,
    go_to,
    load,
    marked,
    open_review,
    press,
    run_review,
    save,
    write_in,
)

pytestmark = pytest.mark.interop


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def review_and_open(page, out, *words):
    run_review(*words, out)
    open_review(page, out)


def mark(page, words, key):
    choose(page, words)
    press(page, key)


def note(page, words, text):
    choose(page, words)
    write_in(page, "n", text)


def notices(page):
    """Those about marks."""
    return page.locator(".notice[id]").all_inner_texts()


def exported(folder):
    """The first value of a `take`'s state is 100 times its seed, plus 10 times its step."""
    dataset = LeRobot(folder / "OUT")
    firsts = [int(dataset.column("observation.state", number)[0][0]) for number in range(len(dataset.episodes))]
    return [(first, row["length"], *row["tasks"]) for first, row in zip(firsts, dataset.episodes, strict=True)]


def test_a_colleague_loads_the_file_and_goes_on(page, tmp_path, out):
    takes(tmp_path / "raw", 0, 1, 2)
    review_and_open(page, out, "raw")
    expect(page.locator("#unsaved")).to_be_hidden()
    mark(page, "take_0", "d")
    mark(page, "take_1", "k")
    note(page, "take_1", "Größer <b>")
    page.reload()
    expect(page.locator("#unsaved")).to_have_text("2 unsaved")
    saved = save(page, tmp_path)
    expect(page.locator("#unsaved")).to_be_hidden()
    assert str(tmp_path) not in (tmp_path / "marks.json").read_text()

    forget_all(page)
    mark(page, "take_0", "k")
    mark(page, "take_2", "d")
    assert "2 episodes, of which 1 had other marks" in load(page, tmp_path / "marks.json")
    assert marked(page) == {"take_0.hdf5": "drop", "take_1.hdf5": "keep", "take_2.hdf5": "drop"}
    expect(page.locator("#unsaved")).to_have_text("1 unsaved")
    page.click("#notice-load button:text('Undo')")
    assert marked(page) == {"take_0.hdf5": "keep", "take_2.hdf5": "drop"}

    files = page.evaluate_handle(
        "text => { const data = new DataTransfer(); data.items.add(new File([text], 'theirs.json')); return data; }",
        (tmp_path / "marks.json").read_text(),
    )
    page.dispatch_event("#list", "drop", {"dataTransfer": files})
    expect(page.locator("#notice-load")).to_contain_text("Loaded theirs.json")
    again = save(page, tmp_path)
    assert again.pop("raw/take_2.hdf5")["mark"] == "drop" and again == saved
    assert saved["raw/take_1.hdf5"]["note"] == "Größer <b>"


def test_a_bad_file_is_refused_with_the_cause_and_changes_nothing(page, tmp_path, out):
    takes(tmp_path / "raw", 0, 1)
    review_and_open(page, out, "raw")
    press(page, "d")
    good = reviewed(out)["rows"][1]["subject"] | {"mark": "drop"}
    for content, words in [
        (b'{"robo_datasets_marks": 2, "episodes": [', "not valid JSON"),
        (b"\x89PNG\xff\xfe", "cannot be read as text"),
        ({"paths": {}}, "not a marks file"),
        ({"robo_datasets_marks": 3, "episodes": [good]}, "newer robo_datasets"),
        ({"robo_datasets_marks": 2, "episodes": [good, good | {"name": "b", "mark": "x"}]}, "episodes[1].mark"),
    ]:
        (tmp_path / "bad.json").write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        said = load(page, tmp_path / "bad.json")
        assert said.startswith("bad.json was not loaded") and words in said
        assert marked(page) == {"take_0.hdf5": "drop"}
    for encoding in ("utf-8-sig", "utf-16"):
        (tmp_path / "good.json").write_text(json.dumps({"robo_datasets_marks": 2, "episodes": [good]}), encoding)
        assert load(page, tmp_path / "good.json").startswith("Loaded") and len(marked(page)) == 2


def test_marks_follow_their_recordings_and_those_of_absent_ones_are_saved_again(page, tmp_path, out):
    takes(tmp_path / "a", 0, 1, 2, 3)
    takes(tmp_path / "b", 4)
    review_and_open(page, out, "a")
    for name in ("take_0", "take_1", "take_2"):
        mark(page, name, "d")
    (tmp_path / "a/take_0.hdf5").unlink()
    take(tmp_path / "a/take_1.hdf5", 9)
    review_and_open(page, tmp_path / "merge", "b", "a")
    assert marked(page) == {"a/take_2.hdf5": "drop"}
    assert set(save(page, tmp_path)) == {"a/take_0.hdf5", "a/take_1.hdf5", "a/take_2.hdf5"}
    export(page)
    assert exported(tmp_path) == [(400, 7, "Pour"), (900, 12, "Pour"), (300, 6, "Pour")]

    (tmp_path / "a").rename(tmp_path / "renamed")
    (tmp_path / "renamed/take_2.hdf5").rename(tmp_path / "renamed/x.hdf5")
    review_and_open(page, out, "renamed", "--overwrite")
    assert marked(page) == {"x.hdf5": "drop"}
    assert set(save(page, tmp_path)) == {"a/take_0.hdf5", "a/take_1.hdf5", "renamed/x.hdf5"}

    review_and_open(page, tmp_path / "of_b", "b")
    forget_all(page)
    assert "3 episodes that this review does not show" in load(page, tmp_path / "marks.json")
    page.reload()
    assert set(save(page, tmp_path)) == {"a/take_0.hdf5", "a/take_1.hdf5", "renamed/x.hdf5"}


def test_a_file_has_nothing_of_an_unrelated_review(page, tmp_path, out):
    for name, seed in (("secret", 0), ("public", 1), ("other", 2)):
        takes(tmp_path / name, seed)
    review_and_open(page, out, "secret", "public")
    note(page, "secret/", "For nobody else")
    mark(page, "public/", "d")
    review_and_open(page, tmp_path / "second", "other", "public")
    assert list(save(page, tmp_path)) == ["public/take_1.hdf5"]
    review_and_open(page, out, "other", "--overwrite")
    assert save(page, tmp_path) == {}


def test_a_mark_that_is_taken_back_reaches_an_output_that_remembers_it(page, tmp_path, out):
    takes(tmp_path / "raw", 0, 1)
    review_and_open(page, out, "raw")
    press(page, "d")
    save(page, tmp_path)
    export(page)
    assert exported(tmp_path) == [(100, 4, "Pour")]
    press(page, "z")
    expect(page.locator("#unsaved")).to_have_text("1 unsaved")
    save(page, tmp_path)
    export(page, "--append")
    assert sorted(exported(tmp_path)) == [(0, 3, "Pour"), (100, 4, "Pour")]


def test_neither_the_given_file_nor_the_browser_undoes_the_others_newer_work(page, tmp_path, out):
    def edit_file(**marks):
        records = [row["subject"] | marks[row["id"][:6]] for row in reviewed(out)["rows"] if row["id"][:6] in marks]
        (tmp_path / "marks.json").write_text(json.dumps({"robo_datasets_marks": 2, "episodes": records}))
        review_and_open(page, out, "raw", "--marks", "marks.json")

    takes(tmp_path / "raw", 0, 1, 2)
    run_review("raw", out)
    edit_file(take_0={"mark": "drop"}, take_1={"mark": "drop"})
    assert marked(page) == {"take_0.hdf5": "drop", "take_1.hdf5": "drop"}
    expect(page.locator("#unsaved")).to_be_hidden()
    mark(page, "take_0", "u")
    mark(page, "take_2", "k")
    page.reload()
    assert (marked(page), notices(page)) == ({"take_1.hdf5": "drop", "take_2.hdf5": "keep"}, [])

    # A colleague adds a note to the first, takes the second's drop back, and disagrees about the third.
    edit_file(take_0={"mark": "drop", "note": "Theirs"}, take_1={}, take_2={"mark": "drop"})
    expect(page.locator("#notice-given")).to_contain_text("2 episodes")
    page.reload()
    assert (marked(page), page.input_value("#note")) == ({"take_2.hdf5": "keep"}, "Theirs")
    expect(page.locator("#notice-dispute")).to_contain_text("1 episode (raw/take_2.hdf5)")
    page.click("text=Use the file's")
    page.reload()
    assert (marked(page), notices(page)) == ({"take_2.hdf5": "drop"}, [])

    # The file that was saved last is not the one that the next review gets.
    save(page, tmp_path)
    mark(page, "take_1", "d")
    save(page, tmp_path / "downloads")
    review_and_open(page, out, "raw", "--marks", "marks.json")
    expect(page.locator("#notice-dispute")).to_contain_text("is older")
    page.click("text=Keep this browser's")
    assert marked(page) == {"take_1.hdf5": "drop", "take_2.hdf5": "drop"}
    expect(page.locator("#unsaved")).to_have_text("1 unsaved")


def test_parts_are_marked_one_by_one_even_after_a_drop_of_their_recording(page, tmp_path, out):
    takes(tmp_path / "raw", 0, 27)
    review_and_open(page, tmp_path / "uncut", "raw")
    mark(page, "take_27", "d")
    review_and_open(page, out, "raw", "--cut", "1=:10,10:20,20:")
    assert list(marked(page).values()) == ["drop"] * 3
    mark(page, ":10-20", "u")
    page.locator(".lane").first.wait_for()
    press(page, "Home", "ArrowRight", "ArrowRight", "i")
    assert page.inner_text(".part .plain") == "steps 12 to 19"
    mark(page, ":20-30", "k")
    write_in(page, "t", "Stir")
    save(page, tmp_path)
    export(page)
    assert exported(tmp_path) == [(0, 3, "Pour"), (2820, 8, "Pour"), (2900, 10, "Stir")]


def test_a_cut_counts_in_the_recording_under_another_rate(page, tmp_path, out):
    takes(tmp_path / "raw", 27)
    review_and_open(page, out, "raw", "--resample", 5, "--actions", "absolute")
    page.locator(".lane").first.wait_for()
    press(page, "Home", "ArrowRight", "i", "ArrowRight", "ArrowRight", "o")
    assert page.inner_text("#step").startswith("step 12 ")
    assert save(page, tmp_path)["raw/take_27.hdf5"]["ranges"] == [{"start": 4, "end": 16}]
    export(page)
    assert exported(tmp_path) == [(2740, 3, "Pour")]


def test_cuts_of_another_reading_are_not_moved_to_other_steps(page, tmp_path, out):
    takes(tmp_path / "raw", 27)
    review_and_open(page, out, "raw")
    save(page, tmp_path)
    export(page, "--resample", "10", "--actions", "absolute")
    go_to(page, 5)
    press(page, "i")
    review_and_open(page, tmp_path / "of_export", "OUT")
    assert page.inner_text("#count-cut") == "0" and "it had 30 steps" in page.inner_text("#about")
    press(page, "k")
    assert [one.get("ranges") for one in save(page, tmp_path).values()] == [None]
    open_review(page, out)
    assert page.inner_text(".part .plain") == "steps 5 to 29"


def test_two_readings_under_one_name_keep_their_own_marks(page, tmp_path):
    takes(tmp_path / "raw", 27)
    for rate in (10, 5):
        inputs = rd.InputOptions(resample=rate, actions="absolute")
        rd.export_lerobot("raw", f"at_{rate}/OUT", inputs=inputs, run=QUICK)
        review_and_open(page, tmp_path / f"review_{rate}", f"at_{rate}/OUT")
        for step in (2, rate - 1):
            go_to(page, step)
            press(page, "i")
    for rate, steps in ((10, 15), (5, 8)):
        open_review(page, tmp_path / f"review_{rate}")
        assert [one["ranges"] for one in save(page, tmp_path).values()] == [[{"start": rate - 1, "end": steps}]]


def test_a_pipeline_file_gets_its_marks_under_their_name(page, tmp_path):
    takes(tmp_path / "lab/raw", 0, 1)
    (tmp_path / "lab/ours.json").write_text("{}")
    outputs = [{"format": "review", "path": "review"}, {"format": "lerobot", "path": "OUT"}]
    pipeline = {"inputs": [{"path": "raw"}], "edits": {"marks": "ours.json"}, "outputs": outputs}
    (tmp_path / "lab/weekly.yaml").write_text(json.dumps(pipeline))
    assert main(["run", "lab/weekly.yaml", "--append", "--workers", "1"]) == 0
    open_review(page, tmp_path / "lab/review")
    press(page, "d")
    save(page, tmp_path / "lab")
    assert f"Save it as {tmp_path}/lab/ours.json" in page.text_content("#saving")
    export(page)
    assert exported(tmp_path / "lab") == [(100, 4, "Pour")]
    page.reload()
    assert (marked(page), notices(page)) == ({"take_0.hdf5": "drop"}, [])


def test_an_episode_that_fails_can_be_dropped(page, tmp_path, out):
    raw = record(tmp_path / "raw", 1, size=TINY)
    record(raw, 2, name="nan.hdf5", size=TINY, action=np.full((8, 14), np.nan, "f4"))
    (raw / "junk.hdf5").write_bytes((raw / "nan.hdf5").read_bytes()[:3000])
    rd.review(raw, out, run=QUICK)
    open_review(page, out, "#episode=nan.hdf5")
    expect(page.locator("#step")).to_contain_text("step 7 ")  # it plays to its end
    page.select_option("#filter-finding", "fails")
    page.click("#drop-all")
    assert set(save(page, tmp_path)) == {"raw/junk.hdf5", "raw/nan.hdf5"}
    export(page)
    assert len(LeRobot(tmp_path / "OUT").episodes) == 1


def test_two_tabs_share_their_marks(page, tmp_path, out):
    takes(tmp_path / "raw", 0, 1)
    run_review("raw", out)
    context = page.context.browser.new_context(offline=True)
    first, second = context.new_page(), context.new_page()
    for tab in (first, second):
        open_review(tab, out)
    press(first, "d")
    expect(second.locator("#count-drop")).to_have_text("1")
    mark(second, "take_1", "k")
    expect(first.locator("#count-keep")).to_have_text("1")
    assert marked(first) == {"take_0.hdf5": "drop", "take_1.hdf5": "keep"}


def test_a_browser_without_storage_says_so_and_still_saves(page, tmp_path, out):
    takes(tmp_path / "raw", 0, 1)
    page.add_init_script("Object.defineProperty(window, 'localStorage', { get() { throw new Error('refused'); } })")
    review_and_open(page, out, "raw")
    press(page, "d")
    expect(page.locator("#notice-storage")).to_contain_text("Save them before you close it")
    assert save(page, tmp_path)["raw/take_0.hdf5"]["mark"] == "drop"


def test_marks_that_the_released_page_wrote_are_taken_over_once(page, tmp_path):
    extract(3, "review", tmp_path)
    out, index = tmp_path / "review", tmp_path / "review/index.html"
    index.write_text(index.read_text().replace(reviewed(out)["store"], digest(str(tmp_path / "raw"))))  # it has moved
    open_review(page, out)
    press(page, "d", "k")
    write_in(page, "t", "Stir")

    review_and_open(page, out, "raw")
    expect(page.locator("#notice-migration")).to_contain_text("3 episodes")
    assert marked(page) == {"take_0.hdf5": "drop", "take_1.hdf5": "keep"}
    assert save(page, tmp_path)["raw/take_2.hdf5"]["task"] == "Stir"
    mark(page, "take_1", "u")
    take(tmp_path / "raw/take_0.hdf5", 7)
    review_and_open(page, out, "raw")
    assert (marked(page), notices(page)) == ({}, [])


def test_and_so_are_those_of_one_input_and_of_a_smaller_merge(page, tmp_path, out):
    def store(places, marks):
        name = f"robo-datasets review 1 {digest(' + '.join(str(tmp_path / place) for place in places))}"
        old = {json.dumps(key, separators=(",", ":")): value for key, value in marks.items()}
        page.evaluate("([name, text]) => localStorage.setItem(name, text)", [name, json.dumps(old)])

    takes(tmp_path / "monday/raw", 0, 1)
    takes(tmp_path / "b", 2)
    takes(tmp_path / "tuesday/raw", 3)
    shutil.copy(tmp_path / "tuesday/raw/take_3.hdf5", tmp_path / "tuesday/raw/take_0.hdf5")
    review_and_open(page, out, "monday/raw", "b", "tuesday/raw")
    store(["b", "monday/raw"], {("raw/take_0.hdf5", "take_0.hdf5"): {"mark": "drop"}})
    store(["b"], {("take_2.hdf5", "take_2.hdf5"): {"mark": "keep"}})
    store(["tuesday/raw"], {("take_3.hdf5", "take_3.hdf5"): {"mark": "drop"}})
    store(["elsewhere/raw"], {("take_1.hdf5", "take_1.hdf5"): {"mark": "drop"}})
    page.reload()
    assert marked(page) == {
        "monday/raw/take_0.hdf5": "drop",
        "b/take_2.hdf5": "keep",
        "tuesday/raw/take_3.hdf5": "drop",
    }
