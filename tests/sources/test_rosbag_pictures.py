"""A bag's pictures: uncompressed, compressed one by one, and as video."""

import base64
import json
import re
import struct

import av
import numpy as np
import pytest
from google.protobuf import descriptor_pb2, message_factory, text_format
from mcap.writer import Writer

import robo_datasets as rd
from dummy_data.generate import film, jpeg
from robo_datasets.errors import BadEpisode
from robo_datasets.io.media import png
from robo_datasets.sources.series.rosbag.film import Film
from robo_datasets.sources.series.rosbag.pictures import form_of
from tests.support import bags
from tests.support.bag_pictures import (
    DEFINITIONS,
    deep_tiff,
    encoded,
    huge_png,
    mosaic,
    numbered,
    numbers_in,
    picture_file,
    rvl,
    split_off_headers,
    video,
    yuv,
)
from tests.support.bags import Message, compressed, raw
from tests.support.helpers import QUICK, psnr

PIXELS = film(0, 0, 1, (32, 48))[0]
DEEP = PIXELS * np.uint16(257)
DEPTH = np.arange(32 * 48, dtype=np.uint16).reshape(32, 48, 1)
DEPTH_HEADER = struct.pack("<iff", 0, 1200.0, -2.0)
METRES = np.float32(np.where(DEPTH, 1200 / (DEPTH + 2.0), 0))
RAMP = np.uint8([[(200 - 2 * x, 60 + 4 * y, 10 + x + y) for x in range(15)] for y in range(11)])
PATTERNS = ["rggb", "bggr", "gbrg", "grbg"]
CODECS = ["h264", "h265", "vp9", "av1"]
STORE = bags.store_for(is_ros1=False, definitions=DEFINITIONS)


def camera_of(tmp_path, messages, **options):
    bag = bags.write(tmp_path / "take", messages, definitions=DEFINITIONS)
    (episode,) = rd.open_dataset(bag, inputs=rd.InputOptions(**options))
    (camera,) = episode.cameras.values()
    return camera


def frame_of(tmp_path, message, **options):
    return camera_of(tmp_path, [message, message._replace(received=100, stamp=100)], **options)[1]


def decoded(message):
    return STORE.deserialize_cdr(bags.serialised(STORE, message, is_ros1=False), message.type)


def with_fields(message, **fields):
    return message._replace(fields=message.fields | fields)


class Played:
    """A topic's messages, put through a `Film` with no bag and no grid."""

    def __init__(self, messages):
        self._messages = list(map(decoded, messages))
        self.film = Film("top", next(filter(None, map(form_of, self._messages))))
        self.shown = [place for place, message in enumerate(self._messages) if self.film.add(place, message)]
        self.camera, self.fetches = self.film.camera(np.arange(len(self.shown)), self._fetch), []

    def _fetch(self, places):
        self.fetches.append([])
        for place in places:
            self.fetches[-1].append(place)
            yield self._messages[place]


def packets(codec, stream, lost=()):
    return [compressed(100 * at, data, format=codec) for at, data in enumerate(stream) if at not in lost]


def foxglove_video(at, data, codec):
    seconds, rest = divmod(bags.nanoseconds(at), 10**9)
    fields = {"timestamp": {"sec": seconds, "nanosec": rest}, "format": codec, "data": np.frombuffer(data, np.uint8)}
    return Message("/camera/video", "foxglove_msgs/msg/CompressedVideo", at, fields)


def ffmpeg_packet(at, data, encoding):
    fields = {"encoding": encoding, "pts": at // 100, "data": np.frombuffer(data, np.uint8)}
    return Message("/camera/ffmpeg", "ffmpeg_image_transport_msgs/msg/FFMPEGPacket", at, fields, at)


def name_of(value):
    return value.fields.get("encoding") or value.fields["format"] if isinstance(value, Message) else ""


@pytest.mark.cases(10)
@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (raw(0, PIXELS, "rgb8"), PIXELS),
        (raw(0, PIXELS[..., ::-1], "bgr8", padding=5), PIXELS),
        (raw(0, PIXELS[..., [2, 1, 0, 0]], "bgra8"), PIXELS[..., [0, 1, 2, 0]]),
        (raw(0, DEEP.astype(">u2"), "rgb16"), PIXELS),
        (raw(0, DEEP[..., [2, 1, 0, 0]], "bgra16", padding=3), PIXELS[..., [0, 1, 2, 0]]),
        (raw(0, PIXELS[..., :1], "mono8"), PIXELS[..., :1]),
        (raw(0, PIXELS[..., :1], "8UC"), PIXELS[..., :1]),
        (raw(0, DEPTH, "16UC1", padding=2), DEPTH),
        (raw(0, DEPTH.astype(">u2"), "16UC1"), DEPTH),
        (raw(0, np.float32(DEPTH / 8), "32FC1"), np.float32(DEPTH / 8)),
        (raw(0, DEPTH / 7, "64FC1"), DEPTH / 7),
        (raw(0, DEPTH.astype(np.int8), "8SC1"), DEPTH.astype(np.int8)),
        (raw(0, -np.int16(DEPTH), "16SC1"), -np.int16(DEPTH)),
        (raw(0, np.int32(DEPTH) << 20, "32SC1"), np.int32(DEPTH) << 20),
        (compressed(0, png.encode(PIXELS), format="rgb8; png compressed bgr8"), PIXELS),
        (compressed(0, png.encode(PIXELS[..., ::-1]), format="rgb8; png compressed rgb8"), PIXELS),
        (compressed(0, png.encode(PIXELS), format="bgr8; png compressed"), PIXELS),
        (compressed(0, png.encode(PIXELS), format="yuv422; png compressed bgr8"), PIXELS),
        (compressed(0, png.encode(PIXELS), format="bayer_rggb8; png compressed bgr8"), PIXELS),
        (compressed(0, png.encode(PIXELS[..., :1]), format="bayer_rggb8; png compressed mono8"), PIXELS[..., :1]),
        (compressed(0, png.encode(DEEP), format="rgb16; png compressed bgr16"), PIXELS),
        (compressed(0, png.encode(DEEP), format="png"), PIXELS),
        (compressed(0, png.encode(DEPTH), format="16UC1; png compressed "), DEPTH),
        (compressed(0, picture_file(PIXELS[..., ::-1], "TIFF"), format="rgb8; tiff compressed "), PIXELS),
        (compressed(0, picture_file(PIXELS, "TIFF"), format="bgr8; tiff compressed "), PIXELS),
        (compressed(0, deep_tiff(DEEP[..., ::-1]), format="rgb16; tiff compressed "), PIXELS),
        (compressed(0, picture_file(DEPTH, "TIFF"), format="16UC1; tiff compressed "), DEPTH),
        (compressed(0, picture_file(METRES, "TIFF"), format="32FC1; tiff compressed "), METRES),
        (compressed(0, picture_file(PIXELS, "WEBP", lossless=True), format="webp"), PIXELS),
        (compressed(0, picture_file(PIXELS, "BMP"), format="bmp"), PIXELS),
        (compressed(0, DEPTH_HEADER + png.encode(DEPTH), format="16UC1; compressedDepth png"), DEPTH),
        (compressed(0, png.encode(DEPTH), format="16UC1; compressedDepth"), DEPTH),
        (compressed(0, DEPTH_HEADER + png.encode(DEPTH), format="32FC1; compressedDepth"), METRES),
        (compressed(0, DEPTH_HEADER + rvl(DEPTH), format="16UC1; compressedDepth rvl"), DEPTH),
        (compressed(0, DEPTH_HEADER + rvl(DEPTH), format="32FC1; compressedDepth rvl"), METRES),
    ],
    ids=name_of,
)
def test_a_picture_is_exact(message, expected, tmp_path):
    np.testing.assert_array_equal(frame_of(tmp_path, message), expected, strict=True)


@pytest.mark.parametrize(
    "message",
    [
        raw(0, PIXELS, "8UC3"),
        raw(0, PIXELS[..., [0, 1, 2, 0]], "8UC4"),
        raw(0, DEEP, "16UC3"),
        compressed(0, png.encode(PIXELS), format="8UC3; png compressed "),
        compressed(0, jpeg(PIXELS), format="rgb8; jpeg compressed"),
    ],
    ids=name_of,
)
def test_an_order_of_colours_that_is_not_stated_is_asked_for(message, tmp_path):
    with pytest.raises((rd.ConversionError, BadEpisode), match=r"jpeg.order"):
        frame_of(tmp_path / "unknown", message)
    assert psnr(frame_of(tmp_path / "rgb", message, jpeg_order="rgb")[..., :3], PIXELS) > 28
    assert psnr(frame_of(tmp_path / "bgr", message, jpeg_order="bgr")[..., 2::-1], PIXELS) > 28


@pytest.mark.parametrize("padding", [0, 6])
@pytest.mark.parametrize("size", [(48, 64), (47, 63)])
@pytest.mark.parametrize("encoding", ["yuyv", "yuv422_yuy2", "uyvy", "yuv422", "nv12", "nv21", "nv24"])
def test_yuv_is_in_true_colour(encoding, size, padding):
    pixels = numbered(9, size)
    luma, blue, red = yuv(pixels)
    rows, columns = {"nv12": (2, 2), "nv21": (2, 2), "nv24": (1, 1)}.get(encoding, (1, 2))
    pairs = np.stack((red, blue) if encoding == "nv21" else (blue, red), -1)[::rows, ::columns]
    chroma = pairs.reshape(len(pairs), -1)
    if encoding.startswith("nv"):
        step = 64 + padding if padding else size[1]
        planes = [(luma, step), (chroma, step * 2 // columns if padding else chroma.shape[1])]
    else:
        step, luma = 128 + padding, np.pad(luma, ((0, 0), (0, size[1] % 2)))
        both = (luma, chroma) if encoding in ("yuyv", "yuv422_yuy2") else (chroma, luma)
        planes = [(np.stack(both, -1).reshape(size[0], -1), step)]
    data = np.concatenate([np.pad(plane, ((0, 0), (0, row - plane.shape[1]))).ravel() for plane, row in planes])
    frame = Played([with_fields(raw(0, pixels, encoding), step=step, data=data)]).camera[0]
    np.testing.assert_allclose(frame[:12, :12], pixels[:12, :12], atol=3)
    np.testing.assert_allclose(frame[20:], pixels[20:], atol=3)


@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_bayer_mosaic_gives_its_colours(pattern):
    cells, deep = mosaic(RAMP, pattern), mosaic(RAMP * np.uint16(257), pattern)
    for message in (
        raw(0, cells, f"bayer_{pattern}8", padding=1),
        raw(0, deep.astype(">u2"), f"bayer_{pattern}16"),
        compressed(0, png.encode(cells), format=f"bayer_{pattern}8; png compressed "),
        compressed(0, png.encode(deep), format=f"bayer_{pattern}16; png compressed "),
        compressed(0, picture_file(cells, "TIFF"), format=f"bayer_{pattern}8; tiff compressed "),
    ):
        frame = Played([message]).camera[0]
        np.testing.assert_array_equal(frame[1:-1, 1:-1], RAMP[1:-1, 1:-1], strict=True)
        np.testing.assert_allclose(frame, RAMP, atol=4)


@pytest.mark.parametrize("last_word", ["", "bayer_grbg8"])
def test_a_jpeg_of_a_bayer_mosaic_gives_its_colours(last_word):
    data = picture_file(mosaic(RAMP, "grbg"), "JPEG", quality=100)
    frame = Played([compressed(0, data, format=f"bayer_grbg8; jpeg compressed {last_word}")]).camera[0]
    np.testing.assert_allclose(frame, RAMP, atol=6)


@pytest.mark.parametrize(("bits", "shift"), [(10, 0), (12, 0), (12, 4), (16, 0)])
def test_fewer_bits_in_16_bit_words_keep_their_brightness(bits, shift):
    scenes = [np.full((4, 4, 3), level, np.uint8) for level in (2, 130, 3)]
    words = [np.uint16(np.rint(scene / 255 * (2**bits - 1))) << shift for scene in scenes]
    played = Played([raw(0, mosaic(one, "rggb"), "bayer_rggb16") for one in words])
    np.testing.assert_array_equal(played.camera, scenes)
    assert (f"read as {bits}-bit" in (played.film.doubt or "")) == (bits + shift < 16)


@pytest.mark.parametrize("seed", range(12))
def test_rvl_gives_back_any_depth(seed):
    rng = np.random.default_rng(seed)
    shape = (*rng.integers(1, 40, 2), 1)
    levels = np.uint16(rng.integers(1, rng.choice([3, 2000, 2**16]), shape) * (rng.random(shape) < seed % 4 / 3))
    message = compressed(0, DEPTH_HEADER + rvl(levels), format="16UC1; compressedDepth rvl")
    np.testing.assert_array_equal(Played([message]).camera[0], levels, strict=True)


def rvl_message(data):
    return compressed(0, DEPTH_HEADER + data, format="16UC1; compressedDepth rvl")


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (raw(0, PIXELS, "hsv8"), "has the encoding 'hsv8', which sensor_msgs does not list"),
        (raw(0, PIXELS[..., :2], "8UC2"), "2 values of uint8 per pixel, which are neither colours nor depth"),
        (raw(0, np.float32(PIXELS), "32FC3"), "3 values of float32 per pixel"),
        (raw(0, PIXELS[..., :1], "nv12"), "has 1536 bytes for 32 rows of 48; expected 2304"),
        (raw(0, PIXELS[:1, :, :1], "bayer_rggb8"), "expected at least 2x2"),
        (compressed(0, b"", format="16UC1; jpeg compressed mono8"), "with no bytes"),
        (compressed(0, jpeg(PIXELS[..., 0]), format="16UC1; jpeg compressed "), "cut its values to fewer bits"),
        (compressed(0, jpeg(PIXELS[..., 0]), format="mono16; jpeg compressed mono8"), "cut its values"),
        (compressed(0, jpeg(PIXELS[..., 0]), format="bayer_rggb16; jpeg compressed "), "cut its values"),
        (compressed(0, png.encode(DEPTH), format="32FC1; compressedDepth"), "cut its values"),
        (compressed(0, b"\x1f\x8b" + bytes(40), format="zstd"), "holds 'zstd', which is none of"),
        (compressed(0, DEPTH_HEADER + huge_png(), format="32FC1; compressedDepth"), "has 9000x9000 frames"),
        (rvl_message(b"\1"), "is cut short"),
        (rvl_message(rvl(DEPTH)[:-4]), "is cut short"),
        (rvl_message(struct.pack("<II", 8000, 8000) + rvl(DEPTH)[8:]), "is cut short"),
        (rvl_message(struct.pack("<II", 2**32 - 1, 2**32 - 1) + bytes(8)), "has 4294967295x4294967295 frames"),
        (rvl_message(struct.pack("<II", 2, 2) + rvl(DEPTH * 0)[8:]), "holds more than the 4 pixels"),
        (rvl_message(struct.pack("<II", 2, 2) + b"\xff" * 8 + bytes(4)), "a number of more than 30 bits"),
        (compressed(0, b"\0\0\0\x0agB\0\0", format="h264"), "expected Annex B"),
        (ffmpeg_packet(0, b"\0\0\1gB", "hevc;gray12le;mono16;16UC1"), "cut its values"),
    ],
    ids=name_of,
)
def test_what_is_no_picture_is_refused_with_the_cause(message, cause):
    with pytest.raises((ValueError, BadEpisode), match=re.escape(cause)):
        Played([message]).camera[0]


def test_a_camera_that_cannot_be_read_is_named(tmp_path, out):
    cause = "neither colours nor depth"
    bag = bags.write(tmp_path / "take", [*bags.steady(), raw(0, np.float32(PIXELS), "32FC3", "/odd")])
    assert any("odd" in one and cause in one for one in rd.export_lerobot(bag, out, run=QUICK).warnings)
    profile = {"state": "s.state.position", "action": "s.action.data", "cameras": {"top": "odd"}}
    with pytest.raises(rd.ConversionError, match=cause):
        rd.open_dataset(bag, inputs=rd.InputOptions(profile=profile))


def test_depth_reaches_lerobot(tmp_path, out):
    holed = np.where(DEPTH % 7, np.float32(DEPTH / 1000), np.float32("nan"))
    messages = bags.steady(3) + [raw(at, DEPTH, "16UC1", "/near/depth/image_raw") for at in (0, 100, 200)]
    messages += [raw(at, holed, "32FC1", "/far/depth/image_raw") for at in (0, 100, 200)]
    bag = bags.write(tmp_path / "take", messages)
    rd.export_lerobot(bag, out, run=QUICK)
    assert not rd.verify(out, against=bag, read_all=True, quiet=True).problems
    (episode,) = rd.open_dataset(out)
    np.testing.assert_array_equal(next(one for key, one in episode.cameras.items() if "near" in key)[2], DEPTH)


def test_video_bayer_and_rvl_reach_lerobot(tmp_path, out):
    messages, wall = [], np.full((48, 64, 1), 1000, np.uint16)
    for step, packet in enumerate(video("h264")):
        at = 100 * step
        messages += [bags.joints(at, "ab", [step, 0], "/state"), bags.numbers(at, [step, 1], "/action")]
        messages += [foxglove_video(at, packet, "h264"), compressed(at, packet, "/plain", "h264")]
        messages.append(raw(at, mosaic(numbered(step), "rggb"), "bayer_rggb8", "/bayer"))
        messages.append(compressed(at, DEPTH_HEADER + rvl(wall), "/depth", "16UC1; compressedDepth rvl"))
    bag = bags.write(tmp_path / "take", messages, definitions=DEFINITIONS)
    rd.export_lerobot(bag, out, run=QUICK)
    assert not rd.verify(out, against=bag, read_all=True, quiet=True).problems
    (episode,) = rd.open_dataset(out)
    (depth,) = (one for one in episode.cameras.values() if not one.is_colour)
    np.testing.assert_array_equal(depth, [wall] * 20)
    colours = [np.asarray(one) for one in episode.cameras.values() if one.is_colour]
    assert [numbers_in(one) for one in colours] == [list(range(20))] * 3
    np.testing.assert_allclose([one[:, 4, 4].mean(0) for one in colours], [(255, 0, 0)] * 3, atol=8)


def test_a_camera_that_changes_its_order_of_colours_fails(tmp_path):
    camera = camera_of(tmp_path, [raw(0, PIXELS, "rgb8"), raw(100, PIXELS, "bgr8")])
    with pytest.raises(BadEpisode, match="frame 1 is 'bgr8', where the first is 'rgb8'"):
        np.asarray(camera)


@pytest.mark.cases(5)
@pytest.mark.parametrize(
    ("write", "codec", "label"),
    [
        *((foxglove_video, codec, codec) for codec in CODECS),
        (lambda at, data, label: compressed(at, data, format=label), "h264", "H.264"),
        (lambda at, data, label: compressed(at, data, format=label), "h265", "hevc"),
        (ffmpeg_packet, "h264", "libx264"),
        (ffmpeg_packet, "h265", "hevc_nvenc"),
        (ffmpeg_packet, "h265", "hevc;yuv420p;bgr8;bayer_rggb8"),
        (ffmpeg_packet, "av1", "libsvtav1"),
    ],
)
def test_video_is_read_in_any_order_and_after_the_loop(write, codec, label, tmp_path):
    camera = camera_of(tmp_path, [write(100 * at, data, label) for at, data in enumerate(video(codec))])
    assert numbers_in(camera) == list(range(20))
    steps = [13, 2, 2, 1, 4, 5, 19, 19, 0, 18]
    assert numbers_in(camera[steps]) == steps
    np.testing.assert_allclose(camera[7][4, 4], (255, 0, 0), atol=6)


def test_video_in_protobuf_and_json(tmp_path):
    described = """file { name: "video.proto" package: "foxglove" syntax: "proto3"
      message_type { name: "CompressedVideo"
        field { name: "data" number: 3 type: TYPE_BYTES } field { name: "format" number: 4 type: TYPE_STRING } } }"""
    files, name = text_format.Parse(described, descriptor_pb2.FileDescriptorSet()), "foxglove.CompressedVideo"
    packet_type = message_factory.GetMessages(files.file)[name]
    with (tmp_path / "take.mcap").open("wb") as file:
        writer = Writer(file)
        writer.start()
        top = writer.register_channel(
            "top", "protobuf", writer.register_schema(name, "protobuf", files.SerializeToString())
        )
        side = writer.register_channel("side", "json", writer.register_schema(name, "jsonschema", b"{}"))
        for step, data in enumerate(video("h265")):
            at, text = bags.nanoseconds(100 * step), base64.b64encode(data).decode()
            writer.add_message(top, at, packet_type(data=data, format="h265").SerializeToString(), at)
            writer.add_message(side, at, json.dumps({"data": text, "format": "h265"}).encode(), at)
        writer.finish()
    (episode,) = rd.open_dataset(tmp_path / "take.mcap")
    assert [numbers_in(one) for one in episode.cameras.values()] == [list(range(20))] * 2


@pytest.mark.parametrize("codec", CODECS)
def test_a_recording_that_begins_between_keyframes_begins_at_the_next(codec, tmp_path):
    messages = packets(codec, video(codec))[2:]
    messages += [bags.numbers(100 * step, [step], "/action") for step in range(2, 20)]
    (episode,) = rd.open_dataset(bags.write(tmp_path / "take", messages))
    (camera,) = episode.cameras.values()
    assert numbers_in(camera) == episode["action/data"][:, 0].tolist() == list(range(5, 20))


@pytest.mark.parametrize("is_apart", [False, True])
@pytest.mark.parametrize("codec", ["h264", "h265"])
def test_parameter_sets_may_come_once_and_in_a_message_of_their_own(codec, is_apart):
    headers, _ = split_off_headers(codec, video(codec)[0])
    first, *rest = (split_off_headers(codec, packet)[1] for packet in video(codec))
    played = Played(packets(codec, [headers, first, *rest] if is_apart else [headers + first, *rest]))
    assert played.shown == list(range(is_apart, 20 + is_apart))
    assert numbers_in(played.camera[[17, 6, 0]]) == [17, 6, 0]


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize(
    ("lost", "shown"),
    [
        ([7], [*range(7), *range(10, 20)]),
        ([9], [*range(9), *range(10, 20)]),
        ([10], [*range(10), *range(15, 20)]),
        ([3, 4, 5, 6], [0, 1, 2, *range(10, 20)]),
    ],
)
def test_a_lost_packet_costs_the_pictures_up_to_the_next_keyframe(codec, lost, shown):
    played = Played(packets(codec, video(codec), lost))
    assert numbers_in(played.camera) == shown
    assert bool(played.film.doubt) == (lost != [9])


@pytest.mark.cases(3)
@pytest.mark.parametrize(
    ("codec", "settings"),
    [
        ("h264", "ref=4"),
        ("h264", "ref=3:open-gop=1"),
        ("h264", "slices=3:cqm=jvt"),
        ("h264", "fake-interlaced=1"),
        ("h265", "ref=4:open-gop=0"),
        ("h265", "scaling-list=default:log2-max-poc-lsb=4"),
    ],
)
def test_whatever_is_lost_no_picture_is_smeared(codec, settings):
    frames = [av.VideoFrame.from_ndarray(pixels, "rgb24") for pixels in film(0, 0, 40, (52, 70))]
    stream, rng = encoded(codec, frames, settings, keyframes_every=11), np.random.default_rng(0)
    whole = np.asarray(Played(packets(codec, stream)).camera)
    assert psnr(whole, film(0, 0, 40, (52, 70))) > 28
    for _ in range(15):
        lost = rng.choice(40, 3, replace=False).tolist()
        played = Played(packets(codec, stream, lost))
        numbers = np.delete(np.arange(40), lost)[played.shown].tolist()
        assert numbers == [one for one in range(40) if not set(lost) & set(range(one // 11 * 11, one + 1))]
        np.testing.assert_array_equal(played.camera, whole[numbers])


def test_h265_whose_references_are_listed_in_its_sequence_parameter_set():
    """Hardware encoders write it so, and x265 does not. Of each unit there is only the header."""

    def unit(unit_type, *fields):
        """A field is bits as text, or a number for an exp-Golomb code."""
        codes = (
            one if isinstance(one, str) else f"{one + 1:b}".zfill(2 * (one + 1).bit_length() - 1) for one in fields
        )
        bits = "".join(codes) + "1"
        bits += "0" * (-len(bits) % 8)
        return b"\0\0\1" + bytes([unit_type << 1, 1]) + int(bits, 2).to_bytes(len(bits) // 8)

    def picture(order, reference_set):
        return unit(1, "1", 0, 1, f"{order:04b}", "1", str(reference_set))

    before_the_sets = ("00000001", "1" * 96, 0, 1, 64, 48, "0", 0, 0, 0, "1", 2, 0, 0, *[1] * 6, "0000")
    the_last, the_last_two = (1, 0, 0, "1"), ("1", "1", 0, "1", "1")  # the second is the first, shifted by one
    keyframe = unit(33, *before_the_sets, 2, *the_last, *the_last_two) + unit(34, 0, 0, "00000") + unit(19, "10", 0)
    stream = [keyframe, picture(1, 0), *(picture(order % 16, 1) for order in range(2, 20))]
    assert Played(packets("h265", stream)).camera.shape == (20, 48, 64, 3)
    assert Played(packets("h265", stream, lost=[17])).shown == list(range(17))
    assert Played(packets("h265", [keyframe, picture(1, 1)])).shown == [0]


@pytest.mark.parametrize("codec", ["h264", "h265"])
def test_a_camera_that_pauses_loses_no_picture(codec):
    messages = [compressed(100 * at + 300 * (at > 7), data, format=codec) for at, data in enumerate(video(codec))]
    assert numbers_in(Played(messages).camera) == list(range(20))


@pytest.mark.parametrize("codec", ["h264", "h265"])
def test_b_frames_are_refused_with_the_way_out(codec):
    with pytest.raises(BadEpisode, match=r"top has B-frames.*max_b_frames: 0"):
        Played(packets(codec, video(codec, "bframes=2:b-adapt=0", keyframes_every=10)))


@pytest.mark.parametrize("codec", ["h264", "h265", "av1"])
def test_two_pictures_in_a_message_are_refused(codec):
    first, second, third, *_ = video(codec)
    with pytest.raises(BadEpisode, match="top has a message with 2 frames"):
        Played(packets(codec, [first, second + third]))


def test_a_damaged_packet_is_not_concealed():
    frames = np.random.default_rng(0).integers(0, 256, (4, 48, 64, 3), np.uint8)
    stream = encoded("h264", [av.VideoFrame.from_ndarray(pixels, "rgb24") for pixels in frames])
    stream[2] = stream[2][: len(stream[2]) // 2]
    with pytest.raises(BadEpisode, match=r"top: frame \d is damaged video"):
        np.asarray(Played(packets("h264", stream)).camera)


def test_a_video_that_changes_its_size_fails():
    camera = Played(packets("h264", [*video("h264")[:5], *video("h264", size=(32, 32))[:5]])).camera
    with pytest.raises(BadEpisode, match=re.escape("frame 5 is uint8 (32, 32, 3); expected uint8 (48, 64, 3)")):
        np.asarray(camera)


@pytest.mark.parametrize("codec", CODECS)
def test_a_forward_read_takes_each_packet_once_and_only_when_it_is_needed(codec):
    played = Played(packets(codec, video(codec)))
    assert numbers_in(played.camera[[0, 0, 2, 3, 11, 11, 14, 15]]) == [0, 0, 2, 3, 11, 11, 14, 15]
    assert played.fetches == [[0, 1, 2, 3, 10, 11, 12, 13, 14, 15]]
    next(iter(played.camera))
    assert len(played.fetches[-1]) < 5


@pytest.mark.parametrize("pixel_format", ["yuv420p", "yuv422p", "yuv444p", "yuv420p10le"])
@pytest.mark.parametrize("codec", ["h264", "h265"])
def test_video_of_any_sampling_is_cropped_to_its_size(codec, pixel_format):
    camera = Played(packets(codec, video(codec, size=(50, 70), count=3, pix_fmt=pixel_format))).camera
    assert camera.shape == (3, 50, 70, 3) and numbers_in(camera) == [0, 1, 2]


@pytest.mark.parametrize("codec", ["h264", "h265"])
@pytest.mark.parametrize(
    ("matrix", "levels", "stored"),
    [(6, 1, (101, 109, 194)), (1, 1, (89, 116, 194)), (6, 2, (99, 106, 203)), (1, 2, (85, 115, 203))],
    ids=["601", "709", "601 full", "709 full"],
)
def test_a_videos_matrix_and_range_count(codec, matrix, levels, stored):
    frame = av.VideoFrame.from_ndarray(np.uint8(stored).repeat((48, 12, 12))[:, None].repeat(64, 1), "yuv420p")
    frame.colorspace, frame.color_range = matrix, levels
    stream = encoded(codec, [frame], colorspace=matrix, color_range=levels)
    np.testing.assert_allclose(Played(packets(codec, stream)).camera[0][20, 20], (204, 53, 60), atol=3)


@pytest.mark.parametrize("given", ["mono8", "bayer_gbrg8"])
def test_one_channel_that_ffmpeg_image_transport_sends_as_brightness_is_not_green(given):
    expected = np.full((48, 64, 3), (250, 120, 5), np.uint8)[..., : 1 if given == "mono8" else 3]
    cells = expected if given == "mono8" else mosaic(expected, "gbrg")
    frame = av.VideoFrame.from_ndarray(np.pad(cells[..., 0], ((0, 24), (0, 0))), "yuv420p")
    (data,) = encoded("h264", [frame], "qp=0")
    camera = Played([ffmpeg_packet(0, data, f"h264;yuv420p;{given};{given}")]).camera
    np.testing.assert_array_equal(camera[0], expected, strict=True)
