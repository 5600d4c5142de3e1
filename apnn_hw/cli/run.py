"""`apnn-hw run`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

import apnn_hw
from apnn_hw.cli.command import Forwarded, Json, Loaded, Reply, command
from apnn_hw.cli.options import Neurons, Stimulus, TechnologyPath, TestPath, Until, option

__all__ = ["commands"]

commands = typer.Typer()


@command(commands, neurons="trace plot")
def run(
    netlist: Loaded,
    options: Forwarded,
    stimulus: Stimulus = None,
    test: TestPath = None,
    trace: Annotated[Path | None, option("FILE", "Every change, as .csv or .vcd."), "trace"] = None,
    out: Annotated[Path | None, option("FILE", "Final states, as .csv or .npy."), "states"] = None,
    plot: Annotated[Path | None, option("FILE", "Draw the first run's timing."), "figure"] = None,
    neurons: Neurons = None,
    technology: TechnologyPath = None,
    as_json: Json = False,
    *,
    until: Until = None,
    engine: Annotated[str, typer.Option(metavar="compiled|simpy")] = "compiled",
    first_run: Annotated[int, option("N", "The first row's number, to replay it.")] = 0,
    threads: Annotated[int | None, option("N", "By default, all cores.")] = None,
) -> Reply:
    """Simulate a netlist: what it recalls, how long that takes, and what precision costs."""
    from apnn_hw.files import together
    from apnn_hw.netlist.building import in_technology
    from apnn_hw.studies.measures.scoring import stimuli_or_test

    # A long wait for an outcome is announced here, but not for each point of a study.
    logging.basicConfig(format="%(message)s")
    logging.getLogger("apnn_hw").setLevel(logging.INFO)
    netlist = in_technology(netlist, technology)
    stimuli, expected = stimuli_or_test(netlist, stimulus, test)
    result = apnn_hw.simulate(netlist, stimuli, **options)
    with together():
        if trace:
            apnn_hw.write_trace(result, trace, neurons)
        if out:
            apnn_hw.write_states(result, out)
        if plot:
            from apnn_hw.plots.timing import waveform

            apnn_hw.save_figure(waveform(result, neurons=neurons), plot)
    # These load much of SciPy, which need not be in memory while a large stimulus is read.
    from apnn_hw.cli.run_text import run_text
    from apnn_hw.studies.measures.summary import run_records

    summary = apnn_hw.summarize(result, expected, each_run=False)
    text = "" if as_json else run_text(result, summary)
    return Reply(summary | {"runs": run_records(result)}, text)
