"""Tells what an INPUT is: a built dataset's name, an RLDS folder or its parent, a LeRobot folder or a raw folder."""

import os
from pathlib import Path

from robo_datasets.agilex import source as agilex
from robo_datasets.bridge import source as bridge
from robo_datasets.core.source import Source
from robo_datasets.droid_video.source import DroidSource, is_droid
from robo_datasets.errors import ConversionError, explaining_os_errors
from robo_datasets.io.lerobot import INFO_FILE as LEROBOT_INFO_FILE
from robo_datasets.io.storage.paths import AnyPath, StrPath, as_input, as_path, stays_inside, walk
from robo_datasets.neighbours import datasets_among
from robo_datasets.options import InputOptions
from robo_datasets.rlds.built import BuiltSource, build_metadata
from robo_datasets.rlds.folder import INFO_FILE, RldsFolder, find_rlds_folder
from robo_datasets.rlds.source import RldsSource
from robo_datasets.sources.lerobot.source import LeRobotSource


def tfds_data_dir(given: StrPath | None) -> AnyPath:
    """Where TFDS itself would look."""
    return as_path(given or os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets")


@explaining_os_errors()
def open_input(name: StrPath, data_dir: StrPath | None, options: InputOptions, if_empty: str | None = None) -> Source:
    """`if_empty` is the kind of recordings that a folder with none is taken for."""
    path, root = as_input(as_path(name)), tfds_data_dir(data_dir)
    dataset, _, version = os.fspath(name).partition(":")
    is_name = isinstance(path, Path) and not path.is_absolute() and (data_dir or not path.exists())
    if is_name and stays_inside(dataset) and (root / dataset).is_dir():
        return _open_rlds(_built_folder(root / dataset, version), options)
    if not path.is_dir():
        if path.exists():
            raise ConversionError(f"{path} is a file; pass its folder, and choose files with --include")
        raise ConversionError(f"{path} is neither a folder nor a dataset built in {root}; check it, or pass --data-dir")
    if (path / LEROBOT_INFO_FILE).exists():
        return LeRobotSource(path, options)
    return _open_rlds(path, options) if (path / INFO_FILE).exists() else _open_by_content(path, options, if_empty)


def _built_folder(dataset: AnyPath, version: str) -> AnyPath:
    folder = find_rlds_folder(dataset)
    if folder and version:
        folder = folder.parent / version
    if not (folder and (folder / INFO_FILE).exists()):
        raise ConversionError(f"{folder or dataset} holds no finished dataset; run its build to the end")
    return folder


def _open_by_content(folder: AnyPath, options: InputOptions, if_empty: str | None) -> Source:
    examples: dict[str, str] = {}
    files = list(walk(folder))
    for file in files:
        if agilex.is_recording(file):
            examples.setdefault("AgileX", file)
        elif bridge.is_recording(file):
            examples.setdefault("Bridge", file)
        # What we built below a raw folder does not make that folder ambiguous.
        elif file.endswith(f"/{INFO_FILE}") and not build_metadata((folder / file).parent):
            examples.setdefault("RLDS", file)
    if len(examples) > 1:
        kinds = " and ".join(f"{kind} ({file})" for kind, file in examples.items())
        raise ConversionError(f"{folder} mixes {kinds}; pass a folder that holds one kind")
    if "AgileX" in examples:
        return agilex.AgilexSource(folder, options)
    if "Bridge" in examples:
        return bridge.BridgeSource(folder, options)
    if rlds := find_rlds_folder(folder):
        source = _open_rlds(rlds, options)
        neighbours = datasets_among(folder.resolve(), files).items()
        source.neighbours = {path: kind for path, kind in neighbours if kind != "RLDS"}
        return source
    if if_empty in ("agilex", "bridge"):
        return (agilex.AgilexSource if if_empty == "agilex" else bridge.BridgeSource)(folder, options)
    raise ConversionError(
        f"{folder} holds no recordings: expected *.hdf5, out.npy or {INFO_FILE} at some depth, or {LEROBOT_INFO_FILE}"
    )


def _open_rlds(path: AnyPath, options: InputOptions) -> Source:
    folder = RldsFolder.read(path)
    if metadata := build_metadata(path):
        was_optional = {"agilex": agilex.is_optional, "bridge": bridge.is_optional}.get(metadata["source"])
        return BuiltSource(folder, metadata, options, was_optional)
    return (DroidSource if is_droid(folder.schema) else RldsSource)(folder, options)
