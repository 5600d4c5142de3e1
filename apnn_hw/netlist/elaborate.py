"""From a checked netlist to a `Circuit`: formats resolved, library trained, constants converted."""

from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

import numpy as np

from apnn_hw import limits
from apnn_hw.arithmetic import FLOAT, AutomaticFormat, Format
from apnn_hw.arithmetic.draws import Chip
from apnn_hw.arrays import Floats, extremes
from apnn_hw.circuit import Circuit, DigitalPE, Layer, ProductPE, Timing, Weights
from apnn_hw.errors import InputError
from apnn_hw.netlist.activations import read_activations
from apnn_hw.netlist.analog.converters import converter_format
from apnn_hw.netlist.analog.manufacture import AnalogDesign, designed
from apnn_hw.netlist.blocks import possible_links, quantized, written_weights
from apnn_hw.netlist.defaults import idle_keys
from apnn_hw.netlist.keys.schema import LayerSpec, NetlistSpec
from apnn_hw.netlist.library import Library
from apnn_hw.netlist.machines import organization_of
from apnn_hw.netlist.modes import read_modes
from apnn_hw.netlist.relaxation import read_momentum
from apnn_hw.netlist.timing import default_positions, with_timing
from apnn_hw.netlist.training import Trained, Trainer
from apnn_hw.netlist.values import LARGEST_VALUE, Reader

__all__ = ["Nominal", "built", "coefficients_needed", "design", "state_format_for"]

_DEFAULT_TABLE = AutomaticFormat(signed=True, bits=12)
_MOST_PRODUCT_BITS = 512


@dataclass(frozen=True, eq=False)
class Nominal:
    """What is the same on every chip: a circuit with nominal weights and no timing yet."""

    circuit: Circuit
    library: Library
    trained: tuple[Trained, ...]
    analog: dict[str, AnalogDesign]


def design(spec: NetlistSpec, reader: Reader) -> Nominal:
    return _Designer(spec, reader).design()


def coefficients_needed(spec: NetlistSpec, name: str, reader: Reader) -> int:
    """The size that a layer of coefficients must have, whatever size it is given."""
    designer = _Designer(spec, reader)
    designer.add_layers(before=name)
    return len(designer.trainer.factor(designer.trainer.owner_of(name)))


def built(design: Nominal, spec: NetlistSpec, reader: Reader) -> Circuit:
    """The design on one chip, with its analog devices and its timing."""
    nominal, chip = design.circuit, Chip(spec.seed, spec.chip)
    for *table, key in idle_keys(spec, reader.places, nominal):
        reader.within(*table).note(key, "this has no effect here")
    if spec.masks and spec.stimulus is not None:
        reader.note("stimulus", "[masks] gives the runs, so this has no effect")
    circuit = replace(nominal, chip=chip)
    layers = [
        analog.manufactured(layer, chip, reader.within("layers", layer.name, "analog"))
        if (analog := design.analog.get(layer.name))
        else layer
        for layer in circuit
    ]
    circuit = with_timing(replace(circuit, layers=tuple(layers)), spec, reader)
    return replace(circuit, notes=tuple(dict.fromkeys([*nominal.notes, *reader.notes])))


def state_format_for(
    word: Format | AutomaticFormat, layer: Layer, spec: LayerSpec, values: Floats
) -> Format:
    """The word with a binary point at which a layer's values and constants fit."""
    headroom = (
        int(spec.kind == "floating" or bool(spec.factor_sources))
        if spec.headroom is None
        else spec.headroom
    )
    bias_is_a_state = spec.analog is None and spec.accumulator_format is None
    held = np.r_[values.ravel(), layer.initial, np.ravel(layer.box or ())]
    return word.resolve(held, headroom, layer.bias * bias_is_a_state)


def _read_box(given: Any, size: int, reader: Reader) -> tuple[Floats, Floats]:
    """One `[low, high]` for the whole layer, or a row like that for each neuron."""
    is_one = isinstance(given, list | np.ndarray) and not any(map(np.ndim, given[:1]))
    with reader.at("box"):
        if np.isscalar(given) or (is_one and len(given) != 2):
            raise InputError("it needs two ends; give [low, high], or such a row for each neuron")
    ends = reader.numbers("box", given, (2,) if is_one else (size, 2))
    low, high = np.broadcast_to(ends, (size, 2)).T
    with reader.at("box"):
        if (low > high).any():
            row = "" if is_one else f" in row {np.argmax(low > high)}"
            raise InputError(f"its low end is above its high end{row}; swap them")
    return low, high


class _Designer:
    def __init__(self, spec: NetlistSpec, reader: Reader) -> None:
        self.spec, self.reader = spec, reader
        stops = np.cumsum([layer.size for layer in spec.layers.values()]).tolist()
        self.spans = {
            name: slice(stop - layer.size, stop)
            for (name, layer), stop in zip(spec.layers.items(), stops, strict=True)
        }
        self.size = stops[-1]
        self.positions = default_positions(self.size)
        self.layers: dict[str, Layer] = {}
        with reader.at("layers"):
            limits.LINKS.check(
                sum(
                    possible_links(layer, link, spec.layers[source])
                    for layer in spec.layers.values()
                    for source, link in layer.links.items()
                )
            )
        self.library = self._read_library()
        self.trainer = Trainer(spec, self.spans, self.library, reader)

    def add_layers(self, before: str | None = None) -> None:
        """Hidden layers are finished here, since training needs their columns of the library."""
        for name, spec in takewhile(lambda item: item[0] != before, self.spec.layers.items()):
            layer = self._bare_layer(name, spec)
            if spec.kind == "hidden":
                layer = self._hidden_layer(layer, spec)
            else:
                patterns = self.library.of_layer(name)
                layer = self._with_state_format(layer, spec, reach := extremes(patterns))
                self.library.add_as_built(layer)
                if layer.state_format.overflows(reach).any():
                    count = layer.state_format.overflows(patterns).sum()
                    cause = f"{count} library values saturate in {layer.state_format.describe()}"
                    self._reader(layer).note("state_format", cause)
            self.layers[name] = layer

    def design(self) -> Nominal:
        self.add_layers()
        trained = self.trainer.all_groups()
        weights = {key: block for group in trained for key, block in group.weights.items()}
        thetas = {name: theta for group in trained for name, theta in group.relaxation.items()}
        betas = {name: beta for group in trained for name, beta in group.momentum.items()}
        for name, spec in self.spec.layers.items():
            if spec.kind == "floating":
                layer = self._with_blocks(self.layers[name], spec, self._weights(name, weights))
                layer = self._with_table(layer, spec, layer.state_format.is_fixed)
                beta = betas[name] if name in betas else read_momentum(spec, self._reader(name))
                self.layers[name] = replace(
                    layer, relaxation=thetas.get(name, 1.0), momentum=beta or 0.0
                )
                if name in thetas:
                    self._check_recall(layer)
        circuit = Circuit(tuple(self.layers.values()))
        analog = {
            name: designed(
                circuit, circuit[name], table, self.library.seen, self._reader(name, "analog")
            )
            for name, spec in self.spec.layers.items()
            if (table := spec.analog) is not None
        }
        circuit = replace(circuit, notes=tuple(self.reader.notes))
        return Nominal(
            circuit, self.library, tuple(replace(t, weights={}) for t in trained), analog
        )

    def _check_recall(self, layer: Layer) -> None:
        """Training makes each stored pattern a sum. An activation that changes it spoils recall."""
        stored = self.library.of_layer(layer.name)
        moved = np.abs(layer.activations(stored) - stored).max(initial=0)
        if moved > 1e-9 * np.abs(stored).max(initial=0):
            self._reader(layer).note(
                "function",
                f"it moves the stored patterns by up to {moved:.2g}, and 'projection' weights do "
                "not make up for that; to keep states within a range, use box",
            )

    def _reader(self, layer: Layer | str, *keys: str) -> Reader:
        return self.reader.within("layers", layer if isinstance(layer, str) else layer.name, *keys)

    def _read_library(self) -> Library:
        spec, reader = self.spec.library, self.reader.within("library")
        hidden = [name for name, layer in self.spec.layers.items() if layer.kind == "hidden"]
        visible = self.size - sum(self.spec.layers[name].size for name in hidden)
        patterns, basis = np.zeros((0, visible)), np.zeros((0, self.size))
        if spec.patterns is not None:
            patterns = reader.numbers("patterns", spec.patterns, (None, visible))
            with reader.at("patterns"):
                limits.VALUES.check(len(patterns) * self.size)
        if spec.basis is not None:
            basis = reader.numbers("basis", spec.basis, (None, self.size))
        return Library(patterns, basis, self.spans, hidden)

    def _bare_layer(self, name: str, spec: LayerSpec) -> Layer:
        """A float layer with no links, whose constants are as written."""
        reader, size, span = self._reader(name), spec.size, self.spans[name]
        positions = self.positions[span] if spec.positions is None else spec.positions
        digital = DigitalPE(spec.accumulator_format, spec.lanes)
        never = np.zeros(size, np.int64)
        rounding, overflow = read_modes(spec, reader)
        return Layer(
            name=name,
            kind=spec.kind,
            start=span.start,
            size=size,
            state_format=FLOAT,
            timing=Timing("change", never, never, never + 1),
            initial=reader.numbers("initial", spec.initial, (size,)),
            bias=reader.numbers("bias", spec.bias, (size,)),
            activations=read_activations(spec.function, size, reader),
            positions=reader.numbers("positions", positions, (size, 2)),
            pe=ProductPE() if spec.combine == "product" else digital,
            rounding=rounding,
            overflow=overflow,
            box=None if spec.box is None else _read_box(spec.box, size, reader),
            organization=organization_of(self.spec, name),
            clamp_relaxation=spec.clamp_relaxation,
            box_relaxation=spec.box_relaxation,
        )

    def _with_state_format(self, layer: Layer, spec: LayerSpec, values: Floats) -> Layer:
        """Resolve the state format from the library's values, and convert the constants."""
        reader = self._reader(layer)
        self._require_library(spec.state_format, reader, "state_format")
        is_automatic = isinstance(spec.state_format, AutomaticFormat)
        with reader.at("state_format"):
            state = state_format_for(spec.state_format, layer, spec, values)
            if is_automatic and spec.headroom is None and self._is_converted(layer.name):
                stored = self.library.ideal_rows(slice(None))[:, layer.span]
                signals = np.r_[stored.ravel(), layer.initial]
                state = converter_format(spec.state_format, signals, state)
        bias_format = FLOAT if spec.analog else layer.accumulator_format or state
        if is_automatic and bias_format is state and not state.signed:
            bias_format = replace(state, signed=True, bits=state.bits + 1)
        saturated = 0
        for key, constants, format in (
            ("initial", layer.initial, state),
            ("box", np.unique(layer.box or ()), state),
            ("bias", layer.bias, bias_format),
        ):
            if count := int(format.overflows(constants).sum()):
                # A format that is written in full is the user's hardware, and is not widened.
                way_out = "; a wider accumulator_format would hold them" * (key == "bias")
                reader.note(key, f"{count} of its values saturate in {format.describe()}{way_out}")
                saturated += count
        low, high = state.convert(layer.box or (0, 0))
        return replace(
            layer,
            state_format=state,
            initial=state.convert(layer.initial),
            box=(low, high) if layer.box else None,
            bias=bias_format.convert(layer.bias),
            residual_bits=spec.residual_bits * state.is_fixed,
            saturated_constants={**layer.saturated_constants, "constants": saturated},
        )

    def _is_converted(self, name: str) -> bool:
        """Whether a layer's register is an ADC's output, or an input that only DACs read."""
        layers = self.spec.layers
        readers = [layer for layer in layers.values() if name in layer.links]
        users = readers if layers[name].kind == "input" else [layers[name]]
        return bool(users) and all(layer.analog is not None for layer in users)

    def _require_library(self, format: object, reader: Reader, key: str) -> None:
        if isinstance(format, AutomaticFormat) and not len(self.library):
            raise reader.refuse(
                key,
                f"with no library, '{format}' has no values to take its binary point from; "
                f"set this key with one, as in '{format}f{format.bits // 2}'",
            )

    def _weights(self, name: str, trained: dict[tuple[str, str], Weights]) -> dict[str, Weights]:
        spec = self.spec.layers[name]
        return {
            source: trained.get((name, source))
            or written_weights(
                link, (spec.size, self.spec.layers[source].size), self._reader(name, "from", source)
            )
            for source, link in spec.links.items()
        }

    def _with_blocks(self, layer: Layer, spec: LayerSpec, weights: dict[str, Weights]) -> Layer:
        # Weights grow as patterns are learned, and a programmable layer's formats then cannot.
        headroom_bits = int(layer.organization.is_programmable)
        made = [
            quantized(source, own, spec, headroom_bits, self._reader(layer, "from", source))
            for source, own in weights.items()
        ]
        saturated = {**layer.saturated_constants, "weights": sum(count for _, count in made)}
        layer = replace(layer, blocks=tuple(b for b, _ in made), saturated_constants=saturated)
        product_bits = np.zeros(layer.size)
        for block in layer.blocks:
            source = self.layers[block.source].state_format
            if layer.accumulator_format and not (block.is_fixed and source.is_fixed):
                raise self._reader(layer).refuse(
                    "accumulator_format",
                    f"a fixed accumulator cannot add the float products from {block.source}; give "
                    "those states and weights fixed formats, or use 'exact'",
                )
            if spec.combine == "product":
                ports = np.bincount(block.receivers, minlength=layer.size)
                product_bits += ports * max(source.bits, abs(source.fraction_bits))
        if product_bits.max() > _MOST_PRODUCT_BITS:
            raise self._reader(layer).refuse(
                "combine", f"a product has over {_MOST_PRODUCT_BITS} bits; multiply fewer ports"
            )
        return layer

    def _with_table(self, layer: Layer, spec: LayerSpec, state_is_fixed: bool) -> Layer:
        asked = spec.table_format or (_DEFAULT_TABLE if state_is_fixed else FLOAT)
        if not layer.activations.tabled or asked == FLOAT:
            return layer
        reader = self._reader(layer)
        self._require_library(asked, reader, "table_format")
        if isinstance(asked, AutomaticFormat):
            with reader.at("table_format"):
                asked = asked.resolve(2 * self.library.sum_extremes(layer))
        return replace(layer, activations=replace(layer.activations, table_format=asked))

    def _hidden_layer(self, layer: Layer, spec: LayerSpec) -> Layer:
        owner = self.trainer.owner_of(layer.name) if spec.factor_sources else None
        weights = self._weights(layer.name, self.trainer.group((owner,)).weights if owner else {})
        reach = self.library.add_as_written(layer, weights)
        if not (np.abs(reach) <= LARGEST_VALUE).all():
            raise self._reader(layer).refuse(
                "function", "it overflows on the library; scale the patterns or the weights down"
            )
        layer = self._with_table(
            self._with_blocks(layer, spec, weights), spec, spec.state_format != FLOAT
        )
        if isinstance(spec.state_format, AutomaticFormat) and owner:
            # On the way to a pattern, one coefficient may hold all of its length.
            reach = self.library.longest(layer.name) * np.array([-1.0, 1.0])
        elif isinstance(spec.state_format, AutomaticFormat):
            reach = self.library.state_extremes(_for_library(layer, spec))
        layer = self._with_state_format(layer, spec, reach)
        self.library.add_as_built(_for_library(layer, spec))
        return layer


def _for_library(layer: Layer, spec: LayerSpec) -> Layer:
    """A hidden layer as training sees it: an analog one's sums are not fixed-point."""
    if spec.analog is None:
        return layer
    floats = (FLOAT,) * layer.size
    return replace(layer, blocks=tuple(replace(block, formats=floats) for block in layer.blocks))
