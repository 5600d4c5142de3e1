"""The longest burst of lost samples that a design mends, wherever it falls."""

import math

import numpy as np

from apnn_hw.arrays import Bools
from apnn_hw.loop.linear import Linearization, fed_states
from apnn_hw.netlist import Netlist
from apnn_hw.netlist.keys.schema import MasksSpec
from apnn_hw.netlist.masks import bursts, sample_places
from apnn_hw.theory import spectra
from apnn_hw.theory.measures import rms_error

__all__ = ["longest_burst"]

_MOST_SAMPLES = 1024
_MOST_PATTERNS = 64
_WORK = 2e8
"""For each length, the sum of its cube over the places that are tried."""


def longest_burst(netlist: Netlist) -> int | None:
    """None unless the network is homogeneous, linear, and small enough to try.

    A burst is mended if the loop is stable and the rms error is within the limit of `[masks]`.
    That error is the root of the squares of three: the weights', the noise's, and the dead band.
    """
    circuit, patterns = netlist.circuit, netlist.library.ideal_rows(slice(_MOST_PATTERNS))
    if not (netlist.is_homogeneous and len(patterns)) or circuit.loop_linearity:
        return None
    samples, places = sample_places(netlist.spec, netlist.reader())
    if not 0 < len(places) <= _MOST_SAMPLES:
        return None
    masks, model = netlist.spec.masks or MasksSpec(lost=1), Linearization(circuit)
    held = np.nan_to_num(fed_states(circuit, np.where(circuit.visible, patterns, np.nan)))
    floating = [layer for layer in circuit if layer.kind == "floating"]
    step = max(k.state_format.step / 2**k.residual_bits for k in floating)

    def is_mended(lost: Bools) -> bool:
        free = np.zeros(circuit.size, bool)
        free[samples] = lost
        loop = model.loop(~free)
        if not spectra.is_stable(loop.radius):
            return False
        # Rounding stalls the slowest mode, anywhere up to its dead band from where it should be.
        stall = step * spectra.dead_band_lsb(loop.stalling_radius) / math.sqrt(3)
        of_weights = rms_error(loop.steady_states(held), patterns, free)
        return math.hypot(of_weights, masks.noise * loop.noise_gain, stall) <= masks.limit

    def mends(length: int) -> bool:
        room = len(places) - length + 1
        starts = np.linspace(0, room - 1, min(room, max(int(_WORK / (length + 64) ** 3), 3)))
        return all(map(is_mended, bursts(places, starts.astype(int), length)))

    longest, too_long = 0, len(places)
    while too_long > longest + 1:
        length = min(2 * longest + 1, (longest + too_long) // 2)
        longest, too_long = (length, too_long) if mends(length) else (longest, length)
    return longest
