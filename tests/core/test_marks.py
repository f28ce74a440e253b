"""The marks file as people save and edit it, and the rule by which a record finds its recording."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import robo_datasets as rd
from robo_datasets.core.marks import Mark, Range, read_marks
from robo_datasets.core.source import Leeway
from robo_datasets.core.subject import Subject, SubjectIndex
from tests.support.marks import ranges, write_marks

RECORD = {"name": "raw/a.hdf5", "steps": 10, "identity": "abc"}


@pytest.fixture
def file(tmp_path):
    return tmp_path / "marks.json"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_read_as_editors_save_it(encoding, file):
    record = RECORD | {"mark": "keep", "task": "Gieße 水", "note": "a\nb", "ranges": ranges((0, 4), (4, 10, "Put"))}
    text = json.dumps({"robo_datasets_marks": 2, "episodes": [record, record]}, indent=2, ensure_ascii=False)
    file.write_bytes(text.replace("\n", "\r\n").encode(encoding))
    (mark,) = read_marks(file)
    assert mark == Mark(**record | {"ranges": (Range(0, 4), Range(4, 10, "Put"))})
    assert mark.to_json() == record and Mark.from_json(record) == mark


def test_an_empty_object_has_no_marks(file):
    file.write_text("{}")
    assert read_marks(file) == ()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "cannot be read .* or one that holds {} for no marks"),
        ("", "is not valid JSON"),
        ("episode_1.hdf5\n", "is not valid JSON .* the file that the review page saves"),
        ("[]", "holds a list"),
        ('{"paths": {}}', "is not a marks file"),
        ('{"robo_datasets_marks": 3, "takes": []}', "was saved by a newer robo_datasets"),
        ('{"robo_datasets_marks": 2, "episode": []}', "episode is an unknown key. Did you mean episodes?"),
    ],
)
def test_another_file_is_refused(text, message, file):
    if text is not None:
        file.write_text(text)
    with pytest.raises(rd.ConversionError, match=f"marks.json.* {message}"):
        read_marks(file)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"marks": "drop"}, r"episodes\[1\].marks is an unknown key. Did you mean mark\?"),
        ({"mark": "delete"}, r"episodes\[1\].mark should be 'drop', 'keep'"),
        ({"task": 5}, r"episodes\[1\].task should be a valid string"),
        ({"task": "\ud800"}, r"episodes\[1\]"),
        ({"ranges": [[0, 4]]}, r"episodes\[1\].ranges\[0\] should be a mapping"),
        ({"ranges": [{"start": 0}]}, r"ranges\[0\].end is missing"),
        ({"ranges": ranges((4, 4))}, "4 to 4 has no steps"),
        ({"ranges": ranges((0, 2.5))}, r"ranges\[0\].end should be a valid integer"),
        ({"ranges": ranges((0, 5), (4, 8))}, "not overlap"),
        ({"ranges": ranges((0, 11))}, "must lie in steps 0 to 10"),
        ({"part": [2, 6], "ranges": ranges((0, 4))}, "must lie in steps 2 to 6"),
        ({"part": [2, 12]}, "does not lie in its 10 steps"),
        ({"mark": "drop"}, "marks raw/a.hdf5 twice, and differently"),
        ({"identity": "", "mark": "drop", "steps": 0}, r"episodes\[1\] .*names raw/a.hdf5 only by its name"),
    ],
)
def test_a_wrong_record_is_refused_with_its_place(changes, message, file):
    with pytest.raises(rd.ConversionError, match=message):
        read_marks(write_marks(file, RECORD, RECORD | changes))


def subject(fields="", **more):
    return Subject(**{"name": "raw/a", "steps": 10, "identity": fields, "fields": fields} | more)


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        (subject("a:1 b:2"), subject("a:1 b:2", name="other"), True),
        (subject("a:1 b:2"), subject("a:1 c:3"), True),
        (subject("a:1 b:2"), subject("a:1 b:3"), False),
        (subject("a:=0 b:2"), subject("a:=0 c:3"), False),
        (subject("a:1", file="f"), subject("a:2", file="f"), False),
        (subject("a:1", file="f"), subject("a:2", file="f", steps=5), True),
        (subject("a:1"), subject("a:2", steps=5), False),
        (subject("a:1", file="f"), subject(file="f", steps=0), True),
        (subject("a:1", file="f"), subject(file="g", steps=0), False),
        (subject(file="f", steps=0), subject(file="g", steps=0), True),
    ],
)
def test_which_recordings_are_the_same(first, second, is_same):
    assert first.is_same(second) == second.is_same(first) == is_same


@pytest.mark.parametrize(
    ("other", "shown_under"),
    [
        (subject("a:3 b:4 c:=0"), "NONE LAST_STEP ALL_STEPS"),
        (subject("a:3 b:4 c:=0", steps=9), "NONE LAST_STEP"),
        (subject("a:3 b:4 c:=0", file="f"), "NONE LAST_STEP"),
        (subject("a:1 b:4 c:=0"), "NONE LAST_STEP"),
        (subject("a:3 d:4", steps=9), "NONE"),
        (subject("c:=1 d:4"), "NONE LAST_STEP ALL_STEPS"),
        (subject("c:=0 d:4"), ""),
        (subject("d:4", steps=5), ""),
    ],
)
def test_which_recordings_are_known_to_differ(other, shown_under):
    marked = subject("a:1 b:2 c:=0", file="f")
    assert [one.name for one in Leeway if other.is_another_take(marked, one)] == shown_under.split()


_FIELDS = st.dictionaries(st.sampled_from("abc"), st.sampled_from(["1", "2", "=0"]))
_SUBJECTS = st.builds(
    subject,
    _FIELDS.map(lambda digests: " ".join(f"{key}:{one}" for key, one in sorted(digests.items()))),
    name=st.sampled_from("xy"),
    steps=st.sampled_from([5, 10]),
    file=st.sampled_from(["", "f", "g"]),
)


@given(st.lists(_SUBJECTS, max_size=8), _SUBJECTS)
def test_the_index_finds_what_a_look_at_all_would(subjects, other):
    assert SubjectIndex(subjects).same_as(other) == [at for at, one in enumerate(subjects) if one.is_same(other)]
