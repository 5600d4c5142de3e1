"""The figures of an exploration: its front, the steps from the baseline, and the error budget."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogFormatterSciNotation, LogLocator, NullFormatter

from apnn_hw.plots.style import COLOURS, GREY, drawn_on, ink, new_figure, paper, styled
from apnn_hw.studies.explore import Exploration
from apnn_hw.studies.explore.goal import OBJECTIVES
from apnn_hw.studies.explore.rows import Row

__all__ = ["error_bars", "factor", "plot_front", "saving", "step_bars"]

_AXES = {
    "energy_pj": ("energy per recall (pJ)", 1.0),
    "area_um2": ("area (mm²)", 1e-6),
    "done_ps": ("time for a recall (ns)", 1e-3),
    "total_error_bound": ("total error, with its margin", 1.0),
    "search_accuracy": ("accuracy on the rows that steered the search", 1.0),
    "luts": ("LUTs", 1.0),
}
_RIVAL_MARKERS = "sD^"
_LONG_NUMBER = 1e7
_NEGLIGIBLE = 1e-6


def factor(gain: float) -> str:
    """A ratio as text.

    >>> factor(1794.8), factor(2.035)
    ('1,795×', '2.04×')
    """
    return f"{gain:,.0f}×" if gain >= 100 else f"{gain:.3g}×"


def saving(gain: float) -> str:
    """A gain in words.

    >>> saving(4), saving(0.8)
    ('4× less', '1.25× more')
    """
    return f"{factor(gain)} less" if gain >= 1 else f"{factor(1 / gain)} more"


def _values(rows: list[Row], key: str) -> Any:
    return (
        np.array([row.get(key, np.nan) if "energy_pj" in row else np.nan for row in rows], float)
        * _AXES[key][1]
    )


def _log_axis(axis: Any) -> None:
    """With plain numbers, or powers of ten if any would be long; and enough on a short range."""
    low, high = axis.get_view_interval()
    subs = (1, 2, 5) if high < 30 * low else (1, 3) if high < 300 * low else (1,)
    axis.set_major_locator(LogLocator(subs=subs, numticks=8))
    are_long = high >= _LONG_NUMBER or low < 1 / _LONG_NUMBER
    axis.set_major_formatter(
        LogFormatterSciNotation(minor_thresholds=(np.inf, np.inf))
        if are_long
        else FuncFormatter(lambda value, _: f"{value:,.6f}".rstrip("0").rstrip("."))
    )
    axis.set_minor_formatter(NullFormatter())


def _scatter(axes: Axes, found: Exploration, x: str, y: str) -> None:
    met, missed = ([r for r in found.trials if r["status"] == s] for s in ("met", "missed"))
    # A design on assumed devices cannot be chosen, so it must not look like one that could.
    assumed = [row for row in met if found.rivals and row.pe == "analog"]
    met = [row for row in met if not (found.rivals and row.pe == "analog")]
    dot = {"s": 7, "alpha": 0.6, "linewidths": 0}
    groups: list[tuple[str, list[Row], dict[str, Any]]] = [
        ("misses a limit", missed, {"marker": "x", "color": "#c4c4c4", "s": 8, "linewidths": 0.6}),
        ("meets the limits", met, {"color": COLOURS[5], **dot}),
        ("_assumed", assumed, {"color": COLOURS[2], **dot}),
        ("front", found.front, {"color": COLOURS[0], "s": 18}),
        ("chosen", [found.best], {"marker": "*", "color": COLOURS[1], "s": 130}),
        ("baseline", [found.baseline], {"marker": "P", "color": ink(), "s": 45}),
    ]
    for (name, row), marker in zip(found.rivals.items(), _RIVAL_MARKERS, strict=False):
        groups.append((name, [row], {"marker": marker, "color": COLOURS[2], "s": 28}))
    for name, rows, style in groups:
        axes.scatter(_values(rows, x), _values(rows, y), label=name, **style)
    axes.set(xlabel=_AXES[x][0], ylabel=_AXES[y][0], yscale="log")
    _log_axis(axes.yaxis)


def plot_front(found: Exploration, *, ax: Any = None, width_in: float | None = None) -> Figure:
    """Every simulated design: energy against error or accuracy, and latency against area.

    `ax` and `width_in` are as in `plot`.
    """
    return drawn_on(ax, width_in, _draw_front, found)


@styled
def _draw_front(found: Exploration) -> Figure:
    figure, goal = new_figure(9.0, 3.9), found.goal
    left, right = figure.subplots(1, 2)
    limit: dict[str, Any] = {"color": GREY, "linestyle": ":", "linewidth": 1}
    if goal.max_error is not None:
        _scatter(left, found, "total_error_bound", "energy_pj")
        left.axvline(goal.max_error, label="limit", **limit)
        least = np.nanmin(
            _values([*found.trials, *found.front, found.baseline], "total_error_bound")
        )
        most = max(1.3 * goal.max_error, 1.05 * found.baseline.get("total_error_bound", 0))
        left.set_xlim(least - 0.05 * (most - least), most)
    elif goal.min_accuracy is not None:
        _scatter(left, found, "search_accuracy", "energy_pj")
        left.axvline(goal.min_accuracy, label="limit", **limit)
        allowed = max(1 - goal.min_accuracy, 0.02)
        left.set_xlim(goal.min_accuracy - allowed, 1 + 0.05 * allowed)
    left.locator_params(axis="x", nbins=5)
    size = "luts" if goal.technology.is_fpga else "area_um2"
    _scatter(right, found, size, "done_ps")
    right.set_xscale("log")
    if most := goal.budgets.get(size, 0):
        right.axvline(most * _AXES[size][1], **limit)
    if goal.max_latency_ps:
        right.axhline(goal.max_latency_ps * _AXES["done_ps"][1], **limit)
    _log_axis(right.xaxis)
    figure.legend(*left.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


def _bars(values: Mapping[str, float], colours: list[str]) -> tuple[Figure, Axes, Any]:
    figure = new_figure(7.0, 0.8 + 0.32 * len(values))
    axes = figure.subplots()
    bars = axes.barh(list(values), list(values.values()), color=colours, height=0.6)
    axes.invert_yaxis()
    axes.tick_params(axis="y", length=0)
    return figure, axes, bars


@styled
def step_bars(found: Exploration) -> Figure:
    """The minimized cost after each step from the baseline."""
    key = OBJECTIVES[found.goal.minimize]
    label, unit = _AXES[key]
    values = {name: row[key] * unit for name, row in found.steps.items() if row.get(key)}
    figure, axes, bars = _bars(values, [GREY] + [COLOURS[0]] * (len(values) - 1))
    gains = [found.gains.get(name) for name in values]
    axes.bar_label(bars, [saving(gain) if gain else "" for gain in gains], padding=4)
    axes.set(xscale="log", xlabel=label)
    axes.set_xlim(min(values.values(), default=1) / 4, max(values.values(), default=1) * 4)
    _log_axis(axes.xaxis)
    return figure


@styled
def error_bars(parts: Mapping[str, float], total: float, limit: float | None) -> Figure:
    values = {name: part for name, part in parts.items() if part > _NEGLIGIBLE * total} | {
        "total": total
    }
    figure, axes, bars = _bars(values, [COLOURS[0]] * (len(values) - 1) + [COLOURS[1]])
    axes.bar_label(bars, fmt="{:.3g}", padding=4, bbox={"color": paper(), "pad": 0.5})
    if limit is not None:
        axes.axvline(limit, color=GREY, linestyle=":", linewidth=1, label="limit", zorder=0)
        axes.legend(loc="upper right")
    axes.set_xlim(0, 1.25 * max(*values.values(), limit or 0) or 1)
    axes.set_xlabel("rms error")
    return figure
