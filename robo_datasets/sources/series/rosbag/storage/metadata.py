"""rosbag2's metadata.yaml. The parts say what they hold themselves, so it only tells what should be there."""

import re
from collections import Counter
from dataclasses import dataclass, field
from posixpath import basename
from typing import Any

from robo_datasets.io.limits import MAX_SIDE_FILE_BYTES
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.sources.series.rosbag.storage.names import METADATA, METADATA_KEY, unpacked_name


@dataclass(frozen=True)
class Metadata:
    """Empty for a file that is missing, or of no use."""

    parts: list[str] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    notes: dict[str, str] = field(default_factory=dict)

    def lists(self, file: str) -> bool:
        """A part may have been compressed or unpacked since."""
        return unpacked_name(file) in map(unpacked_name, self.parts)


def read_metadata(folder: AnyPath) -> Metadata:
    path = folder / METADATA
    if not (path.exists() and 0 < path.stat().st_size <= MAX_SIDE_FILE_BYTES):
        return Metadata()
    return parse_metadata(path.read_bytes())


def parse_metadata(text: str | bytes) -> Metadata:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    try:
        content = YAML(typ="safe").load(text)
        return _metadata_of(content.get(METADATA_KEY, content))  # the copy in a part has no heading
    except (YAMLError, AttributeError, KeyError, TypeError, ValueError):
        return Metadata()


def notes_in(own_metadata: str) -> dict[str, str]:
    """YAML is slow to parse, and few bags have notes."""
    has_notes = re.search(r"custom_data:(?! *(~|null|\{\}))", own_metadata)
    return parse_metadata(own_metadata).notes if has_notes else {}


def _metadata_of(content: Any) -> Metadata:
    metadata = Metadata(
        parts=[basename(path) for path in content["relative_file_paths"]],  # older ones begin with the folder's name
        notes={str(key): text for key, text in (content.get("custom_data") or {}).items() if isinstance(text, str)},
    )
    for entry in content.get("topics_with_message_count") or ():
        metadata.counts[entry["topic_metadata"]["name"]] += int(entry["message_count"])
    return metadata
