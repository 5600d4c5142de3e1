"""What both engines need to know of the way from each register to each port."""

from typing import Any

import numpy as np

from apnn_hw.circuit import Circuit
from apnn_hw.datapath.plan import Plan
from apnn_hw.datapath.tables import fill
from apnn_hw.engines.kernel.clocks import OSCILLATOR
from apnn_hw.engines.kernel.traffic import CROSSING

__all__ = ["Routes"]


class Routes:
    """A port reads a *line*: a register, or what a bus has carried for one of its senders.

    The registers are lines 0 to `circuit.size` − 1, and the senders' lines follow, bus by bus.
    """

    def __init__(self, circuit: Circuit, plan: Plan) -> None:
        self.senders = np.concatenate([np.arange(0), *(bus.senders for bus in circuit.buses)])
        self.line_neurons = np.r_[np.arange(circuit.size), self.senders]
        self.receivers = plan.pes["neuron"][plan.banks["first_pe"]][plan.port_banks]
        """For each port. One that a whole bank shares has the bank's first neuron."""
        sent_on = np.arange(circuit.size)
        sent_on[self.senders] = circuit.size + np.arange(len(self.senders))
        sources = plan.port_sources
        # PEs share their ports only if none of their links is on a bus.
        is_direct = (sources == self.receivers) | (plan.banks["size"][plan.port_banks] > 1)
        self.port_lines = np.where(is_direct, sources, sent_on[sources])
        self.oscillators = fill(
            np.zeros(circuit.size, OSCILLATOR),
            number=circuit.clock_keys,
            period_ps=circuit.period_ps,
            phase_ps=circuit.per_neuron(lambda layer: layer.timing.phase_ps),
            jitter_ps=circuit.jitter_ps,
            hold_ps=circuit.per_neuron(lambda layer: layer.timing.hold_ps),
            is_poisson=circuit.per_neuron(lambda layer: layer.timing.trigger == "poisson"),
        )
        self.crossings = self._crossings(circuit, plan)

    def _crossings(self, circuit: Circuit, plan: Plan) -> Any:
        """In the order of their ports."""
        pieces, layer_of = [np.zeros(0, CROSSING)], circuit.layer_of
        receivers, sources = self.receivers, plan.port_sources
        for layer, block in circuit.crossing_blocks:
            receiver_layer, source_layer = layer_of[[layer.start, circuit[block.source].start]]
            own = (layer_of[receivers] == receiver_layer) & (layer_of[sources] == source_layer)
            ports = np.flatnonzero(own & circuit.crosses(receivers, sources))
            piece = fill(
                np.zeros(len(ports), CROSSING),
                port=ports,
                receiver=receivers[ports],
                receiver_layer=receiver_layer,
                source=sources[ports],
                source_layer=source_layer,
                delay_ps=plan.port_delay_ps[ports],
                is_raw=block.crossing.kind == "raw",
                aperture_ps=block.crossing.aperture_ps,
                stages=block.crossing.stages,
            )
            pieces.append(piece)
        crossings = np.concatenate(pieces, dtype=CROSSING)
        return crossings[np.argsort(crossings["port"])]
