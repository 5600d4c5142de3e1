"""Finding a limit cycle in the end of a run's trace."""

import math
from typing import Any

import numpy as np

from apnn_hw.arithmetic.draws import extend_key
from apnn_hw.circuit import Circuit

__all__ = ["common_period_ps", "cycle_period_ps"]


def common_period_ps(circuit: Circuit) -> int:
    """After this long, all clocks stand as they stood."""
    clocked = [layer for layer in circuit.firing_layers if layer.timing.trigger == "clock"]
    common_ps = 1
    for period_ps in {p for layer in clocked for p in layer.timing.period_ps.tolist()}:
        common_ps = math.lcm(common_ps, period_ps)
        if common_ps > 2**62:
            break
    return common_ps


def cycle_period_ps(circuit: Circuit, events: Any, horizon_ps: int) -> int:
    """The period with which one run's sorted events repeat, or 0 if that is not shown.

    They must repeat from first to last, and for long enough that the clocks and everything under
    way have twice come back to where they were.
    """
    if len(events) < 5:
        return 0
    times_ps = events["time_ps"]
    words = extend_key(events["value"][1:].copy().view(np.uint64), events["neuron"][1:])
    text = extend_key(words, np.diff(times_ps)).tobytes()
    word = 8
    shift, misaligned = divmod(text.find(text[: len(text) // (2 * word) * word], word), word)
    if shift <= 0 or misaligned or text[shift * word :] != text[: -shift * word]:
        return 0
    period_ps = int(times_ps[shift + 1] - times_ps[1])
    needed_ps = 2 * math.lcm(period_ps, common_period_ps(circuit)) + circuit.quiet_ps
    next_change_is_to_come = times_ps[-shift] + period_ps > horizon_ps
    return period_ps if next_change_is_to_come and horizon_ps - times_ps[1] >= needed_ps else 0
