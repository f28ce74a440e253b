"""The options of builds and exports. A flag `--a-b` is the field `a_b`."""

import dataclasses
import math
import numbers
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeVar, get_args

from robo_datasets.errors import ConversionError

T = TypeVar("T")

# Options that only some sources take, with those sources. Any other refuses them.
SOURCES_OWN = {
    "motion_threshold": "--trim and raw AgileX folders",
    "jpeg_order": "raw AgileX, HDF5, bags and folders of files",
    **dict.fromkeys(
        ("annotations", "keep_ranges", "drop_idle"), "DROID as RLDS, which `build droid_video` makes of raw episodes"
    ),
}
# These ask for what happens anyway on any other source, which only warns.
HARMLESS_ELSEWHERE = {
    "no_trim": "only AgileX recordings are trimmed",
    "keep_failures": "only DROID's build and video export leave such episodes out",
    "keep_unlabelled": "only DROID's build and video export leave such episodes out",
}
OPPOSITES = {"keep_failures": "require_success", "keep_unlabelled": "require_language"}


def flag(field: str) -> str:
    return "--for" if field == "trainer" else "--" + field.replace("_", "-")  # `for` cannot be a field's name


def changed_fields(options: Any) -> dict[str, Any]:
    """The fields that differ from their defaults, so that a new option leaves stored jobs valid."""
    values = ((field, getattr(options, field.name)) for field in dataclasses.fields(options))
    return {field.name: value for field, value in values if value != field.default}


def options_from(kind: type[T], settings: Mapping[str, Any]) -> T:
    """An instance of a class of options, from those of the settings that are its fields."""
    names = {field.name for field in dataclasses.fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: value for name, value in settings.items() if name in names})


def split_at_commas(texts: Sequence[str]) -> tuple[str, ...]:
    return tuple(name.strip() for text in texts for name in text.split(",") if name.strip())


def _numbers_as_texts(given: Any) -> Any:
    """Python and YAML give whole numbers as such. Anything else stays as it is."""
    if isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping):
        return tuple(map(_numbers_as_texts, given))
    return str(given) if isinstance(given, numbers.Integral) and not isinstance(given, bool) else given


def require(options: object, field: str, holds: bool, expected: str) -> None:
    if not holds:
        raise ConversionError(f"{flag(field)} must be {expected}, not {getattr(options, field)!r}")


def _require_number(options: object, field: str, low: float, high: float = math.inf, *, whole: bool = False) -> None:
    """A field that is set must lie in [low, high)."""
    value = getattr(options, field)
    is_number = isinstance(value, int if whole else int | float) and not isinstance(value, bool)
    bounds = f"at least {low:g}" + (f" and below {high:g}" if high < math.inf else "")
    kind = "a whole number" if whole else "a number"
    require(options, field, value is None or (is_number and low <= value < high), f"{kind} of {bounds}")


class About(NamedTuple):
    """What a field of options says of itself."""

    group: str | None = None  # in the help, if not that of its class
    edit: str | None = None  # the class that it makes or is a part of, as `MODULE:CLASS` below `transforms`
    help: str | None = None  # if the class's docstring does not have it
    is_file: bool = False
    is_public: bool = True  # its class is `robo_datasets.CLASS` too


def about(option: dataclasses.Field[Any]) -> About:
    found: About = option.metadata.get("about", About())
    return found


def _flag(default: Any, group: str | None, **more: Any) -> Any:
    return dataclasses.field(default=default, metadata={"about": About(group, **more)})


def _edit(default: Any, edit: str, help: str, **more: Any) -> Any:
    return _flag(default, _EDITS, edit=edit, help=help, **more)


_FACTS, _EDITS, _AGILEX, _DROID = "What the data means", "Edits", "Only for raw AgileX", "Only for DROID"


@dataclass(frozen=True, kw_only=True)
class InputOptions:
    """Which episodes are taken, how they are read, and how they are edited.

    Attributes:
        split: Take only this split of the input, or `all`. By default, an output that cannot mark splits takes `train`.
        limit: Stop after this many episodes have been kept.
        start_episode: Leave out the episodes whose number in the input is lower than this.
        include: Take only the recordings whose path matches this glob, or one in this file. Can be repeated.
        exclude: Leave out the recordings whose path matches this glob, or one in this file. Can be repeated.
        drop_episodes: Leave out the episodes with these numbers, such as 1,3,10-12. `inspect` and `review` show them.
        cut: Keep only these ranges of an episode's steps, each as an episode of its own. For example, 2=:60,60: splits
            episode 2 at step 60. Can be repeated.
        marks: Drop, cut and relabel episodes as this file says. The review page saves such a file.
        require_language: Leave out the episodes that have no instruction.
        require_success: Leave out the episodes that are not marked as successes.
        cameras: Take only these cameras, separated by commas.
        fps: The frame rate of the recordings, if their files do not state it. To change the rate, use --resample.
        actions: Whether the actions are absolute targets, or relative deltas or velocities, if that cannot be detected.
        val_fraction: Hold out this fraction of the episodes for validation. For a trainer that reads every episode,
            they are written to the folder OUT_val.
        keep_failures: Keep the failed episodes, which a build and a video export leave out.
        keep_unlabelled: Keep the episodes with no instruction, which a build and a video export leave out.
        annotations: Add DROID's published language annotations from this folder, before any filter.
        keep_ranges: Keep the ranges of steps that DROID's published file lists, each as an episode.
        drop_idle: Compute those ranges by openpi's rule, which leaves out the steps in which the robot is idle.
        no_trim: Keep the steps before the first motion, and the episodes in which nothing moves.
        jpeg_order: The channel order inside the JPEGs, if the recorder is unknown. It is bgr if RGB images were
            encoded with OpenCV.
        motion_threshold: How far the state must move to count as motion. By default, --trim fits it to each
            dimension's unit and noise, and the trim of AgileX recordings uses 0.01.
        max_per_task: Keep at most this many episodes of each task.
    """

    split: str | None = None
    limit: int | None = None
    start_episode: int = 0
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    drop_episodes: Sequence[str] = ()
    cut: Sequence[str] = ()
    marks: str | None = _flag(None, None, is_file=True)
    require_language: bool = False
    require_success: bool = False
    cameras: Sequence[str] = ()
    val_fraction: float = 0.0
    fps: float | None = _flag(None, _FACTS)
    jpeg_order: Literal["bgr", "rgb"] | None = _flag(None, _FACTS)
    actions: Literal["absolute", "relative"] | None = _flag(None, _FACTS)

    # Edits apply in this order, and each checks its own values. Resizing gives the same at any place, and must come
    # before the profile for depth that this keeps as an array.
    resize: str | None = _edit(None, "pictures:Resize", "Scale every image to this resolution, such as 224x224.")
    fit: Literal["stretch", "pad", "crop"] = _edit(
        "stretch", "pictures:Resize", "How --resize handles another aspect ratio."
    )
    trim: Literal["start", "end", "both"] | None = _edit(
        None, "motion:Trim", "Cut the idle steps at an episode's start, end or both."
    )
    motion_threshold: float | None = _flag(None, _EDITS)
    drop_noops: bool = _edit(False, "noops:DropNoOps", "Drop the steps whose relative action does nothing.")
    resample: float | None = _edit(
        None, "rate:Resample", "Change the frame rate to this, by dropping or repeating steps."
    )
    profile: str | None = _edit(
        None,
        "apply_profile:Profile",
        "Which arrays become the state, the action and the cameras: a JSON file, an Open X-Embodiment name, "
        "auto for the format's own choice, or none for every field.",
    )
    as_published: bool = _flag(
        False,
        _EDITS,
        help="Follow the published conversions of Open X-Embodiment and LIBERO, even where they are wrong.",
    )
    rename: Sequence[str] = _edit(
        (), "names:Rename", "Rename a camera or a field, by the name that `inspect` shows. Can be repeated."
    )
    drop_fields: Sequence[str] = _edit((), "names:DropFields", "Leave out these fields, separated by commas.")
    to_si: bool = _edit(False, "spaces.edits:ToSI", "Convert the state and the action to metres and radians.")
    to_actions: Literal["absolute", "delta", "hand_delta"] | None = _edit(
        None,
        "spaces.edits:ToActions",
        "Convert the action to absolute targets, or to deltas in the world or the end-effector frame.",
    )
    to_rotation: Literal["euler", "rotvec", "xyzw", "wxyz", "6d_rows", "6d_columns"] | None = _edit(
        None, "spaces.edits:ToRotation", "Convert every rotation in the state and the action to this format."
    )
    to_gripper: Literal["1_open", "0_open"] | None = _edit(
        None, "spaces.edits:ToGripper", "Scale every gripper to between 0 and 1, with either 1 or 0 for open."
    )
    task: str | None = _edit(None, "tasks:SetTasks", "Give every episode this task, which is its language instruction.")
    tasks: str | None = _edit(
        None,
        "tasks:SetTasks",
        'Set or correct tasks from a JSON file: {"paths": {GLOB: TEXT}, "texts": {OLD: NEW}}.',
        is_file=True,
    )
    default_task: str | None = _edit(
        None, "language:DefaultTask", "Give this task to the episodes that have none.", is_public=False
    )
    max_per_task: int | None = _flag(None, _EDITS)

    no_trim: bool = _flag(False, _AGILEX)
    keep_failures: bool = _flag(False, _DROID)
    keep_unlabelled: bool = _flag(False, _DROID)
    annotations: str | None = _flag(None, _DROID, is_file=True)
    keep_ranges: str | None = _flag(None, _DROID, is_file=True)
    drop_idle: bool = _flag(False, _DROID)

    def __post_init__(self) -> None:
        object.__setattr__(self, "drop_episodes", _numbers_as_texts(self.drop_episodes))
        for field in ("marks", "profile"):
            if isinstance(path := getattr(self, field), os.PathLike):
                object.__setattr__(self, field, os.fspath(path))
        for field in (one.name for one in dataclasses.fields(self) if one.type == Sequence[str]):
            given = getattr(self, field)
            texts = [given] if isinstance(given, str) else given
            holds = isinstance(texts, Sequence) and all(isinstance(text, str) for text in texts)
            require(self, field, holds, "text, or a list of texts")
            object.__setattr__(self, field, tuple(texts))
        object.__setattr__(self, "cameras", split_at_commas(self.cameras))
        for switch in dataclasses.fields(self):
            if switch.type is bool:  # "false" in a JSON config would otherwise count as true
                require(self, switch.name, isinstance(getattr(self, switch.name), bool), "true or false")
        for field in SIDE_FILES:
            kinds = (str, Mapping) if field == "tasks" else str  # a job stores the content of `SetTasks(texts=…)`
            require(self, field, isinstance(getattr(self, field) or "", kinds), "a path, as text")
        if self.keep_ranges and self.drop_idle:
            raise ConversionError("give either --keep-ranges or --drop-idle")
        _require_number(self, "limit", 1, whole=True)
        _require_number(self, "max_per_task", 1, whole=True)
        _require_number(self, "val_fraction", 0, 1)
        _require_number(self, "start_episode", 0, whole=True)
        _require_number(self, "motion_threshold", 0)
        _require_number(self, "fps", 0.01, 10_000)
        require(self, "actions", self.actions in ("absolute", "relative", None), "absolute or relative")
        require(self, "jpeg_order", self.jpeg_order in ("bgr", "rgb", None), "bgr or rgb")
        is_size = self.resize is None or re.fullmatch(r"[1-9]\d{0,3}x[1-9]\d{0,3}", str(self.resize)) is not None
        require(self, "resize", is_size, "HEIGHTxWIDTH, such as 480x640")

    @property
    def size(self) -> tuple[int, int] | None:
        """`resize` as height and width."""
        if self.resize is None:
            return None
        height, width = self.resize.split("x")
        return int(height), int(width)


SIDE_FILES = tuple(one.name for one in dataclasses.fields(InputOptions) if about(one).is_file)
EDITS = {one.name: edit for one in dataclasses.fields(InputOptions) if (edit := about(one).edit)}  # in their order
PUBLIC_EDITS = {edit for one in dataclasses.fields(InputOptions) if (edit := about(one).edit) and about(one).is_public}

FACTS = tuple(one.name for one in dataclasses.fields(InputOptions) if about(one).group == _FACTS)
# The setting of a profile that nobody named and that follows other edits, since `profile` has its place among those.
AUTO_SETTING = "auto_profile"
PATTERNS = ("include", "exclude")
BY_HAND = ("drop_episodes", "cut", "marks")  # they edit single episodes, so a job may change them
# A job applies these to the texts of converted episodes, so it may change them.
TASK_OPTIONS = ("task", "tasks")
MARKED_TASKS_SETTING = "marked_tasks"  # may change too; it is stored once a mark has given a task
# They only say which further files describe a result, so a job may change them.
FOR_TRAINER = ("trainer", "views", "grippers", "action_horizon")
FOR_TRAINER_SETTING = "spaces_for_trainer"  # the trainer for which spaces were converted; no update may change it
NO_TRAINER = "none"  # takes away the one that OUT was made for
_TRAINER = "Trainer"
Hdf5Layout = Literal["aloha", "aloha_jpeg", "rdt", "robomimic"]
_HDF5_LAYOUTS: Mapping[str, Hdf5Layout] = {  # by trainer
    "act": "aloha",
    "rdt": "rdt",
    "robomimic": "robomimic",
    "diffusion_policy": "robomimic",
}
TRAINERS_OF = {  # by command
    "build": ("openvla", "octo"),
    "export lerobot": ("gr00t", "openpi"),
    "export tfrecord": ("rdt",),
    "export hdf5": tuple(_HDF5_LAYOUTS),
}


def _require_trainer(options: object, trainer: str | None, command: str) -> None:
    serving = " or ".join(f"`{other}`" for other, trainers in TRAINERS_OF.items() if trainer in trainers)
    hint = "lerobot needs no flag" if trainer == "lerobot" else serving and f"{serving} serves {trainer}"
    choices = " or ".join(TRAINERS_OF[command]) + (f" here ({hint})" if hint else " here")
    require(options, "trainer", trainer in (*TRAINERS_OF[command], NO_TRAINER, None), choices)


def _as_names(given: Any) -> tuple[str, ...]:
    return split_at_commas(list(map(str, given if isinstance(given, list | tuple) else [given])))


@dataclass(frozen=True, kw_only=True)
class TrainerOptions:
    """What `BuildOptions` and `LeRobotOptions` say of the trainer that a dataset is for."""

    trainer: str | None = None
    views: Sequence[str] = _flag(
        (),
        _TRAINER,
        help="Choose the camera that the trainer gets as primary, wrist, left_wrist or right_wrist. Can be repeated.",
    )
    grippers: Sequence[str] = _flag(
        (), _TRAINER, help="The gripper dimensions, by name or index, such as 6,13; or none."
    )

    def _check_trainer(self, command: str) -> None:
        _require_trainer(self, self.trainer, command)
        for field in ("views", "grippers"):
            object.__setattr__(self, field, _as_names(getattr(self, field)))
        require(self, "grippers", "none" not in self.grippers or len(self.grippers) == 1, "names or indices, or none")
        for field in changed_fields(self) if self.trainer in (None, NO_TRAINER) else ():
            if field in FOR_TRAINER and field != "trainer":
                raise ConversionError(f"{flag(field)} is for a trainer's files; give --for too")


@dataclass(frozen=True, kw_only=True)
class BuildOptions(TrainerOptions):
    """How a dataset is stored.

    Attributes:
        name: The dataset's name for tfds.load. AgileX, Bridge and DROID have one by default; any other input needs one.
        config: The name of the TFDS config, which is a variant of the dataset.
        picture_format: The format of every colour image. By default it is JPEG, and PNG where JPEG would lose detail.
    """

    name: str | None = None
    config: str = "default"
    picture_format: Literal["jpeg", "png"] | None = None
    trainer: str | None = _flag(
        None, _TRAINER, help="Build the dataset for openvla or octo, and write that trainer's config."
    )

    def __post_init__(self) -> None:
        self._check_trainer("build")
        require(self, "picture_format", self.picture_format in ("jpeg", "png", None), "jpeg or png")
        is_name = re.fullmatch(r"\w[\w.-]*", self.config, re.ASCII) is not None
        require(self, "config", is_name, "a name of letters, digits, _, - and .")
        is_name = self.name is None or re.fullmatch(r"[a-z][a-z0-9_]*", self.name) is not None
        require(self, "name", is_name, "lower-case letters, digits and _, starting with a letter")


@dataclass(frozen=True, kw_only=True)
class TFRecordOptions:
    """What a TFRecord export holds beside its records."""

    trainer: str | None = _flag(
        None, _TRAINER, help="With rdt, also write the script that trains RDT. Updates keep it until --for none."
    )

    def __post_init__(self) -> None:
        _require_trainer(self, self.trainer, "export tfrecord")


@dataclass(frozen=True, kw_only=True)
class Hdf5Options:
    """What an HDF5 export holds.

    Attributes:
        layout: How the files are laid out. The default is the trainer's, or else aloha, with uncompressed images.
        length: Give every episode this many steps, by cutting its end or by repeating its last step.
        keep_raw: Add the input's own fields, as `raw_NAME`, beside the standard ones.
    """

    layout: Hdf5Layout | None = None
    length: int | None = None
    keep_raw: bool = False
    trainer: str | None = _flag(
        None,
        _TRAINER,
        help="Write the layout and the config for act, rdt, robomimic or diffusion_policy. "
        "Updates keep the config until --for none.",
    )
    views: Sequence[str] = _flag(
        (), _TRAINER, help="Choose the camera that RDT gets as primary, left_wrist or right_wrist. Can be repeated."
    )

    def __post_init__(self) -> None:
        _require_trainer(self, self.trainer, "export hdf5")
        require(self, "layout", self.layout in (*get_args(Hdf5Layout), None), " or ".join(get_args(Hdf5Layout)))
        if own := _HDF5_LAYOUTS.get(self.trainer or ""):
            require(self, "layout", self.layout in (own, None), f"{own} for {self.trainer}")
        _require_number(self, "length", 1, 1_000_000, whole=True)
        require(self, "keep_raw", isinstance(self.keep_raw, bool), "true or false")
        object.__setattr__(self, "views", _as_names(self.views))
        if self.views and self.chosen_layout != "rdt":
            raise ConversionError("--views is for --for rdt; the other layouts keep every camera that --cameras takes")

    @property
    def chosen_layout(self) -> Hdf5Layout:
        return self.layout or _HDF5_LAYOUTS.get(self.trainer or "", "aloha")


@dataclass(frozen=True, kw_only=True)
class VideoOptions:
    """How videos are encoded.

    Attributes:
        codec: The video codec. The default is h264, but a LeRobot export of a LeRobot dataset copies its videos.
        crf: The constant rate factor: a lower one gives better and larger videos. For LeRobot the default is 22 with
            h264 and 30 with av1, and for `export video` it is 14 and 20.
        gop: The number of frames between keyframes: a lower one gives larger videos that are quicker to seek in.
            For LeRobot the default is 4 with h264 and 2 with av1.
    """

    codec: Literal["h264", "av1"] | None = None
    crf: int | None = None
    gop: int | None = None

    def __post_init__(self) -> None:
        require(self, "codec", self.codec in ("h264", "av1", None), "h264 or av1")
        low, high = (1, 64) if self.codec == "av1" else (0, 52)
        _require_number(self, "crf", low, high, whole=True)
        _require_number(self, "gop", 1, 2**16, whole=True)


@dataclass(frozen=True, kw_only=True)
class LeRobotOptions(TrainerOptions):
    """What a LeRobot dataset holds.

    Attributes:
        format_version: The default, v3.0, is for current lerobot. v2.1 is for lerobot 0.3.3, and --for implies it.
        images: Store the images in the parquet files, instead of as videos.
        keep_raw: Add the input's own fields, as `raw.NAME`, beside the standard ones.
        robot_type: The robot's name, if the input states none or another.
        data_file_mb: In v3.0, start a new parquet file at this size.
        video_file_mb: In v3.0, start a new video file at this size.
    """

    format_version: Literal["v3.0", "v2.1"] = "v3.0"
    images: bool = False
    keep_raw: bool = False
    robot_type: str | None = None
    data_file_mb: float = 100
    video_file_mb: float = 200
    trainer: str | None = _flag(
        None,
        _TRAINER,
        help="Write the dataset and the config for gr00t or openpi. Updates keep the config until --for none.",
    )
    action_horizon: int | None = _flag(
        None, _TRAINER, help="The number of actions in a chunk. The default is 50 for openpi and 16 for GR00T."
    )

    def __post_init__(self) -> None:
        self._check_trainer("export lerobot")
        _require_number(self, "action_horizon", 1, 10_000, whole=True)
        require(self, "format_version", self.format_version in ("v3.0", "v2.1"), "v3.0 or v2.1")
        _require_number(self, "data_file_mb", 0.001)
        _require_number(self, "video_file_mb", 0.001)


@dataclass(frozen=True, kw_only=True)
class HubOptions:
    """Where a LeRobot dataset goes on the Hugging Face Hub.

    Attributes:
        repo_id: The dataset's name on the Hub. Without OUT, it is written where lerobot looks for that name.
        push_to_hub: Upload the dataset when it is finished.
        public: Make the uploaded dataset public. By default it is private.
        license: The licence to state on the dataset's card, as the Hub names it, such as cc-by-4.0.
    """

    repo_id: str | None = None
    push_to_hub: bool = False
    public: bool = False
    license: str | None = None

    def __post_init__(self) -> None:
        name = r"\w([\w.-]{0,94}\w)?"
        is_name = re.fullmatch(f"{name}/{name}", self.repo_id or "", re.ASCII) is not None
        is_needed = self.push_to_hub or self.repo_id is not None
        require(self, "repo_id", is_name or not is_needed, "OWNER/NAME, in letters, digits, _, - and .")
        is_license = self.license is None or re.fullmatch(r"[a-z0-9][a-z0-9.+-]*", self.license) is not None
        require(self, "license", is_license, "one of the Hub's names, in lower case, such as mit or cc-by-4.0")


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """How a job runs, and what it does with an earlier result.

    Attributes:
        workers: The number of worker processes. The default is ROBO_DATASETS_WORKERS, or what fits the machine.
        overwrite: Convert everything again, with any options. OUT stays as it is until the new result is complete, and
            then loses every episode that is not in the input.
        append: Add the input's new episodes to OUT, which keeps all that it has, even those whose recordings are gone.
        restore: With --append, bring back the excluded episodes that match this glob, or one in this file.
            Can be repeated.
        prune: Delete the episodes that have left OUT. Otherwise they are set aside, so that they can return.
        quiet: Print only failures, errors, and changes to the episodes that OUT already had.
        executor: Run the work here, and not in processes of this package. Set `workers` to its size.
        scheduler: Run the work on the Dask cluster at this address.
        num_jobs: Do only one part of the work, as one of this many jobs. A last run without this flag joins the parts.
        job_index: The number of this job among --num-jobs, counted from 0.
    """

    workers: int | None = None
    overwrite: bool = False
    append: bool = False
    restore: Sequence[str] = ()
    prune: bool = False
    quiet: bool = False
    executor: Executor | None = None
    scheduler: str | None = None
    num_jobs: int | None = None
    job_index: int | None = None

    def __post_init__(self) -> None:
        if (self.num_jobs is None) != (self.job_index is None):
            raise ConversionError("--num-jobs and --job-index go together")
        if self.append and self.overwrite:
            raise ConversionError("give either --append, which keeps what OUT holds, or --overwrite, which replaces it")
        object.__setattr__(self, "restore", (self.restore,) if isinstance(self.restore, str) else tuple(self.restore))
        if self.restore and not self.append:
            raise ConversionError("--restore needs --append. Without that, OUT takes all that no flag leaves out")
        if self.executor and self.scheduler:
            raise ConversionError("give either an executor or a scheduler")
        _require_number(self, "num_jobs", 1, whole=True)
        _require_number(self, "job_index", 0, self.num_jobs or 1, whole=True)
        _require_number(self, "workers", 1, whole=True)
