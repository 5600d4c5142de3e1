"""Whatever a parser is given, it answers or raises `InputError`. `FUZZ_EXAMPLES` runs it longer."""

import contextlib
import io
import os
import tomllib

import numpy as np
import pytest
import scipy.io
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import apnn_hw
from apnn_hw.arithmetic import Format, format_time, parse_format, parse_time
from apnn_hw.netlist.document import LAYER_DEFAULTS, LINK_DEFAULTS
from tests.conftest import NETLISTS

LONG = int(os.environ.get("FUZZ_EXAMPLES", 0))
fuzz = settings(max_examples=LONG or 400, derandomize=not LONG)
XOR = tomllib.loads((NETLISTS / "xor.toml").read_text())
refusal = contextlib.suppress(apnn_hw.InputError)


def texts(*pieces):
    piece = st.sampled_from(pieces) | st.integers(-70, 200).map(str) | st.characters()
    return st.lists(piece, max_size=6).map("".join)


FORMATS = texts("s", "u", "f", "q", ".", "ap_fixed<", ",", ">", "sfix", "_En", "float", " ")
TIMES = texts("ns", "ps", "s", "MHz", "µs", ".", "e", "-", " ", "0", "inf", "e999")
WORDS = st.sampled_from(
    [
        *("unity", "projection", "input", "hidden", "floating", "change", "poisson", "clock"),
        *("auto", "staggered", "optimal", "product", "separate", "exact", "float", "stochastic"),
        *("wrap", "exp", "sign", "s8", "u1", "s1f0", "s32f128", "u32f-128", "s64f3", "s12f6"),
        *("1ps", "3ns", "900s", "1GHz", "ps", "x.csv", "", "x", "y"),
    ]
)
KEYS = st.sampled_from(
    [
        *LAYER_DEFAULTS,
        *LINK_DEFAULTS,
        "kind",
        "size",
        "function",
        "bias",
        "box",
        "trigger",
        "combine",
        "weights",
        "from",
        "uniform",
        "per_distance",
        "x",
        "y",
        "h",
        "tau",
        "rails",
    ]
)
NUMBERS = st.integers(-2, 4) | st.sampled_from([0.5, 1.5, 1e99, -1e99, 1e-300, 2**63, 10**400])
SCALARS = WORDS | NUMBERS | st.floats() | st.booleans() | st.dates() | FORMATS | TIMES
VALUES = (
    WORDS
    | NUMBERS
    | st.recursive(
        SCALARS,
        lambda inner: st.lists(inner, max_size=4) | st.dictionaries(KEYS, inner, max_size=2),
        max_leaves=6,
    )
)
TABLES = st.sampled_from(
    [
        "defaults",
        "layers.x",
        "layers.h",
        "layers.y",
        "layers.*",
        "layers.y.from.y",
        "layers",
        "layers.h.from.x",
        "layers.y.from",
        "layers.y.analog",
        "defaults.delay",
    ]
)
PATHS = st.builds("{}.{}".format, TABLES, KEYS) | st.sampled_from(
    [
        "version",
        "seed",
        "chip",
        "name",
        "stimulus",
        "time_unit",
        "tolerance",
        "settling_band",
        "library",
        "library.patterns",
        "library.basis",
        "defaults",
        "layers",
        "layers.y.analog",
    ]
)


@fuzz
@given(FORMATS | SCALARS)
def test_formats(text):
    with refusal:
        format = parse_format(text)
        assert parse_format(str(format)) == format
        assert not isinstance(format, Format) or format.lowest <= 0 <= format.highest


@fuzz
@given(TIMES | SCALARS, st.sampled_from([None, "ps", "s"]), st.booleans())
def test_times(text, unit, period):
    with refusal:
        time_ps = parse_time(text, unit, period=period)
        assert parse_time(format_time(time_ps)) == time_ps


@fuzz
@given(st.dictionaries(PATHS, st.none() | VALUES, min_size=1, max_size=3))
def test_netlists(overrides):
    with refusal:
        result = apnn_hw.simulate(apnn_hw.Netlist(XOR, overrides), until="0.5ns")
        summary = apnn_hw.summarize(result)
        assert len(summary["runs"]) == len(result)


EDITS = st.lists(
    st.tuples(st.integers(0, 1500), st.integers(0, 4), st.binary(max_size=4)), max_size=3
)


def edited(content, edits):
    for place, removed, added in edits:
        place %= len(content) + 1
        content = content[:place] + added + content[place + removed :]
    return content


@fuzz
@given(EDITS)
def test_netlist_files(tmp_path_factory, edits):
    path = tmp_path_factory.getbasetemp() / "fuzz.toml"
    path.write_bytes(edited((NETLISTS / "xor.toml").read_bytes(), edits))
    try:
        assert apnn_hw.load(path).circuit.size > 0
    except apnn_hw.InputError as error:
        assert str(error).startswith(str(path))


def _binary_samples():
    samples, matrix = [], np.array([[0, 1.5], [1, 0]])
    for suffix, save in (
        (".npy", np.save),
        (".npz", np.savez_compressed),
        (".npz", lambda file, values: sparse.save_npz(file, sparse.csr_array(values), False)),
    ):
        save(file := io.BytesIO(), matrix)
        samples.append((suffix, file.getvalue()))
    return samples


CELLS = st.sampled_from(
    [*',;\t "#%\r\n\n\n.-0112', "sep=;", "nan", "time", "run", "2ns", "x[0]", "\ufeff"]
)
TABLE_FILES = st.sampled_from(_binary_samples()) | st.lists(CELLS, max_size=40).map(
    lambda cells: (".csv", "".join(cells).encode())
)


@fuzz
@given(
    TABLE_FILES,
    EDITS,
    st.sampled_from(
        ["stimulus", "library.patterns", "layers.h.bias"]
        + [f"layers.h.from.x.{key}" for key in ("weights", "delay")]
    ),
)
def test_tables(tmp_path_factory, sample, edits, key):
    path = tmp_path_factory.getbasetemp() / f"fuzz{sample[0]}"
    path.write_bytes(edited(sample[1], edits))
    with refusal:
        result = apnn_hw.simulate(apnn_hw.Netlist(XOR, {key: path}), until="0.5ns")
        assert np.isfinite(result.states).all()


def test_a_matlab_file_that_crashes_scipy_is_refused(tmp_path):
    """The data element's type is set to one that SciPy looks up without a check."""
    scipy.io.savemat(file := io.BytesIO(), {"w": np.eye(2)})
    content = bytearray(file.getvalue())
    content[content.index(b"\x09\0\0\0\x20\0\0\0")] = 0
    (tmp_path / "w.mat").write_bytes(content)
    with pytest.raises(apnn_hw.InputError, match=r"w\.mat: this is damaged"):
        apnn_hw.Netlist(XOR, {"library.patterns": tmp_path / "w.mat"})
