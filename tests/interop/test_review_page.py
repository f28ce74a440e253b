"""The page of `review`, used in Chromium: its list, its player, its plots and its keys."""

import json
import re

import numpy as np
import pytest
from playwright.sync_api import expect

import robo_datasets as rd
from tests.support.demonstrations import TASKS, demonstration, write, write_demonstrations
from tests.support.helpers import QUICK, picture, record, reviewed
from tests.support.recordings import HOSTILE
from tests.support.released_jobs import take
from tests.support.review_page import choose, go_to, marked, open_review, paths, press, run_review, write_in

pytestmark = pytest.mark.interop
ODD_NAME = "take [1] #2 &step=3 <i>*.hdf5"


@pytest.fixture(scope="module")
def review(tmp_path_factory):
    raw = write_demonstrations(tmp_path_factory.mktemp("raw"), 18, ["freeze", "spike"])
    write(raw / ODD_NAME, demonstration(30) | {"instruction": HOSTILE, "base_action": np.ones((len_of(30), 2), "f4")})
    write(raw / "twin.hdf5", demonstration(5))
    run_review(raw, out := tmp_path_factory.mktemp("review"))
    return out


def len_of(seed):
    return len(demonstration(seed)["action"])


def cursor_share(page):
    cursor, track = (page.locator(f".lane {one}").first.bounding_box() for one in (".cursor", ".track"))
    return (cursor["x"] - track["x"]) / track["width"]


def parts(page):
    return page.locator(".part .plain").all_inner_texts()


def test_suspects_come_first_and_the_table_sorts_and_filters(page, review):
    open_review(page, review)
    assert paths(page)[:2] == ["freeze.hdf5", "spike.hdf5"]
    expect(page.locator(".row img").first).to_have_js_property("naturalWidth", 128)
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
    page.fill("#filter-text", "#1")
    assert paths(page) == ["sound_0.hdf5"] and page.inner_text("#number") == "#1"


def test_an_episode_plays_and_seeks(page, review):
    open_review(page, review)
    steps = next(row["steps"] for row in reviewed(review)["rows"] if row["path"] == "freeze.hdf5")
    expect(page.locator("#step")).to_have_text(re.compile(r"step \d\d"))  # it plays by itself
    assert page.locator("#video").evaluate("video => [video.videoWidth, video.videoHeight]") == [192, 48]
    assert page.locator(".lane .axis").count() == 14
    assert page.locator("#timeline .trim").count() == page.locator("#timeline .found").count() == 1
    assert page.locator(".camera.lit").all_inner_texts() == ["cam_left_wrist"]
    page.click(".finding")
    expect(page.locator("#step")).to_have_text("step 20 · 0.8 s")
    assert cursor_share(page) == pytest.approx(20.5 / steps, abs=0.01)
    press(page, "ArrowRight")
    expect(page.locator("#step")).to_contain_text("step 21 ")
    track = page.locator(".lane .track").first
    track.click(position={"x": track.bounding_box()["width"] * 60.5 / steps, "y": 5})
    expect(page.locator("#step")).to_contain_text("step 60 ")
    press(page, "+")
    assert page.locator("#video").evaluate("video => video.playbackRate") == 2


def test_a_paused_picture_is_the_step_shown(page, tmp_path, out):
    bits = (np.arange(250)[:, None] >> np.arange(8)) & 1  # each frame shows its number
    frames = np.uint8(255 * bits)[:, None, :, None].repeat(32, 1).repeat(16, 2).repeat(3, 3)
    take(tmp_path / "raw/take.hdf5", 247, **{"images/top": frames})
    run_review(tmp_path / "raw", out, "--fps", 29.97)
    open_review(page, out)

    def number_on_screen():
        row = picture(page.locator("#picture").screenshot())[-20, :, 0]
        return sum(int(row[len(row) * (2 * bit + 1) // 16] > 128) << bit for bit in range(8))

    def shows_its_step():
        """The screen follows a seek a few frames later."""
        expect(page.locator("#video")).to_have_js_property("seeking", False)
        step = int(page.inner_text("#step").split()[1])
        return any(number_on_screen() == step for _ in range(20))

    press(page, "+", "+")
    for _ in range(4):
        expect(page.locator("#step")).not_to_have_text(page.inner_text("#step"))
        press(page, " ")
        assert shows_its_step()
        press(page, "Home", " ")
    for key in ("End", "ArrowLeft", "Shift+ArrowLeft", "Home", "ArrowRight"):
        press(page, key)
        assert shows_its_step()
    press(page, "End", "ArrowLeft", " ")
    expect(page.locator("#play")).not_to_have_class("playing")
    assert page.inner_text("#step").startswith("step 249 ") and shows_its_step()


def test_a_key_never_acts_on_a_hidden_row(page, review):
    open_review(page, review)
    press(page, "/")
    page.keyboard.type("sound_7\nd")
    page.fill("#filter-text", "no such words")
    press(page, "Enter", "d", "k", "s", "t", " ")
    expect(page.locator("#nothing")).to_be_visible()
    assert [page.inner_text(f"#count-{name}") for name in ("drop", "keep", "cut")] == ["1", "0", "0"]
    press(page, "z")  # which brings its row back into sight
    assert (page.inner_text("#name"), page.inner_text("#count-drop")) == ("sound_7.hdf5", "0")


def test_keys_do_nothing_in_a_control_and_holding_d_drops_one(page, review):
    open_review(page, review)
    for control in ("#speed", "#filter-mark", "#keep", "#note", "#zoom-in"):
        page.focus(control)
        press(page, "x", "s", "Control+z", *["d"] * (control != "#filter-mark"), "Escape")
    assert (marked(page), page.inner_text("#count-cut"), page.input_value("#note")) == ({}, "0", "")
    page.click("#open-saving")
    press(page, "d", "Escape")
    for _ in range(4):
        page.keyboard.down("d")
    page.keyboard.up("d")
    assert marked(page) == {"freeze.hdf5": "drop"}
    page.click("#keep")  # a click leaves the keys to the page
    press(page, "u")
    assert marked(page) == {"freeze.hdf5": "drop"}


def test_all_filtered_rows_are_marked_at_once_and_undone_at_once(page, review):
    open_review(page, review)
    press(page, "k")
    page.select_option("#filter-task", f"={TASKS[0]}")
    page.click("#drop-all")
    for key, dropped in ((None, "6"), ("z", "0"), ("Shift+Z", "6"), ("Control+z", "0")):
        press(page, *filter(None, [key]))
        assert (page.inner_text("#count-drop"), page.inner_text("#count-keep")) == (dropped, "1")
    page.select_option("#filter-mark", "none")
    press(page, "k")  # its row stays in sight, and is no longer one of the unmarked
    page.click("#drop-all")
    assert (page.inner_text("#count-drop"), page.inner_text("#count-keep")) == ("5", "2")


def test_keys_cut_an_episode_and_name_its_parts(page, review):
    open_review(page, review)
    choose(page, "sound_1.")
    last = len_of(1) - 1
    for step, key, expected in [
        (10, "i", [(10, last)]),
        (70, "o", [(10, 70)]),
        (30, "s", [(10, 29), (30, 70)]),
        (40, "i", [(10, 29), (40, 70)]),
        (35, "o", [(10, 35), (40, 70)]),
        (75, "i", [(10, 35), (40, 70), (75, last)]),
        (76, "x", [(10, 35), (40, 70)]),
    ]:
        go_to(page, step)
        press(page, key)
        assert parts(page) == [f"steps {first} to {end}" for first, end in expected]
    go_to(page, 50)
    write_in(page, "t", HOSTILE)
    assert page.inner_text(".row .task") == f"{TASKS[1]} / {HOSTILE}"
    press(page, "c")
    assert (parts(page), page.inner_text(".row .task")) == ([], TASKS[1])
    press(page, "z")
    assert page.locator(".part input").nth(1).input_value() == HOSTILE


def test_what_is_being_typed_stays_with_its_episode(page, review):
    open_review(page, review)
    press(page, "n")
    page.keyboard.type("Loose cable")
    page.locator(".row").nth(1).click()
    assert (page.inner_text("#name"), page.input_value("#note")) == ("spike.hdf5", "")
    press(page, "ArrowUp", "t")
    page.keyboard.type("A slip")
    press(page, "Escape")
    assert (page.input_value("#note"), page.inner_text("#count-renamed")) == ("Loose cable", "0")


def test_plots_light_a_findings_lane_zoom_and_show_values_and_other_series(page, review):
    open_review(page, review)
    choose(page, "spike")
    press(page, "f")
    expect(page.locator("#step")).to_contain_text("step 40 ")
    assert page.locator(".lane.lit.pointed .axis").all_inner_texts() == ["left_joint_3"]
    assert page.locator(".lane .found").count() == 1

    press(page, *"......")
    first, last = map(int, re.findall(r"\d+", page.inner_text("#zoomed")))
    assert first <= 40 <= last == first + 7
    track = page.locator(".lane.lit .track")
    track.hover(position={"x": track.bounding_box()["width"] * (40.5 - first) / 8, "y": 5})
    state = demonstration(1001)["observations/qpos"][40, 3] + 2
    assert page.inner_text("#pointed").split()[:3] == ["step", "40", f"{state:.5g}"]
    assert page.locator(".lane.lit .values .state").inner_text() == f"{state:.3g}"
    press(page, "End")  # the lanes follow the cursor
    assert page.inner_text("#zoomed").endswith(f"to {len_of(1001) - 1}")

    choose(page, "take [1]")
    page.select_option("#series", "base_action")
    assert page.locator(".lane .axis").all_inner_texts()[14:] == ["base_action[0]", "base_action[1]"]


def test_one_camera_is_enlarged_also_in_the_next_episode(page, review):
    open_review(page, review)
    before = page.locator(".camera").nth(1).bounding_box()
    page.locator(".camera").nth(1).click()
    press(page, "ArrowDown")
    expect(page.locator(".camera:visible")).to_have_text(["cam_left_wrist"])
    frame, video = page.locator("#picture").bounding_box(), page.locator("#video").bounding_box()
    assert frame["width"] > 1.5 * before["width"] and frame["x"] - video["x"] == pytest.approx(frame["width"], abs=1)
    press(page, "0")
    expect(page.locator(".camera:visible")).to_have_count(3)


def test_a_link_is_followed_though_the_address_is_rewritten_at_once(page, review):
    open_review(page, review)
    choose(page, "twin")
    page.locator(".finding a").evaluate(
        "link => { link.click(); history.replaceState(null, '', '#episode=twin.hdf5'); }"
    )
    expect(page.locator("#name")).to_have_text("sound_5.hdf5")


def test_a_duplicate_links_to_its_original_and_the_address_keeps_the_place(page, review):
    open_review(page, review)
    choose(page, "twin")
    page.click(".finding a")
    expect(page.locator("#name")).to_have_text("sound_5.hdf5")
    page.go_back()
    choose(page, "take [1]")
    assert (page.inner_text("#name"), page.input_value("#task")) == (ODD_NAME, HOSTILE)
    go_to(page, 23)
    expect(page).to_have_url(re.compile("step=23$"))
    page.reload()
    expect(page.locator("#step")).to_contain_text("step 23 ")
    assert page.inner_text("#name") == ODD_NAME and page.title() != "1"
    assert page.locator("#video").evaluate("video => video.paused")


def test_at_1280_pixels_the_task_and_the_folder_are_whole(page, tmp_path, out):
    task = "Pick up the white container from the table and put it in the orange bag"
    for folder in ("kitchen_pick_and_place/2027-01-04_morning", "laundry_folding/2027-01-05_evening"):
        take(tmp_path / "raw" / folder / "episode_000123.hdf5", len(folder) % 2, task)
    run_review(tmp_path / "raw", out)
    page.set_viewport_size({"width": 1280, "height": 720})
    open_review(page, out)
    assert paths(page)[0].startswith("kitchen_pick_and_place/")
    is_whole = "one => one.scrollHeight <= one.clientHeight + 1 && one.scrollWidth <= one.clientWidth + 1"
    assert all(page.locator(".row, .row .task, .row .path, html").evaluate_all(f"all => all.map({is_whole})"))


def test_of_5000_rows_only_those_in_sight_are_drawn_and_all_can_be_marked(page, tmp_path, out):
    rd.review(record(tmp_path / "raw", 1), out, run=QUICK)
    content, html = reviewed(out), (out / "index.html").read_text()

    def row(number):
        (model,), name = content["rows"], f"{number}.hdf5"
        fields = re.sub(r":(?!=)\w{4}", f":{number:04}", model["subject"]["fields"])
        subject = model["subject"] | {"name": name, "identity": f"{number:032}", "fields": fields, "file": str(number)}
        return model | dict.fromkeys(("id", "name", "path", "title"), name) | {"number": number, "subject": subject}

    before, after = re.split('(?<=application/json">).*?(?=</script>)', html)
    (out / "index.html").write_text(before + json.dumps(content | {"rows": list(map(row, range(5000)))}) + after)
    open_review(page, out)
    page.click("#keep-all")
    press(page, "d")
    page.reload()
    assert [page.inner_text(name) for name in ("#count-keep", "#count-drop", "#notices")] == ["4,999", "1", ""]
    page.locator("#scroller").evaluate("scroller => (scroller.scrollTop = scroller.scrollHeight)")
    expect(page.locator(".row .path").last).to_have_text("4999.hdf5")
    assert len(paths(page)) < 40 and page.inner_text("#shown") == "5,000 of 5,000 episodes"
