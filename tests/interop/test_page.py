"""The page of `inspect --html`, in a real browser."""

import pytest

import robo_datasets as rd
from dummy_data.generate import agilex_episode, write_hdf5
from tests.support.helpers import QUICK, picture
from tests.support.recordings import HOSTILE, write_troubled

pytestmark = pytest.mark.interop


def test_the_page_stands_alone_shows_both_colour_orders_and_keeps_text_as_text(page, tmp_path):
    write_hdf5(write_troubled(tmp_path / "raw") / "0 <i>.hdf5", agilex_episode(9) | {"instruction": HOSTILE})
    rd.inspect(tmp_path / "raw", html=tmp_path / "page.html", run=QUICK)
    page.goto((tmp_path / "page.html").as_uri())
    text = page.text_content("body")
    expected = (HOSTILE, "0 <i>.hdf5", "--jpeg-order rgb", "no motion", "failed: action holds NaN", "before step 3")
    assert [one for one in expected if one not in text] == []
    pictures = [one.get_attribute("src") for one in page.locator("img").all()]
    assert len(pictures) > 50 and all(source.startswith("data:image/jpeg") for source in pictures)
    assert page.locator("script, link, i").count() == 0

    red, green, blue = picture(page.screenshot(full_page=True))[..., :3].astype(int).transpose(2, 0, 1)
    assert ((red > 230) & (green + blue < 40)).sum() > 1000 and ((blue > 230) & (red + green < 40)).sum() > 1000
