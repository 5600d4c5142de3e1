"""Giving a netlist's states, tables and accumulators a word length, with binary points to suit."""

import math
from dataclasses import replace

import numpy as np

from apnn_hw.arithmetic import AutomaticFormat, Format
from apnn_hw.arrays import Floats
from apnn_hw.netlist import Netlist
from apnn_hw.netlist.defaults import layer_uses
from apnn_hw.netlist.elaborate import state_format_for
from apnn_hw.netlist.machines import must_sum_exactly
from apnn_hw.studies.measures.total_error import Workload

__all__ = [
    "MOST_ACCUMULATOR_BITS",
    "MOST_TABLE_BITS",
    "accumulator_formats",
    "spanning_format",
    "with_accumulator_bits",
    "with_state_bits",
    "with_table_bits",
]

MOST_TABLE_BITS = 16
MOST_ACCUMULATOR_BITS = 64


def spanning_format(values: Floats, bits: int, spare: int = 0) -> Format:
    """So many bits over just the values' range: unsigned, if none is negative.

    A value at the very top, such as 1.0, saturates by one step. The first spare bit doubles the
    range. The second adds a sign, or doubles it again.

    >>> [str(spanning_format(np.array([0.0, 1.0]), 4, spare)) for spare in range(3)]
    ['u4f4', 'u5f4', 's6f4']
    """
    peak = np.abs(values).max() or 1.0
    negative = bool(values.min() < -1e-9 * peak)
    integer_bits = math.ceil(math.log2(peak) - 1e-9) + negative
    return Format(negative or spare > 1, max(bits + spare, 1), bits - integer_bits)


def _held(netlist: Netlist, workload: Workload) -> tuple[Floats, bool]:
    """The states that must fit, and whether the library spans them, as automatic formats need."""
    library, targets = netlist.library.ideal, workload.targets
    low, high = library.min(axis=0, initial=np.inf), library.max(axis=0, initial=-np.inf)
    return np.vstack([library, targets]), bool(((low <= targets) & (targets <= high)).all())


def with_state_bits(netlist: Netlist, workload: Workload, bits: int) -> Netlist:
    """Every layer's states in words of one length."""
    held, automatic = _held(netlist, workload)
    edit = netlist.edit()
    for layer in netlist.design.circuit:
        word, spec = (
            AutomaticFormat(layer.state_format.signed, bits),
            netlist.spec.layers[layer.name],
        )
        if automatic:
            edit.set(layer.name, state_format=str(word))
        else:
            state = state_format_for(word, layer, spec, held[:, layer.span])
            edit.set(layer.name, state_format=str(state), headroom=None)
    return edit.done()


def with_table_bits(netlist: Netlist, workload: Workload, bits: int) -> Netlist:
    """Every lookup table with an address of one length, over twice the range of its sums."""
    circuit, word, edit = netlist.design.circuit, AutomaticFormat(True, bits), netlist.edit()
    held, automatic = _held(netlist, workload)
    for layer in circuit:
        if layer.activations.tabled and automatic:
            edit.set(layer.name, table_format=str(word))
        elif layer.activations.tabled:
            sums = circuit.sums(layer, held)[:, layer.activations.needs_table]
            edit.set(layer.name, table_format=str(word.resolve(2 * sums)))
    return edit.done()


def accumulator_formats(netlist: Netlist, workload: Workload) -> dict[str, Format]:
    """For each digital accumulator, a format that loses nothing on the workload.

    Partial sums and transients go beyond the final sums, so the range is found by simulation.
    """
    circuit, formats = netlist.design.circuit, {}
    for layer in circuit:
        has_one = layer.blocks and layer_uses(netlist.document, layer.name, "accumulator_format")
        has_one = has_one and not must_sum_exactly(netlist.spec, layer.name)
        if has_one and (reach := circuit.sum_range(layer)):
            state = layer.state_format
            fraction_bits = max(reach.format.fraction_bits, state.fraction_bits)
            formats[layer.name] = _resized(
                Format(True, state.bits + (not state.signed), state.fraction_bits),
                min(state.bits - state.fraction_bits + fraction_bits, MOST_ACCUMULATOR_BITS),
            )
    for _ in range(MOST_ACCUMULATOR_BITS):
        overflows = workload.run(with_accumulator_bits(netlist, formats, None)).overflows
        short = [name for name in formats if overflows[name]["accumulators"]]
        for name in short:
            longer = replace(formats[name], bits=formats[name].bits + 1)
            formats[name] = _resized(longer, min(longer.bits, MOST_ACCUMULATOR_BITS))
        if not short:
            break
    return formats


def _resized(format: Format, bits: int) -> Format:
    """The same range in another word length."""
    return Format(format.signed, bits, format.fraction_bits + bits - format.bits)


def with_accumulator_bits(
    netlist: Netlist, formats: dict[str, Format], bits: int | None
) -> Netlist:
    """Accumulators with the ranges of `formats`, cut to `bits` bits where they have more."""
    edit = netlist.edit()
    for name, word in formats.items():
        edit.set(name, accumulator_format=str(_resized(word, min(word.bits, bits or word.bits))))
    return edit.done()
