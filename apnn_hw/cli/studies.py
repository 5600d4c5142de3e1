"""`apnn-hw precision`, `quantize` and `prune`."""

from pathlib import Path
from typing import Annotated

import typer

import apnn_hw
from apnn_hw.cli.command import Forwarded, Loaded, Reply, command
from apnn_hw.cli.options import InputNoise, MaxError, TestPath, Workers, option
from apnn_hw.cli.studies_text import precision_text, prune_text, quantize_text

__all__ = ["commands"]

commands = typer.Typer()

Out = Annotated[Path | None, option("NETLIST", "Write the design here."), "netlist"]
Masks = Annotated[
    Path | None,
    option("FILE", "Inputs in place of the library, or a family of masks.", "--stimulus"),
]
_LIMITS = "max_error min_accuracy threshold"


def _finish(netlist: Loaded, out: Path | None, comment: str, text: str) -> str:
    if out is None:
        return text
    netlist.save(out, {"": comment})
    return f"{text}\nwrote {out}"


@command(commands, compensated=_LIMITS, workers=_LIMITS)
def precision(
    netlist: Loaded,
    options: Forwarded,
    out: Out = None,
    plot: Annotated[Path | None, option("FILE", "Draw the pass map."), "figure"] = None,
    *,
    max_error: MaxError = None,
    min_accuracy: Annotated[
        float | None, option("SHARE", "The share of runs that must be right.")
    ] = None,
    threshold: Annotated[
        float | None, option(None, "An output is right on its target's side of this.")
    ] = None,
    input_noise: InputNoise = 0.0,
    compensated: Annotated[
        bool, typer.Option("--compensated", help="Round weights as quantize does.")
    ] = False,
    stimuli: Masks = None,
    test: TestPath = None,
    workers: Workers = None,
) -> Reply:
    """Find the smallest safe word lengths. With no limit, split the netlist's own error."""
    from apnn_hw.files import together

    if plot and max_error is None and min_accuracy is None and threshold is None:
        raise apnn_hw.InputError("--plot: a pass map needs a limit; give --max-error")
    found = apnn_hw.precision(netlist, **options)
    comment = f"{netlist.name}, with word lengths from apnn-hw precision."
    with together():
        if plot and found.pass_map:
            from apnn_hw.plots.precision import pass_map_figure

            apnn_hw.save_figure(pass_map_figure(found.pass_map, netlist.name), plot)
        text = _finish(found.netlist, out, comment, precision_text(found.report))
    return Reply(found.report, text)


@command(commands)
def quantize(
    netlist: Loaded,
    bits: Annotated[int, option("B", "The weights' word length.")],
    options: Forwarded,
    out: Out = None,
    *,
    max_error: Annotated[
        float | None, option("E", "Spend this total error on the least area, in B bits at most.")
    ] = None,
    input_noise: InputNoise = 0.01,
    stimuli: Masks = None,
    unseen: Annotated[
        Path | None, option("FILE", "Stimuli to report on, and not tune for.")
    ] = None,
) -> Reply:
    """Find the best weights at one word length, and compare them with plain rounding."""
    found = apnn_hw.quantize(netlist, bits, **options)
    comment = f"{netlist.name}, with {found.report.bits}-bit weights from apnn-hw quantize."
    return Reply(found.report, _finish(found.netlist, out, comment, quantize_text(found.report)))


@command(commands)
def prune(
    netlist: Loaded,
    options: Forwarded,
    out: Out = None,
    *,
    max_error: MaxError = None,
    links: Annotated[int | None, option(None, "The most links in the circuit.")] = None,
    input_noise: InputNoise = 0.01,
    method: Annotated[
        str, typer.Option(metavar="surgeon|refit|magnitude|neurons|digits")
    ] = "surgeon",
    fold: Annotated[
        bool | None,
        typer.Option("--fold/--no-fold", help="By default, fold where the clamps are fixed."),
    ] = None,
    fan_in: Annotated[int | None, option(None, "The most links into one neuron.")] = None,
    wire_length: Annotated[
        float | None, option(None, "The longest link, in the units of positions.")
    ] = None,
    stimuli: Masks = None,
) -> Reply:
    """Find the fewest links within an error limit, or the least error within a link budget."""
    found = apnn_hw.prune(netlist, **options)
    comment = f"{netlist.name}, with {found.report.links:,} links left by apnn-hw prune."
    return Reply(found.report, _finish(found.netlist, out, comment, prune_text(found.report)))
