"""What an analysis means for the design, in plain words, with the gravest matter first."""

import math
import shlex
from collections.abc import Iterator
from typing import Any

from apnn_hw.arithmetic import parse_format
from apnn_hw.netlist import Netlist
from apnn_hw.netlist.document import dotted
from apnn_hw.studies.analysis.figures import Capacity, Convergence, Folded, Links, WordLengths
from apnn_hw.studies.timing.verdict import TimingAnalysis
from apnn_hw.theory.spectra import is_stable

__all__ = ["AllFigures", "advice"]

_SLOW_ITERATIONS = 1000
_NOTICEABLE = 0.01
"""An error, as a share of the largest answer."""
_LOUD_NOISE_GAIN = 3


class AllFigures(TimingAnalysis, WordLengths, Convergence, Capacity, Links):
    """Every figure of an analysis."""

    netlist: str
    neurons: int
    clamped_neurons: int
    free_neurons: int
    clamp_masks: int
    clamp_masks_analyzed: int
    longest_burst: int | None
    folded: Folded | None
    formats: dict[str, dict[str, Any]]
    notes: list[str]


def advice(netlist: Netlist, report: AllFigures) -> list[str]:
    if not report.clamp_masks and netlist.is_homogeneous:
        return ["Nothing is clamped, so any stored pattern is a steady state. Give --stimulus."]
    refused = list(_library(netlist, report))
    said = refused or [
        *_loop(report),
        *_proof(netlist, report),
        *_precision(netlist, report),
        *_folding(netlist, report),
    ]
    if not report.is_linear:
        said.append(
            "The loop has a function or a limit, so these figures hold only for small errors."
        )
    if report.clamp_masks_analyzed < report.clamp_masks:
        said.append(
            f"Of {report.clamp_masks:,} sets of clamps, only the "
            f"{report.clamp_masks_analyzed:,} with the fewest clamps were analyzed."
        )
    return said


def _library(netlist: Netlist, report: AllFigures) -> Iterator[str]:
    exact = any(not group.ridge for group in netlist.trained)
    homogeneous = any(group.is_homogeneous and not group.ridge for group in netlist.trained)
    if refusals := [group.refusal for group in netlist.trained if group.refusal]:
        yield from (f"{refusal[0].upper()}{refusal[1:]}." for refusal in refusals)
    elif exact and homogeneous and report.clamped_rank != report.rank:
        yield (
            f"Some runs are underdetermined: their clamps have rank {report.clamped_rank}, and "
            f"the library {report.rank}. Clamp more neurons, store fewer patterns, or set ridge."
        )


def _loop(report: AllFigures) -> Iterator[str]:
    radius, ideal = report.spectral_radius, report.spectral_radius_unquantized
    iterations = report.predicted_iterations
    if not is_stable(radius) and report.timing_verdict in ("converges", "likely_converges"):
        yield (
            f"Its spectral radius is {radius:.6g}, so it converges only by virtue of its own "
            "timing. Keep the clocks, delays and time constants as they are."
        )
    elif not is_stable(radius) and not is_stable(ideal):
        yield (
            f"The loop does not converge even in float: its spectral radius is {ideal:.6g}. "
            "Lower the relaxation, or the weights among the floating neurons."
        )
    elif not is_stable(radius):
        yield (
            f"The weights as built make the loop unstable: its spectral radius goes from "
            f"{ideal:.6g} to {radius:.6g}. Use wider weights, smaller analog errors, or "
            "`apnn-hw quantize`."
        )
    elif report.timing_verdict == "diverges":
        yield "With no delays it would converge, but with its own clocks and delays it diverges."
        if any(report.momentum.values()):
            yield "Momentum needs fresh values: lengthen the period, or lower θ and β."
    elif not is_stable(ideal):
        yield f"It converges only as built: in float, its spectral radius would be {ideal:.6g}."
    elif iterations > _SLOW_ITERATIONS:
        yield (
            f"It converges slowly, in about {iterations:,.0f} iterations. More hidden or clamped "
            "neurons, ridge, relaxation or momentum would speed it up."
        )
    elif report.one_step_suffices:
        yield "One step gives the answer" + "'s sign" * (radius > 0) + "."
    else:
        yield f"It converges in about {iterations:,.0f} iterations."
    if report.timing_verdict == "unknown" and is_stable(radius):
        yield "That holds with no delays. With its own clocks and delays, nothing is proved."
    if report.timing_verdict == "likely_converges":
        yield "With its own clocks and delays, errors died out in simulation, which is no proof."


def _proof(netlist: Netlist, report: AllFigures) -> Iterator[str]:
    """A smaller θ takes each step that much shorter, and so slows the slowest mode."""
    theta, radius = report.largest_safe_relaxation, report.spectral_radius
    own = max((k.relaxation for k in netlist.circuit if k.kind == "floating"), default=1)
    if report.timing_verdict != "converges" and theta and theta < own:
        words = f"With relaxation = {theta:g} it is proved to converge under its own timing"
        if 0 < radius < 1:
            slower = math.log(radius) / math.log1p(-theta / own * (1 - radius))
            words += f", but needs about {slower:.2g} times as many iterations"
        yield f"{words}."


def _precision(netlist: Netlist, report: AllFigures) -> Iterator[str]:
    if is_stable(report.spectral_radius):
        noticeable = _NOTICEABLE * (report.largest_answer or 1)
        if (error := report.weight_rms_error or 0) > noticeable:
            yield (
                f"The weights as built move the answer by {error:.2g} rms. Use wider weights, or "
                "`apnn-hw quantize`."
            )
        if (band := report.dead_band or 0) > noticeable:
            yield (
                f"Rounding may stop it {band:.2g} short ({report.dead_band_lsb:,.0f} LSB). "
                "Use wider states, or set residual_bits = 2."
            )
        if report.noise_gain > _LOUD_NOISE_GAIN:
            yield (
                f"Noise on the clamped neurons comes out {report.noise_gain:.2g} times larger. "
                "Ridge or fewer patterns would lower that."
            )
    for name, safe in report.safe_accumulator_formats.items():
        own = netlist.circuit[name].accumulator_format
        if own and (not own.signed or own.bits < parse_format(safe, most_bits=999).bits):
            yield f"Layer {name}'s accumulator {own} can overflow on some inputs; {safe} cannot."


def _folding(netlist: Netlist, report: AllFigures) -> Iterator[str]:
    if not (folded := report.folded) or netlist.masks:
        return
    words = (
        "If the same neurons are always clamped, a folded circuit needs one step and "
        f"{folded.links:,} links, and cannot be unstable"
    )
    name, *others = (layer.name for layer in netlist.circuit if layer.kind == "floating")
    sources = netlist.spec.layers[name].projection_sources
    if others or name not in sources or len(sources) == 1:
        yield f"{words}."
    else:
        written = netlist.document["layers"][name]
        keys = [("from", name), *((key,) for key in ("relaxation", "momentum") if key in written)]
        sets = (shlex.quote(f"{dotted(('layers', name, *key))}=none") for key in keys)
        yield f"{words}: " + " ".join(f"--set {each}" for each in sets)
