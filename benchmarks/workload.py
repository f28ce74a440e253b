"""Seeded, camera-like recordings: a 1/f texture, a moving arm and sensor noise, so that codecs have real work."""

import json
import shutil
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from dummy_data import generate

_STEPS, _TAKES = 78, 11


def film(seed: int, steps: int, height: int, width: int, *, pans: bool) -> list[np.ndarray]:
    rng, margin = np.random.default_rng(seed), width // 4
    shape = (height + margin, width + margin)
    radius = np.hypot(np.fft.fftfreq(shape[0])[:, None], np.fft.rfftfreq(shape[1])[None, :])
    radius[0, 0] = 1

    def plane(falloff: float) -> np.ndarray:
        values = np.fft.irfft2(np.exp(2j * np.pi * rng.random(radius.shape)) / radius**falloff, shape)
        return (values - values.mean()) / values.std()

    tint = np.stack([plane(2.2) for _ in range(3)], axis=-1)
    scene = np.clip(120 + 38 * plane(1.45)[..., None] + 16 * tint, 0, 255).astype(np.uint8)
    noise = rng.normal(0, 1.5, (height + 32, width + 32, 1)).round().astype(np.int16)
    frames = []
    for phase in np.arange(steps) / 40:
        top, left = (int(margin * pans * (1 + wave(phase)) / 2) for wave in (np.sin, np.cos))
        picture = Image.fromarray(scene[top : top + height, left : left + width])
        tip = (width * (0.5 + 0.3 * np.sin(3 * phase)), height * (0.5 + 0.2 * np.cos(2 * phase)))
        ImageDraw.Draw(picture).line([(width / 2, height), tip], fill=(30, 30, 36), width=width // 14)
        y, x = rng.integers(0, 32, 2)
        frames.append(np.clip(np.asarray(picture) + noise[y : y + height, x : x + width], 0, 255).astype(np.uint8))
    return frames


def write_agilex(folder: Path) -> None:
    for take in range(_TAKES):
        content = generate.agilex_episode(take, _STEPS, (16, 16))
        for index, camera in enumerate(generate.AGILEX_CAMERAS):
            frames = film(3 * take + index, _STEPS, 480, 640, pans=index > 0)
            content[f"observations/images/{camera}"] = np.array([generate.jpeg(frame[..., ::-1]) for frame in frames])
        for copy in range(4):
            generate.write_hdf5(folder / f"task_{take}/episode_{copy}.hdf5", content)


def write_bridge(folder: Path) -> None:
    trajectories = [generate.bridge_trajectory(take, _STEPS, (16, 16)) for take in range(_TAKES)]
    for take, trajectory in enumerate(trajectories):
        for seen, frame in zip(trajectory["observations"], film(take, _STEPS, 256, 256, pans=False), strict=True):
            seen["images0"] = frame
    for copy in range(8):
        generate.write_npy(folder / f"lab/kitchen/task/{copy:02d}/train/out.npy", trajectories[:-2])
        generate.write_npy(folder / f"lab/kitchen/task/{copy:02d}/val/out.npy", trajectories[-2:])


def write_droid(folder: Path) -> None:
    episodes = [generate.droid_episode(take, _STEPS, (16, 16)) for take in range(_TAKES)]
    for take, episode in enumerate(episodes):
        for index, camera in enumerate(generate.DROID_CAMERAS):
            frames = film(3 * take + index, _STEPS, 180, 320, pans=index == 2)
            episode["steps"]["observation"][camera] = list(map(generate.jpeg, frames))
    generate.write_rlds(folder, "droid", {"train": [episodes] * 4})


def tiny_episodes(folder: Path, numbers: range) -> Path:
    """Links to one AgileX file of 6 steps, which lies beside the folder."""
    if not (tiny := folder.with_name("tiny.hdf5")).exists():
        generate.write_hdf5(tiny, generate.agilex_episode(0, 6, (16, 16)))
    return linked(tiny, folder, [f"{number // 100}/episode_{number}.hdf5" for number in numbers])


def repeated_droid(source: Path, folder: Path, copies: int, *, one_shard: bool = False) -> Path:
    info, shards = json.loads((source / "dataset_info.json").read_text()), sorted(source.glob("*.tfrecord-*")) * copies
    (split,) = info["splits"]
    split["shardLengths"] = (
        [sum(map(int, split["shardLengths"])) * copies] if one_shard else split["shardLengths"] * copies
    )
    folder.mkdir()
    shutil.copy(source / "features.json", folder)
    (folder / "dataset_info.json").write_text(json.dumps(info))
    name = f"{info['name']}-train.tfrecord-{{:05d}}-of-{len(split['shardLengths']):05d}"
    for index, shard in enumerate(shards):
        if one_shard:
            with (folder / name.format(0)).open("ab") as file:
                file.write(shard.read_bytes())
        else:
            (folder / name.format(index)).symlink_to(shard)
    return folder


def linked(target: Path, folder: Path, names: list[str]) -> Path:
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).symlink_to(target)
    return folder


WRITERS = {"agilex": write_agilex, "bridge": write_bridge, "droid": write_droid}
