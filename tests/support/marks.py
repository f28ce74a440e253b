"""Marks files, as the review page saves them."""

import json

import robo_datasets as rd
from robo_datasets.core.subject import Subject


def subjects(source, **inputs):
    """What the page is told of each recording, by id."""
    dataset, entries = rd.open_dataset(source, inputs=rd.InputOptions(**inputs)).unedited_listing()
    contents = dataset.contents(entries)
    return {entry.id: vars(Subject.of(entry, contents.get(entry.id))) for entry in entries}


def ranges(*spans):
    """Each is a start, an end and perhaps a task."""
    return [dict(zip(("start", "end", "task"), span, strict=False)) for span in spans]


def write_marks(path, *records):
    path.write_text(json.dumps({"robo_datasets_marks": 2, "episodes": records}))
    return str(path)


def marks_on(source, path, decided, **inputs):
    """`decided` has a record's own keys, by the id of its recording."""
    known = subjects(source, **inputs)
    return write_marks(path, *(known[name] | own for name, own in decided.items()))


DROP, KEEP = {"mark": "drop"}, {"mark": "keep"}
