"""The file that lists an HDF5 export's episodes and says what its fields mean, which neither layout has a place for."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from robo_datasets.core.facts import Facts
from robo_datasets.core.fields import Field
from robo_datasets.core.info import Info
from robo_datasets.core.labels import Label
from robo_datasets.errors import ConversionError
from robo_datasets.io.storage.markers import HDF5_INDEX_FILE
from robo_datasets.io.storage.paths import AnyPath, stays_inside
from robo_datasets.io.text import read_object, write_json
from robo_datasets.options import Hdf5Options
from robo_datasets.transforms.meaning import facts_to_store

INDEX_FORMAT = 1


@dataclass(frozen=True)
class StoredField:
    """`path` is below an episode's group, and `name` is its standard one, such as `observation.state`."""

    path: str
    name: str
    dtype: str
    shape: Sequence[int]
    axes: Any = None
    is_camera: bool = False
    is_depth: bool = False
    unit: str | None = None

    @classmethod
    def of(cls, path: str, field: Field, label: Label) -> Self:
        return cls(path, label.name, field.dtype, field.shape, label.axes, field.is_camera, label.is_depth, field.unit)

    @property
    def field(self) -> Field:
        return Field(self.dtype, tuple(self.shape), self.is_camera, unit=self.unit)

    @property
    def label(self) -> Label:
        return Label(self.name, self.axes, self.is_depth)


@dataclass(frozen=True)
class StoredEpisode:
    """Where an episode is, and where it came from.

    Attributes:
        source_index: Its recording's number in the input.
        source_item: Its place in that recording's file.
        part: What tells it from the other parts of that recording, if there are any.
    """

    file: str
    group: str
    steps: int
    split: str
    identity: str
    source_path: str
    source_index: int
    source_item: int
    part: str

    @property
    def demo(self) -> str:
        """The name of its group in robomimic's layout, such as `demo_3`. Empty if it has a file of its own."""
        return self.group.rpartition("/")[2]


@dataclass(frozen=True)
class Index:
    """`options` are those that shape the episodes, and `fields` is by key."""

    options: Hdf5Options
    facts: Facts
    fields: Mapping[str, StoredField]
    episodes: Sequence[StoredEpisode]

    @classmethod
    def read(cls, folder: AnyPath) -> Self:
        path = folder / HDF5_INDEX_FILE
        try:
            stored = read_object(path)
            if stored["format"] != INDEX_FORMAT:
                raise ConversionError(f"{path} was written by a newer robo_datasets; upgrade to read it")
            episodes = [StoredEpisode(**one) for one in stored["episodes"]]
            if outside := [one.file for one in episodes if not stays_inside(one.file)]:
                raise ValueError(f"lists {outside[0]!r:.60}, which is outside its folder")
            fields = {key: StoredField(**one) for key, one in stored["fields"].items()}
            return cls(Hdf5Options(**stored["options"]), Facts.from_json(stored["facts"]), fields, episodes)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise ConversionError(f"{path} is damaged ({error}); delete it, and run the export again") from None


def write_index(
    folder: Path, options: Mapping[str, Any], info: Info, paths: Mapping[str, str], episodes: Sequence[StoredEpisode]
) -> None:
    """`paths` has each field's path in the file, by key."""
    fields = {key: StoredField.of(path, (info.fields or {})[key], info.labels[key]) for key, path in paths.items()}
    content = {
        "format": INDEX_FORMAT,
        "options": options,
        "facts": facts_to_store(info),
        "fields": {key: asdict(one) for key, one in fields.items()},
        "episodes": list(map(asdict, episodes)),
    }
    write_json(folder / HDF5_INDEX_FILE, content, indent=1)
