"""Opens anything that `inspect` and `verify` take: every input, and our exports too."""

from robo_datasets.catalog import open_input
from robo_datasets.core.source import Source
from robo_datasets.errors import ConversionError, explaining_os_errors
from robo_datasets.exporter.tfrecord.checker import RecordExport
from robo_datasets.exporter.video.checker import INDEX_FILE, VideoExport
from robo_datasets.io.storage.paths import StrPath, as_path, walk
from robo_datasets.options import InputOptions
from robo_datasets.rlds.built import BuiltSource
from robo_datasets.rlds.source import RldsSource
from robo_datasets.sources.lerobot.source import LeRobotSource


@explaining_os_errors()
def open_anything(name: StrPath, data_dir: StrPath | None, options: InputOptions) -> Source:
    try:
        return open_input(name, data_dir, options)
    except ConversionError:
        path = as_path(name)
        if path.is_dir() and (path / INDEX_FILE).exists():
            return VideoExport(path, options)
        if path.is_dir() and any(file.endswith(".tfrecord") for file in walk(path)):
            return RecordExport(path, options)
        raise


def format_of(source: Source) -> str:
    if isinstance(source, LeRobotSource):
        return f"lerobot {source.folder.info['codebase_version']}"
    if isinstance(source, RldsSource):
        return (
            f"built {source.kind}"
            if isinstance(source, BuiltSource)
            else "droid rlds"
            if source.kind == "droid"
            else "rlds"
        )
    return source.kind if source.kind in ("agilex", "bridge") else f"{source.kind} export"
