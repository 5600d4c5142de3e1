"""An exploration as one HTML page, which needs no other file and no network."""

import base64
import io
import math
from collections import Counter
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from apnn_hw.arithmetic import format_time
from apnn_hw.files import refuse_overwrite, write_text
from apnn_hw.plots.front import error_bars, plot_front, saving, step_bars
from apnn_hw.plots.request import plot
from apnn_hw.plots.style import styled
from apnn_hw.plots.timing import waveform
from apnn_hw.progress import Progress, shows_progress
from apnn_hw.studies.explore import Exploration
from apnn_hw.studies.explore.families import ASSUMED_DEVICES, devices_of
from apnn_hw.studies.measures.costs import AREA_PARTS, ENERGY_PARTS
from apnn_hw.studies.timing.verdict import timing_verdict

__all__ = ["write_report"]


def _figure(value: Any) -> str:
    """Three significant digits, with whole numbers in full."""
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return "–"
    if isinstance(value, (tuple, list)):
        return " to ".join(map(_figure, value))
    if isinstance(value, int) or (isinstance(value, float) and abs(value) >= 1000):
        return f"{value:,.0f}"
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _time(time_ps: float) -> str:
    return format_time(float(f"{time_ps:.3g}")).replace("us", "µs")


@styled
def _embedded(figure: Figure) -> str:
    """As an image, the figure's text and identifiers cannot touch the page's."""
    drawn = io.BytesIO()
    figure.savefig(drawn, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(drawn.getvalue()).decode()}"


@shows_progress
def write_report(
    found: Exploration, path: str | PathLike[str], *, progress: Progress = None
) -> None:
    """Write the page for a design review."""
    refuse_overwrite([Path(path)], found.source.files)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"figure": _figure, "saving": saving, "time": _time}
    result, budget = found.builder.workload.on(found.netlist).run(found.netlist), found.error_budget
    figures = {
        "front": plot_front(found),
        "steps": step_bars(found),
        "schematic": plot("schematic", found.netlist),
        "timing": waveform(result),
        "errors": error_bars(budget, found.best["total_error"], found.goal.max_error),
    }
    compared = [found.best, found.baseline, *found.rivals.values()]
    discarded = (row for row in found.trials if row["status"] == "discarded")
    page = environment.get_template("report.html.jinja").render(
        found=found,
        goal=found.goal,
        images={name: _embedded(figure) for name, figure in figures.items()},
        varying=[key for key in found.best if len({str(row.get(key)) for row in found.front}) > 1],
        given={key for row in compared for key, value in row.items() if value is not None},
        result=result,
        timing=timing_verdict(found.netlist),
        statuses=Counter(row["status"] for row in found.trials),
        reasons=Counter(row["reason"].partition(";")[0] for row in discarded).most_common(6),
        parts=list(dict.fromkeys(ENERGY_PARTS + AREA_PARTS)),
        devices=devices_of(found.source),
        assumed_devices=ASSUMED_DEVICES,
        release=version("apnn-hw"),
    )
    write_text(Path(path), page)
