"""A whole circuit: its layers, and what follows from the way that they are wired."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from apnn_hw.arithmetic import Format
from apnn_hw.arithmetic.draws import Chip
from apnn_hw.arrays import Bools, Floats, Ints
from apnn_hw.circuit.interconnect import Bus, Domain
from apnn_hw.circuit.layer import Kind, Layer
from apnn_hw.circuit.links import Block
from apnn_hw.circuit.pes import Linearity, SumRange
from apnn_hw.errors import InputError, choose, quoted

if TYPE_CHECKING:
    from scipy.sparse import csr_array

__all__ = ["FIRST_DOMAIN_KEY", "Circuit"]

FIRST_DOMAIN_KEY = 2**23
"""Draws for a clock are keyed by its neuron's number, or from here on by its domain's."""


@dataclass(frozen=True, eq=False, repr=False)
class Circuit:
    """A netlist as it is built on one chip, with its weights, formats and times worked out."""

    layers: tuple[Layer, ...]
    chip: Chip = field(default_factory=lambda: Chip(0, 0))
    notes: tuple[str, ...] = ()
    """What elaboration had to round or could not honour, in words."""
    domains: tuple[Domain, ...] = ()
    buses: tuple[Bus, ...] = ()

    def __repr__(self) -> str:
        return f"<Circuit of {self.size:,} neurons and {self.links:,} links>"

    def __iter__(self) -> Iterator[Layer]:
        return iter(self.layers)

    def __getitem__(self, name: str) -> Layer:
        return self._by_name[choose(name, self._by_name, "layer")]

    @cached_property
    def _by_name(self) -> dict[str, Layer]:
        return {layer.name: layer for layer in self}

    @cached_property
    def size(self) -> int:
        return sum(layer.size for layer in self)

    @cached_property
    def links(self) -> int:
        return sum(len(block) for layer in self for block in layer.blocks)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(f"{layer.name}[{index}]" for layer in self for index in range(layer.size))

    @cached_property
    def layer_of(self) -> Ints:
        return np.repeat(np.arange(len(self.layers)), [layer.size for layer in self])

    @cached_property
    def initial(self) -> Floats:
        return np.concatenate([layer.initial for layer in self])

    @cached_property
    def bias(self) -> Floats:
        return np.concatenate([layer.bias for layer in self])

    @cached_property
    def positions(self) -> Floats:
        return np.vstack([layer.positions for layer in self])

    @cached_property
    def steps(self) -> Floats:
        """One LSB of each register; 0 for a float one."""
        return np.array([layer.state_format.step for layer in self])[self.layer_of]

    @property
    def visible(self) -> Bools:
        """The neurons that have a column in patterns and stimuli: all but the hidden ones."""
        return self.mask("input", "floating")

    @cached_property
    def fan_out(self) -> Ints:
        return np.bincount(self.link_table()[1], minlength=self.size)

    def per_neuron(self, of_layer: Callable[[Layer], Any]) -> Any:
        """One array for the circuit, from a value for each layer or for each of its neurons."""
        return np.concatenate([np.broadcast_to(of_layer(layer), layer.size) for layer in self])

    def with_layers(self, changed: Callable[[Layer], Layer]) -> "Circuit":
        return replace(self, layers=tuple(map(changed, self)))

    def mask(self, *kinds: Kind) -> Bools:
        """Which neurons are of these kinds."""
        return np.array([layer.kind in kinds for layer in self])[self.layer_of]

    def select(self, selectors: str | list[str] | None) -> Bools:
        """Which neurons are named by selectors such as `y`, `y[3]` and `y[0:4]`; None is all."""
        if selectors is None:
            return np.ones(self.size, bool)
        chosen = np.zeros(self.size, bool)
        for selector in [selectors] if isinstance(selectors, str) else selectors:
            name, bracket, indices = selector.rpartition("[")
            if selector in self._by_name or not bracket:
                chosen[self[selector].span] = True
                continue
            layer = self[name]
            first, colon, stop = indices.removesuffix("]").partition(":")
            try:
                low = int(first or 0) if colon else int(first)
                high = int(stop or layer.size) if colon else low + 1
            except ValueError:
                low = high = 0
            if not 0 <= low < high <= layer.size:
                raise InputError(
                    f"{quoted(selector)} names no neurons; use {layer.name}, {layer.name}[i] or "
                    f"{layer.name}[i:j], with indices from 0 to {layer.size - 1}"
                )
            chosen[layer.start + low : layer.start + high] = True
        return chosen

    def ends(self, layer: Layer, block: Block) -> tuple[Ints, Ints]:
        """The receiver and the source of each of a block's links, numbered circuit-wide."""
        return layer.start + block.receivers, self[block.source].start + block.sources

    def selectors(self, chosen: Bools) -> list[str]:
        """The fewest selectors for which `select` gives these neurons."""
        edges = {k.name: np.flatnonzero(np.diff(np.r_[0, chosen[k.span], 0])) for k in self}
        return [
            f"{name}[{first}]" if stop == first + 1 else f"{name}[{first}:{stop}]"
            for name, own in edges.items()
            for first, stop in own.reshape(-1, 2)
        ]

    def link_table(self) -> tuple[Ints, Ints, Floats, Ints]:
        """Every link's receiver, source, weight and delay in ps, numbering neurons circuit-wide."""
        none = np.zeros(0, np.int64)
        parts = [(none, none, np.zeros(0), none)] + [
            (*self.ends(layer, b), b.weights, b.delay_ps) for layer in self for b in layer.blocks
        ]
        receivers, sources, weights, delay_ps = map(np.concatenate, zip(*parts, strict=True))
        return receivers, sources, weights, delay_ps

    def weight_matrix(self) -> "csr_array":
        """All weights as built, with a row for each receiving neuron."""
        from scipy import sparse

        def placed(layer: Layer, block: Block) -> "csr_array":
            # A block is in row order already, so nothing is sorted.
            starts = np.searchsorted(block.receivers, np.arange(layer.size + 1)).astype(np.int32)
            sources = block.sources.astype(np.int32) + self[block.source].start
            return sparse.csr_array((block.weights, sources, starts), (layer.size, self.size))

        def rows_of(layer: Layer) -> "csr_array":
            blocks = [placed(layer, block) for block in layer.blocks]
            return (
                sum(blocks[1:], blocks[0]) if blocks else sparse.csr_array((layer.size, self.size))
            )

        return sparse.csr_array(sparse.vstack([*map(rows_of, self)], format="csr"))

    @cached_property
    def feed_forward(self) -> Bools:
        """The inputs, and the hidden neurons that depend on nothing else."""
        chosen = np.zeros(self.size, bool)
        for layer in self:
            fed = all(chosen[self[block.source].start] for block in layer.blocks)
            chosen[layer.span] = layer.kind != "floating" and fed
        return chosen

    def port_formats(self, layer: Layer) -> list[Format]:
        """The format of the values that each of a layer's blocks carries."""
        return [self[block.source].state_format for block in layer.blocks]

    def ports(self, layer: Layer, states: Floats) -> list[Floats]:
        """The values that each of a layer's blocks carries, for each row of register values."""
        return [states[..., self[block.source].span] for block in layer.blocks]

    def sums(self, layer: Layer, states: Floats) -> Floats:
        """What a layer's activations are given for each row of states, in double precision."""
        start = np.tile(layer.bias, (len(states), 1))
        with np.errstate(over="ignore", invalid="ignore"):  # A diverged run's states are infinite.
            return layer.pe.sums(start, layer.blocks, self.ports(layer, states))

    def sum_range(self, layer: Layer) -> SumRange | None:
        """What a layer's sums can reach, whatever its ports hold; None unless they are fixed."""
        ports = self.port_formats(layer)
        if not all(b.is_fixed and f.is_fixed for b, f in zip(layer.blocks, ports, strict=True)):
            return None
        return layer.pe.sum_range(layer.bias, layer.state_format, layer.blocks, ports)

    @cached_property
    def looped_layers(self) -> tuple[Layer, ...]:
        """The layers that are not `feed_forward`."""
        return tuple(layer for layer in self if not self.feed_forward[layer.start])

    @cached_property
    def feedback_blocks(self) -> list[tuple[Layer, Block]]:
        """The blocks that come from `looped_layers`, each with the layer that it goes to."""
        looped = {layer.name for layer in self.looped_layers}
        return [(layer, b) for layer in self for b in layer.blocks if b.source in looped]

    @cached_property
    def loop_linearity(self) -> Linearity:
        """That of the least linear neuron in the `looped_layers`."""
        return Linearity(max((layer.linearity.max() for layer in self.looped_layers), default=0))

    @cached_property
    def is_linear(self) -> bool:
        """Whether, but for rounding and overflow, the answers are linear in the clamped values."""
        return not any(layer.linearity.any() for layer in self)

    @cached_property
    def steps_together(self) -> bool:
        """Whether each edge of one clock performs one iteration, with every port up to date."""
        looped = self.looped_layers
        if self.has_random_timing or any(
            layer.kind != "floating" or layer.timing.trigger != "clock" for layer in looped
        ):
            return False
        clocks = set().union(*(layer.timing.clocks for layer in looped))
        latency_ps = max((int(layer.timing.latency_ps.max()) for layer in looped), default=0)
        return len(clocks) == 1 and latency_ps + self.longest_delay_ps <= min(clocks)[0]

    @cached_property
    def firing_layers(self) -> tuple[Layer, ...]:
        return tuple(layer for layer in self if layer.kind != "input" or layer.fires_while_clamped)

    @cached_property
    def is_noisy(self) -> bool:
        return any(layer.is_noisy for layer in self)

    @cached_property
    def has_random_timing(self) -> bool:
        return any(
            layer.timing.is_random
            or any(block.delay_jitter_ps or block.crossing.kind == "raw" for block in layer.blocks)
            for layer in self.firing_layers
        )

    @cached_property
    def is_routed(self) -> bool:
        """Whether some link goes by a bus, a raw crossing or a handshake."""
        return bool(self.buses or self.crossing_blocks)

    @cached_property
    def crossing_blocks(self) -> list[tuple[Layer, Block]]:
        """The blocks with raw crossings or handshakes, each with the layer that it goes to."""
        return [(k, b) for k in self for b in k.blocks if b.crossing.kind != "ideal"]

    @cached_property
    def clock_keys(self) -> Ints:
        keys = np.arange(self.size)
        for number, domain in enumerate(self.domains):
            keys[domain.neurons] = FIRST_DOMAIN_KEY + number
        return keys

    @cached_property
    def period_ps(self) -> Ints:
        """That of each neuron's clock."""
        return np.concatenate([layer.timing.period_ps for layer in self])

    @cached_property
    def edge_phase_ps(self) -> Ints:
        """The phase of each neuron's clock, without the time for which raw ports delay its PE."""
        return np.concatenate([layer.timing.phase_ps - layer.timing.hold_ps for layer in self])

    @cached_property
    def jitter_ps(self) -> Ints:
        """That of each neuron's clock."""
        jitter_ps: Ints = self.per_neuron(lambda layer: layer.timing.jitter_ps)
        for domain in self.domains:
            jitter_ps[domain.neurons] = domain.jitter_ps
        return jitter_ps

    @cached_property
    def clock_of(self) -> Ints:
        """A number that is the same for neurons that share all their edges; −1 with no clock.

        Outside the named domains, they do so if they have one period and phase, and no jitter.
        """
        is_apart = (self.clock_keys >= FIRST_DOMAIN_KEY) | (self.jitter_ps > 0)
        traits = np.c_[np.where(is_apart, self.clock_keys, -1), self.period_ps, self.edge_phase_ps]
        is_clocked = self.per_neuron(lambda layer: layer.timing.trigger == "clock")
        numbers = np.full(self.size, -1)
        numbers[is_clocked] = np.unique(traits[is_clocked], axis=0, return_inverse=True)[1].ravel()
        return numbers

    def crosses(self, receivers: Ints, sources: Ints) -> Bools:
        """Which links join two different clocks."""
        to, of = self.clock_of[receivers], self.clock_of[sources]
        return np.asarray((to != of) & (to >= 0) & (of >= 0))

    @cached_property
    def longest_delay_ps(self) -> int:
        blocks = [block for layer in self for block in layer.blocks if len(block)]
        return max((block.delay_range_ps[1] for block in blocks), default=0)

    @cached_property
    def cycle_ps(self) -> int:
        """The circuit's own unit of time: its slowest period, or self-timed latency."""
        return max((int(k.timing.interval_ps.max()) for k in self.firing_layers), default=1)

    @cached_property
    def start_ps(self) -> int:
        """When the last clock has started."""
        timings = [layer.timing for layer in self.firing_layers]
        return max((int(t.phase_ps.max()) for t in timings if t.trigger != "change"), default=0)

    @cached_property
    def quiet_ps(self) -> int:
        """If no register or analog node changes for this long after `start_ps`, none ever will.

        By then each change has arrived, and each PE has fired on it and written the result. A
        carried residual must first have gone through all its values, and momentum have run out.
        """
        responses = (
            layer.timing.longest_wait_ps * (1 + (layer.residual_bits and 1 << layer.residual_bits))
            + layer.timing.longest_wait_ps * bool(layer.momentum)
            + int(layer.timing.latency_ps.max())
            + layer.timing.latency_jitter_ps
            for layer in self.firing_layers
        )
        return self.longest_delay_ps + max(responses, default=0)
