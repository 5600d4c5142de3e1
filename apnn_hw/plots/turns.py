"""Which shared PE works on which neuron, through the clock cycles of one step."""

import numpy as np
from matplotlib.axes import Axes

from apnn_hw.engines import Result
from apnn_hw.hardware.memories.machine import MemoryMachine
from apnn_hw.netlist.building import hardware_of
from apnn_hw.plots.style import ON_FILL, as_text

__all__ = ["draw_turns", "shown_pes"]

_MOST_PES = 4
_MOST_LABELS = 16
_FILLS = {"hidden": ("#ccece3", "#a8dccd"), "floating": ("#f9dfc9", "#f3c49c")}


def shown_pes(run: Result) -> int:
    """The rows of the diagram; none unless some layer shares PEs."""
    shared = (layer.organization.pes for layer in run.circuit)
    return sum(min(pes, _MOST_PES) for pes in shared if pes)


def draw_turns(axes: Axes, run: Result) -> None:
    """A box for each turn, under the run's last clamps. Hidden layers follow the clocked ones."""
    machine = hardware_of(run.netlist)
    assert isinstance(machine, MemoryMachine)
    labels: list[str] = []
    table, start = machine.timetable, 0.0
    for phase in (table.clocked, table.hidden):
        longest = 0.0
        for layer in phase:
            pace, turns = table.paces[layer], table.turns_of(layer, run.free[0])
            cycles = pace.turn_cycles(pace.station.slots)
            longest = max(longest, turns.shape[1] * cycles + pace.drain_cycles)
            for pe, neurons in enumerate(turns[:_MOST_PES] if layer.organization.pes else ()):
                neurons = neurons[~np.isnan(neurons)].astype(int)
                lefts, fills = start + cycles * np.arange(len(neurons)), _FILLS[layer.kind]
                boxes = [(left, cycles) for left in lefts]
                axes.broken_barh(boxes, (len(labels) - 0.4, 0.8), facecolors=fills)
                every = -(-turns.shape[1] * len(table.paces) // _MOST_LABELS) or 1
                for left, neuron in zip(lefts[::every], neurons[::every], strict=True):
                    place = (left + cycles / 2, len(labels))
                    across = "center" if every == 1 else "left"
                    axes.text(*place, str(neuron), ha=across, va="center", size=7, color=ON_FILL)
                labels.append(f"{as_text(layer.name[:12])}, PE {pe}")
        start += longest
    axes.set(xlim=(0, start), ylim=(len(labels) - 0.5, -0.5), xlabel="clock cycles of one step")
    axes.set_yticks(range(len(labels)), labels)
    axes.tick_params(left=False)
    axes.grid(False)
    axes.spines["left"].set_visible(False)
    axes.set_title("The neuron that each shared PE works on", loc="left")
