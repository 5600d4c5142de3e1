"""`apnn-hw precision`, `quantize` and `prune`."""

from pathlib import Path
from typing import Annotated

import typer

import apnn_hw
from apnn_hw.cli.common import (
    Json,
    NetlistPath,
    Sets,
    TestPath,
    Workers,
    load_netlist,
    progress_bar,
    show,
)
from apnn_hw.cli.studies_text import precision_text, prune_text, quantize_text

__all__ = ["commands"]

commands = typer.Typer()

Out = Annotated[Path | None, typer.Option(metavar="NETLIST", help="Write the design here.")]
MaxError = Annotated[float | None, typer.Option(metavar="E", help="The limit on total rms error.")]
InputNoise = Annotated[
    float, typer.Option(metavar="S", help="The standard deviation of noise on clamped neurons.")
]
Stimulus = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Inputs in place of the library, or a family of masks."),
]


def _finish(netlist: "apnn_hw.Netlist", out: Path | None, comment: str, text: str) -> str:
    if out is None:
        return text
    netlist.save(out, {"": comment})
    return f"{text}\nwrote {out}"


@commands.command()
def precision(
    netlist: NetlistPath,
    max_error: MaxError = None,
    min_accuracy: Annotated[
        float | None, typer.Option(metavar="SHARE", help="The share of runs that must be right.")
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(help="An output is right on its target's side of this.")
    ] = None,
    input_noise: InputNoise = 0.0,
    compensated: Annotated[
        bool, typer.Option("--compensated", help="Round weights as quantize does.")
    ] = False,
    stimulus: Stimulus = None,
    test: TestPath = None,
    out: Out = None,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the pass map.")] = None,
    workers: Workers = None,
    sets: Sets = None,
    as_json: Json = False,
) -> None:
    """Find the smallest safe word lengths. With no limit, split the netlist's own error."""
    loaded = load_netlist(netlist, sets, reads=[stimulus, test], writes=[out], draws=plot)
    if plot and max_error is None and min_accuracy is None and threshold is None:
        raise apnn_hw.InputError("--plot: a pass map needs a limit; give --max-error")
    with progress_bar("pass map") as progress:
        found = apnn_hw.precision(
            loaded,
            max_error,
            min_accuracy=min_accuracy,
            threshold=threshold,
            input_noise=input_noise,
            compensated=compensated,
            stimuli=stimulus,
            test=test,
            workers=workers,
            progress=progress,
        )
    if plot and found.pass_map:
        from apnn_hw.plots.precision import pass_map_figure

        apnn_hw.save_figure(pass_map_figure(found.pass_map, loaded.name), plot)
    comment = f"{loaded.name}, with word lengths from apnn-hw precision."
    show(as_json, found.report, _finish(found.netlist, out, comment, precision_text(found.report)))


@commands.command()
def quantize(
    netlist: NetlistPath,
    bits: Annotated[int, typer.Option(metavar="B", help="The weights' word length.")],
    out: Out = None,
    input_noise: InputNoise = 0.01,
    stimulus: Stimulus = None,
    unseen: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Stimuli to report on, and not tune for.")
    ] = None,
    sets: Sets = None,
    as_json: Json = False,
) -> None:
    """Find the best weights at one word length, and compare them with plain rounding."""
    loaded = load_netlist(netlist, sets, reads=[stimulus, unseen], writes=[out])
    found = apnn_hw.quantize(loaded, bits, input_noise=input_noise, stimuli=stimulus, unseen=unseen)
    comment = f"{loaded.name}, with {bits}-bit weights from apnn-hw quantize."
    show(as_json, found.report, _finish(found.netlist, out, comment, quantize_text(found.report)))


@commands.command()
def prune(
    netlist: NetlistPath,
    max_error: MaxError = None,
    links: Annotated[int | None, typer.Option(help="The most links in the circuit.")] = None,
    input_noise: InputNoise = 0.01,
    method: Annotated[str, typer.Option(metavar="surgeon|refit|magnitude|neurons")] = "surgeon",
    fold: Annotated[
        bool | None,
        typer.Option("--fold/--no-fold", help="By default, fold where the clamps are fixed."),
    ] = None,
    fan_in: Annotated[int | None, typer.Option(help="The most links into one neuron.")] = None,
    wire_length: Annotated[
        float | None, typer.Option(help="The longest link, in the units of positions.")
    ] = None,
    stimulus: Stimulus = None,
    out: Out = None,
    sets: Sets = None,
    as_json: Json = False,
) -> None:
    """Find the fewest links within an error limit, or the least error within a link budget."""
    loaded = load_netlist(netlist, sets, reads=[stimulus], writes=[out])
    found = apnn_hw.prune(
        loaded,
        max_error,
        input_noise,
        links=links,
        method=method,
        fold=fold,
        fan_in=fan_in,
        wire_length=wire_length,
        stimuli=stimulus,
    )
    comment = f"{loaded.name}, with {found.report['links']:,} links left by apnn-hw prune."
    show(as_json, found.report, _finish(found.netlist, out, comment, prune_text(found.report)))
