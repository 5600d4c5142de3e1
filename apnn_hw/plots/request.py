"""What `plot` is asked for."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from apnn_hw.engines import Result, simulate
from apnn_hw.netlist import Netlist

__all__ = ["Request"]


@dataclass(frozen=True)
class Request:
    """Each kind of figure uses the fields that concern it."""

    netlist: Netlist
    stimuli: Any = None
    until: str | None = None
    neurons: list[str] | None = None
    row: int = 0
    max_error: float = 0.02
    input_noise: float = 0.01
    threshold: float | None = None

    @cached_property
    def result(self) -> Result:
        return simulate(self.netlist, self.stimuli, until=self.until)
