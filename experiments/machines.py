"""Shared PEs, factoring, momentum and accumulated changes, on erasures, bursts and pictures."""

import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import apnn_hw
from apnn_hw.engines import read_stimuli
from apnn_hw.netlist.factoring import factored
from experiments.common import NETLISTS, parser, publish

FAST = {"momentum": "optimal"}
MACHINES = {
    "erasures": {
        "a PE each": {},
        "1 PE": {"pes": 1},
        "1 PE, changes": {"pes": 1, "accumulate": "changes"},
        "1 PE, momentum": {"pes": 1, **FAST},
        "1 PE of 16 lanes, momentum": {"pes": 1, "lanes": 16, **FAST},
        "factored, 1 PE, momentum": {"pes": 1, **FAST},
    },
    "bursts": {
        "a PE each": {},
        "a PE each, momentum": FAST,
        "6 PEs": {"pes": 6},
        "6 PEs, momentum": {"pes": 6, **FAST},
        "6 PEs, momentum, changes": {"pes": 6, "accumulate": "changes", **FAST},
    },
    "pictures": {"factored, 32 PEs": {}, "factored, 32 PEs, momentum": FAST},
}
ON_THE_HX8K = {
    "1 PE": ({"pes": 1, "programmable": True}, 7),
    "1 PE of 16 lanes, momentum": ({"pes": 1, "lanes": 16, "programmable": True, **FAST}, 4),
}


def workload(name, keys=(), **masks):
    netlist = apnn_hw.load(NETLISTS / f"{name}.toml", {f"masks.{k}": v for k, v in masks.items()})
    return netlist.edit().set(netlist.circuit.layers[0].name, **dict(keys)).done()


def until(netlist, steps):
    return f"{netlist.circuit.cycle_ps * (steps + 1) - 1}ps"


def errors_by_step(netlist, steps):
    """Each run's rms error against its stored pattern, by run and step."""
    result = apnn_hw.simulate(netlist, until=until(netlist, steps))
    states = result.sample(netlist.circuit.cycle_ps * np.arange(1, steps + 2) - 1)
    squares = ((states - result.stored[:, None]) * result.free[:, None]) ** 2
    return np.sqrt(squares.sum(axis=2) / result.free.sum(axis=1)[:, None])


def steps_to(netlist, error=0.01, most=300):
    """The mean number of steps after which a run stays within an rms error."""
    outside = errors_by_step(netlist, most) > error
    return np.where(outside, np.arange(1, most + 2), 0).max(axis=1).mean()


def rtl_cycles(netlist, steps, folder):
    """The cycles from one packet to the next in Icarus, which also checks every result."""
    options = {"interface": "stream", "technology": "ice40"}
    apnn_hw.export_verilog(netlist, folder, until=until(netlist, steps), **options)
    (folder / "count.sv").write_text(
        "module count;\n"
        "  always @(posedge apnn_testbench.clk)\n"
        "    if (apnn_testbench.dut.start) $display($time / 2);\n"
        "endmodule\n"
    )
    sources = sorted(path.name for path in folder.glob("*.*v"))
    subprocess.run(["iverilog", "-g2012", "-DNO_STALLS", *sources], cwd=folder, check=True)
    ran = subprocess.run(["vvp", "a.out"], cwd=folder, check=True, capture_output=True, text=True)
    *_, runs = re.search(r"PASS: (\d+) runs", ran.stdout).groups()
    starts = [int(line) for line in ran.stdout.splitlines() if line.strip().isdigit()]
    # The last packet's end starts nothing, and the weights may be written during the first.
    return np.diff(starts[-(int(runs) - 1) :]).mean()


def momentum_row(name, layer):
    netlist = apnn_hw.load(NETLISTS / f"{name}.toml")
    netlist = netlist.set({"masks.noise": 0}) if netlist.masks else netlist
    plain, fast = steps_to(netlist), netlist.set({f"layers.{layer}.momentum": "optimal"})
    thetas = ("optimal", 1.8, 1.9, 1.95, 1.98)
    relaxed = min(steps_to(netlist.set({f"layers.{layer}.relaxation": t})) for t in thetas)
    own, steps = fast.circuit[layer], steps_to(fast)
    late = {
        f"layers.{layer}.from.{layer}.{k}": v for k, v in (("delay", "10ns"), ("self_delay", 0))
    }
    growth = apnn_hw.timing_verdict(fast.set(late), read_stimuli(fast)[:4])["growth_per_period"]
    chosen = f"{steps:.1f} ({own.relaxation:g}, {own.momentum:g})"
    return [
        name,
        f"{plain:.0f}",
        f"{relaxed:.0f}",
        chosen,
        f"{relaxed / steps:.1f}",
        f"{growth:.2f}",
    ]


def machine_row(name, label, runs):
    """With the fewest steps that bring the rms error of all runs within the workload's limit."""
    netlist = workload(
        name, MACHINES[name][label], **({} if name == "pictures" else {"runs": runs})
    )
    if label.startswith("factored") and "c" not in netlist.spec.layers:
        netlist = factored(netlist).set({"layers.c.state_format": "s10"})
    errors = np.sqrt(np.mean(errors_by_step(netlist, 12 if name == "pictures" else 150) ** 2, 0))
    steps = int(np.argmax(errors <= (0.01 if name == "pictures" else netlist.masks.limit)))
    result = apnn_hw.simulate(netlist, until=until(netlist, steps))
    costs = apnn_hw.costs(result, interface="stream")
    figures = (costs["area_um2"] / 1e6, costs["energy_pj"] / 1e3, costs["done_ps"] / 1e6)
    return [name, label, steps, *(f"{float(f'{figure:.2g}'):,g}" for figure in figures)]


def fpga_row(label):
    keys, steps = ON_THE_HX8K[label]
    netlist = workload("erasures", keys, runs=32)
    found = apnn_hw.synthesize(
        netlist, "ice40", until=until(netlist, steps), interface="stream"
    ).found
    with tempfile.TemporaryDirectory() as folder:
        cycles = rtl_cycles(netlist, steps, Path(folder))
    # Its θ and β are kept, and it is judged on masks and noise that they were not chosen for.
    layer = netlist.circuit["s"]
    chosen = keys | {"relaxation": layer.relaxation, "momentum": layer.momentum}
    fresh = workload("erasures", chosen, runs=4000).set({"seed": 1})
    error = np.sqrt(np.mean(errors_by_step(fresh, steps)[:, -1] ** 2))
    mhz = 1e6 / found["critical_path_ps"]
    speed = (f"{mhz:.0f}", f"{cycles:.0f}", f"{round(1e6 * mhz / cycles, -3):,.0f}")
    return [label, steps, f"{error:.4f}", f"{found['luts']:,}", found["brams"], *speed]


def main():
    options = parser(__doc__)
    options.add_argument("--fpga", action="store_true", help="route the designs for an iCE40")
    options = options.parse_args()
    if options.fpga and not options.quick:
        header = ["machine", "steps", "error", "LUTs", "RAMs", "MHz", "cycles", "recalls a second"]
        publish(options, "machines-fpga", header, map(fpga_row, ON_THE_HX8K))
        return
    header = ["workload", "plain", "best θ", "optimal (θ, β)", "gain", "growth if stale"]
    cases = [("digits", "y"), ("bursts", "s")][: 1 if options.quick else None]
    publish(options, "momentum", header, (momentum_row(*case) for case in cases))
    rows = [(name, label) for name, labels in MACHINES.items() for label in labels]
    rows, runs = (rows[1:3], 8) if options.quick else (rows, 128)
    header = ["workload", "machine", "steps", "mm²", "nJ", "µs"]
    publish(options, "machines", header, (machine_row(*row, runs) for row in rows))
    shared = workload("erasures", {"pes": 4}, runs=1)
    apnn_hw.plot("timing", shared, options.out / "machines-timing.png")


if __name__ == "__main__":
    main()
