"""What an RLDS folder says about itself: `dataset_info.json` and `features.json`."""

from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from robo_datasets.errors import ConversionError
from robo_datasets.io.storage.paths import AnyPath, stays_inside, walk
from robo_datasets.io.text import read_description
from robo_datasets.rlds.renamed_shards import shards_as_found
from robo_datasets.rlds.schema import Schema, parse_schema

INFO_FILE, FEATURES_FILE = "dataset_info.json", "features.json"
DEFAULT_CONFIG_FILE = ".config/metadata.json"  # how `tfds.load` finds the config when this package is not imported
_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"
_MAX_EPISODES = 20_000_000


def shard_name(dataset: str, split: str, index: int, count: int, suffix: str, template: str = _TEMPLATE) -> str:
    digits = max(5, len(str(count)))
    number, total = f"{index:0{digits}d}", f"{count:0{digits}d}"
    values = {"DATASET": dataset, "SPLIT": split, "FILEFORMAT": suffix, "SHARD_INDEX": number, "NUM_SHARDS": total}
    for name, value in (values | {"SHARD_X_OF_Y": f"{number}-of-{total}"}).items():
        template = template.replace(f"{{{name}}}", value)
    return template


@dataclass(frozen=True)
class RldsFolder:
    path: AnyPath
    name: str
    schema: Schema
    splits: dict[str, dict[str, int]]  # the number of records in each shard of each split; `train` first
    is_ordered: bool  # TFDS then reads shard after shard
    disagreements: list[str]  # between the listing and the files

    @classmethod
    def read(cls, path: AnyPath) -> "RldsFolder":
        info, features = read_description(path / INFO_FILE), read_description(path / FEATURES_FILE)
        if (file_format := info.get("fileFormat", "tfrecord")) != "tfrecord":
            raise ConversionError(
                f"{path} is stored as {file_format}, and only TFRecord can be read. "
                "Convert it with `tfds convert_format --out_file_format tfrecord`"
            )
        file = FEATURES_FILE
        try:
            schema, file = parse_schema(features), INFO_FILE
            name, splits = str(info["name"]), _splits(info)
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ConversionError(f"{path / file} does not describe an RLDS dataset: {cause}") from None
        found = {split: shards_as_found(path, split, shards) for split, shards in splits.items()}
        splits = {split: shards for split, (shards, _) in found.items()}
        notes = [note for _, notes in found.values() for note in notes]
        return cls(path, name, schema, splits, bool(info.get("disableShuffling")), notes)


def _splits(info: dict[str, Any]) -> dict[str, dict[str, int]]:
    splits = {}
    for split in sorted(info["splits"], key=lambda split: (split["name"] != "train", split["name"])):
        lengths, template = [int(n) for n in split.get("shardLengths", ())], split.get("filepathTemplate", _TEMPLATE)
        names = [
            shard_name(info["name"], split["name"], i, len(lengths), "tfrecord", template) for i in range(len(lengths))
        ]
        if not all(map(stays_inside, [split["name"], *names])):
            raise ValueError(f"the names of split {split['name']!r} lead outside the folder")
        if min(lengths, default=0) < 0 or sum(lengths) > _MAX_EPISODES or len(set(names)) < len(names):
            raise ValueError(f"split {split['name']!r} needs distinct shards, with 0 to {_MAX_EPISODES} episodes")
        splits[split["name"]] = dict(zip(names, lengths, strict=True))
    return splits


def find_rlds_folder(root: AnyPath) -> AnyPath | None:
    """`root` or the one dataset below it: its newest version, and its default config if it has several."""
    if (root / INFO_FILE).exists():
        return root
    newest = {}
    for folder in (PurePosixPath(file).parent for file in walk(root) if file.endswith(f"/{INFO_FILE}")):
        newest[str(folder.parent if is_version(folder.name) else folder)] = str(folder)  # `walk` gives the highest last
    if "default" in newest and (root / DEFAULT_CONFIG_FILE).exists():
        return root / newest["default"]
    if len(newest) > 1:
        listed = ", ".join(list(newest.values())[:10])
        raise ConversionError(f"{root} holds {len(newest)} RLDS datasets ({listed}); name the folder of one")
    return root / newest.popitem()[1] if newest else None


def is_version(name: str) -> bool:
    return name.replace(".", "").isdigit()
