"""Text tables: each form gives the clean file's values, or an error that names the cause."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy import nan
from numpy.testing import assert_array_equal

import apnn_hw
from apnn_hw import limits
from apnn_hw.errors import InputError
from apnn_hw.files import read_table, read_text

CLEAN = [[1.5, -2, 3], [4, 5, 0.25]]
FORMS = {
    "clean": "1.5,-2,3\n4,5,0.25\n",
    "bom and crlf": "\ufeff1.5,-2,3\r\n4,5,0.25\r\n",
    "cr": "1.5,-2,3\r4,5,0.25",
    "decimal commas": "1,5;-2;3\n4;5;0,25\n",
    "declared separator": "sep=;\n1,5;-2;3\n4;5;0,25\n",
    "tabs": "a b\tc\td\n1,5\t-2\t3\n4\t5\t0,25\n",
    "spaces": "   1.5e+00  -2  3\n   4  5\t.25\n",
    "spaces and decimal commas": "1,5 -2 3\n4 5 0,25\n",
    "padded": " 1.5 , -2, +3\n4,\xa05 ,0.25\n",
    "quotes": '"a,b","c","d"\n"1,5","-2","3"\n"4","5","0,25"\n',
    "header": "a,b,2nd\n1.5,-2,3\n4,5,0.25\n",
    "units row": "a,b,c\n(V),(V),(V)\n1.5,-2,3\n4,5,0.25\n",
    "pandas": ",a,b,c\n0,1.5,-2,3\n1,4,5,0.25\n",
    "pandas without names": ",0,1,2\n7,1.5,-2,3\n9,4,5,0.25\n",
    "pandas twice": ",Unnamed: 0,a,b,c\n0,0,1.5,-2,3\n1,1,4,5,0.25\n",
    "named index": "pattern,a,b,c\n1,1.5,-2,3\n2,4,5,0.25\n",
    "row labels": "first,1.5,-2,3\nsecond,4,5,0.25\n",
    "r": '"a" "b" "c"\n"1" 1.5 -2 3\n"2" 4 5 0.25\n',
    "savetxt": "# a,b,c\n1.5,-2,3\n4,5,0.25\n",
    "title": "Weights of chip 7, second try\n\n1.5,-2,3\n4,5,0.25\n",
    "numbered title": "Table 1\n1.5 -2 3\n4 5 0.25\n",
    "padded title": "Weights,,\n,,\na,b,c\n1.5,-2,3\n4,5,0.25\n",
    "comments": "% one\n1.5,-2,3\n# 7,8,9\n4,5,0.25\n  # end\n",
    "blank rows": "\n1.5,-2,3\n,,\n \n4,5,0.25\n,,\n",
    "trailing separators": "1.5,-2,3,\n4,5,0.25,,\n",
    "margin": ",a,b,c,\n,1.5,-2,3,\n,4,5,0.25,\n",
    "doubled tabs": "a\tb\t\tc\n1.5\t\t-2\t3\n4\t5\t0.25\n",
    "remarks below": "1.5,-2,3\n4,5,0.25\nMeasured twice,,\nSource: bench 7\n",
    "some remarks": "1.5,-2,3,check this\n4,5,0.25\n",
    "a column of remarks": "a,b,c,note\n1.5,-2,3,good\n4,5,0.25,fair\n",
    "line breaks in quotes": '"a\n(V)",b,c,note\n1.5,-2,3,"one\n""two"""\n4,5,0.25,\n',
    "no units": "a,b,c\n-,-,-\n1.5,-2,3\n4,5,0.25\n",
    "size line": "2 3\n1.5 -2 3\n4 5 0.25\n",
    "joined files": "a,b,c\n1.5,-2,3\na,b,c\n4,5,0.25\n",
    "pandas with a named index": "id,0,1,2\n0,1.5,-2,3\n1,4,5,0.25\n",
    "settings above": "Operator,Ann,\nTemperature,21.5,\n,,\na,b,c\n1.5,-2,3\n4,5,0.25\n",
    "a remark below a margin": ",a,b,c\n,1.5,-2,3\n,4,5,0.25\n,Measured twice,,\n",
    "unicode minus": "1.5,−2,3\n4,5,2.5e−1\n",
}


@pytest.fixture
def table(tmp_path):
    def read(text):
        (tmp_path / "t.csv").write_bytes(text.encode())
        return read_table(tmp_path / "t.csv")

    return read


@pytest.mark.parametrize("blanks", [False, True])
@pytest.mark.parametrize("rows", [None, 2])
@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_values(table, form, rows, blanks):
    assert table(FORMS[form]).grid(rows, [3], blanks=blanks).numbers().tolist() == CLEAN


@pytest.mark.parametrize(
    ("text", "rows", "columns", "values"),
    [
        ("1,5\n2,5\n", None, [1], [[1.5], [2.5]]),
        ("1,5\n2,5\n", None, [2], [[1, 5], [2, 5]]),
        ("1,5\n2\n", 2, [1], [[1.5], [2]]),
        ("sep=,\n1,5\n2,5\n", None, None, [[1, 5], [2, 5]]),
        ("a,b\n1,5\n2,5\n", None, None, [[1, 5], [2, 5]]),
        ("0,1\n1,0\n", None, [1, 2], [[0, 1], [1, 0]]),
        ("1,234;2\n", None, None, [[1.234, 2]]),
        ("1.234;2\n", None, None, [[1.234, 2]]),
        ("0,1,2\n7,8,9\n", 1, [3], [[7, 8, 9]]),
        ("0,1,2\n7,8,9\n", 2, [3], [[0, 1, 2], [7, 8, 9]]),
        ("0,1,2\n1.0,2.0,3.0\n4.0,5.0,6.0\n", None, [3], [[1, 2, 3], [4, 5, 6]]),
        ("0,7,7\n1,8,8\n2,9,9\n3,6,6\n", 4, [2], [[7, 7], [8, 8], [9, 9], [6, 6]]),
    ],
)
def test_the_expected_shape_settles_doubt(table, text, rows, columns, values):
    assert table(text).grid(rows, columns).numbers().tolist() == values


@pytest.mark.parametrize(
    ("text", "rows", "columns", "message"),
    [
        ("", None, None, "t.csv: there is no data"),
        ("# only this\n", None, None, "there is no data"),
        ("1,2,3\n4,5,6\n", 3, [2], "3 rows × 2 columns, but found 2 rows × 3 columns; it looks tr"),
        ("1,2,3\n", None, [2, 4], "expected 2 or 4 columns, but found 1 row × 3 columns$"),
        ("0,0,0\n1,0,1\n", 2, [2], "found 2 rows × 3 columns"),
        ("1,2,3\n4,5\n6,7,8\n", None, None, "line 2: this row has 2 cells, but line 1 has 3"),
        ("1,2,3\n4,5,6,7\n6,7,8\n", None, None, "line 2: this row has 4 cells"),
        ("1,5\n2\n", None, [1, 2], "line 2: this row has 1 cell,"),
        ("a,b\n\n1,2\n3,x\n", None, None, "t.csv, line 4, column 2: 'x' is not a number"),
        ('a,b\n1,"x\ny"\nz,2\n', None, None, "line 2, column 2: 'x y' is not"),
        ("1,,3\n", None, None, "line 1, column 2: the cell is empty"),
        ("1,nan,3\n", None, None, "column 2: nan is not a finite number"),
        ("1,2,-Inf\n", None, None, "column 3: -inf is not a finite number"),
        ("1_0,2,3\n", None, None, "'1_0' is not a number"),
        ("1,5\n2,5\n", None, [1, 2], "could separate two columns, or be a decimal comma"),
        ("1,5;1.234\n", None, None, "column 2: '1.234' could be a decimal or a number of thous"),
        ('"1,234",2\n', None, None, "'1,234' could be a decimal"),
        ("0,1,2\n7,8,9\n", None, [3], "line 1: this row could be data, or column numbers"),
    ],
)
def test_errors_name_the_place_and_the_cause(table, text, rows, columns, message):
    with pytest.raises(InputError, match=message):
        table(text).grid(rows, columns).numbers()


@pytest.mark.parametrize("header", ["", "a,b,c\n"])
@pytest.mark.parametrize(
    "row", ["1.O,2,3", "x,2,3", "O.1,2.O,3.O", "1,2", "1 2 3", "#N/A,2,3", "?,?,?", "1,two,three"]
)
def test_a_typo_in_the_first_row_does_not_make_it_a_caption(table, header, row):
    with pytest.raises(InputError, match=f"line {1 + bool(header)}"):
        table(f"{header}{row}\n4,5,6\n7,8,9\n").grid(columns=[3]).numbers()


@pytest.mark.parametrize("text", ["1.O,setosa\n2,setosa\n", "O\n1\n", "x,,\n1,,\n"])
def test_a_typo_in_the_only_number_of_a_row_is_refused(table, text):
    with pytest.raises(InputError, match="line 1, column 1"):
        table(text).grid(blanks=True).numbers([0])


@pytest.mark.parametrize(
    ("text", "rows", "values"),
    [
        ("1,,\n", None, [[1, nan, nan]]),
        ("1\t\t\n\t\t0\n", None, [[1, nan, nan], [nan, nan, 0]]),
        ("1,NA,NaN\n", None, [[1, nan, nan]]),
        ("1,,,\n", None, [[1, nan, nan]]),
        (",0,1\n,1,0\n", None, [[nan, 0, 1], [nan, 1, 0]]),
        (",0,1\n0,1,\n1,0,\n2,1,\n3,0,\n", None, [[1, nan], [0, nan]] * 2),
        ("Stimuli\n1,\n", None, [[1, nan]]),
        (",a,b,c\n0,1,,\n1,,,\n", None, [[1, nan, nan], [nan] * 3]),
        (",,\n", None, [[nan] * 3]),
        ("a,b,c\n,,\n", None, [[nan] * 3]),
        ("1,,\n,,\n0,,\n", 3, [[1, nan, nan], [nan] * 3, [0, nan, nan]]),
        ("1,,\nnan,,\n", None, [[1, nan, nan], [nan] * 3]),
        ("Stimuli,,\n,,\n1,,\n\n", None, [[1, nan, nan]]),
    ],
)
def test_blanks_are_values_in_a_stimulus(table, text, rows, values):
    assert_array_equal(table(text).grid(rows, [2, 3], blanks=True).numbers(), values)


def test_blanks_can_be_ambiguous(table):
    with pytest.raises(InputError, match=r"line 2: .* a blank row, or a run with nothing clamped"):
        table("1,,\n,,\n0,,\n").grid(columns=[3], blanks=True)


@pytest.mark.parametrize("header", ["", "a,b,c,class\n", "0,1,2,class\n"])
def test_class_labels_are_data(table, header):
    grid = table(f"{header}5.1,3.5,1.4,Iris setosa\n7.0,3.2,4.7,Iris virginica\n").grid()
    assert grid.numbers([0, 2]).tolist() == [[5.1, 1.4], [7, 4.7]]
    assert grid.cells()[:, 3].tolist() == ["Iris setosa", "Iris virginica"]


@pytest.mark.parametrize(
    ("first", "is_header"),
    [
        ("400,450,500,550,600,sample", True),
        ("400,450,500,550,600,glass", False),
        ("400,550,500,450,600,quartz", False),
    ],
)
def test_wavelengths_are_a_header_but_a_rare_class_is_data(table, first, is_header):
    grid = table(f"{first}\n" + "90,700,610,20,5,glass\n80,300,900,70,9,steel\n" * 2).grid()
    assert grid.shape[0] == 5 - is_header and bool(grid.header) == is_header


@pytest.mark.parametrize("text", ["2,5 ns;3ns;0\n", "2.5 ns,3ns,0\n", "2.5 ns  3ns  0\n"])
def test_times_are_data(table, text):
    assert table(text).grid().cells().tolist() == [["2.5 ns", "3ns", 0]]


@pytest.mark.parametrize(
    ("text", "header"),
    [
        ("Pulses\ntime,x\n2.5ns,1\n", ("time", "x")),
        (",time,x\n0,2.5ns,1\n", ("time", "x")),
        ("# time x\n2.5ns 1\n", ("time", "x")),
        ("Pulses,\n2.5ns,1\n", None),
        ("2ns,3ns\n", None),
    ],
)
def test_header(table, text, header):
    assert table(text).header == table(text).grid(columns=[2]).header == header


@pytest.mark.parametrize(
    "text", ["1.5,2,3\n", "bias\n1.5\n2\n3\n", "1,5\n2\n3\n", ",0\n0,1.5\n1,2\n2,3\n"]
)
def test_a_vector_is_a_row_or_a_column(table, text):
    assert table(text).vector(3).numbers().tolist() == [[1.5, 2, 3]]


def test_a_vector_repeats_a_single_value_and_knows_its_places(table):
    assert table("7\n").vector(2).numbers().tolist() == [[7, 7]]
    assert table("1\n\n2\n").vector(2).place(0, 1).endswith("t.csv, line 3, column 1")
    with pytest.raises(InputError, match="one value, or 3 in a row or a column, but found 1 × 2"):
        table("1,5\n").vector(3)


def test_a_table_outlives_its_file(table):
    first = table("1,2,3\n")
    assert first.digest == table("1,2,3\n").digest != table("1,2,4\n").digest
    first.path.unlink()
    assert pickle.loads(pickle.dumps(first)).grid().numbers().tolist() == [[1, 2, 3]]


def test_unreadable_files(tmp_path, monkeypatch):
    path = tmp_path / "n.toml"
    with pytest.raises(InputError, match=r"n\.toml: no such file"):
        read_text(path)
    with pytest.raises(InputError, match="this is a folder"):
        read_text(tmp_path)
    for encoding in "latin-1", "utf-16", "utf-16-le":
        path.write_text("1 µs", encoding=encoding)
        with pytest.raises(InputError, match="save it as UTF-8"):
            read_text(path)
    monkeypatch.setattr(limits, "FILE_BYTES", limits.Limit(3, "bytes", "split it"))
    with pytest.raises(InputError, match="8 bytes is past the limit of 3"):
        read_text(path)


@settings(max_examples=150, derandomize=True, database=None, deadline=None)
@given(
    values=st.integers(1, 4).flatmap(
        lambda width: st.lists(
            st.lists(st.floats(-1e30, 1e30), min_size=width, max_size=width), min_size=1, max_size=5
        )
    ),
    marks=st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ","), (" ", ".")]),
    title=st.booleans(),
    header=st.booleans(),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_any_table_reads_back_exactly(tmp_path_factory, values, marks, title, header, newline):
    separator, point = marks
    width = len(values[0])
    lines = ["Measured weights", ""] * title
    lines += [separator.join(f"x{i}" for i in range(width))] * header
    lines += [separator.join(f"{v:.17e}".replace(".", point) for v in row) for row in values]
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(newline.join(lines).encode())
    assert_array_equal(read_table(path).grid(columns=[width]).numbers(), np.array(values))


@pytest.mark.parametrize(
    "text", ["+1 1:0.5 3:1\n-1 2:1e-3 3:2\n1 1:4\n", "2 qid:1 1:0.5\n0 qid:1 2:1\n"]
)
def test_sparse_pairs_are_not_taken_for_categories(text, tmp_path):
    (path := tmp_path / "a.txt").write_text(text)
    with pytest.raises(InputError, match="LIBSVM's index:value pairs"):
        read_table(path)


def test_years_above_named_rows_are_a_header(table):
    rows = "".join(f"{name},{n}.5,3,4\n" for n, name in enumerate(["Chad", "Cuba", "Mali", "Peru"]))
    grid = table(f"Country,2019,2020,2021\n{rows}").grid()
    assert grid.header == ("Country", "2019", "2020", "2021") and grid.shape == (4, 4)


def test_a_stimulus_and_a_device_table_may_have_remarks(table):
    xor = apnn_hw.load(Path(__file__).parents[2] / "netlists/xor.toml")
    stimulus = table("x[1],x[0],why\n1,0.5,first try\n0.25,1,\n")
    assert apnn_hw.simulate(xor, stimulus).state["x"].tolist() == [[0.5, 1], [1, 0.25]]
    with pytest.raises(InputError, match=r"column 'time' .* make it the first"):
        apnn_hw.simulate(xor, table("x[1],x[0],time\n1,0.5,0ns\n"))
    device = table("Conductance (µS),note\n10,off\n20,\n50,on\n").path
    y = {"kind": "floating", "size": 1, "analog": {"device": device}}
    y["from"] = {"x": {"weights": [[1, 0.3]]}}
    netlist = apnn_hw.Netlist({"layers": {"x": {"kind": "input", "size": 2}, "y": y}})
    assert netlist.circuit["y"].blocks[0].dense()[0] == pytest.approx([1, 0.25])


def test_a_slip_in_a_row_of_two_does_not_leave_one_value_for_all(tmp_path):
    (tmp_path / "bias.csv").write_text("0.5,abc\n")
    with pytest.raises(InputError, match="line 1, column 2: 'abc' is not a number"):
        read_table(tmp_path / "bias.csv").vector(2).numbers()
