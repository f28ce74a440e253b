"""`inspect --save-profile`: a profile for the user to check and change."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from robo_datasets.core.dataset import Dataset
from robo_datasets.errors import ConversionError
from robo_datasets.report.inspection import Inspection
from robo_datasets.transforms.profiles.shipped import find_profile


def _of_fields(dataset: Dataset, report: Inspection) -> Mapping[str, Any]:
    """The starting profile of a source whose fields have their usual names."""
    profile = find_profile(dataset.options.profile or "auto") or dataset.source.info().profile
    if profile and profile.spec:
        return profile.spec
    names = {"state": "observation/state", "action": "action"}
    return {role: key if key in report.features else None for role, key in names.items()} | {
        "cameras": list(report.cameras),
        "fps": report.fps,
    }


def save_profile(dataset: Dataset, report: Inspection, file: Path) -> None:
    spec = dataset.source.describe().starting_profile or _of_fields(dataset, report)
    lines = [f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in spec.items()]
    text = "{\n" + ",\n".join(lines) + "\n}\n"
    if file.is_file() and file.read_bytes() not in (b"", text.encode()):
        raise ConversionError(f"{file} exists, and may hold your changes; delete it, or save under another name")
    file.write_text(text, "ascii")
