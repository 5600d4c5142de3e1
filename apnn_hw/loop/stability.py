"""Whether errors die out in a feedback loop with clocks and delays.

One test is exact, and three are sufficient. `docs/reference/verdict.md` says when each applies.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from apnn_hw.arrays import Bools, Floats, Ints
from apnn_hw.circuit import Linearity
from apnn_hw.loop.growth import Budget, LinearMap, growth_of, top_eigenvalue
from apnn_hw.theory.spectra import DENSE_SIZE, spectral_radius

__all__ = [
    "EDGE",
    "Clocks",
    "Round",
    "TimedLoop",
    "any_schedule_gain",
    "descent_slack",
    "lockstep_gain",
    "node_share",
    "round_of",
]

EDGE = 1e-8
"""A gain this near 1 cannot be told from it."""

_MOST_FIRINGS = 64
"""Of one neuron, before all the clocks are back in step."""
_PASS_WORK = 60
"""For each link, to sort out its timing."""


def node_share(time_ps: Any, tau_ps: Any) -> Floats:
    """How much of its way an analog node goes in a time; 1 for a digital neuron."""
    with np.errstate(divide="ignore"):
        return np.asarray(-np.expm1(-np.maximum(time_ps, 1) / tau_ps))


@dataclass(frozen=True, eq=False)
class Clocks:
    """Arrays with an entry for each neuron. One that is not clocked has its least gap as period."""

    is_clocked: Bools
    is_poisson: Bools
    period_ps: Ints
    phase_ps: Ints
    jitter_ps: Ints
    latency_ps: Ints
    latency_jitter_ps: Ints
    tau_ps: Floats
    amplifier_tau_ps: Floats

    def __getitem__(self, neurons: Ints) -> "Clocks":
        return Clocks(*(array[neurons] for array in vars(self).values()))

    def share_after(self, time_ps: Any) -> Floats:
        return node_share(time_ps, self.tau_ps)


@dataclass(frozen=True, eq=False)
class TimedLoop:
    """Neurons that feed back to themselves, and the links among them."""

    clocks: Clocks
    receivers: Ints
    sources: Ints
    weights: Floats
    delay_ps: Ints
    delay_jitter_ps: Ints
    slopes: Floats
    """The steepest that each neuron's function gets."""
    linearity: Linearity = Linearity.LINEAR
    slews: bool = False
    has_momentum: bool = False

    @property
    def size(self) -> int:
        return len(self.slopes)

    @property
    def work(self) -> int:
        return _PASS_WORK * (len(self.weights) + 20_000)

    def matrix(self, values: Any) -> sparse.csr_array:
        return sparse.csr_array((values, (self.receivers, self.sources)), shape=(self.size,) * 2)

    def delayed(self, extra_ps: int) -> "TimedLoop":
        """With more delay on every link between two neurons."""
        return replace(self, delay_ps=self.delay_ps + extra_ps * (self.receivers != self.sources))

    @cached_property
    def steepest_weights(self) -> Floats:
        return self.weights * self.slopes[self.sources]


def _as_map(matrix: sparse.csr_array) -> LinearMap:
    if 3 * matrix.nnz > math.prod(matrix.shape):
        return LinearMap(matrix.toarray().__matmul__, matrix.shape[0], math.prod(matrix.shape) // 2)
    return LinearMap(matrix.__matmul__, matrix.shape[0], matrix.nnz)


@dataclass(frozen=True, eq=False)
class Round:
    """The firings of a loop until its clocks are back in step.

    Each link reads what its source gave `lag` rounds ago.
    Firings are numbered in time order, so a link with no lag has a source below its receiver.
    """

    round_ps: int
    firings: int
    receivers: Ints
    sources: Ints
    weights: Floats
    lags: Ints
    is_lockstep: bool
    """Whether each neuron fires once a round, and all read results of the same age."""

    def growth(self, budget: Budget, *, rough: bool = False) -> float:
        """An error's factor in each round: the spectral radius of the delay companion matrix."""
        stride = int(np.gcd.reduce(self.lags))
        lags, depths = self.lags // stride, np.ones(self.firings, np.int64)
        np.maximum.at(depths, self.sources, lags)
        budget.spend(_PASS_WORK * (len(lags) + float(depths.sum(dtype=float))))
        # The state is each firing's past results, newest first.
        newest, size, old = np.cumsum(depths) - depths, int(depths.sum()), lags > 0
        ends = (self.receivers[old], (newest[self.sources] + lags - 1)[old])
        reads = sparse.csr_array((self.weights[old], ends), shape=(self.firings, size))
        solve, fresh_links = None, int((~old).sum())
        # Symmetric weights that are read in lockstep have a far quicker direct solution.
        is_direct = size == self.firings <= DENSE_SIZE and size**3 < 1.5 * budget.left
        if is_direct and not fresh_links and not (reads - reads.T).count_nonzero():
            budget.spend(size**3 / 3)
            return math.pow(spectral_radius(reads), 1 / stride)
        past = _as_map(reads)
        if fresh_links:
            ends = (self.receivers[~old], self.sources[~old])
            fresh = sparse.csc_array((self.weights[~old], ends), shape=(self.firings,) * 2)
            triangle = sparse.eye_array(self.firings, format="csc") - fresh
            solve = splu(triangle, permc_spec="NATURAL", diag_pivot_thresh=0).solve

        def step(state: Floats) -> Floats:
            results, later = past.apply(state), np.empty_like(state)
            later[1:] = state[:-1]
            later[newest] = solve(results) if solve else results
            return later

        companion = LinearMap(step, size, past.links + 2 * fresh_links)
        return float(growth_of(companion, budget, rough=rough) ** (1 / stride))


def round_of(loop: TimedLoop, budget: Budget) -> Round | None:
    """The loop's round, if its clocks repeat and no jitter can change what a firing reads."""
    clocks = loop.clocks
    is_continuous = clocks.tau_ps + clocks.amplifier_tau_ps > 0
    if not clocks.is_clocked.all() or (clocks.jitter_ps * is_continuous).any():
        return None
    round_ps = 1
    for period_ps in np.unique(clocks.period_ps).tolist():
        round_ps = math.lcm(round_ps, period_ps)
        if round_ps > _MOST_FIRINGS * int(clocks.period_ps.min()):
            return None
    counts = round_ps // clocks.period_ps
    budget.spend(loop.work * counts.max())
    first, phase_ps = np.cumsum(counts) - counts, clocks.phase_ps % clocks.period_ps
    neuron, turn = _repeated(counts)
    fired_ps = phase_ps[neuron] + turn * clocks.period_ps[neuron]

    link, link_turn = _repeated(counts[loop.receivers])
    i, j = loop.receivers[link], loop.sources[link]
    reader = first[i] + link_turn
    # A firing reads the last one of its source whose result has arrived.
    time_ps = fired_ps[reader] - loop.delay_ps[link] - (phase_ps + clocks.latency_ps)[j]
    if clocks.jitter_ps.any() or clocks.latency_jitter_ps.any() or loop.delay_jitter_ps.any():
        early_ps = clocks.jitter_ps[i] + clocks.jitter_ps[j]
        late_ps = early_ps + clocks.latency_jitter_ps[j] + loop.delay_jitter_ps[link]
        newest = (time_ps + early_ps) // clocks.period_ps[j]
        newest = np.where(i == j, np.minimum(newest, link_turn - 1), newest)
        time_ps = time_ps - late_ps
        if (newest != time_ps // clocks.period_ps[j]).any():
            return None
    rounds, source_turn = np.divmod(time_ps // clocks.period_ps[j], counts[j])
    is_lockstep = counts.max() == 1 and rounds.min() == rounds.max()

    # A slow amplifier is one more firing, which reads the ports and is read at once by its node.
    share = clocks.share_after(clocks.period_ps)[neuron]
    slow = np.flatnonzero(clocks.amplifier_tau_ps[neuron])
    amplifiers, summing = len(neuron) + np.arange(len(slow)), np.arange(len(neuron))
    summing[slow] = amplifiers
    turns_back, earlier_turn = np.divmod(turn - 1, counts[neuron])
    earlier = first[neuron] + earlier_turn
    earlier, turns_back = (
        np.r_[earlier, summing[earlier[slow]]],
        np.r_[turns_back, turns_back[slow]],
    )
    share = np.r_[share, node_share(clocks.period_ps, clocks.amplifier_tau_ps)[neuron[slow]]]
    kept = np.flatnonzero(share < 1)
    order = np.argsort(np.argsort(np.r_[2 * fired_ps + 1, 2 * fired_ps[slow]], kind="stable"))
    return Round(
        round_ps,
        len(share),
        receivers=order[np.r_[summing[reader], kept, slow]],
        sources=order[np.r_[first[j] + source_turn, earlier[kept], amplifiers]],
        weights=np.r_[share[summing[reader]] * loop.weights[link], 1 - share[kept], share[slow]],
        lags=-np.r_[rounds, turns_back[kept], 0 * slow],
        is_lockstep=bool(is_lockstep),
    )


def _repeated(counts: Ints) -> tuple[Ints, Ints]:
    """Each index as often as its count, and which repetition that is.

    >>> [part.tolist() for part in _repeated(np.array([2, 1]))]
    [[0, 0, 1], [0, 1, 0]]
    """
    index = np.repeat(np.arange(len(counts)), counts)
    return index, np.arange(len(index)) - (np.cumsum(counts) - counts)[index]


def any_schedule_gain(loop: TimedLoop, budget: Budget) -> float:
    """ρ(|W|). Below 1, every schedule converges (Chazan and Miranker, 1969)."""
    budget.spend(loop.work / 2)
    return growth_of(_as_map(loop.matrix(np.abs(loop.steepest_weights))), budget)


def lockstep_gain(loop: TimedLoop, budget: Budget) -> float:
    """‖W‖₂. Below 1, a lockstep schedule converges, whatever bends or clips its neurons."""
    budget.spend(loop.work)
    matrix = loop.matrix(loop.steepest_weights)
    forth, back = _as_map(matrix), _as_map(matrix.T.tocsr())
    square = LinearMap(lambda vector: back.apply(forth.apply(vector)), loop.size, 2 * forth.links)
    return math.sqrt(max(top_eigenvalue(square, budget), 0))


def descent_slack(loop: TimedLoop, budget: Budget) -> float:
    """Above 0 if writes lower the energy xᵀ(I − W)x by more than stale ports can raise it.

    Let x be the error and E = ½ xᵀ(I − W)x, with I − W positive definite. Order the writes in time.
    One that moves neuron i by s changes E by at most

        −s² (1/α − (1 − Wᵢᵢ)/2) + |s| Σⱼ |Wᵢⱼ| |uⱼ|,

    where uⱼ adds up the writes of j that the firing had not seen, and α is the share of its way
    that an analog node goes, or 1. Clipping the write to a range keeps this true. Let Nᵢⱼ bound how
    many writes of j miss, or are missed by, one write of i; latencies, delays, periods and phases
    give it. Summed over all writes, E falls by at least μ Σ s², where

        2μ = 1 − λmax(N ∘ |W| − diag(Wᵢᵢ + 2/α − 2)).

    If μ > 0 the steps are square-summable, so the error goes to 0. An unsymmetric part of W counts
    as a disturbance, and a bound on its gain is taken off μ.
    """
    clocks = loop.clocks
    if loop.linearity > Linearity.CLIPPED or clocks.is_poisson.any() or loop.has_momentum:
        return 0.0
    if clocks.amplifier_tau_ps.any():  # A second pole overshoots, so the energy need not fall.
        return 0.0
    budget.spend(4 * loop.work)
    weights = loop.matrix(loop.weights)
    symmetric = sparse.csr_array((weights + weights.T) / 2)
    curvature = 1 - top_eigenvalue(_as_map(symmetric), budget)
    if curvature <= EDGE or not symmetric.nnz:
        return 0.0

    # A write has not seen those that came up to `blind_ps` before it.
    is_own_news = (loop.receivers == loop.sources) & ~clocks.is_clocked[loop.receivers]
    blind_ps = loop.delay_ps + loop.delay_jitter_ps + clocks.latency_ps[loop.receivers]
    blind_ps = blind_ps + clocks.latency_jitter_ps[loop.receivers] * ~is_own_news
    pairs, blind = symmetric.tocoo(), loop.matrix(blind_ps)
    i, j = pairs.coords
    overlaps = _overlaps(clocks, i, j, np.maximum(blind[i, j], 1), np.maximum(blind[j, i], 1))
    stale = sparse.csr_array((overlaps * np.abs(pairs.data), (i, j)), shape=pairs.shape)
    longest_step = clocks.share_after(clocks.period_ps + 2 * clocks.jitter_ps)
    damping = symmetric.diagonal() + 2 * clocks.is_clocked * (1 / longest_step - 1)
    risk = sparse.csr_array(stale - sparse.diags_array(damping))
    descent = (1 - top_eigenvalue(_as_map(risk), budget)) / 2

    skew = _norm_bound(weights - symmetric)
    if skew > 1e-13:
        if loop.slews:
            return 0.0
        spread_ps = 2 * clocks.jitter_ps + clocks.latency_jitter_ps
        window_ps = 2 * blind_ps.max() + (clocks.period_ps + spread_ps).max()
        writes = np.ceil((window_ps + spread_ps) / clocks.period_ps).max()
        shortest_step = clocks.share_after(clocks.period_ps - 2 * clocks.jitter_ps).min()
        reach = _norm_bound(weights)
        distance = (2 + reach if loop.linearity == Linearity.CLIPPED else 1) / curvature
        descent -= skew * writes * (2 + distance * (1 + 1 / shortest_step + reach))
    return float(min(descent, 1) * curvature) if descent > EDGE else 0.0


def _norm_bound(matrix: Any) -> float:
    """At least ‖|matrix|‖₂."""
    return math.sqrt(abs(matrix).sum(axis=0).max() * abs(matrix).sum(axis=1).max())


def _overlaps(clocks: Clocks, i: Any, j: Any, before_ps: Ints, after_ps: Ints) -> Floats:
    """How many writes of j can be blind to a write of i, or unseen by it, or the other way round.

    They lie less than `before_ps` before it, or `after_ps` after it.
    """
    period_ps = clocks.period_ps
    spread_ps = (2 * clocks.jitter_ps + clocks.latency_jitter_ps) * clocks.is_clocked
    of_i, of_j = (np.ceil((before_ps + after_ps + spread_ps[k]) / period_ps[k]) for k in (i, j))
    earlier = np.ceil((before_ps + spread_ps[i]) / period_ps[i]) - 1
    overlaps = np.where(i == j, 2 * earlier, np.sqrt(of_i * of_j))
    # On one period the phases are known, which may keep two neurons apart altogether.
    written_ps = clocks.phase_ps + clocks.latency_ps
    offset_ps, doubt_ps = written_ps[j] - written_ps[i], spread_ps[i] + spread_ps[j]
    known = -((offset_ps - after_ps - doubt_ps) // period_ps[i]) - 1 - (i == j)
    known -= (-before_ps - doubt_ps - offset_ps) // period_ps[i]
    in_step = clocks.is_clocked[i] & clocks.is_clocked[j] & (period_ps[i] == period_ps[j])
    return np.asarray(np.where(in_step, np.minimum(overlaps, known), overlaps))
