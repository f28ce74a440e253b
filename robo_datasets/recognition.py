"""How an INPUT is told to be of one of the formats in the catalog."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from robo_datasets.catalog import EXPORTERS, SOURCES, load, raw_row_of, source_classes
from robo_datasets.core.source import Opener, Source, expected_files
from robo_datasets.droid_video.source import DroidSource, is_droid
from robo_datasets.errors import BadEpisode, ConversionError
from robo_datasets.io.lerobot import INFO_FILE as LEROBOT_INFO_FILE
from robo_datasets.io.storage.markers import datasets_among, outside_hdf5_exports
from robo_datasets.io.storage.paths import AnyPath, StrPath, as_input, as_path, stamp, stays_inside, walk
from robo_datasets.io.text import some_of
from robo_datasets.options import InputOptions
from robo_datasets.rlds.built import BuiltSource, build_metadata
from robo_datasets.rlds.folder import INFO_FILE, RldsFolder, find_rlds_folder
from robo_datasets.rlds.source import RldsSource
from robo_datasets.sources.series.media import footage_beside, unread_footage
from robo_datasets.sources.series.zarr.caches import training_caches


def tfds_data_dir(given: StrPath | None) -> AnyPath:
    """Where TFDS itself would look."""
    return as_path(given or os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets")


def recognise(name: StrPath, data_dir: StrPath | None, if_empty: str | None = None) -> Opener:
    """A built dataset's name, or a folder. `if_empty` names the source that an empty folder is taken for."""
    path, root = as_input(as_path(name)), tfds_data_dir(data_dir)
    dataset, _, version = os.fspath(name).partition(":")
    is_name = isinstance(path, Path) and not path.is_absolute() and (data_dir or not path.exists())
    if is_name and stays_inside(dataset) and (root / dataset).is_dir():
        return _rlds(_built_folder(root / dataset, version))
    if not path.is_dir():
        if as_path(name).exists():
            return _single_file(as_path(name))
        raise ConversionError(f"{path} is neither a folder nor a dataset built in {root}; check it, or pass --data-dir")
    if (path / LEROBOT_INFO_FILE).exists():
        return partial(load(SOURCES["lerobot"].source), path.resolve())
    if (path / INFO_FILE).exists():
        return _rlds(path)
    return _as_export(path, is_input=True) or _by_content(path, if_empty)


def recognise_input_or_export(name: StrPath, data_dir: StrPath | None) -> Opener:
    """For `inspect` and `verify`, which read our exports back too."""
    try:
        return recognise(name, data_dir)
    except ConversionError:
        if as_path(name).is_dir() and (opener := _as_export(as_path(name), is_input=False)):
            return opener
        raise


def _as_export(folder: AnyPath, *, is_input: bool) -> Opener | None:
    readers = (load(row.reader) for row in reversed(EXPORTERS.values()) if row.reader and row.is_input == is_input)
    return next((partial(reader, folder.resolve()) for reader in readers if reader.holds(folder)), None)


def as_kind(open_source: Opener, *kinds: str | None) -> Opener:
    """Reads the folders of a named dataset's recorder as that dataset's episodes, if it is of one of these kinds."""
    return partial(_as_kind, open_source, kinds)


def _as_kind(open_source: Opener, kinds: Sequence[str | None], options: InputOptions) -> Source:
    source = open_source(options)
    row = raw_row_of(source)
    return load(row.raw)(source) if row and row.raw and row in (SOURCES.get(kind or "") for kind in kinds) else source


def _single_file(path: AnyPath) -> Opener:
    """The opener for one file, which only general formats take. A broken one goes by its name, and fails later."""
    looks = {source: _look_at(source, path.parent, [path.name]) for source in source_classes([]).values()}
    found = [source for source, look in looks.items() if look.recognised]
    found += [source for source, look in looks.items() if look.broken and source.format.offers_series]
    if not (found and found[0].format.offers_series):
        raise ConversionError(f"{path} is a file; pass its folder, and choose files with --include")
    open_source = partial(found[0], path.parent.resolve() / path.name)
    return (
        open_source if found[0].name == "folder" else partial(_with_neighbours, open_source, {}, footage_beside(path))
    )


def _built_folder(dataset: AnyPath, version: str) -> AnyPath:
    folder = find_rlds_folder(dataset)
    if folder and version:
        folder = folder.parent / version
    if not (folder and (folder / INFO_FILE).exists()):
        raise ConversionError(f"{folder or dataset} holds no finished dataset; run its build to the end")
    return folder


def _rlds(path: AnyPath) -> Opener:
    if built := build_metadata(path):
        row = SOURCES.get(built["source"])
        return partial(BuiltSource, path.resolve(), recorded_as=(load(row.source) if row else Source).format)
    return partial(DroidSource if is_droid(RldsFolder.read(path).schema) else RldsSource, path.resolve())


def _with_neighbours(
    open_source: Opener, neighbours: dict[AnyPath, str], footage: Sequence[str], options: InputOptions
) -> Source:
    source = open_source(options)
    source.neighbours |= neighbours
    source.unread_footage = footage
    return source


class _Look(NamedTuple):
    """What a source makes of the files whose names suit it."""

    recognised: str | None = None
    foreign: str | None = None  # one that can be read, and is of another format
    broken: str | None = None


def _look_at(source: type[Source], folder: AnyPath, files: list[str]) -> _Look:
    look = _Look()
    for file in filter(source.may_hold, files):
        try:
            if not stamp(folder / file)[0]:  # also a pipe, which only a worker may wait for
                raise BadEpisode("is empty")
            if source.recognises(folder / file):
                return _Look(recognised=file)
            look = look._replace(foreign=look.foreign or file)
        except Exception:
            look = look._replace(broken=look.broken or file)
    return look


def _by_content(folder: AnyPath, if_empty: str | None) -> Opener:
    files, broken_plugins = outside_hdf5_exports(list(walk(folder))), list[str]()
    caches = training_caches(files)
    files = [file for file in files if file not in caches]
    classes = source_classes(broken_plugins, but=["folder"])  # which is what is left, and is slow to import
    looks = {title: _look_at(source, folder, files) for title, source in classes.items()}
    examples: dict[str, str] = {}
    for title, look in looks.items():
        if look.recognised and not any(classes[other].may_hold(look.recognised) for other in examples):
            examples[title] = look.recognised
    # What we built below a raw folder does not make that folder ambiguous.
    datasets = [file for file in files if file.endswith(f"/{INFO_FILE}")]
    if theirs := next((file for file in datasets if not build_metadata((folder / file).parent)), None):
        examples["RLDS"] = theirs
    # Bags and other files often lie beside the recordings that were made of them.
    general = {
        title: file for title, file in examples.items() if title in classes and classes[title].format.offers_series
    }
    passed_over = {} if examples == general else {folder.resolve() / file: title for title, file in general.items()}
    examples = {title: file for title, file in examples.items() if title not in passed_over.values()}
    passed_over |= {folder.resolve() / file: "cached" for file in sorted(caches)}
    if len(examples) > 1:
        kinds = " and ".join(f"{title} ({file})" for title, file in examples.items())
        raise ConversionError(f"{folder} mixes {kinds}; pass a folder that holds one kind")
    # Files that are all broken are taken by their names, so that each is named with its fault.
    by_name = [title for title, look in looks.items() if look.broken and not look.foreign]
    by_earlier_run = [  # a general format's fields are known only from recordings
        title
        for title, one in classes.items()
        if one.name == if_empty and one.suffixes and not one.format.offers_series
    ]
    if "RLDS" not in examples and (titles := [*examples, *by_name, *by_earlier_run]):
        source = classes[titles[0]]
        is_ours = source.__module__.startswith("robo_datasets.")  # another package's may read those too
        footage = unread_footage(folder, files) if is_ours else []
        opener = partial(_with_neighbours, partial(source, folder.resolve()), passed_over, footage)
        # A file of a fixed layout lacks no table, so only videos beside it can be part of its recording.
        if is_ours and ".h5" in source.suffixes and (source.format.offers_series or footage):
            from robo_datasets.companions import with_companions

            return with_companions(folder.resolve(), files, opener)
        return opener
    if rlds := find_rlds_folder(folder):
        neighbours = datasets_among(folder.resolve(), files).items()
        others = {path: name for path, name in neighbours if name != "RLDS"}
        return partial(_with_neighbours, _rlds(rlds), others | passed_over, ())
    from robo_datasets.sources.series.folder.finding import find_takes

    if find_takes(folder.resolve(), files).takes:
        return partial(_as_folder_of_files, folder.resolve(), broken_plugins)
    raise ConversionError(". ".join([_nothing_found(folder, files, source_classes([]), looks), *broken_plugins]))


def _as_folder_of_files(folder: AnyPath, broken_plugins: Sequence[str], options: InputOptions) -> Source:
    """Its files may be of the format of a package that is broken, which would have read them in another way."""
    from robo_datasets.sources.series.folder.source import FolderSource

    source = FolderSource(folder, options)
    if broken_plugins and not (options.profile or source.recorders()):
        way_out = f"If {folder} is not of that format, pass --profile with a file or with `none`"
        raise ConversionError(". ".join([*broken_plugins, way_out]))
    return source


def _nothing_found(folder: AnyPath, files: list[str], classes: dict[str, type[Source]], looks: dict[str, _Look]) -> str:
    for title, look in looks.items():
        if look.foreign:
            return (
                f"{folder} holds no recordings that robo_datasets can read: {look.foreign} is not in {title}'s layout. "
                "Your own function can read it, through robo_datasets.from_episodes"
            )
    if footage := unread_footage(folder, files):
        return (
            f"{folder} holds no recordings: it has {some_of(footage)}, but no table, JSON, array or pickle with a row "
            "for each step. Unpack any archives; Episode.from_arrays takes a video beside your own arrays"
        )
    if below := datasets_among(folder, files):
        dataset, name = next(iter(below.items()))
        return f"{folder} holds no recordings, but there is {name} data in {dataset}; pass that folder"
    expected = [expected_files(source) for source in classes.values() if source.suffixes]
    expected += [f"{INFO_FILE} at some depth", LEROBOT_INFO_FILE]
    return f"{folder} holds no recordings: expected {'; or '.join(dict.fromkeys(expected))}"
