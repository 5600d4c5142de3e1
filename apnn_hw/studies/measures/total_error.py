"""The measure that designs are judged by: √(recall² + (input noise × noise gain)²), simulated."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from apnn_hw import limits
from apnn_hw.arrays import Bools, Floats, Ints, alike, distinct, evenly
from apnn_hw.circuit import Circuit
from apnn_hw.engines import Result, simulate
from apnn_hw.engines.probe import Fate, probe
from apnn_hw.engines.reference import ideal_answers
from apnn_hw.engines.stimuli import Stimuli, final_clamps
from apnn_hw.errors import InputError, require_number
from apnn_hw.loop.linear import linearized, small_signal_circuit
from apnn_hw.netlist import Netlist
from apnn_hw.progress import Progress, shows_progress
from apnn_hw.reports import Report
from apnn_hw.theory.measures import mean_squared_error
from apnn_hw.theory.training import rank

__all__ = ["STANDARD_ERRORS", "Errors", "Workload", "total_error"]

_NOISY_RUNS = 1024
STANDARD_ERRORS = 4
_INTERVAL = 2.576
"""Standard errors to each side of a 99% interval."""
_RANDOM_MASKS = 32
_MOST_MASKED_RUNS = 2048
_MOST_WHITENED_COLUMNS = 2048
_PROBED: WeakKeyDictionary[Circuit, dict[bytes, float]] = WeakKeyDictionary()
"""A study probes a loop to choose it and again to measure it, and a large one takes seconds."""


class Errors(Report):
    """Rms errors over the free neurons. They are infinite if the circuit is not stable."""

    stable: bool = False
    recall_error: float = math.inf
    noise_gain: float = math.inf
    total_error: float = math.inf
    total_error_bound: float = math.inf
    """The total, plus four standard errors of a fresh test of 1,024 noisy runs."""

    total_error_interval: tuple[float, float] = (math.inf, math.inf)
    """Where the total lies with 99% confidence, given the runs that were made."""
    failing_share: float = 1.0
    """Of the noisy runs, those whose own error is past the limit; 0 if none was given."""


@dataclass(frozen=True, eq=False)
class Workload:
    """What a design must recall. It serves any netlist with the same input and floating layers."""

    clamps: Floats
    """By run and neuron; NaN is an open switch."""
    targets: Floats
    floating: Bools
    input_noise: float = 0.0
    seed: int = 0
    is_sample: bool = False
    """Whether its runs are drawn from many more. Each then has only four noisy repeats."""

    @classmethod
    def of(
        cls,
        netlist: Netlist,
        stimuli: Any = None,
        input_noise: float = 0.0,
        seed: int = 0,
        most_runs: int = _MOST_MASKED_RUNS,
    ) -> "Workload":
        """The library, or else the stimuli with the ideal network's answers.

        Where stimuli clamp floating neurons, each of their masks is applied to the library. A
        homogeneous network with no stimuli gets random masks.
        """
        circuit, library = netlist.circuit, netlist.library.ideal
        inputs, floating = circuit.mask("input"), circuit.mask("floating")
        netlist.require_recall()
        if stimuli is None and not netlist.has_stimulus and len(library):
            masks = inputs[None] if inputs.any() else _random_masks(netlist)
        else:
            clamps = final_clamps(netlist, stimuli)
            masks = distinct(~np.isnan(clamps))
            if not len(library) or not (stimuli is None or masks[:, floating].any()):
                return cls.unseen(netlist, clamps, input_noise, seed)
        runs = max(min(len(masks) * len(library), most_runs), len(masks), len(library))
        limits.VALUES.check(runs * circuit.size)
        targets = library[np.arange(runs) % len(library)]
        clamps = np.where(masks[np.arange(runs) * len(masks) // runs], targets, np.nan)
        return cls(clamps, targets, floating, input_noise, seed)

    @classmethod
    def unseen(
        cls, netlist: Netlist, clamps: Floats, input_noise: float = 0.0, seed: int = 0
    ) -> "Workload":
        """These very clamps, with the ideal network's answers."""
        floating = netlist.circuit.mask("floating")
        return cls(clamps, ideal_answers(netlist, clamps), floating, input_noise, seed)

    def __post_init__(self) -> None:
        require_number("input_noise", self.input_noise, 0)
        if not self.free.any():
            raise InputError("no floating neuron is left free to recall; clamp fewer of them")
        if not np.isfinite(self.targets).all():
            raise InputError("the ideal network does not settle; check it with `analyze`")

    @cached_property
    def free(self) -> Bools:
        return np.asarray(np.isnan(self.clamps) & self.floating)

    @cached_property
    def masks(self) -> Bools:
        """Each distinct set of closed switches."""
        return distinct(~np.isnan(self.clamps))

    def sampled(self, rows: Ints | Bools) -> "Workload":
        return replace(self, clamps=self.clamps[rows], targets=self.targets[rows], is_sample=True)

    def thinned(self, runs: int) -> "Workload":
        """So many of its runs, evenly spread."""
        return self.sampled(evenly(len(self.clamps), runs))

    def on(self, netlist: Netlist, *, anew: bool = False) -> "Workload":
        """The same runs for a netlist whose hidden neurons may be others.

        Unless `anew`, as many hidden neurons in the same places are taken to be the same.
        """
        circuit = netlist.design.circuit
        if np.array_equal(floating := circuit.mask("floating"), self.floating) and not anew:
            return self
        visible = self.floating | self.masks.any(axis=0)
        clamps, targets = np.full((2, len(self.clamps), circuit.size), np.nan)
        clamps[:, circuit.visible] = self.clamps[:, visible]
        targets[:, circuit.visible] = self.targets[:, visible]
        for layer in (layer for layer in circuit if layer.kind == "hidden"):
            targets[:, layer.span] = layer.activations(circuit.sums(layer, targets))
        return replace(self, clamps=clamps, targets=np.nan_to_num(targets), floating=floating)

    def noise(self, stream: int) -> Floats:
        """Gaussian noise of variance 1 for the clamps, by repeat, run and neuron.

        Each draw comes with both signs, and draws are made exactly uncorrelated where there are
        enough. A linear circuit's measured error is then its expected one, whatever the seed.
        """
        closed = ~np.isnan(self.clamps)
        columns = int(closed.sum(axis=1).max())
        wanted = max(_NOISY_RUNS // 2, 2 * columns * (columns <= _MOST_WHITENED_COLUMNS))
        pairs = 2 if self.is_sample else max(2, -(-wanted // len(closed)))
        limits.VALUES.check(2 * pairs * closed.size)
        random = np.random.default_rng([self.seed, stream])
        noise = np.zeros((pairs, *closed.shape))
        for runs in alike(closed):
            neurons = np.flatnonzero(closed[runs[0]])
            draws = random.standard_normal((pairs * len(runs), len(neurons)))
            if 0 < 2 * len(neurons) <= min(len(draws), 2 * _MOST_WHITENED_COLUMNS):
                lower = np.linalg.cholesky(draws.T @ draws / len(draws))
                draws = np.linalg.solve(lower, draws.T).T
            noise[:, runs[:, None], neurons] = draws.reshape(pairs, len(runs), len(neurons))
        return np.concatenate([noise, -noise])

    @cached_property
    def noisy_clamps(self) -> Floats:
        """A row for each repeat of each run."""
        return (self.clamps + self.input_noise * self.noise(0)).reshape(-1, len(self.floating))

    def run(self, netlist: Netlist, clamps: Floats | None = None, until_ps: int = 0) -> Result:
        stimuli = Stimuli.of_clamps(netlist.circuit, self.clamps if clamps is None else clamps)
        return simulate(netlist, stimuli, until=f"{until_ps}ps" if until_ps else None)

    def squared_errors(self, states: Floats, against: Floats | None = None) -> Floats:
        """The mean over the free neurons, by repeat and run."""
        states = states.reshape(-1, *self.targets.shape)
        return mean_squared_error(states, self.targets if against is None else against, self.free)

    def rms_error(self, states: Floats, against: Floats | None = None) -> float:
        return math.sqrt(self.squared_errors(states, against).mean())

    def forgetting_ps(self, netlist: Netlist) -> float:
        """How long the loop takes to forget its start, under its own timing and every mask.

        It is infinite unless the loop is shown to be stable.
        """
        circuit, around = netlist.circuit, self.targets[0]
        known, key = _PROBED.setdefault(circuit, {}), self.masks.tobytes() + around.tobytes()
        if key not in known:
            found = probe(small_signal_circuit(linearized(circuit, around)), self.masks)
            known[key] = np.where(found.fate == Fate.STABLE, found.forgetting_ps, np.inf).max()
        return float(known[key])

    def arrival_ps(self, netlist: Netlist) -> int:
        """When the stimulus has passed every layer, and the loop has forgotten its start."""
        passed_ps = netlist.circuit.quiet_ps * len(netlist.circuit.layers)
        return int(min(passed_ps + self.forgetting_ps(netlist), limits.TIME_PS.most))

    def measure(
        self,
        netlist: Netlist,
        clean: Result | None = None,
        *,
        limit: float = math.inf,
        give_up: bool = False,
    ) -> Errors:
        """Check the closed loop, and simulate the noisy runs, and the clean ones unless given.

        With `give_up`, a recall error that is past the `limit` by itself stands for the total.
        """
        if (own := self.on(netlist)) is not self:
            return own.measure(netlist, clean, limit=limit, give_up=give_up)
        if math.isinf(self.forgetting_ps(netlist)):
            return Errors()
        clean = clean or self.run(netlist)
        if (clean.outcome == "diverged").any():
            return Errors()
        squares = self.squared_errors(clean.states)
        recall, gain, variance = math.sqrt(squares.mean()), math.nan, 0.0
        if self.input_noise and not (give_up and recall > limit):
            settled_ps = clean.end_ps.max(initial=0, where=clean.outcome == "settled")
            until_ps = max(int(settled_ps), self.arrival_ps(netlist))
            noisy = self.run(netlist, self.noisy_clamps, 0 if netlist.spec.max_steps else until_ps)
            squares = self.squared_errors(noisy.states)
            # The repeats come in pairs of opposite sign.
            variance = squares.var(axis=0).mean() * len(squares) / (len(squares) - 2)
            gain = math.sqrt(max(squares.mean() - recall**2, 0)) / self.input_noise
        mean, of_a_test = float(squares.mean()), math.sqrt(variance / _NOISY_RUNS)
        own_error = math.sqrt(2 * variance / squares.size)
        if self.is_sample:
            of_a_test = own_error = squares.mean(axis=0).std() / math.sqrt(squares.shape[1])
        low, high = np.sqrt(np.maximum(mean + _INTERVAL * own_error * np.array([-1, 1]), 0))
        return Errors(
            stable=True,
            recall_error=recall,
            noise_gain=gain,
            total_error=math.sqrt(mean),
            total_error_bound=math.sqrt(max(mean + STANDARD_ERRORS * of_a_test, recall**2)),
            total_error_interval=(float(low), float(high)),
            failing_share=float(np.mean(squares > limit**2)),
        )


def _random_masks(netlist: Netlist) -> Bools:
    """Masks that clamp a share of the neurons halfway between the fewest possible and all."""
    floating = netlist.circuit.mask("floating")
    size = int(floating.sum())
    count = min((size + rank(netlist.library.ideal[:, floating]) + 1) // 2, size - 1)
    masks = np.zeros((_RANDOM_MASKS, len(floating)), bool)
    random = np.random.default_rng(netlist.spec.seed)
    masks[:, floating] = random.permuted(np.tile(np.arange(size) < count, (len(masks), 1)), axis=1)
    masks = masks[[not netlist.underdetermined(mask) for mask in masks]]
    if not len(masks):
        raise InputError(
            "random clamps do not single out a pattern of this library; give a stimulus whose "
            "empty cells mark the neurons to recall"
        )
    return masks


@shows_progress
def total_error(
    netlist: Netlist,
    input_noise: float = 0.0,
    stimuli: Any = None,
    seed: int = 0,
    *,
    progress: Progress = None,
) -> Errors:
    """Recall error, noise gain and their total, with Gaussian noise on every clamped neuron."""
    return Workload.of(netlist, stimuli, input_noise, seed).measure(netlist)
