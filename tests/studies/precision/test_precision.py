from fractions import Fraction
from math import floor

import numpy as np
import pytest

import apnn_hw
from apnn_hw import Netlist, load, precision, simulate
from apnn_hw.studies.measures.total_error import Workload
from apnn_hw.studies.precision.pass_map import Requirement
from tests.conftest import NETLISTS
from tests.study_nets import example, explicit, inputs, reloaded, shapes, stored, trained

SHAPES = shapes()
DIGITS = np.loadtxt(NETLISTS / "data/digits.csv", delimiter=",", skiprows=1)


def test_xor_has_islands_and_the_answer_is_none_of_them(cli):
    line = ("--threshold", 0.75, "--workers", 1, "--out", "narrow.toml", "--json")
    report = cli("precision", NETLISTS / "xor.toml", *line)

    def is_right(netlist):
        return (simulate(netlist).state["y"].ravel() > 0.75).tolist() == [False, True, True, False]

    def passes(weight_bits, state_bits):
        formats = {"weight": weight_bits, "state": state_bits, "table": 16}
        return is_right(
            example("xor", {f"defaults.{k}_format": f"s{b}" for k, b in formats.items()})
        )

    weight_bits, state_bits = report["weight_bits"], report["state_bits"]
    assert weight_bits <= 8 and state_bits <= 10 and is_right(load("narrow.toml"))
    assert all(passes(w, s) for w in range(weight_bits, 19) for s in range(state_bits, 19))
    assert not passes(weight_bits - 1, state_bits) and not passes(weight_bits, state_bits - 1)
    assert [8, 8] in report["islands"] and not passes(9, 8)
    assert [4, 12] in report["islands"] and all(passes(*pair) for pair in report["islands"])


def test_compensation_shortens_the_weights(tmp_path):
    digits = example("digits")
    plain, best = (precision(digits, 0.01, compensated=c, workers=1) for c in (False, True))
    assert best.report["weight_bits"] <= plain.report["weight_bits"] - 3
    for found in (plain, best):
        result = simulate(reloaded(found.netlist, tmp_path))
        assert np.sqrt(np.mean(result.rms_error**2)) <= 0.01
        assert result.circuit["y"].accumulator_format.bits == found.report["accumulator_bits"]
        assert found.report["errors"]["pruning"] < 1e-9 < found.report["errors"]["weights"]


def test_the_map_grows_for_a_tight_limit():
    report = precision(SHAPES["folded"], 1e-5, workers=1).report
    assert report["state_bits"] > 16 and report["pass_map"]["bits"][-1] >= report["state_bits"] + 3


@pytest.mark.parametrize("shape", ["homogeneous", "odd names", "no library"])
def test_other_shapes_get_widths_that_hold(shape, tmp_path):
    netlist = SHAPES[shape]
    written = reloaded(precision(netlist, 0.03, workers=1).netlist, tmp_path)
    assert max(layer.state_format.bits for layer in written.circuit) <= 12
    assert apnn_hw.total_error(written).recall_error <= 0.03


def test_accuracy_is_taken_on_test_patterns():
    random, labels = np.random.default_rng(0), np.arange(120) % 3
    table = np.c_[np.eye(3, 5)[labels] + random.normal(0, 0.35, (120, 5)), labels]
    netlist = stored(
        np.c_[table[:60, :5], 2 * np.eye(3)[labels[:60]] - 1],
        x=inputs(5),
        y=trained(3, "x", ridge=1),
    )
    netlist = netlist.set({"mapping.label": 5, "mapping.classes": [0, 1, 2]})
    found = precision(netlist, min_accuracy=0.8, test=table[60:], workers=1)
    outputs = simulate(found.netlist, table[60:, :5]).state["y"]
    right = (outputs == outputs.max(axis=1, keepdims=True)) == np.eye(3)[labels[60:]]
    assert 0.8 <= found.report["accuracy"] == right.all(axis=1).mean() < 1


@pytest.mark.parametrize(
    ("cause", "name", "keys"),
    [
        ("weights", "digits", {"defaults.weight_format": "s9"}),
        ("rounding", "digits", {"defaults.state_format": "s10"}),
        ("overflow", "digits", {"layers.y.state_format": "s30f30"}),
        ("analog", "digits", {"layers.y.analog.mismatch": 0.01}),
        ("tables", "xor", {"defaults.table_format": "s4f3"}),
    ],
)
def test_one_cause_alone_gets_all_the_error(cause, name, keys):
    netlist = example(name).ideal.set(keys)
    if cause == "tables":
        netlist = netlist.set({"layers.y.from.h.weights": [[-0.037499173, 0.037499173]]})
        netlist = netlist.set(
            {"layers.y.from.x.weights": 0.157291333, "layers.y.from.y.weights": 0.944641987}
        )
    errors = precision(netlist).report["errors"]
    total = np.sqrt(np.mean(simulate(netlist).rms_error ** 2))
    assert total > 1e-3
    assert [errors.pop(cause), errors.pop("total")] == pytest.approx([total, total], rel=1e-3)
    assert max(errors.values()) < 1e-3 * total


def test_pruning_has_its_own_share():
    pruned = apnn_hw.prune(example("digits"), 0.02)
    errors = precision(pruned.netlist).report["errors"]
    assert errors["pruning"] == pytest.approx(pruned.report["recall_error"], rel=0.01)


def test_a_two_bit_residual_closes_the_dead_band():
    formats = {"defaults.state_format": "s12f8", "defaults.weight_format": "s24"}
    netlist = example("digits", {"library.patterns": DIGITS[:20, :64] / 16, **formats})
    band = precision(netlist).report["dead_band_lsb"]
    shortfall = np.abs(simulate(netlist).states - netlist.patterns).max() * 256
    assert band["measured"] == pytest.approx(shortfall, abs=0.1)
    assert 100 < shortfall < band["predicted"] < 120 < band["bound"]
    carried = netlist.set({"layers.y.residual_bits": 2})
    assert np.abs(simulate(carried).states - netlist.patterns).max() * 256 <= 2


def leaky(loop, **keys):
    """y ← x + loop × y, in whole numbers."""
    layer = explicit("floating", 1, x=1.0, y=loop) | {"state_format": "s12f0", **keys}
    layers = {"x": inputs(1) | {"state_format": "s16f8"}, "y": layer}
    return Netlist({"defaults": {"weight_format": "s12f8"}, "layers": layers})


@pytest.mark.parametrize("bits", [1, 2, 5])
def test_the_residual_follows_its_definition(engine, bits):
    drives, loop = [Fraction(n, 256) for n in (77, -300, 128, 1000)], Fraction(237, 256)
    result = simulate(
        leaky(float(loop), residual_bits=bits),
        np.c_[drives].astype(float),
        until="605ns",
        engine=engine,
    )
    found = result.sample(np.arange(1, 61) * 10_000 + 5000)[:, :, 1]
    for drive, states in zip(drives, found, strict=True):
        state = kept = 0
        for seen in states:
            fine = Fraction(round((drive + loop * state + kept) * 2**bits), 2**bits)
            state = floor(fine + Fraction(1, 2))
            kept = fine - state
            assert seen == state


@pytest.mark.parametrize("value", [2.25, -2.25, 3.0])
def test_stochastic_rounding_goes_up_with_the_fraction_as_its_chance(engine, value):
    netlist, edges = leaky(0.0, rounding="stochastic"), 500
    result = simulate(netlist, [[value]] * 4, until=f"{10 * edges + 5}ns", engine=engine)
    ups = result.sample(np.arange(1, edges + 1) * 10_000 + 5000)[:, :, 1] - floor(value)
    chance = value % 1
    margin = 4 * np.sqrt(chance * (1 - chance) / ups.size)
    assert np.isin(ups, (0, 1)).all() and abs(ups.mean() - chance) <= margin
    # Neither one edge and the next, nor one run and the next, share a draw.
    for both in (ups[:, 1:] * ups[:, :-1], ups[1:] * ups[:-1]):
        assert abs(both.mean() - chance**2) <= 2 * margin


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (("--max-error", 1e-15), 1, "no word length meets an error of 1e-15; 32 bits give"),
        (("--min-accuracy", 0.9), 2, "give a threshold"),
        (("--min-accuracy", 90, "--threshold", 0), 2, "use from 0 to 1"),
        (("--plot", "map.png"), 2, "needs a limit"),
    ],
)
def test_what_cannot_be_done_is_named(cli, arguments, status, words):
    line = ("precision", NETLISTS / "xor.toml", "--set", "layers.y.ridge=1e-3", "--workers", 1)
    assert words in cli(*line, *arguments, status=status)


def test_figures_show_the_study():
    weights, states = apnn_hw.plot("bits", example("xor")).axes
    assert {"plain", "compensated", "unstable"} <= set(weights.get_legend_handles_labels()[1])
    assert {"nearest", "stochastic"} <= set(states.get_legend_handles_labels()[1])
    cells = apnn_hw.plot("pass-map", example("xor")).axes[0].collections[0].get_array()
    assert set(np.unique(cells)) == {0, 1, 2}


def test_a_width_is_found_for_a_bias_far_larger_than_the_states():
    layers = {
        "x": {"kind": "input", "size": 1},
        "y": {"kind": "floating", "size": 1, "bias": -99, "from": {"x": {"weights": [[1.0]]}}},
    }
    patterns = [[100, 1], [101, 2], [102, 3]]
    netlist = apnn_hw.Netlist({"library": {"patterns": patterns}, "layers": layers})
    found = apnn_hw.precision(netlist, 0.01, workers=1)
    explored = apnn_hw.explore(netlist, 0.05, quick=True, workers=1)
    assert found.report.state_bits <= 9
    for design in (found.netlist, explored.netlist):
        assert apnn_hw.simulate(design).state["y"].ravel() == pytest.approx([1, 2, 3], abs=0.05)


def test_the_quick_score_of_a_loop_with_momentum_is_exact_near_the_limit_and_close_elsewhere():
    sets = {"layers.s.momentum": "optimal", "layers.s.state_format": "s8"}
    netlist = example("erasures", sets)
    workload = Workload.of(netlist, None).thinned(64)
    exact = Requirement(workload).score(netlist).error
    for limit in (exact / 2, exact * 0.99, exact * 1.01, exact * 2):
        found = Requirement(workload, limit).quick_score(netlist)
        assert found.passes == (exact <= limit)
        assert (found.error == exact) == (abs(limit / exact - 1) < 0.1)
        assert found.error == pytest.approx(exact, rel=0.15)
