"""The base of our TFDS builders, which runs `_generate_examples` on all cores and resumes."""

import atexit
import importlib
import inspect
import json
import sys
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import fields as dataclass_fields
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import tensorflow_datasets as tfds

from robo_datasets.core.episode import Episode
from robo_datasets.core.fields import Field, Fields
from robo_datasets.core.source import Source
from robo_datasets.errors import ConversionError, Filtered, explaining_os_errors
from robo_datasets.io.media.camera import fits_png
from robo_datasets.io.storage.paths import AnyPath, as_input, as_path
from robo_datasets.jobs.console import say, say_failures
from robo_datasets.jobs.job import RESUMES, list_entries, run_job
from robo_datasets.jobs.plan import choose_entries
from robo_datasets.jobs.summary import Summary
from robo_datasets.options import BuildOptions, InputOptions, RunOptions
from robo_datasets.rlds.conventions import STEP_FIELDS
from robo_datasets.rlds.encode import Example
from robo_datasets.rlds.features import features_dict
from robo_datasets.rlds.folder import DEFAULT_CONFIG_FILE, FEATURES_FILE, INFO_FILE
from robo_datasets.rlds.schema import Schema, parse_schema
from robo_datasets.rlds.sharding import Sharding
from robo_datasets.rlds.target import BuildTarget

Examples = Iterator[tuple[str, Example]]
DEFAULT_CONFIG = BuildOptions().config


def _is_tfds_command() -> bool:
    return "tensorflow_datasets.scripts.cli.build" in sys.modules


@cache
def _undeletable(kind: type) -> type:
    """A kind of path whose `rmtree` does nothing. The build replaces the old dataset once the new one is whole."""
    return type(kind.__name__, (kind,), {"rmtree": lambda *_, **__: None})


class RldsConfig(tfds.core.BuilderConfig):  # type: ignore[misc]
    """Takes `val_fraction` and the fields of `InputOptions`: `--config '{"name": "raw", "no_trim": true}'`."""

    def __init__(self, name: str, description: str | None = None, val_fraction: float = 0.0, **options: Any) -> None:
        super().__init__(name=name, description=description)
        known = [field.name for field in dataclass_fields(InputOptions)]
        if unknown := options.keys() - set(known):
            raise ConversionError(f"unknown option {min(unknown)!r}; choose from val_fraction, {', '.join(known)}")
        self.input_options = InputOptions(**options)
        self.build_options = BuildOptions(config=name, val_fraction=val_fraction)


class _LocalInfo(tfds.core.DatasetInfo):  # type: ignore[misc]
    def initialize_from_bucket(self) -> None:
        """TFDS's public bucket knows nothing of a user's recordings, so it is never asked."""


class RldsBuilder(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[misc,call-arg]
    SCHEMA: ClassVar[Schema]  # of the usual recordings; a build takes cameras and sizes from its source
    PICTURE_FORMAT: ClassVar[str]
    HOMEPAGE: ClassVar[str]
    STORED_MODULE: ClassVar[str | None] = None  # `moduleName` in built datasets, if not the class's own
    BUILDER_CONFIGS: ClassVar[list[RldsConfig]] = [RldsConfig(DEFAULT_CONFIG)]

    @classmethod
    @abstractmethod
    def open_source(cls, raw: AnyPath, options: InputOptions) -> Source: ...

    @abstractmethod
    def _generate_examples(self, episodes: Iterable[Episode], options: InputOptions, schema: Schema) -> Examples:
        """Trims and filters. Raises `Filtered` for an episode that is left out, so jobs pass one at a time."""

    @classmethod
    def schema_for(cls, source: Source, found: Fields) -> Schema:
        """The fields found in a source, with the documentation and the formats of this builder."""

        def stored(key: str, field: Field) -> Field:
            usual = cls.SCHEMA.steps.get(key, field)
            encoding = field.encoding.replace("ragged", "")
            if field.is_camera and not fits_png(field.shape, field.dtype):
                raise ConversionError(f"{key} is {field}, which no picture format holds; leave it out with --cameras")
            if field.is_camera:
                encoding = cls.PICTURE_FORMAT if (field.shape[2], field.dtype) == (3, "uint8") else "png"
            return replace(field, encoding=encoding, doc=usual.doc or ("A camera." if field.is_camera else ""))

        steps = STEP_FIELDS | {key: stored(key, field) for key, field in found.items()}
        return Schema(dict(sorted(steps.items())), cls.SCHEMA.episode)

    @classmethod
    def dataset_info(cls, name: str, schema: Schema | None, config: str, folder: Path, metadata: dict[str, Any]) -> Any:
        notes = Path(inspect.getfile(cls)).parent
        identity = tfds.core.DatasetIdentity(
            name,
            cls.VERSION,
            str(folder),
            cls.STORED_MODULE or cls._importable().__module__,
            config,
            release_notes=cls.RELEASE_NOTES,
        )
        return _LocalInfo(
            builder=identity,
            description=(notes / "README.md").read_text("utf-8"),
            features=features_dict(schema) if schema else None,
            homepage=cls.HOMEPAGE,
            citation="".join(path.read_text("utf-8") for path in notes.glob("CITATIONS.bib")),
            metadata=tfds.core.MetadataDict(metadata),
        )

    @classmethod
    def _importable(cls) -> type["RldsBuilder"]:
        """`tfds build FOLDER` imports a builder as `agilex.…`, under which name no worker can find it."""
        if Path(inspect.getfile(cls)).parts[-3:-2] != ("robo_datasets",) or cls.__module__.startswith("robo_datasets."):
            return cls
        found: type[RldsBuilder] = getattr(importlib.import_module(f"robo_datasets.{cls.__module__}"), cls.__name__)
        return found

    @classmethod
    def target(cls, raw: AnyPath, inputs: InputOptions, options: BuildOptions, sharding: Sharding) -> BuildTarget:
        with explaining_os_errors():
            if not (raw := as_input(raw)).is_dir():
                raise ConversionError(f"{raw} is not a folder")
            return BuildTarget(cls.open_source(raw, inputs), cls._importable(), options, sharding)

    @classmethod
    def build(cls, target: BuildTarget, folder: AnyPath, run: RunOptions) -> Summary:
        """Builds or updates `DATA_DIR/name/config/version`."""
        summary = run_job(target, folder, run)
        note = folder.parent.parent / DEFAULT_CONFIG_FILE
        content = json.dumps({"default_config_name": DEFAULT_CONFIG}).encode()
        with explaining_os_errors(RESUMES):
            if not note.exists() or note.read_bytes() != content:
                if isinstance(note, Path):
                    note.parent.mkdir(exist_ok=True)
                note.write_bytes(content)
        return summary

    def _info(self) -> tfds.core.DatasetInfo:
        """Leaves the features of a built dataset to be read from disk, since they follow its source."""
        is_built = (self.data_path / INFO_FILE).exists() and (self.data_path / FEATURES_FILE).exists()
        return self.dataset_info(
            self.name, None if is_built else self.SCHEMA, self.builder_config.name, self.data_path, {}
        )

    def _split_generators(self, dl_manager: tfds.download.DownloadManager) -> dict[str, Examples]:
        """The plain, serial route, with the features in `self.info`. A build gives the same examples."""
        source = self.open_source(as_path(dl_manager.manual_dir), self.builder_config.input_options)
        listed = list_entries(source)
        entries = [one for one, reason in zip(listed, choose_entries(source, listed, None), strict=True) if not reason]
        schema = parse_schema(self.info.features.to_json())

        def examples(split: str) -> Examples:
            for _, read in source.read_each(entry for entry in entries if entry.split == split):
                with suppress(Filtered):
                    yield from self._generate_examples([read()], source.options, schema)

        return {split: examples(split) for split in dict.fromkeys(entry.split for entry in entries)}

    @property
    def data_path(self) -> Any:
        """`tfds build --overwrite` deletes this folder before it looks at anything, and then asks for a new build."""
        path = super().data_path
        kind: type = type(path)
        return _undeletable(kind)(path) if _is_tfds_command() else path

    def is_prepared(self) -> bool:
        return bool((self.data_path / INFO_FILE).exists())

    def download_and_prepare(
        self,
        *,
        download_dir: Any = None,
        download_config: tfds.download.DownloadConfig | None = None,
        file_format: Any = None,
        **_: Any,
    ) -> None:
        """Builds, or brings a built dataset up to date. Without a `download_config` a built one is left alone."""
        if download_config is None and (self.data_path / INFO_FILE).exists():
            return  # `tfds.load` comes this way, and must not need the recordings
        try:
            summary = self._prepare(download_dir, download_config or tfds.download.DownloadConfig(), file_format)
        except ConversionError as error:
            if not _is_tfds_command():
                raise
            say(f"error: {error}")
            raise SystemExit(2) from None
        if _is_tfds_command():  # which prints the dataset's description after we return
            atexit.register(say_failures, summary)

    def _prepare(self, download_dir: Any, config: tfds.download.DownloadConfig, file_format: Any) -> Summary:
        manager = self._make_download_manager(download_dir=download_dir, download_config=config)
        try:
            raw = as_path(manager.manual_dir)
        except AssertionError:
            place = config.manual_dir or "TFDS's manual folder"
            raise ConversionError(f"{place} is missing or empty. {self.MANUAL_DOWNLOAD_INSTRUCTIONS}") from None
        inputs, per_split = self.builder_config.input_options, config.max_examples_per_split
        sharding = Sharding(
            config.num_shards, file_format=tfds.core.FileFormat(file_format or self.info.file_format).value
        )
        if config.max_shard_size != tfds.download.DownloadConfig().max_shard_size:
            sharding = replace(sharding, max_shard_size=config.max_shard_size)
        inputs = inputs if per_split is None else replace(inputs, limit=per_split)
        target = self.target(raw, inputs, self.builder_config.build_options, sharding)
        target.limits_each_split = per_split is not None
        summary = self.build(
            target, as_path(self.data_dir), RunOptions(overwrite=config.download_mode.overwrite_dataset)
        )
        self._reload_info()
        return summary

    def _reload_info(self) -> None:
        """TFDS keeps one `info` for a builder's life, so that very object must learn what was built."""
        fresh = self._info()
        fresh.read_from_directory(self.data_dir)
        self.info.__dict__.update(vars(fresh))
        self.__dict__.pop("_example_specs", None)
