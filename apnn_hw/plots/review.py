"""Timing for a design review: clocks and handshakes, buses, stale values and the critical chain."""

from collections import Counter, defaultdict

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from apnn_hw.arrays import Ints
from apnn_hw.circuit import Circuit
from apnn_hw.engines import Result, simulate
from apnn_hw.engines.links import Signal
from apnn_hw.errors import InputError
from apnn_hw.plots.request import Request
from apnn_hw.plots.style import COLOURS, GREY, as_text, ink, new_figure, styled, time_axis
from apnn_hw.studies.timing.history import History

__all__ = ["draw_ages", "draw_bus", "draw_chain", "draw_domains"]

_MOST_CLOCKS, _MOST_CROSSINGS, _MOST_PORTS = 6, 4, 64
_OPENING_CYCLES = 24
_STALE = "#D55E00"
"""It is drawn on a colour map, which no style changes."""


def _run(request: Request) -> Result:
    return simulate(request.netlist, request.result.stimuli.row(request.row), until=request.until)


def _opening(request: Request, shortest_ps: int = 0) -> tuple[History, int]:
    """The run up to `until`, or else its first cycles."""
    run = _run(request)
    cycles_ps = run.circuit.start_ps + max(_OPENING_CYCLES * run.circuit.cycle_ps, shortest_ps)
    span_ps = max(min(cycles_ps, int(run.end_ps[0])) if run.until_ps is None else run.until_ps, 1)
    return History(run, 0, span_ps), span_ps


def _time_axes(figure: Figure, span_ps: int) -> tuple[Axes, float]:
    axes, (unit_ps, unit) = figure.subplots(), time_axis(span_ps)
    axes.set(xlim=(0, span_ps / unit_ps), xlabel=f"time ({unit})")
    return axes, unit_ps


def _name_rows(axes: Axes, circuit: Circuit, neurons: Ints) -> None:
    rows = np.array(MaxNLocator(16, integer=True).tick_values(0, len(neurons)), int)
    rows = np.unique(rows[(rows >= 0) & (rows < len(neurons))])
    axes.set_yticks(rows, [as_text(circuit.names[neuron]) for neuron in neurons[rows]])
    axes.set_ylim(len(neurons) - 0.5, -0.5)


def _legend(figure: Figure, handles: list[Line2D | Patch]) -> None:
    figure.legend(
        handles=handles,
        loc="outside lower center",
        ncols=len(handles),
        frameon=True,
        framealpha=0.9,
        edgecolor="none",
    )


@styled
def draw_domains(request: Request) -> Figure:
    """Each clock as a square wave, above the requests, acknowledgements and tears of crossings."""
    circuit = request.netlist.circuit
    chosen = circuit.select(request.neurons)
    if not (chosen & (circuit.clock_of >= 0)).any():
        raise InputError("none of these neurons has a clock; try the `timing` plot")
    history, span_ps = _opening(request)
    times_ps = defaultdict(list)
    for toggle in history.toggles:
        times_ps[toggle.signal, toggle.source, toggle.receiver].append(toggle.time_ps)
    busy = Counter(
        {key: len(own) for key, own in times_ps.items() if key[2] >= 0 and chosen[key[2]]}
    )
    # Many links do the same at the same times, and one stands for them.
    unlike = {tuple(times_ps[key]): key[1:] for key, _ in reversed(busy.most_common())}
    crossings = list(dict.fromkeys(reversed(unlike.values())))[:_MOST_CROSSINGS]
    clocked = np.flatnonzero(chosen & (circuit.clock_of >= 0)).tolist()
    clocks: dict[int, int] = {}
    for neuron in [*(end for ends in crossings for end in ends), *clocked]:
        clocks.setdefault(int(circuit.clock_of[neuron]), neuron)

    rows: list[tuple[str, list[int], object, bool]] = []
    colours = dict(zip(sorted(list(clocks)[:_MOST_CLOCKS]), COLOURS, strict=False))
    for clock, colour in colours.items():
        neuron = clocks[clock]
        layer = circuit.layers[circuit.layer_of[neuron]]
        name = f"clock of {circuit.names[neuron]}"
        edges_ps = [firing.time_ps - layer.timing.hold_ps for firing in history.firings[neuron]]
        for number, domain in enumerate(circuit.domains):
            if neuron in domain.neurons:
                name, edges_ps = f"clock {domain.name}", times_ps[Signal.EDGE, number, -1]
        high_ps = np.diff(edges_ps).min(initial=layer.timing.period_ps[neuron - layer.start]) // 2
        rows.append((name, np.add.outer(edges_ps, [0, high_ps]).ravel().tolist(), colour, False))
    for source, receiver in crossings:
        link = f"{circuit.names[source]} → {circuit.names[receiver]}"
        for signal, end in (
            (Signal.REQUEST, source),
            (Signal.ACKNOWLEDGE, receiver),
            (Signal.TEAR, receiver),
        ):
            if own := times_ps.get((signal, source, receiver)):
                colour = colours.get(int(circuit.clock_of[end]), GREY)
                rows.append((f"{link} {signal.name.lower()}", own, colour, signal == Signal.TEAR))

    figure = new_figure(6.5, 1 + 0.27 * len(rows))
    axes, unit_ps = _time_axes(figure, span_ps)
    for row, (_, own, shade, are_marks) in enumerate(rows):
        if are_marks:
            axes.plot(np.divide(own, unit_ps), np.full(len(own), row), "x", color=shade)
        else:
            levels = row + 0.3 - 0.6 * (np.arange(len(own) + 2).clip(max=len(own)) % 2)
            times = np.r_[0, own, max([span_ps, *own])] / unit_ps
            axes.plot(times, levels, drawstyle="steps-post", color=shade, linewidth=1)
    axes.set_yticks(range(len(rows)), [as_text(row[0]) for row in rows])
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.set_title("Clocks" + ", and the busiest crossings" * bool(crossings), loc="left")
    return figure


@styled
def draw_bus(request: Request) -> Figure:
    """For each sender, when it waited for its bus and when it held it."""
    circuit = request.netlist.circuit
    if not circuit.buses:
        raise InputError(
            f"{request.netlist.name} sends nothing on a bus; give a layer the key `bus`"
        )
    history, span_ps = _opening(request, 3 * max(bus.longest_wait_ps for bus in circuit.buses))
    senders = np.concatenate([bus.senders for bus in circuit.buses])
    senders = senders[circuit.select(request.neurons)[senders]]
    grants_ps: dict[int, list[int]] = defaultdict(list)
    for toggle in history.toggles:
        grants_ps[toggle.source] += [toggle.time_ps] * (toggle.signal == Signal.GRANT)
    figure = new_figure(6.5, 4)
    axes, unit_ps = _time_axes(figure, span_ps)
    handles: list[Line2D | Patch] = [Patch(color=GREY, alpha=0.25, linewidth=0, label="waits")]
    for index, bus in enumerate(circuit.buses):
        colour, busy_ps = COLOURS[index % len(COLOURS)], 0
        for row in np.flatnonzero(np.isin(senders, bus.senders)):
            granted_ps = np.array(grants_ps[senders[row]], np.int64)
            changed_ps = history.changes(senders[row])[0][1:]
            # Each wait begins at the first change after the grant before it.
            asked_ps = changed_ps[
                np.unique(np.searchsorted(granted_ps, changed_ps), return_index=True)[1]
            ]
            waits_ps = np.r_[granted_ps, span_ps][: len(asked_ps)] - asked_ps
            place, held_ps = (row - 0.4, 0.8), np.full(len(granted_ps), bus.word_ps)
            axes.broken_barh(
                list(np.c_[asked_ps, waits_ps] / unit_ps),
                place,
                color=GREY,
                alpha=0.25,
                linewidth=0,
            )
            axes.broken_barh(
                list(np.c_[granted_ps, held_ps] / unit_ps), place, color=colour, linewidth=0
            )
            busy_ps += int(np.minimum(held_ps, span_ps - granted_ps).sum())
        label = f"holds {as_text(bus.name)}, {busy_ps / span_ps:.0%} of the time"
        handles.append(Patch(color=colour, label=label))
    _name_rows(axes, circuit, senders)
    axes.set_title("Who holds the bus", loc="left")
    _legend(figure, handles)
    return figure


@styled
def draw_ages(request: Request) -> Figure:
    """For each firing of one PE, how long ago each word that it read had been written."""
    circuit = request.netlist.circuit
    history, span_ps = _opening(request)
    chosen: list[int] = np.flatnonzero(circuit.select(request.neurons)).tolist()
    fired = [neuron for neuron in chosen if history.firings[neuron]]
    fired = [neuron for neuron in fired if len(history.firings[neuron][0].words)]
    if not fired:
        raise InputError(
            "none of these neurons reads a port in this time; choose another, or a later until"
        )
    neuron = max(fired, key=lambda n: len(history.changes(n)[0]))
    read = history.readings(neuron)
    # A word that is written once only grows older.
    changes = np.array([len(history.changes(source)[0]) for source in read.sources])
    ports = np.flatnonzero(changes > 2 if (changes > 2).any() else changes)[:_MOST_PORTS]
    figure = new_figure(6.5, 4)
    axes, unit_ps = _time_axes(figure, span_ps)
    ages_ps, (age_unit_ps, unit) = read.ages_ps[:, ports].T, time_axis(circuit.cycle_ps)
    borders = np.r_[read.times_ps, span_ps] / unit_ps, np.arange(len(ports) + 1) - 0.5
    oldest_ps = np.quantile(np.nan_to_num(ages_ps), 0.95)
    mesh = axes.pcolormesh(
        *borders, ages_ps / age_unit_ps, cmap="YlGnBu", vmin=0, vmax=oldest_ps / age_unit_ps
    )
    figure.colorbar(mesh, label=f"age ({unit})", extend="max", pad=0.02, aspect=30)
    firings, rows = np.nonzero(read.is_stale[:, ports])
    middles = (borders[0][:-1] + borders[0][1:]) / 2
    label = f"already overwritten: {read.is_stale[:, ports].mean():.0%} of the words"
    handles = axes.plot(middles[firings], rows, ".", color=_STALE, markersize=3, label=label)
    _name_rows(axes, circuit, read.sources[ports])
    axes.set_title(f"The age of the words that {as_text(circuit.names[neuron])} read", loc="left")
    _legend(figure, list(handles))
    return figure


@styled
def draw_chain(request: Request) -> Figure:
    """The firings that led to the last entry into the settling band, each from its main cause."""
    run = _run(request)
    frame = run.stimuli.frame_at(run.end_ps)[0]
    settled_ps = int(run.stimuli.times_ps[0, frame] + run.settling_time_ps[0])
    history = History(run, 0, settled_ps)
    before, last = run.sample([max(settled_ps - 1, 0), settled_ps])[0]
    is_watched = run.circuit.mask("floating") | ~run.circuit.mask("floating").any()
    misses = np.nan_to_num(np.abs(before - run.states[0])) * (before != last) * is_watched
    steps = history.chain_to(int(misses.argmax()), settled_ps)
    if not steps:
        raise InputError("this run is within its band from the start; choose another with `row`")
    neurons = np.unique([(step.source, step.neuron) for step in steps])
    figure = new_figure(6.5, 3.6)
    axes, unit_ps = _time_axes(figure, settled_ps)
    times_ps = np.array([(s.sent_ps, s.arrived_ps, s.fired_ps, s.written_ps) for s in steps])
    rows = np.searchsorted(neurons, [(s.source, s.neuron, s.neuron, s.neuron) for s in steps])
    handles: list[Line2D | Patch] = []
    stages = (("on a wire", ink(), 0.7), ("waiting", COLOURS[1], 3), ("computing", COLOURS[0], 3))
    for stage, (name, colour, width) in enumerate(stages):
        ends, gaps = slice(stage, stage + 2), np.full(len(steps), np.nan)
        share = np.diff(times_ps[:, ends]).sum() / max(settled_ps - steps[0].sent_ps, 1)
        lines = (np.c_[each[:, ends], gaps].ravel() for each in (times_ps / unit_ps, rows))
        label = f"{name}: {share:.0%}"
        handles += axes.plot(
            *lines, color=colour, linewidth=width, solid_capstyle="butt", label=label
        )
    _name_rows(axes, run.circuit, neurons)
    axes.set_title(f"The chain of {len(steps):,} firings that set the settling time", loc="left")
    _legend(figure, handles)
    return figure
