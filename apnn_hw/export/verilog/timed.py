"""What the timed model adds to the PEs: ticks, each neuron's timing, and the links' delays."""

import math
from collections.abc import Iterator, Mapping
from enum import IntEnum
from itertools import groupby

import numpy as np

from apnn_hw.circuit import Circuit, Layer
from apnn_hw.engines import Result
from apnn_hw.errors import InputError
from apnn_hw.export.verilog.pes import LayerPEs
from apnn_hw.export.verilog.text import codes_of, number, parameter_list

__all__ = ["Tick", "TimedModel"]

_NEVER_SENT = 2**40


class Tick(IntEnum):
    """The order of events in a picosecond. A serial PE is clocked in the ticks after the last."""

    STIMULUS = 0
    SWITCHES = 1
    WRITE = 2
    PORTS = 3
    FIRE = 4


class TimedModel:
    def __init__(
        self, result: Result, designs: Mapping[str, LayerPEs], stems: Mapping[str, str]
    ) -> None:
        self._circuit: Circuit = result.circuit
        self._designs, self._stems = designs, stems
        self.ticks_per_ps = len(Tick) + 2 * max(pes.slots for pes in designs.values())
        timings = [pes.layer.timing for pes in designs.values()]
        latency_ps = max(int(t.latency_ps.max()) + t.latency_jitter_ps for t in timings)
        self.drain_ps = latency_ps + self._circuit.longest_delay_ps + 1
        total_ps = sum(result.end_ps.tolist()) + len(result) * (self.drain_ps + 2)
        if total_ps * self.ticks_per_ps >= 2**63:
            raise InputError(
                "the runs together are too long for Verilog's 64-bit time; "
                "use fewer, or a shorter `until`"
            )

    def neuron_parameters(self, layer: Layer, neuron: int) -> str:
        state, timing = layer.state_format, layer.timing
        values = {
            "NEURON": layer.start + neuron,
            "BITS": state.bits,
            "SIGNED": int(state.signed),
            "INITIAL": number(codes_of(layer.initial[neuron], state)[0]),
        }
        if pes := self._designs.get(layer.name):
            values |= {
                "LINKS": max(int(layer.fan_in[neuron]), 1),
                "PORT_BITS": pes.port_bits,
                "SLOTS": pes.slots,
                "TRIGGER": f'"{timing.trigger}"',
            }
            optional = {
                "PERIOD_PS": int(timing.period_ps[neuron]),
                "PHASE_PS": int(timing.phase_ps[neuron]),
                "LATENCY_PS": int(timing.latency_ps[neuron]),
                "JITTER_PS": timing.jitter_ps,
                "LATENCY_JITTER_PS": timing.latency_jitter_ps,
                "SEND_THRESHOLD": math.ceil(min(timing.send_threshold / state.step, _NEVER_SENT)),
            }
            values |= {name: number(value) for name, value in optional.items() if value}
        return parameter_list(values)

    def links_by_source(self) -> Iterator[tuple[str, list[tuple[str, int, str]]]]:
        """Each source's instance, with each link's receiver, number there, and delay."""
        circuit = self._circuit
        names = [f"{self._stems[k.name]}_neuron{n}" for k in circuit for n in range(k.size)]
        receivers, sources, _, delays_ps = circuit.link_table()
        blocks = [block for layer in circuit for block in layer.blocks]
        jitters_ps = np.repeat([b.delay_jitter_ps for b in blocks], [len(b) for b in blocks])
        order, numbers = np.argsort(receivers, kind="stable"), np.empty_like(receivers)
        numbers[order] = np.arange(len(order)) - np.searchsorted(receivers[order], receivers[order])
        columns = (sources, receivers, numbers, delays_ps, jitters_ps)
        rows = sorted(zip(*(column.tolist() for column in columns), strict=True))
        for source, own in groupby(rows, key=lambda row: row[0]):
            links = []
            for _, receiver, link, delay_ps, jitter_ps in own:
                delay = number(delay_ps)
                if jitter_ps:
                    delay += f" + {names[receiver]}.link_jitter_ps({source}, {number(jitter_ps)})"
                links.append((names[receiver], link, delay))
            yield names[source], links
