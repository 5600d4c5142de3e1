"""How cost grows with the job, and the budgets of start-up and of a large pruned network."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy import sparse

import apnn_hw
from experiments.benchmark.harness import network, require, timed
from experiments.benchmark.synchronous import FIXED
from experiments.common import NETLISTS

COMMAND = [sys.executable, "-m", "apnn_hw"]


def run_command(*arguments, **options):
    """The seconds, peak megabytes and output of one command in a process of its own."""
    start = time.perf_counter()
    line = [*COMMAND, *map(str, arguments)]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True, **options) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    require(status == 0, f"{arguments} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024, output


def start_up():
    xor = NETLISTS / "xor.toml"
    with tempfile.TemporaryDirectory() as empty:
        cold = os.environ | {"NUMBA_CACHE_DIR": empty}
        yield "`run` on XOR, compiling first", run_command("run", xor, env=cold)[0], 15
    yield "`run` on XOR", timed(lambda: run_command("run", xor))[0], 1.5
    yield "`--help`", timed(lambda: run_command("--help"))[0], 0.3


def large_pruned_network():
    random, half = np.random.default_rng(0), 10_000

    def link():
        weights = sparse.random_array((half, half), density=0.005, rng=random)
        weights.data = random.choice([-1, 1], weights.nnz) * random.uniform(0.05, 0.15, weights.nnz)
        return {"weights": weights}

    layers = {
        "x": {"kind": "input", "size": half},
        "y": {"kind": "floating", "size": half, "from": {"x": link(), "y": link()}},
    }
    document = {
        "stimulus": random.uniform(-1, 1, (1, half)),
        "defaults": {"state_format": "s16f12", "weight_format": "s12"},
        "layers": layers,
    }
    with tempfile.TemporaryDirectory() as folder:
        apnn_hw.Netlist(document).save(path := Path(folder, "large.toml"))
        seconds, megabytes, output = run_command("run", path, "--until", "1005ns", "--json")
    require(json.loads(output)["links"] == 1_000_000, "the large network's links")
    work = f"`run`, 20,000 neurons, 1,000,000 links, 100 edges ({megabytes:.0f} MB of 1,024)"
    yield work, seconds, 10


def tenfold():
    """Building a netlist, simulating and summarizing it, with one size at a time ten times up."""
    styles = {
        "synchronous": {},
        "a clock each": {"period_spread": 0.1, "delay": {"uniform": [0, 5000]}},
        "jitter": {"jitter": 1000},
    }

    def seconds(style, size=64, runs=64, edges=64):
        # At θ = 1.9 the runs keep cycling, so a longer time really is more work.
        netlist, stimuli = network(size, runs, relaxation=1.9, **FIXED, **style)

        def work():
            fresh = apnn_hw.Netlist(netlist.document)
            return apnn_hw.simulate(fresh, stimuli, until=edges * 10_000).settling_time_ps

        return timed(work)[0]

    yield "clocking", "64 + 64 PEs, 64 runs, 64 edges", "10× links", "10× runs", "10× time"
    for name, style in styles.items():
        usual = seconds(style)
        larger = (seconds(style, **size) for size in ({"size": 203}, {"runs": 640}, {"edges": 640}))
        yield name, f"{usual * 1e3:.3g} ms", *(f"{s / usual:.1f}×" for s in larger)


BUDGETS = [start_up, large_pruned_network]
TABLES = [tenfold]
