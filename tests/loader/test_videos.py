"""A located video gives, in any order of reading, exactly the frames of one plain pass."""

import os
import pickle
from itertools import product

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from robo_datasets.errors import BadEpisode
from robo_datasets.io.media.camera import Camera
from robo_datasets.io.media.clip import Clip
from robo_datasets.io.media.packets import Packets, ThroughContainer
from robo_datasets.io.media.reformat import Reformatter
from robo_datasets.io.media.video_file import camera_of_video
from tests.io.test_video_file import KINDS, SHORT_GOPS
from tests.support.video_files import colour_error, numbers_of, set_display_matrix, write_numbered


def x264(settings):
    return {"options": {"x264-params": f"scenecut=0:b-adapt=0:{settings}"}}


def x265(settings):
    return {"codec": "libx265", "options": {"x265-params": f"log-level=none:pools=none:scenecut=0:{settings}"}}


VIDEOS = KINDS | {
    "pairs.mp4": x264("keyint=2:bframes=0"),
    "pairs_of_others.mp4": x264("keyint=2:bframes=0") | {"first": 100},
    "pairs_finer.mp4": x264("keyint=2:bframes=0:crf=5:cabac=0"),
    "pairs_larger.mp4": x264("keyint=2:bframes=0") | {"size": (64, 80)},
    "pairs_bt709.mp4": x264("keyint=2:bframes=0") | {"bt709": True},
    "short_gops_of_others.mov": {"options": SHORT_GOPS, "first": 100},
    "headers_in_packets.mp4": x264("keyint=5:repeat-headers=1"),
    "refreshed.mp4": x264("keyint=8:intra-refresh=1:bframes=0"),
    "interlaced.mp4": x264("keyint=8:interlaced=1"),
    "long_gop.mp4": x264("keyint=250:bframes=7:ref=8") | {"count": 90},
    "one_frame.mp4": {"count": 1},
    "no_b_frames.avi": x264("keyint=6:bframes=0"),
    "open_gops.mkv": KINDS["open_gops.mp4"],
    "edit_list.mp4": {"milliseconds": range(-250, 1250, 50), "options": SHORT_GOPS},
    "turned.mp4": {"options": SHORT_GOPS},
    "hevc_closed.mkv": x265("keyint=8:open-gop=0"),
    "hevc_open.mp4": x265("keyint=8:b-adapt=0:bframes=4"),
    "hevc_leading.mp4": x265("keyint=8:min-keyint=8:b-adapt=0:open-gop=0:radl=2"),
    "mp4v_b_frames.mp4": {"codec": "mpeg4", "options": {"bf": "2", "g": "9"}},
    "av1_of_others.mp4": KINDS["av1.mp4"] | {"first": 100},
    "av1_bt709.mp4": KINDS["av1.mp4"] | {"bt709": True},
    "vp9.mp4": {"codec": "libvpx-vp9", "options": {"g": "10"}, "first": 100},
    "mjpeg.mov": KINDS["mjpeg.avi"] | {"first": 100},
    "ffv1.mkv": {"codec": "ffv1"},
    # MPEG-4's own headers say nothing of colours, so only the container does.
    "mp4v_bt709.mkv": {"codec": "mpeg4", "bt709": True},
    "mp4v_full_range.mkv": {"codec": "mpeg4", "full_range": True},
    "mp4v_bt709.mp4": {"codec": "mpeg4", "bt709": True, "full_range": True, "muxer": {"movflags": "write_colr"}},
}
NEED_THEIR_CONTAINER = {"b_frames.avi", "mp4v_b_frames.avi", "ffv1.mkv", "one_frame.mp4"}


def plainly_decoded(path):
    with av.open(str(path)) as container:
        return np.array([Reformatter().pixels(frame) for frame in container.decode(video=0)])


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    """Each one's camera, and its frames."""
    folder, found = tmp_path_factory.mktemp("videos"), {}
    for name, kind in VIDEOS.items():
        frames = plainly_decoded(path := write_numbered(folder / name, **kind))
        if name == "turned.mp4":
            set_display_matrix(path, 0, 1, -1, 0)
            frames = np.rot90(frames, -1, (1, 2))
        found[name] = camera_of_video(name, path), frames
    return found


@pytest.mark.cases(8)
@pytest.mark.parametrize("name", VIDEOS)
def test_each_frame_alone_forwards_backwards_and_at_random(name, videos):
    camera, frames = videos[name]
    camera = pickle.loads(pickle.dumps(camera))
    assert isinstance(camera.load, ThroughContainer if name in NEED_THEIR_CONTAINER else Packets)
    steps = np.arange(len(frames))
    for step in (*steps, *steps[::-1], *np.random.default_rng(0).permutation(steps)):
        assert np.array_equal(camera[step], frames[step]), step
    assert name == "turned.mp4" or colour_error(camera[-1]) <= 8


@pytest.fixture(scope="module")
def parts(videos):
    """As the episodes that share a file, each of which knows only its own packets."""
    spans = (slice(None), slice(11), slice(9, 21), slice(21, None))
    return {
        name: [(camera[span].located(), frames[span]) for span in spans if len(frames[span])]
        for name, (camera, frames) in videos.items()
    }


reads = st.tuples(st.integers(0, 3), st.integers(0, 3), st.integers(0, 89), st.integers(1, 8), st.integers(1, 3))


@settings(max_examples=80)
@given(st.lists(st.sampled_from(list(VIDEOS)), min_size=1, max_size=4), st.lists(reads, min_size=10, max_size=25))
def test_any_reads_of_any_videos_in_turn(parts, names, reads):
    for video, part, start, count, stride in reads:
        own = parts[names[video % len(names)]]
        camera, frames = own[part % len(own)]
        steps = slice(start % len(frames), start % len(frames) + count, stride)
        assert np.array_equal(camera[steps], frames[steps])


@pytest.mark.parametrize("family", ["pairs", "short_gops", "av1", "vp9", "mjpeg", "mp4v", "hevc"])
def test_videos_that_may_share_a_decoder_leave_nothing_in_it(family, parts):
    alike = [part for name, own in parts.items() if name.startswith(family) for part in own]
    for step, (camera, frames) in product((0, 7, 3, -1), alike):
        assert np.array_equal(camera[step], frames[step])


@pytest.mark.parametrize("name", ["pairs.mp4", "open_gops.mp4", "hevc.mp4", "av1.mp4", "vp9.mp4"])
def test_a_clip_is_the_frames_at_its_times(name, videos):
    whole, frames = videos[name]
    for first in (0, 9, 19):
        camera = Camera(
            name, "raw", whole.frame_shape, range(11), Clip(whole.load.path, first, 30), loads_any_steps=True
        )
        located = camera.located()
        assert isinstance(located.load, Packets) and np.array_equal(located[::-1], camera[::-1])
        assert np.array_equal(located, frames[first : first + 11])


def test_a_read_that_is_given_up_spoils_no_later_one(videos):
    camera, frames = videos["short_gops.mov"]
    camera = camera.located()
    first, second = iter(camera), iter(camera[5:])
    for step in range(3):
        assert np.array_equal(next(first), frames[step]) and np.array_equal(next(second), frames[5 + step])
    first.close()
    assert np.array_equal(camera[3:9], frames[3:9])


def test_no_decoder_remembers_a_file_that_another_has_replaced_with_its_size_and_time(tmp_path):
    path = tmp_path / "a.mp4"
    films = [write_numbered(path, 4, first=first).read_bytes() for first in (0, 100)]
    cameras = []
    for first, film in zip((0, 100), films, strict=True):
        path.write_bytes(film + (9000 - len(film)).to_bytes(4) + b"free".ljust(8996 - len(film), b"\0"))
        os.utime(path, ns=(0, 10**18))
        cameras.append(camera_of_video("top", path).located())
        assert numbers_of(cameras[-1][3:]) == [first + 3]
    with pytest.raises(BadEpisode, match="damaged"):
        cameras[0][0]


def without_usability_information(path):
    """As some hardware encoders write H.264: only the container then tells how far the frames are reordered."""
    data = bytearray(path.read_bytes())
    start = data.index(b"avcC") + 12
    size = int.from_bytes(data[start - 2 : start])
    bits = "".join(f"{byte:08b}" for byte in data[start : start + size])
    place = 32
    for field in "uuuuu1uu111":  # of the main profile's sequence parameter set: numbers of any length, and flags
        place += 1 if field == "1" else 2 * (bits.index("1", place) - place) + 1
    data[start : start + size] = int((bits[:place] + "01").ljust(8 * size, "0"), 2).to_bytes(size)
    path.write_bytes(data)
    return path


def test_a_stream_that_does_not_say_how_far_it_is_reordered(tmp_path):
    path = write_numbered(tmp_path / "a.mp4", options=SHORT_GOPS | {"profile": "main"})
    frames = plainly_decoded(path)
    camera = camera_of_video("top", without_usability_information(path)).located()
    assert isinstance(camera.load, Packets)
    for step in (1, *np.random.default_rng(0).permutation(30)):
        assert np.array_equal(camera[step], frames[step]), step


def joined(path, *parts):
    """As a program that copies packets leaves them: the file's header has the settings of the first part only."""
    with av.open(str(path), "w") as container:
        stream = None
        for number, part in enumerate(parts):
            with av.open(str(part)) as source:
                own = source.streams.video[0]
                stream = stream or container.add_stream_from_template(own)
                for packet in (packet for packet in source.demux(own) if packet.size):
                    packet.pts = packet.dts = packet.pts + number * own.duration
                    packet.stream = stream
                    container.mux(packet)
    return path


@pytest.mark.parametrize(("codec", "other"), [(x264, "cabac=0:crf=5"), (x265, "signhide=0:sao=0:crf=5")])
def test_settings_that_change_inside_a_video_do_not_outlast_a_step_back(codec, other, tmp_path):
    first = write_numbered(tmp_path / "a.mp4", 8, **codec("keyint=4:bframes=0"))
    second = write_numbered(tmp_path / "b.mp4", 8, first=8, **codec(f"keyint=4:bframes=0:repeat-headers=1:{other}"))
    frames = plainly_decoded(path := joined(tmp_path / "both.mp4", first, second))
    assert numbers_of(frames) == list(range(16))
    camera = camera_of_video("top", path).located()
    for step in (*range(15, -1, -1), 9, 2, 13, 5):
        assert np.array_equal(camera[step], frames[step]), step
