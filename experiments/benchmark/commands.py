"""Every command and its API call, on a small and a large netlist."""

import tempfile
import time
from contextlib import chdir

import numpy as np

import apnn_hw
from apnn_hw.plots.kinds import KINDS
from experiments.benchmark.growth import run_command
from experiments.benchmark.harness import duration
from experiments.common import NETLISTS

ANALOG = ["layers.y.analog.tau=100ns", "layers.y.analog.mismatch=0.001"]
WORKLOADS = {"digits.toml": "digits_16.csv", "crops.toml": "crops_40.npy"}
NEED_FEW_INPUTS = ("surface", "regions", "hyperplanes")
NEED_SETS = {"bus": ["buses.main.word_time=400ps", "layers.y.bus=main"]}


def _jobs(path, patterns):
    """Each job's name, its arguments, and the same work through the API."""

    def load(sets=()):
        return apnn_hw.load(path, sets)

    def job(line, work, sets=()):
        words = [{"NETLIST": path, "PATTERNS": patterns}.get(word, word) for word in line.split()]
        name = line.replace(" NETLIST", "").replace(" PATTERNS", "").partition(" --out")[0]
        return name, [*words, *(f"--set={text}" for text in sets)], work

    widths = "defaults.weight_format=s8..s16"
    yield job("new PATTERNS --out n.toml", lambda: apnn_hw.new(patterns, "n.toml"))
    yield job(
        "learn NETLIST PATTERNS --out l.toml",
        lambda: apnn_hw.learn(load(), patterns).netlist.save("l.toml"),
    )
    yield job("analyze NETLIST", lambda: apnn_hw.analyze(load()))
    for trace in ("t.csv", "t.vcd"):
        yield job(
            f"run NETLIST --trace {trace}",
            lambda trace=trace: apnn_hw.write_trace(apnn_hw.simulate(load()), trace),
        )
    np.save(one_run := f"{path.stem}.npy", load().patterns[:1, : load().circuit["x"].size])
    yield (
        "run --engine simpy --until 25ns, one run",
        ["run", path, "--engine=simpy", "--until=25ns", "--stimulus", one_run],
        lambda: apnn_hw.summarize(apnn_hw.simulate(load(), one_run, until="25ns", engine="simpy")),
    )
    yield job(f"sweep NETLIST --vary {widths}", lambda: apnn_hw.sweep(load(), [widths]))
    yield job("precision NETLIST --max-error 0.02", lambda: apnn_hw.precision(load(), 0.02))
    yield job("quantize NETLIST --bits 10", lambda: apnn_hw.quantize(load(), 10))
    yield job("prune NETLIST --max-error 0.02", lambda: apnn_hw.prune(load(), 0.02))
    yield job("yield NETLIST --chips 100", lambda: apnn_hw.chip_yield(load(ANALOG)), ANALOG)
    yield job(
        "explore NETLIST --max-error 0.02 --quick --out e",
        lambda: apnn_hw.explore(load(), 0.02, quick=True).save("e"),
    )
    yield job("export verilog NETLIST --out v", lambda: apnn_hw.export_verilog(load(), "v"))
    yield job(
        "export spice NETLIST --out s", lambda: apnn_hw.export_spice(load(ANALOG), "s"), ANALOG
    )
    for kind in KINDS:
        if kind not in NEED_FEW_INPUTS:
            yield job(
                f"plot {kind} NETLIST --out p.png",
                lambda kind=kind: apnn_hw.plot(kind, load(NEED_SETS.get(kind, ())), "p.png"),
                NEED_SETS.get(kind, ()),
            )


def _seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def every_command():
    yield "command", "small, API", "small, CLI", "large, API", "large, CLI"
    sizes = (_jobs(NETLISTS / name, NETLISTS / "data" / data) for name, data in WORKLOADS.items())
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for small, large in zip(*sizes, strict=True):
            small[2]()
            times = ((_seconds(work), run_command(*line)[0]) for _, line, work in (small, large))
            yield small[0], *(duration(seconds) for pair in times for seconds in pair)


TABLES = [every_command]
