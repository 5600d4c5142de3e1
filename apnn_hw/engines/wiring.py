"""The tables and working memory of the compiled engine's `Machine`."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from apnn_hw.arithmetic.units import NEVER
from apnn_hw.arrays import Bools, Ints
from apnn_hw.circuit import Circuit
from apnn_hw.datapath.layout import TriggerCode
from apnn_hw.datapath.plan import Banking, Plan
from apnn_hw.datapath.shared import vector_rows
from apnn_hw.datapath.tables import fill, firsts
from apnn_hw.engines.kernel.machine import BUS, CLOCK, PORT, RING, Machine
from apnn_hw.engines.query import Answer, Engine
from apnn_hw.engines.routes import Routes

__all__ = ["Wiring"]

_FIRST_RING_LENGTH = 64


def _masks(lengths: Ints) -> Ints:
    """Rings have a power of two of entries; this is one less."""
    return (1 << np.ceil(np.log2(lengths)).astype(np.int64)) - 1


class Wiring:
    """Each neuron keeps its recent changes in a ring buffer, sized from its longest delay.

    If a run needs a longer one, the kernel says so, and the run starts again.
    """

    def __init__(self, circuit: Circuit, firing: Bools, clamped: Ints, width: int) -> None:
        banking = Banking.SELF_TIMED_TOO if width > 1 else Banking.CLOCKED
        plan = self._plan = Plan(circuit, firing, banking, width)
        routes = self._routes = Routes(circuit, plan)
        self.width, banks, crossings = width, plan.banks, routes.crossings
        self_timed = plan.layers["trigger"][banks["layer"]] == TriggerCode.CHANGE
        self._ports = fill(
            np.zeros(len(plan.port_sources), PORT),
            source=plan.port_sources,
            receiver=routes.receivers,
            bank=plan.port_banks,
            jitter_ps=plan.port_jitter_ps,
        )
        senders = np.array([len(bus.senders) for bus in circuit.buses], np.int64)
        self._buses = fill(
            np.zeros(len(senders), BUS),
            word_ps=[bus.word_ps for bus in circuit.buses],
            first_sender=firsts(senders),
            senders=senders,
        )

        # A crossing looks back over its aperture, or to its receiver's last edge.
        reach_ps, clock = plan.port_delay_ps + plan.port_jitter_ps, routes.oscillators
        gap_ps = clock["phase_ps"] + clock["period_ps"] + 2 * clock["jitter_ps"]
        raw_ps = crossings["delay_ps"] + 2 * crossings["aperture_ps"]
        reach_ps[crossings["port"]] = np.where(
            crossings["is_raw"], raw_ps, gap_ps[crossings["receiver"]]
        )
        self._describe_rings(circuit, reach_ps, np.flatnonzero(self_timed[plan.port_banks]))
        self._rings["switched"][clamped] = firing[clamped]
        self._describe_clocks(reach_ps, self_timed)

        layers, rings = plan.layers[banks["layer"]], self._rings
        interval_ps = np.where(self_timed, banks["latency_ps"], banks["period_ps"])
        random = (layers["trigger"] == TriggerCode.POISSON) | (
            layers["jitter_ps"] + layers["latency_jitter_ps"] > 0
        )
        changes, neurons = np.ones(len(rings), np.int64), np.flatnonzero(firing)
        each = rings["bank"][neurons]
        changes[neurons] = rings["reach_ps"][neurons] // interval_ps[each] + 1 + 6 * random[each]
        changes[circuit.size :] += rings["reach_ps"][circuit.size :] // np.repeat(
            self._buses["word_ps"], senders
        )
        self._history = np.where(rings["reach_ps"] > 0, changes + 1, 1)
        self._under_way = np.where(
            self_timed, 1, -(-banks["latency_ps"] // interval_ps) + 7 * random
        )
        self._longest, self._slack = _FIRST_RING_LENGTH, 1
        self._size_rings()

    def _describe_rings(self, circuit: Circuit, reach_ps: Ints, listening: Ints) -> None:
        plan, lines, neurons = self._plan, self._routes.port_lines, self._routes.line_neurons
        self._listeners = listening[np.argsort(lines[listening], kind="stable")]
        listeners = np.bincount(lines[listening], minlength=len(neurons))
        rings = self._rings = fill(
            np.zeros(len(neurons), RING),
            layer=circuit.layer_of[neurons],
            static=plan.static[neurons],
            reach_ps=_largest(lines, reach_ps, len(neurons)),
            first_listener=firsts(listeners),
            end_listener=np.cumsum(listeners),
            bus=-1,
        )
        rings["bank"][plan.pes["neuron"]] = np.repeat(
            np.arange(len(plan.banks)), plan.banks["size"]
        )
        for index, bus in enumerate(circuit.buses):
            rings["bus"][bus.senders] = index
        rings["is_followed"] = (rings["reach_ps"] > 0) | (listeners > 0) | (rings["bus"] >= 0)

    def _describe_clocks(self, reach_ps: Ints, self_timed: Bools) -> None:
        plan, rings, crossing_ports = self._plan, self._rings, self._routes.crossings["port"]
        banks, neurons = plan.banks, plan.pes["neuron"]

        def by_bank(of_ports: Ints | Bools) -> Ints:
            return _largest(plan.port_banks, of_ports, len(banks))

        # A crossing's word can change long after its source has, so it is never left hoisted.
        stale_for_ps = reach_ps.copy()
        stale_for_ps[crossing_ports] = NEVER

        def by_pe(of_rings: Ints | Bools) -> Ints:
            return _largest(rings["bank"][neurons], of_rings[neurons], len(banks))

        is_special = rings["is_followed"] | rings["switched"]
        spans = neurons[banks["first_pe"] + banks["size"] - 1] - neurons[banks["first_pe"]] + 1
        sends_at_once = plan.layers["send_threshold"][banks["layer"]] == 0
        is_heard = (rings["end_listener"] > rings["first_listener"]) | (rings["bus"] >= 0)
        slack_ps = banks["period_ps"] - banks["latency_ps"]
        self._clocks = fill(
            np.zeros(len(banks), CLOCK),
            is_self_timed=self_timed,
            has_jittered_ports=by_bank(plan.port_jitter_ps > 0),
            reads_history=by_bank(rings["reach_ps"][self._routes.port_lines] > 0),
            static_reach_ps=by_bank(stale_for_ps * plan.static[plan.port_sources]),
            first_crossing=np.searchsorted(crossing_ports, banks["first_port"]),
            end_crossing=np.searchsorted(crossing_ports, banks["first_port"] + banks["ports"]),
            writes_by_copy=sends_at_once & (by_pe(is_special) == 0) & (spans == banks["size"]),
            may_run_free=sends_at_once
            & (banks["largest_change"] > 0)
            & ~self_timed
            & (by_pe(is_heard) == 0)
            & (by_pe(rings["reach_ps"]) <= slack_ps),
        )

    def lengthen_rings(self) -> None:
        if max(self._history.max(), self._under_way.max(initial=0)) > self._longest:
            self._longest *= 4
        else:
            self._slack *= 2
        self._size_rings()

    def _size_rings(self) -> None:
        rings, clocks, sizes = self._rings.copy(), self._clocks.copy(), self._plan.banks["size"]
        history = np.minimum(self._history, self._longest) * self._slack
        rings["mask"] = _masks(np.where(rings["reach_ps"] > 0, history, 1))
        rings["first_row"] = firsts(rings["mask"] + 1)
        clocks["mask"] = _masks(np.minimum(self._under_way, self._longest) * self._slack)
        clocks["first_slot"] = firsts(clocks["mask"] + 1)
        clocks["first_row"] = firsts((clocks["mask"] + 1) * sizes)
        history_rows, result_rows = (
            int(np.sum(rings["mask"] + 1)),
            int((clocks["mask"] + 1) @ sizes),
        )
        self._sized = rings, clocks, history_rows, result_rows
        self.rows = history_rows + result_rows
        self._spare_machines: list[Machine] = []

    @contextmanager
    def machine(self, engine: Engine, answer: Answer, unclaimed_run: Ints) -> Iterator[Machine]:
        """Working memory for one thread. It is kept for the next query, since most are small."""
        query, spare = answer.query, self._spare_machines
        try:
            machine = spare.pop()
        except IndexError:
            machine = self._new_machine(engine.circuit)
        machine.datapath.counting = query.counting
        machine.update(
            recorder=answer.recorder(self.width),
            stops_when_quiet=engine.stops_when_quiet(query),
            columns=len(query.stimuli.neurons),
            column_neurons=query.stimuli.neurons,
            stimuli=query.stimuli.values,
            frame_times_ps=query.stimuli.times_ps,
            clock_ages_ps=() if query.clock_ages_ps is None else query.clock_ages_ps,
            has_clock_ages=query.clock_ages_ps is not None,
            unclaimed_run=unclaimed_run,
            is_running=False,
            history_overflowed=False,
        )
        yield machine
        machine.release("recorder", "stimuli", "frame_times_ps")
        spare.append(machine)

    def _new_machine(self, circuit: Circuit) -> Machine:
        rings, clocks, history_rows, result_rows = self._sized
        leaves = 1 << max(len(clocks) - 1, 0).bit_length()
        rows = {"results": result_rows, "accepts_from_ps": circuit.size, "staging": circuit.size}
        routes, lines = self._routes, self._routes.port_lines
        crossings = fill(
            routes.crossings.copy(), row=history_rows + np.arange(len(routes.crossings))
        )
        return Machine(
            self.width,
            datapath=self._plan.datapath(history_rows + len(crossings), rings["first_row"][lines]),
            banks=len(clocks),
            cursor_count=len(lines) * self._clocks["has_jittered_ports"].any(),
            ports=self._ports,
            port_rings=lines,
            port_delays_ps=self._plan.port_delay_ps,
            listeners=self._listeners,
            ring_count=len(rings),
            initial=circuit.initial[routes.line_neurons],
            oscillators=routes.oscillators.copy(),
            phases_ps=routes.oscillators["phase_ps"],
            senders=routes.senders,
            bus_count=len(self._buses),
            buses=self._buses.copy(),
            crossing_count=len(crossings),
            crossings=crossings,
            quiet_ps=min(circuit.quiet_ps, 2**59),
            start_ps=circuit.start_ps,
            rings=rings.copy(),
            change_times_ps=np.empty(history_rows, np.int64),
            cursors=np.empty(len(self._ports), np.int64),
            clocks=clocks.copy(),
            slot_due_ps=np.empty(result_rows, np.int64),
            slot_fired_ps=np.empty(result_rows, np.int64),
            leaves=leaves,
            timer_keys=np.empty(2 * leaves, np.int64),
            timer_banks=np.zeros(2 * leaves, np.int64),
            **vector_rows(self.width, rows),
        )


def _largest(groups: Ints, values: Ints | Bools, count: int) -> Ints:
    largest = np.zeros(count, np.int64)
    np.maximum.at(largest, groups, values.astype(np.int64, copy=False))
    return largest
