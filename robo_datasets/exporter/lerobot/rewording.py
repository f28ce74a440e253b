"""Changes the tasks of a converted episode. They lie in its facts, unless the input had columns of them too."""

import json
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from robo_datasets.core.captions import LISTED_TASKS, TASK, is_embedding, is_language
from robo_datasets.core.episode import OWN_FIELDS, Episode
from robo_datasets.core.wording import new_wording, wording_of
from robo_datasets.exporter.lerobot.carried import without_old_tasks
from robo_datasets.exporter.lerobot.data import write_piece
from robo_datasets.exporter.lerobot.features import Features
from robo_datasets.exporter.lerobot.tasks import as_facts, corrected_references, task_runs
from robo_datasets.io import arrow
from robo_datasets.jobs.target import Span, Stage, Written


def _stored_columns(span: Span) -> list[str]:
    with span.path.open("rb") as file:
        return list(pq.ParquetFile(file).schema_arrow.names)


def _rows(span: Span, names: list[str]) -> pa.Table:
    with span.path.open("rb") as file:
        return pq.ParquetFile(file).read_row_group(span.start, names, use_threads=False)


def _language_columns(features: Features) -> dict[str, str]:
    """LeRobot's name of each language column, by its key in an episode."""
    return {features.paths[name]: name for name in features.columns if is_language(features.paths[name])}


def stored_wording(written: Written, span: Span, features: Features) -> Episode:
    names, runs = _language_columns(features), written.facts["tasks"]
    stored = _stored_columns(span)
    rows = _rows(span, [name for name in names.values() if name in stored]).to_pydict()
    columns = {key: np.array(rows[name], object) for key, name in names.items() if name in rows}
    columns = {key: one if one.ndim == 1 else one.astype(np.int64) for key, one in columns.items()}
    columns |= {name: np.zeros(written.steps) for name in stored if is_embedding(name)}
    columns[TASK] = np.array([task for task, steps in runs for _ in range(steps)], object)
    listed = {LISTED_TASKS: written.facts[LISTED_TASKS]} if written.facts.get(LISTED_TASKS) else {}
    return wording_of(new_wording("", "", written.steps, columns, json.loads(written.facts["origin"]) | listed))


def reworded(written: Written, span: Span, wording: Episode, stage: Stage, features: Features) -> Written:
    assert wording.task_history
    recorded, origin = wording.task_history.recorded, json.loads(written.facts["origin"])
    texts = {name: value for name, value in wording.metadata.items() if name in origin or name == "captions"}
    facts: dict[str, Any] = {"tasks": task_runs(wording), "origin": json.dumps(origin | texts, sort_keys=True)}
    if "references" in written.facts:
        tasks = (list(one.columns[TASK]) for one in (recorded, wording))
        facts["references"] = as_facts(corrected_references(written, *tasks))
        listed = recorded.metadata.get(LISTED_TASKS, ())
        facts[LISTED_TASKS] = [task for task in wording.metadata.get(LISTED_TASKS, ()) if task in listed]
    if OWN_FIELDS in written.facts:
        facts[OWN_FIELDS] = json.dumps(without_old_tasks(json.loads(written.facts[OWN_FIELDS]), wording))
    changed = replace(written, facts=written.facts | facts)
    names = _language_columns(features)
    if not (names or any(map(is_embedding, recorded.columns))):
        return changed
    stored = _stored_columns(span)
    rows = _rows(span, [*features.columns, *(name for name in features.cameras if name in stored)])
    arrays = {name: rows[name].combine_chunks() for name in rows.column_names}
    for key in names.keys() & wording.columns.keys():
        column = wording.columns[key]
        arrays[names[key]] = arrow.column(
            column if column.ndim == 1 else column.astype(features.columns[names[key]].dtype)
        )
    with stage.piece() as path:
        write_piece(path, arrays, written.steps)
    return replace(changed, pieces=(*written.pieces[:-1], *stage.take_pieces(written.steps)))
