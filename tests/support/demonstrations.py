"""Demonstrations that vary as people's do, and faults to plant among them."""

import numpy as np
import simplejpeg

from dummy_data.generate import AGILEX_CAMERAS, write_hdf5

TASKS = ("Stack the cups.", "Fold the towel.", "Open the drawer.")
HEIGHT, WIDTH = 48, 64
QPOS, ACTION = "observations/qpos", "action"
HIGH, LEFT, RIGHT = (f"observations/images/{name}" for name in AGILEX_CAMERAS)
_OPENING, _LAG, _GRIPPERS = 4, 2, [6, 13]


def _scene(task, camera):
    """Twice as large as the camera's view."""
    patches = np.random.default_rng([task, camera]).uniform(30, 190, (4, 4, 3)) * [1.25, 1, 0.7]
    return patches.repeat(HEIGHT // 2, axis=0).repeat(WIDTH // 2, axis=1)


def _film(rng, task, camera, qpos):
    """The first camera is fixed, and the others move with an arm."""
    scene, frames = _scene(task, camera) * rng.uniform(0.92, 1.05), []
    for x, y in np.tanh(qpos[:, [7 * (camera == 2), 7 * (camera == 2) + 1]]):
        top, left = (int(size * (0.5 + 0.2 * shift * (camera > 0))) for size, shift in ((HEIGHT, y), (WIDTH, x)))
        frame = scene[top : top + HEIGHT, left : left + WIDTH] + rng.normal(0, 2, (HEIGHT, WIDTH, 1))
        row, column = int(20 + 16 * y), int(28 + 24 * x)
        frame[row : row + 8, column : column + 8] = 235
        frames.append(frame.clip(0, 255).astype(np.uint8))
    return np.array(frames)


def demonstration(seed, pace=1.0):
    """Each task has its own waypoints, which an operator meets roughly, and at some speed. Pictures are RGB arrays."""
    rng, task = np.random.default_rng(seed), seed % len(TASKS)
    steps = round(pace * (70 + 25 * task) * rng.lognormal(0, 0.12))
    waypoints = np.random.default_rng(task).uniform(-1, 1, (6, 14)) + rng.normal(0, 0.15, (6, 14))
    times = np.cumsum([0, *rng.uniform(0.7, 1.3, 5)])
    leg, share = np.divmod(np.interp(np.arange(steps) - _OPENING, times / times[-1] * (steps - _OPENING), range(6)), 1)
    leg, eased = leg.astype(int), (1 - np.cos(np.pi * share))[:, None] / 2
    action = waypoints[leg] * (1 - eased) + waypoints[leg + 1] * eased
    action[:, _GRIPPERS] = (leg % 2)[:, None]
    qpos = action[np.maximum(np.arange(steps) - _LAG, 0)] + rng.normal(0, 5e-4, action.shape)
    content = {QPOS: qpos.astype(np.float32), ACTION: action.astype(np.float32), "instruction": TASKS[task]}
    return content | {key: _film(rng, task, camera, qpos) for camera, key in enumerate((HIGH, LEFT, RIGHT))}


def write(path, content):
    def jpegs(frames):
        return np.array([simplejpeg.encode_jpeg(np.ascontiguousarray(one), 90, "BGR") for one in frames])

    write_hdf5(path, content | {key: jpegs(content[key]) for key in (HIGH, LEFT, RIGHT)})


def _set(key, where, value):
    def plant(content):
        content[key][where] = value(content[key])

    return plant


def _take(steps):
    def plant(content):
        chosen = steps(np.arange(len(content[QPOS])))
        content.update({key: values[chosen] for key, values in content.items() if key != "instruction"})

    return plant


def _exchange_cameras(content):
    content[HIGH], content[LEFT] = content[LEFT], content[HIGH]


def _shift_actions(by):
    return _set(ACTION, np.s_[:], lambda values: values[(np.arange(len(values)) + by).clip(0, len(values) - 1)])


# By name: how it is planted, and the kind, field and steps of the finding. Steps count from the recording's first.
FAULTS = {
    "freeze": (_set(LEFT, np.s_[20:50], lambda frames: frames[20]), "frozen", "cam_left_wrist", (20, 49)),
    "dark": (_set(HIGH, np.s_[30:45], lambda frames: frames[30:45] // 20), "dark", "cam_high", (30, 44)),
    "colours": (_set(RIGHT, np.s_[:], lambda frames: frames[..., ::-1]), "colours exchanged", "cam_right_wrist", None),
    "cameras": (_exchange_cameras, "cameras exchanged", "cam_high", None),
    "view": (_set(HIGH, np.s_[:], lambda frames: frames[:, ::-1, ::-1]), "other view", "cam_high", None),
    "short": (_take(lambda steps: steps[:22]), "too short", "", None),
    "long": (lambda content: content.update(demonstration(3000, pace=3.5)), "too long", "", None),
    "idle": (_take(lambda steps: np.insert(steps, 30, [30] * 45)), "idle", "qpos", (30, 75)),
    "spike": (_set(QPOS, np.s_[40, 3], lambda values: values[40, 3] + 2), "spike", "qpos", (40, 40)),
    "jump": (_set(QPOS, np.s_[35:, 9], lambda values: values[35:, 9] + 1.5), "jump", "qpos", (35, 35)),
    "stuck": (_set(QPOS, np.s_[:, 2], lambda values: values[0, 2]), "stuck", "qpos", None),
    "zero": (_set(ACTION, np.s_[:], lambda values: 0), "zero actions", "action", None),
    "leading": (_shift_actions(8), "out of step", "action", None),
    "lagging": (_shift_actions(-8), "out of step", "action", None),
}


def write_demonstrations(folder, sound, faults=FAULTS):
    """`sound_N.hdf5` for each number, and `NAME.hdf5` for each fault."""
    for seed in range(sound):
        write(folder / f"sound_{seed}.hdf5", demonstration(seed))
    for seed, name in enumerate(faults, 1000):
        FAULTS[name][0](content := demonstration(seed))
        write(folder / f"{name}.hdf5", content)
    return folder
