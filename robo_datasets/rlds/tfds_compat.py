"""Every use of TFDS's insides. Each has a test, and `pyproject.toml` caps TFDS at the release that passes them."""

import atexit
import json
import multiprocessing
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any

import tensorflow_datasets as tfds

from robo_datasets.errors import ConversionError
from robo_datasets.io.text import write_json


def is_tfds_command() -> bool:
    return "tensorflow_datasets.scripts.cli.build" in sys.modules


def is_in_commands_pool() -> bool:
    """With `--num_processes`, builders run in a pool, which waits for ever for one that exits."""
    return multiprocessing.parent_process() is not None


_failure_reports: list[Callable[[], None]] = []


def fail_at_the_end(report: Callable[[], None]) -> None:
    """Lets `tfds build` finish its other datasets, then reports the failed episodes and ends it with status 1."""
    if is_in_commands_pool():
        report()
        raise ConversionError("some episodes failed; the dataset holds the others")
    if not _failure_reports:
        atexit.register(_report_and_exit)
    _failure_reports.append(report)


def _report_and_exit() -> None:
    for report in _failure_reports:
        report()
    sys.stdout.flush()
    os._exit(1)  # the command takes no status from a builder, and an exit handler cannot raise one


def undeletable(path: Any) -> Any:
    """The path, with an `rmtree` that does nothing.

    `tfds build --overwrite` deletes `builder.data_path` before it looks at anything, and then asks for a new build.
    """
    kind: type = type(path)
    return _undeletable_kind(kind)(path)


@cache
def _undeletable_kind(kind: type) -> type:
    return type(kind.__name__, (kind,), {"rmtree": lambda *_, **__: None})


class LocalInfo(tfds.core.DatasetInfo):  # type: ignore[misc]
    def initialize_from_bucket(self) -> None:
        """TFDS's public bucket knows nothing of a user's recordings, so it is never asked."""


def manual_dir(builder: Any, download_dir: Any, config: Any) -> Any:
    """Where TFDS would look for the recordings; None if that folder is missing or empty."""
    try:
        return builder._make_download_manager(download_dir=download_dir, download_config=config).manual_dir
    except AssertionError:
        return None


def replace_info(builder: Any, fresh: Any) -> None:
    """TFDS keeps one `info` for a builder's life, so that very object must learn what was built."""
    vars(builder.info).update(vars(fresh))
    vars(builder).pop("_example_specs", None)


def write_records(file_format: str, path: Path, records: Iterable[bytes]) -> None:
    adapters = tfds.core.file_adapters
    adapters.ADAPTER_FOR_FORMAT[adapters.FileFormat(file_format)].write_examples(path, enumerate(records))


def record_parser(features: dict[str, Any]) -> Callable[[bytes], Any]:
    """TFDS's own parser, for the content of a `features.json`. It gives tensors, and leaves images encoded."""
    with tempfile.TemporaryDirectory() as folder:
        write_json(Path(folder, "features.json"), features)
        connector = tfds.features.FeatureConnector.from_config(folder)
    parse: Callable[[bytes], Any] = tfds.core.example_parser.ExampleParser(
        connector.get_serialized_info()
    ).parse_example
    return parse


def modern_features(features: dict[str, Any]) -> dict[str, Any]:
    """A `features.json` from before TFDS 4.5, in today's form. Raises ValueError."""
    from google.protobuf import json_format

    # TFDS imports the module of any class that the file names.
    for name in re.findall(r'"(?:type|python_?class_?name)\\*": \\*"([^"\\]*)', json.dumps(features), re.IGNORECASE):
        if not re.fullmatch(r"tensorflow_datasets\.core\.features\.[\w.]+", name):
            raise ValueError(
                f"it names the class {name}, which is not TFDS's. Save it again with `features.save_config`"
            )
    try:
        return dict(json_format.MessageToDict(tfds.features.FeatureConnector.from_json(features).to_proto()))
    except Exception as error:
        raise ValueError(f"TFDS cannot read it ({error})") from None
