"""How a circuit does on clamp masks that are like its workload's, but not among them."""

import math
from functools import cached_property

import numpy as np
from scipy.special import bdtrc

from apnn_hw.arrays import Bools, Floats, Ints, alike
from apnn_hw.circuit import Circuit, Linearity
from apnn_hw.loop.linear import Linearization
from apnn_hw.netlist import Netlist
from apnn_hw.studies.measures.total_error import STANDARD_ERRORS, Workload
from apnn_hw.theory.pruning import by_fan_in
from apnn_hw.theory.spectra import as_dense

__all__ = ["FreshMasks"]

_FEWEST_IN_A_SAMPLE = 8
"""A stimulus with fewer masks is taken to have all that there are."""
_SOLVED, _SIMULATED, _FEWEST = 4096, 2048, 64
_MOST_SOLVING, _MOST_SIMULATED_LINKS = 2**26, 2**20
_MOST_NEURONS = 1024
_FAMILY = 64
"""The margin is that of a test of this many masks."""
_NO_CHANCE = 1e-6
"""Neurons count as never lost only if it is this unlikely that the masks just missed so many."""
_SQUARINGS = 16
_CLIMBS, _CLIMBERS = 2, 32


class FreshMasks:
    """The source of new masks for a workload whose own are only a sample.

    In a sparse loop a rare mask has most of the error, so a small sample says little of the next.
    The new masks are drawn from the netlist's `[masks]`, if the workload is `of_its_family`.
    Otherwise they are the workload's, shuffled among the neurons whose switches may differ.
    """

    def __init__(self, netlist: Netlist, workload: Workload, *, of_its_family: bool) -> None:
        self._netlist, self._workload = netlist, workload
        self._family = netlist.masks if of_its_family else None
        self._last: tuple[Netlist | None, tuple[float, float] | None] = None, None
        self.apply = bool(len(netlist.patterns)) and len(workload.masks) >= _FEWEST_IN_A_SAMPLE

    @cached_property
    def _varies(self) -> Bools:
        """The switches that differ among the masks, or that a few masks left closed by chance."""
        own, floating = self._workload.masks, self._workload.floating
        closed = np.asarray(own.all(axis=0))
        chance = float(np.prod(own[:, floating].mean(axis=1)))
        by_chance = bdtrc(closed[floating].sum() - 1, floating.sum(), chance) > _NO_CHANCE
        return np.asarray(own.any(axis=0) & (~closed | (floating & by_chance)))

    @property
    def losable(self) -> Bools:
        """For each floating neuron, whether the workload or a new mask may leave it free."""
        own = self._workload.masks
        masks = np.vstack([own, self._solved]) if self.apply else own
        return np.asarray(~masks[:, self._workload.floating].all(axis=0))

    def _drawn(self, count: int, seed: int) -> Bools:
        """Closed switches that single out a pattern."""
        own, random = self._workload.masks, np.random.default_rng([seed, 2])
        masks, varies = own[np.arange(count) % len(own)], self._varies
        masks[:, varies] = random.permuted(masks[:, varies], axis=1)
        if self._family:
            masks = self._netlist.circuit.visible & ~self._family.draw(
                count, self._family.seed + 1 + seed
            )
        usable = np.count_nonzero(self._workload.floating & ~masks, axis=1) > 0
        for runs in alike(masks):
            usable[runs] &= not self._netlist.underdetermined(masks[runs[0]])
        return masks[usable] if usable.any() else own

    def workload(self, seed: int) -> Workload:
        """A workload with this seed's noise and, if they `apply`, a new mask for each run."""
        own, library = self._workload, self._netlist.library.ideal
        if not self.apply:
            return Workload(own.clamps, own.targets, own.floating, own.input_noise, seed)
        affordable = _MOST_SIMULATED_LINKS // max(self._netlist.circuit.links, 1)
        masks = self._drawn(min(max(affordable, 2 * _FEWEST), _SIMULATED), seed)
        targets = library[np.random.default_rng(seed).permutation(len(masks)) % len(library)]
        clamps = np.where(masks, targets, np.nan)
        return Workload(clamps, targets, own.floating, own.input_noise, seed, is_sample=True)

    @cached_property
    def _solved(self) -> Bools:
        lost = int(self._workload.free.sum(axis=1).max())
        count = min(max(_MOST_SOLVING // lost**3, _FEWEST), _SOLVED)
        return self._drawn(count, self._workload.seed)

    @cached_property
    def _distinct(self) -> tuple[Bools, Ints]:
        return np.unique(self._solved, axis=0, return_counts=True)

    @cached_property
    def sample(self) -> Workload:
        """New masks that a search may simulate."""
        return self.workload(self._workload.seed).thinned(4 * _FAMILY)

    def bound(self, netlist: Netlist, own_error: float) -> float:
        """The total error on new masks, with a margin, given that on the workload's own.

        A linear circuit's is solved for thousands of masks. Any other is simulated on fewer.
        """
        if not self.apply:
            return own_error
        if (solved := self._solution(netlist)) is None:
            return max(own_error, self.sample.measure(netlist).total_error_bound)
        # What the closed form leaves out, such as saturation, is taken to be the same on all masks.
        return max(own_error, math.sqrt(max(own_error**2 - solved[0], 0) + solved[1]))

    def estimate(self, netlist: Netlist) -> float:
        """What `bound` is at least, with no simulation."""
        return math.sqrt((self._solution(netlist) or (0, 0))[1])

    def _solution(self, netlist: Netlist) -> tuple[float, float] | None:
        """The mean squared error on the workload's masks, and on new ones with the margin."""
        if self._last[0] is netlist:
            return self._last[1]
        circuit, floating, solved = netlist.circuit, self._workload.floating, None
        is_linear = all(k.linearity.max() < Linearity.CURVED for k in circuit)
        is_soft = any(layer.fires_while_clamped for layer in circuit)
        if is_linear and not is_soft and circuit.size <= _MOST_NEURONS:
            squares_of = _ClosedForm(circuit, self._netlist.patterns, self._workload.input_noise)
            own, new = (
                squares_of(~k[:, floating]) for k in (self._workload.masks, self._distinct[0])
            )
            solved = (0.0, math.inf)
            if np.isfinite(np.r_[own, new]).all() and not self._has_rare_unstable_mask(
                squares_of, new
            ):
                new = new.repeat(self._distinct[1])
                solved = own.mean(), new.mean() + STANDARD_ERRORS * new.std() / math.sqrt(_FAMILY)
        self._last = netlist, solved
        return solved

    def _has_rare_unstable_mask(self, squares_of: "_ClosedForm", squares: Floats) -> bool:
        """Climb from the worst masks, by moving one clamp, to those too rare to have been drawn."""
        (masks, counts), random = self._distinct, np.random.default_rng(0)
        if counts.min() > 1:  # The family is so small that all of it has been drawn.
            return False
        varies = (masks != masks[0]).sum(axis=0) > 0
        for _ in range(_CLIMBS):
            masks = masks[np.argsort(-squares)[:_CLIMBERS]].repeat(len(self._solved) // 128 + 1, 0)
            draws, rows = random.random(masks.shape) * varies, np.arange(len(masks))
            opened, closed = ((draws * side).argmax(axis=1) for side in (masks, ~masks))
            movable = varies[opened] & varies[closed] & masks[rows, opened] & ~masks[rows, closed]
            masks[rows, opened] ^= movable
            masks[rows, closed] ^= movable
            squares = squares_of(~masks[:, self._workload.floating])
            if not all(map(self._netlist.underdetermined, masks[np.isinf(squares)])):
                return True
            squares[np.isinf(squares)] = 0
        return False


class _ClosedForm:
    """The mean squared error of a linear loop under each of many masks; infinite if unstable."""

    def __init__(self, circuit: Circuit, patterns: Floats, noise: float) -> None:
        loop = Linearization(circuit, from_inputs=True).loop()
        states = np.zeros((len(patterns), circuit.size))
        states[:, circuit.visible] = patterns
        self._t4, t3 = as_dense(loop.t4), as_dense(loop.t3)
        misses = loop.step(states) - states[:, loop.moving]
        carried = circuit.per_neuron(lambda layer: 2.0**-layer.residual_bits)
        # Rounding stops each neuron up to half a step short of its sum.
        rounding = np.diag((circuit.steps * carried)[loop.moving] ** 2 / 12)
        self._variance, self._damping = noise**2, 1 / (1 + loop.momentum)
        self._drive = misses.T @ misses / len(misses) + rounding
        self._drive += self._variance * (t3 @ t3.T + self._t4 @ self._t4.T)

    def __call__(self, lost: Bools) -> Floats:
        squares = np.zeros(len(lost))
        for rows, own in by_fan_in(lost):
            block = own[:, :, None], own[:, None, :]
            t4, identity = self._t4[block], np.eye(own.shape[1])
            # For real eigenvalues, momentum β is stable just where θ / (1 + β) without it is.
            stable = _shrinks(identity + self._damping[own][:, :, None] * (t4 - identity))
            gains = np.linalg.inv(identity - t4 * stable[:, None, None])
            drive = self._drive[block] - self._variance * t4 @ t4.mT
            mean = np.sum(gains @ drive * gains, axis=(1, 2)) / own.shape[1]
            squares[rows] = np.where(stable, mean, np.inf)
        return squares


def _shrinks(matrices: Floats) -> Bools:
    """Whether each one's powers die out in a time that a run could wait for."""
    shrinks, open_ = np.zeros(len(matrices), bool), np.arange(len(matrices))
    for _ in range(_SQUARINGS):
        matrices = matrices @ matrices
        norms = np.abs(matrices).sum(axis=2).max(axis=1)
        shrinks[open_[norms < 0.9]] = True
        undecided = (norms >= 0.9) & (norms < 1e50)
        matrices, open_ = matrices[undecided], open_[undecided]
    return shrinks
