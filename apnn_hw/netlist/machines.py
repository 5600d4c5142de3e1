"""Which of the keys for other machines go together, and the nearest way out where they do not."""

from collections.abc import Iterator

import numpy as np

from apnn_hw.arithmetic import Format
from apnn_hw.circuit import Organization
from apnn_hw.netlist.document import Keys
from apnn_hw.netlist.keys.fields import says
from apnn_hw.netlist.keys.schema import LayerSpec, NetlistSpec

__all__ = ["machine_conflicts", "must_sum_exactly", "organization_of"]


def organization_of(spec: NetlistSpec, name: str) -> Organization:
    """The two layers of a factored interconnect have one U, so both are programmable or neither."""
    layer = spec.layers[name]
    pair = [layer, *(spec.layers[source] for source in layer.factor_sources)]
    return Organization(
        pes=layer.pes and min(layer.pes, layer.size),
        is_programmable=any(each.programmable for each in pair),
        accumulates_changes=layer.accumulate == "changes",
    )


def must_sum_exactly(spec: NetlistSpec, name: str) -> bool:
    """Whether the layer's machine could not have a narrow accumulator."""
    narrow = spec.layers[name].model_copy(update={"accumulator_format": Format(True, 16, 0)})
    return any(_of_memories(spec, narrow))


def machine_conflicts(spec: NetlistSpec, name: str) -> Iterator[tuple[Keys, str]]:
    layer = spec.layers[name]
    yield from _of_momentum(name, layer)
    yield from _of_memories(spec, layer)
    yield from _of_factors(spec, name, layer)


def _of_momentum(name: str, layer: LayerSpec) -> Iterator[tuple[Keys, str]]:
    if isinstance(layer.momentum, (int, float)) and not layer.momentum:
        return
    for is_bad, cause in (
        (layer.kind != "floating", "only a floating neuron iterates; set it on a floating layer"),
        (layer.analog, "an analog PE keeps no earlier value; use relaxation, or remove analog"),
        (
            layer.fires_on == "change",
            "a self-timed PE would not fire to use it up; set trigger = 'clock', or use relaxation",
        ),
        (
            not says(layer.function, "identity"),
            "it is added to a sum, so the function must be 'identity'; use box to bound the states",
        ),
        (
            says(layer.momentum, "optimal") and not layer.is_trained_from(name),
            "'optimal' needs a 'projection' link from the layer to itself; give a number",
        ),
    ):
        if is_bad:
            yield ("momentum",), cause


def _of_memories(spec: NetlistSpec, layer: LayerSpec) -> Iterator[tuple[Keys, str]]:
    """One layer that asks for memories puts all of the design's layers on one schedule."""
    asked = next(((n, k.memory_key) for n, k in spec.layers.items() if k.memory_key), None)
    if asked is None:
        return
    key = layer.memory_key or f"layer {asked[0]}'s {asked[1]}"
    if layer.kind == "input" and layer.memory_key:
        yield (key,), "an input has no PE; set it on a layer that computes"
    if layer.analog is not None:
        yield ("analog",), f"{key} needs digital PEs; remove one of the two"
    if layer.combine == "product":
        cause = f"{key} needs PEs that add; use sums with a function such as 'square', or remove it"
        yield ("combine",), cause
    narrow, lanes = layer.accumulator_format is not None, layer.lanes or 1
    if layer.accumulate == "changes" and narrow:
        cause = "a kept sum would drift if it were rounded; use accumulator_format = 'exact'"
        yield ("accumulate",), cause
    if layer.accumulate == "changes" and lanes > 1:
        yield ("lanes",), "changes come one at a time; use lanes = 1, and more pes for speed"
    if narrow and lanes > 1:
        cause = f"with {key}, lanes share one accumulator; use 'exact', or lanes = 1"
        yield ("accumulator_format",), cause
    if not layer.pes or layer.kind == "input":
        return
    if layer.fires_on != "clock" and (layer.kind, layer.fires_on) != ("hidden", "change"):
        cause = "shared PEs follow a fixed schedule; set trigger = 'clock', or remove pes"
        yield ("trigger",), cause
    for own_clocks in ("skew", "period_spread", "jitter"):
        if getattr(layer, own_clocks):
            yield (own_clocks,), "shared PEs have one clock; remove this key, or pes"
    for each in ("period", "phase", "domain"):
        value = getattr(layer, each)
        differs = isinstance(value, (list, np.ndarray)) and len(set(map(str, value))) > 1
        if differs or says(value, "staggered"):
            yield (each,), "shared PEs have one clock; give one for the layer, or remove pes"


def _of_factors(spec: NetlistSpec, name: str, layer: LayerSpec) -> Iterator[tuple[Keys, str]]:
    if not (sources := layer.factor_sources):
        return
    place = ("from", sources[0], "weights")
    partners = [
        other
        for other in sources
        if {spec.layers[other].kind, layer.kind} == {"hidden", "floating"}
        and name in spec.layers[other].factor_sources
    ]
    if len(partners) != 1 or (layer.kind == "floating" and set(sources) - {name, *partners}):
        cause = "'factor' links one floating layer and one hidden layer both ways"
        yield place, f"{cause}; `apnn-hw new --factored` writes an example"
    elif layer.projection_sources:
        yield place, "a layer's weights are 'projection' or 'factor'; use one of the two"
    elif layer.analog and layer.analog.mismatch_aware:
        yield ("analog", "mismatch_aware"), "it trains a whole matrix; remove it, or set ridge"
    elif layer.kind == "floating" and layer.training == "separate":
        yield ("training",), "separate networks have no common factor; use 'joint'"
    elif layer.kind == "hidden" and not (
        says(layer.function, "identity") and layer.combine == "sum"
    ):
        yield place, "a coefficient is a plain sum; remove this layer's function or combine"
