"""Very many runs are simulated in batches, which changes no figure."""

import tracemalloc
from functools import cached_property

import numpy as np
import pytest

import apnn_hw
from apnn_hw.engines.batches import BATCH_RUNS, BatchedResult
from tests.conftest import NETLISTS

CASES = {
    "plain": ({}, None),
    "until": ({}, "100ns"),
    "random": ({"defaults.rounding": "stochastic", "layers.y.jitter": "1ns"}, "300ns"),
    "overflowing": ({"defaults.state_format": "s8f6", "defaults.weight_format": "s8f7"}, None),
    "analog": ({"layers.y.analog.tau": "20ns"}, "300ns"),
    "unstable": ({"layers.y.from.y.weights": [[-1.5]]}, "1us"),
}


@pytest.mark.parametrize(("keys", "until"), CASES.values(), ids=CASES)
def test_batches_give_what_one_simulation_gives(keys, until, monkeypatch):
    netlist = apnn_hw.load(NETLISTS / "xor.toml", keys)
    stimuli = np.r_[np.tile([[0, 1]], (20, 1)), np.random.default_rng(0).uniform(-3, 3, (30, 2))]
    whole = apnn_hw.simulate(netlist, stimuli, until=until)
    for module in "simulation", "batches":
        monkeypatch.setattr(f"apnn_hw.engines.{module}.BATCH_RUNS", 16)
    batched = apnn_hw.simulate(netlist, stimuli, until=until)
    assert type(batched) is BatchedResult

    members = vars(apnn_hw.Result).items()
    names = [
        n for n, kind in members if isinstance(kind, property | cached_property) and n[0] != "_"
    ]
    for name in [*names, "states", "frame_states"]:
        one, other = getattr(whole, name), getattr(batched, name)
        if isinstance(one, np.ndarray) and one.dtype == float:
            np.testing.assert_allclose(other, one, atol=1e-12, err_msg=name)
        else:
            np.testing.assert_equal(other, one, name)
    assert np.array_equal(batched.trace(rows=40).value, whole.trace(rows=40).value)

    one, other = (apnn_hw.summarize(each) for each in (whole, batched))
    assert [run["state"] for run in other.pop("runs")] == [run["state"] for run in one.pop("runs")]
    assert (other.overflows, other.pop("notes")) == (one.overflows, one.pop("notes"))
    figures = [
        each.to_dataframe().select_dtypes("number").iloc[0].to_dict() for each in (one, other)
    ]
    assert (other.outcome, other.recall_error) == (one.outcome, one.recall_error)
    sampled = netlist.circuit["y"].pe.is_analog  # Its power is taken from a sample of the runs.
    assert figures[1] == pytest.approx(figures[0], 1e-3 if sampled else 1e-9, nan_ok=True)


def test_a_summary_of_many_runs_takes_about_a_hundred_bytes_for_each():
    netlist, runs = apnn_hw.load(NETLISTS / "xor.toml"), 200_000
    stimuli = np.random.default_rng(0).integers(0, 2, (runs, 2)).astype(float)
    apnn_hw.summarize(apnn_hw.simulate(netlist))
    tracemalloc.start()
    try:
        summary = apnn_hw.summarize(apnn_hw.simulate(netlist, stimuli), each_run=False)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert summary.runs_settled == runs and peak < 150 * runs


def test_the_command_prints_the_records_of_every_batch(cli):
    stimuli = np.random.default_rng(0).integers(0, 2, (BATCH_RUNS + 3, 2))
    np.save("runs.npy", stimuli)
    printed = cli("run", NETLISTS / "xor.toml", "--stimulus", "runs.npy", "--json")
    assert [run["run"] for run in printed["runs"]] == list(range(len(stimuli)))
    assert [run["state"]["x"] for run in printed["runs"]] == stimuli.tolist()
    assert printed["mean_changes"] == pytest.approx(
        np.mean([r["changes"] for r in printed["runs"]])
    )
