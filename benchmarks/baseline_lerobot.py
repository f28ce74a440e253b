"""DROID or AgileX to LeRobot v3.0 the usual way: frame by frame through lerobot's own writer.

    python -m benchmarks.baseline_lerobot INPUT OUT LEROBOT_PYTHON [--streaming]

This process decodes each step and pipes it to one in lerobot's environment. Both print the CPU seconds
of their imports and of the pipe, which are no part of the conversion and are taken off.
"""

import os
import pickle
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

Frames = Iterator[dict[str, Any] | None]  # None closes an episode
IMAGES = "observation.images."


def droid_frames(builder: Any) -> Frames:
    for episode in builder.as_dataset(split="train"):
        steps = episode["steps"].batch(episode["steps"].cardinality()).get_single_element()
        seen, ordered = steps["observation"], steps["action_dict"]
        grip = seen["gripper_position"]
        state = np.hstack([seen["cartesian_position"], 0 * grip, grip]).astype(np.float32)
        action = np.hstack([ordered["cartesian_velocity"], 1 - ordered["gripper_position"]]).astype(np.float32)
        for step, task in enumerate(steps["language_instruction"].numpy()):
            pictures = {IMAGES + key: value[step].numpy() for key, value in seen.items() if "image" in key}
            yield pictures | {"observation.state": state[step], "action": action[step], "task": task.decode()}
        yield None


def agilex_frames(folder: Path) -> Frames:
    from benchmarks.baseline_tfds import CAMERAS, agilex_steps

    for path in sorted(folder.rglob("*.hdf5")):
        for step in agilex_steps(path):
            seen = step["observation"]
            pictures = {IMAGES + name: np.ascontiguousarray(seen[name]) for name in CAMERAS}
            yield pictures | {
                "observation.state": seen["qpos"],
                "action": step["action"],
                "task": step["language_instruction"],
            }
        yield None


def feature(key: str, value: np.ndarray) -> dict[str, Any]:
    if key.startswith(IMAGES):
        return {"dtype": "video", "shape": value.shape, "names": ["height", "width", "channels"]}
    return {"dtype": "float32", "shape": value.shape, "names": None}


def write(out: str, fps: int, streaming: bool) -> None:
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    overhead, dataset = time.process_time(), None
    while sys.stdin.buffer.peek(1):
        before = time.thread_time()
        frame = pickle.load(sys.stdin.buffer)
        overhead += time.thread_time() - before
        if dataset is None:
            dataset = LeRobotDataset.create(
                "local/baseline",
                root=out,
                fps=fps,
                features={key: feature(key, value) for key, value in frame.items() if key != "task"},
                image_writer_threads=0 if streaming else 8,
                streaming_encoding=streaming,
                encoder_drop_on_full=False,  # by default a busy streaming encoder loses frames
            )
        dataset.save_episode() if frame is None else dataset.add_frame(frame)
    dataset.finalize()
    print("overhead", overhead)


def read(source: Path, out: str, python: str, flags: list[str]) -> int:
    os.environ.update(NO_GCE_CHECK="true", HF_HUB_OFFLINE="1", SVT_LOG="1")
    if (source / "dataset_info.json").exists():
        import tensorflow  # noqa: F401 - now, so that it counts as an import
        import tensorflow_datasets as tfds

        tfds.core.utils.gcs_utils._is_gcs_disabled = True
        frames, fps = droid_frames(tfds.builder_from_directory(source)), 15
    else:
        frames, fps = agilex_frames(source), 25
    overhead = time.process_time()
    with subprocess.Popen([python, __file__, "--write", out, str(fps), *flags], stdin=subprocess.PIPE) as writer:
        for frame in frames:
            before = time.thread_time()
            pickle.dump(frame, writer.stdin, protocol=5)
            overhead += time.thread_time() - before
    print("overhead", overhead)
    return writer.returncode


if __name__ == "__main__":
    if sys.argv[1] == "--write":
        write(sys.argv[2], int(sys.argv[3]), "--streaming" in sys.argv)
    else:
        sys.exit(read(Path(sys.argv[1]), sys.argv[2], sys.argv[3], sys.argv[4:]))
