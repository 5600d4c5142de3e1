"""The width of a sum, and the constants that a PE must hold."""

from itertools import product

import numpy as np
import pytest

import apnn_hw
from apnn_hw import Netlist


def biased(bias, word="s16", patterns=((100, 1), (101, 2), (102, 3))):
    y = {"kind": "floating", "size": 1, "bias": bias, "from": {"x": {"weights": [[1.0]]}}}
    return Netlist(
        {
            "library": {"patterns": patterns},
            "defaults": {"state_format": word, "weight_format": "s16"},
            "layers": {"x": {"kind": "input", "size": 1}, "y": y},
        }
    )


@pytest.mark.parametrize("word", ["s16", "u16"])
def test_an_automatic_format_holds_a_large_bias(word, engine):
    result = apnn_hw.simulate(biased(-99, word), engine=engine)
    assert result.state["y"].tolist() == [[1], [2], [3]] and not result.circuit.notes


def test_a_bias_outside_a_full_format_is_held_by_the_accumulator_that_its_note_names():
    netlist = biased(-99, "s16f8").set({"layers.y.state_format": "s16f12"})
    assert "a wider accumulator_format would hold" in netlist.circuit.notes[0]
    wide = netlist.set({"layers.y.accumulator_format": "s32f16"})
    assert apnn_hw.simulate(wide).state["y"].tolist() == [[1], [2], [3]] and not wide.circuit.notes


def test_precision_finds_a_width_for_a_large_bias():
    assert apnn_hw.precision(biased(-99), 0.01, workers=1).report["state_bits"] == 8


@pytest.mark.parametrize("seed", range(10))
def test_the_range_of_a_sum_is_that_of_its_extreme_ports(seed):
    random = np.random.default_rng(seed)
    word, weights = ["s3f1", "u3f2"][seed % 2], random.integers(-8, 8, (2, 3)) / 4
    links = {"x": {"weights": weights, "weight_format": "s4f2"}}
    layers = {
        "x": {"kind": "input", "size": 3, "state_format": word},
        "y": {"kind": "floating", "size": 2, "state_format": "s8f1", "from": links},
    }
    circuit = Netlist({"layers": layers}).circuit
    port, reach = circuit["x"].state_format, circuit.sum_range(circuit["y"])
    sums = np.array(list(product([port.lowest, port.highest], repeat=3))) @ weights.T
    assert (reach.low.tolist(), reach.high.tolist()) == (sums.min(0).tolist(), sums.max(0).tolist())
    for bits, codes in zip(reach.bits, sums.T * 4 / port.step, strict=True):
        fits = [-(2.0**n) <= codes.min() and codes.max() < 2.0**n for n in (bits - 2, bits - 1)]
        assert fits == [False, True]
