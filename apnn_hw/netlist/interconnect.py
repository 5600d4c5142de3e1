"""From the keys for domains, buses, crossings and corners to their parts in a `Circuit`."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from apnn_hw import limits
from apnn_hw.arithmetic import format_time
from apnn_hw.arrays import Ints
from apnn_hw.circuit import Block, Bus, Circuit, Crossing, Layer
from apnn_hw.errors import choose
from apnn_hw.netlist.keys.schema import LinkSpec, NetlistSpec
from apnn_hw.netlist.keys.timing import CORNERS
from apnn_hw.netlist.values import Reader

__all__ = ["at_corner", "members_by_name", "with_buses", "with_crossings"]


def members_by_name(
    circuit: Circuit, spec: NetlistSpec, reader: Reader, key: str, table: str
) -> dict[str, Ints]:
    """For each entry of a table such as `buses`, the neurons whose layer's `key` names it."""
    names, chosen = list(getattr(spec, table)), np.full(circuit.size, -1)
    with reader.at(table):
        limits.DOMAINS_OR_BUSES.check(len(names))
    for layer in circuit:
        if (value := getattr(spec.layers[layer.name], key)) is not None:
            own = reader.within("layers", layer.name)
            if not names:
                raise own.refuse(key, f"there are no {table}; add a table such as [{table}.main]")
            chosen[layer.span] = own.words(
                key, value, layer.size, lambda word: names.index(choose(word, names, key))
            )
    members = {name: np.flatnonzero(chosen == place) for place, name in enumerate(names)}
    for name in (name for name in names if not len(members[name])):
        reader.within(table).note(name, f"no layer has {key} = {name!r}, so this has no effect")
    return members


def with_buses(circuit: Circuit, spec: NetlistSpec, reader: Reader) -> Circuit:
    members = members_by_name(circuit, spec, reader, "bus", "buses")
    if not members:
        return circuit
    receivers, sources, *_ = circuit.link_table()
    is_heard = np.bincount(sources[sources != receivers], minlength=circuit.size) > 0
    buses = []
    for name, neurons in members.items():
        own = reader.within("buses", name)
        if (word_ps := own.time("word_time", spec.buses[name].word_time)) < 1:
            raise own.refuse("word_time", "a word cannot take no time; use 1 ps or more")
        with own.at("word_time"):
            limits.TIME_PS.check((len(neurons) + 1) * word_ps)
        if is_heard[neurons].any():
            buses.append(Bus(name, word_ps, neurons[is_heard[neurons]]))
    return _on_buses(circuit, buses)


def _on_buses(circuit: Circuit, buses: Iterable[Bus]) -> Circuit:
    """With these buses, and on each link the longest that its source can wait for one."""
    circuit, waits_ps = replace(circuit, buses=tuple(buses)), np.zeros(circuit.size, np.int64)
    for bus in circuit.buses:
        waits_ps[bus.senders] = bus.longest_wait_ps

    def waiting(layer: Layer, block: Block) -> Block:
        receivers, sources = circuit.ends(layer, block)
        return replace(block, wait_ps=waits_ps[sources] * (sources != receivers))

    if not circuit.buses:
        return circuit
    return circuit.with_layers(lambda k: replace(k, blocks=tuple(waiting(k, b) for b in k.blocks)))


def at_corner(circuit: Circuit, spec: NetlistSpec, reader: Reader) -> Circuit:
    """With gates and wires as slow or as fast as the netlist's `corner` says. Clocks stay."""
    corners = CORNERS | spec.corners
    with reader.at("corner"):
        corner = corners[choose(spec.corner, corners, "corner")]
    if corner.gates == corner.wires == 1:
        return circuit

    def scaled(time_ps: Any, factor: float, least_ps: int = 0) -> Any:
        with reader.at("corner"):
            limits.TIME_PS.check(np.max(time_ps, initial=0) * factor)
        return np.maximum(np.rint(time_ps * factor), least_ps).astype(np.int64)

    def slowed(layer: Layer) -> Layer:
        timing = replace(layer.timing, latency_ps=scaled(layer.timing.latency_ps, corner.gates, 1))
        blocks = (replace(b, delay_ps=scaled(b.delay_ps, corner.wires)) for b in layer.blocks)
        return replace(layer, timing=timing, blocks=tuple(blocks))

    buses = [replace(b, word_ps=int(scaled(b.word_ps, corner.wires, 1))) for b in circuit.buses]
    return _on_buses(circuit.with_layers(slowed), buses)


def with_crossings(circuit: Circuit, spec: NetlistSpec, reader: Reader) -> Circuit:
    def crossed(layer: Layer) -> Layer:
        links, own = spec.layers[layer.name].links, reader.within("layers", layer.name)
        return _crossed(circuit, layer, links, own) if layer.blocks else layer

    return circuit.with_layers(crossed)


def _crossed(
    circuit: Circuit, layer: Layer, links: Mapping[str, LinkSpec], reader: Reader
) -> Layer:
    """A PE with raw ports must wait out their aperture. So it fires that long after its edge, and
    its latency and its other links' delays make up for that.
    """
    crossings = [
        _crossing(circuit, layer, block, links[block.source], reader.within("from", block.source))
        for block in layer.blocks
    ]
    hold_ps = max((each.aperture_ps for each in crossings if each.kind == "raw"), default=0)
    blocks = []
    for block, crossing in zip(layer.blocks, crossings, strict=True):
        delay_ps, wait_ps = block.delay_ps + hold_ps if hold_ps else block.delay_ps, block.wait_ps
        if crossing.kind != "ideal":
            receivers, sources = circuit.ends(layer, block)
            crosses = circuit.crosses(receivers, sources)
            if crossing.kind == "raw":
                earlier_ps, most_ps = crossing.aperture_ps, np.int64(2 * crossing.aperture_ps)
            else:
                sync_ps = (crossing.stages + 1) * circuit.period_ps + 2 * circuit.jitter_ps
                # A change may just miss a transfer, and then waits for its acknowledgement.
                most_ps = 2 * (block.delay_ps + sync_ps[receivers]) + sync_ps[sources] + hold_ps
                earlier_ps = hold_ps
            delay_ps, wait_ps = delay_ps - earlier_ps * crosses, wait_ps + most_ps * crosses
        blocks.append(replace(block, crossing=crossing, delay_ps=delay_ps, wait_ps=wait_ps))
    timing = layer.timing
    if hold_ps:
        phase_ps, latency_ps = timing.phase_ps + hold_ps, timing.latency_ps - hold_ps
        timing = replace(timing, hold_ps=hold_ps, phase_ps=phase_ps, latency_ps=latency_ps)
    return replace(layer, timing=timing, blocks=tuple(blocks))


def _crossing(
    circuit: Circuit, layer: Layer, block: Block, link: LinkSpec, reader: Reader
) -> Crossing:
    aperture_ps = reader.time("aperture", link.aperture)
    tau_ps = max(reader.time("metastability_tau", link.metastability_tau), 1)
    crossing = Crossing("ideal", aperture_ps, link.synchronizer_stages, tau_ps)
    if link.crossing == "ideal":
        return crossing
    receivers, sources = circuit.ends(layer, block)
    if not (crosses := circuit.crosses(receivers, sources)).any():
        if (*reader.keys, "crossing") not in reader.places.inherited:
            reader.note("crossing", "none of these links joins two clocks, so this has no effect")
        return crossing
    ends, is_raw = np.r_[receivers[crosses], sources[crosses]], link.crossing == "raw"
    period_ps = circuit.period_ps
    gaps_ps = (period_ps - 2 * circuit.jitter_ps)[layer.span]
    shortest_ps = int(max(min(layer.timing.latency_ps.min(), gaps_ps.min()), 1))
    refusals = {
        "it cannot have delay_jitter; remove that, or jitter the clocks": block.delay_jitter_ps,
        "edges that jitter by half a period can pass each other; lower the jitter": (
            2 * circuit.jitter_ps[ends] >= period_ps[ends]
        ).any(),
        f"a float word has no bits to tear; give {block.source} a fixed state_format": (
            is_raw and not circuit[block.source].state_format.is_fixed
        ),
        f"its aperture outlasts a latency or a period; use one below {format_time(shortest_ps)}": (
            is_raw and aperture_ps >= shortest_ps
        ),
    }
    for cause in (cause for cause, applies in refusals.items() if applies):
        raise reader.refuse("crossing", cause)
    return replace(crossing, kind=link.crossing)
