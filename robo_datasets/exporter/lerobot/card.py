"""A dataset's card on the Hugging Face Hub."""

import json
import re
from typing import Any

from robo_datasets.io.lerobot import FACTS_FILE, INFO_FILE

_VERSION_LINE = re.compile(r"A LeRobot v[0-9.]+ dataset, converted with robo_datasets\.")
_INFO_BLOCK = re.compile(r"\[meta/info\.json\]\(meta/info\.json\):\s*```json\r?\n.*?```", re.DOTALL)
_RECORD_BLOCK = re.compile(
    r"How it was made, from \[meta/robo_datasets\.json\]\([^)]*\):\s*```json\r?\n.*?```", re.DOTALL
)


def _version_line(info: dict[str, Any]) -> str:
    return f"A LeRobot {info['codebase_version']} dataset, converted with robo_datasets."


def _block(path: str, content: dict[str, Any]) -> str:
    # Escaped backticks and brackets cannot end the block or open a tag.
    quoted = json.dumps(content, indent=4).replace("`", "\\u0060").replace("<", "\\u003c")
    return f"[{path}]({path}):\n\n```json\n{quoted}\n```"


def _info_block(info: dict[str, Any]) -> str:
    return _block(INFO_FILE, info)


def _record_block(record: dict[str, Any]) -> str:
    """The passage on how the dataset was made. Empty for one of an earlier release, which did not record that."""
    shown = {key: value for key, value in record.items() if key not in ("format", "facts")}
    return f"How it was made, from {_block(FACTS_FILE, shown)}" if shown else ""


def dataset_card(info: dict[str, Any], record: dict[str, Any], license_name: str | None, *, is_open_x: bool) -> str:
    front = {"license": license_name} if license_name else {}
    matter: dict[str, Any] = front | {
        "task_categories": ["robotics"],
        "tags": ["LeRobot", "openx"] if is_open_x else ["LeRobot"],
        "configs": [{"config_name": "default", "data_files": "data/*/*.parquet"}],
    }
    lines = ["---", *(f"{key}: {json.dumps(value)}" for key, value in matter.items()), "---"]  # JSON is valid YAML
    passages = ["\n".join(lines), _version_line(info), _info_block(info), _record_block(record)]
    return "\n\n".join(filter(None, passages)) + "\n"


def updated_card(card: str, info: dict[str, Any], record: dict[str, Any], license_name: str | None) -> tuple[str, bool]:
    """The owner's card, with only our own passages renewed, and whether it states a licence."""
    from huggingface_hub import DatasetCard

    card = _VERSION_LINE.sub(lambda _: _version_line(info), card)
    card = _INFO_BLOCK.sub(lambda _: _info_block(info), card)
    card = _RECORD_BLOCK.sub(lambda _: _record_block(record), card)
    parsed = DatasetCard(card, ignore_metadata_errors=True)
    if license_name and parsed.data.get("license") != license_name:
        parsed.data["license"] = license_name
        card = str(parsed)
    return card, bool(parsed.data.get("license"))
