"""The look that all figures share. It gives way to each setting that the user has changed."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from os import PathLike
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

import matplotlib as mpl
from cycler import cycler
from matplotlib.figure import Figure
from matplotlib.text import Text

from apnn_hw.errors import InputError, require_number
from apnn_hw.files import replacing
from apnn_hw.files.writing import require_suffix
from apnn_hw.plots.canvas import COLUMN_IN, Canvas, Inset

__all__ = [
    "COLOURS",
    "GREY",
    "ON_FILL",
    "as_text",
    "asked_width_in",
    "drawn_on",
    "figure_format",
    "ink",
    "new_figure",
    "paper",
    "save_figure",
    "styled",
    "time_axis",
]

_PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
"""Okabe and Ito's palette, which colour-blind readers can tell apart."""
GREY = "#777777"
ON_FILL = "#222222"
"""For marks on the package's own pale fills, which stay pale in a dark style."""

_STYLE: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=_PALETTE),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": "medium",
    "figure.titlesize": "large",
    "font.size": 9,
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "pdf.fonttype": 42,
    "savefig.dpi": 150,
    "svg.hashsalt": "apnn_hw",
}
_COLUMN_SHAPE = 0.75
_PLACE: ContextVar[tuple[Inset | None, float | None]] = ContextVar("place", default=(None, None))
P = ParamSpec("P")
T = TypeVar("T")


def _is_users(key: Any) -> bool:
    return bool(mpl.rcParams[key] != mpl.rcParamsDefault[key])


class _Colours(Sequence[Any]):
    """Seven colours, from the user's cycle if there is one."""

    def __len__(self) -> int:
        return len(_PALETTE)

    def __getitem__(self, index: Any) -> Any:
        own = _is_users("axes.prop_cycle") and mpl.rcParams["axes.prop_cycle"].by_key().get("color")
        return (tuple(own or _PALETTE) * len(self))[: len(self)][index]


COLOURS = _Colours()


def ink() -> Any:
    """Black, unless the user's style is dark."""
    return mpl.rcParams["text.color"]


def paper() -> Any:
    return mpl.rcParams["axes.facecolor"]


def styled(draw: Callable[P, T]) -> Callable[P, T]:
    """Run a function that draws under the shared style."""

    @wraps(draw)
    def in_style(*args: P.args, **kwargs: P.kwargs) -> T:
        ours = {key: value for key, value in _STYLE.items() if not _is_users(key)}
        with mpl.rc_context({} if _PLACE.get()[0] else ours), warnings.catch_warnings():
            # A name in a script that the font lacks is drawn as boxes, which says as much.
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not supp")
            return draw(*args, **kwargs)

    return in_style


@contextmanager
def _placed(ax: Any, width_in: float | None) -> Iterator[None]:
    if width_in is not None:
        require_number("width_in", width_in, 2, 40)
        if ax is not None:
            raise InputError("axes have their own width; give ax or width_in, not both")
    token = _PLACE.set((None if ax is None else Inset(ax), width_in))
    try:
        yield
    finally:
        _PLACE.reset(token)


def drawn_on(ax: Any, width_in: float | None, draw: Callable[..., Any], *subject: Any) -> Figure:
    """Call a drawing, whose `new_figure` then gives the user's axes or a figure of this width."""
    with _placed(ax, width_in):
        figure: Figure = draw(*subject).figure
    if getattr(figure, "is_column", False):
        for axes in figure.axes:
            titles = {axes.get_title("left"), axes.get_title(), axes.get_xlabel()}
            for text in axes.findobj(Text):
                text.set_wrap(text.get_text() in titles)
    return figure


def asked_width_in() -> float | None:
    """The width that the user wants a figure to have, by `width_in` or in their style."""
    asked_in = _PLACE.get()[1]
    if asked_in is None and _is_users("figure.figsize"):
        return float(mpl.rcParams["figure.figsize"][0])
    return asked_in


def new_figure(width_in: float = 6.5, height_in: float = 4.0) -> Figure:
    """A figure of this size, unless the user has asked for another width or given axes."""
    if inset := _PLACE.get()[0]:
        return cast(Figure, inset)
    asked_in = asked_width_in()
    is_column = asked_in is not None and asked_in < min(width_in, COLUMN_IN)
    # Text keeps its size, so a narrower figure needs nearly the same height.
    scale = 1 if asked_in is None else max(asked_in / width_in, _COLUMN_SHAPE)
    figure = Canvas((asked_in or width_in, height_in * scale), layout="constrained")
    figure.is_column = is_column
    return figure


def as_text(name: str) -> str:
    """A user's name for a label, in which a $ would otherwise start mathematics."""
    return name.replace("$", r"\$")


def time_axis(longest_ps: float) -> tuple[float, str]:
    """The picoseconds in a fitting unit for an axis, and that unit's name."""
    units = ((1e12, "s"), (1e9, "ms"), (1e6, "µs"), (1e3, "ns"))
    return next((unit for unit in units if longest_ps >= 2 * unit[0]), (1.0, "ps"))


def figure_format(path: Path) -> str:
    return require_suffix(path, "figure").removeprefix(".")


@styled
def save_figure(figure: Figure, path: str | PathLike[str]) -> None:
    """Write a figure as PNG, SVG or PDF."""
    format = figure_format(Path(path))
    with replacing(Path(path), "wb") as file:
        figure.savefig(file, format=format)
