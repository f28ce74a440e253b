import av
import numpy as np
import pytest

from robo_datasets.errors import BadEpisode
from robo_datasets.io.media import clip, video_file
from robo_datasets.io.media.facts import frame_times
from robo_datasets.io.media.settings import VideoSettings
from robo_datasets.io.media.small import small_frames
from robo_datasets.io.media.video import copy_video
from robo_datasets.io.media.video_file import camera_of_video, declared_rate
from tests.support.video_files import colour_error, numbers_of, picture, set_display_matrix, write_numbered

UNEVEN = np.cumsum(np.random.default_rng(0).integers(5, 90, 30)).tolist()
SHORT_GOPS = {"x264-params": "keyint=12:scenecut=0:b-adapt=0"}
KINDS = {
    "defaults.mp4": {},
    "short_gops.mov": {"options": SHORT_GOPS},
    "short_gops.mkv": {"options": SHORT_GOPS},
    "streamed.mkv": {"options": SHORT_GOPS, "muxer": {"live": "1"}},
    "b_frames.avi": {"options": SHORT_GOPS},
    "open_gops.mp4": {"options": {"x264-params": "keyint=10:scenecut=0:b-adapt=0:open-gop=1"}},
    "fragments.mp4": {"options": SHORT_GOPS, "muxer": {"movflags": "frag_keyframe+empty_moov"}},
    "hevc.mp4": {"codec": "libx265", "options": {"x265-params": "keyint=10:log-level=none:pools=none"}},
    "ten_bits.mp4": {"pixel_format": "yuv420p10le"},
    "av1.mp4": {"codec": "libsvtav1", "size": (64, 64), "options": {"g": "10", "preset": "12"}},
    "vp9.webm": {"codec": "libvpx-vp9", "options": {"g": "10"}},
    "mp4v.mp4": {"codec": "mpeg4"},
    "mp4v.avi": {"codec": "mpeg4"},
    "mp4v_b_frames.avi": {"codec": "mpeg4", "options": {"bf": "2"}},
    "mjpeg.avi": {"codec": "mjpeg", "pixel_format": "yuvj420p", "full_range": True},
    "uneven.mp4": {"milliseconds": UNEVEN, "options": SHORT_GOPS},
    "uneven.mkv": {"milliseconds": UNEVEN, "options": SHORT_GOPS},
    "late.mp4": {"milliseconds": range(5000, 6500, 50), "options": SHORT_GOPS},
    "sound.mp4": {"sound": True, "options": SHORT_GOPS},
    "sound.mkv": {"sound": True, "options": SHORT_GOPS},
    "odd.mp4": {"size": (47, 65), "pixel_format": "yuv444p"},
    "odd.webm": {"size": (47, 65), "codec": "libvpx-vp9"},
    "bt709.mp4": {"bt709": True},
    "full_range.mp4": {"full_range": True},
    "full_range_bt709.webm": {"codec": "libvpx-vp9", "full_range": True, "bt709": True},
}


def camera_of(path, **kind):
    return camera_of_video("top", write_numbered(path, **kind))


@pytest.mark.parametrize("name", KINDS)
def test_every_frame_comes_in_order_and_in_true_colour(tmp_path, name):
    camera = camera_of(tmp_path / name, **KINDS[name])
    frames = np.asarray(camera)
    assert numbers_of(frames) == list(range(30))
    assert max(map(colour_error, frames)) <= 6
    assert len(frame_times(tmp_path / name)) == 30
    steps = [29, 0, 0, 2, 25, 11, 12, 9, 10, 19, 24]
    assert np.array_equal(camera[steps], frames[steps])


def test_frames_that_an_edit_list_hides_are_no_steps(tmp_path):
    camera = camera_of(tmp_path / "a.mp4", milliseconds=range(-250, 1250, 50), options=SHORT_GOPS)
    assert numbers_of(camera) == list(range(5, 30))
    assert numbers_of(camera[[20, 1]]) == [25, 6]


@pytest.mark.parametrize(
    ("matrix", "upright"),
    [
        ((0, 1, -1, 0), lambda pixels: np.rot90(pixels, -1)),  # a phone that is held upright
        ((0, -1, 1, 0), np.rot90),
        ((-1, 0, 0, -1), lambda pixels: np.rot90(pixels, 2)),
        ((-1, 0, 0, 1), np.fliplr),
    ],
)
def test_a_turned_video_stands_upright(tmp_path, matrix, upright):
    path = write_numbered(tmp_path / "a.mp4", 4)
    stored = camera_of_video("top", path)[3]
    set_display_matrix(path := path.rename(tmp_path / "turned.mp4"), *matrix)
    camera = camera_of_video("top", path)
    assert np.array_equal(camera[3], upright(stored))
    height, width = (side // 2 for side in camera.frame_shape[:2])
    assert np.abs(next(small_frames(camera[3:], height, width)) - camera[3][::2, ::2].astype(int)).mean() < 8
    assert copied(camera, tmp_path) is None


def test_a_slanted_or_hdr_video_is_refused(tmp_path):
    set_display_matrix(path := write_numbered(tmp_path / "a.mp4", 2), 0.7, 0.7, -0.7, 0.7)
    with pytest.raises(BadEpisode, match="turned by -45 degrees"):
        camera_of_video("top", path)
    with pytest.raises(BadEpisode, match="is HDR"):
        camera_of(tmp_path / "b.mp4", options={"x264-params": "transfer=arib-std-b67"})


@pytest.mark.parametrize(("name", "codec"), [("a.mkv", "ffv1"), ("a.mp4", "libx264")])
def test_grey_has_three_equal_channels(tmp_path, name, codec):
    frame = camera_of(tmp_path / name, codec=codec, pixel_format="gray", full_range=True)[5]
    assert np.abs(frame - (picture(5) @ [0.299, 0.587, 0.114])[..., None]).mean() < 2


def test_depth_keeps_its_levels(tmp_path):
    depths = np.random.default_rng(0).integers(0, 65536, (3, 16, 24), np.uint16)
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        stream = container.add_stream("ffv1", 30, height=16, width=24, pix_fmt="gray16le")
        for depth in depths:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(depth, "gray16le")))
        container.mux(stream.encode())
    assert np.array_equal(camera_of_video("depth", tmp_path / "a.mkv"), depths[..., None])


@pytest.mark.parametrize("name", ["defaults.mp4", "fast.mp4", "fragments.mp4", "sound.mkv", "vp9.webm", "mjpeg.avi"])
@pytest.mark.parametrize("share", [0, 0.3, 0.8, 0.97])
def test_a_file_that_is_cut_short_is_refused_when_it_is_opened(tmp_path, name, share):
    path = write_numbered(tmp_path / name, **KINDS.get(name, {"muxer": {"movflags": "faststart"}}))
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(BadEpisode, match=f"{name} is cut short"):
        camera_of_video("top", path)


@pytest.mark.parametrize("name", ["defaults.mp4", "short_gops.mkv", "mp4v.avi", "mp4v.mp4", "hevc.mp4", "mjpeg.avi"])
def test_a_hole_in_the_middle_is_neither_read_nor_copied(tmp_path, name):
    path = write_numbered(tmp_path / name, **KINDS[name])
    with av.open(str(path)) as container:
        places = [packet.pos for packet in container.demux(video=0)]
    data = bytearray(path.read_bytes())
    data[places[14] : places[17]] = bytes(places[17] - places[14])
    path.write_bytes(data)

    def copy_or_read():
        camera = camera_of_video("top", path)
        return copied(camera, tmp_path) is not None or np.asarray(camera)

    with pytest.raises(BadEpisode, match=f"{name} is .*damaged"):
        copy_or_read()


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(BadEpisode, match=r"a\.mp4 is missing"):
        camera_of_video("top", tmp_path / "a.mp4")


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_the_declared_rate(tmp_path, name):
    assert declared_rate(write_numbered(tmp_path / name, rate=15)) == 15


def test_rising_steps_take_one_pass(tmp_path, monkeypatch):
    camera, opened, open_video = camera_of(tmp_path / "a.mp4"), [], video_file.open_video
    monkeypatch.setattr(video_file, "open_video", lambda path, **how: opened.append(path) or open_video(path, **how))
    assert numbers_of(camera[[0, 0, 2, 2, 9, 28]]) == [0, 0, 2, 2, 9, 28]
    assert len(opened) == 1


def test_only_the_same_frames_have_the_same_packets(tmp_path):
    camera = camera_of(tmp_path / "a.mp4", options=SHORT_GOPS)
    parts = [camera, camera[:-1], camera[1:], camera[12:], camera_of(tmp_path / "b.mp4", first=1)]
    assert len({tuple(part.packets()) for part in parts}) == len(parts)
    assert list(camera_of(tmp_path / "c.mp4", options=SHORT_GOPS).packets()) == list(camera.packets())


def copied(camera, folder):
    """The copy as a camera, whose frames must come at the export's rate."""
    path = folder / "copy.mp4"
    if copy_video(camera, path, VideoSettings("h264", 22, 4, 15, joinable=True), [], 0) is None:
        return None
    assert np.allclose(frame_times(path), np.arange(len(camera)) / 15)
    return camera_of_video("copy", path)


@pytest.mark.parametrize(
    "name", ["defaults.mp4", "short_gops.mov", "uneven.mkv", "uneven.mp4", "late.mp4", "sound.mp4", "fragments.mp4"]
)
def test_packets_are_copied_whatever_their_times(tmp_path, name):
    camera = camera_of(tmp_path / name, **KINDS[name])
    assert np.array_equal(copied(camera, tmp_path), camera)


@pytest.mark.parametrize("steps", [slice(12, 24), list(range(12, 30))])
def test_a_run_from_a_keyframe_is_copied(tmp_path, steps):
    camera = camera_of(tmp_path / "a.mp4", options=SHORT_GOPS)[steps]
    assert np.array_equal(copied(camera, tmp_path), camera)


def test_a_last_frame_that_no_other_needs_can_be_left_out(tmp_path):
    camera = camera_of(tmp_path / "a.mp4", options={"bf": "0"})[:-1]
    assert numbers_of(copied(camera, tmp_path)) == list(range(29))


@pytest.mark.parametrize(
    ("name", "steps"),
    [
        ("bt709.mp4", slice(None)),
        ("full_range.mp4", slice(None)),
        ("b_frames.avi", slice(None)),
        ("hevc.mp4", slice(None)),
        ("open_gops.mp4", slice(10, None)),
        ("short_gops.mov", slice(4)),
        ("defaults.mp4", slice(1, None)),
        ("defaults.mp4", [0, 0, 1]),
    ],
)
def test_what_a_reader_could_get_wrong_is_not_copied(tmp_path, name, steps):
    assert copied(camera_of(tmp_path / name, **KINDS[name])[steps], tmp_path) is None


def test_a_clip_that_is_too_long_to_hold_has_the_same_packets(tmp_path, monkeypatch):
    load = clip.Clip(write_numbered(tmp_path / "a.mp4", options=SHORT_GOPS), 13, 30)
    held = list(load.stored_packets(range(15)))
    monkeypatch.setattr(clip, "_MOST_HELD", sum(map(len, held)) // 2)
    assert list(load.stored_packets(range(15))) == held


def test_damage_inside_a_packet_is_not_painted_over(tmp_path):
    path = write_numbered(tmp_path / "a.mp4", size=(96, 128), options={"crf": "1"})
    with av.open(str(path)) as container:
        first = next(container.demux(video=0))
    data = bytearray(path.read_bytes())
    data[first.pos + first.size - 60 : first.pos + first.size - 10] = bytes(50)
    path.write_bytes(data)
    camera = camera_of_video("top", path)
    assert copied(camera, tmp_path) is None
    with pytest.raises(BadEpisode, match="is damaged: its frame 5 cannot be decoded"):
        camera[5]


def test_a_clip_gives_no_frame_between_damage_and_the_next_keyframe(tmp_path):
    path = write_numbered(tmp_path / "a.mp4", size=(96, 128), options=SHORT_GOPS | {"crf": "1"})
    with av.open(str(path)) as container:
        _, second, _ = (packet for packet in container.demux(video=0) if packet.is_keyframe)
    data = bytearray(path.read_bytes())
    data[second.pos + second.size - 60 : second.pos + second.size - 10] = bytes(50)
    path.write_bytes(data)
    frames, sound = clip.Clip(path, 0, 30), [*range(12), *range(24, 30)]
    assert numbers_of(frames(sound)) == sound
    for step in (12, 23):
        with pytest.raises(BadEpisode, match=f"is damaged: its frame at {step / 30:.3f} s"):
            list(frames([step]))


@pytest.mark.parametrize("name", ["open_gops.mp4", "hevc.mp4", "av1.mp4"])
def test_a_sound_clip_does_not_seem_damaged_after_a_seek(tmp_path, name):
    frames, steps = clip.Clip(write_numbered(tmp_path / name, **KINDS[name]), 0, 30), list(range(29, -1, -1))
    assert numbers_of(frames(steps)) == steps


@pytest.mark.parametrize(("name", "part"), [("fragments.mp4", b"moof"), ("streamed.mkv", b"\x1f\x43\xb6\x75")])
def test_a_streamed_file_whose_end_was_never_filled_is_no_shorter_video(tmp_path, name, part):
    muxer = KINDS[name]["muxer"] | ({"cluster_time_limit": "100"} if name.endswith(".mkv") else {})
    data = (path := write_numbered(tmp_path / name, options=SHORT_GOPS, muxer=muxer)).read_bytes()
    end = data.rindex(part) - 4 * name.endswith(".mp4")
    path.write_bytes(data[:end].ljust(len(data), b"\0"))
    with pytest.raises(BadEpisode, match=f"is damaged at byte {end:,}"):
        camera_of_video("top", path)
