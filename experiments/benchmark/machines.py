"""How long each kind of machine takes, from its netlist to each answer."""

import tempfile
import time

import numpy as np

import apnn_hw
from experiments.benchmark.harness import duration, require
from experiments.common import NETLISTS


def pictures():
    apnn_hw.simulate(apnn_hw.load(NETLISTS / "pictures.toml", {"masks.runs": 1}), until=0)
    start = time.perf_counter()
    result = apnn_hw.simulate(apnn_hw.load(NETLISTS / "pictures.toml"))
    summary = apnn_hw.summarize(result, each_run=False)
    seconds = time.perf_counter() - start
    require(summary.recall_error < 0.01 and summary["area_um2"] > 0, "the recalled pictures")
    yield "pictures, factored on 32 PEs: build, simulate 8 runs, and cost", seconds, 10


def signals(size, rank, sets):
    """Random signals of some rank that lose a tenth of their samples, and a machine for them."""
    random = np.random.default_rng(size)
    patterns = random.uniform(-1, 1, (rank, size))
    factored = {"c": {"kind": "hidden", "size": rank, "from": {"s": {"weights": "factor"}}}}
    links = {name: {"weights": "factor"} for name in "cs"}
    if sets is not None:
        factored, links = {}, {"s": {"weights": "projection"}}
    document = {
        "library": {"patterns": 0.9 * patterns},
        "masks": {"lost": size // 10, "noise": 0.003},
        "defaults": {"state_format": "s14", "weight_format": "s12"},
        "layers": {"s": {"kind": "floating", "size": size, "from": links}, **factored},
    }
    return apnn_hw.Netlist(document).set(sets or {})


def machines(size):
    clocks = {f"domains.d{k}.period": f"{9000 + 701 * k}ps" for k in range(4)}
    clocks["layers.s.domain"] = [f"d{neuron % 4}" for neuron in range(size)]
    shared = {"layers.s.pes": 4, "defaults.latency": "auto", "defaults.period": "auto"}
    tiles = {"tile": [32, 32], "slices": 2, "adc_bits": 10, "mismatch": 0.002, "tau": "20ns"}
    return {
        "one clock": {},
        "shared, programmable PEs": shared | {"layers.s.programmable": True},
        "momentum": {"layers.s.momentum": "optimal"},
        "factored": None,
        "accumulated changes": {"layers.s.accumulate": "changes"},
        "domains with handshakes": clocks | {"layers.s.from.s.crossing": "handshake"},
        "a bus": {"buses.main.word_time": "400ps", "layers.s.bus": "main"},
        "tiles and slices": {f"layers.s.analog.{key}": value for key, value in tiles.items()},
    }


def _hand_over(netlist):
    if netlist.circuit["s"].pe.is_analog:
        return apnn_hw.chip_yield(netlist, chips=20)
    with tempfile.TemporaryDirectory() as folder:
        return apnn_hw.export_verilog(netlist, folder)


CALLS = {
    "run": lambda netlist: apnn_hw.summarize(apnn_hw.simulate(netlist)),
    "analyze": apnn_hw.analyze,
    "precision": lambda netlist: apnn_hw.precision(netlist, 0.02),
    "export verilog, or yield of 20 chips": _hand_over,
}
SIZES = {24: 5, 150: 37}


def every_machine():
    yield "machine", *CALLS
    for size, rank in SIZES.items():
        for name, sets in machines(size).items():
            cells = []
            for call in CALLS.values():
                start = time.perf_counter()
                call(signals(size, rank, sets))
                cells.append(duration(time.perf_counter() - start))
            yield f"{name}, {size} neurons", *cells


BUDGETS = [pictures]
TABLES = [every_machine]
