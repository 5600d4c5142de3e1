"""Arrays from NumPy, SciPy and MATLAB."""

import io
import pickle
import zipfile

import numpy as np
import pytest
from scipy import sparse
from scipy.io import savemat

from apnn_hw.errors import InputError
from apnn_hw.files import read_table
from apnn_hw.files.grid import ExpectedShape
from apnn_hw.files.patterns import read_patterns

W = np.array([[1.5, 0, 3], [0, 5, 0]])


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("name", "save", "is_sparse"),
    [
        ("w.npy", lambda name: np.save(name, np.asfortranarray(W, dtype=">f4")), False),
        ("w.npz", lambda name: np.savez_compressed(name, W), False),
        ("w.npz", lambda name: sparse.save_npz(name, sparse.coo_array(W)), True),
        ("w.mat", lambda name: savemat(name, {"W": W}), False),
        ("w.mat", lambda name: savemat(name, {"W": sparse.csc_array(W)}), True),
    ],
)
def test_each_format_gives_the_values(name, save, is_sparse):
    save(name)
    table = pickle.loads(pickle.dumps(read_table(name)))
    assert table.grid(2, [3]).numbers().tolist() == W.tolist()
    assert isinstance(table.sparse, sparse.csr_array) == is_sparse


@pytest.mark.parametrize("name", ["net.npz", "net.mat"])
def test_one_of_several_arrays_is_named(name):
    np.savez("net.npz", W=W, bias=[1, 2])
    savemat("net.mat", {"W": W, "bias": [1, 2]})
    assert read_table(f"{name}:bias").vector(2).numbers().tolist() == [[1, 2]]
    assert read_table(f"{name}:bias").digest != read_table(f"{name}:W").digest
    with pytest.raises(InputError, match=rf"several arrays \(W, bias\); .*write {name}:W"):
        read_table(name)
    with pytest.raises(InputError, match="did you mean 'bias'"):
        read_table(f"{name}:bais")


def test_other_dimensions():
    np.save("line.npy", [1, 2, 3])
    assert read_table("line.npy").grid(columns=[3]).shape == (1, 3)
    assert read_table("line.npy").grid(columns=[1]).shape == (3, 1)
    np.save("images.npy", np.arange(12).reshape(2, 2, 3))
    table = read_table("images.npy")
    assert read_patterns("images.npy", ExpectedShape())[1] == (2, 3)
    assert table.grid().numbers()[1].tolist() == [6, 7, 8, 9, 10, 11]


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.array([1j]), "holds complex numbers"),
        (np.array([{}]), "holds Python objects"),
        (np.zeros((0, 3)), "the array is empty"),
        (np.array([[1, np.inf]]), "w.npy, row 1, column 2: inf is not a finite number"),
    ],
)
def test_unusable_arrays(array, message):
    np.save("w.npy", array)
    with pytest.raises(InputError, match=message):
        read_table("w.npy").grid().numbers()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("w.npy", pickle.dumps([1]), "damaged, or not a .npy file"),
        ("w.npz", b"PK\x03\x04", "damaged, or not a .npz file"),
        ("w.mat", b"MATLAB 7.3 MAT-file", "damaged, or not a .mat file"),
        ("w.mat", b"# Created by Octave", "there is no data"),
        ("w.xlsx", b"PK\x03\x04", "damaged, or not a .xlsx file"),
        ("w.parquet", b"PAR1", "save the table as .csv"),
    ],
)
def test_unusable_files(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_table(name)


def test_sizes_are_checked_before_allocating(tmp_path):
    header = io.BytesIO()
    claim = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
    np.lib.format.write_array_header_1_0(header, claim)
    (tmp_path / "w.npy").write_bytes(header.getvalue())
    with zipfile.ZipFile("w.npz", "w") as archive:
        archive.write("w.npy")
    sparse.save_npz("pruned.npz", sparse.eye_array(10**5, format="csr"))
    assert read_table("pruned.npz").sparse.nnz == 10**5
    for name in "w.npy", "w.npz", "pruned.npz":
        with pytest.raises(InputError, match=f"{name}: .* values in one table is past the limit"):
            read_table(name).grid()


def test_sparse_entries_are_checked():
    sparse.save_npz("w.npz", sparse.csr_array([[0, np.nan]]))
    with pytest.raises(InputError, match="row 1, column 2: nan is not a finite number"):
        read_table("w.npz")
    np.savez("w.npz", format="csr", shape=(1, 2), data=[1.0], indices=[9], indptr=[0, 1])
    with pytest.raises(InputError, match="damaged"):
        read_table("w.npz")
