"""The same three takes in every format and form, each with the arrays that were written and no reader of ours."""

import pickle
import tempfile
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import zarr

import robo_datasets as rd
from dummy_data.generate import STILL_STEPS, agilex_episode, jpeg, write_rlds
from tests.support import folders, raw_recorders, replay_buffers
from tests.support.foreign_lerobot import TOP, Foreign, picture_file
from tests.support.helpers import QUICK

STEPS, SIZE, SMALL = 6, (48, 64), (32, 40)
STATE, CAMERA = "observation/state", "observation/image"
VIDEO = "observation.images.image"  # as LeRobot calls it
EPISODE, STEP = 1, 3  # the picture that `Written.file` holds
FORMATS = {}


@dataclass
class Written:
    path: Path
    takes: list  # the arrays of each episode, by their keys in a sample
    file: Path
    inputs: dict = field(default_factory=dict)
    camera: str = CAMERA
    is_lossy: bool = False
    is_copied: bool = False  # into the index

    def open(self, **inputs):
        return rd.open_dataset(self.path, inputs=rd.InputOptions(**self.inputs | inputs))

    def shows(self, found, expected):
        """Lossy pictures of neighbouring steps differ by 5 or more."""
        if (found.shape, found.dtype) != (expected.shape, expected.dtype):
            return False
        errors = np.abs(found.astype(float) - expected).mean(axis=(-3, -2, -1))
        return bool(np.all(errors < 3 if self.is_lossy else errors == 0))


def noise(seed, channels=3, dtype=np.uint8, size=SMALL):
    """Frames in which a byte out of place shows."""
    values = np.random.default_rng(seed).integers(0, 256 if dtype == np.uint8 else 4096, (STEPS, *size, channels))
    return values.astype(dtype)


def smooth(seed):
    """Frames that survive a lossy codec."""
    return np.array([folders.picture(STEPS * seed + step) for step in range(STEPS)])


depths = partial(noise, channels=1, dtype=np.uint16)
float_depths = partial(noise, channels=1, dtype=np.float32)


def takes_of(frames, seed, camera=CAMERA):
    return [
        {
            STATE: np.float32(folders.ramp(STEPS, 3, number)),
            "action": np.float32(folders.ramp(STEPS, 3, number + 5)),
            camera: frames(number + seed),
        }
        for number in range(3)
    ]


def add(name, write, /, **settings):
    """`FORMATS[name](folder, seed)` has other pictures for each seed."""
    FORMATS[name] = lambda folder, seed=0: write(folder, seed, **settings)


def files_of(kind):
    return lambda frames: [picture_file(frame.squeeze(), kind, quality=95) for frame in frames]


def channels_first(frames):
    return frames.transpose(0, 3, 1, 2)


def swapped(frames):
    return frames[..., ::-1]


def rlds(folder, seed, feature, frames=noise, stored=np.asarray, **settings):
    import tensorflow_datasets as tfds

    takes, vector = takes_of(frames, seed), tfds.features.Tensor(shape=(3,), dtype=np.float32)
    first = takes[0][CAMERA] if stored is not channels_first else stored(takes[0][CAMERA])
    top = getattr(tfds.features, feature)(shape=first.shape[1:], dtype=first.dtype.type, **settings)
    steps = tfds.features.Dataset({"observation": {"state": vector, "image": top}, "action": vector})
    examples = [
        {"steps": {"observation": {"state": one[STATE], "image": stored(one[CAMERA])}, "action": one["action"]}}
        for one in takes
    ]
    write_rlds(folder, "mine", {"train": [examples[:2], examples[2:]]}, tfds.features.FeaturesDict({"steps": steps}))
    return Written(folder, takes, min(folder.glob("*.tfrecord-*")), {"fps": 10}, is_lossy=frames is smooth)


add("rlds jpeg", rlds, feature="Image", frames=smooth, stored=files_of("JPEG"), encoding_format="jpeg")
add("rlds png", rlds, feature="Image", encoding_format="png")
add("rlds depth", rlds, feature="Image", frames=depths)
add("rlds float depth", rlds, feature="Image", frames=float_depths)
add("rlds bytes", rlds, feature="Tensor", encoding="bytes")
add("rlds zlib", rlds, feature="Tensor", encoding="zlib")
add("rlds channels first", rlds, feature="Tensor", stored=channels_first, encoding="bytes")
add("rlds numbers", lambda *given: replace(rlds(*given, feature="Tensor"), is_copied=True))


def agilex(folder, seed, frames, stored):
    """Its still opening is trimmed, but for the last step of that."""
    takes, camera, still = [], "observation/cam_high", STILL_STEPS - 1
    for number in range(3):
        content, shown = agilex_episode(number, still + STEPS, (16, 16)), frames(number + seed)
        content["observations/images/cam_high"] = stored(np.concatenate([shown[-still:], shown]))
        folders.write_hdf5(folder / f"episode_{number}.hdf5", content)
        series = {"observation/qpos": content["observations/qpos"][still:], "action": content["action"][still:]}
        takes.append(series | {camera: shown})
    return Written(folder, takes, folder / "episode_1.hdf5", camera=camera, is_lossy=frames is smooth)


add("agilex jpeg", agilex, frames=smooth, stored=lambda frames: np.array(list(map(jpeg, swapped(frames)))))
add("agilex raw", agilex, frames=noise, stored=np.asarray)


def hdf5(
    folder, seed, frames=noise, stored=np.asarray, key="image", attributes=None, profile=None, block=0, **creation
):
    """A list becomes rows of variable length."""
    takes = takes_of(frames, seed, f"observation/{key}")
    folder.mkdir(parents=True, exist_ok=True)
    for number, take in enumerate(takes):
        with h5py.File(folder / f"take_{number}.h5", "w", userblock_size=block) as file:
            file["q"], file["u"], values = take[STATE], take["action"], stored(take[f"observation/{key}"])
            if isinstance(values, list):
                rows = file.create_dataset(key, (len(values),), h5py.vlen_dtype(np.uint8), **creation)
                for step, row in enumerate(values):
                    rows[step] = np.frombuffer(row, np.uint8)
            else:
                file.create_dataset(key, data=values, **creation)
            file[key].attrs.update(attributes or {})
    profile = {"state": "s.q", "action": "s.u", "fps": 10, "bgr_cameras": []} | (profile or {})
    inputs = {"profile": {name: value for name, value in profile.items() if value is not None}}
    return Written(folder, takes, folder / "take_1.h5", inputs, f"observation/{key}", frames is smooth)


def strings(kind):
    return lambda frames: np.array(files_of(kind)(frames))


def padded(kind):
    return lambda frames: strings(kind)(frames).view(np.uint8).reshape(len(frames), -1)


def pixel_rows(frames):
    return frames.reshape(len(frames), -1)


def film(frames):
    with tempfile.TemporaryDirectory() as folder:
        return folders.write_video(Path(folder) / "film.mp4", frames).read_bytes()


def shifted_bits():
    """12 bits at the top of 16, which HDF5 moves down as it reads."""
    kind = h5py.h5t.STD_U16LE.copy()
    kind.set_precision(12)
    kind.set_offset(4)
    return h5py.Datatype(kind)


SIZED, BGR = {"raw_image_size": "32x40"}, {"bgr_cameras": ["image"]}
add("hdf5 contiguous", hdf5)
add("hdf5 chunked", hdf5, chunks=(4, *SMALL, 3))
add("hdf5 tiles", hdf5, chunks=(2, 16, 40, 1))
add("hdf5 gzip", hdf5, chunks=(4, *SMALL, 3), compression="gzip")
add("hdf5 user block", hdf5, block=1024)
add("hdf5 user block, chunked", hdf5, block=512, chunks=(1, *SMALL, 3))
add("hdf5 big-endian", hdf5, frames=depths, key="depth", stored=lambda frames: frames[..., 0].astype(">u2"))
add("hdf5 12 bits", hdf5, frames=depths, key="depth", dtype=shifted_bits())
add("hdf5 float depth", hdf5, frames=float_depths, key="depth")
add("hdf5 channels first", hdf5, stored=channels_first)
add("hdf5 swapped", hdf5, stored=swapped, profile=BGR)
add("hdf5 swapped jpeg", hdf5, frames=smooth, stored=lambda frames: padded("JPEG")(swapped(frames)), profile=BGR)
add("hdf5 padded jpeg", hdf5, frames=smooth, stored=padded("JPEG"))
add("hdf5 padded png, gzip", hdf5, stored=padded("PNG"), compression="gzip")
add("hdf5 fixed strings", hdf5, stored=strings("PNG"), chunks=(4,))
add("hdf5 variable length", hdf5, frames=smooth, stored=files_of("JPEG"))
add(
    "hdf5 tiff",
    hdf5,
    frames=depths,
    key="depth",
    stored=lambda frames: np.array([picture_file(one[..., 0], "TIFF") for one in frames]),
)
add("hdf5 pixel rows", hdf5, stored=pixel_rows, profile=SIZED)
add("hdf5 pixel rows of variable length", hdf5, stored=lambda frames: list(pixel_rows(frames)), profile=SIZED)
add("hdf5 video as bytes", hdf5, frames=smooth, stored=lambda frames: np.frombuffer(film(frames), np.uint8))
add("hdf5 video as a value", hdf5, frames=smooth, stored=lambda frames: np.void(film(frames)))
add("hdf5 video as a row", hdf5, frames=smooth, stored=lambda frames: [film(frames)])
add(
    "hdf5 swapped video",
    hdf5,
    frames=smooth,
    stored=lambda frames: [film(np.ascontiguousarray(swapped(frames)))],
    attributes={"image_format": "BGR"},
    profile={"bgr_cameras": None},
)

ZARR_PROFILE = {"state": "s.q", "action": "s.u", "fps": 10}


def joined(takes, key):
    return np.concatenate([take[key] for take in takes])


def buffer(folder, seed, name="a.zarr", frames=noise, stored=np.asarray, chunk="2.0.0.0", version=2, **creation):
    """Its chunks have 4 steps, so that episodes share some."""
    takes, path = takes_of(frames, seed), folder / name
    data = {"q": joined(takes, STATE), "u": joined(takes, "action"), "image": stored(joined(takes, CAMERA))}
    replay_buffers.write(path, data, [STEPS] * 3, version=version)
    if creation:
        zarr.open_group(path).create_array("data/image", data=data["image"], overwrite=True, **creation)
    file = path if path.is_file() else path / "data/image" / chunk
    return Written(path, takes, file, {"profile": ZARR_PROFILE}, is_lossy=frames is smooth)


def buffer_of_jpegs(folder, seed):
    from imagecodecs.numcodecs import Jpeg, register_codecs

    register_codecs([Jpeg.codec_id], verbose=False)
    return buffer(folder, seed, frames=smooth, chunk="9.0.0.0", chunks=(1, *SIZE, 3), compressors=Jpeg(level=95))


def buffer_beside_videos(folder, seed):
    """The cameras film at three times the rate of the steps."""
    takes = [
        {"action": np.hstack([one["action"]] * 2), "observation/camera_0": one[CAMERA]}
        for one in takes_of(smooth, seed)
    ]
    times = 1.7e9 + np.concatenate([50 * number + np.arange(STEPS) for number in range(3)]) / 10
    data = {"timestamp": times, "action": joined(takes, "action"), "robot_eef_pose": joined(takes, "action") + 1}
    replay_buffers.write(folder / "replay_buffer.zarr", data, [STEPS] * 3)
    for number, take in enumerate(takes):
        filmed = np.zeros((3 * STEPS, *SIZE, 3), np.uint8)
        filmed[::3] = take["observation/camera_0"]
        folders.write_video(folder / f"videos/{number}/0.mp4", filmed, 30)
    return Written(folder, takes, folder / "videos/1/0.mp4", camera="observation/camera_0", is_lossy=True)


add("zarr 2", buffer)
add("zarr 2, plain", buffer, chunks=(4, *SMALL, 3), compressors=None)
add("zarr 2, tiles", buffer, chunks=(4, 16, 40, 3), chunk="2.1.0.0")
add("zarr 3", buffer, version=3, chunk="c/2/0/0/0")
add("zarr shards", buffer, version=3, chunk="c/2/0/0/0", chunks=(1, *SMALL, 3), shards=(4, *SMALL, 3))
add("zarr zip", buffer, name="a.zarr.zip")
add("zarr floats", buffer, stored=lambda frames: np.float32(frames / 255))
add("zarr jpeg", buffer_of_jpegs)
add("zarr beside videos", buffer_beside_videos)


def in_folders(folder, seed, write, frames=noise, profile=None, is_copied=False):
    """`write` takes an episode's folder and its frames, and returns the file that holds the frame `STEP`."""
    takes, files = takes_of(frames, seed), []
    for number, take in enumerate(takes):
        folders.write_array(folder / f"take_{number}/robot.npz", state=take[STATE], action=take["action"])
        files.append(write(folder / f"take_{number}", take[CAMERA]))
    profile = {"state": "s.robot.state", "action": "s.robot.action", "fps": 10, "bgr_cameras": []} | (profile or {})
    return Written(folder, takes, files[EPISODE], {"profile": profile}, is_lossy=frames is smooth, is_copied=is_copied)


def numbered(suffix):
    def write(home, frames):
        return [folders.write_picture(home / f"image/{step}.{suffix}", one) for step, one in enumerate(frames)][STEP]

    return write


def named_by_a_column(home, frames):
    names = [f"images/{7 * step % 11}.png" for step in range(STEPS)]
    folders.write_table(home / "log.csv", ["image"], [[name] for name in names])
    return [folders.write_picture(home / name, one) for name, one in zip(names, frames, strict=True)][STEP]


def npy(stored=np.asarray):
    return lambda home, frames: folders.write_array(home / "image.npy", image=stored(frames))


def npz(save):
    def write(home, frames):
        save(home / "seen.npz", before=np.arange(STEPS), image=frames)
        return home / "seen.npz"

    return write


def a_file_a_step(suffix):
    def write(home, frames):
        for step, frame in enumerate(frames):
            path = home / f"seen/{step}.{suffix}"
            folders.write(path, pickle.dumps({"image": frame})) if suffix == "pkl" else folders.write_array(
                path, image=frame
            )
        return home / f"seen/{STEP}.{suffix}"

    return write


def joined_by_time(folder, seed):
    """The joints come at twice the rate of the pictures, and begin earlier."""
    takes = takes_of(smooth, seed)
    for number, take in enumerate(takes):
        home, rows = folder / f"take_{number}", np.zeros((2 * STEPS + 4, 7))
        rows[:, 0] = folders.EPOCH + np.arange(len(rows)) / 20
        rows[2:-2:2, 1:] = np.hstack([take[STATE], take["action"]])
        folders.write_table(home / "log.csv", ["t", *"abcdef"], rows.tolist())
        folders.write_table(home / "frames.csv", ["t"], rows[2:-2:2, :1].tolist())
        folders.write_video(home / "image.mp4", take[CAMERA], fps=60)
    profile = {"state": "s.log[a,b,c]", "action": "s.log[d,e,f]", "time": {"log": "s.log[t]", "image": "s.frames[t]"}}
    return Written(folder, takes, folder / "take_1/image.mp4", {"profile": profile}, is_lossy=True)


def raw_droid(folder, seed):
    takes, camera = [], raw_recorders.DROID_CAMERAS[2]
    for number in range(3):
        home, shown = raw_recorders.write_droid(folder, number, steps=STEPS), smooth(number + seed)
        beside = np.concatenate([shown, *[np.zeros_like(shown)] * 3], axis=2)  # the right half is the right eye's
        folders.write_video(home / f"recordings/MP4/230266{number:02}.mp4", beside, 60)
        series = raw_recorders.droid_series(STEPS, number)
        action = np.column_stack([series["action/joint_position"], series["action/gripper_position"]])
        takes.append({"action": action, camera: beside[:, :, : 2 * SIZE[1]]})
    file = folder / raw_recorders.droid_name(1) / "recordings/MP4/23026601.mp4"
    return Written(folder, takes, file, camera=camera, is_lossy=True)


def raw_bridge(folder, seed):
    """Its last observation has no action."""
    takes, camera = [], "observation/images0"
    for number in range(3):
        home, shown = raw_recorders.write_bridge(folder, number, rows=STEPS + 1), smooth(number + seed)
        for step, frame in enumerate(shown):
            folders.write_picture(home / f"images0/im_{step}.jpg", frame)
        takes.append({STATE: folders.ramp(STEPS, 7, number), "action": folders.ramp(STEPS, 7, 5), camera: shown})
    return Written(folder, takes, home.with_name("traj1") / f"images0/im_{STEP}.jpg", camera=camera, is_lossy=True)


IN_SEEN = {"cameras": {"image": "seen/image"}}
add("folder jpeg", in_folders, write=numbered("jpg"), frames=smooth)
add("folder png", in_folders, write=numbered("png"))
add("folder bmp", in_folders, write=numbered("bmp"))
add("folder named by a column", in_folders, write=named_by_a_column, profile={"cameras": {"image": "log/image"}})
add("folder npy", in_folders, write=npy())
add(
    "folder npy, big-endian",
    in_folders,
    write=npy(lambda frames: frames.astype(">u2")),
    frames=depths,
    profile={"cameras": ["image"]},
)
add("folder npy, by columns", in_folders, write=npy(np.asfortranarray), is_copied=True)
add("folder npy of pngs", in_folders, write=npy(strings("PNG")))
add("folder npz", in_folders, write=npz(np.savez), profile=IN_SEEN)
add("folder npz, compressed", in_folders, write=npz(np.savez_compressed), profile=IN_SEEN, is_copied=True)
add(
    "folder hdf5",
    in_folders,
    write=lambda home, frames: folders.write_hdf5(home / "seen.h5", {"image": frames}),
    profile=IN_SEEN,
)
add("folder pickle a step", in_folders, write=a_file_a_step("pkl"), profile=IN_SEEN, is_copied=True)
add("folder npy a step", in_folders, write=a_file_a_step("npy"), profile={"cameras": {"image": "seen"}}, is_copied=True)
add(
    "folder video",
    in_folders,
    write=lambda home, frames: folders.write_video(home / "image.mp4", frames),
    frames=smooth,
)
add("folder joined by time", joined_by_time)
add("raw droid", raw_droid)
add("raw bridge", raw_bridge)


def foreign(version):
    source = Foreign(version)
    source.features[VIDEO], source.videos[VIDEO] = source.features.pop(TOP), source.videos.pop(TOP)
    return source


def lerobot(folder, seed, version="v3.0", frames=smooth, form=None, feature=None, shown=np.asarray, rows=range(STEPS)):
    """`rows` are those that its tables keep, so that their timestamps have gaps."""
    source = foreign(version)
    source.videos[VIDEO], source.video_forms[VIDEO] = [frames(number + seed) for number in range(3)], form
    source.features[VIDEO] |= {"shape": [*source.videos[VIDEO][0].shape[1:3], 3]} | (feature or {})
    source.keep_rows(list(rows)).write(folder)
    takes = []
    for ids, film in zip(source.steps, source.videos[VIDEO], strict=True):
        state = np.float32([ids, ids]).T[rows]
        takes.append({STATE: state, "action": state, CAMERA: shown(film[rows])})
    videos = sorted(folder.rglob("*.mp4"))
    return Written(folder, takes, videos[EPISODE % len(videos)], is_lossy=frames is smooth)


def lerobot_of_images(folder, seed, version):
    source, takes = foreign(version), takes_of(noise, seed)
    del source.videos[VIDEO]
    source.add_pictures(VIDEO, (*SMALL, 3), lambda step: picture_file(joined(takes, CAMERA)[step]))
    for key, name in ((STATE, "observation.state"), ("action", "action")):
        feature = {"dtype": "float32", "shape": [3]}
        source.add(name, feature, lambda step, key=key: joined(takes, key)[step].tolist(), pa.list_(pa.float32()))
    tables = sorted(source.write(folder).glob("data/*/*.parquet"))
    return Written(folder, takes, tables[EPISODE % len(tables)], is_copied=True)


def exported(folder, seed, **options):
    written = (
        FORMATS["folder png"](folder / "raw", seed)
        if options.get("images")
        else FORMATS["folder jpeg"](folder / "raw", seed)
    )
    rd.export_lerobot(written.open(), folder / "out", options=rd.LeRobotOptions(**options), run=QUICK)
    file = min(folder.glob("out/data/*/*.parquet" if options.get("images") else "out/videos/*/*/*.mp4"))
    return replace(written, path=folder / "out", file=file, inputs={}, is_copied=bool(options.get("images")))


LOSSLESS = {"x265-params": "lossless=1:keyint=4:log-level=0:pools=none"}
MILLIMETRES = {"video.depth_min": 1.0, "video.depth_max": 5.095, "video.shift": 0.0, "video.use_log": False}
add("lerobot 3.0", lerobot)
add("lerobot 2.1", lerobot, version="v2.1")
add("lerobot b-frames", lerobot, form=("libx264", "rgb24", "yuv420p", {"g": "8", "crf": "5", "b_strategy": "0"}))
add("lerobot av1", lerobot, form=("libsvtav1", "rgb24", "yuv420p", {"g": "2", "crf": "2", "preset": "8"}))
add("lerobot irregular", lerobot, rows=[0, 1, 2, 3, 5])
add(
    "lerobot depth video",
    lerobot,
    frames=lambda seed: depths(seed, size=SIZE)[..., 0],
    form=("libx265", "gray12le", "gray12le", LOSSLESS),
    feature={"shape": [*SIZE, 1], "info": {"is_depth_map": True} | MILLIMETRES},
    shown=lambda codes: 1000 + codes[..., None],
)
add(
    "lerobot grey video",
    lerobot,
    version="v2.1",
    frames=lambda seed: noise(seed, 1, size=SIZE).repeat(3, axis=3),
    form=("libx264rgb", "rgb24", "rgb24", {"qp": "0"}),
    feature={"video_info": {"video.is_depth_map": True}},
    shown=lambda frames: frames[..., :1],
)
add("lerobot 3.0 images", lerobot_of_images, version="v3.0")
add("lerobot 2.1 images", lerobot_of_images, version="v2.1")
add("lerobot exported", exported)
add("lerobot exported images", exported, images=True)


def built(folder, seed):
    written = FORMATS["folder jpeg"](folder / "raw", seed)
    summary = rd.build(written.open(), data_dir=folder, options=rd.BuildOptions(name="mine"), run=QUICK)
    return replace(written, path=summary.folder, file=min(summary.folder.glob("*.tfrecord-*")), inputs={})


add("rlds built", built)


def assert_sample(written, sample, horizon=None, history=None, takes=None):
    """That it has the rows and pictures that were written at its own episode and step."""
    take, step = (takes or written.takes)[sample["episode"]], sample["step"]
    last = len(take["action"]) - 1
    ahead = [min(step + row, last) for row in range(horizon)] if horizon else step
    behind = [max(step - row, 0) for row in reversed(range(history))] if history else step
    for key, values in take.items():
        if values.ndim == 4:
            assert written.shows(sample[key], values[behind]), (key, sample["episode"], step)
        else:
            np.testing.assert_allclose(sample[key], values[ahead if key == "action" else behind], rtol=1e-6)
    if horizon:
        assert sample["action_is_pad"].tolist() == [step + row > last for row in range(horizon)]
    if history:
        assert sample["observation_is_pad"].tolist() == [step < row for row in reversed(range(history))]


def samples_in(batches):
    for batch in batches:
        yield from ({key: values[row] for key, values in batch.items()} for row in range(len(batch["step"])))


def assert_epoch(written, samples, found, takes=None):
    """That every step of the episodes is among those found, once, and as it was written."""
    takes, places = takes or written.takes, []
    for sample in found:
        assert_sample(written, sample, samples.horizon, samples.history, takes)
        places.append((sample["episode"], sample["step"]))
    assert sorted(places) == [
        (number, step) for number, take in enumerate(takes) for step in range(len(take["action"]))
    ]


def at_random(samples):
    return (samples[number] for number in np.random.default_rng(0).permutation(len(samples)))
