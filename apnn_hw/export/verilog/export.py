"""From a netlist to a folder of Verilog."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np

from apnn_hw import limits
from apnn_hw.arithmetic import parse_time
from apnn_hw.engines import Result, simulate
from apnn_hw.engines.stimuli import Stimuli, read_stimuli
from apnn_hw.errors import InputError, located
from apnn_hw.export.verilog import vectors
from apnn_hw.export.verilog.folder import write_folder
from apnn_hw.export.verilog.machine import machine_sources, require_machine
from apnn_hw.export.verilog.sources import EXPECTED, STIMULI, rtl_sources, timed_sources
from apnn_hw.files import refuse_overwrite
from apnn_hw.hardware.design import Hardware
from apnn_hw.hardware.memories.machine import MemoryMachine
from apnn_hw.hardware.structure import Structure
from apnn_hw.hardware.technology import TechnologyLike
from apnn_hw.netlist import Netlist
from apnn_hw.netlist.building import hardware_of, in_technology, not_rtl, require_gates, unmet_times
from apnn_hw.progress import Progress, shows_progress
from apnn_hw.reports import Report

__all__ = ["VerilogExport", "export_verilog", "prepared", "why_timed", "write_verilog"]

_CHANGES = replace(
    limits.TRACE_ROWS, what="changes in a testbench", way_out="use fewer runs, or a shorter until"
)


class VerilogExport(Report):
    kind: Literal["rtl", "timed"]
    top: str
    files: list[str]
    stages: int | None
    cycles_per_step: int | None
    """The cycles of the RTL's clock that stand for one period of the netlist's."""
    notes: list[str]


@shows_progress
def export_verilog(
    netlist: Netlist,
    out: str | PathLike[str],
    stimuli: Any = None,
    until: str | int | None = None,
    *,
    interface: str = "plain",
    stages: int | None = None,
    clock: str | int | None = None,
    technology: TechnologyLike = None,
    raw_format: str | None = None,
    progress: Progress = None,
) -> VerilogExport:
    """Write Verilog that checks itself under `iverilog -g2012 *.v && vvp a.out` in `out`.

    It is synthesizable RTL if one clock can give the simulator's trace, and otherwise a timed model
    of the same PEs. `stimuli` and `until` are as for `simulate`.

    Args:
        interface: "plain", "stream" (AXI-Stream), or "bare" (the arithmetic of a circuit with no
            loop).
        stages: Cut the logic into this many stages, each of which ends in registers.
        clock: A period or a frequency. The logic is cut into the fewest stages that meet it.
        technology: It decides the shape of the adders, and where the stages are cut.
        raw_format: The inputs come in this format and in the table's own units, and are scaled.
    """
    options = {"interface": interface, "stages": stages, "clock": clock, "raw_format": raw_format}
    result, hardware = prepared(netlist, stimuli, until, technology, **options)
    return write_verilog(result, hardware, Path(out), [stimuli, technology])


def prepared(
    netlist: Netlist,
    stimuli: Any,
    until: str | int | None,
    technology: TechnologyLike,
    **options: Any,
) -> tuple[Result, Hardware]:
    """The hardware to export, and a simulation of just what it will be given and will do."""
    netlist = in_technology(netlist, technology)
    require_gates(netlist)
    hardware = hardware_of(netlist, **options)
    structure = hardware.structure
    runs = _as_received(read_stimuli(netlist, stimuli), structure)
    interface, schedule = structure.wrapping.interface, structure.schedule
    if interface != "plain" and runs.last_ps.any():
        raise InputError(
            f"the {interface} interface takes one set of values for a recall, and these stimuli "
            "change with time; use the plain interface"
        )
    if interface == "bare" and until is not None:
        raise InputError("until: the bare interface gives only the final values; leave it out")
    if (
        interface == "bare"
        and not np.isnan(runs.values[..., netlist.circuit.mask("floating")[runs.neurons]]).all()
    ):
        raise InputError(
            "the bare interface has no clamp switches, and these stimuli clamp floating neurons; "
            "leave their cells empty, or use the stream interface"
        )
    if interface != "stream":
        return simulate(netlist, runs, until=until), hardware
    if until is None and netlist.spec.max_steps:
        steps = netlist.spec.max_steps
    elif until is None:
        steps = structure.steps_to_allow(int(simulate(netlist, runs).settling_time_ps.max()))
    else:
        with located("until"):
            steps = schedule.steps_by(parse_time(until, netlist.spec.time_unit))
    structure = replace(structure, wrapping=replace(structure.wrapping, max_steps=steps))
    result = simulate(netlist, runs, until=f"{schedule.written_ps(structure.max_steps)}ps")
    return result, replace(hardware, structure=structure)


def _as_received(stimuli: Stimuli, structure: Structure) -> Stimuli:
    """Stimuli that have been through the raw format, if the hardware scales its inputs."""
    if (scaling := structure.wrapping.scaling) is None:
        return stimuli
    values = stimuli.values.copy()
    for column in np.flatnonzero(structure.circuit.mask("input")[stimuli.neurons]):
        neuron = int(stimuli.neurons[column])
        values[..., column] = scaling.scaled(neuron, scaling.raw_codes(neuron, values[..., column]))
    return replace(stimuli, values=values, is_library=False)


def why_timed(result: Result, structure: Structure) -> str | None:
    """Why the export of these runs is a timed model; None if it is RTL."""
    if structure.is_bare:
        return None
    return next(structure.schedule.obstacles(result.stimuli.times_ps, result.end_ps), None)


def write_verilog(
    result: Result,
    hardware: Hardware,
    folder: Path,
    inputs: Iterable[Any] = (),
    more: Mapping[str, Iterable[str]] | None = None,
) -> VerilogExport:
    """Write what `prepared` gave, and any `more` files. None of `inputs` will be written over."""
    structure = hardware.structure
    interface, schedule = structure.wrapping.interface, structure.schedule
    obstacle = why_timed(result, structure)
    machine = hardware if isinstance(hardware, MemoryMachine) else None
    if machine:
        require_machine(result, obstacle)
    is_pipelined = schedule.stages > 1 and not machine
    if obstacle and (interface != "plain" or structure.wrapping.scaling or is_pipelined):
        raise not_rtl(obstacle)
    if interface == "plain":
        _CHANGES.check(int(result.activity().changes.sum()))
    if obstacle:
        files = timed_sources(result)
    else:
        files = machine_sources(result, machine) if machine else rtl_sources(result, structure)
    files[STIMULI], files[EXPECTED] = vectors.lines(result, structure)
    files |= more or {}
    written = [folder / name for name in (*files, "trace.csv")]
    refuse_overwrite(written, [*result.netlist.files, *inputs])
    notes = write_folder(folder, files)
    if obstacle:
        kind = "a timed model with a PE for each neuron" if machine else "a timed model"
        notes.insert(0, f"this is {kind}, not RTL, because {obstacle}")
    elif not structure.is_bare and structure.stages == 1:
        notes += unmet_times(result.netlist, hardware)
    return VerilogExport(
        kind="timed" if obstacle else "rtl",
        top="apnn_timed" if obstacle else "apnn",
        files=[str(folder / name) for name in files],
        stages=None if obstacle else structure.stages,
        cycles_per_step=None if obstacle or structure.is_bare else schedule.step_cycles,
        notes=notes,
    )
