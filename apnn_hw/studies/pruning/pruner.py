"""From a netlist and a number of weights to a pruned netlist, by each method."""

import math
from copy import copy
from functools import cached_property

import numpy as np

from apnn_hw.arrays import Bools, Floats, Ints
from apnn_hw.circuit import Linearity
from apnn_hw.engines.reference import steady_states
from apnn_hw.errors import InputError, choose, located, require_number
from apnn_hw.loop.linear import Linearization, Loop, fed_states, loop_of
from apnn_hw.netlist import Netlist
from apnn_hw.netlist.edit import Edit
from apnn_hw.netlist.rewiring import multiplied_blocks, rewired, unity_links, unrounded
from apnn_hw.studies.measures.total_error import Workload
from apnn_hw.theory.pruning import LeastSquares, Surgeon, largest, safe_relaxation, source_order

__all__ = ["METHODS", "Pruner"]

METHODS = ("surgeon", "refit", "magnitude", "neurons")

_LEAST_RIDGE = 1e-10
_RELAXATIONS_TRIED = 4


class Pruner:
    """Prunes one netlist to any size. What all sizes share is worked out once.

    Args:
        fold: Whether to store the steady state and drop the loop. By default it is done where
            the clamps are fixed, except by `magnitude`.
        fan_in: The most links into one neuron.
        wire_length: The longest link, as a Manhattan distance between `positions`.
        losable: The floating neurons that need links. By default, those that the workload frees.
    """

    def __init__(
        self,
        netlist: Netlist,
        workload: Workload,
        method: str = "surgeon",
        *,
        fold: bool | None = None,
        fan_in: int | None = None,
        wire_length: float | None = None,
        losable: Bools | None = None,
    ) -> None:
        self.netlist, self.workload = netlist, workload
        self.method = choose(method, METHODS, "method")
        circuit = self._circuit = unrounded(netlist)
        self._unity = unity_links(circuit)
        self._weights = circuit.weight_matrix().toarray()
        self._rows = np.flatnonzero(circuit.mask("floating"))
        self._bias = circuit.bias.copy()
        with located(netlist.path):
            if not any(layer.kind == "floating" for layer, _ in multiplied_blocks(circuit)):
                raise InputError("there is nothing to prune: no floating neuron has a weight")
            if fold and self.unfoldable:
                raise InputError(f"it cannot be folded, because {self.unfoldable}; keep the loop")
        self.folds = not self.unfoldable and (self.method != "magnitude" if fold is None else fold)
        if self.folds:
            self._fold()
        self._allowed = (self._weights != 0) & ~self._unity
        if losable is None:
            losable = np.asarray(workload.free[:, self._rows].any(axis=0))
        self._allowed[self._rows] &= losable[:, None]
        self._room = np.full(circuit.size, circuit.size)
        if fan_in is not None:
            require_number("fan_in", fan_in, 1)
            wires = np.count_nonzero(self._unity * self._weights, axis=1)
            self._room = np.maximum(min(int(fan_in), circuit.size) - wires, 0)
        if wire_length is not None:
            require_number("wire_length", wire_length, 0)
            x, y = circuit.positions.T
            self._allowed &= abs(x - x[:, None]) + abs(y - y[:, None]) <= wire_length
        # A hidden neuron is only a feature: it keeps its largest weights, and the rest adapts.
        hidden = circuit.mask("hidden")
        scores = np.abs(self._weights[hidden]) * self._allowed[hidden]
        self._weights[hidden] *= (
            largest(scores, scores.size, self._room[hidden]) | self._unity[hidden]
        )
        self._allowed, self._room = self._allowed[self._rows], self._room[self._rows]
        self.has_loop = bool(self._allowed[:, self._rows].any())
        self._refits_loop = self.method != "magnitude" and self.has_loop
        if self._refits_loop:
            # A neuron that may read itself learns s = s. Its self-link comes from relaxation.
            self._allowed[np.arange(len(self._rows)), self._rows] = False
            self._room = np.maximum(self._room - 1, 0)
        self._columns = np.flatnonzero(self._allowed.any(axis=0))
        self._allowed = self._allowed[:, self._columns]

    @property
    def most(self) -> int:
        """The largest size that `at` has a use for."""
        if self.method == "neurons":
            return len(self._columns)
        return int(np.minimum(self._allowed.sum(axis=1), self._room).sum())

    @cached_property
    def unfoldable(self) -> str:
        """Why the steady state is no fixed linear map of the clamped neurons, if it is not."""
        circuit, looped = self._circuit, ~self._circuit.feed_forward
        if self.workload.masks[:, self._rows].any():
            return "floating neurons are clamped"
        if self._unity[np.ix_(looped, looped)].any():
            return "a unity link leaves a floating neuron"
        read = np.count_nonzero(self._weights, axis=0)
        for layer in circuit:
            linear = layer.linearity.max() < Linearity.CURVED
            if looped[layer.start] and read[layer.span].any() and not linear:
                return f"layer {layer.name} is not linear"
            if looped[layer.start] and read[layer.span].any() and self._unity[layer.span].any():
                return f"a unity link enters layer {layer.name}"
        return "its steady state is not unique" * bool(np.isnan(self._folded.bias).any())

    @cached_property
    def _folded(self) -> Loop:
        return loop_of(self._circuit).folded()

    def _fold(self) -> None:
        self._weights[self._rows], self._bias[self._rows] = 0.0, self._folded.bias
        self._weights[np.ix_(self._rows, self._folded.clamped)] = self._folded.t3

    @cached_property
    def _fit(self) -> LeastSquares:
        """Each floating neuron's target against its sources, as input noise leaves them."""
        circuit, workload, rows = self._circuit, self.workload, self._rows
        fed, noise = circuit.feed_forward, workload.input_noise
        hidden = [k for k in circuit if k.kind == "hidden"]
        limited = rewired(self.netlist, self._weights, hidden).done()
        draws = noise * workload.noise(1) if noise and hidden else np.zeros((1, 1, 1))
        clamps = (workload.clamps + draws).reshape(-1, circuit.size)
        clean = np.tile(workload.targets, (len(draws), 1))
        states = np.where(fed, fed_states(limited.design.circuit, clamps), clean)
        # A function's argument is not in the library, so it stays what it was.
        curved = ~circuit.per_neuron(lambda layer: layer.activations.is_identity)[rows]
        targets = clean[:, rows] - self._bias[rows]
        if curved.any():
            ideal = steady_states(circuit, workload.clamps)
            sums = np.nan_to_num(ideal) @ self._weights[rows].T
            targets = np.where(curved, np.tile(sums, (len(draws), 1)), targets)
        targets -= states @ (self._weights * self._unity)[rows].T
        ports = states[:, self._columns]
        hessian = ports.T @ ports / len(ports)
        steps = circuit.steps
        variances = steps**2 / 12 + noise**2 * (~fed if hidden else 1)
        ridge = max(layer.ridge for layer in self.netlist.spec.layers.values())
        ridge /= len(self.netlist.library.ideal) or 1
        ridge += _LEAST_RIDGE * (hessian.diagonal().max(initial=0) or 1.0)
        hessian += np.diag(variances[self._columns] + ridge)
        return LeastSquares(hessian, targets.T @ ports / len(ports))

    @cached_property
    def _surgeon(self) -> Surgeon:
        return Surgeon(self._fit, self._allowed, self._room)

    @cached_property
    def _source_order(self) -> Ints:
        own = np.count_nonzero(self._weights * ~self._unity, axis=1) * self._circuit.mask("hidden")
        return source_order(self._fit, self._allowed.sum(axis=0) + own[self._columns])

    @property
    def has_hidden_weights(self) -> bool:
        return any(layer.kind == "hidden" for layer, _ in multiplied_blocks(self._circuit))

    def variant(self, method: str, sources: int | None = None) -> "Pruner":
        """Another method, with only the hidden neurons that are among the best `sources`."""
        dropped = self._source_order[len(self._columns) if sources is None else sources :]
        other = copy(self)
        vars(other).pop("_surgeon", None)
        other.method, other._allowed = method, self._allowed.copy()
        other._allowed[:, dropped[self._circuit.mask("hidden")[self._columns[dropped]]]] = False
        return other

    def _kept(self, size: int) -> Bools:
        if self.method == "surgeon":
            return self._surgeon.kept(size)
        if self.method == "neurons":
            chosen = np.isin(np.arange(len(self._columns)), self._source_order[:size])
            return Surgeon(self._fit, self._allowed & chosen, self._room).kept(self._allowed.size)
        scores = np.abs(self._weights[np.ix_(self._rows, self._columns)]) * self._allowed
        return largest(scores, size, self._room)

    def at(self, size: int) -> Netlist:
        """The netlist with `size` weights into floating neurons, or for `neurons`, sources.

        A loop that is refitted gains self-links if it needs relaxing. Nothing is confirmed yet.
        """
        rows, kept = self._rows, self._kept(size)
        weights, chosen = self._weights.copy(), np.ix_(rows, self._columns)
        values = weights[chosen] * kept if self.method == "magnitude" else self._fit.weights(kept)
        weights[rows] *= self._unity[rows]
        weights[chosen] += values
        if not self._refits_loop:
            return self._written(weights, self._bias)
        plain = self._circuit.per_neuron(lambda layer: layer.activations.is_identity)
        looped = weights[:, rows].any(axis=1) & plain & ~self._unity.any(axis=1)
        looped = rows[looped[rows]]
        theta = safe_relaxation(weights[np.ix_(looped, looped)])
        for halvings in range(_RELAXATIONS_TRIED):
            # Stale values need a gentler loop than the spectrum alone says.
            thetas = np.ones(len(weights))
            thetas[looped] = theta / 2**halvings
            netlist = self._written(
                weights * thetas[:, None] + np.diag(1 - thetas), self._bias * thetas
            )
            if math.isfinite(self.workload.forgetting_ps(netlist)):
                break
            model = Linearization(netlist.circuit, self.workload.targets[0])
            if not all(model.loop(mask).is_stable for mask in self.workload.masks):
                break
        return netlist

    def _written(self, weights: Floats, bias: Floats) -> Netlist:
        circuit, layers = self._circuit, []
        for layer in reversed(circuit.layers):
            own = weights[layer.span]
            if layer.kind == "hidden":
                own *= weights[:, layer.span].any(axis=0, keepdims=True).T | self._unity[layer.span]
            if layer.kind != "input":
                layers.append(layer)
        edit = rewired(self.netlist, weights, layers)
        for layer in layers:
            if not np.array_equal(bias[layer.span], layer.bias):
                edit.set(layer.name, bias=bias[layer.span])
        self._refit_formats(edit, weights)
        return edit.done()

    def _refit_formats(self, edit: Edit[Netlist], weights: Floats) -> None:
        """A binary point that was written for the old weights gives way if the new do not fit."""
        circuit = self.netlist.design.circuit
        for layer, block in multiplied_blocks(circuit):
            values = weights[layer.span, circuit[block.source].span]
            ends = zip(block.formats, values.min(axis=1), values.max(axis=1), strict=True)
            if not values.any() or all(
                f.lowest <= low and high <= f.highest for f, low, high in ends
            ):
                continue
            written = self.netlist.spec.layers[layer.name].links[block.source].weight_format
            words = [f"s{format.bits}" for format in block.formats]
            automatic = words[0] if isinstance(written, str) else words
            if str(automatic) != str(written):
                edit.link(layer.name, block.source, weight_format=automatic)
