"""Training, analysing and running a large library."""

import subprocess
import sys
import time

import numpy as np

import apnn_hw
from experiments.benchmark.harness import network, require
from experiments.common import ROOT

MOST_BYTES = 2e9


def train_analyse_and_run():
    import resource

    netlist, _ = network(2048, 1, state_format="s16", weight_format="s16")
    patterns = np.random.default_rng(0).uniform(-1, 1, (500, 4096))
    netlist = netlist.set({"library.patterns": patterns})
    report = apnn_hw.analyze(netlist)
    result = apnn_hw.simulate(netlist, until="1005ns")
    require(report["timing_verdict"] == "converges", "the large library's verdict")
    require(result.rms_error.max() < 1e-3, "the large library's recall")
    kibibytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(kibibytes * (1 if sys.platform == "darwin" else 1024))


def large_library():
    """In a process of its own, so that its peak memory is its own too."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "experiments.benchmark.training"]
    peak = int(subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout)
    memory = f"{peak / 1e9:.1f} GB of {MOST_BYTES / 1e9:.0f}" + ", missed" * (peak > MOST_BYTES)
    work = f"train, analyse and run 100 edges: 4,096 neurons, 500 patterns ({memory})"
    yield work, time.perf_counter() - start, 20


BUDGETS = [large_library]

if __name__ == "__main__":
    train_analyse_and_run()
