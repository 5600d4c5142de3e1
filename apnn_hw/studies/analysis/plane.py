"""A plane through a network's inputs, and the network's answers all over it."""

from dataclasses import dataclass

import numpy as np

from apnn_hw.arrays import Bools, Floats
from apnn_hw.engines import simulate
from apnn_hw.engines.reference import steady_states
from apnn_hw.engines.stimuli import final_clamps
from apnn_hw.errors import InputError
from apnn_hw.netlist import Netlist

__all__ = ["Plane", "plane_of", "responses"]


@dataclass(frozen=True, eq=False)
class Plane:
    """The inputs are origin + coordinates @ axes. With one input to vary, it is a line."""

    origin: Floats
    axes: Floats
    labels: list[str]
    patterns: Floats
    """The coordinates of the library's patterns, or of the stimuli."""

    def ticks(self, count: int, margin: float = 0.0) -> Floats:
        """Evenly spaced values along each axis, over the patterns' range and a share more."""
        low, high = self.patterns.min(axis=0), self.patterns.max(axis=0)
        spare = np.where(high > low, margin * (high - low), 1.0)
        return np.asarray(np.linspace(low - spare, high + spare, count).T)


def plane_of(netlist: Netlist, stimuli: object = None, chosen: Bools | None = None) -> Plane:
    """Along the inputs in `chosen`, or all that vary; if those are many, their principal axes."""
    circuit = netlist.circuit
    inputs = np.flatnonzero(circuit.mask("input"))
    if not len(inputs):
        raise InputError("this figure varies the inputs, and there are none; use a layered network")
    points = final_clamps(netlist, stimuli)[:, inputs]
    varied = np.ptp(points, axis=0) > 0
    if chosen is not None and chosen[inputs].any():
        varied = chosen[inputs]
    elif not varied.any():
        varied[:2] = True
    centre = points.mean(axis=0)
    if varied.sum() <= 2:
        axes = np.asarray(np.flatnonzero(varied)[:, None] == np.arange(len(inputs)), float)
        origin, labels = centre * ~varied, [circuit.names[neuron] for neuron in inputs[varied]]
    else:
        axes = np.linalg.svd((points - centre) * varied, full_matrices=False)[2][:2]
        origin, labels = centre, ["first principal axis", "second principal axis"][: len(axes)]
    return Plane(origin, axes, labels, (points - origin) @ axes.T)


def responses(netlist: Netlist, plane: Plane, ticks: Floats, until: str | None = None) -> Floats:
    """The final values on a grid: ideal then as built, by second axis, first axis and neuron."""
    grid = np.stack(np.meshgrid(*ticks), axis=-1)
    inputs = plane.origin + grid.reshape(-1, len(ticks)) @ plane.axes
    result = simulate(netlist, inputs, until=until)
    both = np.array([steady_states(netlist.ideal.circuit, result.clamps), result.states])
    return both.reshape(2, *grid.shape[:-1], -1)
