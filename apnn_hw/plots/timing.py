"""One run in time: a timing diagram above its convergence, and a raster of its firings."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator

from apnn_hw.arrays import Floats, Ints
from apnn_hw.circuit import Circuit
from apnn_hw.engines import Result, Trace, simulate
from apnn_hw.plots.request import Request
from apnn_hw.plots.style import COLOURS, GREY, as_text, ink, new_figure, styled, time_axis
from apnn_hw.plots.turns import draw_turns, shown_pes

__all__ = ["draw_raster", "draw_timing", "drawable", "raster", "waveform"]

_LANES = 6
_CURVES = 64
_DIAGRAM_CYCLES = 6
_SAMPLES = 1200
_RASTER_EVENTS = 20_000
_RASTER_CYCLES = 24
_FAINT = "#88888866"
_CHARACTERS_PER_IN = 15


def draw_timing(request: Request) -> Figure:
    return waveform(request.result, neurons=request.neurons, row=request.row)


def draw_raster(request: Request) -> Figure:
    return raster(request.result, neurons=request.neurons, row=request.row)


def drawable(values: Floats) -> Floats:
    """Without the values of a diverged run that would overflow an axis."""
    return np.where(np.abs(values) < 1e100, values, np.nan)


def _replayed(result: Result, row: int, until_ps: int | None) -> Result:
    """One run alone, so that a figure costs the same however large the batch."""
    until = None if until_ps is None else f"{until_ps}ps"
    return simulate(result.netlist, result.stimuli.row(row), until=until)


def _chosen(run: Result, neurons: str | list[str] | None) -> Ints:
    """By default the free neurons, or all if none is."""
    chosen = run.free[0] if neurons is None and run.free.any() else run.circuit.select(neurons)
    return np.flatnonzero(chosen)


def _evenly(items: Ints, most: int) -> Ints:
    return items.take(np.linspace(0, len(items) - 1, min(most, len(items)), dtype=np.int64))


def _opening_ps(circuit: Circuit) -> int:
    """Until just before an edge, a few cycles after the last clock has started."""
    return (circuit.start_ps // circuit.cycle_ps + _DIAGRAM_CYCLES) * circuit.cycle_ps - 1


def _span_ps(run: Result) -> int:
    """The time asked for; or else the transient, and enough after it to show how it ends."""
    if run.until_ps is not None:
        return max(run.until_ps, 1)
    wanted_ps = run.stimuli.last_ps[0] + 2.5 * run.settling_time_ps[0]
    return int(max(min(wanted_ps, run.end_ps[0]), _opening_ps(run.circuit)))


@styled
def waveform(
    result: Result,
    *,
    neurons: str | list[str] | None = None,
    row: int = 0,
    figure: Figure | SubFigure | None = None,
) -> Figure:
    """Draw a run's first cycles as a timing diagram, above its registers and its error."""
    run = _replayed(result, row, result.until_ps)
    chosen, span_ps = _chosen(run, neurons), _span_ps(run)
    # Evenly spaced samples would show a fast oscillation as a slow one.
    places = (np.arange(_SAMPLES) + np.random.default_rng(0).random(_SAMPLES)) / _SAMPLES
    times_ps = np.unique(np.r_[0, places * span_ps, span_ps].astype(np.int64))
    states = run.sample(times_ps)
    values = drawable(states[0])
    lanes = _lanes(run.circuit, chosen, values)
    opening_ps = min(span_ps, _opening_ps(run.circuit))

    pes = shown_pes(run)
    figure = figure or new_figure(6.5, 5.2 + (0.8 + 0.2 * pes) * bool(pes))
    heights = [0.3 + 0.24 * len(lanes), 1.35, 0.8]
    heights = [0.18 * pes, *heights] if pes else heights
    *turns, diagram, registers, error = figure.subplots(len(heights), height_ratios=heights)
    if pes:
        draw_turns(turns[0], run)
    _draw_diagram(diagram, _replayed(run, 0, opening_ps), lanes)

    unit_ps, unit = time_axis(span_ps)
    times = times_ps / unit_ps
    steps: dict[str, Any] = {"drawstyle": "steps-post"}
    for neuron in _evenly(np.setdiff1d(chosen, lanes), _CURVES):
        registers.plot(times, values[:, neuron], color=_FAINT, linewidth=0.6, **steps)
    for neuron, colour in zip(lanes, COLOURS, strict=False):
        registers.plot(times, values[:, neuron], color=colour, **steps)
        target = drawable(run.reference[0, neuron])
        registers.plot(times[-1], target, "<", color=colour, markersize=4, clip_on=False)
    errors = drawable(run.error_of(states)[0])
    error.plot(times, errors, color=ink(), **steps)
    if (errors > 0).any():
        error.set_yscale("log", nonpositive="mask")
        error.tick_params(which="minor", labelleft=False)
    registers.sharex(error)
    registers.tick_params(labelbottom=False)
    registers.set_ylabel("register")
    error.set(xlim=(0, times[-1]), xlabel=f"time ({unit})", ylabel="rms error")
    settled_ps = run.stimuli.times_ps[0] + run.settling_times_ps[0]
    for axes in (registers, error):
        axes.axvspan(0, opening_ps / unit_ps, color=GREY, alpha=0.12, linewidth=0, zorder=0)
        for time_ps in settled_ps[settled_ps < 0.9 * span_ps]:
            axes.axvline(time_ps / unit_ps, color=GREY, linestyle=":", linewidth=1)
    registers.set_title(_ending(run), loc="left")
    registers.set_title("◀ ideal", loc="right", fontsize="small", color=GREY)
    figure.align_ylabels([registers, error])
    whole = figure.figure
    assert isinstance(whole, Figure)
    return whole


def _lanes(circuit: Circuit, chosen: Ints, values: Floats) -> Ints:
    """A few of the neurons that move most, from the earliest clock to the latest."""
    own = np.nan_to_num(values[:, chosen])
    busiest = np.argsort(-np.ptp(own, axis=0), kind="stable")[: max(_LANES, len(chosen) // 2)]
    phase_ps = np.concatenate([layer.timing.phase_ps for layer in circuit])
    # On one clock edge, they are spread over the final values instead.
    lanes = chosen[
        _evenly(busiest[np.lexsort((own[-1, busiest], phase_ps[chosen[busiest]]))], _LANES)
    ]
    return lanes[np.lexsort((lanes, phase_ps[lanes]))]


def _ending(run: Result) -> str:
    outcome = str(run.outcome[0]).replace("_", " ").capitalize()
    if run.outcome[0] == "settled":
        unit_ps, unit = time_axis(run.settling_time_ps[0])
        time = run.settling_time_ps[0] / unit_ps
        outcome = f"Settles to ±{run.settling_band[0, -1]:.2g} in {time:.4g} {unit}"
    elif run.outcome[0] == "timeout" and run.netlist.spec.max_steps:
        outcome = f"Stopped after {run.end_ps[0] // run.circuit.cycle_ps:,} steps"
    return outcome + " (underdetermined)" * bool(run.underdetermined[0])


def _draw_diagram(axes: Axes, opening: Result, lanes: Ints) -> None:
    """A bus for each register, below a mark for each firing that trails its latency."""
    circuit, end_ps = opening.circuit, int(opening.end_ps[0])
    unit_ps, unit = time_axis(end_ps)
    names = [circuit.names[neuron] for neuron in lanes]
    trace = opening.trace(names, firings=True)
    for lane, (neuron, colour) in enumerate(zip(lanes, COLOURS, strict=False)):
        own, layer = trace[trace.neuron == neuron], circuit.layers[circuit.layer_of[neuron]]
        fired = own.time_ps[np.isnan(own.value)] / unit_ps
        latency = layer.timing.latency_ps[neuron - layer.start] / unit_ps
        axes.hlines(np.full(len(fired), lane - 0.4), fired, fired + latency, colour, linewidth=0.9)
        axes.plot(fired, np.full(len(fired), lane - 0.4), "v", color=colour, markersize=3.5)
        changes = own[~np.isnan(own.value)]
        edges = np.r_[0, changes.time_ps, end_ps] / unit_ps
        _draw_bus(axes, lane, edges, np.r_[circuit.initial[neuron], changes.value], colour)
    axes.set_yticks(range(len(lanes)), map(as_text, names))
    for label, colour in zip(axes.get_yticklabels(), COLOURS, strict=False):
        label.set_color(colour)
    axes.set(xlim=(0, end_ps / unit_ps), ylim=(len(lanes) - 0.55, -0.65))
    axes.locator_params("x", nbins=int(1.4 * axes.bbox.width / axes.figure.dpi) + 1)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda time, _: f"{time:g} {unit}"))
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.set_axisbelow(True)
    axes.grid(axis="x", color=_FAINT, linewidth=0.6)
    axes.set_title("The first cycles", loc="left")
    axes.set_title("▼ fires", loc="right", fontsize="small", color=GREY)


def _draw_bus(axes: Axes, lane: int, edges: Floats, values: Floats, colour: str) -> None:
    """A cell for each value, with as many of its digits as there is room for."""
    characters = _CHARACTERS_PER_IN * axes.bbox.width / axes.figure.dpi
    cells, heights = [], lane + 0.27 * np.array([0, -1, -1, 0, 1, 1])
    for start, stop, value in zip(edges[:-1], edges[1:], values, strict=True):
        slope = min(0.007 * edges[-1], (stop - start) / 2)
        corners = [start, start + slope, stop - slope, stop, stop - slope, start + slope]
        cells.append(np.c_[corners, heights])
        texts = (f"{value + 0.0:.{digits}g}".replace("-", "−") for digits in (4, 3, 2))
        room = characters * (stop - start) / edges[-1]
        if text := next((text for text in texts if len(text) + 1 < room), ""):
            axes.text((start + stop) / 2, lane, text, ha="center", va="center_baseline", size=7)
    shapes = PolyCollection(cells, facecolors=[(colour, 0.13)], edgecolors=colour, linewidths=0.8)
    axes.add_collection(shapes)


@styled
def raster(result: Result, *, neurons: str | list[str] | None = None, row: int = 0) -> Figure:
    """Draw a tick for each firing, and colour each change of a register by its size."""
    run = _replayed(result, row, result.until_ps)
    circuit, chosen = run.circuit, _chosen(run, neurons)
    span_ps = _span_ps(run)
    if run.until_ps is None:
        span_ps = min(span_ps, circuit.start_ps + _RASTER_CYCLES * circuit.cycle_ps)
    # With more marks than pixels nothing would show, so a long run is cut short.
    cycles = max(_RASTER_EVENTS // len(chosen), 4)
    span_ps = min(span_ps, circuit.start_ps + cycles * circuit.cycle_ps)
    trace = _replayed(run, 0, span_ps).trace([circuit.names[n] for n in chosen], firings=True)
    unit_ps, unit = time_axis(span_ps)
    figure = new_figure(6.5, 4.2)
    axes = figure.subplots()

    def ticks(events: Trace, height: float, **look: Any) -> LineCollection:
        places = np.c_[events.time_ps / unit_ps, np.searchsorted(chosen, events.neuron)]
        half = np.array([0, max(height, len(chosen) / 400) / 2])
        marks = LineCollection(list(np.stack([places - half, places + half], axis=1)), **look)
        marks.set_rasterized(len(events) > 5000)
        axes.add_collection(marks)
        return marks

    ticks(trace[np.isnan(trace.value)], 0.5, colors="#aaaaaa", linewidths=0.7)
    changes, sizes = _change_sizes(trace, circuit.initial)
    if len(changes):
        scale = LogNorm(max(sizes.min(), 1e-6 * sizes.max()) / 1.01, sizes.max())
        colours = colormaps["viridis_r"]
        marks = ticks(changes, 0.85, array=sizes, norm=scale, cmap=colours, linewidths=1.6)
        figure.colorbar(marks, label="size of the change", pad=0.02, aspect=30)
    axes.set(xlim=(0, span_ps / unit_ps), ylim=(len(chosen) - 0.5, -0.5), xlabel=f"time ({unit})")
    rows = np.array(MaxNLocator(12, integer=True).tick_values(0, len(chosen)), int)
    rows = rows[(rows >= 0) & (rows < len(chosen))]
    axes.set_yticks(rows, [as_text(circuit.names[neuron]) for neuron in chosen[rows]])
    keys = [Line2D([], [], color=c, marker="|", linestyle="") for c in ("#aaaaaa", "#31688e")]
    axes.legend(
        keys, ["fires", "changes"], loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderpad=0
    )
    axes.set_title(as_text(run.netlist.name), loc="left")
    return figure


def _change_sizes(trace: Trace, initial: Floats) -> tuple[Trace, Floats]:
    changes = trace[~np.isnan(drawable(trace.value))]
    changes = changes[np.argsort(changes.neuron, kind="stable")]
    is_first = np.diff(changes.neuron, prepend=-1) != 0
    before = np.where(is_first, initial[changes.neuron], np.roll(changes.value, 1))
    return changes, np.abs(changes.value - before)
