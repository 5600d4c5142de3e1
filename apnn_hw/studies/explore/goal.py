"""What is asked of a design: its limits, and the cost to make least."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from apnn_hw.arithmetic import format_time
from apnn_hw.hardware.technology import Technology

__all__ = ["OBJECTIVES", "Figures", "Goal"]

Figures = dict[str, Any]

OBJECTIVES = {"energy": "energy_pj", "area": "area_um2", "latency": "done_ps"}

_ONE_MISTAKE = 1e-3
"""Keeps the share of the allowed mistakes finite where none is allowed."""
_MARGINS = {"luts": 1.25, "flip_flops": 1.25}
"""A budget must hold this many times the model's count, since the tools may need more."""
_UNITS = {
    "area_um2": "µm²",
    "luts": "LUTs",
    "flip_flops": "flip-flops",
    "dsps": "DSPs",
    "brams": "block RAMs",
}


@dataclass(frozen=True, kw_only=True)
class Goal:
    """Limits that are None do not apply."""

    max_error: float | None
    min_accuracy: float | None
    min_yield: float | None
    chips: int
    input_noise: float
    budgets: Mapping[str, float]
    """The most of each resource, under its key in `costs`."""
    part: str | None
    max_latency_ps: int | None
    min_throughput: float | None
    clock_ps: int | None
    programmable: bool
    minimize: str
    technology: Technology
    interface: str

    def load(self, figures: Figures) -> float:
        """The share of the allowed squared error, or of the allowed mistakes, that is used up."""
        shares = [0.0]
        if self.max_error is not None:
            shares.append(min(figures["total_error_bound"] / self.max_error, 1e100) ** 2)
        if self.min_accuracy is not None:
            wrong = 1 - figures["search_accuracy"]
            shares.append((wrong + _ONE_MISTAKE) / (1 - self.min_accuracy + _ONE_MISTAKE))
        return float(max(shares))

    def _taken(self, figures: Figures) -> dict[str, float]:
        return {key: figures[key] * _MARGINS.get(key, 1) for key in self.budgets}

    def excess(self, figures: Figures) -> float:
        """The factor by which a resource or a time is over its limit: 1 or less if none is."""
        taken = self._taken(figures)
        over = [(taken[key] + 1e-9) / (most + 1e-9) for key, most in self.budgets.items()]
        over.append(_slowest_ps(figures) / (self.max_latency_ps or math.inf))
        return float(max(*over, (self.min_throughput or 0) / figures["recalls_per_s"]))

    def needs_of(self, figures: Figures) -> str:
        """What a design takes of each thing that is limited, with its margin."""
        taken = [f"{math.ceil(n):,} {_UNITS[key]}" for key, n in self._taken(figures).items()]
        speed = f", for {figures['recalls_per_s']:,.0f} recalls a second" * bool(
            self.min_throughput
        )
        return " and ".join([*taken, format_time(round(_slowest_ps(figures)))]) + speed

    def __str__(self) -> str:
        parts = [
            self.max_error and f"a total error of {self.max_error:g}",
            self.min_accuracy is not None and f"an accuracy of {self.min_accuracy:g}",
            self.min_yield and f"a yield of {self.min_yield:g}",
            self.part and f"room in the {self.part}",
            *(f"{most:,.10g} {_UNITS[key]}" for key, most in self.budgets.items() if not self.part),
            self.max_latency_ps and f"a latency of {format_time(self.max_latency_ps)}",
            self.min_throughput and f"{self.min_throughput:,.10g} recalls a second",
            self.clock_ps and f"a clock of {format_time(self.clock_ps)}",
            self.programmable and "programmable weights",
        ]
        listed = " and ".join(part for part in parts if part)
        return f"{listed} at input noise {self.input_noise:g}"


def _slowest_ps(figures: Figures) -> float:
    return float(max(figures["worst_latency_ps"], figures["done_ps"]))
