"""Datasets of given numbers in declared spaces, and their way back."""

import runpy

import numpy as np

import robo_datasets as rd
from tests.support.helpers import QUICK, LeRobot

STATE, ACTION = "observation/state", "action"
QUARTER = np.pi / 2
HALF_ROOT = np.sqrt(0.5)


def position(**known):
    return {"kind": "position", **known}


def rotation(form, **known):
    return {"kind": "rotation", "form": form, **known}


def joints(size, **known):
    return {"kind": "joints", "size": size, **known}


def gripper(opened=1, closed=0, **known):
    return {"kind": "gripper", "open": opened, "closed": closed, **known}


def hand(form, ends=(1, 0), **known):
    return [position(**known), rotation(form, **known), gripper(*ends)]


# Of an arm that each of the four edits changes.
STATE_SPACE = [position(scale=0.001), rotation("wxyz"), gripper(0.08)]
ACTION_SPACE = [position(mode="delta", scale=0.05), rotation("rotvec", mode="delta", scale=0.5), gripper(-1, 1)]
ALL_FOUR = {"to_si": True, "to_actions": "absolute", "to_rotation": "6d_rows", "to_gripper": "1_open"}


def episode(state, action, task="Pour", cameras=("top",), dtype=np.float32):
    state, action = (np.array(one, dtype, ndmin=2) for one in (state, action))
    frames = np.array([np.full((16, 16, 3), 40 + 2 * step, np.uint8) for step in range(len(state))])
    arrays = {STATE: state, ACTION: action} | {f"observation/{name}": frames for name in cameras}
    return rd.Episode.from_arrays(arrays, task=task)


def declared(state_space, action_space, **more):
    return {key: one for key, one in {"state_space": state_space, "action_space": action_space, **more}.items() if one}


def recorded(episodes, state_space=None, action_space=None, fps=20, **flags):
    inputs = rd.InputOptions(profile=declared(state_space, action_space) or None, **flags)
    return rd.from_episodes(range(len(episodes)), episodes.__getitem__, fps=fps, inputs=inputs)


def export(source, out, run=QUICK, **flags):
    return rd.export_lerobot(source, out, inputs=rd.InputOptions(**flags), run=run)


def stored(folder, episodes, state_space=None, action_space=None):
    """As a LeRobot dataset that states its spaces."""
    export(recorded(episodes, state_space, action_space), folder)
    return folder


def converted(state, action, state_space, action_space, **flags):
    (result,) = recorded([episode(state, action)], state_space, action_space, **flags)
    return result[STATE], result[ACTION]


def vectors(folder, number=None):
    """The state and the action of a LeRobot dataset."""
    data = LeRobot(folder)
    return data.column("observation.state", number), data.column("action", number)


def way_back(folder):
    """The functions `to_dataset` and `to_robot`."""
    names = runpy.run_path(str(folder / "trainer/robot.py"))
    return names["to_dataset"], names["to_robot"]


def facts_of(source, **flags):
    return rd.inspect(source, inputs=rd.InputOptions(**flags), run=QUICK).as_dict()["facts"]
