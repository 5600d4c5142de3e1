"""The look that all figures share. Nothing here touches pyplot or Matplotlib's global settings."""

import warnings
from collections.abc import Callable
from functools import wraps
from os import PathLike
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import matplotlib as mpl
from cycler import cycler
from matplotlib.figure import Figure

from apnn_hw.errors import InputError
from apnn_hw.files import replacing

__all__ = [
    "COLOURS",
    "GREY",
    "as_text",
    "figure_format",
    "new_figure",
    "save_figure",
    "styled",
    "time_axis",
]

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
"""Okabe and Ito's palette, which colour-blind readers can tell apart."""
GREY = "#777777"

_STYLE: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "font.size": 9,
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "pdf.fonttype": 42,
    "savefig.dpi": 150,
    "svg.hashsalt": "apnn_hw",
}
_FORMATS = ("png", "svg", "pdf")
P = ParamSpec("P")
T = TypeVar("T")


def styled(draw: Callable[P, T]) -> Callable[P, T]:
    """Run a function that draws under the shared style."""

    @wraps(draw)
    def in_style(*args: P.args, **kwargs: P.kwargs) -> T:
        with mpl.rc_context(_STYLE), warnings.catch_warnings():
            # A name in a script that the font lacks is drawn as boxes, which says as much.
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not supp")
            return draw(*args, **kwargs)

    return in_style


def new_figure(width_in: float = 6.5, height_in: float = 4.0) -> Figure:
    return Figure(figsize=(width_in, height_in), layout="constrained")


def as_text(name: str) -> str:
    """A user's name for a label, in which a $ would otherwise start mathematics."""
    return name.replace("$", r"\$")


def time_axis(longest_ps: float) -> tuple[float, str]:
    """The picoseconds in a fitting unit for an axis, and that unit's name."""
    units = ((1e12, "s"), (1e9, "ms"), (1e6, "µs"), (1e3, "ns"))
    return next((unit for unit in units if longest_ps >= 2 * unit[0]), (1.0, "ps"))


def figure_format(path: Path) -> str:
    format = path.suffix.lower().removeprefix(".")
    if format not in _FORMATS:
        raise InputError(f"{path}: a figure cannot be saved in this form; use .png, .svg or .pdf")
    return format


@styled
def save_figure(figure: Figure, path: str | PathLike[str]) -> None:
    """Write a figure as PNG, SVG or PDF."""
    format = figure_format(Path(path))
    with replacing(Path(path), "wb") as file:
        figure.savefig(file, format=format)
