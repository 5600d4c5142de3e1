"""An analog netlist's continuous-time circuit, as a deck for ngspice."""

import re
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from textwrap import wrap
from typing import Any

import numpy as np

from apnn_hw import limits
from apnn_hw.arithmetic import format_time, parse_time
from apnn_hw.arithmetic.units import NEVER
from apnn_hw.arrays import Floats, Ints
from apnn_hw.circuit import Circuit
from apnn_hw.engines import simulate
from apnn_hw.engines.stimuli import Stimuli, read_stimuli
from apnn_hw.errors import InputError, located
from apnn_hw.export.spice.checks import require_expressible
from apnn_hw.export.spice.crossbar import number
from apnn_hw.export.spice.parts import RAMPS, LayerParts, has_switch, layer_names, time_constant_ps
from apnn_hw.files import refuse_overwrite, replacing
from apnn_hw.netlist import Netlist
from apnn_hw.progress import Progress, shows_progress
from apnn_hw.reports import Report

__all__ = ["Deck", "export_spice"]

_SAMPLES = 500
_PERIODS_IN_TAU = 100
_MANY_LINKS = 50_000


class Deck(Report):
    """What an export wrote. `nodes` has each neuron's node in the deck."""

    files: list[Path]
    runs: int
    until_ps: int
    nodes: dict[str, str]
    notes: list[str]


@shows_progress
def export_spice(
    netlist: Netlist,
    out: str | PathLike[str],
    stimuli: Any = None,
    until: str | int | None = None,
    *,
    progress: Progress = None,
) -> Deck:
    """Write `out/circuit.cir`. There, `ngspice -b circuit.cir` writes `run_N.txt` for each run.

    By default the transient lasts twice as long as the slowest run takes to settle.
    """
    circuit, path = netlist.circuit, Path(out) / "circuit.cir"
    read = [*netlist.files, stimuli]
    netlist.require_recall()
    require_expressible(netlist)
    runs = read_stimuli(netlist, stimuli)
    limits.SPICE_ELEMENTS.check(circuit.links + runs.times_ps.size * circuit.size)
    results = (path.with_name(f"run_{run}.txt") for run in range(len(runs)))
    refuse_overwrite([path, *results], read)
    tau_ps = min(filter(None, (time_constant_ps(layer) for layer in circuit.firing_layers)))
    with located("until"):
        if until is None:
            settled_ps = runs.last_ps + 2 * simulate(netlist, runs).settling_time_ps
            until_ps = max(int(settled_ps.max()), tau_ps)
        elif not (until_ps := parse_time(until, netlist.spec.time_unit)):
            raise InputError("a transient takes some time; use one such as '10us'")
    names = layer_names(circuit)
    nodes = [f"{names[layer.name]}_{index}" for layer in circuit for index in range(layer.size)]
    with replacing(path) as file:
        for part in (
            _circuit(netlist, names, nodes),
            _sources(circuit, runs, nodes, edge_ps=tau_ps / 1000),
            _analysis(circuit, len(runs), nodes, until_ps, tau_ps),
        ):
            file.writelines(f"{line}\n" for line in part)
    notes = list(circuit.notes)
    if circuit.cycle_ps * _PERIODS_IN_TAU > tau_ps:
        notes.append(
            f"the deck has no clock, so its transient differs from that of PEs that fire every "
            f"{format_time(circuit.cycle_ps)}; they agree up to tau/{_PERIODS_IN_TAU}"
        )
    if circuit.links > _MANY_LINKS:
        notes.append(
            f"with {circuit.links:,} links, ngspice may need minutes for each run; "
            "give a stimulus with few rows, or prune first"
        )
    by_neuron = dict(zip(circuit.names, nodes, strict=True))
    return Deck(files=[path], runs=len(runs), until_ps=until_ps, nodes=by_neuron, notes=notes)


def _as_comment(text: str) -> str:
    return re.sub(r"[^\w .-]", "?", text, flags=re.ASCII)


def _circuit(netlist: Netlist, names: dict[str, str], nodes: list[str]) -> Iterator[str]:
    circuit, spec = netlist.circuit, netlist.spec
    yield f"* APNN {_as_comment(netlist.name)}: chip {spec.chip} of seed {spec.seed}, by apnn_hw"
    yield "* A state of 1 is one volt. `ngspice -b circuit.cir` writes run_N.txt for each run."
    yield RAMPS
    for layer in circuit.firing_layers:
        analog = spec.layers[layer.name].analog
        yield f"\n* ---- Layer {_as_comment(layer.name)}"
        yield from LayerParts(circuit, layer, names[layer.name], nodes, analog).lines()


def _sources(circuit: Circuit, runs: Stimuli, nodes: list[str], edge_ps: float) -> Iterator[str]:
    yield "\n* ---- Stimuli. `run` chooses among them."
    yield ".param run=0"
    for run in range(len(runs)):
        used = runs.times_ps[run] < NEVER
        times_ps = runs.times_ps[run, used]
        clamps = np.full((len(times_ps), circuit.size), np.nan)
        clamps[:, runs.neurons] = runs.values[run, used]
        yield f".if (run == {run})"
        for layer in circuit:
            given = clamps[:, layer.span]
            values = np.where(np.isnan(given), np.nan, layer.state_format.convert(given))
            for node, own in zip(nodes[layer.span], values.T, strict=True):
                if has_switch(layer):
                    closed = ~np.isnan(own)
                    # Holding the last value keeps an opening switch from passing on a glitch.
                    held = own[np.maximum.accumulate(closed * np.arange(len(own)))]
                    yield _source(f"{node}_closed", times_ps, closed * 1.0, edge_ps)
                    yield _source(f"{node}_stimulus", times_ps, np.nan_to_num(held), edge_ps)
                elif layer.kind == "input":
                    yield _source(node, times_ps, own, edge_ps)
        yield ".endif"


def _source(node: str, times_ps: Ints, values: Floats, edge_ps: float) -> str:
    steps = np.flatnonzero(np.diff(values)) + 1
    if not len(steps):
        return f"V{node} {node} 0 {number(values[0])}"
    edge_ps = min(edge_ps, float(np.diff(times_ps).min()) / 2)
    corners = "".join(
        f"\n+ {times_ps[k]}p {number(values[k - 1])} "
        f"{number(times_ps[k] + edge_ps)}p {number(values[k])}"
        for k in steps
    )
    return f"V{node} {node} 0 PWL(0 {number(values[0])}{corners})"


def _analysis(
    circuit: Circuit, runs: int, nodes: list[str], until_ps: int, tau_ps: int
) -> Iterator[str]:
    shown = [node for k in circuit.firing_layers for node in nodes[k.span]]
    voltages = "\n+ ".join(wrap(" ".join(f"v({node})" for node in shown), 90))
    sample_ps = until_ps / _SAMPLES
    yield f"""
* ---- Analysis. Gear's method does not ring on the stiff switches and rails.
.options method=gear reltol=1e-4 noinit
.save {voltages}
.control
set wr_singlescale
set wr_vecnames
foreach n {" ".join(map(str, range(runs)))}
  alterparam run=$n
  reset
  tran {number(sample_ps)}p {until_ps}p 0 {number(min(sample_ps, tau_ps / 10))}p uic
  linearize
  if $sim_status
    echo Error: run $n was abandoned and is not written.
    quit 1
  end
  wrdata run_{{$n}}.txt {voltages}
  destroy all
end
quit
.endc
.end"""
