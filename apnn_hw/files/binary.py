"""Arrays saved by NumPy, SciPy and MATLAB. Sizes and types are checked before data are read."""

from __future__ import annotations

import io
import math
import os
import subprocess
import sys
import zipfile
from collections.abc import Collection
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from apnn_hw import limits
from apnn_hw.arrays import Floats
from apnn_hw.errors import InputError, choose

if TYPE_CHECKING:
    from scipy.sparse import csr_array

__all__ = ["BINARY_SUFFIXES", "read_array"]

BINARY_SUFFIXES = frozenset({".npy", ".npz", ".mat"})
_REFUSED = 2


def read_array(content: bytes, path: Path, name: str | None) -> Floats | csr_array:
    suffix = path.suffix.lower()
    try:
        if suffix == ".mat":
            array = _from_mat(content, path, name)
        elif suffix == ".npz":
            array = _from_npz(content, path, name)
        else:
            _check_header(io.BytesIO(content))
            array = np.load(io.BytesIO(content), allow_pickle=False)
        _check_type(array.dtype)
        if 0 in array.shape:
            raise InputError("the array is empty")
        return array.astype(np.float64) if isinstance(array, np.ndarray) else _as_csr(array)
    except (InputError, MemoryError):
        raise
    except Exception as error:
        # The libraries meet a damaged file with a dozen kinds of exception.
        how = " with save -v7" if suffix == ".mat" else ""
        raise InputError(f"this is damaged, or not a {suffix} file; save it again{how}") from error


def _check_type(dtype: np.dtype[Any]) -> None:
    if dtype.kind not in "biuf":
        kinds = {"c": "complex numbers", "O": "Python objects", "V": "records"}
        held = kinds.get(dtype.kind, f"{dtype.name} values")
        raise InputError(f"the array holds {held}; save a plain array of real numbers")


def _check_header(file: IO[bytes], *, text_allowed: bool = False) -> None:
    npy = np.lib.format
    old = npy.read_magic(file) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file)
    if not (text_allowed and dtype.kind in "SU" and dtype.itemsize <= 64):
        _check_type(dtype)
    limits.VALUES.check(math.prod(shape))


def _pick(names: Collection[str], path: Path, name: str | None) -> str:
    if not names:
        raise InputError("there is no array in this file")
    if name is not None:
        return choose(name, names, "array")
    first, *others = names
    if others:
        listed = ", ".join([first, *others[:29]])
        raise InputError(
            f"this holds several arrays ({listed}); to choose one, write {path.name}:{first}"
        )
    return first


def _from_npz(content: bytes, path: Path, name: str | None) -> Any:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = {member.removesuffix(".npy"): member for member in archive.namelist()}
        if name is None and {"format", "shape", "data"} <= members.keys():
            from scipy.sparse import load_npz

            for key, member in members.items():
                _check_header(archive.open(member), text_allowed=key == "format")
            return load_npz(io.BytesIO(content))
        member = members[_pick(members, path, name)]
        _check_header(archive.open(member))
        return np.lib.format.read_array(archive.open(member), allow_pickle=False)


def _from_mat(content: bytes, path: Path, name: str | None) -> Any:
    """SciPy's reader can crash on a damaged file, so a process of its own turns it into .npz."""
    if content.startswith((b"MATLAB 7.3", b"\x89HDF")):
        raise InputError("MATLAB's v7.3 format cannot be read; save it with -v7")
    program = f"from {__name__} import _mat_to_npz; _mat_to_npz({path.name!a}, {name!a})"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONUTF8": "1"}
    line = [sys.executable, "-P", "-c", program]
    child = subprocess.run(line, input=content, capture_output=True, env=environment)
    if child.returncode == _REFUSED:
        raise InputError(child.stdout.decode())
    child.check_returncode()
    return _from_npz(child.stdout, path, None)


def _mat_to_npz(file_name: str, name: str | None) -> None:
    from scipy.sparse import save_npz

    try:
        array, packed = _load_mat(sys.stdin.buffer.read(), Path(file_name), name), io.BytesIO()
        _check_type(array.dtype)
        if isinstance(array, np.ndarray):
            np.savez(packed, array)
        else:
            save_npz(packed, array, compressed=False)
    except InputError as error:
        print(error, end="")
        sys.exit(_REFUSED)
    sys.stdout.buffer.write(packed.getvalue())


def _load_mat(content: bytes, path: Path, name: str | None) -> Any:
    from scipy.io import loadmat, whosmat

    file: Any = io.BytesIO(content)  # SciPy takes an open file, though its stubs say otherwise.
    variables = {key: (shape, kind) for key, shape, kind in whosmat(file)}
    name = _pick(variables, path, name)
    shape, kind = variables[name]
    if not kind.startswith(("double", "single", "int", "uint", "logical", "sparse")):
        raise InputError(f"{name} is a MATLAB {kind}; save a plain matrix of real numbers")
    limits.VALUES.check(max(shape) if kind == "sparse" else math.prod(shape))
    return loadmat(file, variable_names=[name])[name]


def _as_csr(array: Any) -> csr_array:
    from scipy.sparse import csr_array

    if array.ndim != 2:
        raise InputError(f"a sparse array needs 2 dimensions, but this has {array.ndim}")
    limits.VALUES.check(max(array.shape))
    if hasattr(array, "check_format"):
        # SciPy trusts stored indices, and a bad one would reach outside its memory.
        array.check_format(full_check=True)
    sparse: csr_array = csr_array(array, dtype=np.float64)
    sparse.sum_duplicates()
    if not np.isfinite(sparse.data).all():
        entries = sparse.tocoo()
        bad = np.isfinite(entries.data).argmin()
        raise InputError(
            f"row {entries.row[bad] + 1}, column {entries.col[bad] + 1}: "
            f"{entries.data[bad]} is not a finite number; replace it"
        )
    return sparse
