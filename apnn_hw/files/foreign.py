"""The files of other programs, as text or arrays. Sizes are checked before data are unpacked."""

import csv
import math
import os
import pickle
import re
import subprocess
import sys
from collections.abc import Callable, Collection
from gzip import GzipFile
from io import BytesIO, StringIO
from pathlib import Path
from typing import IO, Any

import numpy as np

from apnn_hw import limits
from apnn_hw.arithmetic import Format, parse_format
from apnn_hw.errors import InputError, choose, quoted

__all__ = ["MEMORIES", "WORKBOOKS", "as_text", "is_table_path", "split_name", "unpacked"]

MEMORIES = {".mem", ".coe"}
WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_WITH_PARTS = {".npz", ".mat", *WORKBOOKS, *MEMORIES}
_TABLES = {".csv", ".tsv", ".txt", ".dat", ".npy", *_WITH_PARTS}
_COE = re.compile(r"radix\s*=\s*(2|10|16)\s*;.*?(?:vector|coefdata)\s*=([^;]*)", re.I | re.DOTALL)


def split_name(path: str | Path) -> tuple[Path, str | None]:
    """The file, and the array, sheet or format that `file.npz:name` names, if there is one."""
    file, _, name = str(path).rpartition(":")
    if Path(file).suffix.lower() in _WITH_PARTS and re.fullmatch(r"[^/\\]+", name):
        return Path(file), name
    return Path(path), None


def is_table_path(text: str) -> bool:
    """Whether a string is spelt as a table's name is: `W.CSV` or `net.mat:W`, but not `2.5ns`."""
    return split_name(text)[0].suffix.lower() in _TABLES


def as_text(content: bytes) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("this is not UTF-8 text; save it as UTF-8 (in Excel: CSV UTF-8)") from None


def unpacked(content: bytes, file: Path, name: str | None) -> Any:
    """The text or the array that a file holds. `name` is what follows the colon."""
    suffix = file.suffix.lower()
    if suffix in (".json", ".numbers", ".parquet", ".pkl", ".h5", ".zip"):
        raise InputError(f"a {suffix} file cannot be read; save the table as .csv or .npy")
    if suffix in WORKBOOKS:
        return _in_child(_sheet_as_csv, content, file.name, name)
    if suffix in MEMORIES:
        return _from_memory(as_text(content), file.name, name)
    if suffix in (".npy", ".npz") or (suffix == ".mat" and re.search(rb"\AMATLAB|\0", content)):
        return _array(content, file.name, name)
    if suffix == ".gz":
        content = GzipFile(fileobj=BytesIO(content)).read(limits.FILE_BYTES.most + 1)
        limits.FILE_BYTES.check(len(content))
    text = as_text(content)
    if ".arff" in file.name.lower():  # Its names, one to a line, become a header.
        names = re.findall(r"""(?im)^\s*@attribute\s+(?:['"](.*?)['"]|(\S+))""", text)
        return re.sub(r"(?im)^ *@data.*", lambda _: ",".join(map("".join, names)), text)
    return _octave_rows(text, file.name, name) if "# name: " in text[:200] else text


def _pick(names: Collection[str], file_name: str, name: str | None, noun: str = "array") -> str:
    """The array or sheet that `name` asks for, or else the only one."""
    if not (listed := list(names)[:30]):
        raise InputError(f"there is no {noun} with data in this file")
    if name is None and len(names) > 1:
        way_out = f"to choose one, write {file_name}:{listed[0]}"
        raise InputError(f"this holds several {noun}s ({', '.join(listed)}); {way_out}")
    return choose(name or listed[0], names, noun)


def _in_child(reader: Callable[[bytes, str, str | None], Any], content: bytes, *names: Any) -> Any:
    """What a reader gives, in a process of its own, as a damaged file can crash its library."""
    program = f"import {__name__} as here; here._answer(here.{reader.__name__}, *{names!a})"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    line = [sys.executable, "-P", "-c", program]
    child = subprocess.run(line, input=content, capture_output=True, env=environment, check=True)
    if isinstance(answer := pickle.loads(child.stdout), InputError):
        raise answer
    return answer


def _answer(reader: Callable[..., Any], *names: Any) -> None:
    try:
        pickle.dump(reader(sys.stdin.buffer.read(), *names), sys.stdout.buffer)
    except InputError as error:
        pickle.dump(error, sys.stdout.buffer)


def _sheet_as_csv(content: bytes, file_name: str, name: str | None) -> str:
    """The named sheet, or else the only one that holds numbers, with a line for each row."""
    from python_calamine import CalamineWorkbook

    book, sheets, text = CalamineWorkbook.from_filelike(BytesIO(content)), {}, StringIO()
    for each in [choose(name, book.sheet_names, "sheet")] if name else book.sheet_names:
        sheet = book.get_sheet_by_name(each)
        limits.VALUES.check(sheet.total_height * sheet.total_width)
        sheets[each] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    kinds = {key: {type(cell) for row in rows for cell in row} for key, rows in sheets.items()}
    names = [key for key in sheets if kinds[key] & {int, float}] or [*filter(sheets.get, sheets)]
    rows = sheets[_pick(names, file_name, None, "sheet")]
    csv.writer(text).writerows(map(_as_shown, row) for row in rows)
    return text.getvalue()


def _as_shown(cell: object) -> str:
    text = str(getattr(cell, "value", cell))  # An error such as #DIV/0! is an object.
    return text.removesuffix(".0") if isinstance(cell, float) else " ".join(text.split())


def _octave_rows(text: str, file_name: str, name: str | None) -> str:
    """One matrix of a file that Octave saved as text, on its own lines. Other text is unchanged."""
    pattern = r"^# name: (.*?)\s*\n# type: (.*?)\s*\n(?:(?!# name: ).*\n?)*+"
    if not (variables := {found[1]: found for found in re.finditer(pattern, text, re.MULTILINE)}):
        return text
    found = variables[_pick(variables, file_name, name)]
    if found[2] not in ("matrix", "scalar") or "# ndims" in found[0]:
        raise InputError(f"Octave's text for this {found[2]} cannot be read; save it with -v7")
    return "\n" * text.count("\n", 0, found.start()) + found[0]


def _array(content: bytes, file_name: str, name: str | None) -> Any:
    """An array of doubles, dense or sparse. Names such as `X,y` set several side by side."""
    if name and "," in name:
        parts = [_array(content, file_name, each) for each in name.split(",")]
        limits.VALUES.check(sum(math.prod(part.shape) for part in parts))
        parts = [part if isinstance(part, np.ndarray) else part.toarray() for part in parts]
        if any(len(parts[0]) not in (len(part), part.size) for part in parts):
            raise InputError("these arrays differ in their number of rows; name others")
        return np.hstack([part.reshape(len(parts[0]), -1) for part in parts])
    if file_name.lower().endswith(".mat"):
        array = _in_child(_from_matlab, content, file_name, name)
    else:
        array = _from_numpy(content, file_name, name)
    _check_type(array.dtype.kind)
    if 0 in array.shape:
        raise InputError("the array is empty")
    return array.astype(float, copy=False) if isinstance(array, np.ndarray) else _as_csr(array)


def _check_type(kind: str) -> None:
    if kind not in "biuf":
        held = {"c": "complex numbers", "O": "Python objects", "V": "records"}.get(kind, "text")
        raise InputError(f"the array holds {held}; save a plain array of real numbers")


def _check_header(file: IO[bytes]) -> None:
    npy = np.lib.format
    old = npy.read_magic(file) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file)
    if dtype.kind not in "SU":  # A sparse matrix names its format in text.
        _check_type(dtype.kind)
    limits.VALUES.check(math.prod(shape) * math.ceil(dtype.itemsize / 16))


def _from_numpy(content: bytes, file_name: str, name: str | None) -> Any:
    if file_name.lower().endswith(".npy"):
        _check_header(BytesIO(content))
        return np.load(BytesIO(content))
    from scipy.sparse import load_npz

    arrays: Any = np.load(BytesIO(content))
    is_sparse = name is None and {"format", "shape", "data"} <= set(arrays)
    names = arrays.files if is_sparse else [_pick(arrays.files, file_name, name)]
    for each in names:
        _check_header(arrays.zip.open(f"{each}.npy"))
    return load_npz(BytesIO(content)) if is_sparse else arrays[names[0]]


def _from_matlab(content: bytes, file_name: str, name: str | None) -> Any:
    import h5py
    from scipy.io import loadmat, whosmat
    from scipy.sparse import csc_array

    file: Any = BytesIO(content)
    if not content.startswith(b"MATLAB 7.3") and b"\x89HDF" not in (content[:4], content[512:516]):
        variables = {key: (shape, kind) for key, shape, kind in whosmat(file)}
        shape, kind = variables[name := _pick(variables, file_name, name)]
        _check_variable(name, kind, max(shape) if kind == "sparse" else math.prod(shape))
        return loadmat(file, variable_names=[name])[name]
    hdf5 = h5py.File(file)
    name = _pick([key for key in hdf5 if not key.startswith("#")], file_name, name)
    stored, attributes = hdf5[name], hdf5[name].attrs
    if "MATLAB_sparse" in attributes:
        _check_variable(name, "sparse", max(part.size for part in stored.values()))
        data, rows, starts = (stored.get(key, [])[:] for key in ("data", "ir", "jc"))
        return csc_array((data, rows, starts), (int(attributes["MATLAB_sparse"]), len(starts) - 1))
    _check_variable(name, attributes["MATLAB_class"].decode(), getattr(stored, "size", 0))
    # MATLAB stores columns first, and an empty matrix as its shape.
    return stored[:0] if "MATLAB_empty" in attributes else stored[()].T


def _check_variable(name: str, kind: str, size: int) -> None:
    if not kind.startswith(("double", "single", "int", "uint", "logical", "sparse")):
        raise InputError(f"{name} is a MATLAB {kind}; save a plain matrix of real numbers")
    limits.VALUES.check(size)


def _as_csr(array: Any) -> Any:
    from scipy.sparse import csr_array

    limits.VALUES.check(max(array.shape))
    if hasattr(array, "check_format"):
        # SciPy trusts stored indices, and a bad one would reach outside its memory.
        array.check_format(full_check=True)
    entries = array.tocoo()
    for bad in np.flatnonzero(~np.isfinite(entries.data)):
        place = f"row {entries.row[bad] + 1}, column {entries.col[bad] + 1}"
        raise InputError(f"{place}: {entries.data[bad]} is not a finite number; replace it")
    return csr_array(entries, dtype=float)


def _from_memory(text: str, file_name: str, format_name: str | None) -> np.ndarray:
    """The value of each word in order of address. The file has codes, so it needs their format."""
    word = parse_format(format_name or "float")
    if not (isinstance(word, Format) and word.is_fixed):
        raise InputError(f"a memory holds codes; give their full format, as in {file_name}:s8f6")
    if file_name.lower().endswith(".coe"):
        if not (found := _COE.search(re.sub(r";.*", ";", re.sub(r"(?m)^\s*;.*", "", text)))):
            raise InputError("a radix of 2, 10 or 16 and then a vector are needed; add them")
        radix, words = int(found[1]), found[2].replace(",", " ").split()
    else:
        words = re.sub(r"//[^\n]*|/\*.*?\*/", " ", text, flags=re.DOTALL).replace("_", "").split()
        is_binary = all(re.fullmatch(f"@.*|[01]{{{word.bits}}}", each) for each in words)
        radix = 2 if is_binary else 16
    codes: dict[int, int] = {}
    address = 0
    for each in words:
        try:
            if each.startswith("@"):
                address = int(each[1:], 16)
                continue
            code = int(each, radix)
        except ValueError:
            raise InputError(f"{quoted(each)} is no word in radix {radix}; correct it") from None
        if not word.lowest_code <= code < 1 << word.bits:
            raise InputError(f"the word {quoted(each)} does not fit {word}; check the format")
        codes[address], address = code - (code > word.highest_code) * (1 << word.bits), address + 1
    if missing := set(range(len(codes) or 1)) - codes.keys():
        raise InputError(f"there is no word at address {min(missing):x}; fill it in")
    return np.array([codes[address] * word.step for address in range(len(codes))])
