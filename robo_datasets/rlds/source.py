"""Reads any RLDS folder as episodes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from robo_datasets.core.episode import Episode
from robo_datasets.core.facts import Origin, kind_of_actions, known_spaces, rate
from robo_datasets.core.info import Info
from robo_datasets.core.source import Description, Entry, Format, Reader, Source
from robo_datasets.errors import BadEpisode
from robo_datasets.io.media.camera import fits_png
from robo_datasets.io.media.spans import File, excerpt_of
from robo_datasets.io.storage.paths import AnyPath, open_binary, stamp
from robo_datasets.options import InputOptions
from robo_datasets.rlds.decode import Decoded, decode_record
from robo_datasets.rlds.folder import INFO_FILE, RldsFolder, is_version
from robo_datasets.rlds.order import CYCLE_LENGTH, read_order
from robo_datasets.rlds.records import Shard
from robo_datasets.rlds.schema import Schema
from robo_datasets.transforms.profiles.shipped import open_x_profile, open_x_table, row_name
from robo_datasets.transforms.spaces.open_x import SPACES


@lru_cache(maxsize=4 * CYCLE_LENGTH)
def _known_offsets(_path: AnyPath, _stamp: tuple[int, int | str]) -> list[int]:
    """The known offsets of a shard's records. They outlive a batch, so that a worker hops through a shard only once."""
    return [0]


class RldsSource(Source):
    name = "rlds"
    format = Format(expected=f"shard lengths in {INFO_FILE}")

    def __init__(self, root: AnyPath, options: InputOptions) -> None:
        super().__init__(root, options)
        folder = RldsFolder.read(self.root)
        self.schema = folder.schema
        self.decode: Callable[[memoryview, Schema, set[str]], Decoded] = decode_record
        self._dataset_name, self._splits, self._disagreements = folder.name, folder.splits, folder.disagreements
        self._cycle_length = 1 if folder.is_ordered else CYCLE_LENGTH

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_splits": {}}  # thousands of names that no worker needs

    def info(self) -> Info:
        fields = {
            key: replace(one, is_array=one.is_camera and not fits_png(one.shape, one.dtype))
            for key, one in self.schema.steps.items()
        }
        info = replace(super().info(), fields=fields, metadata=self.schema.episode)
        if info.profile or not (row := next(filter(None, map(row_name, self._names())), None)):
            return info
        profile = open_x_profile(row, as_published=self.options.as_published)
        is_published = self.name == RldsSource.name  # a build may have a row's name, and values that were converted
        return replace(info, profile=profile).with_facts(
            fps=info.facts.fps or rate(open_x_table()[row].get("fps"), Origin.STATED),
            actions=info.facts.actions or kind_of_actions(profile.relative_actions, Origin.STATED),
            spaces=known_spaces(SPACES.get(row, {})) if is_published else info.facts.spaces,
        )

    def _names(self) -> tuple[str, ...]:
        """The names under which it may be a dataset of Open X-Embodiment, the most reliable first."""
        return self._dataset_name, (self.root.parent if is_version(self.root.name) else self.root).name, self.name

    def describe(self) -> Description:
        return Description([str(self.root)], disagreements=self._disagreements)

    def entries(self) -> list[Entry]:
        entries: list[Entry] = []
        for split, shards in self._splits.items():
            files, lengths = list(shards), list(shards.values())
            stamps = list(map(self.stamp, files))
            missing = {file for file in files if not (self.root / file).exists()}
            reason = f"not downloaded ({len(missing)} of {len(files)} {split} shards are missing)"
            for shard, item in read_order(lengths, self._cycle_length):
                entry = Entry(
                    id=f"{files[shard]}#{item}",
                    file=files[shard],
                    number=len(entries),
                    stamp=(*stamps[shard], len(entries)),
                    item=item,
                    items_in_file=lengths[shard],
                    split=split,
                    size=stamps[shard][0] // lengths[shard],
                    place=f"record {item} (episode {len(entries)})",
                    absent=reason if files[shard] in missing else None,
                )
                entries.append(entry)
        return entries

    @contextmanager
    def open(self, file: str) -> Iterator[Reader]:
        path = self.root / file
        with open_binary(path, read_ahead=1 << 14) as opened:  # little, because most reads are of a header
            shard = Shard(opened, _known_offsets(path, stamp(path)))
            yield lambda entry: self._episode(entry, shard)

    def _episode(self, entry: Entry, shard: Shard) -> Episode:
        listed = entry.items_in_file
        try:
            if (record := shard.read(entry.item)) is None:
                raise BadEpisode(f"the shard holds fewer than the {listed} records that {INFO_FILE} lists")
        except BadEpisode as error:
            raise BadEpisode(f"{error}. Copy or download it again") from None
        warnings = {f"{key} left out: its feature type is not supported" for key in self.schema.unsupported}
        if entry.item == listed - 1 and not shard.is_at_end():
            warnings.add(f"records beyond those that {INFO_FILE} lists left out")
        if isinstance(file := self.root / entry.file, Path):
            record = excerpt_of(File.of(file), shard.offset_of(entry.item), record)
        columns, cameras, metadata = self.decode(record, self.schema, warnings)
        path = metadata.get("file_path")
        return Episode(
            entry.id, path if isinstance(path, str) and path else entry.id, columns, cameras, metadata, warnings
        )
