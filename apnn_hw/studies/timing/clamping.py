"""The sets of clamp switches that a timing verdict must hold for."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from apnn_hw.arrays import Floats, Ints, alike
from apnn_hw.engines import read_stimuli
from apnn_hw.netlist import Netlist

__all__ = ["Clamping", "clamping_of"]

_MOST_RUNS = 32


@dataclass(frozen=True, eq=False)
class Clamping:
    """The different ways in which the runs end up clamped."""

    runs: list[Floats]
    """For each, the stimuli of its first few runs, with a column for every neuron."""
    rows: Ints
    """For each, its first row of the stimuli."""
    tick_ps: int = 0
    """Switches move only at multiples of this."""
    is_known: bool = True
    """False for a homogeneous network with no stimulus, where any neurons may be clamped."""

    @property
    def clamps(self) -> Floats:
        """The stimulus of each one's first run."""
        return np.array([own[0] for own in self.runs])


def clamping_of(netlist: Netlist, stimuli: Any) -> Clamping:
    circuit = netlist.circuit
    inputs = circuit.mask("input")
    if stimuli is None and not netlist.has_stimulus:
        first = netlist.library.ideal[:_MOST_RUNS] if len(netlist.library.ideal) else 0.0
        clamps = np.where(inputs[None], first, np.nan)
        return Clamping([clamps], np.zeros(1, np.int64), is_known=not netlist.is_homogeneous)
    runs = read_stimuli(netlist, stimuli)
    clamps = runs.final_clamps(circuit.size)
    groups = alike(np.isnan(clamps))
    times_ps = runs.times_ps[runs.times_ps <= runs.last_ps[:, None]]
    rows = np.array([own[0] for own in groups])
    return Clamping(
        [clamps[own[:_MOST_RUNS]] for own in groups], rows, int(np.gcd.reduce(times_ps))
    )
