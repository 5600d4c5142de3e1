"""The report that `analyze` prints."""

import math
import textwrap
from collections.abc import Iterator
from typing import Any

from apnn_hw.arithmetic import format_time
from apnn_hw.cli.common import number, table

__all__ = ["analysis_text"]

_WIDTH = 100
_LABEL_WIDTH = 17

Lines = Iterator[tuple[str, str]]


def analysis_text(report: dict[str, Any]) -> str:
    title = (
        f"{report['netlist']}: {report['neurons']:,} neurons ({report['clamped_neurons']:,} "
        f"clamped, {report['free_neurons']:,} free), {report['links']:,} links"
    )
    if report["clamp_masks"] > 1:
        title += f"; the slowest of {report['clamp_masks_analyzed']:,} sets of clamps"
    figures = [
        _wrapped(label.ljust(_LABEL_WIDTH), text)
        for section in (_library, _loop, _precision, _timing)
        for label, text in section(report)
    ]
    words = [_wrapped("- ", line) for line in report["advice"]]
    words += [f"note: {note}" for note in report["notes"]]
    parts = [title, "\n".join(figures), _beside_folded(report), "\n".join(words)]
    return "\n\n".join(filter(None, parts))


def _wrapped(start: str, text: str) -> str:
    indent = " " * len(start)
    return textwrap.fill(
        text, _WIDTH, initial_indent=start, subsequent_indent=indent, break_on_hyphens=False
    )


def _radius(radius: float) -> str:
    """With enough digits to tell it from 1."""
    digits = 2 - math.floor(math.log10(max(abs(1 - radius), 1e-9)))
    return f"{radius:.{max(digits, 4)}f}".rstrip("0").removesuffix(".")


def _library(report: dict[str, Any]) -> Lines:
    if report["patterns"]:
        ranks = f"rank {report['rank']:,}; clamped rank {report['clamped_rank']:,}"
        yield "library", f"{report['patterns']:,} patterns of {ranks}"
    if report["capacity"]:
        yield "capacity", f"{report['capacity_used']:.0%} of {report['capacity']:,} used"
        yield "condition", f"{number(report['condition_number'])}, over the clamped neurons"
    blocks = report["links_by_block"].items()
    counts = [f"{source} to {name}: {n:,}" for name, links in blocks for source, n in links.items()]
    unity = [f"{report['unity_links']:,} are unity"] * bool(report["unity_links"])
    yield "links", "; ".join([*counts, *unity, f"fan-in up to {report['largest_fan_in']:,}"])


def _loop(report: dict[str, Any]) -> Lines:
    built, ideal, absolute = (
        _radius(report[key])
        for key in ("spectral_radius", "spectral_radius_unquantized", "abs_spectral_radius")
    )
    yield "spectral radius", f"{built} as built, {ideal} in float; {absolute} for |T4|"
    yield "time constant", f"{number(report['time_constant_iterations'])} iterations"
    yield "iterations", f"{number(report['predicted_iterations'])} to 1e-6, in float"
    step = "suffices" if report["one_step_suffices"] else "does not suffice"
    if (share := report["one_step_sign_agreement"]) is not None:
        step += f"; it gives the final signs in {share:.1%} of runs"
    yield "one step", step
    yield "noise gain", number(report["noise_gain"])
    for name, theta in report["relaxation"].items():
        if theta != 1 or report["momentum"][name]:
            yield "θ and β", f"{number(theta)} and {number(report['momentum'][name])} in {name}"
    if report["longest_burst"] is not None:
        yield "longest burst", f"{report['longest_burst']:,} lost in a row can be mended anywhere"


def _precision(report: dict[str, Any]) -> Lines:
    if report["dead_band"] and math.isfinite(report["dead_band"]):
        band = f"about {number(report['dead_band_lsb'])} LSB ({number(report['dead_band'])})"
        bound = report["dead_band_bound_lsb"]
        yield "dead band", band + f", at most {number(bound)} LSB" * math.isfinite(bound)
    if formats := report["safe_accumulator_formats"]:
        listed = ", ".join(f"{name}: {format}" for name, format in formats.items())
        yield "accumulators", f"{listed} cannot overflow"


def _timing(report: dict[str, Any]) -> Lines:
    yield "timing", f"{report['timing_verdict']}. {report['timing_grounds']}"
    margin_ps = report["delay_margin_ps"]
    margin = "unknown" if margin_ps is None else "any" if math.isinf(margin_ps) else None
    yield "delay margin", f"{margin or format_time(margin_ps)}. {report['delay_margin_grounds']}"
    theta = report["largest_safe_relaxation"]
    if theta is not None:
        yield "relaxation", f"safe up to {number(theta)}. {report['relaxation_grounds']}"
    if "failure_grounds" in report:
        written = report["failure_netlist"]
        yield "failure", f"{f'wrote {written}' if written else 'none'}. {report['failure_grounds']}"


def _beside_folded(report: dict[str, Any]) -> str:
    if not (folded := report["folded"]):
        return ""
    iterated = report | {"iterations": report["predicted_iterations"]}
    keys = {"links": "links", "iterations": "iterations", "weight_rms_error": "error of weights"}
    rows = [(label, iterated[key], folded[key]) for key, label in keys.items()]
    return table([("", "iterated", f"folded, {folded['weight_format']}"), *rows])
