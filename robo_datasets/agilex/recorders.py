"""The recorders of ALOHA's family. None stores its frame rate, but each can be recognised by what it writes."""

from typing import TYPE_CHECKING, NamedTuple

from robo_datasets.core.facts import ABSOLUTE, BGR, Fact, Facts, Origin, known_spaces
from robo_datasets.core.space import VELOCITY, Part, Space, gripper, joints
from robo_datasets.io.storage.markers import OUR_HDF5_ATTRIBUTE
from robo_datasets.transforms.spaces.stated import ONE_OPEN, on_both_sides, other

if TYPE_CHECKING:
    from robo_datasets.sources.series.hdf5_group import Hdf5Group

_JOINTS = ("action", "observations/qpos")


class Recorder(NamedTuple):
    """Every recorder hands RGB to OpenCV's encoder, which swaps red and blue, and records absolute joints."""

    fps: int
    robot: str
    gripper: Part = ONE_OPEN

    @property
    def spaces(self) -> dict[str, Space]:
        arms = on_both_sides(joints(6), self.gripper)
        speeds = on_both_sides(joints(6, mode=VELOCITY), gripper(mode=VELOCITY))
        return {"action": arms, "observation/qpos": arms, "observation/qvel": speeds, "base_action": (other(2),)}


_ACT, _ALOHA, _MOBILE_ALOHA = Recorder(50, "aloha_sim"), Recorder(50, "aloha"), Recorder(50, "mobile_aloha")
# AgileX's recorder stores what the gripper's driver reports, whose range differs from arm to arm.
_COBOT_MAGIC, _RDT = Recorder(30, "agilex", gripper()), Recorder(25, "agilex", gripper())


def recorder_of(file: "Hdf5Group") -> Recorder | None:
    sim, compress = file.values.get("sim"), file.values.get("compress")
    has_base, has_instruction = "base_action" in file.datasets, "instruction" in file.datasets
    has_jpegs = any(one.unstated_order for one in file.series.values())
    if OUR_HDF5_ATTRIBUTE in file.values:  # an export, which may be of any robot, without its index
        return None
    if sim is True:
        return _ACT
    if "compress_len" in file.datasets:
        return _MOBILE_ALOHA if has_base else _ALOHA
    if has_instruction and has_jpegs:
        return _RDT
    if compress is False and has_base and not has_jpegs:
        return _COBOT_MAGIC
    if sim is False and compress is None and not (has_base or has_jpegs):
        return _ALOHA
    return _RDT if has_instruction else None  # RDT's own script takes raw frames too


def facts_of(file: "Hdf5Group", *, has_sidecar: bool) -> Facts:
    """Whoever writes RDT's sidecar swaps the colours too, since RDT's reader needs that."""
    recorder = recorder_of(file)
    has_two_arms = all(file.series[key].field.shape == (14,) for key in _JOINTS if key in file.series)
    return Facts(
        fps=file.stated_rate() or Fact(recorder and recorder.fps, Origin.RECORDER),
        jpeg_order=Fact(BGR if recorder or has_sidecar else None, Origin.RECORDER),
        actions=Fact(recorder and ABSOLUTE, Origin.RECORDER),
        robot=Fact(recorder and recorder.robot, Origin.RECORDER),
        spaces=known_spaces(recorder.spaces if recorder and has_two_arms else {}, Origin.RECORDER),
    )
