"""A tall library trains as a short one would, and what is kept of that is never stale."""

import numpy as np
import pytest

import apnn_hw
from apnn_hw import arrays
from apnn_hw.datapath import cache
from apnn_hw.netlist import kept, library
from apnn_hw.theory import tall

RANDOM = np.random.default_rng(0)
POINTS = RANDOM.normal(size=(400, 6)) * [1, 1, 1, 1, 1, 0]
TABLE = np.c_[POINTS, (POINTS[:, 0] * POINTS[:, 1] > 0) + (POINTS[:, 2] > 1)]
FLOAT = {"defaults.state_format": "float", "defaults.weight_format": "float"}


@pytest.fixture
def condensings(monkeypatch, tmp_path):
    """Makes 400 patterns tall, gives them several blocks, and lists each pass over them."""
    passes, condensed, kernels = [], tall.condensed, cache.cache_folder

    def counting(blocks, *, exactly):
        passes.append(exactly)
        return condensed(blocks, exactly=exactly)

    def start():
        (folder := tmp_path / "kept").mkdir()
        monkeypatch.setattr(tall, "_LEAST_VALUES", 100)
        monkeypatch.setattr(tall, "condensed", counting)
        monkeypatch.setattr(library, "row_blocks", lambda n, _: arrays.row_blocks(n, 2**14))
        monkeypatch.setattr(kept, "source_digest", lambda: "source")
        monkeypatch.setattr(
            cache, "cache_folder", lambda name: folder if "training" in name else kernels(name)
        )
        return passes

    return start


def weights(netlist):
    return netlist.circuit.weight_matrix().toarray()


@pytest.mark.parametrize(
    ("table", "options", "changes", "exactly"),
    [
        (TABLE, {"label": 6, "hidden": 20}, FLOAT, False),
        (TABLE, {"label": 6, "hidden": 20}, {"layers.y.from.*.weight_format": "float"}, False),
        (np.c_[POINTS, POINTS[:, :2] @ [1, 2]], {"clamp": "0:6"}, FLOAT, True),
    ],
)
def test_condensed_rows_give_the_same_weights(condensings, table, options, changes, exactly):
    plain = apnn_hw.new(table, None, changes, **options).netlist
    expected, passes = weights(plain), condensings()
    netlist = apnn_hw.Netlist(plain.document)
    assert weights(netlist) == pytest.approx(expected, abs=1e-9) and passes[-1] == exactly
    assert netlist.trained[0].rank == plain.trained[0].rank
    assert (netlist.library.seen == plain.library.seen).all()
    assert [k.state_format for k in netlist.circuit] == [k.state_format for k in plain.circuit]


def test_new_chooses_the_same_ridge_from_condensed_rows(condensings, monkeypatch):
    ridge = apnn_hw.new(TABLE, label=6, hidden="none").netlist.trained[0].ridge
    passes = condensings()
    assert apnn_hw.new(TABLE, label=6, hidden="none").netlist.trained[0].ridge == ridge and passes


def test_later_commands_do_not_train_again(condensings, cli):
    passes = condensings()
    np.save("table.npy", TABLE)
    cli("new", "table.npy", "--label", 6, "--hidden", 40, "--hold-out", 50, "--out", "n.toml")
    passes.clear()
    for change in "seed=1", "defaults.period=7ns", "layers.y.ridge=5", "layers.y.from.y=none":
        report = cli("run", "n.toml", "--test", "n-test.csv", "--set", change, "--json")
        assert report["accuracy"] > 0.6
    assert not passes


def test_nothing_stale_is_used(condensings, tmp_path, monkeypatch):
    first = apnn_hw.new(TABLE, label=6, hidden=20).netlist
    moved = first.patterns.copy()
    moved[-1, 1] += 0.5
    changes = [
        {},
        {"library.patterns": moved},
        {"layers.x.state_format": "s5"},
        {"layers.h.bias": 0.25},
        {"layers.h.function": "sigmoid"},
        {"layers.h.rounding": "floor", "layers.h.state_format": "s6"},
        {"layers.h.rounding": "half_up", "layers.h.state_format": "s6"},
        {"layers.h.from.x.weight_format": "s4"},
        {"layers.y.ridge": 7},
    ]
    expected = [weights(first.set(change)) for change in changes]
    passes = condensings()

    def check():
        for change, right in zip(changes, expected, strict=True):
            found = weights(apnn_hw.Netlist(first.document, change))
            assert found == pytest.approx(right, abs=1e-9)
        count = len(passes)
        passes.clear()
        return count

    assert check() > 0 and check() == 0
    changes, expected = changes[:1], expected[:1]
    for path in (tmp_path / "kept").iterdir():
        path.write_bytes(path.read_bytes()[:-1])
    assert check() == 2
    monkeypatch.setattr(kept, "source_digest", lambda: "edited")
    assert check() == 2
