"""The sidecars that an output keeps: the JSON files of instructions beside recordings, which RDT's reader takes."""

import json
from collections.abc import Collection, Mapping
from typing import Any

from robo_datasets.jobs.rewording import CORRECTED, tasks_of
from robo_datasets.jobs.target import Outcome

SIDECAR_FILE = "expanded_instruction_gpt-4-turbo.json"
SIDECAR_TEXTS = ("instruction", "simplified_instruction", "expanded_instruction")


def sidecar_for(task: str) -> str:
    """RDT draws each sample's text from all three."""
    first, *lists = SIDECAR_TEXTS
    return json.dumps({first: task} | {key: [task] for key in lists}, indent=4) + "\n"


def corrected_sidecar(text: str, new_tasks: Collection[str | None], corrections: Mapping[str, str]) -> str:
    """`new_tasks` are those that edits have given the episodes beside it, with None for one that keeps its own."""
    if len(new_tasks) == 1 and (task := next(iter(new_tasks))):
        return sidecar_for(task)

    def corrected(value: Any) -> Any:
        return list(map(corrected, value)) if isinstance(value, list) else corrections.get(str(value), value)

    stored = json.loads(text) if corrections else {}
    new = {key: corrected(value) for key, value in stored.items()}
    return text if new == stored else json.dumps(new, indent=4) + "\n"


def corrected_sidecars(outcome: Outcome) -> dict[str, str]:
    """By path, in the folders that the episodes' ids have."""
    if not any(CORRECTED in written.facts for _, written in outcome.episodes):
        return dict(outcome.attachments)
    new_tasks: dict[str, set[str | None]] = {}  # by folder
    for entry, written in outcome.episodes:
        history = tasks_of(written)
        task = history.corrected.task if history and history.corrected.task != history.recorded.task else None
        new_tasks.setdefault((entry.shelf + entry.id).rpartition("/")[0], set()).add(task)
    return {
        path: corrected_sidecar(text, new_tasks.get(path.rpartition("/")[0], ()), outcome.corrections)
        for path, text in outcome.attachments.items()
    }
