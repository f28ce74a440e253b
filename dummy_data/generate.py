"""Writes the small, seeded recordings in this folder. The tests use its functions as factories.

    python dummy_data/generate.py [FOLDER]

Every picture has a pure red square in its top left corner, which shows swapped colours at a glance,
a background that tells the cameras apart, and a ball whose place tells the step.
"""

import io
import json
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from PIL import Image, ImageDraw

Size = tuple[int, int]

AGILEX_CAMERAS = ("cam_high", "cam_left_wrist", "cam_right_wrist")
DROID_CAMERAS = ("exterior_image_1_left", "exterior_image_2_left", "wrist_image_left")
SIDECAR = "expanded_instruction_gpt-4-turbo.json"
STILL_STEPS = 4  # an AgileX arm first moves at this step
_BACKGROUNDS = ((60, 110, 170), (70, 160, 90), (170, 150, 70), (140, 90, 160))


def film(seed: int, camera: int, steps: int, size: Size) -> np.ndarray:
    """RGB frames."""
    height, width = size
    shade = np.linspace(-25, 25, width)[None, :, None] + np.zeros((height, 1, 1))
    background = (shade + _BACKGROUNDS[camera % 4] + 6 * (seed % 5)).astype(np.uint8)
    frames = []
    for step in range(steps):
        picture = Image.fromarray(background)
        draw = ImageDraw.Draw(picture)
        x, y, radius = width * ((0.1 + 0.06 * step + 0.13 * seed) % 1), height * 0.7, height / 7
        draw.ellipse((x - radius, y - radius, x + radius, y + radius), fill=(235, 235, 225))
        draw.rectangle((0, 0, 15, 15), fill=(255, 0, 0))
        frames.append(np.asarray(picture))
    return np.array(frames)


def jpeg(pixels: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=95)
    return buffer.getvalue()


def _walk(rng: np.random.Generator, steps: int, width: int) -> np.ndarray:
    return np.cumsum(rng.normal(0, 0.05, (steps, width)), axis=0)


def agilex_episode(seed: int, steps: int = 14, size: Size = (48, 64), joints: int = 14) -> dict[str, Any]:
    """An HDF5 file's content, by key. Red and blue are swapped in the JPEGs, as recorders leave them."""
    rng = np.random.default_rng(seed)
    qpos = (_walk(rng, steps, joints) + 0.5).astype(np.float32)
    qpos[:STILL_STEPS] = 0
    content = {
        "action": np.roll(qpos, -1, axis=0),
        "base_action": _walk(rng, steps, 2).astype(np.float32),
        "instruction": f"Roll ball {seed} to the right.",
        "observations/qpos": qpos,
        "observations/qvel": _walk(rng, steps, joints).astype(np.float32),
        "observations/effort": _walk(rng, steps, joints).astype(np.float32),
    }
    for index, camera in enumerate(AGILEX_CAMERAS):
        frames = film(seed, index, steps, size)
        content[f"observations/images/{camera}"] = np.array([jpeg(frame[..., ::-1]) for frame in frames])
    return content


def write_hdf5(path: Path, content: Mapping[str, Any]) -> Path:
    """Keys whose value is None are left out."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        for key, value in content.items():
            if value is not None:
                file[key] = value
    return path


def write_agilex(folder: Path) -> None:
    """Three episodes that move, and one that never does."""
    for seed, name in enumerate(("roll_ball/episode_2", "roll_ball/episode_10", "push_ball/episode_0")):
        write_hdf5(folder / f"{name}.hdf5", agilex_episode(seed, steps=14 + seed))
    still = agilex_episode(3, steps=6) | {"observations/qpos": np.zeros((6, 14), np.float32)}
    write_hdf5(folder / "push_ball/episode_1.hdf5", still)
    for task, name in (("roll_ball", SIDECAR), ("push_ball", "expanded_instruction.json")):
        verb = task.partition("_")[0].title()
        texts = {
            "instruction": f"{verb} the ball to the right.",
            "simplified_instruction": [f"{verb} the ball."],
            "expanded_instruction": [f"{verb} the white ball across the table.", "Move it until it reaches the edge."],
        }
        (folder / task / name).write_text(json.dumps(texts, indent=2) + "\n")


def bridge_trajectory(seed: int, steps: int = 6, size: Size = (32, 32), language: Any = None) -> dict[str, Any]:
    rng = np.random.default_rng(seed)
    states, joints = _walk(rng, steps + 1, 7), _walk(rng, steps + 1, 6)
    observations = [
        {
            "images0": frame,
            "state": state,
            "qpos": qpos,
            "eef_transform": np.eye(4) + state[0],
            "time_stamp": 0.2 * step,
        }
        for step, (frame, state, qpos) in enumerate(zip(film(seed, 0, steps + 1, size), states, joints, strict=True))
    ]
    return {
        "observations": observations[:-1],
        "next_observations": observations[1:],
        "actions": list(np.diff(states, axis=0)),
        "terminals": [np.float64(0)] * steps,
        "language": ["", f"put ball {seed} in the pot", "move the ball"] if language is None else language,
    }


def write_npy(path: Path, trajectories: Sequence[Any]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, np.array(trajectories))
    return path


def write_bridge(folder: Path) -> None:
    """Four trajectories in `train`, one of them unlabelled, and one in `val`."""
    first, second = folder / "lab/kitchen/put_ball/00", folder / "lab/kitchen/put_ball/01"
    write_npy(
        first / "train/out.npy", [bridge_trajectory(0), bridge_trajectory(1, 7, language=[""]), bridge_trajectory(2, 5)]
    )
    write_npy(first / "val/out.npy", [bridge_trajectory(3)])
    write_npy(second / "train/out.npy", [bridge_trajectory(4)])
    write_npy(second / "val/out.npy", [])


def droid_episode(
    seed: int, steps: int = 10, size: Size = (36, 64), outcome: str = "success", captions: Sequence[str] | None = None
) -> dict[str, Any]:
    """A TFDS example, with its steps as columns."""
    rng = np.random.default_rng(seed)
    widths = {"cartesian": 6, "joint": 7, "gripper": 1}
    first, second, third = (f"Roll ball {seed}", "", f"Move ball {seed}") if captions is None else captions
    is_last = np.arange(steps) == steps - 1

    def vectors(quantity: str) -> dict[str, Any]:
        return {f"{part}_{quantity}": _walk(rng, steps, width) for part, width in widths.items()}

    pictures = {name: list(map(jpeg, film(seed, index, steps, size))) for index, name in enumerate(DROID_CAMERAS)}
    folder = f"r2d2-data-full/LAB/{outcome}/2023-07-07/take_{seed}"
    return {
        "episode_metadata": {
            "file_path": f"{folder}/trajectory.h5",
            "recording_folderpath": f"{folder}/recordings/MP4",
        },
        "steps": {
            "observation": vectors("position") | pictures,
            "action_dict": vectors("position") | vectors("velocity"),
            "action": _walk(rng, steps, 7),
            "language_instruction": [first] * steps,
            "language_instruction_2": [second] * steps,
            "language_instruction_3": [third] * steps,
            "is_first": np.arange(steps) == 0,
            "is_last": is_last,
            "is_terminal": is_last,
            "reward": is_last.astype(np.float32),
            "discount": np.ones(steps, np.float32),
        },
    }


def features_of(example: Mapping[str, Any]) -> Any:
    """The TFDS features of an example whose steps are columns, and whose pictures are JPEG files."""
    import tensorflow_datasets as tfds

    def feature(value: Any, is_column: bool) -> Any:
        if isinstance(value, dict):
            return {key: feature(child, is_column) for key, child in value.items()}
        item = value[0] if is_column else value
        if isinstance(item, bytes):
            return tfds.features.Image(shape=np.asarray(Image.open(io.BytesIO(item))).shape, encoding_format="jpeg")
        if isinstance(item, str):
            return tfds.features.Text()
        return tfds.features.Tensor(shape=np.shape(item), dtype=np.asarray(item).dtype.type)

    others = {key: feature(value, False) for key, value in example.items() if key != "steps"}
    return tfds.features.FeaturesDict({"steps": tfds.features.Dataset(feature(example["steps"], True))} | others)


def write_rlds(folder: Path, name: str, splits: Mapping[str, Sequence[Sequence[Any]]], features: Any = None) -> Path:
    """Writes the examples of each shard of each split, with TFDS's own serialiser and TensorFlow's own writer."""
    os.environ.setdefault("NO_GCE_CHECK", "true")
    import tensorflow as tf
    import tensorflow_datasets as tfds

    features = features or features_of(next(one for shards in splits.values() for shard in shards for one in shard))
    folder.mkdir(parents=True, exist_ok=True)
    infos = []
    for split, shards in splits.items():
        for index, shard in enumerate(shards):
            with tf.io.TFRecordWriter(f"{folder}/{name}-{split}.tfrecord-{index:05d}-of-{len(shards):05d}") as writer:
                for example in shard:
                    writer.write(features.serialize_example(example))
        infos.append(tfds.core.SplitInfo(name=split, shard_lengths=[len(shard) for shard in shards], num_bytes=0))
    identity = tfds.core.DatasetIdentity(name, tfds.core.Version("1.0.0"), str(folder), module_name=name)
    info = tfds.core.DatasetInfo(builder=identity, features=features)
    info.set_file_format("tfrecord")
    info.set_splits(tfds.core.SplitDict(infos))
    info.write_to_directory(folder)
    return folder


def write_droid(folder: Path) -> None:
    """Episodes 0, 3 and 4 are captioned successes; 1 is a failure, and 2 has no caption."""
    shards = [
        [droid_episode(0), droid_episode(1, 6, outcome="failure"), droid_episode(2, 6, captions=("", "", ""))],
        [droid_episode(3, 12, captions=("", "Nudge the ball", "Nudge the ball")), droid_episode(4, 11)],
    ]
    write_rlds(folder / "1.0.0", "r2d2_faceblur", {"train": shards})


if __name__ == "__main__":
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent
    write_agilex(root / "agilex")
    write_bridge(root / "bridge")
    write_droid(root / "droid")
