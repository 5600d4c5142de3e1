"""What a simulation's buses and crossings carried, and how often its synchronizers would fail."""

import math

import numpy as np

from apnn_hw.arrays import Ints
from apnn_hw.circuit import Bus, Circuit
from apnn_hw.engines.kernel.traffic import Count
from apnn_hw.reports import Report

__all__ = ["BusLoad", "Traffic", "totalled", "traffic_of"]


class BusLoad(Report):
    mean_words: float
    """In a run."""
    load: float
    """The share of the time for which it was busy."""
    words_per_s: float
    mean_wait_ps: float
    """From a change until the bus takes it, or a newer value in its place."""
    longest_wait_ps: int


class Traffic(Report):
    buses: dict[str, BusLoad]
    close_reads: int = 0
    """Words that a raw port read while they changed."""
    torn_words: int = 0
    """Those of them that came out as neither the old word nor the new."""
    handshakes: int = 0
    synchronizer_mtbf_s: float = math.inf
    """The mean time between failures of any synchronizer, while the circuit is recalling."""


def totalled(counts: Ints) -> Ints:
    """From counts by run, neuron and `Count`, those of all runs together."""
    totals: Ints = counts.sum(axis=0)
    totals[:, Count.LONGEST_BUS_WAIT_PS] = counts[..., Count.LONGEST_BUS_WAIT_PS].max(axis=0)
    return totals


def traffic_of(circuit: Circuit, totals: Ints, spans_ps: Ints) -> Traffic:
    """`totals` were counted over these spans, of which there is one for each run."""
    time_ps, runs = max(float(spans_ps.sum(dtype=float)), 1), len(spans_ps)
    failures = _expected_failures(circuit, totals)
    return Traffic(
        buses={bus.name: _load(bus, totals[bus.senders], runs, time_ps) for bus in circuit.buses},
        close_reads=int(totals[:, Count.CLOSE_READS].sum()),
        torn_words=int(totals[:, Count.TORN_WORDS].sum()),
        handshakes=int(totals[:, Count.HANDSHAKES_IN].sum()),
        synchronizer_mtbf_s=time_ps * 1e-12 / failures if failures else math.inf,
    )


def _load(bus: Bus, counts: Ints, runs: int, time_ps: float) -> BusLoad:
    words = int(counts[..., Count.BUS_WORDS].sum())
    return BusLoad(
        mean_words=words / runs,
        load=min(words * bus.word_ps / time_ps, 1),  # The last word may outlast its run.
        words_per_s=words / time_ps * 1e12,
        mean_wait_ps=float(counts[..., Count.BUS_WAIT_PS].sum(dtype=float)) / max(words, 1),
        longest_wait_ps=int(counts[..., Count.LONGEST_BUS_WAIT_PS].max()),
    )


def _expected_failures(circuit: Circuit, totals: Ints) -> float:
    """A flip-flop whose input changes within its aperture is still undecided after a time t with
    the chance exp(−t / τ). A neuron with several kinds of crossing counts at its worst.
    """
    period_ps = circuit.period_ps
    chances = np.zeros(totals.shape)
    for layer, block in circuit.crossing_blocks:
        crossing, (receivers, sources) = block.crossing, circuit.ends(layer, block)
        crosses, tau_ps = circuit.crosses(receivers, sources), crossing.metastability_tau_ps
        if crossing.kind == "raw":
            # It has only the time that its PE leaves of a period.
            slack_ps = layer.timing.period_ps - layer.timing.latency_ps - layer.timing.hold_ps
            chances[layer.span, Count.CLOSE_READS] = np.maximum(
                chances[layer.span, Count.CLOSE_READS], np.exp(-slack_ps.clip(0) / tau_ps)
            )
            continue
        for ends, count in (receivers, Count.HANDSHAKES_IN), (sources, Count.HANDSHAKES_OUT):
            own = np.unique(ends[crosses])
            is_close = np.minimum(2 * crossing.aperture_ps / period_ps[own], 1)
            stays = np.exp(-(crossing.stages - 1) * period_ps[own] / tau_ps)
            chances[own, count] = np.maximum(chances[own, count], is_close * stays)
    return float((chances * totals).sum())
