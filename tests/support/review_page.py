"""Uses the page of `review` in a browser, as a person would."""

import json
import shlex

from playwright.sync_api import expect

from robo_datasets.cli import main


def run_review(*words):
    assert main(["review", *map(str, words), "--workers", "1"]) == 0


def open_review(page, out, address=""):
    page.goto("about:blank")
    page.goto((out / "index.html").as_uri() + address)
    page.locator(".row").first.wait_for()


def forget_all(page):
    """The browser is then as a colleague's."""
    page.evaluate("localStorage.clear()")
    page.reload()


def paths(page):
    return page.locator(".row .path").all_inner_texts()


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def choose(page, words):
    """The first episode that a search finds."""
    page.fill("#filter-text", words)
    press(page, "Enter")
    expect(page.locator("#name")).to_contain_text(words)


def write_in(page, key, text):
    press(page, key)
    page.keyboard.type(text + "\n")


def go_to(page, step):
    """By keys, in an episode that shows every step."""
    page.locator(".lane").first.wait_for()
    press(page, "Home", *["Shift+ArrowRight"] * (step // 10), *["ArrowRight"] * (step % 10))
    expect(page.locator("#step")).to_contain_text(f"step {step} ")


def marked(page):
    """The mark of each row that has one."""
    page.fill("#filter-text", "")
    press(page, "Escape")
    pairs = zip(paths(page), page.locator(".row .mark").all_inner_texts(), strict=True)
    return {path: mark for path, mark in pairs if mark}


def save(page, folder):
    """Returns the file's records, by name."""
    page.click("#open-saving")
    with page.expect_download() as saved:
        page.click("#save")
    saved.value.save_as(path := folder / saved.value.suggested_filename)
    page.click("#saving form button")
    return {record["name"]: record for record in json.loads(path.read_text())["episodes"]}


def load(page, path):
    """Returns what the page says of it."""
    page.evaluate("dismissNotice('load')")
    with page.expect_file_chooser() as choosing:
        page.click("#load")
    choosing.value.set_files(path)
    return page.inner_text("#notice-load span")


def export(page, *further):
    """Runs the command that the page shows, in the working directory."""
    assert main([*shlex.split(page.text_content("#command"))[1:], *further, "--workers", "1"]) == 0
