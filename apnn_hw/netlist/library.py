"""The stored patterns, as they are written and as the circuit's neurons hold them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from apnn_hw.arrays import Floats, Ints, extremes, row_blocks
from apnn_hw.circuit import Circuit, Layer, Weights
from apnn_hw.netlist.kept import fingerprint, kept
from apnn_hw.theory import tall

__all__ = ["Library"]

T = TypeVar("T")


class Library:
    """The patterns, a row each. Elaboration adds the layers in order, and with them their columns.

    Hidden columns are worked out a block of rows at a time, so that a library of many patterns
    never has to be held in every form at once.
    """

    def __init__(
        self, patterns: Floats, basis: Floats, spans: Mapping[str, slice], hidden: Sequence[str]
    ) -> None:
        self.patterns = patterns
        """As written, with a column for each neuron that is not hidden."""
        self.basis = basis
        """Directions that were learned earlier, from patterns that are no longer at hand."""
        self._spans, self._size = spans, basis.shape[1]
        self._columns: dict[str, slice] = {}
        for name in (name for name in spans if name not in hidden):
            first = max((columns.stop for columns in self._columns.values()), default=0)
            self._columns[name] = slice(first, first + spans[name].stop - spans[name].start)
        self._as_written: dict[str, tuple[Layer, Mapping[str, Weights]]] = {}
        self._as_built: dict[str, Layer] = {}
        self._hidden_states: dict[str, Floats] = {}
        self.is_tall = tall.is_tall(len(patterns), self._size)

    def __len__(self) -> int:
        return len(self.patterns)

    @cached_property
    def ideal(self) -> Floats:
        """Unquantized, with a column for every neuron; hidden ones are in double precision."""
        return self._whole(self.ideal_rows)

    @cached_property
    def seen(self) -> Floats:
        """As the circuit holds them: in their state formats, and from the bit-exact hidden PEs."""
        return self._whole(self._seen_rows)

    @property
    def stored(self) -> Floats:
        """Rows that span all that has been stored, before quantizing."""
        return np.vstack([self.basis, self.ideal])

    def of_layer(self, name: str) -> Floats:
        """The columns of a layer that is not hidden, as written."""
        return self.patterns[:, self._columns[name]]

    def ideal_rows(self, rows: slice | Ints) -> Floats:
        patterns = self.patterns[rows]
        states = np.zeros((len(patterns), self._size))
        if not len(patterns):  # Each hidden layer asks, so a long chain would be slow to build.
            return states
        for name, columns in self._columns.items():
            states[:, self._spans[name]] = patterns[:, columns]
        for layer, weights in self._as_written.values():
            values = layer.activations(self._sums(layer, weights, states))
            states[:, layer.span] = np.clip(values, *layer.box) if layer.box else values
        return states

    # For elaboration.

    def add_as_written(self, layer: Layer, weights: Mapping[str, Weights]) -> Floats:
        """Add a hidden layer's ideal columns. This gives their extremes before any box."""
        reach = self.computed(Library._ideal_extremes, self._unbuilt(), layer, weights)
        self._as_written[layer.name] = layer, weights
        vars(self).pop("ideal", None)  # Training a factored layer has read the earlier columns.
        return reach

    def add_as_built(self, layer: Layer) -> None:
        self._as_built[layer.name] = layer
        vars(self).pop("seen", None)

    def longest(self, name: str) -> float:
        """The greatest length of a pattern's values in one layer."""
        blocks = (self.ideal_rows(rows)[:, self._spans[name]] for rows in self._blocks())
        return max((float(np.linalg.norm(block, axis=1).max()) for block in blocks), default=0.0)

    def sum_extremes(self, layer: Layer) -> Floats:
        """The least and the greatest of the sums that a layer's tables are given."""
        return self.computed(Library._sum_extremes, self, layer)

    def state_extremes(self, layer: Layer) -> Floats:
        """The least and the greatest of the states that a hidden layer's PEs compute."""
        return self.computed(Library._state_extremes, self, layer)

    def for_training(self, neurons: Ints, ridge: float) -> tuple[Floats, Floats]:
        """The basis and the patterns over these neurons, ideal and as seen.

        Those of a tall library are replaced by a few rows from which training gives the same.
        """
        if not self.is_tall:
            return tuple(np.vstack([self.basis, r])[:, neurons] for r in (self.ideal, self.seen))  # type: ignore[return-value]

        def condensed(is_ideal: bool) -> Floats:
            rows = self._unbuilt() if is_ideal else self
            quick = kept(Library._condensed, rows, neurons, is_ideal, False)
            if tall.suits(quick, ridge):
                return quick
            return kept(Library._condensed, rows, neurons, is_ideal, True)

        ideal = condensed(True)
        is_float = not any(map(_rounds, self._as_built.values()))
        return ideal, ideal if is_float else condensed(False)

    def computed(self, function: Callable[..., T], *arguments: Any) -> T:
        """`function(*arguments)`, which for a tall library is kept for later commands."""
        return kept(function, *arguments) if self.is_tall else function(*arguments)

    @property
    def content_key(self) -> object:
        """All that the columns depend on."""
        return self._digest, self._spans, self._columns, self._as_written, self._as_built

    @cached_property
    def _digest(self) -> str:
        return fingerprint((self.patterns, self.basis))

    def _unbuilt(self) -> "Library":
        """The part that the ideal columns depend on, which netlists of any format share."""
        if not self.is_tall:
            return self
        part = copy(self)
        part._as_built, part._digest = {}, self._digest
        return part

    def _blocks(self) -> list[slice]:
        return row_blocks(len(self), self._size)

    def _whole(self, rows_of: Callable[[slice], Floats]) -> Floats:
        states = np.empty((len(self), self._size))
        for rows in self._blocks():
            states[rows] = rows_of(rows)
        return states

    def _sums(self, layer: Layer, weights: Mapping[str, Weights], states: Floats) -> Floats:
        """Each neuron's sum or product for each row of states, in double precision."""
        ports = [states[:, self._spans[source]] for source in weights]
        return layer.pe.sums(np.tile(layer.bias, (len(states), 1)), [*weights.values()], ports)

    def _ideal_extremes(self, layer: Layer, weights: Mapping[str, Weights]) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            sums = (self._sums(layer, weights, self.ideal_rows(rows)) for rows in self._blocks())
            return extremes([extremes(layer.activations(block)) for block in sums])

    def _sum_extremes(self, layer: Layer) -> Floats:
        # With its zeros put back, a nearly full matrix is multiplied ten times as fast.
        weights = {
            block.source: Weights.of(block.dense()) if self.is_tall else block
            for block in layer.blocks
        }
        sums = (self._sums(layer, weights, self._seen_rows(rows)) for rows in self._blocks())
        return extremes([extremes(block[:, layer.activations.needs_table]) for block in sums])

    def _state_extremes(self, layer: Layer) -> Floats:
        return extremes([extremes(block) for block in self._evaluated(layer)])

    def _evaluated(self, layer: Layer) -> Iterator[Floats]:
        """A hidden layer's states for each block of rows, from the bit-exact PE without noise."""
        if not len(self):
            yield np.zeros((0, layer.size))
            return
        from apnn_hw.datapath.firing import evaluate  # Loads Numba, which errors need not wait for.

        earlier = [each for each in self._as_built.values() if each.start < layer.start]
        circuit = Circuit((*earlier, layer))
        for rows in self._blocks():
            yield evaluate(circuit, layer, self._seen_rows(rows, earlier)[:, : circuit.size])

    def _seen_rows(self, rows: slice, layers: Sequence[Layer] | None = None) -> Floats:
        patterns = self.patterns[rows]
        states = np.zeros((len(patterns), self._size))
        for layer in self._as_built.values() if layers is None else layers:
            if columns := self._columns.get(layer.name):
                states[:, layer.span] = layer.state_format.convert(patterns[:, columns])
                continue
            if layer.name not in self._hidden_states:
                self._hidden_states[layer.name] = np.vstack([*self._evaluated(layer)])
            states[:, layer.span] = self._hidden_states[layer.name][rows]
        return states

    def _condensed(self, neurons: Ints, is_ideal: bool, exactly: bool) -> Floats:
        rows_of = self.ideal_rows if is_ideal else self._seen_rows
        blocks = (rows_of(rows).take(neurons, axis=1) for rows in self._blocks())
        return tall.condensed(chain([self.basis[:, neurons]], blocks), exactly=exactly)


def _rounds(layer: Layer) -> bool:
    """Whether a layer holds other values than the ideal ones."""
    tabled = layer.activations.table_format is not None
    return tabled or layer.state_format.is_fixed or any(block.is_fixed for block in layer.blocks)
