"""An elaborated circuit: frozen, checked arrays that every engine, export and study works from.

Values are real numbers already on their format's grid. Neurons are numbered through the layers in
order; a `Block` numbers them within its two layers.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from apnn_hw.arithmetic import FLOAT, Format, Function, Overflow, Rounding
from apnn_hw.arithmetic.draws import Chip
from apnn_hw.arrays import Bools, Floats, Ints
from apnn_hw.errors import InputError, choose, quoted

if TYPE_CHECKING:
    from scipy.sparse import csr_array

__all__ = ["AnalogNode", "Block", "Circuit", "Kind", "Layer", "Timing", "Trigger", "Weights"]

Kind = Literal["input", "hidden", "floating"]
Trigger = Literal["clock", "change", "poisson"]

POISSON_LONGEST_PERIODS = 37
"""No wait is longer, because a uniform draw is at most 1 − 2⁻⁵³."""


@dataclass(frozen=True, eq=False)
class Weights:
    """A matrix as its entries, sorted by receiver and then by source."""

    shape: tuple[int, int]
    receivers: Ints
    sources: Ints
    weights: Floats

    @staticmethod
    def of(matrix: Floats) -> "Weights":
        rows, columns = matrix.shape
        receivers, sources = np.repeat(np.arange(rows), columns), np.tile(np.arange(columns), rows)
        return Weights((rows, columns), receivers, sources, matrix.ravel())

    def dense(self) -> Floats:
        matrix = np.zeros(self.shape)
        matrix[self.receivers, self.sources] = self.weights
        return matrix

    def times(self, ports: Floats) -> Floats:
        """The weighted sums for each row of port values."""
        if len(self.weights) == self.shape[0] * self.shape[1]:
            return ports @ self.weights.reshape(self.shape).T
        from scipy.sparse import csr_array

        matrix = csr_array((self.weights, (self.receivers, self.sources)), self.shape)
        return np.asarray(ports @ matrix.T)


@dataclass(frozen=True, eq=False)
class Block(Weights):
    """The links into one layer from another."""

    source: str
    formats: tuple[Format, ...]
    """The weights' format, for each receiver."""
    delay_ps: Ints
    delay_jitter_ps: int = 0
    unity: bool = False
    read_variance: Floats | None = None
    """For each link of an analog layer: the variance of its weight from one reading to the next."""

    def __len__(self) -> int:
        return len(self.weights)

    @cached_property
    def is_fixed(self) -> bool:
        return all(format.is_fixed for format in self.formats)

    @cached_property
    def steps(self) -> Floats:
        """One LSB of the weights, for each receiver."""
        return np.array([format.step for format in self.formats])


@dataclass(frozen=True, eq=False)
class Timing:
    """When a layer's PEs fire and write. Arrays have an entry for each neuron."""

    trigger: Trigger
    period_ps: Ints
    phase_ps: Ints
    latency_ps: Ints
    """From firing to the register, including a serial PE's operations."""
    jitter_ps: int = 0
    latency_jitter_ps: int = 0
    send_threshold: float = 0.0
    operation_ps: int = 0

    @property
    def is_random(self) -> bool:
        return self.trigger == "poisson" or self.jitter_ps > 0 or self.latency_jitter_ps > 0

    @cached_property
    def longest_wait_ps(self) -> int:
        """The longest that a changed port can wait for its PE to fire."""
        if self.trigger == "change":
            return int(self.latency_ps.max()) + self.latency_jitter_ps
        periods = POISSON_LONGEST_PERIODS if self.trigger == "poisson" else 1
        return int(self.period_ps.max()) * periods + 2 * self.jitter_ps


@dataclass(frozen=True, eq=False)
class AnalogNode:
    """The accumulators and converters of an analog layer, as manufactured on one chip."""

    tau_ps: int
    gain: Floats
    offset: Floats
    leakage: float = 0.0
    thermal_noise: float = 0.0
    slew_per_ps: float = math.inf
    rails: tuple[float, float] = (-math.inf, math.inf)
    clamp_tau_ps: int = 0
    dac: Format = FLOAT
    dac_nonlinearity: float = 0.0
    adc_nonlinearity: float = 0.0


@dataclass(frozen=True, eq=False)
class Layer:
    name: str
    kind: Kind
    start: int
    size: int
    state_format: Format
    timing: Timing
    initial: Floats
    bias: Floats
    functions: Ints
    """A `Function` for each neuron."""
    positions: Floats
    """Each neuron's x and y on the floorplan."""
    blocks: tuple[Block, ...] = ()
    accumulator_format: Format | None = None
    """None if the accumulator is exact."""
    table_format: Format | None = None
    """None if there is no table: the functions need none, or are evaluated directly."""
    rounding: Rounding = Rounding.HALF_EVEN
    overflow: Overflow = Overflow.SATURATE
    box: tuple[float, float] | None = None
    multiplies_ports: bool = False
    lanes: int | None = None
    """The multipliers of a serial PE; None if it has one for each link."""
    residual_bits: int = 0
    relaxation: float = 1.0
    """The θ that the weights already include."""
    clamp_relaxation: float = 1.0
    box_relaxation: float = 1.0
    analog: AnalogNode | None = None
    saturated_constants: Mapping[str, int] = field(default_factory=dict)
    """How many `weights`, and other `constants`, did not fit their formats."""

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + self.size)

    @cached_property
    def fan_in(self) -> Ints:
        counts = (np.bincount(block.receivers, minlength=self.size) for block in self.blocks)
        return sum(counts, np.zeros(self.size, np.int64))

    @cached_property
    def table_functions(self) -> tuple[Function, ...]:
        return tuple(
            f for f in map(Function, sorted(set(self.functions.tolist()))) if f.needs_table
        )

    @property
    def clamp_loads_register(self) -> bool:
        return self.analog is None or self.analog.clamp_tau_ps == 0

    @property
    def fires_while_clamped(self) -> bool:
        return self.clamp_relaxation != 1 or not self.clamp_loads_register

    @cached_property
    def is_noisy(self) -> bool:
        """Whether two firings on the same ports can give different results."""
        if self.kind == "input":
            return False
        if self.rounding == Rounding.STOCHASTIC and self.state_format.is_fixed:
            return True
        thermal = self.analog is not None and self.analog.thermal_noise > 0
        return thermal or any(block.read_variance is not None for block in self.blocks)

    @property
    def formats(self) -> dict[str, Any]:
        """The resolved formats as text, under the keys that a netlist gives them."""
        weights: dict[str, str | list[str]] = {}
        for block in self.blocks:
            each = list(map(str, block.formats))
            weights[block.source] = (
                "unity" if block.unity else each if len(set(each)) > 1 else each[0]
            )
        formats: dict[str, Any] = {"state_format": str(self.state_format)}
        if self.kind != "input":
            formats["accumulator_format"] = str(self.accumulator_format or "exact")
            formats["table_format"] = self.table_format and str(self.table_format)
            formats["weight_format"] = weights
        return formats

    def block(self, source: str) -> Block | None:
        return next((block for block in self.blocks if block.source == source), None)


@dataclass(frozen=True, eq=False)
class Circuit:
    layers: tuple[Layer, ...]
    chip: Chip = field(default_factory=lambda: Chip(0, 0))
    notes: tuple[str, ...] = ()
    """What elaboration had to round or could not honour, in words."""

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

    def link_table(self) -> tuple[Ints, Ints, Floats, Ints]:
        """Every link's receiver, source, weight and delay in ps, numbering neurons circuit-wide."""
        none = np.zeros(0, np.int64)
        parts = [(none, none, np.zeros(0), none)] + [
            (layer.start + b.receivers, self[b.source].start + b.sources, b.weights, b.delay_ps)
            for layer in self
            for b in layer.blocks
        ]
        receivers, sources, weights, delay_ps = map(np.concatenate, zip(*parts, strict=True))
        return receivers, sources, weights, delay_ps

    def weight_matrix(self) -> "csr_array":
        """All weights as built, with a row for each receiving neuron."""
        from scipy.sparse import csr_array

        receivers, sources, weights, _ = self.link_table()
        return csr_array((weights, (receivers, sources)), shape=(self.size, self.size))

    @cached_property
    def feed_forward(self) -> Bools:
        """The inputs, and the hidden neurons that depend on nothing else."""
        chosen = np.zeros(self.size, bool)
        for layer in self:
            fed = all(chosen[self[block.source].start] for block in layer.blocks)
            chosen[layer.span] = layer.kind != "floating" and fed
        return chosen

    def sums(self, layer: Layer, states: Floats) -> Floats:
        """A layer's sums for each row of register values, in double precision."""
        shares = (block.times(states[:, self[block.source].span]) for block in layer.blocks)
        with np.errstate(over="ignore", invalid="ignore"):  # A diverged run's states are infinite.
            return sum(shares, np.tile(layer.bias, (len(states), 1)))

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
    def firing_layers(self) -> tuple[Layer, ...]:
        return tuple(layer for layer in self if layer.kind != "input" or layer.fires_while_clamped)

    @cached_property
    def is_noisy(self) -> bool:
        return any(layer.is_noisy for layer in self)

    @cached_property
    def has_random_timing(self) -> bool:
        return any(
            layer.timing.is_random or any(block.delay_jitter_ps for block in layer.blocks)
            for layer in self.firing_layers
        )

    @cached_property
    def longest_delay_ps(self) -> int:
        blocks = [block for layer in self for block in layer.blocks if len(block)]
        return max((int(b.delay_ps.max()) + b.delay_jitter_ps for b in blocks), default=0)

    @cached_property
    def cycle_ps(self) -> int:
        """The circuit's own unit of time: its slowest period, or self-timed latency."""
        timings = [layer.timing for layer in self.firing_layers]
        cycles = (t.latency_ps if t.trigger == "change" else t.period_ps for t in timings)
        return max((int(cycle.max()) for cycle in cycles), default=1)

    @cached_property
    def start_ps(self) -> int:
        """When the last clock has started."""
        timings = [layer.timing for layer in self.firing_layers]
        return max((int(t.phase_ps.max()) for t in timings if t.trigger != "change"), default=0)

    @cached_property
    def quiet_ps(self) -> int:
        """If no register or analog node changes for this long after `start_ps`, none ever will.

        By then each change has arrived, and each PE has fired on it and written the result. A
        carried residual must first have gone through all its values.
        """
        responses = (
            layer.timing.longest_wait_ps * (1 + (layer.residual_bits and 1 << layer.residual_bits))
            + int(layer.timing.latency_ps.max())
            + layer.timing.latency_jitter_ps
            for layer in self.firing_layers
        )
        return self.longest_delay_ps + max(responses, default=0)
