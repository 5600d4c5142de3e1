"""The Verilog of a machine with memories, and the image that fills its programmable ones."""

from collections.abc import Iterator

import numpy as np

from apnn_hw.engines import Result
from apnn_hw.errors import InputError
from apnn_hw.export.verilog import text
from apnn_hw.export.verilog.sources import Sources, rendered, rtl_context, rtl_testbench, with_logic
from apnn_hw.hardware.memories.machine import MemoryMachine
from apnn_hw.hardware.memories.stations import WeightStore
from apnn_hw.hardware.memories.write_port import WritePort
from apnn_hw.hardware.pricing import ROM_PAGE_WORDS
from apnn_hw.netlist.document import dotted

__all__ = ["IMAGE", "machine_sources", "require_machine"]

IMAGE = "apnn_weights.mem"


def require_machine(result: Result, obstacle: str | None) -> None:
    """Refuse what this machine's RTL cannot do, and what a timed model cannot do in its place."""
    circuit = result.circuit
    if obstacle:
        if any(layer.organization.is_programmable for layer in circuit):
            raise InputError(
                f"a write port needs RTL on one clock, and here {obstacle}; mend that, or remove "
                "programmable to get a timed model"
            )
        return
    for layer in circuit:
        if layer.is_noisy:
            raise InputError(
                f"{dotted(('layers', layer.name, 'rounding'))}: PEs with memories have no random "
                "numbers; use another mode, with residual_bits = 2 against the dead band"
            )
        if layer.has_memory and result.stimuli.last_ps.any():
            raise InputError(
                f"layer {layer.name} would lose its momentum or residuals whenever its memories "
                "are loaded; use stimuli that do not change with time"
            )


def machine_sources(result: Result, machine: MemoryMachine) -> Sources:
    circuit, structure, stems = result.circuit, machine.structure, text.stems(result.circuit)
    port = WritePort.of(machine.stations)
    context = rtl_context(result, structure) | {
        "paces": machine.timetable.paces,
        "write_port": port,
        "IMAGE": IMAGE,
        "sample_bits": max(layer.state_format.bits for layer in circuit),
        "codes_of": text.codes_of,
        "places": np.arange,
    }
    files = {
        "apnn.v": rendered(f"machine/{structure.wrapping.interface}", context),
        "apnn_core.v": rendered("machine/core", context),
    }
    for layer, pace in machine.timetable.paces.items():
        stem, station = stems[layer.name], pace.station
        own = context | {"layer": layer, "pace": pace, "station": station}
        files[f"apnn_station_{stem}.v"] = rendered("machine/station", own)
        if station.lender is None:
            store = {"store": station.store, "words": _words, "PAGE": ROM_PAGE_WORDS}
            files[f"apnn_weights_{stem}.v"] = rendered("machine/weights", own | store)
    files = with_logic(files, structure, context)
    if port:
        files[IMAGE] = port.image()
    return files | rtl_testbench(structure, context)


def _words(store: WeightStore, memory: int) -> Iterator[int]:
    """One memory's words. The first lane has the low bits, and a slot is above its weight."""
    slots = np.zeros(store.codes.shape[1:], int) if store.slots is None else store.slots[memory]
    for codes, own_slots in zip(store.codes[memory].tolist(), slots.tolist(), strict=True):
        yield sum(
            (int(code) % (1 << store.weight_bits) | slot << store.weight_bits)
            << lane * store.field_bits
            for lane, (code, slot) in enumerate(zip(codes, own_slots, strict=True))
        )
