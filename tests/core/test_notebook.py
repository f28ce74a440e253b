"""An episode as a notebook shows it."""

import base64
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

import robo_datasets as rd
from robo_datasets.core.notebook.chart import BOX
from robo_datasets.io.media import jpeg
from robo_datasets.io.media.small import thumbnail
from tests.support.helpers import DUMMY, record

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def shown(episode):
    return ElementTree.fromstring(re.sub(r"(<img [^>]*)>", r"\1/>", episode._repr_html_()))


def parts(page, name):
    return page.findall(f".//*[@class='robo-{name}']")


def words(element):
    return " ".join(" ".join(element.itertext()).split())


def texts(page, name):
    return list(map(words, parts(page, name)))


def frames(strip):
    sources = (one.get("src").removeprefix("data:image/jpeg;base64,") for one in strip.iter("img"))
    return [jpeg.decode(base64.b64decode(source)) for source in sources]


def points(path):
    return [tuple(map(float, pair)) for pair in re.findall(r"([\d.]+),([\d.]+)", path.get("d"))]


def plot_of(values, **further):
    return shown(rd.Episode.from_arrays({"action": np.asarray(values)}, **further))


def test_a_recording_shows_its_frames_its_plots_and_its_other_fields():
    episode = next(iter(rd.open_dataset(DUMMY / "agilex")))
    page = shown(episode)
    assert texts(page, "heading") == ["push_ball/episode_0.hdf5 13 steps · 25 fps · 0.52 s"]
    assert texts(page, "task") == ["Roll ball 2 to the right."]
    assert texts(page, "camera")[0] == "observation/cam_high 48x64x3 uint8 camera 0 2 5 7 10 12"
    true_frames = np.asarray(episode["observation/cam_high"][[0, 2, 5, 7, 10, 12]], float)
    assert np.abs(frames(parts(page, "camera")[0]) - true_frames).mean() < 4
    plotted = [text.split()[0] for text in texts(page, "chart")]
    assert plotted == ["action", "observation/effort", "observation/qpos", "observation/qvel"]
    assert texts(page, "legend")[0].startswith("■ left_joint_0 ■ left_joint_1")
    assert texts(page, "others") == ["base_action 2 float32 language_instruction text"]


def test_legends_are_only_shown_and_only_while_they_fit():
    episode = next(iter(rd.open_dataset(DUMMY / "droid")))
    assert texts(shown(episode[:3]), "legend")[0] == "■ x ■ y ■ z ■ roll ■ pitch ■ yaw ■ gripper"
    assert texts(shown(episode.replace({"action": episode["action"][:, 5:]})), "legend")[0] == "■ 0 ■ 1"
    assert episode.names == {}  # those would reach an export of `from_episodes`


def test_values_lie_at_their_ticks():
    page = plot_of([0.0, 0.4, 0.1])
    labels = [(one.text, float(one.get("y"))) for one in page.find(".//g[@text-anchor='end']")]
    heights = dict(labels)
    line, _ = parts(page, "curve")[0].iter("path")
    assert points(line) == [(BOX.left, heights["0"]), (217, heights["0.4"]), (BOX.right, heights["0.1"])]
    assert words(page.find(".//g[@text-anchor='middle']")) == "step 0 1 2"


def test_a_long_curve_keeps_its_spikes_and_its_gaps():
    values = np.zeros(100_000)
    values[[777, 50_123, 70_001]] = 5, np.nan, -2
    page = plot_of(values)
    line, _ = parts(page, "curve")[0].iter("path")
    assert {(54.6, BOX.top), (283, BOX.bottom)} < set(points(line)) and line.get("d").count("M") == 2
    assert texts(page, "notes") == ["NaN or infinite at 1 of 100,000 steps"]


@pytest.mark.parametrize(
    "values",
    [[1.5], [np.nan, np.inf], [3, 3], [True, False], [0, 5e-324], [-1.7e308, 1e299], [2**62, 2**62 + 1], [[[1, 2]]]],
)
def test_any_numbers_lie_inside_axes_that_have_distinct_ticks(values):
    page = plot_of(values)
    labels = [one.text for one in page.find(".//g[@text-anchor='end']")]
    assert len(set(labels)) == len(labels) > 1
    drawn = [point for curve in parts(page, "curve") for path in curve.iter("path") for point in points(path)]
    assert bool(drawn) == np.isfinite(values).any()
    assert all(BOX.left <= x <= BOX.right and BOX.top <= y <= BOX.bottom for x, y in drawn)


def test_time_stamps_are_plotted_from_an_offset():
    page = plot_of(1.7e9 + np.arange(5.0))
    assert texts(page, "notes") == ["add 1700000000 to the axis"]
    assert words(page.find(".//g[@text-anchor='end']")).startswith("0 0.5 1 ")


def test_its_size_is_bounded():
    wide = np.random.default_rng(0).random((1000, 500), np.float32)
    pictures = np.zeros((1000, 4, 4, 3), np.uint8)
    arrays = {f"observation/{kind}{n}": one for n in range(40) for kind, one in (("s", wide), ("c", pictures))}
    episode = rd.Episode.from_arrays(arrays, task=100_000 * "x")
    page = shown(episode)
    assert (len(parts(page, "camera")), len(parts(page, "chart"))) == (8, 12)
    assert texts(page, "notes")[0] == "the first 16 of 500 values"
    assert texts(page, "others")[0].endswith("and 21 more, which keys() lists")
    assert len(ElementTree.tostring(page)) < 700_000


def test_users_text_stays_text():
    text = '"><script>&{{ 1 }}'
    episode = rd.Episode.from_arrays({text: np.zeros((2, 1))}, task=text, names={text: [text]})
    page = shown(replace(episode, source=text + "\udcff"))
    assert page.find(".//script") is None and page.find(".//svg").get("aria-label") == f"{text} by step"
    assert (texts(page, "task"), texts(page, "legend")) == ([text], [f"■ {text}"])
    assert texts(page, "heading") == [f"{text}\\udcff 2 steps · rate unknown"]


def test_a_camera_that_cannot_be_read_shows_why_beside_those_that_can():
    def load(_):
        raise OSError("the disk has gone")

    picture = thumbnail(np.zeros((16, 16, 3), np.uint8))
    depth = np.full((2, 8, 8), 1000, np.uint16)
    episode = rd.Episode.from_arrays({"broken": [picture, picture[:40]], "depth": depth})
    page = shown(episode.replace({"gone": replace(episode["depth"], load=load)}))
    broken, _, gone = texts(page, "camera")
    assert "Cannot be shown: broken: frame 1" in broken and gone.endswith("OSError: the disk has gone")
    assert [len(frames(strip)) for strip in parts(page, "camera")] == [0, 2, 0]


def test_unknown_colours_are_not_guessed(tmp_path):
    (episode,) = rd.open_dataset(record(tmp_path, 0, instruction=None))
    page = shown(episode)
    assert page.find(".//img") is None and "pass --jpeg-order rgb or bgr" in texts(page, "camera")[0]
