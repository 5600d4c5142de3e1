"""The limits of a PE's range, and the circuit that noise and dither blur."""

from dataclasses import replace

import numpy as np

from apnn_hw.arithmetic import FLOAT, Function, Overflow, Rounding
from apnn_hw.arrays import Bools, Floats
from apnn_hw.circuit import Circuit, Layer

__all__ = ["at_rails", "noiseless_twin"]


def _range_of(layer: Layer) -> tuple[float, float]:
    """The values that the register can hold."""
    state, rails = layer.state_format, layer.analog.rails if layer.analog else None
    ranges = [r for r in ((state.lowest, state.highest), layer.box, rails) if r]
    return max(low for low, _ in ranges), min(high for _, high in ranges)


def at_rails(circuit: Circuit, states: Floats, free: Bools, swing: Floats) -> Bools:
    """Which runs drive a free neuron past some limit of its PE, or sweep half of its range."""
    found = np.zeros(len(states), bool)
    for layer in circuit.looped_layers:
        (low, high), margin = _range_of(layer), layer.state_format.step / 2
        values, own = states[:, layer.span], free[:, layer.span]
        found |= swing > (high - low) / 2
        at_an_end = ((values <= low + margin) | (values >= high - margin)) & own
        inner = [word for word in (layer.accumulator_format, layer.table_format) if word]
        if not (inner or at_an_end.any() or layer.overflow == Overflow.WRAP):
            continue
        # Lying at the end of a range, as 0 does in an unsigned one, is not yet being held there.
        sums = circuit.sums(layer, states)
        outside = (sums < low - margin) | (sums > high + margin)
        past = np.where(layer.functions == Function.IDENTITY, outside, at_an_end)
        for word in inner:
            past |= (sums < word.lowest - word.step) | (sums > word.highest + word.step)
        found |= (past & own).any(axis=1)
    return found


def noiseless_twin(circuit: Circuit) -> Circuit:
    """Where a noisy circuit is going: its loops in float, within the same ranges, with no noise."""
    layers = []
    for layer in circuit:
        stochastic = layer.rounding == Rounding.STOCHASTIC
        layer = replace(
            layer,
            rounding=Rounding.HALF_EVEN if stochastic else layer.rounding,
            analog=layer.analog and replace(layer.analog, thermal_noise=0.0),
            blocks=tuple(replace(block, read_variance=None) for block in layer.blocks),
        )
        if not circuit.feed_forward[layer.start]:
            low, high = _range_of(layer)
            layer = replace(
                layer,
                state_format=FLOAT,
                accumulator_format=None,
                table_format=None,
                residual_bits=0,
                box=layer.box if layer.box_relaxation != 1 or low == -np.inf else (low, high),
                analog=layer.analog and replace(layer.analog, adc_nonlinearity=0.0, dac=FLOAT),
            )
        layers.append(layer)
    return replace(circuit, layers=tuple(layers))
