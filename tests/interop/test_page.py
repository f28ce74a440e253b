"""The page of `inspect --html`, in a real browser."""

import os
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image

import robo_datasets as rd
from dummy_data.generate import agilex_episode, write_hdf5
from tests.support.helpers import QUICK
from tests.support.recordings import HOSTILE, write_troubled

pytestmark = pytest.mark.interop
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]


def browse(page, *flags):
    if not (browser := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
    flags = [
        "--headless",
        "--disable-gpu",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--user-data-dir={page}.profile",
        *flags,
    ]
    return subprocess.run(
        [browser, *OFFLINE, *as_root, *flags, page.as_uri()], capture_output=True, text=True, timeout=120
    ).stdout


class Document(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)


def test_the_page_stands_alone_shows_both_colour_orders_and_keeps_text_as_text(tmp_path):
    write_hdf5(write_troubled(tmp_path / "raw") / "0 <i>.hdf5", agilex_episode(9) | {"instruction": HOSTILE})
    rd.inspect(tmp_path / "raw", html=(page := tmp_path / "page.html"), run=QUICK)
    document = Document(browse(page, "--dump-dom"))
    assert {HOSTILE, "0 <i>.hdf5", "--jpeg-order rgb", "no motion", "trimmed before step 3"} <= set(document.texts)
    assert any(text.startswith("failed: action holds NaN") for text in document.texts)
    pictures = [attributes["src"] for tag, attributes in document.tags if tag == "img"]
    assert len(pictures) > 50 and all(source.startswith("data:image/jpeg") for source in pictures)
    assert not {tag for tag, _ in document.tags} & {"script", "link", "i"}

    browse(page, f"--screenshot={tmp_path / 'shot.png'}", "--window-size=1280,700")
    red, green, blue = np.asarray(Image.open(tmp_path / "shot.png").convert("RGB"), int).transpose(2, 0, 1)
    assert ((red > 230) & (green + blue < 40)).sum() > 1000 and ((blue > 230) & (red + green < 40)).sum() > 1000
