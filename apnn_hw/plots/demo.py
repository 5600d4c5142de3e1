"""The demonstration: handwritten digits, completed in fixed point on skewed clocks."""

from os import PathLike
from pathlib import Path

from apnn_hw.engines import Result, simulate
from apnn_hw.netlist import Overrides, load
from apnn_hw.plots.images import images
from apnn_hw.plots.style import figure_format, new_figure, save_figure, styled
from apnn_hw.plots.timing import waveform
from apnn_hw.progress import Progress, shows_progress

__all__ = ["demo"]

_NETLIST = Path(__file__).parents[1] / "data/demo.toml"


@shows_progress
@styled
def demo(
    out: str | PathLike[str] = "demo.png", overrides: Overrides = (), *, progress: Progress = None
) -> Result:
    """Simulate the packaged workload, and draw its images beside its timing."""
    figure_format(Path(out))
    result = simulate(load(_NETLIST, overrides))
    figure = new_figure(11, 4.5)
    halves = figure.add_gridspec(1, 2)
    images(result, figure.add_subfigure(halves[0]), count=5)
    waveform(result, figure=figure.add_subfigure(halves[1]))
    save_figure(figure, out)
    return result
