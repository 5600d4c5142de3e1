"""Two pruned designs in real gates: a narrow accumulator against an exact one, and against alkaid.

Their weights and formats are those that `explore` chose in the first release, at a total error of
0.02 and input noise 0.01. alkaid is compared only if it can be imported.
"""

import importlib.util
import tempfile
from pathlib import Path

import numpy as np

import apnn_hw
from apnn_hw.studies.synthesis.gates import map_to_cells
from apnn_hw.studies.synthesis.liberty import read_liberty
from experiments.common import NETLISTS, ROOT, parser, print_table, publish

FORMATS = {"digits": ("u5f4", "u6f5"), "crops": ("u5f5", "u7f7")}
NARROW = "s9f6"


def design(name):
    netlist = apnn_hw.load(NETLISTS / f"{name}.toml").edit().unlink("y", "y").done()
    weights = {"weights": ROOT / f"experiments/data/{name}_weights.npz", "weight_format": "s24f16"}
    states = dict(
        zip(("layers.x.state_format", "layers.y.state_format"), FORMATS[name], strict=True)
    )
    return netlist.set({"layers.y.from.x": weights, **states})


def accumulators(netlist, cache):
    for name, format in (("exact", "exact"), ("narrow", NARROW)):
        built = netlist.set({"layers.y.accumulator_format": format})
        report = apnn_hw.synthesize(built, "osu018", energy=True, cache=cache)
        keys = ("area_um2", "critical_path_ps", "energy_pj")
        yield name, *(f"{report.found[key]:,.0f} ({report.predicted[key]:,.0f})" for key in keys)


def by_alkaid(netlist):
    """The same matrix, rounded to the nearest code and saturated."""
    from alkaid.codegen import RTLModel
    from alkaid.trace import FVArray, trace

    x, y = (netlist.circuit[name] for name in "xy")

    def sign_integer_fraction(format):
        return (
            int(format.signed),
            format.bits - format.signed - format.fraction_bits,
            format.fraction_bits,
        )

    inputs = FVArray.from_kif(*(np.full(x.size, n) for n in sign_integer_fraction(x.state_format)))
    sums = inputs @ y.blocks[0].dense().T
    outputs = sums.quantize(
        *sign_integer_fraction(y.state_format), overflow_mode="SAT", round_mode="RND"
    )
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        RTLModel(trace(inputs, outputs), folder, prj_name="apnn").write()
        files = (path.relative_to(folder) for path in folder.glob("src/**/*.v"))
        (folder / "apnn.f").write_text("\n".join(map(str, files)))
        return map_to_cells(
            folder, read_liberty(Path(apnn_hw.load_technology("osu018").flow["liberty"]))
        )


def size(found):
    return f"{found['area_um2']:,.0f} µm², {found['critical_path_ps'] / 1000:.1f} ns"


def main():
    options = parser(__doc__).parse_args()
    designs, cache = {name: design(name) for name in FORMATS}, ROOT / "out/synthesis"
    if options.quick:
        first = designs["digits"].circuit["y"].blocks[0].dense() * (np.arange(32) == 1)[:, None]
        few = designs["digits"].set({"layers.y.from.x.weights": first})
        designs, cache = {"one neuron": few}, None
    else:
        header = ["accumulator", "area (µm²)", "critical path (ps)", "energy (pJ)"]
        publish(options, "accumulators", header, accumulators(designs["digits"], cache))
        print()
    rows, has_alkaid = [], importlib.util.find_spec("alkaid")
    for name, netlist in designs.items():
        ours = apnn_hw.synthesize(netlist, "osu018", interface="bare", cache=cache)
        theirs = size(by_alkaid(netlist)) if has_alkaid else "not installed"
        rows.append((name, size(ours.found), size(ours.predicted), theirs))
    header = ["design", "`bare` export", "its prediction", "alkaid"]
    if has_alkaid:
        publish(options, "alkaid", header, rows)
    else:
        print_table(header, rows)


if __name__ == "__main__":
    main()
