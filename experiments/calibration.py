"""Yield before and after calibration, against the share of stuck devices."""

import time

import numpy as np
from PIL import Image

import apnn_hw
from apnn_hw.plots.analog import yield_curve
from apnn_hw.plots.style import new_figure, styled
from experiments.common import NETLISTS, parser, publish

STUCK_SHARES = [0.0015, 0.015, 0.05, 0.15]
"""Half are stuck on, and half off."""
EFFECTS = {"mismatch": 0.02, "on_off_ratio": 20, "row_ohms": 1, "column_ohms": 1}


def shrunk_crops():
    """16 photographs of 12 × 12 pixels, with a checkerboard clamped."""
    pictures = np.load(NETLISTS / "data/camera_crops.npy")[:16].reshape(16, 24, 24) / np.float32(
        255
    )
    small = [np.array(Image.fromarray(p).resize((12, 12), Image.Resampling.BOX)) for p in pictures]
    order = np.argsort(np.indices((12, 12)).sum(axis=0).ravel() % 2, kind="stable")
    y = {"kind": "floating", "size": 72, "from": {s: {"weights": "projection"} for s in "xy"}}
    library = {"patterns": np.reshape(small, (16, -1))[:, order].astype(float)}
    return apnn_hw.Netlist(
        {"library": library, "layers": {"x": {"kind": "input", "size": 72}, "y": y}}
    )


def designs():
    """With float states, and devices of 64 levels."""
    digits = apnn_hw.load(NETLISTS / "digits.toml", {"defaults.state_format": "float"})
    return {
        name: netlist.set({"defaults.weight_format": "s7", "layers.y.analog": EFFECTS})
        for name, netlist in {"crops at 12 × 12": shrunk_crops(), "digits": digits}.items()
    }


def lot_of(netlist, share, chips):
    stuck = {f"layers.y.analog.stuck_{state}": share / 2 for state in ("on", "off")}
    start = time.perf_counter()
    lot = apnn_hw.chip_yield(netlist.set(stuck), chips=chips, calibrate=True)
    print(f"{chips} chips with {share:.2%} stuck took {time.perf_counter() - start:.1f} s")
    return lot


@styled
def draw(results, shares, chips):
    figure = new_figure(7.0, 3.0)
    panels = figure.subplots(1, len(results), sharey=True, gridspec_kw={"wspace": 0.1})
    for axes, (name, lots) in zip(panels, results.items(), strict=True):
        yield_curve(axes, shares, lots, "calibrated", 0)
        yield_curve(axes, shares, [lot.before_calibration for lot in lots], "as made", 1)
        axes.set_xticks(shares, [f"{100 * share:g}%" for share in shares])
        axes.minorticks_off()
        axes.set(title=name, xlabel="stuck devices")
    panels[0].set_ylabel(f"yield of {chips} chips")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure


def cell(lot):
    median = lot.quantile(0.5)
    return f"{lot.passed.mean():.0%} ({f'{median:.3f}' if median < np.inf else 'unstable'})"


def main():
    options = parser(__doc__).parse_args()
    chips, shares = (1, STUCK_SHARES[:1]) if options.quick else (25, STUCK_SHARES)
    results = {name: [lot_of(n, share, chips) for share in shares] for name, n in designs().items()}
    publish(
        options,
        "calibration",
        ["stuck", *(heading for name in results for heading in (name, "calibrated"))],
        [
            (
                f"{100 * share:g}%",
                *(cell(each) for lot in lots for each in (lot.before_calibration, lot)),
            )
            for share, *lots in zip(shares, *results.values(), strict=True)
        ],
    )
    apnn_hw.save_figure(draw(results, shares, chips), options.out / "calibration.png")


if __name__ == "__main__":
    main()
