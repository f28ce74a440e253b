"""Where each field of an episode lies in an HDF5 file, and in what form."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from robo_datasets.core.episode import OBSERVATION, short_name
from robo_datasets.core.info import Info
from robo_datasets.errors import ConversionError
from robo_datasets.exporter.trainers.body import ACTION, STATE

QPOS, QVEL = "observations/qpos", "observations/qvel"
SINGLE_FILE = "dataset.hdf5"
STEP_TASKS = "step_instructions"  # only in an episode whose task changes
JPEG_SIZES = "compress_len"
RDTS_ROBOT = "agilex"  # on which RDT's authors measured the grippers' range
# ACT starts each chunk of actions one step early unless a file's `sim` is true, to make up for these robots' delay.
REAL_ALOHAS = ("aloha", "mobile_aloha", RDTS_ROBOT)
_RESERVED = ("observations", "observations/images", "observations/images_depth", "obs", STEP_TASKS, JPEG_SIZES)


@dataclass(frozen=True)
class Layout:
    """The conventions of one family of readers.

    Attributes:
        named: The paths of the fields that its readers know, by key.
        observations: The group of all other observations.
        has_jpegs: Colour images are JPEGs with red and blue swapped, since its readers take OpenCV's output for RGB.
        is_one_file: All episodes are groups of one file.
        is_for_rdt: Episodes are converted to the robot that RDT's reader takes, and have RDT's instruction files.
    """

    named: Mapping[str, str]
    observations: str
    has_jpegs: bool = False
    is_one_file: bool = False
    is_for_rdt: bool = False

    def paths_of(self, info: Info) -> dict[str, str]:
        """Each field's path below an episode's group, by key. Refuses two fields that would share a path."""
        fields = {key: one for key, one in (info.fields or {}).items() if key in info.labels}
        paths = {key: path for key, path in self.named.items() if key in fields}
        taken = {*_RESERVED, *paths.values()}
        for key in (key for key in fields if key not in self.named):
            # The trainers use these names as keys of configs and of PyTorch modules, which take no dots.
            name = re.sub(r"\W", "_", short_name(key))
            if fields[key].is_camera:
                path = self._path_of_camera(name, is_depth=info.labels[key].is_depth)
            else:
                group = f"{self.observations}/" if key.startswith(OBSERVATION) else ""
                path = f"{group}raw_{name}" if group + name in taken else group + name
            if other := next((other for other in paths if paths[other] == path), None):
                raise ConversionError(
                    f"{short_name(other)} and {short_name(key)} would both be stored as {path}; "
                    f"pass --rename {short_name(key)}=NAME"
                )
            paths[key] = path
        return paths

    def _path_of_camera(self, name: str, *, is_depth: bool) -> str:
        if self.is_one_file:
            kind = "depth" if is_depth else "image"
            return f"obs/{name}" if kind in name else f"obs/{name}_{kind}"
        return f"observations/images_depth/{name.removesuffix('_depth')}" if is_depth else f"observations/images/{name}"


_ALOHA_PATHS = {STATE: QPOS, ACTION: "action"}
# Diffusion Policy normalises only observations whose names end in `pos` or `quat`.
_ROBOMIMIC_PATHS = {STATE: "obs/agent_pos", ACTION: "actions", "next/reward": "rewards", "next/done": "dones"}
LAYOUTS = {
    "aloha": Layout(_ALOHA_PATHS, "observations"),
    "aloha_jpeg": Layout(_ALOHA_PATHS, "observations", has_jpegs=True),
    "rdt": Layout(_ALOHA_PATHS, "observations", has_jpegs=True, is_for_rdt=True),
    "robomimic": Layout(_ROBOMIMIC_PATHS, "obs", is_one_file=True),
}


def demo_name(number: int) -> str:
    return f"demo_{number}"


def demo_group(number: int) -> str:
    return f"data/{demo_name(number)}"


def mask_of(split: str) -> str:
    """robomimic's name for a split."""
    return "valid" if split in ("val", "validation") else re.sub(r"\W", "_", split)
