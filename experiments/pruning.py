"""How few links: each method on each workload, at total error 0.02 and input noise 0.01."""

import numpy as np

import apnn_hw
from experiments.common import NETLISTS, parser, publish

MAX_ERROR, INPUT_NOISE = 0.02, 0.01
METHODS = {
    "`magnitude`": {"method": "magnitude"},
    "`magnitude --fold`": {"method": "magnitude", "fold": True},
    "`refit`": {"method": "refit"},
    "`neurons`": {"method": "neurons"},
    "`surgeon`": {},
    "`surgeon --no-fold`": {"fold": False},
}
LIMITS = {
    "`--fan-in 4`": {"fan_in": 4},
    **{f"`--wire-length {length}`": {"wire_length": length} for length in (5, 3, 1)},
}


def homogeneous(netlist):
    """The same library in one floating layer."""
    size = netlist.patterns.shape[1]
    layer = {"kind": "floating", "size": size, "from": {"y": {"weights": "projection"}}}
    return netlist.set({"layers": {"y": layer}})


def on_their_pixels(crops):
    """Each neuron placed where its pixel is in the photograph."""
    rows, columns = np.divmod(np.load(NETLISTS / "data/crops_columns.npy").ravel(), 24)
    inputs, outputs = np.split(np.c_[columns, rows], 2)
    return crops.set({"layers.x.positions": inputs, "layers.y.positions": outputs})


def links_per_neuron(netlist, **options):
    if "fold" in options and not netlist.circuit.mask("input").any():
        return "-"
    try:
        report = apnn_hw.prune(netlist, MAX_ERROR, INPUT_NOISE, **options).report
    except apnn_hw.RequirementError:
        return "not met"
    return f"{report['links_per_neuron']:.1f}"


def main():
    options = parser(__doc__).parse_args()
    digits, crops = (apnn_hw.load(NETLISTS / f"{name}.toml") for name in ("digits", "crops"))
    workloads = {"digits": digits}
    if not options.quick:
        workloads |= {"crops": crops, "digits, homogeneous": homogeneous(digits)}
    rows = (
        (label, *(links_per_neuron(netlist, **keys) for netlist in workloads.values()))
        for label, keys in METHODS.items()
    )
    publish(options, "pruning-methods", ["method", *workloads], rows)
    if options.quick:
        return
    placed = on_their_pixels(crops)
    rows = ((label, links_per_neuron(placed, **keys)) for label, keys in LIMITS.items())
    publish(options, "pruning-limits", ["limit", "links a neuron"], rows)
    apnn_hw.plot("pruning", crops, options.out / "pruning.png")
    local = apnn_hw.prune(placed, MAX_ERROR, INPUT_NOISE, wire_length=5).netlist
    apnn_hw.plot("links", local, options.out / "links.png")


if __name__ == "__main__":
    main()
