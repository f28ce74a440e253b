"""The one table of sources, exporters and trainers.

Each is named here and imported only when it is needed. Other packages add theirs through entry points.
"""

import pkgutil
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from importlib import metadata
from typing import Any

from robo_datasets.core.source import Source
from robo_datasets.errors import ConversionError
from robo_datasets.exporter.base import Exporter, plan_files
from robo_datasets.exporter.trainers.expected import with_conversions
from robo_datasets.jobs.checker import Checker
from robo_datasets.jobs.target import Plan
from robo_datasets.options import (
    FOR_TRAINER_SETTING,
    BuildOptions,
    Hdf5Options,
    LeRobotOptions,
    TFRecordOptions,
    TrainerOptions,
)

SOURCES_GROUP, EXPORTERS_GROUP = "robo_datasets.sources", "robo_datasets.exporters"


@dataclass(frozen=True)
class SourceRow:
    """One source format. Its classes are named by their paths below `robo_datasets`."""

    title: str
    source: str
    builder: str = "rlds.builder:AnyDataset"
    command: str | None = None  # the word of `build WORD RAW`, which takes a folder for this format without looking
    checker: str | None = None  # for a format that we also write
    raw: str | None = None  # makes the same episodes of its recorder's folders, which are otherwise a `folder`


@dataclass(frozen=True)
class ExporterRow:
    """Its `plan` function and its classes, by names below `robo_datasets`."""

    plan: str
    checker: str
    reader: str | None = None  # reads the export back, unless one of `SOURCES` does
    is_input: bool = False  # whether that reader serves every command, and not only those that check


_LEROBOT_CHECKER = "exporter.lerobot.checker:LeRobotChecker"
SOURCES = {
    "agilex": SourceRow("AgileX", "agilex.source:AgilexSource", "agilex.agilex_dataset_builder:AgilexRdt", "agilex"),
    "bridge": SourceRow(
        "Bridge",
        "bridge.source:BridgeSource",
        "bridge.bridge_dataset_builder:BridgeNumpy",
        "bridge",
        raw="bridge.raw_source:RawBridgeSource",
    ),
    "droid": SourceRow(
        "DROID",
        "droid_video.source:DroidSource",
        "droid_video.droid_video_dataset_builder:DroidVideo",
        "droid_video",
        "rlds.checker:RldsChecker",
        "droid_video.raw_source:RawDroidSource",
    ),
    "rlds": SourceRow("RLDS", "rlds.source:RldsSource", checker="rlds.checker:RldsChecker"),
    "built": SourceRow("built", "rlds.built:BuiltSource", checker="rlds.checker:RldsChecker"),
    "lerobot": SourceRow(
        "LeRobot",
        "sources.lerobot.source:LeRobotSource",
        "sources.lerobot.builder:FromLeRobot",
        checker=_LEROBOT_CHECKER,
    ),
    "hdf5": SourceRow("HDF5", "sources.series.hdf5.source:Hdf5Source"),
    "zarr": SourceRow("zarr", "sources.series.zarr.source:ZarrSource"),
    "rosbag": SourceRow("ROS", "sources.series.rosbag.source:BagSource"),
    "folder": SourceRow("folder", "sources.series.folder.source:FolderSource"),
}
EXPORTERS = {
    "tfrecord": ExporterRow(
        "exporter.tfrecord.exporter:plan",
        "exporter.tfrecord.checker:RecordChecker",
        "exporter.tfrecord.checker:RecordExport",
    ),
    "lerobot": ExporterRow("exporter.lerobot.exporter:plan", _LEROBOT_CHECKER),
    "hdf5": ExporterRow(
        "exporter.hdf5.exporter:plan",
        "exporter.hdf5.checker:Hdf5Checker",
        "exporter.hdf5.reader:Hdf5Export",
        is_input=True,
    ),
    "video": ExporterRow(
        "exporter.video.exporter:plan", "exporter.video.checker:VideoChecker", "exporter.video.checker:VideoExport"
    ),
}
TRAINERS: Mapping[type, Mapping[str, str]] = {  # by the options of the format that they read
    LeRobotOptions: {"gr00t": "exporter.trainers.gr00t:Gr00t", "openpi": "exporter.trainers.openpi:Openpi"},
    BuildOptions: {"openvla": "exporter.trainers.openvla:OpenVla", "octo": "exporter.trainers.octo:Octo"},
    TFRecordOptions: {"rdt": "exporter.trainers.rdt:Rdt"},
    Hdf5Options: {
        "act": "exporter.hdf5.trainers.act:Act",
        "rdt": "exporter.hdf5.trainers.rdt:Rdt",
        "robomimic": "exporter.hdf5.trainers.robomimic:Robomimic",
        "diffusion_policy": "exporter.hdf5.trainers.diffusion_policy:DiffusionPolicy",
    },
}
BUILD_COMMANDS = {row.command: row for row in SOURCES.values() if row.command}
_RESERVED_NAMES = ("agilex_rdt", "bridge_numpy", "droid_video")  # of the builders that we register with TFDS


def load(name: str) -> Any:
    return pkgutil.resolve_name(f"robo_datasets.{name}")


def _plugin(point: metadata.EntryPoint, base: type) -> Any:
    try:
        found = point.load()
    except Exception as error:
        raise ConversionError(
            f"the {point.group} entry {point.name} = {point.value} cannot be loaded: {error!r}"
        ) from error
    if not (isinstance(found, type) and issubclass(found, base)):
        raise ConversionError(
            f"the {point.group} entry {point.name} = {point.value} is not a robo_datasets.{base.__name__}"
        )
    return found


def source_classes(broken: list[str], *, but: Collection[str] = ()) -> dict[str, type[Source]]:
    """The classes by title. Plugins come first, since they may know a special form of a format that we read too.

    `but` names those of ours that are not wanted, and so need not be imported.
    """
    classes: dict[str, type[Source]] = {}
    for point in metadata.entry_points(group=SOURCES_GROUP):
        try:
            classes[point.name] = found = _plugin(point, Source)
            if getattr(found, "name", None) is None:
                found.name = point.name
        except ConversionError as error:  # it must not keep anyone from converting other formats
            broken.append(str(error))
    return classes | {row.title: load(row.source) for name, row in SOURCES.items() if name not in but}


def exporter_names() -> list[str]:
    return [*EXPORTERS, *(point.name for point in metadata.entry_points(group=EXPORTERS_GROUP))]


def planner(name: str) -> Callable[..., Plan]:
    """The function from a dataset, and the exporter's options if it has any, to a plan."""
    if name in EXPORTERS:
        plan: Callable[..., Plan] = load(EXPORTERS[name].plan)
        return plan
    for point in metadata.entry_points(group=EXPORTERS_GROUP, name=name):
        return partial(plan_files, name=name, exporter=_plugin(point, Exporter))
    raise ConversionError(f"cannot export to {name!r}; choose from {', '.join(exporter_names())}")


def for_trainer(
    plan: Plan, options: TrainerOptions | TFRecordOptions | Hdf5Options, earlier: Mapping[str, Any]
) -> Plan:
    """The plan with its trainer's conversions and files. `earlier` has the settings of the result that it updates."""
    plan = with_conversions(plan, options.trainer, earlier.get(FOR_TRAINER_SETTING))
    if not options.trainer:
        return plan
    trainers = next(names for kind, names in TRAINERS.items() if isinstance(options, kind))
    return replace(plan, make_trainer=partial(load(trainers[options.trainer]), options=options))


def row_of(source: Source) -> SourceRow:
    """Another package's source has no row of its own."""
    row = SOURCES.get(source.name)
    is_its_own = row and any(_is_of_class(source, name) for name in (row.source, row.raw) if name)
    return row if row and is_its_own else SourceRow(source.name, "")


def raw_row_of(source: Source) -> SourceRow | None:
    """The named dataset whose recorder wrote this folder of files, if any did."""
    rows = SOURCES.values() if source.name == "folder" else ()
    return next((row for row in rows if row.raw and load(row.raw).of(source)), None)


def builder_for(row: SourceRow, name: str | None) -> tuple[Any, str | None]:
    """The builder, and the name that it is given, if that is not its own."""
    from robo_datasets.rlds.builder import require_free_name

    builder = load(row.builder)
    if builder.name in _RESERVED_NAMES and name in (None, builder.name):
        return builder, None
    if name is None:
        raise ConversionError(
            f"a dataset built from {row.title} needs --name; only AgileX, Bridge and DROID have their own"
        )
    require_free_name(name, _RESERVED_NAMES)
    return builder, name


def exporter_of(stored: Source) -> ExporterRow | None:
    """The row of the exporter whose output this source reads back, or None if it is an ordinary source."""
    return next((row for row in EXPORTERS.values() if row.reader and _is_of_class(stored, row.reader)), None)


def _is_of_class(source: Source, name: str) -> bool:
    """Whether the source is of exactly the named class, which is not imported for that."""
    return f"{type(source).__module__}:{type(source).__name__}" == f"robo_datasets.{name}"


def checker_for(stored: Source) -> Checker | None:
    """The checker of a build or an export, or None for raw recordings."""
    name = (exporter_of(stored) or row_of(stored)).checker
    return load(name)(stored) if name else None
