"""Taking a netlist's weights out as one matrix, and putting changed ones back."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from apnn_hw import limits
from apnn_hw.arrays import Bools, Floats
from apnn_hw.circuit import Block, Circuit, Layer
from apnn_hw.netlist.edit import Edit
from apnn_hw.netlist.netlist import Netlist

__all__ = ["compact", "count_links", "multiplied_blocks", "rewired", "unity_links", "unrounded"]


def multiplied_blocks(circuit: Circuit) -> Iterator[tuple[Layer, Block]]:
    return ((layer, block) for layer in circuit for block in layer.blocks if not block.unity)


def count_links(circuit: Circuit) -> int:
    """Links with a weight. An empty cell of a crossbar is none."""
    return sum(int(np.count_nonzero(block.weights)) for layer in circuit for block in layer.blocks)


def compact(weights: Floats) -> "Floats | csr_array":
    """A block's weights in the form that is smaller to keep."""
    return csr_array(weights) if np.count_nonzero(weights) < weights.size / 2 > 32 else weights


def unity_links(circuit: Circuit) -> Bools:
    """Where the blocks that have no multipliers lie, by receiver and source."""
    unity = np.zeros((circuit.size, circuit.size), bool)
    for layer in circuit:
        for block in layer.blocks:
            unity[layer.span, circuit[block.source].span] = block.unity
    return unity


def unrounded(netlist: Netlist) -> Circuit:
    """The nominal circuit with its weights as trained or written, relaxed but not rounded."""
    circuit = netlist.design.circuit
    limits.REWIRED_NEURONS.check(circuit.size)
    edit = netlist.edit().set(netlist.spec.layers, accumulator_format=None)
    for layer, block in multiplied_blocks(circuit):
        edit.link(layer.name, block.source, weight_format="float")
        if isinstance(analog := edit.written(layer.name, "analog"), dict):
            edit.set(layer.name, analog=analog | {"slices": 1})  # Slices share out a word's bits.
    return edit.done().design.circuit


def rewired(netlist: Netlist, weights: Floats, layers: list[Layer]) -> Edit[Netlist]:
    """An edit that gives some layers explicit weights, from a matrix for the whole circuit.

    Blocks that are left with no links go. A new block is like the layer's first. The two stages of
    a factored interconnect are trained as one, so both get explicit weights if either does.
    """
    circuit, edit, specs = netlist.design.circuit, netlist.edit(), netlist.spec.layers
    named = {layer.name for layer in layers}
    stages = [k for k in circuit if k.name not in named and named & {*specs[k.name].factor_sources}]
    for layer in [*layers, *stages]:
        multiplied = [block.source for block in layer.blocks if not block.unity]
        if not multiplied:
            continue
        first = edit.written_link(layer.name, multiplied[0])
        like_first = {key: value for key, value in first.items() if isinstance(value, (str, dict))}
        edit.set(layer.name, relaxation=None, momentum=layer.momentum or None)
        for source in circuit:
            values, block = weights[layer.span, source.span], layer.block(source.name)
            if block is not None and block.unity:
                continue
            if values.any():
                own = {"weights": compact(values)}
                edit.link(layer.name, source.name, **(like_first if block is None else {}) | own)
            else:
                edit.unlink(layer.name, source.name)
    return edit
