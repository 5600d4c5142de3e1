"""The power that a crossbar's devices and wires take, from the simulated voltages on its rows."""

import numpy as np

from apnn_hw.arrays import Floats, Ints, evenly
from apnn_hw.circuit import CrossbarPE, Layer
from apnn_hw.engines import Result

__all__ = ["crossbar_watts"]

_MOST_RUNS = 128
_SAMPLES = 48


def crossbar_watts(result: Result, layers: list[Layer], stop_ps: Ints) -> list[float]:
    """Each layer's mean from time 0 to each run's stop, with one volt for a state of 1."""
    rows = evenly(len(result), _MOST_RUNS)
    stops_ps = np.maximum(stop_ps[rows], 1)
    # Each run has its own length, and the voltages move most at its start and at each frame's.
    frames_ps = np.unique(result.stimuli.times_ps[rows])[:_SAMPLES]
    even_ps = np.linspace(0, stops_ps.max(), _SAMPLES)
    early_ps = np.geomspace(stops_ps.min() / _SAMPLES, stops_ps.max(), _SAMPLES)
    edges_ps = np.unique(np.minimum(np.r_[frames_ps, even_ps, early_ps], stops_ps.max()))
    spans_ps = np.diff(np.minimum(edges_ps, stops_ps[:, None]), axis=1)
    states = result.sample(((edges_ps[:-1] + edges_ps[1:]) // 2).astype(np.int64), rows)
    with np.errstate(over="ignore", invalid="ignore"):  # A diverged run's states are infinite.
        return [float(np.sum(_watts(k, states) * spans_ps) / stops_ps.sum()) for k in layers]


def _watts(layer: Layer, states: Floats) -> Floats | float:
    pe = layer.pe
    if not (isinstance(pe, CrossbarPE) and pe.crossbar):
        return 0.0
    volts = pe.dac.convert(states[..., pe.crossbar.sources])
    if not (pe.tile_converters and pe.tile_converters.input_bits):
        return pe.crossbar.watts(volts)
    # A pass's largest digit is driven as hard as the largest whole input would be.
    digits = pe.tile_converters.digits(volts, pe.dac)
    stretch = pe.dac.highest / pe.tile_converters.largest_digit(pe.dac)
    return np.asarray(pe.crossbar.watts(digits * stretch).mean(axis=0))
