"""Small analog netlists that the analog tests share."""

import numpy as np

import apnn_hw
from tests.conftest import NETLISTS

FLOAT = {"defaults.state_format": "float", "defaults.weight_format": "float"}


def one_step(weights, *, layer=None, link=None, **analog):
    """y = weights × x, by analog PEs on a 10 ns clock whose results are written 1 ns later."""
    weights = np.array(weights, float, ndmin=2)
    y = {"kind": "floating", "size": len(weights), "analog": analog, **(layer or {})}
    y["from"] = {"x": {"weights": weights, **(link or {})}}
    return apnn_hw.Netlist({"layers": {"x": {"kind": "input", "size": weights.shape[1]}, "y": y}})


def workload(name, overrides=None, **analog):
    """An example netlist in float, with an analog floating layer."""
    keys = FLOAT | {"layers.y.analog": analog} | (overrides or {})
    return apnn_hw.load(NETLISTS / f"{name}.toml", keys)


def after_edge(netlist, stimuli, edge, **options):
    return apnn_hw.simulate(netlist, stimuli, until=f"{10 * edge + 5}ns", **options).state["y"]
