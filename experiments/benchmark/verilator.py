"""One clock: against Verilator on the exported RTL.

The peer is built for this CPU with Verilator's and the compiler's optimisations on, and runs
on one thread, with no trace and no checks. Only its loop over the runs is timed, by itself.
"""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import apnn_hw
from experiments.benchmark.harness import EDGES, UNTIL, Comparison, network, ours, require
from experiments.benchmark.synchronous import FIXED

REPEATS = 3
OPTIONS = ["-O3", "--x-assign", "fast", "--x-initial", "fast", "--noassert"]
COMPILER = "OPT_FAST=-O3 -march=native"

# Words of 16 bits lie in a wide port just as they do in an array, so a run is loaded by one copy.
HARNESS = """
#include <chrono>
#include <cstdio>
#include <cstring>
#include <vector>
#include "Vapnn.h"

int main(int, char** arguments) {
  const int runs = atoi(arguments[1]), edges = atoi(arguments[2]);
  Vapnn rtl;
  const size_t size = sizeof rtl.x_value;
  std::vector<char> words(runs * size);
  if (fread(words.data(), size, runs, stdin) != size_t(runs)) return 1;
  const auto cycle = [&] { rtl.clk = 0; rtl.eval(); rtl.clk = 1; rtl.eval(); };
  rtl.max_steps = edges;
  rtl.until_stable = 1;
  const auto began = std::chrono::steady_clock::now();
  for (int run = 0; run < runs; ++run) {
    memcpy(&rtl.x_value, &words[run * size], size);
    rtl.rst = 1;
    cycle();
    rtl.rst = 0;
    rtl.load = rtl.start = 1;
    cycle();
    rtl.load = rtl.start = 0;
    while (rtl.steps < rtl.max_steps && !rtl.stable) cycle();
    memcpy(&words[run * size], &rtl.y_state, size);
  }
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - began;
  fprintf(stderr, "%.9f", took.count());
  fwrite(words.data(), size, runs, stdout);
}
"""


def verilated(netlist, stimuli):
    """The median seconds that Verilator takes over the stimuli, and its final states."""
    inputs, floating = (netlist.circuit[name] for name in "xy")
    codes = (inputs.state_format.convert(stimuli) / inputs.state_format.step).astype("<i2")
    # Loops over a PE's links are unrolled, so that each port is at a constant place.
    unroll = ["--unroll-count", str(2 * floating.size), "--unroll-stmts", "1000000"]
    with tempfile.TemporaryDirectory() as folder:
        apnn_hw.export_verilog(netlist, folder, stimuli[:1], UNTIL)
        Path(folder, "main.cpp").write_text(HARNESS)
        build = ["verilator", "--cc", "--exe", *OPTIONS, *unroll, "-f", "apnn.f", "main.cpp"]
        make = ["make", "-j2", "-C", "obj_dir", "-f", "Vapnn.mk", COMPILER]
        for command in (build, make):
            subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        line = [Path(folder, "obj_dir/Vapnn"), str(len(stimuli)), str(EDGES)]
        calls = [
            subprocess.run(line, cwd=folder, input=codes.tobytes(), capture_output=True, check=True)
            for _ in range(REPEATS)
        ]
    states = np.frombuffer(calls[-1].stdout, "<i2").reshape(len(stimuli), -1)
    return np.median([float(call.stderr) for call in calls]), states * floating.state_format.step


def against_verilator(size=64, runs=1024):
    """A larger network would take the C++ compiler many minutes."""
    if not shutil.which("verilator"):
        print("Verilator is not installed, so its comparison is left out.")
        return
    peer = " ".join(subprocess.check_output(["verilator", "--version"], text=True).split()[:2])
    work = f"synchronous, {size} + {size} PEs, s16 × s12, {runs:,} runs"
    netlist, stimuli = network(size, runs, **FIXED)
    peer_s, expected = verilated(netlist, stimuli)
    ours_s, states = ours(netlist, stimuli)
    require(np.array_equal(states, expected), f"{work}, against Verilator")
    yield Comparison(work, f"{peer} on the exported RTL", peer_s, ours_s, 100)


COMPARISONS = [against_verilator]
