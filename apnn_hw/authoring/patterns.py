"""Further rows of a user's table, as patterns and stimuli for the netlist that it made."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np

from apnn_hw.arrays import Bools, Floats
from apnn_hw.engines.stimuli import final_clamps
from apnn_hw.errors import InputError
from apnn_hw.files.grid import ExpectedShape
from apnn_hw.files.patterns import read_patterns
from apnn_hw.netlist import Netlist
from apnn_hw.netlist.column import columns_named
from apnn_hw.netlist.mapping import column_map
from apnn_hw.progress import Progress, shows_progress

__all__ = ["Mapped", "map_patterns"]


@dataclass(frozen=True)
class Mapped:
    """Rows with a column for each neuron that is not hidden."""

    patterns: Floats
    """The right answers; NaN where the table does not give one."""
    stimuli: Floats
    """The same, with NaN for each floating neuron that is to be recalled."""


@shows_progress
def map_patterns(
    netlist: Netlist, source: Any, *, to_test: bool = True, progress: Progress = None
) -> Mapped:
    """Put a file, a folder of pictures or an array through the netlist's `[mapping]`.

    Inputs are clamped. With no inputs, each row is clamped where it is not blank and the netlist's
    own `stimulus`, if it has one, is closed; the rows of that are used in turn. Patterns
    that are `to_test` must leave some neuron free.
    """
    mapping, circuit = column_map(netlist), netlist.circuit
    visible, notes = np.flatnonzero(circuit.visible), list[str]()
    inputs = circuit.mask("input")[visible]
    widths = range(mapping.used.max() + 1 - bool(mapping.classes), mapping.width + 1)
    expected = ExpectedShape(None, widths, mapping.names or (), True, not inputs.any())
    grid, _, _ = read_patterns(source, expected, mapping.image, mapping.white)
    patterns = mapping.patterns(grid, notes, inputs)
    if (missing := np.isnan(patterns) & inputs).any():
        row, place = np.argwhere(missing)[0].tolist()
        column = int(mapping.columns[min(place - mapping.data.start, len(mapping.columns) - 1)])
        name = columns_named(mapping.names, [column])
        raise InputError(
            f"{grid.source}: pattern {row} has no value in {name}, which "
            f"the input {circuit.names[visible[place]]} needs; fill it in"
        )
    closed = inputs if inputs.any() else _own_clamps(netlist, len(patterns))[:, visible]
    stimuli = np.where(closed, patterns, np.nan)
    if to_test and not np.isnan(stimuli).any():
        raise InputError(
            f"{grid.source}: every neuron would be clamped, which tests nothing; leave cells "
            "blank, or say which neurons float with --set stimulus=FILE"
        )
    for note in [*grid.notes, *notes]:
        logging.getLogger("apnn_hw").warning("note: %s: %s", grid.source, note)
    return Mapped(patterns, stimuli)


def _own_clamps(netlist: Netlist, rows: int) -> Bools:
    if not netlist.has_stimulus:
        return np.ones((rows, netlist.circuit.size), bool)
    own = final_clamps(netlist)
    return ~np.isnan(own)[np.arange(rows) % len(own)]
