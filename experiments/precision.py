"""How few bits: weights by each way of rounding, XOR's islands, and the dead band."""

import numpy as np

import apnn_hw
from apnn_hw.plots.precision import pass_map_figure
from apnn_hw.studies.measures.total_error import Workload
from apnn_hw.studies.precision.search import weight_curves
from experiments.common import NETLISTS, parser, publish

RECALL_LIMIT = 1.2e-3
WIDTHS = range(2, 19)
ROUNDINGS = {
    "`half_even`": {},
    "`floor`": {"layers.y.rounding": "floor"},
    "`stochastic`": {"layers.y.rounding": "stochastic"},
    "`residual_bits = 2`": {"layers.y.residual_bits": 2},
}


def weight_rows(names):
    for name in names:
        netlist = apnn_hw.load(NETLISTS / f"{name}.toml", {"defaults.state_format": "float"})
        safe = {
            label: 1 + max(np.compress([e.recall_error > RECALL_LIMIT for e in errors], WIDTHS))
            for label, errors in weight_curves(netlist, Workload.of(netlist), WIDTHS)
        }
        report = apnn_hw.quantize(netlist, safe["compensated"]).report
        ours, plain = report["compensated"], report["plain"]
        keys = ("stored_error", "noisy_error", "unseen_error")
        yield name, *safe.values(), *(f"{ours[key]:.2g} ({plain[key]:.2g})" for key in keys)


def twenty_digits():
    """A slow loop, with 8 fraction bits of state and wide weights."""
    patterns = np.loadtxt(NETLISTS / "data/digits.csv", delimiter=",", skiprows=1)[:20, :64] / 16
    formats = {"defaults.state_format": "s12f8", "defaults.weight_format": "s24"}
    return apnn_hw.load(NETLISTS / "digits.toml", {"library.patterns": patterns, **formats})


def dead_band_rows():
    for label, keys in ROUNDINGS.items():
        report = apnn_hw.precision(twenty_digits().set(keys)).report
        band = report["dead_band_lsb"]
        cells = (band["predicted"], band["measured"], report["errors"]["total"])
        yield label, *(f"{cell:.3g}" for cell in cells)


def main():
    options = parser(__doc__).parse_args()
    header = ["workload", "plain bits", "compensated bits", "stored", "noisy", "unseen"]
    workloads = ["digits"] if options.quick else ["digits", "crops"]
    publish(options, "weight-bits", header, weight_rows(workloads))
    header = ["states", "predicted (LSB)", "measured (LSB)", "rms error"]
    publish(options, "dead-band", header, dead_band_rows())
    if options.quick:
        return
    xor = apnn_hw.load(NETLISTS / "xor.toml")
    found = apnn_hw.precision(xor, threshold=0.75, workers=1)
    apnn_hw.save_figure(pass_map_figure(found.pass_map, xor.name), options.out / "pass_map.png")
    digits = apnn_hw.load(NETLISTS / "digits.toml")
    apnn_hw.plot("bits", digits, options.out / "bits.png", max_error=RECALL_LIMIT)


if __name__ == "__main__":
    main()
