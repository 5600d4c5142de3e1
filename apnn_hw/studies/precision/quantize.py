"""The best weights at a given width."""

import math
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from apnn_hw.arrays import Floats, Ints
from apnn_hw.circuit import Layer
from apnn_hw.engines.reference import steady_states
from apnn_hw.engines.stimuli import final_clamps
from apnn_hw.errors import InputError, RequirementError, located, quoted, require_number
from apnn_hw.hardware.adders import digit_counts
from apnn_hw.loop.linear import fed_states
from apnn_hw.netlist import Netlist
from apnn_hw.netlist.rewiring import count_links, multiplied_blocks, rewired, unrounded
from apnn_hw.progress import Progress, shows_progress
from apnn_hw.reports import Report, Reported, if_any
from apnn_hw.studies.measures.costs import costs
from apnn_hw.studies.measures.fresh_masks import FreshMasks
from apnn_hw.studies.measures.total_error import Workload
from apnn_hw.theory.pruning import LeastSquares
from apnn_hw.theory.quantizing import CodePrice, Rounder
from apnn_hw.theory.search import first_passing

__all__ = [
    "QuantizeReport",
    "Quantized",
    "Quantizer",
    "plainly_rounded",
    "quantize",
    "require_bits",
]

_LOOP_SCALES = (1, 255 / 256, 63 / 64, 15 / 16, 7 / 8, 3 / 4, 1 / 2, 0)
_LEAST_NOISE = 0.01
"""As a share of the states' size. With less, large errors hide where no pattern shows them."""
_DAMPING = 1e-3
_FINEST = 96
"""A fineness at which no digit of any word is given up."""
_THINNED_WIDTHS = 3
"""Digits are traded in this many of the shortest words that pass. Longer ones have wider adders."""
_MOST_LINKS_TESTED_IN_FULL = 500_000
_THINNED_RUNS = 16
"""A circuit with more links has so many neurons that these runs tell its errors well."""


def require_bits(name: str, bits: int) -> None:
    if isinstance(bits, bool) or not isinstance(bits, (int, np.integer)) or not 2 <= bits <= 32:
        raise InputError(f"{name}: {quoted(bits)} is not a word length; use from 2 to 32")


def plainly_rounded(netlist: Netlist, bits: int) -> Netlist:
    """Each weight rounded by itself, with one binary point for each block."""
    edit = netlist.edit()
    for layer, block in multiplied_blocks(netlist.design.circuit):
        edit.link(layer.name, block.source, weight_format=f"s{bits}")
    return edit.done()


class Quantizer:
    """Rounds one netlist's weights to any width. What all widths share is worked out once."""

    def __init__(self, netlist: Netlist, workload: Workload) -> None:
        self.netlist, self.workload, self.circuit = netlist, workload, unrounded(netlist)
        if not any(multiplied_blocks(self.circuit)):
            with located(netlist.path):
                raise InputError("there are no weights to quantize: every link is a unity link")
        self._weights = self.circuit.weight_matrix().toarray()
        self._size = math.sqrt(np.mean(workload.targets**2)) or 1.0
        self._noise = max(workload.input_noise, _LEAST_NOISE * self._size)
        noise = self._noise * workload.noise(1)
        self._clamps = (workload.clamps + noise).reshape(-1, self.circuit.size)
        self._states = np.nan_to_num(steady_states(self.circuit, self._clamps))
        self._rounders: dict[str, Rounder] = {}

    def _sources(self, layer: Layer) -> list[Layer]:
        """In the order of rounding, which starts with the loop."""
        sources = [self.circuit[block.source] for block in layer.blocks if not block.unity]
        return sorted(sources, key=lambda source: (self._is_fed(source), -source.start))

    def _is_fed(self, layer: Layer) -> bool:
        return bool(self.circuit.feed_forward[layer.start])

    def _rounder(self, layer: Layer, states: Floats) -> Rounder:
        """Aim at the sums that the layer had, though its sources may have been rounded since."""
        if states is self._states and layer.name in self._rounders:
            return self._rounders[layer.name]
        sources = self._sources(layer)
        columns = np.r_[tuple(source.span for source in sources)]
        weights, ports = self._weights[layer.span, columns], states[:, columns]
        hessian = ports.T @ ports / len(ports) + _DAMPING * self._noise**2 * np.eye(len(columns))
        hessian += 1e-13 * np.diag(np.diag(hessian))
        block_of = np.repeat(np.arange(len(sources)), [source.size for source in sources])
        if states is self._states:
            return self._rounders.setdefault(layer.name, Rounder(weights, hessian, block_of))
        # Only the sources that have moved make up for it, so the loop stays as it is.
        lost = (self._states[:, columns] - ports) @ weights.T
        movable = (weights != 0) & self.circuit.feed_forward[columns]
        weights = weights + LeastSquares(hessian, lost.T @ ports / len(ports)).weights(movable)
        return Rounder(weights, hessian, block_of)

    def _rounded(
        self,
        netlist: Netlist,
        rounders: list[tuple[Layer, Rounder]],
        bits: int,
        price: CodePrice | None,
        loop_scale: float = 1,
    ) -> Netlist:
        weights, formats = np.zeros_like(self._weights), {}
        for layer, rounder in rounders:
            sources = self._sources(layer)
            scales = [1.0 if self._is_fed(source) else loop_scale for source in sources]
            rounded = rounder.rounded(bits, np.array(scales), price)
            weights[layer.span, np.r_[tuple(source.span for source in sources)]] = rounded.weights
            for source, points in zip(sources, rounded.fraction_bits.T.tolist(), strict=True):
                if weights[layer.span, source.span].any():
                    each = [f"s{bits}f{point}" for point in points]
                    formats[layer.name, source.name] = each if len(set(each)) > 1 else each[0]
        edit = rewired(netlist, weights, [layer for layer, _ in rounders])
        for link, format in formats.items():
            edit.link(*link, weight_format=format)
        return edit.done()

    @cached_property
    def _slowest_allowed_ps(self) -> float:
        """A loop that rounding has made much slower also amplifies every error that much more."""
        return 2 * self.workload.forgetting_ps(self.plain(32))

    def plain(self, bits: int) -> Netlist:
        """As `plainly_rounded`, but with explicit weights, which saves training again."""
        edit = rewired(self.netlist, self._weights, list(self.circuit))
        for layer, block in multiplied_blocks(self.circuit):
            if block.weights.any():
                edit.link(layer.name, block.source, weight_format=f"s{bits}")
        return edit.done()

    def at(self, bits: int, fineness: int | None = None) -> tuple[Netlist, float]:
        """The netlist, and the factor by which its loop had to be weakened to stay stable.

        With a `fineness` of n, a weight keeps a signed digit only if that takes 2^-n of the states'
        mean square off the squared error of its sum.
        """
        require_bits("bits", bits)

        def digit_price(codes: Ints) -> Floats:
            return np.asarray(digit_counts(codes) * math.ldexp(self._size**2, -(fineness or 0)))

        price = None if fineness is None else digit_price
        netlist, states = self.netlist, self._states
        layers = [layer for layer in self.circuit if self._sources(layer)]
        for layer in filter(self._is_fed, layers):
            netlist = self._rounded(netlist, [(layer, self._rounder(layer, states))], bits, price)
            fed = fed_states(netlist.design.circuit, self._clamps)
            states = np.where(self.circuit.feed_forward, fed, states)
        rounders = [(k, self._rounder(k, states)) for k in layers if not self._is_fed(k)]
        for scale in _LOOP_SCALES:
            rounded = self._rounded(netlist, rounders, bits, price, scale)
            forgetting_ps = self.workload.forgetting_ps(rounded)
            if math.isfinite(forgetting_ps) and forgetting_ps <= self._slowest_allowed_ps:
                return rounded, scale
        raise RequirementError("the loop of unity links is not stable, whatever the weights")


def _area_um2(netlist: Netlist, workload: Workload) -> float:
    return float(costs(workload.thinned(1).run(netlist))["area_um2"])


def _smallest_within(quantizer: Quantizer, bits: int, max_error: float) -> tuple[int, int | None]:
    """The width, up to `bits`, and the fineness of the least area in the netlist's technology."""
    netlist, workload = quantizer.netlist, quantizer.workload
    fresh = FreshMasks(netlist, workload, of_its_family=False)

    @cache
    def error(bits: int, fineness: int | None = None) -> float:
        rounded = quantizer.at(bits, fineness)[0]
        errors = workload.measure(rounded, limit=max_error, give_up=True)
        return fresh.bound(rounded, errors.total_error_bound) if errors.stable else math.inf

    def passes(bits: int, fineness: int | None = None) -> bool:
        return error(bits, fineness) <= max_error

    if not passes(bits):
        raise RequirementError(
            f"{bits}-bit weights give a total error of {error(bits):.4g}, which is over "
            f"{max_error:g}; allow more bits, or see what else limits it with `precision`"
        )
    shortest = first_passing(1, bits, passes)
    widths = range(shortest, min(shortest + _THINNED_WIDTHS, bits + 1))
    thinned = [(width, first_passing(0, _FINEST, partial(passes, width))) for width in widths]
    passing = [each for each in [(shortest, None), *thinned] if passes(*each)]
    return min(passing, key=lambda each: _area_um2(quantizer.at(*each)[0], workload))


class RoundingErrors(Report):
    """The rms errors of one way to round the weights."""

    stable: bool
    stored_error: float
    noisy_error: float
    unseen_error: float
    links: int
    area_um2: float | None = if_any(default=None)
    """In the netlist's technology, if a `max_error` was given."""


class QuantizeReport(Report):
    """What `apnn-hw quantize --json` prints."""

    netlist: str
    bits: int
    input_noise: float
    kept: str
    """`compensated` or `plain`."""
    loop_scale: float
    compensated: RoundingErrors
    plain: RoundingErrors


@dataclass(frozen=True)
class Quantized(Reported):
    netlist: Netlist
    report: QuantizeReport


@shows_progress
def quantize(
    netlist: Netlist,
    bits: int,
    *,
    max_error: float | None = None,
    input_noise: float = 0.01,
    stimuli: Any = None,
    unseen: Any = None,
    progress: Progress = None,
) -> Quantized:
    """Round the weights so that their errors cancel, and compare that with plain rounding.

    Args:
        max_error: A total error to spend on shorter weights with fewer signed digits, for the least
            area in the netlist's technology. `bits` is then the most that a weight may have.
        input_noise: The standard deviation of the noise to tune for, and to test with.
        stimuli: What to tune for, in place of the library; or a family of clamp masks.
        unseen: Inputs to test on. By default each input comes from a stored pattern of its own.
    """
    require_bits("bits", bits)
    noisy = Workload.of(netlist, stimuli, input_noise)
    quantizer = Quantizer(netlist, noisy)
    plain, fineness = quantizer.plain(bits), None
    if max_error is not None:
        require_number("max_error", max_error, 1e-100)
        bits, fineness = _smallest_within(quantizer, bits, max_error)
    best, loop_scale = quantizer.at(bits, fineness)
    clamps = _shuffled(noisy) if unseen is None else final_clamps(netlist, unseen)
    novel = Workload.unseen(netlist, clamps)
    if quantizer.circuit.links > _MOST_LINKS_TESTED_IN_FULL:
        noisy, novel = noisy.thinned(_THINNED_RUNS), novel.thinned(_THINNED_RUNS)

    def errors(rounded: Netlist) -> RoundingErrors:
        measured, unseen_error = noisy.measure(rounded), math.inf
        if measured.stable and "diverged" not in (runs := novel.run(rounded)).outcome:
            unseen_error = novel.rms_error(runs.states)
        return RoundingErrors(
            stable=measured.stable,
            stored_error=measured.recall_error,
            noisy_error=measured.total_error,
            unseen_error=unseen_error,
            links=count_links(rounded.circuit),
            area_um2=None if max_error is None else _area_um2(rounded, noisy),
        )

    of_best, of_plain = errors(best), errors(plain)
    # Compensation keeps each sum as it was, which a `sign` neuron, say, has no need of.
    keeps_plain = max_error is None and of_plain.noisy_error < of_best.noisy_error
    report = QuantizeReport(
        netlist=netlist.name,
        bits=bits,
        input_noise=input_noise,
        kept="plain" if keeps_plain else "compensated",
        loop_scale=loop_scale,
        compensated=of_best,
        plain=of_plain,
    )
    return Quantized((plain if keeps_plain else best).made_from(netlist), report)


def _shuffled(workload: Workload) -> Floats:
    shuffled = np.random.default_rng(0).permuted(workload.targets, axis=0)
    return np.where(np.isnan(workload.clamps), np.nan, shuffled)
