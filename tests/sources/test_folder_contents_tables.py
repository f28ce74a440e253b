"""Tables in text and parquet give the right values, or a message that names the cause."""

import datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dummy_data.generate import film, jpeg
from robo_datasets.errors import BadEpisode
from robo_datasets.sources.series.folder.contents import text_tables
from robo_datasets.sources.series.folder.contents.reading import contents_of

NAN = float("nan")
ROWS = [[0.0, 1.5, -2.0], [0.1, 2.25, 3.0], [0.2, 3.5, 4.0]]


@pytest.fixture
def read(tmp_path):
    def read(text, name="joints.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return contents_of(tmp_path / name)

    return read


def values(contents):
    return {key: array.read().tolist() for key, array in contents.arrays.items()}


PLAIN = "t,x,y\n0,1.5,-2\n0.1,2.25,3\n0.2,3.5,4\n"
SEMICOLONS = PLAIN.replace(",", ";")
BODY = PLAIN.partition("\n")[2]
SPELLINGS = {
    "plain": PLAIN,
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "quoted decimal commas": 't,x,y\n0,"1,5",-2\n"0,1","2,25",3\n"0,2","3,5",4\n',
    "spaces and decimal commas": PLAIN.replace(",", " ").replace(".", ","),
    "tabs": PLAIN.replace(",", "\t"),
    "aligned": "  t     x   y\n  0   1.5  -2\n0.1\t2.25   3 \n0.2   3.5   4\n",
    "byte order mark": PLAIN.encode("utf-8-sig"),
    "UTF-16": PLAIN.replace(",", "\t").encode("utf-16"),
    "declared separator": "sep=;\n" + SEMICOLONS,
    "CRLF": PLAIN.replace("\n", "\r\n"),
    "CR CR LF": PLAIN.replace("\n", "\r\r\n"),
    "no last line break": PLAIN.strip(),
    "title": "Run 3, on Monday\n\n" + PLAIN,
    "padded title": "Run 3;;\nRate;30;\n;;\n" + SEMICOLONS,
    "units": "t,x,y\ns,rad,[m]\n" + BODY,
    "comments": '# by "rig, 2\n' + PLAIN.replace("0.2,", "# paused\n0.2,"),
    "savetxt": "# ground truth\n# t x y\n" + BODY.replace(",", " "),
    "savetxt with commas": "#t,x,y\n" + BODY,
    "empty rows": PLAIN.replace("\n", "\n\n,,\n  \n"),
    "trailing separators": PLAIN.replace("\n", ",\n"),
    "trailing separators in rows": "t,x,y\n" + BODY.replace("\n", ",\n"),
    "trailing separator in the header": "t,x,y,\n" + BODY,
    "empty first column": "".join(f",{line}\n" for line in PLAIN.split()),
    "spaces around cells": PLAIN.replace(",", " , "),
    "quotes": "".join('"' + line.replace(",", '","') + '"\n' for line in PLAIN.split()),
    "index of pandas": ",t,x,y\n0,0,1.5,-2\n1,0.1,2.25,3\n2,0.2,3.5,4\n",
    "reprs": PLAIN.replace("2.25", "np.float64(2.25)").replace("-2", "\u22122"),
}


@pytest.mark.parametrize("name", ["joints.CSV", "joints.txt"])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_table(read, spelling, name):
    contents = read(SPELLINGS[spelling], name)
    assert values(contents) == {"": ROWS, "t": [0, 0.1, 0.2], "x": [1.5, 2.25, 3.5], "y": [-2, 3, 4]}
    assert contents.arrays[""].axes == ("t", "x", "y") and not contents.unreadable


@pytest.mark.parametrize("above", ["", "Log\n", "# rate: 30 Hz\n"])
@pytest.mark.parametrize("separator", [",", ", ", " ", "\t", ";"])
def test_a_table_without_a_header_keeps_its_first_row(read, separator, above):
    contents = read(above + BODY.replace(",", separator), "joints.dat")
    assert values(contents) == {"": ROWS} and contents.arrays[""].axes == ()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0,1,2\n0.5,1.5,2.5\n", [[0.5, 1.5, 2.5]]),
        (",0,1\n0,5,6\n1,7,8\n", [[5, 6], [7, 8]]),
        ("t,0,1\n0.5,5,6\n", [[0.5, 5, 6]]),
        ("task,0,1,2\npour,0.5,1.5,2.5\n", [[0.5, 1.5, 2.5]]),
        ("0,1,2\n3,4,5\n", [[0, 1, 2], [3, 4, 5]]),
        ("100 200 300\n400 500 600\n", [[100, 200, 300], [400, 500, 600]]),
        ("x\n1\n2\n", [[1], [2]]),
        ('x\n1\n""\n2\n', [[1], [NAN], [2]]),
        ("a,b\n,1\nnan,2\n3,N/A\n", [[NAN, 1], [NAN, 2], [3, NAN]]),
        ("1,,2\n3,,4\n", [[1, NAN, 2], [3, NAN, 4]]),
        ("a\tb\tc\n1\t\t2\n3\t\t4\n", [[1, NAN, 2], [3, NAN, 4]]),
        ("[0.5, 1]\n[2, 3]\n", [[0.5, 1], [2, 3]]),
        ("1.5 rgb/1.png\n2.5 rgb/2.png\n", [[1.5], [2.5]]),
        ("a,task,b\n1,move 1 2 3 4; stop,2\n3,move 5 6 7 8; stop,4\n", [[1, 2], [3, 4]]),
    ],
)
def test_unusual_tables(read, text, expected):
    np.testing.assert_array_equal(read(text, "joints.txt").arrays[""].read(), np.array(expected, float), strict=True)


def test_each_column_has_its_own_type(read):
    contents = read(
        "ns,done,when,file,take,q,pose\n"
        '1700000000123456789,False,1970-01-01T00:00:01.5,images\\000012.jpg,01_02,"[0.1, 0.2]","[[1. 2.]\n [3. 4.]]"\n'
        '1700000000123456790,TRUE,1970-01-01 01:00:02+01:00,000013.jpg,01_03,[ 3e-1 -0.4],"array([[5, 6], [7, 8]])"\n'
    )
    assert contents.arrays[""].axes == ("ns", "done", "when")
    assert [key for key, array in contents.arrays.items() if array.is_part] == ["ns", "done", "when"]
    assert contents.arrays["done"].dtype == bool
    assert values(contents) == {
        "": [[1.700000000123456789e18, 0, 1.5], [1.700000000123456790e18, 1, 2]],
        "ns": [1700000000123456789, 1700000000123456790],
        "done": [False, True],
        "when": [1.5, 2],
        "file": ["images\\000012.jpg", "000013.jpg"],
        "take": ["01_02", "01_03"],
        "q": [[0.1, 0.2], [0.3, -0.4]],
        "pose": [[[1, 2], [3, 4]], [[5, 6], [7, 8]]],
    }


def test_a_quoted_cell_has_no_comments(read):
    assert values(read('t,task\n0,"pour\n# 2"\n1,stir\n'))["task"] == ["pour\n# 2", "stir"]


def test_lists_without_quotes(read):
    assert values(read("t,q\n0,[1, 2]\n1,[3, 4]\n")) == {"": [[0], [1]], "t": [0, 1], "q": [[1, 2], [3, 4]]}


def test_a_name_that_two_columns_share_means_neither(read):
    contents = read("x,x,x_1\n1,2,3\n")
    assert values(contents) == {"": [[1, 2, 3]], "x_2": [1], "x_3": [2], "x_1": [3]}
    assert contents.unreadable == {"x": "is the name of 2 columns. The first is offered as x_2"}


@pytest.mark.parametrize(
    ("column", "cause"),
    [
        (["1.5", "oops", "2"], "holds 'oops' in line 3, which is not a number"),
        (["#DIV/0!", "1", "2"], "holds '#DIV/0!' in line 2, which is not a number"),
        (["ERR", "ERR", "ERR", "1.5", "2.5"], "holds 'ERR' in line 2, which is not a number"),
        (["1", "ERR", "ERR", "ERR"], "holds 'ERR' in line 3, which is not a number"),
        (["1 rad", "2 rad"], "holds '1 rad' in line 2, which is not a number"),
        (["1,250", "999"], "holds '1,250' in line 2, which may have a thousands separator"),
        (["1.250,5", "2,5"], "holds '1.250,5' in line 2, which may have a thousands separator"),
        (["1.250", "2,5"], "holds '1.250' in line 2, which may have a thousands separator"),
        (["1.7E+18", "1.7E+18"], "holds '1.7E+18' in line 2, a number that has lost its last digits"),
        (["2024-01-01 10:00:00", "2024-01-01 10:0"], "holds '2024-01-01 10:0' in line 3"),
    ],
)
def test_a_bad_cell_fails_its_column_and_the_table(read, column, cause):
    contents = read("x;y\n" + "".join(f"{cell};7\n" for cell in column))
    assert cause in contents.unreadable["x"] and cause in contents.unreadable[""]
    assert values(contents) == {"y": [7] * len(column)}


@pytest.mark.parametrize(("cell", "cause"), [("[1 2 3]", "of shape (3,)"), ("[1 ... 3]", "not a whole list")])
def test_a_bad_list_fails_only_its_column(read, cell, cause):
    contents = read(f"t,q\n0,[1 2]\n1,{cell}\n")
    assert cause in contents.unreadable["q"] and "line 3" in contents.unreadable["q"]
    assert values(contents) == {"": [[0], [1]], "t": [0, 1]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (PLAIN + "0.3,4", "has 2 cells in line 5, where its header has 3. If a crash"),
        (PLAIN.replace("2.25,", ""), "has 2 cells in line 3, where its header has 3. Correct"),
        (PLAIN.replace(".", ","), "has 4 cells in line 2, where its header has 3. Put quotes"),
        ("x\n" + "0.1234\n" * 6 + "0.1", "ends within the number '0.1' in line 8"),
        (PLAIN + "\0\0\0", "has zero bytes in line 5"),
        (PLAIN + PLAIN, "repeats its header in line 5"),
        (f"# t,x,y\n{BODY}" * 2, "repeats its header in line 5"),
        (PLAIN + "Total,7.25,5\n", "has a row of totals in line 5"),
        (PLAIN + ",7.25,5\n", "has a row of totals in line 5"),
        ("name,x\na,1\nb,2\nSum,3\n", "has a row of totals in line 4"),
        ("x\n1,5\n2,5\n", "may be a decimal comma or a separator"),
        ("0,1\n0.5,0.6\n", "may be a header or a row"),
        ("t,x\n1,2\n3\n4\n5\n", "cell"),
        ('t,task\n0,a\n1,"b\n2,c\n', "has a quote that is never closed, below line 2"),
        ("t,x\n", "has a header and no rows"),
        ("", "has no rows"),
        ("t,\xe9\n1,2\n".encode("cp1252"), "save it as UTF-8"),
        ("version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        pytest.param("1," * 2**20, "has a line of more than", id="long line"),
        pytest.param("1," * 20_000, "columns; the limit is", id="many columns"),
    ],
)
def test_a_fault_of_the_file_names_its_cause(read, text, cause):
    with pytest.raises(BadEpisode) as raised:
        read(text)
    assert cause in str(raised.value)


@pytest.mark.parametrize("limit", ["MAX_CELLS", "MAX_TABLE_BYTES"])
def test_a_table_past_a_limit_is_refused(read, monkeypatch, limit):
    monkeypatch.setattr(text_tables, limit, 5)
    with pytest.raises(BadEpisode, match=r"(more|larger) than 5 "):
        read(PLAIN)


@pytest.mark.parametrize(
    "text",
    [
        "Pick up 2 cups, then stop",
        "task 1",
        "put the pot on the stove\nconfidence: 0.9",
        "1. pick cup\n2. place cup\n3. go home",
        "fps: 30\nwidth: 640",
        "step 1\nstep 2",
        '# Notes\n\nThe "red, round one.\nIt was 3 cm wide.',
        "把杯子放到盘子里",
        "",
    ],
)
def test_prose_is_a_text(read, text):
    contents = read(f"{text}\n", "task.txt")
    assert contents.values == {"": text} and not contents.arrays


def test_a_list_of_file_names_is_a_series(read):
    assert values(read("1.50.jpg\n1.53.jpg\n", "sync.txt")) == {"": ["1.50.jpg", "1.53.jpg"]}


def test_parquet(tmp_path):
    files = [jpeg(frame) for frame in film(0, 0, 2, (16, 16))]
    pixels = np.arange(2 * 40 * 40, dtype=np.uint16).reshape(2, 40, 40)
    table = {
        "__index_level_0__": [0, 1],
        "ns": [1700000000123456789, 1700000000123456790],
        "done": [False, True],
        "gap": [None, 3],
        "when": pa.array([datetime.datetime(1970, 1, 1, 0, 0, second) for second in (1, 2)], pa.timestamp("ns")),
        "task": pa.array(["pour", "stir"]).dictionary_encode(),
        "observation.state": pa.array([[1, 2], [3, 4]], pa.list_(pa.float32())),
        "arm": [{"q": [1.0], "mode": "a", "grip": {"open": 1}}, {"q": [2.0], "mode": "b", "grip": {"open": 0}}],
        "ragged": [[1], [1, 2]],
        "unused": pa.array([[], []], pa.list_(pa.float32())),
        "top": [{"bytes": file, "path": None} for file in files],
        "side": files,
        "depth": pa.array(pixels.tolist(), pa.list_(pa.list_(pa.uint16()))),
    }
    pq.write_table(pa.table(table), tmp_path / "take.parquet", row_group_size=1)
    contents = contents_of(tmp_path / "take.parquet")
    found = values(contents)
    assert contents.arrays[""].axes == ("ns", "done", "gap", "when")
    np.testing.assert_array_equal(np.array(found.pop(""))[:, 1:], [[0, NAN, 1], [1, 3, 2]])
    np.testing.assert_array_equal(found.pop("gap"), [NAN, 3])
    assert found == {
        "ns": table["ns"],
        "done": [False, True],
        "when": [1, 2],
        "task": ["pour", "stir"],
        "observation.state": [[1, 2], [3, 4]],
        "arm/q": [[1], [2]],
        "arm/mode": ["a", "b"],
        "arm/grip/open": [1, 0],
        "top": files,
        "side": files,
        "depth": pixels.tolist(),
    }
    assert contents.arrays["top"].holds_files and list(contents.arrays["top"].rows(range(1, 2))) == files[1:]
    assert contents.arrays["depth"].dtype == np.uint16
    assert list(contents.unreadable) == ["ragged"] and "at step 1" in contents.unreadable["ragged"]


def test_a_torn_parquet_file_is_refused(read):
    with pytest.raises(BadEpisode, match="is not a complete parquet file"):
        read(b"PAR1" + bytes(50), "take.parquet")
