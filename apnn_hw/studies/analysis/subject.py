"""The loop that an analysis is about, as built and in float."""

from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from apnn_hw.arrays import Floats, alike
from apnn_hw.circuit import Circuit, Linearity
from apnn_hw.engines.reference import steady_states
from apnn_hw.engines.stimuli import final_clamps
from apnn_hw.loop.linear import Linearization, Loop, fed_states, loop_of
from apnn_hw.netlist import Netlist

__all__ = ["Subject"]

_MOST_RUNS = 2000
_MOST_OPERATING_POINTS = 16
_MASK_BUDGET = 2e9
"""The sum of Q³ over the sets of clamps whose spectra are found."""


class Subject:
    """A netlist under the slowest of its stimuli's sets of clamps.

    A curved loop has another slope in each run, so it is taken where some of them come to rest.
    """

    def __init__(self, netlist: Netlist, stimuli: Any = None) -> None:
        self.netlist, circuit = netlist, netlist.circuit
        self.circuit, clamps = circuit, _final_clamps(netlist, stimuli)
        closed = ~np.isnan(clamps)
        groups = alike(closed)
        affordable = int(max(_MASK_BUDGET // max(int(circuit.mask("floating").sum()), 64) ** 3, 4))
        self.masks, self.masks_analyzed = len(groups), min(len(groups), affordable)
        # Fewer clamps make a slower loop, so those masks come first.
        tried = sorted(groups, key=lambda runs: closed[runs[0]].sum())[:affordable]
        self._around: Floats | None = circuit.initial
        if not tried:
            self.built = loop_of(circuit, None, self._around)
        elif circuit.loop_linearity < Linearity.CURVED:
            model = Linearization(circuit)
            # Momentum gives many masks one radius. The one that stalls soonest stands for them.
            loops = (model.loop(closed[runs[0]]) for runs in tried)
            self.built = max(loops, key=lambda loop: (round(loop.radius, 12), loop.stalling_radius))
        else:
            runs = np.concatenate(tried)[: min(affordable, _MOST_OPERATING_POINTS)]
            rests = steady_states(circuit, clamps[runs])
            points = np.where(np.isnan(rests), _starts(circuit, clamps[runs]), rests)
            cases = ((loop_of(circuit, closed[r], p), p) for r, p in zip(runs, points, strict=True))
            self.built, self._around = max(cases, key=lambda case: case[0].radius)
        is_alike = (closed == self.built.clamped)[:, circuit.visible].all(axis=1)
        self.clamps: Floats = clamps[is_alike][:_MOST_RUNS]
        """A row for each run with that mask; none if there are no stimuli."""

    @cached_property
    def _ideal(self) -> Circuit:
        """From a copy, since the netlist itself would keep this second set of links for good."""
        return copy(self.netlist).ideal.circuit

    @cached_property
    def unquantized(self) -> Loop:
        """The same loop in float, with its relaxation, its momentum and its time constants."""
        built, loop = self.built, loop_of(self._ideal, self.built.clamped, self._around)
        own = loop.moving[built.moving]  # A soft clamp moves only as built.
        paces = {
            key: getattr(built, key)[own] for key in ("momentum", "shares", "amplifier_shares")
        }
        loop = replace(loop, **paces)
        return loop.relaxed(self.circuit.per_neuron(lambda layer: layer.relaxation)[loop.moving])

    @cached_property
    def starts(self) -> Floats:
        """Each run's neurons in float, once the hidden ones have answered and before any edge."""
        return _starts(self._ideal, self.clamps)

    @cached_property
    def answers(self) -> Floats:
        """The ideal network's steady state, with a row for each run."""
        return self.rest_of(self.unquantized, self._ideal)

    def rest_of(self, loop: Loop, circuit: Circuit) -> Floats:
        """Where a loop takes the `starts`. If its circuit is not linear, that is simulated."""
        if circuit.loop_linearity and len(self.clamps):
            return steady_states(circuit, self.clamps)
        return loop.steady_states(self.starts)


def _starts(circuit: Circuit, clamps: Floats) -> Floats:
    fed = fed_states(circuit, clamps)
    return np.where(np.isnan(fed), circuit.initial, fed)


def _final_clamps(netlist: Netlist, stimuli: Any) -> Floats:
    circuit = netlist.circuit
    recalls_library = circuit.mask("input").any() and len(netlist.library.ideal)
    if stimuli is None and not netlist.has_stimulus and not recalls_library:
        return np.zeros((0, circuit.size))
    return final_clamps(netlist, stimuli)
