"""The review page and the export read a marks file alike: both are given the same cases."""

import json
import random
from dataclasses import asdict

import pytest

import robo_datasets as rd
from robo_datasets.core.curation import edit_of, marks_by_name
from robo_datasets.core.hand_edit import Steps
from robo_datasets.core.marks import Mark, Range, read_marks, without_repeats
from robo_datasets.core.source import Entry
from robo_datasets.core.subject import Subject
from tests.support.released_jobs import takes
from tests.support.review_page import open_review, run_review

pytestmark = pytest.mark.interop
STEPS = 12
COUNT_OR_REFUSAL = """text => {
    try { return parseMarks(text).length; } catch (error) { return error instanceof BadMarksFile && "refused"; }
}"""


@pytest.fixture(scope="module")
def review(tmp_path_factory):
    takes(raw := tmp_path_factory.mktemp("raw"), 0)
    run_review(raw, out := tmp_path_factory.mktemp("review"))
    return out


def some_subject(rng):
    """Of few names, takes and files, so that they often agree in part."""
    name, file = (
        f"{rng.choice('ab')}/{rng.choice('xy')}/{rng.choice('123')}",
        rng.choice(["f0", "f1", "f2", "f3", "f4"]),
    )
    if rng.random() < 0.15:
        return Subject(name=name, file=file)
    take, keys = rng.choice("pqr"), sorted(rng.sample(["cam", "state", "flag"], rng.randint(1, 3)))
    fields = " ".join(f"{key}:{'=0' if key == 'flag' else take}" for key in keys)
    identity = take + "".join(key[0] for key in keys) * rng.randint(0, 1)
    if rng.random() < 0.2:
        return Subject(name=name, steps=4, identity=f"{identity}:4-8", fields=f"cam:{take}4", file=file)
    return Subject(name=name, steps=rng.choice([STEPS, STEPS, STEPS, 10]), identity=identity, fields=fields, file=file)


def some_mark(rng, subject):
    part = (
        tuple(sorted(rng.sample(range(0, subject.steps + 1, 2), 2))) if subject.steps and rng.random() < 0.4 else None
    )
    start, end = part or (0, subject.steps)
    edges = sorted(rng.sample(range(start, end + 1), min(end - start + 1, rng.choice([0, 0, 2, 3]))))
    ranges = tuple(Range(*edges[at : at + 2], rng.choice(["", f"part {at}"])) for at in range(len(edges) - 1))
    task = rng.choice(["", "", f"task {rng.randrange(9)}"])
    return Mark.on(subject, mark=rng.choice(["", "", "keep", "drop"]), task=task, ranges=ranges, part=part)


def some_marks(rng, subjects):
    marks = [some_mark(rng, subject) for subject in subjects for _ in range(rng.randint(1, 2))]
    steps = {}
    alike = [one for one in marks if steps.setdefault(one.copy, one.steps) == one.steps]
    return without_repeats({(one.copy, one.part): one for one in alike}.values(), "the test")


def marks_for(subjects, marks):
    return list(marks_by_name(dict(enumerate(subjects)), marks).values())


def as_page_has(marks):
    return json.dumps({"robo_datasets_marks": 2, "episodes": [one.to_json() for one in marks]})


def test_each_recording_gets_the_same_records(page, review):
    rng, cases, expected = random.Random(0), [], []
    for _ in range(1500):
        subjects = [some_subject(rng) for _ in range(rng.randint(1, 5))]
        marks = some_marks(rng, [rng.choice([some_subject(rng), *subjects]) for _ in range(rng.randint(0, 4))])
        cases.append([list(map(asdict, subjects)), as_page_has(marks)])
        expected.append([list(map(marks.index, own)) for own in marks_for(subjects, marks)])
    open_review(page, review)
    found = page.evaluate(
        """cases => JSON.parse(cases).map(([subjects, text]) => {
            const records = parseMarks(text);
            return marksFor(subjects, records).map((own) => own.records.map((record) => records.indexOf(record)));
        })""",
        json.dumps(cases),
    )
    assert found == expected and sum(map(any, expected)) > 1000


def test_each_row_shows_the_steps_and_the_tasks_that_an_export_gives_it(page, review):
    rng, cases, expected = random.Random(1), [], []
    while len(cases) < 1500:
        subject = some_subject(rng)
        (marks,) = marks_for([subject], some_marks(rng, [rng.choice([subject, some_subject(rng)])]))
        if not (subject.steps and marks):
            continue
        own = rng.choice([Steps(0, subject.steps), Steps(0, subject.steps), Steps(2, 4), Steps(0, 2)])
        try:
            edit = edit_of(Entry(id="take", file="take", number=0, stamp=()), subject, marks)
        except rd.ConversionError:
            continue  # the page saves no such record for it
        kept = [own] if not edit or edit.kept is None else filter(None, map(own.shared_with, edit.kept))
        expected.append([[*steps, edit and edit.task_of(f"take:{steps}")] for steps in kept])
        row = {"subject": asdict(subject), "part": None if own == (0, subject.steps) else own}
        cases.append([row, as_page_has(marks)])
    open_review(page, review)
    found = page.evaluate(
        """cases => JSON.parse(cases).map(([row, text]) => {
            const { mark, task, ranges = [stepsOf(row, row.subject.steps)] } = decisionFor(row, parseMarks(text));
            return mark === "drop" ? [] : ranges.map((range) => [range.start, range.end, range.task ?? task ?? null]);
        })""",
        json.dumps(cases),
    )
    assert found == expected


def test_the_same_files_are_refused(page, review, tmp_path):
    record = {"name": "a", "steps": 9, "identity": "x"}
    changes = [
        {},
        {"mark": ""},
        {"mark": "Drop"},
        {"mark": None},
        {"marks": "drop"},
        {"name": 3},
        {"identity": ""},
        {"identity": "", "file": "f"},
        {"note": "x", "task": " "},
        {"task": "\ud800"},
        *({"part": part} for part in (None, [2, 9], [2, 10], [3, 3], [-1, 3], [1], "1-3")),
        *({"ranges": [{"start": start, "end": end}]} for start, end in ((0, 9), (0, 10), (4, 4), (-1, 2), (0, 1.5))),
        *({"ranges": ranges} for ranges in ([], [{"start": 1}], [[0, 3]], [{"start": 0, "end": 3, "tsak": ""}])),
        *({"ranges": [{"start": 0, "end": 5}, {"start": start, "end": 9}]} for start in (4, 5)),
        {"part": [2, 5], "ranges": [{"start": 1, "end": 4}]},
    ]
    lists = [[record | change] for change in changes] + [[{"mark": "drop"}], [None], {}]
    lists += [[record, record | {"mark": mark}] for mark in ("keep", "drop")]
    contents = [{"robo_datasets_marks": 2, "episodes": episodes} for episodes in lists]
    contents += [{}, [], 3, None, {"episodes": []}, {"robo_datasets_marks": 3}, {"robo_datasets_marks": 2, "x": 1}]
    open_review(page, review)
    for text in map(json.dumps, contents):
        (path := tmp_path / "marks.json").write_text(text)
        try:
            count = len(read_marks(path))
        except rd.ConversionError:
            count = "refused"
        assert page.evaluate(COUNT_OR_REFUSAL, text) == count, text
