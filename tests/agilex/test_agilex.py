"""AgileX and ALOHA files, as recorders write them and as they break."""

import io
import json
import os

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

import robo_datasets as rd
from dummy_data.generate import AGILEX_CAMERAS, SIDECAR, agilex_episode, film, jpeg, write_hdf5
from robo_datasets.errors import Filtered
from robo_datasets.transforms.motion import last_still_step
from tests.support.helpers import EXPORTS, QUICK, LeRobot, counts, files, is_red, load, picture, psnr, records, tensors

HIGH = "observations/images/cam_high"
FRAMES = film(0, 0, 14, (48, 64))
SWAPPED = [jpeg(frame[..., ::-1]) for frame in FRAMES]


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "recordings"


def build(folder, **inputs):
    return rd.build("agilex", folder, data_dir=folder.parent / "data", inputs=rd.InputOptions(**inputs), run=QUICK)


def one_episode(folder, changes, **inputs):
    write_hdf5(folder / "episode_0.hdf5", agilex_episode(0) | changes)
    summary = build(folder, **inputs)
    (episode,) = load(summary.folder)
    return episode, summary


@given(
    arrays(np.float32, st.tuples(st.integers(1, 12), st.integers(1, 3)), elements=st.sampled_from([0, 0.25, 0.5, 1]))
)
def test_trim_keeps_one_still_step(qpos):
    moving = [
        step for step, pose in enumerate(qpos) if any(abs(a - b) > 0.25 for a, b in zip(pose, qpos[0], strict=True))
    ]
    if moving:
        assert last_still_step(qpos, 0.25) == moving[0] - 1
    else:
        with pytest.raises(Filtered, match="no motion"):
            last_still_step(qpos, 0.25)


def test_built_episode_is_the_trimmed_recording_in_true_colour(built):
    episode, source = load(built / "agilex_rdt/default/1.0.0")[2], agilex_episode(0)
    assert episode["episode_metadata/file_path"] == b"roll_ball/episode_2.hdf5"
    assert episode["episode_metadata/steps_trimmed"] == 3
    for key in ("action", "base_action", "observations/qpos", "observations/qvel", "observations/effort"):
        np.testing.assert_array_equal(episode[f"steps/{key.replace('observations', 'observation')}"], source[key][3:])
    for camera in AGILEX_CAMERAS:
        frames = episode[f"steps/observation/{camera}"]
        assert is_red(frames)
        for frame, stored in zip(frames, source[f"observations/images/{camera}"][3:], strict=True):
            assert psnr(frame, picture(stored)[..., ::-1]) >= 40
    assert set(episode["steps/language_instruction"]) == {b"Roll ball 0 to the right."}
    assert list(episode["episode_metadata/simplified_instruction"]) == [b"Roll the ball."]
    assert len(episode["episode_metadata/expanded_instruction"]) == 2
    assert list(episode["steps/is_first"]) == [True] + [False] * 10
    for key in ("is_last", "is_terminal", "reward"):
        assert list(episode[f"steps/{key}"]) == [0] * 10 + [1]


def test_threshold_moves_the_trim(folder):
    qpos = np.zeros((14, 14), np.float32)
    qpos[5:, 0], qpos[9:, 13] = 0.05, -0.2
    episode, _ = one_episode(folder, {"observations/qpos": qpos}, motion_threshold=0.1)
    assert (episode["episode_metadata/steps_trimmed"], len(episode["steps/action"])) == (8, 6)


def padded_rows(pictures):
    width = max(map(len, pictures)) + 7
    return np.array([np.frombuffer(data.ljust(width, b"\0"), np.uint8) for data in pictures])


def variable_rows(pictures):
    rows = np.empty(len(pictures), h5py.vlen_dtype(np.uint8))
    rows[:] = [np.frombuffer(data, np.uint8) for data in pictures]
    return rows


@pytest.mark.parametrize("storage", [padded_rows, variable_rows, np.array, lambda _: FRAMES])
def test_every_frame_storage_gives_true_colour_and_swapped_jpegs_for_rdt(storage, folder, out):
    episode, summary = one_episode(folder, {HIGH: storage(SWAPPED)})
    is_raw = storage(SWAPPED).ndim == 4
    expected = FRAMES if is_raw else [picture(data)[..., ::-1] for data in SWAPPED]
    assert psnr(episode["steps/observation/cam_high"], expected[3:]) >= 40
    assert summary.warnings == ({"cam_high compressed to JPEG": 1} if is_raw else {})

    rd.export_tfrecord(folder, out, run=QUICK)
    exported = tensors(records(out / "episode_0.tfrecord"), "cam_high", "string")
    assert is_red([picture(data)[..., ::-1] for data in exported])
    assert is_raw or exported == SWAPPED[3:]


def test_compressed_chunks_of_raw_frames(folder):
    with h5py.File(write_hdf5(folder / "a.hdf5", agilex_episode(0) | {HIGH: None}), "a") as file:
        file.create_dataset(HIGH, data=FRAMES, chunks=(4, 24, 32, 3), compression="gzip")
    assert psnr(load(build(folder).folder)[0]["steps/observation/cam_high"], FRAMES[3:]) >= 40


def test_true_colour_jpegs_are_copied(folder):
    import tensorflow_datasets as tfds

    pictures = [jpeg(frame) for frame in FRAMES]
    _, summary = one_episode(folder, {HIGH: padded_rows(pictures)}, jpeg_order="rgb")
    decoders = {"steps": {"observation": {"cam_high": tfds.decode.SkipDecoding()}}}
    assert list(load(summary.folder, decoders=decoders)[0]["steps/observation/cam_high"]) == pictures[3:]


def test_noise_is_still_stored_at_40_decibels(folder):
    frames = FRAMES.copy()
    frames[8:] = np.random.default_rng(0).integers(0, 256, frames[8:].shape)
    episode, summary = one_episode(folder, {HIGH: frames})
    assert summary.warnings == {"cam_high stored as PNG: it is too noisy for JPEG at 40 dB": 1}
    assert min(map(psnr, episode["steps/observation/cam_high"], frames[3:])) >= 40


def png(pixels):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG")
    return buffer.getvalue()


@pytest.mark.cases(1)
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("encoded", [False, True])
def test_depth_is_lossless(dtype, encoded, folder, out):
    depth = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (14, 12, 16)).astype(dtype)
    stored = np.array(list(map(png, depth))) if encoded else depth
    episode, _ = one_episode(folder, {"observations/images_depth/cam_high": stored})
    np.testing.assert_array_equal(episode["steps/observation/cam_high_depth"], depth[3:, ..., None], strict=True)
    rd.export_lerobot(folder, out, run=QUICK)
    np.testing.assert_array_equal(LeRobot(out).frames("observation.depth.cam_high_depth", 0), depth[3:])
    assert rd.export_tfrecord(folder, out.with_name("rdt"), run=QUICK).warnings["cam_high_depth left out"] == 1


def test_other_cameras_joints_and_float64(folder, out):
    source = agilex_episode(0, joints=7)
    action = source["action"].astype(float) + 1e-12
    content = {"action": action, "observations/qpos": source["observations/qpos"].astype(">f8")}
    write_hdf5(folder / "sim.H5", content | {"observations/images/top": FRAMES})
    summary = build(folder)
    (episode,) = load(summary.folder)
    assert {key for key in episode if "observation" in key} == {"steps/observation/qpos", "steps/observation/top"}
    np.testing.assert_array_equal(episode["steps/action"], action[3:].astype(np.float32), strict=True)
    assert summary.warnings["float64 values rounded to float32"] == 1

    summary = rd.export_tfrecord(folder, out, run=QUICK)
    steps = records(out / "sim.tfrecord")
    assert steps[0].keys() == {"action", "base_action", "qpos", "qvel", "top", "instruction", "terminate_episode"}
    np.testing.assert_array_equal(tensors(steps, "qvel", "float32"), np.zeros((11, 7)))
    np.testing.assert_array_equal(tensors(steps, "base_action", "float32"), np.zeros((11, 2)))
    assert summary.warnings == {
        "no task: --default-task gives one, and --require-language leaves such episodes out": 1,
        "base_action filled with zeros": 1,
        "qvel filled with zeros": 1,
        "float64 values rounded to float32": 1,
        "top compressed to JPEG": 1,
        "RDT's reader needs cam_high, cam_left_wrist and cam_right_wrist at 480x640": 1,
        "RDT's reader needs 14 joints": 1,
    }


def test_series_that_some_files_lack_are_filled_counted_and_left_out_of_the_statistics(folder):
    write_hdf5(folder / "a.hdf5", agilex_episode(0) | {"base_action": None, "observations/effort": None, "reward": [1]})
    write_hdf5(folder / "b.hdf5", agilex_episode(1))
    summary = build(folder)
    lacking, whole = load(summary.folder)
    assert summary.warnings == {"base_action filled with zeros": 1, "effort filled with zeros": 1, "reward left out": 1}
    assert list(lacking["episode_metadata/filled"]) == [b"base_action", b"observation/effort"]
    assert not lacking["steps/base_action"].any() and len(whole["episode_metadata/filled"]) == 0
    statistics = json.loads((summary.folder / "metadata.json").read_text())["statistics"]["train"]
    assert (statistics["base_action"]["count"], statistics["action"]["count"]) == ([11], [22])


TEXT = "把球滚到右边, s'il vous plaît"


@pytest.mark.parametrize(
    "stored",
    [
        TEXT,
        TEXT.encode(),
        np.bytes_(TEXT.encode()),
        np.array(TEXT.encode(), "S200"),
        np.array([TEXT.encode()]),
        np.array([TEXT] * 14, h5py.string_dtype()),
        np.frombuffer(TEXT.encode(), np.uint8),
        np.void(TEXT.encode()),
    ],
)
def test_each_way_to_store_a_string(stored, folder, out):
    write_hdf5(folder / "a.hdf5", agilex_episode(0) | {"instruction": stored})
    rd.export_tfrecord(folder, out, run=QUICK)
    assert records(out / "a.tfrecord")[0]["instruction"] == [TEXT.encode()]


@pytest.mark.cases(1)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_sidecar_as_people_save_it_stands_in_for_the_instruction(encoding, folder, out):
    texts = {"instruction": [TEXT], "simplified_instruction": "Roll it."}
    folder.mkdir()
    text = json.dumps(texts, indent=1, ensure_ascii=False).replace("\n", "\r\n")
    (folder / "expanded_instruction.json").write_bytes(text.encode(encoding))
    episode, summary = one_episode(folder, {"instruction": None}, require_language=True)
    assert episode["steps/language_instruction"][0].decode() == TEXT
    assert list(episode["episode_metadata/simplified_instruction"]) == [b"Roll it."]
    assert summary.warnings == {"instruction taken from the sidecar": 1}
    rd.export_tfrecord(folder, out, run=QUICK)
    assert (out / SIDECAR).read_bytes() == text.encode()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"instruction": "a",', "is not valid JSON"),
        ('["a"]', "holds a list; expected a JSON object"),
        ('{"instruction": 5}', "has 5 under 'instruction'"),
        ('{"task": "a"}', "has none of the keys"),
        ('{"instruction": "a", "instruction": "b"}', "gives 'instruction' twice"),
        ("[" * 100_000, "is nested too deeply"),
    ],
    ids=range(6),
)
def test_broken_sidecar_is_named(text, cause, raw, out):
    (raw / "agilex/roll_ball" / SIDECAR).write_text(text)
    summary = rd.export_tfrecord(raw / "agilex", out, run=QUICK)
    assert counts(summary) == (1, 0, 1, 2)
    assert f"its instruction file roll_ball/{SIDECAR} {cause}" in summary.failed[0].reason


def test_unlabelled_episodes_are_kept_unless_language_is_required(folder):
    write_hdf5(folder / "a.hdf5", agilex_episode(0) | {"instruction": " "})
    write_hdf5(folder / "b.hdf5", agilex_episode(1))
    assert build(folder, require_language=True).filtered == {"no language": 1}
    assert rd.export_video(folder, folder.with_name("out"), run=QUICK).written == 2


def test_natural_order_odd_names_links_and_litter(folder, tmp_path, out):
    names = ["a b/episode_2.hdf5", "a b/episode_10.HDF5", "linked/episode_1.h5", "任务 [1]/$(x);'.hdf5"]
    for seed, name in enumerate(names):
        write_hdf5((tmp_path if "linked" in name else folder) / name, agilex_episode(seed, steps=6))
    (folder / "linked").symlink_to(tmp_path / "linked")
    (folder / "a b/circle").symlink_to(folder)
    for litter in ("a b/._episode_2.hdf5", ".DS_Store", "__MACOSX/episode_0.hdf5", ".trash/episode_0.hdf5"):
        (folder / litter).parent.mkdir(exist_ok=True)
        (folder / litter).write_text("litter")
    assert counts(rd.export_lerobot(folder, out, run=QUICK)) == (4, 0, 0, 0)
    assert [episode["source_path"] for episode in LeRobot(out).episodes] == names


def test_a_name_that_is_not_unicode(folder, out):
    name = os.fsdecode(b"caf\xe9")
    write_hdf5(folder / f"{name}.hdf5", agilex_episode(0))
    build(folder)
    rd.export_tfrecord("agilex_rdt", out, data_dir=folder.parent / "data", run=QUICK)
    assert list(files(out)) == [f"{name}.tfrecord"]


def test_two_recordings_for_one_output_are_refused(folder, out):
    for name in ("a.h5", "a.hdf5"):
        write_hdf5(folder / name, agilex_episode(0))
    with pytest.raises(rd.ConversionError, match=r"a\.h5 and a\.hdf5 would both be written to a\.tfrecord"):
        rd.export_tfrecord(folder, out, run=QUICK)


@pytest.mark.cases(1)
@pytest.mark.parametrize(
    ("odd", "message", "way_out"),
    [
        (
            agilex_episode(0, size=(24, 32)),
            r"cam_high is 24x32x3 uint8 where most episodes have 48x64x3",
            {"resize": "48x64"},
        ),
        (
            agilex_episode(0) | {"observations/images/cam_low": FRAMES},
            "has cam_low, unlike most",
            {"cameras": AGILEX_CAMERAS},
        ),
        (
            agilex_episode(0) | {HIGH: None},
            "lacks cam_high, unlike most",
            {"cameras": "cam_left_wrist,cam_right_wrist"},
        ),
    ],
)
def test_an_odd_first_file_fails_alone_and_the_way_out_works(odd, message, way_out, folder, out):
    for seed, content in enumerate([odd, agilex_episode(1), agilex_episode(2)]):
        write_hdf5(folder / f"episode_{seed}.hdf5", content)
    summary = build(folder)
    assert counts(summary) == (2, 0, 0, 1)
    assert summary.failed[0].source == "episode_0.hdf5"
    assert message in summary.failed[0].reason and f"--{next(iter(way_out))}" in summary.failed[0].reason
    assert counts(rd.export_lerobot(folder, out, inputs=rd.InputOptions(**way_out), run=QUICK)) == (3, 0, 0, 0)
    assert is_red(LeRobot(out).frames("observation.images.cam_left_wrist", 0))


def with_value(key, step, value):
    series = agilex_episode(0)[key].copy()
    series[step, 1] = value
    return {key: series}


def with_frame(step, data):
    return {HIGH: np.array([*SWAPPED[:step], data, *SWAPPED[step + 1 :]])}


def huge_jpeg():
    at = SWAPPED[0].index(b"\xff\xc0") + 5
    return SWAPPED[0][:at] + (60000).to_bytes(2) * 2 + SWAPPED[0][at + 4 :]


BROKEN = {
    "has no action; expected the AgileX/ALOHA layout": {"action": None},
    "observations/qvel has 9 steps; expected 14, as in action": {"observations/qvel": np.zeros((9, 14))},
    f"{HIGH} has 6 steps; expected 14": {HIGH: np.array(SWAPPED[:6])},
    "observations/qpos holds NaN at step 0": with_value("observations/qpos", 0, np.nan),
    "action holds an infinite value at step 11": with_value("action", 11, np.inf),
    "action is float32 of shape (14,); expected numbers of shape (steps, dimensions)": {
        "action": np.zeros(14, np.float32)
    },
    f"{HIGH}: frame 7 is not a JPEG (it starts with b'junk')": with_frame(7, b"junk" * 100),
    f"{HIGH}: frame 0 is not a JPEG": with_frame(0, b""),
    f"{HIGH}: frame 13 is a JPEG that is cut short": with_frame(13, SWAPPED[13][:-200]),
    f"{HIGH}: frame 5 is a JPEG with a broken header": with_frame(5, b"\xff\xd8" + b"junk" * 50 + b"\xff\xd9"),
    f"{HIGH}: frame 6 is 24x64 uint8; expected 48x64": with_frame(6, jpeg(FRAMES[0][:24])),
    f"{HIGH} has 60000x60000 frames; expected 1 to": with_frame(0, huge_jpeg()),
    f"{HIGH} is float32 of shape (14, 48, 64, 3); expected": {HIGH: FRAMES.astype(np.float32)},
    "instruction is np.int64(5); expected text": {"instruction": 5},
    "expected UTF-8 text": {"instruction": np.bytes_(b"caf\xe9")},
    "action links to another file, other.h5": {"action": h5py.ExternalLink("other.h5", "action")},
    "action links to /outside/action": {
        "action": h5py.SoftLink("/outside/action"),
        "outside": h5py.ExternalLink("other.h5", "/"),
    },
    "nested more than 32 groups deep": {"g/" * 40 + "x": 1},
}


@pytest.mark.cases(1)
@pytest.mark.parametrize("job", ["build", *EXPORTS])
def test_broken_files_are_named_and_the_rest_convert(job, folder, out):
    for index, changes in enumerate(BROKEN.values()):
        write_hdf5(folder / f"bad_{index}.hdf5", agilex_episode(0) | changes)
    whole = write_hdf5(folder / "other.h5", agilex_episode(1)).read_bytes()
    (folder / "cut.hdf5").write_bytes(whole[: len(whole) // 2])
    (folder / "dangling.hdf5").symlink_to("nowhere")
    (folder / "empty.hdf5").touch()
    causes = [*BROKEN, "truncated file", "cannot be read (No such file", "is not a readable HDF5 file"]
    summary = build(folder) if job == "build" else EXPORTS[job](folder, out, run=QUICK)
    assert counts(summary) == (1, 0, 0, len(causes))
    for failure, cause in zip(summary.failed, causes, strict=True):
        assert cause in failure.reason
    assert not [name for name in files(summary.folder) if "bad" in name]


def test_data_in_other_files_and_huge_series_are_refused_unread(folder, out):
    write_hdf5(folder / "good.hdf5", agilex_episode(0))
    (folder / "secret").write_bytes(bytes(14 * 14 * 4))
    for name, keywords in (
        ("a", {"shape": (14, 14), "external": [(str(folder / "secret"), 0, 14 * 14 * 4)]}),
        ("b", {"shape": (10**12, 14), "chunks": (100, 14)}),
    ):
        with h5py.File(write_hdf5(folder / f"{name}.hdf5", agilex_episode(0) | {"action": None}), "a") as file:
            file.create_dataset("action", dtype="f4", **keywords)
    external, huge = rd.export_tfrecord(folder, out, run=QUICK).failed
    assert "action keeps its data in other files" in external.reason
    assert "action would take 56000000000000 bytes in memory; the limit is" in huge.reason


def test_damage_inside_a_jpeg_is_found_wherever_it_is_decoded(folder, out):
    write_hdf5(folder / "good.hdf5", agilex_episode(1))
    write_hdf5(folder / "bad.hdf5", agilex_episode(0) | with_frame(9, SWAPPED[9][:-300] + b"\xff\xd9"))
    as_yuv = rd.export_video(folder, out, inputs=rd.InputOptions(jpeg_order="rgb"), run=QUICK)
    for summary in (build(folder), as_yuv):
        assert [f"{HIGH}: frame 9 is a damaged JPEG" in failure.reason for failure in summary.failed] == [True]


def test_an_episode_too_large_for_a_record_says_the_way_out(folder, monkeypatch):
    monkeypatch.setattr("robo_datasets.rlds.records.MAX_RECORD_BYTES", 150_000)
    write_hdf5(folder / "long.hdf5", agilex_episode(0, steps=60))
    write_hdf5(folder / "short.hdf5", agilex_episode(0, steps=6))
    (failure,) = build(folder).failed
    assert failure.source == "long.hdf5" and "--resize or --cameras" in failure.reason
