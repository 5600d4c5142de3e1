"""The rows of an exploration's tables."""

from apnn_hw.reports import Report, if_any

__all__ = ["DesignKeys", "Row"]


class DesignKeys(Report):
    """What a design is made of. Where its layers differ, a value lists theirs as text."""

    architecture: str
    hidden_neurons: str | None = None
    links: int | None = None
    weights: str | None = None
    """`signed digits` or `rounded`."""
    weight_bits: int | str | None = None
    input_format: str | None = None
    hidden_format: str | None = None
    floating_format: str | None = None
    table_bits: int | str | None = None
    accumulator_format: str | None = None
    rounding: str | None = None
    residual_bits: int | None = None
    relaxation: float | str
    momentum: float | str | None = None
    lanes: int | str | None = None
    pes: int | str | None = None
    accumulate: str | None = None
    clocking: str | None = None
    pe: str


class Row(DesignKeys):
    """A design and what was found of it. One that was priced also has every key of `costs`."""

    status: str
    """`met` or `missed` in simulation, or `discarded` before it."""
    total_error: float | None = if_any(default=None)
    total_error_interval: tuple[float, float] | None = if_any(default=None)
    total_error_bound: float | None = if_any(default=None)
    failing_share: float | None = if_any(default=None)
    """Of the noisy runs, those whose own error is past the limit."""
    rms_error: float | None = if_any(default=None)
    """The total error with no input noise."""
    accuracy: float | None = if_any(default=None)
    accuracy_interval: tuple[float, float] | None = if_any(default=None)
    """Given only where `accuracy` is that of rows which the search never saw."""
    noisy_accuracy: float | None = if_any(default=None)
    search_accuracy: float | None = if_any(default=None)
    """The lowest on the rows that steered the search, with noise or without, and their blends."""
    outcome: str | None = if_any(default=None)
    max_steps: int | None = if_any(default=None)
    """A loop is stopped after so many steps, and its outcome is then `stopped`."""
    energy_pj: float | None = if_any(default=None)
    area_um2: float | None = if_any(default=None)
    latency_ps: float | None = if_any(default=None)
    worst_latency_ps: float | None = if_any(default=None)
    done_ps: float | None = if_any(default=None)
    clock_ps: int | None = if_any(default=None)
    stages: int | None = if_any(default=None)
    export: str | None = if_any(default=None)
    """The options of `export verilog` that give the hardware which was priced."""
    reason: str | None
