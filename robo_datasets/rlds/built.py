"""Reads a dataset that we built as the episodes that went into it, in their order."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from robo_datasets.core.episode import Episode
from robo_datasets.core.source import Entry
from robo_datasets.errors import ConversionError
from robo_datasets.io.storage.paths import AnyPath, natural_key
from robo_datasets.options import InputOptions
from robo_datasets.rlds.folder import RldsFolder, read_description
from robo_datasets.rlds.records import Shard
from robo_datasets.rlds.source import RldsSource

METADATA_FILE = "metadata.json"  # TFDS's `info.metadata`
# {"shards": {file: [[id, path, number, size, checksum], ...]}, "attachments": {path: text}}
INDEX_FILE = "episodes.json"
BUILD_FORMAT = 1


def build_metadata(folder: AnyPath) -> dict[str, Any] | None:
    """What our build stored with the dataset; None for anyone else's."""
    if not (folder / METADATA_FILE).exists():
        return None
    metadata = read_description(folder / METADATA_FILE)
    if "robo_datasets_format" not in metadata:
        return None
    if metadata["robo_datasets_format"] != BUILD_FORMAT:
        raise ConversionError(f"{folder} was built by a newer robo_datasets; upgrade to read it")
    return metadata


class BuiltSource(RldsSource):
    def __init__(
        self,
        folder: RldsFolder,
        metadata: dict[str, Any],
        options: InputOptions,
        was_optional: Callable[[str], bool] | None,
    ) -> None:
        """`was_optional` is `is_optional` of the recordings that it was built from."""
        super().__init__(folder, options)
        self._was_optional = was_optional
        self.kind, self.usual_fps, self.robot_type = metadata["source"], metadata["fps"], metadata["robot_type"]
        self._build_options = metadata["options"]

    def is_optional(self, key: str) -> bool:
        return self._was_optional is not None and self._was_optional(key)

    def applied_options(self) -> dict[str, Any]:
        return dict(self._build_options)

    def entries(self) -> list[Entry]:
        shards = read_description(self.root / INDEX_FILE)["shards"]
        entries = [
            # The record's checksum, not the shard's stamp: a rebuild moves episodes between shards.
            Entry(id_, file, item, number, split, (size, checksum), size, path, None, files[file])
            for split, files in self._splits.items()
            for file in files
            for item, (id_, path, number, size, checksum) in enumerate(shards[file])
        ]
        return sorted(entries, key=lambda entry: (entry.number, natural_key(entry.id)))

    def attachments(self) -> dict[str, str]:
        return dict(read_description(self.root / INDEX_FILE)["attachments"])

    def describe(self, entry: Entry) -> str:
        return f"record {entry.item} ({entry.id})"

    def _episode(self, entry: Entry, shard: Shard) -> Episode:
        """Without the values that the build filled in, so that an export can count or omit them as from raw."""
        episode = super()._episode(entry, shard)
        filled = episode.metadata["filled"]
        return replace(
            episode,
            columns={key: column for key, column in episode.columns.items() if key not in filled},
            cameras={key: camera for key, camera in episode.cameras.items() if key not in filled},
            metadata={key: value for key, value in episode.metadata.items() if key != "filled"},
        )
