"""Workbooks, MATLAB's newer and text formats, and memory images."""

import gzip
from pathlib import Path

import h5py
import numpy as np
import openpyxl
import pytest
import scipy.io
from scipy import sparse

import apnn_hw
from apnn_hw.errors import InputError
from apnn_hw.files import is_table_path, read_table

W = [[1.5, 0, -0.25], [0, -2, 1]]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def values(name):
    assert is_table_path(name)
    return read_table(name).grid(2, [3]).numbers().tolist()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save("w.xlsx")


def test_a_workbook_gives_its_one_sheet_of_numbers():
    table = [["Weights"], [], [None, "a", "b,\nc", "d"], *([None, *row] for row in W)]
    workbook(about=[["Measured on Monday"]], data=table)
    assert values("w.xlsx") == W and read_table("w.xlsx").header == ("a", "b, c", "d")


def test_a_sheet_is_named_and_its_errors_keep_their_place():
    workbook(first=W, second=[[], [1, 2, 3], [4, "#DIV/0!", 6]])
    with pytest.raises(InputError, match=r"several sheets \(first, second\); .*w.xlsx:first"):
        read_table("w.xlsx")
    with pytest.raises(InputError, match="line 3, column 2: '#DIV/0!' is not a number"):
        values("w.xlsx:second")


def test_matlab_s_own_hdf5_file_holds_what_its_older_twin_does():
    folder = Path(scipy.io.matlab.__file__).with_name("tests") / "data"
    twin = scipy.io.loadmat(folder / "testdouble_7.4_GLNX86.mat")["testdouble"]
    assert (read_table(folder / "testhdf5_7.4_GLNX86.mat").grid().numbers() == twin).all()


def test_matlab_v7_3_stores_columns_first():
    links = sparse.csc_array(W)
    with h5py.File("w.mat", "w", userblock_size=512) as file:
        file["W"], file["note"] = np.transpose(W), np.uint16([104, 105])
        file["S/data"], file["S/ir"], file["S/jc"] = links.data, links.indices, links.indptr
        file["W"].attrs["MATLAB_class"] = np.bytes_("double")
        file["note"].attrs["MATLAB_class"] = np.bytes_("char")
        file["S"].attrs["MATLAB_sparse"] = np.uint64(2)
    assert values("w.mat:W") == values("w.mat:S") == W
    with pytest.raises(InputError, match="note is a MATLAB char"):
        read_table("w.mat:note")


OCTAVE = (
    "# Created by Octave 9\n# name: n\n# type: scalar\n7\n\n\n"
    "# name: W\n# type: matrix\n# rows: 2\n# columns: 3\n 1.5 0 -0.25\n 0 -2 1\n\n\n"
)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("w.mat", "   1.5000000e+00   0.0000000e+00  -2.5000000e-01\n   0  -2  1\n"),
        ("w.mat:W", OCTAVE),
        ("w.mem:s8f6", "60\n00\nF0\n00\n80\n40\n"),
        ("w.mem:s8f6", "// row 1\n@3 00 80 4_0 /* row\n0 */ @0 60 0 f0\n"),
        ("w.mem:s4f2", "0110 0000 1111\n0000 1000 0100\n"),
        (
            "w.coe:s8f6",
            "; W\nmemory_initialization_radix=16;\n"
            "memory_initialization_vector=\n60,00,F0,\n00,80,40;",
        ),
        ("w.coe:s8f2", "Radix = 10; decimal\nCoefData = 6 0 -1 0 248 4;\n"),
        ("w.coe:s4f2", "radix=2;\ncoefdata=110,0,1111,0,1000,100;\n"),
    ],
)
def test_each_text_format_gives_the_values(name, text):
    Path(name.partition(":")[0]).write_text(text)
    assert values(name) == W


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("w.mat", OCTAVE, r"several arrays \(n, W\)"),
        ("w.mat", "# name: S\n# type: sparse matrix\n1 1 5\n", "save it with -v7"),
        ("w.mem", "60", "give their full format, as in w.mem:s8f6"),
        ("w.mem:s8", "60", "give their full format"),
        ("w.mem:s8f6", "60 xx", "'xx' is no word in radix 16"),
        ("w.mem:s8f6", "160", "'160' does not fit s8f6"),
        ("w.mem:s8f6", "60 @2 01", "no word at address 1"),
        ("w.mem:s8f6", "1 2 3 4 5", "expected 2 rows × 3 columns"),
        ("w.coe:s8f6", "1, 2, 3;", "a radix of 2, 10 or 16"),
    ],
)
def test_what_cannot_be_read_says_why(name, text, message):
    Path(name.partition(":")[0]).write_text(text)
    with pytest.raises(InputError, match=message):
        values(name)


def test_packed_text():
    Path("w.csv.gz").write_bytes(gzip.compress(b"1.5,0,-0.25\n0,-2,1\n"))
    assert read_table("w.csv.gz").grid().numbers().tolist() == W


def test_arrays_are_set_side_by_side():
    np.savez("d.npz", X=np.array(W)[:, None, :2], y=np.array(W)[:, 2], other=[1, 2, 3])
    assert values("d.npz:X,y") == W
    with pytest.raises(InputError, match="differ in their number of rows"):
        values("d.npz:X,other")


@pytest.mark.parametrize("table", ["defaults", "link"])
def test_a_memory_takes_the_format_of_its_link_and_keeps_it(table):
    Path("w.mem").write_text("60 00 F0 00 80 40")
    word = {"weight_format": "s8f6"}
    link = {"weights": "w.mem"} | (word if table == "link" else {})
    layers = {
        "x": {"kind": "input", "size": 3},
        "y": {"kind": "floating", "size": 2, "from": {"x": link}},
    }
    netlist = apnn_hw.Netlist({"layers": layers, "defaults": word if table == "defaults" else {}})
    netlist.set({"layers.y.from.x.weight_format": "s12f4"}).save("saved/n.toml")
    for each in netlist, netlist.ideal, apnn_hw.load("saved/n.toml"):
        assert each.circuit["y"].blocks[0].dense().tolist() == W


def test_arff_names_its_columns():
    attributes = "@ATTRIBUTE a real\n@attribute 'b c' real\n@attribute class {-0.25, 1, 7}\n"
    Path("w.arff").write_text(f"% W\n@relation w\n{attributes}\n@DATA\n1.5,0,-0.25\n0,-2,1\n")
    table = read_table("w.arff")
    assert table.header == ("a", "b c", "class") and table.grid().numbers().tolist() == W
    assert table.grid().place(1, 0) == "w.arff, line 9, column 1"


def test_a_sheet_is_found_in_the_netlist_s_folder_or_the_current_one():
    workbook(first=W, second=np.negative(W).tolist())
    y = {"kind": "floating", "size": 2, "from": {"x": {"weights": W}}}
    apnn_hw.Netlist({"layers": {"x": {"kind": "input", "size": 3}, "y": y}}).save("in/n.toml")
    for folder in ".", "in":
        Path("w.xlsx").rename(f"{folder}/w.xlsx")
        netlist = apnn_hw.load("in/n.toml").set({"layers.y.from.x.weights": "w.xlsx:second"})
        assert (netlist.circuit["y"].blocks[0].dense() == np.negative(W)).all()
