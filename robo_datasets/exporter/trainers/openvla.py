"""OpenVLA and OpenVLA-OFT."""

import shlex
from collections.abc import Mapping

from robo_datasets.core.facts import ABSOLUTE, RELATIVE
from robo_datasets.core.info import Info
from robo_datasets.errors import ConversionError
from robo_datasets.exporter.trainers.body import ARM, GRIPPER, POSITION, require_kind_of_actions
from robo_datasets.exporter.trainers.rlds import CONFIG, RldsTrainer
from robo_datasets.exporter.trainers.views import LEFT_WRIST, PRIMARY, RIGHT_WRIST, ROLES, WRIST
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.io.templates import render
from robo_datasets.jobs.target import Outcome
from robo_datasets.options import BuildOptions

_TWO_ARMS = "JOINT_POS_BIMANUAL"
_ENCODINGS = {7: "EEF_POS", 10: "EEF_R6", 14: _TWO_ARMS}  # by the action's width
_PLATFORMS = {(7, 8): "libero", (7, 7): "bridge", (14, 14): "aloha"}  # OFT's, by the widths of action and state
_WAY_OUT = "Make such an action with --profile FILE, or use --for octo, or `export lerobot --for openpi`"


class OpenVla(RldsTrainer):
    title = "OpenVLA"
    without_val = "OFT's --use_val_set fails, and OpenVLA trains on the first 95%"

    def __init__(self, info: Info, attachments: Mapping[str, str], options: BuildOptions) -> None:
        super().__init__(info, options, ROLES)
        self._encoding = self._action_encoding(info, options)
        widths = self.action.width, self.state.width if self.state else 0
        is_two_arms = self._encoding == _TWO_ARMS
        self._platform = _PLATFORMS.get(widths, "aloha" if is_two_arms else "libero")
        self._mixture = f"aloha_{self.name}" if is_two_arms and "aloha" not in str(self.name) else self.name
        if is_two_arms:
            self.warnings.append("OpenVLA itself refuses joint actions, so this dataset is for OpenVLA-OFT alone")
            if WRIST in self.cameras:
                self.cameras[LEFT_WRIST] = self.cameras.pop(WRIST)
        elif LEFT_WRIST in self.cameras or RIGHT_WRIST in self.cameras:
            self.warnings.append("OFT takes one wrist view for one arm, and gets none; pass --views wrist=CAMERA")
        if self._mixture != self.name:
            self.warnings.append(
                f"OFT takes two wrist views only if `aloha` is in the name, so train on the mixture {self._mixture}, "
                "which the config adds; or choose such a --name"
            )
        elif "aloha" in str(self.name) and not is_two_arms:
            self.cameras |= {LEFT_WRIST: self.cameras[WRIST]} if WRIST in self.cameras else {}
            self.warnings.append("OFT takes a dataset with `aloha` in its name for one with two wrist views")
        if widths not in _PLATFORMS:
            self.warnings.append(
                f"OFT has no constants for an action of {widths[0]} and a state of {widths[1]} values; "
                "set them in its prismatic/vla/constants.py"
            )

    def _action_encoding(self, info: Info, options: BuildOptions) -> str:
        action = self.action
        if not (encoding := _ENCODINGS.get(action.width)):
            raise ConversionError(
                "OpenVLA takes 6 deltas of the hand's pose and a gripper, and OFT also 14 joints of two arms; "
                f"the action of {info.place} has {action.width} values. {_WAY_OUT}"
            )
        kinds = action.kinds
        if encoding == _TWO_ARMS:
            if POSITION in kinds and ARM not in kinds:
                raise ConversionError(f"OFT takes 14 actions for absolute joints, and these are poses. {_WAY_OUT}")
            if require_kind_of_actions(info, self.title) == RELATIVE:
                raise ConversionError(f"OFT takes 14 actions for absolute joints, and these are relative. {_WAY_OUT}")
        elif action.axes and ARM in kinds[:3]:
            joints = ", ".join(action.axes)
            raise ConversionError(f"OpenVLA refuses joint actions of one arm, and these are {joints}. {_WAY_OUT}")
        elif require_kind_of_actions(info, self.title) == ABSOLUTE:
            raise ConversionError(
                "OpenVLA takes deltas of the hand's pose, and these actions are absolute. Make deltas with a "
                '--profile FILE such as {"action": "diff(o.state[0:3]) wrap(diff(o.state[3:6])) a[6]"}'
            )
        elif action.axes and GRIPPER in kinds[:-1] and kinds[-1] != GRIPPER:
            raise ConversionError(f"OpenVLA takes the gripper last, not as in {', '.join(action.axes)}. {_WAY_OUT}")
        if not action.axes:
            meaning = "absolute joints of two arms" if encoding == _TWO_ARMS else "deltas of a pose, and a gripper"
            self.warnings.append(f"the {action.width} actions are taken for {meaning}, which the data does not state")
        if options.grippers:
            self.warnings.append("--grippers does nothing for OpenVLA, whose actions have fixed places")
        return encoding

    def files(self, outcome: Outcome) -> Mapping[str, str]:
        config = render(
            __package__,
            "openvla",
            name=self.name,
            mixture=self._mixture,
            cameras={role: self.cameras.get(role) for role in (PRIMARY, "secondary", *ROLES[1:])},
            state=["state"] if self.state else [None],
            encoding=self._encoding,
            platform=self._platform,
        )
        return {CONFIG: config}

    def next_command(self, out: AnyPath) -> str:
        words = ["torchrun", "--standalone", "--nproc-per-node", "1", str(out / CONFIG), "vla-scripts/finetune.py"]
        words += ["--data_root_dir", str(out.parent.parent.parent), "--dataset_name", str(self._mixture)]
        if self._encoding == _TWO_ARMS:
            words += ["--num_images_in_input", str(len(self.cameras)), "--use_proprio", "True"]
        return shlex.join(words)
