"""OpenVLA and OpenVLA-OFT."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from robo_datasets.core.dataset import Dataset
from robo_datasets.core.facts import ABSOLUTE, RELATIVE
from robo_datasets.core.info import Info
from robo_datasets.core.sides import VAL
from robo_datasets.core.source import Entry
from robo_datasets.core.space import GRIPPER, JOINTS, POSITION, is_known
from robo_datasets.errors import ConversionError
from robo_datasets.exporter.trainers.body import require_kind_of_actions
from robo_datasets.exporter.trainers.expected import ONE_HAND, deltas_of_one_hand, kinds_of
from robo_datasets.exporter.trainers.rlds import CONFIG, RldsTrainer, statistics_of_actions, stays_within
from robo_datasets.exporter.trainers.views import LEFT_WRIST, PRIMARY, RIGHT_WRIST, ROLES, WRIST
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.io.templates import render
from robo_datasets.jobs.rewording import lacks_task
from robo_datasets.jobs.summary import counted
from robo_datasets.jobs.target import Converted, Outcome
from robo_datasets.options import BuildOptions
from robo_datasets.transforms.spaces.asking import ask_for_spaces
from robo_datasets.transforms.spaces.targets import NotKnown, Unconvertible
from robo_datasets.transforms.spaces.vectors import Spaces


class _Platform(NamedTuple):
    """A robot platform for which OpenVLA-OFT has constants."""

    name: str
    chunk: int


_LIBERO, _BRIDGE, _ALOHA = _Platform("libero", 8), _Platform("bridge", 5), _Platform("aloha", 25)
_TWO_ARMS = "JOINT_POS_BIMANUAL"
_ENCODINGS = {7: "EEF_POS", 10: "EEF_R6", 14: _TWO_ARMS}  # by the action's width
_WAY_OUT = "Make such an action with --profile FILE, or use --for octo, or `export lerobot --for openpi`"
_FROM_MOTION = (
    "If the end-effector pose was measured, put it into the state with a --profile FILE, and declare state_space and "
    "action_space there: the action is then made of its motion. Or use --for octo, or `export lerobot --for openpi`"
)


class OpenVla(RldsTrainer):
    title = "OpenVLA"
    without_val = "OFT's --use_val_set fails, and OpenVLA trains on the first 95%"

    def __init__(self, info: Info, attachments: Mapping[str, str], options: BuildOptions) -> None:
        super().__init__(info, options, ROLES)
        self._info, self._encoding = info, self._action_encoding(info, options)
        self._state_width = self.state.width if self.state else 0
        is_two_arms = self._encoding == _TWO_ARMS
        self._platform = _ALOHA if is_two_arms else _BRIDGE if self._state_width == self.action.width == 7 else _LIBERO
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

    def _action_encoding(self, info: Info, options: BuildOptions) -> str:
        action, kinds = self.action, self.action.kinds
        encoding = _ENCODINGS.get(action.width)
        if encoding != _TWO_ARMS and require_kind_of_actions(info, self.title) == ABSOLUTE and JOINTS not in kinds:
            raise _refusal_of_poses(info)
        is_of_joints = JOINTS in kinds[:3] and bool(action.axes or action.is_known)
        if not encoding:
            raise ConversionError(
                "OpenVLA takes 6 deltas of the end-effector pose and a gripper, and OFT also 14 joints of two arms; "
                f"the action of {info.place} has {action.width} dimensions. "
                f"{_FROM_MOTION if is_of_joints else _WAY_OUT}"
            )
        if encoding == _TWO_ARMS:
            if POSITION in kinds and JOINTS not in kinds:
                raise ConversionError(
                    f"OFT treats 14 action dimensions as absolute joints, and these are poses. {_WAY_OUT}"
                )
            if require_kind_of_actions(info, self.title) == RELATIVE:
                raise ConversionError(
                    f"OFT treats 14 action dimensions as absolute joints, and these are relative. {_WAY_OUT}"
                )
        elif is_of_joints:
            joints = ", ".join(action.axes) or "such"
            raise ConversionError(f"OpenVLA refuses joint actions of one arm, and these are {joints}. {_FROM_MOTION}")
        elif info.facts.actions.value == ABSOLUTE:
            raise _refusal_of_poses(info)
        elif (GRIPPER in kinds[:-1] or action.is_known) and kinds[-1] != GRIPPER:
            found = ", ".join(action.axes or kinds)
            raise ConversionError(f"OpenVLA takes the gripper last, not as in {found}. {_WAY_OUT}")
        if not (action.axes or action.is_known):
            meaning = "absolute joints of two arms" if encoding == _TWO_ARMS else "deltas of a pose, and a gripper"
            self.warnings.append(
                f"the {action.width} action dimensions are assumed to be {meaning}, which the data does not state"
            )
        if encoding != _TWO_ARMS and not action.parts[-1].has_range:
            self.notes.append("  The gripper keeps its own values, since nothing states which of them is open")
        if options.grippers:
            self.warnings.append("--grippers does nothing for OpenVLA, whose actions have a fixed layout")
        return encoding

    def foresee(self, dataset: Dataset, entries: Sequence[Entry]) -> Iterator[str]:
        """Reads as far as the first episode that has a task."""
        again = () if dataset.source.format.is_stream else entries
        readings = dataset.read(again, lambda episode: any(one.task for one in dataset.transformed(episode)))
        have_tasks = (reading.value for reading in readings if reading.value is not None)
        if not next(have_tasks, True) and not any(have_tasks):
            raise self._refusal_without_tasks()
        return super().foresee(dataset, entries)

    def _refusal_without_tasks(self) -> ConversionError:
        return ConversionError(
            f"OpenVLA and OFT skip every episode that has no task, and {self._info.place} has no other to train on; "
            "give one with --task TEXT"
        )

    def _chunk(self, episodes: Converted) -> int:
        """The length of an action chunk: the platform's, unless no episode is that long."""
        usual, trained_on = self._platform.chunk, (written for entry, written in episodes if entry.split != VAL)
        longest_first = sorted(trained_on, key=lambda written: -written.steps)  # so that few wordings are parsed
        return min(usual, next((written.steps for written in longest_first if not lacks_task(written)), usual))

    def doubts(self, episodes: Converted, splits: Mapping[str, int]) -> Iterator[str]:
        yield from super().doubts(episodes, splits)
        if (chunk := self._chunk(episodes)) < self._platform.chunk:
            yield f"OFT's chunk is {chunk} actions, not {self._platform.chunk}, since no episode is longer"
        if short := sum(written.steps < chunk for _, written in episodes):
            yield f"{counted(short, 'episode')} left out for OFT by its config: shorter than a chunk of {chunk} actions"

    def _is_normalised(self, metadata: Path) -> list[bool]:
        """Both trainers clip a last value that is not normalised to -1 and 1, and train it as 0 if it never moves."""
        statistics, last = statistics_of_actions(metadata), self.action.width - 1
        if self._encoding == _TWO_ARMS:
            return self.action.width * [True]
        moves = len({one[end][last] for one in statistics for end in ("min", "max")}) > 1
        is_within = stays_within(statistics, last, -1, 1)
        if moves and not is_within and all(one["q01"][last] == one["q99"][last] for one in statistics):
            cause = f"the gripper of {self._info.place} moves too seldom for OpenVLA's quantiles, so it needs its range"
            raise ask_for_spaces(cause, self._info)
        return [*last * [True], not (moves and is_within)]

    def files(self, outcome: Outcome, metadata: Path) -> Mapping[str, str]:
        if all(lacks_task(written) for _, written in outcome.episodes):
            raise self._refusal_without_tasks()
        config = render(
            __package__,
            "openvla",
            name=self.name,
            mixture=self._mixture,
            cameras={role: self.cameras.get(role) for role in (PRIMARY, "secondary", *ROLES[1:])},
            state=["state"] if self.state else [None],
            encoding=self._encoding,
            is_normalised=self._is_normalised(metadata),
            platform=self._platform.name,
            constants={
                "ACTION_DIM": self.action.width,
                "PROPRIO_DIM": self._state_width or 1,  # it pads an absent state with one zero
                "NUM_ACTIONS_CHUNK": self._chunk(outcome.episodes),
            },
        )
        return {CONFIG: config}

    def next_command(self, out: AnyPath) -> str:
        words = ["torchrun", "--standalone", "--nproc-per-node", "1", str(out / CONFIG), "vla-scripts/finetune.py"]
        words += ["--data_root_dir", str(out.parent.parent.parent), "--dataset_name", str(self._mixture)]
        wrists = (LEFT_WRIST, RIGHT_WRIST) if "aloha" in str(self._mixture) else (WRIST,)
        if views := sum(role in self.cameras for role in wrists):
            words += ["--num_images_in_input", str(1 + views)]
        return shlex.join([*words, *(["--use_proprio", "True"] if self.state else [])])


def _refusal_of_poses(info: Info) -> ConversionError:
    """The error for absolute poses, which says why they could not be converted to deltas."""
    cause, spaces = "OpenVLA takes deltas of the end-effector pose, and these actions are absolute", Spaces.of(info)
    try:
        if kinds_of(spaces.action) == ONE_HAND:
            deltas_of_one_hand(spaces, info)
    except NotKnown as error:
        return ask_for_spaces(f"{cause}. To convert them, it {error}", info)
    except Unconvertible as error:
        return ConversionError(f"{cause}. It {error}")
    if is_known(spaces.action):
        return ConversionError(f"{cause}, and are not exactly one pose and then one gripper. {_WAY_OUT}")
    return ask_for_spaces(f"{cause}. They are converted once their space is known", info)
