"""`apnn-hw new`, `learn` and `analyze`."""

from pathlib import Path
from typing import Annotated

import typer

import apnn_hw
from apnn_hw.cli.common import (
    Json,
    NetlistPath,
    Sets,
    Stimulus,
    load_netlist,
    option,
    show,
    table,
)

__all__ = ["commands"]

commands = typer.Typer()

Patterns = Annotated[
    Path,
    typer.Argument(metavar="PATTERNS", help="A table with a row each, or a folder of pictures."),
]
Out = Annotated[Path, typer.Option(metavar="NETLIST", help="The netlist to write.")]


@commands.command()
def new(
    patterns: Patterns,
    out: Out,
    clamp: Annotated[
        str | None, option("COLUMNS", "Names, 0:32, p*, a..b, a mask's file, or 50% at random.")
    ] = None,
    label: Annotated[str | None, option("COLUMN", "Classes, to become bipolar outputs.")] = None,
    ignore: Annotated[str | None, option("COLUMNS", "Leave these out.")] = None,
    scale: Annotated[
        str, option("HOW", "auto, none, peak, range, standard, or a number to divide by.")
    ] = "auto",
    constant: Annotated[
        bool | None, typer.Option(help="Add an input of 1. By default, with a label.")
    ] = None,
    image: Annotated[str | None, option("8x8", "A pattern's shape; pictures are resized.")] = None,
    hidden: Annotated[
        list[str] | None,
        option("KIND:COUNT", "none, tanh:N, sigmoid:N, sign:N, product, and, or unity:exp,..."),
    ] = None,
    steepness: Annotated[float, typer.Option(help="Of random hidden neurons.")] = 1.0,
    radius: Annotated[
        float | None, typer.Option(help="Add hidden neurons down to this spectral radius.")
    ] = None,
    ridge: Annotated[float | None, typer.Option(help="By default, only past capacity.")] = None,
    architecture: Annotated[
        str, option("KIND", "layered, folded, one-step or homogeneous.")
    ] = "layered",
    input_links: Annotated[bool, typer.Option(help="Link inputs straight to outputs.")] = True,
    relaxation: Annotated[str | None, option("THETA", "A number, or optimal.")] = None,
    box: Annotated[bool, typer.Option(help="Keep states within the library's range.")] = False,
    hold_out: Annotated[int, typer.Option(help="Keep this many patterns for run --test.")] = 0,
    seed: Annotated[int, typer.Option(help="Of the split, the masks and hidden neurons.")] = 0,
    sets: Sets = None,
    as_json: Json = False,
) -> None:
    """Write a commented netlist for your own patterns."""
    draft = apnn_hw.new(
        patterns,
        out,
        sets or (),
        clamp=clamp,
        label=label,
        ignore=ignore,
        scale=scale,
        constant=constant,
        image=image,
        hidden=hidden or None,
        steepness=steepness,
        radius=radius,
        ridge=ridge,
        architecture=architecture,
        input_links=input_links,
        relaxation=relaxation,
        box=box,
        hold_out=hold_out,
        seed=seed,
    )
    circuit, stored = draft.netlist.circuit, len(draft.netlist.patterns)
    report = {
        "out": out,
        "test": draft.test_file,
        "patterns": stored,
        "layers": {layer.name: layer.size for layer in circuit},
        "links": circuit.links,
        "notes": draft.notes,
    }
    lines = [
        f"wrote {out}: {stored:,} patterns, {circuit.links:,} links",
        *[f"wrote {draft.test_file}: {hold_out:,} patterns for run --test"] * bool(hold_out),
        table((f"  {layer.name}", layer.size, layer.kind) for layer in circuit),
        *(f"note: {note}" for note in draft.notes),
    ]
    show(as_json, report, "\n".join(lines))


@commands.command()
def learn(
    netlist: NetlistPath,
    patterns: Patterns,
    out: Out,
    keep: Annotated[bool, typer.Option(help="Keep the earlier patterns, as ridge needs.")] = False,
    sets: Sets = None,
    as_json: Json = False,
) -> None:
    """Add patterns to a trained network, which needs none of the earlier ones."""
    loaded = load_netlist(netlist, sets, reads=[patterns], writes=[out])
    learned = apnn_hw.learn(loaded, patterns, keep=keep)
    learned.save(out)
    show(
        as_json,
        {"out": out, "added": learned.added, "skipped": learned.skipped, "rank": learned.rank},
        f"wrote {out}: {len(learned.added):,} patterns added, {len(learned.skipped):,} already "
        f"known, rank {learned.rank:,}",
    )


@commands.command()
def analyze(
    netlist: NetlistPath,
    stimulus: Stimulus = None,
    sets: Sets = None,
    failure: Annotated[
        Path | None, option("DIR", "Write delays and a stimulus under which it diverges.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Say whether a netlist can work, how fast and how precisely, without simulating it."""
    loaded = load_netlist(netlist, sets, reads=[stimulus])
    from apnn_hw.cli.analysis_text import analysis_text

    report = apnn_hw.analyze(loaded, stimulus)
    if failure:
        report |= apnn_hw.write_failure(loaded, failure, stimulus)
    show(as_json, report, "" if as_json else analysis_text(report))
