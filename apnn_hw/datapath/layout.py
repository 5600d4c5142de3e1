"""The tables that describe a circuit's PEs to compiled code, and the PEs' working memory.

A *bank* is a set of PEs of one layer that fire together and read the same ports. Each PE's sum has
one or more *channels*: the parts of a sum that is too wide for one double, then the count of a
narrow accumulator's overflows, or the variance of an analog sum's read noise.
"""

from enum import IntEnum
from typing import Annotated, Any

import numpy as np

from apnn_hw.datapath.shared import FloatArray, IndexArray, Rows, Shared, record

__all__ = [
    "BANK",
    "CHANGE_PE",
    "LAYER",
    "PE",
    "SEGMENT",
    "TILE",
    "Accumulator",
    "Datapath",
    "Site",
    "TriggerCode",
]


class Accumulator(IntEnum):
    EXACT = 0
    NARROW = 1
    NARROW_IN_TWO_PARTS = 2
    PRODUCT = 3
    ESTIMATE_AND_LOW_BITS = 4
    """An exact sum, as one made in doubles and its low 32 bits made in wrapping integers."""


class Site(IntEnum):
    """Where in a PE an overflow is counted."""

    ACCUMULATORS = 0
    TABLE_ADDRESSES = 1
    STATES = 2


class TriggerCode(IntEnum):
    CLOCK = 0
    CHANGE = 1
    POISSON = 2


_WORD = record(step=float, lowest=float, highest=float)  # A step of 0 is float; limits are codes.

LAYER = record(
    # The sum.
    accumulator=int,
    accumulator_word=_WORD,
    low_part_span=float,
    lanes=int,
    any_order=bool,  # Whether no addition rounds.
    parts=int,
    channels=int,
    channel_stride=int,
    # The function and the store.
    has_function=bool,
    address=_WORD,
    state=_WORD,
    rounding=int,
    overflow=int,
    has_box=bool,
    box_relaxation=float,
    clamp_relaxation=float,
    residual_levels=float,
    momentum=float,
    # The clamp switch and the clock.
    clamp_loads_register=bool,
    fires_while_clamped=bool,
    trigger=int,
    jitter_ps=int,
    latency_jitter_ps=int,
    send_threshold=float,
    # The analog node and its converters.
    analog=bool,
    read_noise=bool,
    has_dac=bool,
    tau_ps=float,
    clamp_tau_ps=float,
    leakage=float,
    thermal_noise=float,
    slew_per_ps=float,
    rail_low=float,
    rail_high=float,
    dac=_WORD,
    dac_nonlinearity=float,
    adc_nonlinearity=float,
    has_slow_amplifiers=bool,
    noise_tau_ps=float,  # The time constant that filters read noise; 0 if a firing is one read.
    read_noise_ps=float,
    # A crossbar in parts.
    first_neuron=int,
    first_tile=int,
    end_tile=int,
    first_tile_row=int,  # In `link_ports`, which gives each port's row of the crossbar.
    passes=int,
    pass_base=float,
)

BANK = record(
    layer=int,
    first_pe=int,
    size=int,
    rows=int,  # `size`, padded to whole groups if the bank is dense.
    links=int,
    first_start=int,
    first_port=int,
    ports=int,
    hoisted_ports=int,  # They come first.
    first_hoisted=int,
    dense=bool,
    first_segment=int,
    live_segment=int,
    end_segment=int,
    period_ps=int,
    latency_ps=int,
    largest_change=int,  # Of a code, for `datapath.changes`; 0 if the bank cannot use that.
    has_scattered_changes=bool,
    first_change_pe=int,
)

PE = record(
    neuron=int,
    first_link=int,
    first_weight=int,
    hoisted_links=int,
    links=int,
    function=int,
    table_origin=int,
    target_step=float,  # The finest step that the sum will be rounded to; 0 if it is not.
    sum_step=float,  # The LSB of a product's digits, or of a sum's low bits.
    gain=float,
    offset=float,
    amplifier_tau_ps=float,
    box_low=float,
    box_high=float,
)

CHANGE_PE = record(
    rest_bits=np.int32,
    rest_mask=np.int32,
    rounds_up_past=np.int32,
    # In the first PE of a group: how many words of two weights each has, and where they are.
    pairs=np.int32,
    first_word=int,
    first_row=int,
)

TILE = record(
    first_row=int,
    rows=int,
    first_weight=int,
    first_variance=int,
    first_factor=int,  # For each PE, what one LSB of the ADC adds to its sum.
    highest_code=float,  # 0 if there is no ADC.
    is_hoisted=bool,
)

SEGMENT = record(
    first_port=int,  # Counted within the bank.
    ports=int,
    channel=int,
    # It multiplies doubles, or 32-bit words of 1 or 2 codes, or both: then words fill channel 1.
    has_doubles=bool,
    first_weight=int,
    codes_per_word=int,
    first_word=int,
    code_scale=float,
    code_offset=float,
    first_scale=int,
)


class Datapath(Shared):
    # Tables, shared by all threads.
    layers: Annotated[Any, LAYER]
    banks: Annotated[Any, BANK]
    pes: Annotated[Any, PE]
    segments: Annotated[Any, SEGMENT]
    change_pes: Annotated[Any, CHANGE_PE]
    tiles: Annotated[Any, TILE]
    link_ports: IndexArray
    weights: FloatArray
    weight_words: IndexArray
    starts: FloatArray
    entries: FloatArray
    in_order: IndexArray
    # The engine keeps the value at each port in a row of `values`, and says which in `port_rows`.
    values: Rows
    port_rows: IndexArray
    # A row for each neuron.
    clamps: Rows  # NaN where the switch is open.
    nodes: Rows
    leads: Rows  # How far a slow amplifier's output is ahead of its node.
    residuals: Rows
    latest: Rows  # With momentum: the PE's last result,
    velocities: Rows  # and how far that was from the one before.
    # The bank that is firing.
    now_ps: int
    sums: Rows
    converted: Rows
    panel: Rows
    tile_rows: Rows
    changes: Rows
    scratch: Rows
    node_gap: Rows  # The furthest that one of its analog nodes had to go; 0 if none moved.
    # What does not change once the clamped values have arrived.
    hoisted: Rows
    # The runs in a vector.
    keys: Annotated[Any, np.dtype(np.uint64)]  # Each run's key for draws, then the chip's.
    horizon_ps: Rows
    counting: int
    overflows: Rows  # A row for each layer and `Site`.
