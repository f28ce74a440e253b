"""The manual's examples run and print what it quotes, its other commands exist, and its links lead somewhere."""

import re
import shlex

import pytest

import robo_datasets as rd
from docs import make_commands
from robo_datasets.cli import app
from tests.support.helpers import DUMMY, QUICK, ROOT, LeRobot
from tests.support.manual import PAGES, blocks, prose, run_examples


def is_quoted(line, output):
    pattern = ".*".join(re.escape(" ".join(piece.split())) for piece in line.split("…"))
    return any(re.search(rf"(?<!\S){pattern}(?!\S)", " ".join(printed.split())) for printed in output.splitlines())


@pytest.mark.interop
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh", "python")])
def test_examples_run_and_print_what_is_quoted(page, tmp_path):
    for block, result in run_examples(page, tmp_path):
        status = 2 if block.output.startswith("error:") else 0
        assert result.returncode == status, f"{block.code}\n{result.stdout}"
        assert [line for line in block.output.splitlines() if not is_quoted(line, result.stdout)] == [], result.stdout


def test_the_example_profile(tmp_path):
    (tmp_path / "profile.json").write_text(blocks("docs/reference/profiles.md", "json")[0].code)
    inputs = rd.InputOptions(profile=str(tmp_path / "profile.json"))
    rd.export_lerobot(DUMMY / "droid", tmp_path / "out", inputs=inputs, run=QUICK)
    assert LeRobot(tmp_path / "out").column("action").shape == (45, 8)


def test_commands_that_cannot_run_here_have_only_real_flags():
    scripts = [block.code.replace("\\\n", " ") for page in PAGES for block in blocks(page, "bash")]
    commands = [line for script in scripts for line in re.findall(r'\brobo-datasets ([^"\n]*)', script)]
    assert commands
    for line in commands:
        _, (*_, command), words = app.parse_commands(shlex.split(line, comments=True))
        assert command.default_command, line
        flags = {name for argument in command.assemble_argument_collection() for name in argument.names}
        assert {word.partition("=")[0] for word in words if word.startswith("--")} <= flags | {"--help"}, line


def test_the_reference_of_the_flags_is_that_of_the_help():
    assert make_commands.PAGE.read_text() == make_commands.page(), "run python -m docs.make_commands"


def anchors(page):
    """As GitHub makes them of the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Yields the file and the anchor of each relative link."""
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = ((ROOT / page).parent / path).resolve() if path else ROOT / page
        yield str(target.relative_to(ROOT)), anchor


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    assert [file for file, _ in links(page) if not (ROOT / file).exists()] == []
    assert [(file, anchor) for file, anchor in links(page) if anchor and anchor not in anchors(file)] == []


def test_every_page_is_in_a_table_of_contents():
    listed = {file for page in ("README.md", "docs/reference/README.md") for file, _ in links(page)}
    assert set(PAGES) - listed == set()
