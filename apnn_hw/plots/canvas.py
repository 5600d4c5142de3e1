"""What a drawing is given to draw on: a figure of its own, or a place in the user's figure."""

import io
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.figure import Figure

from apnn_hw.errors import InputError

__all__ = ["COLUMN_IN", "Canvas", "Inset"]

COLUMN_IN = 4.5
"""A figure that is asked to be narrower than this is laid out for one column of a paper."""
_MOST_STACKED = 3
_STACKED_SHAPE = 0.7
_BELOW_AXES = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "borderaxespad": 4, "ncols": 2}


class Canvas(Figure):
    """A figure that shows itself in a notebook, and rearranges itself to fit a column."""

    is_column = False

    def _repr_png_(self) -> bytes:
        self.savefig(picture := io.BytesIO(), format="png", dpi=110)
        return picture.getvalue()

    def _stacks(self, rows: int, columns: int) -> bool:
        """Whether panels that were meant to stand side by side go above one another."""
        if stacks := self.is_column and rows == 1 < columns <= _MOST_STACKED:
            self.set_figheight(self.get_figwidth() * _STACKED_SHAPE * columns)
        return stacks

    def subplots(self, nrows: int = 1, ncols: int = 1, **options: Any) -> Any:
        if options.get("squeeze", True) and self._stacks(nrows, ncols):
            nrows, ncols, options["width_ratios"] = ncols, 1, None
        return super().subplots(nrows, ncols, **options)

    def add_subplot(self, *place: Any, **options: Any) -> Any:
        if len(place) == 3 and self._stacks(*place[:2]):
            place = (place[1], 1, place[2])
        return super().add_subplot(*place, **options)

    def subplot_mosaic(self, mosaic: Any, **options: Any) -> Any:
        if self.is_column:
            counts = Counter(np.transpose(mosaic).ravel().tolist())
            names, heights = np.array(list(counts)), np.array(list(counts.values()))
            self.set_figheight(self.get_figwidth() * heights.sum() / 3.5)
            mosaic, options = names[:, None].tolist(), {"height_ratios": heights**1.5}
        return super().subplot_mosaic(mosaic, **options)

    def legend(self, *entries: Any, **options: Any) -> Any:
        if not self.is_column:
            return super().legend(*entries, **options)
        below = {"loc": "outside lower center", "ncols": 2, "fontsize": "small"}
        legend = super().legend(*entries, **options | below)
        self.set_figheight(self.get_figheight() + legend.get_window_extent().height / self.dpi)
        return legend


class Inset:
    """Stands in for a figure, and keeps what is drawn within the user's axes.

    It takes one axes for each panel, or divides the place of a single one among the panels.
    """

    def __init__(self, given: Axes | Sequence[Axes]) -> None:
        self._given = list(np.ravel(np.array(given, object)))
        if not self._given or not all(isinstance(axes, Axes) for axes in self._given):
            raise InputError("ax: give a Matplotlib Axes, or a list with one for each panel")
        self._host, self._slot = self._given[0].figure, self._given[0].get_subplotspec()
        self._grid: Any = None
        self.axes: list[Axes] = []
        self.figure: Figure = self._host.figure

    def _divided(self, rows: int, columns: int, **ratios: Any) -> Any:
        if len(self._given) > 1 or self._slot is None:
            raise InputError(
                f"ax: this figure has {rows} × {columns} panels; give one subplot to be divided"
            )
        self._grid = self._grid or self._slot.subgridspec(rows, columns, **ratios)
        return self._grid

    def subplots(self, nrows: int = 1, ncols: int = 1, **options: Any) -> Any:
        self.axes = self._given
        if len(self._given) != nrows * ncols:
            ratios = {key: options.get(key) for key in ("width_ratios", "height_ratios")}
            grid = self._divided(nrows, ncols, **ratios)
            self._given[0].set_subplotspec(grid[0])
            self.axes = self._given + [self._host.add_subplot(spec) for spec in list(grid)[1:]]
        for axes in self.axes[1:]:
            for share in filter(options.get, ("sharex", "sharey")):
                getattr(axes, share)(self.axes[0])
        panels = np.array(self.axes, object).reshape(nrows, ncols)
        return panels.squeeze()[()] if options.get("squeeze", True) else panels

    def _moved(self, make: Callable[..., Any], *place: Any, **options: Any) -> Any:
        """Make panels across the whole of the user's figure, and move them into their place."""
        made = make(*place, **options)
        for axes in made.values() if isinstance(made, dict) else [made]:
            spec = axes.get_subplotspec()
            whole, rows, columns = spec.get_gridspec(), spec.rowspan, spec.colspan
            grid = self._divided(*whole.get_geometry(), width_ratios=whole.get_width_ratios())
            axes.set_subplotspec(grid[rows.start : rows.stop, columns.start : columns.stop])
            self.axes.append(axes)
        if self._given[0] in self._host.axes:
            self._given[0].remove()
        return made

    def add_subplot(self, *place: Any, **options: Any) -> Any:
        return self._moved(self._host.add_subplot, *(place or (1, 1, 1)), **options)

    def subplot_mosaic(self, *place: Any, **options: Any) -> Any:
        return self._moved(self._host.subplot_mosaic, *place, **options)

    def legend(self, *entries: Any, **options: Any) -> Any:
        if not entries and "handles" not in options:
            found = [zip(*axes.get_legend_handles_labels(), strict=True) for axes in self.axes]
            handles = {label: handle for pairs in found for handle, label in pairs}
            entries = (list(handles.values()), list(handles))
        last = self.axes[-1]
        place: dict[str, Any] = {"loc": "best", "ncols": 1}
        # A map or a chart of bars has no empty corner, so its legend goes below its label.
        if not last.lines or any(isinstance(each, QuadMesh) for each in last.collections):
            place = _BELOW_AXES
        return last.legend(*entries, **options | place | {"fontsize": "small"})

    def suptitle(self, title: str, **options: Any) -> None:
        if not any(self.axes[0].get_title(side) for side in ("left", "center")):
            self.axes[0].set_title(title, **options)

    def _left_to_the_user(self, *_: Any, **__: Any) -> None:
        """The layout of the whole figure, and its outer labels, are the user's."""

    set_layout_engine = supxlabel = supylabel = _left_to_the_user

    def __getattr__(self, name: str) -> Any:
        return getattr(self._host, name)
