"""The one linear model of a circuit: what its links, amplifiers and activations do to errors.

It has three views. A `Loop` is the matrices of one iteration, `small_signal_circuit` is a circuit
that the engines can run under its own timing, and `loop.timed` has the arrays that proofs take.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from apnn_hw.arithmetic import FLOAT
from apnn_hw.arrays import Bools, Floats, alike
from apnn_hw.circuit import Circuit, Layer, Linearity
from apnn_hw.loop.stability import node_share
from apnn_hw.theory import spectra
from apnn_hw.theory.spectra import Matrix

__all__ = ["Linearization", "Loop", "fed_states", "linearized", "loop_of", "small_signal_circuit"]


def fed_states(circuit: Circuit, clamps: Floats) -> Floats:
    """The clamps as the registers hold them, and the hidden neurons that follow from them alone.

    The other neurons are NaN, as they are in `clamps`.
    """
    states = np.array(clamps)
    for layer in circuit:
        own = states[:, layer.span]
        if layer.kind != "hidden":
            np.copyto(own, layer.state_format.convert(own), where=~np.isnan(own))
        elif circuit.feed_forward[layer.start] and len(states):
            from apnn_hw.datapath.firing import evaluate  # It loads Numba, which takes a second.

            own[:] = evaluate(circuit, layer, np.nan_to_num(states))
    return states


def linearized(circuit: Circuit, around: Floats | None) -> Circuit:
    """The circuit with each curved layer's slopes, in the states `around`, put into its weights.

    With no states, every activation counts as the identity.
    """
    if around is None or circuit.loop_linearity < Linearity.CURVED:
        return circuit

    def sloped(layer: Layer) -> Layer:
        if circuit.feed_forward[layer.start] or not layer.blocks:
            return layer
        slopes = layer.activations.slopes(circuit.sums(layer, around[None]))[0]
        with np.errstate(all="ignore"):
            gains = layer.pe.link_gains(layer.blocks, circuit.ports(layer, around))
            blocks = [
                replace(block, weights=np.nan_to_num(own * slopes[block.receivers]))
                for block, own in zip(layer.blocks, gains, strict=True)
            ]
        return replace(layer, blocks=tuple(blocks))

    return circuit.with_layers(sloped)


def small_signal_circuit(circuit: Circuit, excited: Bools | None = None) -> Circuit:
    """The circuit that errors obey in a `linearized` one: float, with no bias, limit or noise.

    The `excited` neurons, by default all that are in the loop, start at random. The rest stay at 0.
    """
    excited = ~circuit.feed_forward if excited is None else excited
    start = np.random.default_rng(0).standard_normal(circuit.size) * excited

    def for_errors(layer: Layer) -> Layer:
        plain = replace(layer.as_input(), initial=start[layer.span])
        if circuit.feed_forward[layer.start]:
            return plain
        blocks = [
            replace(
                block,
                weights=block.weights * excited[layer.start + block.receivers],
                formats=(FLOAT,) * layer.size,
                read_variance=None,
            )
            for block in layer.blocks
            if not circuit.feed_forward[circuit[block.source].start]
        ]
        return replace(
            plain,
            kind=layer.kind,
            pe=layer.pe.linearized(),
            blocks=tuple(blocks),
            timing=replace(layer.timing, send_threshold=0.0),
            momentum=layer.momentum,
            clamp_relaxation=layer.clamp_relaxation,
        )

    return circuit.with_layers(for_errors)


@dataclass(frozen=True, eq=False)
class Loop:
    """One iteration, s ← T3 f + T4 s + bias, with the gains, leaks and offsets as built.

    A matrix is a SciPy sparse array if it is large and mostly zero, and otherwise dense.
    """

    moving: Bools
    """The rows of T3 and T4: floating neurons whose switches are open, or whose clamps are soft."""
    clamped: Bools
    """The columns of T3: inputs, hidden neurons fed by them alone, and closed switches."""
    t3: Matrix
    t4: Matrix
    bias: Floats
    shares: Floats
    """How much of its way each neuron's node goes in one iteration; 1 for a digital one."""
    amplifier_shares: Floats
    """The same for the amplifier that drives the node; 1 for an ideal one."""
    momentum: Floats
    """Each row's β. It changes how the loop moves, and not where it rests."""

    @property
    def free(self) -> Bools:
        return self.moving & ~self.clamped

    @cached_property
    def radius(self) -> float:
        """An error's factor in each iteration, in the long run."""
        betas = self.momentum
        if not betas.any() or np.ptp(betas) or not spectra.has_cheap_spectrum(self.t4):
            return spectra.spectral_radius(self.transition)
        # Each eigenvalue λ gives the two roots of z² − (λ + β) z + β.
        half = (spectra.eigenvalues(self.t4) + betas[0]) / 2
        root = np.sqrt(half**2 - betas[0] + 0j)
        return float(np.abs([half + root, half - root]).max())

    @cached_property
    def transition(self) -> Matrix:
        """What an iteration does to errors. It is T4 if every neuron is digital and plain.

        A neuron with momentum or a slow amplifier has a second value, which follows all the nodes:
        its node before, or its amplifier's output.
        """
        if not self.momentum.any() and (self.amplifier_shares == 1).all():
            return self.relaxed(self.shares).t4
        each: Any = sparse.diags_array
        shares, taken, betas = self.shares, self.amplifier_shares, self.momentum
        driven, is_earlier = each(taken) @ sparse.csr_array(self.t4), 1.0 * (betas != 0)
        nodes = [
            each(shares) @ driven + each(1 - shares + betas),
            each(shares * (1 - taken) - betas),
        ]
        seconds = [each(1 - is_earlier) @ driven + each(is_earlier), each(1 - taken)]
        return _compact(sparse.block_array([nodes, seconds], format="csr"))

    @cached_property
    def stalling_radius(self) -> float:
        """The ρ for which rounding stalls it about 0.5 / (1 − ρ) LSB short of its rest."""
        if (self.shares * self.amplifier_shares < 1).any():
            # A slow node is not rounded, so it goes all the way in the end.
            whole = np.ones(len(self.shares))
            return replace(self, shares=whole, amplifier_shares=whole).stalling_radius
        if not (self.momentum.any() and spectra.is_stable(self.radius)):
            return self.radius
        shift = 1 + 2 * float(self.momentum.max())  # No stable eigenvalue is below minus this.
        shifted = self.relaxed(np.full(len(self.momentum), 1 / (1 + shift))).t4
        return max(spectra.spectral_radius(shifted) * (1 + shift) - shift, 0.0)

    @cached_property
    def is_stable(self) -> bool:
        """Whether errors die out when all neurons step together. Slow nodes can steady a loop."""
        return spectra.powers_shrink(self.transition)

    @cached_property
    def steady_weights(self) -> Floats:
        """W = (I − T4)⁻¹ T3; NaN if the steady state is not unique."""
        return spectra.steady_state(self.t4, self.t3)

    @cached_property
    def noise_gain(self) -> float:
        """The rms steady error for unit noise on each clamped neuron."""
        return spectra.noise_gain(self.t4, self.t3) if self.moving.any() else 0.0

    def relaxed(self, thetas: Floats) -> "Loop":
        """With θT + (1 − θ)I for weights, given a θ for each row. It keeps its steady state."""
        if (thetas == 1).all():
            return self
        t3, t4 = (_scaled_rows(thetas, matrix) for matrix in (self.t3, self.t4))
        kept = np.diag(1 - thetas) if isinstance(t4, np.ndarray) else sparse.diags_array(1 - thetas)
        return replace(self, t3=t3, t4=t4 + kept, bias=thetas * self.bias)

    def folded(self) -> "Loop":
        """The loop-free circuit that has the same steady state."""
        bias = spectra.steady_state(self.t4, self.bias[:, None])[:, 0]
        t4, still = np.zeros(self.t4.shape), 0 * self.momentum
        return replace(self, t3=self.steady_weights, t4=t4, bias=bias, momentum=still)

    def step(self, states: Floats) -> Floats:
        """The `moving` neurons after one iteration from each row of all neurons' values."""
        driven = self.t3 @ states[:, self.clamped].T + self.t4 @ states[:, self.moving].T
        return np.asarray(driven.T + self.bias)

    def steady_states(self, starts: Floats) -> Floats:
        """Each row of all neurons' values, with the `moving` ones where they would come to rest.

        Where the steady state is not unique, it is the one nearest the start.
        """
        states = starts.copy()
        with np.errstate(all="ignore"):
            moves = (self.step(starts) - starts[:, self.moving]).T
        finite = np.isfinite(moves).all(axis=0)  # One run that overflows must not spoil the rest.
        solved = spectra.steady_state(self.t4, np.where(finite, moves, 0), nearest=True)
        states[:, self.moving] += np.where(finite, solved, math.nan).T
        return states


def _scaled_rows(factors: Floats, matrix: Matrix) -> Any:
    if (factors == 1).all():
        return matrix
    if isinstance(matrix, np.ndarray):
        return factors[:, None] * matrix
    return sparse.diags_array(factors) @ matrix


def _compact(matrix: Any) -> Matrix:
    if isinstance(matrix, np.ndarray):
        return matrix
    is_dense = math.prod(matrix.shape) <= spectra.DENSE_SIZE**2 + 2 * matrix.nnz
    return np.asarray(matrix.toarray()) if is_dense else sparse.csr_array(matrix)


class Linearization:
    """What a circuit's loops have in common, whichever switches are closed.

    A hidden layer inside the loop is taken to answer within one iteration, so it is replaced by its
    sources. So are the other hidden layers, if `from_inputs` says that they are linear too.
    """

    def __init__(
        self, circuit: Circuit, around: Floats | None = None, *, from_inputs: bool = False
    ) -> None:
        self._circuit, self._floating = circuit, circuit.mask("floating")
        self._fed = circuit.mask("input") if from_inputs else circuit.feed_forward
        gains = circuit.per_neuron(lambda layer: layer.pe.gain)
        weights = _scaled_rows(gains, linearized(circuit, around).weight_matrix())
        bias = gains * circuit.bias + circuit.per_neuron(lambda layer: layer.pe.offset)
        rows, self._bias = weights[np.flatnonzero(self._floating)], bias[self._floating]
        self._replaced = [
            (layer.span, weights[layer.span], bias[layer.span])
            for layer in circuit
            if layer.kind == "hidden" and not self._fed[layer.start]
        ]
        for span, own_weights, own_bias in reversed(self._replaced):
            through = rows[:, span]
            # Few neurons between many make a dense product, which is far quicker made as one.
            product = _compact(through) @ _compact(own_weights)
            rows, self._bias = rows + product, self._bias + through @ own_bias
        self._rows: Any = _compact(rows)
        self._when_clamped = circuit.per_neuron(lambda layer: layer.gain_when_clamped)
        self._momentum = circuit.per_neuron(lambda layer: layer.momentum)
        self._shares = circuit.per_neuron(
            lambda layer: node_share(layer.timing.interval_ps, layer.pe.node.time_constant_ps)
        )
        self._amplifier_shares = circuit.per_neuron(
            lambda layer: node_share(layer.timing.interval_ps, layer.pe.amplifier_tau_ps)
        )

    def loop(self, closed: Bools | None = None) -> Loop:
        """`closed` marks, among all neurons, the floating ones that are clamped."""
        closed = self._floating & (False if closed is None else closed)
        gains = np.where(closed, self._when_clamped, 1.0)
        moving, clamped = self._floating & (gains != 0), self._fed | closed
        own = np.flatnonzero(moving[self._floating])
        rows = _scaled_rows(gains[moving], self._rows[own] if closed.any() else self._rows)
        t3, t4 = (_compact(rows[:, np.flatnonzero(columns)]) for columns in (clamped, moving))
        if (soft := moving & closed).any():
            # In T3, a soft clamp's column is its stimulus, which reaches its own register alone.
            ends = np.flatnonzero(soft[moving]), np.flatnonzero(soft[clamped])
            pulls = sparse.csr_array((1 - gains[soft], ends), shape=t3.shape)
            t3 = _compact(_scaled_rows(1.0 * ~soft[clamped], t3.T).T + pulls)  # type: ignore[arg-type]
        shares = self._shares[moving], self._amplifier_shares[moving]
        bias, momentum = gains[moving] * self._bias[own], (gains * self._momentum)[moving]
        return Loop(moving, clamped, t3, t4, bias, *shares, momentum)

    def steady_states(self, fed: Floats, closed: Bools) -> Floats:
        """Where a linear circuit comes to rest, for rows of `fed_states` and of closed switches."""
        states = np.where(closed | self._fed, fed, self._circuit.initial)
        for runs in alike(closed):
            states[runs] = self.loop(closed[runs[0]]).steady_states(states[runs])
        for span, weights, bias in self._replaced:
            states[:, span] = (weights @ states.T).T + bias
        return states


def loop_of(circuit: Circuit, closed: Bools | None = None, around: Floats | None = None) -> Loop:
    return Linearization(circuit, around).loop(closed)
