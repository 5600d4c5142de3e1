"""From a workload and a limit on its error to netlists whose weights have few signed digits."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import count
from typing import Any

import numpy as np

from apnn_hw.arithmetic import Format
from apnn_hw.arithmetic.formats import signed_bits_for
from apnn_hw.arrays import Floats, Ints
from apnn_hw.circuit import Layer
from apnn_hw.hardware.technology import Technology
from apnn_hw.netlist import Netlist
from apnn_hw.netlist.keys.roles import Role
from apnn_hw.netlist.rewiring import compact
from apnn_hw.studies.digits.menus import CuttingSum, Ports, menu_of
from apnn_hw.studies.measures.total_error import Workload
from apnn_hw.studies.precision.widths import spanning_format
from apnn_hw.theory.signed_digits import Beam, Menu, Sum, cheapest_at, rate_for, undominated

__all__ = ["NOTED", "DigitSearch", "digit_obstacle"]

NOTED = "sums"
"""The start of each key in a search's `notes`."""
_MOST_INPUTS, _MOST_WEIGHTS, _MOST_BITS = 1024, 2**19, 16
_WORK = 2.5e8
"""Of one pass over all neurons, in terms ranked. It is counted, so that every machine agrees."""
_WIDTHS = (8, 512)
_SCOUTED_NEURONS = 32
_SCOUTING_TERMS = 2048
"""Words are compared with the beam of a search for this many terms."""
_DRAWS = 1024
_BITS_FOR_THE_ERROR = 16
"""At first, a neuron would give about this many bits of its adders for all of the allowed error."""
_WIDER = ((0, 0), (0, 1), (1, 2))
"""Bits to add to the inputs and outputs, until all the neurons together are within the limit."""
_SHARES = (0.995, 0.975, 0.93, 0.8)
"""Of the allowed squared error, for each design that is offered."""

Choices = dict[int, list[Sum]]
"""For each neuron, the best sum that was found at each price."""


def digit_obstacle(netlist: Netlist, workload: Workload) -> str:
    """Why a netlist's answers cannot be made as one sum of terms for each neuron, if so."""
    circuit = netlist.design.circuit
    inputs, outputs = (int(circuit.mask(kind).sum()) for kind in ("input", "floating"))
    if workload.masks[:, workload.floating].any():
        return "floating neurons are clamped"
    if circuit.mask("hidden").any() or not circuit.is_linear:
        return "it has hidden neurons, or is not linear"
    if inputs > _MOST_INPUTS or inputs * outputs > _MOST_WEIGHTS:
        return f"it has over {_MOST_INPUTS:,} inputs, or would have over {_MOST_WEIGHTS:,} weights"
    return ""


@dataclass(frozen=True, eq=False)
class _Problem:
    """The sums to find, in one choice of words."""

    groups: list[Ports]
    accumulator: CuttingSum
    output: Format
    menu: Menu
    targets: Floats
    """A row for each neuron, in the menu's basis."""
    beam: Beam


@dataclass(eq=False)
class DigitSearch:
    """Chooses words, terms and biases for a netlist that has no `digit_obstacle`."""

    netlist: Netlist
    workload: Workload
    max_error: float
    technology: Technology
    quick: bool = False
    notes: dict[str, Any] = field(default_factory=dict)
    """What each beam search found, as JSON can hold it. Those that are here are not repeated."""
    _searches: Iterator[int] = field(default_factory=count, init=False)
    _known_um2: dict[tuple[object, ...], float] = field(default_factory=dict, init=False)

    def designs(self, error_of: Callable[[Netlist], float]) -> Iterator[Netlist]:
        """Netlists near the limit. `error_of` simulates one, to correct the search's estimates."""
        (input_bits, output_bits), terms = self._scouted()
        everyone, allowed = np.arange(self._wanted.shape[1]), self.max_error**2
        for more_inputs, more_outputs in _WIDER:
            problem = self._problem(input_bits + more_inputs, output_bits + more_outputs)
            width = self._width(problem, terms * len(everyone))
            choices = self._improved(problem, everyone, {}, width, self._turns)
            if rate_for(choices.values(), _SHARES[1] * allowed):
                break
        for reads_outputs in (False, True)[: 1 if self.quick or len(everyone) < 2 else 2]:
            if reads_outputs:
                problem, choices = self._reading_outputs(problem, choices, allowed, width // 2)
            for _ in range(2):
                sums = _within(choices, allowed)
                error = error_of(self._written(problem, sums))
                allowed = _mean_error(sums) * (self.max_error / max(error, 1e-100)) ** 2
            for share in _SHARES[: 2 if reads_outputs else None]:
                sums = _within(choices, share * allowed)
                yield self._written(problem, sums)
                if share == _SHARES[1] and not reads_outputs:
                    yield self._written(problem, sums, saturates=False)

    @property
    def _turns(self) -> int:
        return 3 if self.quick else 5

    def _layers(self, kind: str) -> list[Layer]:
        return [layer for layer in self.netlist.design.circuit if layer.kind == kind]

    @cached_property
    def _wanted(self) -> Floats:
        return self.workload.targets[:, self.workload.floating]

    @cached_property
    def _noisy_clamps(self) -> Floats:
        workload, clamps = self.workload, self.workload.clamps
        pairs = max(_DRAWS // len(clamps), 2) if workload.input_noise else 1
        noise = np.random.default_rng([workload.seed, 3]).standard_normal((pairs, *clamps.shape))
        return np.asarray(clamps + workload.input_noise * np.r_[noise, -noise])

    @cached_property
    def _largest_weight(self) -> float:
        given = self.workload.targets[:, ~self.workload.floating]
        given, wanted = given - given.mean(axis=0), self._wanted - self._wanted.mean(axis=0)
        ridge = len(given) * max(self.workload.input_noise, 1e-3 * given.std(), 1e-100) ** 2
        weights = np.linalg.solve(
            given.T @ given + ridge * np.eye(given.shape[1]), given.T @ wanted
        )
        return 2 * float(np.linalg.norm(weights, axis=0).max()) or 1.0

    def _problem(self, input_bits: int, output_bits: int) -> _Problem:
        groups, gains = [], np.eye(int((~self.workload.floating).sum()))
        for layer in self._layers("input"):
            port = spanning_format(self.workload.targets[:, layer.span], input_bits)
            own, gains = np.vsplit(gains, [layer.size])
            groups.append(Ports(port, port.convert(self._noisy_clamps[:, :, layer.span]), own))
        output = spanning_format(self._wanted, output_bits)
        rounding = "floor" if any(group.format.signed for group in groups) else "zero"
        accumulator = CuttingSum(output.fraction_bits, rounding, self.technology, self._known_um2)
        return self._problem_of(groups, accumulator, output)

    def _problem_of(self, groups: list[Ports], accumulator: CuttingSum, output: Format) -> _Problem:
        least = max(
            2.0 ** (k.format.fraction_bits - accumulator.point - k.format.bits) for k in groups
        )
        largest = max(self._largest_weight, 2 * least)
        noise = self.workload.input_noise
        menu, targets = menu_of(groups, self._wanted, accumulator, noise, largest)
        rails = (output.lowest, output.highest) if targets.shape[1] == len(self._wanted) else None
        beam = Beam(menu, self.max_error**2, accumulator.step, rails)
        return _Problem(groups, accumulator, output, menu, targets, beam)

    def _scouted(self) -> tuple[tuple[int, int], float]:
        """The widths of inputs and outputs that do best on a few neurons, and their mean terms."""
        allowed, size = self.max_error**2, self._wanted.shape[1]
        # Evenly spread by how much they vary, so that they are as hard as all the neurons are.
        places = np.unique((np.arange(_SCOUTED_NEURONS) + 0.5) * size // _SCOUTED_NEURONS)
        neurons = np.argsort(self._wanted.std(axis=0), kind="stable")[places.astype(int)]

        @cache
        def tried(widths: tuple[int, int]) -> tuple[float, float]:
            problem = self._problem(*widths)
            width = self._width(problem, _SCOUTING_TERMS) // 2
            sums = _within(self._improved(problem, neurons, {}, width, turns=2), allowed)
            excess = max(_mean_error(sums) / allowed, 1)
            # Each bit of a word also costs a register or a pin, which breaks ties.
            price = np.mean([each.price for each in sums]) + sum(widths) / 4
            return price * excess**4, np.mean([len(each.terms) for each in sums]) + 2

        def near(bits: int, below: int, above: int) -> list[int]:
            return sorted({min(max(bits + k, 1), _MOST_BITS) for k in range(-below, above + 1)})

        needed = math.ceil(
            math.log2(max(np.ptp(np.r_[self._wanted.ravel(), 0]) / self.max_error, 2))
        )
        best = (near(needed, 0, 0)[0],) * 2
        for reach in ((2, 1), (1, 1)):
            best = min(((bits, best[1]) for bits in near(best[0], *reach)), key=tried)
            best = min(((best[0], bits) for bits in near(best[1], 1, 1)), key=tried)
        return best, tried(best)[1]

    def _width(self, problem: _Problem, terms: float) -> int:
        """The widest beam that can be afforded for so many terms in all."""
        # Few patterns make short sums, which a narrow beam finds as well.
        affordable = min(
            _WORK / max(len(problem.menu.sources), 1) / terms, 2 * problem.targets.shape[1] ** 2
        )
        return max(int(min(affordable, _WIDTHS[1])) >> 2 * self.quick, _WIDTHS[0])

    def _improved(
        self, problem: _Problem, neurons: Ints, choices: Choices, width: int, turns: int
    ) -> Choices:
        if (key := f"{NOTED} {next(self._searches)}") not in self.notes:
            self.notes[key] = list(self._searched(problem, neurons, choices, width, turns).items())
        return {
            neuron: [Sum(price, error, bias, tuple(terms)) for price, error, bias, terms in sums]
            for neuron, sums in self.notes[key]
        }

    def _searched(
        self, problem: _Problem, neurons: Ints, choices: Choices, width: int, turns: int
    ) -> Choices:
        """Search with a narrow beam, with a wide one, and then from halves of the best sums."""
        allowed, random = self.max_error**2, np.random.default_rng(0)
        rate, choices = allowed / _BITS_FOR_THE_ERROR, dict(choices)
        for turn in range(turns):
            for neuron in neurons.tolist():
                start: list[int] = []
                if turn > 1:
                    terms = cheapest_at([choices[neuron]], rate)[0].terms
                    start = random.permutation(terms)[: len(terms) // 2].tolist()
                offset, own_width = self._wanted[:, neuron].mean(), width // (1 if turn == 1 else 2)
                found = problem.beam.search(problem.targets[neuron], offset, rate, own_width, start)
                choices[neuron] = undominated([*choices.get(neuron, ()), *found])
            rate = max(rate_for(choices.values(), 0.97 * allowed), rate / 3)
        return choices

    def _reading_outputs(
        self, problem: _Problem, choices: Choices, allowed: float, width: int
    ) -> tuple[_Problem, Choices]:
        """Settle the cheaper half of the neurons, and let the others read them too."""
        sums, menu = _within(choices, allowed), problem.menu
        early, late = np.array_split(np.argsort([each.price for each in sums], kind="stable"), 2)
        ports = np.concatenate([group.values for group in problem.groups], axis=2)
        values, choices = np.zeros((*ports.shape[:2], len(sums))), dict(choices)
        for neuron in early.tolist():
            terms, choices[neuron] = list(sums[neuron].terms), [sums[neuron]]
            products = problem.accumulator.cut(
                ports[:, :, menu.sources[terms]] * menu.weights[terms]
            )
            values[:, :, neuron] = problem.output.convert(products.sum(axis=2) + sums[neuron].bias)
        outputs = Ports(problem.output, values, _weights(menu, sums))
        # The new terms come after the old, so the sums that were found keep their meaning.
        problem = self._problem_of([*problem.groups, outputs], problem.accumulator, problem.output)
        return problem, self._improved(problem, late, choices, width, self._turns)

    def _written(self, problem: _Problem, sums: list[Sum], *, saturates: bool = True) -> Netlist:
        """With outputs that saturate at their range, or that are wide enough never to."""
        weights, biases = _weights(problem.menu, sums), np.array([each.bias for each in sums])
        inputs, outputs = self._layers("input"), self._layers("floating")
        point, output = problem.accumulator.point, problem.output
        ports = [group.format for group in problem.groups[: len(inputs)]]
        sources = [*zip(inputs, ports, strict=True), *((layer, output) for layer in outputs)]
        ends = np.repeat(
            [(f.lowest, f.highest) for _, f in sources], [k.size for k, _ in sources], 0
        )
        products = problem.accumulator.cut(weights[:, :, None] * ends[: weights.shape[1]])
        reach = np.abs(products).max(axis=2).sum(axis=1) + np.abs(biases)
        total = Format(True, int(signed_bits_for(0, reach.max() * 2.0**point + 1)), point)
        if not saturates:
            low, high = (products.min(axis=2).sum(axis=1), products.max(axis=2).sum(axis=1))
            codes = np.ldexp([(low + biases).min(), (high + biases).max()], point)
            output = Format(True, min(int(signed_bits_for(*codes)), 32), point)

        edit = self.netlist.edit().clear(lambda key: key.is_searched and key.role != Role.CLOCK)
        first = 0
        for layer, port in sources[: len(inputs)]:
            edit.set(layer.name, state_format=str(port))
        for layer in outputs:
            own, first, column = slice(first, first + layer.size), first + layer.size, 0
            edit.set(layer.name, state_format=str(output), accumulator_format=str(total))
            edit.set(layer.name, rounding=problem.accumulator.rounding, bias=biases[own])
            edit.set(layer.name, overflow="saturate", ridge=None, training=None)
            for source, _ in sources:
                block, column = weights[own, column : column + source.size], column + source.size
                if block.any():
                    edit.link(
                        layer.name,
                        source.name,
                        weights=compact(block),
                        weight_format=str(_exact_format(block)),
                    )
                else:
                    edit.unlink(layer.name, source.name)
        return edit.done()


def _within(choices: Choices, allowed: float) -> list[Sum]:
    """The cheapest sums with so much mean error; or else the most exact."""
    return cheapest_at(choices.values(), rate_for(choices.values(), allowed))


def _mean_error(sums: list[Sum]) -> float:
    return float(np.mean([each.error for each in sums]))


def _weights(menu: Menu, sums: list[Sum]) -> Floats:
    rows = (list(each.terms) for each in sums)
    return np.array(
        [np.bincount(menu.sources[k], menu.weights[k], len(menu.covariance)) for k in rows]
    )


def _exact_format(weights: Floats) -> Format:
    """The shortest signed word that holds sums of powers of two as they are."""
    point = -math.frexp(np.abs(weights).max())[1]
    while (np.ldexp(weights, point) % 1).any():
        point += 1
    codes = np.ldexp([weights.min(), weights.max()], point)
    return Format(True, max(int(signed_bits_for(*codes)), 2), point)
