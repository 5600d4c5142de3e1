"""From cells to area and energy: the bill of a graph or a memory, and what switches in a graph."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from apnn_hw.arrays import Floats
from apnn_hw.hardware.graph import GraphPort
from apnn_hw.hardware.operations import Operation
from apnn_hw.hardware.pipeline import Delays, Pipeline
from apnn_hw.hardware.technology import Technology

__all__ = [
    "ROM_PAGE_WORDS",
    "Bill",
    "Memory",
    "Phase",
    "Switching",
    "bill_of",
    "by_part",
    "new_bill",
    "resources",
    "transitions_in",
    "unit_prices",
]

Bill: TypeAlias = defaultdict[tuple[str, str], float]
"""By (part, cell): how many there are, or how many transitions they make."""

ROM_PAGE_WORDS = 256
"""A ROM is exported in pages of this size, each of which synthesis makes a memory of its own."""

_RANDOM = 0.5
"""The share of a word's bits that flip when it takes a value at random."""
_REFERENCE_MEMORY_BITS = 4096


def new_bill(*bills: Bill) -> Bill:
    """The sum of some bills, or an empty one."""
    total: Bill = defaultdict(float)
    for bill in bills:
        for item, count in bill.items():
            total[item] += count
    return total


def by_part(bill: Bill, technology: Technology, unit: str) -> defaultdict[str, float]:
    """What a bill comes to, in `um2`, `luts` or `pj`."""
    totals: defaultdict[str, float] = defaultdict(float)
    for (part, cell), count in bill.items():
        totals[part] += count * technology.price(part, cell, unit)
    return totals


def resources(bill: Bill, technology: Technology) -> dict[str, float]:
    """What a bill takes of an FPGA."""

    def count(kind: str) -> float:
        return sum(number for (_, cell), number in bill.items() if cell == kind)

    return {
        "luts": round(sum(by_part(bill, technology, "luts").values())),
        "flip_flops": round(count("register_bit")),
        "dsps": round(count("dsp") * technology["has_dsps"]),
        "brams": round(count("bram")),
    }


def unit_prices(operation: Operation, technology: Technology, unit: str = "um2") -> Floats:
    """The price of each unit of an operation. One call prices many candidates for a neuron."""
    prices = np.zeros(len(operation.words))
    for part, share in operation.shares.items():
        for cell, counts in operation.cells.items():
            prices += share * counts * technology.price(part, cell, unit)
    return prices


def _enter(bill: Bill, operation: Operation, each: Floats | float) -> None:
    for part, share in operation.shares.items():
        weights = np.broadcast_to(each * share, len(operation.words))
        for cell, counts in operation.cells.items():
            bill[part, cell] += float(counts @ weights)


def bill_of(pipeline: Pipeline) -> Bill:
    """The cells of a graph, with its accumulators' and its stages' registers."""
    bill, graph = new_bill(), pipeline.graph
    for operation in graph.operations:
        _enter(bill, operation, 1.0)
    held_bits = sum(int(graph.words.bits[loop.held].sum()) for loop in graph.feedback)
    bill["register", "register_bit"] += pipeline.register_bits + held_bits
    return bill


@dataclass(frozen=True, eq=False)
class Switching:
    """For each word of a bus, in a recall: its changes, and the bits that flip in them all."""

    changes: Floats | float
    toggles: Floats | float


Phase: TypeAlias = tuple[Callable[[GraphPort], Switching], float]
"""Part of a recall: what each input does in it, and at how many moments at most."""


def transitions_in(
    pipeline: Pipeline, technology: Technology, phases: Iterable[Phase], cycles: float
) -> Bill:
    """The transitions of a graph's cells in a recall, in which its accumulators take `cycles`.

    A unit changes when any operand does. Each level of adders spreads the flipping bits, up to half
    of all. Deep logic also glitches, the more so the later its result is ready.
    """
    graph, bill = pipeline.graph, new_bill()
    bits, delays = graph.words.bits, Delays(graph, technology)
    ready_ps = delays.ready_ps(pipeline)
    spread = technology["carry_spread"] / max(technology["adder_ps"], 1)
    growth = min(technology["glitch_growth"], 1)  # A gate glitches once at most for each before it.
    for switching, moments in phases:
        changes, flips = np.zeros((2, len(bits)))
        for bus in graph.inputs:
            given = switching(bus)
            changes[bus.words] = given.changes
            flips[bus.words] = given.toggles / bits[bus.words].clip(1)
        for loop in graph.feedback:
            changes[loop.held], flips[loop.held] = cycles, cycles * _RANDOM
            bill["register", "register_bit"] += float(flips[loop.held] @ bits[loop.held])
        if not flips.any():
            continue
        for operation, through_ps in zip(graph.operations, delays.through_ps, strict=True):
            operands, made = operation.operands, operation.words
            changes[made] = np.minimum(operands.total(changes[operands.words]), moments)
            share = operation.mean_of(flips[operands.words]) / changes[made].clip(1e-9) / _RANDOM
            if operation.mixes_bits:
                share = -np.expm1(-share * (1 + spread * through_ps))
            flips[made] = changes[made] * share * _RANDOM
            depth = (ready_ps[made] - through_ps / 2) / technology["glitch_ps"]
            glitches = depth**growth * share ** technology["glitch_spread"]
            _enter(bill, operation, operation.transitions(flips[made]) * (1 + glitches))
        if pipeline.output_stage:
            bill["register", "register_bit"] += float(flips @ (pipeline.copies * bits))
    return bill


@dataclass(frozen=True)
class Memory:
    """A RAM with one port that reads on a clock edge, and one that writes."""

    words: int
    bits: int
    part: str = "weight"
    is_rom: bool = False

    def bill(self, technology: Technology) -> Bill:
        bill = new_bill()
        if "liberty" in technology.flow:
            # A library of cells has no RAM, so each bit is a flip-flop that is written and read.
            bill[self.part, "register_bit"] = (self.words + 1) * self.bits
            bill[self.part, "multiplexer_bit"] = 2 * self.words * self.bits
            return bill
        if not technology.is_fpga:
            bill[self.part, "memory_bit"] = self.words * self.bits
            bill[self.part, "register_bit"] = self.bits
            return bill
        if not self.is_rom:
            return self._on_fpga(technology)
        whole, rest = divmod(self.words, ROM_PAGE_WORDS)
        pages = [ROM_PAGE_WORDS] * whole + [rest] * bool(rest)
        bill[self.part, "multiplexer_bit"] = (len(pages) - 1) * self.bits
        return new_bill(bill, *(replace(self, words=each)._on_fpga(technology) for each in pages))

    def _on_fpga(self, technology: Technology) -> Bill:
        """Yosys builds a memory from logic unless it is large enough to be worth its block RAMs."""
        size, widest = technology["bram_bits"], technology["bram_width_bits"]
        widths = (widest / 2**halvings for halvings in range(4))
        across, deep = min(
            (
                (math.ceil(self.bits / math.floor(width)), math.ceil(self.words * width / size))
                for width in widths
            ),
            key=lambda shape: (math.prod(shape), shape[1]),
        )
        bill, held, kind = new_bill(), self.words * self.bits, "rom" if self.is_rom else "ram"
        if held > across * deep * technology[f"logic_{kind}_bits"]:
            bill[self.part, "bram"] = across * deep
            bill[self.part, "multiplexer_bit"] = (deep - 1) * self.bits
            return bill
        bill[self.part, f"{kind}_bit"], bill[self.part, "register_bit"] = held, self.bits
        if not (self.is_rom or technology["has_lut_rams"]):
            bill[self.part, "register_bit"] += held
        return bill

    def access_pj(self, technology: Technology) -> float:
        """One read or write. Its lines grow with the side of a square array."""
        side = math.sqrt(self.words * self.bits / _REFERENCE_MEMORY_BITS)
        return self.bits * technology["memory_read_pj"] * side
