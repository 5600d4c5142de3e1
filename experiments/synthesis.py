"""The cost model against synthesis, on designs that it was not fitted to.

With --fit it first fits the built-in technologies, and rewrites their files.
"""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.ticker import LogLocator, NullFormatter

from apnn_hw.hardware.technology import BUILT_IN, FOLDER, load_technology
from apnn_hw.plots.style import new_figure, save_figure, styled
from apnn_hw.studies.synthesis import calibration
from experiments.common import ROOT, parser, publish

# The seeds of the designs that each technology is fitted to, and of those that it is checked on.
SEEDS = {
    "45nm": (range(20), range(2000, 2010)),
    "osu018": ([*range(40), *range(2000, 2040)], range(3000, 3040)),
    "ice40": (range(30), range(2000, 2040)),
    "ecp5": (range(20), range(2000, 2040)),
}
FITTED_BELOW = "# `python -m experiments.synthesis --fit` wrote all that follows.\n"

# Each figure's name, and the error that nine designs in ten should be within.
CELLS = {"area_um2": 0.15, "critical_path_ps": 0.2, "energy_pj": 0.3}
FPGA = {"luts": 0.2, "clock_mhz": 0.25}
LABELS = {
    "area_um2": "area (µm²)",
    "critical_path_ps": "critical path (ps)",
    "energy_pj": "switching energy (pJ)",
    "luts": "LUTs",
    "clock_mhz": "clock (MHz)",
}


def with_flow(name, freepdk45):
    technology = load_technology(name)
    if technology.flow:
        return technology
    files = {"liberty": "gscl45nm.lib", "cell_models": "gscl45nm.v"}
    return replace(technology, flow={key: str(freepdk45 / file) for key, file in files.items()})


def refit(name, technology, cache):
    start, origin = technology, f"Yosys and nextpnr for {name}"
    if not technology.is_fpga:
        liberty, models = Path(technology.flow["liberty"]), technology.flow.get("cell_models")
        start, origin = (
            calibration.with_library(liberty, models and Path(models), name),
            liberty.name,
        )
    designs = calibration.samples(technology, SEEDS[name][0], cache)
    fitted = calibration.fitted(start, designs, f"fitted to {len(designs)} designs: {origin}")
    if name != BUILT_IN[0]:
        fitted = calibration.with_assumptions_scaled(fitted)
    path = FOLDER / f"{name}.toml"
    head = path.read_text().partition(FITTED_BELOW)[0]
    own = ("fitted", "the flip-flop", "assumed: that of")
    lines = [
        f'{key} = {{ value = {value:g}, source = "{fitted.sources[key]}" }}\n'
        for key, value in fitted.values.items()
        if fitted.sources[key].startswith(own)
        and (name == BUILT_IN[0] or fitted.sources[key] != load_technology().sources.get(key))
    ]
    path.write_text("".join([head, FITTED_BELOW, *lines]))
    return replace(load_technology(path), flow=technology.flow)


def compared(name, technology, seeds, cache):
    """A row for each figure of each design."""
    for seed, sample in zip(seeds, calibration.samples(technology, seeds, cache), strict=True):
        both = dict(sample.found), sample.predicted(technology)
        for figures in both:
            figures["clock_mhz"] = 1e6 / figures.get("critical_path_ps", np.nan)
        for key in FPGA if technology.is_fpga else CELLS:
            found, predicted = (float(f"{figures[key]:.5g}") for figures in both)
            yield {"technology": name, "seed": seed, "kind": sample.kind, "figure": key} | {
                "found": found,
                "predicted": predicted,
            }


def kept_rows(path, measured):
    """What an earlier run found for the technologies that this one leaves out."""
    lines = path.read_text().splitlines() if path.exists() else []
    for row in csv.DictReader(lines):
        if row["technology"] not in measured:
            yield row | {key: float(row[key]) for key in ("found", "predicted")}


def panels(rows):
    groups = {}
    for row in rows:
        groups.setdefault((row["technology"], row["figure"]), []).append(row)
    return groups


def summary(name, key, rows):
    errors = np.array([abs(row["predicted"] / row["found"] - 1) for row in rows])
    bound = (CELLS | FPGA)[key]
    within = f"{(errors <= bound).sum()} of {len(rows)} within {bound:.0%}"
    return (
        f"`{name}`",
        LABELS[key],
        within,
        f"{np.nanmedian(errors):.0%}",
        f"{np.nanmax(errors):.0%}",
    )


@styled
def drawn(groups):
    figure = new_figure(11, 8)
    grid = figure.subplots(3, 4)
    places = {"osu018": list(grid[0, :3]), "45nm": list(grid[1, :3])}
    places |= {"ice40": list(grid[2, :2]), "ecp5": list(grid[2, 2:])}
    for (name, key), rows in groups.items():
        axes, bound = places[name].pop(0), (CELLS | FPGA)[key]
        ends = np.nanpercentile([row["found"] for row in rows], [0, 100]) * [0.7, 1.4]
        axes.fill_between(ends, ends * (1 - bound), ends * (1 + bound), color="0.88", linewidth=0)
        for kind, marker in zip(sorted({row["kind"] for row in rows}), "os^vD<>PX", strict=False):
            points = np.array([(r["found"], r["predicted"]) for r in rows if r["kind"] == kind])
            axes.loglog(*points.T, marker, markersize=3.5, label=kind)
        axes.set(xlim=ends, ylim=ends, xlabel="synthesis", ylabel="model")
        axes.set_title(f"{name}: {LABELS[key]}, ±{bound:.0%}")
        for axis in (axes.xaxis, axes.yaxis):
            span = ends[1] / ends[0]
            subs = (1,) if span > 100 else (1, 3) if span > 12 else (1, 2, 5)
            axis.set_major_locator(LogLocator(subs=subs))
            axis.set_major_formatter("{x:,g}")
            axis.set_minor_formatter(NullFormatter())
    for axes in (*grid[:2, 3], *(axes for left in places.values() for axes in left)):
        axes.set_axis_off()
    first = next(axes for axes in grid.flat if axes.lines)
    grid[0, 3].legend(*first.get_legend_handles_labels(), loc="center", title="kind of design")
    return figure


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--fit", action="store_true", help="rewrite the built-in technologies")
    arguments.add_argument("--only", nargs="+", choices=BUILT_IN, default=BUILT_IN)
    arguments.add_argument("--freepdk45", type=Path, help="its folder with gscl45nm.lib and .v")
    arguments.add_argument("--cache", type=Path, default=ROOT / "out/synthesis")
    options = arguments.parse_args()
    names = [name for name in options.only if name != "45nm" or options.freepdk45]
    rows = []
    if options.quick:
        names, options.cache = ["osu018"], None
    for name in names:
        seeds = [25] if options.quick else SEEDS[name][1]
        technology = with_flow(name, options.freepdk45)
        if options.fit:
            technology = refit(name, technology, options.cache)
        rows += compared(name, technology, seeds, options.cache)
    if not options.quick:
        rows += kept_rows(options.out / "synthesis.csv", names)
    groups = panels(sorted(rows, key=lambda row: BUILT_IN.index(row["technology"])))
    header = ["technology", "figure", "designs", "median error", "worst"]
    publish(options, "synthesis", header, (summary(*key, own) for key, own in groups.items()))
    save_figure(drawn(groups), options.out / "synthesis.png")
    with (options.out / "synthesis.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    main()
