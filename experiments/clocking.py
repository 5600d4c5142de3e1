"""Synchronous, staggered, free-running and self-timed circuits, by settling time and events."""

import apnn_hw
from apnn_hw.arithmetic import format_time
from apnn_hw.plots.clockings import errors_in_time, settling_shares
from apnn_hw.plots.style import new_figure, styled
from apnn_hw.studies.timing.clockings import clocking_costs, clockings, has_settled
from experiments.common import NETLISTS, parser, print_table

WIRES = {"defaults.delay": {"per_distance": "50ps"}}
THRESHOLD = 2.0**-10
HEADER = ["workload", "clocking", "period", "verdict", "settled", "settling (ns)", "firings"]
HEADER += ["changes", "link events", "rms error"]


def simulated(workload, runs):
    netlist = apnn_hw.load(NETLISTS / f"{workload}.toml", WIRES)
    styles = clockings(netlist)
    thrifty = styles["self-timed"].set({"layers.y.send_threshold": THRESHOLD})
    stimuli = netlist.patterns[:runs, : netlist.circuit["x"].size]
    styles["self-timed, threshold"] = thrifty
    return {name: apnn_hw.simulate(style, stimuli) for name, style in styles.items()}


def row(workload, name, result):
    costs, timing = clocking_costs(result), result.circuit["y"].timing
    return [
        workload,
        name,
        "" if timing.trigger == "change" else format_time(round(timing.period_ps.mean(), -1)),
        apnn_hw.timing_verdict(result.netlist)["timing_verdict"],
        f"{has_settled(result).sum()} of {len(result)}",
        f"{costs['mean_settling_time_ps'] / 1000:,.0f}",
        *(f"{costs[count]:,.0f}" for count in ("firings", "changes", "link_events")),
        f"{costs['rms_error']:.1e}",
    ]


@styled
def comparison(workloads):
    figure = new_figure(8, 2.6 * len(workloads) + 0.4)
    grid = figure.subplots(len(workloads), 2, squeeze=False)
    for (left, right), (workload, results) in zip(grid, workloads.items(), strict=True):
        errors_in_time(left, results)
        settling_shares(right, results)
        left.set_title(workload, loc="left")
    figure.legend(*left.get_legend_handles_labels(), loc="outside lower center", ncols=5)
    return figure


def main():
    options = parser(__doc__).parse_args()
    names, runs = (["digits"], 2) if options.quick else (["digits", "crops"], None)
    workloads = {name: simulated(name, runs) for name in names}
    rows = (row(w, *style) for w, results in workloads.items() for style in results.items())
    print_table(HEADER, rows)
    apnn_hw.save_figure(comparison(workloads), options.out / "clocking.png")
    if not options.quick:
        six = apnn_hw.load(NETLISTS / "six_neuron.toml")
        apnn_hw.plot("stability", six, options.out / "clocking-stability.png")
        skewed = apnn_hw.load(NETLISTS / "digits.toml", {"defaults.skew": "6ns"})
        apnn_hw.plot("timing", skewed, options.out / "clocking-waveform.png")
        apnn_hw.plot(
            "raster",
            workloads["digits"]["free-running"].netlist,
            options.out / "clocking-raster.png",
        )


if __name__ == "__main__":
    main()
