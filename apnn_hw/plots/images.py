"""Patterns as pictures: what was clamped, what was recalled, and what should have been."""

import matplotlib as mpl
import numpy as np
from matplotlib.figure import FigureBase

from apnn_hw.arrays import Floats
from apnn_hw.engines import Result
from apnn_hw.errors import InputError
from apnn_hw.netlist.mapping import column_map
from apnn_hw.plots.request import Request
from apnn_hw.plots.style import as_text, asked_width_in, new_figure, styled
from apnn_hw.studies.measures.scoring import predicted_classes

__all__ = ["draw_images", "images"]

_OPEN_COLOUR = "#bcdcf0"
_NARROWEST_IN = 0.6
"""A picture needs this width for the figure that is written below it."""


def draw_images(request: Request) -> FigureBase:
    fitting = int((asked_width_in() or 40) / _NARROWEST_IN) - 1
    return images(request.result, first_row=request.row, count=min(max(fitting, 1), 8))


@styled
def images(
    result: Result, figure: FigureBase | None = None, *, first_row: int = 0, count: int = 8
) -> FigureBase:
    """Draw up to `count` runs, into `figure` if one is given. Open switches are pale blue."""
    mapping = column_map(result.netlist)
    if not mapping.image:
        raise InputError(
            "the netlist does not say how its neurons form a picture; "
            "set mapping.image to [height, width]"
        )
    if not 0 <= first_row < len(result):
        raise InputError(f"there is no such run; use a row from 0 to {len(result) - 1}")
    runs = np.arange(len(result))[first_row : first_row + count]
    visible = result.circuit.visible
    rows = {"clamped": result.clamps}
    if result.free[runs][:, visible][:, mapping.data].any():
        known = not np.isnan(result.stored[runs]).any()
        rows["recalled"] = result.states
        rows |= {"stored": result.stored} if known else {"ideal": result.reference}
    pictures = {name: mapping.pictures(states[runs][:, visible]) for name, states in rows.items()}
    bounding = np.array([each for name, each in pictures.items() if name != "recalled"])
    finite = bounding[np.isfinite(bounding)]
    low, high = (finite.min(), finite.max()) if finite.size else (0.0, 1.0)

    if figure is None:
        height_in = 0.8 * len(rows) * np.clip(mapping.image[0] / mapping.image[1], 0.5, 2)
        figure = new_figure(0.8 * len(runs) + 0.6, height_in + 0.6)
    grid = figure.subplots(len(rows), len(runs), squeeze=False)
    for line, (name, each) in zip(grid, pictures.items(), strict=True):
        line[0].set_ylabel(name)
        for axes, picture in zip(line, each, strict=True):
            axes.imshow(_colours((picture - low) / (high - low or 1)), interpolation="nearest")
            axes.set(xticks=[], yticks=[])
            axes.spines[:].set_visible(False)
    classes = predicted_classes(result) if mapping.classes else None
    errors = result.recall_error if "stored" in rows else result.rms_error
    for top, bottom, run in zip(grid[0], grid[-1], runs, strict=True):
        top.set_title(f"run {result.stimuli.numbers[run]}", fontsize="small")
        note = f"{errors[run]:.2g}" if classes is None else as_text(str(classes[run]))
        bottom.set_xlabel(note, fontsize="small")
    figure.supxlabel("class" if classes else "rms error", fontsize="medium")
    return figure


def _colours(picture: Floats) -> Floats:
    """Red, green and blue, for grey or coloured pixels from 0 to 1."""
    channels = np.broadcast_to(np.atleast_3d(picture), (*picture.shape[:2], 3))
    missing = np.isnan(channels).any(axis=2, keepdims=True)
    return np.where(missing, mpl.colors.to_rgb(_OPEN_COLOUR), np.clip(channels, 0, 1))
