"""A circuit's feedback loops, as the plain arrays that the stability tests take."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from apnn_hw.arrays import Bools, Ints
from apnn_hw.circuit import Block, Circuit, Layer, Linearity
from apnn_hw.circuit.paths import Paths
from apnn_hw.loop.growth import Budget
from apnn_hw.loop.stability import Clocks, TimedLoop

__all__ = ["Part", "parts_of"]


@dataclass(frozen=True, eq=False)
class Part:
    """The loops that begin in one layer. A circuit converges if and only if each part does."""

    neurons: Ints
    loop: TimedLoop
    read_variance: float
    """The most error power that read noise makes of a unit error, in one firing."""
    has_raw_links: bool
    """Whether a word can tear in it, and so be further out than any error was."""


def parts_of(circuit: Circuit, closed: Bools, tick_ps: int, budget: Budget) -> Iterator[Part]:
    """The parts that are left when these switches are closed, and move on multiples of a tick."""
    blocks = circuit.feedback_blocks
    if not blocks:
        return
    budget.spend(60 * sum(len(block) for _, block in blocks) + 1e6)
    passed = np.where(closed, circuit.per_neuron(lambda layer: layer.gain_when_clamped), 1)
    columns = [_open_links(circuit, layer, block, passed != 0) for layer, block in blocks]
    columns += [each for layer in circuit if layer.momentum for each in _momentum_links(layer)]
    i, j, weights, delay_ps, jitter_ps, variance, is_raw = map(
        np.concatenate, zip(*columns, strict=True)
    )
    is_raw = is_raw & circuit.crosses(i, j) if is_raw.any() else is_raw
    gains = circuit.per_neuron(lambda layer: layer.pe.gain)
    weights = weights * (gains * (passed != 0))[i] * passed[j]
    live = weights != 0
    graph = sparse.csr_array((weights[live], (i[live], j[live])), shape=(circuit.size,) * 2)
    count, component = sparse.csgraph.connected_components(graph, connection="strong")
    first_layer = np.full(count, len(circuit.layers))
    np.minimum.at(first_layer, component, circuit.layer_of)
    part_of_link = np.where(live & (component[i] == component[j]), first_layer[component][i], -1)

    clocks = _clocks(circuit, tick_ps)
    slopes = circuit.per_neuron(lambda layer: layer.steepest)
    linearities = circuit.per_neuron(lambda layer: layer.linearity)
    slews = circuit.per_neuron(lambda k: k.pe.node.slew_per_ps < math.inf)
    powers = circuit.per_neuron(lambda k: k.pe.read_noise_power(k.timing.interval_ps))
    powers = gains**2 * np.where(clocks.is_clocked, powers, 1)
    for part in np.flatnonzero(np.bincount(part_of_link + 1)[1:]):
        own = part_of_link == part
        is_member = np.bincount(i[own], minlength=circuit.size) > 0
        neurons, number = np.flatnonzero(is_member), np.cumsum(is_member) - 1
        loop = TimedLoop(
            clocks[neurons],
            number[i[own]],
            number[j[own]],
            weights[own],
            delay_ps[own],
            jitter_ps[own],
            slopes[neurons],
            Linearity(linearities[neurons].max()),
            bool(slews[neurons].any()),
            has_momentum=any(circuit.layers[k].momentum for k in set(circuit.layer_of[neurons])),
        )
        noise = np.bincount(loop.sources, variance[own] * powers[i[own]])
        yield Part(neurons, loop, float(noise.max()), bool(is_raw[own].any()))


def _open_links(circuit: Circuit, layer: Layer, block: Block, is_open: Bools) -> tuple[Any, ...]:
    """The links between neurons that errors can pass, with all that is known of each."""
    i, j = circuit.ends(layer, block)
    kept = np.flatnonzero(is_open[i] & is_open[j])
    variance = 0.0 if block.read_variance is None else block.read_variance
    jitter_ps, is_raw = block.delay_jitter_ps + block.wait_ps, block.crossing.kind == "raw"
    facts = i, j, block.weights, block.delay_ps, jitter_ps, variance, is_raw
    return tuple(np.broadcast_to(each, len(block))[kept] for each in facts)


def _momentum_links(layer: Layer) -> Iterator[tuple[Any, ...]]:
    """Momentum as two links of each PE from itself, which read its last two results."""
    own, timing, none = layer.start + np.arange(layer.size), layer.timing, np.zeros(layer.size, int)
    for age, weight in ((1, layer.momentum), (2, -layer.momentum)):
        delay_ps = age * timing.period_ps - timing.latency_ps - timing.period_ps // 2
        yield own, own, np.full(layer.size, weight), delay_ps, none, none, none > 0


def _clocks(circuit: Circuit, tick_ps: int) -> Clocks:
    trigger = circuit.per_neuron(lambda k: k.timing.trigger)
    latency_ps = circuit.per_neuron(lambda k: k.timing.latency_ps)
    tau_ps = circuit.per_neuron(lambda k: k.pe.node.time_constant_ps)
    is_clocked = trigger == "clock"
    is_regular = not (circuit.has_random_timing or circuit.is_routed)
    if is_regular and (trigger[circuit.mask("floating")] == "change").any():
        # If all that can happen falls on multiples of its latency, a self-timed PE might as well
        # fire at each of them: the extra firings change nothing.
        is_plain = circuit.per_neuron(
            lambda k: not (k.timing.send_threshold or k.pe.slowest_tau_ps)
        )
        is_clocked |= is_plain & (latency_ps == math.gcd(tick_ps, _tick_ps(circuit)))
    period_ps = circuit.per_neuron(lambda k: k.timing.interval_ps)
    phase_ps = circuit.per_neuron(lambda k: k.timing.phase_ps)
    for layer, clock in _hidden_clocks(circuit).items() if tick_ps != 1 else ():
        is_clocked[layer.span] = True
        period_ps[layer.span], phase_ps[layer.span], latency_ps[layer.span] = clock
    return Clocks(
        is_clocked=is_clocked,
        is_poisson=trigger == "poisson",
        period_ps=period_ps,
        phase_ps=phase_ps,
        jitter_ps=circuit.jitter_ps,
        latency_ps=latency_ps,
        latency_jitter_ps=circuit.per_neuron(lambda k: k.timing.latency_jitter_ps),
        tau_ps=tau_ps,
        amplifier_tau_ps=circuit.per_neuron(lambda k: k.pe.amplifier_tau_ps),
    )


def _hidden_clocks(circuit: Circuit) -> dict[Layer, tuple[int, int, int]]:
    """Self-timed hidden layers that finish within each period of a loop's one clock might as well
    fire once, on their last ports. This gives each a period, a phase and a latency for that.
    """
    clocked = [layer for layer in circuit.looped_layers if layer.timing.trigger == "clock"]
    others = [layer for layer in circuit.looped_layers if layer not in clocked]
    if not (clocked and others) or circuit.has_random_timing or circuit.is_routed:
        return {}
    clocks = set().union(*(layer.timing.clocks for layer in clocked))
    (period_ps, phase_ps), paths = min(clocks), Paths(circuit, clocked)
    fits = len(clocks) == 1 and paths.longest_ps <= period_ps
    if not fits or any(k.name not in paths.writes_ps or k.has_memory for k in others):
        return {}
    last_ports_ps = {layer: max(paths.arrivals_ps(layer)) for layer in others}
    return {
        layer: (period_ps, phase_ps + time_ps, paths.writes_ps[layer.name][1] - time_ps)
        for layer, time_ps in last_ports_ps.items()
    }


def _tick_ps(circuit: Circuit) -> int:
    times_ps = [
        times
        for k in circuit.firing_layers
        for times in (
            k.timing.period_ps,
            k.timing.phase_ps,
            k.timing.latency_ps,
            *(block.delay_ps for block in k.blocks),
        )
    ]
    return int(np.gcd.reduce(np.concatenate(times_ps)))
