"""The base of our TFDS builders, which runs `_generate_examples` on all cores and resumes."""

import importlib
import inspect
import json
from abc import abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import fields as dataclass_fields
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import tensorflow_datasets as tfds

from robo_datasets.core.conventions import EPISODE_FIELDS, STEP_FIELDS
from robo_datasets.core.dataset import Dataset
from robo_datasets.core.episode import Episode
from robo_datasets.core.fields import Field
from robo_datasets.core.info import PROFILED, Info
from robo_datasets.core.profile import ParsedProfile
from robo_datasets.core.source import Source
from robo_datasets.core.transform import Transform, apply_all
from robo_datasets.errors import BadEpisode, ConversionError, explaining_os_errors
from robo_datasets.io.media.camera import fits_png
from robo_datasets.io.storage.paths import AnyPath, as_input, as_path
from robo_datasets.jobs.convert import RESUMES
from robo_datasets.jobs.job import run_job
from robo_datasets.jobs.required_facts import require_facts
from robo_datasets.jobs.state_files import IGNORE_FILE, with_state_ignored
from robo_datasets.jobs.summary import Summary, say, say_failures
from robo_datasets.jobs.target import Plan
from robo_datasets.options import BuildOptions, InputOptions, RunOptions
from robo_datasets.pipeline import dataset_of, for_use
from robo_datasets.rlds import tfds_compat
from robo_datasets.rlds.encode import Encode, Examples, encode_episodes
from robo_datasets.rlds.features import features_dict
from robo_datasets.rlds.folder import DEFAULT_CONFIG_FILE, FEATURES_FILE, INFO_FILE
from robo_datasets.rlds.schema import Schema, parse_schema
from robo_datasets.rlds.sharding import Sharding
from robo_datasets.rlds.target import BuildTarget
from robo_datasets.transforms.apply_profile import split_at_profile
from robo_datasets.transforms.rules import around_rules

DEFAULT_CONFIG = BuildOptions().config


class RldsConfig(tfds.core.BuilderConfig):  # type: ignore[misc]
    """Takes the fields of `InputOptions` and `picture_format`, as keys of `--config`."""

    def __init__(self, name: str, description: str | None = None, **options: Any) -> None:
        super().__init__(name=name, description=description)
        own: dict[str, Any] = {"picture_format": options.pop("picture_format", None)}
        known = [field.name for field in dataclass_fields(InputOptions)]
        if unknown := options.keys() - set(known):
            raise ConversionError(f"unknown option {min(unknown)!r}; choose from {', '.join([*own, *known])}")
        self.input_options = InputOptions(**options)
        self.build_options = BuildOptions(config=name, **own)


class RldsBuilder(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[misc,call-arg]
    SCHEMA: ClassVar[Schema]  # the fields of the usual recordings; a build takes cameras and sizes from its source
    PICTURE_FORMAT: ClassVar[str]
    HOMEPAGE: ClassVar[str]
    STORED_MODULE: ClassVar[str | None] = None  # `moduleName` in built datasets, if not the class's own
    BUILDER_CONFIGS: ClassVar[list[RldsConfig]] = [RldsConfig(DEFAULT_CONFIG)]

    @classmethod
    def open_source(cls, raw: AnyPath, options: InputOptions) -> Source:
        """Opens a folder as this builder's format, without recognising it. Only builders of one format have this."""
        raise NotImplementedError

    @abstractmethod
    def _generate_examples(self, episodes: Iterable[Episode], rules: Any, encode: Encode) -> Examples:
        """Applies the source's rules, which every export applies too. `encode` adds the user's edits.

        Raises `Filtered` for an episode that is left out, so jobs pass one at a time.
        """

    @classmethod
    def schema_for(cls, info: Info, picture_format: str | None = None) -> Schema:
        """The fields of a dataset, with the documentation and the formats of this builder."""
        stored = {key: cls._stored(key, field, info, picture_format) for key, field in (info.fields or {}).items()}
        return Schema(dict(sorted((STEP_FIELDS | stored).items())), {**info.metadata, **cls.SCHEMA.episode})

    @classmethod
    def _stored(cls, key: str, field: Field, info: Info, picture_format: str | None) -> Field:
        is_usual = info.kind != PROFILED or key in STEP_FIELDS or field.is_camera
        doc = cls.SCHEMA.steps.get(key, field).doc if is_usual else field.doc
        if not field.is_camera:
            return replace(field, encoding=field.encoding.replace("ragged", ""), doc=doc)
        if not fits_png(field.shape, field.dtype):  # such as depth in floats
            return replace(field, is_camera=False, encoding="zlib", doc=doc)
        is_colour = (field.shape[2], field.dtype) == (3, "uint8")
        encoding = (picture_format or cls.picture_format(field)) if is_colour else "png"
        return replace(field, encoding=encoding, doc=doc or "A camera.")

    @classmethod
    def picture_format(cls, camera: Field) -> str:
        return cls.PICTURE_FORMAT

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
        return tfds_compat.LocalInfo(
            builder=identity,
            description=(notes / "README.md").read_text("utf-8"),
            features=features_dict(schema) if schema else None,
            homepage=cls.HOMEPAGE,
            citation="".join(path.read_text("utf-8") for path in notes.glob("CITATIONS.bib")),
            metadata=tfds.core.MetadataDict(metadata),
        )

    @classmethod
    def _importable(cls) -> type["RldsBuilder"]:
        """`tfds build FOLDER` imports a builder as `FOLDER.…`, under which name no worker can find it."""
        if Path(inspect.getfile(cls)).parts[-3:-2] != ("robo_datasets",) or cls.__module__.startswith("robo_datasets."):
            return cls
        found: type[RldsBuilder] = getattr(importlib.import_module(f"robo_datasets.{cls.__module__}"), cls.__name__)
        return found

    @classmethod
    def open_dataset(cls, raw: AnyPath, inputs: InputOptions) -> Dataset:
        with explaining_os_errors():
            if not (raw := as_input(raw)).is_dir():
                raise ConversionError(f"{raw} is not a folder")
            return dataset_of(partial(cls.open_source, raw), inputs)

    @classmethod
    def plan(
        cls, dataset: Dataset, options: BuildOptions, sharding: Sharding = Sharding(), auto: ParsedProfile | None = None
    ) -> Plan:
        """`auto` stands in for the source's own profile."""
        # RLDS has no names of axes, and `--append` compares them with those that earlier releases gave.
        needs = dict.fromkeys(("is_standard", "needs_actions", "keeps_axis_names"), bool(options.trainer))
        dataset = for_use(dataset, as_builder=True, holds_rate=True, own_profile=auto, **needs)
        make_target = partial(BuildTarget, builder=cls._importable(), options=options, sharding=sharding)
        head, _, tail = split_at_profile(dataset) if options.trainer else (dataset, None, ())
        head.info.require_known_layout()
        return Plan(head, make_target, tail, needs_common_fields=True, needs_facts=("jpeg_order",))

    @classmethod
    def build(cls, plan: Plan, folder: AnyPath, run: RunOptions) -> Summary:
        """Builds or updates `DATA_DIR/name/config/version`."""
        summary = run_job(plan, folder, run)
        note = folder.parent.parent / DEFAULT_CONFIG_FILE
        content = json.dumps({"default_config_name": DEFAULT_CONFIG}).encode()
        with explaining_os_errors(RESUMES):
            if not note.exists() or note.read_bytes() != content:
                if isinstance(note, Path):
                    note.parent.mkdir(exist_ok=True)
                note.write_bytes(content)
        for above in (folder.parent, folder.parent.parent, folder.parent.parent.parent):  # any may be uploaded whole
            with suppress(OSError):  # others may own the data dir
                ignored = above / IGNORE_FILE
                if (lines := with_state_ignored(ignored.read_bytes() if ignored.exists() else None)) is not None:
                    ignored.write_bytes(lines)
        return summary

    def _info(self) -> tfds.core.DatasetInfo:
        """Leaves the features of a built dataset to be read from disk, since they follow its source."""
        is_built = (self.data_path / INFO_FILE).exists() and (self.data_path / FEATURES_FILE).exists()
        return self.dataset_info(
            self.name, None if is_built else self.SCHEMA, self.builder_config.name, self.data_path, {}
        )

    def _split_generators(self, dl_manager: tfds.download.DownloadManager) -> dict[str, Examples]:
        """The plain, serial route, with the features in `self.info`. A build gives the same examples."""
        opened = self.open_dataset(as_path(dl_manager.manual_dir), self.builder_config.input_options)
        plan = self.plan(opened, self.builder_config.build_options)
        require_facts(plan)
        dataset, listing = plan.dataset.listed()
        before, rules, edits = around_rules(dataset.bound_steps)
        entries = [entry for entry in listing if not dataset.selection.reason_to_skip(entry)]
        schema, chosen = parse_schema(self.info.features.to_json()), self.builder_config.build_options.picture_format
        encode = partial(encode_episodes, schema=schema, edits=edits, picture_format=chosen)

        def examples(split: str) -> Examples:
            of_split = (entry for entry in entries if entry.split == split)
            for reading in dataset.read(
                of_split, lambda one: list(self._generate_examples(apply_all(before, [one]), rules, encode))
            ):
                if reading.failure:
                    raise BadEpisode(f"{reading.failure.source}: {reading.failure.reason}")
                yield from reading.value or ()

        return {split: examples(split) for split in dict.fromkeys(entry.split for entry in entries)}

    @property
    def data_path(self) -> Any:
        """Our build replaces the old dataset once the new one is whole, so the command must not delete it first."""
        path = super().data_path
        return tfds_compat.undeletable(path) if tfds_compat.is_tfds_command() else path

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
        if download_config is None and self.is_prepared():
            return  # `tfds.load` comes this way, and must not need the recordings
        try:
            summary = self._prepare(download_dir, download_config or tfds.download.DownloadConfig(), file_format)
        except ConversionError as error:
            if not tfds_compat.is_tfds_command() or tfds_compat.is_in_commands_pool():
                raise
            say(f"error: {error}")
            raise SystemExit(2) from None
        if summary.failed and tfds_compat.is_tfds_command():
            tfds_compat.fail_at_the_end(partial(say_failures, summary))

    def _prepare(self, download_dir: Any, config: tfds.download.DownloadConfig, file_format: Any) -> Summary:
        if (raw := tfds_compat.manual_dir(self, download_dir, config)) is None:
            place = config.manual_dir or "TFDS's manual folder"
            raise ConversionError(f"{place} is missing or empty. {self.MANUAL_DOWNLOAD_INSTRUCTIONS}")
        inputs, per_split = self.builder_config.input_options, config.max_examples_per_split
        sharding = Sharding(
            config.num_shards, file_format=tfds.core.FileFormat(file_format or self.info.file_format).value
        )
        if config.max_shard_size != tfds.download.DownloadConfig().max_shard_size:
            sharding = replace(sharding, max_shard_size=config.max_shard_size)
        inputs = inputs if per_split is None else replace(inputs, limit=per_split)
        plan = self.plan(self.open_dataset(as_path(raw), inputs), self.builder_config.build_options, sharding)
        plan = replace(plan, limits_each_split=per_split is not None)
        summary = self.build(plan, as_path(self.data_dir), RunOptions(overwrite=config.download_mode.overwrite_dataset))
        fresh = self._info()
        fresh.read_from_directory(self.data_dir)
        tfds_compat.replace_info(self, fresh)
        return summary


class AnyDataset(RldsBuilder, skip_registration=True):  # type: ignore[call-arg]
    """For an input that has no builder of its own. Its name is the user's, so it is not registered with TFDS."""

    VERSION = tfds.core.Version("1.0.0")
    HOMEPAGE = "https://github.com/google-research/rlds"
    PICTURE_FORMAT = "png"
    SCHEMA = Schema(steps=STEP_FIELDS, episode=EPISODE_FIELDS)

    @classmethod
    def picture_format(cls, camera: Field) -> str:
        """Frames that have been through a lossy codec already gain nothing from a lossless one."""
        return "jpeg" if camera.encoding == "jpeg" else cls.PICTURE_FORMAT

    def _generate_examples(self, episodes: Iterable[Episode], rules: Transform, encode: Encode) -> Examples:
        yield from encode(rules.over(episodes))


def require_free_name(name: str, taken: Iterable[str]) -> None:
    """`tfds.load` would prefer the code of a dataset that it knows to the files of ours."""
    if name in (*tfds.list_builders(with_community_datasets=False), *taken):
        raise ConversionError(f"TFDS has a dataset called {name} already; choose another --name")
