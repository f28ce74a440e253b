"""Writes the manual's example recordings: two drawn arms that stack a blue block on a red one.

python examples/make_recordings.py demo/recordings

In episode 3 the overhead camera freezes, and episode 6 was stopped early.
"""

import argparse
import io
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
from PIL import Image, ImageDraw

FPS = 50
FROZEN_EPISODE, ABORTED_EPISODE = 3, 6
STEPS_OF_LAG = 2  # by which the robot follows its commands
JOINTS = ("waist", "shoulder", "elbow", "forearm_roll", "wrist_angle", "wrist_rotate", "gripper")

# The scene is a side view, in pixels of a 640x480 drawing.
TABLE, BLOCK, LINK, HAND = 400, 44, 165, 62
SHOULDERS = np.array([[50, 300], [590, 300]])
FACING = (1, -1)
COLOURS = ("#d43d2f", "#2f6fd4")


@dataclass
class Recording:
    state: np.ndarray
    action: np.ndarray
    cameras: dict[str, list[Image.Image]]


def pick_and_place(arm: int, block: np.ndarray, goal: np.ndarray, progress: np.ndarray) -> np.ndarray:
    """Returns the x and y of the fingertips, and the gripper's opening, at each step."""
    home, above = SHOULDERS[arm] + (150 * FACING[arm], -50), np.array([0, -90])
    places = [home, block + above, block, block, block + above, goal + above, goal, goal, goal + above, home]
    waypoints = np.column_stack([places, [1, 1, 1, 0, 0, 0, 0, 1, 1, 1]])
    position = np.clip(progress, 0, 1) * (len(waypoints) - 1)
    eased = position - np.sin(2 * np.pi * position) / (2 * np.pi)
    return np.column_stack([np.interp(eased, range(len(waypoints)), column) for column in waypoints.T])


def joint_angles(arm: int, path: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Solves the two-link arm for a hand that points down. The joints that a side view hides sway a little."""
    x, y = (path[:, 0] - SHOULDERS[arm, 0]) * FACING[arm], SHOULDERS[arm, 1] - path[:, 1] + HAND
    bend = np.arccos(np.hypot(x, y) / (2 * LINK))
    shoulder, elbow = np.arctan2(y, x) + bend, -2 * bend
    waist, roll, rotate = np.outer(rng.uniform(0.2, 0.3, 3), shoulder - shoulder[0])
    return np.column_stack([waist, shoulder, elbow, roll, -np.pi / 2 - shoulder - elbow, rotate, path[:, 2]])


def draw_scene(joints: list[np.ndarray], blocks: list[np.ndarray]) -> tuple[Image.Image, list[np.ndarray]]:
    """Returns the drawing, and where each wrist is in it."""
    image = Image.new("RGB", (640, 480), "#dfe6ea")
    pen, wrists = ImageDraw.Draw(image), []
    pen.rectangle((0, TABLE, 640, 480), "#c19a6b")
    for centre, colour in zip(blocks, COLOURS, strict=True):
        pen.rectangle((*(centre - BLOCK / 2), *(centre + BLOCK / 2)), colour)
    for arm, (_, shoulder, elbow, *_, opening) in enumerate(joints):
        points = [SHOULDERS[arm]]
        for angle in (shoulder, shoulder + elbow):
            points.append(points[-1] + LINK * np.array([np.cos(angle) * FACING[arm], -np.sin(angle)]))
        pen.rectangle((points[0][0] - 22, points[0][1], points[0][0] + 22, TABLE), "#555c66")
        pen.line([tuple(point) for point in points], "#30343a", 20)
        (x, y), half = points[-1], BLOCK / 2 + 4 + 14 * opening
        fingers = [(x - half, y + HAND + 8), (x - half, y + 20), (x + half, y + 20), (x + half, y + HAND + 8)]
        pen.line(fingers, "#30343a", 8, joint="curve")
        for point in points:
            pen.ellipse((*(point - 17), *(point + 17)), "#f0a030", "#30343a", 4)
        wrists.append(points[-1])
    return image, wrists


def wrist_view(scene: Image.Image, wrist: np.ndarray) -> Image.Image:
    left, top = np.clip(wrist - (120, 30), 0, (400, 300)).round()
    return scene.resize((320, 240), Image.Resampling.BILINEAR, (left, top, left + 240, top + 180))


def record(number: int) -> Recording:
    rng = np.random.default_rng(number)
    time = np.linspace(-0.08, 1.12, rng.integers(150, 170))  # the arms rest before 0 and after 1
    if number == ABORTED_EPISODE:
        time = time[:55]
    blocks = [np.array([x + rng.uniform(-25, 25), TABLE - BLOCK / 2]) for x in (185, 455)]
    goal = np.array([320 + rng.uniform(-10, 10), TABLE - BLOCK / 2])
    paths = [
        pick_and_place(0, blocks[0], goal, time / 0.7),
        pick_and_place(1, blocks[1], goal - (0, BLOCK), (time - 0.3) / 0.7),
    ]
    action = np.hstack([joint_angles(arm, path, rng) for arm, path in enumerate(paths)]).astype(np.float32)
    reached = np.maximum(np.arange(len(time)) - STEPS_OF_LAG, 0)

    cameras: dict[str, list[Image.Image]] = {"cam_high": [], "cam_left_wrist": [], "cam_right_wrist": []}
    for step in reached:
        blocks = [path[step, :2] if path[step, 2] < 0.05 else block for path, block in zip(paths, blocks, strict=True)]
        scene, wrists = draw_scene(np.split(action[step], 2), blocks)
        views = [scene.reduce(2), *(wrist_view(scene, wrist) for wrist in wrists)]
        for frames, view in zip(cameras.values(), views, strict=True):
            frames.append(view)
    if number == FROZEN_EPISODE:
        cameras["cam_high"][50:100] = [cameras["cam_high"][50]] * 50
    return Recording(action[reached], action, cameras)


def opencv_jpeg(frame: Image.Image) -> np.ndarray:
    """Swaps red and blue, as a recorder does that hands an RGB image to OpenCV's encoder."""
    Image.merge("RGB", frame.split()[::-1]).save(file := io.BytesIO(), "JPEG", quality=90)
    return np.frombuffer(file.getvalue(), np.uint8)


def write_aloha(recording: Recording, stem: Path) -> None:
    """Writes what ALOHA's recorder does: JPEGs padded to one length, and no frame rate or instruction."""
    with h5py.File(stem.with_suffix(".hdf5"), "w") as file:
        file.attrs.update(sim=False, compress=True)
        file["action"], file["observations/qpos"] = recording.action, recording.state
        file["observations/qvel"] = np.gradient(recording.state, axis=0) * FPS
        jpegs = {name: [opencv_jpeg(frame) for frame in frames] for name, frames in recording.cameras.items()}
        file["compress_len"] = lengths = np.array([[len(row) for row in rows] for rows in jpegs.values()])
        for name, rows in jpegs.items():
            file[f"observations/images/{name}"] = [np.pad(row, (0, lengths.max() - len(row))) for row in rows]


def write_hdf5(recording: Recording, stem: Path) -> None:
    """Writes a lab's own HDF5 layout, which robo_datasets does not know."""
    with h5py.File(stem.with_suffix(".h5"), "w") as file:
        file["robot/joint_positions"], file["teleop/joint_targets"] = recording.state, recording.action
        rows = file.create_dataset("cameras/top", (len(recording.state),), h5py.vlen_dtype(np.uint8))
        for step, frame in enumerate(recording.cameras["cam_high"]):
            rows[step] = opencv_jpeg(frame)


def write_folder(recording: Recording, folder: Path) -> None:
    """Writes a CSV file of the left arm beside a folder of numbered images."""
    (folder / "top").mkdir(parents=True, exist_ok=True)
    table = np.column_stack([np.arange(len(recording.state)) / FPS, recording.state[:, :7], recording.action[:, :7]])
    header = ",".join(["t", *JOINTS, *(f"target_{joint}" for joint in JOINTS)])
    np.savetxt(folder / "log.csv", table, "%.5f", ",", header=header, comments="")
    for step, frame in enumerate(recording.cameras["cam_high"]):
        frame.save(folder / f"top/{step:06}.jpg", quality=90)


WRITERS = {"aloha": write_aloha, "hdf5": write_hdf5, "folder": write_folder}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--layout", choices=WRITERS, default="aloha")
    parser.add_argument("--episodes", type=int, default=10)
    args = parser.parse_args()

    args.folder.mkdir(parents=True, exist_ok=True)
    for number in range(args.episodes):
        WRITERS[args.layout](record(number), args.folder / f"episode_{number}")
    print(f"Wrote {args.episodes} episodes to {args.folder}")


if __name__ == "__main__":
    main()
