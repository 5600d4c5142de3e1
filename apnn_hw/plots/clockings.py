"""Clockings compared: error against time, settling times, and where delay makes a loop unstable."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import SymLogNorm
from matplotlib.figure import Figure

from apnn_hw.arrays import Bools, Floats
from apnn_hw.engines import Result, simulate
from apnn_hw.plots.request import Request
from apnn_hw.plots.style import COLOURS, ON_FILL, as_text, ink, new_figure, styled, time_axis
from apnn_hw.plots.timing import drawable
from apnn_hw.studies.timing.clamping import clamping_of
from apnn_hw.studies.timing.clockings import (
    compare_clockings,
    has_settled,
    relaxable_layers,
    stability_map,
)

__all__ = ["draw_clockings", "draw_settling", "draw_stability", "errors_in_time", "settling_shares"]

_DASHES = ("-", "-", "-", (0, (3, 2)), (0, (1, 1.5)))
"""Some styles often coincide, so the later ones are broken."""
_SAMPLES = 240
_MOST_SAMPLED_VALUES = 10_000_000
_FINE_MAP_LINKS, _FINE_MAP_MASKS = 200_000, 32


def _compared(request: Request) -> dict[str, Result]:
    styles = compare_clockings(request.netlist, request.stimuli, request.until)
    return styles | {"as written": request.result}


def _look(index: int) -> dict[str, Any]:
    colours = (*COLOURS[:3], COLOURS[4], ink())
    return {"color": colours[index % len(colours)], "linestyle": _DASHES[index % len(_DASHES)]}


@styled
def draw_clockings(request: Request) -> Figure:
    figure = new_figure()
    axes = figure.subplots()
    errors_in_time(axes, _compared(request))
    axes.set_title(as_text(request.netlist.name), loc="left")
    figure.legend(loc="outside lower center", ncols=3)
    return figure


@styled
def draw_settling(request: Request) -> Figure:
    figure = new_figure()
    axes = figure.subplots()
    settling_shares(axes, _compared(request))
    axes.set_title(f"{as_text(request.netlist.name)}: {len(request.result):,} runs", loc="left")
    figure.legend(loc="outside lower center", ncols=3)
    return figure


def errors_in_time(axes: Axes, results: Mapping[str, Result]) -> None:
    """The rms error of each result's first runs, as many as can be sampled, on log axes."""
    first_ps = min(result.circuit.cycle_ps for result in results.values()) / 2
    unit_ps, unit = time_axis(20 * first_ps)
    for index, (name, result) in enumerate(results.items()):
        runs = max(_MOST_SAMPLED_VALUES // (_SAMPLES * result.circuit.size), 1)
        if len(result) > runs:
            result = simulate(
                result.netlist, result.stimuli[:runs], until=f"{result.end_ps.max()}ps"
            )
        last_ps = max(result.end_ps.max(), 4 * first_ps)
        times_ps = np.unique(np.geomspace(max(first_ps, 1), last_ps, _SAMPLES).astype(np.int64))
        errors = np.sqrt(np.mean(drawable(result.error_of(result.sample(times_ps))) ** 2, axis=0))
        axes.plot(times_ps / unit_ps, errors, drawstyle="steps-post", label=name, **_look(index))
    if axes.dataLim.ymax > 0:
        axes.set_yscale("log", nonpositive="mask")
    axes.set(xscale="log", xlabel=f"time ({unit})", ylabel="rms error")


def settling_shares(axes: Axes, results: Mapping[str, Result]) -> None:
    """The cumulative distribution of settling times. Runs that never settle keep it below 100%."""
    first_ps = min(result.circuit.cycle_ps for result in results.values()) / 2
    unit_ps, unit = time_axis(20 * first_ps)
    times = {
        name: np.sort(np.maximum(result.settling_time_ps[has_settled(result)], first_ps)) / unit_ps
        for name, result in results.items()
    }
    every = np.concatenate(list(times.values()))
    low, high = (every.min() / 1.5, every.max() * 1.5) if len(every) else (1, 100)
    for index, (name, own) in enumerate(times.items()):
        shares = 100 * np.r_[0 : len(own) + 1, len(own)] / len(results[name])
        axes.plot(np.r_[low, own, high], shares, drawstyle="steps-post", label=name, **_look(index))
    axes.set(xscale="log", xlim=(low, high), ylim=(-2, 102))
    axes.set(xlabel=f"settling time ({unit})", ylabel="runs settled (%)")


@styled
def draw_stability(request: Request) -> Figure:
    netlist, stimuli = request.netlist, request.stimuli
    masks = len(clamping_of(netlist, stimuli).rows)
    is_fine = netlist.circuit.links <= _FINE_MAP_LINKS and masks <= _FINE_MAP_MASKS
    delays = list(range(9)) if is_fine else [0, 1, 2, 4, 8]
    # A slow loop bears a θ far above 2, so the map reaches to where even fresh links fail.
    top = 2.2
    while top < 1e6 and stability_map(netlist, [top], [0], stimuli)[0, 0] < 1:
        top *= 2
    rows = 22 if is_fine else 8
    thetas = (np.arange(rows) + 0.5) * top / rows
    growths = stability_map(netlist, thetas.tolist(), delays, stimuli)

    figure = new_figure(5.5, 4.0)
    axes = figure.subplots()
    x, y = np.arange(-0.5, len(delays), dtype=np.float64), np.linspace(0, top, rows + 1)
    scale = SymLogNorm(0.01, vmin=-0.5, vmax=0.5)
    colours = colormaps["RdBu_r"].with_extremes(bad="#bbbbbb")
    cells = axes.pcolormesh(x, y, growths - 1, norm=scale, cmap=colours)
    _outline(axes, x, y, growths < 1)
    bar = figure.colorbar(cells, label="growth of an error in each period", extend="both")
    marks = [0.5, 0.9, 0.99, 1, 1.01, 1.1, 1.5]
    bar.set_ticks([mark - 1 for mark in marks], labels=[f"{mark:g}" for mark in marks])
    bar.minorticks_off()
    for theta in {netlist.circuit[name].relaxation for name in relaxable_layers(netlist)}:
        axes.axhline(theta, color=ON_FILL, linestyle=":", linewidth=1)
    axes.set_xticks(range(len(delays)), map(str, delays))
    axes.set(xlabel="delay between neurons (periods)", ylabel="relaxation θ", ylim=(0, top))
    key = "blue converges" + ", grey is unknown" * bool(np.isnan(growths).any())
    axes.set_title(f"{as_text(netlist.name)}: {key}; θ as written is dotted", loc="left")
    return figure


def _outline(axes: Axes, x: Floats, y: Floats, inside: Bools) -> None:
    """Draw the edges between the cells that are inside and those that are not."""
    rows, columns = np.nonzero(inside[1:] != inside[:-1])
    axes.hlines(y[rows + 1], x[columns], x[columns + 1], ON_FILL, capstyle="projecting")
    rows, columns = np.nonzero(inside[:, 1:] != inside[:, :-1])
    axes.vlines(x[columns + 1], y[rows], y[rows + 1], ON_FILL, capstyle="projecting")
