"""Timing, and the random networks that every comparison uses."""

import time
from dataclasses import dataclass

import numpy as np

import apnn_hw

EDGES = 64
PERIOD_PS = 10_000
UNTIL_PS = EDGES * PERIOD_PS + PERIOD_PS // 2
UNTIL = f"{UNTIL_PS}ps"


@dataclass(frozen=True)
class Comparison:
    work: str
    peer: str
    peer_s: float
    ours_s: float
    target: float

    @property
    def ratio(self):
        return self.peer_s / self.ours_s


def timed(work, *, seconds=0.5, fewest=3):
    """The median time of warm calls, and the last call's answer."""
    answer, times = work(), []
    while len(times) < fewest or sum(times) < seconds:
        start = time.perf_counter()
        answer = work()
        times.append(time.perf_counter() - start)
    # Idle BLAS threads spin for a while, and would take a core from whatever is timed next.
    time.sleep(0.2)
    return float(np.median(times)), answer


def duration(seconds):
    if seconds >= 1:
        return f"{seconds:.3g} s"
    return f"{seconds * 1e3:.3g} ms" if seconds >= 1e-4 else f"{seconds * 1e6:.3g} µs"


def require(agrees, what):
    if not agrees:
        raise SystemExit(f"The answers differ: {what}")


def network(size, runs, *, seed=0, floating=None, **defaults):
    """`size` inputs and `size` floating neurons, and noisy stored patterns to recall.

    The library is at 3/4 of capacity, so that the loop is slow (ρ is about 0.97) and no run comes
    to rest, and so stops early, within the edges that are timed.
    """
    random = np.random.default_rng(seed)
    patterns = random.uniform(-1, 1, (3 * size // 4, 2 * size))
    links = {source: {"weights": "projection"} for source in "xy"}
    netlist = apnn_hw.Netlist(
        {
            "time_unit": "ps",
            "library": {"patterns": patterns},
            "defaults": defaults,
            "layers": {
                "x": {"kind": "input", "size": size},
                "y": {"kind": "floating", "size": size, "from": links, **(floating or {})},
            },
        }
    )
    chosen = patterns[random.integers(len(patterns), size=runs), :size]
    return netlist, np.clip(chosen + random.normal(0, 0.01, chosen.shape), -0.999, 0.999)


def ours(netlist, stimuli):
    """Time the public API, from stimuli to final states."""
    return timed(lambda: apnn_hw.simulate(netlist, stimuli, until=UNTIL).state["y"])
