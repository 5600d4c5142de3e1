"""When a layer's PEs fire, and when their results are written."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from apnn_hw.arrays import Ints

__all__ = ["Timing", "Trigger"]

Trigger = Literal["clock", "change", "poisson"]

POISSON_LONGEST_PERIODS = 37
"""No wait is longer, because a uniform draw is at most 1 − 2⁻⁵³."""


@dataclass(frozen=True, eq=False)
class Timing:
    """When a layer's PEs fire and write. Arrays have an entry for each neuron."""

    trigger: Trigger
    period_ps: Ints
    phase_ps: Ints
    latency_ps: Ints
    """From firing to the register, including a serial PE's operations."""
    jitter_ps: int = 0
    """The largest among the layer's domains, if it has several."""
    latency_jitter_ps: int = 0
    send_threshold: float = 0.0
    operation_ps: int = 0
    hold_ps: int = 0
    """How long after its edge a PE with raw ports fires. The phase includes it, and the latency
    does not."""

    @property
    def is_random(self) -> bool:
        return self.trigger == "poisson" or self.jitter_ps > 0 or self.latency_jitter_ps > 0

    @cached_property
    def is_uniform(self) -> bool:
        """Whether all the PEs have one period, phase and latency."""
        return all(
            (each == each[0]).all() for each in (self.period_ps, self.phase_ps, self.latency_ps)
        )

    @property
    def clocks(self) -> set[tuple[int, int]]:
        """Each period and phase that some PE has."""
        return set(zip(self.period_ps.tolist(), self.phase_ps.tolist(), strict=True))

    @property
    def latency_range_ps(self) -> tuple[int, int]:
        """The shortest and the longest time that any of the PEs can take."""
        return int(self.latency_ps.min()), int(self.latency_ps.max()) + self.latency_jitter_ps

    @cached_property
    def longest_wait_ps(self) -> int:
        """The longest that a changed port can wait for its PE to fire."""
        if self.trigger == "change":
            return self.latency_range_ps[1]
        periods = POISSON_LONGEST_PERIODS if self.trigger == "poisson" else 1
        return int(self.period_ps.max()) * periods + 2 * self.jitter_ps

    @property
    def interval_ps(self) -> Ints:
        """The usual time between two firings: the period, or a self-timed PE's latency."""
        return self.latency_ps if self.trigger == "change" else self.period_ps
