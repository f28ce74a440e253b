"""AgileX recordings that may differ in a single frame or only in their task, and a reader that tells them apart."""

from typing import NamedTuple

import numpy as np

from dummy_data.generate import agilex_episode, jpeg, write_hdf5
from tests.support.helpers import LeRobot, index, picture, records, tensors, video_frames

TINY = (16, 16)
_DARKEST, _SHADE = 20, 12


class Take(NamedTuple):
    motion: int  # decides the numbers, the length and all frames but one
    light: int = 0  # the grey of one camera's last frame, from 0 to 18
    task: str = "Pour"

    def write(self, path):
        content = agilex_episode(self.motion, 6 + self.motion, TINY) | {"instruction": self.task}
        last = jpeg(np.full((*TINY, 3), _DARKEST + _SHADE * self.light, np.uint8))
        content["observations/images/cam_high"] = np.array([*content["observations/images/cam_high"][:-1], last])
        return write_hdf5(path, content)


def write_takes(folder, **takes):
    for name, take in takes.items():
        take.write(folder / f"{name}.hdf5")
    return folder


def _seen(steps, last_frame, task):
    task = task.decode() if isinstance(task, bytes) else task
    return Take(steps - 3, round((last_frame.mean() - _DARKEST) / _SHADE), task)


def val_folder(out):
    return out.with_name(f"{out.name}_val")


def _in_lerobot(out):
    for side, folder in (("train", out), ("val", val_folder(out))):
        dataset = LeRobot(folder) if folder.exists() else None
        for number, row in enumerate(dataset.episodes if dataset else ()):
            (task,) = {dataset.tasks[place] for place in dataset.column("task_index", number)}
            yield _seen(row["length"], dataset.frames("observation.images.cam_high", number)[-1], task), side


def _in_video(out):
    for row in index(out):
        if "cam_high" in row["path"]:
            yield _seen(row["num_frames"], video_frames(out / row["path"])[-1], *row["cap"]), row.get("split", "train")


def _in_tfrecord(out):
    for path in (*out.rglob("*.tfrecord"), *val_folder(out).rglob("*.tfrecord")):
        steps = records(path)
        camera = next(key for key in steps[0] if key.endswith("cam_high"))
        task = "instruction" if "instruction" in steps[0] else "language_instruction"
        frame = steps[-1][camera][0]
        frame = frame if frame.startswith(b"\xff\xd8") else tensors(steps, camera, "string")[-1]
        side = "val" if "val" in path.relative_to(out.parent).parts else "train"
        yield _seen(len(steps), picture(frame), steps[0][task][0]), side


def _in_build(out):
    for shard in out.glob("*/default/1.0.0/*.tfrecord-*"):
        for episode in records(shard):
            frames, (task,) = episode["steps/observation/cam_high"], set(episode["steps/language_instruction"])
            yield _seen(len(frames), picture(frames[-1]), task), "val" if "-val." in shard.name else "train"


def sides_in(job, out):
    """Each take with its side: in the output's order, or sorted where it has none."""
    read = {"lerobot": _in_lerobot, "video": _in_video, "tfrecord": _in_tfrecord, "build": _in_build}[job]
    return list(read(out)) if job in ("lerobot", "video") else sorted(read(out))


def takes_in(job, out):
    return [take for take, _ in sides_in(job, out)]
