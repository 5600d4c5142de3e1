"""Does the cost model rank designs by area as Yosys' cell counts of their RTL do?"""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from matplotlib.ticker import LogLocator, NullFormatter
from scipy.stats import spearmanr

import apnn_hw
from apnn_hw.plots.style import new_figure, save_figure, styled
from experiments.common import parser, print_table


def designs(widths, densities, lane_counts):
    return [(bits, d, lanes) for bits in widths for d in densities for lanes in lane_counts]


def network(size, bits, density, lanes, seed=0):
    """`size` inputs and floating neurons, with random weights of which a share are kept."""
    random = np.random.default_rng(seed)
    weights = random.uniform(-1, 1, (size, 2 * size)) / size
    weights *= random.random(weights.shape).argsort(axis=1) < round(density * 2 * size)
    links = {"x": {"weights": weights[:, :size]}, "y": {"weights": weights[:, size:]}}
    return apnn_hw.Netlist(
        {
            "defaults": {"state_format": f"s{bits}f{bits - 2}", "weight_format": f"s{bits}"},
            "layers": {
                "x": {"kind": "input", "size": size},
                "y": {"kind": "floating", "size": size, "from": links, "lanes": lanes},
            },
        }
    )


def measured(size, design):
    """The model's area in µm², and the generic gates and flip-flops that Yosys makes."""
    netlist, stimuli = network(size, *design), np.ones((1, size))
    with tempfile.TemporaryDirectory() as folder:
        apnn_hw.export_verilog(netlist, folder, stimuli, "10ns")
        script = "synth -top apnn -flatten; tee -o cells.json stat -json"
        sources = Path(folder, "apnn.f").read_text().split()
        subprocess.run(["yosys", "-q", "-p", script, *sources], cwd=folder, check=True)
        cells = json.loads(Path(folder, "cells.json").read_text())["design"]["num_cells"]
    return apnn_hw.costs(apnn_hw.simulate(netlist, stimuli, until="10ns"))["area_um2"], cells


@styled
def drawn(chosen, areas, cells, correlation):
    figure = new_figure(4.6, 3.4)
    axes = figure.subplots()
    for lanes, marker in zip(dict.fromkeys(d[2] for d in chosen), "os^", strict=False):
        own = [design[2] == lanes for design in chosen]
        label = {None: "parallel", 1: "1 lane"}.get(lanes, f"{lanes} lanes")
        axes.loglog(areas[own], cells[own], marker, markersize=4.5, label=label)
    axes.set(xlabel="area in the cost model (µm²)", ylabel="cells after Yosys")
    axes.set_title(f"{len(chosen)} designs, Spearman correlation {correlation:.2f}")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter("{x:,.0f}")
        axis.set_minor_formatter(NullFormatter())
    axes.legend()
    return figure


def main():
    options = parser(__doc__).parse_args()
    size = 2 if options.quick else 6
    chosen = (
        designs((3, 5), (1.0,), (1, None))
        if options.quick
        else designs((5, 7, 10), (0.5, 1.0), (1, 4, None))
    )
    areas, cells = np.array([measured(size, design) for design in chosen]).T
    rows = (
        (bits, density, lanes or "parallel", f"{area:,.0f}", f"{count:,.0f}")
        for (bits, density, lanes), area, count in zip(chosen, areas, cells, strict=True)
    )
    print_table(["bits", "density", "lanes", "area (µm²)", "cells"], rows)
    correlation = spearmanr(areas, cells).statistic
    print(f"\nSpearman correlation: {correlation:.3f}")
    save_figure(drawn(chosen, areas, cells, correlation), options.out / "area.png")


if __name__ == "__main__":
    main()
