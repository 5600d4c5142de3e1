"""Error against links, and the map of the links that survive."""

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

from apnn_hw.plots.precision import error_curves
from apnn_hw.plots.request import Request
from apnn_hw.plots.style import COLOURS, GREY, as_text, ink, new_figure, paper, styled
from apnn_hw.studies.measures.total_error import Workload
from apnn_hw.studies.pruning.prune import prune, pruning_curves

__all__ = ["draw_links", "draw_pruning"]

_MOST_WIRES = 5000


@styled
def draw_pruning(request: Request) -> Figure:
    """Total error against links, for each method."""
    netlist = request.netlist
    workload = Workload.of(netlist, request.stimuli, request.input_noise, netlist.spec.seed)
    figure = new_figure(7, 3.8)
    axes = figure.subplots()
    error_curves(axes, pruning_curves(netlist, workload), request.max_error)
    axes.set(xscale="log", xlabel="links in the circuit")
    # Under two decades the minor ticks get labels, and as powers of ten those run together.
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.xaxis.set_minor_formatter(LogFormatter())
    axes.set_ylabel(f"total error at noise {request.input_noise:g}")
    figure.legend(loc="outside right center")
    axes.set_title(as_text(netlist.name), loc="left")
    return figure


@styled
def draw_links(request: Request) -> Figure:
    """The links as a matrix and on the floorplan. Trained weights are first pruned to the limit."""
    netlist = request.netlist
    if netlist.trained:
        pruned = prune(netlist, request.max_error, request.input_noise, stimuli=request.stimuli)
        netlist = pruned.netlist
    circuit = netlist.circuit
    receivers, sources, weights, _ = circuit.link_table()
    strongest = np.argsort(-np.abs(weights), kind="stable")[: np.count_nonzero(weights)]
    receivers, sources, weights = receivers[strongest], sources[strongest], weights[strongest]
    figure = new_figure(8, 4.2)
    matrix, floor = figure.subplots(1, 2)

    side = np.clip(300 / circuit.size, 1.2, 8)
    signs = (("positive", weights > 0, COLOURS[0]), ("negative", weights < 0, COLOURS[1]))
    for label, chosen, colour in signs:
        points = (sources[chosen], receivers[chosen])
        matrix.plot(*points, "s", ms=side, mew=0, c=colour, label=label, rasterized=True)
    matrix.set(xlabel="source neuron", ylabel="receiving neuron")
    matrix.locator_params(integer=True)
    matrix.invert_yaxis()

    positions, drawn = circuit.positions, slice(_MOST_WIRES)
    wires = np.stack([positions[sources[drawn]], positions[receivers[drawn]]], axis=1)
    widths = 0.1 + 1.2 * np.abs(weights[drawn]) / np.abs(weights).max(initial=1e-300)
    colours = np.where(weights[drawn] > 0, COLOURS[0], COLOURS[1]).tolist()
    floor.add_collection(LineCollection(list(wires), colors=colours, linewidths=widths, alpha=0.6))
    floating, size = circuit.mask("floating"), min(60 / np.sqrt(circuit.size), 6)
    floor.plot(*positions[floating].T, "o", ms=size, mew=0, c=ink(), label="floating")
    floor.plot(*positions[~floating].T, "o", ms=size, c=GREY, mfc=paper(), mew=0.5, label="other")
    shown = f": the {_MOST_WIRES:,} strongest" * (len(weights) > _MOST_WIRES)
    floor.set(xlabel=f"floorplan{shown}", aspect="equal")
    floor.invert_yaxis()

    legend = figure.legend(loc="outside lower center", ncols=4)
    for handle in legend.get_lines():
        handle.set_markersize(5)
    figure.suptitle(f"{as_text(netlist.name)}: {len(weights):,} links")
    return figure
