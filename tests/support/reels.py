"""AgileX recordings whose pictures tell which take and which step they are, and a reader of that from any output."""

from typing import NamedTuple

import numpy as np

from dummy_data.generate import AGILEX_CAMERAS, agilex_episode, jpeg, write_hdf5
from tests.support.helpers import LeRobot, index, picture, records, tensors, video_frames

STEPS, TASK = 10, "Pour"
_DARKEST, _SHADE, _SIZE = 20, 8, (16, 16)


class Reel(NamedTuple):
    """What an output holds of a take."""

    take: int
    start: int = 0
    end: int = STEPS
    task: str = TASK


def write_reel(path, take, still=0, task=TASK):
    """The arm moves at every step after the first `still` ones. The left half of a picture is the step."""
    qpos = np.repeat(np.float32(take + np.maximum(np.arange(STEPS) - still, 0) / 10)[:, None], 14, axis=1)
    content = agilex_episode(take, STEPS, _SIZE) | {"observations/qpos": qpos, "action": qpos, "instruction": task}
    frames = np.full((STEPS, *_SIZE, 3), _DARKEST + _SHADE * take, np.uint8)
    frames[:, :, :8] = (_DARKEST + _SHADE * np.arange(STEPS))[:, None, None, None]
    pictures = np.array(list(map(jpeg, frames)))
    return write_hdf5(path, content | {f"observations/images/{name}": pictures for name in AGILEX_CAMERAS})


def write_reels(folder, *takes, **named):
    """As `take_N.hdf5`, or under a name of their own."""
    for name, take in ({f"take_{take}": take for take in takes} | named).items():
        write_reel(folder / f"{name}.hdf5", take)
    return folder


def _seen(frames, task):
    frames = np.asarray(frames)
    steps, takes = (
        np.round((half.mean(axis=(1, 2, 3)) - _DARKEST) / _SHADE).astype(int).tolist()
        for half in (frames[:, :, :4], frames[:, :, 12:])
    )
    assert steps == list(range(steps[0], steps[-1] + 1)) and len(set(takes)) == 1
    return Reel(takes[0], steps[0], steps[-1] + 1, task.decode() if isinstance(task, bytes) else task)


def _in_lerobot(out):
    dataset = LeRobot(out)
    for number in range(len(dataset.episodes)):
        (task,) = {dataset.tasks[place] for place in dataset.column("task_index", number)}
        reel = _seen(dataset.frames("observation.images.cam_high", number), task)
        states = dataset.column("observation.state", number)[:, 0]
        assert int(states[-1]) == reel.take and len(states) == reel.end - reel.start
        yield reel


def _in_video(out):
    return (_seen(video_frames(out / row["path"]), *row["cap"]) for row in index(out) if "cam_high" in row["path"])


def _in_tfrecord(out):
    for steps in map(records, out.rglob("*.tfrecord")):
        camera = next(key for key in steps[0] if key.endswith("cam_high"))
        is_plain = steps[0][camera][0].startswith(b"\xff\xd8")
        files = [step[camera][0] for step in steps] if is_plain else tensors(steps, camera, "string")
        yield _seen(list(map(picture, files)), steps[0].get("instruction", steps[0].get("language_instruction"))[0])


def _in_build(out):
    for episode in (one for shard in out.glob("*/default/1.0.0/*.tfrecord-*") for one in records(shard)):
        (task,) = set(episode["steps/language_instruction"])
        yield _seen(list(map(picture, episode["steps/observation/cam_high"])), task)


def reels_in(job, out):
    """Sorted."""
    return sorted({"lerobot": _in_lerobot, "video": _in_video, "tfrecord": _in_tfrecord, "build": _in_build}[job](out))
