"""A study that rewrites a netlist's words or weights must work on every kind of machine."""

import numpy as np
import pytest

import apnn_hw
from apnn_hw.studies.measures.total_error import Workload
from apnn_hw.studies.precision.widths import accumulator_formats
from experiments.benchmark.machines import machines, signals

MACHINES = machines(12)


def netlist_of(sets):
    return signals(12, 3, sets).set({"masks.lost": 2, "masks.runs": 8})


@pytest.mark.parametrize("name", MACHINES)
def test_quantize_keeps_the_machine_and_its_recall(name):
    netlist = netlist_of(MACHINES[name])
    quantized = apnn_hw.quantize(netlist, 8).netlist
    before, after = netlist.circuit["s"], quantized.circuit["s"]
    assert (after.organization, type(after.pe)) == (before.organization, type(before.pe))
    assert {word.bits for block in after.blocks for word in block.formats} == {8}
    assert np.mean(apnn_hw.simulate(quantized).recall_error) < 0.03


@pytest.mark.parametrize(
    ("sets", "layers"),
    [
        ({"layers.s.pes": 2}, ["s"]),
        ({"layers.s.pes": 2, "layers.s.lanes": 2}, []),
        ({"layers.s.accumulate": "changes"}, []),
    ],
)
def test_precision_narrows_only_an_accumulator_that_may_be_narrow(sets, layers):
    netlist = netlist_of(sets | {"defaults.period": "auto"})
    assert list(accumulator_formats(netlist, Workload.of(netlist))) == layers
