"""Error against word length, and the map of the widths that pass."""

from collections.abc import Iterable, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from apnn_hw.plots.request import Request
from apnn_hw.plots.style import GREY, ON_FILL, as_text, new_figure, paper, styled
from apnn_hw.studies.measures.total_error import Errors, Workload
from apnn_hw.studies.precision.pass_map import FEWEST_BITS, Designs, PassMap, Requirement, pass_map
from apnn_hw.studies.precision.search import state_curves, weight_curves

__all__ = ["draw_bits", "draw_pass_map", "error_curves", "pass_map_figure"]

_WIDTHS = range(FEWEST_BITS, 17)
_CELLS = {"fails": "#E8E8E8", "island: passes, not safe": "#E69F00", "safe": "#56B4E9"}
_ROUND_OFF = 1e-12
_OFF_SCALE = {"unstable": ("x", 1.02), "no error": ("v", 0.02)}


def error_curves(
    axes: Axes, curves: Iterable[tuple[str, Sequence[int], Sequence[Errors]]], limit: float
) -> None:
    """Total error on a log scale. Points that it cannot hold are in rows above and below it."""
    across, rows = axes.get_xaxis_transform(), dict.fromkeys(_OFF_SCALE, 0)
    for label, sizes, errors in curves:
        x, totals = np.array(sizes), np.array([each.total_error for each in errors])
        unstable, exact = np.isinf(totals), totals < _ROUND_OFF
        (line,) = axes.plot(x, np.where(unstable | exact, np.nan, totals), "o-", ms=3, label=label)
        for (name, (marker, edge)), off in zip(_OFF_SCALE.items(), (unstable, exact), strict=True):
            if off.any():
                heights, rows[name] = np.full(off.sum(), edge + 0.035 * rows[name]), rows[name] + 1
                axes.plot(
                    x[off],
                    heights,
                    marker,
                    ms=5,
                    c=line.get_color(),
                    transform=across,
                    clip_on=False,
                )
    for name, (marker, _) in _OFF_SCALE.items():
        if rows[name]:
            axes.plot([], [], marker, ms=5, color=GREY, label=name)
    if limit > 0:
        axes.axhline(limit, color=GREY, linestyle="--", linewidth=0.8, label=f"limit, {limit:g}")
    axes.set_yscale("log")


@styled
def draw_bits(request: Request) -> Figure:
    """Recall error against the weights' width and the states', for each way to round them."""
    netlist, workload = request.netlist, Workload.of(request.netlist, request.stimuli)
    figure = new_figure(8, 4)
    panels = figure.subplots(1, 2, sharey=True)
    labels = ("weight bits, with float states", "state bits, with 24-bit weights")
    for axes, curves, label in zip(panels, (weight_curves, state_curves), labels, strict=True):
        each = ((name, _WIDTHS, errors) for name, errors in curves(netlist, workload, _WIDTHS))
        error_curves(axes, each, request.max_error)
        axes.set(xlabel=label, xticks=_WIDTHS[::2])
        axes.legend(loc=(0.02, 0.06), ncols=2, columnspacing=1, fontsize="x-small")
    panels[0].set_ylabel("rms recall error")
    figure.suptitle(as_text(netlist.name))
    return figure


def draw_pass_map(request: Request) -> Figure:
    """Which widths keep the recall error within the limit."""
    workload = Workload.of(request.netlist, request.stimuli)
    designs = Designs(request.netlist, workload, compensated=False)
    found = pass_map(designs, Requirement(workload, request.max_error))
    return pass_map_figure(found, request.netlist.name)


@styled
def pass_map_figure(found: PassMap, name: str) -> Figure:
    figure = new_figure(6.6, 4)
    axes, bits = figure.subplots(), np.array(found.bits)
    edges, colours = np.r_[bits, bits[-1] + 1] - 0.5, ListedColormap(list(_CELLS.values()))
    cells = found.passes.astype(int) + found.safe
    axes.pcolormesh(edges, edges, cells, cmap=colours, vmin=0, vmax=2, edgecolors=paper(), lw=0.5)
    weights, states = np.nonzero(~found.stable)
    handles: list[Patch | Line2D] = [Patch(color=c, label=k) for k, c in reversed(_CELLS.items())]
    handles += axes.plot(bits[states], bits[weights], "x", c=GREY, ms=4, label="unstable")
    if found.best:
        label = "smallest safe: {} × {}".format(*found.best)
        handles += axes.plot(*found.best[::-1], "*", c=ON_FILL, mec="white", ms=11, label=label)
    axes.set(xlabel="state bits", ylabel="weight bits", xticks=bits[::2], yticks=bits[::2])
    axes.set(aspect="equal", title=f"{as_text(name)}: widths that meet {found.requirement}")
    figure.legend(handles=handles, loc="outside right center")
    return figure
