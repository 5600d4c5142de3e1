"""The `analog` table of a layer, and what it makes of the layer on one chip."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from apnn_hw.arithmetic import FLOAT
from apnn_hw.arithmetic.draws import Purpose
from apnn_hw.circuit import AnalogNode, Block, Circuit, Layer
from apnn_hw.netlist.fields import NonNegative, Number, Positive, Section, Time, WordFormat

if TYPE_CHECKING:
    from apnn_hw.netlist.values import Reader

__all__ = ["AnalogSpec", "manufactured"]


class AnalogSpec(Section):
    # The node.
    tau: Time = 0
    leakage: NonNegative = 0
    gain_error: NonNegative = 0
    offset: NonNegative = 0
    thermal_noise: NonNegative = 0
    slew_per_ns: Positive | None = None
    rails: tuple[Number, Number] | None = None
    # The weights.
    mismatch: NonNegative = 0
    read_noise: NonNegative = 0
    # The converters and the clamp switch.
    dac_format: WordFormat = FLOAT
    dac_nonlinearity: NonNegative = 0
    adc_nonlinearity: NonNegative = 0
    clamp_tau: Time = 0


def manufactured(circuit: Circuit, layer: Layer, spec: AnalogSpec, reader: Reader) -> Layer:
    """The layer as it comes out on the circuit's chip. Its weights are already on their levels."""
    if spec.rails and spec.rails[0] >= spec.rails[1]:
        raise reader.refuse("rails", "the low rail is not below the high one; swap them")
    reach = [circuit[block.source].state_format for block in layer.blocks]
    if not hasattr(spec.dac_format, "step") and not all(format.is_fixed for format in reach):
        raise reader.refuse("dac_format", "float ports have no range; give a binary point")
    dac = spec.dac_format.resolve([end for f in reach for end in (f.lowest, f.highest)])
    if spec.dac_nonlinearity and not dac.is_fixed:
        raise reader.refuse("dac_nonlinearity", "it is in LSB, so set dac_format too")
    if spec.adc_nonlinearity and not layer.state_format.is_fixed:
        raise reader.refuse("adc_nonlinearity", "it is in LSB, so set a fixed state_format too")
    neurons = layer.start + np.arange(layer.size)
    node = AnalogNode(
        tau_ps=reader.time("tau", spec.tau),
        gain=1 + spec.gain_error * circuit.chip.normal(Purpose.GAIN, neurons),
        offset=spec.offset * circuit.chip.normal(Purpose.OFFSET, neurons),
        leakage=spec.leakage,
        thermal_noise=spec.thermal_noise,
        slew_per_ps=spec.slew_per_ns / 1000 if spec.slew_per_ns else math.inf,
        rails=spec.rails or (-math.inf, math.inf),
        clamp_tau_ps=reader.time("clamp_tau", spec.clamp_tau),
        dac=dac,
        dac_nonlinearity=spec.dac_nonlinearity,
        adc_nonlinearity=spec.adc_nonlinearity,
    )
    blocks = (b if b.unity else _programmed(circuit, layer, b, spec) for b in layer.blocks)
    return replace(layer, analog=node, blocks=tuple(blocks))


def _programmed(circuit: Circuit, layer: Layer, block: Block, spec: AnalogSpec) -> Block:
    ends = (layer.start + block.receivers, circuit[block.source].start + block.sources)
    weights = block.weights
    if spec.mismatch:
        weights = weights * (1 + spec.mismatch * circuit.chip.normal(Purpose.MISMATCH, *ends))
    variance = (spec.read_noise * weights) ** 2 if spec.read_noise else None
    return replace(block, weights=weights, read_variance=variance)
