"""When asynchrony is faster or cheaper than one clock, and what pruning buys on a bus."""

import numpy as np

import apnn_hw
from apnn_hw.plots.style import COLOURS, new_figure, styled
from apnn_hw.studies.timing.clockings import reclocked
from experiments.common import NETLISTS, parser, publish

WIRES_PS = (10, 100, 300, 1000)
"""For each step of the floorplan."""
THETAS = (1, 0.7, 0.5, 0.35, 0.25, 0.18, 0.12)
LINKS = (800, 600, 400)
WORD_TIME = "1ns"


def styles(netlist):
    """A clock must suit the slow corner. A matched delay line follows the chip that it is on.

    Only the first style waits for the longest wire. The others read stale values.
    """
    slow = reclocked(netlist, period="auto").set({"corner": "slow"}).circuit
    period = f"{int(slow['y'].timing.latency_ps.max()) + slow.longest_delay_ps}ps"
    local = f"{int(slow['y'].timing.latency_ps.max())}ps"
    handshakes = netlist.set({"layers.y.from.y.crossing": "handshake"})
    domains = {f"d{number}": {"period": local, "period_spread": 0.1} for number in range(4)}
    return {
        "one clock": reclocked(netlist, period=period),
        "one fast clock": reclocked(netlist, period=local),
        "4 domains": reclocked(
            handshakes.set({"domains": domains}), domain=np.repeat(list(domains), 8)
        ),
        "free-running": reclocked(handshakes, period=local, skew=local, period_spread=0.1),
        "self-timed": reclocked(netlist, trigger="change"),
    }


def recall(netlist, runs):
    """Time and costs up to the slowest run's settling, at the fastest of the θ that work."""
    stimuli, best = netlist.patterns[:runs, : netlist.circuit["x"].size], None
    for theta in THETAS:
        relaxed = netlist.set({"layers.y.relaxation": theta}) if theta != 1 else netlist
        result = apnn_hw.simulate(relaxed, stimuli, until=f"{3000 * relaxed.circuit.quiet_ps}ps")
        if (
            set(result.outcome) <= {"settled", "limit_cycle", "dithering"}
            and result.rms_error.max() < 0.02
        ):
            if best and result.settling_time_ps.max() >= best[0]:
                break
            best = int(result.settling_time_ps.max()), theta, relaxed
    time_ps, theta, relaxed = best
    stopped = apnn_hw.simulate(relaxed, stimuli, until=f"{time_ps}ps")
    return apnn_hw.costs(stopped) | {"time_ps": time_ps, "theta": theta}


def with_and_without_a_bus(netlist, runs):
    """Its links, senders and error, and its mean settling times on one clock that waits for all."""
    shared = netlist.set({"buses.main.word_time": WORD_TIME, "layers.y.bus": "main"})
    stimuli = netlist.patterns[:runs, : netlist.circuit["x"].size]
    wired, result = (
        apnn_hw.simulate(reclocked(k, period="auto"), stimuli) for k in (netlist, shared)
    )
    times_ps = wired.settling_time_ps.mean(), result.settling_time_ps.mean()
    return (
        netlist.circuit.links,
        len(result.circuit.buses[0].senders),
        result.rms_error.mean(),
        *times_ps,
    )


@styled
def comparison(found, pruned):
    figure = new_figure(9, 3.2)
    time, energy, bus = figure.subplots(1, 3)
    for (style, by_wire), colour in zip(found.items(), COLOURS, strict=False):
        for axes, key, unit in (time, "time_ps", 1e6), (energy, "energy_pj", 1e3):
            values = [costs[key] / unit for costs in by_wire.values()]
            axes.semilogx(list(by_wire), values, "o-", color=colour, label=style, markersize=3)
    time.set(xlabel="wire delay for each step (ps)", ylabel="settling time (µs)", ylim=0)
    energy.set(xlabel="wire delay for each step (ps)", ylabel="energy (nJ)", ylim=0)
    links, _, _, wired_ps, shared_ps = np.transpose(pruned)
    for label, times_ps, line in ("on a bus", shared_ps, "s-"), ("a wire each", wired_ps, "s:"):
        bus.plot(links, times_ps / 1e6, line, color=COLOURS[0], label=label, markersize=3)
    bus.set(xlabel="links left by pruning", ylabel="settling time (µs)", ylim=0)
    bus.legend()
    figure.legend(*time.get_legend_handles_labels(), loc="outside lower center", ncols=5)
    return figure


@styled
def review_figures(digits):
    keys = {f"domains.{name}.period": f"{ns}ns" for name, ns in (("a", 10), ("b", 13))}
    keys |= {"layers.y.domain": ["a", "b"] * 16, "layers.y.relaxation": 0.35}
    crossed = digits.set(keys | {"defaults.crossing": "handshake"})
    shared = digits.set(
        {"buses.main.word_time": "300ps", "layers.y.bus": "main", "defaults.skew": "6ns"}
    )
    drifting = digits.set({"defaults.period_spread": 0.1, "defaults.delay.per_distance": "600ps"})
    figure = new_figure(12, 7)
    panels = (
        ("domains", crossed, "200ns"),
        ("bus", shared, "60ns"),
        ("ages", drifting, None),
        ("chain", drifting, None),
    )
    for axes, (kind, netlist, until) in zip(figure.subplots(2, 2).flat, panels, strict=True):
        apnn_hw.plot(kind, netlist, ax=axes, until=until)
    return figure


def main():
    options = parser(__doc__).parse_args()
    digits = apnn_hw.load(NETLISTS / "digits.toml")
    runs, wires_ps, budgets = (
        (1, WIRES_PS[:1], LINKS[-1:]) if options.quick else (8, WIRES_PS, LINKS)
    )
    found = {}
    for wire_ps in wires_ps:
        wired = digits.set({"defaults.delay.per_distance": f"{wire_ps}ps"})
        for style, netlist in list(styles(wired).items())[:: 4 if options.quick else 1]:
            found.setdefault(style, {})[wire_ps] = recall(netlist, runs)
    rows = (
        [
            style,
            f"{wire_ps:,}",
            costs["theta"],
            f"{costs['time_ps'] / 1e3:,.0f}",
            f"{costs['energy_pj'] / 1e3:,.0f}",
            f"{costs['area_um2'] / 1e6:.2f}",
        ]
        for wire_ps in dict.fromkeys((wires_ps[0], wires_ps[-1]))
        for style, costs in ((style, by_wire[wire_ps]) for style, by_wire in found.items())
    )
    header = ["clocking", "wire (ps)", "θ", "settling (ns)", "energy (nJ)", "area (mm²)"]
    publish(options, "clockings", header, rows)

    designs = [digits, *(apnn_hw.prune(digits, links=n, fold=False).netlist for n in budgets)]
    pruned = [with_and_without_a_bus(design, runs) for design in designs]
    rows = (
        [f"{links:,}", senders, f"{error:.4f}", *(f"{time_ps / 1e3:,.0f}" for time_ps in times_ps)]
        for links, senders, error, *times_ps in pruned
    )
    header = ["links", "senders", "rms error", "a wire each (ns)", "on a bus (ns)"]
    publish(options, "bus", header, rows)
    apnn_hw.save_figure(comparison(found, pruned), options.out / "clocking.png")
    if not options.quick:
        six = apnn_hw.load(NETLISTS / "six_neuron.toml")
        apnn_hw.plot("stability", six, options.out / "clocking-stability.png")
        apnn_hw.plot(
            "timing", digits.set({"defaults.skew": "6ns"}), options.out / "clocking-waveform.png"
        )
        apnn_hw.plot(
            "raster",
            digits.set({"defaults.period_spread": 0.1}),
            options.out / "clocking-raster.png",
        )
        apnn_hw.save_figure(review_figures(digits), options.out / "clocking-review.png")


if __name__ == "__main__":
    main()
