"""Runs a job at each limit, in a process of its own, and writes the table of limits.

A job that runs a network also summarizes it, as `apnn-hw run` does. Each job is then tried one past
its limit, where it must be refused within a few seconds. Naming jobs renews only their rows.
"""

import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import chdir
from itertools import pairwise
from math import ceil

import numpy as np
from scipy import sparse

import apnn_hw
from apnn_hw import limits
from experiments.common import line, parser, read_rows, write_table

FIXED = {"state_format": "s12f8", "weight_format": "s12f10", "period": "10ns"}
HEADER = ("what", "limit", "CPU time and peak memory there")
MOST_REFUSAL_S = 10


def network(weights, defaults=FIXED, loop=None, **keys):
    outputs, inputs = weights.shape
    links = {"x": {"weights": weights}} | ({} if loop is None else {"y": {"weights": loop}})
    y = {"kind": "floating", "size": outputs, "from": links, **keys}
    layers = {"x": {"kind": "input", "size": inputs}, "y": y}
    return apnn_hw.Netlist({"defaults": defaults, "layers": layers})


def halves(outputs, inputs=None):
    return sparse.eye_array(outputs, inputs, format="csr") / 2


def analog(weights, **keys):
    return network(weights, {}, analog={"tau": "20ns", **keys})


def oscillator():
    return network(np.ones((1, 1)), FIXED | {"period": "1ns", "latency": "100ps"}, -np.ones((1, 1)))


def recall(netlist, stimuli=1, output=0.5, **options):
    """Run so many rows of ones, or a file of them, and check the outputs."""
    if isinstance(stimuli, int):
        stimuli = np.broadcast_to(1.0, (stimuli, netlist.circuit["x"].size))
    result = apnn_hw.simulate(netlist, stimuli, **options)
    summary = apnn_hw.summarize(result, each_run=False)
    assert summary.outcome == "settled" and np.allclose(result.state["y"][:, 0], output, 1e-3)


def layers(most):
    names = ["x", *(f"h{number}" for number in range(most - 2)), "y"]
    chain = {
        name: {"kind": "hidden", "size": 1, "from": {source: {"weights": "unity"}}}
        for source, name in pairwise(names)
    }
    chain["y"]["kind"] = "floating"
    document = {"defaults": FIXED, "layers": {"x": {"kind": "input", "size": 1}, **chain}}
    recall(apnn_hw.Netlist(document), output=1)


def links(most):
    recall(network(np.broadcast_to(1 / 1024, (ceil(most / 500), 500))), output=500 / 1024)


def domains(most):
    names = [f"d{number}" for number in range(most)]
    clocks = {name: {"period": f"{10_000 + number}ps"} for number, name in enumerate(names)}
    recall(network(halves(most)).set({"domains": clocks, "layers.y.domain": names}))


def trace_rows(most):
    """The input changes once, and the output at each edge."""
    result = apnn_hw.simulate(oscillator(), [[1]], until=f"{most - 1}.5ns")
    assert len(result.trace()) == most


def cycles(most):
    assert apnn_hw.simulate(oscillator(), [[1]], until=f"{most}ns").last_change_ps[0] > 999 * most


def longest_time(most):
    recall(network(halves(1), FIXED | {"period": f"{most // 10}ps"}), until=f"{most}ps")


def file_bytes(most):
    """The header of a .npy file takes 128 bytes."""
    np.save("stimuli.npy", np.ones((ceil((most - 128) / 128), 16)))
    recall(network(np.full((1, 16), 1 / 32)), "stimuli.npy")


def quantized(most):
    patterns = np.random.default_rng(0).uniform(-1, 1, (4, most))
    apnn_hw.quantize(apnn_hw.new(patterns, clamp=f"0:{most - most // 8}").netlist, 16)


def wires(most):
    rows = most - 2 * (most // 4)
    weights = np.random.default_rng(0).uniform(-1, 1, (most // 4, rows)) / most
    apnn_hw.simulate(analog(weights, row_ohms=0.01), np.ones((1, rows)), until="50ns")


def tiles(most):
    recall(analog(np.full((1, 8 * most), 1 / (16 * most)), tile=[8, 1]))


def deck(most):
    """A deck has a source for each of its 999 inputs and each of its outputs."""
    netlist = analog(np.full(((most - 1) // 1000, 999), 1e-3))
    apnn_hw.export_spice(netlist, "deck", np.ones((1, 999)), "100ns")


def stages(most):
    weights = np.random.default_rng(0).uniform(-0.2, 0.2, (8, 32))
    apnn_hw.export_verilog(network(weights), "rtl", np.ones((1, 32)), interface="bare", stages=most)


def chips(most):
    apnn_hw.chip_yield(analog(np.ones((1, 1)), mismatch=0.01), [[1]], chips=most, workers=1)


def sweep_points(most):
    apnn_hw.sweep(network(halves(1)), {"seed": range(most)}, [[1]], workers=1)


JOBS = {
    "LAYERS": layers,
    "NEURONS": lambda most: recall(network(halves(most // 2, most - most // 2))),
    "LINKS": links,
    "DOMAINS_OR_BUSES": domains,
    "RUNS": lambda most: recall(network(halves(1)), most),
    "VALUES": lambda most: recall(network(halves(125)), ceil(most / 250)),
    "FILE_BYTES": file_bytes,
    "TIME_PS": longest_time,
    "CYCLES": cycles,
    "TRACE_ROWS": trace_rows,
    "REWIRED_NEURONS": quantized,
    "STAGES": stages,
    "TILES": tiles,
    "CROSSBAR_WIRES": wires,
    "SPICE_ELEMENTS": deck,
    "CHIPS": chips,
    "SWEEP_POINTS": sweep_points,
}
QUICK = {"NEURONS": 4096, "RUNS": 4096, "CHIPS": 32}


def measured(name, size, most_s):
    """The CPU seconds and the peak gigabytes of a job, and why it was refused if it was."""
    resource.setrlimit(resource.RLIMIT_CPU, (most_s, most_s))
    refusal = None
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        try:
            JOBS[name](size)
        except apnn_hw.InputError as error:
            refusal = str(error)
    return time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6, refusal


def alone(name, size, most_s):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        try:
            return process.submit(measured, name, size, most_s).result()
        except BrokenExecutor:
            raise SystemExit(f"{name} = {size:,} ran out of memory, or of {most_s} s.") from None


def row(name, size, most_s):
    limit = getattr(limits, name)
    cpu_s, peak_gb, refusal = alone(name, size, most_s)
    if refusal:
        raise SystemExit(f"{name} = {size:,} was refused: {refusal}")
    short = "" if size == limit.most else f", for only {size:,}"
    return limit.what, f"{limit.most:,}", f"{cpu_s:,.0f} s, {peak_gb:.1f} GB{short}"


def require_refusal(name, most_s):
    """A trace is counted as it grows, so only that is refused late."""
    limit = getattr(limits, name)
    cpu_s, _, refusal = alone(name, limit.most + 1, most_s)
    if limit.what not in (refusal or "") or (cpu_s > MOST_REFUSAL_S and name != "TRACE_ROWS"):
        raise SystemExit(f"One past {name} took {cpu_s:.0f} s, and gave: {refusal}")


def main():
    options = parser(__doc__)
    options.add_argument("names", nargs="*", help=f"some of {', '.join(JOBS)}")
    options.add_argument("--seconds", type=int, default=20_000, help="of CPU time for each job")
    options.add_argument("--share", type=float, default=1, help="of each limit, to save time")
    given = options.parse_args()
    for name in given.names or (QUICK if given.quick else JOBS):
        size = QUICK.get(name, 64) if given.quick else getattr(limits, name).most
        cells = row(name, round(size * given.share), given.seconds)
        print(line(cells), end="", flush=True)
        if not given.quick:
            require_refusal(name, given.seconds)
            rows = {own[0]: own for own in (*read_rows("limits"), cells)}
            write_table("limits", HEADER, rows.values())


if __name__ == "__main__":
    main()
