"""Every kind of figure that can be drawn from a netlist alone."""

from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from apnn_hw.errors import choose

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from apnn_hw.netlist import Netlist

__all__ = ["KINDS", "plot"]

KINDS = {
    "schematic": "schematic",
    "convergence": "convergence",
    "spectrum": "convergence",
    "surface": "surfaces",
    "regions": "surfaces",
    "hyperplanes": "hyperplanes",
    "images": "images",
    "timing": "timing",
    "raster": "timing",
    "clockings": "clockings",
    "settling": "clockings",
    "stability": "clockings",
    "transient": "analog",
    "yield": "analog",
    "equivalent-bits": "analog",
    "bits": "precision",
    "pass-map": "precision",
    "pruning": "pruning",
    "links": "pruning",
}
"""The module that has each kind's `draw_KIND(request)`."""


def plot(
    kind: str, netlist: "Netlist", out: str | PathLike[str] | None = None, **options: Any
) -> "Figure":
    """Draw a figure, and save it if `out` is given. `options` are the fields of a `Request`."""
    from apnn_hw.plots.request import Request
    from apnn_hw.plots.style import figure_format, save_figure

    kind = choose(kind, KINDS, "kind of plot")
    if out is not None:
        figure_format(Path(out))
    draw = getattr(import_module(f"apnn_hw.plots.{KINDS[kind]}"), f"draw_{kind.replace('-', '_')}")
    figure: Figure = draw(Request(netlist, **options))
    if out is not None:
        save_figure(figure, out)
    return figure
